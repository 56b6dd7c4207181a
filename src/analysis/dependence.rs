//! Whether two rounds of a loop may touch one element.
//!
//! Two accesses are apart if along some axis they never overlap, or if both advance by one stride a round and what else
//! their indices hold spans less than that stride. So are those to the two colours of a chequerboard.

use super::effects::{Access, Mode, accesses, written_by};
use super::ranges::{Atom, AtomId, Linear, Ranges, Solver, implied_tests};
use crate::ir::*;

/// Two accesses, of which the first writes, that may touch one element in different rounds.
#[derive(Clone, Copy, Debug)]
pub struct Conflict {
    pub array: ValueId,
    pub write: InstId,
    pub other: InstId,
}

/// Symbolic bounds, both included, in terms that do not change within the loop.
type Bounds = Option<(Linear, Linear)>;

/// An index as `stride * round + rest`.
struct Axis {
    stride: Linear,
    rest: Bounds,
    whole: Bounds,
}

struct Footprint<'f> {
    access: Access<'f>,
    axes: Vec<Axis>,
    colour: Option<Colour>,
}

/// The sum of an access's indices, modulo 2, as terms that do not change within the loop.
struct Colour {
    /// A test of another sum's parity that holds where the access runs. That sum is subtracted.
    guard: Option<(ValueId, bool)>,
    sum: Linear,
}

/// One conflict for each array that has any between different values of `index`, over a whole run of `scope`.
///
/// `index` belongs to `scope`, or to a loop in it that holds all the accesses.
pub fn conflicts(func: &Function, scope: InstId, index: ValueId) -> Vec<Conflict> {
    let written = written_by(func, scope);
    if written.is_empty() {
        return Vec::new();
    }
    let mut ranges = Ranges::at(func, scope);
    ranges.enter(func, func.body_of(scope));
    let mut footprints: FastMap<ValueId, Vec<Footprint>> = FastMap::default();
    ranges.walk(func, func.body_of(scope), &mut |ranges, inst| {
        for access in accesses(func, inst).into_iter().filter(|access| written.contains(&access.array)) {
            let axes = access.indices.iter().map(|&at| axis(func, ranges, scope, index, at)).collect();
            let colour = colour(func, ranges, scope, &access);
            footprints.entry(access.array).or_default().push(Footprint { access, axes, colour });
        }
    });
    let conflict = |(&array, all): (&ValueId, &Vec<Footprint>)| {
        let writes = all.iter().filter(|footprint| footprint.access.mode.writes());
        let (write, other) = writes.flat_map(|write| all.iter().map(move |other| (write, other))).find(|(a, b)| {
            !a.axes.iter().zip(&b.axes).any(|(a, b)| are_apart(&mut ranges.solver, a, b))
                && !a.colour.as_ref().zip(b.colour.as_ref()).is_some_and(|(a, b)| {
                    a.guard == b.guard && a.sum.terms == b.sum.terms && (a.sum.constant - b.sum.constant) % 2 != 0
                })
                && !share_distinct_index(func, scope, index, &a.access, &b.access)
        })?;
        Some(Conflict { array, write: write.access.inst, other: other.access.inst })
    };
    footprints.iter().filter_map(conflict).collect()
}

fn axis(func: &Function, ranges: &mut Ranges, scope: InstId, index: ValueId, at: ValueId) -> Axis {
    let sum = ranges.sum(func, at);
    let stays = |solver: &Solver, atom: AtomId| is_invariant(func, solver, scope, atom);
    let (mut stride, mut rest) = (Linear::default(), sum.clone());
    for &(atom, coefficient) in &sum.terms {
        let is_index = |atom: AtomId| *ranges.solver.atom(atom) == Atom::Value(index);
        let factor = match *ranges.solver.atom(atom) {
            _ if is_index(atom) => Linear::constant(1),
            Atom::Product(a, b) if is_index(b) && stays(&ranges.solver, a) => Linear::atom(a),
            Atom::Product(a, b) if is_index(a) && stays(&ranges.solver, b) => Linear::atom(b),
            _ => continue,
        };
        (stride, rest) = (stride.plus_scaled(coefficient, &factor), rest.without(atom));
    }
    let mut bounds = |sum: &Linear| ranges.solver.bound(sum, true, &stays).zip(ranges.solver.bound(sum, false, &stays));
    Axis { stride, rest: bounds(&rest), whole: bounds(&sum) }
}

fn colour(func: &Function, ranges: &mut Ranges, scope: InstId, access: &Access) -> Option<Colour> {
    (access.indices.len() == func.shape(access.array).len()).then_some(())?;
    let guard = guards(func, scope, access.inst)
        .find_map(|(test, truth)| Some(((test, truth), tested_parity(func, scope, test, truth)?)));
    let mut sum = Linear::default();
    for value in access.indices.iter().copied().chain(guard.map(|guard| guard.1)) {
        sum = Some(&sum + &ranges.sum(func, value)).filter(Linear::is_tame)?;
    }
    sum.terms.retain(|term| term.1 % 2 != 0);
    sum.terms.iter_mut().for_each(|term| term.1 = 1);
    let stays = sum.terms.iter().all(|term| is_invariant(func, &ranges.solver, scope, term.0));
    stays.then_some(Colour { guard: guard.map(|guard| guard.0), sum })
}

/// The tests within a loop that have these outcomes where an instruction runs, the innermost first.
fn guards(func: &Function, scope: InstId, inst: InstId) -> impl Iterator<Item = (ValueId, bool)> {
    std::iter::once(inst).chain(func.ancestors(inst)).take_while(move |&inst| inst != scope).flat_map(|inst| {
        let branch = func[func[inst].parent].owner.filter(|&owner| func[owner].op == Op::If);
        let tests =
            |branch: InstId| implied_tests(func, func[branch].args[0], func[inst].parent == func[branch].regions[0]);
        branch.map(tests).unwrap_or_default()
    })
}

/// The value that is the same in all rounds in which this test has this outcome.
fn equality(func: &Function, scope: InstId, test: ValueId, truth: bool) -> Option<ValueId> {
    let (&Op::Compare(op), &[a, b]) = func.def_op(test)? else { return None };
    (op == if truth { Compare::Eq } else { Compare::Ne }).then_some(())?;
    [(a, b), (b, a)].into_iter().find(|&(_, wanted)| !func.is_defined_in(wanted, scope)).map(|(value, _)| value)
}

/// Likewise, the value whose parity is the same.
fn tested_parity(func: &Function, scope: InstId, test: ValueId, truth: bool) -> Option<ValueId> {
    let (&Op::Binary(op), &[value, by]) = func.def_op(equality(func, scope, test, truth)?)? else { return None };
    matches!((op, func.as_int(by)), (Binary::Rem, Some(2)) | (Binary::And, Some(1))).then_some(value)
}

fn is_invariant(func: &Function, solver: &Solver, scope: InstId, atom: AtomId) -> bool {
    let all = |sum: &Linear| sum.terms.iter().all(|term| is_invariant(func, solver, scope, term.0));
    match solver.atom(atom) {
        Atom::Value(value) | Atom::Cases(value, _) => !func.is_defined_in(*value, scope),
        Atom::Quotient(dividend, _) => all(dividend),
        Atom::Product(a, b) => all(&Linear::atom(*a)) && all(&Linear::atom(*b)),
        Atom::Min(arms) | Atom::Max(arms) => arms.iter().all(all),
    }
}

fn are_apart(solver: &mut Solver, a: &Axis, b: &Axis) -> bool {
    if let (true, Some((a_low, a_high)), Some((b_low, b_high))) = (a.stride == b.stride, &a.rest, &b.rest)
        && a.stride.as_const() != Some(0)
    {
        let spans = [a_high - b_low, b_high - a_low];
        if [a.stride.clone(), -&a.stride]
            .iter()
            .any(|stride| spans.iter().all(|span| solver.proves(&(stride - span + -1))))
        {
            return true;
        }
        // Strided accesses that fall between each other, as `2 * i` and `2 * i + 3` do.
        if let (Some(stride), Some(gap), true) =
            (a.stride.as_const(), spans[0].as_const(), a_low == a_high && b_low == b_high)
            && gap % stride != 0
        {
            return true;
        }
    }
    let (Some((a_low, a_high)), Some((b_low, b_high))) = (&a.whole, &b.whole) else { return false };
    // Fixed indices whose difference cannot be zero, as that of `t % 2` and `(t + 1) % 2` is odd.
    let gap = b_low - a_low;
    if a_low == a_high
        && b_low == b_high
        && !gap.terms.is_empty()
        && gap.constant % i128::from(gap.common_factor()) != 0
    {
        return true;
    }
    solver.proves(&(b_low - a_high + -1)) || solver.proves(&(a_low - b_high + -1))
}

/// Whether along some axis both have the same index, and that differs in every round even if it wraps.
fn share_distinct_index(func: &Function, scope: InstId, index: ValueId, a: &Access, b: &Access) -> bool {
    let is_distinct = |mut value: ValueId| loop {
        let fixed = |operand: ValueId| !func.is_defined_in(operand, scope);
        value = match func.def_op(value) {
            Some((Op::Binary(Binary::Add | Binary::Sub | Binary::Xor), &[x, y])) if fixed(x) || fixed(y) => {
                if fixed(x) { y } else { x }
            }
            Some((Op::Binary(Binary::Div | Binary::Shr), &[x, _])) if keeps_one_in_each(func, scope, value, [a, b]) => {
                x
            }
            Some((Op::Cast, &[x])) if func.ty(x).is_int() && func.ty(x).bits().min(func.ty(value).bits()) >= 32 => x,
            _ => {
                break value == index
                    || a.mode == Mode::Write && a.inst == b.inst && is_cursor(func, scope, index, value, a.inst);
            }
        };
    };
    a.indices.iter().zip(b.indices).any(|(&x, &y)| x == y && is_distinct(x))
}

/// Whether both accesses run only where what a quotient leaves has one value, so that it is as distinct as its dividend.
fn keeps_one_in_each(func: &Function, scope: InstId, quotient: ValueId, accesses: [&Access; 2]) -> bool {
    let Some((Op::Binary(op), &[dividend, by])) = func.def_op(quotient) else { return false };
    let is_left = |value: ValueId| match (op, func.as_int(by), func.def_op(value)) {
        (Binary::Div, Some(1..), Some((Op::Binary(Binary::Rem), args))) => *args == [dividend, by],
        (Binary::Shr, Some(bits @ 0..=6), Some((Op::Binary(Binary::And), &[of, mask]))) => {
            of == dividend && func.as_int(mask) == Some((1 << bits) - 1)
        }
        _ => false,
    };
    let fixes_it = |&(test, truth): &(ValueId, bool)| equality(func, scope, test, truth).is_some_and(is_left);
    let [ours, theirs] = accesses.map(|access| guards(func, scope, access.inst).filter(fixes_it).collect::<Vec<_>>());
    ours.iter().any(|guard| theirs.contains(guard))
}

/// Whether `value` is a counter that never falls and that rises in each round in which `store` runs, as in compaction.
fn is_cursor(func: &Function, scope: InstId, index: ValueId, value: ValueId, store: InstId) -> bool {
    let carrier = |inst: InstId, wanted: &dyn Fn(&Carried) -> bool| {
        (func[inst].op == Op::For).then(|| func.all_carried(inst).into_iter().find(wanted)).flatten()
    };
    let mut truths = Vec::new();
    let (mut inner, mut counter): (InstId, Option<Carried>) = (store, None);
    for outer in func.ancestors(store) {
        counter = match counter {
            None if func[outer].op == Op::If => {
                truths.extend(implied_tests(func, func[outer].args[0], func[inner].parent == func[outer].regions[0]));
                None
            }
            None => {
                let Some(own) = carrier(outer, &|carried| carried.param == value) else { return false };
                let rise = |truths: &[(ValueId, bool)]| rise(func, own.next, own.param, truths, 8);
                if rise(&truths) != Some((1, 1)) || !matches!(rise(&[]), Some((0.., ..=1))) {
                    return false;
                }
                Some(own)
            }
            Some(Carried { initial, result, .. }) => {
                let passed_on = carrier(outer, &|carried| carried.param == initial && carried.next == result);
                let Some(own) = passed_on else { return false };
                Some(own)
            }
        };
        if outer == scope {
            return counter.is_some() && func[func.body_of(scope)].params[0] == index;
        }
        inner = outer;
    }
    false
}

/// The least and the most by which `value` exceeds `base`, where these tests have these outcomes.
fn rise(
    func: &Function,
    value: ValueId,
    base: ValueId,
    truths: &[(ValueId, bool)],
    depth: u32,
) -> Option<(i128, i128)> {
    let known = |test| truths.iter().find(|truth| truth.0 == test).map(|truth| truth.1);
    let deeper = |value| rise(func, value, base, truths, depth.checked_sub(1)?);
    if value == base {
        return Some((0, 0));
    }
    if let Some([test, a, b]) = func.choice(value) {
        let either = || deeper(a).zip(deeper(b)).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1)));
        return known(test).map_or_else(either, |truth| deeper(if truth { a } else { b }));
    }
    let (Op::Binary(Binary::Add), &[a, b]) = func.def_op(value)? else { return None };
    let (before, step) = deeper(a).map(|before| (before, b)).or_else(|| Some((deeper(b)?, a)))?;
    let step = match func.def_op(step) {
        Some((Op::Cast, &[test])) if func.ty(test) == Scalar::Bool => {
            known(test).map_or((0, 1), |x| (x.into(), x.into()))
        }
        _ => func.as_int(step).map(|step| (step, step))?,
    };
    Some((before.0 + step.0, before.1 + step.1))
}
