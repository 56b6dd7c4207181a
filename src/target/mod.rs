//! A device's limits and costs, as data.

use tine_vulkan::Scalar::{F16, F32, I8, I32, U8, U32};
use tine_vulkan::plan::Feature::{self, *};
use tine_vulkan::plan::{Capabilities, MatrixShape};

#[derive(Clone, Debug, PartialEq)]
pub struct Target {
    pub name: String,
    pub capabilities: Capabilities,
    /// About how many invocations keep the whole device busy.
    pub busy_invocations: u32,
    /// How many words an invocation can keep in registers before that costs more than it gains.
    pub registers: u32,
    /// How many it can have at all, where one kernel can then do the work of several.
    pub most_registers: u32,
    /// How many values that are the same in all lanes take the room of one that is not.
    pub uniforms_in_a_register: u32,
    /// Whether `NMin` and `NMax` are measured to keep the language's rule for NaN.
    pub native_min_max: bool,
    /// Whether `Fma` is measured to round once.
    pub fuses_fma: bool,
    /// Whether to trust `Exp2` with NaN, `PackHalf` with infinity, and a cast with a `u32` past 2^31. SwiftShader gets
    /// all three wrong.
    pub trusts_edges: bool,
    /// Whether kernels must keep to the SPIR-V that naga, the translator in wgpu, understands.
    pub is_for_naga: bool,
    /// Whether kernels reach buffers by their addresses, with 64-bit offsets.
    pub large_arrays: bool,
    /// Whether a packed dot product of four bytes is one instruction.
    pub has_fast_dots: bool,
    pub private_arrays: PrivateArrays,
    /// What is not done for this target. It is for comparisons, and is empty in every profile.
    pub skipped: Vec<Optimisation>,
}

/// When an invocation's array that data indexes is better in registers than in memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PrivateArrays {
    /// The most words that such arrays may hold at once.
    pub budget: usize,
    /// The most words among which a load may choose. Each costs a select.
    pub load_choices: usize,
    /// Likewise for a store, where each costs a comparison too.
    pub store_choices: usize,
}

/// An optimisation of kernels that can be switched off, to see what it gains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Optimisation {
    PrivateArrays,
    Branches,
    Exits,
    Masks,
    Widening,
    Vectorize,
}

impl Optimisation {
    pub const ALL: [Optimisation; 6] =
        [Self::PrivateArrays, Self::Branches, Self::Exits, Self::Masks, Self::Widening, Self::Vectorize];

    /// The name of its scheduling command.
    pub fn name(self) -> &'static str {
        match self {
            Self::PrivateArrays => "private-arrays",
            Self::Branches => "uniform-branches",
            Self::Exits => "unroll-exits",
            Self::Masks => "masks",
            Self::Widening => "widening",
            Self::Vectorize => "vectorize",
        }
    }
}

const NVIDIA: u32 = 0x10de;
const AMD: u32 = 0x1002;
const INTEL: u32 = 0x8086;

/// What every current desktop driver offers.
const DESKTOP: [Feature; 8] =
    [Int64, Storage8, Storage16, PackedDot, PreserveNan32, RoundToEven, Int64Atomics, Reconvergence];

impl Target {
    /// The named profiles, the most demanding first.
    pub const NAMES: [&str; 6] = ["nvidia", "amd", "intel-dg2", "intel-dg1", "portable", "wgpu"];

    pub fn named(name: &str) -> Option<Target> {
        let desktop = |vendor, extra: &[Feature], subgroup_size, shared_kib: u32| {
            let capabilities = Capabilities {
                features: [&DESKTOP[..], extra].concat(),
                subgroup_sizes: vec![subgroup_size],
                matrices: Vec::new(),
                max_group_size: 1024,
                shared_bytes: shared_kib << 10,
                push_constant_bytes: 128,
                storage_buffers: 30,
                cuts_loops: false,
            };
            Target { name: name.into(), ..Target::for_device(vendor, capabilities) }
        };
        Some(match name {
            "nvidia" => desktop(NVIDIA, &[Float64, PreserveNan64, BufferFloatAdd, SharedFloatAdd], 32, 48)
                .with_matrices(16, [16, 32]),
            "amd" => desktop(AMD, &[Float64, PreserveNan64], 64, 32),
            "intel-dg2" => desktop(INTEL, &[BufferFloatAdd], 16, 64).with_matrices(8, [16, 32]),
            "intel-dg1" => {
                let mut target = desktop(INTEL, &[], 16, 64);
                target.capabilities.features.retain(|&feature| feature != Int64Atomics);
                target
            }
            "portable" => Target::portable(),
            "wgpu" => Target::wgpu(),
            _ => return None,
        })
    }

    /// The least that Vulkan 1.2 promises, with floats that keep NaN, and 64-bit types for programs that use them.
    pub fn portable() -> Target {
        let capabilities = Capabilities {
            features: vec![Int64, Float64, PreserveNan32, PreserveNan64],
            subgroup_sizes: Vec::new(),
            matrices: Vec::new(),
            max_group_size: 128,
            shared_bytes: 16 << 10,
            push_constant_bytes: 128,
            storage_buffers: 4,
            cuts_loops: true,
        };
        Target { name: "portable".into(), ..Target::for_device(0, capabilities) }
    }

    /// The default limits of the wgpu library, with no optional feature: no 64-bit types, subgroups or push constants.
    pub fn wgpu() -> Target {
        let mut target = Target { name: "wgpu".into(), is_for_naga: true, ..Target::portable() };
        target.capabilities.features.clear();
        target.capabilities.max_group_size = 256;
        target.capabilities.push_constant_bytes = 0;
        target.capabilities.storage_buffers = 8;
        target
    }

    /// The profile of a device that is at hand, by its PCI vendor id.
    pub fn for_device(vendor: u32, mut capabilities: Capabilities) -> Target {
        let (busy_invocations, registers, most_registers) = match vendor {
            NVIDIA => (132 * 2048, 128, 224),
            AMD => (1 << 17, 128, 224),
            INTEL => (1 << 16, 48, 48),
            _ => (1 << 16, 96, 224),
        };
        if vendor == INTEL {
            // Its register file is shared by the lanes, so 32 of them would leave each too few.
            capabilities.subgroup_sizes.sort_by_key(|&size| size != 16);
        }
        let (native_min_max, fuses_fma) = (vendor == NVIDIA, vendor == NVIDIA);
        let (name, trusts_edges) = ("device".into(), matches!(vendor, NVIDIA | AMD | INTEL));
        let has_fast_dots = matches!(vendor, NVIDIA | AMD | INTEL) && capabilities.has(PackedDot);
        // `docs/kernels.md` has the statistics behind these. Intel's generations are told apart by their atomics.
        let (budget, load_choices, store_choices) = match vendor {
            AMD => (64, 64, 32),
            INTEL if capabilities.has(BufferFloatAdd) => (32, 32, 16),
            INTEL => (64, 64, 32),
            _ => (32, 16, 16),
        };
        Target {
            name,
            capabilities,
            busy_invocations,
            registers,
            most_registers,
            uniforms_in_a_register: if vendor == INTEL { 2 } else { 32 },
            native_min_max,
            fuses_fma,
            trusts_edges,
            has_fast_dots,
            private_arrays: PrivateArrays { budget, load_choices, store_choices },
            skipped: Vec::new(),
            large_arrays: false,
            is_for_naga: false,
        }
    }

    /// This profile, with square cooperative matrices of this side, and these depths for `f16` and for bytes.
    pub fn with_matrices(mut self, side: u32, [halves, bytes]: [u32; 2]) -> Target {
        let shape = |(ty, total, depth)| MatrixShape { operands: [ty; 2], total, rows: side, columns: side, depth };
        self.capabilities.matrices = [(F16, F32, halves), (I8, I32, bytes), (U8, U32, bytes)].map(shape).into();
        self.capabilities.features.extend((!self.has(CooperativeMatrix)).then_some(CooperativeMatrix));
        self
    }

    /// This profile, for arrays that are too large to bind.
    pub fn for_large_arrays(&self) -> Target {
        let mut target = Target { large_arrays: true, ..self.clone() };
        target.capabilities.features.extend([Int64, DeviceAddress].into_iter().filter(|&feature| !self.has(feature)));
        target
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.capabilities.has(feature)
    }

    /// The size to which kernels pin their subgroups, if they may use any.
    pub fn subgroup_size(&self) -> Option<u32> {
        self.capabilities.subgroup_sizes.first().copied()
    }

    /// The greatest power of two that is at most `wanted` and fits a workgroup.
    pub fn group_size(&self, wanted: u32) -> u32 {
        1 << wanted.min(self.capabilities.max_group_size).ilog2()
    }
}
