//! Reads a stage, borders included, as one whose every tap lies in its own row or in its own column.
//!
//! Along a row any border rule will do. Down a column a tap must be exact wherever it is made, or clamp to the edge.

use super::ranges::{Linear, Ranges};
use super::slice::{Kept, Slice};
use super::stage::{Axis, Field, Stage, whole_stores};
use crate::ir::*;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    /// So many rows down, and whether that is clamped to the edge.
    Down(i32, bool),
    /// Elsewhere in the row.
    Along,
}

pub struct Separable {
    /// If more than one, the rest describes the first channel, and each other is computed alike from its own.
    pub channels: i32,
    pub loads: Vec<(InstId, Field, Direction)>,
    pub outputs: Vec<(Field, ValueId)>,
    /// What computes the outputs.
    pub slice: Kept,
}

impl Separable {
    pub fn of(func: &Function, stage: &Stage, by_channel: bool) -> Option<Separable> {
        let value = |store: InstId| *func[store].args.last().expect("a store has a value");
        let all: Vec<(Field, ValueId)> =
            whole_stores(func, stage.fork)?.into_iter().map(|(store, field)| (field, value(store))).collect();
        let channels = if by_channel { channels_of(func, &all.first()?.0)? } else { 1 };
        let outputs: Vec<_> = all
            .iter()
            .filter(|(field, _)| !by_channel || field.axes.last() == Some(&Axis::Const(0)))
            .cloned()
            .collect();
        let body = func.body_of(stage.fork);
        let mut slice = Slice::new(func, body);
        outputs.iter().for_each(|output| slice.add_value(output.1));
        let (mut ranges, mut loads) = (Ranges::at(func, stage.fork), Vec::new());
        ranges.enter(func, body);
        ranges.walk(func, body, &mut |ranges, inst| {
            if func[inst].op == Op::Load && slice.has_inst(inst) && stage.reach.is_near(func[inst].args[0]) {
                loads.push(read(func, ranges, stage, inst).map(|(field, direction)| (inst, field, direction)));
            }
        });
        let loads: Vec<_> = loads.into_iter().collect::<Option<_>>()?;
        let is_alike = |(field, value): &(Field, ValueId)| {
            let Some((&Axis::Const(channel), rest)) = field.axes.split_last() else { return false };
            let first = outputs.iter().find(|first| first.0.array == field.array && first.0.axes.starts_with(rest));
            let mut twins = Twins { func, stage, channels, channel, known: FastSet::default() };
            channels_of(func, field) == Some(channels) && first.is_some_and(|first| twins.are_alike(first.1, *value))
        };
        let is_plain = slice.insts().all(|inst| !matches!(func[inst].op, Op::Array(_)));
        (is_plain && (!by_channel || all.iter().all(is_alike))).then(|| Separable {
            channels,
            loads,
            outputs,
            slice: slice.finish(),
        })
    }
}

fn channels_of(func: &Function, field: &Field) -> Option<i32> {
    let length = func.as_int(*func.shape(field.array).last()?).filter(|&length| length > 1)?;
    matches!(field.axes.last(), Some(Axis::Const(_))).then_some(length as i32)
}

fn read(func: &Function, ranges: &mut Ranges, stage: &Stage, load: InstId) -> Option<(Field, Direction)> {
    let (args, own, rank) = (&func[load].args, &func[func.body_of(stage.fork)].params, stage.counts.len());
    let fits = |(axis, &index): (&Axis, &ValueId)| !matches!(*axis, Axis::Const(channel) if func.as_int(index) != Some(channel.into()));
    let taps =
        || stage.all_taps().filter(|tap| tap.field.array == args[0] && tap.field.axes.iter().zip(&args[1..]).all(fits));
    let field = taps().next()?.field.clone();
    let [row, column] = [rank - 2, rank - 1].map(|place| args[1 + field.axis_of(place)]);
    let is_as_large = (0..rank).all(|place| func.shape(args[0])[field.axis_of(place)] == stage.counts[place]);
    if !is_as_large || column != own[rank - 1] {
        return (is_as_large && row == own[rank - 2]).then_some((field, Direction::Along));
    }
    let (index, position, last) =
        (ranges.sum(func, row), ranges.sum(func, own[rank - 2]), ranges.sum(func, stage.counts[rank - 2]) + -1);
    let direction = taps().map(|tap| tap.offset[0]).find_map(|offset| {
        let wanted = position.clone() + offset.into();
        let (edge, past_edge) =
            if offset < 0 { (Linear::default(), -&wanted) } else { (last.clone(), &wanted - &last) };
        let mut is_where = |fact: Linear, value: &Linear| {
            let mark = ranges.solver.mark();
            ranges.solver.assume(fact);
            let holds = ranges.solver.proves(&(&index - value)) && ranges.solver.proves(&(value - &index));
            ranges.solver.rewind(mark);
            holds
        };
        (index == wanted || is_where(-&past_edge, &wanted) && is_where(past_edge, &edge))
            .then_some(Direction::Down(offset, index != wanted))
    })?;
    Some((field, direction))
}

/// Compares what computes a value of the first channel with what computes one of another.
struct Twins<'a> {
    func: &'a Function,
    stage: &'a Stage,
    channels: i32,
    channel: i32,
    known: FastSet<(ValueId, ValueId)>,
}

impl Twins<'_> {
    fn are_alike(&mut self, first: ValueId, other: ValueId) -> bool {
        let func = self.func;
        if !func.is_defined_in(first, self.stage.fork) || func.def_inst(first).is_none() {
            return first == other;
        }
        let alike = self.known.contains(&(first, other))
            || match (func.choice(first), func.choice(other), func.def_op(first), func.def_op(other)) {
                (Some(ours), Some(theirs), ..) => self.all_alike(&ours, &theirs),
                (.., Some((Op::Load, ours)), Some((Op::Load, theirs))) if self.stage.reach.is_near(ours[0]) => {
                    let ends =
                        [ours, theirs, func.shape(ours[0])].map(|list| list.last().and_then(|&last| func.as_int(last)));
                    ours[..ours.len() - 1] == theirs[..theirs.len() - 1]
                        && ends == [0, self.channel, self.channels].map(|end| Some(end.into()))
                }
                (.., Some((op, ours)), Some((their_op, theirs)))
                    if op == their_op && (op.is_pure() || *op == Op::Load) =>
                {
                    let commutes = *op == Op::Fma || matches!(op, Op::Binary(op) if op.is_associative());
                    func.ty(first) == func.ty(other)
                        && (self.all_alike(ours, theirs)
                            || commutes && self.all_alike(ours, &[&[theirs[1], theirs[0]], &theirs[2..]].concat()))
                }
                _ => false,
            };
        self.known.extend(alike.then_some((first, other)));
        alike
    }

    fn all_alike(&mut self, ours: &[ValueId], theirs: &[ValueId]) -> bool {
        ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(&first, &other)| self.are_alike(first, other))
    }
}
