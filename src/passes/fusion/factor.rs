//! Splits a constant integer filter whose weights are a column times a row into a stage for each, and likewise the least
//! or the greatest of a window.
//!
//! Once the stages are fused, a 5 x 5 filter takes 10 multiplies an element and not 25. Integers wrap, so the result is
//! the same; sums of floats are left alone.

use crate::analysis::effects::written_by;
use crate::analysis::nests::{as_fork, counts, outermost_forks};
use crate::analysis::slice::{Kept, Slice};
use crate::ir::*;
use crate::passes::forks::fission::array_for_iterations;

/// A sum of loads of one array, each at one of the rows and one of the columns, with the product of their weights.
struct Filter {
    total: ValueId,
    /// `Add`, or an operator for which weights mean nothing.
    op: Binary,
    /// A load, for the array and its other indices, and the places in its operands of the row and the column.
    like: InstId,
    axes: [usize; 2],
    rows: Vec<(ValueId, i128)>,
    columns: Vec<(ValueId, i128)>,
    /// The rest of the sum.
    others: Vec<(ValueId, i128)>,
    row_indices: Kept,
}

pub fn factor_filters(func: &mut Function) -> bool {
    let mut changed = false;
    for fork in outermost_forks(func, func.body) {
        if as_fork(func, fork).is_some_and(|fork| fork.mapping == Mapping::Undecided) && counts(func, fork).len() >= 2 {
            for total in sums(func, fork) {
                changed |= filter(func, fork, total).map(|filter| factor(func, fork, filter)).is_some();
            }
        }
    }
    changed
}

/// The operands of an integer operation that is linear in them, with their weights.
pub fn linear_parts(func: &Function, value: ValueId) -> Option<Vec<(ValueId, i128)>> {
    Some(match func.def_op(value).filter(|_| func.ty(value).is_int())? {
        (Op::Binary(Binary::Add), &[a, b]) => vec![(a, 1), (b, 1)],
        (Op::Binary(Binary::Sub), &[a, b]) => vec![(a, 1), (b, -1)],
        (Op::Unary(Unary::Neg), &[a]) => vec![(a, -1)],
        (Op::Binary(Binary::Mul), &[a, b]) => vec![(a, func.as_int(b).filter(|weight| weight.abs() < 1 << 16)?)],
        (Op::Binary(Binary::Shl), &[a, b]) => vec![(a, 1 << func.as_int(b).filter(|count| (0..8).contains(count))?)],
        _ => return None,
    })
}

/// The operator by which an operation sums its operands, and those with their weights.
fn parts(func: &Function, value: ValueId) -> Option<(Binary, Vec<(ValueId, i128)>)> {
    use Binary::{Add, And, Max, Min, Or};
    match func.def_op(value)? {
        (&Op::Binary(op @ (Min | Max | And | Or)), &[a, b]) => Some((op, vec![(a, 1), (b, 1)])),
        _ => Some((Add, linear_parts(func, value)?)),
    }
}

/// The sums of a fork that something else than a sum by the same operator uses.
fn sums(func: &Function, fork: InstId) -> FastSet<ValueId> {
    let (body, operator) = (func.body_of(fork), |value: ValueId| Some(parts(func, value)?.0));
    let used = func.walk(body).flat_map(|inst| {
        let own = func[inst].results.first().and_then(|&result| operator(result));
        func.uses(inst).map(move |value| (value, own))
    });
    let is_whole = |&(value, user): &(ValueId, Option<Binary>)| {
        func.def_inst(value).is_some_and(|inst| func[inst].parent == body)
            && operator(value).is_some_and(|op| Some(op) != user)
    };
    used.chain(func[body].yields.iter().map(|&value| (value, None))).filter(is_whole).map(|used| used.0).collect()
}

fn filter(func: &Function, fork: InstId, total: ValueId) -> Option<Filter> {
    let (body, mut pending, mut leaves) =
        (func.body_of(fork), vec![(total, 1i128)], FastMap::<ValueId, i128>::default());
    let op = parts(func, total)?.0;
    for _ in 0..4096 {
        let Some((value, weight)) = pending.pop() else { break };
        match parts(func, value)
            .filter(|parts| parts.0 == op && func.is_defined_in(value, fork) && weight.abs() < 1 << 32)
        {
            Some((_, parts)) => pending.extend(parts.into_iter().map(|(part, factor)| (part, factor * weight))),
            None if op == Binary::Add => *leaves.entry(value).or_default() += weight,
            None => _ = leaves.insert(value, 1),
        }
    }
    let load_of = |value: ValueId| {
        let source = if let Some((Op::Cast, &[source])) = func.def_op(value) { source } else { value };
        func.def_inst(source).filter(|&inst| func[inst].op == Op::Load && func[inst].parent == body)
    };
    let (taps, others): (Vec<_>, Vec<_>) =
        leaves.into_iter().filter(|leaf| leaf.1 != 0).partition(|leaf| load_of(leaf.0).is_some());
    let like = load_of(taps.first().filter(|_| pending.is_empty())?.0)?;
    let loads: Vec<&Values> = taps.iter().filter_map(|tap| Some(&func[load_of(tap.0)?].args)).collect();
    let differing = (0..func[like].args.len())
        .filter(|&place| loads.iter().any(|args| args.get(place) != func[like].args.get(place)));
    let [row @ (1..), column] = differing.collect::<Vec<_>>()[..] else { return None };
    let weights: FastMap<_, i128> =
        loads.iter().zip(&taps).map(|(args, tap)| ((args[row], args[column]), tap.1)).collect();
    let (&(first_row, first_column), &corner) = weights.first()?;
    let mut rows: Vec<(ValueId, i128)> =
        weights.iter().filter(|(at, _)| at.1 == first_column).map(|(at, &weight)| (at.0, weight)).collect();
    let divisor = (1..=corner.abs().min(1 << 16)).rev().find(|divisor| rows.iter().all(|row| row.1 % divisor == 0))?;
    rows.iter_mut().for_each(|row| row.1 /= divisor);
    let columns: Vec<_> = weights
        .iter()
        .filter(|(at, _)| at.0 == first_row)
        .map(|(at, weight)| (at.1, weight / (corner / divisor)))
        .collect();
    let is_product = rows
        .iter()
        .all(|row| columns.iter().all(|column| weights.get(&(row.0, column.0)) == Some(&(row.1 * column.1))));
    let (count, indices) = (rows.len() * columns.len(), &func[body].params);
    (is_product && count == taps.len() && count > rows.len() + columns.len()).then_some(())?;

    let mut slice = Slice::new(func, body);
    let fixed =
        (1..func[like].args.len()).filter(|&place| place != row && place != column).map(|place| func[like].args[place]);
    rows.iter().map(|row| row.0).chain(fixed).for_each(|index| slice.add_value(index));
    let is_separate = !slice.has_value(indices[indices.len() - 1]) && slice.insts().all(|inst| func[inst].op.is_pure());
    let is_safe =
        !written_by(func, fork).contains(&func[like].args[0]) && !func.holds(fork, |op| matches!(op, Op::Check(_)));
    let is_as_wide = func.shape(func[like].args[0])[column - 1] == counts(func, fork)[indices.len() - 1];
    (is_separate && is_safe && is_as_wide).then(|| Filter {
        total,
        op,
        like,
        axes: [row, column],
        rows,
        columns,
        others,
        row_indices: slice.finish(),
    })
}

fn weighted_sum(b: &mut Builder, op: Binary, terms: &[(ValueId, i128)]) -> ValueId {
    if op != Binary::Add {
        return terms[1..].iter().fold(terms[0].0, |total, term| b.binary(op, total, term.0));
    }
    // Terms of equal weight share one multiply.
    let mut by_weight = FastMap::<i128, ValueId>::default();
    for &(term, weight) in terms {
        let sum = by_weight.get(&weight).map_or(term, |&sum| b.add(sum, term));
        by_weight.insert(weight, sum);
    }
    let zero = b.int(b.func.ty(terms[0].0), 0);
    by_weight.into_iter().fold(zero, |total, (weight, sum)| {
        let scaled = b.binary_const(Binary::Mul, sum, weight.abs());
        b.binary(if weight < 0 { Binary::Sub } else { Binary::Add }, total, scaled)
    })
}

fn factor(func: &mut Function, fork: InstId, filter: Filter) {
    let (body, counts, ty) = (func.body_of(fork), counts(func, fork), func.ty(filter.total));
    let [row, column] = filter.axes;
    let down = func.insert_before(fork, |b| {
        let down = array_for_iterations(b, "filtered columns", ty, &counts, &[]);
        b.fork(Fork::default(), &counts, &[], |b, at| {
            let mut map = ValueMap::default();
            filter.row_indices.splice(b, body, at, &mut map);
            let mut args = map.get_all(&b.func[filter.like].args);
            args[column] = at[at.len() - 1];
            let tap = |&(index, weight): &(ValueId, i128)| {
                args[row] = map.get(index);
                let element = b.load(args[0], &args[1..]);
                (b.cast(element, ty), weight)
            };
            let taps: Vec<_> = filter.rows.iter().map(tap).collect();
            let sum = weighted_sum(b, filter.op, &taps);
            b.store(down, at, sum);
            Values::new()
        });
        down
    });
    func.replace(func.def_inst(filter.total).expect("it is a result"), |b| {
        let mut at = b.func[body].params.clone();
        let tap = |&(index, weight): &(ValueId, i128)| {
            at[counts.len() - 1] = index;
            (b.load(down, &at), weight)
        };
        let taps: Vec<_> = filter.columns.iter().map(tap).chain(filter.others).collect();
        [weighted_sum(b, filter.op, &taps)][..].into()
    });
}
