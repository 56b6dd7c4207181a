//! The values of number and string tokens.

use tine_vulkan::Scalar;

use super::ast::Number;

/// Gives the value and the suffix, or what is wrong.
pub fn number(text: &str) -> Result<(Number, Option<Scalar>), String> {
    let (radix, body) = [(16, "0x"), (8, "0o"), (2, "0b")]
        .into_iter()
        .find_map(|(radix, prefix)| Some((radix, text.strip_prefix(prefix)?)))
        .unwrap_or((10, text));
    let suffix = Scalar::ALL
        .into_iter()
        .find(|scalar| (scalar.is_int() || scalar.is_float() && radix == 10) && body.ends_with(scalar.name()));
    let digits = body[..body.len() - suffix.map_or(0, |scalar| scalar.name().len())].replace('_', "");

    if !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix)) && !suffix.is_some_and(Scalar::is_float) {
        let value = u64::from_str_radix(&digits, radix).map_err(|_| "no integer type has more than 64 bits")?;
        return Ok((Number::Int(value.into()), suffix));
    }
    match (digits.parse(), digits.parse()) {
        (Ok(_), Ok(_)) if suffix.is_some_and(Scalar::is_int) => Err("a float cannot have an integer's suffix".into()),
        (Ok(wide), Ok(narrow)) if radix == 10 => Ok((Number::Float { wide, narrow }, suffix)),
        _ => Err("numbers are written like `12`, `0xff`, `1.5` or `1e-3`; a suffix is a type, as in `1.5f32`".into()),
    }
}

/// Takes a string with its quotes, and gives its characters or `None` if an escape is unknown.
pub fn text(quoted: &str) -> Option<String> {
    let mut rest = &quoted[1..quoted.len() - 1];
    let mut text = String::new();
    while let Some((before, after)) = rest.split_once('\\') {
        text += before;
        let mut chars = after.chars();
        let escape = chars.next()?;
        rest = chars.as_str();
        match escape {
            'n' => text.push('\n'),
            'r' => text.push('\r'),
            't' => text.push('\t'),
            '\\' | '"' | '\'' => text.push(escape),
            '\n' | '\r' => rest = rest.trim_start(),
            'u' => {
                let (digits, after) = rest.strip_prefix('{')?.split_once('}')?;
                text.push(char::from_u32(u32::from_str_radix(digits, 16).ok()?)?);
                rest = after;
            }
            _ => return None,
        }
    }
    Some(text + rest)
}
