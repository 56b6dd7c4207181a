use tine_vulkan::Array;
use tine_vulkan::plan::Reason;

use super::*;
use crate::ir::{Binary, Op, Scalar, parse, verify};

/// An entry with a size `%n` and a result `%out` of that many `i32`s.
fn module(body: &str) -> Module {
    let text = format!("entry fn f[sizes[1]] (%n: i32) {{\n%out: i32 = output[0, \"out\"] %n\n{body}\n}}");
    let module = parse(&text).unwrap();
    // The verifier refuses flow that may diverge, and the interpreter must find it too.
    assert_eq!(verify(&module).err().filter(|fault| !fault.contains("only part of")), None);
    module
}

fn size(n: i32) -> [Const; 1] {
    [Const::int(Scalar::I32, n.into())]
}

fn outcome(body: &str, n: i32, options: Options) -> Result<Vec<i32>, Cause> {
    let outputs = run(&module(body), &size(n), &[], &options).map_err(|fault| fault.cause)?;
    Ok(outputs[0].to_vec().unwrap())
}

/// The outcome, which must be the same in every order.
fn checked(body: &str, n: i32) -> Result<Vec<i32>, String> {
    let kind = |cause: Cause| format!("{cause:?}").split([' ', '(']).next().unwrap().to_string();
    let outcomes: Vec<_> = (0..8).map(|seed| outcome(body, n, Options::checked(seed)).map_err(kind)).collect();
    assert!(outcomes.iter().all(|outcome| *outcome == outcomes[0]), "{outcomes:?}");
    outcomes[0].clone()
}

/// A dispatch in which `%i` counts the invocations of all groups. A group has 8, in two subgroups.
fn kernel(groups: i32, body: &str) -> String {
    format!(
        "kernel[\"k\", group[8], subgroup[4]] {groups} (%group: i32, %local: i32) {{
            %first: i32 = mul %group, 8
            %i: i32 = add %first, %local
            {body}
        }}"
    )
}

fn fault(kind: &str) -> Result<Vec<i32>, String> {
    Err(kind.into())
}

#[test]
fn arithmetic_is_total() {
    let int = |op, ty, a, b| fold(&Op::Binary(op), &[Const::int(ty, a), Const::int(ty, b)], ty)?.as_int();
    assert_eq!(int(Binary::Div, Scalar::I8, -128, -1), Some(-128));
    assert_eq!(int(Binary::Div, Scalar::I64, 7, 0), Some(7));
    assert_eq!(int(Binary::Rem, Scalar::I32, -7, 2), Some(-1));
    assert_eq!(int(Binary::Shr, Scalar::I16, -8, 17), Some(-4));
    assert_eq!(int(Binary::SaturatingSub, Scalar::U64, 1, 2), Some(0));
    let cast = |x, ty| fold(&Op::Cast, &[x], ty).unwrap();
    assert_eq!(cast(Const::float(Scalar::F32, f64::NAN), Scalar::I32).as_int(), Some(0));
    assert_eq!(cast(Const::float(Scalar::F64, -1e30), Scalar::I8).as_int(), Some(-128));
    // Both lie just above a tie, which rounding twice would make of them.
    assert_eq!(cast(Const::float(Scalar::F64, 2_049.000_000_1), Scalar::F16).as_float(), Some(2050.0));
    let above_tie = Const::int(Scalar::U64, (1 << 60) + (1 << 36) + 1);
    assert_eq!(cast(above_tie, Scalar::F32).as_float(), Some(2f64.powi(60) + 2f64.powi(37)));
}

#[test]
fn loops_carry_values_all_at_once() {
    let body = "
        %a: i32, %b: i32 = for %n, 1, 2 (%i: i32, %p: i32, %q: i32) { yield true, %q, %p }
        %c: i32, %d: bool = while 0, true (%k: i32, %go: bool) {
            %next: i32 = add %k, 1
            yield %go, %next, false
        }
        store %out, 0, %a
        store %out, 1, %b
        store %out, 2, %c";
    assert_eq!(outcome(body, 3, Options::default()), Ok(vec![2, 1, 2]));
}

#[test]
fn forks_reduce_and_scan() {
    let body = "
        %total: i32 = fork[add] %n, 100 (%i: i32) {
            %before: i32 = prefix[add] %i
            store %out, %i, %before
            yield %i
        }
        %none: i32 = fork[max] %n, -3, %total (%y: i32, %x: i32) { yield 999 }
        store %out, 0, %none";
    assert_eq!(checked(body, 5), Ok(vec![110, 0, 1, 3, 6]));
}

#[test]
fn a_callee_writes_its_callers_array() {
    let text = r#"
        fn[0] g (%x: i32) { %to: i32 = output[0, "to"] 2
            fill %to, %x }
        entry fn[1] f { %out: i32 = output[0, "out"] 2, 2
            %row: i32 = local["row"] 2
            for 2 (%i: i32) { call[0] %i, %row
                copy %out, %i, %row
                yield true } }"#;
    let outputs = run(&parse(text).unwrap(), &[], &[], &Options::checked(0)).unwrap();
    assert_eq!(outputs[0].to_vec::<i32>().unwrap(), [0, 0, 1, 1]);
}

#[test]
fn padding_is_stored_but_never_seen() {
    let text = r#"entry fn f {
        %in: u8 = input[0, "in", padded[1]] 2, 3
        %out: u8 = output[1, "out", padded[0]] 2, 3
        %word: u32 = output[2, "word"]
        copy %out, %in
        kernel["k", group[1]] 1 (%g: i32, %l: i32) {
            %row: u32 = read %in, 1
            %known: u32 = and %row, 16777215:u32
            write %word, 0, %known
        } }"#;
    let input = Array::from_slice(&[1u8, 2, 3, 4, 5, 6], &[2, 3]).unwrap();
    let outputs = run(&parse(text).unwrap(), &[], &[&input], &Options::checked(0)).unwrap();
    assert_eq!(outputs, [input, Array::from_scalar(0x06_05_04u32)]);
}

#[test]
fn a_failure_has_its_reason_and_values() {
    let failed = Err(Cause::Failed { reason: Reason::OutOfBounds(Scalar::I8), values: vec![-2, 300] });
    assert_eq!(outcome("check[bounds] -2:i8, %n", 300, Options::default()), failed);
    // Once it is reported, nothing else that the kernel does wrong counts.
    assert_eq!(outcome(&kernel(1, "report[bounds] -2:i8, %n\n store %out, 0, 1"), 300, Options::checked(0)), failed);
}

#[test]
fn a_run_ends_for_want_of_fuel_or_memory() {
    let fuel = Options { fuel: Some(1000), ..Options::default() };
    assert_eq!(outcome("while { yield true }", 0, fuel), Err(Cause::OutOfFuel));
    assert_eq!(outcome("fill %out, 0", 2000, fuel), Err(Cause::OutOfFuel));
    for lengths in ["1073741824, 1073741824", "1073741824, 1073741824, 1073741824"] {
        let fault = outcome(&format!("%big: u8 = local[\"big\"] {lengths}"), 0, fuel).unwrap_err();
        assert!(fault.to_string().starts_with("the array `big` is too large"), "{fault}");
    }
}

#[test]
fn iterations_of_a_fork_race() {
    let fork = |body: &str| checked(&format!("fill %out, 0\n fork %n (%i: i32) {{ {body} }}"), 3);
    assert_eq!(fork("store %out, 0, 1"), fault("Race"));
    assert_eq!(fork("%x: i32 = load %out, 0\n store %out, %i, %x"), fault("Race"));
    assert_eq!(fork("update[add] %out, 0, 1\n update[max] %out, 0, 1"), fault("Race"));
    assert_eq!(fork("fork 2 (%j: i32) { store %out, %i, %j }"), fault("Race"));
    assert_eq!(fork("update[add] %out, 0, %i"), Ok(vec![3, 0, 0]));
    assert_eq!(fork("fork 2 (%j: i32) { update[add] %out, %i, 1 }\n update[mul] %out, %i, %i"), Ok(vec![0, 2, 4]));
    assert_eq!(fork("%own: i32 = local[\"own\"]\n store %own, %i\n copy %out, %i, %own"), Ok(vec![0, 1, 2]));
}

#[test]
fn a_barrier_orders_a_group_and_no_more() {
    let reversal = |storage: &str, barrier: &str| {
        let body = format!(
            "{storage}\n store %tile, %local, %i\n {barrier}
            %mirror: i32 = sub 7, %local
            %x: i32 = load %tile, %mirror
            store %out, %i, %x"
        );
        kernel(2, &body)
    };
    let shared = "%tile: i32 = shared[\"tile\"] 8";
    assert_eq!(checked(&reversal(shared, "barrier"), 16), Ok((0..8).rev().chain((8..16).rev()).collect()));
    let global = |barrier| format!("%tile: i32 = local[\"tile\"] 8\n fill %tile, 0\n {}", reversal("", barrier));
    assert_eq!(checked(&global("barrier"), 16), fault("Race"));
    let reused =
        format!("{shared}\n store %tile, %local, 0\n barrier\n %x: i32 = load %tile, 0\n store %tile, %local, %x");
    assert_eq!(checked(&kernel(1, &reused), 0), fault("Race"));
}

#[test]
fn a_subgroup_operation_orders_no_memory() {
    let body = "%x: i32 = load %out, 0
        %y: i32 = subgroup_reduce[add] %x
        %is_first: bool = eq %i, 0
        if %is_first { store %out, 0, %y } else {}";
    let one_subgroup = kernel(1, body).replace("group[8]", "group[4]");
    assert_eq!(checked(&format!("fill %out, 0\n {one_subgroup}"), 1), fault("Race"));
}

#[test]
fn atomics_race_only_with_plain_accesses() {
    let counting = |then: &str| {
        checked(&format!("fill %out, 0\n {}", kernel(3, &format!("%old: i32 = atomic[add] %out, 0, 1\n {then}"))), 1)
    };
    assert_eq!(counting("%seen: i32 = compare_exchange %out, 0, -1, 0"), Ok(vec![24]));
    assert_eq!(counting("%x: i32 = read %out, 0"), fault("Race"));
}

#[test]
fn an_atomic_load_races_only_with_a_plain_write() {
    let beside = |other: &str| {
        let body = format!(
            "%is_first: bool = eq %i, 0
            if %is_first {{ {other} }} else {{ %seen: i32 = atomic[or] %out, 0, 0 }}"
        );
        checked(&format!("fill %out, 0\n {}", kernel(2, &body)), 1)
    };
    assert_eq!(beside("%x: i32 = read %out, 0"), Ok(vec![0]));
    assert_eq!(beside("%old: i32 = atomic[add] %out, 0, 5"), Ok(vec![5]));
    assert_eq!(beside("write %out, 0, 5"), fault("Race"));
}

#[test]
fn unwritten_memory_is_not_read() {
    assert_eq!(checked("store %out, 0, 1", 2), fault("Unwritten"));
    assert_eq!(checked("update[add] %out, 0, 1", 1), fault("Unwritten"));
    assert_eq!(checked("%other: i32 = local[\"other\"] %n\n copy %out, %other", 1), fault("Unwritten"));
    // A group does not inherit the shared memory of the one before.
    let stale = "%tile: i32 = shared[\"tile\"] 8
        %is_first: bool = eq %group, 0
        if %is_first { store %tile, %local, 0 } else { %x: i32 = load %tile, %local }";
    assert_eq!(checked(&kernel(2, stale), 0), fault("Unwritten"));
    let word = |offset: i32| {
        let read = kernel(1, &format!("%x: u32 = read %bytes, {offset}"));
        checked(&format!("%bytes: u8 = local[\"bytes\"] 8\n store %bytes, 1, 0:u8\n {read}"), 0)
    };
    assert_eq!([0, 1, 2, 4].map(word), [Ok(vec![]), fault("Unwritten"), Ok(vec![]), fault("OutOfRange")]);
}

#[test]
fn subgroups_exchange_values_at_every_size() {
    let body = "%sum: i32 = subgroup_reduce[add] 1
        %rank: i32 = subgroup_scan[add] 1
        %mirror: i32 = sub %sum, %rank
        %x: i32 = shuffle %local, %mirror
        store %out, %local, %x";
    for size in [4, 8, 16, 32, 64] {
        let kernel = kernel(1, body).replace("group[8], subgroup[4]", &format!("group[64], subgroup[{size}]"));
        assert_eq!(checked(&kernel, 64), Ok((0..64).map(|local| local ^ (size - 1)).collect()));
    }
    assert_eq!(checked(&kernel(1, "%x: i32 = shuffle %i, %local"), 0), fault("NoSuchLane"));
}

#[test]
fn flow_must_not_diverge_at_a_barrier_or_a_subgroup_operation() {
    let below = |limit: i32, then: &str| {
        checked(&kernel(1, &format!("%test: bool = lt %local, {limit}\n if %test {{ {then} }} else {{}}")), 0)
    };
    assert_eq!(below(4, "barrier"), fault("Divergent"));
    assert_eq!(below(4, "%x: i32 = subgroup_reduce[add] 1"), Ok(vec![]));
    assert_eq!(below(3, "%x: i32 = subgroup_reduce[add] 1"), fault("Divergent"));
    let in_turn = "for 8 (%round: i32) { %mine: bool = eq %round, %local\n if %mine { barrier } else {}\n yield true }";
    assert_eq!(checked(&kernel(1, in_turn), 0), fault("Divergent"));
}

#[test]
fn accesses_and_native_operands_must_be_in_range() {
    assert_eq!(checked(&kernel(1, "store %out, %i, 0"), 7), fault("OutOfRange"));
    assert_eq!(checked(&kernel(1, "write %out, -1, 0"), 7), fault("OutOfRange"));
    for native in ["[div] 1, %local", "[div] -2147483648, -1", "[shl] 1, 32", "[to_int] 3e9", "[to_int] NaN"] {
        assert_eq!(checked(&kernel(1, &format!("%x: i32 = native{native}")), 0), fault("OutsideDomain"), "{native}");
    }
}

#[test]
fn the_seed_decides_the_order() {
    let tickets = "%next: i32 = local[\"next\"]\n store %next, 0\n".to_string()
        + &kernel(2, "%ticket: i32 = atomic[add] %next, 0, 1\n store %out, %i, %ticket");
    let order = |seed| outcome(&tickets, 16, Options::checked(seed)).unwrap();
    assert_eq!(order(1), order(1));
    assert_ne!(order(1), order(2));
}

#[test]
fn a_sample_of_groups_gives_the_counts_of_all() {
    let strided = "%tile: i32 = shared[\"tile\"] 8
        store %tile, %local, %i
        barrier
        %at: i32 = mul %i, 4
        write %out, %at, %i";
    let module = module(&format!("fill %out, 0\n {}", kernel(100, strided)));
    let counts = sample_counts(&module, &size(3200), u32::MAX, None).unwrap();
    let Counts {
        invocations,
        global_bytes_written,
        subgroup_accesses,
        segments,
        shared_accesses,
        barriers,
        arithmetic,
        ..
    } = counts[0];
    assert_eq!([invocations, global_bytes_written, subgroup_accesses, segments], [800, 3200, 200, 400]);
    assert_eq!([shared_accesses, barriers, arithmetic], [800, 100, 2400]);
    // The fuel is enough for the fill and a few groups.
    assert_eq!(sample_counts(&module, &size(3200), 3, Some(3300)), Ok(counts));
}
