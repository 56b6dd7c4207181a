//! Takes a uniform test out of loops and repeats: `for i { if t { a } else { b } }` becomes
//! `if t { for i { a } } else { for i { b } }`.
//!
//! Such a branch costs a group one jump. Each side then has no select on the test, and its accesses can be combined.

use super::kernels_with;
use crate::analysis::uniformity::{Scope, Uniformity};
use crate::ir::*;
use crate::target::{Optimisation, Target};

/// The most instructions that one test may double.
const MAX_COPIED: usize = 600;
/// How many tests are taken out of one kernel.
const MAX_TESTS: usize = 2;
/// A branch is worth so many selects.
const BRANCH_GAIN: usize = 2;
/// Two branches, four selects, or either in a loop.
const LEAST_GAIN: usize = 4;

pub fn unswitch(func: &mut Function, target: &Target) -> bool {
    let mut changed = false;
    for kernel in kernels_with(func, Optimisation::Branches, target) {
        for _ in 0..MAX_TESTS {
            let Some((test, insts)) = best_test(func, kernel) else { break };
            split(func, test, &insts);
            changed = true;
        }
    }
    changed
}

/// The test that gains most, and the adjacent instructions to copy for it.
fn best_test(func: &Function, kernel: InstId) -> Option<(ValueId, Vec<InstId>)> {
    let mut users: FastMap<ValueId, (usize, Vec<InstId>)> = FastMap::default();
    for inst in func.walk(func.body_of(kernel)).filter(|&inst| matches!(func[inst].op, Op::If | Op::Select)) {
        let test = func[inst].args[0];
        let own = if func[inst].op == Op::If { BRANCH_GAIN } else { 1 };
        let is_repeated =
            func.ancestors(inst).take_while(|&outer| outer != kernel).any(|outer| repeats(func, outer, test));
        let (gain, insts) = users.entry(test).or_default();
        *gain += if is_repeated { own * LEAST_GAIN } else { own };
        insts.push(inst);
    }
    users.retain(|&test, (gain, _)| *gain >= LEAST_GAIN && func.as_const(test).is_none());
    let uniformity = (!users.is_empty()).then(|| Uniformity::of(func, kernel))?;
    // Selects on a test of the group's number are the compiler's own, and too cheap to copy code for.
    let needed = |users: &[InstId]| {
        if users.iter().any(|&user| func[user].op == Op::If) { Scope::Group } else { Scope::Dispatch }
    };
    users.retain(|&test, (_, users)| uniformity.scope(test) >= needed(users));
    users.sort_by_key(|_, (gain, _)| std::cmp::Reverse(*gain));
    users.iter().take(8).find_map(|(&test, (_, users))| Some((test, extent(func, kernel, test, users)?)))
}

fn repeats(func: &Function, inst: InstId, test: ValueId) -> bool {
    func[inst].op.is_loop() && !func.is_defined_in(test, inst)
}

/// The loop that holds all the users of a test, or else the rest of their region from the first on.
fn extent(func: &Function, kernel: InstId, test: ValueId, users: &[InstId]) -> Option<Vec<InstId>> {
    let path = |inst: InstId| std::iter::once(inst).chain(func.ancestors(inst)).take_while(|&outer| outer != kernel);
    let (first, last) = (users[0], users[users.len() - 1]);
    let start = path(first).find(|&start| path(last).any(|end| func[end].parent == func[start].parent))?;
    let insts = match path(start).skip(1).filter(|&outer| repeats(func, outer, test)).last() {
        Some(outermost) => vec![outermost],
        None if path(last).any(|end| end == start) => vec![start],
        None => func[func[start].parent].insts[func.place_of(start)..].to_vec(),
    };
    let is_shared = |&inst: &InstId| matches!(func[inst].op, Op::Array(ArrayDecl { storage: Storage::Shared, .. }));
    // An operation on matrices is many instructions on the device.
    let has_matrices = || func.walk_insts(&insts).any(|inst| matches!(func[inst].op, Op::Matrix(_)));
    (func.walk_insts(&insts).nth(MAX_COPIED).is_none() && !insts.iter().any(is_shared) && !has_matrices())
        .then_some(insts)
}

fn split(func: &mut Function, test: ValueId, insts: &[InstId]) {
    let region = func[insts[0]].parent;
    let outputs = if let [only] = *insts { func[only].results.clone() } else { func[region].yields.clone() };
    let end = func[region].insts.len();
    func[region].insts.truncate(end - (insts.len() - 1));
    let mut merged = Values::new();
    func.replace(insts[0], |b| {
        let side = |b: &mut Builder, truth| {
            let mut map = ValueMap::default();
            map.set(test, b.bool(truth));
            insts.iter().for_each(|&inst| _ = b.copy_inst(inst, &mut map));
            map.get_all(&outputs)
        };
        merged = b.if_else(test, |b| side(b, true), |b| side(b, false));
        if insts.len() == 1 { merged.clone() } else { b.func[insts[0]].results.clone() }
    });
    if insts.len() > 1 {
        func[region].yields = merged;
    }
}
