//! A plan loaded on a device, and the ways to call it.

mod benchmark;
mod call;
mod embedded;
mod pending;
mod recorded;

use std::fmt;
use std::sync::{Arc, OnceLock};

pub use self::benchmark::{Benchmark, CommandTime, KernelTime};
use self::call::Call;
pub use self::embedded::Embedded;
pub use self::pending::Pending;
pub use self::recorded::Recorded;
use crate::device::{Memory, Pipeline, Pipelines, Timing, unique_id};
use crate::layout::Layout;
use crate::plan::{Bundle, Plan, Signature};
use crate::{Argument, Array, Device, DeviceArray, DriverReport, Error, Result};

/// An entry that is ready to call. Clones share its pipelines, each of which is compiled when a call first needs it.
///
/// A call takes its arguments, and the sizes that no argument fixes, by name. Arrays may be on the host or the device.
#[derive(Clone)]
pub struct Program {
    device: Device,
    loaded: Arc<Loaded>,
    large: Option<Arc<Large>>,
}

/// The program that takes over where an array is too large to bind.
pub(crate) struct Large {
    make_plan: Box<dyn Fn() -> Result<Arc<Plan>> + Send + Sync>,
    loaded: OnceLock<Arc<Loaded>>,
}

/// Holds no `Device`, so that a device can hold it.
pub(crate) struct Loaded {
    id: u64,
    plan: Arc<Plan>,
    pipelines: Arc<Pipelines>,
    tables: OnceLock<Vec<Memory>>,
}

impl Device {
    /// Checks that the plan is valid and fits this device. Nothing reaches the driver yet.
    pub fn load(&self, plan: impl Into<Arc<Plan>>) -> Result<Program> {
        let plan = plan.into();
        plan.validate()?;
        plan.check_fit(self.capabilities(), &self.info().name)?;
        let pipelines = Arc::new(plan.kernels.iter().map(|_| OnceLock::new()).collect());
        let loaded = Loaded { id: unique_id(), plan, pipelines, tables: OnceLock::new() };
        Ok(Program { device: self.clone(), loaded: Arc::new(loaded), large: None })
    }

    /// Loads the plan that [`Bundle::into_best`] chooses for this device, and keeps the best for large arrays at hand.
    pub fn load_best(&self, mut bundle: Bundle) -> Result<Program> {
        let program = self.load(bundle.take_best(self.info())?)?;
        Ok(match bundle.into_best_for_large_arrays(self.info()).map(Arc::new) {
            Some(plan) => program.with_large_arrays(move || Ok(plan.clone())),
            None => program,
        })
    }
}

impl Program {
    /// Hands each call that has an array too large to bind to another plan of the same entry, one that
    /// [takes large arrays](Plan::takes_large_arrays). That plan is asked for when a call first needs it.
    pub fn with_large_arrays(self, make_plan: impl Fn() -> Result<Arc<Plan>> + Send + Sync + 'static) -> Program {
        Program { large: Some(Arc::new(Large { make_plan: Box::new(make_plan), loaded: OnceLock::new() })), ..self }
    }

    /// Makes an attempt with this program, and then if need be with the one for large arrays.
    fn attempt<T>(&self, mut attempt: impl FnMut(&Program) -> Result<T>) -> Result<T> {
        match (attempt(self), &self.large) {
            (Err(error), Some(large)) if error.is_past_binding() => {
                let loaded = get_or_create(&large.loaded, || Ok(self.device.load((large.make_plan)()?)?.loaded))?;
                attempt(&Program { device: self.device.clone(), loaded: loaded.clone(), large: None })
            }
            (outcome, _) => outcome,
        }
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    pub fn plan(&self) -> &Plan {
        &self.loaded.plan
    }

    pub fn signature(&self) -> &Signature {
        &self.plan().signature
    }

    /// Runs the entry, and copies its results to the host.
    pub fn call(&self, arguments: &[(&str, Argument)]) -> Result<Vec<Array>> {
        self.start(arguments)?.finish()?.0.iter().map(DeviceArray::download).collect()
    }

    /// Runs the entry, and leaves its results on the device.
    pub fn call_on_device(&self, arguments: &[(&str, Argument)]) -> Result<Vec<DeviceArray>> {
        self.start(arguments)?.wait()
    }

    /// Runs the entry, and writes its results into arrays of the right types and shapes. If the call fails, their
    /// contents are unspecified.
    pub fn call_into(&self, arguments: &[(&str, Argument)], results: &mut [DeviceArray]) -> Result<()> {
        let binding = self.signature().bind(arguments)?;
        self.attempt(|program| Call::new(program, &binding, Some(results))?.start(Timing::None))?.finish().map(drop)
    }

    /// Starts a call, and returns once its last submission is made. For most entries that is the only one.
    pub fn start(&self, arguments: &[(&str, Argument)]) -> Result<Pending> {
        let binding = self.signature().bind(arguments)?;
        self.attempt(|program| Call::new(program, &binding, None)?.start(Timing::None))
    }

    /// Copies an array to the device in the layout that this parameter wants, so that calls need not rearrange it.
    pub fn upload<'a>(&self, param: &str, array: impl Into<Argument<'a>>) -> Result<DeviceArray> {
        let (signature, given) = (self.signature(), [(param, array.into())]);
        signature.infer_sizes(&given)?;
        let mut arrays = signature.params.iter().filter(|param| !param.ty.axes.is_empty()).zip(&self.plan().inputs);
        let Some((_, port)) = arrays.find(|(other, _)| other.name == param) else {
            return Err(Error::Argument(format!("`{param}` is not an array parameter of `{signature}`")));
        };
        self.device().upload_as(&given[0].1, port.padded_axis, &format!("`{param}`"))
    }

    /// Compiles every kernel now, so that no call has to.
    pub fn prepare(&self) -> Result<()> {
        (0..self.plan().kernels.len()).try_for_each(|kernel| self.prepare_kernel(kernel))
    }

    /// Compiles every kernel afresh, and gives what the driver says of each. It allocates and submits nothing.
    pub fn driver_reports(&self, with_listings: bool) -> Result<Vec<DriverReport>> {
        let report = |kernel| Pipeline::report(self.device().context(), kernel, with_listings);
        self.plan().kernels.iter().map(report).collect()
    }

    fn prepare_kernel(&self, kernel: usize) -> Result<()> {
        let create = || self.device().pipeline(&self.plan().kernels[kernel]);
        get_or_create(&self.loaded.pipelines[kernel], create).map(drop)
    }

    /// The tracer must have found the tables to be within the device's limits.
    fn tables(&self) -> Result<&Vec<Memory>> {
        let write = |bytes: &[u8]| self.device().write(bytes, Layout::dense(bytes.len() as u64));
        get_or_create(&self.loaded.tables, || self.plan().tables.iter().map(|table| write(&table.bytes)).collect())
    }
}

/// A failure is not remembered. Threads that race may each create a value, and all get the one that is kept.
fn get_or_create<T>(cell: &OnceLock<T>, create: impl FnOnce() -> Result<T>) -> Result<&T> {
    cell.get().map_or_else(|| create().map(|created| cell.get_or_init(|| created)), Ok)
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Program(`{}` on {:?})", self.signature(), self.device())
    }
}
