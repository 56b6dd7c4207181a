//! The Rust code for a file's entries: for each a function, and a module of the same name that holds its plans.
//!
//! Every path is absolute, since the user's names may shadow any other. The user's text appears only in identifiers
//! and in escaped literals.

use super::names::identifiers;
use crate::Scalar;
use crate::plan::{Bundle, Param, Signature, ValueType};

pub(super) fn generate(bundles: &[Bundle]) -> String {
    let names: Vec<&str> = bundles.iter().map(|bundle| bundle.signature().name.as_str()).collect();
    let entry = |(bundle, name): (&Bundle, String)| function(bundle.signature(), &name) + &module(bundle, &name);
    bundles.iter().zip(identifiers(&names)).map(entry).collect()
}

const ALLOW: &str = "#[allow(dead_code, non_snake_case, unused_mut, unused_variables, clippy::all, clippy::pedantic)]";

fn function(signature: &Signature, name: &str) -> String {
    let sizes = signature.named_sizes().into_iter().map(|size| signature.sizes[size].name.as_str());
    let inputs: Vec<(&str, Input)> = sizes
        .map(|size| (size, Input::required("::core::primitive::u32".into(), "))")))
        .chain(signature.params.iter().map(|param| (param.name.as_str(), Input::of(param))))
        .collect();
    let mut words = identifiers(&inputs.iter().map(|(name, _)| *name).chain(["device"]).collect::<Vec<_>>());
    let device = words.pop().expect("it was just added");
    let (mut declared, mut passed) = (String::new(), String::new());
    for ((name, Input { ty, before, after }), word) in inputs.iter().zip(words) {
        declared += &format!("    {word}: {ty},\n");
        passed += &format!("        ({name:?}, {before}{word}{after}),\n");
    }
    let (types, readers): (Vec<_>, Vec<_>) = signature.results.iter().map(result).unzip();
    let (types, readers, doc) = (types.join(", "), readers.join(", "), format!("Runs `{signature}`."));
    let lifetime = if declared.contains("'a") { "<'a>" } else { "" };
    let (open, close) = if signature.results.len() == 1 { ("", "") } else { ("(", ")") };
    format!(
        "#[doc = {doc:?}]
{ALLOW}
pub fn {name}{lifetime}(
    {device}: &::tine_vulkan::Device,
{declared}) -> ::tine_vulkan::Result<{open}{types}{close}> {{
    let mut results = {name}::PLANS.call({device}, &[
{passed}    ])?;
    ::core::result::Result::Ok({open}{readers}{close})
}}

"
    )
}

fn module(bundle: &Bundle, name: &str) -> String {
    let line = |(file, bytes): &(String, Vec<u8>)| format!("        ({file:?}, b\"{}\"),\n", bytes.escape_ascii());
    let files: String = bundle.to_files().iter().map(line).collect();
    format!(
        "/// What the function of the same name runs.
{ALLOW}
pub mod {name} {{
    /// `PLANS.on(&device)` gives a program, for calls that return at once or write into the caller's arrays.
    pub static PLANS: ::tine_vulkan::Embedded = ::tine_vulkan::Embedded::new(&[
{files}    ]);
}}

"
    )
}

/// A Rust parameter's type, and the code around its name that makes it an `Option<Argument>`.
struct Input {
    ty: String,
    before: &'static str,
    after: &'static str,
}

impl Input {
    fn of(Param { ty, default, .. }: &Param) -> Input {
        let (value, is_array) = (rust_type(ty, "View<'a, "), !ty.axes.is_empty());
        if default.is_none() {
            let ty = if is_array { format!("impl ::core::convert::Into<{value}>") } else { value };
            return Input::required(ty, if is_array { ".into()))" } else { "))" });
        }
        let ty = format!("impl ::core::convert::Into<::core::option::Option<{value}>>");
        Input { ty, before: "", after: ".into().map(::tine_vulkan::Argument::from)" }
    }

    fn required(ty: String, after: &'static str) -> Input {
        Input { ty, before: "::core::option::Option::Some(::tine_vulkan::Argument::from(", after }
    }
}

/// A result's type, and the code that reads it.
fn result(ty: &ValueType) -> (String, String) {
    let kind = match (ty.axes.len(), ty.lanes) {
        (0, 1) => "scalar",
        (0, _) => "vector",
        _ => "array",
    };
    (rust_type(ty, "OnDevice<"), format!("results.{kind}()?"))
}

/// `array` opens the type that stands for one with axes.
fn rust_type(ty: &ValueType, array: &str) -> String {
    let scalar =
        format!("::{}::{}", if ty.scalar == Scalar::F16 { "tine_vulkan" } else { "core::primitive" }, ty.scalar);
    match (ty.axes.len(), ty.lanes) {
        (0, 1) => scalar,
        (0, lanes) => format!("[{scalar}; {lanes}]"),
        (axes, lanes) => format!("::tine_vulkan::{array}{scalar}, {}>", axes + usize::from(lanes != 1)),
    }
}
