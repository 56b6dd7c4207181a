//! What the parts of the page share.

use std::fmt::{self, Display, Write};

/// Displays a value as text in HTML, within an element or a quoted attribute.
pub struct Text<T>(pub T);

impl<T: Display> Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.to_string().chars().try_for_each(|letter| match letter {
            '&' | '<' | '>' | '"' | '\'' => write!(f, "&#{};", u32::from(letter)),
            _ if letter.is_control() && !letter.is_ascii_whitespace() => f.write_char(char::REPLACEMENT_CHARACTER),
            _ => f.write_char(letter),
        })
    }
}

/// A message, with what it has between backquotes as code.
pub fn prose(message: &str) -> String {
    let part =
        |(place, part)| if place % 2 == 1 { format!("<code>{}</code>", Text(part)) } else { Text(part).to_string() };
    message.split('`').enumerate().map(part).collect()
}
