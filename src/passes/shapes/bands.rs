//! Runs a graph of separable stages as strips that are a whole workgroup wide, for halos too wide for a subgroup.
//!
//! An invocation owns a column, and one channel of it if the channels are computed alike. Windows down the column are
//! carried values; neighbours along the row pass through shared memory, a batch of rows to a barrier. The strips reach
//! the borders: a window that is clamped repeats its first and last rows. All that is done under one test of the round,
//! so the rounds between the top and the bottom clamp nothing.

use super::stencil::with_graph;
use crate::analysis::separable::{Direction, Separable};
use crate::analysis::stage::{Axis, Extent, Field};
use crate::analysis::stage_graph::{POINT, StageGraph, hull, widened};
use crate::ir::*;
use crate::passes::forks::reshape::is_index;
use crate::passes::forks::version::saturating_product;
use crate::passes::fusion::gather::{gather, replace_all};
use crate::passes::kernel::groups::append_kernel;
use crate::passes::{Outcome, refusal};
use crate::target::Target;

const BATCH: i32 = 8;
/// Shared arrays of each type that exchanges use in turn. A third lets the last of a round be followed by the first.
const SLOTS: usize = 3;

struct Window {
    /// The newest row relative to that of the results, and the oldest that is still needed.
    newest: i32,
    oldest: i32,
    is_clamped: bool,
}

pub struct Bands<'g> {
    graph: &'g StageGraph<'g>,
    stages: Vec<&'g Separable>,
    extents: Vec<Extent>,
    windows: FastMap<Field, Window>,
    halo: Extent,
    size: i32,
}

pub fn fuse_bands(func: &mut Function, forks: &[InstId], target: &Target) -> Outcome {
    with_graph(func, forks, |func, graph| {
        let bands = Bands::new(func, graph, target);
        let bands = bands.ok_or_else(|| {
            refusal(func, forks[0], "the stages are not separable, or their halo is too wide for a group")
        })?;
        gather(func, forks)?;
        replace_all(func, forks, |b| bands.append(b, target));
        Ok(())
    })
}

impl<'g> Bands<'g> {
    pub fn new(func: &Function, graph: &'g StageGraph<'g>, target: &Target) -> Option<Bands<'g>> {
        let is_even = graph
            .stages
            .iter()
            .all(|stage| stage.counts == graph.stages[0].counts && func[stage.fork].results.is_empty());
        (is_even && !graph.is_periodic && !graph.stages[0].is_line()).then_some(())?;
        let read = |by_channel: bool| {
            let stages: Vec<&Separable> =
                graph.stages.iter().map(|stage| stage.separable(func, by_channel)).collect::<Option<_>>()?;
            stages.iter().all(|stage| stage.channels == stages[0].channels).then_some(stages)
        };
        let extents: Vec<Extent> = graph.sliding_extents(true).into_iter().collect::<Option<_>>()?;
        let (stages, mut windows, mut halo) =
            (read(true).or_else(|| read(false))?, FastMap::<Field, Window>::default(), POINT);
        for ((stage, separable), &extent) in graph.stages.iter().zip(&stages).zip(&extents) {
            let lead = extent[0].1;
            for (_, field, direction) in &separable.loads {
                let (offset, clamps) =
                    if let Direction::Down(offset, clamps) = *direction { (offset, clamps) } else { (0, false) };
                // An input is loaded a batch ahead, at rows that are clamped already.
                let newest = lead + offset + BATCH;
                let window =
                    windows.entry(field.clone()).or_insert(Window { newest, oldest: newest, is_clamped: false });
                window.oldest = window.oldest.min(lead + offset);
                match graph.producer(field) {
                    Some(_) => window.is_clamped |= clamps,
                    None => window.newest = window.newest.max(newest),
                }
                halo = hull(halo, widened(extent, stage.reach.extents[&field.array]));
            }
            for (field, _) in &separable.outputs {
                let oldest = if graph.kept.contains(&field.array) { 0 } else { lead };
                windows.insert(field.clone(), Window { newest: lead, oldest, is_clamped: false });
            }
        }
        windows
            .values_mut()
            .filter(|window| window.is_clamped)
            .for_each(|window| window.oldest = window.oldest.min(window.newest - 1));
        let bands = Bands { graph, stages, extents, windows, halo, size: target.group_size(256) as i32 };
        let shared: usize =
            bands.exchanges(func).iter().map(|(ty, &rows)| SLOTS * rows * bands.size as usize * ty.bytes()).sum();
        (bands.useful_columns() > 0 && shared <= target.capabilities.shared_bytes as usize).then_some(bands)
    }

    fn useful_columns(&self) -> i32 {
        self.size - (self.halo[1].1 - self.halo[1].0)
    }

    fn exchanged(stage: &Separable) -> FastSet<&Field> {
        stage.loads.iter().filter(|load| load.2 == Direction::Along).map(|load| &load.1).collect()
    }

    /// For each type, the most rows of it that one stage exchanges.
    fn exchanges(&self, func: &Function) -> FastMap<Scalar, usize> {
        let mut most = FastMap::<Scalar, usize>::default();
        for fields in self.stages.iter().map(|stage| Bands::exchanged(stage)) {
            for ty in fields.iter().map(|field| word_for(func, field)) {
                let rows = BATCH as usize * fields.iter().filter(|field| word_for(func, field) == ty).count();
                most.entry(ty).and_modify(|most| *most = rows.max(*most)).or_insert(rows);
            }
        }
        most
    }

    /// About how many instructions a position takes, unless the windows outgrow the registers or most columns are halo.
    pub fn cost(&self, func: &Function, target: &Target) -> Option<f64> {
        let words = |(field, window): (&Field, &Window)| {
            (window.newest - window.oldest) as u32 * func.ty(field.array).bytes().div_ceil(4) as u32
        };
        let (words, channels): (u32, _) = (self.windows.iter().map(words).sum(), f64::from(self.stages[0].channels));
        let work: f64 = self.graph.stages.iter().map(|stage| f64::from(stage.cost)).sum();
        let along = self.stages.iter().flat_map(|stage| &stage.loads).filter(|load| load.2 == Direction::Along).count();
        // Each access is a lone one, and each window moves once a batch.
        let own = channels * (6.0 * along as f64 + f64::from(words) / f64::from(BATCH) + 24.0);
        let overlap = f64::from(self.size) / f64::from(self.useful_columns());
        let fits = words + 3 * BATCH as u32 + 24 <= target.most_registers && work / channels <= 512.0;
        (fits && overlap <= 2.0).then_some((work + own) * overlap * 1.1)
    }

    fn append(&self, b: &mut Builder, target: &Target) -> Values {
        let (images, &[rows, columns]) =
            self.graph.stages[0].counts.split_last_chunk().expect("a stage has rows and columns");
        let [batch, useful, channels] =
            [BATCH, self.useful_columns(), self.stages[0].channels].map(|count| b.i32(count));
        let (across, batches) = (b.div_ceil(columns, useful), b.div_ceil(rows, batch));
        let warm_up =
            (self.windows.values().map(|window| window.newest).max().unwrap_or(0) - self.halo[0].0 + BATCH - 1) / BATCH;
        // As few strips down as fill the device, since each spends its first rows filling its windows.
        let (wanted, beside) = (
            b.i32(target.busy_invocations as i32 / 1024),
            saturating_product(b, &[images, &[across, channels]].concat()),
        );
        let down = b.div(wanted, beside);
        let down = b.binary_const(Binary::Max, down, 1);
        let each = b.div_ceil(batches, down);
        let each = b.binary_const(Binary::Max, each, warm_up.max(1));
        let down = b.div_ceil(batches, each);
        append_kernel(b, &[images, &[down, across, channels]].concat(), self.size as u32, target, |b, at, group| {
            let (image, &[band, strip, channel]) = at.split_last_chunk().expect("it has these counts");
            let exchanges = self.exchanges(b.func);
            let declare = |(ty, rows): (Scalar, usize)| {
                let shape = [SLOTS as i32, rows as i32, self.size].map(|length| b.i32(length));
                (ty, b.array("exchange", Storage::Shared, ty, &shape))
            };
            let shared = exchanges.into_iter().map(declare).collect();
            let (left, done) = (b.i32(self.halo[1].0), b.mul(band, each));
            let (left, remaining) = (b.mul_add(strip, useful, left), b.sub(batches, done));
            let (column, place) = (b.add(left, group.lane), b.binary_const(Binary::Add, group.lane, self.halo[1].0));
            let (is_useful, exists) = (is_index(b, place, useful), b.lt(column, columns));
            let (stores, own, column) = (b.and(is_useful, exists), b.min(remaining, each), clamp(b, column, columns));
            let (rounds, first) =
                (b.binary_const(Binary::Add, own, warm_up), b.binary_const(Binary::Sub, done, warm_up));
            let keys: Vec<(usize, i32)> = self
                .windows
                .values()
                .enumerate()
                .flat_map(|(at, window)| (window.oldest..window.newest).map(move |row| (at, row)))
                .collect();
            let zeros: Values = keys.iter().map(|key| b.int(b.func.ty(self.field(key.0).array), 0)).collect();
            b.for_loop(rounds, &zeros, |b, round, carried| {
                let (number, values) =
                    (b.add(first, round), keys.iter().copied().zip(carried.iter().copied()).collect());
                let (top, has_begun) = (b.mul(number, batch), b.le(done, number));
                let stores = b.and(stores, has_begun);
                let (is_inner, lane) = (self.is_inner(b, top, rows), group.lane);
                let mut batch =
                    Batch { bands: self, image, channel, rows, top, is_inner, left, column, lane, shared, values };
                batch.run(b, stores);
                keys.iter().map(|&(window, row)| batch.values[&(window, row + BATCH)]).collect()
            });
        })
    }

    /// Whether all the rows of all windows lie in the image, in the round whose results begin at `top`.
    fn is_inner(&self, b: &mut Builder, top: ValueId, rows: ValueId) -> ValueId {
        let span = |(first, end): (i32, i32), window: &Window| (first.min(window.oldest), end.max(window.newest));
        let (first, end) = self.windows.values().fold((0, 0), span);
        let (least, most) = (b.i32(-first), b.binary_const(Binary::Sub, rows, end + BATCH));
        let (has_begun, goes_on) = (b.le(least, top), b.le(top, most));
        b.and(has_begun, goes_on)
    }

    fn field(&self, window: usize) -> &Field {
        self.windows.get_index(window).expect("it is a window").0
    }

    fn window(&self, field: &Field) -> usize {
        self.windows.get_index_of(field).expect("each field has a window")
    }
}

fn unsigned_like(ty: Scalar) -> Scalar {
    [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64][ty.bytes().ilog2() as usize]
}

/// The type in which shared memory holds a field, so that fields of several types can take turns in one array.
fn word_for(func: &Function, field: &Field) -> Scalar {
    if func.ty(field.array).bytes() == 8 { Scalar::U64 } else { Scalar::U32 }
}

fn from_word(b: &mut Builder, word: ValueId, ty: Scalar) -> ValueId {
    if ty == Scalar::Bool {
        return b.compare_const(Compare::Ne, word, 0);
    }
    let bits = b.cast(word, unsigned_like(ty));
    b.bitcast(bits, ty)
}

fn clamp(b: &mut Builder, index: ValueId, length: ValueId) -> ValueId {
    let (index, last) = (b.binary_const(Binary::Max, index, 0), b.binary_const(Binary::Sub, length, 1));
    b.min(index, last)
}

/// One round of a group's loop.
struct Batch<'a> {
    bands: &'a Bands<'a>,
    image: &'a [ValueId],
    channel: ValueId,
    rows: ValueId,
    /// The first row of the results, and the column of the group's first invocation.
    top: ValueId,
    left: ValueId,
    is_inner: ValueId,
    /// This invocation's, clamped to the image.
    column: ValueId,
    lane: ValueId,
    shared: FastMap<Scalar, ValueId>,
    /// By window, and row relative to `top`.
    values: FastMap<(usize, i32), ValueId>,
}

impl Batch<'_> {
    fn position(&self, b: &mut Builder, row: i32, may_lie_outside: bool) -> Vec<ValueId> {
        let row = b.binary_const(Binary::Add, self.top, row);
        [self.image, &[if may_lie_outside { clamp(b, row, self.rows) } else { row }, self.column]].concat()
    }

    fn row_exists(&self, b: &mut Builder, row: i32) -> ValueId {
        let absolute = b.binary_const(Binary::Add, self.top, row);
        b.lt(absolute, self.rows)
    }

    fn indices(&self, b: &mut Builder, field: &Field, row: i32, may_lie_outside: bool) -> Values {
        let position = self.position(b, row, may_lie_outside);
        let mut indices = field.indices(b, &position);
        if let (Some(last), Some(Axis::Const(_)), 2..) =
            (indices.last_mut(), field.axes.last(), self.bands.stages[0].channels)
        {
            *last = self.channel;
        }
        indices
    }

    fn run(&mut self, b: &mut Builder, stores: ValueId) {
        let bands = self.bands;
        self.load_inputs(b);
        let exchanges = bands.stages.iter().filter(|stage| !Bands::exchanged(stage).is_empty()).count();
        let mut slots =
            (0..exchanges).map(|turn| if turn + 1 == exchanges && turn % 2 == 0 { 2 } else { turn as i32 % 2 });
        for (place, stage) in bands.stages.iter().enumerate() {
            let slot = if Bands::exchanged(stage).is_empty() { None } else { slots.next() };
            self.run_stage(b, place, slot.unwrap_or(0), exchanges == 1);
        }
        let store_rows = |b: &mut Builder, is_at_edge: bool| {
            for row in 0..BATCH {
                let exists = if is_at_edge { self.row_exists(b, row) } else { b.bool(true) };
                b.if_then(exists, |b| self.store_row(b, row));
            }
            Values::new()
        };
        b.if_then(stores, |b| _ = b.if_else(self.is_inner, |b| store_rows(b, false), |b| store_rows(b, true)));
    }

    fn load_inputs(&mut self, b: &mut Builder) {
        let bands = self.bands;
        let inputs = bands.windows.iter().enumerate().filter(|(_, (field, _))| bands.graph.producer(field).is_none());
        let keys: Vec<(usize, i32)> =
            inputs.flat_map(|(at, (_, window))| (0..BATCH).map(move |step| (at, window.newest + step))).collect();
        let load_rows = |b: &mut Builder, is_at_edge: bool| {
            let load = |&(at, row): &(usize, i32)| {
                let indices = self.indices(b, bands.field(at), row, is_at_edge);
                b.load(bands.field(at).array, &indices)
            };
            keys.iter().map(load).collect()
        };
        let loaded = b.if_else(self.is_inner, |b| load_rows(b, false), |b| load_rows(b, true));
        self.values.extend(keys.into_iter().zip(loaded));
    }

    fn store_row(&self, b: &mut Builder, row: i32) {
        let fields = self.bands.windows.keys().enumerate();
        for (at, field) in fields.filter(|(_, field)| self.bands.graph.kept.contains(&field.array)) {
            let indices = self.indices(b, field, row, false);
            b.store(field.array, &indices, self.values[&(at, row)]);
        }
    }

    /// Where in shared memory a row of a field lies, but for the column.
    fn exchange_place(
        &self,
        b: &mut Builder,
        fields: &FastSet<&Field>,
        field: &Field,
        slot: i32,
        step: i32,
    ) -> (ValueId, [ValueId; 2]) {
        let ty = word_for(b.func, field);
        let before =
            fields.iter().take_while(|other| **other != field).filter(|other| word_for(b.func, other) == ty).count();
        (self.shared[&ty], [b.i32(slot), b.i32(before as i32 * BATCH + step)])
    }

    fn run_stage(&mut self, b: &mut Builder, place: usize, slot: i32, is_only_exchange: bool) {
        let bands = self.bands;
        let (stage, lead, body) =
            (bands.stages[place], bands.extents[place][0].1, b.func.body_of(bands.graph.stages[place].fork));
        let exchanged = Bands::exchanged(stage);
        if !exchanged.is_empty() {
            if is_only_exchange {
                b.effect(Op::Barrier, &[]);
            }
            for (field, step) in exchanged.iter().flat_map(|field| (0..BATCH).map(move |step| (field, step))) {
                let (array, [slot, row]) = self.exchange_place(b, &exchanged, field, slot, step);
                let value = self.values[&(bands.window(field), lead + step)];
                let bits =
                    if b.func.ty(value).is_float() { b.bitcast(value, unsigned_like(b.func.ty(value))) } else { value };
                let word = b.cast(bits, b.func.ty(array));
                b.store(array, &[slot, row, self.lane], word);
            }
            b.effect(Op::Barrier, &[]);
        }
        for step in 0..BATCH {
            let (position, mut map) = (self.position(b, lead + step, true), ValueMap::default());
            stage.slice.splice(b, body, &position, &mut map);
            for (load, field, direction) in &stage.loads {
                let copy = b.func.def_inst(map.get(b.func[*load].results[0])).expect("it was copied");
                let value = match *direction {
                    Direction::Down(offset, _) => self.values[&(bands.window(field), lead + step + offset)],
                    Direction::Along => b.func.insert_before(copy, |b| {
                        let (array, [slot, row]) = self.exchange_place(b, &exchanged, field, slot, step);
                        let column = b.func[copy].args[1 + field.axis_of(position.len() - 1)];
                        let (lane, size) = (b.sub(column, self.left), b.i32(bands.size));
                        let lane = clamp(b, lane, size);
                        let word = b.load(array, &[slot, row, lane]);
                        from_word(b, word, b.func.ty(field.array))
                    }),
                };
                // The copy keeps its result, which the simplifier then forwards.
                (b.func[copy].op, b.func[copy].args) = (Op::Select, [b.bool(true), value, value][..].into());
            }
            self.values.extend(
                stage.outputs.iter().map(|(field, value)| ((bands.window(field), lead + step), map.get(*value))),
            );
        }
        stage
            .outputs
            .iter()
            .filter(|(field, _)| bands.windows[field].is_clamped)
            .for_each(|(field, _)| self.repeat_edges(b, field));
    }

    /// Gives the rows of a window that lie above or below the image the value of the first or the last.
    fn repeat_edges(&mut self, b: &mut Builder, field: &Field) {
        let (at, &Window { newest, oldest, .. }) = (self.bands.window(field), &self.bands.windows[field]);
        let plain: Values = (oldest..newest + BATCH).map(|row| self.values[&(at, row)]).collect();
        let repeat = |b: &mut Builder| {
            let (mut values, place) = (plain.clone(), |row: i32| (row - oldest) as usize);
            for row in newest..newest + BATCH {
                let exists = self.row_exists(b, row);
                values[place(row)] = b.select(exists, values[place(row)], values[place(row - 1)]);
            }
            // `top` is a multiple of the batch, so the image's first row can only come at this place in one.
            let first = newest + (-newest).rem_euclid(BATCH);
            let is_first = b.compare_const(Compare::Eq, self.top, -first);
            for row in oldest..first {
                values[place(row)] = b.select(is_first, values[place(first)], values[place(row)]);
            }
            values
        };
        let values = b.if_else(self.is_inner, |_| plain.clone(), repeat);
        self.values.extend((oldest..).map(|row| (at, row)).zip(values));
    }
}
