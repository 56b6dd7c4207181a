//! Whole items: structs, constants, headers and the bodies of functions.

use std::collections::HashMap;
use std::rc::Rc;

use indexmap::IndexMap;

use super::scope::Meaning;
use super::{Dependence, Enclosing, Role, Typer, all};
use crate::check::constant::Constant;
use crate::check::items::{Header, Instance, Reported, Typed};
use crate::check::lower::{Context, lower};
use crate::check::program::defined_twice;
use crate::check::tree::{Body, Expr, Kind, Pattern};
use crate::check::types::{Struct, Ty};
use crate::diagnostic::Diagnostic;
use crate::ir::Function;
use crate::syntax::ast::{self, GenericKind, Name};

/// How many generics one function may have.
const MAX_GENERICS: usize = 64;

/// How far the typer had come when a function or a constant began.
#[derive(Clone, Copy)]
struct Start {
    demands: usize,
    calls: usize,
    failures: usize,
}

impl<'a> Typer<'_, 'a> {
    pub fn struct_item(&mut self, item: &ast::Struct<'a>) -> Typed<Ty> {
        self.require_distinct(item.fields.iter().map(|(name, _)| *name))?;
        let fields = all(item.fields.iter().map(|(name, ty)| Ok((name.text.to_owned(), self.resolve_type(ty)?))))?;
        let def = Struct { name: item.name.text.into(), fields: IndexMap::from_iter(fields) };
        self.limited(Ty::Struct(Rc::new(def)), item.name.span)
    }

    pub(super) fn require_distinct(&mut self, names: impl Iterator<Item = Name<'a>>) -> Typed<()> {
        let mut seen = HashMap::new();
        for name in names.filter(|name| name.text != "_") {
            if let Some(first) = seen.insert(name.text, name) {
                return Err(self.report(defined_twice(name, first)));
            }
        }
        Ok(())
    }

    pub fn header(&mut self, item: &ast::Function<'a>) -> Typed<Header<'a>> {
        if let Some(excess) = item.generics.get(MAX_GENERICS) {
            let message = format!("a function has at most {MAX_GENERICS} generics");
            return self.refuse(excess.name.span, message, "split the function");
        }
        let params = item.params.iter().map(|param| param.name);
        self.require_distinct(item.generics.iter().map(|generic| generic.name).chain(params))?;
        self.declare_generics(item, Ty::Param, |_| None);
        let (params, result) = self.function_type(item)?;
        let (type_names, size_names) = (self.type_names.clone(), self.size_names.clone());
        Ok(Header { type_names, size_names, is_const: self.is_const_size.clone(), params, result })
    }

    fn declare_generics(
        &mut self,
        item: &ast::Function<'a>,
        type_at: impl Fn(usize) -> Ty,
        size_at: impl Fn(usize) -> Option<i64>,
    ) {
        for generic in item.generics {
            if generic.kind == GenericKind::Type {
                self.types.push(type_at(self.types.len()));
                self.type_names.push(generic.name.text);
            } else {
                let place = self.size_names.len();
                self.scope.define(generic.name.text, Meaning::Size(place, size_at(place)));
                self.size_names.push(generic.name.text);
                self.is_const_size.push(generic.kind == GenericKind::ConstSize);
            }
        }
    }

    fn function_type(&mut self, item: &ast::Function<'a>) -> Typed<(Vec<Ty>, Ty)> {
        self.scoped(|typer| {
            // The parameters are in scope only so that a length that names one gets the right message.
            for param in item.params {
                typer.declare(param.name, Ty::unit(), Role::Parameter);
            }
            let params = all(item.params.iter().map(|param| typer.resolve_type(&param.ty)));
            let result = item.result.map_or(Ok(Ty::unit()), |ty| typer.resolve_type(&ty));
            Ok((params?, result?))
        })
    }

    pub fn function(&mut self, item: &ast::Function<'a>, instance: &Instance) -> Typed<Function> {
        let start = self.start();
        let type_at = |place: usize| Ty::Scalar(instance.types[place].0).with_lanes(instance.types[place].1);
        self.declare_generics(item, type_at, |place| instance.sizes[place]);
        self.inference.generic_types = self.types.clone();
        let (types, result) = self.function_type(item)?;
        let params = (item.params.iter().zip(types))
            .map(|(&ast::Param { name, is_mut, .. }, ty)| {
                let local = self.declare(name, ty.clone(), if is_mut { Role::Mutable } else { Role::Parameter });
                (Pattern::Name { local, name, is_mut }, ty)
            })
            .collect();
        self.result = Some((result.clone(), item.result.map_or(item.name.span, |ty| ty.span)));
        let value = self.expr(item.body);
        _ = self.expect_result(&value);
        self.settle(start)?;
        self.lower(&Body { name: item.name, params, result, value }, &self.size_names.clone())
    }

    fn start(&self) -> Start {
        Start { demands: self.demands.len(), calls: self.calls.len(), failures: self.failures }
    }

    /// Decides the literals since `start`, and checks the instances that the calls since then need.
    fn settle(&mut self, start: Start) -> Typed<()> {
        for (demand, ty, span) in self.demands.split_off(start.demands) {
            _ = self.check_demand(demand, &ty, span);
        }
        for call in self.calls.split_off(start.calls) {
            let types: Option<Vec<_>> = call.types.iter().map(|ty| self.inference.resolve(ty).as_lanes()).collect();
            let instance = types.map(|types| Instance { function: call.function, types, sizes: call.sizes });
            self.callees[call.id] = instance.and_then(|instance| self.checker.instance(&instance, call.span).ok());
            self.failures += usize::from(self.callees[call.id].is_none());
        }
        if self.failures == start.failures { Ok(()) } else { Err(Reported) }
    }

    fn lower(&mut self, body: &Body, size_names: &[&str]) -> Typed<Function> {
        let context = Context { inference: &self.inference, callees: &self.callees, size_names };
        lower(body, context).map_err(|error| self.report(error))
    }

    pub fn const_item(&mut self, item: &ast::Const<'a>) -> Typed<Rc<Constant>> {
        let (value, _) = self.declared_constant(item)?;
        self.evaluate(item.name, value).map(Rc::new)
    }

    /// The default of a parameter of the function with this header.
    pub fn default(&mut self, name: Name<'a>, value: ast::Expr<'a>, ty: &Ty, header: &Header) -> Typed<Constant> {
        let (value, _) = self.constant_expr(value, |typer, value| typer.expect_some_instance(value, ty, header))?;
        self.evaluate(name, value)
    }

    /// Gives the statement that computes the constant at run time, if it depends on sizes.
    pub(super) fn local_constant(&mut self, item: &ast::Const<'a>) -> Typed<Option<Kind<'a>>> {
        let (value, dependence) = self.declared_constant(item)?;
        let name = item.name;
        if dependence == Dependence::None {
            let constant = self.evaluate(name, value)?;
            self.scope.define(name.text, Meaning::Constant(Rc::new(constant)));
            return Ok(None);
        }
        let size = self.size(item.value).ok();
        if size.is_none() && dependence == Dependence::PlainSize {
            let help = format!("write `let {}`: such a constant can only name a length, such as `n / 2`", name.text);
            return self.refuse(item.value.span, "this constant depends on a size that is given at run time", help);
        }
        let local = self.declare(name, self.inference.resolve(&value.ty), Role::Constant);
        self.scope.define(name.text, Meaning::Derived(local, dependence, size));
        Ok(Some(Kind::Let(Pattern::Name { local, name, is_mut: false }, Box::new(value))))
    }

    fn declared_constant(&mut self, item: &ast::Const<'a>) -> Typed<(Expr<'a>, Dependence)> {
        self.constant_expr(item.value, |typer, value| {
            let Some(ty) = item.ty else { return Ok(()) };
            let wanted = typer.resolve_type(&ty)?;
            typer.expect_because(value, &wanted, Some((ty.span, "the constant's type")))
        })
    }

    /// Checks an expression that may use no variable from outside, and decides its types at once.
    fn constant_expr(
        &mut self,
        expr: ast::Expr<'a>,
        expect: impl FnOnce(&mut Self, &Expr) -> Typed<()>,
    ) -> Typed<(Expr<'a>, Dependence)> {
        let start = self.start();
        let outer_floor = std::mem::replace(&mut self.constant_floor, self.variables.len());
        let outer_dependence = std::mem::replace(&mut self.dependence, Dependence::None);
        let value = self.enclosed(Enclosing::Barrier("a constant"), |typer| typer.value(expr)).0;
        let expected = expect(self, &value);
        let dependence = self.dependence;
        (self.constant_floor, self.dependence) = (outer_floor, outer_dependence.max(dependence));
        self.settle(start).and(expected).map(|()| (value, dependence))
    }

    fn evaluate(&mut self, name: Name<'a>, value: Expr<'a>) -> Typed<Constant> {
        let result = self.inference.resolve(&value.ty);
        let body = Body { name, params: Vec::new(), result, value };
        let function = self.lower(&body, &[])?;
        self.checker.evaluate(name, body.result, function)
    }

    pub(super) fn expect_result(&mut self, value: &Expr) -> Typed<()> {
        let (result, span) = self.result.clone().expect("only a function has a result");
        let found = self.ty(value)?;
        let (message, help) = match (result.is_unit(), found.is_unit()) {
            (true, false) if !matches!(found, Ty::Never) => {
                let spelled = self.inference.show(&self.inference.resolve(&found), &[], &self.size_names);
                ("this function has no result type".into(), format!("write `-> {spelled}` after its parameters"))
            }
            (false, true) => {
                let help = "end every path with the value and no `;`, or with `return value;`";
                (format!("this function must give {}, but can end with no value", self.show(&result)), help.into())
            }
            _ => return self.expect_because(value, &result, Some((span, "the function's result type"))),
        };
        Err(self.report(Diagnostic::error(message).label(value.value_span(), "").label(span, "").help(help)))
    }
}
