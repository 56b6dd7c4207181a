//! Blocks, branches and jumps.
//!
//! A jump sets a flag and ends its region. What follows a branch that always jumps goes on in the other branch, which
//! stays *open*; what follows one that may jump goes on in an open `If` that tests the flags. Open regions close at the
//! end of the enclosing branch, loop or function. A flag that nothing tests is taken out again.

use super::Lowerer;
use super::value::{Part, Value};
use crate::check::tree::Expr;
use crate::check::types::{Slot, Ty};
use crate::diagnostic::Diagnostic;
use crate::ir::{ArrayDecl, Binary, InstId, Op, RegionId, Scalar, Storage, ValueId, Values};
use crate::source::Span;
use crate::syntax::MAX_NESTING;
use crate::syntax::ast::Name;

/// How many regions one block keeps open before it closes them and tests the flags instead.
const MAX_OPEN_IN_BLOCK: usize = 16;

/// Control never gets past this point.
pub struct Left;

pub type Flow<T> = Result<T, Left>;

#[derive(Clone, Copy, PartialEq)]
pub enum Jump {
    Break,
    Continue,
    Return,
}

/// For each kind of jump, whether some code may make it.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Jumps([bool; 3]);

#[derive(Default)]
pub struct Exits {
    open: Vec<Open>,
    /// Those of the current arm so far.
    jumps: Jumps,
    /// For each kind of jump; of the innermost loop for `break` and `continue`.
    flags: [Option<Flag>; 3],
    too_deep: Option<Span>,
}

/// An `If` in one of whose regions the code goes on. The other region is reached only after a jump.
struct Open {
    inst: InstId,
    live: usize,
    is_guard: bool,
}

/// A variable whose declaration stands nowhere until it is known to be needed.
pub struct Flag {
    array: ValueId,
    stores: Vec<InstId>,
    is_tested: bool,
}

/// A lowered branch or loop body.
pub struct Arm {
    region: RegionId,
    /// The region in which its code ends.
    end: RegionId,
    open: Vec<Open>,
    value: Flow<Value>,
    pub jumps: Jumps,
}

impl Jumps {
    pub fn has(self, jump: Jump) -> bool {
        self.0[jump as usize]
    }

    pub fn without(mut self, jump: Jump) -> Jumps {
        self.0[jump as usize] = false;
        self
    }

    fn or(self, other: Jumps) -> Jumps {
        Jumps(std::array::from_fn(|jump| self.0[jump] || other.0[jump]))
    }
}

impl Lowerer<'_> {
    pub(super) fn block(&mut self, statements: &[Expr], is_unit: bool) -> Flow<Value> {
        let Some((last, others)) = statements.split_last() else { return Ok(Value::new()) };
        let (first_open, first_declared) = (self.exits.open.len(), self.declared.len());
        let value = others.iter().try_for_each(|statement| {
            self.value(statement)?;
            if self.exits.open.len() - first_open > MAX_OPEN_IN_BLOCK {
                self.flatten(first_open, first_declared);
            }
            Ok(())
        });
        let value = value.and_then(|()| self.value(last));
        self.declared.truncate(first_declared);
        value.map(|value| if is_unit { Value::new() } else { value })
    }

    pub(super) fn labelled(&mut self, labels: &[Name], statement: &Expr) -> Flow<Value> {
        let (region, first_open) = (self.b.region, self.exits.open.len());
        let first = self.b.func[region].insts.len();
        let value = self.value(statement);
        let guard = self.exits.open.get(first_open).filter(|open| open.is_guard).map(|open| open.inst);
        for place in first..self.b.func[region].insts.len() {
            let inst = self.b.func[region].insts[place];
            if Some(inst) != guard {
                self.b.func[inst].origin.labels.extend(labels.iter().map(|label| label.text.into()));
            }
        }
        value
    }

    /// Lowers code into a region that stands nowhere yet.
    pub(super) fn arm(&mut self, region: RegionId, lower: impl FnOnce(&mut Self) -> Flow<Value>) -> Arm {
        let outer_region = std::mem::replace(&mut self.b.region, region);
        let (outer_jumps, first_open) = (std::mem::take(&mut self.exits.jumps), self.exits.open.len());
        let value = lower(self);
        let end = std::mem::replace(&mut self.b.region, outer_region);
        let jumps = std::mem::replace(&mut self.exits.jumps, outer_jumps);
        Arm { region, end, open: self.exits.open.split_off(first_open), value, jumps }
    }

    pub(super) fn branch(
        &mut self,
        test: ValueId,
        ty: &Ty,
        then: impl FnOnce(&mut Self) -> Flow<Value>,
        otherwise: impl FnOnce(&mut Self) -> Flow<Value>,
    ) -> Flow<Value> {
        let regions = [self.b.func.new_region(), self.b.func.new_region()];
        let arms = [self.arm(regions[0], then), self.arm(regions[1], otherwise)];
        let jumps = arms[0].jumps.or(arms[1].jumps);
        if arms.iter().all(|arm| arm.value.is_ok()) {
            let value = self.join(test, ty, &arms);
            self.guard(jumps)?;
            return Ok(value);
        }
        self.note(jumps);
        let inst = self.push_if(test, regions);
        let (live, arm) = arms.into_iter().enumerate().find(|(_, arm)| arm.value.is_ok()).ok_or(Left)?;
        self.open(Open { inst, live, is_guard: false })?;
        self.exits.open.extend(arm.open);
        self.b.region = arm.end;
        arm.value
    }

    /// Makes the `If` of two arms that can both reach their ends. They yield scalars, and copy arrays into new ones.
    fn join(&mut self, test: ValueId, ty: &Ty, arms: &[Arm; 2]) -> Value {
        let slots = ty.slots();
        let target = |slot: &Slot| (!slot.axes.is_empty()).then(|| self.declare("chosen", slot, Storage::Local));
        let targets: Vec<_> = slots.iter().map(target).collect();
        let outer = self.b.region;
        for arm in arms {
            self.b.region = arm.end;
            let mut scalars = Values::new();
            for (target, part) in targets.iter().zip(arm.value.iter().flatten()) {
                match target {
                    Some(target) => self.store_part(target, part),
                    None => scalars.extend(part.lanes()),
                }
            }
            self.b.func[arm.region].yields = self.close(&arm.open, scalars);
        }
        self.b.region = outer;
        let types = self.b.func.types(&self.b.func[arms[0].region].yields);
        let mut results = self.b.emit(Op::If, &[test], &[arms[0].region, arms[1].region], &types).into_iter();
        let part = |(slot, target): (&Slot, Option<_>)| match target {
            Some(view) => Part::Memory(view),
            None => Part::Lanes(results.by_ref().take(slot.lanes.into()).collect()),
        };
        slots.iter().zip(targets).map(part).collect()
    }

    /// Evaluates a condition in this region, and leaves nothing open. It is false if the code never gets to its end.
    pub(super) fn closed_scalar(&mut self, region: RegionId, test: &Expr) -> ValueId {
        let arm = self.arm(region, |lowerer| lowerer.value(test));
        match arm.value {
            Ok(value) => self.close(&arm.open, value[0].lanes().into())[0],
            Err(Left) => self.b.bool(false),
        }
    }

    pub(super) fn push_if(&mut self, test: ValueId, regions: [RegionId; 2]) -> InstId {
        let inst = self.b.func.new_inst(Op::If, &[test], &regions, self.b.origin.clone());
        self.b.push(inst);
        inst
    }

    fn open(&mut self, open: Open) -> Flow<()> {
        if self.exits.open.len() >= MAX_NESTING {
            self.exits.too_deep.get_or_insert(self.b.origin.span);
            return Err(Left);
        }
        self.b.region = self.b.func[open.inst].regions[open.live];
        self.exits.open.push(open);
        Ok(())
    }

    /// Passes scalars from the innermost of these regions out of them all. After a jump they are zeros.
    fn close(&mut self, open: &[Open], scalars: Values) -> Values {
        open.iter().rev().fold(scalars, |scalars, &Open { inst, live, .. }| {
            let (types, regions) = (self.b.func.types(&scalars), self.b.func[inst].regions.clone());
            self.b.func[regions[1 - live]].yields = types.iter().map(|&ty| self.b.int(ty, 0)).collect();
            self.b.func[regions[live]].yields = scalars;
            types.iter().map(|&ty| self.b.func.add_result(inst, ty)).collect()
        })
    }

    /// Records that the current arm may make these jumps.
    pub(super) fn note(&mut self, jumps: Jumps) {
        self.exits.jumps = self.exits.jumps.or(jumps);
    }

    /// Makes what follows run only if none of these jumps was made.
    pub(super) fn guard(&mut self, jumps: Jumps) -> Flow<()> {
        self.note(jumps);
        if jumps == Jumps::default() {
            return Ok(());
        }
        let has_jumped = self.has_jumped(jumps);
        let test = self.not(has_jumped);
        let regions = [self.b.func.new_region(), self.b.func.new_region()];
        let inst = self.push_if(test, regions);
        self.open(Open { inst, live: 0, is_guard: true })
    }

    pub(super) fn has_jumped(&mut self, jumps: Jumps) -> ValueId {
        let flags = self.exits.flags.iter_mut().zip(jumps.0).filter(|&(_, may_jump)| may_jump);
        let test = |flag: &mut Flag| {
            flag.is_tested = true;
            self.b.load(flag.array, &[])
        };
        let values: Values = flags.filter_map(|(flag, _)| flag.as_mut()).map(test).collect();
        self.fold_lanes(Binary::Or, &values).pop().unwrap_or_else(|| self.b.bool(false))
    }

    /// Closes the regions that a block has opened, so that a long run of early exits does not nest. The block's
    /// variables move out with it, unless an array among them has a length that must be computed first.
    fn flatten(&mut self, first_open: usize, first_declared: usize) {
        let func = &*self.b.func;
        let regions: Vec<RegionId> =
            self.exits.open[first_open..].iter().map(|it| func[it.inst].regions[it.live]).collect();
        let insts = regions.iter().flat_map(|&region| &func[region].insts).copied();
        let arrays: Vec<InstId> = insts.filter(|&inst| matches!(func[inst].op, Op::Array(_))).collect();
        if arrays.iter().flat_map(|&inst| &func[inst].args).any(|&length| func.def_inst(length).is_some()) {
            return;
        }
        let open = self.exits.open.split_off(first_open);
        for region in regions {
            let insts = std::mem::take(&mut self.b.func[region].insts);
            self.b.func[region].insts =
                insts.into_iter().filter(|&it| !matches!(self.b.func[it].op, Op::Array(_))).collect();
        }
        self.b.region = self.b.func[open[0].inst].parent;
        let outermost = self.b.func[self.b.region].insts.pop();
        arrays.into_iter().chain(outermost).for_each(|inst| self.b.push(inst));

        let mut moved: Vec<_> =
            self.declared.drain(first_declared..).filter_map(|it| self.locals.remove_entry(&it)).collect();
        let scalars = moved.iter_mut().flat_map(|(_, value)| value).flat_map(Part::scalars_mut);
        let scalars: Vec<&mut ValueId> = scalars.filter(|scalar| self.b.func.def_inst(**scalar).is_some()).collect();
        let passed = self.close(&open, scalars.iter().map(|scalar| **scalar).collect());
        scalars.into_iter().zip(passed).for_each(|(old, new)| *old = new);
        self.locals.extend(moved);
        _ = self.guard(self.exits.jumps);
    }

    pub(super) fn jump(&mut self, jump: Jump) -> Left {
        self.exits.jumps.0[jump as usize] = true;
        let flag = self.exits.flags[jump as usize].get_or_insert_with(|| {
            let name = ["break", "continue", "return"][jump as usize].into();
            let decl = ArrayDecl { name, storage: Storage::Local, padded_axis: None };
            let declaration = self.b.func.new_inst(Op::Array(decl), &[], &[], self.b.origin.clone());
            Flag { array: self.b.func.add_result(declaration, Scalar::Bool), stores: Vec::new(), is_tested: false }
        });
        let set = self.b.bool(true);
        self.b.store(flag.array, &[], set);
        flag.stores.extend(self.b.func[self.b.region].insts.last());
        Left
    }

    /// Puts another flag in the place of the current one for this jump.
    pub(super) fn swap_flag(&mut self, jump: Jump, flag: Option<Flag>) -> Option<Flag> {
        std::mem::replace(&mut self.exits.flags[jump as usize], flag)
    }

    /// Declares and clears a flag before the instruction at this place, or takes it out if nothing tests it.
    pub(super) fn place_flag(&mut self, flag: Option<Flag>, region: RegionId, place: usize) {
        let Some(Flag { array, stores, is_tested }) = flag else { return };
        if !is_tested {
            for store in stores {
                let parent = self.b.func[store].parent;
                self.b.func[parent].insts.retain(|&inst| inst != store);
            }
            return;
        }
        let outer = std::mem::replace(&mut self.b.region, region);
        let rest = self.b.func[region].insts.split_off(place);
        self.b.push(self.b.func.def_inst(array).expect("a flag has a declaration"));
        let clear = self.b.bool(false);
        self.b.store(array, &[], clear);
        self.b.func[region].insts.extend(rest);
        self.b.region = outer;
    }

    pub(super) fn finish_function(&mut self) -> Result<(), Diagnostic> {
        let flag = self.swap_flag(Jump::Return, None);
        self.place_flag(flag, self.b.func.body, 0);
        self.exits.too_deep.map_or(Ok(()), |span| {
            let error = Diagnostic::error(format!("more than {MAX_NESTING} early exits are nested here"));
            Err(error.label(span, "").help("move some of them into a function of their own"))
        })
    }
}
