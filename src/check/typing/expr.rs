//! Expressions in general, and names, literals, tuples and structs.

use half::f16;
use tine_vulkan::Scalar;

use super::scope::Meaning;
use super::{Class, Demand, Typer, all};
use crate::check::items::{MAX_DEPTH, Reported, Typed};
use crate::check::tree::{Expr, Kind, LocalId};
use crate::check::types::Ty;
use crate::diagnostic::Diagnostic;
use crate::ir::{Const, Unary};
use crate::source::Span;
use crate::syntax::ast::{self, ExprKind, Name, Number};

/// An expression with its type, unless it has an error.
pub(super) type Node<'a> = Typed<(Kind<'a>, Ty)>;

const FLOAT_CONSTANTS: [&str; 7] = ["MIN", "MAX", "INFINITY", "NEG_INFINITY", "NAN", "EPSILON", "PI"];

impl<'a> Typer<'_, 'a> {
    /// Checks an expression that may leave instead of giving a value.
    pub(super) fn expr(&mut self, expr: ast::Expr<'a>) -> Expr<'a> {
        self.node(expr.span, |typer| typer.expr_kind(expr))
    }

    /// Checks an expression whose value is used.
    pub(super) fn value(&mut self, expr: ast::Expr<'a>) -> Expr<'a> {
        self.node(expr.span, |typer| match typer.expr_kind(expr)? {
            (_, Ty::Never) => typer.refuse(expr.span, "this never gives a value", "make it a statement of its own"),
            node => Ok(node),
        })
    }

    pub(super) fn values(&mut self, exprs: &[ast::Expr<'a>]) -> Vec<Expr<'a>> {
        exprs.iter().map(|&expr| self.value(expr)).collect()
    }

    pub(super) fn node(&mut self, span: Span, check: impl FnOnce(&mut Self) -> Node<'a>) -> Expr<'a> {
        let declared_before = self.variables.len();
        let outer = std::mem::replace(&mut self.first_assigned, LocalId::MAX);
        self.checker.depth += 1;
        let node = match self.checker.depth > MAX_DEPTH {
            true => self.refuse(span, "this is nested too deeply", "move inner parts into variables"),
            false => check(self),
        };
        self.checker.depth -= 1;
        let has_side_effect = self.first_assigned < declared_before;
        self.first_assigned = self.first_assigned.min(outer);
        self.failures += usize::from(node.is_err());
        let (kind, ty) = node.unwrap_or((Kind::Error, Ty::Error));
        Expr { kind, ty, span, has_side_effect }
    }

    fn expr_kind(&mut self, expr: ast::Expr<'a>) -> Node<'a> {
        let span = expr.span;
        match *expr.kind {
            ExprKind::Number(number, suffix) => self.number(number, suffix, span),
            ExprKind::Bool(value) => Ok((Kind::Scalar(Const::int(Scalar::Bool, value.into())), Ty::BOOL)),
            ExprKind::Name(name) => self.name(name),
            ExprKind::Associated(ty, name) => self.associated(ty, name),
            ExprKind::Negate(operand) => match *operand.kind {
                ExprKind::Number(number, suffix) => {
                    let (kind, ty) = self.number(number.negated(), suffix, span)?;
                    // Any other negative literal does not fit in an unsigned type, and that is reported.
                    if matches!(number, Number::Int(0)) {
                        self.require(&ty, span, Class::Signed, "-")?;
                    }
                    Ok((kind, ty))
                }
                _ => self.unary(Unary::Neg, operand, Class::Signed, "-"),
            },
            ExprKind::Not(operand) => self.unary(Unary::Not, operand, Class::IntegerOrBool, "!"),
            ExprKind::Chain(first, links) => self.chain(first, links),
            ExprKind::Cast(operand, target) => self.cast(operand, target),
            ExprKind::Assign { target, operator: None, value } => self.assign(target, value),
            ExprKind::Assign { target, operator: Some(operator), value } => self.compound(target, operator, value),
            ExprKind::Tuple(fields) => {
                let fields = self.values(fields);
                let types = all(fields.iter().map(|field| self.ty(field)))?;
                let places = (0..fields.len()).collect();
                Ok((Kind::Fields(fields, places), self.limited(Ty::Tuple(types.into()), span)?))
            }
            ExprKind::Struct(name, fields) => self.struct_literal(name, fields),
            ExprKind::List(elements) => self.list(elements, span),
            ExprKind::Repeat(element, lengths) => self.repeat(element, lengths, span),
            ExprKind::Comprehension(clauses, element) => self.comprehension(clauses, element, span),
            ExprKind::Field(base, name) => self.field(base, name),
            ExprKind::Index(base, indices) => self.index(base, indices, span),
            ExprKind::Call(call) => self.call(call, span),
            ExprKind::Method(receiver, call) => self.refuse_method(receiver, call),
            ExprKind::Block(statements) => self.block(statements),
            ExprKind::If { test, then, otherwise } => self.if_else(test, then, otherwise),
            ExprKind::While { test, body } => self.while_loop(test, body),
            ExprKind::For(clauses, body) => self.for_loop(clauses, body),
            ExprKind::Break => self.jump(Kind::Break, "break", span),
            ExprKind::Continue => self.jump(Kind::Continue, "continue", span),
            ExprKind::Return(value) => self.return_value(value, span),
            ExprKind::Text(_) => self.refuse(span, "there are no strings", "only `assert` takes one, as its message"),
            ExprKind::Range { .. } => {
                let help =
                    "there are no slices: `a[y]` is a row, and `[for i in 0..k => a[i + 1]]` builds any other part";
                self.refuse(span, "a range can only stand after `for … in`", help)
            }
            ExprKind::Terms(..) => {
                let message =
                    "only `sum`, `product`, `min`, `max`, `any` and `all` take `for … =>`, and nothing beside it";
                self.refuse(span, message, "to build an array, put it in square brackets")
            }
        }
    }

    pub(super) fn number(&mut self, number: Number, suffix: Option<Scalar>, span: Span) -> Node<'a> {
        let is_float = matches!(number, Number::Float { .. });
        let ty = suffix.map_or_else(|| self.inference.literal(is_float, span), Ty::Scalar);
        self.demands.push((Demand::Fits(number), ty.clone(), span));
        Ok((Kind::Number(number), ty))
    }

    fn name(&mut self, name: Name<'a>) -> Node<'a> {
        Ok(match self.look_up(name)? {
            Meaning::Variable(local) if local < self.constant_floor => {
                let message = format!("a constant cannot use the variable `{}`", name.text);
                return self.refuse(name.span, message, "write `let` instead of `const`");
            }
            Meaning::Variable(local) | Meaning::Derived(local, ..) => {
                (Kind::Local(local), self.variables[local].ty.clone())
            }
            Meaning::Size(_, Some(value)) => (Kind::Scalar(Const::int(Scalar::I32, value.into())), Ty::I32),
            Meaning::Size(place, None) => (Kind::Size(place), Ty::I32),
            Meaning::Constant(constant) => (Kind::Constant(constant.clone()), constant.ty.clone()),
        })
    }

    fn associated(&mut self, type_name: Name, name: Name) -> Node<'a> {
        let ty = self.named_type(type_name)?;
        let scalar = ty.as_lanes().map(|(scalar, _)| scalar).filter(|&scalar| scalar != Scalar::Bool);
        if let Some(constant) = scalar.and_then(|scalar| associated_constant(scalar, name.text)) {
            return Ok((Kind::Scalar(constant), ty));
        }
        let names = &FLOAT_CONSTANTS[..scalar.map_or(0, |scalar| if scalar.is_float() { 7 } else { 2 })];
        let mut error = Diagnostic::error(format!("{} has no constant `{}`", self.show(&ty), name.text));
        error.help = (!names.is_empty()).then(|| format!("it has `{}`", names.join("`, `")));
        Err(self.report(error.label(name.span, "")))
    }

    fn struct_literal(&mut self, name: Name, given: &[(Name<'a>, ast::Expr<'a>)]) -> Node<'a> {
        let values: Vec<Expr> = given.iter().map(|&(_, value)| self.value(value)).collect();
        let ty = self.named_type(name)?;
        let Ty::Struct(def) = &ty else {
            return self.refuse(
                name.span,
                format!("`{}` is not a struct", name.text),
                "only a struct has fields in braces",
            );
        };
        self.require_distinct(given.iter().map(|&(field, _)| field))?;
        let places = all(given.iter().zip(&values).map(|(&(field, _), value)| {
            let (place, wanted) = self.field_of(&ty, field, name.span)?;
            self.expect(value, &wanted).map(|()| place)
        }))?;
        if let Some((_, missing)) = def.fields.keys().enumerate().find(|(place, _)| !places.contains(place)) {
            let help = format!("give every field, or start from zeros with `let mut x: {};`", def.name);
            return self.refuse(name.span, format!("the field `{missing}` of `{}` is missing", def.name), help);
        }
        Ok((Kind::Fields(values, places), ty))
    }

    fn field(&mut self, base: ast::Expr<'a>, name: Name) -> Node<'a> {
        self.refuse_module(base, name)?;
        let base = self.value(base);
        let (place, ty) = self.field_of(&self.ty(&base)?, name, base.span)?;
        Ok((Kind::Field(Box::new(base), place), ty))
    }

    fn field_of(&mut self, ty: &Ty, name: Name, base: Span) -> Result<(usize, Ty), Reported> {
        let place = match ty {
            Ty::Struct(def) => def.fields.get_index_of(name.text),
            _ => name.text.parse().ok(),
        };
        if let Some(found) = place.and_then(|place| Some((place, ty.fields().nth(place)?.clone()))) {
            return Ok(found);
        }
        let mut error = Diagnostic::error(format!("{} has no field `{}`", self.show(ty), name.text));
        error.help = self.field_help(ty, name.text, base);
        Err(self.report(error.label(name.span, "")))
    }
}

fn associated_constant(scalar: Scalar, name: &str) -> Option<Const> {
    let (greatest, epsilon) = match (scalar, name) {
        (Scalar::F16, _) => (f16::MAX.into(), f16::EPSILON.into()),
        (Scalar::F32, _) => (f32::MAX.into(), f32::EPSILON.into()),
        (Scalar::F64, _) => (f64::MAX, f64::EPSILON),
        (_, "MIN") => return Some(Const::int(scalar, scalar.int_range().0)),
        (_, "MAX") => return Some(Const::int(scalar, scalar.int_range().1)),
        _ => return None,
    };
    let values = [-greatest, greatest, f64::INFINITY, f64::NEG_INFINITY, f64::NAN, epsilon, std::f64::consts::PI];
    Some(Const::float(scalar, values[FLOAT_CONSTANTS.iter().position(|&known| known == name)?]))
}
