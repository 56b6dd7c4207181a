//! Commands that simplify, and know nothing of parallelism.

use super::*;
use crate::passes::scalar::simplify::Rules;
use crate::passes::scalar::*;
use crate::passes::{loops, memory, numbers};

#[rustfmt::skip]
pub const COMMANDS: &[Entry] = &[
    command("mem2reg", &[], "Makes values of scalar variables, and of small arrays whose indices are constants.",
        Whole(|func, _| mem2reg::promote(func))),
    command("clean-up", &[], "Repeats `mem2reg`, folding, value numbering, light predication and `dce` until they find no more.",
        Whole(|func, _| clean_up(func))),
    command("ccp", &[], "Folds constants, and what the ranges of integers decide, such as checks that must pass.",
        Whole(|func, _| simplify(func, Rules { fold: true, ..Rules::default() }))),
    command("gvn", &[], "Computes once what is repeated: operations, loads and checks.",
        Whole(|func, _| simplify(func, Rules { number: true, ..Rules::default() }))),
    command("simplify-cfg", &[], "Folds decided branches, empty ones, loops of no round, and sequential loops of one.",
        Whole(|func, _| simplify(func, Rules { control: true, ..Rules::default() }))),
    command("phi-elim", &[], "Removes the results of branches and the carried values that are the same on every path.",
        Whole(|func, _| simplify(func, Rules { phis: true, ..Rules::default() }))),
    command("predication", &[], "Makes selects of the branches whose sides can neither fail nor write.",
        Whole(|func, _| simplify(func, Rules { predicate: Some(u32::MAX), ..Rules::default() }))),
    command("lift-dc-math", &[], "Moves arithmetic on the sizes alone to the start of the function, where the host does it once.",
        Whole(|func, _| hoist::lift_size_arithmetic(func))),
    command("gcm", &[], "Moves values out of the loops that they do not depend on, and into the one side of a branch that uses them.",
        Whole(|func, _| hoist::hoist_invariants(func) | hoist::sink_into_branches(func))),
    command("sroa", &[], "Has nothing left to do: tuples and structs are broken up as the program is checked.", Whole(|_, _| false)),
    command("ip-sroa", &[], "Has nothing left to do, likewise, in signatures.", Whole(|_, _| false)),
    command("no-memset", &[], "Drops the filling of each selected array, which must be proved to be written whole before it is read.",
        Each(|op| *op == Op::Fill, loops::fills::remove_needless_fill)),
    command("dce", &[], "Removes what reaches no result and no check.",
        Whole(|func, _| dce::remove_dead_code(func))),
    command("remove-copies", &[], "Lets one array stand for two where a copy joins them.",
        Whole(|func, _| copies::remove_copies(func))),
    command("hoist", &[], "Moves values out of the loops that they do not depend on.",
        Whole(|func, _| hoist::hoist_invariants(func))),
    command("hoist-checks", &[], "Moves checks out of the loops that they do not depend on.",
        Whole(|func, _| hoist_checks::hoist_checks(func))),
    command("version-usual-sizes", &[], "Gives the program a version for sizes from 32 to 2^28, if more checks in its loops then pass.",
        Whole(|func, _| loops::usual_sizes::version_usual_sizes(func))).after_inlining(),
    command("unroll", &[], "Unrolls a loop or a fork of constant length whole.",
        Loop(|func, inst, _| unroll::unroll_loop(func, inst).map(|()| Vec::new()))).across_calls(),
    command("guard-short-loops", &[], "Gives a constant length to a short loop whose range is cut at the borders, with a test in each round.",
        Whole(|func, _| loops::windows::guard_short_loops(func))),
    command("unroll-short", &[], "Unrolls the loops of a few rounds, such as those over a filter's window.",
        Whole(|func, _| unroll::unroll_short_loops(func))),
    command("find-counters", &[], "Makes counted loops of `while` loops that count, one loop of two that count through tiles, and functions of the index of values that rise by a fixed step or only lag behind.",
        Whole(|func, _| loops::inductions::find_counters(func))),
    command("narrow-scopes", &[], "Declares an array within the loop whose every round writes it whole.",
        Whole(|func, _| loops::fills::narrow_scopes(func))),
    command("promote-elements", &[], "Keeps in a value an element that every round of a loop uses.",
        Whole(|func, _| loops::elements::promote_elements(func))),
    command("remove-fills", &[], "Drops the filling of each array that is then written whole.",
        Whole(|func, _| loops::fills::remove_fills(func))),
    command("pad-rows", &[], "Pads the rows of arrays, so that wide accesses are aligned.",
        Whole(|func, _| { memory::pad_rows(func); true })).after_inlining(),
    command("fuse-multiply-adds", &[], "Fuses float multiplies with the additions that use them.",
        Whole(|func, _| numbers::fuse_multiply_adds(func))),
];

fn simplify(func: &mut Function, rules: Rules) -> bool {
    simplify::simplify(func, rules).any
}
