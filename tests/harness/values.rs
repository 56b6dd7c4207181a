//! Makes arguments from a header's words, and compares results.

use tine::ir::Const;
use tine::plan::Signature;
use tine::values::parse_literal;
use tine::{Argument, Array, Scalar};

use crate::common::{Outcome, Random};

pub struct Given(Vec<(String, Array)>);

impl Given {
    pub fn new(words: &[String], signature: &Signature) -> Outcome<Given> {
        let mut random = Random(1);
        let mut given = Vec::new();
        for word in words {
            let (name, value) = word.split_once('=').ok_or(format!("`{word}` is not `name=value`"))?;
            let param = signature.params.iter().find(|param| param.name == name);
            let scalar = param.map_or(Scalar::I32, |param| param.ty.scalar);
            let array = match value.strip_prefix("random") {
                Some(recipe) => random_array(recipe, scalar, &mut random)?,
                None => parse_literal(value, scalar)?,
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
fn random_array(recipe: &str, scalar: Scalar, random: &mut Random) -> Outcome<Array> {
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
                if scalar.is_float() { Const::float(scalar, x) } else { Const::int(scalar, x.floor() as i128) }
            }
        };
        bytes.extend(&value.bits.to_le_bytes()[..scalar.bytes()]);
    }
    Ok(Array::from_bytes(scalar, shape, bytes).unwrap())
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
