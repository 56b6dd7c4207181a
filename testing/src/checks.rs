//! Checks on what the compiler makes, whatever the program.

use std::io::Write;
use std::process::{Command, Stdio};

use tine::Array;
use tine::interpret::{self, Fault, Options};
use tine::ir::{self, Module};
use tine::plan::{Binding, Plan, Signature};

use crate::Outcome;

/// Runs a module on arguments that are all in the host's memory.
pub fn interpret_bound(
    module: &Module,
    signature: &Signature,
    binding: &Binding,
    options: &Options,
) -> Result<Vec<Array>, Fault> {
    let with_axes = signature.params.iter().zip(&binding.arguments).filter(|(param, _)| !param.ty.axes.is_empty());
    let inputs: Vec<Array> = with_axes.map(|(_, argument)| argument.to_array().unwrap()).collect();
    let (scalars, inputs) = (tine::entry_scalars(signature, binding), inputs.iter().collect::<Vec<_>>());
    interpret::run(module, &scalars, &inputs, options)
}

/// The module passes the verifier, and its text reads back.
pub fn well_formed(module: &Module) -> Outcome {
    ir::verify(module)?;
    let text = module.to_string();
    if ir::parse(&text)?.to_string() == text { Ok(()) } else { Err(format!("this does not read back:\n{text}").into()) }
}

/// Runs `spirv-val` on the kernels that it has not yet seen.
pub fn validate(plan: &Plan, seen: &mut Vec<Vec<u32>>) -> Outcome {
    for kernel in &plan.kernels {
        if seen.contains(&kernel.spirv) {
            continue;
        }
        seen.push(kernel.spirv.clone());
        validate_spirv(&kernel.spirv)
            .map_err(|said| format!("kernel `{}` for {}: {said}", kernel.name, plan.target))?;
    }
    Ok(())
}

pub fn is_device_required() -> bool {
    std::env::var_os("TINE_REQUIRE_DEVICE").is_some_and(|value| value == "1")
}

/// Runs `spirv-val`, which only CI must have.
pub fn validate_spirv(words: &[u32]) -> Result<(), String> {
    let mut command = Command::new("spirv-val");
    let output =
        command.args(["--target-env", "vulkan1.2", "-"]).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().and_then(
            |mut child| {
                child.stdin.take().expect("it is piped").write_all(bytemuck::cast_slice(words))?;
                child.wait_with_output()
            },
        );
    // Those from before mid 2023, such as Debian 12's, cannot read cooperative matrices.
    let is_too_old = |said: &[u8]| String::from_utf8_lossy(said).contains("Invalid capability operand: 6022");
    match output {
        Ok(output) if is_too_old(&output.stderr) => Ok(()),
        Ok(output) if !output.status.success() => Err(String::from_utf8_lossy(&output.stderr).into()),
        Err(error) if is_device_required() => Err(format!("cannot run spirv-val: {error}")),
        _ => Ok(()),
    }
}
