//! Ranks the samples by their distance from the floor: by times on a device, or by counts for a profile.

mod cases;
mod counts;
mod times;

use std::fmt::Write;

use clap::Parser;
use clap::builder::PossibleValuesParser;
use tine::Target;

use self::cases::{Case, Size};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Times each sample through the library, a built plan and the command, and ranks them by distance from the floor.
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench samples --")]
struct Options {
    /// Take only the samples whose names hold one of these
    filters: Vec<String>,
    #[arg(long, value_delimiter = ',', default_value = "small,large,odd")]
    sizes: Vec<Size>,
    /// Divide the sides of each size by this, for a slow device
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=256))]
    shrink: u32,
    /// Open no device, and rank by what the kernels for this profile do
    #[arg(long, value_name = "TARGET", value_parser = PossibleValuesParser::new(Target::NAMES))]
    counts: Option<String>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

/// What a device can do in a microsecond.
#[derive(Clone, Copy)]
struct Speeds {
    bytes: f64,
    /// A multiply-add is one.
    operations: f64,
}

/// One line of the ranking.
struct Row {
    distance: f64,
    cells: Vec<String>,
}

fn main() -> Outcome {
    let options = Options::parse();
    let cases = cases::select(&options.filters, &options.sizes, options.shrink)?;
    match options.counts.as_deref().and_then(Target::named) {
        Some(target) => rank(&cases, counts::COLUMNS, |case| counts::row(case, &target)),
        None => {
            let bench = times::Bench::new()?;
            rank(&cases, times::COLUMNS, |case| bench.row(case))
        }
    }
}

/// Prints a table in Markdown, the furthest from its floor first. A case that fails does not stop the others.
fn rank(cases: &[Case], columns: &[&str], measure: impl Fn(&Case) -> Outcome<Row>) -> Outcome {
    let mut rows = Vec::new();
    for case in cases {
        eprintln!("{} {}", case.sample.name, case.spell_sizes());
        rows.extend(measure(case).inspect_err(|error| eprintln!("{error}")).map(|row| (case, row)));
    }
    rows.sort_by(|(_, a), (_, b)| b.distance.total_cmp(&a.distance));
    let mut table = vec![["sample", "sizes", "distance"].iter().chain(columns).map(ToString::to_string).collect()];
    table.push(vec!["-".into(); 3 + columns.len()]);
    for (case, Row { distance, cells }) in &rows {
        table.push([&[case.sample.name.into(), case.spell_sizes(), format!("{distance:.2}")], &cells[..]].concat());
    }
    let width = |column: usize| table.iter().map(|line: &Vec<String>| line[column].chars().count()).max().unwrap_or(0);
    for line in &table {
        let mut text = String::new();
        for (column, cell) in line.iter().enumerate() {
            write!(text, "| {cell:>0$} ", width(column))?;
        }
        println!("{text}|");
    }
    match cases.len() - rows.len() {
        0 => Ok(()),
        failed => Err(format!("{failed} of the {} cases failed", cases.len()).into()),
    }
}
