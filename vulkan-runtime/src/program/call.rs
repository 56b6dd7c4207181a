//! One call: gives memory to the tracer's slots, and submits its pieces one after another.

use std::sync::Arc;

use super::Program;
use super::benchmark::Clock;
use crate::device::{Batch, Memory, Place, Receipt, Submission, Timing};
use crate::layout::Layout;
use crate::plan::{Access, Binding, Plan, STATUS_WORDS};
use crate::trace::{self, Command, Ending, Sink, Slot};
use crate::{DeviceArray, Error, Result};

/// A call's arguments, and the memory of each of its slots.
pub(super) struct Call<'a> {
    program: &'a Program,
    binding: &'a Binding<'a>,
    /// The caller's arrays for the results, if it gave any.
    targets: &'a [DeviceArray],
    pub memory: Vec<Option<Arc<Memory>>>,
}

impl<'a> Call<'a> {
    pub fn new(program: &'a Program, binding: &'a Binding, targets: Option<&'a [DeviceArray]>) -> Result<Self> {
        let (signature, device) = (program.signature(), program.device());
        device.context().ensure_alive()?;
        for (param, argument) in signature.params.iter().zip(&binding.arguments) {
            let fault = match argument.on_device() {
                Some(array) if array.device != *device => "is on another device",
                None if argument.bytes().is_none() => "has a shape but no contents",
                _ => continue,
            };
            return Err(Error::Argument(format!("`{}` {fault}", param.name)));
        }
        if let Some(given) = targets.map(<[_]>::len).filter(|&given| given != binding.results.len()) {
            return Err(Error::Argument(format!(
                "`{signature}` takes one array for each result, but was given {given}"
            )));
        }
        let targets = targets.unwrap_or_default();
        for (place, target) in targets.iter().enumerate() {
            let (scalar, shape) = (signature.results[place].scalar, &binding.results[place]);
            let fault = if target.device != *device {
                "is on another device".into()
            } else if (target.scalar, target.shape()) != (scalar, shape) {
                format!("is `{target:?}`, and must be `{scalar}{shape:?}`")
            } else {
                continue;
            };
            return Err(Error::Argument(format!("the array for {} {fault}", signature.result_name(place))));
        }
        Ok(Call { program, binding, targets, memory: Vec::new() })
    }

    pub fn start(self, timing: Timing) -> Result<Pending> {
        let (program, binding, wanted) = (self.program, self.binding, self.wanted_layouts());
        let flight = Flight { program: program.clone(), submission: None, clock: Clock::new(timing) };
        let mut runner = Runner { call: self, flight, is_rehearsed: false };
        let ending = trace::trace(program.plan(), binding, &wanted, program.device().info().limits, &mut runner)?;
        let (batch, results) = runner.call.last_batch(ending)?;
        runner.launch(batch)?;
        let status = runner.call.status_slot().and_then(|slot| runner.call.memory[slot.index()].take());
        Ok(Pending { flight: runner.flight, status, results })
    }

    pub fn wanted_layouts(&self) -> Vec<Layout> {
        self.targets.iter().map(|target| target.layout).collect()
    }

    pub fn status_slot(&self) -> Option<Slot> {
        let plan = self.program.plan();
        plan.status.map(|_| Slot((plan.inputs.len() + plan.tables.len()) as u32))
    }

    /// Kernels write straight into the caller's array where it can stand for the result's slot. Else it is copied to.
    pub fn last_batch(
        &mut self,
        Ending { mut commands, mut sizes, mut results, .. }: Ending,
    ) -> Result<(Batch, Vec<DeviceArray>)> {
        self.bind_lasting_slots()?;
        self.memory.resize(sizes.len(), None);
        for (target, (slot, layout)) in self.targets.iter().zip(&mut results) {
            let own = &mut self.memory[slot.index()];
            if own.is_none() && sizes[slot.index()] <= target.memory.span.bytes {
                *own = Some(target.memory.clone());
                continue;
            }
            let from = std::mem::replace(slot, Slot(sizes.len() as u32));
            sizes.push(target.memory.span.bytes);
            self.memory.push(Some(target.memory.clone()));
            commands.extend((layout.bytes() > 0).then(|| Command::copy((*slot, 0), (from, 0), layout.bytes() as u64)));
        }
        let batch = self.batch(commands, &sizes)?;
        let array = |(place, (slot, layout)): (usize, (Slot, Layout))| DeviceArray {
            device: self.program.device().clone(),
            memory: self.memory[slot.index()].clone().expect("each slot in use has memory"),
            scalar: self.program.signature().results[place].scalar,
            shape: self.binding.results[place].as_slice().into(),
            layout,
        };
        Ok((batch, results.into_iter().enumerate().map(array).collect()))
    }

    /// Creates the memory and the pipelines that these commands lack.
    fn batch(&mut self, commands: Vec<Command>, sizes: &[u64]) -> Result<Batch> {
        self.bind_lasting_slots()?;
        self.memory.resize(sizes.len(), None);
        for (memory, &bytes) in
            self.memory.iter_mut().zip(sizes).filter(|(memory, bytes)| memory.is_none() && **bytes > 0)
        {
            *memory = Some(Arc::new(self.program.device().allocate(Place::Device, bytes)?));
        }
        for command in &commands {
            if let Command::Dispatch { kernel, bindings, .. } = command {
                let lacks_address = |&(slot, access): &(Slot, Access)| {
                    self.program.plan().kernels[*kernel as usize].is_by_address(access)
                        && self.memory[slot.index()].as_ref().is_some_and(|memory| memory.span.address.is_none())
                };
                if bindings.iter().any(lacks_address) {
                    return Err(Error::Unsupported("a call with large arrays cannot use an adopted buffer".into()));
                }
                self.program.prepare_kernel(*kernel as usize)?;
            }
        }
        let spans = self.memory.iter().map(|memory| Some(memory.as_ref()?.span)).collect();
        Ok(Batch { program: self.program.loaded.id, spans, status: self.status_slot(), commands, ..Batch::default() })
    }

    /// Uploads wait for the first batch, so that a call which is refused has copied nothing.
    fn bind_lasting_slots(&mut self) -> Result<()> {
        if !self.memory.is_empty() {
            return Ok(());
        }
        let (plan, device) = (self.program.plan(), self.program.device());
        for (param, argument, port) in trace::inputs(plan, self.binding) {
            self.memory.push(Some(match argument.on_device() {
                Some(array) => array.memory.clone(),
                None => device.upload_as(argument, port.padded_axis, &param.name)?.memory,
            }));
        }
        self.memory.extend(self.program.tables()?.iter().cloned().map(Some));
        if plan.status.is_some() {
            self.memory.push(Some(device.take_status()?));
        }
        Ok(())
    }
}

/// The piece of a call that the device is working on.
struct Flight {
    program: Program,
    submission: Option<Submission>,
    clock: Clock,
}

impl Flight {
    /// Waits for the piece, and gives the value that it fetched.
    fn land(&mut self) -> Result<u64> {
        let Some(submission) = self.submission.take() else { return Ok(0) };
        let Receipt { status, fetched, ticks } = submission.wait()?;
        check_status(self.program.plan(), status)?;
        self.clock.stop(&ticks, &self.program);
        Ok(fetched)
    }
}

pub(super) fn check_status(plan: &Plan, [place, words @ ..]: [u32; STATUS_WORDS]) -> Result<()> {
    let Some(place) = place.checked_sub(1) else { return Ok(()) };
    let Some(failure) = plan.failures.get(place as usize) else {
        return Err(Error::InvalidPlan(format!("a kernel reported failure {place}, which there is not")));
    };
    let values = words.chunks(2).map(|pair| (u64::from(pair[1]) << 32 | u64::from(pair[0])) as i64 as i128).collect();
    Err(Error::Failed { failure: failure.clone(), values })
}

struct Runner<'a> {
    call: Call<'a>,
    flight: Flight,
    is_rehearsed: bool,
}

impl Runner<'_> {
    /// A piece that is not the last. Before the first, this makes sure that the later ones will fit.
    fn early_batch(&mut self, commands: Vec<Command>, sizes: &[u64]) -> Result<Batch> {
        let Call { program, binding, .. } = self.call;
        if !std::mem::replace(&mut self.is_rehearsed, true) {
            trace::rehearse(program.plan(), binding, &self.call.wanted_layouts(), program.device().info().limits)?;
        }
        self.call.batch(commands, sizes)
    }

    /// Waits for the piece before, so that a failed call goes no further and only one piece is ever held.
    fn launch(&mut self, batch: Batch) -> Result<()> {
        self.flight.land()?;
        let batch = Batch { timing: self.flight.clock.start(&batch.commands), ..batch };
        let (loaded, memory) = (&self.call.program.loaded, self.call.memory.iter().flatten().cloned().collect());
        // SAFETY: `Call::batch` made the batch from the tracer's commands and this memory, and created its pipelines.
        self.flight.submission = Some(unsafe { loaded.device.submit(batch, memory, Some(loaded.pipelines.clone())) }?);
        Ok(())
    }
}

impl Sink for Runner<'_> {
    fn submit(&mut self, commands: Vec<Command>, sizes: &[u64]) -> Result<()> {
        let batch = self.early_batch(commands, sizes)?;
        self.launch(batch)
    }

    fn fetch(&mut self, commands: Vec<Command>, sizes: &[u64], slot: Slot) -> Result<Option<u64>> {
        let batch = self.early_batch(commands, sizes)?;
        self.launch(Batch { fetch: Some(slot), ..batch })?;
        self.flight.land().map(Some)
    }

    fn vacate(&mut self, slot: Slot) -> Result<()> {
        self.flight.land()?;
        self.call.memory.get_mut(slot.index()).map(Option::take);
        Ok(())
    }
}

/// A call that the device may still be working on. Dropping it waits, and discards the outcome.
#[must_use = "a call's results and errors come from `wait`"]
pub struct Pending {
    flight: Flight,
    status: Option<Arc<Memory>>,
    results: Vec<DeviceArray>,
}

impl Pending {
    /// Whether [`Pending::wait`] would return at once.
    pub fn is_finished(&self) -> bool {
        self.flight.submission.as_ref().is_none_or(Submission::is_finished)
    }

    /// Waits for the call to end, and gives its results or its failure.
    pub fn wait(self) -> Result<Vec<DeviceArray>> {
        self.wait_timed().map(|(results, _)| results)
    }

    pub(super) fn wait_timed(mut self) -> Result<(Vec<DeviceArray>, Clock)> {
        self.flight.land()?;
        if let Some(status) = self.status {
            self.flight.program.device().return_status(status);
        }
        Ok((self.results, self.flight.clock))
    }
}

impl std::fmt::Debug for Pending {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_tuple("Pending").field(&self.flight.program).finish()
    }
}
