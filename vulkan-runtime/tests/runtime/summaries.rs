//! Tracing a call without a device.

use tine_vulkan::plan::Operator::*;
use tine_vulkan::plan::{Expr, Plan, Step};
use tine_vulkan::{KernelUse, Result, Scalar, Summary};

use crate::assert_fails;
use crate::plans::*;

tests![
    counts_dispatches_and_reuses_memory,
    follows_a_loop_on_device_data_once,
    follows_the_working_branch,
    gives_up_memory_that_fits_nothing,
    fails_as_the_call_would,
    refuses_steps_that_break_the_rules
];

/// For an array of 4,000 bytes.
fn summarize(plan: &Plan, k: u32) -> Result<Summary> {
    plan.summarize(&plan.signature.bind_partial(&[("n", 10.into()), ("m", 100.into()), ("k", k.into())])?)
}

fn counts_dispatches_and_reuses_memory() {
    let kernels = vec![KernelUse { kernel: 0, dispatches: 100_000, groups: 16, bytes: 100_000 * 2 * 4000 }];
    let expected = Summary { dispatches: 100_000, kernels, peak_bytes: 3 * 4000, copied_bytes: 0, fetches: false };
    assert_eq!(summarize(&add_by_rounds(), 100_000).unwrap(), expected);
}

fn follows_a_loop_on_device_data_once() {
    let summary = summarize(&add_until(), 50).unwrap();
    assert_eq!((summary.dispatches, summary.fetches), (1, true));
}

fn follows_the_working_branch() {
    let mut plan = add();
    let fetch = Step::Fetch { var: COUNTER, buffer: X, scalar: Scalar::U32 };
    let fail = Step::Fail { failure: 0, values: Vec::new() };
    let work = plan.steps.into_iter().chain([Step::Set { var: COUNTER, value: int(1) }]).collect();
    let branch = Step::If { test: Expr::Var(COUNTER), then: vec![fail], otherwise: work };
    plan.steps = vec![Step::Loop { body: vec![fetch, branch], again: Expr::Var(COUNTER) }];
    assert_eq!(summarize(&plan, 0).unwrap().dispatches, 1);
}

fn gives_up_memory_that_fits_nothing() {
    let mut plan = add();
    let counter = || Expr::Var(COUNTER);
    let grow = Step::Set { var: COUNTER, value: op(counter(), Add, int(1)) };
    let body = vec![grow, allocate(TEMP, op(counter(), Mul, int(1 << 16)))];
    plan.steps.push(Step::Loop { body, again: op(counter(), Lt, K) });
    // The allocations add up to 122 GiB, and the largest is 250 MiB.
    assert!(summarize(&plan, 1000).unwrap().peak_bytes < 2 << 30);
}

fn fails_as_the_call_would() {
    let mut plan = add();
    let fail = Step::Fail { failure: 0, values: vec![K, N] };
    plan.steps.push(Step::If { test: op(K, Lt, N), then: Vec::new(), otherwise: vec![fail] });
    assert!(summarize(&plan, 9).is_ok());
    assert_fails(summarize(&plan, 10), "f.tn:3:9: index 10 is out of bounds for length 10");
}

fn refuses_steps_that_break_the_rules() {
    let copy = |to, from, at| Step::Copy { to, to_offset: int(at), from, from_offset: int(0), bytes: int(16) };
    let cases = [
        (dispatch(0, &[OUT, X], N, K), "writes to an argument"),
        (dispatch(0, &[TEMP, OUT], N, K), "buffer 2 names no memory"),
        (dispatch(0, &[X, OUT], int(1 << 40), K), "the grid of the kernel `add` is too large"),
        (copy(OUT, X, 3990), "do not fit"),
        (copy(OUT, OUT, 8), "overlaps"),
        (allocate(OUT, int(1)), "do not fit"),
    ];
    for (step, expected) in cases {
        let mut plan = add();
        plan.steps.push(step);
        assert_fails(summarize(&plan, 1), expected);
    }
}
