//! Calls of built-in functions and of vector types.

use super::calls::wrong_count;
use super::expr::Node;
use super::{Class, Demand, Enclosing, Typer, all, counted, habits};
use crate::check::items::{Reported, Typed};
use crate::check::tree::{BuiltIn, Expr, Kind};
use crate::check::types::Ty;
use crate::diagnostic::Diagnostic;
use crate::ir::{Binary, Unary};
use crate::source::Span;
use crate::syntax::ast::{self, Call, ExprKind, Name};

/// The functions that go lane by lane, each with the number and the class of its arguments.
const FUNCTIONS: &[(&str, BuiltIn, usize, Class)] = &[
    ("min", BuiltIn::Binary(Binary::Min), 2, Class::Number),
    ("max", BuiltIn::Binary(Binary::Max), 2, Class::Number),
    ("clamp", BuiltIn::Clamp, 3, Class::Number),
    ("abs", BuiltIn::Unary(Unary::Abs), 1, Class::Number),
    ("select", BuiltIn::Select, 3, Class::Any),
    ("sqrt", BuiltIn::Unary(Unary::Sqrt), 1, Class::Float),
    ("rsqrt", BuiltIn::Unary(Unary::Rsqrt), 1, Class::Float),
    ("exp", BuiltIn::Unary(Unary::Exp), 1, Class::Float),
    ("exp2", BuiltIn::Unary(Unary::Exp2), 1, Class::Float),
    ("log", BuiltIn::Unary(Unary::Log), 1, Class::Float),
    ("log2", BuiltIn::Unary(Unary::Log2), 1, Class::Float),
    ("pow", BuiltIn::Binary(Binary::Pow), 2, Class::Float),
    ("sin", BuiltIn::Unary(Unary::Sin), 1, Class::Float),
    ("cos", BuiltIn::Unary(Unary::Cos), 1, Class::Float),
    ("tan", BuiltIn::Unary(Unary::Tan), 1, Class::Float),
    ("tanh", BuiltIn::Unary(Unary::Tanh), 1, Class::Float),
    ("atan2", BuiltIn::Binary(Binary::Atan2), 2, Class::Float),
    ("floor", BuiltIn::Unary(Unary::Floor), 1, Class::Float),
    ("ceil", BuiltIn::Unary(Unary::Ceil), 1, Class::Float),
    ("round", BuiltIn::Unary(Unary::Round), 1, Class::Float),
    ("trunc", BuiltIn::Unary(Unary::Trunc), 1, Class::Float),
    ("fma", BuiltIn::Fma, 3, Class::Float),
    ("mix", BuiltIn::Mix, 3, Class::Float),
    ("is_nan", BuiltIn::IsNan, 1, Class::Float),
    ("count_ones", BuiltIn::Unary(Unary::CountOnes), 1, Class::Integer),
    ("leading_zeros", BuiltIn::Unary(Unary::LeadingZeros), 1, Class::Integer),
    ("trailing_zeros", BuiltIn::Unary(Unary::TrailingZeros), 1, Class::Integer),
    ("reverse_bits", BuiltIn::Unary(Unary::ReverseBits), 1, Class::Integer),
    ("saturating_add", BuiltIn::Binary(Binary::SaturatingAdd), 2, Class::Integer),
    ("saturating_sub", BuiltIn::Binary(Binary::SaturatingSub), 2, Class::Integer),
    ("saturate", BuiltIn::Saturate, 1, Class::Integer),
    ("bitcast", BuiltIn::Bitcast, 1, Class::Number),
    ("dot", BuiltIn::Dot, 2, Class::Number),
];

const REDUCTIONS: &[(&str, Binary, Class)] = &[
    ("sum", Binary::Add, Class::Number),
    ("product", Binary::Mul, Class::Number),
    ("min", Binary::Min, Class::Number),
    ("max", Binary::Max, Class::Number),
    ("any", Binary::Or, Class::Bool),
    ("all", Binary::And, Class::Bool),
];

pub(super) fn names<'n>() -> impl Iterator<Item = &'n str> {
    FUNCTIONS.iter().map(|row| row.0).chain(REDUCTIONS.iter().map(|row| row.0)).chain(["assert"])
}

impl<'a> Typer<'_, 'a> {
    pub(super) fn built_in(&mut self, call: Call<'a>, span: Span) -> Node<'a> {
        let name = call.name.text;
        let function = FUNCTIONS.iter().find(|row| row.0 == name);
        let reduction = REDUCTIONS.iter().find(|row| row.0 == name);
        let is_conversion = matches!(function, Some((_, BuiltIn::Saturate | BuiltIn::Bitcast, ..)));
        if self.is_type_name(name) {
            return self.construct(call);
        }
        if !names().any(|known| known == name) {
            return Err(self.unknown_function(call.name));
        }
        if call.generics.len() != usize::from(is_conversion) {
            let (takes, spelling) = if is_conversion { ("one type", "::<u32>") } else { ("no generics", "") };
            return self.refuse(
                call.name.span,
                format!("`{name}` takes {takes}"),
                format!("write `{name}{spelling}(…)`"),
            );
        }
        match (function, reduction, call.args) {
            (_, Some(&(name, op, class)), &[operand]) => self.reduction(name, op, class, operand),
            (Some(&(name, built_in, count, class)), _, args) if args.len() == count => {
                let args = self.values(args);
                let ty = match built_in {
                    BuiltIn::Select => self.select(&args)?,
                    _ => self.operands_type(&args, class, name)?,
                };
                let ty = self.result_type(built_in, ty, call, span)?;
                Ok((Kind::BuiltIn(built_in, args), ty))
            }
            (Some(_), Some(_), _) => {
                let error = wrong_count(call, "two numbers, an array or `for … =>`");
                Err(self.report(error.help(format!("for more, nest the calls: `{name}(a, {name}(b, c))`"))))
            }
            (Some(&(_, _, count, _)), ..) => {
                Err(self.report(wrong_count(call, &counted(count, "argument", "arguments"))))
            }
            (None, Some(_), _) => {
                let help = format!("for one axis, write `[for y in 0..n => {name}(for x in 0..m => a[y, x])]`");
                Err(self.report(wrong_count(call, "one array or `for … =>`").help(help)))
            }
            (None, None, _) => self.assert(call),
        }
    }

    fn unknown_function(&mut self, name: Name) -> Reported {
        if self.checker.has_enough_errors() {
            return Reported;
        }
        let text = name.text;
        let error = Diagnostic::error(format!("cannot find the function `{text}`")).label(name.span, "");
        self.report(match habits::for_function(text) {
            Some(help) => error.help(help),
            None if !self.is_unknown(name) => {
                error.help(format!("`{text}` is a value; an index is written `{text}[i]`"))
            }
            None => error.suggest(text, self.checker.program.functions.keys().copied().chain(names())),
        })
    }

    fn operands_type(&mut self, args: &[Expr], class: Class, user: &'static str) -> Typed<Ty> {
        // The types come first, so that `pow(x, 2)` is told to write `2.0`.
        all(args.iter().map(|arg| match self.ty(arg)?.is_scalar_or_vector() {
            true => Ok(()),
            false => self.require(&arg.ty, arg.span, class, user),
        }))?;
        let mut ty = args[0].ty.clone();
        for pair in args.windows(2) {
            ty = self.common_type((&ty, args[0].span.to(pair[0].span)), (&pair[1].ty, pair[1].span), user)?;
        }
        self.require(&ty, args[0].span, class, user)?;
        Ok(ty)
    }

    fn select(&mut self, args: &[Expr]) -> Typed<Ty> {
        let test = &args[0];
        self.require(&test.ty, test.span, Class::Bool, "select")?;
        let ty = self.operands_type(&args[1..], Class::Any, "select")?;
        self.with_lanes_of((&ty, args[1].span), (&test.ty, test.span))
    }

    fn result_type(&mut self, built_in: BuiltIn, operand: Ty, call: Call, span: Span) -> Typed<Ty> {
        Ok(match built_in {
            BuiltIn::IsNan => Ty::BOOL.with_lanes(self.inference.lanes(&operand)),
            BuiltIn::Dot => {
                self.inference.lanes(&operand);
                self.inference.lane(&operand).clone()
            }
            BuiltIn::Bitcast => {
                let target = self.type_argument(call.generics[0])?;
                self.require(&target, call.generics[0].span, Class::Number, "bitcast")?;
                self.demands.push((Demand::SameBits(target.clone()), operand, span));
                target
            }
            BuiltIn::Saturate => {
                let (target, target_span) = (self.type_argument(call.generics[0])?, call.generics[0].span);
                self.require(&target, target_span, Class::Integer, "saturate")?;
                let ty = self.with_lanes_of((&target, target_span), (&operand, call.args[0].span))?;
                if !self.inference.unify(&ty, &target) {
                    let help = format!("name the vector type, {}", self.show(&ty));
                    return self.refuse(target_span, "`saturate` keeps the lanes of a vector", help);
                }
                target
            }
            _ => operand,
        })
    }

    fn reduction(&mut self, name: &'static str, op: Binary, class: Class, operand: ast::Expr<'a>) -> Node<'a> {
        if let ExprKind::Terms(clauses, term) = *operand.kind {
            let (ranges, term) = self.scoped(|typer| {
                let ranges = typer.ranges(clauses);
                (ranges, typer.enclosed(Enclosing::Barrier("`for … =>`"), |typer| typer.value(term)).0)
            });
            let ty = self.ty(&term)?;
            self.require(&ty, term.span, class, name)?;
            return Ok((Kind::ReduceRanges(op, ranges?, Box::new(term)), ty));
        }
        let operand = self.value(operand);
        let ty = match self.ty(&operand)? {
            Ty::Array(element, _) | Ty::Vector(element, _) => Ty::clone(&element),
            other => {
                let message =
                    format!("`{name}` of one argument needs an array or a vector, found {}", self.show(&other));
                return self.refuse(operand.span, message, format!("over a range, write `{name}(for i in 0..n => …)`"));
            }
        };
        self.require(&ty, operand.span, class, name)?;
        Ok((Kind::Reduce(op, Box::new(operand)), ty))
    }

    fn assert(&mut self, call: Call<'a>) -> Node<'a> {
        let &[test, ast::Expr { kind: &ExprKind::Text(message), .. }] = call.args else {
            let help = "write `assert(condition, \"message\");`";
            return self.refuse(call.name.span, "`assert` takes a condition and a message in quotes", help);
        };
        Ok((Kind::Assert(self.condition(test), message), Ty::unit()))
    }

    /// A call of a type's name.
    fn construct(&mut self, call: Call<'a>) -> Node<'a> {
        let (name, args, ty) = (call.name.text, self.values(call.args), self.named_type(call.name)?);
        let Ty::Vector(lane, lanes) = &ty else {
            let help = match (&ty, &args[..]) {
                (Ty::Struct(_), _) => format!("write `{name} {{ field: value, … }}`"),
                (_, [value]) => format!("write `{} as {name}`", self.quote_operand(value.span)),
                _ => format!("write `x as {name}`"),
            };
            return self.refuse(call.name.span, format!("`{name}` is a type, not a function"), help);
        };
        if let Some(generic) = call.generics.first() {
            return self.refuse(generic.span, format!("`{name}` takes no generics"), format!("write `{name}(…)`"));
        }
        if ![1, usize::from(*lanes)].contains(&args.len()) {
            return Err(self.report(wrong_count(call, &format!("{lanes} lanes or one for all"))));
        }
        all(args.iter().map(|arg| self.expect(arg, lane)))?;
        Ok((Kind::Vector(args), ty))
    }
}
