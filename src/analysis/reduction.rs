//! Whether a value is another one combined with terms by one associative operator, however that is spelled.
//!
//! If `next` is `start ⊕ term`, then putting the identity in the place of `start` leaves the term. So the passes need
//! only the operator, and the assurance that the terms do not depend on `start`.

use super::slice::Slice;
use crate::ir::*;

#[derive(Clone, Debug)]
pub struct Reduction {
    pub op: Binary,
    /// Whether it is spelled `if x > best { best = x }`, which unlike `max` keeps a NaN that it starts from.
    pub by_test: bool,
    /// The terms, and all that decides which of them count. None may depend on the start.
    pub terms: Vec<ValueId>,
}

/// A test of a new value against the best so far.
#[derive(Clone, Debug, PartialEq)]
pub struct Contest {
    pub best: ValueId,
    pub challenger: ValueId,
    /// `Min` or `Max`.
    pub op: Binary,
    /// Whether the best keeps its place against an equal.
    pub is_strict: bool,
    /// What else must hold for the challenger to win.
    pub conditions: Vec<ValueId>,
}

impl Reduction {
    /// What stands for the start when the term is computed.
    pub fn neutral(&self, ty: Scalar) -> Const {
        match self.op {
            Binary::Min if self.by_test && ty.is_float() => Const::float(ty, f64::INFINITY),
            Binary::Max if self.by_test && ty.is_float() => Const::float(ty, f64::NEG_INFINITY),
            op => Const::identity(op, ty),
        }
    }

    pub fn add_terms_to(&self, slice: &mut Slice) {
        self.terms.iter().for_each(|&term| slice.add_value(term));
    }
}

pub fn reduction(func: &Function, start: ValueId, next: ValueId) -> Option<Reduction> {
    let (reaches, visited, steps, terms) = Default::default();
    let mut chain = Chain { func, starts: vec![start], reaches, visited, steps, terms };
    chain.follow(next)?;
    let &(op, by_test) = chain.steps.first()?;
    let is_float = func.ty(start).is_float();
    let agrees = |step: &(Binary, bool)| step.0 == op && (step.1 == by_test || !is_float);
    chain.steps.iter().all(agrees).then_some(Reduction { op, by_test, terms: chain.terms })
}

/// Reads `test` having this outcome as a contest against a value for which `is_best` holds.
pub fn contest(
    func: &Function,
    test: ValueId,
    truth: bool,
    mut is_best: impl FnMut(ValueId) -> bool,
) -> Option<Contest> {
    let splits = |&(test, truth): &(ValueId, bool)| match func.def_op(test) {
        Some((Op::Binary(op), _)) => *op == if truth { Binary::And } else { Binary::Or },
        other => matches!(other, Some((Op::Unary(Unary::Not), _))),
    };
    let mut parts = vec![(test, truth)];
    while let Some(place) = parts.iter().position(splits).filter(|_| parts.len() < 16) {
        let (whole, truth) = parts.swap_remove(place);
        let (op, operands) = func.def_op(whole)?;
        parts.extend(operands.iter().map(|&part| (part, truth != matches!(op, Op::Unary(_)))));
    }
    parts.iter().find_map(|&(part, truth)| {
        let (&Op::Compare(compare @ (Compare::Lt | Compare::Le)), &[a, b]) = func.def_op(part)? else { return None };
        // With NaN about, a comparison that fails says nothing of the opposite one.
        let (less, more) = if truth { (a, b) } else { (!func.ty(a).is_float()).then_some((b, a))? };
        let (best, challenger, op) = match (is_best(less), is_best(more)) {
            (true, false) => (less, more, Binary::Max),
            (false, true) => (more, less, Binary::Min),
            _ => return None,
        };
        let conditions = parts.iter().map(|other| other.0).filter(|&other| other != part).collect();
        Some(Contest { best, challenger, op, is_strict: (compare == Compare::Lt) == truth, conditions })
    })
}

struct Chain<'f> {
    func: &'f Function,
    /// The start, and the parameters that take it into inner loops.
    starts: Vec<ValueId>,
    reaches: FastMap<ValueId, bool>,
    visited: FastSet<ValueId>,
    steps: Vec<(Binary, bool)>,
    terms: Vec<ValueId>,
}

impl Chain<'_> {
    /// Whether the start flows into the value along a way that might be a reduction.
    fn reaches(&mut self, value: ValueId) -> bool {
        if let Some(known) = self.starts.contains(&value).then_some(true).or(self.reaches.get(&value).copied()) {
            return known;
        }
        let func = self.func;
        let sources: Values = match (func.def_op(value), func.choice(value)) {
            (_, Some([_, a, b])) => [a, b][..].into(),
            (Some((Op::Binary(_) | Op::Fma, args)), _) => args.into(),
            (Some((op, args)), _) if op.is_loop() => {
                let results = func[func.def_inst(value).expect("it is a result")].results.len();
                [args[args.len() - results + func.result_place(value)]][..].into()
            }
            _ => Values::new(),
        };
        let found = sources.into_iter().any(|source| self.reaches(source));
        self.reaches.insert(value, found);
        found
    }

    fn step(&mut self, op: Binary, before: ValueId, terms: &[ValueId]) -> Option<()> {
        self.steps.push((op, false));
        self.terms.extend(terms);
        self.follow(before)
    }

    fn follow(&mut self, value: ValueId) -> Option<()> {
        if self.starts.contains(&value) || !self.visited.insert(value) {
            return Some(());
        }
        let func = self.func;
        if let Some(choice) = func.choice(value) {
            return self.follow_choice(choice);
        }
        let inst = func.def_inst(value)?;
        match (&func[inst].op, &func[inst].args[..]) {
            (&Op::Binary(op), &[a, b]) if op.is_associative() => {
                if self.reaches(a) {
                    self.step(op, a, &[b])
                } else {
                    self.step(op, b, &[a])
                }
            }
            (Op::Binary(Binary::Sub), &[a, b]) => self.step(Binary::Add, a, &[b]),
            (Op::Fma, &[a, b, c]) => self.step(Binary::Add, c, &[a, b]),
            (Op::Fork(fork), _) => {
                let (place, (mut terms, initial)) = (func.result_place(value), func.fork_args(inst));
                terms.push(func[func.body_of(inst)].yields[place]);
                self.step(fork.reduces[place], initial[place], &terms)
            }
            (op @ (Op::For | Op::While), args) => {
                let carried = func.carried(inst, func.result_place(value));
                self.terms.push(func[func.body_of(inst)].yields[0]);
                self.terms.extend(args.first().filter(|_| *op == Op::For));
                self.follow(carried.initial)?;
                self.starts.push(carried.param);
                self.follow(carried.next)
            }
            _ => None,
        }
    }

    fn follow_choice(&mut self, [test, a, b]: [ValueId; 3]) -> Option<()> {
        let (truth, winner, loser) = match (self.reaches(a), self.reaches(b)) {
            (true, true) => {
                self.terms.push(test);
                return self.follow(a).and_then(|()| self.follow(b));
            }
            (false, true) => (true, a, b),
            (true, false) => (false, b, a),
            (false, false) => return None,
        };
        let contest =
            contest(self.func, test, truth, |value| value == loser).filter(|contest| contest.challenger == winner)?;
        self.steps.push((contest.op, true));
        self.terms.extend(contest.conditions.into_iter().chain([winner]));
        self.follow(loser)
    }
}
