//! The kernels that a call runs, in order, and the arrays that pass between them.

use std::sync::Arc;

use super::Known;
use crate::analysis::effects::all_accesses;
use crate::ir::*;
use crate::source::Span;

#[derive(Clone, Debug, Default)]
pub struct Flow {
    pub arrays: Vec<FlowArray>,
    /// The body of a loop is listed once, and a branch that the data decides with both its sides.
    pub steps: Vec<FlowStep>,
}

#[derive(Clone, Debug)]
pub struct FlowArray {
    pub name: Arc<str>,
    pub role: Role,
    pub scalar: Scalar,
    /// `None` for a length that changes during the call.
    pub shape: Vec<Option<u64>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Argument,
    Result,
    Constant,
    Temporary,
}

#[derive(Clone, Debug)]
pub struct FlowStep {
    pub work: Work,
    /// How often the loops around it run it at most, if the arguments say.
    pub rounds: Option<u64>,
    pub uses: Vec<ArrayUse>,
    /// The parts of the source that it came from.
    pub spans: Vec<Span>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// The kernel at this place in the plan, with so many workgroups if the arguments say.
    Dispatch { kernel: usize, groups: Option<u64> },
    /// One array takes the memory of another.
    Rename,
    /// The host waits for a value.
    Fetch,
}

#[derive(Clone, Copy, Debug)]
pub struct ArrayUse {
    /// The place in [`Flow::arrays`].
    pub array: usize,
    pub is_read: bool,
    pub is_written: bool,
}

/// `func` is lowered, and `kernels` has the place in the plan of each of its kernels.
pub fn flow(func: &Function, kernels: &FastMap<InstId, usize>, scalars: &[Const]) -> Flow {
    let mut walk = Walk { known: Known::new(func, scalars), kernels, arrays: FastSet::default(), steps: Vec::new() };
    walk.region(func.body, Some(1));
    let describe = |&array: &ValueId| {
        let ArrayDecl { name, storage, .. } = func.array(array).expect("it is an array");
        let role = match storage {
            Storage::Input(_) => Role::Argument,
            Storage::Output(_) => Role::Result,
            Storage::Table(_) => Role::Constant,
            _ => Role::Temporary,
        };
        let shape = func.shape(array).iter().map(|&length| walk.count(length)).collect();
        FlowArray { name: name.clone(), role, scalar: func.ty(array), shape }
    };
    Flow { arrays: walk.arrays.iter().map(describe).collect(), steps: walk.steps }
}

struct Walk<'a> {
    known: Known<'a>,
    kernels: &'a FastMap<InstId, usize>,
    arrays: FastSet<ValueId>,
    steps: Vec<FlowStep>,
}

impl Walk<'_> {
    fn count(&self, value: ValueId) -> Option<u64> {
        Some(self.known.value(value)?.as_int()?.max(0) as u64)
    }

    fn region(&mut self, region: RegionId, rounds: Option<u64>) {
        let func = self.known.func;
        for &inst in &func[region].insts {
            let Inst { op, args, results, .. } = &func[inst];
            match op {
                Op::If => {
                    let arms = self.known.arms(inst);
                    arms.iter().for_each(|&arm| self.region(arm, rounds));
                    if let &[arm] = arms {
                        let known = |(&result, &value)| Some((result, self.known.value(value)?));
                        let learnt: Vec<_> = results.iter().zip(&func[arm].yields).filter_map(known).collect();
                        self.known.values.extend(learnt);
                    }
                }
                Op::For | Op::Kernel(_) if self.count(args[0]) == Some(0) => {}
                Op::For => {
                    let count = self.count(args[0]).filter(|_| func.is_counted(inst));
                    self.region(func.body_of(inst), rounds.zip(count).map(|(a, b)| a.saturating_mul(b)));
                }
                Op::While => self.region(func.body_of(inst), None),
                Op::Kernel(_) => {
                    self.step(inst, Work::Dispatch { kernel: self.kernels[&inst], groups: self.count(args[0]) }, rounds)
                }
                Op::Copy => self.step(inst, Work::Rename, rounds),
                Op::Fetch => self.step(inst, Work::Fetch, rounds),
                _ if op.is_pure() => self.known.learn(inst),
                _ => {}
            }
        }
    }

    fn step(&mut self, inst: InstId, work: Work, rounds: Option<u64>) {
        let (func, mut uses) = (self.known.func, FastMap::default());
        for access in all_accesses(func, &[inst]).filter(|access| !func.is_defined_in(access.array, inst)) {
            let array = self.arrays.insert_full(access.array).0;
            let used = uses.entry(array).or_insert(ArrayUse { array, is_read: false, is_written: false });
            used.is_read |= access.mode.reads();
            used.is_written |= access.mode.writes();
        }
        // Arithmetic on the host's values is shared by all the lines that spell it, and names only the first.
        let (mut shared, mut spans) = (FastSet::default(), FastSet::default());
        for Inst { op, args, results, origin, .. } in func.walk_insts(&[inst]).map(|part| &func[part]) {
            if op.is_pure() && args.iter().all(|arg| shared.contains(arg) || !func.is_defined_in(*arg, inst)) {
                shared.insert(results[0]);
            // The read of an earlier kernel's total names the loop that made it.
            } else if *op != Op::Read || !func.shape(args[0]).is_empty() {
                spans.insert(origin.span);
            }
        }
        self.steps.push(FlowStep { work, rounds, uses: uses.into_values().collect(), spans: Vec::from_iter(spans) });
    }
}
