//! Finds a smaller input that fails in the same way, and reports it.

use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::time::{Duration, Instant};

use crate::Outcome;
use crate::choices::CHUNK;
use crate::properties::Case;

pub type Property<'p> = &'p dyn Fn(&mut Case) -> Outcome;

/// How many inputs a search may try.
const MAX_TRIES: usize = 400;
/// A case that runs out of fuel takes long each time.
const MAX_TIME: Duration = Duration::from_secs(60);

thread_local! {
    /// While a property runs, what a panic in it said.
    static PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Runs `test`, with a panic as one more kind of failure.
pub fn failure_of(test: impl FnOnce() -> Outcome) -> Option<String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let outer = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if PANIC
                .with_borrow_mut(|said| said.as_mut().map(|said| *said = info.to_string().replacen('\n', " ", 1)))
                .is_none()
            {
                outer(info);
            }
        }));
    });
    PANIC.set(Some(String::new()));
    let (outcome, said) = (panic::catch_unwind(AssertUnwindSafe(test)), PANIC.take());
    outcome.map_or(said, |outcome| outcome.err().map(|fault| fault.to_string()))
}

/// A failure's first line without its numbers, which is alike for the cases of one fault.
pub fn kind_of(failure: &str) -> String {
    let words = failure.lines().next().unwrap_or("").split(' ');
    words
        .filter(|word| !word.contains(|c: char| c.is_ascii_digit()) || word.contains(".rs:"))
        .take(7)
        .collect::<Vec<_>>()
        .join(" ")
}

/// The failure, and the smallest case found that has it, as a file test.
pub fn report(property: Property, bytes: &[u8], failure: &str) -> String {
    let fails_alike = |bytes: &[u8]| {
        failure_of(|| property(&mut Case::new(bytes))).is_some_and(|other| kind_of(&other) == kind_of(failure))
    };
    let bytes = shrink(bytes.to_vec(), fails_alike);
    let mut case = Case::new(&bytes);
    let failure = failure_of(|| property(&mut case)).unwrap_or(failure.into());
    // A broken invariant prints all of the IR.
    let failure = failure.split("\nentry fn").next().unwrap_or_default();
    format!("{failure}\n\n{}", case.file_test())
}

/// Drops whole statements, then zeroes ever shorter runs of bytes.
fn shrink(mut bytes: Vec<u8>, fails: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    let (mut tries, began) = (0, Instant::now());
    let mut attempt = |bytes: &mut Vec<u8>, smaller: Vec<u8>| {
        // Most bytes of a program's chunks decide nothing.
        let is_same = bytes.get(..CHUNK) == smaller.get(..CHUNK)
            && Case::new(bytes).file_test() == Case::new(&smaller).file_test();
        tries += usize::from(!is_same);
        if is_same || tries <= MAX_TRIES && began.elapsed() < MAX_TIME && fails(&smaller) {
            *bytes = smaller;
        }
    };
    for length in [CHUNK, 48, 12, 3, 1] {
        for start in (2 * CHUNK..bytes.len()).step_by(CHUNK).rev() {
            let smaller = [&bytes[..start], bytes.get(start + CHUNK..).unwrap_or_default()].concat();
            attempt(&mut bytes, smaller);
        }
        for start in (0..bytes.len()).step_by(length).rev() {
            let (mut smaller, end) = (bytes.clone(), bytes.len().min(start + length));
            smaller[start..end].fill(0);
            attempt(&mut bytes, smaller);
        }
    }
    bytes
}
