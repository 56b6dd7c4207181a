//! The library's interface.

mod common;

use std::sync::Arc;

use libtest_mimic::Trial;
use tine::{Argument, Device, Embedding, Error, ErrorKind, Program, Target};

use self::common::Outcome;

const WINDOWS: &str = "pub fn windows<n, const k>(x: i32[n], w: i32[k]) -> i32[n - k + 1] {
    [for i in 0..n - k + 1 => sum(for j in 0..k => x[i + j] * w[j])]
}";

fn main() -> std::process::ExitCode {
    let anywhere = trials![threads_share_a_program, a_failure_shows_its_source_line, deep_nesting_needs_little_stack];
    let on_vulkan = trials![arrays_stay_on_the_device, a_built_plan_runs_without_the_program];
    let mut trials = vec![Trial::test("each_const_size_is_compiled_once", each_const_size_is_compiled_once)];
    trials.push(Trial::test("a_missing_feature_is_named", a_missing_feature_is_named));
    trials.push(Trial::test("counts_cover_kernels_that_share_code", counts_cover_kernels_that_share_code));
    trials.push(Trial::test("embedding_names_what_is_wrong", embedding_names_what_is_wrong));
    trials.extend(anywhere.map(|(name, test)| Trial::test(name, move || test(&Device::Interpreter))));
    trials.extend(anywhere.into_iter().chain(on_vulkan).map(|(name, test)| common::vulkan_trial(name, test)));
    common::run_trials(trials)
}

fn windows<'a>(x: &'a [i32], w: &'a [i32]) -> [(&'static str, Argument<'a>); 2] {
    [("x", x.into()), ("w", w.into())]
}

fn each_const_size_is_compiled_once() -> Outcome {
    let program = Program::from_source(WINDOWS)?;
    let compile = |x, w| program.compile(&Target::portable(), &windows(x, w));
    let first = compile(&[1, 2, 3], &[1, 1])?;
    assert!(Arc::ptr_eq(&first, &compile(&[0; 99], &[5, 6])?));
    assert_eq!(compile(&[1, 2, 3], &[1])?.plan().signature.sizes[1].fixed, Some(1));
    assert_eq!(program.compile(&Target::portable(), &[]).unwrap_err().kind(), ErrorKind::Argument);
    Ok(())
}

fn a_missing_feature_is_named() -> Outcome {
    let program = Program::from_source("pub fn f(x: f64) -> f64 { x * x }")?;
    let error = program.compile(&Target::named("intel-dg2").unwrap(), &[]).unwrap_err();
    assert!(error.kind() == ErrorKind::Unsupported && error.to_string().contains("shaderFloat64"), "{error:?}");
    Ok(())
}

fn embedding_names_what_is_wrong() -> Outcome {
    let folder = tempfile::tempdir()?;
    let embedding = |source: &str| {
        std::fs::write(folder.path().join("f.tn"), source).unwrap();
        Embedding::new(folder.path().join("f.tn"))
    };
    let refused = |embedding: Embedding, words: &str| {
        let message = embedding.to_rust().unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    };
    refused(embedding("pub fn a() -> i32 { 1 }\npub fn b() -> i32 { true }"), "f.tn:2:");
    refused(embedding(""), "pub fn");
    // Generated code takes names as they stand, so none may be a keyword of Rust.
    let keywords = "Self abstract as async await become box break const continue crate do dyn else enum extern false \
        final fn for gen if impl in let loop macro match mod move mut override priv pub ref return self static struct \
        super trait true try type typeof unsafe unsized use virtual where while yield";
    for keyword in keywords.split(' ') {
        refused(embedding(&format!("pub fn f({keyword}: i32) -> i32 {{ 1 }}")), "f.tn:1:");
    }
    refused(embedding(WINDOWS), "the `const` size `k` of `windows` has no value");
    refused(embedding(WINDOWS).size("k", 2).size("kk", 3), "has a size `kk`");
    refused(embedding("pub fn f(x: f64) -> f64 { x * x }").target(Target::wgpu()), "shaderFloat64");
    Ok(())
}

fn counts_cover_kernels_that_share_code() -> Outcome {
    let program = Program::from_source(
        "fn shuffled<n>(a: i32[n]) -> i32[n] { [for i in 0..n => a[clamp(a[i], 0, n - 1)]] }
        pub fn f<n>(a: i32[n], again: bool) -> i32[n] { if again { shuffled(shuffled(shuffled(a))) } else { a } }",
    )?;
    let binding = program.signature().bind_partial(&[("n", 5000.into()), ("again", true.into())])?;
    let compiled = program.compile(&Target::portable(), &[])?;
    let (counts, summary) = (compiled.counts(&binding)?, compiled.plan().summarize(&binding)?);
    assert_eq!(counts.iter().flatten().count(), summary.kernels.len());
    for used in summary.kernels {
        assert_eq!(counts[used.kernel as usize].as_ref().map(|counts| counts.dispatches), Some(used.dispatches));
    }
    Ok(())
}

fn threads_share_a_program(device: &Device) -> Outcome {
    let program = Program::from_source(WINDOWS)?;
    let call = |k: usize| program.call(device, &windows(&[1, 2, 3, 4], &vec![1; k]));
    let sums = std::thread::scope(|scope| {
        let threads = [2, 3, 2, 4].map(|k| scope.spawn(move || call(k)));
        threads.map(|thread| thread.join().unwrap().unwrap()[0].to_vec::<i32>().unwrap())
    });
    assert_eq!(sums, [vec![3, 5, 7], vec![6, 9], vec![3, 5, 7], vec![10]]);
    Ok(())
}

fn a_failure_shows_its_source_line(device: &Device) -> Outcome {
    let program = Program::from_source("pub fn f<n>(a: i32[n]) -> i32[n] {\n    [for i in 0..n => a[a[i]]]\n}")?;
    let error: Box<dyn std::error::Error + Send + Sync> =
        program.call(device, &[("a", [0, 5].into())]).unwrap_err().into();
    assert_eq!(error.downcast_ref::<Error>().unwrap().kind(), ErrorKind::Failed);
    let text = error.to_string();
    assert!(text.starts_with("error: index 5 is out of bounds for length 2\n --> program.tn:2:"), "{text}");
    assert!(text.contains("2 |     [for i in 0..n => a[a[i]]]"), "{text}");
    assert_eq!(program.call(device, &[("a", [1, 0].into())])?[0].to_vec(), Some(vec![0, 1]));
    Ok(())
}

fn deep_nesting_needs_little_stack(device: &Device) -> Outcome {
    let exits: String = (0..60).map(|k| format!("if a[{k}] == 7 {{ return {k}; }}\n")).collect();
    let program = Program::from_source(format!("pub fn find(a: i32[60]) -> i32 {{ {exits} -1 }}"))?;
    let a: Vec<i32> = (0..60).map(|k| k - 50).collect();
    // The driver's own compiler does run on the caller's stack.
    let stack_bytes = if device.as_vulkan().is_some() { 2 << 20 } else { 64 << 10 };
    let found = std::thread::scope(|scope| {
        let call = || program.compile(&Target::portable(), &[]).and(program.call(device, &[("a", a[..].into())]));
        std::thread::Builder::new().stack_size(stack_bytes).spawn_scoped(scope, call).unwrap().join().unwrap()
    });
    assert_eq!(found?[0].to_scalar(), Some(57));
    Ok(())
}

fn arrays_stay_on_the_device(device: &Device) -> Outcome {
    let program = Program::from_source(WINDOWS)?;
    let loaded = program.on(device.as_vulkan().unwrap(), &[("k", 2.into())])?;
    let once = loaded.call_on_device(&windows(&[1, 2, 3, 4], &[1, 1]))?;
    let again = [("x", (&once[0]).into()), ("w", [1, 1].into())];
    assert_eq!(program.call(device, &again)?[0].to_vec(), Some(vec![8, 12]));
    assert_eq!(program.call(&Device::Interpreter, &again).unwrap_err().kind(), ErrorKind::Argument);
    Ok(())
}

fn a_built_plan_runs_without_the_program(device: &Device) -> Outcome {
    let bundle = Program::from_source(WINDOWS)?.build(&[Target::portable()], &[("k", 3.into())])?;
    let loaded = device.as_vulkan().unwrap().load_best(bundle)?;
    assert_eq!(loaded.call(&windows(&[1, 2, 3, 4], &[1, 0, 1]))?[0].to_vec(), Some(vec![4, 6]));
    assert!(loaded.call(&windows(&[1, 2, 3, 4], &[1, 1])).unwrap_err().to_string().contains("`k` is 3 as compiled"));
    Ok(())
}
