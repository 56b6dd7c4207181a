use crate::ir::{parse, verify};

/// Lines of a function, split by `;`, and words of the fault. `%n` is a size, `%a` an input and `%b` an output.
const FAULTS: &[(&str, &str)] = &[
    ("%x: f32 = add 1.0, 2", "at `%3: f32 = add 1.0, 2`: its operands are (f32, i32), and must be (f32, f32)"),
    ("%x: i32 = sqrt 4", "cannot give `i32`"),
    ("%x: u8 = bitcast 4", "cannot give `u8`"),
    ("%x: f32 = neg %a", "one of its operands is an array"),
    ("if true { %x: i32 = neg 1 } else {}; %y: i32 = neg %x", "operand 0 is not in scope"),
    ("%y: i32 = if true { %x: i32 = neg 1; yield %x } else { yield %x }", "yielded value 0 is not in scope"),
    ("%y: f32 = if true { yield %a } else { yield %b }", "one of its yields is an array"),
    ("for 3 (%i: i32) {}", "its yields are (), and must be (bool)"),
    ("if true {}", "must have 2 regions"),
    ("store %a, 0, 1.0", "may only be read"),
    ("%x: f32 = load %a", "further operands are (), and must be (i32)"),
    ("update[sub] %b, 0, 1.0", "not an associative operator"),
    ("copy %b, %b", "within one array"),
    ("copy %b, 0, %a", "shapes differ"),
    ("%x: f32 = input[1, \"x\"]", "another array has its place"),
    ("if true { %x: f32 = input[2, \"x\"] } else {}", "outermost region"),
    ("%x: f32 = shared[\"x\"] 4", "a kernel's outermost region"),
    ("%x: f32 = local[\"x\", padded[1]] 4", "no such axis"),
    ("%x: i32 = table[\"x\", i32[1], values[1]] 2", "another type or shape"),
    ("%x: i32 = length[$1] %n", "an operand that it lacks"),
    ("fork 2, 2 (%i: i32, %j: i32) { %x: i32 = prefix[add] 1 }", "fork of one dimension"),
    ("barrier", "must stand in a kernel"),
    ("%t: f32 = matrix[\"t\", total] 8, 8", "must stand in a kernel"),
    (
        "kernel[\"k\", group[8], subgroup[4]] 1 (%g: i32, %i: i32) { %l: f32 = matrix[\"l\", left] 8, 8 }",
        "cannot hold `f32`",
    ),
    (
        "kernel[\"k\", group[8], subgroup[4]] 1 (%g: i32, %i: i32) { \
            %t: f32 = matrix[\"t\", total] 8, 8; store %t, 0, 0, 1.0 }",
        "cannot take a matrix",
    ),
    (
        "kernel[\"k\", group[8], subgroup[4]] 1 (%g: i32, %i: i32) { %t: f32 = matrix[\"t\", total] 8, 8; \
            matrix_store[rows[2]] %t, %b, 0 }",
        "needs a shared array",
    ),
    (
        "kernel[\"k\", group[8], subgroup[4]] 1 (%g: i32, %i: i32) { %t: f32 = matrix[\"t\", total] 8, 8; \
            %s: f32 = shared[\"s\"] 64; matrix_store[rows[1]] %t, %s, 0 }",
        "lines overlap",
    ),
    (
        "kernel[\"k\", group[8], subgroup[4]] 1 (%g: i32, %i: i32) { \
            %t: f32 = matrix[\"t\", total] 8, 8; %l: f16 = matrix[\"l\", left] 8, 16; \
            %r: f16 = matrix[\"r\", right] 8, 8; matrix_multiply_add %t, %l, %r }",
        "shapes do not fit",
    ),
    (
        "kernel[\"k\", group[8], subgroup[4]] 1 (%g: i32, %i: i32) { \
            %t: f32 = matrix[\"t\", total] 8, 8; %c: bool = lt %i, 2; \
            if %c { matrix_clear %t } else {} }",
        "only part of a subgroup",
    ),
    ("%x: u32, %y: u32, %z: u32 = read %a, 0", "1, 2 or 4 values"),
    ("kernel[\"k\", group[48], subgroup[32]] 1 (%g: i32, %i: i32) {}", "whole number of subgroups"),
    ("kernel[\"k\", group[8]] 1 (%g: i32, %i: i32) { %x: i32 = shuffle 1, 0 }", "pins its subgroup size"),
    ("kernel[\"k\", group[8]] 1 (%g: i32, %i: i32) { %x: i32 = local[\"x\"] %n }", "must be constants"),
    ("kernel[\"k\", group[8]] 1 (%g: i32, %i: i32) { submit }", "only the host"),
    (
        "kernel[\"k\", group[8]] 1 (%g: i32, %i: i32) { for %i (%k: i32) { barrier; yield true } }",
        "only part of a group",
    ),
    (
        "kernel[\"k\", group[8], subgroup[4]] 1 (%g: i32, %i: i32) { %t: bool = lt %i, 4; if %t { barrier } else {} }",
        "only part of a group",
    ),
    (
        "kernel[\"k\", group[8], subgroup[4]] 1 (%g: i32, %i: i32) { while { %x: i32 = shuffle 1, 0; %t: bool = lt %i, 2; yield %t } }",
        "only part of a subgroup",
    ),
    ("call[1]", "does not exist"),
    ("call[0] %n, %a", "array 1 is missing"),
    ("call[0] %n, %a, %a", "array 1 may only be read"),
    ("call[0] %n, %a, %b", "calls itself"),
];

#[test]
fn each_broken_invariant_is_named() {
    for (lines, words) in FAULTS {
        let ports = "%a: f32 = input[0, \"a\"] %n; %b: f32 = output[1, \"b\"] %n";
        let text = format!("fn f[sizes[1]] (%n: i32) {{ {ports}; {lines} }}").replace(';', "\n");
        let fault = verify(&parse(&text).unwrap()).expect_err(lines);
        assert!(fault.contains(words), "{lines}: {fault}");
    }
}

#[test]
fn an_instruction_stands_in_one_place() {
    let mut module = parse("fn f { submit }").unwrap();
    let func = &mut module.functions[module.entry];
    let body = func.body;
    func[body].insts.extend_from_within(..);
    assert_eq!(verify(&module).unwrap_err(), "in `f`, at `submit`: it stands in two places");
}
