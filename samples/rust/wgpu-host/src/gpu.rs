//! A wgpu device with default limits, and a plan's kernels on it.

use std::cell::RefCell;

use tine_vulkan::plan::{Access, BUFFER_MULTIPLE, GRID_WIDTH, Kernel, Plan, UNIFORM_BYTES};
use wgpu::util::DeviceExt;
use wgpu::{Buffer, BufferUsages as Usage};

use crate::Result;

const USAGE: Usage = Usage::STORAGE.union(Usage::UNIFORM).union(Usage::COPY_SRC).union(Usage::COPY_DST);

pub struct Gpu {
    device: wgpu::Device,
    queue: wgpu::Queue,
    kernels: Vec<(wgpu::ComputePipeline, Vec<Access>)>,
    /// What has not been submitted yet. wgpu places the barriers.
    encoder: RefCell<wgpu::CommandEncoder>,
}

impl Gpu {
    pub fn open(plan: &Plan) -> Result<Gpu> {
        let descriptor = wgpu::InstanceDescriptor::new_without_display_handle_from_env();
        let adapter = pollster::block_on(wgpu::Instance::new(descriptor).request_adapter(&Default::default()))?;
        let (device, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
        let kernels = plan.kernels.iter().map(|kernel| (pipeline(&device, kernel), kernel.bindings.clone())).collect();
        let encoder = device.create_command_encoder(&Default::default()).into();
        Ok(Gpu { device, queue, kernels, encoder })
    }

    pub fn allocate(&self, bytes: u64) -> Buffer {
        let size = bytes.max(1).next_multiple_of(BUFFER_MULTIPLE as u64);
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size,
            usage: USAGE,
            mapped_at_creation: false,
        })
    }

    pub fn upload(&self, mut contents: Vec<u8>) -> Buffer {
        contents.resize(contents.len().max(1).next_multiple_of(BUFFER_MULTIPLE), 0);
        self.device.create_buffer_init(&wgpu::util::BufferInitDescriptor {
            label: None,
            contents: &contents,
            usage: USAGE,
        })
    }

    pub fn copy(&self, (to, to_offset): (&Buffer, u64), (from, from_offset): (&Buffer, u64), bytes: u64) {
        self.encoder.borrow_mut().copy_buffer_to_buffer(from, from_offset, to, to_offset, bytes);
    }

    pub fn dispatch(&self, kernel: u32, groups: u32, buffers: &[&Buffer]) {
        let (pipeline, accesses) = &self.kernels[kernel as usize];
        let entries = (0..).zip(buffers.iter().zip(accesses)).map(|(binding, (&buffer, &access))| {
            let size = if access == Access::Uniform { buffer.size().min(UNIFORM_BYTES as u64) } else { buffer.size() };
            let range = wgpu::BufferBinding { buffer, offset: 0, size: wgpu::BufferSize::new(size) };
            wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(range) }
        });
        let (layout, entries) = (&pipeline.get_bind_group_layout(0), &entries.collect::<Vec<_>>());
        let group = self.device.create_bind_group(&wgpu::BindGroupDescriptor { label: None, layout, entries });
        let mut encoder = self.encoder.borrow_mut();
        let mut pass = encoder.begin_compute_pass(&Default::default());
        pass.set_pipeline(pipeline);
        pass.set_bind_group(0, &group, &[]);
        pass.dispatch_workgroups(groups.min(GRID_WIDTH), groups.div_ceil(GRID_WIDTH), 1);
    }

    pub fn submit(&self) {
        self.queue.submit([self.encoder.replace(self.device.create_command_encoder(&Default::default())).finish()]);
    }

    /// Waits for all that came before.
    pub fn download(&self, buffer: &Buffer) -> Result<Vec<u8>> {
        let (size, usage) = (buffer.size(), Usage::MAP_READ | Usage::COPY_DST);
        let staging =
            self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false });
        self.copy((&staging, 0), (buffer, 0), size);
        self.submit();
        // If mapping fails, so does `get_mapped_range`.
        staging.map_async(wgpu::MapMode::Read, .., drop);
        self.device.poll(wgpu::PollType::wait_indefinitely())?;
        Ok(staging.get_mapped_range(..)?.to_vec())
    }
}

fn pipeline(device: &wgpu::Device, kernel: &Kernel) -> wgpu::ComputePipeline {
    let entry = |(binding, &access)| {
        let ty = match access {
            Access::Uniform => wgpu::BufferBindingType::Uniform,
            _ => wgpu::BufferBindingType::Storage { read_only: access == Access::Read },
        };
        let ty = wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None };
        wgpu::BindGroupLayoutEntry { binding, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }
    };
    let (label, entries) = (Some(kernel.name.as_str()), &(0..).zip(&kernel.bindings).map(entry).collect::<Vec<_>>());
    let group = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label, entries });
    let layout = wgpu::PipelineLayoutDescriptor { label, bind_group_layouts: &[Some(&group)], immediate_size: 0 };
    let source = wgpu::ShaderSource::SpirV(kernel.spirv[..].into());
    device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label,
        layout: Some(&device.create_pipeline_layout(&layout)),
        module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label, source }),
        entry_point: Some("main"),
        // Kernels write shared memory before they read it, and some drivers take minutes to compile the zeroing.
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &[],
            zero_initialize_workgroup_memory: false,
        },
        cache: None,
    })
}
