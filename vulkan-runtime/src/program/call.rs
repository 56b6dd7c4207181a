//! One call: gives memory to the tracer's slots, and submits its pieces one after another.

use super::benchmark::Clock;
use super::{Pending, Program};
use crate::device::{Batch, Memory, Place, Receipt, Submission, Timing};
use crate::layout::Layout;
use crate::plan::{Binding, Plan, STATUS_WORDS};
use crate::scratch::Scratch;
use crate::trace::{self, Command, Ending, Sink, Slot};
use crate::{DeviceArray, Error, Result};

/// A call's arguments, and the memory of each of its slots.
pub(super) struct Call<'a, 'b> {
    program: &'a Program,
    binding: &'a Binding<'b>,
    /// The caller's arrays for the results, if it gave any.
    targets: &'a [DeviceArray],
    pub memory: Scratch<Option<Memory>>,
}

impl<'a, 'b> Call<'a, 'b> {
    pub fn new(program: &'a Program, binding: &'a Binding<'b>, targets: Option<&'a [DeviceArray]>) -> Result<Self> {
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
        Ok(Call { program, binding, targets, memory: Scratch::default() })
    }

    pub fn start(self, timing: Timing) -> Result<Pending> {
        let (program, binding, wanted) = (self.program, self.binding, self.wanted_layouts());
        let flight = Flight { program: program.clone(), submission: None, status: None, clock: Clock::new(timing) };
        let mut runner = Runner { call: self, flight, is_rehearsed: false };
        let ending = trace::trace(program.plan(), binding, &wanted, program.device().info().limits, &mut runner)?;
        let (batch, results) = runner.call.last_batch(ending)?;
        runner.launch(batch)?;
        runner.flight.status = runner.call.status_slot().and_then(|slot| runner.call.memory[slot.index()].take());
        Ok(Pending { flights: Scratch::from_iter([runner.flight]), results })
    }

    pub fn wanted_layouts(&self) -> Scratch<Layout> {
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
    ) -> Result<(Batch, Scratch<DeviceArray>)> {
        self.bind_lasting_slots()?;
        self.memory.resize(sizes.len(), None);
        for (target, (slot, layout)) in self.targets.iter().zip(results.iter_mut()) {
            let own = &mut self.memory[slot.index()];
            let fits = sizes[slot.index()] <= target.memory.span.bytes;
            if own.is_none() && fits && target.is_in_reach_of(self.program.plan()) {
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
        Ok((batch, results.drain(..).enumerate().map(array).collect()))
    }

    /// Creates the memory and the pipelines that these commands lack.
    fn batch(&mut self, commands: Scratch<Command>, sizes: &[u64]) -> Result<Batch> {
        self.bind_lasting_slots()?;
        self.memory.resize(sizes.len(), None);
        for (memory, &bytes) in
            self.memory.iter_mut().zip(sizes).filter(|(memory, bytes)| memory.is_none() && **bytes > 0)
        {
            *memory = Some(self.program.device().allocate(Place::Device, bytes)?);
        }
        for command in commands.iter() {
            if let Command::Dispatch { kernel, .. } = command {
                self.program.prepare_kernel(*kernel as usize)?;
            }
        }
        let spans = self.memory.iter().map(|memory| Some(memory.as_ref()?.span)).collect();
        Ok(Batch { program: self.program.loaded.id, status: self.status_slot(), ..Batch::new(commands, spans) })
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
pub(super) struct Flight {
    program: Program,
    submission: Option<Submission>,
    /// The call's status buffer, once this is its last piece.
    status: Option<Memory>,
    clock: Clock,
}

impl Flight {
    pub fn is_finished(&self) -> bool {
        self.submission.as_ref().is_none_or(Submission::is_finished)
    }

    /// Waits for the last piece of a call.
    pub fn finish(mut self) -> Result<Clock> {
        self.land()?;
        if let Some(status) = self.status {
            self.program.device().return_status(status);
        }
        Ok(self.clock)
    }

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

struct Runner<'a, 'b> {
    call: Call<'a, 'b>,
    flight: Flight,
    is_rehearsed: bool,
}

impl Runner<'_, '_> {
    /// A piece that is not the last. Before the first, this makes sure that the later ones will fit.
    fn early_batch(&mut self, commands: Scratch<Command>, sizes: &[u64]) -> Result<Batch> {
        let Call { program, binding, .. } = self.call;
        if !std::mem::replace(&mut self.is_rehearsed, true) {
            trace::rehearse(program.plan(), binding, &self.call.wanted_layouts(), program.device().info().limits)?;
        }
        self.call.batch(commands, sizes)
    }

    /// Waits for the piece before, so that a failed call goes no further and only one piece is ever held.
    fn launch(&mut self, batch: Batch) -> Result<()> {
        self.flight.land()?;
        let batch = Batch { timing: self.flight.clock.start(&batch, self.call.program), ..batch };
        let (Program { device, loaded, .. }, memory) =
            (self.call.program, self.call.memory.iter().flatten().cloned().collect());
        // SAFETY: `Call::batch` made the batch from the tracer's commands and this memory, and created its pipelines.
        self.flight.submission = Some(unsafe { device.submit(batch, memory, Some(loaded.pipelines.clone())) }?);
        Ok(())
    }
}

impl Sink for Runner<'_, '_> {
    fn submit(&mut self, commands: Scratch<Command>, sizes: &[u64]) -> Result<()> {
        let batch = self.early_batch(commands, sizes)?;
        self.launch(batch)
    }

    fn fetch(&mut self, commands: Scratch<Command>, sizes: &[u64], slot: Slot) -> Result<Option<u64>> {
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
