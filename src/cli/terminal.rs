//! Standard output and standard error.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::sync::Mutex;

use tine::diagnostic::Diagnostic;
use tine::source::Sources;
use tine::{Error, Remark, Result};

/// A reader that stops early, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(super::refusal(Diagnostic::error(format!("cannot write to standard output: {cause}"))))
        }
        _ => Ok(()),
    }
}

pub fn report(error: &Error) {
    say(&error.render(has_colour()));
}

pub fn warn(warning: Diagnostic) {
    warn_in(warning, &Sources::default());
}

pub fn warn_in(warning: Diagnostic, sources: &Sources) {
    say(&warning.render(sources, has_colour()));
}

/// Says what a schedule prints, and each of its warnings once, however many targets it is run for.
pub fn listener() -> impl Fn(&Remark, &Sources) {
    let warned = Mutex::new(HashSet::new());
    move |remark, sources| match remark {
        Remark::Printed(text) => say(text),
        Remark::Warning(warning) => {
            let text = warning.render(sources, has_colour());
            if warned.lock().is_ok_and(|mut warned| warned.insert(text.clone())) {
                say(&text);
            }
        }
    }
}

fn say(message: &str) {
    // There is nowhere left to report that this failed.
    let _ = writeln!(io::stderr(), "{message}");
}

fn has_colour() -> bool {
    io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// The first message of an error, without its source lines.
pub fn gist(error: &Error) -> &str {
    &error.diagnostics()[0].message
}

/// `1 kernel`, `2 dispatches`.
pub fn count(number: u64, noun: &str) -> String {
    let ending = if noun.ends_with("ch") { "es" } else { "s" };
    format!("{number} {noun}{}", if number == 1 { "" } else { ending })
}

/// `12 B`, `1.5 MiB`.
pub fn bytes(count: u64) -> String {
    match count.checked_ilog(1024).unwrap_or(0).min(3) {
        0 => format!("{count} B"),
        power => {
            format!("{:.1} {}", count as f64 / 1024f64.powi(power as i32), ["KiB", "MiB", "GiB"][power as usize - 1])
        }
    }
}

pub fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string_pretty(value).expect("reports hold only what JSON can") + "\n"
}
