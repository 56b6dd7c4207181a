//! The automatic scheduler. It reads analyses and the target, and gives commands to the driver; it edits nothing itself.

mod mapping;
mod parallelize;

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
    driver.on_all(&["clean-up", "remove-fills", "clean-up", "hoist", "fork-coalesce", "pad-rows", "expand-copies"])?;
    driver.on_all(&["fuse-multiply-adds"])?;
    mapping::map_forks(driver)
}
