//! Runs a folder from `tine build --target wgpu` through wgpu, on made-up inputs of the given sizes.
//!
//! `host.rs` is the part to copy. It takes only the plan's types from `tine-vulkan`.

mod gpu;
mod host;

use tine_vulkan::plan::Bundle;
use tine_vulkan::{Argument, Array, Scalar, f16};

use self::gpu::Gpu;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> Result<()> {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let (folder, sizes) = words.split_first().ok_or("usage: wgpu-host FOLDER [SIZE=VALUE]...")?;
    let bundle = Bundle::load(folder)?;
    let plan = bundle.plans().iter().find(|plan| plan.target == "wgpu").ok_or("the folder has no plan for wgpu")?;

    let mut arguments: Vec<(&str, Argument)> = Vec::new();
    for size in sizes {
        let (name, value) = size.split_once('=').ok_or("a size is given as in `n=100`")?;
        arguments.push((name, value.parse::<u32>()?.into()));
    }
    let shapes = plan.signature.bind_partial(&arguments)?.arguments;
    let missing = plan.signature.params.iter().zip(shapes).filter(|(param, _)| param.default.is_none());
    let inputs: Vec<_> = missing.map(|(param, shape)| (param.name.as_str(), pattern(&shape))).collect();
    arguments.extend(inputs.iter().map(|(name, array)| (*name, array.into())));

    let results = host::call(&Gpu::open(plan)?, plan, &plan.signature.bind(&arguments)?)?;

    // The sample checks itself against Tine's own host.
    let wanted = tine_vulkan::Device::best()?.load(plan.clone())?.call(&arguments)?;
    for (result, wanted) in results.iter().zip(&wanted) {
        let is_close = |(a, b): (f32, f32)| (a - b).abs() <= 1e-4 * b.abs().max(1.0);
        let floats = result.to_vec().zip(wanted.to_vec());
        assert!(result == wanted || floats.is_some_and(|(a, b)| a.into_iter().zip(b).all(is_close)));
        println!("`{}` gave the right `{}{:?}`", plan.signature.name, result.scalar(), result.shape());
    }
    Ok(())
}

/// Small numbers that vary from element to element.
fn pattern(like: &Argument) -> Array {
    let scalar = like.scalar();
    let element = |place: usize| {
        let value = (place * place % 251 % 16) as u8;
        let bits: u64 = match scalar {
            Scalar::F32 => (f32::from(value) / 16.0).to_bits().into(),
            Scalar::F16 => f16::from(value).to_bits().into(),
            Scalar::Bool => (value % 2).into(),
            _ => value.into(),
        };
        bits.to_le_bytes().into_iter().take(scalar.bytes())
    };
    let bytes = (0..like.shape().iter().product()).flat_map(element).collect();
    Array::from_bytes(scalar, like.shape().to_vec(), bytes).expect("there is an element for each place")
}
