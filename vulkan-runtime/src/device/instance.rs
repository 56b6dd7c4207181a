//! The Vulkan loader and instance.

use std::ffi::CStr;
use std::sync::{Arc, OnceLock};

use ash::{khr, vk};

use super::context::translate;
use crate::{Error, Result};

pub(crate) struct Instance {
    pub raw: ash::Instance,
    /// The loader that made the instance. An instance without one is the caller's to destroy.
    pub loader: Option<ash::Entry>,
}

impl Instance {
    /// Makes an instance with this loader, or else with the system's.
    pub fn new(loader: Option<&ash::Entry>) -> Result<Arc<Instance>> {
        let loader = loader.map_or_else(system_loader, Ok)?;
        // SAFETY: the call has no requirements.
        let offered = unsafe { loader.enumerate_instance_extension_properties(None) }.map_err(no_driver)?;
        let application = vk::ApplicationInfo::default().engine_name(c"Tine").api_version(vk::API_VERSION_1_2);
        let portability = [khr::portability_enumeration::NAME.as_ptr()];
        let mut info = vk::InstanceCreateInfo::default().application_info(&application);
        if offers(&offered, khr::portability_enumeration::NAME) {
            info = info.enabled_extension_names(&portability).flags(vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR);
        }
        // SAFETY: `info` names only an extension that is offered, and the instance keeps the loader alive.
        let raw = unsafe { loader.create_instance(&info, None) }.map_err(no_driver)?;
        Ok(Arc::new(Instance { raw, loader: Some(loader.clone()) }))
    }

    pub fn borrowed(raw: ash::Instance) -> Arc<Instance> {
        Arc::new(Instance { raw, loader: None })
    }

    pub fn physical_devices(&self) -> Result<Vec<vk::PhysicalDevice>> {
        // SAFETY: the instance is alive.
        unsafe { self.raw.enumerate_physical_devices() }.map_err(no_driver)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        if self.loader.is_some() {
            // SAFETY: we made the instance, and each device made from it holds it until that is destroyed.
            unsafe { self.raw.destroy_instance(None) }
        }
    }
}

pub(super) fn offers(extensions: &[vk::ExtensionProperties], name: &CStr) -> bool {
    extensions.iter().any(|extension| extension.extension_name_as_c_str() == Ok(name))
}

/// The library stays loaded for good, since drivers leave threads and exit handlers behind.
fn system_loader<'a>() -> Result<&'a ash::Entry> {
    static LOADER: OnceLock<Result<ash::Entry, ash::LoadingError>> = OnceLock::new();
    // SAFETY: the system's Vulkan loader is trusted to be what its name says.
    let loader = LOADER.get_or_init(|| unsafe { ash::Entry::load() });
    loader.as_ref().map_err(|error| Error::NoDevice(format!("the Vulkan loader is not installed ({error})")))
}

fn no_driver(result: vk::Result) -> Error {
    match translate(result, "starting Vulkan") {
        Error::Driver { result, .. } => Error::NoDevice(format!("no driver could be started ({result:?})")),
        error => error,
    }
}
