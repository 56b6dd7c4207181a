//! Every command: its name, its parameters, what it does, and the pass that does it.

use super::Argument;
use crate::analysis::nests::as_fork;
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::passes::forks::forkify::{Allowed, forkify};
use crate::passes::forks::split_reduce::Sharing;
use crate::passes::forks::*;
use crate::passes::scalar::*;
use crate::passes::shapes::stencil::StripShape;
use crate::passes::{Outcome, fusion, loops, memory, numbers, refusal, shapes};
use crate::target::Target;

pub struct Entry {
    pub name: &'static str,
    pub params: &'static [Param],
    pub summary: &'static str,
    pub action: Action,
}

/// A name, and for a number its least and greatest values.
pub enum Param {
    Int(&'static str, i32, i32),
    Bool(&'static str),
}

#[derive(Clone, Copy)]
pub enum Action {
    Module(fn(&mut Module) -> Outcome<bool>),
    /// On each function that holds any of the selection.
    Function(fn(&mut Function, &Call) -> bool),
    /// On each selected loop and all in it, inner ones first. It passes over those to which it does not apply.
    EveryLoop(fn(&mut Function, InstId, &Call) -> bool),
    /// On each outermost selected loop. It gives the loops that it made.
    Loop(fn(&mut Function, InstId, &Call) -> Outcome<Vec<InstId>>),
    /// On the outermost selected loops together.
    Loops(fn(&mut Function, &[InstId], &Call) -> Outcome<Vec<InstId>>),
}

pub struct Call<'a> {
    pub arguments: &'a [Argument],
    pub target: &'a Target,
}

impl Call<'_> {
    pub fn int(&self, place: usize) -> i32 {
        if let Argument::Int(value) = self.arguments[place] {
            value
        } else {
            unreachable!("the arguments were checked")
        }
    }

    pub fn bool(&self, place: usize) -> bool {
        self.arguments[place] == Argument::Bool(true)
    }

    fn everything(&self) -> Allowed<'_> {
        Allowed { scans: true, updates: Some(self.target), trusted: &[] }
    }
}

impl Entry {
    pub fn check_arguments(&self, arguments: &[Argument]) -> Outcome {
        let fits = |(param, argument): (&Param, &Argument)| match (param, argument) {
            (Param::Int(_, least, most), Argument::Int(value)) => (least..=most).contains(&value),
            (param, argument) => matches!((param, argument), (Param::Bool(_), Argument::Bool(_))),
        };
        if self.params.len() == arguments.len() && self.params.iter().zip(arguments).all(fits) {
            return Ok(());
        }
        let describe = |param: &Param| match param {
            Param::Int(name, least, most) => format!("`{name}` from {least} to {most}"),
            Param::Bool(name) => format!("`{name}`, true or false"),
        };
        let wanted: Vec<String> = self.params.iter().map(describe).collect();
        let wanted = if wanted.is_empty() { "no arguments".into() } else { wanted.join("; ") };
        Err(Diagnostic::error(format!("`{}` takes {wanted}", self.name)))
    }
}

pub fn find(name: &str) -> Outcome<&'static Entry> {
    COMMANDS.iter().find(|entry| entry.name == name).ok_or_else(|| {
        Diagnostic::error(format!("there is no command `{name}`"))
            .suggest(name, COMMANDS.iter().map(|entry| entry.name))
    })
}

const fn command(name: &'static str, params: &'static [Param], summary: &'static str, action: Action) -> Entry {
    Entry { name, params, summary, action }
}

const MANY: i32 = i32::MAX;

use Action::{EveryLoop, Function as Whole, Loop};
use Param::{Bool, Int};

#[rustfmt::skip]
pub const COMMANDS: &[Entry] = &[
    command("inline", &[], "Puts the body of each function in the place of each call to it.",
        Action::Module(|module| inline::inline_all(module, |func| _ = tidy(func)).map(|()| true))),
    command("mem2reg", &[], "Makes values of scalar variables, and of small arrays whose indices are constants.",
        Whole(|func, _| mem2reg::promote(func))),
    command("clean-up", &[], "Repeats `mem2reg`, folding, value numbering, light predication and `dce` until they find no more.",
        Whole(|func, _| clean_up(func))),
    command("dce", &[], "Removes what reaches no result and no check.",
        Whole(|func, _| dce::remove_dead_code(func))),
    command("remove-copies", &[], "Lets one array stand for two where a copy joins them.",
        Whole(|func, _| copies::remove_copies(func))),
    command("hoist", &[], "Moves values out of the loops that they do not depend on.",
        Whole(|func, _| hoist::hoist_invariants(func))),
    command("hoist-checks", &[], "Moves checks out of the loops that they do not depend on.",
        Whole(|func, _| hoist_checks::hoist_checks(func))),
    command("unroll", &[], "Unrolls a loop or a fork of constant length whole.",
        Loop(|func, inst, _| unroll::unroll_loop(func, inst).map(|()| Vec::new()))),
    command("unroll-short", &[], "Unrolls the loops of a few rounds, such as those over a filter's window.",
        Whole(|func, _| unroll::unroll_short_loops(func))),
    command("find-counters", &[], "Makes counted loops of `while` loops that count, and functions of the index of values that rise by a fixed step.",
        Whole(|func, _| loops::inductions::find_counters(func))),
    command("narrow-scopes", &[], "Declares an array within the loop whose every round writes it whole.",
        Whole(|func, _| loops::fills::narrow_scopes(func))),
    command("promote-elements", &[], "Keeps in a value an element that every round of a loop uses.",
        Whole(|func, _| loops::elements::promote_elements(func))),
    command("remove-fills", &[], "Drops the filling of each array that is then written whole.",
        Whole(|func, _| loops::fills::remove_fills(func))),
    command("expand-copies", &[], "Makes forks of fills, and of the copies that cannot share a buffer.",
        Whole(|func, _| expand_copies::expand_copies(func))),
    command("pad-rows", &[], "Pads the rows of arrays, so that wide accesses are aligned.",
        Whole(|func, _| { memory::pad_rows(func); true })),
    command("fuse-multiply-adds", &[], "Fuses float multiplies with the additions that use them.",
        Whole(|func, _| numbers::fuse_multiply_adds(func))),
    command("forkify", &[], "Makes forks of the counted loops whose rounds are proved independent, but for reductions.",
        EveryLoop(|func, inst, _| func[inst].op == Op::For && forkify(func, inst, Allowed::default()).is_ok())),
    command("forkify-shared", &[], "Makes a fork of a loop that has running totals, or accumulates into elements that rounds share.",
        Loop(|func, inst, call| forkify(func, inst, call.everything()).map(|()| vec![inst]))),
    command("order-scatter", &[], "Makes a fork of a loop whose stores may collide, after a loop that finds the last store to each element.",
        Loop(|func, inst, call| scatter::order_scatter(func, inst, call.everything()))),
    command("carry-stores", &[], "Carries as a value what one round stores and the next loads.",
        Loop(|func, inst, _| loops::carry::carry_stores(func, inst).map(|()| vec![inst]))),
    command("split-picks", &[], "Finds with a second loop the round whose values a loop keeps, such as the place of a maximum.",
        Loop(|func, inst, _| loops::picks::split_picks(func, inst).map(|search| vec![inst, search]))),
    command("split-search", &[], "Finds with a first loop where a loop ends early, and makes that a counted loop.",
        Loop(|func, inst, _| loops::searches::split_search(func, inst).map(Vec::from))),
    command("loop-fission", &[], "Moves one independent part of a loop to a loop of its own.",
        Loop(|func, inst, _| loops::fission::split_off_part(func, inst).map(|front| vec![front, inst]))),
    command("interchange", &[], "Moves a fork out of the sequential loop around it.",
        Loop(|func, inst, _| loops::interchange::interchange(func, inst).map(Vec::from))),
    command("fork-coalesce", &[], "Makes one fork of directly nested ones.",
        EveryLoop(|func, inst, _| coalesce::coalesce(func, inst))),
    command("store-terms", &[], "Makes a fork store its terms, for a second one to reduce.",
        Loop(|func, inst, _| fission::split_off_reduce(func, inst).map(|bottom| vec![inst, bottom]))),
    command("split-reduce", &[Int("wanted", 1, MANY), Int("least", 1, MANY), Bool("interleaved")],
        "Cuts the reduction inside a fork into shares of at least `least` terms, to give about `wanted` iterations.",
        Loop(|func, inst, call| {
            let sharing = Sharing { wanted: call.int(0), least_terms: call.int(1), is_interleaved: call.bool(2) };
            split_reduce::split_reduce(func, inst, sharing).map(|first| vec![first, inst])
        })),
    command("split-scan", &[Int("size", 1, 1024)], "Cuts a scan into runs for groups of this size.",
        Loop(|func, inst, call| {
            let size = group_size(func, inst, call.int(0), call)?;
            split_scan::split_into_runs(func, inst, size).map(|first| vec![first, inst])
        })),
    command("scan-separately", &[], "Makes a scan store its terms, for a second fork to scan.",
        Loop(|func, inst, _| split_scan::scan_separately(func, inst).map(|[terms, scan]| vec![terms, scan, inst]))),
    command("version-by-size", &[Int("outer", 1, MANY), Int("inner", 0, MANY)],
        "Gives a fork a copy for when it has fewer than `outer` iterations and a loop in it has at least `inner`.",
        Loop(|func, inst, call| version::version_by_size(func, inst, call.int(0), call.int(1)).map(|copy| vec![copy, inst]))),
    command("privatize", &[], "Gives each group its own copy, in shared memory, of the small arrays that a fork only updates or looks up.",
        Loop(|func, inst, call| privatize::privatize(func, inst, call.target).map(Vec::from_iter))),
    command("complete-domains", &[], "Extends a fork that writes all but the borders of a freshly filled or copied array to the whole of it.",
        Whole(|func, _| fusion::complete::complete_domains(func))),
    command("rename-arrays", &[], "Gives each version of an array that is overwritten whole a variable of its own.",
        Whole(|func, _| fusion::rename::rename_arrays(func))),
    command("factor-filters", &[], "Splits a constant integer filter that is a column times a row into a stage for each.",
        Whole(|func, _| fusion::factor::factor_filters(func))),
    command("fork-fuse", &[], "Makes one fork of several whose iterations pair up.",
        Action::Loops(|func, forks, _| {
            forks.windows(2).try_for_each(|pair| fusion::merge::merge(func, pair[0], pair[1]))?;
            Ok(forks.last().copied().into_iter().collect())
        })),
    command("inline-stage", &[], "Computes each element of a fork's arrays where it is loaded.",
        Loop(|func, inst, _| fusion::inline_stage::inline_stage(func, inst).map(|()| Vec::new()))),
    command("recompute", &[], "Runs the first selected fork a second time for the other selected loops.",
        Action::Loops(|func, loops, _| {
            loops.split_first().into_iter().map(|(&fork, consumers)| fusion::recompute::recompute_for(func, fork, consumers)).collect()
        })),
    command("unroll-by", &[Int("factor", 2, 64)], "Unrolls a counted loop by a factor, so that the forks of several rounds can be fused.",
        Loop(|func, inst, call| fusion::time_steps::unroll_by(func, inst, call.int(0)).map(|unrolled| vec![unrolled]))),
    command("fuse-strips", &[Int("columns", 1, 4), Bool("keep")],
        "Makes one kernel of stencil stages, in which lanes of so many columns slide down the rows, and may `keep` their neighbours' values.",
        Action::Loops(|func, forks, call| {
            let shape = StripShape { columns: 1 << call.int(0).ilog2(), keeps_neighbours: call.bool(1) };
            shapes::stencil::fuse_stencils(func, forks, Some(shape), call.target).map(Vec::from_iter)
        })),
    command("fuse-tiles", &[], "Makes one fork of stencil stages, in which each group runs them on a tile in shared memory.",
        Action::Loops(|func, forks, call| shapes::stencil::fuse_stencils(func, forks, None, call.target).map(Vec::from_iter))),
    command("vectorize", &[Int("rows", 1, 16), Int("columns", 1, 16)], "Gives each iteration of a fork a block of adjacent ones, for wide accesses.",
        Loop(|func, inst, call| shapes::vectorize::vectorize(func, inst, call.int(0), call.int(1)).map(|()| vec![inst]))),
    command("keep-rows", &[Int("least", 1, MANY), Int("size", 1, 1024), Int("blocks", 1, 16)],
        "Gives a fork a version for rows of at least `least` elements that a group of this size holds in registers, so many blocks of four each.",
        Loop(|func, inst, call| {
            group_size(func, inst, call.int(1), call)?;
            shapes::rows::keep_rows(func, inst, [0, 1, 2].map(|place| call.int(place)), call.target).map(|()| vec![inst])
        })),
    command("tile-contraction", &[Int("side", 4, 8), Int("tiles", 1, MANY)],
        "Gives a fork like a matrix product a version, for at least so many tiles, in which an invocation has `side * side` results.",
        Loop(|func, inst, call| shapes::contraction::tile_contraction(func, inst, call.int(0), call.int(1), call.target).map(|()| vec![inst]))),
    command("map-invocations", &[Int("width", 1, 1024), Int("height", 1, 1024)],
        "Makes a fork's iterations invocations, in groups that span `width` of its last dimension and `height` of the others.",
        Loop(|func, inst, call| {
            let [width, height] = [0, 1].map(|place| call.int(place) as u32);
            if !group_size(func, inst, call.int(0) * call.int(1), call)?.is_power_of_two() {
                return Err(refusal(func, inst, "a group's width and height must be powers of two"));
            }
            set_mapping(func, inst, Mapping::Invocations { width, height })
        })),
    command("map-groups", &[Int("size", 1, 1024)], "Makes a fork's iterations groups, whose invocations share the forks inside it.",
        Loop(|func, inst, call| set_mapping(func, inst, Mapping::Groups { size: group_size(func, inst, call.int(0), call)? }))),
];

/// Makes a function small before it is copied to its callers.
fn tidy(func: &mut Function) -> bool {
    mem2reg::promote(func) | copies::remove_copies(func)
}

fn group_size(func: &Function, inst: InstId, size: i32, call: &Call) -> Outcome<u32> {
    let most = call.target.capabilities.max_group_size;
    let refused = || refusal(func, inst, &format!("a group of {size} is more than the {most} that the device allows"));
    Some(size as u32).filter(|&size| size <= most).ok_or_else(refused)
}

fn set_mapping(func: &mut Function, inst: InstId, mapping: Mapping) -> Outcome<Vec<InstId>> {
    let fork = as_fork(func, inst).ok_or_else(|| refusal(func, inst, "it is a sequential loop, not a fork"))?;
    func[inst].op = Op::Fork(Fork { mapping, ..fork.clone() });
    Ok(vec![inst])
}
