//! Appends instructions to a region. It folds nothing: `simplify` does that.

use std::sync::Arc;

use super::*;

/// Old values to new ones. A value that is not in it stands for itself.
#[derive(Clone, Debug, Default)]
pub struct ValueMap(FastMap<ValueId, ValueId>);

impl ValueMap {
    pub fn get(&self, value: ValueId) -> ValueId {
        self.0.get(&value).copied().unwrap_or(value)
    }

    pub fn get_all(&self, values: &[ValueId]) -> Values {
        values.iter().map(|&value| self.get(value)).collect()
    }

    pub fn apply(&self, values: &mut [ValueId]) {
        if !self.is_empty() {
            values.iter_mut().for_each(|value| *value = self.get(*value));
        }
    }

    pub fn contains(&self, value: ValueId) -> bool {
        self.0.contains_key(&value)
    }

    pub fn set(&mut self, old: ValueId, new: ValueId) {
        self.0.insert(old, new);
    }

    pub fn set_all(&mut self, old: &[ValueId], new: &[ValueId]) {
        assert_eq!(old.len(), new.len());
        self.0.extend(old.iter().copied().zip(new.iter().copied()));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

pub struct Builder<'f> {
    pub func: &'f mut Function,
    /// New instructions go at its end.
    pub region: RegionId,
    /// Given to new instructions.
    pub origin: Origin,
}

macro_rules! binary_shorthands {
    ($($name:ident: $method:ident($op:expr)),*) => {$(
        pub fn $name(&mut self, a: ValueId, b: ValueId) -> ValueId {
            self.$method($op, a, b)
        }
    )*};
}

impl<'f> Builder<'f> {
    pub fn new(func: &'f mut Function, region: RegionId) -> Builder<'f> {
        Builder { func, region, origin: Origin::default() }
    }

    /// Appends an instruction that already exists.
    pub fn push(&mut self, inst: InstId) {
        self.func[self.region].insts.push(inst);
        self.func[inst].parent = self.region;
        for region in self.func[inst].regions.clone() {
            self.func[region].owner = Some(inst);
        }
    }

    pub fn emit(&mut self, op: Op, args: &[ValueId], regions: &[RegionId], results: &[Scalar]) -> Values {
        let inst = self.func.new_inst(op, args, regions, self.origin.clone());
        self.push(inst);
        results.iter().map(|&ty| self.func.add_result(inst, ty)).collect()
    }

    /// Appends an instruction with one result.
    pub fn value(&mut self, op: Op, args: &[ValueId], ty: Scalar) -> ValueId {
        self.emit(op, args, &[], &[ty])[0]
    }

    /// Appends an instruction with no result.
    pub fn effect(&mut self, op: Op, args: &[ValueId]) {
        self.emit(op, args, &[], &[]);
    }

    pub fn constant(&mut self, constant: Const) -> ValueId {
        self.func.constant(constant)
    }

    /// This whole number in any type.
    pub fn int(&mut self, ty: Scalar, value: i128) -> ValueId {
        self.constant(Const::int(ty, value))
    }

    pub fn i32(&mut self, value: i32) -> ValueId {
        self.int(Scalar::I32, value.into())
    }

    pub fn bool(&mut self, value: bool) -> ValueId {
        self.int(Scalar::Bool, value.into())
    }

    pub fn unary(&mut self, op: Unary, x: ValueId) -> ValueId {
        self.value(Op::Unary(op), &[x], self.func.ty(x))
    }

    pub fn binary(&mut self, op: Binary, a: ValueId, b: ValueId) -> ValueId {
        self.value(Op::Binary(op), &[a, b], self.func.ty(a))
    }

    /// Applies the operator with a whole number of `a`'s type on the right.
    pub fn binary_const(&mut self, op: Binary, a: ValueId, b: impl Into<i128>) -> ValueId {
        let b = self.int(self.func.ty(a), b.into());
        self.binary(op, a, b)
    }

    pub fn compare(&mut self, op: Compare, a: ValueId, b: ValueId) -> ValueId {
        self.value(Op::Compare(op), &[a, b], Scalar::Bool)
    }

    /// Compares with a whole number of `a`'s type on the right.
    pub fn compare_const(&mut self, op: Compare, a: ValueId, b: impl Into<i128>) -> ValueId {
        let b = self.int(self.func.ty(a), b.into());
        self.compare(op, a, b)
    }

    binary_shorthands!(
        add: binary(Binary::Add), sub: binary(Binary::Sub), mul: binary(Binary::Mul), div: binary(Binary::Div),
        rem: binary(Binary::Rem), min: binary(Binary::Min), max: binary(Binary::Max), and: binary(Binary::And),
        or: binary(Binary::Or), eq: compare(Compare::Eq), lt: compare(Compare::Lt), le: compare(Compare::Le)
    );

    /// The quotient rounded up, by a positive divisor; not positive if the dividend is not. It cannot overflow.
    pub fn div_ceil(&mut self, dividend: ValueId, divisor: ValueId) -> ValueId {
        let positive = self.binary_const(Binary::Max, dividend, 1);
        let last = self.binary_const(Binary::Add, positive, -1);
        let last = self.div(last, divisor);
        let quotient = self.binary_const(Binary::Add, last, 1);
        self.min(quotient, dividend)
    }

    /// `a * b + c` of integers.
    pub fn mul_add(&mut self, a: ValueId, b: ValueId, c: ValueId) -> ValueId {
        let product = self.mul(a, b);
        self.add(product, c)
    }

    /// Combines each total with the term at its place. A float product is fused into its sum.
    pub fn combine(&mut self, ops: &[Binary], totals: &[ValueId], terms: &[ValueId]) -> Values {
        let combine = |((&op, &total), &term)| match self.func.def_op(term) {
            Some((Op::Binary(Binary::Mul), &[x, y])) if op == Binary::Add && self.func.ty(term).is_float() => {
                self.value(Op::Fma, &[x, y, total], self.func.ty(term))
            }
            _ => self.binary(op, total, term),
        };
        ops.iter().zip(totals).zip(terms).map(combine).collect()
    }

    /// The identity of each operator, in the type of the value at its place.
    pub fn identities(&mut self, ops: &[Binary], like: &[ValueId]) -> Values {
        ops.iter().zip(like).map(|(&op, &value)| self.constant(Const::identity(op, self.func.ty(value)))).collect()
    }

    pub fn not(&mut self, x: ValueId) -> ValueId {
        self.unary(Unary::Not, x)
    }

    pub fn select(&mut self, test: ValueId, a: ValueId, b: ValueId) -> ValueId {
        self.value(Op::Select, &[test, a, b], self.func.ty(a))
    }

    pub fn cast(&mut self, x: ValueId, ty: Scalar) -> ValueId {
        if self.func.ty(x) == ty { x } else { self.value(Op::Cast, &[x], ty) }
    }

    pub fn bitcast(&mut self, x: ValueId, ty: Scalar) -> ValueId {
        if self.func.ty(x) == ty { x } else { self.value(Op::Bitcast, &[x], ty) }
    }

    pub fn array(&mut self, name: impl Into<Arc<str>>, storage: Storage, ty: Scalar, shape: &[ValueId]) -> ValueId {
        self.value(Op::Array(ArrayDecl { name: name.into(), storage, padded_axis: None }), shape, ty)
    }

    /// Declares a local array with the name, shape and layout of another.
    pub fn array_like(&mut self, array: ValueId) -> ValueId {
        let decl = ArrayDecl { storage: Storage::Local, ..self.func.array(array).expect("it is an array").clone() };
        self.value(Op::Array(decl), &self.shape(array), self.func.ty(array))
    }

    /// The lengths of an array's axes.
    pub fn shape(&self, array: ValueId) -> Values {
        self.func.shape(array).into()
    }

    pub fn load(&mut self, array: ValueId, indices: &[ValueId]) -> ValueId {
        self.value(Op::Load, &[&[array], indices].concat(), self.func.ty(array))
    }

    pub fn store(&mut self, array: ValueId, indices: &[ValueId], value: ValueId) {
        self.effect(Op::Store, &[&[array], indices, &[value]].concat());
    }

    /// Makes a region, for an instruction still to come, from what `fill` appends and returns.
    pub fn region(&mut self, params: &[Scalar], fill: impl FnOnce(&mut Self, &[ValueId]) -> Values) -> RegionId {
        let region = self.func.new_region();
        let params: Values = params.iter().map(|&ty| self.func.add_param(region, ty)).collect();
        let outer = std::mem::replace(&mut self.region, region);
        self.func[region].yields = fill(self, &params);
        self.region = outer;
        region
    }

    pub fn if_else(
        &mut self,
        test: ValueId,
        then: impl FnOnce(&mut Self) -> Values,
        otherwise: impl FnOnce(&mut Self) -> Values,
    ) -> Values {
        let regions = [self.region(&[], |b, _| then(b)), self.region(&[], |b, _| otherwise(b))];
        let types = self.func.types(&self.func[regions[0]].yields);
        self.emit(Op::If, &[test], &regions, &types)
    }

    pub fn if_then(&mut self, test: ValueId, then: impl FnOnce(&mut Self)) {
        let then = |b: &mut Self| {
            then(b);
            Values::new()
        };
        self.if_else(test, then, |_| Values::new());
    }

    /// A loop that runs all its rounds. `body` takes the index and the carried values, and gives their next values.
    pub fn for_loop(
        &mut self,
        count: ValueId,
        initial: &[ValueId],
        body: impl FnOnce(&mut Self, ValueId, &[ValueId]) -> Values,
    ) -> Values {
        let args = [&[count], initial].concat();
        let types = self.func.types(&args);
        let region = self.region(&types, |b, params| {
            let mut yields: Values = [b.bool(true)].into();
            yields.extend(body(b, params[0], &params[1..]));
            yields
        });
        self.emit(Op::For, &args, &[region], &types[1..])
    }

    /// Nested loops that carry nothing, one for each count. `body` takes their indices.
    pub fn for_nest(&mut self, counts: &[ValueId], body: impl FnOnce(&mut Self, &[ValueId])) {
        self.for_nest_carrying(counts, &[], |b, indices, _| {
            body(b, indices);
            Values::new()
        });
    }

    /// Nested loops that carry values through all their rounds.
    pub fn for_nest_carrying(
        &mut self,
        counts: &[ValueId],
        initial: &[ValueId],
        body: impl FnOnce(&mut Self, &[ValueId], &[ValueId]) -> Values,
    ) -> Values {
        let (mut indices, mut carried, mut open) = (Values::new(), Values::from(initial), Vec::new());
        let types = self.func.types(initial);
        for &count in counts {
            let region = self.func.new_region();
            open.push((std::mem::replace(&mut self.region, region), [&[count], &carried[..]].concat()));
            indices.push(self.func.add_param(region, Scalar::I32));
            carried = types.iter().map(|&ty| self.func.add_param(region, ty)).collect();
        }
        let mut results = body(self, &indices, &carried);
        for (outer, args) in open.into_iter().rev() {
            results.insert(0, self.bool(true));
            let region = std::mem::replace(&mut self.region, outer);
            self.func[region].yields = results;
            results = self.emit(Op::For, &args, &[region], &types);
        }
        results
    }

    /// `body` takes the indices, and gives a term for each of the fork's reduces.
    pub fn fork(
        &mut self,
        fork: Fork,
        counts: &[ValueId],
        initial: &[ValueId],
        body: impl FnOnce(&mut Self, &[ValueId]) -> Values,
    ) -> Values {
        let region = self.region(&self.func.types(counts), body);
        self.emit(Op::Fork(fork), &[counts, initial].concat(), &[region], &self.func.types(initial))
    }

    /// Appends a copy of an instruction of this function, with its own origin, and maps its results to the copy's.
    pub fn copy_inst(&mut self, inst: InstId, map: &mut ValueMap) -> InstId {
        let old = self.func[inst].clone();
        let regions: Vec<RegionId> = old.regions.iter().map(|&region| self.copy_region(region, map)).collect();
        let types = self.func.types(&old.results);
        self.push_like(old, &types, &regions, map)
    }

    /// Like [`Builder::copy_inst`], from another function.
    pub fn import(&mut self, from: &Function, inst: InstId, map: &mut ValueMap) -> InstId {
        let import_region = |&region: &RegionId| {
            self.region(&from.types(&from[region].params), |b, params| {
                map.set_all(&from[region].params, params);
                for &inner in &from[region].insts {
                    b.import(from, inner, map);
                }
                b.import_constants(from, &from[region].yields, map);
                map.get_all(&from[region].yields)
            })
        };
        let regions: Vec<RegionId> = from[inst].regions.iter().map(import_region).collect();
        self.import_constants(from, &from[inst].args, map);
        self.push_like(from[inst].clone(), &from.types(&from[inst].results), &regions, map)
    }

    fn import_constants(&mut self, from: &Function, values: &[ValueId], map: &mut ValueMap) {
        for &value in values {
            if let Some(constant) = from.as_const(value) {
                map.set(value, self.constant(constant));
            }
        }
    }

    /// Appends an instruction like `old`, but with its operands mapped and with these regions, and maps its results.
    pub fn push_like(&mut self, old: Inst, types: &[Scalar], regions: &[RegionId], map: &mut ValueMap) -> InstId {
        let copy = self.func.new_inst(old.op, &map.get_all(&old.args), regions, old.origin);
        for (result, &ty) in old.results.into_iter().zip(types) {
            map.set(result, self.func.add_result(copy, ty));
        }
        self.push(copy);
        copy
    }

    pub fn copy_region(&mut self, region: RegionId, map: &mut ValueMap) -> RegionId {
        let types = self.func.types(&self.func[region].params);
        self.region(&types, |b, params| b.splice(region, params, map))
    }

    /// Like [`Builder::splice`], but moves the instructions, which keep their ids, and leaves the region empty.
    pub fn adopt(&mut self, region: RegionId, args: &[ValueId]) -> Values {
        let (old, mut map) = (std::mem::take(&mut self.func[region]), ValueMap::default());
        map.set_all(&old.params, args);
        self.func.substitute(&old.insts, &map);
        old.insts.into_iter().for_each(|inst| self.push(inst));
        map.get_all(&old.yields)
    }

    /// Like [`Builder::splice`], where a `bool` of the region is known to have this value.
    pub fn splice_knowing(&mut self, region: RegionId, args: &[ValueId], test: ValueId, truth: bool) -> Values {
        let (start, mut map, mut known) =
            (self.func[self.region].insts.len(), ValueMap::default(), ValueMap::default());
        let yields = self.splice(region, args, &mut map);
        // What a negation tells of its operand is lost on the simplifier once the negation has no use.
        let (test, truth) = match self.func.def_op(map.get(test)) {
            Some((Op::Unary(Unary::Not), &[operand])) => (operand, !truth),
            _ => (map.get(test), truth),
        };
        if self.func.as_const(test).is_none() {
            known.set(test, self.bool(truth));
        }
        if let Some((&Op::Compare(op), &[x, y])) =
            self.func.def_op(test).filter(|(_, args)| args.first().is_some_and(|&x| !self.func.ty(x).is_float()))
        {
            let (opposite, args) = op.opposite(x, y);
            let spliced = self.func[self.region].insts[start..].iter().map(|&inst| &self.func[inst]);
            let twins: Values = spliced
                .filter(|inst| inst.op == Op::Compare(opposite) && inst.args[..] == args)
                .map(|inst| inst.results[0])
                .collect();
            twins.into_iter().for_each(|twin| known.set(twin, self.bool(!truth)));
        }
        let spliced = self.func[self.region].insts[start..].to_vec();
        self.func.substitute(&spliced, &known);
        known.get_all(&yields)
    }

    /// The instruction that was appended last.
    pub fn last(&self) -> InstId {
        *self.func[self.region].insts.last().expect("an instruction was appended")
    }

    /// Appends a copy of a region's instructions, with `args` for its parameters, and gives what it yields.
    pub fn splice(&mut self, region: RegionId, args: &[ValueId], map: &mut ValueMap) -> Values {
        let old = self.func[region].clone();
        map.set_all(&old.params, args);
        for inst in old.insts {
            self.copy_inst(inst, map);
        }
        map.get_all(&old.yields)
    }
}
