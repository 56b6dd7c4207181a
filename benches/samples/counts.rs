//! Weighs what the kernels for a profile do against the floor, with no device.

use tine::{Counts, Program, Target};

use crate::cases::Case;
use crate::{Outcome, Row, Speeds};

/// Bytes, operations and dispatches are weighed against each other as on an H100, whatever the profile.
const SPEEDS: Speeds = Speeds { bytes: 2.97e6, operations: 132.0 * 128.0 * 1980.0 };
const DISPATCH_US: f64 = 2.1;
const SEGMENT_BYTES: u64 = 32;

pub const COLUMNS: &[&str] =
    &["floor set by", "dispatches", "bytes", "segments", "operations", "atomics", "costliest kernel"];

/// Each access counts as one, whatever its width.
fn operations(counts: &Counts) -> f64 {
    (counts.arithmetic + counts.shared_accesses + counts.subgroup_operations + 32 * counts.subgroup_accesses) as f64
}

pub fn row(case: &Case, target: &Target) -> Outcome<Row> {
    let (program, scalars) = (Program::load(case.path())?, case.scalars());
    let (compiled, binding) = (program.compile(target, &scalars)?, program.signature().bind_partial(&scalars)?);
    let (summary, counts) = (compiled.plan().summarize(&binding)?, compiled.counts(&binding)?);
    let mut bytes = summary.copied_bytes as f64;
    let (mut cost, mut costliest) = (bytes / SPEEDS.bytes, (0.0, ""));
    for used in &summary.kernels {
        let Some(counts) = &counts[used.kernel as usize] else { continue };
        // What a kernel reads again is taken to come from a cache.
        let moved = used.bytes.min(counts.global_bytes_read + counts.global_bytes_written) as f64;
        let own = (moved / SPEEDS.bytes).max(operations(counts) / SPEEDS.operations);
        let own = own + DISPATCH_US * used.dispatches as f64;
        (bytes, cost) = (bytes + moved, cost + own);
        if own > costliest.0 {
            costliest = (own, &counts.name);
        }
    }
    let total = |count: fn(&Counts) -> f64| counts.iter().flatten().map(count).sum::<f64>();
    let floor = case.floor(program.signature())?;
    let (floor_us, limit) = floor.us(SPEEDS);
    let cells = vec![
        limit.into(),
        format!("{}{}", summary.dispatches, if summary.fetches { " a round" } else { "" }),
        format!("{:.2}", bytes / floor.bytes),
        format!("{:.2}", total(|counts| (SEGMENT_BYTES * counts.segments) as f64) / floor.bytes),
        format!("{:.2}", total(operations) / floor.operations),
        format!("{:.1e}", total(|counts| counts.atomics as f64)),
        format!("{}, {:.0}%", costliest.1, 100.0 * costliest.0 / cost),
    ];
    Ok(Row { distance: cost / (floor_us + DISPATCH_US), cells })
}
