//! Reads the comments at the top of a test program.

use tine::Target;

use crate::common::Outcome;

/// The profile for counts, unless the line names another.
pub const SUBGROUP_TARGET: &str = "nvidia";
const DEFAULT_TOLERANCE: f64 = 1e-5;

pub struct Line {
    pub number: usize,
    /// Each is `name=value`.
    pub arguments: Vec<String>,
    pub claim: Claim,
    /// The text of the last `schedule` line before it.
    pub schedule: Option<String>,
}

pub enum Claim {
    Call(Call),
    Shape(Option<Target>, Shape),
    /// The calls also hold when lowered for this.
    Target(Target),
}

pub struct Call {
    pub expected: Expected,
    pub within: f64,
    pub is_for_device_only: bool,
}

pub enum Expected {
    /// A literal for each result.
    Values(Vec<String>),
    /// Whatever the unoptimised program gives on the interpreter.
    Reference,
    Failure(String),
}

/// A claim about what the compiler makes.
pub enum Shape {
    Counts(Point, Vec<Bound>),
    Dispatches(Bound),
    Parallel,
    Sequential(String),
    /// The size of each kernel's groups.
    Groups(Vec<u32>),
    /// The schedule is an error, or has a warning, with these words.
    Refused(String),
    Warned(String),
}

pub enum Point {
    After(Vec<String>),
    Scheduled,
    Lowered,
}

/// `name=3`, `name<=3` or `name>=3`.
pub struct Bound {
    pub name: String,
    pub allowed: std::ops::RangeInclusive<u64>,
}

pub fn parse(source: &str) -> Outcome<Vec<Line>> {
    let mut comments: Vec<(usize, String)> = Vec::new();
    for (number, text) in (1..).zip(source.lines().map_while(|line| line.strip_prefix("//"))) {
        match comments.last_mut() {
            Some((_, earlier)) if text.starts_with("  ") => *earlier += text,
            _ => comments.push((number, text.trim().into())),
        }
    }
    let (mut lines, mut within, mut schedule) = (Vec::new(), DEFAULT_TOLERANCE, None::<String>);
    for (number, text) in comments {
        // Prose starts with a capital, or has no colon among its first words.
        let is_keyed = |(key, _): &(&str, &str)| key.starts_with(char::is_lowercase) && key.split(' ').count() <= 5;
        let Some((key, rest)) = text.split_once(':').filter(is_keyed) else { continue };
        if key == "within" {
            within = rest.trim().parse()?;
            continue;
        }
        if key == "schedule" || key == "then" {
            schedule = Some(schedule.filter(|_| key == "then").unwrap_or_default() + rest + "\n");
            continue;
        }
        let mut arguments = split_words(rest);
        let claim =
            parse_claim(key, &mut arguments, within).ok_or(format!("line {number} is no header line: {text}"))?;
        lines.push(Line { number, arguments, claim, schedule: schedule.clone() });
    }
    Ok(lines)
}

/// Takes from `words` all but the arguments.
fn parse_claim(key: &str, words: &mut Vec<String>, within: f64) -> Option<Claim> {
    let (key, target) = match key.split_once(" for ") {
        Some((key, name)) => (key, Some(Target::named(name)?)),
        None => (key, None),
    };
    let mut first = || (!words.is_empty()).then(|| words.remove(0));
    let quoted = |word: String| Some(word.strip_prefix('"')?.strip_suffix('"')?.to_string());
    let call = |expected| Some(Claim::Call(Call { expected, within, is_for_device_only: key == "run on device" }));
    let shape = match key.split(' ').collect::<Vec<_>>()[..] {
        ["run"] | ["run", "on", "device"] if target.is_none() => {
            let Some(arrow) = words.iter().position(|word| word == "->") else { return call(Expected::Reference) };
            return call(Expected::Values(words.drain(arrow..).skip(1).collect()));
        }
        ["fails"] if target.is_none() => return call(Expected::Failure(quoted(first()?)?)),
        ["count", ref point @ ..] => {
            let point = match point {
                [] => Point::Lowered,
                ["now"] => Point::After(Vec::new()),
                ["scheduled"] => Point::Scheduled,
                ["after", passes] => Point::After(passes.split(',').map(String::from).collect()),
                _ => return None,
            };
            let end = words.iter().position(|word| word == "with").unwrap_or(words.len());
            let bounds = words[..end].iter().map(|word| parse_bound(word)).collect::<Option<Vec<_>>>()?;
            words.drain(..words.len().min(end + 1));
            Shape::Counts(point, Some(bounds).filter(|bounds| !bounds.is_empty())?)
        }
        ["dispatches"] => {
            let word = first()?;
            Shape::Dispatches(parse_bound(&word).or_else(|| parse_bound(&format!("={word}")))?)
        }
        ["target"] => return tine_testing::targets::parse(&std::mem::take(words)).map(Claim::Target),
        ["groups"] => Shape::Groups(first()?.split(',').map(|size| size.parse().ok()).collect::<Option<_>>()?),
        ["refused"] => Shape::Refused(quoted(first()?)?),
        ["warned"] => Shape::Warned(quoted(first()?)?),
        ["parallel"] => Shape::Parallel,
        ["sequential"] => Shape::Sequential(quoted(first()?)?),
        _ => return None,
    };
    Some(Claim::Shape(target, shape))
}

fn parse_bound(word: &str) -> Option<Bound> {
    let (left, number) = word.split_once('=')?;
    let number = number.parse().ok()?;
    let allowed = match left.chars().last() {
        Some('<') => 0..=number,
        Some('>') => number..=u64::MAX,
        _ => number..=number,
    };
    Some(Bound { name: left.trim_end_matches(['<', '>']).into(), allowed })
}

/// Splits at spaces that are outside brackets and quotes.
fn split_words(text: &str) -> Vec<String> {
    let (mut depth, mut is_quoted) = (0, false);
    let is_gap = |c: char| {
        is_quoted ^= c == '"';
        depth += i32::from(c == '[' && !is_quoted) - i32::from(c == ']' && !is_quoted);
        c == ' ' && depth == 0 && !is_quoted
    };
    text.split(is_gap).filter(|word| !word.is_empty()).map(String::from).collect()
}
