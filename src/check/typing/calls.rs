//! Calls of the program's functions, and the inference of their generics.

use tine_vulkan::plan::Operator;

use super::expr::Node;
use super::{PendingCall, Typer, all, counted};
use crate::check::items::{Header, Typed};
use crate::check::size::Size;
use crate::check::tree::{Expr, Kind};
use crate::check::types::Ty;
use crate::diagnostic::Diagnostic;
use crate::source::Span;
use crate::syntax::ast::{self, ExprKind, GenericKind};

/// What is known of the generics of one call.
struct Generics {
    types: Vec<Option<Ty>>,
    sizes: Vec<Option<Size>>,
}

impl<'a> Typer<'_, 'a> {
    pub(super) fn call(&mut self, call: ast::Call<'a>, span: Span) -> Node<'a> {
        let Some(function) = self.checker.program.callee(call.name) else {
            return self.built_in(call, span);
        };
        let item = self.checker.program.functions[function];
        let args = self.values(call.args);
        let header = self.checker.header(function, call.name.span)?;
        if args.len() != item.params.len() {
            let mut error = wrong_count(call, &counted(item.params.len(), "argument", "arguments"));
            if item.params.get(args.len()).is_some_and(|param| param.default.is_some()) {
                error = error.help("defaults serve only callers from outside");
            }
            return Err(self.report(error.label(item.name.span, "defined here")));
        }
        let generics = if call.generics.is_empty() {
            let types = all(args.iter().map(|arg| self.ty(arg)))?;
            self.infer_generics(&header, header.params.iter().zip(&types))
        } else {
            self.given_generics(call, item)?
        };
        let (types, sizes) = self.complete_generics(generics, &header, item, &args, call.name.span)?;
        let substitute = |typer: &mut Self, ty: &Ty| {
            let error = |error| Diagnostic::error(format!("in this call of `{}`, {error}", call.name.text));
            ty.substitute(&types, &sizes).map_err(|cause| typer.report(error(cause).label(span, "")))
        };
        all((args.iter().zip(&header.params).zip(item.params)).map(|((arg, ty), param)| {
            let wanted = substitute(self, ty)?;
            self.expect_because(arg, &wanted, Some((param.name.span.to(param.ty.span), "the parameter")))
        }))?;
        let result = substitute(self, &header.result)?;

        let fixed = all((0..sizes.len()).map(|place| self.compiled_in(&sizes[place], &header, place, span)))?;
        let id = self.callees.len();
        self.callees.push(None);
        self.calls.push(PendingCall { id, function, types, sizes: fixed, span });
        Ok((Kind::Call { call: id, sizes, args }, result))
    }

    /// The value for which the callee is compiled, if its size at `place` is `const` and the value is known.
    fn compiled_in(&mut self, size: &Size, header: &Header, place: usize, span: Span) -> Typed<Option<i64>> {
        let name = header.size_names[place];
        if let Err(error) = size.clone().validated() {
            return Err(self.report(Diagnostic::error(format!("for the size `{name}`, {error}")).label(span, "")));
        }
        match size.vars().into_iter().find(|&var| !self.is_const_size[var]) {
            Some(plain) if header.is_const[place] => {
                let plain = self.size_names[plain];
                let message = format!("the size `{name}` is `const`, but here it depends on `{plain}`, which is not");
                self.refuse(span, message, format!("declare `const {plain}`, or make `{name}` a plain size"))
            }
            _ => Ok(size.as_constant().filter(|_| header.is_const[place])),
        }
    }

    fn given_generics(&mut self, call: ast::Call<'a>, item: &ast::Function) -> Typed<Generics> {
        if call.generics.len() != item.generics.len() {
            let wanted = counted(item.generics.len(), "generic", "generics");
            let error = Diagnostic::error(format!("`{}` has {wanted}, not {}", call.name.text, call.generics.len()));
            let error = error.label(call.name.span, "").label(item.name.span, "defined here");
            return Err(self.report(error.help("give all of them in order, or none")));
        }
        let mut generics = Generics { types: Vec::new(), sizes: Vec::new() };
        for (&given, generic) in call.generics.iter().zip(item.generics) {
            match generic.kind {
                GenericKind::Type => generics.types.push(Some(self.type_argument(given)?)),
                _ => generics.sizes.push(Some(self.length(given)?)),
            }
        }
        Ok(generics)
    }

    pub(super) fn type_argument(&mut self, given: ast::Expr) -> Typed<Ty> {
        let ty = if let ExprKind::Name(name) = *given.kind { self.named_type(name)? } else { Ty::Error };
        if !ty.is_scalar_or_vector() {
            return self.refuse(given.span, "expected a scalar or vector type", "give one such as `f32` or `u8x4`");
        }
        Ok(ty)
    }

    /// Reads the generics off the types of the arguments. It does not check that they then match.
    fn infer_generics<'t>(&self, header: &Header, pairs: impl Iterator<Item = (&'t Ty, &'t Ty)>) -> Generics {
        let mut types = vec![None; header.type_names.len()];
        let mut equations = Vec::new();
        for (param, arg) in pairs {
            match_types(param, arg, &mut types, &mut equations);
        }
        // A bare name comes first, since it needs no division.
        equations.sort_by_key(|(wanted, _)| wanted.as_var().is_none());
        let mut sizes = vec![None; header.size_names.len()];
        while let Some((var, size)) = equations.iter().find_map(|(wanted, given)| solve(wanted, given, &sizes)) {
            sizes[var] = Some(size);
        }
        Generics { types, sizes }
    }

    fn complete_generics(
        &mut self,
        generics: Generics,
        header: &Header,
        item: &ast::Function,
        args: &[Expr],
        span: Span,
    ) -> Typed<(Vec<Ty>, Vec<Size>)> {
        let unknown_type = generics.types.iter().position(Option::is_none).map(|place| header.type_names[place]);
        let unknown_size = generics.sizes.iter().position(Option::is_none).map(|place| header.size_names[place]);
        let Some(unknown) = unknown_type.or(unknown_size) else {
            return Ok((
                generics.types.into_iter().flatten().collect(),
                generics.sizes.into_iter().flatten().collect(),
            ));
        };
        for ((arg, wanted), param) in args.iter().zip(&header.params).zip(item.params) {
            if !match_types(wanted, &arg.ty, &mut generics.types.clone(), &mut Vec::new()) {
                let error = self.header_mismatch(arg, wanted, header);
                return Err(self.report(error.label(param.name.span.to(param.ty.span), "the parameter")));
            }
        }
        let names: Vec<&str> = item.generics.iter().map(|generic| generic.name.text).collect();
        let help = format!("give all the generics in order, as in `{}::<{}>(…)`", item.name.text, names.join(", "));
        self.refuse(span, format!("the arguments do not tell what `{unknown}` is"), help)
    }

    fn header_mismatch(&self, found: &Expr, wanted: &Ty, header: &Header) -> Diagnostic {
        let shown = self.inference.show(wanted, &header.type_names, &header.size_names);
        let mut error = Diagnostic::error(format!("expected `{shown}`, found {}", self.show(&found.ty)));
        error.help = match wanted {
            Ty::Param(_) => Some("a generic type stands only for a scalar or a vector".into()),
            _ => self.conversion_help(wanted, &found.ty, found.span),
        };
        error.label(found.span, "")
    }

    /// Requires that the value has this type of a header, for some choice of the sizes.
    pub(super) fn expect_some_instance(&mut self, value: &Expr, wanted: &Ty, header: &Header) -> Typed<()> {
        let found = self.ty(value)?;
        let Generics { types, sizes } = self.infer_generics(header, [(wanted, &found)].into_iter());
        let types: Vec<Ty> = types.into_iter().map(|ty| ty.unwrap_or(Ty::Error)).collect();
        let sizes: Vec<Size> = (0..).zip(sizes).map(|(place, size)| size.unwrap_or(Size::var(place))).collect();
        let is_match = match (wanted.substitute(&types, &sizes), &found) {
            // A length that depends on other arguments is compared when they are known.
            (Ok(Ty::Array(element, axes)), Ty::Array(found_element, found_axes)) => {
                axes.len() == found_axes.len()
                    && axes.iter().zip(&**found_axes).all(|(axis, found)| axis == found || axis.as_constant().is_none())
                    && self.inference.unify(&element, found_element)
            }
            (wanted, _) => wanted.is_ok_and(|wanted| self.inference.unify(&wanted, &found)),
        };
        if is_match { Ok(()) } else { Err(self.report(self.header_mismatch(value, wanted, header))) }
    }
}

pub(super) fn wrong_count(call: ast::Call, wanted: &str) -> Diagnostic {
    let message = format!("`{}` takes {wanted}, but is given {}", call.name.text, call.args.len());
    Diagnostic::error(message).label(call.name.span, "")
}

/// Notes the first type that stands for each generic, and the lengths that must be equal. Tells whether the two types
/// are built alike.
fn match_types<'t>(
    param: &'t Ty,
    arg: &'t Ty,
    types: &mut [Option<Ty>],
    equations: &mut Vec<(&'t Size, &'t Size)>,
) -> bool {
    match (param, arg) {
        (Ty::Param(place), _) if arg.is_scalar_or_vector() => {
            types[*place].get_or_insert_with(|| arg.clone());
            true
        }
        (Ty::Array(param, wanted), Ty::Array(arg, given)) if wanted.len() == given.len() => {
            equations.extend(wanted.iter().zip(&**given));
            match_types(param, arg, types, equations)
        }
        (Ty::Tuple(params), Ty::Tuple(args)) if params.len() == args.len() => {
            params.iter().zip(&**args).all(|(param, arg)| match_types(param, arg, types, equations))
        }
        _ => !matches!(param, Ty::Param(_) | Ty::Array(..) | Ty::Tuple(_)),
    }
}

/// Solves `wanted = given` for the one size in `wanted` that is not known, if it is `c * size + d`.
fn solve(wanted: &Size, given: &Size, known: &[Option<Size>]) -> Option<(usize, Size)> {
    let unknown: Vec<usize> = wanted.vars().into_iter().filter(|&var| known[var].is_none()).collect();
    let [var] = unknown[..] else { return None };
    let (coefficient, rest) = wanted.linear_in(var)?;
    let rest = rest.substitute(&|place| known[place].clone().expect("only one size is unknown")).ok()?;
    let (larger, smaller) = if coefficient > 0 { (given, &rest) } else { (&rest, given) };
    let multiple = larger.apply(Operator::Sub, smaller).ok()?;
    Some((var, multiple.apply(Operator::Div, &Size::constant(coefficient.checked_abs()?)).ok()?))
}
