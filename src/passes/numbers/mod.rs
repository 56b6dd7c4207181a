//! Lowers arithmetic to what Vulkan defines.
