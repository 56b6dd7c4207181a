//! Types and lengths, as the source spells them.

use tine_vulkan::Scalar;
use tine_vulkan::plan::Operator as SizeOperator;

use super::scope::Meaning;
use super::{Role, Typer, all, habits};
use crate::check::items::{Reported, Typed};
use crate::check::size::{Size, SizeError};
use crate::check::types::{LANE_COUNTS, MAX_AXES, Ty};
use crate::diagnostic::{Diagnostic, nearest_name};
use crate::source::Span;
use crate::syntax::ast::{self, ExprKind, Name, Number, Operator, StatementKind, TypeKind};

/// Why an expression is not a size, unless that has been reported.
pub(super) type NotSize = Option<Diagnostic>;

impl<'a> Typer<'_, 'a> {
    pub(super) fn resolve_type(&mut self, ty: &ast::Type<'a>) -> Typed<Ty> {
        match ty.kind {
            TypeKind::Named(name) => self.named_type(name),
            TypeKind::Tuple(fields) => {
                let fields = all(fields.iter().map(|field| self.resolve_type(field)))?;
                self.limited(Ty::Tuple(fields.into()), ty.span)
            }
            TypeKind::Array(element, lengths) => {
                let element = self.resolve_type(element);
                let axes = all(lengths.iter().map(|length| self.length(*length)))?;
                self.array_of(element?, &axes, ty.span)
            }
        }
    }

    pub(super) fn array_of(&mut self, element: Ty, axes: &[Size], span: Span) -> Typed<Ty> {
        let array = element.with_axes(axes);
        match &array {
            Ty::Array(_, axes) if axes.len() > MAX_AXES => {
                self.refuse(span, format!("an array has at most {MAX_AXES} axes"), "merge two axes into one")
            }
            Ty::Array(element, _) if element.holds_array() => {
                let message = format!("an array's element cannot hold an array, and {} does", self.show(element));
                self.refuse(span, message, "keep each field in an array of its own")
            }
            _ => Ok(array),
        }
    }

    pub(super) fn is_type_name(&self, name: &str) -> bool {
        self.type_names.contains(&name)
            || self.checker.program.structs.contains_key(name)
            || Ty::built_in(name).is_some()
    }

    pub(super) fn named_type(&mut self, name: Name) -> Typed<Ty> {
        let structs = &self.checker.program.structs;
        if let Some(place) = self.type_names.iter().position(|&generic| generic == name.text) {
            return Ok(self.types[place].clone());
        }
        if let Some(id) = structs.get_index_of(name.text) {
            return self.checker.struct_type(id, name.span);
        }
        if let Some(ty) = Ty::built_in(name.text) {
            return Ok(ty);
        }
        if self.checker.has_enough_errors() {
            return Err(Reported);
        }
        let error = Diagnostic::error(format!("cannot find the type `{}`", name.text)).label(name.span, "");
        let is_vector = name.text.split_once('x').is_some_and(|(lane, _)| Scalar::from_name(lane).is_some());
        let error = match habits::for_type(name.text) {
            Some(help) => error.help(help),
            None if is_vector => error.help(format!("the number of a vector's lanes is one of {LANE_COUNTS:?}")),
            None => {
                let declared = self.type_names.iter().chain(structs.keys()).copied();
                error.suggest(name.text, declared.chain(Scalar::ALL.map(Scalar::name)))
            }
        };
        Err(self.report(error))
    }

    /// The length of an axis, or the value of a size.
    pub(super) fn length(&mut self, expr: ast::Expr<'a>) -> Typed<Size> {
        let size = self.size(expr).and_then(|size| size.validated().map_err(|error| size_error(error, expr.span)));
        size.map_err(|error| error.map_or(Reported, |error| self.report(error)))
    }

    pub(super) fn size(&mut self, expr: ast::Expr<'a>) -> Result<Size, NotSize> {
        let apply = |a: Size, operator, b: Size| a.apply(operator, &b).map_err(|error| size_error(error, expr.span));
        let int =
            |value: i128| value.try_into().map(Size::constant).map_err(|_| size_error(SizeError::Overflow, expr.span));
        let not_size = |span| {
            let help = "a length is made of sizes, integer constants, `+ - * / % << >>`, `min` and `max`";
            Some(Diagnostic::error("this cannot be part of a length").label(span, "").help(help))
        };
        match *expr.kind {
            ExprKind::Number(Number::Int(value), _) => int(value),
            ExprKind::Name(name) if self.is_unknown(name) => Err(Some(self.unknown_size(name))),
            ExprKind::Name(name) => match self.look_up(name).map_err(|_| None)? {
                Meaning::Size(place, value) => Ok(value.map_or_else(|| Size::var(place), Size::constant)),
                Meaning::Derived(_, _, size) => size.ok_or_else(|| not_size(name.span)),
                Meaning::Constant(constant) => int(constant.as_int().ok_or_else(|| not_size(name.span))?),
                Meaning::Variable(local) => Err(Some(self.variable_as_size(name, self.variables[local].role))),
            },
            ExprKind::Negate(operand) => apply(Size::constant(0), SizeOperator::Sub, self.size(operand)?),
            ExprKind::Block(&[ast::Statement { kind: StatementKind::Bare(inner), .. }]) => self.size(inner),
            ExprKind::Chain(first, links) => links.iter().try_fold(self.size(first)?, |left, link| {
                apply(left, size_operator(link.operator).ok_or_else(|| not_size(link.span))?, self.size(link.operand)?)
            }),
            ExprKind::Call(ast::Call {
                name: Name { text: name @ ("min" | "max"), .. },
                generics: [],
                args: &[a, b],
            }) if !self.checker.program.functions.contains_key(name) => {
                apply(self.size(a)?, if name == "min" { SizeOperator::Min } else { SizeOperator::Max }, self.size(b)?)
            }
            _ => Err(not_size(expr.span)),
        }
    }

    pub(super) fn is_unknown(&self, name: Name) -> bool {
        self.scope.get(name.text).is_none() && !self.checker.program.constants.contains_key(name.text)
    }

    fn unknown_size(&self, name: Name) -> Diagnostic {
        let text = name.text;
        let help = match nearest_name(text, &self.size_names) {
            Some(nearest) => format!("did you mean `{nearest}`?"),
            None if text.starts_with(char::is_uppercase) => {
                format!("a size starts in lower case: declare it as in `fn f<{}>(…)`", text.to_lowercase())
            }
            None => format!("declare it after the function's name, as in `fn f<{text}>(…)`"),
        };
        Diagnostic::error(format!("cannot find the size `{text}`")).label(name.span, "").help(help)
    }

    fn variable_as_size(&self, name: Name, role: Role) -> Diagnostic {
        let text = name.text;
        let help = match role {
            Role::Parameter => {
                format!("make it a size, as in `fn f<{text}>(…)`, which callers from outside pass by name")
            }
            Role::Immutable => format!("if it depends only on sizes, declare it with `const {text} = …;`"),
            _ => "make the array as long as it can ever need to be, and use a part of it".into(),
        };
        Diagnostic::error(format!("a length cannot depend on the variable `{text}`"))
            .label(name.span, "lengths are made of sizes and constants")
            .help(help)
    }
}

fn size_error(error: SizeError, span: Span) -> NotSize {
    Some(Diagnostic::error(error.to_string()).label(span, ""))
}

fn size_operator(operator: Operator) -> Option<SizeOperator> {
    Some(match operator {
        Operator::Add => SizeOperator::Add,
        Operator::Sub => SizeOperator::Sub,
        Operator::Mul => SizeOperator::Mul,
        Operator::Div => SizeOperator::Div,
        Operator::Rem => SizeOperator::Rem,
        Operator::Shl => SizeOperator::Shl,
        Operator::Shr => SizeOperator::Shr,
        _ => return None,
    })
}
