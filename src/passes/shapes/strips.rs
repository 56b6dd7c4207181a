//! Runs a graph of stages on the interior of the image as sliding strips.
//!
//! A lane owns a few adjacent columns and slides down the rows, with each stage's window in carried values. Columns of
//! other lanes come by shuffle, so the outermost lanes of a subgroup compute meaningless values and store nothing.
//! There is no shared memory, no barrier and no border test. A line is folded into rows as wide as a subgroup.

use super::tiles::Rect;
use crate::analysis::stage::{Extent, Field};
use crate::analysis::stage_graph::{POINT, StageGraph, hull, widened};
use crate::ir::*;
use crate::passes::forks::reshape::{checked_product, is_index, unflatten};
use crate::passes::forks::version::saturating_product;
use crate::target::Target;

/// Rows in one round of the loop, which is also how far ahead inputs are loaded. Windows of three rows then never move.
const ROUND: i32 = 3;
/// Short strips spend their time filling windows, and long ones are too few to fill the device.
const ROUNDS_OF_A_STRIP: (i32, i32) = (4, 24);
/// Past this many instructions a round, the code outgrows the instruction cache and the driver's patience.
const MAX_ROUND_COST: u32 = 6000;

#[derive(Clone, Copy)]
pub struct StripShape {
    /// 1, 2 or 4.
    pub columns: i32,
    /// Whether values from other lanes stay in the windows, or are shuffled again for each row that needs them.
    pub keeps_neighbours: bool,
    /// About how long a strip is. With 0 that follows the sizes.
    pub rows: i32,
}

/// What a window holds.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Source {
    Input(Field),
    /// A stage, and a place among its fields and terms.
    Stage(usize, usize),
}

/// A source by its place, a row relative to the round's first, and a column relative to the lane's first.
type Key = (usize, i32, i32);

pub struct Strips<'g> {
    graph: &'g StageGraph<'g>,
    shape: StripShape,
    subgroup: i32,
    extents: Vec<Option<Extent>>,
    /// The positions of each source that one position of the results needs.
    sources: FastMap<Source, Extent>,
    /// The sources of each stage's taps.
    tapped: Vec<Vec<usize>>,
    /// The sources that are stored or reduced.
    results: Vec<usize>,
    carried: Vec<Key>,
    /// The lanes at the left and the right that only serve others.
    halo: [i32; 2],
    words: u32,
    /// For each row.
    shuffles: u32,
}

/// Where the strips lie, as the host computes it.
pub struct Layout {
    pub interior: Rect,
    pub groups: ValueId,
    strips_in_group: i32,
    count: ValueId,
    across: ValueId,
    rounds: ValueId,
    all_rounds: ValueId,
}

impl<'g> Strips<'g> {
    pub fn new(func: &Function, graph: &'g StageGraph<'g>, shape: StripShape, target: &Target) -> Option<Strips<'g>> {
        let subgroup = target.subgroup_size().filter(|&size| size <= target.group_size(128))? as i32;
        let (sources, tapped, results, carried) = Default::default();
        let mut strips = Strips {
            graph,
            shape,
            subgroup,
            extents: graph.sliding_extents(false),
            sources,
            tapped,
            results,
            carried,
            halo: [0; 2],
            words: 0,
            shuffles: 0,
        };
        // For each source and column, the first and the last row that a step reads.
        let mut reads = FastMap::<(usize, i32), (i32, i32)>::default();
        for (place, stage) in graph.stages.iter().enumerate() {
            let mut read = |strips: &mut Strips, source: Source, from: Extent, offset: [i32; 2]| {
                let (needed, row) = (widened(from, offset.map(|at| (at, at))), from[0].1 + offset[0]);
                let entry = strips.sources.entry(source);
                let source = entry.index();
                entry.and_modify(|extent| *extent = hull(*extent, needed)).or_insert(needed);
                for column in (0..shape.columns).flat_map(|own| [own, own + offset[1]]) {
                    reads
                        .entry((source, column))
                        .and_modify(|rows| *rows = (rows.0.min(row), rows.1.max(row)))
                        .or_insert((row, row));
                }
                source
            };
            let mut tapped = Vec::new();
            for (tap, extent) in stage.taps.iter().zip(strips.extents[place].into_iter().cycle()) {
                let made = graph
                    .producer(&tap.field)
                    .and_then(|at| Some((at, graph.stages[at].fields.iter().position(|field| *field == tap.field)?)));
                tapped.push(read(
                    &mut strips,
                    made.map_or_else(|| Source::Input(tap.field.clone()), |(at, output)| Source::Stage(at, output)),
                    extent,
                    tap.offset,
                ));
            }
            strips.tapped.push(tapped);
            for output in 0..stage.fields.len() + func[stage.fork].results.len() {
                if stage.fields.get(output).is_none_or(|field| graph.kept.contains(&field.array)) {
                    let source = read(&mut strips, Source::Stage(place, output), POINT, [0; 2]);
                    strips.results.push(source);
                }
            }
        }
        strips.plan_windows(func, reads);
        let (left, right) = strips.sources.values().copied().fold(POINT, hull)[1];
        strips.halo = [-left, right].map(|columns| (columns + shape.columns - 1) / shape.columns);
        (strips.useful_lanes() > 0 && strips.fold().is_none_or(|pitch| pitch % 4 == 0)).then_some(strips)
    }

    fn plan_windows(&mut self, func: &Function, reads: FastMap<(usize, i32), (i32, i32)>) {
        for ((source, column), (first, last)) in reads {
            let (newest, ty) = match self.sources.get_index(source).expect("it is a source") {
                (Source::Input(field), extent) => (extent[0].1 + ROUND, func.ty(field.array)),
                (&Source::Stage(place, output), _) => {
                    let ty =
                        self.graph.stages[place].fields.get(output).map_or(Scalar::F32, |field| func.ty(field.array));
                    (self.extents[place].expect("it is read")[0].1, ty)
                }
            };
            let is_own = (0..self.shape.columns).contains(&column);
            let rows = first..if is_own {
                newest
            } else if self.shape.keeps_neighbours {
                last
            } else {
                first
            };
            self.words += rows.len() as u32 * ty.bytes().div_ceil(4) as u32;
            self.shuffles += if is_own {
                0
            } else if self.shape.keeps_neighbours {
                1
            } else {
                (last - first + 1) as u32
            };
            self.carried.extend(rows.map(|row| (source, row, column)));
        }
    }

    fn useful_lanes(&self) -> i32 {
        self.subgroup - self.halo[0] - self.halo[1]
    }

    /// About how many instructions a position takes, unless the windows outgrow the registers, the code is too long, or
    /// most lanes are halo.
    pub fn cost(&self, target: &Target) -> Option<f64> {
        let (stages, columns) = (&self.graph.stages, self.shape.columns as u32);
        let work: u32 = stages.iter().map(|stage| stage.cost).sum();
        let in_flight =
            12 + 2 * stages.iter().map(|stage| stage.fields.len() as u32).max().unwrap_or(0).max(1) * columns;
        let weights: u32 = stages.iter().map(|stage| stage.invariants).sum();
        let fits = self.words + in_flight + weights / target.uniforms_in_a_register <= target.registers
            && work * ROUND as u32 * columns <= MAX_ROUND_COST;
        let rows = self.sources.values().copied().fold(POINT, hull)[0];
        let overlap = f64::from(self.subgroup) / f64::from(self.useful_lanes());
        let filling = 1.0 + f64::from(rows.1 - rows.0) / f64::from(ROUND * ROUNDS_OF_A_STRIP.1);
        // A shuffle takes about four slots, and each row has its addresses to find.
        let own = f64::from(work) + f64::from(4 * self.shuffles + 8) / f64::from(columns);
        (fits && overlap <= 2.0).then_some(own * overlap * filling)
    }

    /// What bounds the interior: a domain, and how far within each of its borders the strips must stay.
    fn limits(&self, b: &mut Builder) -> Vec<([ValueId; 2], Extent)> {
        let (lanes, one) = ((-self.halo[0] * self.shape.columns, self.halo[1] * self.shape.columns), b.i32(1));
        let stages = self.graph.stages.iter().zip(&self.extents).filter_map(|(stage, extent)| {
            // Loads that are not taps are made by every lane, the outermost too.
            let extent =
                extent.map(|[rows, columns]| [rows, if stage.gathered.is_empty() { columns } else { lanes }])?;
            Some((
                stage.plane(one, |place| stage.counts[place]),
                widened(extent, stage.margin.map(|margin| (-margin, margin))),
            ))
        });
        let inputs = self.sources.iter().filter_map(|(source, extent)| {
            let Source::Input(field) = source else { return None };
            let domain = self.graph.stages[0].plane(one, |place| b.func.shape(field.array)[field.axis_of(place)]);
            Some((
                domain,
                match self.fold() {
                    Some(pitch) => [(0, 0), (lanes.0, lanes.1 + ROUND * pitch)],
                    None => [(extent[0].0, extent[0].1 + ROUND), lanes],
                },
            ))
        });
        stages.chain(inputs).collect()
    }

    /// A line is folded into rows of this many columns, which one subgroup spans.
    fn fold(&self) -> Option<i32> {
        self.graph.stages[0].is_line().then(|| self.useful_lanes() * self.shape.columns)
    }

    /// About how thick the frame around the interior is, above or below and at the sides.
    pub fn frame(&self) -> [i32; 2] {
        let margin = self.graph.stages.iter().map(|stage| stage.margin[0].max(stage.margin[1])).max().unwrap_or(0);
        let rows = self.sources.values().copied().fold(POINT, hull)[0];
        [(-rows.0).max(rows.1 + 2 * ROUND - 1), (self.halo[0].max(self.halo[1]) * self.shape.columns).max(margin) + 3]
    }

    /// The interior, with its rounds down and its blocks across.
    fn interior(&self, b: &mut Builder, whole: Rect) -> (Rect, [ValueId; 2]) {
        // Whole words of bytes belong to the strips or to the frame.
        let (limits, steps) = (self.limits(b), self.fold().map_or([ROUND, 4], |pitch| [1, ROUND * pitch]));
        let first = [0, 1].map(|axis| limits.iter().map(|limit| -limit.1[axis].0).max().unwrap_or(0).max(0));
        let first = [first[0], (first[1] + 3) / 4 * 4];
        let counts = [0, 1].map(|axis| {
            let end = limits.iter().fold(whole.end[axis], |end, (domain, extent)| {
                let length = b.binary_const(Binary::Max, domain[axis], 0);
                let own = b.binary_const(Binary::Sub, length, extent[axis].1);
                b.min(end, own)
            });
            let length = b.binary_const(Binary::Sub, end, first[axis]);
            let length = b.binary_const(Binary::Max, length, 0);
            b.binary_const(Binary::Div, length, steps[axis])
        });
        let least = b.min(counts[0], counts[1]);
        let is_empty = b.compare_const(Compare::Eq, least, 0);
        let (mut interior, zero) = (whole, b.i32(0));
        for (axis, count) in counts.into_iter().enumerate() {
            let (start, step) = (b.i32(first[axis]), b.i32(steps[axis]));
            interior.start[axis] = b.select(is_empty, whole.end[axis], start);
            let end = b.mul_add(count, step, start);
            interior.end[axis] = b.select(is_empty, whole.end[axis], end);
        }
        if self.fold().is_none() {
            // An image too narrow for strips is all left side, whose tiles are tall.
            let is_narrow = b.compare_const(Compare::Eq, counts[1], 0);
            interior.start[0] = b.select(is_narrow, zero, interior.start[0]);
        }
        let [rounds, blocks] = match self.fold() {
            Some(_) => [counts[1], b.i32(self.useful_lanes())],
            None => [counts[0], b.binary_const(Binary::Mul, counts[1], 4 / self.shape.columns)],
        };
        (interior, [b.select(is_empty, zero, rounds), blocks])
    }

    pub fn lay_out(&self, b: &mut Builder, whole: Rect, group_size: u32, target: &Target) -> Layout {
        let (interior, [all_rounds, blocks]) = self.interior(b, whole);
        let (useful, images) = (b.i32(self.useful_lanes()), self.graph.stages[0].images());
        let across = b.div_ceil(blocks, useful);
        let work = saturating_product(b, &[images, &[all_rounds, across]].concat());
        let rounds = b.binary_const(Binary::Div, work, (target.busy_invocations / 4 / self.subgroup as u32).max(1));
        let rounds = b.binary_const(Binary::Min, rounds, ROUNDS_OF_A_STRIP.1);
        let rounds = b.binary_const(Binary::Max, rounds, ROUNDS_OF_A_STRIP.0);
        let rounds = if self.shape.rows > 0 { b.i32((self.shape.rows + ROUND - 1) / ROUND) } else { rounds };
        let (down, strips_in_group) = (b.div_ceil(all_rounds, rounds), group_size as i32 / self.subgroup);
        let (count, in_group) = (checked_product(b, &[down, across]), b.i32(strips_in_group));
        Layout { interior, groups: b.div_ceil(count, in_group), strips_in_group, count, across, rounds, all_rounds }
    }

    /// Appends the work of one invocation of a group of strips, and gives its terms of all reduces.
    pub fn append(
        &self,
        b: &mut Builder,
        layout: &Layout,
        image: &[ValueId],
        [group, invocation]: [ValueId; 2],
        reduces: &[Binary],
        identities: &[ValueId],
    ) -> Values {
        let (in_group, own) = (b.i32(layout.strips_in_group), b.binary_const(Binary::Div, invocation, self.subgroup));
        let strip = b.mul_add(group, in_group, own);
        let exists = b.lt(strip, layout.count);
        b.if_else(
            exists,
            |b| self.slide(b, layout, image, [strip, invocation], reduces, identities),
            |_| identities.into(),
        )
    }

    fn slide(
        &self,
        b: &mut Builder,
        layout: &Layout,
        image: &[ValueId],
        [strip, invocation]: [ValueId; 2],
        reduces: &[Binary],
        identities: &[ValueId],
    ) -> Values {
        let (lane, at) = (
            b.binary_const(Binary::Rem, invocation, self.subgroup),
            unflatten(b, strip, &[layout.count, layout.across]),
        );
        let [first_block, end_block] = [layout.interior.start[1], layout.interior.end[1]]
            .map(|column| b.binary_const(Binary::Shr, column, self.shape.columns.ilog2()));
        let (useful, place) = (b.i32(self.useful_lanes()), b.binary_const(Binary::Sub, lane, self.halo[0]));
        let block = b.mul_add(at[1], useful, first_block);
        let block = b.add(block, place);
        let (is_useful, is_inside) = (is_index(b, place, useful), b.lt(block, end_block));
        let (stores, last_block) =
            (b.and(is_useful, is_inside), b.binary_const(Binary::Add, end_block, self.halo[1] - 1));
        let block = b.min(block, last_block);
        let column = b.binary_const(Binary::Mul, block, self.shape.columns);
        let (done, step) = (b.mul(at[0], layout.rounds), b.i32(ROUND));
        let (top, left) = (b.mul_add(done, step, layout.interior.start[0]), b.sub(layout.all_rounds, done));
        let rounds = b.min(left, layout.rounds);

        let mut window = Window { strips: self, image, lane, origin: [top, column], values: FastMap::default() };
        window.load_inputs(b, i32::MIN, ROUND);
        let mut by_age = self.carried.clone();
        by_age.sort_by_key(|&(source, row, _)| row - self.sources[source][0].1);
        by_age.into_iter().for_each(|key| _ = window.value(b, key));
        let initial: Values =
            self.carried.iter().map(|key| window.values[key]).chain(identities.iter().copied()).collect();
        let last = b.for_loop(rounds, &initial, |b, round, carried| {
            window.origin[0] = b.mul_add(round, step, top);
            window.values = self.carried.iter().copied().zip(carried.iter().copied()).collect();
            window.load_inputs(b, ROUND, 2 * ROUND);
            let mut totals = Values::from(&carried[self.carried.len()..]);
            (0..ROUND).for_each(|row| window.finish_row(b, row, stores, reduces, &mut totals));
            self.carried
                .iter()
                .map(|&(source, row, column)| window.value(b, (source, row + ROUND, column)))
                .chain(totals)
                .collect()
        });
        last[self.carried.len()..]
            .iter()
            .zip(identities)
            .map(|(&total, &identity)| b.select(stores, total, identity))
            .collect()
    }
}

/// The values that a lane has computed so far.
struct Window<'a> {
    strips: &'a Strips<'a>,
    image: &'a [ValueId],
    lane: ValueId,
    origin: [ValueId; 2],
    values: FastMap<Key, ValueId>,
}

impl Window<'_> {
    fn position(&self, b: &mut Builder, row: i32, column: i32) -> Values {
        let mut at = [(self.origin[0], row), (self.origin[1], column)]
            .map(|(origin, offset)| b.binary_const(Binary::Add, origin, offset));
        if let Some(pitch) = self.strips.fold() {
            let pitch = b.i32(pitch);
            at[1] = b.mul_add(at[0], pitch, at[1]);
        }
        self.strips.graph.stages[0].position(self.image, at)
    }

    /// Loads the rows of the inputs that these steps are the first to need.
    fn load_inputs(&mut self, b: &mut Builder, first_step: i32, end_step: i32) {
        for (place, (source, &[(first, newest), _])) in self.strips.sources.iter().enumerate() {
            for row in (first.max(newest.saturating_add(first_step))..newest + end_step)
                .filter(|_| matches!(source, Source::Input(_)))
            {
                (0..self.strips.shape.columns).for_each(|column| _ = self.value(b, (place, row, column)));
            }
        }
    }

    fn value(&mut self, b: &mut Builder, key: Key) -> ValueId {
        if let Some(&value) = self.values.get(&key) {
            return value;
        }
        let (Strips { graph, shape, sources, tapped, subgroup, .. }, (source, row, column)) = (self.strips, key);
        let value = match (sources.get_index(source).expect("it is a source").0, column.div_euclid(shape.columns)) {
            (Source::Input(field), 0) => {
                let position = self.position(b, row, column);
                let indices = field.indices(b, &position);
                b.load(field.array, &indices)
            }
            (&Source::Stage(place, output), 0) => {
                let taps = graph.stages[place].taps.iter().zip(&tapped[place]);
                let taps: Values = taps
                    .map(|(tap, &from)| self.value(b, (from, row + tap.offset[0], column + tap.offset[1])))
                    .collect();
                let position = self.position(b, row, column);
                let outputs = graph.stages[place].append_interior(b, &position, &taps);
                let read = outputs
                    .iter()
                    .enumerate()
                    .filter_map(|(at, &value)| Some((sources.get_index_of(&Source::Stage(place, at))?, value)));
                self.values.extend(read.map(|(source, value)| ((source, row, column), value)));
                outputs[output]
            }
            (_, lanes) => {
                let own = self.value(b, (source, row, column.rem_euclid(shape.columns)));
                let other = b.binary_const(Binary::Add, self.lane, lanes);
                let other = b.binary_const(Binary::And, other, subgroup - 1);
                b.value(Op::Shuffle, &[own, other], b.func.ty(own))
            }
        };
        self.values.insert(key, value);
        value
    }

    /// Stores one row of the results where `stores` holds, and adds its terms to the totals.
    fn finish_row(&mut self, b: &mut Builder, row: i32, stores: ValueId, reduces: &[Binary], totals: &mut [ValueId]) {
        let (strips, mut stored, mut reduced) = (self.strips, Vec::new(), totals.iter_mut().zip(reduces));
        for &source in &strips.results {
            let Some((&Source::Stage(place, output), _)) = strips.sources.get_index(source) else {
                unreachable!("results are of stages")
            };
            let values: Values = (0..strips.shape.columns).map(|column| self.value(b, (source, row, column))).collect();
            match strips.graph.stages[place].fields.get(output) {
                Some(field) => stored.extend((0..).zip(values).map(|(column, value)| (field, column, value))),
                None => {
                    let (total, &op) = reduced.next().expect("each term has a reduce");
                    *total = values.into_iter().fold(*total, |total, term| b.binary(op, total, term));
                }
            }
        }
        b.if_then(stores, |b| {
            for (field, column, value) in stored {
                let position = self.position(b, row, column);
                let indices = field.indices(b, &position);
                b.store(field.array, &indices, value);
            }
        });
    }
}
