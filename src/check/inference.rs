//! Finds the types of literals from their uses. Nothing else is ever unknown.

use std::rc::Rc;

use tine_vulkan::Scalar;

use super::types::Ty;
use crate::source::Span;

#[derive(Default)]
pub struct Inference {
    vars: Vec<Var>,
    /// The types given for the function's generics, for which an integer literal may stand.
    pub generic_types: Vec<Ty>,
}

enum Var {
    Bound(Ty),
    Free(Literal),
}

/// Literals that must have one type, which is not known yet.
#[derive(Clone, Copy)]
pub struct Literal {
    pub is_float: bool,
    /// One of them.
    pub span: Span,
    /// Whether a use has relied on their being scalars.
    is_scalar: bool,
    count: usize,
}

impl Inference {
    pub fn literal(&mut self, is_float: bool, span: Span) -> Ty {
        self.vars.push(Var::Free(Literal { is_float, span, is_scalar: is_float, count: 1 }));
        Ty::Var(self.vars.len() - 1)
    }

    /// Replaces a variable that is bound, but not those inside the type.
    pub fn shallow<'t>(&'t self, mut ty: &'t Ty) -> &'t Ty {
        while let Ty::Var(var) = ty
            && let Var::Bound(bound) = &self.vars[*var]
        {
            ty = bound;
        }
        ty
    }

    pub fn as_literal(&self, ty: &Ty) -> Option<Literal> {
        let Ty::Var(var) = self.shallow(ty) else { return None };
        if let Var::Free(literal) = self.vars[*var] { Some(literal) } else { None }
    }

    /// The type of a scalar's or vector's lanes, which may be unknown.
    pub fn lane<'t>(&'t self, ty: &'t Ty) -> &'t Ty {
        match self.shallow(ty) {
            Ty::Vector(lane, _) => self.shallow(lane),
            scalar => scalar,
        }
    }

    /// The number of lanes. From now on, a literal of this type cannot stand for a vector.
    pub fn lanes(&mut self, ty: &Ty) -> u8 {
        match self.shallow(ty).clone() {
            Ty::Vector(_, lanes) => return lanes,
            Ty::Var(var) if let Var::Free(literal) = &mut self.vars[var] => literal.is_scalar = true,
            _ => {}
        }
        1
    }

    /// Gives literals that are still undecided their default types.
    pub fn resolve(&self, ty: &Ty) -> Ty {
        match self.shallow(ty) {
            Ty::Vector(lane, lanes) => self.resolve(lane).with_lanes(*lanes),
            Ty::Tuple(fields) => Ty::Tuple(fields.iter().map(|field| self.resolve(field)).collect()),
            Ty::Array(element, axes) => self.resolve(element).with_axes(axes),
            other => match self.as_literal(other) {
                Some(literal) => Ty::Scalar(if literal.is_float { Scalar::F32 } else { Scalar::I32 }),
                None => other.clone(),
            },
        }
    }

    pub fn unify(&mut self, a: &Ty, b: &Ty) -> bool {
        match (self.shallow(a).clone(), self.shallow(b).clone()) {
            (Ty::Error, _) | (_, Ty::Error) => true,
            (Ty::Var(a), Ty::Var(b)) => a == b || self.merge(a, b),
            (Ty::Var(var), known) | (known, Ty::Var(var)) => self.bind(var, known),
            (Ty::Scalar(a), Ty::Scalar(b)) => a == b,
            (Ty::Vector(a, a_lanes), Ty::Vector(b, b_lanes)) => a_lanes == b_lanes && self.unify(&a, &b),
            (Ty::Tuple(a), Ty::Tuple(b)) => a.len() == b.len() && a.iter().zip(&*b).all(|(a, b)| self.unify(a, b)),
            (Ty::Struct(a), Ty::Struct(b)) => Rc::ptr_eq(&a, &b),
            (Ty::Array(a, a_axes), Ty::Array(b, b_axes)) => self.unify(&a, &b) && a_axes == b_axes,
            _ => false,
        }
    }

    /// The type of an operation on these two, where a scalar is repeated for each lane of a vector.
    pub fn broadcast(&mut self, a: &Ty, b: &Ty) -> Option<Ty> {
        if self.unify(a, b) {
            return Some(a.clone());
        }
        let (vector, scalar) = if self.lanes(a) > 1 { (a, b) } else { (b, a) };
        let lane = self.lane(vector).clone();
        (self.lanes(scalar) == 1 && self.unify(&lane, scalar)).then(|| vector.clone())
    }

    fn merge(&mut self, a: usize, b: usize) -> bool {
        let (&Var::Free(first), &Var::Free(second)) = (&self.vars[a], &self.vars[b]) else { unreachable!() };
        if first.is_float != second.is_float {
            return false;
        }
        // The smaller set joins the larger, which keeps the chains short.
        let (root, other) = if first.count >= second.count { (a, b) } else { (b, a) };
        let (is_scalar, count) = (first.is_scalar || second.is_scalar, first.count + second.count);
        self.vars[root] = Var::Free(Literal { is_scalar, count, ..first });
        self.vars[other] = Var::Bound(Ty::Var(root));
        true
    }

    fn bind(&mut self, var: usize, known: Ty) -> bool {
        let Var::Free(literal) = self.vars[var] else { unreachable!() };
        let Some((scalar, lanes)) = known.as_lanes() else { return false };
        let is_generic = self.generic_types.iter().any(|ty| ty.as_lanes() == Some((scalar, lanes)));
        let suits_scalar = match literal.is_float {
            true => scalar.is_float(),
            false => scalar.is_int() || scalar.is_float() && is_generic,
        };
        let suits = suits_scalar && (lanes == 1 || is_generic && !literal.is_scalar);
        if suits {
            self.vars[var] = Var::Bound(known);
        }
        suits
    }

    /// Spells a type, given the names of the generic types and sizes.
    pub fn show(&self, ty: &Ty, types: &[&str], sizes: &[&str]) -> String {
        match self.shallow(ty) {
            Ty::Error => "_".into(),
            Ty::Never => "!".into(),
            Ty::Var(_) if self.as_literal(ty).is_some_and(|literal| literal.is_float) => "{float}".into(),
            Ty::Var(_) => "{integer}".into(),
            Ty::Param(place) => types[*place].into(),
            Ty::Scalar(scalar) => scalar.name().into(),
            Ty::Vector(lane, lanes) => format!("{}x{lanes}", self.show(lane, types, sizes)),
            Ty::Struct(def) => def.name.clone(),
            Ty::Tuple(fields) => {
                let shown: Vec<String> = fields.iter().map(|field| self.show(field, types, sizes)).collect();
                format!("({}{})", shown.join(", "), if shown.len() == 1 { "," } else { "" })
            }
            Ty::Array(element, axes) => {
                let axes: Vec<String> = axes.iter().map(|axis| axis.show(sizes)).collect();
                format!("{}[{}]", self.show(element, types, sizes), axes.join(", "))
            }
        }
    }
}
