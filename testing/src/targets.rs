//! Profiles of devices that need not exist, spelled as a named profile and changes to it: `amd subgroup=4 busy=1024`.

use tine::Target;

use crate::choices::Choices;

/// Each setting, how many random targets in ten change it, and its values.
///
/// Small ones let small inputs reach the kernels for large ones.
const SETTINGS: &[(&str, usize, &[&str])] = &[
    ("subgroup", 5, &["4", "8", "4", "8", "16", "64", "none"]),
    ("busy", 5, &["1024", "1024", "4096", "16384"]),
    ("matrices", 8, &["8"]),
    ("registers", 2, &["48", "32", "256"]),
    ("group", 2, &["128", "256"]),
    ("shared", 2, &["16384"]),
    ("buffers", 2, &["4", "8"]),
    ("cuts-loops", 2, &["true", "false"]),
    (
        "without",
        2,
        &["Storage8,Storage16", "Int64Atomics", "PackedDot", "BufferFloatAdd,SharedFloatAdd", "RoundToEven"],
    ),
];

pub(crate) fn choose(choose: &mut Choices) -> Vec<String> {
    let name = choose.pick(&Target::NAMES).to_string();
    let change = |(key, tenths, values): &(&str, usize, &[&str])| {
        let (is_changed, value) = (choose.below(10) < *tenths, choose.pick(values));
        is_changed.then(|| format!("{key}={value}"))
    };
    [name].into_iter().chain(SETTINGS.iter().filter_map(change)).collect()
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
