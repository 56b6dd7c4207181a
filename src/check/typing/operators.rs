//! Operators and casts.

use tine_vulkan::Scalar;

use super::expr::Node;
use super::{Class, Typer, fits};
use crate::check::items::Typed;
use crate::check::tree::{BuiltIn, Kind, Link};
use crate::check::types::Ty;
use crate::diagnostic::Diagnostic;
use crate::ir::Unary;
use crate::source::Span;
use crate::syntax::ast::{self, ExprKind, Name, Number, Operator};

/// The type and the place of an operand.
pub(super) type Operand<'t> = (&'t Ty, Span);

impl<'a> Typer<'_, 'a> {
    pub(super) fn unary(&mut self, op: Unary, operand: ast::Expr<'a>, class: Class, user: &'static str) -> Node<'a> {
        let operand = self.value(operand);
        let ty = self.ty(&operand)?;
        self.require(&ty, operand.span, class, user)?;
        Ok((Kind::BuiltIn(BuiltIn::Unary(op), vec![operand]), ty))
    }

    pub(super) fn chain(&mut self, first: ast::Expr<'a>, links: &[ast::Link<'a>]) -> Node<'a> {
        let first = self.value(first);
        let (mut ty, mut left_span) = (self.ty(&first), first.span);
        let mut checked = Vec::new();
        for &ast::Link { operator, span, operand } in links {
            let link = Link { operator, span, operand: self.value(operand) };
            ty = ty.and_then(|left| self.binary((&left, left_span), &link));
            left_span = left_span.to(operand.span);
            checked.push(link);
        }
        Ok((Kind::Chain(Box::new(first), checked), ty?))
    }

    pub(super) fn binary(&mut self, left: Operand, link: &Link) -> Typed<Ty> {
        use Operator::*;
        let right = (&self.ty(&link.operand)?, link.operand.span);
        let user = link.operator.symbol();
        let class = match link.operator {
            Mul | Div | Rem | Add | Sub => Class::Number,
            Shl | Shr => Class::Integer,
            And | Xor | Or => Class::IntegerOrBool,
            Eq | Ne | Lt | Le | Gt | Ge => Class::Any,
            AndThen | OrElse => Class::Bool,
        };
        for (ty, span) in [left, right] {
            self.require(ty, span, class, user)?;
            if class == Class::Bool && self.inference.lanes(ty) > 1 {
                return self.refuse(span, format!("`{user}` takes no vectors"), format!("write `{}`", &user[1..]));
            }
        }
        if class == Class::Integer {
            return self.with_lanes_of(left, right);
        }
        let ty = self.common_type(left, right, user)?;
        Ok(if link.operator.is_comparison() { Ty::BOOL.with_lanes(self.inference.lanes(&ty)) } else { ty })
    }

    /// The one type of two operands, where a scalar is repeated for each lane of a vector.
    pub(super) fn common_type(&mut self, left: Operand, right: Operand, user: &str) -> Typed<Ty> {
        if let Some(ty) = self.inference.broadcast(left.0, right.0) {
            return Ok(ty);
        }
        let (left_shown, right_shown) = (self.show(left.0), self.show(right.0));
        let mut error = Diagnostic::error(format!("`{user}` cannot mix {left_shown} and {right_shown}"));
        error.help = self.mixing_help(left, right);
        Err(self.report(error.label(left.1, left_shown).label(right.1, right_shown)))
    }

    /// The first type, with as many lanes as the other if that is a vector.
    pub(super) fn with_lanes_of(&mut self, first: Operand, other: Operand) -> Typed<Ty> {
        match self.inference.lanes(other.0) {
            1 => Ok(first.0.clone()),
            lanes if [1, lanes].contains(&self.inference.lanes(first.0)) => {
                Ok(self.inference.lane(first.0).clone().with_lanes(lanes))
            }
            _ => {
                let error = Diagnostic::error("these vectors differ in their number of lanes");
                Err(self.report(error.label(other.1, self.show(other.0)).label(first.1, self.show(first.0))))
            }
        }
    }

    pub(super) fn cast(&mut self, operand: ast::Expr<'a>, target: Name) -> Node<'a> {
        let value = self.value(operand);
        let ty = self.named_type(target)?;
        let Some((scalar, lanes)) = ty.as_lanes() else {
            return self.refuse(
                target.span,
                "`as` converts only to scalars and vectors",
                "build a struct from its fields",
            );
        };
        let from = self.ty(&value)?;
        self.require(&from, value.span, Class::Any, "as")?;
        // As in Rust, a literal takes the target's type where it can: `0.1 as f64`, `0xffffffff as u32`.
        if let ExprKind::Number(number, None) = *operand.kind
            && matches!(number, Number::Float { .. }) == scalar.is_float()
            && fits(number, scalar)
        {
            self.inference.unify(&from, &Ty::Scalar(scalar));
        }
        if scalar == Scalar::Bool && !matches!(self.inference.lane(&from), Ty::Scalar(Scalar::Bool)) {
            let help = self.conversion_help(&Ty::BOOL, self.inference.lane(&from), value.span).unwrap_or_default();
            return self.refuse(value.span.to(target.span), "nothing casts to `bool`", help);
        }
        match self.inference.lanes(&from) {
            own if own == 1 || own == lanes => Ok((Kind::BuiltIn(BuiltIn::Cast, vec![value]), ty)),
            own => {
                let message = format!("cannot cast {} to {}", self.show(&from), self.show(&ty));
                self.refuse(target.span, message, format!("a cast keeps the lanes: write `as {scalar}x{own}`"))
            }
        }
    }
}
