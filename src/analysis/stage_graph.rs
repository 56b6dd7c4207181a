//! Stages that can run as one kernel, and how much of each a patch of the results needs.

use super::effects::{Access, all_accesses, written_by};
use super::stage::{Extent, Field, Stage, Tap};
use crate::ir::*;

/// Its stages come after those that they read.
pub struct StageGraph<'s> {
    pub stages: Vec<&'s Stage>,
    /// The place of the stage that writes each array.
    pub producers: FastMap<ValueId, usize>,
    /// The arrays that are wanted outside the graph, and so are stored.
    pub kept: FastSet<ValueId>,
    /// Whether each stage has a kept array or a reduce.
    pub is_root: Vec<bool>,
    /// Whether a stage reads another across a border that wraps around. All then have the same counts.
    pub is_periodic: bool,
}

pub fn hull(a: Extent, b: Extent) -> Extent {
    [0, 1].map(|axis| (a[axis].0.min(b[axis].0), a[axis].1.max(b[axis].1)))
}

pub fn widened(a: Extent, by: Extent) -> Extent {
    [0, 1].map(|axis| (a[axis].0 + by[axis].0, a[axis].1 + by[axis].1))
}

pub const POINT: Extent = [(0, 0); 2];

/// Whether a stage reads an array only near its own position, and as the fields that its producer writes.
pub fn can_feed(producer: &Stage, array: ValueId, consumer: &Stage) -> bool {
    let mut taps = consumer.all_taps().filter(|tap| tap.field.array == array);
    consumer.reach.extents.contains_key(&array)
        && are_alike(producer, consumer)
        && (consumer.reach.is_near(array) || consumer.counts == producer.counts)
        && taps.all(|tap| producer.fields.contains(&tap.field))
}

fn are_alike(a: &Stage, b: &Stage) -> bool {
    a.counts.len() == b.counts.len() && a.images() == b.images()
}

/// The instructions that access each array.
pub type Users = FastMap<ValueId, Vec<InstId>>;

pub fn users(func: &Function) -> Users {
    let mut users = Users::default();
    add_users(&mut users, all_accesses(func, &func[func.body].insts));
    users
}

/// As [`users`], but only for the temporaries that these forks write. It reads nothing before their declarations.
pub fn users_of_temporaries(func: &Function, forks: &[InstId]) -> Users {
    let mut temporaries: FastSet<ValueId> = forks.iter().flat_map(|&fork| written_by(func, fork)).collect();
    temporaries.retain(|&array| func.array(array).is_some_and(|decl| decl.storage == Storage::Local));
    let declarations = temporaries.iter().filter_map(|&array| func.def_inst(array));
    let starts = declarations.map(|inst| func.place_of(func.ancestors(inst).last().unwrap_or(inst)));
    let (later, mut users) = (starts.min().map_or(&[][..], |start| &func[func.body].insts[start..]), Users::default());
    add_users(&mut users, all_accesses(func, later).filter(|access| temporaries.contains(&access.array)));
    users
}

pub fn add_users<'f>(users: &mut Users, accesses: impl Iterator<Item = Access<'f>>) {
    accesses.for_each(|access| users.entry(access.array).or_default().push(access.inst));
}

impl<'s> StageGraph<'s> {
    pub fn new(func: &Function, stages: Vec<&'s Stage>, users: &Users) -> Option<StageGraph<'s>> {
        let (first, mut producers) = (stages.first()?, FastMap::default());
        for (place, stage) in stages.iter().enumerate() {
            are_alike(stage, first).then_some(())?;
            for field in &stage.fields {
                (*producers.entry(field.array).or_insert(place) == place).then_some(())?;
            }
        }
        for (place, stage) in stages.iter().enumerate() {
            let read: FastSet<ValueId> =
                all_accesses(func, &[stage.fork]).filter(|at| at.mode.reads()).map(|at| at.array).collect();
            for (array, &producer) in read.into_iter().filter_map(|array| Some((array, producers.get(&array)?))) {
                (producer < place && can_feed(stages[producer], array, stage)).then_some(())?;
            }
        }
        let is_inside =
            |&user: &InstId| func.ancestors(user).any(|outer| stages.iter().any(|stage| stage.fork == outer));
        let is_kept = |&array: &ValueId| {
            func.array(array).is_some_and(|decl| decl.storage != Storage::Local) || !users[&array].iter().all(is_inside)
        };
        let kept: FastSet<ValueId> = producers.keys().copied().filter(is_kept).collect();
        let is_root = |stage: &&Stage| {
            !func[stage.fork].results.is_empty() || stage.fields.iter().any(|field| kept.contains(&field.array))
        };
        let is_root: Vec<bool> = stages.iter().map(is_root).collect();
        let is_periodic =
            stages.iter().flat_map(|stage| &stage.reach.periodic).any(|array| producers.contains_key(array));
        (!is_periodic || stages.iter().all(|stage| stage.counts == first.counts)).then_some(())?;
        is_root.contains(&true).then_some(StageGraph { stages, producers, kept, is_root, is_periodic })
    }

    pub fn producer(&self, field: &Field) -> Option<usize> {
        self.producers.get(&field.array).copied()
    }

    /// Each stage that a stage reads, with the offsets at which it does, at the borders or else in the interior.
    fn sources(&self, place: usize, at_borders: bool) -> impl Iterator<Item = (usize, Extent)> {
        let stage = self.stages[place];
        let offsets = move |tap: &Tap| {
            if at_borders { stage.reach.extents[&tap.field.array] } else { tap.offset.map(|at| (at, at)) }
        };
        let taps = stage.all_taps().take(if at_borders { usize::MAX } else { stage.taps.len() });
        taps.filter_map(move |tap| Some((self.producer(&tap.field)?, offsets(tap))))
    }

    /// The positions of each stage that one position of the results needs. A stage that nothing needs has none.
    pub fn extents(&self, at_borders: bool) -> Vec<Option<Extent>> {
        let mut extents: Vec<Option<Extent>> = self.is_root.iter().map(|&is_root| is_root.then_some(POINT)).collect();
        for place in (0..self.stages.len()).rev() {
            let Some(own) = extents[place] else { continue };
            for (producer, offsets) in self.sources(place, at_borders) {
                let needed = widened(own, offsets);
                extents[producer] = Some(extents[producer].map_or(needed, |other| hull(other, needed)));
            }
        }
        extents
    }

    /// Like [`StageGraph::extents`], for windows that slide down: the last row of each is the one that a step computes.
    ///
    /// A stage that reads more fields than it writes runs as far ahead as its sources allow, so that fewer rows wait.
    pub fn sliding_extents(&self, at_borders: bool) -> Vec<Option<Extent>> {
        let mut extents = self.extents(at_borders);
        for (place, stage) in self.stages.iter().enumerate() {
            let read: FastSet<&Field> =
                stage.taps.iter().map(|tap| &tap.field).filter(|field| self.producer(field).is_some()).collect();
            let allowed = self
                .sources(place, at_borders)
                .filter_map(|(producer, offsets)| Some(extents[producer]?[0].1 - offsets[0].1))
                .min();
            if let (Some(allowed), Some([rows, _]), true) =
                (allowed, &mut extents[place], read.len() > stage.fields.len())
            {
                rows.1 = rows.1.max(allowed);
            }
        }
        extents
    }
}
