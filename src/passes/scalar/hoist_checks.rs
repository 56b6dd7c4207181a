//! Moves checks out of loops: `for i in 0..n { check(d); … }` becomes `if n > 0 { check(d) }; for i in 0..n { … }`.
//!
//! Those that reach the outermost region with operands that the host knows cost the device nothing. A check under a
//! branch moves with its branch where the test is invariant too.

use crate::ir::*;

pub fn hoist_checks(func: &mut Function) -> bool {
    let mut changed = false;
    func.rewrite(|b, inst| {
        if !b.func[inst].op.is_loop() {
            return None;
        }
        let body = b.func.body_of(inst);
        let (mut moved, mut kept) = (Vec::new(), Vec::new());
        for &inner in &b.func[body].insts {
            if is_invariant_check(b.func, inner, inst) { &mut moved } else { &mut kept }.push(inner);
        }
        if moved.is_empty() {
            return None;
        }
        b.func[body].insts = kept;
        let mut runs = b.bool(true);
        for place in 0..b.func[inst].args.len() - b.func[inst].results.len() {
            let (zero, count) = (b.i32(0), b.func[inst].args[place]);
            let positive = b.lt(zero, count);
            runs = b.and(runs, positive);
        }
        b.if_then(runs, |b| moved.into_iter().for_each(|check| b.push(check)));
        changed = true;
        None
    });
    changed
}

/// Whether this is a check, or a branch that holds nothing else, and is the same in every round.
fn is_invariant_check(func: &Function, inst: InstId, holder: InstId) -> bool {
    func.walk_insts(&[inst]).all(|inner| {
        let Inst { op, args, results, .. } = &func[inner];
        matches!(op, Op::Check(_) | Op::If)
            && results.is_empty()
            && !args.iter().any(|&arg| func.is_defined_in(arg, holder))
    })
}
