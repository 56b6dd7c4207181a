//! Clean-ups that know nothing of parallelism.

pub mod copies;
pub mod dce;
pub mod hoist;
pub mod hoist_checks;
pub mod inline;
pub mod mem2reg;
pub mod outline;
pub mod simplify;
pub mod strength;
pub mod unroll;

use self::simplify::Rules;
use crate::ir::Function;

/// Each round enables less than the last, and stopping early is harmless.
const MAX_ROUNDS: usize = 6;

/// Runs `mem2reg`, `simplify` and `dce` until they find no more, and says whether they found any.
pub fn clean_up(func: &mut Function) -> bool {
    let mut changed = mem2reg::promote(func);
    for _ in 0..MAX_ROUNDS {
        let simplified = simplify::simplify(func, Rules::ALL);
        let removed = dce::remove_dead_code(func);
        let promoted = mem2reg::promote(func);
        changed |= simplified.any || removed || promoted;
        if !simplified.reshaped && !promoted {
            break;
        }
    }
    changed
}
