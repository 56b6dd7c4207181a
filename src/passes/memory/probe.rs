//! Detects a driver that cuts loops short.
//!
//! Old releases of lavapipe give all loops of a subgroup one budget of rounds. Once it is spent every loop runs once,
//! so a loop of two rounds tells whether any earlier one may have been cut.

use smallvec::smallvec;

use crate::ir::*;

pub const CUT_LOOP: &str = "the Vulkan driver cut a loop short after 65,535 rounds: upgrade Mesa";

/// Half the budget, which leaves room for the rounds that a driver spends in ways of its own.
const SAFE_ROUNDS: u64 = 1 << 15;

pub(super) fn may_be_cut(func: &Function, kernel: InstId) -> bool {
    most_rounds(func, kernel) > SAFE_ROUNDS
}

/// Probes at the end of a kernel. It also probes wherever the garbage of a cut loop could fail a check first: before
/// each report, and before the barriers through which it could reach another subgroup's report.
pub(super) fn add_probes(func: &mut Function, kernel: InstId) {
    let body = func.body_of(kernel);
    let group = func[body].params[0];
    let longest = func[body].insts.iter().copied().max_by_key(|&inst| most_rounds(func, inst));
    let blamed = func.walk_insts(longest.as_slice()).find(|&inst| func[inst].op.is_loop()).unwrap_or(kernel);
    let origin = Origin { labels: Vec::new(), ..func[blamed].origin.clone() };
    let has_reports = func.holds(kernel, |op| matches!(op, Op::Report(_)));
    func.rewrite_region(body, |b, inst| {
        if has_reports && matches!(b.func[inst].op, Op::Report(_) | Op::Barrier) {
            b.origin = origin.clone();
            probe(b, group);
        }
        None
    });
    probe(&mut Builder { func, region: body, origin }, group);
}

/// Clears two bits one by one. Their place depends on the group, so that no compiler can count the rounds.
fn probe(b: &mut Builder, group: ValueId) {
    let (three, zero, place) = (b.i32(3), b.i32(0), b.binary_const(Binary::And, group, 7));
    let bits = b.binary(Binary::Shl, three, place);
    let types = [Scalar::I32; 2];
    let round = b.region(&types, |b, params| {
        let below = b.binary_const(Binary::Sub, params[0], 1);
        let rest = b.and(params[0], below);
        smallvec![b.compare_const(Compare::Ne, rest, 0), rest, b.binary_const(Binary::Add, params[1], 1)]
    });
    let rounds = b.emit(Op::While, &[bits, zero], &[round], &types)[1];
    let (was_cut, holds) = (b.compare_const(Compare::Ne, rounds, 2), b.bool(false));
    b.if_then(was_cut, |b| b.effect(Op::Report(Check::Assert(CUT_LOOP.into())), &[holds]));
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
        _ => inside,
    }
}
