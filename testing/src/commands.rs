//! Random commands, drawn from the scheduler's own table.

use std::hash::{DefaultHasher, Hash, Hasher};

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
        Action::Module(_) | Action::Function(_) if arguments.is_empty() && width < 4 => {
            let _ = driver.on_all(&[entry.name]);
            return Ok(());
        }
        Action::Loops(_) => width,
        _ => 1,
    };
    let (func, recorded) = (driver.entry(), driver.applied.len());
    let (before, mut selections) = (fingerprint(func), selections(func, func.body, width));
    let start = first % selections.len().max(1);
    selections.rotate_left(start);
    for loops in selections.iter().take(TRIES) {
        let is_refused = driver.on_loops(entry.name, &arguments, loops).is_err();
        if fingerprint(driver.entry()) != before {
            return if is_refused {
                Err(format!("`{}` was refused, and yet changed the function", entry.name).into())
            } else {
                Ok(())
            };
        }
        driver.applied.truncate(recorded);
    }
    Ok(())
}

/// Differs, but for chance, between a function and any edit of it.
fn fingerprint(func: &Function) -> u64 {
    let mut hasher = DefaultHasher::new();
    for inst in func.walk(func.body).map(|inst| &func[inst]) {
        (&inst.op, &inst.args, &inst.results, &inst.origin.labels).hash(&mut hasher);
        inst.regions.iter().for_each(|&region| (&func[region].yields, func[region].insts.len()).hash(&mut hasher));
    }
    hasher.finish()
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
