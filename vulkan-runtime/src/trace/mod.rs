//! Evaluates a plan's steps for one call into flat device commands, which it hands to a sink in pieces.
//!
//! The first slots are the array arguments in order, then the tables, then the status buffer if the plan has one.

mod barriers;
mod command;
mod rehearsal;
mod slots;
mod summary;

use std::iter::repeat_n;

use smallvec::SmallVec;

pub(crate) use self::barriers::{Barrier, Stages, place_barriers};
pub(crate) use self::command::{Command, Rows, Slot};
pub(crate) use self::rehearsal::rehearse;
pub use self::slots::MemoryLimits;
use self::slots::{Slots, within};
pub use self::summary::{KernelUse, Summary};
use crate::layout::Layout;
use crate::plan::{Access, ArithmeticError, Binding, Buffer, Expr, GRID_WIDTH, Param, Plan, Port, STATUS_WORDS, Step};
use crate::scratch::Scratch;
use crate::{Argument, Error, Result, Scalar};

/// The most commands in one piece, which bounds the memory that a long host loop takes.
const PIECE_COMMANDS: usize = 4096;

/// Takes the commands of a call. `sizes` holds the bytes of each slot, or 0 for one that is not in use.
pub(crate) trait Sink {
    /// Starts these commands, after all earlier ones.
    fn submit(&mut self, commands: Scratch<Command>, sizes: &[u64]) -> Result<()>;

    /// Runs these commands and reads the first eight bytes of `slot`. A sink that runs nothing gives `None`.
    fn fetch(&mut self, commands: Scratch<Command>, sizes: &[u64], slot: Slot) -> Result<Option<u64>>;

    /// Says that the contents of `slot` are dead, and that it may come back with another size.
    fn vacate(&mut self, slot: Slot) -> Result<()>;

    /// Says that what follows rests on a value that [`Sink::fetch`] did not give, so a real call may differ.
    fn guess(&mut self) -> Result<()> {
        Ok(())
    }
}

/// The end of a call: its last piece, and where its results lie.
pub(crate) struct Ending {
    pub commands: Scratch<Command>,
    pub sizes: Scratch<u64>,
    /// Each result has a slot to itself.
    pub results: Scratch<(Slot, Layout)>,
    pub peak_bytes: u64,
}

/// Traces one call. `wanted` is empty, or holds the layout that each result must end in.
pub(crate) fn trace(
    plan: &Plan,
    binding: &Binding,
    wanted: &[Layout],
    limits: MemoryLimits,
    sink: &mut impl Sink,
) -> Result<Ending> {
    let sizes = binding.sizes.iter().map(|&size| i128::from(size));
    let mut vars: Scratch<i128> = sizes.chain(binding.scalars.iter().map(|&bits| bits.into())).collect();
    let var_count = vars.len().max(plan.var_count as usize);
    vars.resize(var_count, 0);
    let mut tracer = Tracer {
        plan,
        unknown: repeat_n(false, var_count).collect(),
        vars,
        names: repeat_n(None, plan.buffer_count as usize).collect(),
        slots: Slots::new(if plan.takes_large_arrays() { limits.unbound() } else { limits }),
        commands: Scratch::default(),
        sink,
    };
    let results = tracer.result_layouts(binding)?;
    tracer.begin(binding)?;
    tracer.run(&plan.steps)?;
    let results = tracer.end(&results, wanted)?;
    Ok(Ending { commands: tracer.commands, sizes: tracer.slots.sizes, results, peak_bytes: tracer.slots.peak_bytes })
}

/// Each parameter that has axes, with its argument and its port.
pub(crate) fn inputs<'a>(
    plan: &'a Plan,
    binding: &'a Binding,
) -> impl Iterator<Item = (&'a Param, &'a Argument<'a>, &'a Port)> {
    let arrays = plan.signature.params.iter().zip(&binding.arguments).filter(|(param, _)| !param.ty.axes.is_empty());
    arrays.zip(&plan.inputs).map(|((param, argument), port)| (param, argument, port))
}

/// The layout of an array at this port, unless the array is too large.
pub(crate) fn admit(
    scalar: Scalar,
    shape: &[usize],
    padded_axis: Option<u8>,
    limits: MemoryLimits,
    what: impl Fn() -> String,
) -> Result<Layout> {
    let layout = Layout::new(scalar, shape, padded_axis);
    limits.admit(layout.bytes(), what)?;
    Ok(layout)
}

struct Tracer<'a, S> {
    plan: &'a Plan,
    vars: Scratch<i128>,
    /// The variables that depend on a fetch which the sink could not answer.
    unknown: Scratch<bool>,
    names: Scratch<Option<Slot>>,
    slots: Slots,
    commands: Scratch<Command>,
    sink: &'a mut S,
}

impl<S: Sink> Tracer<'_, S> {
    fn result_layouts(&self, binding: &Binding) -> Result<Scratch<Layout>> {
        let signature = &self.plan.signature;
        let layout = |(place, port): (usize, &Port)| {
            let (scalar, shape) = (signature.results[place].scalar, &binding.results[place]);
            admit(scalar, shape, port.padded_axis, self.slots.limits, || signature.result_name(place))
        };
        self.plan.outputs.iter().enumerate().map(layout).collect()
    }

    fn begin(&mut self, binding: &Binding) -> Result<()> {
        let mut misplaced = Scratch::default();
        for (param, argument, port) in inputs(self.plan, binding) {
            let what = || format!("`{}`", param.name);
            let wanted = admit(argument.scalar, &argument.shape, port.padded_axis, self.slots.limits, what)?;
            let given = argument.on_device().map_or(wanted, |array| array.layout);
            let slot = self.add_lasting(port.buffer, given.bytes(), what)?;
            if given != wanted || argument.on_device().is_some_and(|array| !array.is_in_reach_of(self.plan)) {
                misplaced.push((port.buffer, slot, given, wanted));
            }
        }
        for table in &self.plan.tables {
            self.add_lasting(table.buffer, table.bytes.len() as u128, || "a constant".into())?;
        }
        self.slots.constant = self.slots.sizes.len();
        if let Some(status) = self.plan.status {
            self.add_lasting(status, 4 * STATUS_WORDS as u128, || "the status".into())?;
        }
        for (buffer, slot, given, wanted) in misplaced.drain(..) {
            let moved = self.copy_as(slot, given, wanted)?;
            self.rename(buffer, Some(moved));
        }
        Ok(())
    }

    /// Adds a slot that is never reused, even once no name holds it.
    fn add_lasting(&mut self, buffer: Buffer, bytes: u128, what: impl Fn() -> String) -> Result<Slot> {
        let slot = self.slots.add(self.slots.limits.admit(bytes, &what)?, &what)?;
        self.slots.hold(slot);
        self.rename(buffer, Some(slot));
        Ok(slot)
    }

    fn end(&mut self, layouts: &[Layout], wanted: &[Layout]) -> Result<Scratch<(Slot, Layout)>> {
        let mut results: Scratch<(Slot, Layout)> = Scratch::default();
        let lasting = self.slots.constant + usize::from(self.plan.status.is_some());
        for (place, (port, &layout)) in self.plan.outputs.iter().zip(layouts).enumerate() {
            let slot = self.slot(port.buffer)?;
            self.check_range(slot, 0, layout.bytes() as i128)?;
            let wanted = wanted.get(place).copied().unwrap_or(layout);
            let is_shared = slot.index() < lasting || results.iter().any(|&(other, _)| other == slot);
            let slot = if is_shared || wanted != layout { self.copy_as(slot, layout, wanted)? } else { slot };
            results.push((slot, wanted));
        }
        Ok(results)
    }

    /// Copies an array into a new slot, which it gives with one holder.
    fn copy_as(&mut self, from: Slot, given: Layout, wanted: Layout) -> Result<Slot> {
        if given != wanted && !given.is_dense() && !wanted.is_dense() {
            let dense = self.copy_as(from, given, given.unpadded())?;
            let to = self.copy_as(dense, given.unpadded(), wanted)?;
            self.slots.release(dense);
            return Ok(to);
        }
        let to = self.allocate(wanted.bytes(), || "a copy of an array".into())?;
        let Layout { rows, row_bytes, .. } = if given.is_dense() { wanted } else { given };
        let side = |slot, layout: Layout| Rows {
            slot,
            offset: 0,
            pitch: if layout.is_dense() { row_bytes } else { layout.pitch },
        };
        if given != wanted {
            self.push(Command::Copy { to: side(to, wanted), from: side(from, given), rows, row_bytes })?;
        } else if given.bytes() > 0 {
            self.push(Command::copy((to, 0), (from, 0), given.bytes() as u64))?;
        }
        Ok(to)
    }

    fn run(&mut self, steps: &[Step]) -> Result<()> {
        steps.iter().try_for_each(|step| self.step(step))
    }

    fn step(&mut self, step: &Step) -> Result<()> {
        match step {
            Step::Set { var, value } => self.set(*var, self.eval(value)?, self.is_unknown(value)),
            Step::Fail { failure, values } => {
                let values = values.iter().map(|value| self.eval(value)).collect::<Result<_>>()?;
                return Err(Error::Failed { failure: self.plan.failures[*failure as usize].clone(), values });
            }
            Step::Allocate { buffer, bytes, name } => {
                if self.is_unknown(bytes) {
                    self.sink.guess()?;
                }
                self.rename(*buffer, None);
                let slot = self.allocate(self.eval(bytes)?.max(0) as u128, || format!("`{name}`"))?;
                self.rename(*buffer, Some(slot));
            }
            Step::Share { buffer, from } => {
                let slot = self.names[from.0 as usize];
                slot.into_iter().for_each(|slot| self.slots.hold(slot));
                self.rename(*buffer, slot);
            }
            Step::Release { buffer } => self.rename(*buffer, None),
            Step::Dispatch { kernel, groups, bindings, constants } => {
                self.dispatch(*kernel, groups, bindings, constants)?;
            }
            Step::Copy { to, to_offset, from, from_offset, bytes } => {
                self.copy((*to, self.eval(to_offset)?), (*from, self.eval(from_offset)?), self.eval(bytes)?)?;
            }
            Step::Upload { words, .. } if words.is_empty() => {}
            Step::Upload { buffer, words } => {
                let to = self.slot(*buffer)?;
                self.check_range(to, 0, 4 * words.len() as i128)?;
                self.push(Command::Upload { to, words: self.words(words)? })?;
            }
            Step::Fetch { var, buffer, scalar } => {
                let slot = self.slot(*buffer)?;
                let bits = self.sink.fetch(std::mem::take(&mut self.commands), &self.slots.sizes, slot)?;
                self.set(*var, bits.map_or(1, |bits| scalar.wrap(bits.into())), bits.is_none());
            }
            Step::Submit => self.flush()?,
            Step::If { test, then, otherwise } if self.is_unknown(test) => self.guess_branch(then, otherwise)?,
            Step::If { test, then, otherwise } => self.run(if self.eval(test)? != 0 { then } else { otherwise })?,
            Step::Loop { body, again } => loop {
                self.run(body)?;
                if self.is_unknown(again) {
                    break self.forget_assigned(body);
                } else if self.eval(again)? == 0 {
                    break;
                }
            },
        }
        Ok(())
    }

    fn dispatch(&mut self, kernel: u32, groups: &Expr, bindings: &[Buffer], constants: &[Expr]) -> Result<()> {
        let Ok(groups @ 1..) = u128::try_from(self.eval(groups)?) else { return Ok(()) };
        let declared = &self.plan.kernels[kernel as usize];
        let what = || format!("the grid of the kernel `{}`", declared.name);
        let groups = within(groups, u64::from(GRID_WIDTH).pow(2), "workgroups", "the limit", what)? as u32;
        let bindings = bindings.iter().zip(&declared.bindings).map(|(&name, &access)| Ok((self.slot(name)?, access)));
        let bindings: SmallVec<_, _> = bindings.collect::<Result<_>>()?;
        self.push(Command::Dispatch { kernel, groups, bindings, constants: self.words(constants)? })
    }

    fn copy(
        &mut self,
        (to, to_offset): (Buffer, i128),
        (from, from_offset): (Buffer, i128),
        bytes: i128,
    ) -> Result<()> {
        if bytes <= 0 {
            return Ok(());
        }
        let (to, from) = (self.slot(to)?, self.slot(from)?);
        self.check_range(to, to_offset, bytes)?;
        self.check_range(from, from_offset, bytes)?;
        if to == from && (to_offset - from_offset).abs() < bytes {
            return Err(Error::InvalidPlan("a copy overlaps itself".into()));
        }
        self.push(Command::copy((to, to_offset as u64), (from, from_offset as u64), bytes as u64))
    }

    /// Follows the branch that goes on with the work, since the test's value cannot be known.
    fn guess_branch(&mut self, then: &[Step], otherwise: &[Step]) -> Result<()> {
        let fails = |steps: &[Step]| steps.iter().any(|step| matches!(step, Step::Fail { .. }));
        let dispatches = |steps| {
            let mut count = 0;
            Step::walk(steps, &mut |step| count += usize::from(matches!(step, Step::Dispatch { .. })));
            count
        };
        let worth = |steps| (!fails(steps), dispatches(steps));
        if !fails(then) && !fails(otherwise) {
            self.sink.guess()?;
        }
        self.run(if worth(then) >= worth(otherwise) { then } else { otherwise })?;
        self.forget_assigned(then);
        self.forget_assigned(otherwise);
        Ok(())
    }

    fn forget_assigned(&mut self, steps: &[Step]) {
        Step::walk(steps, &mut |step| {
            if let Step::Set { var, .. } | Step::Fetch { var, .. } = step {
                self.unknown[*var as usize] = true;
            }
        });
    }

    fn is_unknown(&self, expr: &Expr) -> bool {
        expr.any_var(&|var| self.unknown[var as usize])
    }

    fn set(&mut self, var: u32, value: i128, unknown: bool) {
        self.vars[var as usize] = value;
        self.unknown[var as usize] = unknown;
    }

    fn eval(&self, expr: &Expr) -> Result<i128> {
        expr.eval(&self.vars).or_else(|error| match error {
            _ if self.is_unknown(expr) => Ok(1),
            ArithmeticError::DivisionByZero => Err(Error::InvalidPlan("a step has a division by zero".into())),
            ArithmeticError::Overflow => Err(Error::Argument("the sizes are too large: a product overflows".into())),
        })
    }

    fn words<C: FromIterator<u32>>(&self, values: &[Expr]) -> Result<C> {
        values.iter().map(|value| Ok(self.eval(value)? as u32)).collect()
    }

    fn slot(&self, buffer: Buffer) -> Result<Slot> {
        self.names[buffer.0 as usize].ok_or_else(|| Error::InvalidPlan(format!("buffer {} names no memory", buffer.0)))
    }

    fn check_range(&self, slot: Slot, offset: i128, bytes: i128) -> Result<()> {
        let size = self.slots.sizes[slot.index()];
        if offset < 0 || offset.saturating_add(bytes) > size.into() {
            return Err(Error::InvalidPlan(format!("{bytes} bytes at {offset} do not fit in a buffer of {size}")));
        }
        Ok(())
    }

    /// Hands one holder of `slot` to the name.
    fn rename(&mut self, buffer: Buffer, slot: Option<Slot>) {
        if let Some(old) = std::mem::replace(&mut self.names[buffer.0 as usize], slot) {
            self.slots.release(old);
        }
    }

    fn allocate(&mut self, bytes: u128, what: impl Fn() -> String) -> Result<Slot> {
        let bytes = self.slots.limits.admit(bytes, &what)?;
        if let Some(slot) = self.slots.reuse(bytes) {
            return Ok(slot);
        }
        if self.slots.is_crowded(bytes) {
            self.flush()?;
            self.slots.vacate_free().try_for_each(|slot| self.sink.vacate(slot))?;
        }
        self.slots.add(bytes, what)
    }

    fn push(&mut self, command: Command) -> Result<()> {
        if command
            .accesses()
            .iter()
            .any(|&(slot, access)| access == Access::Write && slot.index() < self.slots.constant)
        {
            return Err(Error::InvalidPlan("a step writes to an argument or a table".into()));
        }
        if self.commands.len() == PIECE_COMMANDS {
            self.flush()?;
        }
        self.commands.push(command);
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.commands.is_empty() {
            return Ok(());
        }
        self.sink.submit(std::mem::take(&mut self.commands), &self.slots.sizes)
    }
}
