//! Where calls run.

use super::Result;
use crate::vulkan;

/// Where a call runs. Clones share a Vulkan device.
#[derive(Clone, Debug, PartialEq)]
pub enum Device {
    /// [`vulkan::Device`] can also open a device by name or index, or adopt one that the caller made.
    Vulkan(vulkan::Device),
    /// Runs the program in order on one processor. It needs no driver, and is slow.
    Interpreter,
}

impl Device {
    /// The best Vulkan device, or the interpreter if there is none.
    pub fn auto() -> Device {
        Device::vulkan().unwrap_or(Device::Interpreter)
    }

    /// The best Vulkan device: a discrete one, else an integrated one, else one in software.
    pub fn vulkan() -> Result<Device> {
        Ok(Device::Vulkan(vulkan::Device::best()?))
    }

    pub fn name(&self) -> &str {
        self.as_vulkan().map_or("the interpreter", |device| &device.info().name)
    }

    pub fn as_vulkan(&self) -> Option<&vulkan::Device> {
        if let Device::Vulkan(device) = self { Some(device) } else { None }
    }
}

impl From<vulkan::Device> for Device {
    fn from(device: vulkan::Device) -> Device {
        Device::Vulkan(device)
    }
}
