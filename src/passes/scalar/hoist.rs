//! Hoists invariants: `for i { t = a * b; f(t, i) }` becomes `t = a * b; for i { f(t, i) }`.
//!
//! Moves pure operations, tables, and loads of arrays that the loop does not write, at constant places or at a fork's
//! own position. Other loads stay, since the loop may run no round, unless they open a `While`. Nothing leaves a kernel.

use crate::analysis::effects::{const_place, written_by};
use crate::analysis::host::is_host_op;
use crate::analysis::nests::{outermost_forks, outermost_loops};
use crate::ir::*;

pub fn hoist_invariants(func: &mut Function) -> bool {
    let (mut changed, safe) = (false, loads_at_own_position(func));
    // Innermost first, so that one sweep lifts an instruction out of a whole nest.
    func.rewrite(|b, inst| {
        if b.func[inst].op.is_loop() {
            changed |= hoist_from_loop(b, inst, &safe);
        }
        None
    });
    changed
}

/// The loads in inner loops that each iteration of an outermost fork could make, whatever its loops and branches do.
fn loads_at_own_position(func: &Function) -> IdSet<InstId> {
    let mut safe = IdSet::default();
    for fork in outermost_forks(func, func.body) {
        let (body, written) = (func.body_of(fork), written_by(func, fork));
        let is_in_bounds =
            |(index, &length): (&ValueId, &ValueId)| match func[body].params.iter().position(|own| own == index) {
                Some(place) => func[fork].args[place] == length,
                None => func
                    .as_int(*index)
                    .zip(func.as_int(length))
                    .is_some_and(|(index, length)| (0..length).contains(&index)),
            };
        for load in func.walk_insts(&outermost_loops(func, body)).filter(|&inst| func[inst].op == Op::Load) {
            let (array, indices) = (func[load].args[0], &func[load].args[1..]);
            if !written.contains(&array)
                && !func.is_defined_in(array, fork)
                && indices.iter().zip(func.shape(array)).all(is_in_bounds)
            {
                safe.insert(load);
            }
        }
    }
    safe
}

/// Appends the invariants of a loop that is about to be appended. The `safe` loads may run where they did not.
pub fn hoist_from_loop(b: &mut Builder, inst: InstId, safe: &IdSet<InstId>) -> bool {
    let written = written_by(b.func, inst);
    hoist_from(b, b.func.body_of(inst), inst, &written, safe)
}

fn hoist_from(
    b: &mut Builder,
    region: RegionId,
    holder: InstId,
    written: &FastSet<ValueId>,
    safe: &IdSet<InstId>,
) -> bool {
    let mut changed = false;
    let mut is_sure_to_run = b.func[holder].op == Op::While && region == b.func.body_of(holder);
    for inst in std::mem::take(&mut b.func[region].insts) {
        let Inst { op, args, .. } = &b.func[inst];
        is_sure_to_run &= op.is_pure() || *op == Op::Load;
        let is_movable = match op {
            Op::Load if written.contains(&args[0]) => false,
            Op::Load => is_sure_to_run || safe.contains(&inst) || const_place(b.func, args[0], &args[1..]).is_some(),
            Op::Array(decl) => matches!(decl.storage, Storage::Table(_)),
            _ => op.is_pure(),
        };
        if is_movable && !args.iter().any(|&arg| b.func.is_defined_in(arg, holder)) {
            b.push(inst);
            changed = true;
            continue;
        }
        b.func[region].insts.push(inst);
        if b.func[inst].op == Op::If {
            for arm in b.func[inst].regions.clone() {
                changed |= hoist_from(b, arm, holder, written, safe);
            }
        }
    }
    changed
}

/// Moves all arithmetic on the sizes alone to the start of the function.
pub fn lift_size_arithmetic(func: &mut Function) -> bool {
    let mut known: FastSet<ValueId> = func[func.body].params[..func.size_count].iter().copied().collect();
    let (mut lifted, mut regions) = (FastSet::default(), FastSet::default());
    for inst in func.walk(func.body) {
        let is_known = |arg: &ValueId| known.contains(arg) || func.as_const(*arg).is_some();
        if is_host_op(func, inst) && func[inst].args.iter().all(is_known) {
            known.insert(func[inst].results[0]);
            lifted.insert(inst);
            regions.insert(func[inst].parent);
        }
    }
    let body = func.body;
    let changed = !lifted.iter().eq(func[body].insts.iter().take(lifted.len()));
    regions.into_iter().for_each(|region| func[region].insts.retain(|inst| !lifted.contains(inst)));
    let rest = std::mem::take(&mut func[body].insts);
    lifted.into_iter().chain(rest).for_each(|inst| Builder::new(func, body).push(inst));
    changed
}

/// Moves each pure operation that only one side of a branch uses into that side.
pub fn sink_into_branches(func: &mut Function) -> bool {
    let mut users: SideTable<ValueId, Vec<(InstId, Option<RegionId>)>> = SideTable::default();
    let order: Vec<InstId> = func.walk(func.body).collect();
    for &inst in &order {
        func[inst].args.iter().for_each(|&arg| users[arg].push((inst, None)));
        for &region in &func[inst].regions {
            func[region].yields.iter().for_each(|&value| users[value].push((inst, Some(region))));
        }
    }
    let mut changed = false;
    for inst in order.into_iter().rev().filter(|&inst| func[inst].op.is_pure()).collect::<Vec<_>>() {
        let home = func[inst].parent;
        let mut arms = users[func[inst].results[0]].iter().map(|&(user, yielded_by)| {
            let around = |region: &RegionId| func[*region].owner.map(|owner| func[owner].parent);
            let regions = std::iter::successors(Some(yielded_by.unwrap_or(func[user].parent)), around);
            let arm = regions.take_while(|&region| region != home).last();
            arm.filter(|&arm| func[arm].owner.is_some_and(|owner| func[owner].op == Op::If))
        });
        if let Some(Some(arm)) = arms.next()
            && arms.all(|other| other == Some(arm))
        {
            func.remove(inst);
            func[arm].insts.insert(0, inst);
            func[inst].parent = arm;
            changed = true;
        }
    }
    changed
}
