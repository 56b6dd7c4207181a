//! Chooses the parameters of the shapes that a single fork can take.

use crate::analysis::nests::cost;
use crate::ir::*;
use crate::passes::Outcome;
use crate::passes::shapes::contraction::contraction;
use crate::passes::shapes::rows::row_length;
use crate::schedule::Argument::Int;
use crate::schedule::Driver;

/// Says whether the fork is a contraction.
pub fn tile_contraction(driver: &mut Driver, fork: InstId) -> bool {
    let Some(words) = contraction(driver.entry(), fork).map(|found| found.words(driver.entry())) else { return false };
    // Large tiles fetch least, but only if there are enough of them to keep a good part of the device busy.
    let (enough, registers) = (driver.target.busy_invocations as i32 / 4096, driver.target.registers);
    for (side, tiles) in [(8, enough), (4, enough / 8)] {
        if (side * side) as u32 * words + 32 <= registers {
            let mut tile = |command| driver.on_loops(command, &[Int(side), Int(tiles.max(1))], &[fork]);
            let _ = tile("tile-matrices").or_else(|_| tile("tile-contraction"));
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
