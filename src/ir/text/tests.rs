use crate::ir::{parse, verify};

const EVERY_FORM: &str = r#"fn[0] "odd name"[place[1]] (%0: f32) {
  %1: f32 = output[0, "out"]
  store %1, %0
}

entry fn[1] main[sizes[1]] (%0: i32, %1: u8) {
  %2: i32 = length[min[div[$0, 2], select[$0, u8[-1], length[3]]]] %0
  check[length, "n / \"2\"\n"] %2
  %3: f32 = input[0, "a", padded[1]] %0, %2
  %4: f32 = output[1, "größe"]
  %5: f16 = table["t", f16[2], values[0.5:f16, -inf:f16]] 2
  %6: i32 = local["bins"] 4
  fill %6, -1
  #blur @rows @"a b" %7: f64, %8: f32 = fork[add, max, invocations[32, 4]] %0, -0.0:f64, NaN (%9: i32) {
    %10: u8 = prefix[add] %1
    update[xor] %6, 0, %9
    yield 1e-7:f64, 0x7fc00001:f32
  }
  %11: u64 = if true {
    call[0] %8, %4
    yield 18446744073709551615:u64
  } else {
    yield 0:u64
  }
  kernel["k", group[64], subgroup[32]] 1 (%12: i32, %13: i32) {
    %14: u32 = shared["s"] 64
    %15: u32, %16: u32 = read %3, 0
    %17: u32 = subgroup_scan[add] %15
    %18: u32 = atomic[max] %14, %13, %17
    %19: u32 = native[find_msb] %18
    barrier
    if false {
      report[bounds] %1, 3
    } else {}
  }
}
"#;

#[test]
fn every_form_reads_back_as_it_was_printed() {
    let module = parse(EVERY_FORM).unwrap();
    assert_eq!(verify(&module), Ok(()));
    assert_eq!(module.to_string(), EVERY_FORM);
}

#[test]
fn values_are_renumbered_in_order() {
    let module = parse("// A comment.\nfn f (%x: i32) { %twice: i32 = add %x, %x }").unwrap();
    assert_eq!(module.to_string(), "entry fn f (%0: i32) {\n  %1: i32 = add %0, %0\n}\n");
}

#[test]
fn errors_name_the_place() {
    let error = |text: &str| parse(text).unwrap_err().to_string();
    assert_eq!(error(""), "expected `fn`, at bytes 0..0");
    assert_eq!(error("fn f {\n  fill %7, 0\n}"), "`%7` is neither defined nor a constant, at bytes 14..16");
    assert_eq!(error("fn f {\n  fill 256:u8\n}"), "`256:u8` is neither defined nor a constant, at bytes 14..20");
    assert_eq!(error("fn f { update[eq] }"), "`update[eq]` is not an operation, at bytes 18..19");
    assert!(error(&format!("fn f{}", "[a".repeat(100_000))).starts_with("nesting is deeper than 1000"));
}

#[test]
fn damaged_text_is_refused_or_reads_back() {
    let pieces: Vec<&str> = EVERY_FORM.split_inclusive([' ', '\n', '[', ']']).collect();
    let mut refused = 0;
    for place in 0..pieces.len() {
        for replacement in ["", "%0, ", "%3, ", "7 ", "é"] {
            let text = [&pieces[..place], &[replacement], &pieces[place + 1..]].concat().concat();
            match parse(&text) {
                Ok(module) if verify(&module).is_ok() => {
                    assert_eq!(parse(&module.to_string()).unwrap().to_string(), module.to_string());
                }
                _ => refused += 1,
            }
        }
    }
    assert!(refused > pieces.len());
}
