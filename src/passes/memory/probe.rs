//! Detects a driver that cuts loops short.
//!
//! Old releases of lavapipe give all loops of a subgroup one budget of rounds. Once it is spent every loop runs once,
//! so a loop of a few rounds tells whether any earlier one may have been cut.

use crate::ir::*;
use crate::passes::numbers;

const CUT_LOOP: &str = "the Vulkan driver cut a loop short after 65,535 rounds: upgrade Mesa";

/// Half the budget, which leaves room for the rounds that a driver spends in ways of its own.
const SAFE_ROUNDS: u64 = 1 << 15;
/// Two are too few: Mesa 22 completes a loop of two rounds even with its budget spent.
const PROBE_ROUNDS: i32 = 4;

pub(super) fn may_be_cut(func: &Function, kernel: InstId) -> bool {
    most_rounds(func, kernel) > SAFE_ROUNDS
}

/// Whether this is the report of a probe. It replaces any other failure, which may come from a cut loop's garbage.
pub fn is_cut_loop(check: &Check) -> bool {
    matches!(check, Check::Assert(message) if **message == *CUT_LOOP)
}

/// Probes once, at the end of a kernel: the driver spends a round even on a loop that no lane enters.
pub(super) fn add_probe(func: &mut Function, kernel: InstId) {
    let body = func.body_of(kernel);
    let longest = func[body].insts.iter().copied().max_by_key(|&inst| most_rounds(func, inst));
    let blamed = func.walk_insts(longest.as_slice()).find(|&inst| func[inst].op.is_loop()).unwrap_or(kernel);
    let origin = Origin { labels: Vec::new(), ..func[blamed].origin.clone() };
    // A failure that is older than this invocation is not its doing, and stays.
    let had_failed = func.insert_before(func[body].insts[0], |b| b.value(Op::Failed, &[], Scalar::Bool));
    let (group, b) = (func[body].params[0], &mut Builder { func, region: body, origin });
    let (was_cut, was_clean, holds) = (probe(b, group), b.not(had_failed), b.bool(false));
    let is_blamed = b.and(was_cut, was_clean);
    b.if_then(is_blamed, |b| b.effect(Op::Report(Check::Assert(CUT_LOOP.into())), &[holds]));
}

/// Whether a loop that clears bits ends early. Their place depends on the group, so no compiler can count the rounds.
fn probe(b: &mut Builder, group: ValueId) -> ValueId {
    let (ones, zero, place) = (b.i32((1 << PROBE_ROUNDS) - 1), b.i32(0), b.binary_const(Binary::And, group, 7));
    let bits = b.binary(Binary::Shl, ones, place);
    let types = [Scalar::I32; 2];
    let round = b.region(&types, |b, params| {
        let below = b.binary_const(Binary::Sub, params[0], 1);
        let rest = b.and(params[0], below);
        [b.compare_const(Compare::Ne, rest, 0), rest, b.binary_const(Binary::Add, params[1], 1)].into()
    });
    let rounds = b.emit(Op::While, &[bits, zero], &[round], &types)[1];
    b.compare_const(Compare::Ne, rounds, PROBE_ROUNDS)
}

/// How many rounds the loops of an instruction can take in all. Both arms of a branch count: lanes may differ.
fn most_rounds(func: &Function, inst: InstId) -> u64 {
    let inside = func[inst].regions.iter().flat_map(|&region| &func[region].insts);
    let inside = inside.map(|&inner| most_rounds(func, inner)).fold(0, u64::saturating_add);
    match func[inst].op {
        Op::For => func.as_int(func[inst].args[0]).map_or(u64::MAX, |count| {
            // The round in which the test fails counts too.
            (count.max(0) as u64 + 1).saturating_mul(inside.saturating_add(1))
        }),
        Op::While => u64::MAX,
        _ => inside.saturating_add(numbers::added_rounds(func, inst)),
    }
}
