//! Unrolls short loops that lanes leave in different rounds, with one exit for several rounds.
//!
//! A flag says whether a lane still runs. Once it is false the lane computes on with meaningless values, so only those
//! that are used after the loop are held by a select. Where a counter also bounds the loop, the unrolled loop runs as
//! many whole turns as fit, without testing it, and the loop as it was runs the rest.

use super::kernels_with;
use super::predicate::flatten;
use crate::analysis::ranges::implied_tests;
use crate::analysis::uniformity::{Scope, Uniformity};
use crate::ir::*;
use crate::target::{Optimisation, Target};

/// The rounds of one turn of the unrolled loop.
const ROUNDS: i32 = 4;
/// In a longer round, the exit costs less than the rounds that a lane would run for nothing.
const MAX_INSTRUCTIONS: usize = 40;

pub fn unroll_exits(func: &mut Function, target: &Target) -> bool {
    let mut changed = false;
    for kernel in kernels_with(func, Optimisation::Exits, target) {
        let body = func.body_of(kernel);
        let mut loops: FastSet<InstId> = func.walk(body).filter(|&inst| is_short_and_pure(func, inst)).collect();
        if loops.is_empty() {
            continue;
        }
        let uniformity = Uniformity::of(func, kernel);
        loops.retain(|&inst| uniformity.scope(func[func.body_of(inst)].yields[0]) == Scope::Varying);
        let used: FastSet<ValueId> = func.walk(body).flat_map(|inst| func.uses(inst)).collect();
        changed |= func.rewrite_region(body, |b, inst| loops.contains(&inst).then(|| unroll(b, inst, &used)));
    }
    changed
}

fn is_short_and_pure(func: &Function, inst: InstId) -> bool {
    let may_be_long = match func[inst].op {
        Op::For => {
            !func.is_counted(inst) && func.as_int(func[inst].args[0]).is_none_or(|count| count >= (4 * ROUNDS).into())
        }
        Op::While => true,
        _ => false,
    };
    let is_cheap = |op: &Op| op.is_pure() && op.cost() <= 1 || *op == Op::If;
    may_be_long
        && func
            .walk(func.body_of(inst))
            .enumerate()
            .all(|(place, inner)| place < MAX_INSTRUCTIONS && is_cheap(&func[inner].op))
}

fn unroll(b: &mut Builder, inst: InstId, used: &FastSet<ValueId>) -> Values {
    let body = b.func.body_of(inst);
    b.func.rewrite_region(body, |b, inner| (b.func[inner].op == Op::If).then(|| flatten(b, inner))?);
    let round = Round::of(b.func, inst);
    let held: Vec<usize> =
        (0..round.carried.len()).filter(|&place| used.contains(&round.carried[place].result)).collect();
    let initial: Values = round.carried.iter().map(|carried| carried.initial).collect();
    let turns = round.turns(b);

    // The unrolled loop carries the flag, each value as if no lane had left, and the held values.
    let mut args: Values = turns.into_iter().chain([b.bool(true)]).chain(initial.iter().copied()).collect();
    args.extend(held.iter().map(|&place| initial[place]));
    let (types, skip) = (b.func.types(&args), usize::from(turns.is_some()));
    let region = b.region(&types, |b, params| {
        let (free, kept) = params[skip + 1..].split_at(initial.len());
        let mut state = State { runs: b.bool(true), free: free.into(), kept: kept.into() };
        for step in 0..ROUNDS {
            let index = round.is_indexed.then(|| {
                let first = b.binary_const(Binary::Mul, params[0], ROUNDS);
                b.binary_const(Binary::Add, first, step)
            });
            round.append(b, index, &held, &mut state);
        }
        [state.runs, state.runs].into_iter().chain(state.free).chain(state.kept).collect()
    });
    let after = b.emit(if turns.is_some() { Op::For } else { Op::While }, &args, &[region], &types[skip..]);
    let mut results = Values::from(&after[1..=initial.len()]);
    held.iter().zip(&after[1 + initial.len()..]).for_each(|(&place, &kept)| results[place] = kept);
    let Some(turns) = turns else { return results };
    b.if_else(after[0], |b| round.append_rest(b, turns, &results), |_| results.clone())
}

struct State {
    runs: ValueId,
    free: Values,
    kept: Values,
}

/// One round of the loop as it was.
struct Round {
    inst: InstId,
    body: RegionId,
    is_indexed: bool,
    carried: Vec<Carried>,
    /// The `bool`s whose values follow from the loop going on.
    going_on: Vec<(ValueId, bool)>,
    bound: Option<Bound>,
}

/// A test `counter < limit` that must hold for a `While` to go on, where each round adds one to the counter.
#[derive(Clone, Copy)]
struct Bound {
    test: ValueId,
    truth: bool,
    initial: ValueId,
    limit: ValueId,
}

impl Round {
    fn of(func: &Function, inst: InstId) -> Round {
        let (body, is_indexed) = (func.body_of(inst), func[inst].op == Op::For);
        let going_on = implied_tests(func, func[body].yields[0], true);
        let mut round = Round { inst, body, is_indexed, carried: func.all_carried(inst), going_on, bound: None };
        round.bound = round.going_on.iter().find_map(|&(test, truth)| round.bound_by(func, test, truth));
        round
    }

    fn bound_by(&self, func: &Function, test: ValueId, truth: bool) -> Option<Bound> {
        let (counter, limit) = match (func.def_op(test)?, truth) {
            ((Op::Compare(Compare::Lt), &[counter, limit]), true) => (counter, limit),
            ((Op::Compare(Compare::Le), &[limit, counter]), false) => (counter, limit),
            _ => return None,
        };
        let carried = self.carried.iter().find(|carried| carried.param == counter)?;
        let counts = matches!(func.ty(counter), Scalar::I32 | Scalar::U32) && self.step(func, carried) == Some(1);
        let bound = Bound { test, truth, initial: carried.initial, limit };
        (counts && !self.is_indexed && !func.is_defined_in(limit, self.inst)).then_some(bound)
    }

    /// What a value is in a round after which the loop goes on.
    fn if_going_on(&self, func: &Function, value: ValueId) -> ValueId {
        let chosen = func.choice(value).filter(|_| func.is_defined_in(value, self.inst)).and_then(|[test, x, y]| {
            self.going_on.iter().find(|known| known.0 == test).map(|known| if known.1 { x } else { y })
        });
        chosen.map_or(value, |chosen| self.if_going_on(func, chosen))
    }

    /// The constant that such a round adds to a carried integer.
    fn step(&self, func: &Function, carried: &Carried) -> Option<i128> {
        let (Op::Binary(Binary::Add), &[base, step]) = func.def_op(self.if_going_on(func, carried.next))? else {
            return None;
        };
        func.as_int(step).filter(|_| base == carried.param)
    }

    /// Whether the round that ends the loop leaves this value as it was.
    fn is_unchanged_by_exit(&self, func: &Function, carried: &Carried) -> bool {
        let again = func[self.body].yields[0];
        match (func.choice(carried.next), func.def_op(again)) {
            (Some([test, _, old]), _) if test == again => old == carried.param,
            (Some([test, old, _]), Some((Op::Unary(Unary::Not), &[stops]))) => test == stops && old == carried.param,
            _ => false,
        }
    }

    /// How many whole turns the count or the bound allows.
    fn turns(&self, b: &mut Builder) -> Option<ValueId> {
        let (first, end) = match self.bound {
            Some(bound) => (bound.initial, bound.limit),
            None => self.is_indexed.then(|| (b.i32(0), b.func[self.inst].args[0]))?,
        };
        let end = b.max(end, first);
        let rounds = b.sub(end, first);
        let rounds = b.bitcast(rounds, Scalar::U32);
        let turns = b.binary_const(Binary::Shr, rounds, ROUNDS.ilog2());
        Some(b.bitcast(turns, Scalar::I32))
    }

    fn append(&self, b: &mut Builder, index: Option<ValueId>, held: &[usize], state: &mut State) {
        let (mut map, args): (_, Values) =
            (ValueMap::default(), index.into_iter().chain(state.free.iter().copied()).collect());
        map.set_all(&b.func[self.body].params, &args);
        for inst in b.func[self.body].insts.clone() {
            match self.bound.filter(|bound| b.func[inst].results[0] == bound.test) {
                Some(bound) => map.set(bound.test, b.bool(bound.truth)),
                None => _ = b.copy_inst(inst, &mut map),
            }
        }
        let (ran, again) = (state.runs, map.get(b.func[self.body].yields[0]));
        state.runs = b.and(ran, again);
        state.free = self.carried.iter().map(|carried| map.get(self.if_going_on(b.func, carried.next))).collect();
        for (kept, &place) in state.kept.iter_mut().zip(held) {
            let carried = &self.carried[place];
            *kept = match (self.is_unchanged_by_exit(b.func, carried), self.step(b.func, carried)) {
                (true, Some(step)) => {
                    let [step, zero] = [step, 0].map(|amount| b.int(b.func.ty(*kept), amount));
                    let step = b.select(state.runs, step, zero);
                    b.add(*kept, step)
                }
                (true, None) => b.select(state.runs, state.free[place], *kept),
                (false, _) => b.select(ran, map.get(carried.next), *kept),
            };
        }
    }

    /// Appends the loop as it was, for the rounds after so many turns.
    fn append_rest(&self, b: &mut Builder, turns: ValueId, from: &[ValueId]) -> Values {
        let types = b.func.types(from);
        if !self.is_indexed {
            return b.emit(Op::While, from, &[self.body], &types);
        }
        let done = b.binary_const(Binary::Mul, turns, ROUNDS);
        let args = [&[b.sub(b.func[self.inst].args[0], done)], from].concat();
        let region = b.region(&b.func.types(&args), |b, params| {
            let index = b.add(done, params[0]);
            b.adopt(self.body, &[&[index], &params[1..]].concat())
        });
        b.emit(Op::For, &args, &[region], &types)
    }
}
