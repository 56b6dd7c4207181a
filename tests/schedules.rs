//! The notation of schedules, and the manual's tables of commands.

use std::sync::{Arc, Mutex};

use tine::schedule::Driver;
use tine::schedule::table::{Entry, Needs, Param, SUBJECTS};
use tine::{Compiler, Remark, Stage, Target};

const PROGRAM: &str = "fn twice<n>(x: i32[n]) -> i32[n] {
    @body [for i in 0..n => 2 * x[i]]
}

pub fn main<n>(x: i32[n]) -> i32 {
    let doubled = twice(x);
    sum(doubled)
}";

/// The IR after the schedule alone, or its error; and what it said.
fn run(schedule: &str, features: &[&str]) -> (Result<String, String>, String) {
    let said = Arc::new(Mutex::new(String::new()));
    let heard = said.clone();
    let compiler = Compiler::new().schedule_source("test.sch", schedule).on_remark(move |remark, sources| {
        *heard.lock().unwrap() += &match remark {
            Remark::Warning(warning) => warning.render(sources, false),
            Remark::Printed(text) => text.clone(),
        }
    });
    let compiler = features.iter().fold(compiler, |compiler, &name| compiler.feature(name));
    let ir = compiler.load_source("test.tn", PROGRAM).and_then(|program| program.ir(Stage::After(&[]), &[]));
    (ir.map_err(|error| error.to_string()), said.lock().unwrap().clone())
}

fn forks(schedule: &str, features: &[&str]) -> usize {
    run(schedule, features).0.unwrap().matches("fork").count()
}

#[test]
fn features_choose_branches() {
    let schedule = r#"if feature("a") { forkify(twice); } else if !feature("b") { forkify(*); } // comment"#;
    assert_eq!([&["a"][..], &[], &["b"]].map(|features| forks(schedule, features)), [1, 2, 0]);
    assert!(run(r#"if feature("tiled") {}"#, &["tilled"]).1.contains("did you mean `tiled`?"));
}

#[test]
fn macros_take_selections_and_arguments() {
    let tile = "macro tile!(X, SIZE) { forkify(X); fork-tile[SIZE, 0, false, true](X); let x = fork-split(X); }";
    assert_eq!(forks(&format!("{tile} let x = main; tile!(twice@body, 8); forkify(x);"), &[]), 3);
}

#[test]
fn a_nest_in_a_variable_outlives_its_place() {
    let ir =
        run("inline(*); let last = main#1; forkify(*); fork-tile[8, 0, true, true](main#0); unforkify(last);", &[]);
    let ir = ir.0.unwrap();
    assert!(ir.matches("fork").count() == 2 && !ir.contains("fork[add]"), "{ir}");
}

#[test]
fn print_shows_the_ir_at_that_point() {
    let said = run("print(twice@body); let x = twice#0; forkify(x); print(twice);", &[]).1;
    let printed: Vec<&str> = said.split("fn twice").skip(1).collect();
    assert!(printed.len() == 2 && printed[0].contains("@body for ") && printed[1].contains("@body fork "), "{said}");
}

#[test]
fn copies_of_inlined_stages_cannot_multiply_without_end() {
    let stage = "let a = [for i in 0..n => a[i] * a[i / 2] + a[i / 3] * a[i / 4] + a[i / 5] * a[n - 1 - i]];";
    let program = format!("pub fn f<n>(a: i32[n]) -> i32[n] {{ {} a }}", stage.repeat(9));
    let inline = |stages: usize| {
        let schedule = format!("clean-up(*); remove-copies(*); forkify(*); {}", "inline-stage(f#0);".repeat(stages));
        let program = Compiler::new().schedule_source("test.sch", &schedule).load_source("test.tn", &program)?;
        program.ir(Stage::After(&[]), &[])
    };
    assert_eq!(inline(2).unwrap().matches("fork").count(), 7);
    assert!(inline(6).is_err_and(|error| error.to_string().contains("within 65536 instructions")));
}

#[test]
fn a_command_that_is_refused_halfway_changes_nothing() {
    let text = r#"entry fn f[sizes[1]] (%n: i32) {
        %out: i32 = output[0, "out"] %n, 4096
        for %n (%round: i32) {
            %total: i32 = fork[add] %n, 0 (%i: i32) {
                %row: i32 = fork[add] 2, 2, 0 (%y: i32, %x: i32) { yield %x }
                yield %row
            }
            fork %n (%j: i32) { fork 4096 (%k: i32) { store %out, %j, %k, %total } }
            yield true
        } }"#;
    let (mut module, target) = (tine::ir::parse(text).unwrap(), Target::named("portable").unwrap());
    let mut driver = Driver::new(&mut module, &target);
    driver.on_all(&["gpu"]).unwrap();
    let before = driver.module().to_string();
    for (name, words) in [("fork-fission", "not a fork that reduces"), ("place-gpu", "4096 invocations")] {
        assert!(driver.on_all(&[name]).unwrap_err().message.contains(words), "{name}");
        assert_eq!(driver.module().to_string(), before, "{name}");
    }
}

#[test]
fn mistakes_name_the_cause() {
    let doubling: String = (1..40).map(|k| format!("macro m{k}!() {{ m{0}!(); m{0}!(); }}", k - 1)).collect();
    let chain: String = (1..300).map(|k| format!("macro m{k}!() {{ m{}!(); }}\n", k - 1)).collect();
    for (schedule, words) in [
        ("forkfy(*);", "did you mean `forkify`?"),
        ("if feature(\"off\") { forkfy(*); }", "there is no command `forkfy`"),
        ("dce(twise);", "did you mean `twice`?"),
        ("dce(twice@bodi);", "did you mean `body`?"),
        ("dce(main@body);", "`main` has no statement labelled `@body`"),
        ("forkify(*); let s = fork-split(*); dce(s._1_twice);", "did you mean `_0_twice`?"),
        ("dce(twice#1);", "there is no loop nest 1"),
        ("let x = main#0; dce(x#0);", "there is no loop nest 0"),
        ("dce(3);", "this is not a selection"),
        ("dce();", "needs a selection"),
        ("dce(*)", "must end with `;`"),
        ("dce(*) $", "must end with `;`"),
        ("fixpoint { dce(*);", "found the end of the schedule"),
        ("fork-tile[32](*);", "`size` from 1 to"),
        ("fork-tile[0, 0, false, true](*);", "`size` from 1 to"),
        ("fork-tile[99999999999, 0, false, true](*);", "is out of range"),
        ("macro m!(X) { m!(X); }", "no macro `m!` is defined before this"),
        ("macro m!(X) {} m!();", "is used as `m!(X)`"),
        ("macro m!(X) {} m(*);", "the macro is used as `m!(…)`"),
        ("macro m!() {} macro m!() {}", "defined twice"),
        ("macro m!(X) { unroll(X); }\nm!(twice);", "in this use of a macro"),
        ("fixpoint { outline(main); }", "after 64 rounds"),
        ("forkify(*); fixpoint { fork-tile[2, 0, false, true](twice); }", "the most that a fork may have"),
        ("fixpoint { unroll-by[2](twice); }", "`fixpoint` keeps making the program larger"),
        (&format!("macro m0!() {{}} {doubling} m39!();"), "more than 100000 steps"),
        (&format!("macro m0!() {{}} {chain}"), "nested more than 256 deep"),
        (&"fixpoint {".repeat(100_000), "nested more than 256 deep"),
    ] {
        let message = run(schedule, &[]).0.expect_err(schedule);
        assert!(message.contains(words) && message.contains("test.sch:"), "{message}");
    }
}

#[test]
fn a_picture_has_the_instructions_as_text() {
    let program = tine::Program::from_source(r#"pub fn f(x: i32) -> i32 { assert(x > 0, "a \"}\" b"); x }"#).unwrap();
    let dot = tine::ir_to_dot(&program.ir(Stage::After(&[]), &[]).unwrap()).unwrap();
    assert!(dot.starts_with("digraph") && dot.contains(" -> ") && dot.contains(r#"\"a \\\"}\\\" b\""#), "{dot}");
}

/// `TINE_UPDATE=1` writes the tables.
#[test]
fn the_manual_lists_the_commands() {
    let row = |entry: &Entry| {
        let params: Vec<&str> = entry.params.iter().map(Param::name).collect();
        let params = if params.is_empty() { String::new() } else { format!("[{}]", params.join(", ")) };
        let mark = if entry.needs == Needs::Inlining { " †" } else { "" };
        format!("| `{}{params}`{mark} | {} |\n", entry.name, entry.summary)
    };
    let table = |(subject, entries): &(&str, &[Entry])| {
        format!("\n### {subject}\n\n| Command | Does |\n|---|---|\n{}", entries.iter().map(row).collect::<String>())
    };
    let page = std::fs::read_to_string("docs/schedules.md").unwrap();
    let prose = page.split(&format!("\n### {}\n", SUBJECTS[0].0)).next().unwrap();
    let wanted = prose.to_string() + &SUBJECTS.iter().map(table).collect::<String>();
    if std::env::var_os("TINE_UPDATE").is_some() {
        return std::fs::write("docs/schedules.md", wanted).unwrap();
    }
    assert!(page == wanted, "docs/schedules.md is out of date; run this test with TINE_UPDATE=1");
}
