//! Gives a constant length to a short loop whose range is cut at the borders, as `max(y - 2, 0)..min(y + 3, n)` is.
//!
//! Each round tests whether it is one of the loop's own. The loop can then be unrolled, and the tests fold in the interior.

use crate::analysis::ranges::walk_with_ranges;
use crate::ir::*;

const MAX_ROUNDS: i32 = 15;

pub fn guard_short_loops(func: &mut Function) -> bool {
    let is_cut = |inst: InstId| {
        func.is_counted(inst)
            && func
                .ancestors(inst)
                .any(|outer| func[outer].op.is_loop() && func.is_defined_in(func[inst].args[0], outer))
    };
    if !func.walk(func.body).any(is_cut) {
        return false;
    }
    let mut lengths = FastMap::default();
    walk_with_ranges(func, |ranges, inst| {
        if is_cut(inst) && ranges.at_most(func, func[inst].args[0], MAX_ROUNDS.into()) {
            let most = (2..=MAX_ROUNDS).find(|&most| ranges.at_most(func, func[inst].args[0], most.into()));
            lengths.extend(most.map(|most| (inst, most)));
        }
    });
    func.rewrite(|b, inst| {
        let (rounds, args, body) = (b.i32(*lengths.get(&inst)?), b.func[inst].args.clone(), b.func.body_of(inst));
        Some(b.for_loop(rounds, &args[1..], |b, index, carried| {
            let is_own = b.lt(index, args[0]);
            b.if_else(is_own, |b| b.adopt(body, &[&[index], carried].concat())[1..].into(), |_| carried.into())
        }))
    })
}
