//! Takes out of a loop the values that it merely picks: the place of the greatest element, or the last value that
//! passed a test. What stays is a plain reduction.
//!
//! A second loop finds the round that wins, as the least or greatest index, and that one round is then run again.

use crate::analysis::reduction::{Contest, Reduction, contest, reduction};
use crate::analysis::slice::{Kept, Slice};
use crate::ir::*;
use crate::passes::{Outcome, refusal};

pub struct Picks {
    /// The place of the carried value whose contests decide, if there is one.
    key: Option<(usize, Reduction)>,
    payloads: Vec<usize>,
    /// Whether the first of equals wins.
    is_strict: bool,
    /// The choices at which the first payload takes a new value, each with the outcome of its test then.
    choices: Vec<(ValueId, bool)>,
    slice: Kept,
}

/// Gives the loop that finds the winning round, which is still to be made a fork.
pub fn split_picks(func: &mut Function, inst: InstId) -> Outcome<InstId> {
    let picks = find_picks(func, inst).ok_or_else(|| refusal(func, inst, "it picks no value"))?;
    let (body, carried, mut search) = (func.body_of(inst), func.all_carried(inst), inst);
    func.replace(inst, |b| {
        b.push(inst);
        let (op, none) = if picks.is_strict { (Binary::Min, i32::MAX) } else { (Binary::Max, -1) };
        let none = b.i32(none);
        let winner = b.for_loop(b.func[inst].args[0], &[none], |b, index, so_far| {
            let wins = picks.wins(b, inst, index);
            let bid = b.select(wins, index, none);
            [b.binary(op, so_far[0], bid)][..].into()
        })[0];
        search = b.last();
        let (exists, mut args) = (b.compare(Compare::Ne, winner, none), b.func[inst].args.clone());
        args[0] = winner;
        let replay = |b: &mut Builder| {
            let mut map = ValueMap::default();
            picks.slice.splice(b, body, &args, &mut map);
            picks.payloads.iter().map(|&place| map.get(carried[place].next)).collect()
        };
        let picked =
            b.if_else(exists, replay, |_| picks.payloads.iter().map(|&place| carried[place].initial).collect());
        let mut results = b.func[inst].results.clone();
        picks.payloads.iter().zip(picked).for_each(|(&place, value)| results[place] = value);
        results
    });
    func.retain_results(inst, &(0..carried.len()).map(|place| !picks.payloads.contains(&place)).collect::<Vec<_>>());
    let mut rest = Slice::new(func, body);
    rest.add_effects();
    func[body].yields.iter().for_each(|&value| rest.add_value(value));
    rest.finish().prune(func, body);
    Ok(search)
}

impl Picks {
    /// Whether this round could be the one whose values stand in the end.
    fn wins(&self, b: &mut Builder, inst: InstId, index: ValueId) -> ValueId {
        let (carried, mut map) = (b.func.all_carried(inst), ValueMap::default());
        let (mut args, payload) = (b.func[inst].args.clone(), carried[self.payloads[0]]);
        args[0] = index;
        if let (true, Some((key, _))) = (self.is_strict, &self.key) {
            self.slice.splice(b, b.func.body_of(inst), &args, &mut map);
            return b.eq(map.get(carried[*key].next), carried[*key].result);
        }
        // The round wins if it picks anything even when it starts from the final key.
        let (no, yes) = (b.int(b.func.ty(payload.param), 0), b.int(b.func.ty(payload.param), 1));
        self.key.iter().for_each(|&(key, _)| args[1 + key] = carried[key].result);
        args[1 + self.payloads[0]] = no;
        self.slice.splice(b, b.func.body_of(inst), &args, &mut map);
        for &(choice, truth) in &self.choices {
            let (copy, side) = (b.func.def_inst(map.get(choice)).expect("it was copied"), usize::from(!truth));
            match b.func[copy].regions.get(side) {
                Some(&arm) => {
                    let place = b.func.result_place(map.get(choice));
                    b.func[arm].yields[place] = yes;
                }
                None => b.func[copy].args[1 + side] = yes,
            }
        }
        b.eq(map.get(payload.next), yes)
    }
}

pub fn find_picks(func: &Function, inst: InstId) -> Option<Picks> {
    let carried = func.is_counted(inst).then(|| func.all_carried(inst))?;
    let reductions: Vec<_> = carried.iter().map(|value| reduction(func, value.param, value.next)).collect();
    let others: Vec<usize> = (0..carried.len()).filter(|&place| reductions[place].is_none()).collect();
    let extremes = reductions.into_iter().enumerate().filter_map(|(place, found)| Some((place, found?)));
    let keys = extremes.filter(|(_, found)| matches!(found.op, Binary::Min | Binary::Max)).map(Some);
    keys.chain([None]).find_map(|key| {
        let matched = |&place: &usize| {
            let mut matcher = Matcher {
                func,
                starts: Vec::new(),
                choices: Vec::new(),
                free: Vec::new(),
                strict: Vec::new(),
                fuel: 4096,
            };
            matcher.through(key.as_ref().map(|key| carried[key.0]), carried[place])?;
            Some((place, matcher))
        };
        // Without a key to agree on, each value may have a winning round of its own.
        let found: Vec<_> =
            others.iter().filter_map(matched).take(if key.is_some() { usize::MAX } else { 1 }).collect();
        let is_strict = *found.first()?.1.strict.first()?;
        let mut slice = Slice::new(func, func.body_of(inst));
        found.iter().flat_map(|(_, matcher)| &matcher.free).for_each(|&value| slice.add_value(value));
        key.iter().for_each(|(_, reduction)| reduction.add_terms_to(&mut slice));
        slice.add_guards();
        let payloads: Vec<usize> = found.iter().map(|(place, _)| *place).collect();
        let mut rest = Slice::new(func, func.body_of(inst));
        rest.add_effects();
        (0..carried.len())
            .filter(|place| !payloads.contains(place))
            .for_each(|place| rest.add_value(carried[place].next));
        if carried.iter().any(|value| slice.has_value(value.param))
            || payloads.iter().any(|&place| rest.has_value(carried[place].param))
            || slice.reads_of_written().next().is_some()
            || found.iter().flat_map(|(_, matcher)| &matcher.strict).any(|&strict| strict != is_strict)
        {
            return None;
        }
        payloads.iter().chain(key.as_ref().map(|key| &key.0)).for_each(|&place| slice.add_value(carried[place].next));
        Some(Picks { key, payloads, is_strict, choices: found[0].1.choices.clone(), slice: slice.finish() })
    })
}

/// Follows a payload back through a round beside its key, and sees that it changes exactly where the key does.
struct Matcher<'f> {
    func: &'f Function,
    starts: Vec<(Option<ValueId>, ValueId)>,
    choices: Vec<(ValueId, bool)>,
    /// What must not depend on any carried value.
    free: Vec<ValueId>,
    strict: Vec<bool>,
    fuel: u32,
}

impl Matcher<'_> {
    fn through(&mut self, key: Option<Carried>, payload: Carried) -> Option<()> {
        self.starts.push((key.map(|key| key.param), payload.param));
        self.follow(key.map(|key| key.next), payload.next)
    }

    /// Tries one reading, and forgets what it found if it fails.
    fn attempt(&mut self, reading: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let lengths = (self.choices.len(), self.free.len(), self.strict.len());
        reading(self).or_else(|| {
            self.choices.truncate(lengths.0);
            self.free.truncate(lengths.1);
            self.strict.truncate(lengths.2);
            None
        })
    }

    fn follow(&mut self, key: Option<ValueId>, payload: ValueId) -> Option<()> {
        let func = self.func;
        self.fuel = self.fuel.checked_sub(1)?;
        if self.starts.contains(&(key, payload)) {
            return Some(());
        }
        let Some([test, a, b]) = func.choice(payload) else {
            let inst = func.def_inst(payload).filter(|&inst| func.is_counted(inst))?;
            let carried =
                |value| (func.def_inst(value) == Some(inst)).then(|| func.carried(inst, func.result_place(value)));
            let (key, payload) = (key.map_or(Some(None), |key| carried(key).map(Some))?, carried(payload)?);
            self.free.push(func[inst].args[0]);
            self.follow(key.map(|key| key.initial), payload.initial)?;
            return self.through(key, payload);
        };
        let both = |this: &mut Self| {
            let arms =
                key.map_or(Some([None; 3]), |key| Some(func.choice(key).filter(|arms| arms[0] == test)?.map(Some)))?;
            this.free.push(test);
            this.follow(arms[1], a).and_then(|()| this.follow(arms[2], b))
        };
        self.attempt(both).or_else(|| {
            let mut readings = [(true, a, b), (false, b, a)].into_iter();
            readings.find_map(|(truth, new, old)| self.attempt(|this| this.pick(key, (payload, truth), test, new, old)))
        })
    }

    fn pick(
        &mut self,
        key: Option<ValueId>,
        choice: (ValueId, bool),
        test: ValueId,
        new: ValueId,
        old: ValueId,
    ) -> Option<()> {
        self.choices.push(choice);
        self.free.push(new);
        let Some(key) = key else {
            self.free.push(test);
            self.strict.push(false);
            return self.follow(None, old);
        };
        let operands: Values = match (self.func.choice(key), self.func.def_op(key)?) {
            (Some([_, a, b]), _) => [a, b][..].into(),
            (_, (_, operands)) => operands.into(),
        };
        operands.into_iter().find_map(|best| {
            let found = contest(self.func, test, choice.1, |value| value == best)
                .filter(|found| self.decides(key, test, choice.1, found))?;
            self.attempt(|this| {
                this.strict.push(found.is_strict);
                this.follow(Some(best), old)
            })
        })
    }

    /// Whether the key's new value is the winner of this contest.
    fn decides(&self, key: ValueId, test: ValueId, truth: bool, found: &Contest) -> bool {
        let (winner, loser) = (found.challenger, found.best);
        match (self.func.choice(key), self.func.def_op(key)) {
            (Some(choice), _) => choice == if truth { [test, winner, loser] } else { [test, loser, winner] },
            (_, Some((&Op::Binary(op), operands))) => {
                op == found.op
                    && found.conditions.is_empty()
                    && operands.contains(&winner)
                    && self.func.ty(key).is_int()
            }
            _ => false,
        }
    }
}
