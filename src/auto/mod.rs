//! The automatic scheduler. It reads analyses and the target, and gives commands to the driver; it edits nothing itself.

mod fusion;
mod mapping;
mod parallelize;
mod shapes;
mod stencils;

use crate::passes::Outcome;
use crate::schedule::Driver;

pub fn schedule(driver: &mut Driver) -> Outcome {
    driver.on_all(&[
        "inline",
        "clean-up",
        "remove-copies",
        "unroll-short",
        "hoist",
        "hoist-checks",
        "find-counters",
    ])?;
    driver.on_all(&["narrow-scopes", "remove-copies", "promote-elements", "clean-up", "hoist", "forkify"])?;
    parallelize::parallelize(driver)?;
    driver.on_all(&["clean-up", "hoist", "fork-coalesce", "complete-domains", "remove-fills", "clean-up"])?;
    driver.on_all(&["rename-arrays", "remove-copies", "pad-rows", "factor-filters", "fuse-multiply-adds", "dce"])?;
    fusion::fuse(driver)?;
    driver.on_all(&["expand-copies"])?;
    mapping::map_forks(driver)
}
