//! The syntax tree, which lives in a bump arena and is never edited.

use tine_vulkan::Scalar;

use crate::source::Span;

#[derive(Clone, Copy, Debug)]
pub struct Name<'a> {
    pub text: &'a str,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    Function(&'a Function<'a>),
    Const(&'a Const<'a>),
    Struct(&'a Struct<'a>),
    Use(Name<'a>),
}

#[derive(Clone, Copy, Debug)]
pub struct Function<'a> {
    pub name: Name<'a>,
    pub is_pub: bool,
    pub generics: &'a [Generic<'a>],
    pub params: &'a [Param<'a>],
    pub result: Option<Type<'a>>,
    pub body: Expr<'a>,
}

#[derive(Clone, Copy, Debug)]
pub struct Generic<'a> {
    pub name: Name<'a>,
    pub kind: GenericKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GenericKind {
    Type,
    Size,
    ConstSize,
}

#[derive(Clone, Copy, Debug)]
pub struct Param<'a> {
    pub name: Name<'a>,
    pub is_mut: bool,
    pub ty: Type<'a>,
    pub default: Option<Expr<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Const<'a> {
    pub name: Name<'a>,
    pub ty: Option<Type<'a>>,
    pub value: Expr<'a>,
}

#[derive(Clone, Copy, Debug)]
pub struct Struct<'a> {
    pub name: Name<'a>,
    pub fields: &'a [(Name<'a>, Type<'a>)],
}

#[derive(Clone, Copy, Debug)]
pub struct Type<'a> {
    pub kind: TypeKind<'a>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub enum TypeKind<'a> {
    Named(Name<'a>),
    Tuple(&'a [Type<'a>]),
    Array(&'a Type<'a>, &'a [Expr<'a>]),
}

#[derive(Clone, Copy, Debug)]
pub enum Pattern<'a> {
    /// The name may be `_`.
    Name {
        name: Name<'a>,
        is_mut: bool,
    },
    Tuple(&'a [Pattern<'a>], Span),
}

#[derive(Clone, Copy, Debug)]
pub struct Statement<'a> {
    pub labels: &'a [Name<'a>],
    pub kind: StatementKind<'a>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub enum StatementKind<'a> {
    Let(&'a Let<'a>),
    Const(&'a Const<'a>),
    /// An expression and a semicolon.
    Discard(Expr<'a>),
    /// An expression with no semicolon: the block's value if it comes last.
    Bare(Expr<'a>),
}

#[derive(Clone, Copy, Debug)]
pub struct Let<'a> {
    pub pattern: Pattern<'a>,
    pub ty: Option<Type<'a>>,
    pub value: Option<Expr<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Expr<'a> {
    pub kind: &'a ExprKind<'a>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub enum ExprKind<'a> {
    Number(Number, Option<Scalar>),
    Bool(bool),
    Text(&'a str),
    Name(Name<'a>),
    /// `f32::MAX`
    Associated(Name<'a>, Name<'a>),
    Negate(Expr<'a>),
    Not(Expr<'a>),
    /// Operators applied from left to right. A long sum is one node, so its length costs no stack.
    Chain(Expr<'a>, &'a [Link<'a>]),
    Cast(Expr<'a>, Name<'a>),
    Range {
        low: Expr<'a>,
        high: Expr<'a>,
        is_inclusive: bool,
    },
    Assign {
        target: Expr<'a>,
        operator: Option<Operator>,
        value: Expr<'a>,
    },
    Tuple(&'a [Expr<'a>]),
    Struct(Name<'a>, &'a [(Name<'a>, Expr<'a>)]),
    List(&'a [Expr<'a>]),
    Repeat(Expr<'a>, &'a [Expr<'a>]),
    /// `[for … => e]`
    Comprehension(&'a [Clause<'a>], Expr<'a>),
    /// `for … => e` as an argument.
    Terms(&'a [Clause<'a>], Expr<'a>),
    Field(Expr<'a>, Name<'a>),
    Index(Expr<'a>, &'a [Expr<'a>]),
    Call(Call<'a>),
    Method(Expr<'a>, Call<'a>),
    Block(&'a [Statement<'a>]),
    If {
        test: Expr<'a>,
        then: Expr<'a>,
        otherwise: Option<Expr<'a>>,
    },
    /// `loop` has no test.
    While {
        test: Option<Expr<'a>>,
        body: Expr<'a>,
    },
    For(&'a [Clause<'a>], Expr<'a>),
    Break,
    Continue,
    Return(Option<Expr<'a>>),
}

/// A float is read at both widths, since rounding twice can differ from rounding once.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    Int(i128),
    Float { wide: f64, narrow: f32 },
}

#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub name: Name<'a>,
    /// A type among them is parsed as a name.
    pub generics: &'a [Expr<'a>],
    pub args: &'a [Expr<'a>],
}

/// `y in 0..n`
#[derive(Clone, Copy, Debug)]
pub struct Clause<'a> {
    pub name: Name<'a>,
    pub range: Expr<'a>,
    pub span: Span,
}

#[derive(Clone, Copy, Debug)]
pub struct Link<'a> {
    pub operator: Operator,
    /// The operator's own.
    pub span: Span,
    pub operand: Expr<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Mul,
    Div,
    Rem,
    Add,
    Sub,
    Shl,
    Shr,
    And,
    Xor,
    Or,
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    AndThen,
    OrElse,
}

impl<'a> Pattern<'a> {
    pub fn span(self) -> Span {
        match self {
            Pattern::Name { name, .. } => name.span,
            Pattern::Tuple(_, span) => span,
        }
    }

    pub fn names(self) -> Vec<Name<'a>> {
        match self {
            Pattern::Name { name, .. } => vec![name],
            Pattern::Tuple(fields, _) => fields.iter().flat_map(|field| field.names()).collect(),
        }
    }
}

impl Operator {
    pub fn symbol(self) -> &'static str {
        ["*", "/", "%", "+", "-", "<<", ">>", "&", "^", "|", "==", "!=", "<", "<=", ">", ">=", "&&", "||"]
            [self as usize]
    }

    /// Greater binds tighter.
    pub fn precedence(self) -> u8 {
        use Operator::*;
        match self {
            Mul | Div | Rem => 9,
            Add | Sub => 8,
            Shl | Shr => 7,
            And => 6,
            Xor => 5,
            Or => 4,
            Eq | Ne | Lt | Le | Gt | Ge => 3,
            AndThen => 2,
            OrElse => 1,
        }
    }

    pub fn is_comparison(self) -> bool {
        self.precedence() == Operator::Eq.precedence()
    }
}

impl Number {
    pub fn negated(self) -> Number {
        match self {
            Number::Int(value) => Number::Int(-value),
            Number::Float { wide, narrow } => Number::Float { wide: -wide, narrow: -narrow },
        }
    }
}
