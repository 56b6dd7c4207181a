//! Makes arguments from a header's words, and compares results.

use tine::ir::Const;
use tine::plan::Signature;
use tine::values::parse_literal;
use tine::{Argument, Array, Scalar};

use crate::Outcome;

/// SplitMix64.
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.fraction() * limit as f64) as usize
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    /// From 0 up to 1.
    pub fn fraction(&mut self) -> f64 {
        (self.bits() >> 11) as f64 / (1u64 << 53) as f64
    }
}

pub struct Given(Vec<(String, Array)>);

impl Given {
    pub fn new(words: &[String], signature: &Signature) -> Outcome<Given> {
        let mut random = Random(1);
        let mut given = Vec::new();
        for word in words {
            let (name, value) = word.split_once('=').ok_or(format!("`{word}` is not `name=value`"))?;
            let param = signature.params.iter().find(|param| param.name == name);
            let scalar = param.map_or(Scalar::I32, |param| param.ty.scalar);
            let array = match (value.strip_prefix("random"), value.strip_prefix("whole")) {
                (Some(recipe), _) => random_array(recipe, scalar, false, &mut random)?,
                (_, Some(recipe)) => random_array(recipe, scalar, true, &mut random)?,
                _ => parse_literal(value, scalar)?,
            };
            given.push((name.into(), array));
        }
        Ok(Given(given))
    }

    pub fn arguments(&self) -> Vec<(&str, Argument<'_>)> {
        self.0.iter().map(|(name, array)| (name.as_str(), array.into())).collect()
    }
}

/// `[3, 4]`, or `[3, 4]:0..10`.
fn random_array(recipe: &str, scalar: Scalar, is_whole: bool, random: &mut Random) -> Outcome<Array> {
    let (shape, range) = recipe.split_once(':').map_or((recipe, None), |(shape, range)| (shape, Some(range)));
    let shape: Vec<u64> = parse_literal(shape, Scalar::U64)?.to_vec().unwrap();
    let shape: Vec<usize> = shape.into_iter().map(|length| length as usize).collect();
    let range = range.map(|range| range.split_once("..").ok_or("a range is `low..high`")).transpose()?;
    let range =
        range.map(|(low, high)| low.parse::<f64>().and_then(|low| Ok((low, high.parse::<f64>()?)))).transpose()?;
    let mut bytes = Vec::new();
    for _ in 0..shape.iter().product() {
        let value = match range.or(scalar.is_float().then_some((-1.0, 1.0))) {
            None => Const::from_bits(scalar, random.bits()),
            Some((low, high)) => {
                let x = low + (high - low) * random.fraction();
                let x = if is_whole || !scalar.is_float() { x.floor() } else { x };
                if scalar.is_float() { Const::float(scalar, x) } else { Const::int(scalar, x as i128) }
            }
        };
        bytes.extend(&value.bits.to_le_bytes()[..scalar.bytes()]);
    }
    Ok(Array::from_bytes(scalar, shape, bytes).unwrap())
}

/// As [`compare`], for all the results of a call.
pub fn compare_results(got: &[Array], wanted: &[Array], within: f64) -> Result<(), String> {
    if got.len() != wanted.len() {
        return Err(format!("got {} results, and wanted {}", got.len(), wanted.len()));
    }
    (1..).zip(got.iter().zip(wanted)).try_for_each(|(place, (got, wanted))| {
        compare(got, wanted, within).map_err(|fault| format!("in result {place}, {fault}"))
    })
}

/// Floats may differ by `within`, relative to the wanted value or to 1. Everything else must be equal.
pub fn compare(got: &Array, wanted: &Array, within: f64) -> Result<(), String> {
    // A literal cannot spell the lengths that follow a 0.
    let is_empty = wanted.element_count() == 0 && got.shape().starts_with(wanted.shape()) && !wanted.shape().is_empty();
    if got.scalar() != wanted.scalar() || (got.shape() != wanted.shape() && !is_empty) {
        return Err(format!("got {}{:?}, wanted {}{:?}", got.scalar(), got.shape(), wanted.scalar(), wanted.shape()));
    }
    for place in 0..wanted.element_count() {
        let [a, b] = [got, wanted].map(|array| Const::from_bits(array.scalar(), array.bits_at(place)));
        let is_close = |(a, b): (f64, f64)| {
            (a.is_nan() && b.is_nan()) || (b.is_finite() && (a - b).abs() <= within * b.abs().max(1.0))
        };
        if a != b && !a.as_float().zip(b.as_float()).is_some_and(is_close) {
            return Err(format!("element {place} of {:?} is {a}, and must be {b}", wanted.shape()));
        }
    }
    Ok(())
}
