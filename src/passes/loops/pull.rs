//! Turns a nest that adds into its neighbours, as `out[y + i] += …` and `out[y / 4] += …` do, into one in which each
//! element pulls its own terms. That needs no atomics, and sums floats in the same order on every run.

use crate::analysis::affine::Affine;
use crate::analysis::dependence::conflicts;
use crate::analysis::effects::{Mode, all_accesses, written_by};
use crate::analysis::nests::{outermost_loops, sole_inner_loop};
use crate::analysis::ranges::{Atom, Linear, Ranges};
use crate::analysis::slice::Slice;
use crate::ir::*;
use crate::passes::forks::reshape::is_index;
use crate::passes::forks::updates::{Accumulation, find_accumulations};

/// How many more elements an axis may have than its rounds reach.
const MAX_SLACK: i128 = 256;
const MAX_ACCUMULATIONS: usize = 256;
const MAX_DEPTH: usize = 8;
/// Keeps the arithmetic that solves for an index from wrapping.
const MAX_MAGNITUDE: i128 = 1 << 30;

/// Directly nested counted loops that carry nothing, outermost first.
struct Nest {
    levels: Vec<InstId>,
    indices: Values,
    counts: Values,
}

/// How the index on one axis follows from that of the loop at `level`.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Rule {
    level: usize,
    form: Form,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Form {
    /// `factor * index + rest`. `window` is the level of a loop in `rest` whose length is not constant.
    Times { factor: i32, rest: Affine, window: Option<usize> },
    /// `(index + before) / divisor + after`
    Over { divisor: i32, before: i32, after: i32 },
}

struct Pull {
    array: ValueId,
    /// The axes that have rules. The others have indices that do not change in the nest.
    axes: Vec<usize>,
    groups: FastMap<Vec<Rule>, Vec<Accumulation>>,
}

pub fn pull_updates(func: &mut Function) -> bool {
    within(func, func.body)
}

fn within(func: &mut Function, region: RegionId) -> bool {
    let mut changed = false;
    for inst in outermost_loops(func, region) {
        if let Some(nest) = Nest::of(func, inst) {
            for array in written_by(func, inst) {
                changed |= plan(func, &nest, array).map(|pull| apply(func, &nest, &pull)).is_some();
            }
        }
        changed |= !func[inst].op.is_parallel() && within(func, func.body_of(inst));
    }
    changed
}

impl Nest {
    fn of(func: &Function, inst: InstId) -> Option<Nest> {
        let is_plain = |&level: &InstId| func.is_counted(level) && func[level].results.is_empty();
        let is_simple = |op: &Op| op.is_pure() || matches!(op, Op::Load | Op::Store | Op::If | Op::For | Op::Array(_));
        (is_plain(&inst) && func.walk_insts(&[inst]).all(|inner| is_simple(&func[inner].op))).then_some(())?;
        let levels = std::iter::successors(Some(inst), |&outer| sole_inner_loop(func, outer));
        let is_rectangular = |level: &InstId| is_plain(level) && !func.is_defined_in(func[*level].args[0], inst);
        let levels: Vec<InstId> = levels.take(MAX_DEPTH).take_while(is_rectangular).collect();
        let indices = levels.iter().map(|&level| func[func.body_of(level)].params[0]).collect();
        Some(Nest { counts: levels.iter().map(|&level| func[level].args[0]).collect(), indices, levels })
    }

    /// A region, which nothing holds, that runs one round of the innermost loop.
    fn flatten(&self, b: &mut Builder) -> RegionId {
        b.region(&b.func.types(&self.indices), |b, indices| {
            let mut map = ValueMap::default();
            map.set_all(&self.indices, indices);
            let bodies = self.levels.iter().flat_map(|&level| &b.func[b.func.body_of(level)].insts);
            let insts: Vec<InstId> = bodies.copied().filter(|inst| !self.levels.contains(inst)).collect();
            insts.into_iter().for_each(|inst| _ = b.copy_inst(inst, &mut map));
            Values::new()
        })
    }
}

fn plan(func: &Function, nest: &Nest, array: ValueId) -> Option<Pull> {
    let outer = nest.levels[0];
    let own = || all_accesses(func, &[outer]).filter(|access| access.array == array);
    let is_computed = |&index: &ValueId| func.def_inst(index).is_some() && func.is_defined_in(index, outer);
    own().any(|access| access.mode == Mode::Read && access.indices.iter().any(is_computed)).then_some(())?;
    let found = find_accumulations(func, outer, array, |_, _| true).filter(|all| all.len() <= MAX_ACCUMULATIONS)?;
    let mut terms = Slice::new(func, func.body_of(outer));
    terms.add_writers(array);
    terms.reads_of_written().all(|read| read == array).then_some(())?;

    let first = own().next()?.indices;
    let axes: Vec<usize> = (0..first.len()).filter(|&axis| func.is_defined_in(first[axis], outer)).collect();
    let mut groups = FastMap::<_, Vec<Accumulation>>::default();
    for accumulation in found {
        let mut ranges = Ranges::at(func, accumulation.store);
        let indices = &func[accumulation.store].args[1..=first.len()];
        let rule = |&axis: &usize| rule(func, &mut ranges, nest, indices[axis], func.shape(array)[axis]);
        let rules: Vec<Rule> = axes.iter().map(rule).collect::<Option<_>>()?;
        are_independent(nest, &rules).then_some(())?;
        groups.entry(rules).or_default().push(accumulation);
    }
    let pull = Pull { array, axes, groups };
    let collides =
        |rule: &Rule| conflicts(func, outer, nest.indices[rule.level]).iter().any(|found| found.array == array);
    (pull.has_distinct_parts(func, outer) && pull.groups.first()?.0.iter().any(collides)).then_some(pull)
}

fn rule(func: &Function, ranges: &mut Ranges, nest: &Nest, index: ValueId, length: ValueId) -> Option<Rule> {
    ranges.in_bounds(func, index, length).then_some(())?;
    let (sum, length) = (ranges.sum(func, index), ranges.sum(func, length));
    let counts: Vec<Linear> = nest.counts.iter().map(|&count| ranges.sum(func, count)).collect();
    let is_modest = |ranges: &mut Ranges, sum: &Linear| {
        [sum.clone(), -sum].into_iter().all(|side| ranges.solver.proves(&(side + MAX_MAGNITUDE)))
    };
    if let [(atom, 1)] = sum.terms[..]
        && let Atom::Quotient(dividend, divisor @ ..=1024) = ranges.solver.atom(atom).clone()
        && let Some(Affine { terms, constant: before }) =
            Affine::of(func, ranges, &dividend, nest.levels[0], &nest.indices)
        && let [(moving, 1)] = terms[..]
    {
        let level = nest.indices.iter().position(|&own| own == moving)?;
        let slack = &(counts[level].clone() + MAX_SLACK * i128::from(divisor)) - &length.scaled(divisor);
        let after = i32::try_from(sum.constant).ok().filter(|after| after.abs() <= 1024)?;
        let form = Form::Over { divisor: divisor as i32, before, after };
        return (ranges.solver.proves(&slack) && is_modest(ranges, &counts[level])).then_some(Rule { level, form });
    }
    let affine = Affine::of(func, ranges, &sum, nest.levels[0], &nest.indices)?;
    let levels: Vec<usize> = (0..counts.len()).filter(|&level| affine.factor(nest.indices[level]) != 0).collect();
    let is_long = |&level: &usize| counts[level].as_const().is_none();
    let (level, window) = match levels.iter().copied().filter(is_long).collect::<Vec<_>>()[..] {
        [] => (*levels.iter().max_by_key(|&&level| counts[level].as_const())?, None),
        [level] => (level, None),
        [level, window] => (level, Some(window)),
        _ => return None,
    };
    let factor = Some(affine.factor(nest.indices[level])).filter(|factor| (-1..=16).contains(factor))?;
    let mut slack = &(counts[level].scaled(factor.abs().into()) + MAX_SLACK) - &length;
    if let Some(window) = window {
        (factor == 1 && affine.factor(nest.indices[window]).abs() == 1).then_some(())?;
        slack = &slack + &counts[window];
    }
    let own = ranges.sum(func, nest.indices[level]);
    let is_safe = is_modest(ranges, &sum.plus_scaled((-factor).into(), &own))
        && levels.iter().all(|&level| is_modest(ranges, &counts[level]));
    let form = Form::Times { factor, rest: affine.without(nest.indices[level]), window };
    (is_safe && ranges.solver.proves(&slack)).then_some(Rule { level, form })
}

/// Whether no loop that one rule solves for, or cuts to its window, appears in another.
fn are_independent(nest: &Nest, rules: &[Rule]) -> bool {
    let mentions = |rule: &Rule, level: usize| {
        rule.level == level || matches!(&rule.form, Form::Times { rest, .. } if rest.factor(nest.indices[level]) != 0)
    };
    let mut solved = rules.iter().flat_map(|rule| [Some(rule.level), rule.window()]).flatten();
    !rules.is_empty() && solved.all(|level| rules.iter().filter(|rule| mentions(rule, level)).count() == 1)
}

impl Pull {
    /// The indices of a load or a store on the axes that have no rule.
    fn part(&self, func: &Function, access: InstId) -> Values {
        let axes = (0..func.shape(self.array).len()).filter(|axis| !self.axes.contains(axis));
        axes.map(|axis| func[access].args[1 + axis]).collect()
    }

    fn parts(&self, func: &Function) -> FastSet<Values> {
        self.groups.values().flatten().map(|accumulation| self.part(func, accumulation.store)).collect()
    }

    fn element(&self, part: &[ValueId], position: &[ValueId]) -> Values {
        let mut indices = Values::from(part);
        self.axes.iter().zip(position).for_each(|(&axis, &index)| indices.insert(axis, index));
        indices
    }

    /// Whether the parts exist even if no round does, and no two can be the same.
    fn has_distinct_parts(&self, func: &Function, outer: InstId) -> bool {
        let (parts, mut ranges) = (self.parts(func), Ranges::at(func, outer));
        let lengths = func.shape(self.array).iter().enumerate().filter(|(axis, _)| !self.axes.contains(axis));
        let mut indices = parts.iter().flat_map(|part| part.iter().zip(lengths.clone()));
        indices.all(|(&index, (_, &length))| {
            !func.is_defined_in(index, outer)
                && (func.as_const(index).is_some() || parts.len() == 1)
                && ranges.in_bounds(func, index, length)
        })
    }
}

fn apply(func: &mut Function, nest: &Nest, pull: &Pull) {
    let (outer, array, parts) = (nest.levels[0], pull.array, pull.parts(func));
    func.insert_before(outer, |b| {
        let round = nest.flatten(b);
        let own = |insts: &[InstId]| {
            all_accesses(b.func, insts)
                .filter(|access| access.array == array)
                .map(|access| access.inst)
                .collect::<Vec<_>>()
        };
        let copies: FastMap<InstId, InstId> = own(&[outer]).into_iter().zip(own(&b.func[round].insts)).collect();
        let lengths: Values = pull.axes.iter().map(|&axis| b.func.shape(array)[axis]).collect();
        b.for_nest(&lengths, |b, position| {
            let cell = |part: &Values| {
                let (cell, old) = (
                    b.array("total", Storage::Local, b.func.ty(array), &[]),
                    b.load(array, &pull.element(part, position)),
                );
                b.store(cell, &[], old);
                (part.clone(), cell)
            };
            let cells: FastMap<Values, ValueId> = parts.iter().map(cell).collect();
            let start = b.func[b.region].insts.len();
            for (rules, group) in &pull.groups {
                let mut slice = Slice::new(b.func, round);
                group.iter().for_each(|accumulation| slice.add_inst(copies[&accumulation.store]));
                let slice = slice.finish();
                each_round(b, nest, rules, position, |b, indices| {
                    slice.splice(b, round, indices, &mut ValueMap::default())
                });
            }
            let accesses =
                all_accesses(b.func, &b.func[b.region].insts[start..]).filter(|access| access.array == array);
            for access in accesses.map(|access| access.inst).collect::<Vec<_>>() {
                let stored = b.func[access].args.last().copied().filter(|_| b.func[access].op == Op::Store);
                b.func[access].args = [cells[&pull.part(b.func, access)]].into_iter().chain(stored).collect();
            }
            for (part, &cell) in &cells {
                let total = b.load(cell, &[]);
                b.store(array, &pull.element(part, position), total);
            }
        });
    });
    pull.groups.values().flatten().for_each(|accumulation| func.remove(accumulation.store));
}

/// Runs `body` with the indices of each round that these rules send to a position.
fn each_round(
    b: &mut Builder,
    nest: &Nest,
    rules: &[Rule],
    position: &[ValueId],
    body: impl FnOnce(&mut Builder, &[ValueId]),
) {
    let mut counts = nest.counts.clone();
    for rule in rules {
        counts[rule.level] = b.i32(if let Form::Over { divisor, .. } = rule.form { divisor } else { 1 });
        if let Some(window) = rule.window() {
            counts[window] = b.min(nest.counts[window], nest.counts[rule.level]);
        }
    }
    b.for_nest(&counts, |b, steps| {
        let (mut map, mut exists) = (ValueMap::default(), b.bool(true));
        map.set_all(&nest.indices, steps);
        for (rule, &at) in rules.iter().zip(position) {
            if let Some(window) = rule.window() {
                let first = rule.first_of_window(b, nest, at, counts[window], &map);
                map.set(nest.indices[window], b.add(first, steps[window]));
            }
            let (index, is_exact) = rule.solve(b, at, steps[rule.level], &map);
            let is_inside = is_index(b, index, nest.counts[rule.level]);
            exists = [is_exact, is_inside].into_iter().fold(exists, |all, test| b.and(all, test));
            map.set(nest.indices[rule.level], index);
        }
        b.if_then(exists, |b| body(b, &map.get_all(&nest.indices)));
    });
}

impl Rule {
    fn window(&self) -> Option<usize> {
        if let Form::Times { window, .. } = self.form { window } else { None }
    }

    /// Where a stretch of so many rounds of the window starts that has all those which reach the position.
    fn first_of_window(&self, b: &mut Builder, nest: &Nest, at: ValueId, rounds: ValueId, map: &ValueMap) -> ValueId {
        let Form::Times { rest, window: Some(window), .. } = &self.form else { unreachable!("it has a window") };
        let others = rest.without(nest.indices[*window]).append(b, map);
        let first = if rest.factor(nest.indices[*window]) < 0 {
            b.sub(others, at)
        } else {
            let (reach, last) = (b.sub(at, others), b.binary_const(Binary::Sub, nest.counts[self.level], 1));
            b.sub(reach, last)
        };
        let (first, latest) = (b.binary_const(Binary::Max, first, 0), b.sub(nest.counts[*window], rounds));
        b.min(first, latest)
    }

    /// The index of the loop that gives this position, and whether there is one.
    fn solve(&self, b: &mut Builder, at: ValueId, step: ValueId, map: &ValueMap) -> (ValueId, ValueId) {
        match self.form {
            Form::Times { factor, ref rest, .. } => {
                let (rest, zero) = (rest.append(b, map), b.i32(0));
                let scaled = if factor < 0 { b.sub(rest, at) } else { b.sub(at, rest) };
                if factor <= 1 {
                    return (scaled, b.bool(true));
                }
                let left = b.binary_const(Binary::Rem, scaled, factor);
                (b.binary_const(Binary::Div, scaled, factor), b.eq(left, zero))
            }
            Form::Over { divisor, before, after } => {
                let (quotient, divisor) = (b.binary_const(Binary::Sub, at, after), b.i32(divisor));
                let dividend = b.mul_add(quotient, divisor, step);
                (b.binary_const(Binary::Sub, dividend, before), b.bool(true))
            }
        }
    }
}
