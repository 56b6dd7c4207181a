//! Commands that simplify, and know nothing of parallelism.

use super::*;
use crate::passes::scalar::*;
use crate::passes::{loops, memory, numbers};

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
    command("pad-rows", &[], "Pads the rows of arrays, so that wide accesses are aligned.",
        Whole(|func, _| { memory::pad_rows(func); true })),
    command("fuse-multiply-adds", &[], "Fuses float multiplies with the additions that use them.",
        Whole(|func, _| numbers::fuse_multiply_adds(func))),
];

/// Makes a function small before it is copied to its callers.
fn tidy(func: &mut Function) -> bool {
    mem2reg::promote(func) | copies::remove_copies(func)
}
