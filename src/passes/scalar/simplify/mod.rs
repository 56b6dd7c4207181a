//! One walk that folds, numbers values, decides what ranges decide, and tidies branches and loops.
//!
//! It moves nothing out of a loop, and leaves what it makes dead to `dce`. A check goes only when it is proved to pass
//! or repeats an earlier one.

mod algebra;
mod control;

use crate::analysis::effects::{accesses, const_place, is_constant};
use crate::analysis::ranges::{Linear, Ranges};
use crate::ir::*;

/// Which families of rewrite are used.
#[derive(Clone, Copy, Default)]
pub struct Rules {
    /// Constants, algebra and ranges.
    pub fold: bool,
    /// Repeated operations, loads and checks.
    pub number: bool,
    /// Decided branches, and loops of no round or one.
    pub control: bool,
    /// Results that are the same on every path.
    pub phis: bool,
    /// Branches become selects if both sides together cost at most this much.
    pub predicate: Option<u32>,
}

impl Rules {
    pub const ALL: Rules = Rules { fold: true, number: true, control: true, phis: true, predicate: Some(12) };
}

#[derive(Clone, Copy, Default)]
pub struct Changes {
    pub any: bool,
    /// Whether a change was found too late for this walk to draw on it.
    pub reshaped: bool,
}

pub fn simplify(func: &mut Function, rules: Rules) -> Changes {
    let mut simplifier = Simplifier { rules, ranges: Ranges::new(func), ..Default::default() };
    simplifier.fill(func, func.body);
    simplifier.changes
}

/// An operation with its operands and result type, and for a load the time at which its array was last written.
type Key = (Op, Values, Scalar, u32);

/// An axis, and a constant index on it.
type Channel = (usize, i128);

fn channel(func: &Function, indices: &[ValueId]) -> Option<Channel> {
    indices.iter().enumerate().rev().find_map(|(axis, &index)| Some((axis, func.as_int(index)?)))
}

/// When an array was last written. A store to one channel spares the others on its axis.
#[derive(Default)]
struct Writes {
    last: u32,
    /// The last write that the channels below do not account for.
    earlier: u32,
    axis: usize,
    channels: FastMap<i128, u32>,
}

impl Writes {
    fn note(&mut self, channel: Option<Channel>, now: u32) {
        match channel {
            Some((axis, index)) => {
                if std::mem::replace(&mut self.axis, axis) != axis {
                    self.earlier = self.last;
                }
                self.channels.insert(index, now);
            }
            None => self.earlier = now,
        }
        self.last = now;
    }

    fn last_to(&self, channel: Option<Channel>) -> u32 {
        let own = channel
            .filter(|channel| channel.0 == self.axis)
            .map(|channel| self.channels.get(&channel.1).copied().unwrap_or(0));
        own.map_or(self.last, |own| own.max(self.earlier))
    }
}

#[derive(Default)]
struct Simplifier {
    rules: Rules,
    ranges: Ranges,
    map: ValueMap,
    /// These two hold only values that are visible where the walk stands.
    numbered: FastMap<Key, ValueId>,
    by_sum: FastMap<(Linear, Scalar), ValueId>,
    writes: FastMap<ValueId, Writes>,
    clock: u32,
    /// When other invocations may last have written any array.
    barrier: u32,
    outermost_loop_start: u32,
    changes: Changes,
}

impl Simplifier {
    fn fill(&mut self, func: &mut Function, region: RegionId) {
        func[region].yields = self.absorb(&mut Builder::new(func, region), region);
    }

    /// Moves the instructions of a region to the builder, simplified, and gives what it yields.
    fn absorb(&mut self, b: &mut Builder, region: RegionId) -> Values {
        for inst in std::mem::take(&mut b.func[region].insts) {
            self.map.apply(&mut b.func[inst].args);
            let results = b.func[inst].results.clone();
            if let Some(values) = self.inst(b, inst) {
                self.map.set_all(&results, &values);
                self.changes.any = true;
            }
        }
        let yields = self.map.get_all(&b.func[region].yields);
        yields.into_iter().map(|value| self.decided(b.func, value)).collect()
    }

    /// Simplifies a region of an instruction that was appended.
    fn nested(&mut self, func: &mut Function, region: RegionId) {
        let (mark, numbered, by_sum) = (self.ranges.enter(func, region), self.numbered.len(), self.by_sum.len());
        self.fill(func, region);
        self.ranges.leave(mark);
        self.numbered.truncate(numbered);
        self.by_sum.truncate(by_sum);
    }

    /// Appends the instruction, or gives the values that stand for its results.
    fn inst(&mut self, b: &mut Builder, inst: InstId) -> Option<Values> {
        match b.func[inst].op {
            Op::If => self.branch(b, inst),
            Op::For | Op::While | Op::Fork(_) | Op::Kernel(_) => self.repetition(b, inst),
            Op::Check(_) => self.check(b, inst),
            Op::Load | Op::Read if b.func[inst].results.len() == 1 => {
                self.load(b, inst).map(|value| [value][..].into())
            }
            ref op if op.is_pure() || matches!(op, Op::Native(_) | Op::Shuffle) => {
                let value = self.operation(b, inst);
                (value != b.func[inst].results[0]).then(|| [value][..].into())
            }
            _ => {
                b.push(inst);
                self.note_writes(b.func, inst);
                if self.rules.number && b.func[inst].op == Op::Store {
                    let (&value, place) = b.func[inst].args.split_last().expect("a store has operands");
                    let key = (Op::Load, place.into(), b.func.ty(value), self.version(b.func, inst));
                    self.numbered.insert(key, value);
                }
                None
            }
        }
    }

    /// The value of an operation that depends on its operands alone, appended if no other stands for it.
    fn operation(&mut self, b: &mut Builder, inst: InstId) -> ValueId {
        algebra::order_operands(b.func, inst);
        let result = b.func[inst].results[0];
        let key = (b.func[inst].op.clone(), b.func[inst].args.clone(), b.func.ty(result), 0);
        if let Some(&earlier) = self.numbered.get(&key) {
            return self.decided(b.func, earlier);
        }
        let value = self.rules.fold.then(|| self.fold(b, inst)).flatten().unwrap_or_else(|| {
            b.push(inst);
            result
        });
        if self.rules.number {
            self.numbered.entry(key).or_insert(value);
        }
        value
    }

    /// A constant for a `bool` that is known here, else the value.
    fn decided(&mut self, func: &mut Function, value: ValueId) -> ValueId {
        let known = (self.rules.fold && func.ty(value) == Scalar::Bool).then(|| self.ranges.decide(func, value));
        known.flatten().map_or(value, |truth| func.constant(Const::int(Scalar::Bool, truth.into())))
    }

    /// Appends an operation in the place of `like`, simplified in its turn.
    fn make(&mut self, b: &mut Builder, like: InstId, op: Op, args: &[ValueId], ty: Scalar) -> ValueId {
        let inst = b.func.new_inst(op, args, &[], b.func[like].origin.clone());
        b.func.add_result(inst, ty);
        self.operation(b, inst)
    }

    fn check(&mut self, b: &mut Builder, inst: InstId) -> Option<Values> {
        let key = (b.func[inst].op.clone(), b.func[inst].args.clone(), Scalar::Bool, 0);
        if self.numbered.contains_key(&key) || self.rules.fold && self.ranges.passes(b.func, inst) {
            return Some(Values::new());
        }
        if self.rules.number {
            self.numbered.insert(key, b.func[inst].args[0]);
        }
        b.push(inst);
        self.ranges.pass(b.func, inst);
        None
    }

    fn load(&mut self, b: &mut Builder, inst: InstId) -> Option<ValueId> {
        let (args, result) = (b.func[inst].args.clone(), b.func[inst].results[0]);
        if let Some(ArrayDecl { storage: Storage::Table(table), .. }) = b.func.array(args[0])
            && self.rules.fold
            && b.func[inst].op == Op::Load
            && let Some(place) = const_place(b.func, args[0], &args[1..])
        {
            return Some(b.constant(Const::from_bits(table.scalar(), table.bits_at(place))));
        }
        let key = (b.func[inst].op.clone(), args.clone(), b.func.ty(result), self.version(b.func, inst));
        if let Some(&earlier) = self.numbered.get(&key) {
            return Some(earlier);
        }
        if self.rules.number {
            self.numbered.insert(key, result);
        }
        b.push(inst);
        None
    }

    /// When the element that a load or a store names was last written.
    fn version(&self, func: &Function, inst: InstId) -> u32 {
        let access = accesses(func, inst)[0];
        let own = self.writes.get(&access.array).map_or(0, |writes| writes.last_to(channel(func, access.indices)));
        if func.array(access.array).is_some_and(is_constant) { 0 } else { own.max(self.barrier) }
    }

    /// Forgets what is in the arrays that an instruction, or any that it holds, may write.
    fn note_writes(&mut self, func: &Function, inst: InstId) {
        self.clock += 1;
        for inner in func.walk_insts(&[inst]) {
            for access in accesses(func, inner).iter().filter(|access| access.mode.writes()) {
                self.writes.entry(access.array).or_default().note(channel(func, access.indices), self.clock);
            }
            if matches!(func[inner].op, Op::Barrier) {
                self.barrier = self.clock;
            }
        }
    }
}
