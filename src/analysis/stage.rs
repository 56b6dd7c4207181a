//! Reads a fork as a stage of a stencil pipeline: a function of its neighbourhood that fills whole arrays.
//!
//! The offsets of its taps are those that range analysis finds far from the borders, so it does not matter whether the
//! border rule is a clamp, a guard or a mirror. What the stage does at the borders stays in the fork.

use std::cell::OnceCell;
use std::iter::repeat_n;

use smallvec::SmallVec;

use super::effects::{Mode, all_accesses, const_count};
use super::nests::{as_fork, counts};
use super::ranges::{Atom, Ranges, walk_with_ranges};
use super::reach::Reach;
use super::separable::Separable;
use crate::ir::*;
use crate::passes::scalar::{clean_up, dce};

/// The farthest that a tap may lie from its stage's position.
const MAX_OFFSET: i32 = 64;

/// A shorter line is not worth a shape.
const LEAST_LINE: i128 = 1024;

/// The least and the greatest offset, both included, down the rows and along them.
pub type Extent = [(i32, i32); 2];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Axis {
    Const(i32),
    /// The fork's index at this place.
    Index(usize),
}

/// One number for each position: an array, or one channel of one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    pub array: ValueId,
    pub axes: SmallVec<Axis, 4>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Tap {
    pub field: Field,
    pub offset: [i32; 2],
}

/// The last two dimensions of its fork are rows and columns, and any others count separate images. It may also be a line.
pub struct Stage {
    pub fork: InstId,
    pub counts: Values,
    pub fields: Vec<Field>,
    pub taps: Vec<Tap>,
    /// How far from the borders [`Stage::append_interior`] holds.
    pub margin: [i32; 2],
    /// The arrays that the interior reads in other ways than by taps.
    pub gathered: FastSet<ValueId>,
    pub reach: Reach,
    /// By [`Op::cost`], of the interior.
    pub cost: u32,
    /// How many values from outside the fork it uses, such as weights.
    pub invariants: u32,
    interior: Interior,
    separable: [OnceCell<Option<Separable>>; 2],
}

/// A copy of a fork's body in a function of its own.
struct Interior {
    func: Function,
    indices: Values,
    /// What stands in the original function for the copy's other parameters and its arrays.
    originals: ValueMap,
    taps: Values,
    /// The stores whose values are the fields, and then the terms.
    outputs: Vec<InstId>,
}

impl Field {
    /// The indices of the element at a position.
    pub fn indices(&self, b: &mut Builder, position: &[ValueId]) -> Values {
        let index = |axis: &Axis| match *axis {
            Axis::Const(index) => b.i32(index),
            Axis::Index(place) => position[place],
        };
        self.axes.iter().map(index).collect()
    }

    /// The array's axis for the fork's index at this place.
    pub fn axis_of(&self, place: usize) -> usize {
        self.axes.iter().position(|&axis| axis == Axis::Index(place)).expect("a field has every index")
    }

    /// Whether the two are channels of one array.
    pub fn is_sibling(&self, other: &Field) -> bool {
        let is_alike = |pair: (&Axis, &Axis)| matches!(pair, (Axis::Const(_), Axis::Const(_))) || pair.0 == pair.1;
        self.array == other.array && self.axes.iter().zip(&other.axes).all(is_alike)
    }

    /// How many channels its array has, if that is a constant and it is one of them.
    pub fn channels(&self, func: &Function) -> Option<usize> {
        let count = |(axis, &length): (&Axis, &ValueId)| match *axis {
            Axis::Const(index) => func.as_int(length).filter(|&length| (0..length).contains(&index.into())),
            Axis::Index(_) => Some(1),
        };
        self.axes
            .iter()
            .zip(func.shape(self.array))
            .try_fold(1usize, |all, axis| all.checked_mul(count(axis)? as usize))
    }

    /// Whether it has each of so many indices once, in their order.
    pub fn spans(&self, rank: usize) -> bool {
        self.axes.iter().filter_map(|&axis| if let Axis::Index(place) = axis { Some(place) } else { None }).eq(0..rank)
    }
}

/// The stores of a fork and their fields, if all that it writes is whole arrays, an element of each channel an iteration.
pub fn whole_stores(func: &Function, fork: InstId) -> Option<Vec<(InstId, Field)>> {
    let (body, counts) = (as_fork(func, fork).map(|_| func.body_of(fork))?, counts(func, fork));
    let mut stores: Vec<(InstId, Field)> = Vec::new();
    for access in
        all_accesses(func, &[fork]).filter(|access| access.mode.writes() && !func.is_defined_in(access.array, fork))
    {
        let axis = |&index: &ValueId| match func[body].params.iter().position(|&param| param == index) {
            Some(place) => Some(Axis::Index(place)),
            None => Some(Axis::Const(func.as_int(index)? as i32)),
        };
        let field = Field { array: access.array, axes: access.indices.iter().map(axis).collect::<Option<_>>()? };
        let is_plain = func[access.inst].op == Op::Store && func[access.inst].parent == body;
        (is_plain && field.spans(counts.len()) && stores.iter().all(|store| store.1 != field)).then_some(())?;
        stores.push((access.inst, field));
    }
    let mut ranges = None;
    for (_, field) in &stores {
        for (place, &count) in counts.iter().enumerate() {
            let length = func.shape(field.array)[field.axis_of(place)];
            if count != length {
                let ranges = ranges.get_or_insert_with(|| Ranges::at(func, fork));
                (ranges.sum(func, count) == ranges.sum(func, length)).then_some(())?;
            }
        }
        (stores.iter().filter(|store| store.1.is_sibling(field)).count() == field.channels(func)?).then_some(())?;
    }
    Some(stores)
}

impl Stage {
    pub fn of(func: &Function, fork: InstId) -> Option<Stage> {
        let (stores, counts) = (whole_stores(func, fork)?, counts(func, fork));
        // A strip runs stages on meaningless values at its sides, which must neither fail nor loop for ever.
        let is_simple = |inst: InstId| match &func[inst].op {
            Op::For => func.as_int(func[inst].args[0]).is_some(),
            Op::Array(_) => const_count(func, func[inst].results[0], 0).is_some_and(|count| count <= 64),
            op => op.is_pure() || matches!(op, Op::Load | Op::Store | Op::If),
        };
        let mut reads = all_accesses(func, &[fork]).filter(|access| access.mode == Mode::Read);
        let is_short_line = matches!(counts[..], [count] if func.as_int(count).is_some_and(|count| count < LEAST_LINE));
        if counts.is_empty()
            || is_short_line
            || as_fork(func, fork)?.mapping != Mapping::Undecided
            || !func.walk(func.body_of(fork)).all(is_simple)
            || reads.any(|read| stores.iter().any(|store| store.1.array == read.array))
        {
            return None;
        }
        let far = Stage::within(func, fork, &stores, [MAX_OFFSET; 2]);
        let farthest = [0, 1].map(|axis| far.taps.iter().map(|tap| tap.offset[axis].abs()).max().unwrap_or(0));
        let margins = [farthest, farthest.map(|offset| 2 * offset + 1), farthest.map(|offset| 2 * offset + 8)]
            .into_iter()
            .filter(|margin| margin[0].max(margin[1]) < MAX_OFFSET);
        let mut near = margins.map(|margin| Stage::within(func, fork, &stores, margin));
        let mut stage = near.find(|near| near.taps.len() == far.taps.len() && near.cost <= far.cost).unwrap_or(far);
        stage.reach = Reach::of(func, &stage);
        Some(stage)
    }

    fn within(func: &Function, fork: InstId, stores: &[(InstId, Field)], margin: [i32; 2]) -> Stage {
        let mut interior = Interior::of(func, fork, stores, margin);
        let (taps, gathered) = interior.find_taps();
        let own = interior.func.walk(interior.func.body).filter(|&inst| !interior.is_outside(inst));
        let cost = own.map(|inst| interior.func[inst].op.cost()).sum::<u32>();
        let (fields, cost) =
            (stores.iter().map(|store| store.1.clone()).collect(), cost - interior.outputs.len() as u32);
        let counts = counts(func, fork);
        let margin = [if counts.len() == 1 { 0 } else { margin[0] }, margin[1]];
        Stage {
            fork,
            counts,
            fields,
            taps,
            margin,
            gathered,
            reach: Reach::default(),
            cost,
            invariants: func.free_values(fork).len() as u32,
            interior,
            separable: Default::default(),
        }
    }

    /// The counts of the dimensions that count separate images.
    pub fn images(&self) -> &[ValueId] {
        &self.counts[..self.counts.len().saturating_sub(2)]
    }

    /// Whether it has one dimension, which is then the columns of a single row.
    pub fn is_line(&self) -> bool {
        self.counts.len() == 1
    }

    /// 0 if the index at this place is the row, and 1 if it is the column.
    pub fn plane_axis(&self, place: usize) -> Option<usize> {
        (place + 2).checked_sub(self.counts.len())
    }

    /// The row and the column among one value for each dimension. A line has `row` for the first.
    pub fn plane(&self, row: ValueId, of_place: impl Fn(usize) -> ValueId) -> [ValueId; 2] {
        let rank = self.counts.len();
        [rank.checked_sub(2).map_or(row, &of_place), of_place(rank - 1)]
    }

    /// Its rows and columns.
    pub fn domain(&self, b: &mut Builder) -> [ValueId; 2] {
        self.plane(b.i32(1), |place| self.counts[place])
    }

    /// The fork's indices at a row and a column of an image.
    pub fn position(&self, image: &[ValueId], at: [ValueId; 2]) -> Values {
        image.iter().chain(&at[usize::from(self.is_line())..]).copied().collect()
    }

    /// Its taps, and those that it has only at the borders.
    pub fn all_taps(&self) -> impl Iterator<Item = &Tap> {
        self.taps.iter().chain(&self.reach.border_taps)
    }

    pub fn separable(&self, func: &Function, by_channel: bool) -> Option<&Separable> {
        self.separable[usize::from(by_channel)].get_or_init(|| Separable::of(func, self, by_channel)).as_ref()
    }

    /// Appends what the stage computes at a position within its margins, and gives its fields and then its terms.
    pub fn append_interior(&self, b: &mut Builder, position: &[ValueId], taps: &[ValueId]) -> Values {
        let Interior { func, indices, originals, outputs, .. } = &self.interior;
        let (mut map, mut values) = (originals.clone(), repeat_n(position[0], outputs.len()).collect::<Values>());
        map.set_all(indices, position);
        map.set_all(&self.interior.taps, taps);
        for &inst in &func[func.body].insts {
            if let Some(place) = outputs.iter().position(|&output| output == inst) {
                let value = func[inst].args[1];
                values[place] = func.as_const(value).map_or_else(|| map.get(value), |constant| b.constant(constant));
            } else if !self.interior.is_outside(inst) {
                b.import(func, inst, &mut map);
            }
        }
        values
    }
}

impl Interior {
    fn of(original: &Function, fork: InstId, stores: &[(InstId, Field)], margin: [i32; 2]) -> Interior {
        let (mut func, body) = (Function::new("interior"), original.body_of(fork));
        let (region, mut originals, mut map) = (func.body, ValueMap::default(), ValueMap::default());
        func.size_count = original.size_count;
        let mut b = Builder::new(&mut func, region);
        let sizes = original[original.body].params[..original.size_count].iter().copied();
        for value in sizes.chain(counts(original, fork)).chain(original.free_values(fork)) {
            import_value(&mut b, original, value, &mut map, &mut originals);
        }
        let mut ranges = Ranges::at(original, fork);
        for &size in &original[original.body].params[..original.size_count] {
            let (least, most) = ranges.interval(original, size);
            let least = b.int(Scalar::I32, least);
            for holds in [b.le(least, map.get(size)), b.compare_const(Compare::Le, map.get(size), most)] {
                b.effect(Op::Check(Check::Assert("size".into())), &[holds]);
            }
        }
        let indices: Values = original[body].params.iter().map(|_| b.func.add_param(region, Scalar::I32)).collect();
        let margins =
            (0..indices.len()).map(|place| (place + 2).checked_sub(indices.len()).map_or(0, |axis| margin[axis]));
        for ((&index, count), margin) in indices.iter().zip(counts(original, fork)).zip(margins) {
            let (zero, first) = (b.i32(0), b.i32(margin));
            let end = b.sub(map.get(count), first);
            for holds in [b.lt(zero, map.get(count)), b.le(first, index), b.lt(index, end)] {
                b.effect(Op::Check(Check::Assert("interior".into())), &[holds]);
            }
        }
        map.set_all(&original[body].params, &indices);
        for &inst in original[body].insts.iter().filter(|&&inst| stores.iter().all(|store| store.0 != inst)) {
            b.import(original, inst, &mut map);
        }
        let stored = stores.iter().map(|store| *original[store.0].args.last().expect("a store has a value"));
        let output = |value: ValueId| {
            let value = original.as_const(value).map_or_else(|| map.get(value), |constant| b.constant(constant));
            let cell = b.array("output", Storage::Output(0), b.func.ty(value), &[]);
            b.store(cell, &[], value);
            b.last()
        };
        let outputs = stored.chain(original[body].yields.iter().copied()).map(output).collect();
        clean_up(&mut func);
        Interior { func, indices, originals, taps: Values::new(), outputs }
    }

    /// Whether the instruction only stands in for something outside the fork.
    fn is_outside(&self, inst: InstId) -> bool {
        matches!(self.func[inst].op, Op::Array(ArrayDecl { storage: Storage::Output(_), .. }))
            || self.func[inst].results.iter().any(|&result| self.originals.contains(result))
    }

    /// Makes parameters of the loads at constant offsets, and gives those taps and the arrays of other moving loads.
    fn find_taps(&mut self) -> (Vec<Tap>, FastSet<ValueId>) {
        let (func, rank) = (&self.func, self.indices.len());
        let (mut loads, mut gathered) = (Vec::new(), FastSet::default());
        walk_with_ranges(func, |ranges, inst| {
            let Inst { op: Op::Load, args, .. } = &func[inst] else { return };
            let mut offset = [0; 2];
            let axis = |&index: &ValueId| {
                let sum = ranges.sum(func, index);
                let constant = i32::try_from(sum.constant).ok()?;
                let [(atom, 1)] = sum.terms[..] else { return sum.terms.is_empty().then_some(Axis::Const(constant)) };
                let place = self.indices.iter().position(|&own| *ranges.solver.atom(atom) == Atom::Value(own))?;
                match (place + 2).checked_sub(rank) {
                    Some(axis) if constant.unsigned_abs() <= MAX_OFFSET as u32 => offset[axis] = constant,
                    _ => (constant == 0).then_some(())?,
                }
                Some(Axis::Index(place))
            };
            let (axes, array) = (args[1..].iter().map(axis).collect::<Option<_>>(), self.originals.get(args[0]));
            match axes.map(|axes| Field { array, axes }) {
                _ if !self.originals.contains(args[0]) => {}
                Some(field) if field.spans(rank) => loads.push((inst, Tap { field, offset })),
                _ => _ = gathered.insert(array),
            }
        });
        let (func, mut taps, mut map) = (&mut self.func, FastMap::default(), ValueMap::default());
        for (load, tap) in loads {
            let ty = func.ty(func[load].results[0]);
            let param = *taps.entry(tap).or_insert_with(|| func.add_param(func.body, ty));
            map.set(func[load].results[0], param);
        }
        let body = func.body;
        let mut insts = std::mem::take(&mut func[body].insts);
        insts.retain(|&inst| !matches!(func[inst].op, Op::Check(_)));
        func.substitute(&insts, &map);
        func[body].insts = insts;
        dce::remove_dead_code(func);
        self.taps = taps.values().copied().collect();
        (taps.into_keys().collect(), gathered)
    }
}

/// Gives a value from outside the fork a stand-in. Offsets and lengths keep their definitions, for range analysis.
fn import_value(b: &mut Builder, original: &Function, value: ValueId, map: &mut ValueMap, originals: &mut ValueMap) {
    if map.contains(value) {
        return;
    }
    let ty = original.ty(value);
    let copy = match (original.as_const(value), original.def_op(value)) {
        (Some(constant), _) => b.constant(constant),
        (_, Some((op, args))) if ty == Scalar::I32 && op.is_pure() || matches!(op, Op::Array(_)) => {
            args.iter().for_each(|&arg| import_value(b, original, arg, map, originals));
            let args = map.get_all(args);
            match op {
                Op::Array(decl) => {
                    args.iter().for_each(|&length| b.effect(Op::Check(Check::Length(decl.name.clone())), &[length]));
                    b.array(decl.name.clone(), Storage::Input(0), ty, &args)
                }
                _ => b.value(op.clone(), &args, ty),
            }
        }
        _ => b.func.add_param(b.region, ty),
    };
    map.set(value, copy);
    originals.set(copy, value);
}
