//! Computes again what a loop only hands to its next rounds, as in `out[i] = a[i] - last; last = a[i]`.

use crate::analysis::dependence::conflicts;
use crate::analysis::reduction::reduction;
use crate::analysis::slice::Slice;
use crate::ir::*;

const MAX_CARRIED: usize = 16;
/// The most instructions that are repeated for one value.
const MAX_REPEATED: usize = 48;

/// Removes one such value, if the loop is free to be a fork once all are gone.
pub fn recompute_lagging(func: &mut Function, inst: InstId) -> Option<()> {
    let lagging = first_lagging(func, inst)?;
    let (body, slice) = (func.body_of(inst), repeatable(func, inst, &lagging)?.finish());
    let entering = func.insert_before(inst, |b| {
        b.region(&[Scalar::I32], |b, round| {
            let recompute = |b: &mut Builder| {
                let (mut args, mut map) = (b.func[inst].args.clone(), ValueMap::default());
                args[0] = b.binary_const(Binary::Sub, round[0], 1);
                slice.splice(b, body, &args, &mut map);
                [map.get(lagging.next)][..].into()
            };
            let is_first = b.compare_const(Compare::Le, round[0], 0);
            b.if_else(is_first, |_| [lagging.initial][..].into(), recompute)
        })
    });
    let at = |b: &mut Builder, round: ValueId| b.splice(entering, &[round], &mut ValueMap::default())[0];
    let (index, mut map) = (func[body].params[0], ValueMap::default());
    map.set(lagging.param, func.insert_before(*func[body].insts.first()?, |b| at(b, index)));
    func.substitute(&[inst], &map);
    func.replace(inst, |b| {
        let old = b.func[inst].results.clone();
        let kept: Vec<bool> = old.iter().map(|&result| result != lagging.result).collect();
        b.func.retain_results(inst, &kept);
        b.push(inst);
        old.iter().zip(kept).map(|(&result, kept)| if kept { result } else { at(b, b.func[inst].args[0]) }).collect()
    });
    Some(())
}

/// A value that needs no other, if each one that is not a total needs only such values.
fn first_lagging(func: &Function, inst: InstId) -> Option<Carried> {
    (func.is_counted(inst) && func[inst].results.len() <= MAX_CARRIED).then_some(())?;
    let (all, mut freed) = (func.all_carried(inst), Vec::<Carried>::new());
    let mut left = all.clone();
    left.retain(|value| reduction(func, value.param, value.next).is_none());
    while !left.is_empty() {
        let is_freed = |other: &Carried| freed.iter().any(|done| done.param == other.param);
        let is_ready = |value: &Carried| {
            repeatable(func, inst, value)
                .is_some_and(|slice| all.iter().all(|other| is_freed(other) || !slice.has_value(other.param)))
        };
        let ready = left.iter().position(is_ready)?;
        freed.push(left.swap_remove(ready));
    }
    freed.into_iter().next().filter(|_| conflicts(func, inst, func[func.body_of(inst)].params[0]).is_empty())
}

/// What computes the next value, if that is little and reads nothing that the loop writes.
fn repeatable<'f>(func: &'f Function, inst: InstId, value: &Carried) -> Option<Slice<'f>> {
    let mut slice = Slice::new(func, func.body_of(inst));
    slice.add_value(value.next);
    slice.add_guards();
    let is_simple = |part: InstId| func[part].op.is_pure() || matches!(func[part].op, Op::Load | Op::If | Op::Check(_));
    let is_cheap = slice.insts().all(is_simple) && slice.insts().count() <= MAX_REPEATED;
    (is_cheap && slice.reads_of_written().next().is_none()).then_some(slice)
}
