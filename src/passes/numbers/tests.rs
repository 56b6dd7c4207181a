//! What the lowering emits and leaves out. `tests/arithmetic.rs` checks the values of every operation.

use tine_vulkan::Array;

use super::{fuse_multiply_adds, lower};
use crate::interpret::{Options, run};
use crate::ir::*;
use crate::passes::memory;
use crate::passes::scalar::dce::remove_dead_code;
use crate::target::Target;

/// An entry with these parameters, whose kernel of one subgroup stores `%y`, of this type.
fn kernel(params: &str, ty: &str, body: &str) -> Module {
    let params = if params.is_empty() { String::new() } else { format!("({params})") };
    let text = format!(
        r#"entry fn f {params} {{
            %out: {ty} = output[0, "out"] 4
            kernel["k", group[4], subgroup[4]] 1 (%group: i32, %i: i32) {{
                {body}
                store %out, %i, %y
            }}
        }}"#
    );
    parse(&text).unwrap()
}

fn lowered(mut module: Module, target: &str) -> Module {
    let target = Target::named(target).unwrap();
    memory::lower(&mut module.functions[module.entry], &target);
    lower(&mut module.functions[module.entry], &target);
    assert_eq!(verify(&module), Ok(()));
    module
}

/// The names of the pure operations and the natives, in order.
fn operations(module: &Module) -> String {
    let func = &module.functions[module.entry];
    let name = |inst: InstId| match &func[inst].op {
        Op::Native(native) => Some(native.name()),
        Op::Bitcast => None,
        op => op.is_pure().then(|| op.name()),
    };
    func.walk(func.body).filter_map(name).collect::<Vec<_>>().join(" ")
}

fn output(module: &Module, scalars: &[Const]) -> Array {
    run(module, scalars, &[], &Options::checked(0)).unwrap().remove(0)
}

/// Lowers, requires the same results, and gives the operations.
fn check(params: &str, ty: &str, body: &str, scalars: &[Const]) -> String {
    let module = kernel(params, ty, body);
    let lowered = lowered(module.clone(), "nvidia");
    assert_eq!(output(&lowered, scalars), output(&module, scalars), "{lowered}");
    operations(&lowered)
}

#[test]
fn ranges_choose_the_division() {
    let divide = |body| check("%x: i32", "i32", body, &[Const::int(Scalar::I32, -7)]);
    assert_eq!(divide("%y: i32 = div %i, 2"), "shr");
    assert_eq!(divide("%y: i32 = rem %i, 2"), "and");
    assert_eq!(divide("%y: i32 = rem %i, 3"), "rem");
    assert_eq!(divide("%y: i32 = rem %x, 3"), "div mul sub");
    assert_eq!(divide("%y: i32 = div 9, %i"), "max div");
    assert_eq!(divide("%y: i32 = div %i, %x"), "eq select div");
    assert_eq!(divide("%y: i32 = div %x, %x"), "eq eq eq and or select div");
    assert_eq!(divide("%y: i32 = shl %x, %i"), "shl");
    assert_eq!(divide("%y: i32 = shl %i, %x"), "and shl");
}

#[test]
fn a_narrow_integer_wraps_only_where_it_must() {
    let narrow = |body| check("%x: u8", "u32", &format!("{body}\n %y: u32 = cast %z"), &[Const::int(Scalar::U8, 201)]);
    assert_eq!(narrow("%w: u16 = cast %x\n %z: u16 = mul %w, 257:u16"), "cast mul");
    assert_eq!(narrow("%w: u8 = mul %x, %x\n %z: u8 = add %w, 99:u8"), "cast mul add and");
    assert_eq!(narrow("%w: u8 = mul %x, %x\n %z: u8 = shr %w, 1:u8"), "cast mul and shr");
}

#[test]
fn narrow_values_are_widened_through_loops_and_from_the_host() {
    let body = "%y: i8 = for %i, %x (%round: i32, %z: i8) { %next: i8 = mul %z, 7:i8\n yield true, %next }";
    check("%x: i8", "i8", body, &[Const::int(Scalar::I8, -100)]);
    let half = |body| check("%x: f16", "f16", body, &[Const::float(Scalar::F16, 1.5)]);
    assert!(half("%y: f16 = mul %x, 3.0:f16").contains("unpack_half mul"));
    assert!(!half("%bits: i16 = bitcast %x\n %y: f16 = bitcast %bits").contains("pack_half"));
}

#[test]
fn subgroups_keep_the_meaning_of_each_type() {
    let lanes = r#"%table: f32 = table["t", f32[4], values[NaN, -1.5, -2.0, 3.0]] 4
        %x: f32 = load %table, %i"#;
    for op in ["subgroup_scan[min]", "subgroup_scan[max]", "subgroup_reduce[min]", "subgroup_reduce[max]"] {
        // Which NaN comes back does not matter.
        let body = format!("{lanes}\n %z: f32 = {op} %x\n %y: f32 = min %z, 99.0");
        assert!(check("", "f32", &body, &[]).contains("xor"));
    }
    check(
        "",
        "i32",
        "%x: u8 = cast %i\n %w: u8 = add %x, 99:u8\n %z: u8 = subgroup_scan[add] %w\n %y: i32 = cast %z",
        &[],
    );
    check("", "i32", "%x: bool = lt 0, %i\n %z: bool = subgroup_scan[xor] %x\n %y: i32 = cast %z", &[]);
}

#[test]
fn common_float_functions_are_short() {
    let on = |target, body: &str| operations(&lowered(kernel("%x: f32, %z: f32", "f32", body), target));
    assert_eq!(on("nvidia", "%y: f32 = exp %x"), "mul exp2");
    assert_eq!(on("nvidia", "%y: f32 = max %x, %z"), "max");
    assert_eq!(on("portable", "%w: f32 = max 0.0, %x\n %y: f32 = max %w, %z"), "lt select lt select");
    assert_eq!(on("nvidia", "%w: f32 = cast %i\n %y: f32 = div %w, 255.0"), "cast mul neg fma fma");
    // On a GPU these two are free.
    let cost = |body| on("nvidia", body).split(' ').filter(|&name| name != "neg" && name != "abs").count();
    assert!(cost("%y: f32 = div %x, %z") <= 17);
    assert!(cost("%y: f32 = div %x, 9.0") <= 10);
    assert!(cost("%y: f32 = sqrt %x") <= 14);
}

#[test]
fn a_product_is_fused_where_it_can_go() {
    let fused = |body: &str| {
        let mut module =
            kernel("%a: f32, %b: f32", "f32", &format!("%p: f32 = mul %a, %a\n %q: f32 = mul %b, %b\n {body}"));
        let scalars = [3.0, 5.0].map(|x| Const::float(Scalar::F32, x));
        let before = output(&module, &scalars);
        fuse_multiply_adds(&mut module.functions[module.entry]);
        remove_dead_code(&mut module.functions[module.entry]);
        assert_eq!(output(&module, &scalars), before);
        operations(&module)
    };
    assert_eq!(fused("%y: f32 = add %p, %b"), "fma");
    assert_eq!(fused("%y: f32 = sub %p, %b"), "neg fma");
    assert_eq!(fused("%y: f32 = sub %b, %p"), "neg fma");
    assert_eq!(fused("%s: f32 = add %p, %q\n %d: f32 = sub %p, %q\n %y: f32 = max %s, %d"), "mul fma neg fma max");
    assert_eq!(fused("%s: f32 = add %p, %b\n %y: f32 = max %s, %p"), "mul add max");
    assert_eq!(fused("%y: f32 = sub %p, %p"), "mul sub");
    assert_eq!(fused("%y: f32 = for 2, %b (%k: i32, %s: f32) { %t: f32 = add %s, %p\n yield true, %t }"), "mul add");
}
