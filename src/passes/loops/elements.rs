//! Keeps in a value an element that every round of a loop uses: `for j { a[i] += f(j) }` loads `a[i]` before the loop,
//! carries it, and stores it afterwards. Accumulation in the output is then a reduction like any other.
//!
//! Likewise within one round, so that stores under branches become one store of a chosen value.

use crate::analysis::effects::{Access, all_accesses, written_by};
use crate::analysis::nests::{innermost_first, is_in_kernel};
use crate::analysis::ranges::Ranges;
use crate::ir::*;
use crate::passes::scalar::mem2reg;

/// The most elements of one array that a loop carries.
const MAX_ELEMENTS: usize = 16;

pub fn promote_elements(func: &mut Function) -> bool {
    let mut changed = false;
    // Outermost first, so that an element is kept for as long as it can be.
    for inst in innermost_first(func, &func[func.body].insts).into_iter().rev() {
        if matches!(func[inst].op, Op::For | Op::While)
            && !func.holds(inst, Op::is_parallel)
            && !is_in_kernel(func, inst)
        {
            for array in written_by(func, inst) {
                let span = fixed_elements(func, &[inst], array).map(|elements| (vec![inst], elements));
                let found = span.or_else(|| branching_span(func, inst, array));
                changed |= found.map(|(span, elements)| promote(func, &span, array, elements)).is_some();
            }
        }
    }
    if changed {
        mem2reg::promote(func);
    }
    changed
}

/// The part of a round that uses the round's own elements of an array, if it stores them under a branch.
fn branching_span(func: &Function, inst: InstId, array: ValueId) -> Option<(Vec<InstId>, Vec<Values>)> {
    let body = &func[func.body_of(inst)];
    let own = |inner: InstId| all_accesses(func, &[inner]).filter(move |access| access.array == array);
    let uses = |inner: &InstId| own(*inner).next().is_some();
    let span = &body.insts[body.insts.iter().position(uses)?..=body.insts.iter().rposition(uses)?];
    span.iter().any(|&inner| func[inner].op == Op::If && own(inner).any(|access| access.mode.writes())).then_some(())?;
    let is_own = |&index: &ValueId| func[inst].op == Op::For && is_offset_of(func, index, body.params[0]);
    let elements = fixed_elements(func, span, array)
        .filter(|elements| elements.iter().all(|indices| indices.iter().any(is_own)))?;
    Some((span.to_vec(), elements))
}

fn is_offset_of(func: &Function, value: ValueId, index: ValueId) -> bool {
    value == index
        || matches!(func.def_op(value), Some((Op::Binary(Binary::Add), &[base, offset])) if base == index && func.as_const(offset).is_some())
}

/// The elements that these instructions use, if they are known before them, distinct and in bounds.
fn fixed_elements(func: &Function, span: &[InstId], array: ValueId) -> Option<Vec<Values>> {
    let (mut elements, mut is_read) = (FastSet::<Values>::default(), false);
    let is_later =
        |value: ValueId| span.iter().any(|&inst| func.is_defined_in(value, inst) || func.def_inst(value) == Some(inst));
    for access in all_accesses(func, span).filter(|access| access.array == array) {
        let is_known = elements.contains(access.indices) || !access.indices.iter().any(|&index| is_later(index));
        (is_known && elements.len() < MAX_ELEMENTS && matches!(func[access.inst].op, Op::Load | Op::Store))
            .then_some(())?;
        elements.insert(access.indices.into());
        is_read |= access.mode.reads();
    }
    let differ = |a: &Values, b: &Values| {
        a.iter().zip(b).any(|(&x, &y)| x != y && func.as_const(x).and(func.as_const(y)).is_some())
    };
    let are_distinct = elements.iter().enumerate().all(|(place, a)| elements.iter().take(place).all(|b| differ(a, b)));
    // A store that the source would not have made must not race with another iteration of a fork.
    let mut forks =
        func.ancestors(span[0]).filter(|&outer| func[outer].op.is_parallel() && !func.is_defined_in(array, outer));
    let is_exclusive = forks.all(|fork| {
        let all: Vec<Access> = all_accesses(func, &[fork]).filter(|access| access.array == array).collect();
        let is_shared_by_all = |axis: usize, index: &ValueId| all.iter().all(|at| at.indices.get(axis) == Some(index));
        func[func.body_of(fork)].params.iter().all(|&own| {
            let mut indices = elements[0].iter().enumerate();
            indices.any(|(axis, index)| is_offset_of(func, *index, own) && is_shared_by_all(axis, index))
        })
    });
    // An array that is neither filled nor read here may be unwritten so far.
    let is_filled =
        || all_accesses(func, &func[func.body].insts).any(|at| at.array == array && func[at.inst].op == Op::Fill);
    if !are_distinct || !is_exclusive || !is_read && !is_filled() {
        return None;
    }
    let mut ranges = Ranges::at(func, span[0]);
    elements.iter().all(|indices| ranges.covers(func, array, indices)).then(|| elements.into_iter().collect())
}

fn promote(func: &mut Function, span: &[InstId], array: ValueId, elements: Vec<Values>) {
    let users: Vec<InstId> = all_accesses(func, span).filter(|at| at.array == array).map(|at| at.inst).collect();
    let slots: Values = func.insert_before(span[0], |b| {
        let slot = |indices: &Values| {
            let (slot, first) = (b.array("element", Storage::Local, b.func.ty(array), &[]), b.load(array, indices));
            b.store(slot, &[], first);
            slot
        };
        elements.iter().map(slot).collect()
    });
    for user in users {
        let indices: Values = func[user].args.drain(1..=elements[0].len()).collect();
        func[user].args[0] = slots[elements.iter().position(|element| *element == indices).expect("it was listed")];
    }
    let end = span[span.len() - 1];
    func.replace(end, |b| {
        b.push(end);
        for (indices, slot) in elements.iter().zip(slots) {
            let last = b.load(slot, &[]);
            b.store(array, indices, last);
        }
        b.func[end].results.clone()
    });
}
