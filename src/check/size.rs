//! Sizes as polynomials in a normal form, so that lengths match exactly when they are equal as values of this type.

use std::rc::Rc;

use tine_vulkan::plan::{self, ArithmeticError, Expr, MAX_LENGTH, Operator, Signature};

/// How many terms and factors a size may have, with those inside quotients and the like.
pub const MAX_SIZE_PARTS: usize = 256;

/// A sum of terms, sorted by their factors. No coefficient is zero.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(Rc<[Term]>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Term {
    /// Sorted.
    factors: Vec<Factor>,
    coefficient: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Factor {
    /// The size at this place among those of the function.
    Var(u32),
    Opaque(Operator, Size, Size),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SizeError {
    #[error("division by zero in a length")]
    DivisionByZero,
    #[error("a length is too large to compute, or shifts by a negative count")]
    Overflow,
    #[error("a length has more than {MAX_SIZE_PARTS} terms and factors when multiplied out")]
    TooComplex,
    #[error("the length {0} is negative")]
    Negative(i64),
    #[error("the length {0} is too large: it is past 2^30")]
    TooLarge(i64),
}

impl Size {
    pub fn constant(value: i64) -> Size {
        Size((value != 0).then(|| Term { factors: Vec::new(), coefficient: value }).into_iter().collect())
    }

    pub fn var(place: usize) -> Size {
        Size::of_factor(Factor::Var(place as u32))
    }

    fn of_factor(factor: Factor) -> Size {
        Size(Rc::new([Term { factors: vec![factor], coefficient: 1 }]))
    }

    pub fn as_constant(&self) -> Option<i64> {
        match &*self.0 {
            [] => Some(0),
            [only] if only.factors.is_empty() => Some(only.coefficient),
            _ => None,
        }
    }

    pub fn as_var(&self) -> Option<usize> {
        if let Factor::Var(place) = self.as_factor()? { Some(*place as usize) } else { None }
    }

    fn as_factor(&self) -> Option<&Factor> {
        let [Term { factors, coefficient: 1 }] = &*self.0 else { return None };
        factors.first().filter(|_| factors.len() == 1)
    }

    /// Refuses a constant that no axis can have as its length.
    pub fn validated(self) -> Result<Size, SizeError> {
        match self.as_constant() {
            Some(length @ ..0) => Err(SizeError::Negative(length)),
            Some(length) if length > MAX_LENGTH.into() => Err(SizeError::TooLarge(length)),
            _ => Ok(self),
        }
    }

    pub fn apply(&self, operator: Operator, other: &Size) -> Result<Size, SizeError> {
        use Operator::*;
        match (operator, self.as_constant(), other.as_constant()) {
            (_, Some(a), Some(b)) => match operator.apply(a.into(), b.into()) {
                Err(ArithmeticError::DivisionByZero) => Err(SizeError::DivisionByZero),
                value => value.ok().and_then(|v| v.try_into().ok()).map(Size::constant).ok_or(SizeError::Overflow),
            },
            (Add, ..) => Size::sum([&*self.0, &*other.0].concat()),
            (Sub, ..) => self.apply(Add, &other.apply(Mul, &Size::constant(-1))?),
            (Mul, ..) => self.product(other),
            (Div | Rem, _, Some(0)) => Err(SizeError::DivisionByZero),
            (Div | Rem, _, Some(by @ 1..)) if self.0.iter().all(|term| term.coefficient % by == 0) => {
                let divided = |term: &Term| Term { coefficient: term.coefficient / by, ..term.clone() };
                Ok(if operator == Div { Size(self.0.iter().map(divided).collect()) } else { Size::constant(0) })
            }
            (Shl, _, Some(_)) => self.apply(Mul, &Size::constant(1).apply(Shl, other)?),
            (Shr, _, Some(0)) => Ok(self.clone()),
            (Div | Shr, _, Some(1..)) => match self.as_factor() {
                Some(Factor::Opaque(inner, base, by)) if *inner == operator && by.as_constant() > Some(0) => {
                    base.apply(operator, &by.apply(if operator == Div { Mul } else { Add }, other)?)
                }
                _ => Size::opaque(operator, self, other),
            },
            (Min | Max, ..) => match self.apply(Sub, other)?.as_constant() {
                Some(excess) => Ok(if (excess < 0) == (operator == Min) { self } else { other }.clone()),
                None => Size::opaque(operator, self.max(other), self.min(other)),
            },
            _ => Size::opaque(operator, self, other),
        }
    }

    fn opaque(operator: Operator, a: &Size, b: &Size) -> Result<Size, SizeError> {
        Size::of_factor(Factor::Opaque(operator, a.clone(), b.clone())).limited()
    }

    fn product(&self, other: &Size) -> Result<Size, SizeError> {
        let products = self.0.iter().flat_map(|a| other.0.iter().map(move |b| (a, b))).map(|(a, b)| {
            let mut factors = [&a.factors[..], &b.factors].concat();
            factors.sort();
            Ok(Term { factors, coefficient: a.coefficient.checked_mul(b.coefficient).ok_or(SizeError::Overflow)? })
        });
        Size::sum(products.collect::<Result<_, _>>()?)
    }

    fn sum(mut terms: Vec<Term>) -> Result<Size, SizeError> {
        terms.sort();
        let mut merged = Vec::new();
        for alike in terms.chunk_by(|a, b| a.factors == b.factors) {
            let total: i128 = alike.iter().map(|term| i128::from(term.coefficient)).sum();
            if total != 0 {
                let coefficient = total.try_into().map_err(|_| SizeError::Overflow)?;
                merged.push(Term { factors: alike[0].factors.clone(), coefficient });
            }
        }
        Size(merged.into()).limited()
    }

    fn limited(self) -> Result<Size, SizeError> {
        let mut parts = self.0.len();
        self.visit_factors(&mut |factor| {
            parts += if let Factor::Opaque(_, a, b) = factor { 1 + a.0.len() + b.0.len() } else { 1 };
        });
        if parts > MAX_SIZE_PARTS { Err(SizeError::TooComplex) } else { Ok(self) }
    }

    fn visit_factors(&self, visit: &mut impl FnMut(&Factor)) {
        for factor in self.0.iter().flat_map(|term| &term.factors) {
            visit(factor);
            if let Factor::Opaque(_, a, b) = factor {
                a.visit_factors(visit);
                b.visit_factors(visit);
            }
        }
    }

    /// The places of the sizes that this one mentions, in order.
    pub fn vars(&self) -> Vec<usize> {
        let mut vars = Vec::new();
        self.visit_factors(&mut |factor| {
            if let Factor::Var(place) = factor {
                vars.push(*place as usize);
            }
        });
        vars.sort_unstable();
        vars.dedup();
        vars
    }

    /// Writes this size as `c * var + d`, where `d` does not mention `var`.
    pub fn linear_in(&self, var: usize) -> Option<(i64, Size)> {
        let is_linear = |term: &&Term| term.factors == [Factor::Var(var as u32)];
        let coefficient = self.0.iter().find(is_linear)?.coefficient;
        let rest = Size(self.0.iter().filter(|term| !is_linear(term)).cloned().collect());
        (!rest.vars().contains(&var)).then_some((coefficient, rest))
    }

    pub fn substitute(&self, value_of: &impl Fn(usize) -> Size) -> Result<Size, SizeError> {
        self.0.iter().try_fold(Size::constant(0), |sum, term| {
            let product = term.factors.iter().try_fold(Size::constant(term.coefficient), |product, factor| {
                let value = match factor {
                    Factor::Var(place) => value_of(*place as usize),
                    Factor::Opaque(operator, a, b) => {
                        a.substitute(value_of)?.apply(*operator, &b.substitute(value_of)?)?
                    }
                };
                product.apply(Operator::Mul, &value)
            });
            sum.apply(Operator::Add, &product?)
        })
    }

    /// Spells the size as a person would, with added terms first and the constant last.
    pub fn to_expr(&self, number_of: &impl Fn(usize) -> u32) -> Expr {
        let mut terms: Vec<&Term> = self.0.iter().collect();
        terms.sort_by_key(|term| (term.factors.is_empty(), term.coefficient < 0));
        if let Some(first_added) = terms.iter().position(|term| term.coefficient > 0) {
            terms[..=first_added].rotate_right(1);
        }
        let sum = terms.into_iter().fold(None, |sum: Option<Expr>, term| {
            let (operator, coefficient) = match term.coefficient.checked_neg() {
                Some(negated @ 1..) if sum.is_some() => (Operator::Sub, negated),
                _ => (Operator::Add, term.coefficient),
            };
            let factors = term.factors.iter().map(|factor| match factor {
                Factor::Var(place) => Expr::Var(number_of(*place as usize)),
                Factor::Opaque(operator, a, b) => Expr::binary(*operator, a.to_expr(number_of), b.to_expr(number_of)),
            });
            let product = (coefficient != 1).then_some(Expr::Const(coefficient)).into_iter().chain(factors);
            let product = product.reduce(|a, b| Expr::binary(Operator::Mul, a, b)).unwrap_or(Expr::Const(1));
            sum.into_iter().chain([product]).reduce(|a, b| Expr::binary(operator, a, b))
        });
        sum.unwrap_or(Expr::Const(0))
    }

    pub fn show(&self, names: &[&str]) -> String {
        let sizes = names.iter().map(|&name| plan::Size { name: name.into(), is_const: false, fixed: None }).collect();
        let signature = Signature { name: String::new(), sizes, params: Vec::new(), results: Vec::new() };
        signature.spell_length(&self.to_expr(&|place| place as u32))
    }
}
