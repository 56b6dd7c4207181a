//! Builds Vulkan compute modules on rspirv.
