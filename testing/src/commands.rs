//! Random commands, drawn from the scheduler's own table.

use tine::analysis::nests::outermost_loops;
use tine::ir::{Function, InstId, RegionId};
use tine::schedule::table::{self, Action, Entry, Param};
use tine::schedule::{Argument, Driver};

use crate::Outcome;
use crate::choices::Choices;

/// On how many selections a command is tried.
const TRIES: usize = 12;

/// Applies a random command where it is first accepted, if anywhere.
pub fn apply_random(driver: &mut Driver, choose: &mut Choices) -> Outcome {
    let entry: &Entry = choose.pick(&table::all().collect::<Vec<_>>());
    let arguments: Vec<Argument> = entry.params.iter().filter_map(|param| argument(param, choose)).collect();
    let (first, width) = (choose.below(256), choose.pick(&[2, 1, 2, 3, 4]));
    let width = match entry.action {
        Action::Module(_) | Action::Function(_) if arguments.is_empty() => return Ok(_ = driver.on_all(&[entry.name])),
        Action::Loops(_) => width,
        _ => 1,
    };
    let (before, mut selections) =
        (tine::ir::print_function(driver.entry()), selections(driver.entry(), driver.entry().body, width));
    let start = first % selections.len().max(1);
    selections.rotate_left(start);
    for loops in selections.iter().take(TRIES) {
        if driver.on_loops(entry.name, &arguments, loops).is_ok() {
            return Ok(());
        }
        if tine::ir::print_function(driver.entry()) != before {
            return Err(format!("`{}` was refused, and yet changed the function", entry.name).into());
        }
    }
    Ok(())
}

fn argument(param: &Param, choose: &mut Choices) -> Option<Argument> {
    Some(match *param {
        Param::Fork(_) => return None,
        Param::Bool(_) => Argument::Bool(choose.one_in(2)),
        Param::Int(_, least, most) => {
            let usual = [2, 4, 1, 8, 4, 16, 32, 64, 128, 256, 3, 5, 100, 1024, 0, i32::MAX];
            let fitting = usual.into_iter().filter(|value| (least..=most).contains(value));
            Argument::Int(choose.pick(&fitting.chain([least]).collect::<Vec<_>>()))
        }
    })
}

/// Each run of at most so many loops that follow each other at one depth.
fn selections(func: &Function, region: RegionId, width: usize) -> Vec<Vec<InstId>> {
    let loops = outermost_loops(func, region);
    let inner = loops.iter().flat_map(|&inst| selections(func, func.body_of(inst), width));
    loops.windows(width.min(loops.len()).max(1)).map(Vec::from).chain(inner).collect()
}
