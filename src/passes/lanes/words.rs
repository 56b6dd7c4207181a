//! Does an operation on all the lanes of a word at once.
//!
//! Lanes are four values that each get a byte, or two that each get a half. Whatever their type, a word holds their low
//! bits. The lanes of a comparison are the highest bit of each lane of a word, which `spread` turns into a mask. Lanes
//! that are not computed alike are gathered from their scalars, and that is also how masks of different widths meet.

use smallvec::SmallVec;

use super::fields::{lanes_of, source_of};
use crate::analysis::ranges::Ranges;
use crate::ir::Scalar::{Bool, U32};
use crate::ir::*;

/// How many operations deep lanes are followed.
const MAX_DEPTH: u32 = 48;

/// What a word says of its lanes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Form {
    Bits,
    /// The highest bit of a lane is its `bool`, and the others mean nothing.
    Flags,
    /// Every bit of a lane is its `bool`.
    Mask,
}

pub(super) struct Packer<'r> {
    ranges: &'r mut Ranges,
    /// Whether to compute on lanes of their own width, and whether on wider types that ranges fit in a lane.
    masks: bool,
    widening: bool,
    /// The words that were built in one region.
    built: FastMap<(Values, Form), ValueId>,
    region: Option<RegionId>,
    depth: u32,
}

/// The size of the lanes of a word.
#[derive(Clone, Copy)]
struct Width(u32);

impl Width {
    fn of(lanes: &[ValueId]) -> Width {
        Width(32 / lanes.len() as u32)
    }

    fn most(self) -> i128 {
        (1 << self.0) - 1
    }

    /// A word with these bits in every lane.
    fn each(self, bits: i128) -> i128 {
        (bits & self.most()) * (i128::from(u32::MAX) / self.most())
    }

    fn tops(self) -> i128 {
        self.each(1 << (self.0 - 1))
    }
}

impl<'r> Packer<'r> {
    pub fn new(ranges: &'r mut Ranges, masks: bool, widening: bool) -> Packer<'r> {
        Packer { ranges, masks, widening, built: FastMap::default(), region: None, depth: 0 }
    }

    /// Another way to compute a word that is put together from lanes.
    pub fn repack(&mut self, b: &mut Builder, word: ValueId) -> Option<ValueId> {
        let lanes = lanes_of(b, word)?;
        if self.region.replace(b.region) != Some(b.region) {
            self.built.clear();
        }
        Some(self.word(b, &lanes, Form::Bits))
    }

    fn word(&mut self, b: &mut Builder, lanes: &[ValueId], form: Form) -> ValueId {
        let key = (Values::from(lanes), form);
        if let Some(&word) = self.built.get(&key) {
            return word;
        }
        self.depth += 1;
        let (ty, width) = (b.func.ty(lanes[0]), Width::of(lanes));
        let is_alike = self.depth <= MAX_DEPTH && lanes.iter().all(|&lane| b.func.ty(lane) == ty);
        let word = match form {
            Form::Mask => {
                let flags = self.word(b, lanes, Form::Flags);
                Some(spread(b, flags, width))
            }
            _ if !is_alike || ty.is_float() || lanes.iter().all(|&lane| lane == lanes[0]) => None,
            Form::Flags => self.flags(b, lanes),
            Form::Bits if ty == Bool => {
                let flags = self.word(b, lanes, Form::Flags);
                Some(lowered(b, flags, width))
            }
            Form::Bits => field(b, lanes).or_else(|| self.operation(b, lanes)).or_else(|| self.by_halves(b, lanes)),
        };
        let word = word.unwrap_or_else(|| gather(b, lanes, form));
        self.depth -= 1;
        self.built.insert(key, word);
        word
    }

    /// The least and the greatest value of any lane.
    fn interval(&mut self, func: &Function, lanes: &[ValueId]) -> (i128, i128) {
        let intervals = lanes.iter().map(|&lane| self.ranges.interval(func, lane));
        intervals.fold((i128::MAX, i128::MIN), |all, own| (all.0.min(own.0), all.1.max(own.1)))
    }

    /// The interval of lanes that a word holds whole, as unsigned numbers.
    fn natural(&mut self, func: &Function, lanes: &[ValueId]) -> Option<(i128, i128)> {
        Some(self.interval(func, lanes)).filter(|&(low, high)| low >= 0 && high <= Width::of(lanes).most())
    }

    fn operation(&mut self, b: &mut Builder, lanes: &[ValueId]) -> Option<ValueId> {
        let (ty, width, (op, args)) = (b.func.ty(lanes[0]), Width::of(lanes), operands(b.func, lanes)?);
        let is_conversion = matches!(op, Op::Cast | Op::Bitcast);
        let is_allowed = is_conversion || if ty.bits() == width.0 { self.masks } else { self.widening };
        // In a lane that is wider than its type, a sign would have to be extended.
        if !is_allowed || ty.bits() < width.0 && ty.is_signed() {
            return None;
        }
        let word = match (op, &args[..]) {
            (_, [x]) if is_conversion && !b.func.ty(x[0]).is_float() => self.word(b, x, Form::Bits),
            (Op::Unary(Unary::Not), [x]) => {
                let x = self.word(b, x, Form::Bits);
                b.not(x)
            }
            (Op::Select, [tests, x, y]) => {
                let [x, y] = [x, y].map(|side| self.word(b, side, Form::Bits));
                if tests.iter().all(|&test| test == tests[0]) {
                    return Some(b.select(tests[0], x, y));
                }
                let mask = self.word(b, tests, Form::Mask);
                return Some(blend(b, mask, x, y));
            }
            (Op::Binary(op), [x, y]) => self.binary(b, op, x, y)?,
            _ => return None,
        };
        Some(if ty.bits() < width.0 { b.binary_const(Binary::And, word, width.each(ty.int_range().1)) } else { word })
    }

    fn binary(&mut self, b: &mut Builder, op: Binary, xs: &[ValueId], ys: &[ValueId]) -> Option<ValueId> {
        use Binary::*;
        let (ty, width) = (b.func.ty(xs[0]), Width::of(xs));
        let common = Some(ys[0]).filter(|y| ys.iter().all(|other| other == y));
        let count =
            common.and_then(|y| b.func.as_int(y)).filter(|count| (0..width.0.min(ty.bits()).into()).contains(count));
        let bounds = self.natural(b.func, xs).zip(self.natural(b.func, ys));
        let mut both = |b: &mut Builder| [xs, ys].map(|side| self.word(b, side, Form::Bits));
        Some(match op {
            And | Or | Xor => {
                let [x, y] = both(b);
                b.binary(op, x, y)
            }
            Add | Sub => {
                let [x, y] = both(b);
                let stays_in_lane = |(p, q): ((i128, i128), (i128, i128))| {
                    if op == Add { p.1 + q.1 <= width.most() } else { p.0 >= q.1 }
                };
                if bounds.is_some_and(stays_in_lane) { b.binary(op, x, y) } else { wrapping(b, op, x, y, width) }
            }
            SaturatingAdd | SaturatingSub if ty.bits() == width.0 && !ty.is_signed() => {
                let [x, y] = both(b);
                saturating(b, op == SaturatingAdd, x, y, width)
            }
            Min | Max => {
                let flags = self.at_least(b, xs, ys)?;
                let (mask, [x, y]) = (spread(b, flags, width), [xs, ys].map(|side| self.word(b, side, Form::Bits)));
                if op == Max { blend(b, mask, x, y) } else { blend(b, mask, y, x) }
            }
            Mul if bounds.is_some_and(|(p, q)| p.1 * q.1 <= width.most()) => {
                let (factor, lanes) =
                    common.map(|y| (y, xs)).or(xs.iter().all(|&x| x == xs[0]).then_some((xs[0], ys)))?;
                let (word, factor) = (self.word(b, lanes, Form::Bits), b.cast(factor, U32));
                b.mul(word, factor)
            }
            Shl | Shr => {
                let (count, most) = (count?, self.natural(b.func, xs).map(|(_, most)| most));
                let kept = if op == Shl { width.most() << count } else { most.map(|_| width.most() >> count)? };
                let word = self.word(b, xs, Form::Bits);
                let shifted = b.binary_const(op, word, count);
                let loses_nothing = op == Shl && most.is_some_and(|most| most << count <= width.most());
                if loses_nothing { shifted } else { b.binary_const(And, shifted, width.each(kept)) }
            }
            _ => return None,
        })
    }

    /// Bytes whose computation needs more room, as two words of halves.
    fn by_halves(&mut self, b: &mut Builder, lanes: &[ValueId]) -> Option<ValueId> {
        let &[first, second, third, fourth] = lanes else { return None };
        let (Op::Binary(Binary::Shr | Binary::Mul | Binary::Min | Binary::Max), _) = operands(b.func, lanes)? else {
            return None;
        };
        if !self.widening {
            return None;
        }
        let [even, odd] = [[first, third], [second, fourth]].map(|pair| {
            let word = self.word(b, &pair, Form::Bits);
            let is_bytes = self.natural(b.func, &pair).is_some_and(|(_, most)| most <= 0xff);
            if is_bytes { word } else { b.binary_const(Binary::And, word, 0x00ff_00ff) }
        });
        let odd = b.binary_const(Binary::Shl, odd, 8);
        Some(b.or(even, odd))
    }

    fn flags(&mut self, b: &mut Builder, lanes: &[ValueId]) -> Option<ValueId> {
        let width = Width::of(lanes);
        if let Some(bits) = aligned_source(b, lanes) {
            return Some(b.binary_const(Binary::Shl, bits, width.0 - 1));
        }
        let (op, args) = operands(b.func, lanes).filter(|_| self.masks)?;
        let ty = b.func.ty(args[0][0]);
        let (flags, is_negated) = match (op, &args[..]) {
            (Op::Unary(Unary::Not), [x]) => (self.word(b, x, Form::Flags), true),
            (Op::Binary(op @ (Binary::And | Binary::Or | Binary::Xor)), [x, y]) => {
                let [x, y] = [x, y].map(|side| self.word(b, side, Form::Flags));
                (b.binary(op, x, y), false)
            }
            (Op::Compare(op @ (Compare::Eq | Compare::Ne)), [x, y]) if ty == Bool => {
                let [x, y] = [x, y].map(|side| self.word(b, side, Form::Flags));
                (b.binary(Binary::Xor, x, y), op == Compare::Eq)
            }
            (Op::Select, [tests, x, y]) => {
                let [tests, x, y] = [tests, x, y].map(|side| self.word(b, side, Form::Flags));
                (blend(b, tests, x, y), false)
            }
            (Op::Compare(Compare::Le), [x, y]) if ty.is_int() => (self.at_least(b, y, x)?, false),
            (Op::Compare(Compare::Lt), [x, y]) if ty.is_int() => (self.at_least(b, x, y)?, true),
            (Op::Compare(op), [x, y]) if ty.is_int() => {
                let [x, y] = self.ordered_words(b, x, y)?;
                let difference = b.binary(Binary::Xor, x, y);
                let low = b.binary_const(Binary::And, difference, !width.tops());
                let carried = b.binary_const(Binary::Add, low, !width.tops());
                (b.or(carried, difference), op == Compare::Eq)
            }
            _ => return None,
        };
        Some(if is_negated { b.not(flags) } else { flags })
    }

    /// Words whose lanes, as unsigned numbers, compare as these do.
    fn ordered_words(&mut self, b: &mut Builder, xs: &[ValueId], ys: &[ValueId]) -> Option<[ValueId; 2]> {
        let (width, ty) = (Width::of(xs), b.func.ty(xs[0]));
        let is_natural = self.natural(b.func, xs).and(self.natural(b.func, ys)).is_some();
        (is_natural || ty.bits() == width.0).then(|| {
            [xs, ys].map(|side| {
                let word = self.word(b, side, Form::Bits);
                if is_natural { word } else { b.binary_const(Binary::Xor, word, width.tops()) }
            })
        })
    }

    fn at_least(&mut self, b: &mut Builder, xs: &[ValueId], ys: &[ValueId]) -> Option<ValueId> {
        let [x, y] = self.ordered_words(b, xs, ys)?;
        Some(at_least(b, x, y, Width::of(xs)))
    }
}

/// The operation that gives all the lanes, and the lanes of each of its operands.
fn operands(func: &Function, lanes: &[ValueId]) -> Option<(Op, SmallVec<Values, 3>)> {
    let (op, first) = func.def_op(lanes[0]).filter(|(op, _)| op.is_pure())?;
    let mut all: SmallVec<Values, 3> = first.iter().map(|_| Values::new()).collect();
    for &lane in lanes {
        let (_, args) =
            func.def_op(lane).filter(|(other, args)| *other == op && func.types(args) == func.types(first))?;
        // Value numbering orders the operands of each lane by their age.
        let commutes =
            matches!(op, Op::Binary(op) if op.is_associative()) || matches!(op, Op::Compare(Compare::Eq | Compare::Ne));
        let fit = |[p, q]: [usize; 2]| likeness(func, first[0], args[p], 3) + likeness(func, first[1], args[q], 3);
        let is_swapped = commutes && fit([1, 0]) > fit([0, 1]);
        (0..args.len()).for_each(|place| all[place].push(args[if is_swapped { 1 - place } else { place }]));
    }
    Some((op.clone(), all))
}

/// How well two values would do as lanes of one word.
fn likeness(func: &Function, x: ValueId, y: ValueId, depth: u32) -> u32 {
    let word = |value| source_of(func, value).map(|source| source.0);
    match (func.def_op(x), func.def_op(y)) {
        _ if x == y || word(x).is_some() && word(x) == word(y) => 4,
        (Some((op, xs)), Some((other, ys))) if op == other && depth > 0 && word(x).is_none() => {
            1 + xs.iter().zip(ys).map(|(&x, &y)| likeness(func, x, y, depth - 1)).sum::<u32>()
        }
        _ => 0,
    }
}

/// The word that all lanes were taken from, shifted so that each is in its place.
fn aligned_source(b: &mut Builder, lanes: &[ValueId]) -> Option<ValueId> {
    let ((word, shift), width) = (source_of(b.func, lanes[0])?, Width::of(lanes));
    let is_in_step =
        (0..).zip(lanes).all(|(place, &lane)| source_of(b.func, lane) == Some((word, shift + place * width.0)));
    is_in_step.then(|| if shift == 0 { word } else { b.binary_const(Binary::Shr, word, shift) })
}

/// Integers that were taken from one word.
fn field(b: &mut Builder, lanes: &[ValueId]) -> Option<ValueId> {
    let (ty, width) = (b.func.ty(lanes[0]), Width::of(lanes));
    if ty.bits() >= width.0 {
        return aligned_source(b, lanes);
    }
    let word = (!ty.is_signed()).then(|| aligned_source(b, lanes))??;
    Some(b.binary_const(Binary::And, word, width.each(ty.int_range().1)))
}

/// Puts a word together from scalars.
fn gather(b: &mut Builder, lanes: &[ValueId], form: Form) -> ValueId {
    let (width, zero) = (Width::of(lanes), b.int(U32, 0));
    let unit = if form == Form::Flags { 1 << (width.0 - 1) } else { 1 };
    // A lane's bits, times a constant.
    let placed = |b: &mut Builder, lane: ValueId, factor: i128| {
        if let Some(constant) = b.func.as_int(lane) {
            return b.int(U32, (constant & width.most()) * factor);
        }
        let ty = b.func.ty(lane);
        if ty == Bool {
            let set = b.int(U32, factor);
            return b.select(lane, set, zero);
        }
        let bits = b.cast(lane, U32);
        let is_clean = !ty.is_signed() && ty.bits() <= width.0;
        let bits = if is_clean { bits } else { b.binary_const(Binary::And, bits, width.most()) };
        if factor == 1 { bits } else { b.binary_const(Binary::Mul, bits, factor) }
    };
    if lanes.iter().all(|&lane| lane == lanes[0]) {
        return placed(b, lanes[0], width.each(unit));
    }
    let parts: Values = (0..).zip(lanes).map(|(place, &lane)| placed(b, lane, unit << (place * width.0))).collect();
    let constant = parts.iter().filter_map(|&part| b.func.as_int(part)).sum();
    let mut rest: Values = parts.into_iter().filter(|&part| b.func.as_const(part).is_none()).collect();
    rest.extend((constant != 0).then(|| b.int(U32, constant)));
    rest.into_iter().reduce(|word, part| b.or(word, part)).unwrap_or(zero)
}

/// One in each lane whose flag is set, and else zero.
fn lowered(b: &mut Builder, flags: ValueId, width: Width) -> ValueId {
    let low = b.binary_const(Binary::Shr, flags, width.0 - 1);
    b.binary_const(Binary::And, low, width.each(1))
}

fn spread(b: &mut Builder, flags: ValueId, width: Width) -> ValueId {
    let ones = lowered(b, flags, width);
    b.binary_const(Binary::Mul, ones, width.most())
}

/// The bits of `x` under the mask, and elsewhere those of `y`.
fn blend(b: &mut Builder, mask: ValueId, x: ValueId, y: ValueId) -> ValueId {
    match (b.func.as_int(x), b.func.as_int(y)) {
        (_, Some(0)) => b.and(mask, x),
        (Some(0xffff_ffff), _) => b.or(mask, y),
        _ => {
            let difference = b.binary(Binary::Xor, x, y);
            let change = b.and(difference, mask);
            b.binary(Binary::Xor, change, y)
        }
    }
}

/// Adds or subtracts below the highest bit of each lane, which a subtraction sets first, so that no carry leaves it.
fn below_tops(b: &mut Builder, op: Binary, x: ValueId, y: ValueId, width: Width) -> ValueId {
    let x = if op == Binary::Add {
        b.binary_const(Binary::And, x, !width.tops())
    } else {
        b.binary_const(Binary::Or, x, width.tops())
    };
    let y = b.binary_const(Binary::And, y, !width.tops());
    b.binary(op, x, y)
}

fn wrapping(b: &mut Builder, op: Binary, x: ValueId, y: ValueId, width: Width) -> ValueId {
    let (low, difference) = (below_tops(b, op, x, y, width), b.binary(Binary::Xor, x, y));
    let flips = if op == Binary::Add { difference } else { b.not(difference) };
    let flips = b.binary_const(Binary::And, flips, width.tops());
    b.binary(Binary::Xor, low, flips)
}

/// The flags of `x >= y`: where the highest bits differ they decide, and elsewhere the borrow does.
fn at_least(b: &mut Builder, x: ValueId, y: ValueId, width: Width) -> ValueId {
    let (low, difference) = (below_tops(b, Binary::Sub, x, y, width), b.binary(Binary::Xor, x, y));
    blend(b, difference, x, low)
}

fn saturating(b: &mut Builder, adds: bool, x: ValueId, y: ValueId, width: Width) -> ValueId {
    // `x + y` stops at the top where `!x - y` stops at zero.
    let x = if adds { b.not(x) } else { x };
    let (difference, flags) = (wrapping(b, Binary::Sub, x, y, width), at_least(b, x, y, width));
    let mask = spread(b, flags, width);
    let clamped = b.and(difference, mask);
    if adds { b.not(clamped) } else { clamped }
}
