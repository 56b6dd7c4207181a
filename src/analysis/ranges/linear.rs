//! Sums of whole multiples of unknowns, in exact arithmetic.

use std::ops::{Add, Neg, Sub};

use smallvec::SmallVec;

use crate::ir::define_id;

define_id!(AtomId, "a");

/// Terms are sorted by atom, and no coefficient is zero.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Linear {
    pub terms: SmallVec<(AtomId, i64), 3>,
    pub constant: i128,
}

impl Clone for Linear {
    // The derived one copies term by term, and proofs spend much of their time here.
    fn clone(&self) -> Linear {
        Linear { terms: self.terms.as_slice().into(), constant: self.constant }
    }
}

impl Linear {
    pub fn constant(constant: i128) -> Linear {
        Linear { terms: SmallVec::new(), constant }
    }

    pub fn atom(atom: AtomId) -> Linear {
        Linear { terms: [(atom, 1)].into(), constant: 0 }
    }

    pub fn as_const(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn as_atom(&self) -> Option<AtomId> {
        if let ([(atom, 1)], 0) = (&self.terms[..], self.constant) { Some(*atom) } else { None }
    }

    pub fn coefficient(&self, atom: AtomId) -> i64 {
        self.terms.iter().find(|term| term.0 == atom).map_or(0, |term| term.1)
    }

    /// Whether it is short enough to be worth following, and small enough that one more step cannot overflow.
    pub fn is_tame(&self) -> bool {
        self.terms.len() <= 8
            && self.constant.unsigned_abs() < 1 << 80
            && self.terms.iter().all(|term| term.1.unsigned_abs() <= 1 << 30)
    }

    /// `self + factor * other`. Both must be tame, and the factor at most 2^30.
    pub fn plus_scaled(&self, factor: i64, other: &Linear) -> Linear {
        let (mut terms, mut ours) = (SmallVec::new(), self.terms.iter().copied().peekable());
        for &(atom, coefficient) in &other.terms {
            while let Some(term) = ours.next_if(|term| term.0 < atom) {
                terms.push(term);
            }
            let sum = ours.next_if(|term| term.0 == atom).map_or(0, |term| term.1) + factor * coefficient;
            if sum != 0 {
                terms.push((atom, sum));
            }
        }
        ours.for_each(|term| terms.push(term));
        Linear { terms, constant: self.constant + i128::from(factor) * other.constant }
    }

    pub fn scaled(&self, factor: i64) -> Linear {
        Linear::default().plus_scaled(factor, self)
    }

    pub fn without(&self, atom: AtomId) -> Linear {
        Linear { terms: self.terms.iter().copied().filter(|term| term.0 != atom).collect(), constant: self.constant }
    }

    pub fn substituted(&self, atom: AtomId, value: &Linear) -> Linear {
        self.without(atom).plus_scaled(self.coefficient(atom), value)
    }

    /// The greatest number that divides every coefficient.
    pub fn common_factor(&self) -> i64 {
        self.terms.iter().fold(0, |factor, term| gcd(factor, term.1.abs()))
    }

    /// The tightest form of the inequality `self >= 0` over the integers.
    pub(super) fn tightened(mut self) -> Linear {
        let factor = self.common_factor();
        if factor > 1 {
            self.terms.iter_mut().for_each(|term| term.1 /= factor);
            self.constant = self.constant.div_euclid(factor.into());
        }
        self
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Add for &Linear {
    type Output = Linear;

    fn add(self, other: &Linear) -> Linear {
        self.plus_scaled(1, other)
    }
}

impl Sub for &Linear {
    type Output = Linear;

    fn sub(self, other: &Linear) -> Linear {
        self.plus_scaled(-1, other)
    }
}

impl Neg for &Linear {
    type Output = Linear;

    fn neg(self) -> Linear {
        self.scaled(-1)
    }
}

impl Add<i128> for Linear {
    type Output = Linear;

    fn add(self, constant: i128) -> Linear {
        Linear { constant: self.constant + constant, ..self }
    }
}
