//! `tine run`.

use std::path::PathBuf;

use tine::diagnostic::Diagnostic;
use tine::plan::{Binding, Signature};
use tine::values::format_literal;
use tine::{Argument, Array, Compiled, Result};

use super::inputs::Inputs;
use super::options::{Call, Placement};
use super::{outputs, refusal, terminal};

/// One invocation takes long enough over this many rounds to outweigh the rest of most calls.
const LONG_LOOP: u64 = 100_000;

pub fn run(call: &Call, paths: &[PathBuf], placement: &Placement) -> Result<String> {
    if call.source.program.is_dir() {
        return run_built(call, paths, placement);
    }
    let (program, inputs) = call.load(placement.target.as_ref())?;
    deliver(program.signature(), inputs, paths, |arguments, binding| {
        let device = placement.device_to_run()?;
        if let Some(device) = device.as_vulkan() {
            warn_of_long_loops(&*program.compile(&program.target(Some(device)), arguments)?, binding)?;
        }
        program.call(&device, arguments)
    })
}

fn run_built(call: &Call, paths: &[PathBuf], placement: &Placement) -> Result<String> {
    let (bundle, inputs) = call.load_built(placement.target.as_ref())?;
    let signature = bundle.signature().clone();
    deliver(&signature, inputs, paths, |arguments, _| {
        Ok(placement.vulkan_device("a built plan")?.load_best(bundle)?.call(arguments)?)
    })
}

/// Makes the call once it is sure that the results have somewhere to go, and writes them or gives them as text.
fn deliver(
    signature: &Signature,
    inputs: Inputs,
    paths: &[PathBuf],
    call: impl FnOnce(&[(&str, Argument)], &Binding) -> Result<Vec<Array>>,
) -> Result<String> {
    let arguments = inputs.arguments();
    let binding = signature.bind(&arguments)?;
    let outputs = outputs::prepare(paths, signature, &binding.results).map_err(refusal)?;
    let results = call(&arguments, &binding)?;
    // An encoder may hold a copy of its image.
    drop(binding);
    drop(arguments);
    drop(inputs);
    if outputs.is_empty() {
        return Ok(results.iter().map(|result| format_literal(result) + "\n").collect());
    }
    outputs::write(&outputs, results).map_err(refusal)?;
    Ok(String::new())
}

fn warn_of_long_loops(compiled: &Compiled, binding: &Binding) -> Result<()> {
    for found in compiled.sequential_loops(binding)? {
        if let Some(rounds @ LONG_LOOP..) = found.rounds {
            let message = format!("this loop runs its {rounds} rounds in order, while most of the device is idle");
            let mut warning = Diagnostic::warning(message).label(found.span, found.reason);
            warning.labels.extend(found.places);
            terminal::warn_in(warning, compiled.sources());
        }
    }
    Ok(())
}
