//! Loads and stores: their offsets, their widths, and their order.

use tine::ir::*;
use tine::passes::{memory, scalar};

use crate::case::{Case, lines};
use crate::common::Random;
use crate::{Bench, nvidia};

listed!(
    rows_are_padded_before_the_element,
    adjacent_columns_move_at_once,
    neighbours_are_read_by_blocks,
    unaligned_elements_move_alone,
    indices_may_wrap_into_bounds,
    random_accesses_keep_their_order,
    shared_and_private_arrays_hold_every_type,
    a_barrier_parts_accesses,
    inner_loops_multiply_no_index
);

/// A kernel in which group `%y` has row `y`, and invocation `%t` the columns from `%x`, which is `4 * t`.
fn by_fours(ty: Scalar, lanes: &str, body: &str) -> String {
    format!(
        r#"fn f[sizes[2]] (%n: i32, %m: i32) {{
          %a: {ty} = input[0, "a"] %n, %m {lanes}
          %out: {ty} = output[1, "out"] %n, %m {lanes}
          kernel["k", group[4]] %n (%y: i32, %t: i32) {{
            %x: i32 = mul %t, 4
            %inside: bool = lt %x, %m
            if %inside {{ {body} }} else {{}}
          }}
        }}"#
    )
}

fn rows_are_padded_before_the_element(_: &Bench) {
    let axis = |shape: &str| {
        let module = parse(&format!(r#"fn f (%n: i32) {{ %a: u8 = local["a"] {shape} }}"#)).unwrap();
        let func = &module.functions[module.entry];
        memory::padded_axis(func, &func[func[func.body].insts[0]].args)
    };
    let shapes =
        ["", "%n", "%n, %n", "%n, %n, 3", "%n, 4, 4", "%n, 17", "%n, 20", "7, 7", "1001", "3, %n", "99, 99, 3"];
    let expected = [None, Some(0), Some(1), Some(1), Some(0), Some(1), None, None, Some(0), Some(1), Some(1)];
    assert_eq!(shapes.map(axis), expected);
}

fn adjacent_columns_move_at_once(bench: &Bench) {
    use Scalar::*;
    for (ty, lanes, expected) in [
        (F32, 1, "1 read f32x4, 1 write f32x4"),
        (F32, 3, "3 read f32x4, 3 write f32x4"),
        (F64, 1, "2 read f64x2, 2 write f64x2"),
        (U8, 1, "1 read u32, 1 write u32"),
        (Bool, 1, "1 read u32, 1 write u32"),
        (I8, 3, "3 read u32, 3 write u32"),
        (U8, 4, "1 read u32x4, 1 write u32x4"),
        (F16, 1, "1 read u32x2, 1 write u32x2"),
    ] {
        let body = lines(4 * lanes, |k| {
            let (column, lane) = (k / lanes, k % lanes);
            let (load, store) =
                (format!("load %a, %y, %x{k}, {}", lanes - 1 - lane), format!("store %out, %y, %x{k}, {lane}"));
            format!("%x{k}: i32 = add %x, {column}; %v{k}: {ty} = {load}; {store}, %v{k}")
        });
        let text = by_fours(ty, &format!(", {lanes}"), &body);
        for sizes in [[3, 12], [0, 8], [2, 0]] {
            Case::new(&text, &sizes).check(bench).unwrap();
        }
        assert_eq!(Case::new(&text, &[1, 4]).accesses(), expected);
    }
}

fn neighbours_are_read_by_blocks(bench: &Bench) {
    let taps =
        lines(6, |k| format!("%x{k}: i32 = add %x, {}; %v{k}: i32 = load %a, %up, %x{k}", [-1, 0, 3, 4, 5, 2][k]));
    let body = format!(
        "%up: i32 = sub %y, 1; %end: i32 = sub %m, 8; %edge: i32 = min %y, %t
         %left: bool = lt 0, %edge; %right: bool = le %x, %end; %both: bool = and %left, %right
         %sum: i32 = if %both {{ {taps}
           %s0: i32 = sub %v0, %v1; %s1: i32 = xor %s0, %v2; %s2: i32 = sub %s1, %v3; %s3: i32 = xor %s2, %v4
           %s4: i32 = add %s3, %v5
           yield %s4
         }} else {{ yield 0 }}
         {}",
        lines(4, |k| format!("%o{k}: i32 = add %x, {k}; store %out, %y, %o{k}, %sum"))
    );
    let case = Case::new(&by_fours(Scalar::I32, "", &body), &[4, 16]);
    case.check(bench).unwrap();
    assert_eq!(case.accesses(), "1 read i32, 1 read i32x2, 1 read i32x4, 1 write i32x4");
}

fn unaligned_elements_move_alone(bench: &Bench) {
    for ty in Scalar::ALL {
        // The short constant axis is not padded, so its rows straddle words.
        for shape in ["%n, %m", "%n, 7"] {
            let text = format!(
                r#"fn f[sizes[2]] (%n: i32, %m: i32) {{
                  %a: {ty} = input[0, "a"] {shape}
                  %out: {ty} = output[1, "out"] {shape}
                  kernel["k", group[7]] %n (%y: i32, %t: i32) {{
                    %back: i32 = sub 6, %t
                    %v: {ty} = load %a, %y, %back
                    store %out, %y, %t, %v
                    %again: {ty} = load %out, %y, %t
                    store %out, %y, %t, %again
                  }}
                }}"#
            );
            Case::new(&text, &[5, 7]).check(bench).unwrap();
        }
    }
}

fn indices_may_wrap_into_bounds(bench: &Bench) {
    let copies = lines(4, |k| {
        format!(
            "%w{k}: i32 = add %w, {k}; %v{k}: f32 = load %a, %y, %w{k}
             %x{k}: i32 = add %x, {k}; store %out, %y, %x{k}, %v{k}"
        )
    });
    let body = format!("%far: i32 = xor %t, 1073741824; %w: i32 = mul %far, 4; {copies}");
    let case = Case::new(&by_fours(Scalar::F32, "", &body), &[2, 12]);
    case.check(bench).unwrap();
    assert_eq!(case.accesses(), "1 read f32x4, 1 write f32x4");
}

/// Loads, stores and branches on an invocation's own eight elements, through two spellings of one column.
fn random_accesses_keep_their_order(bench: &Bench) {
    let mut wide = 0;
    for seed in 0..48 {
        let (mut random, ty) = (Random(seed), Scalar::ALL[seed as usize % 12]);
        let columns = lines(8, |k| format!("%c{k}: i32 = add {}, {}", ["%x", "%same"][k / 4], k % 4));
        let first = lines(8, |k| {
            format!("%v{k}: {ty} = load %a, %y, %c{0}, {1}; store %out, %y, %c{0}, {1}, %v{k}", k / 2, k % 2)
        });
        let mut loaded = 8;
        let rest = lines(30, |_| {
            let column = random.below(4) + if random.below(8) == 0 { 4 } else { 0 };
            let (element, value) = (format!("%y, %c{column}, {}", random.below(2)), loaded - 1 - random.below(8));
            match random.below(16) {
                0 => format!("if %odd {{ store %out, {element}, %v{value} }} else {{}}"),
                1..8 => format!("store %out, {element}, %v{value}"),
                kind => {
                    loaded += 1;
                    format!("%v{}: {ty} = load {}, {element}", loaded - 1, if kind < 10 { "%a" } else { "%out" })
                }
            }
        });
        let body = format!("%same: i32 = max %x, 0; %odd: bool = lt %y, %t; {columns}; {first}; {rest}");
        let case = Case::new(&by_fours(ty, ", 2", &body), &[3, 12]);
        case.check(bench).unwrap();
        wide += case.accesses().matches('x').count();
    }
    assert!(wide >= 48, "only {wide} kinds of wide access");
}

fn shared_and_private_arrays_hold_every_type(bench: &Bench) {
    for ty in Scalar::ALL {
        let stage = lines(4, |k| {
            format!(
                "%x{k}: i32 = add %x, {k}; %v{k}: {ty} = load %a, %y, %x{k}
                 store %tile, %x{k}, %v{k}; store %own, {k}, %v{k}"
            )
        });
        let text = format!(
            r#"fn f[sizes[1]] (%n: i32) {{
              %a: {ty} = input[0, "a"] %n, 16
              %out: {ty} = output[1, "out"] %n, 4, 2
              kernel["k", group[4]] %n (%y: i32, %t: i32) {{
                %tile: {ty} = shared["tile"] 16
                %own: {ty} = local["own"] 4
                %x: i32 = mul %t, 4
                {stage}
                barrier
                %other: i32 = sub 13, %t
                %p: {ty} = load %tile, %other
                %q: {ty} = load %own, %t
                store %out, %y, %t, 0, %p
                store %out, %y, %t, 1, %q
              }}
            }}"#
        );
        let case = Case::new(&text, &[3]);
        case.check(bench).unwrap();
        if ty == Scalar::F32 {
            assert_eq!(case.accesses(), "2 read f32, 1 read f32x4, 4 write f32, 1 write f32x2, 1 write f32x4");
            let kernel = &case.plan(&nvidia()).unwrap().kernels[0];
            assert_eq!((kernel.shared_bytes, kernel.private_array_bytes), (64, 16));
        }
    }
}

fn a_barrier_parts_accesses(bench: &Bench) {
    let text = r#"fn f[sizes[1]] (%n: i32) {
      %out: i32 = output[0, "out"] %n, 16, 2
      kernel["k", group[16]] %n (%y: i32, %t: i32) {
        store %out, %y, %t, 0, %t
        barrier
        %other: i32 = sub 15, %t
        %v: i32 = load %out, %y, %other, 0
        store %out, %y, %t, 1, %v
      }
    }"#;
    let case = Case::new(text, &[3]);
    case.check(bench).unwrap();
    assert_eq!(case.accesses(), "1 read i32, 2 write i32");
}

fn inner_loops_multiply_no_index(bench: &Bench) {
    let text = r#"fn f[sizes[2]] (%n: i32, %m: i32) {
      %a: i32 = input[0, "a"] %n, 2, %m
      %out: i32 = output[1, "out"] %n
      kernel["k", group[1]] %n (%y: i32, %t: i32) {
        %sum: i32 = for %m, 0 (%x: i32, %so_far: i32) {
          %p: i32 = load %a, %y, 0, %x
          %q: i32 = load %a, %y, 1, %x
          %r: i32 = sub %p, %q
          %next: i32 = add %so_far, %r
          yield true, %next
        }
        store %out, %y, %sum
      }
    }"#;
    let case = Case::new(text, &[3, 7]);
    case.check(bench).unwrap();
    let mut module = case.lowered(&nvidia());
    let func = &mut module.functions[module.entry];
    scalar::clean_up(func);
    scalar::hoist::hoist_invariants(func);
    let inner = func.walk(func.body).find(|&inst| func[inst].op == Op::For).unwrap();
    assert!(!func.holds(inner, |op| matches!(op, Op::Binary(Binary::Mul | Binary::Shl))), "{module}");
}
