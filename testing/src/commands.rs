//! Random commands, drawn from the scheduler's own table.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHasher;
use tine::analysis::nests::{counts, outermost_loops};
use tine::ir::{Function, InstId, RegionId};
use tine::schedule::table::{self, Action, Entry, Param};
use tine::schedule::{Argument, Command, Driver};

use crate::Outcome;
use crate::choices::Choices;

/// Commands that by design never change the IR.
pub const NOT_PASSES: [&str; 5] = ["async-call", "infer-schedules", "ip-sroa", "print", "sroa"];

/// Commands that ask for a rare structure, which most others spoil.
const PICKY: &[&str] = &[
    "batch-loads",
    "carry-stores",
    "clean-monoid-reduces",
    "collapse",
    "defer-claims",
    "expand-inner-copies",
    "factor-filters",
    "fold-patches",
    "fork-guard-elim",
    "fuse-bands",
    "fuse-strips",
    "fuse-tiles",
    "interchange",
    "keep-rows",
    "loop-fission",
    "narrow-scopes",
    "no-memset",
    "order-dimensions",
    "order-scatter",
    "privatize",
    "pull-updates",
    "recompute",
    "scan-separately",
    "skew",
    "split-at-pivot",
    "split-picks",
    "split-scan",
    "split-search",
    "store-products",
    "store-running",
    "store-terms",
    "tile-contraction",
    "tile-matrices",
    "unroll",
    "unroll-dimension",
    "vectorize-planes",
    "version-usual-sizes",
];

/// On how many selections a command is tried.
const TRIES: usize = 12;
/// Each command that is tried costs the size of the function, so large ones get fewer.
const BUDGET: usize = 24_000;
/// A larger function gets none, since one command can make a hundred copies of it.
const MAX_SIZE: usize = 2500;

/// How much of the automatic schedule to keep. Half of the time, that is up to a step that it takes on chosen loops.
pub fn break_point(automatic: &[Command], choose: &mut Choices) -> usize {
    let is_on_loops = |&place: &usize| automatic[place].selection.iter().any(|pick| !pick.path.is_empty());
    let places: Vec<usize> = (0..automatic.len()).filter(is_on_loops).collect();
    if choose.one_in(2) && !places.is_empty() {
        // Once it has mapped some loops, there is less left to do.
        choose.pick(&places).min(choose.pick(&places))
    } else {
        // The first passes leave nothing for the commands that do a part of their work.
        let end = if choose.one_in(3) { automatic.len() / 4 } else { automatic.len() };
        choose.below(end + 1)
    }
}

/// Tries random commands, mostly after the picky ones. `note` hears of all that has been applied, whenever that grows.
pub fn apply_random(driver: &mut Driver, choose: &mut Choices, mut note: impl FnMut(&[Command])) -> Outcome {
    note(&driver.applied);
    let (mut present, [mut on_picky, mut on_others]) = (Fingerprint::of(driver.entry()), [0; 2]);
    let mut attempt = |entry: &Entry, choose: &mut Choices, spent: &mut usize| -> Outcome {
        *spent += present.size;
        if *spent <= BUDGET && present.size <= MAX_SIZE {
            let recorded = driver.applied.len();
            present = apply_somewhere(driver, entry, choose, present)?;
            if driver.applied.len() > recorded {
                note(&driver.applied);
            }
        }
        Ok(())
    };
    let all: Vec<&Entry> = table::all().collect();
    let mut picky: Vec<&Entry> = all.iter().copied().filter(|entry| PICKY.contains(&entry.name)).collect();
    for _ in 0..picky.len().min(choose.below(4 * PICKY.len())) {
        attempt(picky.swap_remove(choose.below(picky.len())), choose, &mut on_picky)?;
    }
    // Those for forks apply only in the middle of a schedule, so they are drawn twice as often.
    let for_forks = all.iter().filter(|entry| matches!(entry.action, Action::Fork(_) | Action::EveryFork(_)));
    let pool: Vec<&Entry> = all.iter().chain(for_forks).copied().collect();
    (0..choose.below(72)).try_for_each(|_| attempt(choose.pick(&pool), choose, &mut on_others))
}

/// Applies a command with random arguments where it first changes the entry, if anywhere.
fn apply_somewhere(
    driver: &mut Driver,
    entry: &Entry,
    choose: &mut Choices,
    before: Fingerprint,
) -> Outcome<Fingerprint> {
    let arguments: Vec<Argument> = entry.params.iter().filter_map(|param| argument(param, choose)).collect();
    let (first, width) = (choose.below(256), choose.pick(&[2, 1, 2, 3, 4]));
    let suits_all =
        matches!(entry.action, Action::Module(_) | Action::Function(_) | Action::EveryLoop(_) | Action::Each(..));
    if suits_all && arguments.is_empty() && width < 4 && driver.on_all(&[entry.name]).is_ok() {
        return Ok(Fingerprint::of(driver.entry()));
    }
    let width = if let Action::Loops(_) = entry.action { width } else { 1 };
    let (func, recorded) = (driver.entry(), driver.applied.len());
    let mut selections = selections(func, func.body, width);
    // Thousands of copies of a body show no more than a few do, and take long to compile.
    selections.retain(|loops| !matches!(entry.name, "unroll" | "unroll-dimension") || is_short(func, loops[0]));
    let start = first % selections.len().max(1);
    selections.rotate_left(start);
    for loops in selections.iter().take(TRIES) {
        let _ = driver.on_loops(entry.name, &arguments, loops);
        let after = (driver.applied.len() > recorded).then(|| Fingerprint::of(driver.entry()));
        match after {
            Some(after) if after != before => return Ok(after),
            _ => driver.applied.truncate(recorded),
        }
        // Such a pass does not look at the selection.
        if let Action::Function(_) = entry.action {
            break;
        }
    }
    if Fingerprint::of(driver.entry()) == before {
        Ok(before)
    } else {
        Err(format!("`{}` was refused or said that it did nothing, and yet changed the function", entry.name).into())
    }
}

/// Differs, but for chance, between a function and any edit of it.
#[derive(Clone, Copy, PartialEq)]
struct Fingerprint {
    hash: u64,
    /// In instructions.
    size: usize,
}

impl Fingerprint {
    fn of(func: &Function) -> Fingerprint {
        let (mut hasher, mut size) = (FxHasher::default(), 0);
        for inst in func.walk(func.body).map(|inst| &func[inst]) {
            (&inst.op, &inst.args, &inst.results, &inst.origin.labels).hash(&mut hasher);
            inst.regions.iter().for_each(|&region| (&func[region].yields, func[region].insts.len()).hash(&mut hasher));
            size += 1;
        }
        Fingerprint { hash: hasher.finish(), size }
    }
}

fn argument(param: &Param, choose: &mut Choices) -> Option<Argument> {
    Some(match *param {
        Param::Fork(_) => return None,
        // It is on already.
        Param::Bool("on") => Argument::Bool(choose.one_in(8)),
        Param::Bool(_) => Argument::Bool(choose.one_in(2)),
        // Planes of constant number come first.
        Param::Int("dimension", ..) => Argument::Int(choose.pick(&[0, 0, 0, 1, 0, 2])),
        Param::Int("dim", ..) => Argument::Int(choose.pick(&[0, 1, 0, 1, 2, 3])),
        Param::Int("side", 4, _) if !choose.one_in(8) => Argument::Int(choose.pick(&[4, 4, 8])),
        // The sides of a block multiply the code.
        Param::Int("planes" | "rows", 1, _) => Argument::Int(choose.pick(&[2, 1, 2, 3])),
        // Small inputs then reach the version for large ones.
        Param::Int("least" | "terms", 1, _) if choose.one_in(2) => Argument::Int(choose.pick(&[1, 2])),
        Param::Int(_, least, most) => {
            let usual = [2, 4, 1, 8, 4, 16, 32, 64, 128, 256, 3, 5, 100, 1024, 0, i32::MAX];
            let fitting = usual.into_iter().filter(|value| (least..=most).contains(value));
            Argument::Int(choose.pick(&fitting.chain([least]).collect::<Vec<_>>()))
        }
    })
}

fn is_short(func: &Function, inst: InstId) -> bool {
    counts(func, inst).iter().filter_map(|&count| func.as_int(count)).fold(1, i128::saturating_mul) <= 64
}

/// Each run of at most so many loops that follow each other at one depth.
fn selections(func: &Function, region: RegionId, width: usize) -> Vec<Vec<InstId>> {
    let loops = outermost_loops(func, region);
    let inner = loops.iter().flat_map(|&inst| selections(func, func.body_of(inst), width));
    loops.windows(width.min(loops.len()).max(1)).map(Vec::from).chain(inner).collect()
}
