//! Finds the loops that a handful of invocations run while the rest of the device is idle.

use super::Known;
use crate::analysis::nests::{counts, is_settled};
use crate::analysis::ranges::Ranges;
use crate::ir::*;
use crate::passes::forks::forkify::{Allowed, prove};
use crate::pipeline::Compiled;
use crate::source::Span;
use crate::target::Target;

/// So many invocations, or fewer, are a handful.
const HANDFUL: u64 = 32;
/// A loop of so many rounds, or fewer, is not worth a mention.
const SHORT: u64 = 1024;

#[derive(Clone, Debug)]
pub struct SequentialLoop {
    pub span: Span,
    pub reason: String,
    /// The places in the source that the reason speaks of.
    pub places: Vec<(Span, String)>,
    /// With those of the sequential loops around it, if the arguments say how many.
    pub rounds: Option<u64>,
}

/// `scalars` are the entry's scalar parameters, or the first of them.
pub fn sequential_loops(compiled: &Compiled, target: &Target, scalars: &[Const]) -> Vec<SequentialLoop> {
    let func = &compiled.scheduled.functions[compiled.scheduled.entry];
    let mut search = Search { func, target, known: Known::new(func, scalars), found: Vec::new() };
    search.region(func.body, None, Some(1));
    search.found
}

struct Search<'a> {
    func: &'a Function,
    target: &'a Target,
    known: Known<'a>,
    found: Vec<SequentialLoop>,
}

impl Search<'_> {
    fn rounds(&self, inst: InstId) -> Option<u64> {
        let at_most = |count: ValueId| {
            Some(Ranges::at(self.func, inst).interval(self.func, count).1).filter(|&most| most <= SHORT.into())
        };
        let count = |&count: &ValueId| {
            Some(self.known.value(count).map_or_else(|| at_most(count), Const::as_int)?.max(0) as u64)
        };
        let counts = (self.func[inst].op != Op::While).then(|| counts(self.func, inst))?;
        counts.iter().try_fold(1u64, |rounds, each| Some(rounds.saturating_mul(count(each)?)))
    }

    /// `group_size` is that of the fork of groups around the region, if it is directly in one.
    fn region(&mut self, region: RegionId, group_size: Option<u32>, repeats: Option<u64>) {
        let func = self.func;
        for &inst in &func[region].insts {
            let Inst { op, regions, .. } = &func[inst];
            match op {
                Op::If => self.known.arms(inst).iter().for_each(|&arm| self.region(arm, group_size, repeats)),
                Op::Fork(fork) if !self.is_serial(inst) => match (fork.mapping, self.rounds(inst)) {
                    (_, None | Some(0)) => {}
                    (_, Some(iterations)) if iterations > HANDFUL => {}
                    (Mapping::Groups { size }, _) if group_size.is_none() => {
                        self.region(regions[0], Some(size), repeats)
                    }
                    _ => self.region(regions[0], None, repeats),
                },
                Op::For | Op::While if func.holds(inst, Op::is_parallel) && !self.is_serial(inst) => {
                    self.region(regions[0], group_size, repeats);
                }
                _ if op.is_loop() => self.sequential(inst, repeats),
                _ if op.is_pure() => self.known.learn(inst),
                _ => {}
            }
        }
    }

    /// Whether a single invocation runs the instruction, even if it is or holds a fork.
    fn is_serial(&self, inst: InstId) -> bool {
        let mut forks = self
            .func
            .ancestors(inst)
            .filter_map(|outer| if let Op::Fork(fork) = &self.func[outer].op { Some(fork) } else { None });
        forks.next().is_some_and(|fork| !matches!(fork.mapping, Mapping::Groups { .. }) || forks.next().is_some())
    }

    fn sequential(&mut self, inst: InstId, repeats: Option<u64>) {
        let (func, earlier) = (self.func, self.found.len());
        let rounds = self.rounds(inst).zip(repeats).map(|(rounds, repeats)| rounds.saturating_mul(repeats));
        self.region(func.body_of(inst), None, rounds);
        let span = func[inst].origin.span;
        if rounds.is_some_and(|rounds| rounds <= SHORT) || self.found.iter().any(|found| found.span == span) {
            return;
        }
        let allowed = Allowed::all(self.target);
        let obstacle = (!matches!(func[inst].op, Op::Fork(_))).then(|| prove(func, inst, allowed).err()).flatten();
        let (reason, places) = match obstacle {
            Some(obstacle) => (obstacle.message, obstacle.labels.into_iter().skip(1).collect()),
            None if is_settled(func, inst) => ("the schedule leaves it sequential".into(), Vec::new()),
            None => ("it runs inside a loop of few iterations, which was made parallel instead".into(), Vec::new()),
        };
        self.found.insert(earlier, SequentialLoop { span, reason, places, rounds });
    }
}
