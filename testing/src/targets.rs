//! Profiles of devices that need not exist, spelled as a named profile and changes to it: `amd subgroup=4 busy=1024`.

use tine::Target;

use crate::choices::Choices;

/// Each setting, with the values that random targets take. Small ones let small inputs reach the kernels for large ones.
const SETTINGS: &[(&str, &[&str])] = &[
    ("subgroup", &["4", "8", "4", "8", "16", "64", "none"]),
    ("busy", &["1024", "1024", "4096", "16384"]),
    ("registers", &["48", "32", "256"]),
    ("group", &["128", "256"]),
    ("shared", &["16384"]),
    ("buffers", &["4", "8"]),
    ("cuts-loops", &["true", "false"]),
    ("without", &["Storage8,Storage16", "Int64Atomics", "PackedDot", "BufferFloatAdd,SharedFloatAdd", "RoundToEven"]),
];

pub(crate) fn choose(choose: &mut Choices) -> Vec<String> {
    let name = choose.pick(&Target::NAMES).to_string();
    let change = |(place, (key, values)): (usize, &(&str, &[&str]))| {
        let (is_changed, value) = (choose.one_in(if place < 2 { 2 } else { 5 }), choose.pick(values));
        is_changed.then(|| format!("{key}={value}"))
    };
    [name].into_iter().chain(SETTINGS.iter().enumerate().filter_map(change)).collect()
}

pub fn parse(words: &[String]) -> Option<Target> {
    let (name, changes) = words.split_first()?;
    let mut target = Target { name: words.join(" "), ..Target::named(name)? };
    for change in changes {
        let capabilities = &mut target.capabilities;
        match change.split_once('=')? {
            ("subgroup", "none") => capabilities.subgroup_sizes.clear(),
            ("subgroup", size) => capabilities.subgroup_sizes = vec![size.parse().ok()?],
            ("busy", count) => target.busy_invocations = count.parse().ok()?,
            ("registers", count) => target.registers = count.parse().ok()?,
            ("group", size) => capabilities.max_group_size = size.parse().ok()?,
            ("shared", bytes) => capabilities.shared_bytes = bytes.parse().ok()?,
            ("buffers", count) => capabilities.storage_buffers = count.parse().ok()?,
            ("cuts-loops", cuts) => capabilities.cuts_loops = cuts.parse().ok()?,
            ("matrices", side) => target = side.parse().ok().map(|side| target.with_matrices(side, [side; 2]))?,
            ("without", names) => {
                capabilities.features.retain(|feature| !names.split(',').any(|name| name == format!("{feature:?}")))
            }
            _ => return None,
        }
    }
    Some(target)
}
