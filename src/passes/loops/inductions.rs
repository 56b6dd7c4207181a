//! Finds the counters in loops: `while i < n { …; i += 1 }` becomes a `For`, and a value that a counted loop raises by a
//! fixed step becomes a function of its index.

use super::lags::recompute_lagging;
use super::untile::untile;
use crate::analysis::nests::innermost_first;
use crate::analysis::ranges::Ranges;
use crate::ir::*;
use crate::passes::scalar::clean_up;
use crate::passes::scalar::hoist::hoist_invariants;

pub fn find_counters(func: &mut Function) -> bool {
    let mut changed = false;
    loop {
        let mut found = false;
        for inst in innermost_first(func, &func[func.body].insts) {
            found |= func[inst].op == Op::While && count_while(func, inst).is_some() || close_steps(func, inst);
            found |= recompute_lagging(func, inst).is_some();
        }
        // Outermost first, since the loops within a tile stand inside those over all the tiles.
        found = found || func.walk(func.body).collect::<Vec<_>>().into_iter().any(|inst| untile(func, inst).is_some());
        if !found {
            return changed;
        }
        // What an inner loop adds in all may now be a fixed step of the outer one.
        clean_up(func);
        hoist_invariants(func);
        changed = true;
    }
}

/// What is added to `base` to give `value`.
fn step_of(func: &Function, value: ValueId, base: ValueId) -> Option<ValueId> {
    let (Op::Binary(Binary::Add), &[a, b]) = func.def_op(value)? else { return None };
    if a == base { Some(b) } else { (b == base).then_some(a) }
}

fn count_while(func: &mut Function, inst: InstId) -> Option<()> {
    let body = func.body_of(inst);
    let test = func[body].yields[0];
    let (&Op::Compare(op @ (Compare::Lt | Compare::Le)), &[low, high]) = func.def_op(test)? else { return None };
    let counter = func.all_carried(inst).into_iter().find(|carried| carried.param == low || carried.param == high)?;
    let [_, raised, _] = func.choice(counter.next).filter(|choice| choice[0] == test)?;
    let step = func.as_int(step_of(func, raised, counter.param)?)?;
    let (limit, rises) = if counter.param == low { (high, true) } else { (low, false) };
    if func.ty(limit) != Scalar::I32 || func.is_defined_in(limit, inst) || step == 0 || (step > 0) != rises {
        return None;
    }
    let (from, to) = if rises { (counter.initial, limit) } else { (limit, counter.initial) };
    let inclusive = i128::from(op == Compare::Le);
    let mut ranges = Ranges::at(func, inst);
    let span = &ranges.sum(func, to) - &ranges.sum(func, from) + inclusive;
    let (overshoot, (least, most)) = (step.abs() - 1 + inclusive, Scalar::I32.int_range());
    let stops = if rises {
        ranges.at_most(func, limit, most - overshoot)
    } else {
        ranges.at_least(func, limit, least + overshoot)
    };
    if !stops || step == least || !ranges.solver.proves(&(-&span + most)) || !ranges.solver.proves(&(span + -least)) {
        return None;
    }
    func.replace(inst, |b| {
        let (span, stride) = (b.sub(to, from), b.i32(step.abs() as i32));
        let span = b.binary_const(Binary::Add, span, inclusive);
        let count = if step.abs() == 1 { span } else { b.div_ceil(span, stride) };
        let round =
            |b: &mut Builder, carried: &[ValueId], goes_on| b.splice_knowing(body, carried, test, goes_on)[1..].into();
        let last = b.for_loop(count, &b.func[inst].args.clone(), |b, _, carried| round(b, carried, true));
        round(b, &last, false)
    });
    Some(())
}

fn close_steps(func: &mut Function, inst: InstId) -> bool {
    if !func.is_counted(inst) {
        return false;
    }
    let step = |carried: &Carried| {
        step_of(func, carried.next, carried.param)
            .filter(|&step| func.ty(step).is_int() && !func.is_defined_in(step, inst))
    };
    let (carried, body) = (func.all_carried(inst), func.body_of(inst));
    let steps: Vec<Option<ValueId>> = carried.iter().map(step).collect();
    if steps.iter().all(Option::is_none) {
        return false;
    }
    let after = |b: &mut Builder, rounds: ValueId, carried: &Carried, step: ValueId| {
        let rounds = b.cast(rounds, b.func.ty(step));
        b.mul_add(rounds, step, carried.initial)
    };
    let (index, mut map) = (func[body].params[0], ValueMap::default());
    func.insert_before(func[body].insts[0], |b| {
        for (carried, step) in carried.iter().zip(&steps) {
            step.iter().for_each(|&step| map.set(carried.param, after(b, index, carried, step)));
        }
    });
    func.substitute(&[inst], &map);
    func.replace(inst, |b| {
        b.func.retain_results(inst, &steps.iter().map(Option::is_none).collect::<Vec<_>>());
        b.push(inst);
        let rounds = b.binary_const(Binary::Max, b.func[inst].args[0], 0);
        carried
            .iter()
            .zip(&steps)
            .map(|(carried, step)| step.map_or(carried.result, |step| after(b, rounds, carried, step)))
            .collect()
    });
    true
}
