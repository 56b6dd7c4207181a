//! Building, indexing and reducing arrays.

use std::iter::repeat_n;
use std::sync::Arc;

use tine_vulkan::Array;

use super::Lowerer;
use super::control::Flow;
use super::value::{Owner, Part, Value, View};
use crate::check::constant::Constant;
use crate::check::tree::{Expr, LocalId, Range};
use crate::check::types::{Slot, Ty};
use crate::ir::{Binary, Check, Compare, Const, Op, Scalar, Storage, ValueId, Values};
use crate::source::Span;

impl Lowerer<'_> {
    pub(super) fn index(&mut self, base: &Expr, indices: &[Expr]) -> Flow<Value> {
        let mut parts = self.parts(base)?;
        if base.root().is_none() && indices.iter().any(|index| index.has_side_effect) {
            parts = self.detached(parts, |_| true);
        }
        let indices = indices.iter().map(|index| self.scalar(index)).collect::<Flow<Values>>()?;
        let lengths = match (parts.first(), &base.ty) {
            (Some(Part::Lanes(lanes)), _) => [self.b.i32(lanes.len() as i32)].into(),
            (Some(Part::Memory(view)), _) => self.shape(view),
            (None, ty) => self.first_lengths(&[], ty, indices.len()),
        };
        let indices: Values = indices.iter().zip(lengths).map(|(&index, length)| self.checked(index, length)).collect();
        let element = |part: &Part| match part {
            Part::Lanes(lanes) => Part::Lanes([self.lane(lanes, indices[0])].into()),
            Part::Memory(_) => part.at(&indices),
        };
        Ok(parts.iter().map(element).collect())
    }

    /// The index as an `i32`, after a check of its bounds.
    fn checked(&mut self, index: ValueId, length: ValueId) -> ValueId {
        let known = self.b.func.as_int(index).zip(self.b.func.as_int(length));
        if !known.is_some_and(|(index, length)| (0..length).contains(&index)) {
            self.b.effect(Op::Check(Check::Bounds), &[index, length]);
        }
        self.cast(index, Scalar::I32)
    }

    fn lane(&mut self, lanes: &[ValueId], index: ValueId) -> ValueId {
        (1..).zip(&lanes[1..]).fold(lanes[0], |chosen, (place, &lane)| {
            let place = self.b.i32(place);
            let is_here = self.compare(Compare::Eq, index, place);
            self.select(is_here, lane, chosen)
        })
    }

    /// The lengths of the first axes of an array of this type, which has no part if its elements are empty.
    fn first_lengths(&mut self, array: &[Part], ty: &Ty, count: usize) -> Values {
        match (array.first(), ty) {
            (Some(part), _) => self.shape(part.view())[..count].into(),
            (None, Ty::Array(_, axes)) => axes[..count].iter().map(|axis| self.length(axis)).collect(),
            _ => unreachable!("the type is an array"),
        }
    }

    pub(super) fn constant(&mut self, constant: &Constant) -> Value {
        let part = |(slot, array): (Slot, &Arc<Array>)| {
            if !slot.axes.is_empty() {
                return self.table(&constant.name, &slot, array.clone());
            }
            let lanes = (0..slot.lanes.into()).map(|lane| Const::from_bits(slot.scalar, array.bits_at(lane)));
            Part::Lanes(lanes.map(|lane| self.b.constant(lane)).collect())
        };
        constant.ty.slots().into_iter().zip(&constant.slots).map(part).collect()
    }

    fn table(&mut self, name: &str, slot: &Slot, contents: Arc<Array>) -> Part {
        Part::Memory(View { owner: Owner::Immutable, ..self.declare(name, slot, Storage::Table(contents)) })
    }

    pub(super) fn list(&mut self, elements: &[Expr], axes: usize, ty: &Ty) -> Flow<Value> {
        let values = self.operands(elements)?;
        let part = |(place, slot): (usize, &Slot)| {
            let parts = values.iter().map(|value| &value[place]);
            let lengths: Vec<usize> =
                slot.axes[..axes].iter().filter_map(|axis| axis.as_constant()?.try_into().ok()).collect();
            if let Some(contents) = self.constant_contents(parts.clone(), slot, &lengths) {
                return self.table("table", slot, Arc::new(contents));
            }
            let array = Part::Memory(self.declare("list", slot, Storage::Local));
            for (offset, part) in parts.enumerate() {
                let index = |axis: usize| offset / lengths[axis + 1..].iter().product::<usize>() % lengths[axis];
                let indices: Values = (0..axes).map(|axis| self.b.i32(index(axis) as i32)).collect();
                self.store_part(array.at(&indices).view(), part);
            }
            array
        };
        Ok(ty.slots().iter().enumerate().map(part).collect())
    }

    fn constant_contents<'p>(
        &self,
        parts: impl Iterator<Item = &'p Part>,
        slot: &Slot,
        lengths: &[usize],
    ) -> Option<Array> {
        let mut bytes = Vec::new();
        for part in parts {
            let Part::Lanes(lanes) = part else { return None };
            for &lane in lanes {
                bytes.extend(&self.b.func.as_const(lane)?.bits.to_le_bytes()[..slot.scalar.bytes()]);
            }
        }
        let shape = lengths.iter().copied().chain((slot.lanes > 1).then_some(slot.lanes.into()));
        Array::from_bytes(slot.scalar, shape.collect(), bytes)
    }

    pub(super) fn repeat(&mut self, element: &Expr, axes: usize, ty: &Ty) -> Flow<Value> {
        let value = self.value(element)?;
        let array = self.temporaries("array", ty);
        for (target, part) in array.iter().zip(&value) {
            match part {
                Part::Lanes(lanes) if lanes.iter().all(|&lane| lane == lanes[0]) => {
                    self.b.effect(Op::Fill, &[target.view().array, lanes[0]]);
                }
                _ => self.for_indices(&self.shape(target.view())[..axes], &[], &mut |lowerer, indices| {
                    lowerer.store_part(target.at(indices).view(), part);
                    Ok(())
                })?,
            }
        }
        Ok(array)
    }

    pub(super) fn comprehension(&mut self, clauses: &[(LocalId, Span)], element: &Expr, ty: &Ty) -> Flow<Value> {
        let array = self.temporaries("array", ty);
        let lengths = self.first_lengths(&array, ty, clauses.len());
        let spans: Vec<Span> = clauses.iter().map(|&(_, span)| span).collect();
        self.for_indices(&lengths, &spans, &mut |lowerer, indices| {
            for (&(local, _), &index) in clauses.iter().zip(indices) {
                lowerer.locals.insert(local, vec![Part::Lanes([index].into())]);
            }
            let value = lowerer.value(element)?;
            let target: Value = array.iter().map(|part| part.at(indices)).collect();
            lowerer.at(element.span, |lowerer| lowerer.store(&target, &value));
            Ok(())
        })?;
        Ok(array)
    }

    pub(super) fn reduce_ranges(&mut self, op: Binary, ranges: &[Range], term: &Expr) -> Flow<Values> {
        let ty = self.ty(term);
        let total = self.accumulator(op, &ty);
        self.for_ranges(ranges, &mut |lowerer| {
            let lanes = lowerer.lanes(term)?;
            lowerer.at(term.span, |lowerer| lowerer.accumulate(op, &total, &ty, &lanes));
            Ok(())
        })?;
        Ok(self.loaded(total, &ty)[0].lanes().into())
    }

    pub(super) fn reduce(&mut self, op: Binary, operand: &Expr, result: &Expr) -> Flow<Values> {
        let value = self.value(operand)?;
        let Ty::Array(_, axes) = &operand.ty else { return Ok(self.fold_lanes(op, value[0].lanes())) };
        let ty = self.ty(result);
        let total = self.accumulator(op, &ty);
        self.for_indices(&self.shape(value[0].view())[..axes.len()], &[], &mut |lowerer, indices| {
            let element = lowerer.loaded(vec![value[0].at(indices)], &ty);
            lowerer.accumulate(op, &total, &ty, element[0].lanes());
            Ok(())
        })?;
        Ok(self.loaded(total, &ty)[0].lanes().into())
    }

    /// A variable that holds what the reduction gives of nothing.
    fn accumulator(&mut self, op: Binary, ty: &Ty) -> Value {
        let (scalar, lanes) = ty.as_lanes().expect("a scalar or a vector");
        let initial = self.b.constant(match op {
            Binary::Add => Const::int(scalar, 0),
            Binary::Min if scalar.is_float() => Const::float(scalar, f64::INFINITY),
            Binary::Max if scalar.is_float() => Const::float(scalar, f64::NEG_INFINITY),
            _ => Const::identity(op, scalar),
        });
        let total = self.temporaries("total", ty);
        self.store(&total, &[Part::Lanes(repeat_n(initial, lanes.into()).collect())]);
        total
    }

    fn accumulate(&mut self, op: Binary, total: &Value, ty: &Ty, term: &[ValueId]) {
        let old = self.loaded(total.clone(), ty);
        let new = old[0].lanes().iter().zip(term).map(|(&old, &term)| self.binary(op, old, term)).collect();
        self.store(total, &[Part::Lanes(new)]);
    }
}
