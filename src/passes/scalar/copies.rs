//! Removes copies of arrays, by letting one variable stand for two.
//!
//! `t = …; copy(a, t)` builds its result in `a` at once, and `copy(t, a); … t …` reads `a` instead. Either side may be
//! a sub-array. What is left, such as `a = step(a)` in a loop, becomes an exchange of buffers or a real copy later.

use crate::analysis::effects::{Access, accesses};
use crate::analysis::nests::{is_in_fork, is_in_kernel};
use crate::analysis::ranges::Ranges;
use crate::ir::*;

pub fn remove_copies(func: &mut Function) -> bool {
    let copies: Vec<InstId> = func.walk(func.body).filter(|&inst| func[inst].op == Op::Copy).collect();
    if copies.is_empty() {
        return false;
    }
    let mut uses = Uses::new(func);
    let mut changed = false;
    for copy in copies {
        let [to, from] = [0, 1].map(|side| accesses(func, copy)[side]).map(Place::of);
        if uses.can_read_through(func, copy, &to, &from) {
            uses.merge(func, copy, to.array, &from);
        } else if let Some(needed) = uses.can_build_in_place(func, copy, &to, &from) {
            let before = func.def_inst(from.array).expect("an array has a declaration");
            for inst in needed {
                func.remove(inst);
                func.insert_before(before, |b| b.push(inst));
                uses.time[inst] = uses.time[before];
            }
            uses.merge(func, copy, from.array, &to);
        } else {
            continue;
        }
        changed = true;
    }
    changed
}

/// An array or a sub-array.
struct Place {
    array: ValueId,
    indices: Values,
}

impl Place {
    fn of(access: Access) -> Place {
        Place { array: access.array, indices: access.indices.into() }
    }

    fn is_whole_local(&self, func: &Function) -> bool {
        self.indices.is_empty() && func.array(self.array).is_some_and(|decl| decl.storage == Storage::Local)
    }
}

struct Uses {
    /// When each instruction starts, and when all that it holds has ended.
    time: SideTable<InstId, (u32, u32)>,
    /// The instructions that access each array, and whether they write it.
    by_array: SideTable<ValueId, Vec<(InstId, bool)>>,
}

impl Uses {
    fn new(func: &Function) -> Uses {
        let mut uses = Uses { time: SideTable::default(), by_array: SideTable::default() };
        for (now, inst) in (0..).zip(func.walk(func.body)) {
            uses.time[inst] = (now, now);
            func.ancestors(inst).for_each(|outer| uses.time[outer].1 = now);
            accesses(func, inst)
                .iter()
                .for_each(|access| uses.by_array[access.array].push((inst, access.mode.writes())));
        }
        uses
    }

    /// When the instruction of `region` that is or holds `inst` runs, if there is one.
    fn time_in(&self, func: &Function, inst: InstId, region: RegionId) -> Option<(u32, u32)> {
        std::iter::once(inst).chain(func.ancestors(inst)).find(|&at| func[at].parent == region).map(|at| self.time[at])
    }

    fn others(&self, array: ValueId, copy: InstId) -> impl Iterator<Item = (InstId, bool)> + '_ {
        self.by_array[array].iter().copied().filter(move |&(inst, _)| inst != copy)
    }

    /// Whether every access to the array can be turned into one to a sub-array.
    fn can_move(&self, func: &Function, array: ValueId, onto: &Place) -> bool {
        let layout = |array| func.array(array).map(|decl| decl.padded_axis);
        self.by_array[array].iter().all(|&(inst, _)| match func[inst].op {
            Op::Call(_) => onto.indices.is_empty() && !func[inst].args.contains(&onto.array),
            Op::Fill => onto.indices.is_empty(),
            // A kernel may rely on the layout.
            _ if is_in_kernel(func, inst) => onto.indices.is_empty() && layout(array) == layout(onto.array),
            _ => true,
        })
    }

    /// Whether the destination can be replaced by the source.
    fn can_read_through(&self, func: &Function, copy: InstId, to: &Place, from: &Place) -> bool {
        let (region, now) = (func[copy].parent, self.time[copy].0);
        let mut last_use = now;
        for (inst, _) in self.others(to.array, copy) {
            match self.time_in(func, inst, region) {
                Some((start, end)) if start > now && !is_copy_with(func, inst, from.array) => {
                    last_use = last_use.max(end)
                }
                _ => return false,
            }
        }
        let only_read = self.others(to.array, copy).all(|(_, writes)| !writes);
        let mut source_uses = self.others(from.array, copy).map(|(inst, writes)| (self.time[inst].0, writes));
        let is_allowed = if only_read {
            !source_uses.any(|(time, writes)| writes && (now..=last_use).contains(&time))
        } else {
            // The source's memory is free to take if this is its last use, and it is made anew before the next.
            from.is_whole_local(func)
                && declared_in(func, from.array) == region
                && source_uses.all(|(time, _)| time < now)
        };
        is_allowed && to.is_whole_local(func) && self.can_move(func, to.array, from)
    }

    /// If the source can be replaced by the destination, the instructions that must move up to its declaration.
    fn can_build_in_place(&self, func: &Function, copy: InstId, to: &Place, from: &Place) -> Option<Vec<InstId>> {
        let region = func[copy].parent;
        let declaration = func.def_inst(from.array)?;
        let (start, now) = (self.time[declaration].0, self.time[copy].0);
        let is_later = |inst: InstId| self.time[inst].0 > now;
        // Later reads of the source find the same elements in the destination, if neither is written again.
        let outlives = self.others(from.array, copy).any(|(inst, _)| is_later(inst));
        let mut all_uses = self.others(from.array, copy).chain(self.others(to.array, copy));
        // Swapping buffers is free, and lets the forks of one time step be fused although the first reads what the last gives.
        let is_time_step = to.indices.is_empty()
            && func[region].owner.is_some_and(|owner| func[owner].op != Op::If && !func.is_defined_in(to.array, owner))
            && func[region].insts.iter().any(|&inst| matches!(func[inst].op, Op::Fork(_)))
            && !is_in_fork(func, copy);
        if !from.is_whole_local(func)
            || is_time_step
            || func[declaration].parent != region
            || outlives
                && all_uses.any(|(inst, writes)| is_later(inst) && (writes || is_copy_with(func, inst, to.array)))
            || self.others(to.array, copy).any(|(inst, _)| (start..now).contains(&self.time[inst].0))
            || !self.can_move(func, from.array, to)
        {
            return None;
        }
        let mut needed = FastSet::default();
        for value in to.indices.iter().copied().chain([to.array]) {
            self.gather(func, value, start, &mut needed)?;
        }
        // A check on the destination may stand between the declaration and the copy.
        let mut ranges = (!to.indices.is_empty()).then(|| Ranges::at(func, declaration));
        let in_bounds = ranges.as_mut().is_none_or(|ranges| ranges.covers(func, to.array, &to.indices));
        let is_safe = |&inst: &InstId| match func[inst].op {
            Op::Array(_) => func[inst].args.iter().all(|length| is_valid_length(func, *length, from.array)),
            _ => true,
        };
        (in_bounds && needed.iter().all(is_safe)).then(|| needed.into_iter().collect())
    }

    /// Adds what computes a value after the time `start`, operands first, if all of that can run earlier.
    fn gather(&self, func: &Function, value: ValueId, start: u32, needed: &mut FastSet<InstId>) -> Option<()> {
        let Some(inst) = func.def_inst(value).filter(|inst| self.time[*inst].0 >= start && !needed.contains(inst))
        else {
            return Some(());
        };
        let is_movable = func[inst].op.is_pure() || matches!(func[inst].op, Op::Array(_));
        is_movable.then(|| func[inst].args.iter().try_for_each(|&arg| self.gather(func, arg, start, needed)))??;
        needed.insert(inst);
        Some(())
    }

    /// Removes the copy, and makes every access to `array` one to `onto`.
    fn merge(&mut self, func: &mut Function, copy: InstId, array: ValueId, onto: &Place) {
        func.remove(copy);
        self.by_array[onto.array].retain(|&(inst, _)| inst != copy);
        for (inst, writes) in std::mem::take(&mut self.by_array[array]).into_iter().filter(|&(inst, _)| inst != copy) {
            let mut args = Values::new();
            for &arg in &func[inst].args {
                args.push(if arg == array { onto.array } else { arg });
                args.extend(onto.indices.iter().copied().filter(|_| arg == array));
            }
            func[inst].args = args;
            self.by_array[onto.array].push((inst, writes));
        }
    }
}

/// Whether a length needs no check, or has had it where `array` is declared.
fn is_valid_length(func: &Function, length: ValueId, array: ValueId) -> bool {
    func.def_inst(length).is_none() || func.shape(array).contains(&length)
}

fn declared_in(func: &Function, array: ValueId) -> RegionId {
    func[func.def_inst(array).expect("an array has a declaration")].parent
}

/// Whether this is a copy to or from the array. The two sides of a copy must stay distinct.
fn is_copy_with(func: &Function, inst: InstId, array: ValueId) -> bool {
    func[inst].op == Op::Copy && func[inst].args.contains(&array)
}
