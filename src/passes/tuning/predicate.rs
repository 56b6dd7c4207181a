//! Predicates short divergent branches: `if t { a[i] = x } else { a[i] = y }` becomes `a[i] = select(t, x, y)`.
//!
//! A subgroup runs both sides anyway, and accesses that no branch holds can be combined. A load leaves its side only if
//! it is proved to be in bounds, and a store only if the other side ends with one to the same element.

use super::kernels_with;
use crate::analysis::effects::is_constant;
use crate::analysis::ranges::walk_with_ranges;
use crate::analysis::uniformity::{Scope, Uniformity};
use crate::ir::*;
use crate::target::{Optimisation, Target};

/// The most that both sides may cost together.
const MAX_COST: u32 = 24;

pub fn predicate_divergent(func: &mut Function, target: &Target) -> bool {
    let mut branches = FastSet::default();
    for kernel in kernels_with(func, Optimisation::Branches, target) {
        let mut uniformity = None;
        // Inner branches first, since a side may hold one that goes.
        for inst in func
            .walk(func.body_of(kernel))
            .filter(|&inst| func[inst].op == Op::If)
            .collect::<Vec<_>>()
            .into_iter()
            .rev()
        {
            if is_short(func, inst, &branches)
                && uniformity.get_or_insert_with(|| Uniformity::of(func, kernel)).scope(func[inst].args[0])
                    == Scope::Varying
            {
                branches.insert(inst);
            }
        }
    }
    keep_guards(func, &mut branches);
    !branches.is_empty() && func.rewrite(|b, inst| branches.contains(&inst).then(|| flatten(b, inst))?)
}

/// Leaves the branches alone that keep a load in bounds.
fn keep_guards(func: &Function, branches: &mut FastSet<InstId>) {
    if !branches.iter().any(|&branch| func.holds(branch, |op| *op == Op::Load)) {
        return;
    }
    walk_with_ranges(func, |ranges, branch| {
        if branches.contains(&branch) {
            let mark = ranges.mark();
            let mut loads = func.walk_insts(&[branch]).map(|inst| &func[inst]).filter(|inst| inst.op == Op::Load);
            if !loads.all(|load| ranges.covers(func, load.args[0], &load.args[1..])) {
                branches.swap_remove(&branch);
            }
            ranges.leave(mark);
        }
    });
}

fn is_short(func: &Function, branch: InstId, inner_branches: &FastSet<InstId>) -> bool {
    let [then, otherwise] = [0, 1].map(|side| final_store(func, func[branch].regions[side]));
    let stores_alike = match (then, otherwise) {
        (Some(x), Some(y)) => {
            let places = func[x].args.iter().zip(&func[y].args).rev().skip(1);
            places.into_iter().all(|(&x, &y)| is_same(func, x, y, 3))
        }
        (x, y) => x == y,
    };
    let can_move = |region: RegionId| {
        func[region].insts.iter().enumerate().all(|(place, &inst)| {
            let is_last = place + 1 == func[region].insts.len();
            match &func[inst].op {
                Op::Load => func.array(func[inst].args[0]).is_some_and(is_constant),
                Op::Store => is_last,
                Op::If => inner_branches.contains(&inst) && (is_last || !func.holds(inst, |op| *op == Op::Store)),
                op => op.is_pure(),
            }
        })
    };
    let cost = || func.walk_insts(&[branch]).skip(1).map(|inst| func[inst].op.cost()).sum::<u32>();
    stores_alike && func[branch].regions.iter().all(|&side| can_move(side)) && cost() <= MAX_COST
}

/// The store with which a region ends, on the first side of any branch there.
fn final_store(func: &Function, region: RegionId) -> Option<InstId> {
    let last = *func[region].insts.last()?;
    if func[last].op == Op::If {
        final_store(func, func[last].regions[0])
    } else {
        (func[last].op == Op::Store).then_some(last)
    }
}

fn is_same(func: &Function, x: ValueId, y: ValueId, depth: u32) -> bool {
    x == y
        || func.def_op(x).zip(func.def_op(y)).is_some_and(|((op, xs), (other, ys))| {
            let is_alike = depth > 0 && op.is_pure() && op == other && func.ty(x) == func.ty(y);
            is_alike && xs.iter().zip(ys).all(|(&x, &y)| is_same(func, x, y, depth - 1))
        })
}

/// Appends both sides of a branch, unless they still hold one, and gives its results.
pub(super) fn flatten(b: &mut Builder, branch: InstId) -> Option<Values> {
    let (test, sides) = (b.func[branch].args[0], b.func[branch].regions.clone());
    if sides.iter().flat_map(|&side| &b.func[side].insts).any(|&inst| !b.func[inst].regions.is_empty()) {
        return None;
    }
    let mut stores = Vec::new();
    let [then, otherwise] = [sides[0], sides[1]].map(|side| {
        if let Some(store) = final_store(b.func, side) {
            b.func[side].insts.pop();
            stores.push(store);
        }
        b.adopt(side, &[])
    });
    let results = then.into_iter().zip(otherwise).map(|(x, y)| b.select(test, x, y)).collect();
    if let [store, other] = stores[..] {
        let last = b.func[store].args.len() - 1;
        b.func[store].args[last] = b.select(test, b.func[store].args[last], b.func[other].args[last]);
        b.push(store);
    }
    Some(results)
}
