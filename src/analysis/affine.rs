//! A sum of range analysis in values of the function, so that a pass can compute it.

use super::ranges::{Atom, AtomId, Linear, Ranges};
use crate::ir::*;

/// The sum of some `i32`s, each times a constant, and a constant.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Affine {
    pub terms: Vec<(ValueId, i32)>,
    pub constant: i32,
}

impl Affine {
    /// Spells a sum in these indices of a loop nest and in values from outside it, if it can be.
    pub fn of(func: &Function, ranges: &mut Ranges, sum: &Linear, nest: InstId, indices: &[ValueId]) -> Option<Affine> {
        let is_usable = |&value: &ValueId| {
            func.ty(value) == Scalar::I32
                && func.array(value).is_none()
                && (indices.contains(&value) || !func.is_defined_in(value, nest))
        };
        let mut value_of = |atom: AtomId| match *ranges.solver.atom(atom) {
            Atom::Value(value) => Some(value).filter(is_usable),
            _ => func
                .free_values(nest)
                .into_iter()
                .filter(is_usable)
                .find(|&value| ranges.sum(func, value).as_atom() == Some(atom)),
        };
        let term = |&(atom, factor): &(AtomId, i64)| Some((value_of(atom)?, factor.try_into().ok()?));
        Some(Affine {
            terms: sum.terms.iter().map(term).collect::<Option<_>>()?,
            constant: sum.constant.try_into().ok()?,
        })
    }

    pub fn factor(&self, value: ValueId) -> i32 {
        self.terms.iter().find(|term| term.0 == value).map_or(0, |term| term.1)
    }

    pub fn without(&self, value: ValueId) -> Affine {
        Affine { terms: self.terms.iter().copied().filter(|term| term.0 != value).collect(), ..*self }
    }

    pub fn append(&self, b: &mut Builder, map: &ValueMap) -> ValueId {
        self.terms.iter().fold(b.i32(self.constant), |sum, &(value, factor)| {
            let factor = b.i32(factor);
            b.mul_add(map.get(value), factor, sum)
        })
    }
}
