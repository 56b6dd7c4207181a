//! Atomic updates, by every operator on every type.

use tine::ir::{Binary, Op, Scalar};
use tine::passes::memory::can_update_atomically;

use crate::Bench;
use crate::case::{Case, lines};

listed!(updates_of_buffers_are_atomic, updates_of_shared_arrays_are_atomic, native_atomics_need_no_loop);

fn operators(ty: Scalar) -> &'static [Binary] {
    use Binary::*;
    match ty {
        Scalar::Bool => &[And, Or, Xor],
        _ if ty.is_float() => &[Add, Mul, Min, Max],
        _ => &[Add, Mul, Min, Max, And, Or, Xor],
    }
}

/// For each operator, 32 invocations update the 7 elements of an array, which lies in a buffer or is shared.
fn program(ty: Scalar, operators: &[Binary], is_shared: bool) -> String {
    let each = |line: &dyn Fn(usize) -> String| lines(operators.len(), line);
    let bins = |k| if is_shared { format!("%bins{k}") } else { format!("%out, {k}") };
    let shared = each(&|k| format!(r#"%bins{k}: {ty} = shared["bins"] 7"#));
    let start = each(&|k| format!("store {}, %t, %v", bins(k)));
    let update = each(&|k| format!("update[{}] {}, %bin, %v", Op::Binary(operators[k]).name(), bins(k)));
    let finish = each(&|k| format!("%r{k}: {ty} = load {}, %t; store %out, {k}, %t, %r{k}", bins(k)));
    format!(
        r#"fn f {{
          %a: {ty} = input[0, "a"] 32
          %out: {ty} = output[1, "out"] {}, 7
          kernel["k", group[32]] 1 (%g: i32, %t: i32) {{
            {shared}
            %v: {ty} = load %a, %t
            %bin: i32 = rem %t, 7
            %owns: bool = lt %t, 7
            if %owns {{ {start} }} else {{}}
            barrier
            {update}
            barrier
            if %owns {{ {finish} }} else {{}}
          }}
        }}"#,
        operators.len()
    )
}

fn check_all(bench: &Bench, is_shared: bool) {
    for (ty, target) in Scalar::ALL.into_iter().flat_map(|ty| bench.targets.iter().map(move |target| (ty, target))) {
        let mut operators = operators(ty).to_vec();
        operators.retain(|&op| can_update_atomically(op, ty, is_shared, target));
        assert!(ty.bytes() == 8 || operators.len() >= 3);
        let case = Case::new(&program(ty, &operators, is_shared), &[]);
        case.check_for(bench, target, &Ok(case.interpret_plainly().unwrap()));
    }
}

fn updates_of_buffers_are_atomic(bench: &Bench) {
    check_all(bench, false);
}

fn updates_of_shared_arrays_are_atomic(bench: &Bench) {
    check_all(bench, true);
}

fn native_atomics_need_no_loop(_: &Bench) {
    let exchanges = |ty, op| Case::new(&program(ty, &[op], false), &[]).accesses().contains("compare_exchange");
    assert!(!exchanges(Scalar::I32, Binary::Min) && !exchanges(Scalar::F32, Binary::Add));
    assert!(!exchanges(Scalar::U64, Binary::Max) && !exchanges(Scalar::U8, Binary::Or));
    assert!(exchanges(Scalar::F32, Binary::Max) && exchanges(Scalar::U8, Binary::Add));
}
