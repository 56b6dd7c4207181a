//! A Vulkan loader that stands before the real one, to count calls and handles, to make calls fail, and to show the
//! memory of other devices.
//!
//! Its state is the thread's own, so it serves one device at a time on each thread.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_void};
use std::mem::transmute;
use std::sync::LazyLock;

use tine_vulkan::DeviceOptions;
use tine_vulkan::ash::{self, vk};

#[derive(Clone, Copy, Debug, Default)]
pub enum Fault {
    #[default]
    None,
    /// Of the calls whose names start with `prefix`, this many succeed, and then `times` fail with `result`.
    Fail { prefix: &'static str, after: usize, times: usize, result: vk::Result },
    /// Submissions signal their fences and do nothing, as a lost device may.
    SkipWork,
    /// There are this many copies of the first device, of which only the last opens.
    Devices(usize),
}

/// A type of memory that a pretended device has.
#[derive(Clone, Copy)]
pub struct MemoryType {
    pub flags: vk::MemoryPropertyFlags,
    /// Whether the host must keep out of it. A mapping of it then shows other bytes than the device sees.
    pub is_barred: bool,
}

#[derive(Default)]
struct State {
    real: HashMap<&'static str, unsafe extern "system" fn()>,
    /// The calls that succeeded.
    calls: HashMap<&'static str, usize>,
    fault: Fault,
    has_struck: bool,
    live_handles: isize,
    cached_bytes: usize,
    /// Stands for the device's own types, unless it is empty.
    memory_types: Vec<MemoryType>,
    /// The real type that serves for all of those.
    coherent_type: u32,
    /// The bytes that the host sees of each allocation of a barred type.
    decoys: HashMap<u64, Vec<u8>>,
}

thread_local! {
    static STATE: RefCell<State> = RefCell::default();
}

// SAFETY: the system's Vulkan loader is trusted.
pub static LOADER: LazyLock<ash::Entry> = LazyLock::new(|| unsafe { ash::Entry::load() }.unwrap());

pub fn options() -> DeviceOptions {
    // SAFETY: the function behaves as `vkGetInstanceProcAddr` does.
    let loader = unsafe { ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr }) };
    DeviceOptions { loader: Some(loader), ..crate::options() }
}

/// Runs `work`, and tells how often it called each function.
pub fn count<T>(work: impl FnOnce() -> T) -> (T, impl Fn(&str) -> usize + 'static) {
    STATE.with_borrow_mut(|state| state.calls.clear());
    let outcome = work();
    let calls = STATE.with_borrow(|state| state.calls.clone());
    let of = move |name: &str| {
        assert!(HOOKS.iter().any(|&(hook, _)| hook == name), "{name} is not counted");
        calls.get(name).copied().unwrap_or(0)
    };
    (outcome, of)
}

/// Runs `work` under a fault, and tells whether the fault struck.
pub fn inject<T>(fault: Fault, work: impl FnOnce() -> T) -> (T, bool) {
    STATE.with_borrow_mut(|state| (state.fault, state.has_struck) = (fault, false));
    let outcome = work();
    STATE.with_borrow_mut(|state| state.fault = Fault::None);
    (outcome, STATE.with_borrow(|state| state.has_struck))
}

/// Runs `work` as if devices had these types of memory. It must drop all that it opens.
pub fn with_memory(types: &[MemoryType], work: impl FnOnce()) {
    STATE.with_borrow_mut(|state| state.memory_types = types.to_vec());
    work();
    STATE.with_borrow_mut(|state| (state.memory_types, state.decoys) = Default::default());
}

pub fn live_handles() -> isize {
    STATE.with_borrow(|state| state.live_handles)
}

/// The size of the data that the last pipeline cache started with.
pub fn cached_bytes() -> usize {
    STATE.with_borrow(|state| state.cached_bytes)
}

fn strike(name: &str) -> Option<vk::Result> {
    STATE.with_borrow_mut(|state| {
        let result = match &mut state.fault {
            Fault::Fail { prefix, after, times, result } if name.starts_with(*prefix) && *times > 0 => {
                if *after > 0 {
                    *after -= 1;
                    return None;
                }
                *times -= 1;
                *result
            }
            Fault::Devices(left @ 2..) if name == "vkCreateDevice" => {
                *left -= 1;
                vk::Result::ERROR_INITIALIZATION_FAILED
            }
            _ => return None,
        };
        state.has_struck = true;
        Some(result)
    })
}

fn note(name: &'static str) {
    let starts = |prefixes: [&str; 2]| isize::from(prefixes.iter().any(|prefix| name.starts_with(prefix)));
    STATE.with_borrow_mut(|state| {
        *state.calls.entry(name).or_default() += 1;
        state.live_handles += starts(["vkCreate", "vkAllocateMemory"]) - starts(["vkDestroy", "vkFreeMemory"]);
    });
}

/// `F` must be the type of the function.
unsafe fn real<F>(name: &str) -> F {
    // SAFETY: the caller promises it.
    STATE.with_borrow(|state| unsafe { std::mem::transmute_copy(&state.real[name]) })
}

/// Every handle and pointer is passed as a word, which holds on 64-bit machines.
type Word = *mut c_void;
type Hook = fn() -> *const ();

macro_rules! hooks {
    (
        fallible { $($name:ident($($arg:ident: $ty:ty),*) $($before:block)? $(=> $success:block)?)* }
        plain { $($plain:ident($($a:ident: $t:ty),*) $($after:block)?)* }
    ) => {
        const HOOKS: &[(&str, Hook)] = &[
            $((stringify!($name), || {
                #[allow(unused_mut)]
                unsafe extern "system" fn hook($(mut $arg: $ty),*) -> vk::Result {
                    if let Some(result) = strike(stringify!($name)) {
                        return result;
                    }
                    $($before)?
                    type Real = unsafe extern "system" fn($($ty),*) -> vk::Result;
                    // SAFETY: this is the real function's signature, and the arguments are the caller's.
                    let result = unsafe { real::<Real>(stringify!($name))($($arg),*) };
                    if result == vk::Result::SUCCESS {
                        note(stringify!($name));
                        $($success)?
                    }
                    result
                }
                hook as *const ()
            }),)*
            $((stringify!($plain), || {
                unsafe extern "system" fn hook($($a: $t),*) {
                    note(stringify!($plain));
                    type Real = unsafe extern "system" fn($($t),*);
                    // SAFETY: this is the real function's signature, and the arguments are the caller's.
                    unsafe { real::<Real>(stringify!($plain))($($a),*) };
                    $($after)?
                }
                hook as *const ()
            }),)*
        ];
    };
}

hooks! {
    fallible {
        vkCreateInstance(a: Word, b: Word, c: Word)
        vkEnumeratePhysicalDevices(instance: Word, count: *mut u32, devices: *mut vk::PhysicalDevice) {
            if let Fault::Devices(copies) = STATE.with_borrow(|state| state.fault) {
                // SAFETY: the arguments are those of the real function.
                return unsafe { list_copies(instance, copies, count, devices) };
            }
        }
        vkEnumerateDeviceExtensionProperties(a: Word, b: Word, c: Word, d: Word)
        vkCreateDevice(a: Word, b: Word, c: Word, d: Word)
        vkCreateBuffer(a: Word, b: Word, c: Word, d: Word)
        vkAllocateMemory(device: Word, info: *mut vk::MemoryAllocateInfo, allocator: Word, memory: *mut u64) {
            if STATE.with_borrow(|state| !state.memory_types.is_empty()) {
                // SAFETY: the arguments are those of the real function.
                return unsafe { allocate_pretended(device, *info, allocator, memory) };
            }
        }
        vkMapMemory(a: Word, memory: u64, c: u64, d: u64, e: u32, data: *mut *mut u8) => {
            if let Some(decoy) = STATE.with_borrow_mut(|state| Some(state.decoys.get_mut(&memory)?.as_mut_ptr())) {
                // SAFETY: the caller passes room for a pointer.
                unsafe { *data = decoy };
            }
        }
        vkBindBufferMemory(a: Word, b: u64, c: u64, d: u64)
        vkCreateDescriptorSetLayout(a: Word, b: Word, c: Word, d: Word)
        vkCreatePipelineLayout(a: Word, b: Word, c: Word, d: Word)
        vkCreateShaderModule(a: Word, b: Word, c: Word, d: Word)
        vkCreatePipelineCache(a: Word, info: *const vk::PipelineCacheCreateInfo, c: Word, d: Word) {
            // SAFETY: the caller passes a valid structure.
            STATE.with_borrow_mut(|state| state.cached_bytes = unsafe { (*info).initial_data_size });
        }
        vkGetPipelineCacheData(a: Word, b: u64, c: Word, d: Word)
        vkCreateComputePipelines(a: Word, b: u64, c: u32, d: Word, e: Word, f: Word)
        vkCreateDescriptorPool(a: Word, b: Word, c: Word, d: Word)
        vkAllocateDescriptorSets(a: Word, b: Word, c: Word)
        vkCreateCommandPool(a: Word, b: Word, c: Word, d: Word)
        vkAllocateCommandBuffers(a: Word, b: Word, c: Word)
        vkResetCommandPool(a: Word, b: u64, c: u32)
        vkBeginCommandBuffer(a: Word, b: Word)
        vkEndCommandBuffer(a: Word)
        vkCreateQueryPool(a: Word, b: Word, c: Word, d: Word)
        vkCreateFence(a: Word, b: Word, c: Word, d: Word)
        vkResetFences(a: Word, b: u32, c: Word)
        vkQueueSubmit(queue: Word, count: u32, submits: Word, fence: u64) {
            count *= u32::from(!STATE.with_borrow(|state| matches!(state.fault, Fault::SkipWork)));
        }
        vkGetFenceStatus(device: Word, fence: u64) {
            // Waiting here makes the number of calls the same on every run.
            type Wait = unsafe extern "system" fn(Word, u32, &u64, u32, u64) -> vk::Result;
            // SAFETY: this is the real function's signature, and the fence is of the device.
            unsafe { real::<Wait>("vkWaitForFences")(device, 1, &fence, vk::TRUE, u64::MAX) }.result().unwrap();
        }
        vkWaitForFences(a: Word, b: u32, c: Word, d: u32, e: u64)
    }
    plain {
        vkGetPhysicalDeviceMemoryProperties(a: Word, memory: *mut vk::PhysicalDeviceMemoryProperties) {
            // SAFETY: the real function filled the structure.
            pretend_memory(unsafe { &mut *memory });
        }
        vkGetBufferMemoryRequirements(a: Word, b: u64, needs: *mut vk::MemoryRequirements) {
            if let count @ 1.. = STATE.with_borrow(|state| state.memory_types.len()) {
                // SAFETY: the real function filled the structure.
                unsafe { (*needs).memory_type_bits = (1 << count) - 1 };
            }
        }
        vkDestroyInstance(a: Word, b: Word)
        vkDestroyDevice(a: Word, b: Word)
        vkDestroyBuffer(a: Word, b: u64, c: Word)
        vkFreeMemory(a: Word, b: u64, c: Word)
        vkDestroyDescriptorSetLayout(a: Word, b: u64, c: Word)
        vkDestroyPipelineLayout(a: Word, b: u64, c: Word)
        vkDestroyShaderModule(a: Word, b: u64, c: Word)
        vkDestroyPipelineCache(a: Word, b: u64, c: Word)
        vkDestroyPipeline(a: Word, b: u64, c: Word)
        vkDestroyDescriptorPool(a: Word, b: u64, c: Word)
        vkDestroyCommandPool(a: Word, b: u64, c: Word)
        vkDestroyQueryPool(a: Word, b: u64, c: Word)
        vkDestroyFence(a: Word, b: u64, c: Word)
        vkCmdDispatch(a: Word, b: u32, c: u32, d: u32)
        vkCmdPipelineBarrier(a: Word, b: u32, c: u32, d: u32, e: u32, f: Word, g: u32, h: Word, i: u32, j: Word)
    }
}

fn pretend_memory(memory: &mut vk::PhysicalDeviceMemoryProperties) {
    STATE.with_borrow_mut(|state| {
        if state.memory_types.is_empty() {
            return;
        }
        let is_coherent = |ty: &vk::MemoryType| ty.property_flags.contains(vk::MemoryPropertyFlags::HOST_COHERENT);
        state.coherent_type = memory.memory_types.iter().position(is_coherent).unwrap() as u32;
        let heap_index = memory.memory_types[state.coherent_type as usize].heap_index;
        memory.memory_type_count = state.memory_types.len() as u32;
        for (shown, ty) in memory.memory_types.iter_mut().zip(&state.memory_types) {
            *shown = vk::MemoryType { property_flags: ty.flags, heap_index };
        }
    });
}

unsafe fn allocate_pretended(
    device: Word,
    info: vk::MemoryAllocateInfo,
    allocator: Word,
    memory: *mut u64,
) -> vk::Result {
    type Allocate = unsafe extern "system" fn(Word, &vk::MemoryAllocateInfo, Word, *mut u64) -> vk::Result;
    let (ty, coherent) =
        STATE.with_borrow(|state| (state.memory_types[info.memory_type_index as usize], state.coherent_type));
    // SAFETY: this is the real function's signature, and it fills `memory`.
    let handle = unsafe {
        real::<Allocate>("vkAllocateMemory")(device, &info.memory_type_index(coherent), allocator, memory)
            .result()
            .unwrap();
        *memory
    };
    note("vkAllocateMemory");
    STATE.with_borrow_mut(|state| match ty.is_barred {
        true => state.decoys.insert(handle, vec![0; info.allocation_size as usize]),
        false => state.decoys.remove(&handle),
    });
    vk::Result::SUCCESS
}

unsafe fn list_copies(instance: Word, copies: usize, count: *mut u32, devices: *mut vk::PhysicalDevice) -> vk::Result {
    // SAFETY: the instance is alive, and `devices` is null or has room for the count that was given before.
    unsafe {
        let instance = ash::Instance::load(LOADER.static_fn(), vk::Handle::from_raw(instance as u64));
        *count = copies as u32;
        if !devices.is_null() {
            std::slice::from_raw_parts_mut(devices, copies).fill(instance.enumerate_physical_devices().unwrap()[0]);
        }
    }
    vk::Result::SUCCESS
}

unsafe fn intercept(name: *const c_char, real: vk::PFN_vkVoidFunction) -> vk::PFN_vkVoidFunction {
    // SAFETY: the name is a C string.
    let name = unsafe { CStr::from_ptr(name) }.to_str().unwrap();
    let own: (&str, Hook) = ("vkGetDeviceProcAddr", || get_device_proc_addr as *const ());
    let Some((name, hook)) = HOOKS.iter().copied().chain([own]).find(|&(hook, _)| hook == name) else { return real };
    let real = real?;
    STATE.with_borrow_mut(|state| state.real.insert(name, real));
    // SAFETY: the caller casts the hook back to the signature that it has.
    unsafe { transmute::<*const (), vk::PFN_vkVoidFunction>(hook()) }
}

unsafe extern "system" fn get_instance_proc_addr(
    instance: vk::Instance,
    name: *const c_char,
) -> vk::PFN_vkVoidFunction {
    // SAFETY: the arguments are the caller's.
    unsafe { intercept(name, LOADER.get_instance_proc_addr(instance, name)) }
}

unsafe extern "system" fn get_device_proc_addr(device: vk::Device, name: *const c_char) -> vk::PFN_vkVoidFunction {
    // SAFETY: this is the real function's signature, and the arguments are the caller's.
    unsafe { intercept(name, real::<vk::PFN_vkGetDeviceProcAddr>("vkGetDeviceProcAddr")(device, name)) }
}
