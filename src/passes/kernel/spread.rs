//! Turns a fork of invocations into a fork of groups around a fork of their invocations.
//!
//! A group covers a tile of the iterations, with neighbouring invocations along the last dimension. The tile's shape
//! gives way at run time where that dimension, or all the others, are short. A reduction takes a bounded number of
//! groups, which loop over the tiles, and then one more group to combine their results in a fixed order.

use super::isolate::new_cell;
use crate::analysis::effects::const_count;
use crate::analysis::nests::{as_fork, outermost_forks, prefixes};
use crate::ir::*;
use crate::passes::forks::fission::{array_for_iterations, redirect, valid_shape};
use crate::passes::forks::reshape::{checked_product, guarded, is_index, redimension, unflatten};
use crate::passes::forks::unforkify::{unforkify, unforkify_within};
use crate::passes::forks::version::saturating_product;
use crate::target::Target;

/// Enough groups to fill any device, and few enough for one group to combine their results at once.
pub const LOOPING_GROUPS: i32 = 1024;
/// A longer array of an invocation's own is kept in a buffer.
const MAX_PRIVATE_ELEMENTS: usize = 256;
/// About how many elements all invocations' arrays may have together.
const SCRATCH_ELEMENTS: i32 = 1 << 24;

/// Gives every outermost fork a mapping, and makes sequential loops of the forks that single invocations run.
pub fn settle_mappings(func: &mut Function, target: &Target) {
    map_rest(func, target);
    for inst in outermost_forks(func, func.body) {
        if as_fork(func, inst).is_some_and(|fork| matches!(fork.mapping, Mapping::Invocations { .. })) {
            unforkify_within(func, func.body_of(inst));
        }
    }
}

/// Gives the usual mapping to each outermost fork that has none that it can use.
pub fn map_rest(func: &mut Function, target: &Target) -> bool {
    let mut changed = false;
    for inst in outermost_forks(func, func.body) {
        let usual = default_mapping(func, inst, target);
        let Op::Fork(Fork { mapping, .. }) = &mut func[inst].op else { unreachable!("it is a fork") };
        if matches!((*mapping, usual), (Mapping::Undecided, _) | (Mapping::Invocations { .. }, Mapping::Groups { .. }))
        {
            (*mapping, changed) = (usual, true);
        }
    }
    changed
}

/// Invocations, but for a scan, which only a group can run.
pub fn default_mapping(func: &Function, fork: InstId, target: &Target) -> Mapping {
    let size = target.group_size(256);
    match prefixes(func, fork).is_empty() {
        true => Mapping::Invocations { width: 32, height: size / 32 },
        false => Mapping::Groups { size },
    }
}

/// Leaves only forks of groups with no results.
pub fn spread_forks(func: &mut Function, target: &Target) {
    for inst in outermost_forks(func, func.body) {
        match as_fork(func, inst).expect("it is a fork").mapping {
            Mapping::Groups { .. } if func[inst].results.is_empty() && prefixes(func, inst).is_empty() => {}
            Mapping::Groups { size } => run_in_one_group(func, inst, size),
            _ => spread(func, inst, target, None, |b, work| work(b)),
        }
    }
}

/// A fork of groups whose iterations depend on each other's terms runs as one group that loops.
fn run_in_one_group(func: &mut Function, inst: InstId, size: u32) {
    func.replace(inst, |b| {
        in_one_group(b, size, &b.func.types(&b.func[inst].results), |b| {
            b.push(inst);
            b.func[inst].results.clone()
        })
    });
    if !outermost_forks(func, func.body_of(inst)).is_empty() {
        unforkify(func, inst);
    }
}

/// Runs what `build` appends in a single group, and gives its values outside.
fn in_one_group(b: &mut Builder, size: u32, types: &[Scalar], build: impl FnOnce(&mut Builder) -> Values) -> Values {
    let cells: Values = types.iter().map(|&ty| new_cell(b, ty)).collect();
    b.fork(Fork { mapping: Mapping::Groups { size }, ..Fork::default() }, &[], &[], |b, _| {
        let values = build(b);
        cells.iter().zip(values).for_each(|(&cell, value)| b.store(cell, &[], value));
        Values::new()
    });
    cells.iter().map(|&cell| b.load(cell, &[])).collect()
}

/// Appends the work of one group, and gives its reductions.
pub type GroupWork<'a> = &'a mut dyn FnMut(&mut Builder) -> Values;

/// Spreads a fork of invocations over at most so many groups. `around` may put code before and after a group's work.
pub fn spread(
    func: &mut Function,
    inst: InstId,
    target: &Target,
    most_groups: Option<i32>,
    around: impl FnOnce(&mut Builder, GroupWork) -> Values,
) {
    keep_long_arrays_in_buffers(func, inst, target);
    let Fork { reduces, mapping: Mapping::Invocations { width, height } } =
        as_fork(func, inst).expect("it is a fork").clone()
    else {
        unreachable!("it is a fork of invocations")
    };
    let ((counts, initial), size) = (func.fork_args(inst), width * height);
    let lanes = Fork { reduces: reduces.clone(), mapping: Mapping::Undecided };
    func.replace(inst, |b| {
        let (grid, identities) = (Grid::new(b, &counts, width, size), b.identities(&reduces, &initial));
        let most_groups = most_groups.or((!reduces.is_empty()).then_some(LOOPING_GROUPS));
        let groups = most_groups.map_or(grid.tiles, |most| b.binary_const(Binary::Min, grid.tiles, most));
        let rounds = most_groups.map(|_| b.div_ceil(grid.tiles, groups));
        let types = b.func.types(&initial);
        let parts: Values =
            types.iter().map(|&ty| array_for_iterations(b, "partial results", ty, &[groups], &[])).collect();
        let outer = if counts.is_empty() { &[][..] } else { &[groups] };
        b.fork(Fork { mapping: Mapping::Groups { size }, ..Fork::default() }, outer, &[], |b, at| {
            let (group, size) = (at.first().copied().unwrap_or_else(|| b.i32(0)), b.i32(size as i32));
            let totals = around(b, &mut |b| {
                b.fork(lanes.clone(), &[size], &identities, |b, lane| {
                    let Some(rounds) = rounds else { return grid.run_tile(b, inst, group, lane[0]) };
                    b.for_loop(rounds, &identities, |b, round, so_far| {
                        let tile = b.mul_add(round, groups, group);
                        let terms = grid.run_tile(b, inst, tile, lane[0]);
                        b.combine(&reduces, so_far, &terms)
                    })
                })
            });
            parts.iter().zip(totals).for_each(|(&part, total)| b.store(part, &[group], total));
            Values::new()
        });
        if parts.is_empty() {
            return Values::new();
        }
        in_one_group(b, target.group_size(256), &types, |b| {
            b.fork(lanes.clone(), &[groups], &initial, |b, at| parts.iter().map(|&part| b.load(part, at)).collect())
        })
    });
}

/// The iterations as rows of the last dimension, cut into tiles.
struct Grid {
    counts: Values,
    rows: ValueId,
    columns: ValueId,
    /// The logarithms of a tile's width and height.
    width_bits: ValueId,
    height_bits: ValueId,
    across: ValueId,
    tiles: ValueId,
}

impl Grid {
    fn new(b: &mut Builder, counts: &[ValueId], width: u32, size: u32) -> Grid {
        let one = b.i32(1);
        let (&columns, outer) = counts.split_last().unwrap_or((&one, &[]));
        let (rows, size_bits) = (checked_product(b, outer), size.ilog2() as i32);
        let mut width_bits = b.i32(if outer.is_empty() { size_bits } else { width.ilog2() as i32 });
        let mut prefer = |b: &mut Builder, count: ValueId, count_bits: i32, bits: i32| {
            let (is_short, bits) = (b.compare_const(Compare::Le, count, 1 << count_bits), b.i32(bits));
            width_bits = b.select(is_short, bits, width_bits);
        };
        if !outer.is_empty() {
            (0..(size / width).ilog2() as i32).rev().for_each(|bits| prefer(b, rows, bits, size_bits - bits));
            (0..width.ilog2() as i32).rev().for_each(|bits| prefer(b, columns, bits, bits));
        }
        let size_bits = b.i32(size_bits);
        let height_bits = b.sub(size_bits, width_bits);
        let [across, down] = [(columns, width_bits), (rows, height_bits)].map(|(count, bits)| {
            let extent = b.binary(Binary::Shl, one, bits);
            b.div_ceil(count, extent)
        });
        let tiles = if outer.is_empty() { across } else { checked_product(b, &[down, across]) };
        Grid { counts: counts.into(), rows, columns, width_bits, height_bits, across, tiles }
    }

    /// Runs the iteration that falls to a lane in a tile, if there is one.
    fn run_tile(&self, b: &mut Builder, fork: InstId, tile: ValueId, lane: ValueId) -> Values {
        let zero = b.i32(0);
        let tile = if self.counts.len() > 1 {
            unflatten(b, tile, &[self.tiles, self.across])
        } else {
            [zero, tile][..].into()
        };
        let down = b.binary(Binary::Shr, lane, self.width_bits);
        let row_start = b.binary(Binary::Shl, down, self.width_bits);
        let along = b.sub(lane, row_start);
        let [row, column] =
            [(tile[0], self.height_bits, down), (tile[1], self.width_bits, along)].map(|(tile, bits, within)| {
                let start = b.binary(Binary::Shl, tile, bits);
                b.add(start, within)
            });
        let (has_row, has_column) = (is_index(b, row, self.rows), is_index(b, column, self.columns));
        let exists = b.and(has_row, has_column);
        guarded(b, fork, exists, |b| {
            let mut indices = unflatten(b, row, &self.counts[..self.counts.len().saturating_sub(1)]);
            indices.extend(self.counts.last().map(|_| column));
            b.adopt(b.func.body_of(fork), &indices)
        })
    }
}

/// The arrays of an iteration's own that registers or private memory cannot hold.
pub fn long_arrays(func: &Function, fork: InstId) -> Vec<ValueId> {
    let locals = func
        .walk(func.body_of(fork))
        .filter(|&inst| matches!(func[inst].op, Op::Array(ArrayDecl { storage: Storage::Local, .. })));
    let is_long = |&array: &ValueId| const_count(func, array, 0).is_none_or(|count| count > MAX_PRIVATE_ELEMENTS);
    locals.map(|inst| func[inst].results[0]).filter(is_long).collect()
}

/// Lets a bounded number of invocations loop over the iterations, each with its own column of one large array.
fn keep_long_arrays_in_buffers(func: &mut Function, inst: InstId, target: &Target) {
    let arrays = long_arrays(func, inst);
    if arrays.is_empty() {
        return;
    }
    let (fork, (counts, initial)) = (as_fork(func, inst).expect("it is a fork").clone(), func.fork_args(inst));
    let (total, workers, rounds, buffers) = func.insert_before(inst, |b| {
        let (total, shapes) =
            (checked_product(b, &counts), arrays.iter().map(|&array| valid_shape(b, array, inst)).collect::<Vec<_>>());
        let mut workers = b.binary_const(Binary::Min, total, target.busy_invocations);
        for shape in &shapes {
            let (budget, elements) = (b.i32(SCRATCH_ELEMENTS), saturating_product(b, shape));
            let affordable = b.div_ceil(budget, elements);
            workers = b.min(workers, affordable);
        }
        let workers = b.binary_const(Binary::Max, workers, 1);
        let buffer = |(&array, shape): (&ValueId, &Values)| {
            let name = b.func.array(array).expect("it is an array").name.clone();
            b.array(name, Storage::Local, b.func.ty(array), &[&shape[..], &[workers]].concat())
        };
        let buffers: Values = arrays.iter().zip(&shapes).map(buffer).collect();
        (total, workers, b.div_ceil(total, workers), buffers)
    });
    redimension(func, inst, &[workers], |b, worker, old| {
        let identities = b.identities(&fork.reduces, &initial);
        b.for_loop(rounds, &identities, |b, round, so_far| {
            let place = b.mul_add(round, workers, worker[0]);
            let exists = is_index(b, place, total);
            let terms = guarded(b, inst, exists, |b| {
                let indices = unflatten(b, place, &counts);
                b.adopt(old, &indices)
            });
            b.combine(&fork.reduces, so_far, &terms)
        })
    });
    let worker = func[func.body_of(inst)].params[0];
    for (&array, buffer) in arrays.iter().zip(buffers) {
        redirect(func, inst, array, |indices| [&[buffer], indices, &[worker]].concat());
        func.remove(func.def_inst(array).expect("an array has a declaration"));
    }
}
