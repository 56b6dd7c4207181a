//! Keeps in a value an element that every round of a loop uses: `for j { a[i] += f(j) }` loads `a[i]` before the loop,
//! carries it, and stores it afterwards. Accumulation in the output is then a reduction like any other.

use crate::analysis::effects::{all_accesses, written_by};
use crate::analysis::nests::{innermost_first, is_in_fork};
use crate::analysis::ranges::Ranges;
use crate::ir::*;
use crate::passes::scalar::mem2reg;

/// The most elements of one array that a loop carries.
const MAX_ELEMENTS: usize = 16;

pub fn promote_elements(func: &mut Function) -> bool {
    let mut changed = false;
    // Outermost first, so that an element is kept for as long as it can be.
    for inst in innermost_first(func, &func[func.body].insts).into_iter().rev() {
        // In a fork, a store that the loop would not have made could race.
        if matches!(func[inst].op, Op::For | Op::While)
            && !is_in_fork(func, inst)
            && !func.holds(inst, |op| matches!(op, Op::Fork(_)))
        {
            for array in written_by(func, inst) {
                changed |=
                    fixed_elements(func, inst, array).map(|elements| promote(func, inst, array, elements)).is_some();
            }
        }
    }
    if changed {
        mem2reg::promote(func);
    }
    changed
}

/// The elements that the loop uses, if they are the same in every round, distinct and in bounds.
fn fixed_elements(func: &Function, inst: InstId, array: ValueId) -> Option<Vec<Values>> {
    let (mut elements, mut is_read) = (FastSet::<Values>::default(), false);
    for access in all_accesses(func, &[inst]).filter(|access| access.array == array) {
        let is_fixed = !access.indices.iter().any(|&index| func.is_defined_in(index, inst));
        (is_fixed && matches!(func[access.inst].op, Op::Load | Op::Store)).then_some(())?;
        elements.insert(access.indices.into());
        is_read |= access.mode.reads();
    }
    let differ = |a: &Values, b: &Values| {
        a.iter().zip(b).any(|(&x, &y)| x != y && func.as_const(x).and(func.as_const(y)).is_some())
    };
    let are_distinct =
        || elements.iter().enumerate().all(|(place, a)| elements.iter().take(place).all(|b| differ(a, b)));
    // An array that is neither filled nor read here may be unwritten so far.
    let has_values = is_read
        || all_accesses(func, &func[func.body].insts).any(|at| at.array == array && func[at.inst].op == Op::Fill);
    if elements.len() > MAX_ELEMENTS || !are_distinct() || !has_values {
        return None;
    }
    let mut ranges = Ranges::at(func, inst);
    elements.iter().all(|indices| ranges.covers(func, array, indices)).then(|| elements.into_iter().collect())
}

fn promote(func: &mut Function, inst: InstId, array: ValueId, elements: Vec<Values>) {
    func.replace(inst, |b| {
        let mut slots = Values::new();
        for indices in &elements {
            let (slot, first) = (b.array("element", Storage::Local, b.func.ty(array), &[]), b.load(array, indices));
            b.store(slot, &[], first);
            slots.push(slot);
        }
        let users: Vec<InstId> =
            all_accesses(b.func, &[inst]).filter(|at| at.array == array).map(|at| at.inst).collect();
        for user in users {
            let indices: Values = b.func[user].args.drain(1..=elements[0].len()).collect();
            b.func[user].args[0] =
                slots[elements.iter().position(|element| *element == indices).expect("it was listed")];
        }
        b.push(inst);
        for (indices, slot) in elements.iter().zip(slots) {
            let last = b.load(slot, &[]);
            b.store(array, indices, last);
        }
        b.func[inst].results.clone()
    });
}
