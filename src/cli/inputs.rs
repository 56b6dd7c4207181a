//! Turns `name=value` words into arrays of the types that the entry asks for.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{BufReader, Cursor, Read, Seek};
use std::path::Path;

use clap_lex::OsStrExt;
use tine::diagnostic::Diagnostic;
use tine::plan::{Param, Signature};
use tine::values::{self, npy};
use tine::{Argument, Array, Scalar};

use super::picture;

/// Enough of a file to tell its format.
const SIGNATURE_BYTES: u64 = 16;

pub struct Inputs(Vec<(String, Array)>);

impl Inputs {
    pub fn read(words: &[OsString], signature: &Signature) -> Result<Inputs, Diagnostic> {
        words.iter().map(|word| read_word(word, signature)).collect::<Result<_, _>>().map(Inputs)
    }

    pub fn arguments(&self) -> Vec<(&str, Argument<'_>)> {
        self.0.iter().map(|(name, array)| (name.as_str(), array.into())).collect()
    }
}

fn read_word(word: &OsStr, signature: &Signature) -> Result<(String, Array), Diagnostic> {
    let Some((name, value)) = word.split_once("=") else {
        let example = signature.params.first().map_or("name", |param| &param.name);
        return Err(Diagnostic::error(format!("`{}` is not of the form `name=value`", word.display()))
            .help(format!("arguments go by name, as in `{example}={}`; the entry is `{signature}`", word.display())));
    };
    let name = name.to_string_lossy().into_owned();
    let array = if let Some(param) = signature.params.iter().find(|param| param.name == name) {
        read_value(value, param, signature)?
    } else if signature.sizes.iter().any(|size| size.name == name) {
        values::parse_literal(&value.to_string_lossy(), Scalar::I64).map_err(|_| {
            Diagnostic::error(format!("the size `{name}` takes a whole number, not `{}`", value.display()))
        })?
    } else {
        let names =
            signature.params.iter().map(|param| &param.name).chain(signature.sizes.iter().map(|size| &size.name));
        let unknown = Diagnostic::error(format!("unknown argument `{name}`"));
        return Err(unknown.help(format!("the entry is `{signature}`")).suggest(&name, names));
    };
    Ok((name, array))
}

fn read_value(value: &OsStr, param: &Param, signature: &Signature) -> Result<Array, Diagnostic> {
    let (text, path) = (value.to_string_lossy(), Path::new(value));
    let wanted = format!("`{}: {}`", param.name, signature.spell_type(&param.ty));
    let has_extension = path.extension().is_some_and(|end| end.to_string_lossy().starts_with(char::is_alphabetic));
    let means_a_file = path.exists() || (!text.starts_with('[') && (has_extension || !param.ty.axes.is_empty()));
    match values::parse_literal(&text, param.ty.scalar) {
        Ok(array) => Ok(array),
        Err(_) if text.is_empty() => Err(Diagnostic::error(format!("there is no value after the `=` for {wanted}"))),
        Err(_) if means_a_file => read_file(path, param)
            .map_err(|cause| Diagnostic::error(format!("cannot read `{text}` as {wanted}: {cause}"))),
        Err(cause) => Err(Diagnostic::error(format!("bad value for {wanted}: {cause}"))),
    }
}

/// The contents say what a file is, whatever its name.
fn read_file(path: &Path, Param { ty, .. }: &Param) -> Result<Array, Box<dyn std::error::Error>> {
    let mut file = File::open(path)?;
    let mut start = Vec::new();
    (&mut file).take(SIGNATURE_BYTES).read_to_end(&mut start)?;
    if start.is_empty() {
        return Err("the file is empty".into());
    }
    if image::guess_format(&start).is_ok() {
        if file.rewind().is_ok() {
            return Ok(picture::read(BufReader::new(file), ty)?);
        }
        // Decoders move about in a file, which a pipe does not allow.
        file.read_to_end(&mut start)?;
        return Ok(picture::read(Cursor::new(start), ty)?);
    }
    if !start.starts_with(npy::MAGIC) && !start.starts_with(b"PK") {
        return Err("it is neither a `.npy` file nor a PNG, JPEG, TIFF, BMP, WebP or PNM image".into());
    }
    let array = npy::read_as(start.chain(file), ty.scalar)?;
    let rank = ty.axes.len() + usize::from(ty.lanes > 1);
    if array.shape().len() != rank {
        let lanes = if ty.lanes > 1 { ", the last for the lanes" } else { "" };
        return Err(format!("its shape is {:?}, and the number of axes must be {rank}{lanes}", array.shape()).into());
    }
    Ok(array)
}
