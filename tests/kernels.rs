//! The optimisations of kernels. The programs in `tests/programs/kernels` check their values.

mod common;
#[allow(dead_code)]
mod harness;

use libtest_mimic::Trial;
use tine::plan::Access;
use tine::target::Optimisation;
use tine::{Compiler, Program, Stage, Target};

use self::common::{Outcome, Random};

/// A program, what its IR has less of or more of with the optimisation, and whether more.
const EFFECTS: &[(Optimisation, &str, &str, bool)] = &[
    (Optimisation::PrivateArrays, "private_arrays", "local[", false),
    (Optimisation::Branches, "uniform_branch", "select", false),
    (Optimisation::Branches, "branches_of_stores", "write", false),
    (Optimisation::Branches, "branches_of_loads", "read", false),
    (Optimisation::Exits, "divergent_exit", " mul ", true),
    (Optimisation::Masks, "byte_masks", "select", false),
    (Optimisation::Widening, "shifted_taps", "dot_mixed", true),
    (Optimisation::Widening, "dot_products", "dot_signed", true),
    (Optimisation::Widening, "dot_products", "dot_unsigned", true),
    (Optimisation::Widening, "blend_in_halves", " mul ", false),
    (Optimisation::Vectorize, "shifted_taps", "read", true),
];

fn main() -> std::process::ExitCode {
    let trials = trials![
        each_optimisation_can_be_switched_off,
        profiles_promote_differently,
        uniformly_read_arrays_are_uniform_buffers,
        packed_lanes_keep_their_values,
    ];
    let nvidia = || Target::named("nvidia").unwrap();
    common::run_trials(trials.map(|(name, test)| Trial::test(name, move || test(&nvidia()))).into())
}

fn path(name: &str) -> String {
    format!("tests/programs/kernels/{name}.tn")
}

fn lowered(compiler: Compiler, path: &str) -> Outcome<String> {
    Ok(compiler.load(path)?.ir(Stage::Lowered, &[])?)
}

fn without(optimisations: &[Optimisation], target: &Target) -> Compiler {
    Compiler::new().target(Target { skipped: optimisations.into(), ..target.clone() })
}

fn each_optimisation_can_be_switched_off(target: &Target) -> Outcome {
    for &(optimisation, name, word, is_more) in EFFECTS {
        let count = |compiler| lowered(compiler, &path(name)).map(|ir| ir.matches(word).count());
        let (on, off) = (count(without(&[], target))?, count(without(&[optimisation], target))?);
        assert!(
            on != off && (on > off) == is_more,
            "{name} has {on} of `{word}` with {optimisation:?}, and {off} without"
        );
        if optimisation != Optimisation::Vectorize {
            let schedule = format!("{}[false](*);", optimisation.name());
            assert_eq!(count(without(&[], target).schedule_source("off.sch", schedule))?, off, "{name}");
        }
    }
    Ok(())
}

fn profiles_promote_differently(_: &Target) -> Outcome {
    let program = Program::load(path("promoted_by_profile"))?;
    let obstacles = |name| -> Outcome<Vec<Option<String>>> {
        let compiled = program.compile(&Target::named(name).unwrap(), &[])?;
        Ok(compiled.private_arrays(0).iter().map(|array| array.obstacle.clone()).collect())
    };
    assert_eq!(obstacles("intel-dg1")?, [None]);
    assert_eq!(obstacles("intel-dg2")?, [Some("a store would choose among 32 words, and the limit is 16".into())]);
    Ok(())
}

fn uniformly_read_arrays_are_uniform_buffers(target: &Target) -> Outcome {
    // All running invocations agree on `k` in the loop, and not after it.
    for (term, after, is_uniform) in [("table[k & 63]", "0", true), ("k", "table[k & 63]", false)] {
        let source = format!(
            "pub fn f<n>(x: i32[n], table: i32[64]) -> i32[n] {{
                [for i in 0..n => {{
                    let (mut k, mut total) = (0, 0);
                    loop {{ total += {term}; k += 3; if total >= x[i] {{ break; }} }}
                    total + {after}
                }}]
            }}"
        );
        let compiler = Compiler::new().schedule_source("f.sch", "forkify(*); map-invocations[32, 1](f#0);");
        let compiled = compiler.load_source("f.tn", source)?.compile(target, &[])?;
        assert_eq!(compiled.plan().kernels[0].bindings.contains(&Access::Uniform), is_uniform, "{term}");
    }
    Ok(())
}

const TYPES: [&str; 6] = ["u8", "u8", "u16", "i8", "i16", "i32"];

fn pick<'a>(random: &mut Random, choices: &[&'a str]) -> &'a str {
    choices[random.bits() as usize % choices.len()]
}

fn number(random: &mut Random, ty: &str, depth: u32) -> String {
    if depth == 0 {
        let leaf =
            pick(random, &["a[i]", "b[i]", "a[i]", "b[i]", "s[i]", "h[i]", "k", "v[i][0]", "v[i][2]", "v[i][3]"]);
        return format!("({leaf} as {ty})");
    }
    let [x, y] = [depth - 1, random.bits() as u32 % depth].map(|depth| number(random, ty, depth));
    match random.bits() % 9 {
        0..=2 => format!("({x} {} {y})", pick(random, &["+", "+", "-", "&", "|", "^"])),
        3 => format!("{}({x}, {y})", pick(random, &["min", "max", "saturating_add", "saturating_sub"])),
        4 | 5 => format!("({x} {})", pick(random, &[">> 1", ">> 4", "<< 1", "<< 7", "* 3", "* 127", "+ 100", "& 15"])),
        6 => format!("select({}, {x}, {y})", test(random, depth - 1)),
        7 => format!("({} as {ty})", test(random, depth - 1)),
        _ => {
            let other = pick(random, &TYPES);
            format!("({} as {ty})", number(random, other, depth))
        }
    }
}

fn test(random: &mut Random, depth: u32) -> String {
    let (ty, op) = (pick(random, &TYPES), pick(random, &["<", "<=", "==", "!=", ">"]));
    let comparison = format!("({} {op} {})", number(random, ty, depth), number(random, ty, 0));
    match random.bits() % 4 {
        0 => format!("({comparison} {} !f[i])", pick(random, &["&", "|", "^", "=="])),
        _ => comparison,
    }
}

fn packed_lanes_keep_their_values(target: &Target) -> Outcome {
    let (folder, mut packed) = (tempfile::tempdir()?, 0);
    let path = folder.path().join("lanes.tn").display().to_string();
    let cases = std::env::var("TINE_CASES").map_or(Ok(40), |text| text.parse())?;
    for seed in 0..cases {
        let random = &mut Random(seed);
        let (ty, inner) = (pick(random, &["u8", "u8", "i8", "u16"]), pick(random, &TYPES));
        let source = format!(
            "// run: a=random[70] b=random[70] s=random[70] h=random[70] v=random[70, 4] f=random[70] k=201
// run: a=random[70]:127..130 b=random[70]:127..130 s=random[70]:-1..2 h=random[70]:0..258 v=random[70, 4] f=random[70] k=128
pub fn lanes<n>(a: u8[n], b: u8[n], s: i8[n], h: u16[n], v: u8x4[n], f: bool[n], k: u8) -> {ty}[n] {{
    [for i in 0..n => {} as {ty}]
}}",
            number(random, inner, 1 + seed as u32 % 4)
        );
        std::fs::write(&path, &source)?;
        let held = harness::Case::read(path.as_ref(), None)?.iter().try_for_each(harness::Case::run_lowered);
        held.map_err(|fault| format!("{}\n{source}", fault.message().unwrap_or("")))?;
        let scalar = lowered(without(&[Optimisation::Masks, Optimisation::Widening], target), &path)?;
        packed += u64::from(lowered(without(&[], target), &path)? != scalar);
    }
    assert!(packed * 5 >= cases, "only {packed} of {cases} programs were packed");
    Ok(())
}
