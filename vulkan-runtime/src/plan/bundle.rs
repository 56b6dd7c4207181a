//! The plans of one entry for several targets, as files.

use std::borrow::Cow;
use std::fs;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Plan, Signature};
use crate::array::little_endian;
use crate::file::write_atomically;
use crate::{DeviceInfo, Error, Result};

/// The version of `plan.json` that this crate reads and writes.
pub const FORMAT_VERSION: u32 = 1;
const MANIFEST: &str = "plan.json";

/// One or more valid plans with the same signature.
#[derive(Clone, Debug, PartialEq)]
pub struct Bundle {
    plans: Vec<Plan>,
}

#[derive(Deserialize)]
struct Version {
    format: u32,
}

#[derive(Serialize, Deserialize)]
struct Manifest<'a> {
    format: u32,
    crc32: u32,
    #[serde(borrow)]
    targets: &'a RawValue,
}

#[derive(Serialize, Deserialize)]
struct Entry<'a> {
    /// One for each kernel.
    modules: Vec<Module>,
    plan: Cow<'a, Plan>,
}

#[derive(Serialize, Deserialize)]
struct Module {
    file: String,
    crc32: u32,
}

impl Bundle {
    pub fn new(plans: Vec<Plan>) -> Result<Bundle> {
        if plans.is_empty() || plans.iter().any(|plan| plan.signature != plans[0].signature) {
            return Err(Error::InvalidPlan("there must be at least one plan, and all must have one signature".into()));
        }
        plans.iter().try_for_each(Plan::validate)?;
        Ok(Bundle { plans })
    }

    pub fn plans(&self) -> &[Plan] {
        &self.plans
    }

    pub fn signature(&self) -> &Signature {
        &self.plans[0].signature
    }

    /// Takes the best plan that the device can run: one for its vendor, else the portable one, else any.
    pub fn into_best(mut self, device: &DeviceInfo) -> Result<Plan> {
        self.take_best(device)
    }

    /// The best of the remaining plans for large arrays, if the device can run one.
    pub(crate) fn into_best_for_large_arrays(mut self, device: &DeviceInfo) -> Option<Plan> {
        self.plans.retain(Plan::takes_large_arrays);
        self.plans.first()?;
        self.take_best(device).ok()
    }

    pub(crate) fn take_best(&mut self, device: &DeviceInfo) -> Result<Plan> {
        self.plans.sort_by_key(|plan| {
            let is_for_vendor = device.vendor().is_some_and(|vendor| plan.target.starts_with(vendor));
            let features: usize = plan.kernels.iter().map(|kernel| kernel.features.len()).sum();
            std::cmp::Reverse((!plan.takes_large_arrays(), is_for_vendor, plan.target == "portable", features))
        });
        let fit = |plan: &Plan| plan.check_fit(&device.capabilities, &device.name);
        let best = self.plans.iter().position(|plan| fit(plan).is_ok()).unwrap_or(0);
        fit(&self.plans[best])?;
        Ok(self.plans.swap_remove(best))
    }

    /// The name and contents of each file, with `plan.json` last.
    pub fn to_files(&self) -> Vec<(String, Vec<u8>)> {
        let mut files = Vec::new();
        let mut entries = Vec::new();
        for plan in &self.plans {
            let mut modules = Vec::new();
            for (place, kernel) in plan.kernels.iter().enumerate() {
                let bytes: Vec<u8> = kernel.spirv.iter().flat_map(|word| word.to_le_bytes()).collect();
                // With the checksum in the name, saving never replaces a module of the bundle that was there.
                let crc32 = crc32fast::hash(&bytes);
                let file = format!("{}-{place}-{}-{crc32:08x}.spv", file_word(&plan.target), file_word(&kernel.name));
                files.push((file.clone(), bytes));
                modules.push(Module { file, crc32 });
            }
            entries.push(Entry { modules, plan: Cow::Borrowed(plan) });
        }
        let targets = serde_json::value::to_raw_value(&entries).expect("plans hold only what JSON can");
        let manifest = Manifest { format: FORMAT_VERSION, crc32: text_checksum(&targets), targets: &targets };
        files.push((MANIFEST.into(), serde_json::to_vec_pretty(&manifest).expect("a manifest is JSON")));
        files
    }

    /// Reads the files that [`Bundle::to_files`] gave, such as those embedded by `include_bytes!`.
    pub fn from_files(files: &[(impl AsRef<str>, impl AsRef<[u8]>)]) -> Result<Bundle> {
        Bundle::read(|name| {
            let found = files.iter().find(|(other, _)| other.as_ref() == name);
            found.map(|(_, bytes)| bytes.as_ref()).ok_or_else(|| Error::InvalidPlan(format!("{name} is missing")))
        })
    }

    /// Writes the files into a folder. A bundle that was there stays whole until the new one is, and is then removed.
    pub fn save(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        fs::create_dir_all(folder).map_err(|cause| Error::Io { path: folder.into(), cause })?;
        let old = fs::read(folder.join(MANIFEST)).ok().and_then(|json| read_manifest(&json).ok());
        let files = self.to_files();
        for (name, bytes) in &files {
            let path = folder.join(name);
            write_atomically(&path, bytes).map_err(|cause| Error::Io { path, cause })?;
        }
        for module in old.into_iter().flatten().flat_map(|entry| entry.modules) {
            if files.iter().all(|(name, _)| *name != module.file) {
                // A module that is left behind does no harm.
                let _ = fs::remove_file(folder.join(module.file));
            }
        }
        Ok(())
    }

    /// Reads a folder that [`Bundle::save`] wrote. Damage is detected, but the kernels are trusted code.
    pub fn load(folder: impl AsRef<Path>) -> Result<Bundle> {
        Bundle::read(|name| {
            let path = folder.as_ref().join(name);
            fs::read(&path).map_err(|cause| Error::Io { path, cause })
        })
    }

    fn read<B: AsRef<[u8]>>(read_file: impl Fn(&str) -> Result<B>) -> Result<Bundle> {
        let mut plans = Vec::new();
        for Entry { modules, plan } in read_manifest(read_file(MANIFEST)?.as_ref())? {
            let mut plan = plan.into_owned();
            for (kernel, module) in plan.kernels.iter_mut().zip(modules) {
                let bytes = read_file(&module.file)?;
                if crc32fast::hash(bytes.as_ref()) != module.crc32 {
                    return Err(damaged(&module.file, "its checksum is wrong"));
                }
                kernel.spirv = bytes.as_ref().chunks(4).map(|word| little_endian(word) as u32).collect();
            }
            plans.push(plan);
        }
        Bundle::new(plans)
    }
}

fn read_manifest(json: &[u8]) -> Result<Vec<Entry<'static>>> {
    let unreadable = |error| damaged(MANIFEST, error);
    let Version { format } = serde_json::from_slice(json).map_err(unreadable)?;
    if format != FORMAT_VERSION {
        return Err(Error::InvalidPlan(format!(
            "{MANIFEST} has format version {format}, and this runtime reads version {FORMAT_VERSION}; build it again"
        )));
    }
    let manifest: Manifest = serde_json::from_slice(json).map_err(unreadable)?;
    if text_checksum(manifest.targets) != manifest.crc32 {
        return Err(damaged(MANIFEST, "its checksum is wrong"));
    }
    // The text is as it was written, and expressions may nest as deeply as the compiler allows.
    let mut parser = serde_json::Deserializer::from_str(manifest.targets.get());
    parser.disable_recursion_limit();
    let entries = Vec::<Entry>::deserialize(&mut parser).map_err(unreadable)?;
    let is_plain = |file: &str| file.strip_suffix(".spv").is_some_and(|stem| stem.chars().all(is_file_letter));
    match entries.iter().flat_map(|entry| &entry.modules).find(|module| !is_plain(&module.file)) {
        Some(module) => Err(damaged(MANIFEST, format!("{:?} is not the name of a module", module.file))),
        None => Ok(entries),
    }
}

fn damaged(file: &str, how: impl std::fmt::Display) -> Error {
    Error::InvalidPlan(format!("{file} is damaged: {how}"))
}

/// Leaves out white space, so that a formatter or a change of line endings does no damage.
fn text_checksum(json: &RawValue) -> u32 {
    crc32fast::hash(&json.get().bytes().filter(|byte| !byte.is_ascii_whitespace()).collect::<Vec<_>>())
}

fn is_file_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '-' | '_')
}

fn file_word(name: &str) -> String {
    name.chars().take(48).map(|letter| if is_file_letter(letter) { letter } else { '_' }).collect()
}
