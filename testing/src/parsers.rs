//! What must hold of the parsers: any bytes are refused with a message, or give something sound.

use tine::check::{self, Request};
use tine::ir;
use tine::source::Sources;
use tine::values::npy;

use crate::Outcome;
use crate::checks::well_formed;
use crate::choices::Choices;
use crate::generate::{Generated, generate};
use crate::properties::Case;
use crate::shrink::failure_of;

/// A program is refused with messages that can be shown, or gives well-formed IR.
fn source(bytes: &[u8]) -> Outcome {
    let mut sources = Sources::default();
    let main = sources.add("case.tn", String::from_utf8_lossy(bytes));
    match check::check(&mut sources, main, &Request::default()) {
        Ok(checked) => well_formed(&checked.module),
        Err(errors) if !errors.is_empty() && errors.iter().all(|error| !error.render(&sources, false).is_empty()) => {
            Ok(())
        }
        Err(_) => Err("the program is refused without a message".into()),
    }
}

/// IR is refused at a place within its text, or by the verifier, or prints as text that reads back.
fn ir_text(bytes: &[u8]) -> Outcome {
    let text = String::from_utf8_lossy(bytes);
    match ir::parse(&text) {
        Ok(module) if ir::verify(&module).is_ok() => well_formed(&module),
        Err(error) if text.get(error.bytes.clone()).is_none() => Err(format!("`{error}` is outside the text").into()),
        _ => Ok(()),
    }
}

/// An array that is read from a file is written as a file that gives it again.
fn npy_file(bytes: &[u8]) -> Outcome {
    let Ok(array) = npy::read(bytes) else { return Ok(()) };
    let mut written = Vec::new();
    npy::write(&array, &mut written)?;
    if npy::read(&written[..])? == array { Ok(()) } else { Err("the array does not read back".into()) }
}

/// The program that schedules are tried on.
const SCHEDULED: &str = "
fn blur<n, m>(a: i32[n, m]) -> i32[n, m] {
    @res let mut out: i32[n, m];
    @rows for y in 0..n {
        @columns for x in 0..m {
            @taps for d in -1..=1 { out[y, x] += a[y, clamp(x + d, 0, m - 1)]; }
        }
    }
    out
}

pub fn main<n, m>(a: i32[n, m]) -> (i32[n, m], i32) {
    @twice let b = blur(blur(a));
    @total let total = sum(b);
    (b, total)
}";

const EXAMPLE_SCHEDULES: &[&str] = &[
    "macro tidy!(f) { fixpoint { forkify(f); clean-up(f); } }\ntidy!(*);\nfork-coalesce(blur@rows);\ngpu(*);",
    "forkify(*);\nunroll(blur@taps);\nif feature(\"small\") { print(main); } else { inline(main@twice); }",
    "forkify(*);\nfork-tile[4, 0, false, true](blur@columns);\nlet parts = fork-split(blur@columns);",
    "let part = outline(main@total);\nforkify(part);\ninline(*);\nstore-terms(main#2);\nmap-groups[64](main#2);",
];

/// A schedule is refused with a message, or keeps the result.
fn schedule(bytes: &[u8]) -> Outcome {
    let program = Generated { source: SCHEDULED.into(), arguments: vec!["a=random[5, 7]".into()] };
    Case::of(program).schedule_text(&String::from_utf8_lossy(bytes))
}

/// A parser's property, with a maker of inputs that it accepts.
pub struct Parser {
    pub name: &'static str,
    property: fn(&[u8]) -> Outcome,
    example: fn(&[u8]) -> Vec<u8>,
}

pub const PARSERS: &[Parser] = &[
    Parser { name: "source", property: source, example: |bytes| generate(bytes).source.into() },
    Parser { name: "ir_text", property: ir_text, example: example_ir },
    Parser { name: "npy", property: npy_file, example: example_npy },
    Parser {
        name: "schedule",
        property: schedule,
        example: |bytes| Choices::new(bytes).pick(EXAMPLE_SCHEDULES).into(),
    },
];

fn example_ir(bytes: &[u8]) -> Vec<u8> {
    let mut sources = Sources::default();
    let main = sources.add("case.tn", generate(bytes).source);
    let Ok(checked) = check::check(&mut sources, main, &Request::default()) else { return Vec::new() };
    let mut module = checked.module;
    if bytes.len().is_multiple_of(2) {
        module = tine::pipeline::compile(module.clone(), &tine::Target::portable())
            .map_or(module, |compiled| compiled.scheduled);
    }
    module.to_string().into()
}

fn example_npy(bytes: &[u8]) -> Vec<u8> {
    let (mut choose, mut file) = (Choices::new(bytes), Vec::new());
    let shape: Vec<usize> = (0..choose.below(4)).map(|_| choose.below(4)).collect();
    let elements = vec![7i16; shape.iter().product()];
    npy::write(&tine::Array::from_slice(&elements, &shape).unwrap(), &mut file).unwrap();
    file
}

impl Parser {
    pub fn failure_on(&self, input: &[u8]) -> Option<String> {
        let failure = failure_of(|| (self.property)(input))?;
        Some(format!("{failure}, on\n{}", String::from_utf8_lossy(input)))
    }

    /// For the fuzzer, which has no examples to start from: the first byte says whether the rest is the input itself.
    pub fn input(&self, bytes: &[u8]) -> Vec<u8> {
        match bytes.split_first() {
            Some((0..128, rest)) => rest.into(),
            _ => self.damaged_example(bytes),
        }
    }

    /// An input that the parser accepts, with a few pieces of it changed, dropped or repeated.
    pub fn damaged_example(&self, bytes: &[u8]) -> Vec<u8> {
        let (edits, rest) = bytes.split_at(bytes.len().min(32));
        let (mut choose, mut input) = (Choices::new(edits), (self.example)(rest));
        for _ in 0..choose.below(4) {
            let mut piece = || {
                let start = choose.below(input.len() + 1);
                start..input.len().min(start + choose.below(6))
            };
            let (to, from) = (piece(), piece());
            let new = if choose.one_in(4) { vec![choose.below(256) as u8] } else { input[from].to_vec() };
            input.splice(to, new);
        }
        input
    }
}
