//! Spreads a long sequential loop in a fork over several dispatches, with its carried values saved between them.
//!
//! One dispatch must neither outlast a GPU's watchdog nor use up the rounds that some software drivers allow a shader.
//! The host picks this version only when the loops, whose lengths it must know, are long.

use super::isolate::{new_cell, run_once};
use crate::analysis::host::is_known_to_host;
use crate::analysis::nests::{as_fork, counts, outermost_forks, outermost_loops};
use crate::analysis::ranges::Ranges;
use crate::ir::*;
use crate::passes::forks::fission::{array_for_iterations, split_at};
use crate::passes::forks::version::{duplicate, saturating_product};
use crate::target::Target;

/// So few rounds are never worth a dispatch of their own.
const LEAST_ROUNDS: i32 = 256;
/// How many loops of a nest may each run on the host. Each makes a copy of those within it.
const MOST_LEVELS: u32 = 8;

pub fn resume_long_loops(func: &mut Function, target: &Target) {
    for fork in outermost_forks(func, func.body) {
        let is_of_invocations = matches!(as_fork(func, fork), Some(Fork { mapping: Mapping::Invocations { .. }, .. }));
        if !is_of_invocations || next_loop(func, fork).is_none() {
            continue;
        }
        let (limit, is_long) = func.insert_before(fork, |b| {
            let (limit, rounds) = (round_limit(b, fork, target), rounds_in(b, fork, b.func.body_of(fork)));
            (limit, b.lt(limit, rounds))
        });
        if Ranges::at(func, fork).decide(func, is_long) != Some(false) {
            let long = duplicate(func, fork, |_| is_long);
            pass_results_in_cells(func, func[func[long].parent].owner.expect("a branch picks the version"));
            resume_all(func, long, limit, MOST_LEVELS);
        }
    }
}

/// A branch that the host takes cannot give values that only the device has.
fn pass_results_in_cells(func: &mut Function, branch: InstId) {
    let types = func.types(&func[branch].results);
    if types.is_empty() {
        return;
    }
    func.replace(branch, |b| {
        let cells: Values = types.iter().map(|&ty| new_cell(b, ty)).collect();
        for arm in b.func[branch].regions.clone() {
            let values = b.func[arm].yields.clone();
            let mut end = Builder { origin: b.origin.clone(), func: b.func, region: arm };
            run_once(&mut end, |b| cells.iter().zip(values).for_each(|(&cell, value)| b.store(cell, &[], value)));
        }
        b.func.retain_results(branch, &vec![false; cells.len()]);
        b.push(branch);
        cells.iter().map(|&cell| b.load(cell, &[])).collect()
    });
}

/// The most rounds that each iteration may run in one dispatch.
fn round_limit(b: &mut Builder, fork: InstId, target: &Target) -> ValueId {
    // A quarter of the budget of a driver that cuts loops leaves room for the loops that the compiler adds.
    let (each, in_all_over_2_16) = if target.capabilities.cuts_loops { (1 << 14, 1 << 16) } else { (1 << 20, 1 << 19) };
    let iterations = saturating_product(b, &counts(b.func, fork));
    let waves = b.binary_const(Binary::Shr, iterations, 16);
    let (in_all, waves) = (b.i32(in_all_over_2_16), b.binary_const(Binary::Max, waves, 1));
    let share = b.div(in_all, waves);
    let share = b.binary_const(Binary::Min, share, each);
    b.binary_const(Binary::Max, share, LEAST_ROUNDS)
}

/// How many rounds the loops of a region run, as far as the host knows.
fn rounds_in(b: &mut Builder, fork: InstId, region: RegionId) -> ValueId {
    let mut total = b.i32(0);
    for inst in b.func[region].insts.clone() {
        for inner in b.func[inst].regions.clone() {
            let mut rounds = rounds_in(b, fork, inner);
            if has_known_count(b.func, fork, inst) {
                let each = b.binary_const(Binary::SaturatingAdd, rounds, 1);
                rounds = saturating_product(b, &[b.func[inst].args[0], each]);
            }
            total = b.binary(Binary::SaturatingAdd, total, rounds);
        }
    }
    total
}

fn has_known_count(func: &Function, fork: InstId, inst: InstId) -> bool {
    func[inst].op == Op::For && is_known_to_host(func, func[inst].args[0], fork)
}

/// The first loop that may be long, of those in the fork that stand in no other loop.
fn next_loop(func: &Function, fork: InstId) -> Option<InstId> {
    let may_be_long = |inst: InstId| {
        let known = func.walk_insts(&[inst]).filter(|&inner| has_known_count(func, fork, inner));
        let rounds = known
            .map(|inner| func.as_int(func[inner].args[0]))
            .try_fold(1i128, |all, count| all.checked_mul(count?.max(1)));
        rounds.is_none_or(|rounds| rounds > LEAST_ROUNDS.into())
    };
    let outermost = outermost_loops(func, func.body_of(fork));
    outermost.into_iter().find(|&inst| has_known_count(func, fork, inst) && may_be_long(inst))
}

/// Makes `if c { a; for { b }; d }` into `if c { a }; for { if c { b } else { break } }; if c { d }`.
fn lift_from_branch(func: &mut Function, inst: InstId) {
    let (arm, body, place) = (func[inst].parent, func.body_of(inst), func.place_of(inst));
    let branch = func[arm].owner.expect("the loop stands in a branch");
    let mut rest = std::mem::take(&mut func[arm].insts);
    let (arrays, before): (Vec<InstId>, Vec<InstId>) =
        rest.drain(..place).partition(|&earlier| matches!(func[earlier].op, Op::Array(_)));
    let mut used: FastSet<ValueId> = func.walk_insts(&rest).flat_map(|user| func.uses(user)).collect();
    used.extend(func[arm].yields.iter().copied());
    let results = before.iter().flat_map(|&earlier| func[earlier].results.iter().copied());
    let live: Values = results.filter(|result| used.contains(result)).collect();
    func.insert_before(branch, |b| {
        let test = b.func[branch].args[0];
        let is_taken = if arm == b.func.body_of(branch) { test } else { b.not(test) };
        let run = |b: &mut Builder, insts: &[InstId], yields: &Values| {
            insts.iter().for_each(|&inst| b.push(inst));
            yields.clone()
        };
        arrays.iter().for_each(|&array| b.push(array));
        let zeros = live.iter().map(|&value| b.int(b.func.ty(value), 0)).collect();
        let mut map = ValueMap::default();
        map.set_all(&live, &b.if_else(is_taken, |b| run(b, &before, &live), |_| zeros));
        b.func.substitute(&rest, &map);
        map.apply(&mut b.func[arm].yields);

        let (round, Region { params, yields, .. }) = (std::mem::take(&mut b.func[body].insts), b.func[body].clone());
        let stop = [&[b.bool(false)], &params[1..]].concat();
        let mut inside = Builder { origin: b.origin.clone(), func: b.func, region: body };
        b.func[body].yields = inside.if_else(is_taken, |b| run(b, &round, &yields), |_| stop.into());
        b.push(inst);
    });
    func[arm].insts = rest.split_off(1);
}

fn resume_all(func: &mut Function, fork: InstId, limit: ValueId, levels: u32) {
    while let Some(inst) = next_loop(func, fork) {
        while func[inst].parent != func.body_of(fork) {
            lift_from_branch(func, inst);
        }
        let place = func.place_of(inst);
        if !func[func.body_of(fork)].insts[..place].iter().all(|&before| func[before].op.is_pure()) {
            split_at(func, fork, place);
        }
        let alone = split_at(func, fork, func.place_of(inst) + 1);
        let inst = next_loop(func, alone).expect("the loop was moved there");
        let (each, is_round_long) = func.insert_before(alone, |b| {
            let inner = rounds_in(b, alone, b.func.body_of(inst));
            let (zero, each) = (b.i32(0), b.binary_const(Binary::SaturatingAdd, inner, 1));
            let (runs, is_long) = (b.lt(zero, b.func[inst].args[0]), b.lt(limit, each));
            (each, b.and(runs, is_long))
        });
        let is_nest = func.walk(func.body_of(inst)).any(|inner| has_known_count(func, alone, inner));
        if is_nest && func.is_counted(inst) && levels > 1 {
            let by_round = duplicate(func, alone, |_| is_round_long);
            resume_loop(func, by_round, None);
            resume_all(func, by_round, limit, levels - 1);
        }
        let stretch = func.insert_before(alone, |b| {
            let stretch = b.div(limit, each);
            b.binary_const(Binary::Max, stretch, 1)
        });
        resume_loop(func, alone, Some(stretch));
    }
}

/// Puts a host loop around a fork whose one loop then runs `stretch` rounds at a time, or else is a single round.
fn resume_loop(func: &mut Function, fork: InstId, stretch: Option<ValueId>) {
    let inst = next_loop(func, fork).expect("the fork holds a long loop");
    let (at, shape) = (func[func.body_of(fork)].params.clone(), counts(func, fork));
    let (count, body, may_stop) = (func[inst].args[0], func.body_of(inst), !func.is_counted(inst));
    let yes = func.constant(Const::int(Scalar::Bool, 1));
    if may_stop {
        func.add_carried(inst, yes);
        *func[body].yields.last_mut().expect("it was just added") = func[body].yields[0];
    }
    let initial = func[inst].args[1..].to_vec();
    func.replace(fork, |b| {
        let states: Values =
            initial.iter().map(|&value| array_for_iterations(b, "saved", b.func.ty(value), &shape, &[])).collect();
        let dispatches = stretch.map_or(count, |stretch| b.div_ceil(count, stretch));
        let dispatches = b.binary_const(Binary::Max, dispatches, 1);
        let region = b.region(&[Scalar::I32], |b, dispatch| {
            let start = stretch.map_or(dispatch[0], |stretch| b.mul(dispatch[0], stretch));
            let left = b.sub(count, start);
            let rounds = stretch.map(|stretch| b.min(left, stretch));
            b.push(fork);
            let mut is_running = None;
            b.func.replace(inst, |b| {
                let is_first = b.compare_const(Compare::Eq, start, 0);
                let restore = |b: &mut Builder| states.iter().map(|&state| b.load(state, &at)).collect();
                let from = b.if_else(is_first, |_| initial[..].into(), restore);
                let results = run_stretch(b, body, start, rounds, &from, may_stop);
                states.iter().zip(&results).for_each(|(&state, &value)| b.store(state, &at, value));
                is_running = results.last().copied().filter(|_| may_stop);
                results
            });
            b.effect(Op::Submit, &[]);
            [is_running.map_or(yes, |is_running| ask_if_any(b, fork, is_running))][..].into()
        });
        b.emit(Op::For, &[dispatches], &[region], &[])
    });
}

/// Waits for a fork, and gives whether a value of its body was true in any iteration.
fn ask_if_any(b: &mut Builder, fork: InstId, value: ValueId) -> ValueId {
    let (no, body, cell) = (b.bool(false), b.func.body_of(fork), new_cell(b, Scalar::Bool));
    if let Op::Fork(fork) = &mut b.func[fork].op {
        fork.reduces.push(Binary::Or);
    }
    b.func[fork].args.push(no);
    b.func[body].yields.push(value);
    let any = b.func.add_result(fork, Scalar::Bool);
    run_once(b, |b| b.store(cell, &[], any));
    b.value(Op::Fetch, &[cell], Scalar::Bool)
}

/// Runs a loop's body from round `start` on. If it `may_stop`, its last carried value says whether it still runs.
fn run_stretch(
    b: &mut Builder,
    body: RegionId,
    start: ValueId,
    rounds: Option<ValueId>,
    from: &[ValueId],
    may_stop: bool,
) -> Values {
    let Some(mut rounds) = rounds else { return b.adopt(body, &[&[start], from].concat())[1..].into() };
    if may_stop {
        let none = b.i32(0);
        rounds = b.select(from[from.len() - 1], rounds, none);
    }
    let args = [&[rounds], from].concat();
    let region = b.region(&b.func.types(&args), |b, params| {
        let index = b.add(start, params[0]);
        b.adopt(body, &[&[index], &params[1..]].concat())
    });
    b.emit(Op::For, &args, &[region], &b.func.types(from))
}
