//! Ends the process at a failure, which is how libFuzzer learns of it.

use tine_testing::parsers::PARSERS;
use tine_testing::properties::Case;
use tine_testing::shrink::{Property, failure_of, report};

pub fn hold(property: Property, bytes: &[u8]) {
    if let Some(failure) = failure_of(|| property(&mut Case::new(bytes))) {
        eprintln!("found a failure, and shrinking it");
        eprintln!("{}", report(property, bytes, &failure));
        std::process::abort();
    }
}

pub fn survive(name: &str, bytes: &[u8]) {
    let parser = PARSERS.iter().find(|parser| parser.name == name).expect("there is such a parser");
    if let Some(report) = parser.failure_on(&parser.input(bytes)) {
        eprintln!("{report}");
        std::process::abort();
    }
}
