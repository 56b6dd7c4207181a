//! Plans that are part of the executable.

use std::fmt;

use smallvec::SmallVec;

use super::Program;
use crate::device::lock;
use crate::plan::Bundle;
use crate::typed::Results;
use crate::{Argument, Device, Result};

/// The files of a [`Bundle`], which each device loads when it first needs them. `tine::embed` writes one for each entry.
pub struct Embedded {
    files: &'static [(&'static str, &'static [u8])],
}

impl Embedded {
    pub const fn new(files: &'static [(&'static str, &'static [u8])]) -> Embedded {
        Embedded { files }
    }

    pub fn bundle(&self) -> Result<Bundle> {
        Bundle::from_files(self.files)
    }

    /// The best of the plans for this device, which keeps it loaded until it closes.
    pub fn on(&self, device: &Device) -> Result<Program> {
        let (key, known) = ((self.files.as_ptr().addr(), self.files.len()), device.embedded());
        let found = lock(known).get(&key).cloned();
        let (loaded, large) = match found {
            Some(parts) => parts,
            None => {
                let Program { loaded, large, .. } = device.load_best(self.bundle()?)?;
                lock(known).entry(key).or_insert((loaded, large)).clone()
            }
        };
        Ok(Program { device: device.clone(), loaded, large })
    }

    /// What generated functions call. An argument that is `None` takes its default.
    #[doc(hidden)]
    pub fn call(&self, device: &Device, arguments: &[(&str, Option<Argument>)]) -> Result<Results> {
        let given = arguments.iter().filter_map(|(name, argument)| Some((*name, argument.clone()?)));
        let (results, _) = self.on(device)?.start(&given.collect::<SmallVec<_, 16>>())?.finish()?;
        Ok(Results::new(results))
    }
}

impl fmt::Debug for Embedded {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_list().entries(self.files.iter().map(|(name, _)| name)).finish()
    }
}
