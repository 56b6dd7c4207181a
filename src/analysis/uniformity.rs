//! Among which invocations of a kernel each value is the same.
//!
//! A value is compared only among the invocations that compute it, in the same round of the loops around it. So the
//! counter of a loop is uniform inside it, and varies after it if invocations leave in different rounds.

use crate::analysis::effects::written_by;
use crate::ir::*;
use crate::passes::memory::is_cut_loop;

/// The widest set of invocations that agree on something.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Varying,
    Subgroup,
    Group,
    Dispatch,
}

/// The parts of an invocation's number on which something depends. They are kept apart because a subgroup's reduction
/// of what depends on the lane alone is the same in the whole group.
type Sources = u8;
const GROUP: Sources = 1;
const SUBGROUP: Sources = 2;
const LANE: Sources = 4;

pub struct Uniformity {
    values: SideTable<ValueId, Sources>,
    /// What decides whether a region runs, and how often.
    flows: SideTable<RegionId, Sources>,
}

impl Uniformity {
    pub fn of(func: &Function, kernel: InstId) -> Uniformity {
        let Op::Kernel(Kernel { group_size, subgroup_size, .. }) = func[kernel].op else { panic!("it is no kernel") };
        let body = func.body_of(kernel);
        let mut analysis = Analysis {
            func,
            invocation: func[body].params[1],
            subgroup_size,
            everything: match group_size {
                1 => GROUP,
                _ if subgroup_size == Some(group_size) => GROUP | LANE,
                _ => GROUP | SUBGROUP | LANE,
            },
            written: written_by(func, kernel),
            can_fail: func.holds(kernel, |op| matches!(op, Op::Report(check) if !is_cut_loop(check))),
            found: Uniformity { values: SideTable::default(), flows: SideTable::default() },
            is_stale: true,
        };
        analysis.found.values[func[body].params[0]] = GROUP;
        analysis.found.values[analysis.invocation] = analysis.everything & !GROUP;
        while std::mem::take(&mut analysis.is_stale) {
            analysis.region(body, 0);
        }
        analysis.found
    }

    pub fn scope(&self, value: ValueId) -> Scope {
        scope(self.values[value])
    }

    /// The invocations that run a region together or not at all.
    pub fn flow(&self, region: RegionId) -> Scope {
        scope(self.flows[region])
    }
}

fn scope(sources: Sources) -> Scope {
    match sources {
        0 => Scope::Dispatch,
        GROUP => Scope::Group,
        _ if sources & LANE == 0 => Scope::Subgroup,
        _ => Scope::Varying,
    }
}

struct Analysis<'f> {
    func: &'f Function,
    invocation: ValueId,
    subgroup_size: Option<u32>,
    everything: Sources,
    written: FastSet<ValueId>,
    can_fail: bool,
    found: Uniformity,
    /// Whether a loop turned out to vary more than was assumed on entering it.
    is_stale: bool,
}

impl Analysis<'_> {
    fn joined(&self, values: &[ValueId]) -> Sources {
        values.iter().fold(0, |sources, &value| sources | self.found.values[value])
    }

    fn region(&mut self, region: RegionId, flow: Sources) {
        let func = self.func;
        self.found.flows[region] |= flow;
        let flow = self.found.flows[region];
        for &id in &func[region].insts {
            let inst = &func[id];
            match inst.op {
                Op::If => {
                    let test = self.joined(&inst.args);
                    inst.regions.iter().for_each(|&arm| self.region(arm, flow | test));
                    for (place, &result) in inst.results.iter().enumerate() {
                        let [x, y] = [0, 1].map(|arm| func[inst.regions[arm]].yields[place]);
                        self.found.values[result] = self.joined(&[x, y]) | if x == y { 0 } else { test };
                    }
                }
                Op::For | Op::While => self.repetition(id, flow),
                _ => {
                    let sources = self.operation(inst);
                    inst.results.iter().for_each(|&result| self.found.values[result] = sources);
                }
            }
        }
    }

    fn repetition(&mut self, inst: InstId, flow: Sources) {
        let (func, body) = (self.func, self.func.body_of(inst));
        let carried = func.all_carried(inst);
        let count = self.joined(&func[inst].args[..func[inst].args.len() - carried.len()]);
        for each in &carried {
            self.found.values[each.param] |= self.found.values[each.initial];
        }
        self.region(body, flow | count);
        let exit = count | self.found.values[func[body].yields[0]];
        self.is_stale |= exit & !self.found.flows[body] != 0;
        self.found.flows[body] |= exit;
        for each in carried {
            let sources = self.joined(&[each.param, each.next]);
            self.is_stale |= sources != self.found.values[each.param];
            self.found.values[each.param] = sources;
            self.found.values[each.result] = sources | exit;
        }
    }

    fn operation(&self, inst @ Inst { op, args, .. }: &Inst) -> Sources {
        let operands = self.joined(args);
        match op {
            Op::Array(ArrayDecl { storage: Storage::Local, .. }) => self.everything,
            Op::Array(ArrayDecl { storage: Storage::Shared, .. }) => GROUP,
            // No store races with a load, so the invocations of a group see the same element.
            Op::Load | Op::Read if self.written.contains(&args[0]) => operands | GROUP,
            Op::Atomic(_) if self.func.is_atomic_load(inst) => operands | GROUP,
            Op::Atomic(_) | Op::CompareExchange => self.everything,
            Op::Failed if self.can_fail => self.everything,
            Op::SubgroupReduce(_) => operands & !LANE,
            Op::SubgroupScan(_) => operands | LANE,
            Op::Shuffle => operands & !LANE | self.found.values[args[1]],
            _ => operands & !self.ignored_part(op, args).unwrap_or(0),
        }
    }

    /// The part of the invocation's number that a quotient or a remainder of it loses.
    fn ignored_part(&self, op: &Op, args: &[ValueId]) -> Option<Sources> {
        let (size, &[x, by]) = (i128::from(self.subgroup_size?), args) else { return None };
        let by = self.func.as_int(by).filter(|_| x == self.invocation)?;
        match op {
            Op::Binary(Binary::Div) | Op::Compare(Compare::Lt) if by != 0 && by % size == 0 => Some(LANE),
            Op::Binary(Binary::Shr) | Op::Native(Native::Shr) if 1 << (by & 31) >= size => Some(LANE),
            Op::Binary(Binary::Rem) if by > 0 && size % by == 0 => Some(SUBGROUP),
            Op::Binary(Binary::And) if (0..size).contains(&by) => Some(SUBGROUP),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_have_the_widest_scope_that_holds() {
        let text = "entry fn k[sizes[1]] (%0: i32) {
            kernel[\"k\", group[128], subgroup[32]] %0 (%1: i32, %2: i32) {
                %3: i32 = add %0, 1
                %4: i32 = add %1, %3
                %5: i32 = div %2, 32
                %6: i32 = rem %2, 32
                %7: i32 = subgroup_reduce[add] %6
                %8: i32 = subgroup_reduce[add] %2
                %9: i32 = while 0 (%10: i32) {
                    %11: i32 = add %10, 1
                    %12: bool = lt %11, %2
                    yield %12, %11
                }
                %13: i32 = shuffle %9, 0
            }
        }";
        let module = parse(text).unwrap();
        let func = &module.functions[module.entry];
        let kernel = func[func.body].insts[0];
        let uniformity = Uniformity::of(func, kernel);
        let scopes: Vec<Scope> =
            func.walk(func.body_of(kernel)).map(|inst| uniformity.scope(func[inst].results[0])).collect();
        use Scope::*;
        assert_eq!(
            scopes,
            [Dispatch, Group, Subgroup, Varying, Dispatch, Subgroup, Varying, Dispatch, Varying, Subgroup]
        );
    }
}
