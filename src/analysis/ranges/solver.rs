//! Proves linear inequalities from a stack of facts, by eliminating the newest unknown first.
//!
//! A proof that is not found within a fixed effort counts as none, so every answer is sound and quick.

use super::linear::{AtomId, Linear};
use crate::ir::{Arena, FastMap, Id, ValueId};

/// The least and the greatest value, both included.
pub type Interval = (i128, i128);

/// Bounds beyond this count as none, which keeps sums of products within 128 bits.
const HUGE: i128 = 1 << 90;
const EFFORT: u32 = 160;

/// An unknown that no sum can express.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Atom {
    Value(ValueId),
    /// Rounded down, by a positive divisor.
    Quotient(Linear, i64),
    /// The older atom comes first.
    Product(AtomId, AtomId),
    Min([Linear; 2]),
    Max([Linear; 2]),
    /// One of two values, each with the facts that hold where it is the one.
    Cases(ValueId, Box<[(Linear, Vec<Linear>); 2]>),
}

struct State {
    atom: Atom,
    interval: Interval,
    /// Each is not negative, and has this for its newest atom.
    facts: Vec<Linear>,
}

enum Undo {
    Interval(AtomId, Interval),
    Fact(AtomId),
    Contradiction,
}

#[derive(Default)]
pub struct Solver {
    atoms: Arena<AtomId, State>,
    ids: FastMap<Atom, AtomId>,
    log: Vec<Undo>,
    contradictions: u32,
    effort: u32,
}

impl Solver {
    /// The atom's id. `always` bounds it under any facts.
    pub fn intern(&mut self, atom: Atom, always: Interval) -> AtomId {
        if let Some(&id) = self.ids.get(&atom) {
            return id;
        }
        let id = self.atoms.push(State { atom: atom.clone(), interval: always, facts: Vec::new() });
        if let Atom::Quotient(dividend, divisor) = &atom {
            let remainder = dividend.plus_scaled(-divisor, &Linear::atom(id));
            self.atoms[id].facts = vec![-&remainder + i128::from(divisor - 1), remainder];
        }
        self.ids.insert(atom, id);
        id
    }

    /// The id of an atom that its operands alone bound, and whose bounds under the present facts are these.
    pub fn intern_within(&mut self, atom: Atom, now: Interval) -> Linear {
        let id = self.intern(atom, (-HUGE, HUGE));
        self.narrow(id, now);
        Linear::atom(id)
    }

    pub fn atom(&self, id: AtomId) -> &Atom {
        &self.atoms[id].atom
    }

    pub fn mark(&self) -> usize {
        self.log.len()
    }

    /// Forgets all that was assumed since the mark.
    pub fn rewind(&mut self, mark: usize) {
        for undo in self.log.drain(mark..).rev() {
            match undo {
                Undo::Interval(atom, interval) => self.atoms[atom].interval = interval,
                Undo::Fact(atom) => drop(self.atoms[atom].facts.pop()),
                Undo::Contradiction => self.contradictions -= 1,
            }
        }
    }

    pub fn narrow(&mut self, atom: AtomId, (low, high): Interval) {
        let old = self.atoms[atom].interval;
        let new = (old.0.max(low).min(HUGE), old.1.min(high).max(-HUGE));
        if new != old {
            self.log.push(Undo::Interval(atom, old));
            self.atoms[atom].interval = new;
        }
    }

    pub fn interval(&self, sum: &Linear) -> Interval {
        if !sum.is_tame() {
            return (-HUGE, HUGE);
        }
        let (mut low, mut high) = (sum.constant, sum.constant);
        let (mut has_low, mut has_high) = (true, true);
        for &(atom, coefficient) in &sum.terms {
            let (a, b) = self.atoms[atom].interval;
            let (a, b) = if coefficient > 0 { (a, b) } else { (b, a) };
            (has_low, has_high) = (has_low && a.abs() < HUGE, has_high && b.abs() < HUGE);
            (low, high) = (low + a * i128::from(coefficient), high + b * i128::from(coefficient));
        }
        (if has_low { low.clamp(-HUGE, HUGE) } else { -HUGE }, if has_high { high.clamp(-HUGE, HUGE) } else { HUGE })
    }

    /// Takes `fact >= 0` as given, with some of what follows from it for older atoms.
    pub fn assume(&mut self, fact: Linear) {
        self.assume_within(fact, 2);
    }

    fn assume_within(&mut self, fact: Linear, breadth: u32) {
        let fact = fact.tightened();
        let (low, high) = self.interval(&fact);
        if low >= 0 || !fact.is_tame() {
            return;
        }
        if high < 0 {
            self.contradictions += 1;
            return self.log.push(Undo::Contradiction);
        }
        let (atom, coefficient) = self.newest(&fact).expect("a constant was decided above");
        let (least, most) = self.atoms[atom].interval;
        let rest = fact.without(atom);
        // What the rest can be at most bounds the atom, and the other way round.
        let slack = self.interval(&rest).1;
        if slack < HUGE {
            let bound = slack.div_euclid(coefficient.abs().into());
            self.narrow(atom, if coefficient > 0 { (-bound, HUGE) } else { (-HUGE, bound) });
        }
        if !rest.terms.is_empty() {
            let facts = &self.atoms[atom].facts;
            let opposed = facts.iter().rev().filter(|other| (other.coefficient(atom) > 0) != (coefficient > 0));
            let implied: Vec<Linear> =
                opposed.take(breadth as usize).map(|other| eliminate(&fact, other, atom)).collect();
            self.atoms[atom].facts.push(fact.clone());
            self.log.push(Undo::Fact(atom));
            implied.into_iter().for_each(|implied| self.assume_within(implied, breadth - 1));
            let extreme = if coefficient > 0 { most } else { least };
            if extreme.abs() < HUGE {
                self.assume_within(rest + extreme * i128::from(coefficient), breadth);
            }
        }
        if breadth > 0 {
            self.assume_of_alternatives(&fact, atom, breadth - 1);
        }
    }

    fn assume_of_alternatives(&mut self, fact: &Linear, atom: AtomId, breadth: u32) {
        let cases = match self.atom(atom).clone() {
            Atom::Min(arms) | Atom::Max(arms) => arms.map(|arm| (fact.substituted(atom, &arm), Vec::new())),
            Atom::Cases(_, cases) => cases.map(|(arm, facts)| (fact.substituted(atom, &arm), facts)),
            _ => return,
        };
        let holds_of_both = self.is_bounded_by_either(atom, fact.coefficient(atom) < 0);
        let impossible = [0, 1].map(|case| self.interval(&cases[case].0).1 < 0);
        for (case, (implied, facts)) in cases.into_iter().enumerate() {
            if holds_of_both || impossible[1 - case] {
                facts.into_iter().chain([implied]).for_each(|implied| self.assume_within(implied, breadth));
            }
        }
    }

    /// Whether either alternative of the atom bounds it, from below or else from above.
    fn is_bounded_by_either(&self, atom: AtomId, from_below: bool) -> bool {
        matches!((self.atom(atom), from_below), (Atom::Max(_), true) | (Atom::Min(_), false))
    }

    /// Whether `claim >= 0` follows from the facts.
    pub fn proves(&mut self, claim: &Linear) -> bool {
        self.proves_within(claim, EFFORT)
    }

    /// Like [`Solver::proves`], with so many steps at most.
    pub fn proves_within(&mut self, claim: &Linear, effort: u32) -> bool {
        self.effort = effort;
        self.search(claim.clone())
    }

    fn search(&mut self, claim: Linear) -> bool {
        let claim = claim.tightened();
        let (low, high) = self.interval(&claim);
        if low >= 0 || high < 0 || self.effort == 0 || !claim.is_tame() {
            return low >= 0;
        }
        self.effort -= 1;
        let (atom, coefficient) = self.newest(&claim).expect("a constant was decided above");
        for fact in self.facts_on(atom, coefficient > 0) {
            // The claim is a whole number, so it is enough that it be above -1.
            if self.search(eliminate(&claim, &-&fact, atom) + (fact.coefficient(atom).abs() - 1).into()) {
                return true;
            }
        }
        let by_cases = match self.atom(atom).clone() {
            Atom::Min(arms) | Atom::Max(arms) => {
                let either = self.is_bounded_by_either(atom, coefficient > 0);
                let holds = |arm: &Linear| self.search(claim.substituted(atom, arm));
                if either { arms.iter().any(holds) } else { arms.iter().all(holds) }
            }
            Atom::Cases(_, cases) => cases.into_iter().all(|(arm, facts)| {
                let (mark, contradictions) = (self.mark(), self.contradictions);
                facts.into_iter().for_each(|fact| self.assume(fact));
                let holds = self.contradictions > contradictions || self.search(claim.substituted(atom, &arm));
                self.rewind(mark);
                holds
            }),
            _ => false,
        };
        by_cases
            || self.extreme(atom, coefficient > 0).is_some_and(|bound| self.search(claim.substituted(atom, &bound)))
    }

    /// The atom's least value if `from_below`, else its greatest.
    fn extreme(&self, atom: AtomId, from_below: bool) -> Option<Linear> {
        let end = |atom: AtomId| if from_below { self.atoms[atom].interval.0 } else { self.atoms[atom].interval.1 };
        (end(atom).abs() < HUGE).then(|| Linear::constant(end(atom)))
    }

    /// The facts that bound an atom from one side, the latest first.
    fn facts_on(&mut self, atom: AtomId, from_below: bool) -> Vec<Linear> {
        let own = |solver: &Solver, atom: AtomId| -> Vec<Linear> {
            let facts = solver.atoms[atom].facts.iter().rev();
            facts.filter(|fact| (fact.coefficient(atom) > 0) == from_below).take(6).cloned().collect()
        };
        let mut facts = own(self, atom);
        if let Atom::Product(older, newer) = *self.atom(atom)
            && older != newer
            && self.atoms[older].interval.0 >= 0
        {
            let extreme = self.extreme(newer, from_below).map(|bound| &Linear::atom(newer) - &bound);
            let extreme = extreme.map(|gap| if from_below { gap } else { -&gap });
            for fact in own(self, newer).into_iter().chain(extreme) {
                facts.extend(self.product(&fact, &Linear::atom(older)).filter(|fact| fact.coefficient(atom) != 0));
            }
        }
        facts
    }

    /// The product of two sums, if it is tame.
    pub fn product(&mut self, a: &Linear, b: &Linear) -> Option<Linear> {
        let small =
            |sum: &Linear| i64::try_from(sum.constant).ok().filter(|constant| constant.unsigned_abs() <= 1 << 30);
        if !a.is_tame() || !b.is_tame() || a.terms.len() * b.terms.len() > 6 {
            return None;
        }
        if a.terms.is_empty() || b.terms.is_empty() {
            let (factor, sum) = if a.terms.is_empty() { (a, b) } else { (b, a) };
            return Some(sum.scaled(small(factor)?)).filter(Linear::is_tame);
        }
        let mut sum = a.scaled(small(b)?).plus_scaled(small(a)?, &(b.clone() + -b.constant));
        for (&(x, p), &(y, q)) in a.terms.iter().flat_map(|x| b.terms.iter().map(move |y| (x, y))) {
            let interval = multiply(self.atoms[x].interval, self.atoms[y].interval);
            let term = self.intern_within(Atom::Product(x.min(y), x.max(y)), interval);
            sum = Some(sum).filter(Linear::is_tame)?.plus_scaled(p * q, &term);
        }
        Some(sum).filter(Linear::is_tame)
    }

    /// A bound on `sum`, from below or from above, that has only atoms for which `stays` holds.
    pub fn bound(
        &mut self,
        sum: &Linear,
        from_below: bool,
        stays: &impl Fn(&Solver, AtomId) -> bool,
    ) -> Option<Linear> {
        let mut sum = sum.clone();
        for _ in 0..32 {
            let leaving = sum.terms.iter().filter(|term| !stays(self, term.0));
            let Some(&(atom, coefficient)) = leaving.max_by_key(|term| self.age(term.0)) else { return Some(sum) };
            let side = (coefficient > 0) == from_below;
            let exact =
                self.facts_on(atom, side).into_iter().rev().find(|fact| coefficient % fact.coefficient(atom) == 0);
            let (low, high) = self.atoms[atom].interval;
            sum = match exact.filter(|_| high - low > 1 << 16 || matches!(self.atom(atom), Atom::Quotient(..))) {
                Some(fact) => sum.plus_scaled(-coefficient / fact.coefficient(atom), &fact),
                None => sum.substituted(atom, &self.extreme(atom, side)?),
            };
            sum = Some(sum).filter(Linear::is_tame)?;
        }
        None
    }

    /// Orders atoms so that facts bound later ones by earlier ones. A product stands just after its newer factor.
    fn age(&self, atom: AtomId) -> (usize, usize) {
        match *self.atom(atom) {
            Atom::Product(_, newer) => (self.age(newer).0, atom.index()),
            _ => (atom.index(), 0),
        }
    }

    fn newest(&self, sum: &Linear) -> Option<(AtomId, i64)> {
        sum.terms.iter().copied().max_by_key(|term| self.age(term.0))
    }
}

/// A sum of positive multiples of `a` and `b` in which the atom, whose signs in them differ, cancels.
fn eliminate(a: &Linear, b: &Linear, atom: AtomId) -> Linear {
    a.scaled(b.coefficient(atom).abs()).plus_scaled(a.coefficient(atom).abs(), b)
}

pub fn multiply(a: Interval, b: Interval) -> Interval {
    let corners = [(a.0, b.0), (a.0, b.1), (a.1, b.0), (a.1, b.1)].map(|(x, y)| x.saturating_mul(y).clamp(-HUGE, HUGE));
    corners.into_iter().fold((HUGE, -HUGE), |(low, high), corner| (low.min(corner), high.max(corner)))
}
