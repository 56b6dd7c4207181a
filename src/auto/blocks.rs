//! Chooses how many neighbouring iterations of a fork one invocation runs.

use crate::analysis::effects::{Access, all_accesses, const_count};
use crate::analysis::nests::{cost, counts, follows, outermost_loops};
use crate::analysis::probe::Probe;
use crate::ir::*;
use crate::passes::Outcome;
use crate::schedule::Argument::Int;
use crate::schedule::Driver;
use crate::target::{Optimisation, Target};

/// An invocation should move this many bytes of each array, or groups cannot be launched as fast as memory serves them.
const BYTES_AN_INVOCATION: usize = 16;
/// Past this many instructions an invocation, memory is not what limits a kernel.
const MAX_VECTOR_COST: u32 = 512;
/// The same for iterations that share loads, before what they share is merged.
const MAX_SHARED_COST: u32 = 5120;
/// A larger block must leave at most this share of the cost.
const WORTHWHILE: f64 = 0.85;
/// In instructions: a load with its address, and the end of a round.
const LOAD_COST: f64 = 4.0;
const LOOP_COST: f64 = 2.0;

/// Planes, rows and columns.
pub type Block = [i32; 3];

pub const SINGLE: Block = [1; 3];

pub fn size(block: Block) -> u32 {
    block.iter().product::<i32>() as u32
}

pub fn vectorize(driver: &mut Driver, fork: InstId, block: Block) -> Outcome {
    match block.map(Int) {
        _ if block == SINGLE => Ok(()),
        [Int(1), plane @ ..] => driver.on_loops("vectorize", &plane, &[fork]).map(drop),
        block => driver.on_loops("vectorize-planes", &block, &[fork]).map(drop),
    }
}

pub fn choose(func: &Function, fork: InstId, target: &Target) -> Block {
    let iterations = counts(func, fork).iter().try_fold(1i128, |all, &count| all.checked_mul(func.as_int(count)?));
    if target.skipped.contains(&Optimisation::Vectorize) || iterations.is_some_and(|all| all <= 4096) {
        return SINGLE;
    }
    let inner = outermost_loops(func, func.body_of(fork));
    if inner.is_empty() { for_map(func, fork) } else { for_nest(func, fork, &inner, target) }
}

/// For the shares of a fork's reduction, which are many however few its own iterations are.
pub fn choose_for_shares(func: &Function, fork: InstId, target: &Target) -> Block {
    if target.skipped.contains(&Optimisation::Vectorize) {
        return SINGLE;
    }
    for_nest(func, fork, &outermost_loops(func, func.body_of(fork)), target)
}

/// The index of an access that runs along its array's rows, with its axis.
fn row_index(func: &Function, access: &Access) -> Option<(usize, ValueId)> {
    access.indices.iter().copied().enumerate().rfind(|&(_, index)| func.as_const(index).is_none())
}

fn loads(func: &Function, insts: &[InstId]) -> Vec<InstId> {
    func.walk_insts(insts).filter(|&inst| func[inst].op == Op::Load).collect()
}

fn for_map(func: &Function, fork: InstId) -> Block {
    let (indices, work) = (&func[func.body_of(fork)].params, cost(func, fork).max(1));
    // The least bytes of a position among the accesses that run along rows with this index.
    let narrowest = |index: &ValueId| {
        let bytes = all_accesses(func, &[fork]).filter_map(|access| {
            let (axis, _) = row_index(func, &access).filter(|&(_, at)| follows(func, at, *index, 6))?;
            Some(const_count(func, access.array, axis + 1)? * func.ty(access.array).bytes())
        });
        bytes.min().map(|bytes| BYTES_AN_INVOCATION.div_ceil(bytes.max(1)).next_power_of_two())
    };
    let Some(wanted) = indices.last().and_then(narrowest) else { return SINGLE };
    let elements = 1 << wanted.min((MAX_VECTOR_COST / work).max(1) as usize).ilog2();
    // Rows are aligned to four elements and no more, so a larger block takes several.
    let columns = if indices.len() > 1 { elements.min(4) } else { elements };
    // A transposed access is wide only in a block of several rows.
    let transposed = indices.iter().nth_back(1).and_then(narrowest).filter(|_| 16 * work <= MAX_SHARED_COST);
    let least = [1, (elements / columns).max(transposed.map_or(1, |rows| rows.min(4) as i32)), columns];
    let wider = [[1, 1, 2], [1, 1, 4], [1, 2, 2], [1, 2, 4], [1, 4, 4], [2, 2, 4]].into_iter();
    let wider =
        wider.filter(|block| (0..3).all(|axis| block[axis] >= least[axis]) && size(*block) * work <= MAX_SHARED_COST);
    let moves = |&load: &InstId| func[load].args.iter().any(|&arg| func.is_defined_in(arg, fork));
    let moving: Vec<InstId> = loads(func, &[fork]).into_iter().filter(moves).collect();
    let arrays: FastSet<ValueId> = moving.iter().map(|&load| func[load].args[0]).collect();
    if arrays.len() == moving.len() {
        return least;
    }
    let mut probe = Probe::new(func);
    cheapest(func, fork, least, wider, |block| probe.distinct(fork, &moving, &block))
}

fn for_nest(func: &Function, fork: InstId, inner: &[InstId], target: &Target) -> Block {
    let (body, loads) = (func.body_of(fork), loads(func, inner));
    let is_shared = |&inst: &InstId| {
        !func[inst].op.is_loop()
            || (func.is_counted(inst) || func[inst].op.is_parallel())
                && counts(func, inst).iter().all(|&count| !func.is_defined_in(count, fork))
                && func[func[inst].parent].owner.is_some_and(|owner| func[owner].op != Op::If)
    };
    let is_plain = |op: &Op| op.is_pure() || op.is_loop() || matches!(op, Op::Load | Op::If | Op::Check(_));
    let is_private = |inst: InstId| matches!(func[inst].op, Op::Array(_));
    if loads.is_empty()
        || !func.walk_insts(inner).all(|inst| is_shared(&inst) && is_plain(&func[inst].op))
        || func.walk(body).any(is_private)
    {
        return SINGLE;
    }
    // Several columns spread the lanes' loads apart, unless those become wide.
    let mut probe = Probe::new(func);
    let suits_columns = all_accesses(func, inner).all(|access| {
        row_index(func, &access).map(|(_, at)| at) == func[body].params.last().copied()
            || probe.distinct(fork, &[access.inst], &[2]) < 1.0
    });
    let carried: u32 = func
        .walk_insts(inner)
        .filter(|&inst| func[inst].op.is_loop())
        .map(|inst| func[inst].results.len() as u32)
        .max()
        .unwrap_or(0);
    let blocks =
        [[1, 1, 2], [1, 2, 1], [1, 1, 4], [1, 4, 1], [4, 1, 1], [1, 2, 4], [1, 4, 4], [4, 4, 1], [4, 1, 4]].into_iter();
    let blocks = blocks.filter(|&block| {
        (block[2] == 1 || suits_columns)
            && size(block) * cost(func, fork) <= MAX_SHARED_COST
            && size(block) * carried.max(1) <= target.registers / 4
    });
    let operations: Vec<InstId> = func.walk_insts(inner).filter(|&inst| func[inst].op.is_pure()).collect();
    cheapest(func, fork, SINGLE, blocks, |block| {
        let rounds = LOOP_COST / f64::from(size(block));
        LOAD_COST * probe.distinct(fork, &loads, &block) + probe.distinct(fork, &operations, &block) + rounds
    })
}

/// Of these blocks, from small to large, the one in which an iteration costs least.
fn cheapest(
    func: &Function,
    fork: InstId,
    least: Block,
    blocks: impl Iterator<Item = Block>,
    mut each: impl FnMut(Block) -> f64,
) -> Block {
    let counts = counts(func, fork);
    let has_room = |block: &Block| {
        let fits = |(place, &length): (usize, &i32)| {
            let count = counts.iter().nth_back(place).map(|&count| func.as_int(count));
            length == 1 || count.is_some_and(|count| count.is_none_or(|count| count >= 4 * i128::from(length)))
        };
        block.iter().rev().enumerate().all(fits)
    };
    let first = (least, each(least));
    let better = |best: (Block, f64), block: Block| {
        let (cost, needed) = (each(block), if size(block) > size(best.0) { WORTHWHILE } else { 1.0 });
        if cost < needed * best.1 { (block, cost) } else { best }
    };
    blocks.filter(has_room).fold(first, better).0
}
