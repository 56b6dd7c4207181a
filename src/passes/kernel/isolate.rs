//! Divides the code outside forks between the host and the device.
//!
//! The host keeps integer arithmetic, and the loops and branches around forks. Every run of other statements becomes a
//! fork of one iteration, whose values leave it through arrays of one element. Where the host must know such a value
//! it waits for it. Pure operations and loads that can be repeated later stay where they are, for `sink` to move.

use crate::analysis::effects::{all_accesses, is_constant};
use crate::analysis::host::{is_host_op, is_host_type};
use crate::analysis::nests::counts;
use crate::analysis::slice::Slice;
use crate::ir::*;

pub fn isolate_device_code(func: &mut Function) {
    let copies = func.walk(func.body).filter(|&inst| func[inst].op == Op::Copy);
    let copied = copies
        .flat_map(|copy| func[copy].args.clone())
        .filter(|&array| !func.array(array).is_some_and(is_constant))
        .collect();
    let host = func[func.body].params.iter().copied().filter(|&param| is_host_type(func.ty(param))).collect();
    let mut isolator = Isolator { copied, host, ..Default::default() };
    isolator.region(func, func.body, |_, _| {});
}

#[derive(Default)]
struct Isolator {
    /// Arrays that may share their memory, so that more than their own stores can change them.
    copied: FastSet<ValueId>,
    host: FastSet<ValueId>,
    /// Device values that the host has waited for, on the way to here.
    fetched: FastMap<ValueId, ValueId>,
    map: ValueMap,
    /// Statements for the next fork, and their results.
    pending: Vec<InstId>,
    pending_values: FastSet<ValueId>,
}

impl Isolator {
    fn is_host(&self, func: &Function, value: ValueId) -> bool {
        self.host.contains(&value) || func.as_const(value).is_some_and(|constant| is_host_type(constant.ty))
    }

    /// `finish` may add to the end of the region.
    fn region(&mut self, func: &mut Function, region: RegionId, finish: impl FnOnce(&mut Self, &mut Builder)) {
        let (insts, fetched) = (std::mem::take(&mut func[region].insts), self.fetched.len());
        let mut last_write = FastMap::default();
        for (place, &inst) in insts.iter().enumerate() {
            last_write.extend(
                all_accesses(func, &[inst]).filter(|access| access.mode.writes()).map(|access| (access.array, place)),
            );
        }
        let mut b = Builder::new(func, region);
        for (place, inst) in insts.into_iter().enumerate() {
            b.origin = b.func[inst].origin.clone();
            self.inst(&mut b, inst, |array| last_write.get(&array).is_some_and(|&last| last > place));
        }
        finish(self, &mut b);
        self.flush(&mut b);
        self.fetched.truncate(fetched);
    }

    fn current(&self, value: ValueId) -> ValueId {
        let value = self.map.get(value);
        self.fetched.get(&value).copied().unwrap_or(value)
    }

    fn inst(&mut self, b: &mut Builder, inst: InstId, is_written_later: impl Fn(ValueId) -> bool) {
        // A schedule may give an array an element for each iteration of a fork whose counts come from data.
        let needs_host = matches!(b.func[inst].op, Op::Array(_) | Op::Length(_));
        let args = b.func[inst].args.clone().into_iter();
        b.func[inst].args = args.map(|arg| if needs_host { self.fetch(b, arg) } else { self.current(arg) }).collect();
        let Inst { op, args, .. } = b.func[inst].clone();
        let has_host_args = args.iter().all(|&arg| self.is_host(b.func, arg));
        let stays = match op {
            Op::Array(_) => {
                b.func[inst].args = args.iter().map(|&length| self.fetch(b, length)).collect();
                true
            }
            Op::Check(_) => has_host_args,
            Op::Load => self.pending.is_empty() && !self.copied.contains(&args[0]) && !is_written_later(args[0]),
            Op::Fork(_) | Op::Kernel(_) | Op::Copy => return self.launch(b, inst),
            Op::If | Op::For | Op::While if self.is_steered_by_host(b.func, inst, has_host_args) => {
                return if op == Op::If { self.branch(b, inst) } else { self.repeat(b, inst) };
            }
            _ => op.is_pure() && !args.iter().any(|arg| self.pending_values.contains(arg)),
        };
        if !stays {
            return self.defer(b.func, inst);
        }
        if has_host_args && is_host_op(b.func, inst) {
            self.host.insert(b.func[inst].results[0]);
        }
        b.push(inst);
    }

    fn is_steered_by_host(&self, func: &Function, inst: InstId, has_host_args: bool) -> bool {
        let is_light = |inner: InstId| matches!(func[inner].op, Op::If | Op::Check(_)) || is_host_op(func, inner);
        func.holds(inst, |op| op.is_parallel() || *op == Op::Copy)
            || has_host_args
                && func.walk_insts(&[inst]).all(is_light)
                && func.free_values(inst).iter().all(|&value| self.is_host(func, self.current(value)))
    }

    fn defer(&mut self, func: &mut Function, inst: InstId) {
        func.substitute(&[inst], &self.map);
        self.pending.push(inst);
        self.pending_values.extend(func[inst].results.iter().copied());
    }

    fn defer_store(&mut self, b: &mut Builder, cell: ValueId, value: ValueId) {
        let store = b.func.new_inst(Op::Store, &[cell, value], &[], b.origin.clone());
        self.defer(b.func, store);
    }

    /// Appends a fork for the pending statements.
    fn flush(&mut self, b: &mut Builder) {
        let Some(&first) = self.pending.first() else { return };
        let values = std::mem::take(&mut self.pending_values);
        let cells: Values = values.iter().map(|&value| new_cell(b, b.func.ty(value))).collect();
        let origin = std::mem::replace(&mut b.origin, b.func[first].origin.clone());
        run_once(b, |b| {
            self.pending.drain(..).for_each(|inst| b.push(inst));
            cells.iter().zip(&values).for_each(|(&cell, &value)| b.store(cell, &[], value));
        });
        cells.iter().zip(values).for_each(|(&cell, value)| self.map.set(value, b.load(cell, &[])));
        b.origin = origin;
    }

    /// The same value on the host.
    fn fetch(&mut self, b: &mut Builder, value: ValueId) -> ValueId {
        if self.is_host(b.func, self.current(value)) {
            return self.current(value);
        }
        // Waiting for the source of a value serves all else that follows from it too.
        let unknown =
            |inst: InstId| b.func[inst].args.iter().filter(|&&arg| !self.is_host(b.func, self.current(arg))).count();
        let derived = b.func.def_inst(value).filter(|&inst| is_host_op(b.func, inst) && unknown(inst) <= 1);
        let fetched = if let Some(inst) = derived {
            let args: Values = b.func[inst].args.clone().into_iter().map(|arg| self.fetch(b, arg)).collect();
            b.value(b.func[inst].op.clone(), &args, b.func.ty(value))
        } else {
            let cell = new_cell(b, b.func.ty(value));
            self.defer_store(b, cell, value);
            self.flush(b);
            b.value(Op::Fetch, &[cell], b.func.ty(value))
        };
        self.host.insert(fetched);
        self.fetched.insert(self.map.get(value), fetched);
        fetched
    }

    fn launch(&mut self, b: &mut Builder, inst: InstId) {
        if b.func[inst].op != Op::Copy {
            for (place, count) in counts(b.func, inst).into_iter().enumerate() {
                b.func[inst].args[place] = self.fetch(b, count);
            }
        }
        self.flush(b);
        b.func.substitute(&[inst], &self.map);
        b.push(inst);
    }

    fn branch(&mut self, b: &mut Builder, inst: InstId) {
        b.func[inst].args[0] = self.fetch(b, b.func[inst].args[0]);
        if b.func.holds(inst, |op| op.is_parallel() || *op == Op::Copy) {
            self.flush(b);
        }
        let (pending, pending_values) = (std::mem::take(&mut self.pending), std::mem::take(&mut self.pending_values));
        let (results, arms) = (b.func[inst].results.clone(), b.func[inst].regions.clone());
        let on_host: Vec<bool> = (0..results.len())
            .map(|place| arms.iter().all(|&arm| self.will_be_host(b.func, arm, b.func[arm].yields[place], &[])))
            .collect();
        let cells = self.cells_for(b, &results, &on_host);
        b.push(inst);
        arms.into_iter().for_each(|arm| self.region(b.func, arm, |this, b| this.hand_over(b, &cells)));
        self.conclude(b, inst, &cells);
        (self.pending, self.pending_values) = (pending, pending_values);
    }

    fn repeat(&mut self, b: &mut Builder, inst: InstId) {
        let (body, carried) = (b.func.body_of(inst), b.func.all_carried(inst));
        let on_host = self.carried_by_host(b.func, inst);
        let cells = self.cells_for(b, &b.func[inst].results.clone(), &on_host);
        let first = b.func[inst].args.len() - carried.len();
        for (value, cell) in carried.iter().zip(&cells) {
            cell.iter().for_each(|&cell| self.defer_store(b, cell, value.initial));
        }
        for place in (0..b.func[inst].args.len()).filter(|&place| place < first || on_host[place - first]) {
            b.func[inst].args[place] = self.fetch(b, b.func[inst].args[place]);
            self.host.insert(b.func[body].params[place]);
        }
        self.flush(b);
        b.push(inst);
        let mut opening = Builder { origin: b.origin.clone(), region: b.func.new_region(), func: b.func };
        for (value, cell) in carried.iter().zip(&cells) {
            cell.iter().for_each(|&cell| self.map.set(value.param, opening.load(cell, &[])));
        }
        let mut insts = std::mem::take(&mut opening.func[opening.region].insts);
        self.region(b.func, body, |this, b| {
            b.func[body].yields[0] = this.fetch(b, b.func[body].yields[0]);
            this.hand_over(b, &cells);
        });
        insts.append(&mut b.func[body].insts);
        insts.into_iter().for_each(|inner| Builder::new(b.func, body).push(inner));
        self.conclude(b, inst, &cells);
    }

    /// Which carried values the host keeps. A loop that waits in each round anyway keeps all that it can.
    fn carried_by_host(&self, func: &Function, inst: InstId) -> Vec<bool> {
        let (body, carried) = (func.body_of(inst), func.all_carried(inst));
        let index = &func[body].params[..func[body].params.len() - carried.len()];
        let mut on_host: Vec<bool> = carried.iter().map(|value| is_host_type(func.ty(value.param))).collect();
        let all = on_host.clone();
        loop {
            let params = carried.iter().zip(&on_host).filter(|(_, kept)| **kept).map(|(value, _)| value.param);
            let known: Values = params.chain(index.iter().copied()).collect();
            if !self.will_be_host(func, body, func[body].yields[0], &known) {
                return all;
            }
            let holds = |value: &Carried| {
                self.is_host(func, self.current(value.initial)) && self.will_be_host(func, body, value.next, &known)
            };
            let next: Vec<bool> = carried.iter().zip(&on_host).map(|(value, &kept)| kept && holds(value)).collect();
            if next == on_host {
                return on_host;
            }
            on_host = next;
        }
    }

    /// Whether a value of a region that is still to be divided comes from host values alone.
    fn will_be_host(&self, func: &Function, region: RegionId, value: ValueId, known: &[ValueId]) -> bool {
        let owner = func[region].owner.expect("it is an inner region");
        let mut slice = Slice::new(func, region);
        slice.add_value(value);
        let is_fine = |used: ValueId| match func[used].def {
            Def::Param(holder) if holder == region => known.contains(&used),
            _ => func.is_defined_in(used, owner) || self.is_host(func, self.current(used)),
        };
        let is_light = |inst: InstId| matches!(func[inst].op, Op::If | Op::For | Op::While) || is_host_op(func, inst);
        is_host_type(func.ty(value)) && slice.values().all(is_fine) && slice.insts().all(is_light)
    }

    fn cells_for(&mut self, b: &mut Builder, results: &[ValueId], on_host: &[bool]) -> Vec<Option<ValueId>> {
        results.iter().zip(on_host).map(|(&result, kept)| (!kept).then(|| new_cell(b, b.func.ty(result)))).collect()
    }

    /// At the end of a region, fetches what the host keeps of its results, and then stores the others.
    fn hand_over(&mut self, b: &mut Builder, cells: &[Option<ValueId>]) {
        let first = b.func[b.region].yields.len() - cells.len();
        for (place, _) in (first..).zip(cells).filter(|(_, cell)| cell.is_none()) {
            b.func[b.region].yields[place] = self.fetch(b, b.func[b.region].yields[place]);
        }
        for (place, cell) in (first..).zip(cells) {
            cell.iter().for_each(|&cell| self.defer_store(b, cell, b.func[b.region].yields[place]));
        }
    }

    fn conclude(&mut self, b: &mut Builder, inst: InstId, cells: &[Option<ValueId>]) {
        for (result, cell) in b.func[inst].results.clone().into_iter().zip(cells) {
            match *cell {
                Some(cell) => self.map.set(result, b.load(cell, &[])),
                None => _ = self.host.insert(result),
            }
        }
        b.func.retain_results(inst, &cells.iter().map(Option::is_none).collect::<Vec<_>>());
    }
}

pub fn new_cell(b: &mut Builder, ty: Scalar) -> ValueId {
    b.array("scalar", Storage::Local, ty, &[])
}

/// Appends a fork that one invocation runs.
pub fn run_once(b: &mut Builder, build: impl FnOnce(&mut Builder)) {
    b.fork(Fork { mapping: Mapping::Invocations { width: 1, height: 1 }, ..Fork::default() }, &[], &[], |b, _| {
        build(b);
        Values::new()
    });
}
