//! The typed tree of one instance of a function: what typing hands to lowering.

use std::rc::Rc;

use super::constant::Constant;
use super::size::Size;
use super::types::Ty;
use crate::ir::{Binary, Const, Unary};
use crate::source::Span;
use crate::syntax::ast::{Name, Number, Operator};

/// Counts the variables of a function in the order of their declarations.
pub type LocalId = usize;

pub struct Expr<'a> {
    pub kind: Kind<'a>,
    pub ty: Ty,
    pub span: Span,
    /// Whether it assigns to a variable that is declared outside it.
    pub has_side_effect: bool,
}

pub enum Kind<'a> {
    Error,
    Number(Number),
    /// Repeated for each lane of the type.
    Scalar(Const),
    Constant(Rc<Constant>),
    /// The size at this place among those of the function.
    Size(usize),
    Local(LocalId),

    Chain(Box<Expr<'a>>, Vec<Link<'a>>),
    BuiltIn(BuiltIn, Vec<Expr<'a>>),
    /// The `call`th call of the function, with the sizes and arguments.
    Call {
        call: usize,
        sizes: Vec<Size>,
        args: Vec<Expr<'a>>,
    },
    Assert(Box<Expr<'a>>, &'a str),

    /// The fields of a tuple or struct in the order of evaluation, and the place of each.
    Fields(Vec<Expr<'a>>, Vec<usize>),
    /// One operand, or one for each lane.
    Vector(Vec<Expr<'a>>),
    /// The elements of the first `axes` axes, in row-major order.
    List {
        elements: Vec<Expr<'a>>,
        axes: usize,
    },
    Repeat {
        element: Box<Expr<'a>>,
        axes: usize,
    },
    /// The index and the span of each clause.
    Comprehension(Vec<(LocalId, Span)>, Box<Expr<'a>>),
    ReduceRanges(Binary, Vec<Range<'a>>, Box<Expr<'a>>),
    /// Over the elements of an array or the lanes of a vector.
    Reduce(Binary, Box<Expr<'a>>),
    Field(Box<Expr<'a>>, usize),
    Index(Box<Expr<'a>>, Vec<Expr<'a>>),

    /// Its value is that of the last expression, unless its type is `()`.
    Block(Vec<Expr<'a>>),
    Labelled(&'a [Name<'a>], Box<Expr<'a>>),
    Let(Pattern<'a>, Box<Expr<'a>>),
    /// What a variable holds that is declared with no value.
    Zeros,
    Assign(Target<'a>, Box<Expr<'a>>),
    Compound(Box<Expr<'a>>, Box<Link<'a>>),
    If {
        test: Box<Expr<'a>>,
        then: Box<Expr<'a>>,
        otherwise: Option<Box<Expr<'a>>>,
    },
    While {
        test: Option<Box<Expr<'a>>>,
        body: Box<Expr<'a>>,
    },
    For(Vec<Range<'a>>, Box<Expr<'a>>),
    Break,
    Continue,
    Return(Box<Expr<'a>>),
}

pub struct Link<'a> {
    pub operator: Operator,
    pub span: Span,
    pub operand: Expr<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum BuiltIn {
    Unary(Unary),
    Binary(Binary),
    Cast,
    Clamp,
    Select,
    Fma,
    Mix,
    IsNan,
    Saturate,
    Bitcast,
    Dot,
}

pub enum Pattern<'a> {
    Name { local: LocalId, name: Name<'a>, is_mut: bool },
    Tuple(Vec<Pattern<'a>>),
}

pub enum Target<'a> {
    /// A mutable variable, or a part of one.
    Place(Box<Expr<'a>>),
    Tuple(Vec<Target<'a>>),
    Ignored,
}

pub struct Range<'a> {
    pub index: LocalId,
    pub low: Expr<'a>,
    pub high: Expr<'a>,
    pub is_inclusive: bool,
    pub adaptors: Vec<Adaptor<Expr<'a>>>,
    pub span: Span,
}

pub enum Adaptor<Step> {
    Reverse,
    StepBy(Step),
}

/// An instance of a function, or the expression of a constant.
pub struct Body<'a> {
    pub name: Name<'a>,
    pub params: Vec<(Pattern<'a>, Ty)>,
    pub result: Ty,
    pub value: Expr<'a>,
}

impl Expr<'_> {
    /// The variable of which this is the whole or a part.
    pub fn root(&self) -> Option<LocalId> {
        match &self.kind {
            Kind::Local(local) => Some(*local),
            Kind::Field(base, _) | Kind::Index(base, _) => base.root(),
            _ => None,
        }
    }

    /// The span of the expression that gives the value, inside any blocks.
    pub fn value_span(&self) -> Span {
        match &self.kind {
            Kind::Block(statements) => statements.last().map_or(self.span, Expr::value_span),
            _ => self.span,
        }
    }
}
