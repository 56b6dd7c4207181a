//! Blocks, declarations, assignments, branches and loops.

use super::expr::Node;
use super::{Class, Enclosing, Role, Typer, all, counted};
use crate::check::items::Typed;
use crate::check::tree::{Adaptor, Expr, Kind, Link, Pattern, Range, Target};
use crate::check::types::Ty;
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::syntax::ast::{self, Clause, ExprKind, Operator, Statement, StatementKind};

impl<'a> Typer<'_, 'a> {
    pub(super) fn block(&mut self, statements: &[Statement<'a>]) -> Node<'a> {
        self.scoped(|typer| {
            let mut checked = Vec::new();
            let mut ty = Ty::unit();
            for (place, statement) in statements.iter().enumerate() {
                let expr = typer.statement(statement);
                match (statement.kind, &expr.ty) {
                    (_, Ty::Never) => ty = Ty::Never,
                    (StatementKind::Bare(_), _) if place + 1 < statements.len() => typer.expect_no_value(&expr),
                    (StatementKind::Bare(_), _) if !matches!(ty, Ty::Never) => ty = expr.ty.clone(),
                    // What failed may have been a `return`.
                    (StatementKind::Discard(_), Ty::Error) if ty.is_unit() => ty = Ty::Error,
                    _ => {}
                }
                checked.push(expr);
            }
            Ok((Kind::Block(checked), ty))
        })
    }

    fn statement(&mut self, statement: &Statement<'a>) -> Expr<'a> {
        let expr = match statement.kind {
            StatementKind::Discard(expr) | StatementKind::Bare(expr) => self.expr(expr),
            StatementKind::Let(item) => self.node(statement.span, |typer| typer.let_statement(item)),
            StatementKind::Const(item) => self.node(statement.span, |typer| {
                let kind =
                    typer.local_constant(item).inspect_err(|_| _ = typer.declare(item.name, Ty::Error, Role::Constant));
                Ok((kind?.unwrap_or(Kind::Block(Vec::new())), Ty::unit()))
            }),
        };
        if statement.labels.is_empty() {
            return expr;
        }
        let (ty, span, has_side_effect) = (expr.ty.clone(), expr.span, expr.has_side_effect);
        Expr { kind: Kind::Labelled(statement.labels, Box::new(expr)), ty, span, has_side_effect }
    }

    fn expect_no_value(&mut self, expr: &Expr) {
        if !matches!(expr.ty, Ty::Error | Ty::Never) && !expr.ty.is_unit() {
            let help = "assign it to a variable, or write `return value;` to leave the function with it";
            _ = self.refuse::<()>(expr.value_span(), "this value is not used", help);
        }
    }

    fn let_statement(&mut self, item: &ast::Let<'a>) -> Node<'a> {
        let declared = item.ty.map(|ty| (self.resolve_type(&ty), ty.span));
        let value = item.value.map(|value| self.value(value));
        let ty = match (declared, &value, item.pattern) {
            (Some((Ok(ty), span)), Some(value), _) => {
                _ = self.expect_because(value, &ty, Some((span, "the declared type")));
                Ok(ty)
            }
            (Some((ty, _)), None, ast::Pattern::Name { is_mut: true, .. }) | (Some((ty, _)), Some(_), _) => ty,
            (None, Some(value), _) => self.ty(value),
            (_, None, pattern) => {
                let help = "give it one, or write `let mut name: type;` for all zeros";
                self.refuse(pattern.span(), "this variable has no value", help)
            }
        };
        _ = self.require_distinct(item.pattern.names().into_iter());
        let pattern = self.pattern(item.pattern, ty.as_ref().unwrap_or(&Ty::Error));
        let (ty, span) = (ty?, item.pattern.span());
        let value = value.unwrap_or(Expr { kind: Kind::Zeros, ty, span, has_side_effect: false });
        Ok((Kind::Let(pattern, Box::new(value)), Ty::unit()))
    }

    fn pattern(&mut self, pattern: ast::Pattern<'a>, ty: &Ty) -> Pattern<'a> {
        match pattern {
            ast::Pattern::Name { name, is_mut } => {
                let local = self.declare(name, ty.clone(), if is_mut { Role::Mutable } else { Role::Immutable });
                Pattern::Name { local, name, is_mut }
            }
            ast::Pattern::Tuple(fields, span) => {
                let types = self.tuple_fields(ty, fields.len(), span);
                Pattern::Tuple(fields.iter().zip(&types).map(|(&field, ty)| self.pattern(field, ty)).collect())
            }
        }
    }

    /// The types of the fields of a value that is taken apart.
    fn tuple_fields(&mut self, ty: &Ty, count: usize, span: Span) -> Vec<Ty> {
        match ty {
            Ty::Tuple(fields) if fields.len() == count => return fields.to_vec(),
            Ty::Error => {}
            _ => {
                let message =
                    format!("expected a tuple of {}, found {}", counted(count, "field", "fields"), self.show(ty));
                _ = self.refuse::<()>(span, message, "only a tuple is taken apart, with a name or `_` for each field");
            }
        }
        vec![Ty::Error; count]
    }

    pub(super) fn assign(&mut self, target: ast::Expr<'a>, value: ast::Expr<'a>) -> Node<'a> {
        let value = self.value(value);
        let target = self.target(target, &value)?;
        Ok((Kind::Assign(target, Box::new(value)), Ty::unit()))
    }

    fn target(&mut self, target: ast::Expr<'a>, value: &Expr) -> Typed<Target<'a>> {
        match *target.kind {
            ExprKind::Name(name) if name.text == "_" => Ok(Target::Ignored),
            ExprKind::Tuple(targets) => {
                let types = self.tuple_fields(&value.ty, targets.len(), target.span);
                let field = |ty| Expr { kind: Kind::Error, ty, span: value.span, has_side_effect: false };
                all(targets.iter().zip(types).map(|(&target, ty)| self.target(target, &field(ty)))).map(Target::Tuple)
            }
            _ => {
                let place = self.place(target)?;
                self.expect_because(value, &place.ty, Some((place.span, "assigned to this")))?;
                Ok(Target::Place(Box::new(place)))
            }
        }
    }

    pub(super) fn compound(&mut self, target: ast::Expr<'a>, operator: Operator, value: ast::Expr<'a>) -> Node<'a> {
        let link = Link { operator, span: target.span.to(value.span), operand: self.value(value) };
        let place = self.place(target)?;
        let ty = self.binary((&place.ty, place.span), &link)?;
        if !self.inference.unify(&ty, &place.ty) {
            let message = format!("cannot store {} in {}", self.show(&ty), self.show(&place.ty));
            return self.refuse(link.span, message, "make the variable a vector, or take one lane, as in `v[0]`");
        }
        Ok((Kind::Compound(Box::new(place), Box::new(link)), Ty::unit()))
    }

    fn place(&mut self, target: ast::Expr<'a>) -> Typed<Expr<'a>> {
        if let ExprKind::Name(name) = *target.kind
            && self.is_unknown(name)
            && self.nearest_value(name.text).is_none()
        {
            self.declare(name, Ty::Error, Role::Mutable);
            let help = format!("declare it first: `let mut {} = …;`", name.text);
            return self.refuse(name.span, format!("cannot find `{}`", name.text), help);
        }
        let place = self.value(target);
        self.ty(&place)?;
        let Some(local) = place.root() else {
            let help = "only a `mut` variable, or an element, lane or field of one, can change";
            return self.refuse(place.span, format!("cannot assign to `{}`", self.quote(place.span)), help);
        };
        let name = self.variables[local].name;
        let help = match self.variables[local].role {
            Role::Mutable => {
                self.first_assigned = self.first_assigned.min(local);
                return Ok(place);
            }
            Role::Immutable | Role::Constant => format!("declare it as `let mut {}`", name.text),
            Role::Parameter => {
                format!("declare it as `mut {}`, which is the function's own copy, and return it", name.text)
            }
            Role::LoopIndex => "a loop's index cannot change: copy it into a `let mut`, or use `while`".into(),
        };
        let error = Diagnostic::error(format!("cannot assign to `{}`, which is not `mut`", name.text));
        Err(self.report(error.label(place.span, "").label(name.span, "declared here").help(help)))
    }

    pub(super) fn condition(&mut self, test: ast::Expr<'a>) -> Box<Expr<'a>> {
        Box::new(match test.kind {
            ExprKind::Assign { operator: None, .. } => self.node(test.span, |typer| {
                typer.refuse(test.span, "a condition cannot assign", "to compare, write `==`")
            }),
            _ => {
                let test = self.value(test);
                _ = self.expect(&test, &Ty::BOOL);
                test
            }
        })
    }

    pub(super) fn if_else(
        &mut self,
        test: ast::Expr<'a>,
        then: ast::Expr<'a>,
        otherwise: Option<ast::Expr<'a>>,
    ) -> Node<'a> {
        let (test, then) = (self.condition(test), Box::new(self.expr(then)));
        let otherwise = otherwise.map(|otherwise| Box::new(self.expr(otherwise)));
        let ty = match (self.ty(&then)?, &otherwise) {
            (Ty::Never, Some(otherwise)) => self.ty(otherwise)?,
            (ty, Some(otherwise)) => {
                self.expect_because(otherwise, &ty, Some((then.value_span(), "both branches must have one type")))?;
                ty
            }
            (ty, None) if ty.is_unit() || matches!(ty, Ty::Never) => Ty::unit(),
            (_, None) => {
                let help = "add `else { … }`, or write `return value;` to leave the function with it";
                return self.refuse(then.value_span(), "an `if` with no `else` cannot give a value", help);
            }
        };
        Ok((Kind::If { test, then, otherwise }, ty))
    }

    /// Gives back `enclosing` as `check` has left it.
    pub(super) fn enclosed<T>(&mut self, enclosing: Enclosing, check: impl FnOnce(&mut Self) -> T) -> (T, Enclosing) {
        self.enclosing.push(enclosing);
        let result = check(self);
        (result, self.enclosing.pop().expect("pushed above"))
    }

    /// Also tells whether the body has a `break`.
    fn loop_body(&mut self, body: ast::Expr<'a>) -> (Box<Expr<'a>>, bool) {
        let (body, enclosing) = self.enclosed(Enclosing::Loop { has_break: false }, |typer| typer.expr(body));
        self.expect_no_value(&body);
        (Box::new(body), matches!(enclosing, Enclosing::Loop { has_break: true }))
    }

    pub(super) fn while_loop(&mut self, test: Option<ast::Expr<'a>>, body: ast::Expr<'a>) -> Node<'a> {
        let test =
            test.map(|test| self.enclosed(Enclosing::Barrier("a loop's condition"), |typer| typer.condition(test)).0);
        let (body, has_break) = self.loop_body(body);
        let ty = if test.is_some() || has_break { Ty::unit() } else { Ty::Never };
        Ok((Kind::While { test, body }, ty))
    }

    pub(super) fn for_loop(&mut self, clauses: &[Clause<'a>], body: ast::Expr<'a>) -> Node<'a> {
        let (ranges, (body, _)) = self.scoped(|typer| (typer.ranges(clauses), typer.loop_body(body)));
        Ok((Kind::For(ranges?, body), Ty::unit()))
    }

    /// Also declares the indices.
    pub(super) fn ranges(&mut self, clauses: &[Clause<'a>]) -> Typed<Vec<Range<'a>>> {
        all(clauses.iter().map(|clause| {
            let (range, _) = self.enclosed(Enclosing::Barrier("a range"), |typer| typer.range(clause.range));
            let ty = range.as_ref().map_or(Ty::Error, |range| range.low.ty.clone());
            let index = self.declare(clause.name, ty, Role::LoopIndex);
            Ok(Range { index, span: clause.span, ..range? })
        }))
    }

    fn range(&mut self, range: ast::Expr<'a>) -> Typed<Range<'a>> {
        match *range.kind {
            ExprKind::Range { low, high, is_inclusive } => {
                let (low, high) = (self.value(low), self.value(high));
                self.require_scalar(&low, Class::Integer, "a range")?;
                self.require_scalar(&high, Class::Integer, "a range")?;
                self.common_type((&low.ty, low.span), (&high.ty, high.span), "..")?;
                Ok(Range { index: 0, low, high, is_inclusive, adaptors: Vec::new(), span: range.span })
            }
            ExprKind::Method(inner, call) if ["rev", "step_by"].contains(&call.name.text) => {
                let mut range = self.range(inner)?;
                range.adaptors.push(match (call.name.text, call.args) {
                    ("rev", []) => Adaptor::Reverse,
                    ("step_by", &[step]) => {
                        let step = self.value(step);
                        self.expect_because(&step, &range.low.ty, Some((inner.span, "a step has the range's type")))?;
                        Adaptor::StepBy(step)
                    }
                    _ => {
                        return self.refuse(
                            call.name.span,
                            "wrong number of arguments",
                            "write `.rev()` or `.step_by(k)`",
                        );
                    }
                });
                Ok(range)
            }
            _ => self.refuse_range(range),
        }
    }

    pub(super) fn jump(&mut self, kind: Kind<'a>, word: &str, span: Span) -> Node<'a> {
        match self.enclosing.last_mut() {
            Some(Enclosing::Loop { has_break }) => {
                *has_break |= matches!(kind, Kind::Break);
                Ok((kind, Ty::Never))
            }
            Some(&mut Enclosing::Barrier(what)) => self.refuse_jump(word, what, span),
            None => {
                self.refuse(span, format!("`{word}` stands outside any loop"), "to leave the function, write `return`")
            }
        }
    }

    pub(super) fn return_value(&mut self, value: Option<ast::Expr<'a>>, span: Span) -> Node<'a> {
        for enclosing in self.enclosing.iter().rev() {
            if let Enclosing::Barrier(what) = *enclosing {
                return self.refuse_jump("return", what, span);
            }
        }
        let value = self.value(value.unwrap_or(ast::Expr { kind: &ExprKind::Tuple(&[]), span }));
        _ = self.expect_result(&value);
        Ok((Kind::Return(Box::new(value)), Ty::Never))
    }

    fn refuse_jump(&mut self, word: &str, what: &str, span: Span) -> Node<'a> {
        self.refuse(span, format!("`{word}` cannot leave {what}"), "give a value with `if … else`, or use a plain loop")
    }
}
