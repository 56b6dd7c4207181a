//! The host's steps, the interface of kernels, and their failures.

use tine::ir::{Op, Scalar};
use tine::target::Target;
use tine_spirv::Op as Spv;
use tine_vulkan::plan::{Access, Feature, Plan, Step};

use crate::case::{Case, lines};
use crate::{Bench, nvidia};

listed!(
    the_host_wraps_as_the_ir_does,
    scalars_of_every_type_reach_kernels,
    a_loop_swaps_buffers,
    the_device_steers_a_loop,
    arrays_past_the_bindings_are_packed,
    small_tables_are_uniform_buffers,
    grids_fold,
    subgroups_are_in_order,
    shared_arrays_count_their_padding,
    failures_come_back_with_values,
    a_cut_loop_is_an_error,
    a_cut_loop_stays_inside_arrays,
    checks_spend_no_rounds,
    loops_that_arithmetic_adds_are_probed,
    missing_types_are_named,
    signed_remainders_are_never_emitted
);

fn count_steps(plan: &Plan, wanted: impl Fn(&Step) -> bool) -> usize {
    let mut count = 0;
    Step::walk(&plan.steps, &mut |step| count += usize::from(wanted(step)));
    count
}

/// A program of two scalars, `%p` and `%q`, that stores `%r0` and the following.
fn on_scalars(ty: Scalar, count: usize, host: &str, kernel: &str) -> String {
    let stores = lines(count, |k| format!("store %out, {k}, %r{k}"));
    format!(
        r#"fn f (%p: {ty}, %q: {ty}) {{
          %out: {ty} = output[0, "out"] {count}
          {host}
          kernel["k", group[1]] 1 (%g: i32, %t: i32) {{ {kernel}; {stores} }}
        }}"#
    )
}

fn the_host_wraps_as_the_ir_does(bench: &Bench) {
    let binary = "add sub mul div rem min max and or xor shl shr saturating_add saturating_sub".split(' ');
    let unary = "neg not abs count_ones leading_zeros trailing_zeros reverse_bits".split(' ');
    let operations: Vec<_> =
        binary.map(|op| format!("{op} %p, %q")).chain(unary.map(|op| format!("{op} %p"))).collect();
    for ty in Scalar::ALL.into_iter().filter(|ty| ty.is_int()) {
        let text = on_scalars(ty, 21, &lines(21, |k| format!("%r{k}: {ty} = {}", operations[k])), "");
        let (least, greatest) = ty.int_range();
        for operands in [[least, -1], [greatest, greatest], [-100, 0], [24, 7]] {
            Case::new(&text, &operands).check(bench).unwrap();
        }
    }
}

fn scalars_of_every_type_reach_kernels(bench: &Bench) {
    for ty in Scalar::ALL {
        // More words than the push constants hold.
        let host = lines(40, |k| format!("%r{k}: {ty} = select {}, %p, %q", k % 3 == 0));
        let case = Case::new(&on_scalars(ty, 40, &host, ""), &[-3, 1 << 40 | 6]);
        case.check(bench).unwrap();
        let plan = case.plan(&Target::portable()).unwrap();
        assert_eq!(count_steps(&plan, |step| matches!(step, Step::Upload { .. })), 1);
    }
}

/// `%to[i]` becomes `%from[n - 1 - i] + addend`.
fn reversing(from: &str, to: &str, addend: &str) -> String {
    format!(
        r#"kernel["k", group[1]] %n (%i{to}: i32, %t{to}: i32) {{
          %j{to}: i32 = sub %last, %i{to}; %v{to}: i32 = load %{from}, %j{to}
          %w{to}: i32 = add %v{to}, {addend}; store %{to}, %i{to}, %w{to}
        }}"#
    )
}

fn a_loop_swaps_buffers(bench: &Bench) {
    let text = format!(
        r#"fn f[sizes[2]] (%n: i32, %rounds: i32) {{
          %a: i32 = input[0, "a"] %n
          %out: i32 = output[1, "out"] %n
          %state: i32 = local["state"] %n
          %last: i32 = sub %n, 1
          copy %state, %a
          %x: i32, %y: i32 = for %rounds, 1, 2 (%round: i32, %p: i32, %q: i32) {{
            %next: i32 = local["next"] %n
            {}
            copy %state, %next
            %again: bool = lt %round, 4
            yield %again, %q, %p
          }}
          {}
        }}"#,
        reversing("state", "next", "%p"),
        reversing("state", "out", "%y")
    );
    for rounds in [0, 1, 4, 9] {
        Case::new(&text, &[5, rounds]).check(bench).unwrap();
    }
    let plan = Case::new(&text, &[5, 1]).plan(&nvidia()).unwrap();
    assert_eq!(plan.kernels.len(), 1);
    assert_eq!(count_steps(&plan, |step| matches!(step, Step::Allocate { .. })), 2);
    assert_eq!(count_steps(&plan, |step| matches!(step, Step::Release { .. })), 2);
    assert_eq!(count_steps(&plan, |step| matches!(step, Step::Copy { .. })), 0);
}

fn the_device_steers_a_loop(bench: &Bench) {
    let text = r#"fn f (%start: i32) {
      %out: i32 = output[0, "out"]
      %end: i32 = while %start (%x: i32) {
        kernel["k", group[1]] 1 (%g: i32, %t: i32) { %next: i32 = mul %x, -3; store %out, %next }
        %fetched: i32 = fetch %out
        %again: bool = lt -1000, %fetched
        yield %again, %fetched
      }
    }"#;
    assert_eq!(Case::new(text, &[1]).check(bench).unwrap()[0].to_scalar(), Some(-2187));
}

fn arrays_past_the_bindings_are_packed(bench: &Bench) {
    let ty = |k: usize| [Scalar::U8, Scalar::F32, Scalar::I16][k % 3];
    let text = format!(
        r#"fn f[sizes[1]] (%n: i32) {{ {}; {}; kernel["k", group[1]] %n (%i: i32, %t: i32) {{ {} }} }}"#,
        lines(6, |k| format!(r#"%in{k}: {} = input[{k}, "in{k}"] %n"#, ty(k))),
        lines(6, |k| format!(r#"%out{k}: {} = output[{}, "out"] %n"#, ty(k), 6 + k)),
        lines(6, |k| format!("%v{k}: {} = load %in{k}, %i; store %out{}, %i, %v{k}", ty(k), (k + 3) % 6)),
    );
    for length in [0, 21] {
        Case::new(&text, &[length]).check(bench).unwrap();
    }
    assert_eq!(Case::new(&text, &[1]).plan(&Target::portable()).unwrap().kernels[0].bindings.len(), 4);
}

fn small_tables_are_uniform_buffers(bench: &Bench) {
    let text = r#"fn f {
      %weights: f32 = input[0, "weights"] 3, 3
      %out: f32 = output[1, "out"] 3
      kernel["k", group[3]] 1 (%g: i32, %t: i32) {
        %table: f32 = table["t", f32[3, 1], values[0.5, 8.0, -2.0], padded[1]] 3, 1
        %first: f32 = load %table, %t, 0
        %sum: f32 = for 3, %first (%i: i32, %so_far: f32) {
          %w: f32 = load %weights, %i, 2
          %next: f32 = add %so_far, %w
          yield true, %next
        }
        store %out, %t, %sum
      }
    }"#;
    let case = Case::new(text, &[]);
    case.check(bench).unwrap();
    assert_eq!(case.plan(&nvidia()).unwrap().kernels[0].bindings, [Access::Uniform, Access::Read, Access::Write]);
}

fn grids_fold(bench: &Bench) {
    let text = r#"fn f[sizes[1]] (%n: i32) {
      %out: u32 = output[0, "out"]
      kernel["zero", group[1]] 1 (%g: i32, %t: i32) { store %out, 0:u32 }
      kernel["sum", group[1]] %n (%i: i32, %u: i32) { %v: u32 = cast %i; update[add] %out, %v }
    }"#;
    assert_eq!(Case::new(text, &[66_000]).check(bench).unwrap()[0].to_scalar(), Some(33_000u32 * 65_999));
}

fn subgroups_are_in_order(bench: &Bench) {
    let target = &bench.targets[0];
    let Some(size) = target.subgroup_size() else { return };
    let text = format!(
        r#"fn f {{
          %a: i32 = input[0, "a"] 128
          %out: i32 = output[1, "out"] 128, 3
          kernel["k", group[128], subgroup[{size}]] 1 (%g: i32, %t: i32) {{
            %v: i32 = load %a, %t
            %r0: i32 = subgroup_scan[add] %v; %r1: i32 = subgroup_reduce[min] %v; %r2: i32 = shuffle %v, 1
            {}
          }}
        }}"#,
        lines(3, |k| format!("store %out, %t, {k}, %r{k}"))
    );
    let case = Case::new(&text, &[]);
    case.check_for(bench, target, &Ok(case.interpret_plainly().unwrap()));
    let kernel = &case.plan(target).unwrap().kernels[0];
    let asks =
        bytemuck::cast_slice(&kernel.spirv).windows(29).any(|name: &[u8]| name == b"subgroup_uniform_control_flow");
    assert_eq!([asks, kernel.features.contains(&Feature::Reconvergence)], [target.has(Feature::Reconvergence); 2]);
}

fn shared_arrays_count_their_padding(_: &Bench) {
    let text = r#"fn f {
      %out: i32 = output[0, "out"] 1
      kernel["k", group[1]] 1 (%g: i32, %t: i32) {
        %odd: i32 = shared["odd"] 3
        %even: i32 = shared["even"] 4
        store %odd, %t, 1; store %even, %t, 2
        barrier
        %a: i32 = load %odd, %g; %b: i32 = load %even, %g; %sum: i32 = add %a, %b
        store %out, 0, %sum
      }
    }"#;
    assert_eq!(Case::new(text, &[]).plan(&nvidia()).unwrap().kernels[0].shared_bytes, 32);
}

fn failures_come_back_with_values(bench: &Bench) {
    for (ty, index) in [(Scalar::I8, -3), (Scalar::I32, 7), (Scalar::U32, 4_000_000_000), (Scalar::I64, -1 << 40)] {
        let copy = format!("%r0: {ty} = max %p, %q");
        let on_host = on_scalars(ty, 1, &format!("{copy}; check[bounds] %r0, 7"), "");
        let in_kernel = on_scalars(ty, 1, "", &format!("{copy}; report[bounds] %r0, 7"));
        for text in [on_host, in_kernel] {
            let Some(Err(message)) = Case::new(&text, &[index, index]).run(bench, &bench.targets[0]) else {
                assert!(ty == Scalar::I64 && !bench.targets[0].has(Feature::Int64));
                continue;
            };
            assert!(message.contains(&format!("index {index} is out of bounds for length 7")), "{message}");
        }
    }
}

fn assert_whole_or_refused(bench: &Bench, case: &Case, expected: i32) {
    let target = &bench.targets[0];
    match case.run(bench, target).unwrap() {
        Ok(results) => assert_eq!(results[0].to_scalar(), Some(expected)),
        Err(message) => assert!(target.capabilities.cuts_loops && message.contains("cut a loop short"), "{message}"),
    }
}

/// One invocation runs a long loop, and its neighbour in another subgroup asserts that the count is right.
fn a_cut_loop_is_an_error(bench: &Bench) {
    let text = r#"fn f (%rounds: i32) {
      %out: i32 = output[0, "out"]
      kernel["k", group[128]] 1 (%g: i32, %t: i32) {
        %total: i32 = shared["total"]
        %is_last: bool = eq %t, 127
        %count: i32 = select %is_last, %rounds, 0
        %done: i32 = for %count, 0 (%i: i32, %so_far: i32) { %next: i32 = add %i, 1; yield true, %next }
        if %is_last { store %total, %done } else {}
        barrier
        %seen: i32 = load %total
        %is_wrong: bool = ne %seen, %rounds
        if %is_wrong { report[assert, "wrong count"] false } else {}
        if %is_last { store %out, %seen } else {}
      }
    }"#;
    Case::new(text, &[60_000]).check(bench).unwrap();
    let long = Case::new(text, &[100_000]);
    assert_whole_or_refused(bench, &long, 100_000);
    let loops = |case: &Case, target| case.lowered(&target).to_string().matches(Op::While.name()).count();
    let short = Case::new(&text.replace("for %count", "for 100"), &[100]);
    assert_eq!(
        [loops(&long, Target::portable()), loops(&long, nvidia()), loops(&short, Target::portable())],
        [1, 0, 0]
    );
}

/// The index is in bounds only once the loop has run to its end.
fn a_cut_loop_stays_inside_arrays(bench: &Bench) {
    let text = r#"fn f (%start: i32) {
      %out: i32 = output[0, "out"]
      %buffer: i32 = local["buffer"] 64
      kernel["k", group[1]] 1 (%g: i32, %t: i32) {
        %tile: i32 = shared["tile"] 64; %own: i32 = local["own"] 64
        %i: i32 = while %start (%x: i32) { %next: i32 = sub %x, 4000; %again: bool = le 64, %next; yield %again, %next }
        store %tile, %i, 7; %p: i32 = load %tile, %i
        store %own, %i, %p; %q: i32 = load %own, %i
        store %buffer, %i, %q; %r: i32 = load %buffer, %i
        store %out, %r
      }
    }"#;
    assert_whole_or_refused(bench, &Case::new(text, &[400_000_005]), 7);
}

fn checks_spend_no_rounds(bench: &Bench) {
    let checks = lines(3, |k| format!("%bad{k}: bool = eq %i, %p; if %bad{k} {{ report[bounds] %i, {k} }} else {{}}"));
    let kernel = format!(
        "%r0: i32 = for %q, 0 (%i: i32, %sum: i32) {{ {checks}; %next: i32 = add %sum, %i; yield true, %next }}"
    );
    Case::new(&on_scalars(Scalar::I32, 1, "", &kernel), &[-1, 60_000]).check(bench).unwrap();
}

fn loops_that_arithmetic_adds_are_probed(_: &Bench) {
    let is_probed = |op: &str| {
        let kernel = format!("%r0: f32 = for 20000, %p (%i: i32, %x: f32) {{ %y: f32 = {op} %x, %q; yield true, %y }}");
        Case::new(&on_scalars(Scalar::F32, 1, "", &kernel), &[1, 2]).plan(&Target::portable()).unwrap().status.is_some()
    };
    assert!(is_probed("rem") && !is_probed("add"));
}

fn missing_types_are_named(_: &Bench) {
    let mut target = Target::portable();
    target.capabilities.features.clear();
    for (ty, feature) in [(Scalar::F64, "shaderFloat64"), (Scalar::I64, "shaderInt64")] {
        let case = Case::new(&on_scalars(ty, 1, "", &format!("%r0: {ty} = add %p, %q")), &[1, 2]);
        let expected = format!("`{ty}` needs the Vulkan feature `{feature}`, which the device lacks");
        assert_eq!(case.plan(&target).unwrap_err().message, expected);
    }
}

/// NVIDIA computes them as unsigned, and Mesa hides that.
fn signed_remainders_are_never_emitted(bench: &Bench) {
    for ty in [Scalar::I8, Scalar::I16, Scalar::I32, Scalar::I64] {
        let kernel = format!("%r0: {ty} = rem %p, %q; %r1: {ty} = rem %p, 7:{ty}; %r2: {ty} = rem %p, -4:{ty}");
        let case = Case::new(&on_scalars(ty, 3, "", &kernel), &[-23, 5]);
        case.check(bench).unwrap();
        let words = case.plan(&nvidia()).unwrap().kernels.remove(0).spirv;
        let starts =
            std::iter::successors(Some(5), |&at| Some(at + (words[at] >> 16) as usize).filter(|&at| at < words.len()));
        let opcodes: Vec<u32> = starts.map(|at| words[at] & 0xffff).collect();
        let has = |op: Spv| opcodes.contains(&(op as u32));
        assert!((has(Spv::SDiv) || has(Spv::UMod)) && !has(Spv::SRem) && !has(Spv::SMod));
    }
}
