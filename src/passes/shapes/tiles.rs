//! Runs a graph of stages on one tile of the image, stage by stage, through shared memory.
//!
//! Each stage runs its own code on the part of its domain that the tile needs, and only its accesses to the graph's
//! arrays change. So any border rule holds whose loads stay near the position. Where borders wrap around, so do the tiles.

use crate::analysis::effects::all_accesses;
use crate::analysis::nests::as_fork;
use crate::analysis::stage::{Axis, Extent, Field};
use crate::analysis::stage_graph::{POINT, StageGraph, hull};
use crate::ir::*;
use crate::passes::forks::reshape::{guarded, is_index, unflatten};
use crate::target::Target;

/// Rows and columns from `start` up to `end`.
#[derive(Clone, Copy)]
pub struct Rect {
    pub start: [ValueId; 2],
    pub end: [ValueId; 2],
}

impl Rect {
    /// What lies above, below, left and right of a rectangle within this one.
    pub fn around(self, inner: Rect) -> [Rect; 4] {
        let (Rect { start: [top, left], end: [bottom, right] }, Rect { start: [y0, x0], end: [y1, x1] }) =
            (self, inner);
        [([top, left], [y0, right]), ([y1, left], [bottom, right]), ([y0, left], [y1, x0]), ([y0, x1], [y1, right])]
            .map(|(start, end)| Rect { start, end })
    }
}

/// An element type and the lengths of the channel axes.
type SlotType = (Scalar, Vec<i32>);

pub struct Tiles<'g> {
    graph: &'g StageGraph<'g>,
    extents: Vec<Option<Extent>>,
    /// Rows and columns of the tiles of each part of the image.
    shapes: Vec<[i32; 2]>,
    /// The shared arrays, each used by several of the graph's in turn.
    slots: Vec<SlotType>,
    slot_of: FastMap<ValueId, usize>,
    halo: [i32; 2],
}

impl<'g> Tiles<'g> {
    pub fn for_image(func: &Function, graph: &'g StageGraph<'g>, target: &Target) -> Option<Tiles<'g>> {
        let is_line = graph.stages[0].is_line();
        let shapes = [[32, 64], [16, 64], [16, 32], [8, 32], [8, 16]]
            .map(|[rows, columns]| vec![if is_line { [1, rows * columns] } else { [rows, columns] }]);
        Tiles::first_that_fits(func, graph, shapes, target)
    }

    /// For the four parts of a frame about this thick above and below, and at the sides.
    pub fn for_frame(
        func: &Function,
        graph: &'g StageGraph<'g>,
        [tall, wide]: [i32; 2],
        target: &Target,
    ) -> Option<Tiles<'g>> {
        let shapes = [(128, 64), (64, 64), (32, 64), (16, 64), (16, 16), (8, 8)].map(|(long, thick)| {
            let (band, side) = ([tall.clamp(1, thick), long], [long, wide.clamp(1, thick)]);
            if graph.stages[0].is_line() { vec![[1, long]; 4] } else { vec![band, band, side, side] }
        });
        Tiles::first_that_fits(func, graph, shapes, target)
    }

    fn first_that_fits(
        func: &Function,
        graph: &'g StageGraph<'g>,
        choices: impl IntoIterator<Item = Vec<[i32; 2]>>,
        target: &Target,
    ) -> Option<Tiles<'g>> {
        let extents = graph.extents(true);
        let halo = extents.iter().flatten().copied().fold(POINT, hull).map(|(low, high)| high - low);
        let mut tiles =
            Tiles { graph, extents, shapes: Vec::new(), slots: Vec::new(), slot_of: FastMap::default(), halo };
        tiles.assign_slots(func);
        // Reductions need some, and more than this would leave room for few groups on a core.
        let room = (target.capabilities.shared_bytes as usize).saturating_sub(4 << 10).min(28 << 10);
        let each: usize = tiles
            .slots
            .iter()
            .map(|(ty, channels)| channels.iter().product::<i32>() as usize * ty.bytes().max(4))
            .sum();
        tiles.shapes = choices.into_iter().find(|shapes| capacity(shapes, halo) as usize * each <= room)?;
        Some(tiles)
    }

    /// About how many instructions a position takes, unless the halo more than doubles the work.
    pub fn cost(&self) -> Option<f64> {
        // Each stage finds its position, and each tap its address and its value.
        let each_tap = if self.graph.is_periodic { 24 } else { 4 };
        let work: usize =
            self.graph.stages.iter().map(|stage| stage.cost as usize + 20 + each_tap * stage.taps.len()).sum();
        let overlap = f64::from(capacity(&self.shapes, self.halo)) / f64::from(capacity(&self.shapes, [0; 2]));
        (overlap <= 2.0).then_some(work as f64 * overlap)
    }

    fn assign_slots(&mut self, func: &Function) {
        let mut last_reader = FastMap::default();
        for (place, stage) in self.graph.stages.iter().enumerate().filter(|(place, _)| self.extents[*place].is_some()) {
            last_reader.extend(stage.reach.extents.keys().map(|&array| (array, place)));
        }
        let mut busy_until: Vec<usize> = Vec::new();
        for (&array, &place) in &self.graph.producers {
            let Some(&reader) = last_reader.get(&array) else { continue };
            let lengths =
                self.field(array).axes.iter().zip(func.shape(array)).filter(|(axis, _)| matches!(axis, Axis::Const(_)));
            let ty = (
                func.ty(array),
                lengths.map(|(_, &length)| func.as_int(length).expect("a channel axis is constant") as i32).collect(),
            );
            let slot = (0..self.slots.len())
                .find(|&slot| self.slots[slot] == ty && busy_until[slot] < place)
                .unwrap_or_else(|| {
                    self.slots.push(ty);
                    busy_until.push(0);
                    self.slots.len() - 1
                });
            busy_until[slot] = reader;
            self.slot_of.insert(array, slot);
        }
    }

    fn field(&self, array: ValueId) -> &'g Field {
        let fields = &self.graph.stages[self.graph.producers[&array]].fields;
        fields.iter().find(|field| field.array == array).expect("its producer writes it")
    }

    pub fn shape(&self, b: &mut Builder, part: usize) -> [ValueId; 2] {
        self.shapes[part].map(|length| b.i32(length))
    }

    /// How many tiles cover a part, down and across.
    pub fn counts(&self, b: &mut Builder, rect: Rect, part: usize) -> [ValueId; 2] {
        let shape = self.shape(b, part);
        [0, 1].map(|axis| {
            let length = b.sub(rect.end[axis], rect.start[axis]);
            b.div_ceil(length, shape[axis])
        })
    }

    /// Appends a fork for each stage, and gives the tile's terms of all reduces.
    pub fn append(&self, b: &mut Builder, image: &[ValueId], tile: Rect) -> Values {
        let declare = |(ty, channels): &SlotType| {
            let shape: Values =
                [capacity(&self.shapes, self.halo)].iter().chain(channels).map(|&length| b.i32(length)).collect();
            b.array("tile", Storage::Local, *ty, &shape)
        };
        let slots: Values = self.slots.iter().map(declare).collect();
        let size = [0, 1].map(|axis| b.sub(tile.end[axis], tile.start[axis]));
        let patch = |extent: &Option<Extent>| {
            let extent = extent.unwrap_or(POINT);
            let start = [0, 1].map(|axis| b.binary_const(Binary::Add, tile.start[axis], extent[axis].0));
            Patch {
                start,
                size: [0, 1].map(|axis| b.binary_const(Binary::Add, size[axis], extent[axis].1 - extent[axis].0)),
            }
        };
        let patches: Vec<Patch> = self.extents.iter().map(patch).collect();
        let live = (0..patches.len()).filter(|&place| self.extents[place].is_some());
        live.flat_map(|place| self.append_stage(b, place, image, tile, &patches, &slots)).collect()
    }

    fn append_stage(
        &self,
        b: &mut Builder,
        place: usize,
        image: &[ValueId],
        tile: Rect,
        patches: &[Patch],
        slots: &[ValueId],
    ) -> Values {
        let (stage, patch) = (self.graph.stages[place], patches[place]);
        let fork = as_fork(b.func, stage.fork).expect("it is a fork").clone();
        let (count, identities) =
            (b.mul(patch.size[0], patch.size[1]), b.identities(&fork.reduces, &b.func[stage.fork].results.clone()));
        b.fork(fork, &[count], &identities, |b, number| {
            let within = unflatten(b, number[0], &patch.size);
            let at = [0, 1].map(|axis| b.add(patch.start[axis], within[axis]));
            let domain = stage.domain(b);
            let position = [0, 1].map(|axis| self.wrapped(b, at[axis], domain[axis]));
            let [has_row, has_column] = [0, 1].map(|axis| is_index(b, position[axis], domain[axis]));
            let exists = b.and(has_row, has_column);
            guarded(b, stage.fork, exists, |b| {
                let is_own = contains(b, tile, at, self.extents[place] == Some(POINT));
                let terms =
                    b.splice(b.func.body_of(stage.fork), &stage.position(image, position), &mut ValueMap::default());
                let accesses = all_accesses(b.func, &b.func[b.region].insts)
                    .filter(|access| self.graph.producers.contains_key(&access.array));
                let accesses: FastSet<InstId> = accesses.map(|access| access.inst).collect();
                b.func[b.region].yields = terms;
                b.func.rewrite_region(b.region, |b, inst| {
                    accesses.contains(&inst).then(|| self.redirect(b, inst, [number[0], is_own], patches, slots))
                });
                b.func[b.region]
                    .yields
                    .clone()
                    .into_iter()
                    .zip(&identities)
                    .map(|(term, &identity)| b.select(is_own, term, identity))
                    .collect()
            })
        })
    }

    /// An index that lies outside the image, where that repeats, as the one inside that stands for it.
    fn wrapped(&self, b: &mut Builder, index: ValueId, length: ValueId) -> ValueId {
        if !self.graph.is_periodic {
            return index;
        }
        let rest = b.rem(index, length);
        let (is_negative, raised) = (b.compare_const(Compare::Lt, rest, 0), b.add(rest, length));
        b.select(is_negative, raised, rest)
    }

    /// Appends what stands for a load or a store of one of the graph's arrays, at this place in the stage's patch.
    fn redirect(
        &self,
        b: &mut Builder,
        inst: InstId,
        [own_place, is_own]: [ValueId; 2],
        patches: &[Patch],
        slots: &[ValueId],
    ) -> Values {
        let (args, array) = (b.func[inst].args.clone(), b.func[inst].args[0]);
        let (field, producer) = (self.field(array), self.graph.producers[&array]);
        let shared = self.slot_of.get(&array).map(|&slot| {
            let (patch, stage) = (patches[producer], self.graph.stages[producer]);
            let place = if b.func[inst].op == Op::Store {
                own_place
            } else {
                let (at, domain) =
                    (stage.plane(patch.start[0], |place| args[1 + field.axis_of(place)]), stage.domain(b));
                let [row, column] = [0, 1].map(|axis| {
                    let offset = b.sub(at[axis], patch.start[axis]);
                    self.wrapped(b, offset, domain[axis])
                });
                b.mul_add(row, patch.size[1], column)
            };
            let channels = field.axes.iter().zip(&args[1..]).filter(|(axis, _)| matches!(axis, Axis::Const(_)));
            (slots[slot], [place].into_iter().chain(channels.map(|(_, &index)| index)).collect::<Values>())
        });
        if b.func[inst].op == Op::Load {
            return shared.iter().map(|(slot, indices)| b.load(*slot, indices)).collect();
        }
        shared.iter().for_each(|(slot, indices)| b.store(*slot, indices, args[args.len() - 1]));
        if self.graph.kept.contains(&array) {
            b.if_then(is_own, |b| b.effect(Op::Store, &args));
        }
        Values::new()
    }
}

/// The positions at which a stage is computed for one tile.
#[derive(Clone, Copy)]
struct Patch {
    start: [ValueId; 2],
    size: [ValueId; 2],
}

fn contains(b: &mut Builder, tile: Rect, at: [ValueId; 2], is_sure: bool) -> ValueId {
    let mut inside = b.bool(true);
    for axis in (0..2).filter(|_| !is_sure) {
        let (has_begun, goes_on) = (b.le(tile.start[axis], at[axis]), b.lt(at[axis], tile.end[axis]));
        let within = b.and(has_begun, goes_on);
        inside = b.and(inside, within);
    }
    inside
}

/// The most positions that a stage needs for a tile of any of these shapes.
fn capacity(shapes: &[[i32; 2]], halo: [i32; 2]) -> i32 {
    shapes.iter().map(|shape| (shape[0] + halo[0]) * (shape[1] + halo[1])).max().unwrap_or(0)
}
