//! The products of cooperative matrices that a device offers.

use ash::{khr, vk};

use super::context::translate;
use crate::plan::MatrixShape;
use crate::{Result, Scalar};

/// Those of a subgroup that have 32-bit totals, which do not saturate, and that keep NaN.
///
/// # Safety
/// `loader` must have made `instance`, and `raw` must be a device of that which has `VK_KHR_cooperative_matrix`.
pub(super) unsafe fn matrix_shapes(
    loader: &ash::Entry,
    instance: &ash::Instance,
    raw: vk::PhysicalDevice,
    floats: &vk::PhysicalDeviceVulkan12Properties,
) -> Result<Vec<MatrixShape>> {
    let extension = khr::cooperative_matrix::Instance::new(loader, instance);
    // SAFETY: the caller promises it.
    let offered = unsafe { extension.get_physical_device_cooperative_matrix_properties(raw) };
    let offered = offered.map_err(|result| translate(result, "listing a device's cooperative matrices"))?;
    let keeps_nan = floats.shader_signed_zero_inf_nan_preserve_float16 != 0;
    let operand = |ty| match ty {
        vk::ComponentTypeKHR::FLOAT16 => keeps_nan.then_some(Scalar::F16),
        vk::ComponentTypeKHR::SINT8 => Some(Scalar::I8),
        vk::ComponentTypeKHR::UINT8 => Some(Scalar::U8),
        _ => None,
    };
    let shape = |offer: &vk::CooperativeMatrixPropertiesKHR| {
        let total = match offer.c_type {
            vk::ComponentTypeKHR::FLOAT32 => Scalar::F32,
            vk::ComponentTypeKHR::SINT32 => Scalar::I32,
            vk::ComponentTypeKHR::UINT32 => Scalar::U32,
            _ => return None,
        };
        let is_plain = offer.result_type == offer.c_type && offer.saturating_accumulation == vk::FALSE;
        (is_plain && offer.scope == vk::ScopeKHR::SUBGROUP).then_some(MatrixShape {
            operands: [operand(offer.a_type)?, operand(offer.b_type)?],
            total,
            rows: offer.m_size,
            columns: offer.n_size,
            depth: offer.k_size,
        })
    };
    Ok(offered.iter().filter_map(shape).collect())
}
