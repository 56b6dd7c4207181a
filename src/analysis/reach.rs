//! How far from its own position a stage reads each array, borders included.

use super::ranges::Ranges;
use super::stage::{Axis, Extent, Field, Stage, Tap};
use crate::ir::*;

/// How many remainders, sums and branches of an index are looked through.
const MAX_DEPTH: u32 = 5;

#[derive(Default)]
pub struct Reach {
    /// The arrays that it reads only within these offsets.
    pub extents: FastMap<ValueId, Extent>,
    /// Those of them for which that holds only if the image repeats.
    pub periodic: FastSet<ValueId>,
    /// Its loads of arrays that the interior does not read.
    pub border_taps: Vec<Tap>,
}

/// A guess at the reach for one array, and whether it still holds.
struct Guess {
    extent: Extent,
    is_periodic: bool,
    holds: bool,
}

impl Reach {
    pub fn of(func: &Function, stage: &Stage) -> Reach {
        let border_taps = border_taps(func, stage);
        let mut spans = FastMap::<ValueId, (&Field, Extent)>::default();
        for tap in stage.taps.iter().chain(&border_taps).filter(|tap| !stage.gathered.contains(&tap.field.array)) {
            let (_, span) = spans.entry(tap.field.array).or_insert((&tap.field, [(0, 0); 2]));
            *span = [0, 1].map(|axis| (span[axis].0.min(tap.offset[axis]), span[axis].1.max(tap.offset[axis])));
        }
        // The span of the taps with the position itself suits clamps and guards, and a symmetric one mirrors. A
        // ghost cell reads what a position inside does.
        let guesses = |(array, (field, tight)): (ValueId, (_, Extent))| {
            let mirrored = tight.map(|(low, high)| (low.min(-high), high.max(-low)));
            let ghost =
                [0, 1].map(|axis| (mirrored[axis].0 - stage.margin[axis], mirrored[axis].1 + stage.margin[axis]));
            let all = [(tight, false), (mirrored, false), (tight, true), (ghost, false)];
            (array, (field, all.map(|(extent, is_periodic)| Guess { extent, is_periodic, holds: true })))
        };
        let mut tried: FastMap<ValueId, (&Field, [Guess; 4])> = spans.into_iter().map(guesses).collect();
        let (body, mut ranges) = (func.body_of(stage.fork), Ranges::at(func, stage.fork));
        ranges.enter(func, body);
        ranges.walk(func, body, &mut |ranges, load| {
            let found = (func[load].op == Op::Load).then(|| tried.get_mut(&func[load].args[0])).flatten();
            let Some((field, guesses)) = found else { return };
            // What fits the first guess fits all.
            if !guesses[0].fits(func, ranges, stage, field, load) {
                guesses[0].holds = false;
                guesses[1..]
                    .iter_mut()
                    .for_each(|guess| guess.holds = guess.holds && guess.fits(func, ranges, stage, field, load));
            }
        });
        let mut reach = Reach::default();
        for (array, (_, guesses)) in tried {
            let Some(guess) = guesses.iter().find(|guess| guess.holds) else { continue };
            reach.extents.insert(array, guess.extent);
            reach.periodic.extend(guess.is_periodic.then_some(array));
        }
        Reach { border_taps, ..reach }
    }

    /// Whether the array is read only near the position, with no wrapping around.
    pub fn is_near(&self, array: ValueId) -> bool {
        self.extents.contains_key(&array) && !self.periodic.contains(&array)
    }
}

fn border_taps(func: &Function, stage: &Stage) -> Vec<Tap> {
    let tapped: FastSet<ValueId> = stage.taps.iter().map(|tap| tap.field.array).collect();
    let tap = |load: InstId| {
        let (&array, indices) = func[load].args.split_first().filter(|_| func[load].op == Op::Load)?;
        (!tapped.contains(&array) && !stage.gathered.contains(&array) && !func.is_defined_in(array, stage.fork))
            .then_some(())?;
        let mut places = 0..;
        let axis = |&index: &ValueId| match func.as_int(index) {
            Some(channel) => Some(Axis::Const(channel as i32)),
            None => places.next().map(Axis::Index),
        };
        Some(Tap { field: Field { array, axes: indices.iter().map(axis).collect::<Option<_>>()? }, offset: [0; 2] })
    };
    let taps: FastSet<Tap> = func.walk(func.body_of(stage.fork)).filter_map(tap).collect();
    taps.into_iter().filter(|tap| tap.field.spans(stage.counts.len())).collect()
}

impl Guess {
    fn fits(&self, func: &Function, ranges: &mut Ranges, stage: &Stage, field: &Field, load: InstId) -> bool {
        func[func.body_of(stage.fork)].params.iter().enumerate().all(|(place, &own)| {
            let (axis, plane_axis) = (field.axis_of(place), stage.plane_axis(place));
            let (index, length) = (func[load].args[1 + axis], func.shape(field.array)[axis]);
            let near = Near { own, offsets: plane_axis.map_or((0, 0), |axis| self.extent[axis]), length };
            index == own
                || match self.is_periodic && plane_axis.is_some() {
                    true => near.holds_modulo_length(func, ranges, index, MAX_DEPTH),
                    false => near.holds(func, ranges, index, 0),
                }
        })
    }
}

/// The indices within some offsets of a position, on an axis of this length.
struct Near {
    own: ValueId,
    offsets: (i32, i32),
    length: ValueId,
}

impl Near {
    /// Whether it holds the index once the length is added so many times.
    fn holds(&self, func: &Function, ranges: &mut Ranges, index: ValueId, turns: i64) -> bool {
        let distance =
            (&ranges.sum(func, index) - &ranges.sum(func, self.own)).plus_scaled(turns, &ranges.sum(func, self.length));
        let (low, high) = (i128::from(self.offsets.0), i128::from(self.offsets.1));
        ranges.solver.proves(&(distance.clone() + -low)) && ranges.solver.proves(&(-&distance + high))
    }

    fn holds_modulo_length(&self, func: &Function, ranges: &mut Ranges, index: ValueId, depth: u32) -> bool {
        if [0, -1, 1].into_iter().any(|turns| self.holds(func, ranges, index, turns)) {
            return true;
        }
        let Some(depth) = depth.checked_sub(1) else { return false };
        if let Some([test, then, otherwise]) = func.choice(index) {
            return [(then, true), (otherwise, false)].into_iter().all(|(side, truth)| {
                let mark = ranges.mark();
                ranges.assume(func, test, truth);
                let holds = self.holds_modulo_length(func, ranges, side, depth);
                ranges.leave(mark);
                holds
            });
        }
        let Some((&Op::Binary(op), &[a, b])) = func.def_op(index) else { return false };
        let (whole, length) = (ranges.sum(func, index), ranges.sum(func, self.length));
        let congruent = match op {
            Binary::Rem => (ranges.sum(func, b) == length).then_some(a),
            _ => [a, b]
                .into_iter()
                .find(|&part| [1, -1].map(|turns| ranges.sum(func, part).plus_scaled(turns, &length)).contains(&whole)),
        };
        congruent.is_some_and(|part| self.holds_modulo_length(func, ranges, part, depth))
    }
}
