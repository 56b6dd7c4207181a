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
mod time_steps;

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
        "guard-short-loops",
        "unroll-short",
        "hoist",
        "hoist-checks",
        "find-counters",
    ])?;
    if driver.changes("version-usual-sizes")? {
        driver.on_all(&["clean-up"])?;
    }
    driver.on_all(&[
        "pull-updates",
        "narrow-scopes",
        "remove-copies",
        "promote-elements",
        "clean-up",
        "hoist",
        "forkify",
    ])?;
    parallelize::parallelize(driver)?;
    driver.on_all(&["clean-up", "hoist", "fork-coalesce", "unroll-short"])?;
    driver.on_all(&["remove-fills"])?;
    if driver.changes("expand-inner-copies")? {
        driver.on_all(&["dce", "fork-coalesce"])?;
    }
    parallelize::store_products(driver)?;
    parallelize::distribute(driver)?;
    if driver.changes("order-dimensions")? {
        driver.on_all(&["clean-up"])?;
    }
    if channels::unroll_channels(driver) {
        driver.on_all(&["clean-up", "hoist"])?;
    }
    driver.on_all(&["complete-domains", "remove-fills", "clean-up"])?;
    driver.on_all(&["rename-arrays", "remove-copies"])?;
    if driver.changes("fold-patches")? {
        driver.on_all(&["clean-up", "hoist"])?;
    }
    driver.on_all(&["pad-rows", "factor-filters", "fuse-multiply-adds", "dce"])?;
    let mut decisions = Decisions::default();
    fusion::fuse(driver, &mut decisions)?;
    driver.on_all(&["expand-copies"])?;
    mapping::map_forks(driver)?;
    // The borders of blocks fold only while the ranges of the forks' indices are known.
    if driver.applied.iter().any(|command| command.name.starts_with("vectorize")) {
        driver.on_all(&["clean-up"])?;
    }
    Ok(decisions.finish(driver.entry()))
}
