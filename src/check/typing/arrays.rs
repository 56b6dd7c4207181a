//! Building and indexing arrays.

use super::expr::Node;
use super::{Class, Enclosing, Role, Typer, all, counted};
use crate::check::items::Typed;
use crate::check::size::Size;
use crate::check::tree::{Expr, Kind};
use crate::check::types::Ty;
use crate::source::Span;
use crate::syntax::ast::{self, Clause, ExprKind, Number};

impl<'a> Typer<'_, 'a> {
    pub(super) fn list(&mut self, elements: &[ast::Expr<'a>], span: Span) -> Node<'a> {
        let elements = self.values(elements);
        let (element, first) = (self.ty(&elements[0])?, elements[0].span);
        for other in &elements[1..] {
            self.expect_because(other, &element, Some((first, "all elements have the type of this one")))?;
        }
        let ty = self.array_of(element, &[Size::constant(elements.len() as i64)], span)?;

        // Lists of lists become one, so that constant ones can be one table.
        let axes_of = |element: &Expr| if let Kind::List { axes, .. } = element.kind { axes } else { 0 };
        let inner_axes = axes_of(&elements[0]);
        if inner_axes == 0 || elements.iter().any(|element| axes_of(element) != inner_axes) {
            return Ok((Kind::List { elements, axes: 1 }, ty));
        }
        let inner = |list: Expr<'a>| if let Kind::List { elements, .. } = list.kind { elements } else { Vec::new() };
        Ok((Kind::List { elements: elements.into_iter().flat_map(inner).collect(), axes: inner_axes + 1 }, ty))
    }

    pub(super) fn repeat(&mut self, element: ast::Expr<'a>, lengths: &[ast::Expr<'a>], span: Span) -> Node<'a> {
        let element = Box::new(self.value(element));
        let axes = all(lengths.iter().map(|&length| self.length(length)))?;
        let ty = self.array_of(self.ty(&element)?, &axes, span)?;
        Ok((Kind::Repeat { element, axes: axes.len() }, ty))
    }

    pub(super) fn comprehension(&mut self, clauses: &[Clause<'a>], element: ast::Expr<'a>, span: Span) -> Node<'a> {
        self.scoped(|typer| {
            let mut indices = Vec::new();
            let axes = all(clauses.iter().map(|clause| {
                let length = typer.clause_length(clause.range);
                indices.push((typer.declare(clause.name, Ty::I32, Role::LoopIndex), clause.span));
                length
            }));
            let (element, _) = typer.enclosed(Enclosing::Barrier("an array's `for`"), |typer| typer.value(element));
            let ty = typer.array_of(typer.ty(&element)?, &axes?, span)?;
            Ok((Kind::Comprehension(indices, Box::new(element)), ty))
        })
    }

    fn clause_length(&mut self, range: ast::Expr<'a>) -> Typed<Size> {
        match *range.kind {
            ExprKind::Range { low, high, is_inclusive: false }
                if matches!(low.kind, ExprKind::Number(Number::Int(0), _)) =>
            {
                self.length(high)
            }
            ExprKind::Range { .. } | ExprKind::Method(..) => {
                let help = "count from 0 and compute the place, as in `[for i in 0..n - 1 => a[i + 1]]`";
                self.refuse(range.span, "a range that builds an array is `0..` and a length", help)
            }
            _ => self.refuse_range(range),
        }
    }

    pub(super) fn index(&mut self, base: ast::Expr<'a>, indices: &[ast::Expr<'a>], span: Span) -> Node<'a> {
        let (base, indices) = (self.value(base), self.values(indices));
        let (name, base_ty) = (self.quote(base.span), self.ty(&base)?);
        let (ty, first_axes) = match &base_ty {
            Ty::Array(element, axes) if (1..=axes.len()).contains(&indices.len()) => {
                (Ty::clone(element).with_axes(&axes[indices.len()..]), axes.to_vec())
            }
            Ty::Vector(lane, lanes) if indices.len() == 1 => (Ty::clone(lane), vec![Size::constant((*lanes).into())]),
            Ty::Array(element, axes) => {
                let (has, given) = (counted(axes.len(), "axis", "axes"), counted(indices.len(), "index", "indices"));
                let help = match **element {
                    Ty::Vector(..) => "a lane has brackets of its own, as in `a[y, x][0]`".into(),
                    _ => format!("`{name}` is {}", self.show(&base_ty)),
                };
                return self.refuse(span, format!("this array has {has}, but is given {given}"), help);
            }
            other => {
                let help = match (other, &base.kind) {
                    (Ty::Vector(..), _) => "a vector takes one index, its lane".into(),
                    (Ty::Tuple(_), _) => format!("a tuple's fields are `{name}.0`, `{name}.1` and so on"),
                    (_, Kind::Index(array, _)) => {
                        format!("`{}` is {}, so `{name}` is one element", self.quote(array.span), self.show(&array.ty))
                    }
                    _ => "only arrays and vectors take an index".into(),
                };
                return self.refuse(span, format!("cannot index {} like this", self.show(other)), help);
            }
        };
        all(indices.iter().zip(&first_axes).map(|(index, length)| self.check_index(index, length)))?;
        Ok((Kind::Index(Box::new(base), indices), ty))
    }

    fn check_index(&mut self, index: &Expr, length: &Size) -> Typed<()> {
        if let Kind::Number(Number::Int(value @ ..0)) = index.kind {
            let help = format!("indices do not count from the end: write `{} - {}`", self.show_size(length), -value);
            return self.refuse(index.span, format!("index {value} is out of bounds"), help);
        }
        self.require_scalar(index, Class::Integer, "an index")
    }

    pub(super) fn require_scalar(&mut self, expr: &Expr, class: Class, user: &'static str) -> Typed<()> {
        self.require(&expr.ty, expr.span, class, user)?;
        if self.inference.lanes(&expr.ty) > 1 {
            return self.refuse(expr.span, format!("{user} cannot be a vector"), "take one lane, as in `v[0]`");
        }
        Ok(())
    }
}
