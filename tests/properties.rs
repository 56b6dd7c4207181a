//! The properties of `tine-testing`, on seeded random inputs. `TINE_CASES` and `TINE_SEED` choose others.

mod common;

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use libtest_mimic::Trial;
use quickcheck::{Arbitrary, Gen};
use tine_testing::parsers::{PARSERS, Parser};
use tine_testing::properties::Case;
use tine_testing::shrink::{Property, failure_of, kind_of, report};
use tine_testing::{CHUNK, NOT_PASSES};

use self::common::{Outcome, run_trials, seeds, vulkan_trial};

fn main() -> ExitCode {
    let mut trials = vec![
        Trial::test("passes", || hold(&|case| case.passes(), 80)),
        Trial::test("pipeline", || hold(&|case| case.pipeline(), 80)),
        vulkan_trial("vulkan", |device| hold(&|case| case.vulkan(device.as_vulkan().unwrap()), 20)),
    ];
    trials.extend(PARSERS.iter().map(|parser| Trial::test(parser.name, || survives(parser))));
    run_trials(trials)
}

fn input(seed: u64) -> Vec<u8> {
    let mut random = Gen::from_size_and_seed(1, seed);
    let chunks = 2 + random.choose(&[1, 2, 3, 4, 5, 5]).unwrap();
    // Quickcheck favours the extremes of an integer, but not of a `bool`.
    (0..chunks * CHUNK).map(|_| (0..8).fold(0, |byte, _| byte << 1 | u8::from(bool::arbitrary(&mut random)))).collect()
}

/// Shrinks and prints the first failure of each kind. With `TINE_TALLY` set, prints how often each command fired.
fn hold(property: Property, usual_count: u64) -> Outcome {
    let (mut kinds, mut failed, mut tested) = (BTreeSet::new(), Vec::new(), 0);
    let mut tally: Option<BTreeMap<&str, u32>> =
        std::env::var_os("TINE_TALLY").map(|_| tine::schedule::command_names().map(|name| (name, 0)).collect());
    for seed in seeds(usual_count) {
        let bytes = input(seed);
        let mut case = Case::new(&bytes);
        if let Some(failure) = failure_of(|| property(&mut case)) {
            failed.push(seed);
            if kinds.insert(kind_of(&failure)) {
                eprintln!("=== TINE_SEED={seed}: {}", report(property, &bytes, &failure));
            }
        } else if let Some(tally) = &mut tally {
            case.fired().into_iter().for_each(|name| *tally.entry(name).or_default() += 1);
        }
        tested += u32::from(case.was_tested());
    }
    for (name, count) in tally.into_iter().flatten() {
        let note = if NOT_PASSES.contains(&name) { ", not a pass" } else { "" };
        println!("{name:24} {:5.1}% of {tested}{note}", 100.0 * f64::from(count) / f64::from(tested));
    }
    if !failed.is_empty() {
        return Err(format!("the property fails for the seeds {failed:?}").into());
    }
    if u64::from(tested) < seeds(usual_count).count() as u64 / 2 {
        Err("most programs were too slow to test".into())
    } else {
        Ok(())
    }
}

fn survives(parser: &Parser) -> Outcome {
    // Each example of IR text is a program that must first be compiled.
    seeds(if parser.name == "ir_text" { 50 } else { 300 }).try_for_each(|seed| {
        let input = parser.damaged_example(&input(seed)[seed as usize % 2..]);
        parser.failure_on(&input).map_or(Ok(()), |report| Err(format!("TINE_SEED={seed}: {report}").into()))
    })
}
