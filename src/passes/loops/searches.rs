//! Makes counted loops of one that ends early, where its rounds can run past the end without harm.
//!
//! A first loop finds the first round that would stop, as the least index. The rounds before it then run as a counted
//! loop, and that round runs last. This pays where the first loop becomes a fork.

use crate::analysis::ranges::Ranges;
use crate::analysis::slice::{Kept, Slice};
use crate::ir::*;
use crate::passes::{Outcome, refusal};

/// What decides whether the loop goes on, if that cannot fail or hang and is independent of other rounds.
pub fn exit_test(func: &Function, inst: InstId) -> Option<Kept> {
    let body = (func[inst].op == Op::For && !func.is_counted(inst)).then(|| func.body_of(inst))?;
    let mut slice = Slice::new(func, body);
    slice.add_value(func[body].yields[0]);
    slice.add_guards();
    let is_harmless = slice.insts().all(|inner| !matches!(func[inner].op, Op::Check(_) | Op::While | Op::Call(_)));
    let is_alone = !func[body].params[1..].iter().any(|&param| slice.has_value(param))
        && slice.reads_of_written().next().is_none();
    // The search may run all rounds where the loop would run few, so they must not outnumber the elements that it reads.
    let mut ranges = Ranges::at(func, inst);
    let loads = slice.insts().filter(|&inner| func[inner].op == Op::Load);
    let is_bounded = loads
        .flat_map(|load| func.shape(func[load].args[0]))
        .any(|&length| ranges.ordered(func, func[inst].args[0], length, 0));
    (is_harmless && is_alone && is_bounded).then(|| slice.finish())
}

/// Gives the two counted loops.
pub fn split_search(func: &mut Function, inst: InstId) -> Outcome<[InstId; 2]> {
    let test =
        exit_test(func, inst).ok_or_else(|| refusal(func, inst, "where it ends depends on its earlier rounds"))?;
    let (body, args, mut loops) = (func.body_of(inst), func[inst].args.clone(), [inst; 2]);
    let again = func[body].yields[0];
    func.replace(inst, |b| {
        let (count, none) = (args[0], b.i32(i32::MAX));
        let first = b.for_loop(count, &[none], |b, index, so_far| {
            let mut map = ValueMap::default();
            test.splice(b, body, &[&[index], &args[1..]].concat(), &mut map);
            let bid = b.select(map.get(again), none, index);
            [b.min(so_far[0], bid)][..].into()
        })[0];
        loops[0] = b.last();
        let round = |b: &mut Builder, index: ValueId, carried: &[ValueId], goes_on: bool| {
            b.splice_knowing(body, &[&[index], carried].concat(), again, goes_on)[1..].into()
        };
        let whole = b.min(first, count);
        b.for_loop(whole, &args[1..], |b, index, carried| round(b, index, carried, true));
        loops[1] = b.last();
        let before = drop_unchanged(b.func, loops[1]);
        let stops = b.lt(first, count);
        b.if_else(stops, |b| round(b, first, &before, false), |_| before.clone())
    });
    Ok(loops)
}

/// Stops carrying what only the last round changed, which is no reduction. Gives what stands for each result.
fn drop_unchanged(func: &mut Function, inst: InstId) -> Values {
    let taken = |value: &ValueId| {
        let [test, then, otherwise] = func.choice(*value)?;
        Some(if func.as_int(test)? != 0 { then } else { otherwise })
    };
    let (carried, mut first_values) = (func.all_carried(inst), ValueMap::default());
    let changes = |value: &Carried| std::iter::successors(Some(value.next), taken).all(|next| next != value.param);
    let keep: Vec<bool> = carried.iter().map(changes).collect();
    for (value, _) in carried.iter().zip(&keep).filter(|(_, changes)| !**changes) {
        first_values.set_all(&[value.param, value.result], &[value.initial; 2]);
    }
    func.retain_results(inst, &keep);
    func.substitute(&[inst], &first_values);
    carried.iter().map(|value| first_values.get(value.result)).collect()
}
