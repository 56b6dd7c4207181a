//! From the typed tree to the IR: tuples, structs and vectors are flattened, mutable variables become arrays, and
//! jumps become structure.

mod arithmetic;
mod arrays;
mod control;
mod loops;
mod value;

use std::collections::HashMap;
use std::iter::repeat_n;
use std::sync::Arc;

use self::control::{Exits, Flow, Jump};
use self::value::{Owner, Part, Value, View};
use super::inference::Inference;
use super::size::Size;
use super::tree::{Body, Expr, Kind, LocalId, Pattern, Target};
use super::types::{Slot, Ty};
use super::typing::literal;
use crate::diagnostic::Diagnostic;
use crate::ir::{Builder, Check, FuncId, Function, Op, Origin, Scalar, Storage, ValueId, Values};
use crate::source::Span;

/// What typing has found out, beside the tree.
pub struct Context<'t> {
    pub inference: &'t Inference,
    pub callees: &'t [Option<FuncId>],
    pub size_names: &'t [&'t str],
}

struct Lowerer<'t> {
    b: Builder<'t>,
    context: Context<'t>,
    sizes: Values,
    locals: HashMap<LocalId, Value>,
    /// The variables of the blocks that are being lowered.
    declared: Vec<LocalId>,
    outputs: Value,
    exits: Exits,
}

pub fn lower(body: &Body, context: Context) -> Result<Function, Diagnostic> {
    let mut function = Function::new(body.name.text);
    let region = function.body;
    function.size_count = context.size_names.len();
    let sizes = context.size_names.iter().map(|_| function.add_param(region, Scalar::I32)).collect();
    let origin = Origin { span: body.name.span, function: Some(function.name.clone()), labels: Vec::new() };
    let b = Builder { origin, ..Builder::new(&mut function, region) };
    let (locals, declared, outputs, exits) = Default::default();
    let mut lowerer = Lowerer { b, context, sizes, locals, declared, outputs, exits };
    lowerer.function(body)?;
    Ok(function)
}

impl Lowerer<'_> {
    fn function(&mut self, body: &Body) -> Result<(), Diagnostic> {
        let mut places = 0..;
        let mut params = Vec::new();
        for (pattern, ty) in &body.params {
            let Pattern::Name { name, .. } = pattern else { unreachable!("a parameter is a name") };
            self.b.origin.span = name.span;
            let param = |slot: &Slot| {
                if slot.axes.is_empty() {
                    return Part::Lanes(
                        (0..slot.lanes).map(|_| self.b.func.add_param(self.b.region, slot.scalar)).collect(),
                    );
                }
                let storage = Storage::Input(places.next().expect("endless"));
                Part::Memory(View { owner: Owner::Immutable, ..self.declare(name.text, slot, storage) })
            };
            params.push(ty.slots().iter().map(param).collect::<Value>());
        }
        self.b.origin.span = body.name.span;
        let output = |(slot, place)| Part::Memory(self.declare("result", slot, Storage::Output(place)));
        self.outputs = body.result.slots().iter().zip(places).map(output).collect();
        for ((pattern, ty), value) in body.params.iter().zip(params) {
            self.bind(pattern, ty, value);
        }
        if let Ok(value) = self.value(&body.value) {
            self.at(body.value.value_span(), |lowerer| lowerer.store_result(&value));
        }
        self.finish_function()
    }

    fn store_result(&mut self, value: &[Part]) {
        self.store(&self.outputs.clone(), value);
    }

    fn ty(&self, expr: &Expr) -> Ty {
        self.context.inference.resolve(&expr.ty)
    }

    /// Gives this span to the instructions that `lower` makes.
    fn at<T>(&mut self, span: Span, lower: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.b.origin.span, span);
        let result = lower(self);
        self.b.origin.span = outer;
        result
    }

    /// The value of an expression, of which only the arrays are in memory.
    fn value(&mut self, expr: &Expr) -> Flow<Value> {
        let parts = self.parts(expr)?;
        Ok(self.at(expr.span, |lowerer| lowerer.loaded(parts, &expr.ty)))
    }

    /// The lanes of a vector, or the one of a scalar.
    fn lanes(&mut self, expr: &Expr) -> Flow<Values> {
        Ok(self.value(expr)?[0].lanes().into())
    }

    fn scalar(&mut self, expr: &Expr) -> Flow<ValueId> {
        Ok(self.lanes(expr)?[0])
    }

    /// Evaluates expressions in order. Each keeps the value that it had then, whatever later ones assign to.
    fn operands(&mut self, exprs: &[Expr]) -> Flow<Vec<Value>> {
        let last_effect = exprs.iter().rposition(|expr| expr.has_side_effect).unwrap_or(0);
        let operand = |(place, expr)| {
            let value = self.value(expr)?;
            Ok(if place < last_effect { self.detached(value, |_| true) } else { value })
        };
        exprs.iter().enumerate().map(operand).collect()
    }

    /// Like `value`, but leaves in memory what is there, so that a part of it can be chosen or assigned to.
    fn parts(&mut self, expr: &Expr) -> Flow<Value> {
        self.at(expr.span, |lowerer| lowerer.parts_of_kind(expr))
    }

    fn parts_of_kind(&mut self, expr: &Expr) -> Flow<Value> {
        let lanes = match &expr.kind {
            Kind::Error => unreachable!("a function with an error is not lowered"),
            Kind::Number(number) => {
                let (scalar, lanes) = self.lanes_of(expr);
                repeat_n(self.b.constant(literal(*number, scalar)), lanes).collect()
            }
            Kind::Scalar(constant) => repeat_n(self.b.constant(*constant), self.lanes_of(expr).1).collect(),
            Kind::Size(place) => [self.sizes[*place]].into(),
            Kind::Chain(first, links) => {
                links.iter().try_fold(self.lanes(first)?, |left, link| self.link(&left, link))?
            }
            Kind::BuiltIn(built_in, args) => {
                let args = args.iter().map(|arg| self.lanes(arg)).collect::<Flow<Vec<_>>>()?;
                self.built_in(*built_in, &args, self.lanes_of(expr))
            }
            Kind::Vector(args) => {
                let given = args.iter().map(|arg| self.scalar(arg)).collect::<Flow<Values>>()?;
                given.iter().copied().cycle().take(self.lanes_of(expr).1).collect()
            }
            Kind::ReduceRanges(op, ranges, term) => self.reduce_ranges(*op, ranges, term)?,
            Kind::Reduce(op, operand) => self.reduce(*op, operand, expr)?,

            Kind::Constant(constant) => return Ok(self.constant(constant)),
            Kind::Local(local) => return Ok(self.locals[local].clone()),
            Kind::Call { call, sizes, args } => return self.call(*call, sizes, args, &self.ty(expr)),
            Kind::Fields(fields, places) => {
                let mut placed: Vec<_> = places.iter().zip(self.operands(fields)?).collect();
                placed.sort_by_key(|&(place, _)| place);
                return Ok(placed.into_iter().flat_map(|(_, value)| value).collect());
            }
            Kind::Field(base, place) => return Ok(split(self.parts(base)?, &base.ty).swap_remove(*place)),
            Kind::Index(base, indices) => return self.index(base, indices),
            Kind::List { elements, axes } => return self.list(elements, *axes, &self.ty(expr)),
            Kind::Repeat { element, axes } => return self.repeat(element, *axes, &self.ty(expr)),
            Kind::Comprehension(clauses, element) => return self.comprehension(clauses, element, &self.ty(expr)),
            Kind::Zeros => return Ok(self.zeros(&self.ty(expr))),
            Kind::Block(statements) => return self.block(statements, expr.ty.is_unit()),
            Kind::Labelled(labels, statement) => return self.labelled(labels, statement),
            Kind::If { test, then, otherwise } => {
                let test = self.scalar(test)?;
                let otherwise =
                    |lowerer: &mut Self| otherwise.as_ref().map_or(Ok(Value::new()), |it| lowerer.value(it));
                return self.branch(test, &self.ty(expr), |lowerer| lowerer.value(then), otherwise);
            }
            _ => return self.statement(expr).map(|()| Value::new()),
        };
        Ok(vec![Part::Lanes(lanes)])
    }

    fn lanes_of(&self, expr: &Expr) -> (Scalar, usize) {
        let (scalar, lanes) = self.ty(expr).as_lanes().expect("a scalar or a vector");
        (scalar, lanes.into())
    }

    fn statement(&mut self, expr: &Expr) -> Flow<()> {
        match &expr.kind {
            Kind::Let(pattern, value) => {
                let parts = self.value(value)?;
                self.bind(pattern, &self.ty(value), parts);
            }
            Kind::Assign(target, value) => {
                let mut parts = self.value(value)?;
                if !matches!(target, Target::Place(place) if !place.has_side_effect) {
                    parts = self.detached(parts, |_| true);
                }
                self.assign(target, &value.ty, parts)?;
            }
            Kind::Compound(place, link) => {
                let right = self.lanes(&link.operand)?;
                let target = self.parts(place)?;
                let left = self.loaded(target.clone(), &place.ty);
                let lanes = self.operator(link.operator, left[0].lanes(), &right);
                self.store(&target, &[Part::Lanes(lanes)]);
            }
            Kind::Assert(test, message) => {
                let test = self.scalar(test)?;
                self.assert(test, message);
            }
            Kind::While { test, body } => self.while_loop(test.as_deref(), body)?,
            Kind::For(ranges, body) => self.for_ranges(ranges, &mut |lowerer| lowerer.value(body).map(drop))?,
            Kind::Break => return Err(self.jump(Jump::Break)),
            Kind::Continue => return Err(self.jump(Jump::Continue)),
            Kind::Return(value) => {
                let value = self.value(value)?;
                self.store_result(&value);
                return Err(self.jump(Jump::Return));
            }
            _ => unreachable!("`parts_of_kind` lowers all that has a value"),
        }
        Ok(())
    }

    fn bind(&mut self, pattern: &Pattern, ty: &Ty, value: Value) {
        match pattern {
            Pattern::Name { local, name, is_mut } => {
                let named = |(part, slot)| self.named(part, slot, name.text, *is_mut);
                let value = value.into_iter().zip(&ty.slots()).map(named).collect();
                self.locals.insert(*local, value);
                self.declared.push(*local);
            }
            Pattern::Tuple(patterns) => {
                for ((pattern, field), value) in patterns.iter().zip(ty.fields()).zip(split(value, ty)) {
                    self.bind(pattern, field, value);
                }
            }
        }
    }

    fn assign(&mut self, target: &Target, ty: &Ty, value: Value) -> Flow<()> {
        match target {
            Target::Ignored => {}
            Target::Place(place) => {
                let target = self.parts(place)?;
                let value = self.detached(value, |array| target.iter().any(|part| part.view().array == array));
                self.store(&target, &value);
            }
            Target::Tuple(targets) => {
                for ((target, field), value) in targets.iter().zip(ty.fields()).zip(split(value, ty)) {
                    self.assign(target, field, value)?;
                }
            }
        }
        Ok(())
    }

    fn call(&mut self, call: usize, sizes: &[Size], args: &[Expr], result: &Ty) -> Flow<Value> {
        let args = self.operands(args)?;
        let mut operands: Values = sizes.iter().map(|size| self.length(size)).collect();
        let mut arrays = Values::new();
        for part in args.into_iter().flatten() {
            match part {
                Part::Lanes(lanes) => operands.extend(lanes),
                Part::Memory(view) if view.indices.is_empty() => arrays.push(view.array),
                Part::Memory(view) => arrays.push(self.copy_of(&view).array),
            }
        }
        let results = self.temporaries("result", result);
        operands.extend(arrays.into_iter().chain(results.iter().map(|part| part.view().array)));
        self.b.effect(Op::Call(self.context.callees[call].expect("every call has been settled")), &operands);
        Ok(results)
    }

    fn assert(&mut self, test: ValueId, message: &str) {
        if self.b.func.as_int(test) != Some(1) {
            self.b.effect(Op::Check(Check::Assert(message.into())), &[test]);
        }
    }

    fn length(&mut self, size: &Size) -> ValueId {
        if let Some(length) = size.as_constant() {
            return self.b.int(Scalar::I32, length.into());
        }
        if let Some(place) = size.as_var() {
            return self.sizes[place];
        }
        let vars = size.vars();
        let expr = size.to_expr(&|place| vars.partition_point(|&var| var < place) as u32);
        let operands: Values = vars.iter().map(|&var| self.sizes[var]).collect();
        let length = self.b.value(Op::Length(Arc::new(expr)), &operands, Scalar::I32);
        self.b.effect(Op::Check(Check::Length(size.show(self.context.size_names).into())), &[length]);
        length
    }
}

/// The values of the fields of a tuple or struct.
fn split(value: Value, ty: &Ty) -> Vec<Value> {
    let mut parts = value.into_iter();
    ty.fields().map(|field| parts.by_ref().take(field.slot_count()).collect()).collect()
}
