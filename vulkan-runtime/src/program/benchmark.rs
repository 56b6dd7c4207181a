//! Times warm calls.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::{Call, Pending, Program};
use crate::device::{Batch, Timing};
use crate::plan::Binding;
use crate::trace::{self, Command, Slot};
use crate::{Argument, Error, Result};

/// An idle GPU lowers its clock, and needs about this long under load to raise it.
const WARM_UP: Duration = Duration::from_millis(500);
/// Calls shorter than this are queued several deep to keep the device loaded.
const SHORT_CALL: Duration = Duration::from_millis(1);
const SHORT_CALL_DEPTH: usize = 4;
/// Each kind of timing samples for about this long, within these counts.
const SAMPLING: Duration = Duration::from_millis(250);
const LEAST_SAMPLES: usize = 3;
const MOST_SAMPLES: usize = 201;

/// Medians over warm calls whose arrays are on the device, in microseconds.
#[derive(Clone, Debug, PartialEq)]
pub struct Benchmark {
    /// From the first command of a call to its last, by the device's timestamps.
    pub device_us: f64,
    /// By the host's clock, with submitting and waiting.
    pub call_us: f64,
    /// The kernels that the call uses, in the order of their first dispatches.
    pub kernels: Vec<KernelTime>,
    /// The commands of the median call among those that ran them one at a time.
    pub timeline: Vec<CommandTime>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct KernelTime {
    /// The kernel's place in [`crate::plan::Plan::kernels`].
    pub kernel: u32,
    pub name: String,
    pub dispatches: u64,
    /// For all of its dispatches in one call, each run alone.
    pub us: f64,
    /// As [`crate::KernelUse::bytes`].
    pub bytes: u64,
}

/// One dispatch or copy.
#[derive(Clone, Debug, PartialEq)]
pub struct CommandTime {
    /// The kernel's place in [`crate::plan::Plan::kernels`], unless it is a copy.
    pub kernel: Option<u32>,
    pub bytes: u64,
    /// From the start of the call.
    pub start_us: f64,
    pub us: f64,
}

impl Program {
    /// Uploads the arguments, keeps the device loaded for half a second, and then times calls.
    pub fn benchmark(&self, arguments: &[(&str, Argument)]) -> Result<Benchmark> {
        self.benchmark_after(WARM_UP, arguments)
    }

    /// As [`Program::benchmark`] with another time under load, which can be short if the device was just busy.
    pub fn benchmark_after(&self, warm_up: Duration, arguments: &[(&str, Argument)]) -> Result<Benchmark> {
        if self.device().context().physical.timestamp_bits == 0 {
            return Err(Error::Unsupported(format!("{} has no timestamps", self.device().info().name)));
        }
        let given = self.signature().bind(arguments)?;
        let mut uploaded = Vec::new();
        for (param, argument, _) in
            trace::inputs(self.plan(), &given).filter(|(_, array, _)| array.on_device().is_none())
        {
            uploaded.push((param.name.as_str(), self.upload(&param.name, argument.clone())?));
        }
        let kept = arguments.iter().filter(|(name, _)| uploaded.iter().all(|(other, _)| other != name)).cloned();
        let arguments: Vec<_> = kept.chain(uploaded.iter().map(|(name, array)| (*name, array.into()))).collect();
        let binding = self.signature().bind(&arguments)?;

        let time_call = || {
            let start = Instant::now();
            self.call_on_device(&arguments).map(|_| start.elapsed())
        };
        // The first call compiles the kernels.
        time_call()?;
        let start = Instant::now();
        let depth = if time_call()? < SHORT_CALL { SHORT_CALL_DEPTH } else { 1 };
        let mut queue = VecDeque::new();
        while start.elapsed() < warm_up {
            queue.push_back(self.start(&arguments)?);
            (queue.len() == depth).then(|| queue.pop_front()).flatten().map(Pending::wait).transpose()?;
        }
        queue.into_iter().try_for_each(|pending| pending.wait().map(drop))?;

        let device_us = median(sample(|| self.time(&binding, Timing::Whole))?.iter().map(|clock| clock.whole_us));
        let call_us = median(sample(time_call)?.iter().map(|elapsed| elapsed.as_secs_f64() * 1e6));
        let mut clocks = sample(|| self.time(&binding, Timing::EachCommand))?;
        let mut kernels = clocks[0].kernels.clone();
        for time in &mut kernels {
            let times = clocks.iter().flat_map(|clock| &clock.kernels).filter(|other| other.kernel == time.kernel);
            time.us = median(times.map(|time| time.us));
        }
        clocks.sort_by(|a, b| a.whole_us.total_cmp(&b.whole_us));
        Ok(Benchmark { device_us, call_us, kernels, timeline: clocks.swap_remove(clocks.len() / 2).timeline })
    }

    fn time(&self, binding: &Binding, timing: Timing) -> Result<Clock> {
        Ok(self.attempt(|program| Call::new(program, binding, None)?.start(timing))?.finish()?.1)
    }
}

fn sample<T>(mut measure: impl FnMut() -> Result<T>) -> Result<Vec<T>> {
    let (start, mut samples) = (Instant::now(), Vec::new());
    while samples.len() < LEAST_SAMPLES || (samples.len() < MOST_SAMPLES && start.elapsed() < SAMPLING) {
        samples.push(measure()?);
    }
    Ok(samples)
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Adds up the timestamps of the pieces of one call.
#[derive(Default)]
pub(super) struct Clock {
    timing: Timing,
    /// For each command of the running piece, its kernel if it has one, and its bytes.
    running: Vec<(Option<u32>, u64)>,
    last_tick: Option<u64>,
    whole_us: f64,
    kernels: Vec<KernelTime>,
    timeline: Vec<CommandTime>,
}

impl Clock {
    pub fn new(timing: Timing) -> Clock {
        Clock { timing, ..Clock::default() }
    }

    /// Notes the commands of the next piece, and says how to time it.
    pub fn start(&mut self, batch: &Batch, program: &Program) -> Timing {
        if self.timing == Timing::EachCommand {
            let kernel =
                |command: &Command| if let Command::Dispatch { kernel, .. } = command { Some(*kernel) } else { None };
            let size = |slot: Slot| batch.spans[slot.index()].map_or(0, |span| span.bytes);
            self.running = batch.commands.iter().map(|it| (kernel(it), it.bytes(program.plan(), size))).collect();
        }
        self.timing
    }

    pub fn stop(&mut self, ticks: &[u64], program: &Program) {
        let (Some(&first), Some(&last)) = (ticks.first(), ticks.last()) else { return };
        let physical = &program.device().context().physical;
        // The counter wraps at its valid bits.
        let mask = u64::MAX >> (64 - physical.timestamp_bits);
        let us = |from: u64, to: u64| (to.wrapping_sub(from) & mask) as f64 * physical.nanoseconds_per_tick / 1e3;
        self.whole_us += us(self.last_tick.replace(last).unwrap_or(first), last);
        for (&(kernel, bytes), pair) in self.running.iter().zip(ticks.windows(2)) {
            let (start_us, us) = (self.whole_us - us(pair[0], last), us(pair[0], pair[1]));
            self.timeline.push(CommandTime { kernel, bytes, start_us, us });
            let Some(kernel) = kernel else { continue };
            let place = self.kernels.iter().position(|time| time.kernel == kernel).unwrap_or_else(|| {
                let name = program.plan().kernels[kernel as usize].name.clone();
                self.kernels.push(KernelTime { kernel, name, dispatches: 0, us: 0.0, bytes: 0 });
                self.kernels.len() - 1
            });
            self.kernels[place].dispatches += 1;
            self.kernels[place].us += us;
            self.kernels[place].bytes += bytes;
        }
    }
}
