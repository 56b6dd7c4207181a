//! Resolves names and checks types in one item, and builds its typed tree.

mod arrays;
mod built_ins;
mod calls;
mod expr;
mod habits;
mod item;
mod operators;
mod resolve;
mod scope;
mod statements;

use tine_vulkan::Scalar;

use self::scope::Scope;
use super::inference::Inference;
use super::items::{Checker, Reported, Typed};
use super::size::Size;
use super::tree::{Expr, LocalId};
use super::types::{MAX_TYPE_PARTS, Ty};
use crate::diagnostic::Diagnostic;
use crate::ir::{Const, FuncId};
use crate::source::Span;
use crate::syntax::ast::{Name, Number};

pub struct Typer<'c, 'a> {
    checker: &'c mut Checker<'a>,
    inference: Inference,
    scope: Scope<'a>,
    /// The generic types, and what each stands for.
    type_names: Vec<&'a str>,
    types: Vec<Ty>,
    size_names: Vec<&'a str>,
    is_const_size: Vec<bool>,
    variables: Vec<Variable<'a>>,
    /// The function's result type, and the place that states it.
    result: Option<(Ty, Span)>,
    /// What lies around the current expression, as far as `break` and its like care.
    enclosing: Vec<Enclosing>,
    /// What waits until the types of literals are known.
    demands: Vec<(Demand, Ty, Span)>,
    calls: Vec<PendingCall>,
    /// The instance of each call, once it is known.
    callees: Vec<Option<FuncId>>,
    /// Within a constant, the variables below this are out of reach.
    constant_floor: LocalId,
    /// What the current constant or length has used.
    dependence: Dependence,
    /// The earliest variable that the current expression has assigned to.
    first_assigned: LocalId,
    failures: usize,
}

struct Variable<'a> {
    name: Name<'a>,
    ty: Ty,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Mutable,
    Immutable,
    Parameter,
    LoopIndex,
    Constant,
}

enum Enclosing {
    Loop {
        has_break: bool,
    },
    /// Something that no jump may leave, by its description.
    Barrier(&'static str),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Dependence {
    None,
    /// On a `const` size whose value is not known yet.
    ConstSize,
    PlainSize,
}

enum Demand {
    Fits(Number),
    /// What the named operation asks of its operand.
    Class(Class, &'static str),
    SameBits(Ty),
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Any,
    Bool,
    Number,
    Signed,
    Integer,
    Float,
    IntegerOrBool,
}

struct PendingCall {
    id: usize,
    function: usize,
    types: Vec<Ty>,
    sizes: Vec<Option<i64>>,
    span: Span,
}

impl Class {
    fn holds(self, scalar: Scalar) -> bool {
        match self {
            Class::Any => true,
            Class::Bool => scalar == Scalar::Bool,
            Class::Number => scalar != Scalar::Bool,
            Class::Signed => scalar.is_signed() || scalar.is_float(),
            Class::Integer => scalar.is_int(),
            Class::Float => scalar.is_float(),
            Class::IntegerOrBool => !scalar.is_float(),
        }
    }

    fn description(self) -> &'static str {
        match self {
            Class::Any => "a scalar or a vector",
            Class::Bool => "a `bool`",
            Class::Number => "a number",
            Class::Signed => "a signed integer or a float",
            Class::Integer => "an integer",
            Class::Float => "a float",
            Class::IntegerOrBool => "an integer or a `bool`",
        }
    }
}

impl<'c, 'a> Typer<'c, 'a> {
    pub fn new(checker: &'c mut Checker<'a>) -> Typer<'c, 'a> {
        Typer {
            checker,
            inference: Inference::default(),
            scope: Scope::default(),
            type_names: Vec::new(),
            types: Vec::new(),
            size_names: Vec::new(),
            is_const_size: Vec::new(),
            variables: Vec::new(),
            result: None,
            enclosing: Vec::new(),
            demands: Vec::new(),
            calls: Vec::new(),
            callees: Vec::new(),
            constant_floor: 0,
            dependence: Dependence::None,
            first_assigned: LocalId::MAX,
            failures: 0,
        }
    }

    fn report(&mut self, error: Diagnostic) -> Reported {
        self.failures += 1;
        self.checker.report(error)
    }

    fn refuse<T>(&mut self, span: Span, message: impl Into<String>, help: impl Into<String>) -> Typed<T> {
        Err(self.report(Diagnostic::error(message).label(span, "").help(help)))
    }

    fn show(&self, ty: &Ty) -> String {
        match self.inference.as_literal(ty) {
            Some(literal) => if literal.is_float { "a float" } else { "an integer" }.into(),
            None => format!("`{}`", self.inference.show(ty, &self.type_names, &self.size_names)),
        }
    }

    fn show_size(&self, size: &Size) -> String {
        size.show(&self.size_names)
    }

    /// The type of an expression, unless it has failed.
    fn ty(&self, expr: &Expr) -> Typed<Ty> {
        match self.inference.shallow(&expr.ty) {
            Ty::Error => Err(Reported),
            ty => Ok(ty.clone()),
        }
    }

    /// Refuses a type that is too big to flatten.
    fn limited(&mut self, ty: Ty, span: Span) -> Typed<Ty> {
        if ty.part_count() > MAX_TYPE_PARTS {
            return self.refuse(span, format!("this type has more than {MAX_TYPE_PARTS} parts"), "use an array");
        }
        Ok(ty)
    }

    fn expect(&mut self, expr: &Expr, wanted: &Ty) -> Typed<()> {
        self.expect_because(expr, wanted, None)
    }

    fn expect_because(&mut self, expr: &Expr, wanted: &Ty, reason: Option<(Span, &str)>) -> Typed<()> {
        if matches!(self.ty(expr)?, Ty::Never) || self.inference.unify(wanted, &expr.ty) {
            return Ok(());
        }
        let span = expr.value_span();
        let mut error = Diagnostic::error(format!("expected {}, found {}", self.show(wanted), self.show(&expr.ty)));
        error.help = self.conversion_help(wanted, &expr.ty, span);
        error.labels = [(span, "")].into_iter().chain(reason).map(|(span, text)| (span, text.into())).collect();
        Err(self.report(error))
    }

    /// Requires a scalar or vector whose lanes are of this class. `user` is the operator, function or phrase that does.
    fn require(&mut self, ty: &Ty, span: Span, class: Class, user: &'static str) -> Typed<()> {
        if matches!(ty, Ty::Error) {
            return Err(Reported);
        }
        let may_change = self.inference.as_literal(self.inference.lane(ty)).is_some_and(|literal| {
            !literal.is_float && (class == Class::Signed || !self.inference.generic_types.is_empty())
        });
        if may_change {
            self.demands.push((Demand::Class(class, user), ty.clone(), span));
            return Ok(());
        }
        self.check_demand(Demand::Class(class, user), ty, span)
    }

    fn check_demand(&mut self, demand: Demand, ty: &Ty, span: Span) -> Typed<()> {
        let lanes = self.inference.resolve(ty).as_lanes();
        let bits = |(scalar, lanes): (Scalar, u8)| scalar.bits() * u32::from(lanes);
        match (demand, lanes) {
            (Demand::Class(class, _), Some((scalar, _))) if class.holds(scalar) => Ok(()),
            (Demand::Class(class, user), _) => {
                let subject = if user.contains(' ') { user.into() } else { format!("`{user}`") };
                let mut error =
                    Diagnostic::error(format!("{subject} needs {}, found {}", class.description(), self.show(ty)));
                error.help = self.class_help(class, user, ty, span);
                Err(self.report(error.label(span, "")))
            }
            (Demand::Fits(number), Some((scalar, _))) if !fits(number, scalar) => {
                let help = match scalar.is_float() {
                    true => format!("the greatest is `{scalar}::MAX`, and infinity is `{scalar}::INFINITY`"),
                    false => {
                        let (least, greatest) = scalar.int_range();
                        format!("`{scalar}` holds {least} to {greatest}; a suffix chooses another type, as in `1i64`")
                    }
                };
                self.refuse(span, format!("`{}` does not fit in `{scalar}`", self.quote(span)), help)
            }
            (Demand::SameBits(target), Some(source)) if target.as_lanes().map(bits) != Some(bits(source)) => {
                let (from, to) = (self.show(&self.inference.resolve(ty)), self.show(&target));
                self.refuse(span, format!("{from} and {to} differ in size"), "`bitcast` keeps all bits; `as` converts")
            }
            _ => Ok(()),
        }
    }
}

/// The literal in this type.
pub fn literal(number: Number, scalar: Scalar) -> Const {
    match number {
        Number::Int(value) => Const::int(scalar, value),
        Number::Float { narrow, .. } if scalar == Scalar::F32 => Const::float(scalar, narrow.into()),
        Number::Float { wide, .. } => Const::float(scalar, wide),
    }
}

fn fits(number: Number, scalar: Scalar) -> bool {
    match number {
        Number::Int(value) if scalar.is_int() => scalar.wrap(value) == value,
        _ => literal(number, scalar).as_float().is_some_and(f64::is_finite),
    }
}

/// Fails if any failed, but only after all have been checked and have reported their errors.
fn all<T>(results: impl IntoIterator<Item = Typed<T>>) -> Typed<Vec<T>> {
    results.into_iter().collect::<Vec<_>>().into_iter().collect()
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}
