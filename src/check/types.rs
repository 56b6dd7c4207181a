//! Types, and how each is laid out as scalars and arrays.

use std::rc::Rc;

use indexmap::IndexMap;
use tine_vulkan::Scalar;

use super::size::{Size, SizeError};

pub const MAX_AXES: usize = 6;
/// How many scalars, vectors, arrays, tuples and structs one type may be made of.
pub const MAX_TYPE_PARTS: usize = 1024;
pub const LANE_COUNTS: [u8; 5] = [2, 3, 4, 8, 16];

#[derive(Clone, Debug)]
pub enum Ty {
    /// Of an expression whose error has been reported. It matches anything.
    Error,
    /// Of an expression that always leaves, such as `return`.
    Never,
    /// Of a literal, until its use decides.
    Var(usize),
    /// The type at this place among a function's generic types. Only in a header.
    Param(usize),
    Scalar(Scalar),
    Vector(Rc<Ty>, u8),
    Tuple(Rc<[Ty]>),
    Struct(Rc<Struct>),
    /// The element holds no array.
    Array(Rc<Ty>, Rc<[Size]>),
}

#[derive(Debug)]
pub struct Struct {
    pub name: String,
    pub fields: IndexMap<String, Ty>,
}

/// One scalar, vector, or array of either, in a flattened type.
#[derive(Clone, Debug)]
pub struct Slot {
    /// Such as `.re`.
    pub path: String,
    pub scalar: Scalar,
    /// 1 for a scalar.
    pub lanes: u8,
    pub axes: Vec<Size>,
}

impl Ty {
    pub const BOOL: Ty = Ty::Scalar(Scalar::Bool);
    pub const I32: Ty = Ty::Scalar(Scalar::I32);

    pub fn unit() -> Ty {
        Ty::Tuple(Rc::new([]))
    }

    /// A vector, or for one lane the scalar itself.
    pub fn with_lanes(self, lanes: u8) -> Ty {
        if lanes == 1 { self } else { Ty::Vector(Rc::new(self), lanes) }
    }

    /// An array of this type, with further axes if this is an array. With no axes it is this type.
    pub fn with_axes(self, axes: &[Size]) -> Ty {
        match self {
            _ if axes.is_empty() => self,
            Ty::Array(element, inner) => Ty::Array(element, [axes, &inner].concat().into()),
            _ => Ty::Array(Rc::new(self), axes.into()),
        }
    }

    /// The scalar or vector type of this name.
    pub fn built_in(name: &str) -> Option<Ty> {
        let Some((scalar, lanes)) = name.split_once('x') else { return Scalar::from_name(name).map(Ty::Scalar) };
        let lanes = LANE_COUNTS.into_iter().find(|count| count.to_string() == lanes)?;
        Some(Ty::Scalar(Scalar::from_name(scalar)?).with_lanes(lanes))
    }

    pub fn is_unit(&self) -> bool {
        matches!(self, Ty::Tuple(fields) if fields.is_empty())
    }

    pub fn is_scalar_or_vector(&self) -> bool {
        matches!(self, Ty::Var(_) | Ty::Param(_) | Ty::Scalar(_) | Ty::Vector(..))
    }

    /// The fields of a tuple or struct. Other types have none.
    pub fn fields(&self) -> impl Iterator<Item = &Ty> {
        let tuple = if let Ty::Tuple(fields) = self { &fields[..] } else { &[] };
        let named = if let Ty::Struct(def) = self { Some(def.fields.values()) } else { None };
        tuple.iter().chain(named.into_iter().flatten())
    }

    pub fn holds_array(&self) -> bool {
        matches!(self, Ty::Array(..)) || self.fields().any(Ty::holds_array)
    }

    pub fn part_count(&self) -> usize {
        1 + if let Ty::Array(element, _) = self {
            element.part_count()
        } else {
            self.fields().map(Ty::part_count).sum()
        }
    }

    pub fn slot_count(&self) -> usize {
        match self {
            Ty::Array(element, _) => element.slot_count(),
            Ty::Tuple(_) | Ty::Struct(_) => self.fields().map(Ty::slot_count).sum(),
            _ => 1,
        }
    }

    /// Flattens a type that inference has resolved.
    pub fn slots(&self) -> Vec<Slot> {
        let mut slots = Vec::new();
        self.push_slots(String::new(), &[], &mut slots);
        slots
    }

    fn push_slots(&self, path: String, axes: &[Size], slots: &mut Vec<Slot>) {
        match self {
            Ty::Array(element, axes) => element.push_slots(path, axes, slots),
            Ty::Tuple(fields) => {
                (0..).zip(&**fields).for_each(|(place, ty)| ty.push_slots(format!("{path}.{place}"), axes, slots));
            }
            Ty::Struct(def) => {
                def.fields.iter().for_each(|(name, ty)| ty.push_slots(format!("{path}.{name}"), axes, slots));
            }
            _ => slots.extend(self.as_lanes().map(|(scalar, lanes)| Slot { path, scalar, lanes, axes: axes.into() })),
        }
    }

    /// The scalar and the number of lanes of a resolved scalar or vector type.
    pub fn as_lanes(&self) -> Option<(Scalar, u8)> {
        match self {
            Ty::Scalar(scalar) => Some((*scalar, 1)),
            Ty::Vector(lane, lanes) => Some((lane.as_lanes()?.0, *lanes)),
            _ => None,
        }
    }

    /// A type of a header, for one use of the function.
    pub fn substitute(&self, types: &[Ty], sizes: &[Size]) -> Result<Ty, SizeError> {
        Ok(match self {
            Ty::Param(place) => types[*place].clone(),
            Ty::Tuple(fields) => {
                Ty::Tuple(fields.iter().map(|field| field.substitute(types, sizes)).collect::<Result<_, _>>()?)
            }
            Ty::Array(element, axes) => {
                let axes = axes.iter().map(|axis| axis.substitute(&|place| sizes[place].clone())?.validated());
                Ty::Array(Rc::new(element.substitute(types, sizes)?), axes.collect::<Result<_, _>>()?)
            }
            _ => self.clone(),
        })
    }
}
