//! The automatic scheduler. It reads analyses and the target, and gives commands to the driver; it edits nothing itself.

mod blocks;
mod channels;
mod decisions;
mod fusion;
mod mapping;
mod parallelize;
mod resampling;
mod shapes;
mod stencils;

pub use self::decisions::Decision;
use self::decisions::Decisions;
use crate::passes::Outcome;
use crate::schedule::Driver;

pub fn schedule(driver: &mut Driver) -> Outcome<Vec<Decision>> {
    driver.on_all(&[
        "inline",
        "clean-up",
        "remove-copies",
        "hoist",
        "unroll-short",
        "hoist",
        "hoist-checks",
        "find-counters",
    ])?;
    if driver.changes("version-small-sizes")? {
        driver.on_all(&["clean-up"])?;
    }
    driver.on_all(&["narrow-scopes", "remove-copies", "promote-elements", "clean-up", "hoist", "forkify"])?;
    parallelize::parallelize(driver)?;
    driver.on_all(&["clean-up", "hoist", "fork-coalesce", "order-dimensions"])?;
    if channels::unroll_channels(driver) {
        driver.on_all(&["clean-up", "hoist"])?;
    }
    driver.on_all(&["complete-domains", "remove-fills", "clean-up"])?;
    driver.on_all(&["rename-arrays", "remove-copies", "pad-rows", "factor-filters", "fuse-multiply-adds", "dce"])?;
    let mut decisions = Decisions::default();
    fusion::fuse(driver, &mut decisions)?;
    driver.on_all(&["expand-copies"])?;
    mapping::map_forks(driver)?;
    Ok(decisions.finish(driver.entry()))
}
