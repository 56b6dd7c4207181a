//! Chooses the parameters of the shapes that a single fork can take.

use crate::analysis::effects::{all_accesses, const_count};
use crate::analysis::nests::{cost, counts, follows, outermost_loops};
use crate::ir::*;
use crate::passes::Outcome;
use crate::passes::shapes::contraction::contraction;
use crate::passes::shapes::rows::row_length;
use crate::schedule::Argument::Int;
use crate::schedule::Driver;
use crate::target::Optimisation;

/// An invocation should move this many bytes of each array, or groups cannot be launched as fast as memory serves them.
const BYTES_AN_INVOCATION: usize = 16;
/// Past this many instructions an invocation, memory is not what limits a kernel.
const MAX_VECTOR_COST: u32 = 512;

pub fn vectorize(driver: &mut Driver, fork: InstId) -> Outcome {
    if driver.target.skipped.contains(&Optimisation::Vectorize) {
        return Ok(());
    }
    let func = driver.entry();
    let (body, counts) = (func.body_of(fork), counts(func, fork));
    let Some(&column) = func[body].params.last().filter(|_| outermost_loops(func, body).is_empty()) else {
        return Ok(());
    };
    let element_bytes = all_accesses(func, &[fork]).filter_map(|access| {
        let axis = access.indices.iter().rposition(|&index| func.as_const(index).is_none())?;
        let channels =
            const_count(func, access.array, axis + 1).filter(|_| follows(func, access.indices[axis], column, 6))?;
        Some(channels * func.ty(access.array).bytes())
    });
    let Some(narrowest) = element_bytes.min() else { return Ok(()) };
    let affordable = (MAX_VECTOR_COST / cost(func, fork).max(1)) as usize;
    let is_few = counts
        .iter()
        .try_fold(1i128, |all, &count| all.checked_mul(func.as_int(count)?))
        .is_some_and(|all| all <= 4096);
    let elements = BYTES_AN_INVOCATION.div_ceil(narrowest.max(1)).next_power_of_two().min(affordable);
    if elements < 2 || is_few {
        return Ok(());
    }
    // Rows are aligned to four elements and no more, so a larger block takes several.
    let elements = 1 << elements.ilog2();
    let columns = if counts.len() > 1 { elements.min(4) } else { elements };
    driver.on_loops("vectorize", &[Int(elements / columns), Int(columns)], &[fork]).map(drop)
}

/// Says whether the fork is a contraction.
pub fn tile_contraction(driver: &mut Driver, fork: InstId) -> bool {
    let Some(words) = contraction(driver.entry(), fork).map(|found| found.words(driver.entry())) else { return false };
    // Large tiles fetch least, but only if there are enough of them to keep a good part of the device busy.
    let (enough, registers) = (driver.target.busy_invocations as i32 / 4096, driver.target.registers);
    for (side, tiles) in [(8, enough), (4, enough / 8)] {
        if (side * side) as u32 * words + 32 <= registers {
            let _ = driver.on_loops("tile-contraction", &[Int(side), Int(tiles.max(1))], &[fork]);
        }
    }
    true
}

pub fn keep_rows(driver: &mut Driver, fork: InstId) -> Outcome {
    let (func, target) = (driver.entry(), driver.target);
    let Some((length, _)) = row_length(func, fork) else { return Ok(()) };
    let (known, work, mut least) = (func.as_int(length), cost(func, fork), 48);
    for (size, blocks) in [(64, 1), (128, 2), (256, 2), (256, 4), (1024, 4)] {
        let size = target.group_size(size) as i32;
        let most = 4 * size * blocks;
        let is_wanted = least <= most && known.is_none_or(|known| (least.into()..=most.into()).contains(&known));
        if is_wanted && 4 * blocks as u32 * work <= 4096 && 8 * blocks as u32 + 16 <= target.registers {
            driver.on_loops("keep-rows", &[Int(least), Int(size), Int(blocks)], &[fork])?;
        }
        least = least.max(most + 1);
    }
    Ok(())
}
