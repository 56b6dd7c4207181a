//! Runs a nest in which each element needs its neighbours above and to the left a diagonal at a time.

use crate::analysis::affine::Affine;
use crate::analysis::effects::{all_accesses, written_by};
use crate::analysis::nests::sole_inner_loop;
use crate::analysis::ranges::Ranges;
use crate::ir::*;
use crate::passes::forks::version::duplicate;
use crate::passes::{Outcome, refusal};

/// How many columns each row may have to lag behind the one above.
const MAX_LAG: i32 = 4;
/// Keeps the number of diagonals from wrapping.
const MAX_SIDE: i32 = 1 << 28;

/// Gives the nest a version for when both loops have at least so many rounds, and gives the fork over a diagonal.
pub fn skew(func: &mut Function, outer: InstId, least: i32) -> Outcome<InstId> {
    let (inner, lag) = find_wavefront(func, outer).ok_or_else(|| {
        refusal(func, outer, "it is not a pair of loops whose rounds need only others at fixed distances")
    })?;
    let [rows, columns] = [outer, inner].map(|inst| func[inst].args[0]);
    let copy = duplicate(func, outer, |b| {
        let (least, shorter, longer) = (b.i32(least), b.min(rows, columns), b.max(rows, columns));
        let (is_wide, fits) = (b.le(least, shorter), b.compare_const(Compare::Le, longer, MAX_SIDE));
        b.and(is_wide, fits)
    });
    let (body, mut fork) = (func.body_of(copy), copy);
    let inner = func[body].insts.pop().expect("it ends with a loop");
    func.replace(copy, |b| {
        let (lag, last_row, last_column) =
            (b.i32(lag), b.binary_const(Binary::Sub, rows, 1), b.binary_const(Binary::Sub, columns, 1));
        let diagonals = b.mul_add(last_row, lag, columns);
        b.for_loop(diagonals, &[], |b, diagonal, _| {
            let past = b.sub(diagonal, last_column);
            let past = b.binary_const(Binary::Max, past, 0);
            let (first, reached) = (b.div_ceil(past, lag), b.div(diagonal, lag));
            let last = b.min(reached, last_row);
            let span = b.sub(last, first);
            let count = b.binary_const(Binary::Add, span, 1);
            b.fork(Fork::default(), &[count], &[], |b, at| {
                let (row, mut map) = (b.add(first, at[0]), ValueMap::default());
                let behind = b.mul(row, lag);
                let column = b.sub(diagonal, behind);
                b.splice(body, &[row], &mut map);
                b.splice(b.func.body_of(inner), &[column], &mut map);
                Values::new()
            });
            fork = b.last();
            Values::new()
        })
    });
    Ok(fork)
}

/// The inner loop, and the least lag that puts every dependence between two diagonals.
pub fn find_wavefront(func: &Function, outer: InstId) -> Option<(InstId, i32)> {
    let is_plain = |&inst: &InstId| func.is_counted(inst) && func[inst].results.is_empty();
    let inner = Some(outer).filter(is_plain).and_then(|_| sole_inner_loop(func, outer)).filter(is_plain)?;
    (!func.holds(inner, |op| op.is_loop() && *op != Op::For)).then_some(())?;
    let indices = [outer, inner].map(|inst| func[func.body_of(inst)].params[0]);
    let mut distances = FastSet::default();
    for array in written_by(func, outer) {
        let offsets = offsets(func, outer, indices, array)?;
        for (written, _) in offsets.iter().filter(|(_, writes)| *writes) {
            let distance = |(other, _): &([i64; 2], bool)| [0, 1].map(|axis| written[axis] - other[axis]);
            distances.extend(offsets.iter().map(distance).map(|[down, across]| [down, across].max([-down, -across])));
        }
    }
    // Otherwise the rounds of one of the loops are independent as they stand.
    (distances.iter().any(|&[down, across]| down == 0 && across > 0) && distances.iter().any(|&[down, _]| down > 0))
        .then_some(())?;
    let suffices = |&lag: &i32| distances.iter().all(|&[down, across]| down == 0 || down * i64::from(lag) + across > 0);
    Some((inner, (1..=MAX_LAG).find(suffices)?))
}

/// For each access to an array, how many rounds of each loop ahead its element lies, and whether it writes.
fn offsets(func: &Function, outer: InstId, indices: [ValueId; 2], array: ValueId) -> Option<FastSet<([i64; 2], bool)>> {
    let accesses: Vec<_> = all_accesses(func, &[outer]).filter(|access| access.array == array).collect();
    let (mut patterns, mut offsets) = ([None, None], FastSet::default());
    for access in accesses {
        let mut ranges = Ranges::at(func, access.inst);
        let affine = |&index: &ValueId| {
            let sum = ranges.sum(func, index);
            Affine::of(func, &mut ranges, &sum, outer, &indices)
        };
        let (axes, mut offset): (Vec<Option<Affine>>, _) = (access.indices.iter().map(affine).collect(), [0; 2]);
        for (level, pattern) in patterns.iter_mut().enumerate() {
            let follows = |sum: &Affine| sum.factor(indices[level]).abs() == 1 && sum.factor(indices[1 - level]) == 0;
            let (axis, sum) = axes
                .iter()
                .enumerate()
                .find_map(|(axis, sum)| Some((axis, sum.as_ref().filter(|sum| follows(sum))?)))?;
            let own = (axis, sum.terms.iter().copied().collect::<FastSet<_>>());
            (*pattern.get_or_insert_with(|| own.clone()) == own).then_some(())?;
            offset[level] = i64::from(sum.factor(indices[level])) * i64::from(sum.constant);
        }
        offsets.insert((offset, access.mode.writes()));
    }
    Some(offsets)
}
