//! Cuts the stencil stages of a block into kernels, and picks a shape for each.
//!
//! Stages that a global reduction or an irregular access separates lie on different levels, each as late as it can be. A
//! stage that two levels need is computed in both if that costs less than storing it. The stages of a level are then cut
//! into runs, in their order, so that the sum of traffic and arithmetic is least.

use super::decisions::Decisions;
use super::fusion::{forks_of, merge_into_consumers};
use super::mapping::map_groups;
use crate::analysis::effects::{all_accesses, written_by};
use crate::analysis::stage::{Field, Stage};
use crate::analysis::stage_graph::{StageGraph, Users, can_feed, users};
use crate::ir::*;
use crate::passes::Outcome;
use crate::passes::shapes::bands::Bands;
use crate::passes::shapes::stencil::{StripShape, cost_of_shape};
use crate::schedule::Argument::{Bool, Int};
use crate::schedule::Driver;
use crate::target::Target;

/// How many instructions a GPU runs in the time that it moves a byte.
pub const INSTRUCTIONS_A_BYTE: f64 = 6.0;
/// The most stages in a kernel, which keeps the search linear.
const MAX_STAGES: usize = 24;

type Stages = FastMap<InstId, Stage>;

enum Shape {
    /// Left to the mapping of single forks.
    Alone,
    Merged,
    Tiles,
    Bands,
    Strips(StripShape),
}

pub fn fuse_stencils(driver: &mut Driver, decisions: &mut Decisions, region: RegionId) -> Outcome {
    let find = |func: &Function| -> Stages {
        forks_of(func, region).into_iter().filter_map(|fork| Some((fork, Stage::of(func, fork)?))).collect()
    };
    let mut stages = find(driver.entry());
    if recompute_across_levels(driver, decisions, region, &mut stages) {
        merge_into_consumers(driver, decisions, region)?;
        driver.on_all(&["clean-up"])?;
        stages = find(driver.entry());
    }
    let (func, users) = (driver.entry(), users(driver.entry()));
    let levels = Levels::of(func, region, &stages);
    let families = families(&levels, &stages);
    let runs: Vec<_> = families.iter().flat_map(|family| cut(func, family, &users, driver.target)).collect();
    levels.explain(func, &stages, decisions);
    for (forks, shape) in runs {
        // Where what stands between the stages is in the way, they simply stay apart.
        let made = match shape {
            Shape::Alone => continue,
            Shape::Merged => decisions.fuse(driver, "fork-fuse", &[], &forks).map(|_| Vec::new()),
            Shape::Bands => decisions.fuse(driver, "fuse-bands", &[], &forks),
            Shape::Tiles => decisions.fuse(driver, "fuse-tiles", &[], &forks),
            Shape::Strips(shape) => decisions.fuse(
                driver,
                "fuse-strips",
                &[Int(shape.columns), Bool(shape.keeps_neighbours), Int(shape.rows)],
                &forks,
            ),
        };
        made.into_iter().flatten().try_for_each(|combiner| map_groups(driver, combiner))?;
    }
    Ok(())
}

struct Levels {
    level: FastMap<InstId, u32>,
    /// The later instructions that depend on each, and whether they could share its kernel.
    dependents: FastMap<InstId, Vec<(InstId, bool)>>,
}

impl Levels {
    fn of(func: &Function, region: RegionId, stages: &Stages) -> Levels {
        let mut levels = Levels { level: FastMap::default(), dependents: FastMap::default() };
        // For each array, what last wrote it and what has read it since.
        let mut last = FastMap::<ValueId, (Option<InstId>, Vec<InstId>)>::default();
        for &inst in &func[region].insts {
            let givers = func
                .free_values(inst)
                .into_iter()
                .filter_map(|value| func.def_inst(value))
                .filter(|def| levels.level.contains_key(def));
            let mut needs: FastMap<InstId, bool> = givers.map(|def| (def, func[def].regions.is_empty())).collect();
            let touched: FastSet<(ValueId, bool)> =
                all_accesses(func, &[inst]).map(|access| (access.array, access.mode.writes())).collect();
            for &(array, writes) in &touched {
                let (writer, readers) = last.entry(array).or_default();
                let feeds = |writer: &InstId| {
                    !writes
                        && stages.get(writer).zip(stages.get(&inst)).is_some_and(|(from, to)| can_feed(from, array, to))
                };
                writer.iter().for_each(|writer| *needs.entry(*writer).or_insert(true) &= feeds(writer));
                needs.extend(readers.iter().filter(|_| writes).map(|&reader| (reader, false)));
            }
            for (array, writes) in touched {
                if writes { last[&array] = (Some(inst), Vec::new()) } else { last[&array].1.push(inst) }
            }
            let level = needs.iter().map(|(earlier, &is_close)| levels.level[earlier] + u32::from(!is_close)).max();
            levels.level.insert(inst, level.unwrap_or(0));
            needs
                .into_iter()
                .for_each(|(earlier, is_close)| levels.dependents.entry(earlier).or_default().push((inst, is_close)));
        }
        for fork in stages.keys().rev().filter(|&&fork| func[fork].results.is_empty()) {
            let latest = levels
                .dependents
                .get(fork)
                .into_iter()
                .flatten()
                .map(|(later, is_close)| levels.level[later] - u32::from(!is_close))
                .min();
            levels.level[fork] = latest.unwrap_or(levels.level[fork]);
        }
        levels
    }

    /// Notes for each array between two forks why it would be stored.
    fn explain(&self, func: &Function, stages: &Stages, decisions: &mut Decisions) {
        let edges =
            self.dependents.iter().flat_map(|(&from, all)| all.iter().map(move |&(to, is_close)| (from, to, is_close)));
        for (from, to, is_close) in edges.filter(|&(from, to, _)| func[from].op.is_loop() && func[to].op.is_loop()) {
            let why = match (stages.contains_key(&from), stages.contains_key(&to), is_close) {
                (false, ..) => {
                    "the first loop is no map over an image, free of checks, whose elements could be made one by one"
                }
                (_, false, _) => "the second loop is no map over an image, free of checks",
                (.., false) => "the second loop reads it far from its own position",
                _ if self.level[&from] != self.level[&to] => {
                    "the second loop must wait for a reduction or a stored array, and computing it again would cost more"
                }
                _ => "one kernel would need too many registers or too wide a halo",
            };
            let written = written_by(func, from);
            let read =
                all_accesses(func, &[to]).filter(|access| access.mode.reads() && written.contains(&access.array));
            read.for_each(|access| decisions.note_stored(func, access.array, [from, to], why));
        }
    }
}

fn bytes<'a>(func: &Function, fields: impl IntoIterator<Item = &'a Field>) -> f64 {
    fields.into_iter().collect::<FastSet<_>>().iter().map(|field| func.ty(field.array).bytes() as f64).sum()
}

fn recompute_across_levels(
    driver: &mut Driver,
    decisions: &mut Decisions,
    region: RegionId,
    stages: &mut Stages,
) -> bool {
    let (mut levels, mut changed) = (Levels::of(driver.entry(), region, stages), false);
    for fork in stages.keys().copied().rev().collect::<Vec<_>>() {
        let (func, stage) = (driver.entry(), &stages[&fork]);
        let Some(dependents) = levels.dependents.get(&fork).filter(|all| all.iter().all(|dependent| dependent.1))
        else {
            continue;
        };
        let level = dependents.iter().map(|dependent| levels.level[&dependent.0]).max().expect("it has a dependent");
        let is_temporary =
            stage.fields.iter().all(|field| func.array(field.array).is_some_and(|decl| decl.storage == Storage::Local));
        if level == levels.level[&fork] || !is_temporary {
            continue;
        }
        let there = stages.values().filter(|other| levels.level[&other.fork] == level);
        let at_hand: FastSet<&Field> = there.flat_map(|other| &other.taps).map(|tap| &tap.field).collect();
        let fetched = stage.taps.iter().map(|tap| &tap.field).filter(|field| !at_hand.contains(field));
        if f64::from(stage.cost) >= INSTRUCTIONS_A_BYTE * (2.0 * bytes(func, &stage.fields) - bytes(func, fetched)) {
            continue;
        }
        let consumers =
            dependents.iter().map(|dependent| dependent.0).filter(|consumer| levels.level[consumer] == level);
        let selection: Vec<InstId> = [fork].into_iter().chain(consumers).collect();
        let Ok(copy) = decisions.fuse(driver, "recompute", &[], &selection) else { continue };
        let func = driver.entry();
        stages.extend(copy.iter().chain(&selection[1..]).filter_map(|&fork| Some((fork, Stage::of(func, fork)?))));
        stages.sort_by_cached_key(|&fork, _| func.place_of(fork));
        (levels, changed) = (Levels::of(func, region, stages), true);
    }
    changed
}

/// The sets of stages on one level that feed each other or tap the same arrays, each in order.
fn families<'s>(levels: &Levels, stages: &'s Stages) -> Vec<Vec<&'s Stage>> {
    let (mut parent, mut first_user): (Vec<usize>, _) = ((0..stages.len()).collect(), FastMap::default());
    let root = |parent: &[usize], place: usize| {
        std::iter::successors(Some(place), |&at| Some(parent[at]).filter(|&up| up != at)).last().unwrap_or(place)
    };
    for (place, stage) in stages.values().enumerate() {
        for field in stage.fields.iter().chain(stage.all_taps().map(|tap| &tap.field)) {
            let other = root(
                &parent,
                *first_user.entry((field.array, levels.level[&stage.fork], stage.counts.len())).or_insert(place),
            );
            let own = root(&parent, place);
            parent[own.max(other)] = own.min(other);
        }
    }
    let mut families = FastMap::<usize, Vec<&Stage>>::default();
    stages
        .values()
        .enumerate()
        .for_each(|(place, stage)| families.entry(root(&parent, place)).or_default().push(stage));
    families.into_values().collect()
}

/// The cheapest division of a family into runs.
fn cut(func: &Function, family: &[&Stage], users: &Users, target: &Target) -> Vec<(Vec<InstId>, Shape)> {
    // For each number of stages done, the least cost so far, and the start and the shape of the last run.
    let mut best: Vec<Option<(f64, usize, Shape)>> = family.iter().map(|_| None).collect();
    best.insert(0, Some((0.0, 0, Shape::Alone)));
    for start in 0..family.len() {
        let before = best[start].as_ref().expect("a single stage always runs").0;
        let mut strips = Vec::from_iter([4, 2, 1].into_iter().flat_map(|columns| {
            [true, false].map(|keeps_neighbours| StripShape { columns, keeps_neighbours, rows: 0 })
        }));
        for end in start + 1..=family.len().min(start + MAX_STAGES) {
            let graph = StageGraph::new(func, family[start..end].to_vec(), users);
            let Some((cost, shape)) = graph
                .and_then(|graph| cheapest_shape(func, &graph, &mut strips, target))
                .or((end == start + 1).then_some((0.0, Shape::Alone)))
            else {
                break;
            };
            if best[end].as_ref().is_none_or(|found| before + cost < found.0) {
                best[end] = Some((before + cost, start, shape));
            }
        }
    }
    let mut runs = Vec::new();
    while let Some((_, start, shape)) = best.pop().flatten().filter(|_| !best.is_empty()) {
        runs.push((family[start..best.len()].iter().map(|stage| stage.fork).collect(), shape));
        best.truncate(start + 1);
    }
    runs.reverse();
    runs
}

/// In instructions, the time that a position's loads and stores take.
pub fn traffic(func: &Function, graph: &StageGraph) -> f64 {
    let taps = graph.stages.iter().flat_map(|stage| &stage.taps);
    let read = taps.map(|tap| &tap.field).filter(|field| graph.producer(field).is_none());
    let written = graph.stages.iter().flat_map(|stage| &stage.fields).filter(|field| graph.kept.contains(&field.array));
    INSTRUCTIONS_A_BYTE * (bytes(func, read) + bytes(func, written))
}

/// Drops from `strips` the shapes that have no room for this run, and so none for a longer one.
fn cheapest_shape(
    func: &Function,
    graph: &StageGraph,
    strips: &mut Vec<StripShape>,
    target: &Target,
) -> Option<(f64, Shape)> {
    let (stages, traffic) = (&graph.stages, traffic(func, graph));
    let taps = || stages.iter().flat_map(|stage| &stage.taps);
    let work: f64 = stages.iter().map(|stage| f64::from(stage.cost)).sum();
    let is_pointwise = taps().all(|tap| tap.offset == [0; 2]);
    if stages.iter().all(|stage| stage.counts == stages[0].counts) && is_pointwise {
        return Some((traffic + work, if stages.len() == 1 { Shape::Alone } else { Shape::Merged }));
    }
    let mut fitting = Vec::new();
    strips.retain(|&shape| {
        let cost = cost_of_shape(func, graph, Some(shape), target);
        fitting.extend(cost.map(|cost| (cost, Shape::Strips(shape))));
        // Whether a line folds into whole words changes back and forth as its halo grows.
        cost.is_some() || stages[0].is_line() && shape.columns < 4
    });
    let other = match stages[..] {
        // Each tap is then a load, with its address and its border rule.
        [_] => Some((work + 6.0 * taps().count() as f64, Shape::Alone)),
        _ => cost_of_shape(func, graph, None, target).map(|cost| (cost, Shape::Tiles)),
    };
    let bands = Bands::new(func, graph, target).and_then(|bands| bands.cost(func, target));
    fitting
        .into_iter()
        .chain(other)
        .chain(bands.map(|cost| (cost, Shape::Bands)))
        .min_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(cost, shape)| (traffic + cost, shape))
}
