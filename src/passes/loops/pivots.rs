//! Splits a loop at the one round that writes what all the others read, as row `k` is in a step of elimination.

use crate::analysis::affine::Affine;
use crate::analysis::dependence::conflicts;
use crate::analysis::effects::accesses;
use crate::analysis::ranges::{Linear, Ranges};
use crate::ir::*;
use crate::passes::forks::forkify::{Allowed, prove};
use crate::passes::{Outcome, refusal};

/// Gives the loops before and after that round. It is refused unless their rounds are then independent.
pub fn split_at_pivot(func: &mut Function, inst: InstId) -> Outcome<[InstId; 2]> {
    let frees = |pivot: &Affine| {
        let mut trial = func.clone();
        split(&mut trial, inst, pivot).into_iter().all(|part| prove(&trial, part, Allowed::default()).is_ok())
    };
    let pivot = find_pivot(func, inst).filter(frees);
    let pivot = pivot.ok_or_else(|| refusal(func, inst, "its rounds do not all depend on just one of them"))?;
    Ok(split(func, inst, &pivot))
}

/// The round that stores to what another access reaches in every round, if it is sure to be one of the loop's.
fn find_pivot(func: &Function, inst: InstId) -> Option<Affine> {
    let index = func.is_counted(inst).then(|| func[func.body_of(inst)].params[0])?;
    let conflict = *conflicts(func, inst, index).first()?;
    let [write, other] = [conflict.write, conflict.other].map(|access| accesses(func, access)[0].indices);
    let mut ranges = Ranges::at(func, inst);
    let (count, mark) = (ranges.sum(func, func[inst].args[0]), ranges.enter(func, func.body_of(inst)));
    let pairs = write.iter().zip(other).filter(|&(_, &fixed)| !func.is_defined_in(fixed, inst));
    let round = |(&moving, &fixed): (&ValueId, &ValueId)| {
        let start = &ranges.sum(func, moving) - &ranges.sum(func, index);
        start.as_const().map(|start| (fixed, start))
    };
    let rounds: Vec<(ValueId, i128)> = pairs.filter_map(round).collect();
    ranges.leave(mark);
    rounds.into_iter().find_map(|(fixed, start)| {
        let round: Linear = ranges.sum(func, fixed) + -start;
        let exists = ranges.solver.proves(&round) && ranges.solver.proves(&(&count - &round + -1));
        exists.then_some(Affine { terms: vec![(fixed, 1)], constant: (-start).try_into().ok()? })
    })
}

fn split(func: &mut Function, inst: InstId, pivot: &Affine) -> [InstId; 2] {
    let (args, body, mut parts) = (func[inst].args.clone(), func.body_of(inst), [inst; 2]);
    func.replace(inst, |b| {
        let round = |b: &mut Builder, index: ValueId, carried: &[ValueId]| -> Values {
            b.splice(body, &[&[index], carried].concat(), &mut ValueMap::default())[1..].into()
        };
        let pivot = pivot.append(b, &ValueMap::default());
        let before = b.for_loop(pivot, &args[1..], round);
        parts[0] = b.last();
        let (carried, next) = (round(b, pivot, &before), b.binary_const(Binary::Add, pivot, 1));
        let rest = b.sub(args[0], next);
        let after = b.for_loop(rest, &carried, |b, step, carried| {
            let index = b.add(next, step);
            round(b, index, carried)
        });
        parts[1] = b.last();
        after
    });
    parts
}
