//! Lets a fork survive a failed check: it reports the failure, touches no more memory, and leaves its loops.
//!
//! Whether all is well travels as a value. An inner fork reduces it, so the invocations of a group agree on it, and none
//! skips a barrier that the others wait at. Forks that run after one that can fail begin by asking whether it did.

use tine_vulkan::plan::MAX_LENGTH;

use crate::analysis::nests::{as_fork, launches};
use crate::ir::*;
use crate::passes::forks::reshape::is_index;

pub fn lower_checks(func: &mut Function) {
    let can_fail = |func: &Function, inst: InstId| func.holds(inst, |op| matches!(op, Op::Check(_)));
    let forks = launches(func, func.body);
    let failing: Vec<InstId> = forks.iter().copied().filter(|&fork| can_fail(func, fork)).collect();
    let Some(&first) = failing.first() else { return };
    let repeater = |fork: InstId| func.ancestors(fork).filter(|&outer| func[outer].op.is_loop()).last();
    let start =
        forks.iter().position(|&fork| fork == first || repeater(first).is_some() && repeater(fork) == repeater(first));
    let is_repeated = repeater(first).is_some();
    for &fork in &forks[start.expect("the first is among them")..] {
        let Some(mapping) = as_fork(func, fork).map(|fork| fork.mapping) else {
            skip_after_failure(func, fork);
            continue;
        };
        guard_region(func, func.body_of(fork), |b| {
            (fork != first || is_repeated).then(|| nothing_has_failed(b, mapping))
        });
    }
}

/// A kernel that a schedule made has no checks, so all its invocations get the same answer.
fn skip_after_failure(func: &mut Function, kernel: InstId) {
    let body = func.body_of(kernel);
    let is_shared = |inst: &InstId| matches!(func[*inst].op, Op::Array(ArrayDecl { storage: Storage::Shared, .. }));
    let (shared, rest): (Vec<InstId>, Vec<InstId>) = func[body].insts.iter().copied().partition(is_shared);
    func[body].insts = shared;
    let mut b = Builder { origin: func[kernel].origin.clone(), func, region: body };
    let ok = nothing_has_failed(&mut b, Mapping::Undecided);
    b.if_then(ok, |b| rest.into_iter().for_each(|inst| b.push(inst)));
}

fn nothing_has_failed(b: &mut Builder, mapping: Mapping) -> ValueId {
    let ask = |b: &mut Builder| {
        let failed = b.value(Op::Failed, &[], Scalar::Bool);
        b.not(failed)
    };
    if !matches!(mapping, Mapping::Groups { .. }) {
        return ask(b);
    }
    // The answer may change at any time, so one invocation asks for the group.
    let (one, yes) = (b.i32(1), b.bool(true));
    b.fork(Fork { reduces: [Binary::And][..].into(), ..Fork::default() }, &[one], &[yes], |b, _| [ask(b)][..].into())[0]
}

/// Gives whether all is still well at the end. `start` gives that for the start, or nothing if it is sure.
fn guard_region(func: &mut Function, region: RegionId, start: impl FnOnce(&mut Builder) -> Option<ValueId>) -> ValueId {
    let insts = std::mem::take(&mut func[region].insts);
    let origin = func[region].owner.map(|owner| func[owner].origin.clone()).unwrap_or_default();
    let mut b = Builder { func, region, origin };
    let mut guard = Guard { ok: start(&mut b), run: Vec::new(), map: ValueMap::default() };
    insts.into_iter().for_each(|inst| guard.inst(&mut b, inst));
    guard.flush(&mut b, None);
    guard.map.apply(&mut b.func[region].yields);
    guard.ok.unwrap_or_else(|| b.bool(true))
}

struct Guard {
    ok: Option<ValueId>,
    /// Instructions that wait to be put under one test.
    run: Vec<InstId>,
    map: ValueMap,
}

impl Guard {
    fn inst(&mut self, b: &mut Builder, inst: InstId) {
        let op = b.func[inst].op.clone();
        if matches!(op, Op::Check(_) | Op::Array(_) | Op::Prefix(_)) {
            self.flush(b, None);
        }
        b.func.substitute(&[inst], &self.map);
        match op {
            Op::Check(check) => self.check(b, inst, check),
            Op::Array(_) | Op::Prefix(_) => b.push(inst),
            _ if op.is_pure() && self.run.is_empty() => b.push(inst),
            _ if b.func.holds(inst, |op| matches!(op, Op::Check(_))) => {
                self.run.push(inst);
                let ok = guard_within(b.func, inst);
                self.flush(b, Some(ok));
            }
            _ => self.run.push(inst),
        }
    }

    fn check(&mut self, b: &mut Builder, inst: InstId, check: Check) {
        let args = b.func[inst].args.clone();
        b.origin = b.func[inst].origin.clone();
        let holds = match check {
            Check::Assert(_) => args[0],
            Check::Divisor => b.compare_const(Compare::Ne, args[0], 0),
            Check::Length(_) => {
                let end = b.i32(MAX_LENGTH + 1);
                is_index(b, args[0], end)
            }
            Check::Bounds => {
                let ty = if b.func.ty(args[0]).bits() == 64 { Scalar::U64 } else { Scalar::U32 };
                let (index, length) = (b.cast(args[0], ty), b.cast(args[1], ty));
                b.lt(index, length)
            }
        };
        let broken = b.not(holds);
        let is_first = self.ok.map_or(broken, |ok| b.and(ok, broken));
        b.if_then(is_first, |b| b.effect(Op::Report(check), &args));
        self.ok = Some(self.ok.map_or(holds, |ok| b.and(ok, holds)));
    }

    /// Appends the run. `ok_after` is a result of it that says whether it went well.
    fn flush(&mut self, b: &mut Builder, ok_after: Option<ValueId>) {
        let run = std::mem::take(&mut self.run);
        let Some(ok) = self.ok.filter(|_| !run.is_empty()) else {
            run.into_iter().for_each(|inst| b.push(inst));
            self.ok = ok_after.or(self.ok);
            return;
        };
        let results: Values = run.iter().flat_map(|&inst| b.func[inst].results.clone()).collect();
        let then = |b: &mut Builder| {
            run.into_iter().for_each(|inst| b.push(inst));
            results.clone()
        };
        let merged = b.if_else(ok, then, |b| results.iter().map(|&result| b.int(b.func.ty(result), 0)).collect());
        self.map.set_all(&results, &merged);
        self.ok = Some(ok_after.map_or(ok, |after| self.map.get(after)));
    }
}

/// Guards the regions of an instruction, and gives it one more result: whether all went well.
fn guard_within(func: &mut Function, inst: InstId) -> ValueId {
    let (yes, body) = (func.constant(Const::int(Scalar::Bool, 1)), func.body_of(inst));
    let mut ok = yes;
    for region in func[inst].regions.clone() {
        ok = guard_region(func, region, |_| None);
        func[region].yields.push(ok);
    }
    match &mut func[inst].op {
        Op::If => return func.add_result(inst, Scalar::Bool),
        Op::Fork(fork) => fork.reduces.push(Binary::And),
        _ => {
            let mut b = Builder { origin: func[inst].origin.clone(), func, region: body };
            b.func[body].yields[0] = b.and(b.func[body].yields[0], ok);
            func.add_param(body, Scalar::Bool);
        }
    }
    func[inst].args.push(yes);
    func.add_result(inst, Scalar::Bool)
}
