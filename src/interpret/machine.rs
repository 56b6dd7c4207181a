//! The state of a run, and the loop that runs decoded blocks.

use indexmap::IndexMap;
use smallvec::SmallVec;
use tine_vulkan::Array;
use tine_vulkan::plan::Reason;

use super::Input;
use super::Options;
use super::arithmetic::{native, whole};
use super::counts::{Counts, Likeness, Tally};
use super::decode::{Block, Routine, Step, decode};
use super::fault::{Cause, Fault, Run};
use super::memory::Buffer;
use super::operation::worsen;
use super::order::{noise, permute};
use super::races::{Access, Clock};
use crate::ir::{Check, Const, FuncId, InstId, Module, Native, Op, Scalar, SideTable, Storage};
use crate::source::Span;

pub(super) struct Machine<'a> {
    module: &'a Module,
    /// Without them, the inputs are zeros.
    pub inputs: Option<&'a [Input<'a>]>,
    pub has_kernels: bool,
    pub options: Options,
    /// The most groups to run of a dispatch.
    pub sampled_groups: Option<u32>,
    /// Whether accesses are checked or counted.
    pub is_watched: bool,
    pub fuel: u64,
    /// The functions that were called and have returned. Nothing recurses, so one thread serves each.
    idle: SideTable<FuncId, Option<Box<(Routine, Thread)>>>,
    pub buffers: Vec<Buffer<'a>>,
    /// The buffers of the entry's results, by their places among its arrays.
    pub outputs: IndexMap<u32, usize>,
    /// What a kernel reported first.
    pub failure: Option<Box<Fault>>,
    pub clock: Clock,
    /// How many groups have begun, and how many seeds were drawn.
    pub group_serial: u64,
    pub draws: u64,
    pub tally: Option<Tally>,
    pub counts: IndexMap<InstId, Counts>,
    /// What was counted of earlier dispatches, and in how many groups, by their kernels and group counts.
    pub samples: IndexMap<(InstId, usize, Likeness), (Counts, usize)>,
}

/// A call of a function, or an invocation of a kernel.
#[derive(Clone)]
pub(super) struct Thread {
    pub registers: Vec<u64>,
    /// The block after the one at which it stopped.
    pub next: usize,
    pub invocation: usize,
}

impl Thread {
    pub fn new(routine: &Routine) -> Thread {
        Thread { registers: routine.registers.clone(), next: 0, invocation: 0 }
    }
}

impl<'a> Machine<'a> {
    pub fn new(module: &'a Module, inputs: Option<&'a [Input<'a>]>, options: Options, sampled: Option<u32>) -> Self {
        let entry = &module.functions[module.entry];
        Machine {
            module,
            inputs,
            has_kernels: entry.walk(entry.body).any(|inst| matches!(entry[inst].op, Op::Kernel(_))),
            options,
            sampled_groups: sampled,
            is_watched: options.checked.is_some() || sampled.is_some(),
            fuel: options.fuel.unwrap_or(u64::MAX),
            idle: SideTable::default(),
            buffers: Vec::new(),
            outputs: IndexMap::new(),
            failure: None,
            clock: Clock::default(),
            group_serial: 0,
            draws: 0,
            tally: None,
            counts: IndexMap::new(),
            samples: IndexMap::new(),
        }
    }

    pub fn run_entry(&mut self, scalars: &[Const]) -> Run<()> {
        let entry = &self.module.functions[self.module.entry];
        let types = entry.types(&entry[entry.body].params);
        if !scalars.iter().map(|scalar| scalar.ty).eq(types.iter().copied()) {
            let message = format!("`{}` takes scalars of the types {types:?}", entry.name);
            return Err(Cause::Arguments(message).at(Span::default()));
        }
        let scalars: Vec<u64> = scalars.iter().map(|scalar| scalar.bits).collect();
        self.call(self.module.entry, &scalars, &[])?;
        self.failure.take().map_or(Ok(()), Err)
    }

    pub fn take_outputs(&mut self) -> Run<Vec<Array>> {
        self.outputs.sort_keys();
        let take = |&output: &usize| {
            let buffer = std::mem::take(&mut self.buffers[output]);
            let is_unwritten = |&place: &usize| !buffer.histories[place].is_written && !buffer.is_padding(place);
            match (0..buffer.histories.len()).find(is_unwritten) {
                Some(element) => Err(Cause::Unwritten { array: buffer.name(), element }.at(buffer.span)),
                None => Ok(buffer.into_array()),
            }
        };
        self.outputs.values().map(take).collect()
    }

    pub fn into_counts(self) -> Vec<Counts> {
        self.counts.into_values().collect()
    }

    #[inline]
    pub fn burn(&mut self, work: usize, span: Span) -> Run<()> {
        let Some(left) = self.fuel.checked_sub(work as u64) else { return Err(Cause::OutOfFuel.at(span)) };
        self.fuel = left;
        Ok(())
    }

    fn call(&mut self, function: FuncId, scalars: &[u64], arrays: &[u64]) -> Run<()> {
        let mut callee = self.idle[function].take().unwrap_or_else(|| {
            let mut buffer_count = self.buffers.len();
            let routine = decode(&self.module.functions[function], &self.options, &mut buffer_count);
            self.buffers.resize_with(buffer_count, Buffer::default);
            let thread = Thread::new(&routine);
            Box::new((routine, thread))
        });
        let (routine, thread) = &mut *callee;
        for (&param, &bits) in routine.params.iter().zip(scalars) {
            thread.registers[param as usize] = bits;
        }
        thread.next = 0;
        self.resume(routine, thread, arrays)?;
        self.idle[function] = Some(callee);
        Ok(())
    }

    /// Runs a thread up to its end, a barrier or a subgroup operation. `arrays` are the buffers that it was passed.
    pub fn resume(&mut self, routine: &Routine, thread: &mut Thread, arrays: &[u64]) -> Run<()> {
        let registers = &mut thread.registers[..];
        let blocks = &routine.blocks[..];
        let mut next = thread.next;
        loop {
            let block = &blocks[next];
            next += 1;
            for operation in &block.operations {
                let [a, b, c] = operation.args;
                let bits = (operation.formula)(registers[a as usize], registers[b as usize], registers[c as usize]);
                registers[operation.to as usize] = bits;
            }
            if let Some(tally) = &mut self.tally {
                tally.counts.arithmetic += u64::from(block.arithmetic);
                tally.counts.float_arithmetic += u64::from(block.float_arithmetic);
            }
            match &block.step {
                Step::Next => {}
                Step::Return | Step::Barrier | Step::Collective { .. } | Step::Matrix { .. } => break,
                &Step::Jump(to) => next = to,
                &Step::JumpUnless { test, to } => next = if registers[test as usize] == 0 { to } else { next },
                &Step::Repeat { round, count, again, to } => {
                    let rounds = registers[round as usize] + 1;
                    if registers[again as usize] != 0 && rounds < registers[count as usize] {
                        self.burn(1, block.span)?;
                        (registers[round as usize], next) = (rounds, to);
                    }
                }
                Step::Check { holds, args: [a, b], check, ty } => {
                    let (a, b) = (registers[*a as usize], registers[*b as usize]);
                    if holds.is_none_or(|holds| holds(a, b, 0) == 0) {
                        self.fail(failure(check, *ty, a, b).at(block.span), holds.is_some())?;
                    }
                }
                Step::Load { at, to } => {
                    let (buffer, byte) = self.element(at, Access::Read, registers, block)?;
                    registers[*to as usize] = buffer.read(byte, buffer.width);
                }
                Step::Store { at, value } => {
                    let (buffer, byte) = self.element(at, Access::Write, registers, block)?;
                    buffer.write(byte, buffer.width, registers[*value as usize]);
                }
                Step::Declare(declaration) => {
                    registers[declaration.to as usize] = match declaration.array.storage {
                        Storage::Input(place) | Storage::Output(place) if !arrays.is_empty() => arrays[place as usize],
                        _ => self.declare(declaration, thread.invocation, registers, block.span)? as u64,
                    };
                }
                _ => self.rarer_step(block, registers)?,
            }
        }
        thread.next = next;
        Ok(())
    }

    #[inline(never)]
    fn rarer_step(&mut self, block: &Block, registers: &mut [u64]) -> Run<()> {
        let span = block.span;
        let get = |register: &u32| registers[*register as usize];
        match &block.step {
            Step::EnterFork => self.clock.enter(),
            Step::BeginIteration => self.clock.begin(),
            Step::LeaveFork => self.clock.leave(),
            Step::Permute { round, count, to } => {
                let seed = noise(self.options.checked.unwrap_or_default(), (*to).into());
                registers[*to as usize] = permute(get(round), get(count), seed);
            }
            Step::Call { function, scalars, arrays } => {
                self.burn(1, span)?;
                let [scalars, arrays] = [scalars, arrays].map(|args| args.iter().map(get).collect::<SmallVec<_, 8>>());
                self.call(*function, &scalars, &arrays)?;
            }
            Step::Length { length, sizes, to } => {
                let sizes: SmallVec<i128, 4> = sizes.iter().map(|size| whole(Scalar::I32, get(size))).collect();
                registers[*to as usize] = (length.eval_length(&sizes) as u32).into();
            }
            Step::Native { native, types, args: [a, b], to } => {
                registers[*to as usize] = self.native(*native, *types, [get(a), get(b)], span)?;
            }
            Step::Failed(to) => registers[*to as usize] = self.failure.is_some().into(),
            Step::Update { at, value, op, formula } => {
                let access = Access::Update(*op);
                let (buffer, byte) = self.element(at, access, registers, block)?;
                buffer.write(byte, buffer.width, formula(buffer.read(byte, buffer.width), get(value), 0));
            }
            Step::Fill { array, value } => {
                let (array, count) = (get(array) as usize, self.buffers[get(array) as usize].place_count());
                self.burn(count, span)?;
                self.watch_elements(array, 0..count, Access::Write, span)?;
                self.buffers[array].fill(get(value));
            }
            Step::Copy { to, from } => self.copy(to, from, registers, span)?,
            Step::Read { at, to } => {
                let (buffer, start) = self.values(at, to.len(), Access::Read, registers, block)?;
                for (&to, byte) in to.iter().zip((start..).step_by(at.ty.bytes())) {
                    registers[to as usize] = buffer.read(byte, at.ty.bytes());
                }
            }
            Step::Write { at, values } => {
                let (buffer, start) = self.values(at, values.len(), Access::Write, registers, block)?;
                for (value, byte) in values.iter().zip((start..).step_by(at.ty.bytes())) {
                    buffer.write(byte, at.ty.bytes(), get(value));
                }
            }
            Step::Atomic { at, access, formula, args: [a, b], to } => {
                let (buffer, byte) = self.values(at, 1, *access, registers, block)?;
                let old = buffer.read(byte, at.ty.bytes());
                buffer.write(byte, at.ty.bytes(), formula(old, get(a), get(b)));
                registers[*to as usize] = old;
            }
            Step::Fetch { array, to } => {
                self.failure.take().map_or(Ok(()), Err)?;
                self.watch_elements(get(array) as usize, 0..1, Access::Read, span)?;
                let buffer = &self.buffers[get(array) as usize];
                registers[*to as usize] = buffer.read(0, buffer.width);
            }
            Step::Dispatch(dispatch) => self.dispatch(dispatch, registers, span)?,
            _ => unreachable!("`resume` takes the other steps"),
        }
        Ok(())
    }

    /// A failed `Check` is fatal, and a `Report` is only recorded. The first failure wins.
    #[cold]
    fn fail(&mut self, fault: Box<Fault>, is_fatal: bool) -> Run<()> {
        if is_fatal {
            return Err(self.failure.take().unwrap_or(fault));
        }
        if self.sampled_groups.is_none() {
            self.failure.get_or_insert(fault);
        }
        Ok(())
    }

    fn native(&self, op: Native, [from, to]: [Scalar; 2], args: [u64; 2], span: Span) -> Run<u64> {
        match native(op, from, to, args[0], args[1]) {
            Some(best) if self.options.worst_floats => {
                Ok(worsen(op, to, args, best, self.options.checked.unwrap_or_default()))
            }
            Some(best) => Ok(best),
            None => {
                let operands = args[..op.arity()].iter().map(|&bits| Const { ty: from, bits }).collect();
                Err(Cause::OutsideDomain { native: op, operands }.at(span))
            }
        }
    }
}

/// `ty` is the type of the check's first operand.
#[cold]
fn failure(check: &Check, ty: Scalar, a: u64, b: u64) -> Cause {
    let (reason, values) = match check {
        Check::Bounds => (Reason::OutOfBounds(ty), vec![whole(ty, a), whole(Scalar::I32, b)]),
        Check::Divisor => (Reason::DivisionByZero, Vec::new()),
        Check::Length(length) => (Reason::BadLength(length.to_string()), vec![whole(ty, a)]),
        Check::Assert(message) => (Reason::Message(message.to_string()), Vec::new()),
    };
    Cause::Failed { reason, values }
}
