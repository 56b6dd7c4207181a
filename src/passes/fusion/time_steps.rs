//! Unrolls a counted loop by a factor, so that the forks of several rounds stand side by side and can be fused.

use crate::analysis::nests::sole_inner_loop;
use crate::ir::*;
use crate::passes::forks::reshape::unflatten;
use crate::passes::forks::version::saturating_product;
use crate::passes::scalar::unroll::check_copies;
use crate::passes::{Outcome, refusal};

/// Gives the unrolled loop. Another after it runs the rounds that are left over.
pub fn unroll_by(func: &mut Function, inst: InstId, factor: i32) -> Outcome<InstId> {
    if !func.is_counted(inst) {
        return Err(refusal(func, inst, "it is not a sequential loop that runs all its rounds"));
    }
    let (body, args) = (func.body_of(inst), func[inst].args.clone());
    check_copies(func, inst, factor as usize)?;
    let mut unrolled = inst;
    func.replace(inst, |b| {
        let count = b.binary_const(Binary::Max, args[0], 0);
        let (whole, left) = (b.binary_const(Binary::Div, count, factor), b.binary_const(Binary::Rem, count, factor));
        let round = |b: &mut Builder, first: ValueId, offset: ValueId, carried: &[ValueId]| -> Values {
            let index = b.add(first, offset);
            b.splice(body, &[&[index], carried].concat(), &mut ValueMap::default())[1..].into()
        };
        let so_far = b.for_loop(whole, &args[1..], |b, index, carried| {
            let first = b.binary_const(Binary::Mul, index, factor);
            (0..factor).fold(carried.into(), |carried: Values, offset| {
                let offset = b.i32(offset);
                round(b, first, offset, &carried)
            })
        });
        unrolled = b.last();
        let done = b.binary_const(Binary::Mul, whole, factor);
        b.for_loop(left, &so_far, |b, index, carried| round(b, done, index, carried))
    });
    Ok(unrolled)
}

/// The loop that a counted loop only repeats, if neither carries a value.
pub fn repeated_loop(func: &Function, outer: InstId) -> Option<InstId> {
    let is_plain = |&inst: &InstId| func.is_counted(inst) && func[inst].results.is_empty();
    Some(outer).filter(is_plain).and_then(|outer| sole_inner_loop(func, outer)).filter(is_plain)
}

/// Makes one loop of two that are directly nested, so that it has more rounds to unroll.
pub fn collapse(func: &mut Function, outer: InstId) -> Outcome<InstId> {
    let inner =
        repeated_loop(func, outer).ok_or_else(|| refusal(func, outer, "it does more than repeat one counted loop"))?;
    let (counts, mut collapsed) = ([outer, inner].map(|inst| func[inst].args[0]), outer);
    func.replace(outer, |b| {
        let rounds = saturating_product(b, &counts);
        let fits = b.compare_const(Compare::Lt, rounds, i32::MAX);
        b.effect(Op::Check(Check::Assert("a nest of steps may have at most 2147483646 rounds".into())), &[fits]);
        b.for_loop(rounds, &[], |b, round, _| {
            let indices = unflatten(b, round, &counts);
            b.adopt(b.func.body_of(outer), &indices[..1]);
            b.func.remove(inner);
            b.adopt(b.func.body_of(inner), &indices[1..]);
            Values::new()
        });
        collapsed = b.last();
        Values::new()
    });
    Ok(collapsed)
}
