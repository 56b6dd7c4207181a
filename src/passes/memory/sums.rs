//! Indices as sums of multiples of values, and the powers of two that divide them.
//!
//! Unlike the sums of range analysis these wrap as `i32` does, so they need no proof that nothing overflows.

use smallvec::SmallVec;

use crate::ir::*;

/// A longer sum is left as the one value that it is.
const MAX_TERMS: usize = 4;
/// A greater constant stays inside its term, so that an offset less its constant cannot overflow.
pub(super) const MAX_CONSTANT: u32 = 1 << 12;

/// Values with their factors, sorted by value. No factor is zero.
pub(super) type Terms = SmallVec<(ValueId, i32), MAX_TERMS>;

#[derive(Clone, Debug, Default)]
pub(super) struct Sum {
    pub terms: Terms,
    pub constant: i32,
}

impl Sum {
    pub fn plus_scaled(mut self, factor: i32, other: &Sum) -> Sum {
        self.constant = self.constant.wrapping_add(factor.wrapping_mul(other.constant));
        for &(value, scale) in &other.terms {
            let scale = scale.wrapping_mul(factor);
            match self.terms.binary_search_by_key(&value, |term| term.0) {
                Ok(place) => self.terms[place].1 = self.terms[place].1.wrapping_add(scale),
                Err(place) => self.terms.insert(place, (value, scale)),
            }
        }
        self.terms.retain(|term| term.1 != 0);
        self
    }
}

#[derive(Default)]
pub(super) struct Sums {
    sums: FastMap<ValueId, Sum>,
    /// How many low bits of a value are surely zero.
    zeros: SideTable<ValueId, u32>,
}

impl Sums {
    pub fn of(func: &Function) -> Sums {
        let mut sums = Sums::default();
        sums.visit(func, func.body);
        sums
    }

    pub fn sum(&self, func: &Function, value: ValueId) -> Sum {
        match func.as_int(value) {
            Some(small) if small.unsigned_abs() <= MAX_CONSTANT.into() => {
                Sum { terms: Terms::new(), constant: small as i32 }
            }
            _ => self.sums.get(&value).cloned().unwrap_or_else(|| Sum { terms: [(value, 1)].into(), constant: 0 }),
        }
    }

    /// How many low bits of these terms' sum are surely zero.
    pub fn zeros_of_terms(&self, func: &Function, terms: &Terms) -> u32 {
        terms.iter().map(|&(value, factor)| self.zeros(func, value) + factor.trailing_zeros()).fold(32, u32::min)
    }

    fn zeros(&self, func: &Function, value: ValueId) -> u32 {
        func.as_int(value).map_or(self.zeros[value], |constant| constant.trailing_zeros()).min(32)
    }

    fn visit(&mut self, func: &Function, region: RegionId) {
        for &inst in &func[region].insts {
            if matches!(func[inst].op, Op::For | Op::While) {
                self.visit_counters(func, inst);
            }
            for &inner in &func[inst].regions {
                self.visit(func, inner);
            }
            for &result in func[inst].results.iter().filter(|&&result| func.ty(result).is_int()) {
                self.zeros[result] = self.zeros_of_result(func, inst, result);
                let sum = if func.ty(result) == Scalar::I32 { self.expand(func, inst) } else { None };
                let is_short = |sum: &Sum| sum.terms.len() <= MAX_TERMS && sum.constant.unsigned_abs() <= MAX_CONSTANT;
                self.sums.extend(sum.filter(is_short).map(|sum| (result, sum)));
            }
        }
    }

    /// A carried value that grows by a step keeps the zeros that its start and its step share.
    fn visit_counters(&mut self, func: &Function, inst: InstId) {
        for Carried { initial, param, next, .. } in func.all_carried(inst) {
            if let Some((Op::Binary(Binary::Add), &[a, b])) = func.def_op(next)
                && (a == param || b == param)
            {
                self.zeros[param] = self.zeros(func, initial).min(self.zeros(func, if a == param { b } else { a }));
            }
        }
    }

    fn expand(&self, func: &Function, inst: InstId) -> Option<Sum> {
        let scaled = |value, factor: i128| Sum::default().plus_scaled(factor as i32, &self.sum(func, value));
        Some(match (&func[inst].op, &func[inst].args[..]) {
            (Op::Binary(Binary::Add), &[a, b]) => self.sum(func, a).plus_scaled(1, &self.sum(func, b)),
            (Op::Binary(Binary::Sub), &[a, b]) => self.sum(func, a).plus_scaled(-1, &self.sum(func, b)),
            (Op::Binary(Binary::Mul), &[a, b]) => match func.as_int(a) {
                Some(factor) => scaled(b, factor),
                None => scaled(a, func.as_int(b)?),
            },
            (Op::Binary(Binary::Shl), &[a, b]) => scaled(a, 1 << (func.as_int(b)? & 31)),
            (Op::Unary(Unary::Neg), &[a]) => scaled(a, -1),
            _ => return None,
        })
    }

    fn zeros_of_result(&self, func: &Function, inst: InstId, result: ValueId) -> u32 {
        use Binary::*;
        let zeros = |value| self.zeros(func, value);
        let count = |value| func.as_int(value).map(|count| count as u32 % func.ty(result).bits());
        match (&func[inst].op, &func[inst].args[..]) {
            (Op::Binary(Add | Sub | Min | Max | Or | Xor | Rem), &[a, b]) => zeros(a).min(zeros(b)),
            (Op::Binary(Mul), &[a, b]) => zeros(a) + zeros(b),
            (Op::Binary(And), &[a, b]) => zeros(a).max(zeros(b)),
            (Op::Binary(Shl), &[a, b]) => zeros(a) + count(b).unwrap_or(0),
            (Op::Binary(Shr), &[a, b]) => count(b).map_or(0, |count| zeros(a).saturating_sub(count)),
            (Op::Unary(Unary::Neg | Unary::Abs) | Op::Cast | Op::Bitcast, &[a]) => zeros(a),
            _ => func.choice(result).map_or(0, |[_, a, b]| zeros(a).min(zeros(b))),
        }
    }
}
