//! Loops, and how many rounds a range has.

use super::Lowerer;
use super::arithmetic::unsigned;
use super::control::{Flow, Jump, Jumps, Left};
use super::value::{Part, Value};
use crate::check::tree::{Adaptor, Expr, Range};
use crate::ir::{Binary, Compare, Op, RegionId, Scalar, ValueId, Values};
use crate::source::Span;

/// A count of `i32::MAX` stands for that many rounds or more.
const TOO_MANY_ROUNDS: i32 = i32::MAX;

type Body<'b, L> = &'b mut dyn FnMut(&mut L) -> Flow<()>;
type IndexedBody<'b, L> = &'b mut dyn FnMut(&mut L, &[ValueId]) -> Flow<()>;

/// A range whose parts have been evaluated.
struct Bounds {
    low: ValueId,
    high: ValueId,
    is_inclusive: bool,
    adaptors: Vec<Adaptor<ValueId>>,
}

/// The values `first + index * step`, or `first - index * step`, for each `i32` index below `count`.
struct Progression {
    first: ValueId,
    /// `None` is 1.
    step: Option<ValueId>,
    is_descending: bool,
    count: ValueId,
}

impl Lowerer<'_> {
    /// Loops over every index below these counts. A loop that has no span of its own takes the current one.
    pub(super) fn for_indices(&mut self, counts: &[ValueId], spans: &[Span], body: IndexedBody<Self>) -> Flow<()> {
        let Some((&count, inner_counts)) = counts.split_first() else { return body(self, &[]) };
        let (&span, inner_spans) = spans.split_first().unwrap_or((&self.b.origin.span, &[]));
        self.at(span, |lowerer| {
            lowerer.counted_loop(count, None, |lowerer, index| {
                lowerer.for_indices(inner_counts, inner_spans, &mut |lowerer, inner| {
                    body(lowerer, &[&[index], inner].concat())
                })
            })
        })
    }

    pub(super) fn for_ranges(&mut self, ranges: &[Range], body: Body<Self>) -> Flow<()> {
        let Some((range, inner)) = ranges.split_first() else { return body(self) };
        self.at(range.span, |lowerer| {
            let bounds = lowerer.bounds(range)?;
            let values = lowerer.progression(&bounds);
            let is_within_limit = lowerer.may_be_too_long(&bounds).then(|| lowerer.is_within_limit(values.count));
            lowerer.counted_loop(values.count, is_within_limit, |lowerer, index| {
                let value = lowerer.advance(&values, index);
                lowerer.locals.insert(range.index, vec![Part::Lanes([value].into())]);
                lowerer.for_ranges(inner, body)
            })
        })
    }

    fn bounds(&mut self, range: &Range) -> Flow<Bounds> {
        let (low, high) = (self.scalar(&range.low)?, self.scalar(&range.high)?);
        let adaptor = |adaptor: &Adaptor<Expr>| {
            let Adaptor::StepBy(expr) = adaptor else { return Ok(Adaptor::Reverse) };
            let step = self.scalar(expr)?;
            let zero = self.b.int(self.b.func.ty(step), 0);
            let is_positive = self.compare(Compare::Lt, zero, step);
            self.at(expr.span, |lowerer| lowerer.assert(is_positive, "a loop's step must be at least 1"));
            Ok(Adaptor::StepBy(step))
        };
        let adaptors = range.adaptors.iter().map(adaptor).collect::<Flow<_>>()?;
        Ok(Bounds { low, high, is_inclusive: range.is_inclusive, adaptors })
    }

    /// Whether the range may hold more values than an `i32` can count.
    fn may_be_too_long(&self, bounds: &Bounds) -> bool {
        let ty = self.b.func.ty(bounds.low);
        let least = self.b.func.as_int(bounds.low).unwrap_or(ty.int_range().0);
        let greatest = self.b.func.as_int(bounds.high).unwrap_or(ty.int_range().1);
        greatest - least + i128::from(bounds.is_inclusive) > i32::MAX.into()
    }

    fn is_within_limit(&mut self, count: ValueId) -> ValueId {
        let limit = self.b.i32(TOO_MANY_ROUNDS);
        self.compare(Compare::Lt, count, limit)
    }

    fn progression(&mut self, bounds: &Bounds) -> Progression {
        if self.b.func.ty(bounds.low) != Scalar::I32 {
            return self.unsigned_progression(bounds);
        }
        let mut span = bounds.high;
        if self.b.func.as_int(bounds.low) != Some(0) {
            span = self.binary(Binary::SaturatingSub, span, bounds.low);
        }
        if bounds.is_inclusive {
            span = self.binary_int(Binary::SaturatingAdd, span, 1);
        }
        if bounds.adaptors.iter().all(|adaptor| matches!(adaptor, Adaptor::Reverse)) {
            let is_descending = bounds.adaptors.len() % 2 == 1;
            let first = if is_descending { self.last_value(bounds) } else { bounds.low };
            return Progression { first, step: None, is_descending, count: span };
        }

        // Signed arithmetic, which range analysis can follow, is right unless the span has saturated.
        let last_index = self.binary_int(Binary::Sub, span, 1);
        let (mut values, last_index) = self.adapt(bounds, last_index);
        let zero = self.b.i32(0);
        let has_values = self.compare(Compare::Lt, zero, span);
        let count = self.binary_int(Binary::Add, last_index, 1);
        values.count = self.select(has_values, count, zero);
        if self.may_be_too_long(bounds) {
            let (exact, is_simple) = (self.unsigned_progression(bounds), self.is_within_limit(span));
            values.count = self.select(is_simple, values.count, exact.count);
            if values.first != exact.first {
                values.first = self.select(is_simple, values.first, exact.first);
            }
        }
        values
    }

    fn last_value(&mut self, bounds: &Bounds) -> ValueId {
        if bounds.is_inclusive { bounds.high } else { self.binary_int(Binary::Sub, bounds.high, 1) }
    }

    /// Counts in the unsigned type of the range's width, which holds the distance between any two values.
    fn unsigned_progression(&mut self, bounds: &Bounds) -> Progression {
        let ty = self.b.func.ty(bounds.low);
        if !ty.is_signed() && !bounds.is_inclusive && bounds.adaptors.is_empty() {
            // Nothing here wraps, so range analysis can follow it.
            let mut span = self.binary(Binary::SaturatingSub, bounds.high, bounds.low);
            if ty.bits() >= 32 {
                span = self.binary_int(Binary::Min, span, TOO_MANY_ROUNDS.into());
            }
            return Progression {
                first: bounds.low,
                step: None,
                is_descending: false,
                count: self.cast(span, Scalar::I32),
            };
        }
        let last = self.last_value(bounds);
        let distance = self.binary(Binary::Sub, last, bounds.low);
        let ty = unsigned(self.b.func.ty(distance));
        let distance = self.cast(distance, ty);
        let (values, mut last_index) = self.adapt(bounds, distance);
        if ty.bits() >= 32 {
            last_index = self.binary_int(Binary::Min, last_index, i128::from(TOO_MANY_ROUNDS) - 1);
        }
        let last_index = self.cast(last_index, Scalar::I32);
        let (count, zero) = (self.binary_int(Binary::Add, last_index, 1), self.b.i32(0));
        let has_values =
            self.compare(if bounds.is_inclusive { Compare::Le } else { Compare::Lt }, bounds.low, bounds.high);
        Progression { count: self.select(has_values, count, zero), ..values }
    }

    /// Applies the adaptors to a range that is not empty. Gives its new last index; the caller sets the count.
    fn adapt(&mut self, bounds: &Bounds, mut last_index: ValueId) -> (Progression, ValueId) {
        let mut values = Progression { first: bounds.low, step: None, is_descending: false, count: last_index };
        for adaptor in &bounds.adaptors {
            match *adaptor {
                Adaptor::Reverse => {
                    values.first = self.advance(&values, last_index);
                    values.is_descending = !values.is_descending;
                }
                Adaptor::StepBy(step) => {
                    let divisor = self.cast(step, self.b.func.ty(last_index));
                    last_index = self.binary(Binary::Div, last_index, divisor);
                    values.step = Some(values.step.map_or(step, |old| self.binary(Binary::Mul, old, step)));
                }
            }
        }
        (values, last_index)
    }

    fn advance(&mut self, values: &Progression, index: ValueId) -> ValueId {
        let index = self.cast(index, self.b.func.ty(values.first));
        let distance = values.step.map_or(index, |step| self.binary(Binary::Mul, index, step));
        match values.is_descending {
            true => self.binary(Binary::Sub, values.first, distance),
            false if self.b.func.as_int(values.first) == Some(0) => distance,
            false => self.binary(Binary::Add, values.first, distance),
        }
    }

    fn counted_loop(
        &mut self,
        count: ValueId,
        is_within_limit: Option<ValueId>,
        body: impl FnOnce(&mut Self, ValueId) -> Flow<()>,
    ) -> Flow<()> {
        let region = self.b.func.new_region();
        let index = self.b.func.add_param(region, Scalar::I32);
        let limit = is_within_limit.filter(|&test| self.b.func.as_int(test) != Some(1));
        let body = |lowerer: &mut Self| body(lowerer, index).map(|()| Value::new());
        let jumps = self.rounds(Op::For, &[count], region, limit, None, body);
        self.guard(jumps.without(Jump::Break))
    }

    pub(super) fn while_loop(&mut self, test: Option<&Expr>, body: &Expr) -> Flow<()> {
        let region = self.b.func.new_region();
        let jumps = self.rounds(Op::While, &[], region, None, test, |lowerer| lowerer.value(body));
        if test.is_none() && !jumps.has(Jump::Break) {
            self.note(jumps);
            return Err(Left);
        }
        self.guard(jumps.without(Jump::Break))
    }

    /// Appends a loop whose rounds run `body` if `test` holds, and gives the jumps that may end it.
    fn rounds(
        &mut self,
        op: Op,
        args: &[ValueId],
        region: RegionId,
        is_within_limit: Option<ValueId>,
        test: Option<&Expr>,
        body: impl FnOnce(&mut Self) -> Flow<Value>,
    ) -> Jumps {
        let outer_flags = [Jump::Break, Jump::Continue].map(|jump| (jump, self.swap_flag(jump, None)));
        let outer = std::mem::replace(&mut self.b.region, region);
        let mut again = Values::new();
        let jumps = match test {
            None => self.arm(region, body).jumps,
            Some(test) => {
                let test = self.closed_scalar(region, test);
                let regions = [self.b.func.new_region(), self.b.func.new_region()];
                let jumps = self.arm(regions[0], body).jumps;
                self.push_if(test, regions);
                again.push(test);
                jumps
            }
        };
        let endings = jumps.without(Jump::Continue);
        let can_end_early = endings != Jumps::default();
        if can_end_early {
            let has_ended = self.has_jumped(endings);
            again.push(self.not(has_ended));
        }
        let again = self.fold_lanes(Binary::And, &again).pop().unwrap_or_else(|| self.b.bool(true));
        self.b.func[region].yields = [again].into();
        self.b.region = outer;

        let message = format!("a loop may have at most {} rounds", TOO_MANY_ROUNDS - 1);
        if let Some(is_within_limit) = is_within_limit.filter(|_| !can_end_early) {
            self.assert(is_within_limit, &message);
        }
        let mut break_place = (region, 0);
        self.b.emit(op, args, &[region], &[]);
        if let Some(is_within_limit) = is_within_limit.filter(|_| can_end_early) {
            break_place = (outer, self.b.func[outer].insts.len() - 1);
            let has_ended = self.has_jumped(endings);
            let is_done = self.binary(Binary::Or, is_within_limit, has_ended);
            self.assert(is_done, &message);
        }
        for ((jump, outer_flag), (region, place)) in outer_flags.into_iter().zip([break_place, (region, 0)]) {
            let flag = self.swap_flag(jump, outer_flag);
            self.place_flag(flag, region, place);
        }
        endings
    }
}
