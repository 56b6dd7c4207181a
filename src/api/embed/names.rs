//! A program's names as Rust identifiers. The two languages allow the same letters, and Tine reserves Rust's keywords.

/// As a parameter's name, each of these would be a pattern.
const UNUSABLE: [&str; 5] = ["_", "Err", "None", "Ok", "Some"];

/// Distinct identifiers for these names. A name that is unusable, or is an earlier one's, gains underscores.
pub(super) fn identifiers(names: &[&str]) -> Vec<String> {
    let mut chosen: Vec<String> = Vec::new();
    for (place, &name) in names.iter().enumerate() {
        let mut word = name.to_owned();
        if UNUSABLE.contains(&name) || names[..place].contains(&name) {
            while names.contains(&word.as_str()) || chosen.contains(&word) {
                word.push('_');
            }
        }
        chosen.push(word);
    }
    chosen
}
