//! Flattened values, and the loads, stores and copies that give arrays the semantics of values.

use std::iter::repeat_n;

use super::Lowerer;
use crate::check::types::{Slot, Ty};
use crate::ir::{Op, Storage, ValueId, Values};

/// A part for each slot of the type.
pub type Value = Vec<Part>;

#[derive(Clone)]
pub enum Part {
    /// The lanes of a vector, or one scalar.
    Lanes(Values),
    Memory(View),
}

/// An array, or the sub-array or element at some first indices, which have been checked.
#[derive(Clone)]
pub struct View {
    pub array: ValueId,
    pub indices: Values,
    pub owner: Owner,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    /// Nothing else names the array, so a variable may take it over.
    Nobody,
    /// The array never changes again, so any number of names may share it.
    Immutable,
    Mutable,
}

impl Part {
    pub fn lanes(&self) -> &[ValueId] {
        let Part::Lanes(lanes) = self else { unreachable!("a scalar or vector has been loaded") };
        lanes
    }

    pub fn view(&self) -> &View {
        let Part::Memory(view) = self else { unreachable!("arrays and mutable variables are in memory") };
        view
    }

    /// The part of an array at further indices.
    pub fn at(&self, indices: &[ValueId]) -> Part {
        let mut view = self.view().clone();
        view.indices.extend(indices);
        Part::Memory(view)
    }

    /// The scalars that it is made of.
    pub fn scalars_mut(&mut self) -> &mut Values {
        match self {
            Part::Lanes(scalars) | Part::Memory(View { indices: scalars, .. }) => scalars,
        }
    }
}

impl Lowerer<'_> {
    /// The lengths of the axes that a view has left, with the lanes last.
    pub(super) fn shape(&self, view: &View) -> Values {
        self.b.func.shape(view.array)[view.indices.len()..].into()
    }

    pub(super) fn declare(&mut self, name: &str, slot: &Slot, storage: Storage) -> View {
        let mut shape: Values = slot.axes.iter().map(|axis| self.length(axis)).collect();
        shape.extend((slot.lanes > 1).then(|| self.b.i32(slot.lanes.into())));
        let array = self.b.array(format!("{name}{}", slot.path), storage, slot.scalar, &shape);
        View { array, indices: Values::new(), owner: Owner::Nobody }
    }

    /// Unwritten memory for a value of this type.
    pub(super) fn temporaries(&mut self, name: &str, ty: &Ty) -> Value {
        ty.slots().iter().map(|slot| Part::Memory(self.declare(name, slot, Storage::Local))).collect()
    }

    pub(super) fn zeros(&mut self, ty: &Ty) -> Value {
        let zeros = |slot: &Slot| {
            let zero = self.b.int(slot.scalar, 0);
            if slot.axes.is_empty() {
                return Part::Lanes(repeat_n(zero, slot.lanes.into()).collect());
            }
            let view = self.declare("zeros", slot, Storage::Local);
            self.b.effect(Op::Fill, &[view.array, zero]);
            Part::Memory(view)
        };
        ty.slots().iter().map(zeros).collect()
    }

    /// Loads the scalars and vectors that are in memory.
    pub(super) fn loaded(&mut self, value: Value, ty: &Ty) -> Value {
        if value.iter().all(|part| matches!(part, Part::Lanes(_))) {
            return value;
        }
        let slots = self.context.inference.resolve(ty).slots();
        let load = |(part, slot): (Part, Slot)| match part {
            Part::Memory(view) if slot.axes.is_empty() => {
                let places = self.lane_places(&view, slot.lanes.into());
                Part::Lanes(places.iter().map(|indices| self.b.load(view.array, indices)).collect())
            }
            part => part,
        };
        value.into_iter().zip(slots).map(load).collect()
    }

    /// The indices of each lane of a scalar or vector in memory.
    fn lane_places(&mut self, view: &View, lanes: usize) -> Vec<Values> {
        let place = |lane| view.indices.iter().copied().chain((lanes > 1).then(|| self.b.i32(lane as i32))).collect();
        (0..lanes).map(place).collect()
    }

    /// The value must not lie in the target's arrays.
    pub(super) fn store(&mut self, target: &[Part], value: &[Part]) {
        for (target, part) in target.iter().zip(value) {
            self.store_part(target.view(), part);
        }
    }

    pub(super) fn store_part(&mut self, to: &View, part: &Part) {
        match part {
            Part::Lanes(lanes) => {
                for (indices, &lane) in self.lane_places(to, lanes.len()).iter().zip(lanes) {
                    self.b.store(to.array, indices, lane);
                }
            }
            Part::Memory(from) => {
                self.b.effect(Op::Copy, &[&[to.array], &to.indices[..], &[from.array], &from.indices].concat());
            }
        }
    }

    pub(super) fn copy_of(&mut self, view: &View) -> View {
        let name = self.b.func.array(view.array).expect("a view is of an array").name.clone();
        let array = self.b.array(name, Storage::Local, self.b.func.ty(view.array), &self.shape(view));
        let copy = View { array, indices: Values::new(), owner: Owner::Nobody };
        self.store_part(&copy, &Part::Memory(view.clone()));
        copy
    }

    /// Copies the parts that lie in mutable arrays which may be about to change.
    pub(super) fn detached(&mut self, value: Value, may_change: impl Fn(ValueId) -> bool) -> Value {
        let detach = |part| match part {
            Part::Memory(view) if view.owner == Owner::Mutable && may_change(view.array) => {
                Part::Memory(self.copy_of(&view))
            }
            part => part,
        };
        value.into_iter().map(detach).collect()
    }

    /// Makes a part of a value into a part of a new variable.
    pub(super) fn named(&mut self, part: Part, slot: &Slot, name: &str, is_mut: bool) -> Part {
        let owner = if is_mut { Owner::Mutable } else { Owner::Immutable };
        let view = match part {
            Part::Lanes(_) if !is_mut => return part,
            Part::Lanes(_) => {
                let view = self.declare(name, slot, Storage::Local);
                self.store_part(&view, &part);
                view
            }
            Part::Memory(view) if view.owner == Owner::Nobody && view.indices.is_empty() => view,
            Part::Memory(view) if view.owner != Owner::Mutable && !is_mut => {
                return Part::Memory(View { owner, ..view });
            }
            Part::Memory(view) => self.copy_of(&view),
        };
        let declaration = self.b.func.def_inst(view.array).expect("an array has a declaration");
        if let Op::Array(decl) = &mut self.b.func[declaration].op {
            decl.name = format!("{name}{}", slot.path).into();
        }
        Part::Memory(View { owner, ..view })
    }
}
