//! Turns a function or a kernel into blocks over registers.
//!
//! Nothing recurses, so a register or an array declaration needs just one home: one for each invocation, in a kernel.

use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use smallvec::SmallVec;
use tine_vulkan::plan::Expr;

use super::Options;
use super::operation::{COPY, Formula, binary_formula, check_formula, flush_formula, formula};
use super::races::Access;
use crate::ir::*;
use crate::source::Span;

/// A place in a routine's registers. That of an array holds the number of its buffer.
pub(super) type Register = u32;
pub(super) type Registers = Box<[Register]>;

pub(super) struct Routine {
    pub blocks: Vec<Block>,
    /// The registers at the start: constants, and zeros.
    pub registers: Vec<u64>,
    /// A function's scalars, or a kernel's group and invocation and then what it takes from the host.
    pub params: Registers,
}

/// Arithmetic, and then one step that is anything else.
pub(super) struct Block {
    pub operations: Box<[Operation]>,
    pub step: Step,
    pub span: Span,
    /// How many of the operations are more than copies.
    pub arithmetic: u32,
    pub float_arithmetic: u32,
    /// The rounds of the enclosing loops, which tell one execution of this block from another.
    pub rounds: Rc<[Register]>,
}

pub(super) struct Operation {
    pub formula: Formula,
    pub args: [Register; 3],
    pub to: Register,
}

pub(super) enum Step {
    Next,
    Return,
    Jump(usize),
    JumpUnless {
        test: Register,
        to: usize,
    },
    /// Counts a round, and jumps back if `again` holds and there are more.
    Repeat {
        round: Register,
        count: Register,
        again: Register,
        to: usize,
    },
    /// Only in the checked mode, as are the next two.
    EnterFork,
    BeginIteration,
    LeaveFork,
    /// The index of a fork's dimension in this round, in the seeded order.
    Permute {
        round: Register,
        count: Register,
        to: Register,
    },
    Call {
        function: FuncId,
        scalars: Registers,
        arrays: Registers,
    },
    Length {
        length: Arc<Expr>,
        sizes: Registers,
        to: Register,
    },
    Native {
        native: Native,
        types: [Scalar; 2],
        args: [Register; 2],
        to: Register,
    },
    /// Without a formula it is a `Report`.
    Check {
        holds: Option<Formula>,
        args: [Register; 2],
        check: Check,
        ty: Scalar,
    },
    Failed(Register),
    Declare(Box<Declaration>),
    Load {
        at: Place,
        to: Register,
    },
    Store {
        at: Place,
        value: Register,
    },
    Update {
        at: Place,
        value: Register,
        /// None in a kernel, where it is atomic.
        op: Option<Binary>,
        formula: Formula,
    },
    Fill {
        array: Register,
        value: Register,
    },
    Copy {
        to: Place,
        from: Place,
    },
    Read {
        at: Offset,
        to: Registers,
    },
    Write {
        at: Offset,
        values: Registers,
    },
    /// The formula takes the old value and both operands.
    Atomic {
        at: Offset,
        access: Access,
        formula: Formula,
        args: [Register; 2],
        to: Register,
    },
    Fetch {
        array: Register,
        to: Register,
    },
    Dispatch(Box<Dispatch>),
    Barrier,
    Collective {
        kind: Collective,
        value: Register,
        to: Register,
    },
    /// With the element type of each operand.
    Matrix {
        op: MatrixOp,
        args: [Register; 3],
        types: [Scalar; 3],
    },
}

pub(super) struct Place {
    pub array: Register,
    pub indices: Registers,
}

pub(super) struct Offset {
    pub array: Register,
    pub offset: Register,
    /// Of each value that is accessed.
    pub ty: Scalar,
}

#[derive(Clone, Copy)]
pub(super) enum Collective {
    Reduce(Formula),
    Scan(Formula),
    Shuffle(Register),
}

pub(super) struct Declaration {
    pub array: ArrayDecl,
    pub ty: Scalar,
    pub lengths: Registers,
    /// Its buffer, or the first of several.
    pub buffer: usize,
    /// How many invocations have one buffer between them, unless all have.
    pub sharers: Option<usize>,
    pub to: Register,
}

pub(super) struct Dispatch {
    pub inst: InstId,
    pub kernel: Kernel,
    pub routine: Routine,
    pub groups: Register,
    /// The host's registers that the kernel takes.
    pub captures: Registers,
}

/// Numbers the function's buffers from `buffer_count` on, and advances that.
pub(super) fn decode(func: &Function, options: &Options, buffer_count: &mut usize) -> Routine {
    Decoder::new(func, options, buffer_count, None).routine(func.body).0
}

struct Decoder<'a> {
    func: &'a Function,
    options: &'a Options,
    buffer_count: &'a mut usize,
    kernel: Option<&'a Kernel>,
    homes: IndexMap<ValueId, Register>,
    captures: Vec<ValueId>,
    registers: Vec<u64>,
    blocks: Vec<Block>,
    operations: Vec<Operation>,
    arithmetic: u32,
    float_arithmetic: u32,
    rounds: Rc<[Register]>,
    span: Span,
}

/// A loop whose end is still to come.
struct OpenLoop {
    round: Register,
    count: Register,
    /// The block that skips the loop. The body starts after it.
    guard: usize,
    outer_rounds: Rc<[Register]>,
}

impl<'a> Decoder<'a> {
    fn new(func: &'a Function, options: &'a Options, buffer_count: &'a mut usize, kernel: Option<&'a Kernel>) -> Self {
        let (homes, captures, registers, blocks, operations, arithmetic, rounds, span) = Default::default();
        Decoder {
            func,
            options,
            buffer_count,
            kernel,
            homes,
            captures,
            registers,
            blocks,
            operations,
            arithmetic,
            float_arithmetic: 0,
            rounds,
            span,
        }
    }

    /// Also gives the values from outside the region that it uses.
    fn routine(mut self, region: RegionId) -> (Routine, Vec<ValueId>) {
        let params = self.define_all(&self.func[region].params);
        self.region(region);
        self.step(Step::Return);
        let params = params.into_iter().chain(self.captures.iter().map(|value| self.homes[value])).collect();
        (Routine { blocks: self.blocks, registers: self.registers, params }, self.captures)
    }

    fn fresh(&mut self, bits: u64) -> Register {
        self.registers.push(bits);
        self.registers.len() as Register - 1
    }

    fn define(&mut self, value: ValueId) -> Register {
        let register = self.fresh(self.func.as_const(value).map_or(0, |constant| constant.bits));
        self.homes.insert(value, register);
        register
    }

    fn define_all(&mut self, values: &[ValueId]) -> Registers {
        values.iter().map(|&value| self.define(value)).collect()
    }

    fn home(&mut self, value: ValueId) -> Register {
        if let Some(&register) = self.homes.get(&value) {
            return register;
        }
        if self.func.as_const(value).is_none() {
            assert!(self.kernel.is_some(), "{value:?} is used before it is defined");
            self.captures.push(value);
        }
        self.define(value)
    }

    fn homes(&mut self, values: &[ValueId]) -> Registers {
        values.iter().map(|&value| self.home(value)).collect()
    }

    fn compute(&mut self, formula: Formula, args: &[Register], to: Register) {
        self.operations.push(Operation { formula, args: repeat_last(args), to });
    }

    /// Copies as if all at once.
    fn assign(&mut self, to: &[Register], from: &[Register]) {
        let mut from = from.to_vec();
        for (place, source) in from.iter_mut().enumerate() {
            // Registers are numbered as they are defined, so those of one list of results or parameters ascend.
            if to[..place].binary_search(source).is_ok() {
                *source = self.copy_of(*source);
            }
        }
        for (&to, from) in to.iter().zip(from).filter(|&(&to, from)| to != from) {
            self.compute(COPY, &[from], to);
        }
    }

    fn copy_of(&mut self, register: Register) -> Register {
        let copy = self.fresh(0);
        self.compute(COPY, &[register], copy);
        copy
    }

    /// Ends a block, and gives its place.
    fn step(&mut self, step: Step) -> usize {
        let operations = std::mem::take(&mut self.operations).into();
        let [arithmetic, float_arithmetic] = [&mut self.arithmetic, &mut self.float_arithmetic].map(std::mem::take);
        self.blocks.push(Block {
            operations,
            step,
            span: self.span,
            arithmetic,
            float_arithmetic,
            rounds: self.rounds.clone(),
        });
        self.blocks.len() - 1
    }

    /// Makes the jump that ends this block come here.
    fn land(&mut self, jump: usize) {
        if !self.operations.is_empty() {
            self.step(Step::Next);
        }
        let here = self.blocks.len();
        let (Step::Jump(to) | Step::JumpUnless { to, .. }) = &mut self.blocks[jump].step else { unreachable!() };
        *to = here;
    }

    /// Gives the registers of what the region yields.
    fn region(&mut self, region: RegionId) -> Registers {
        let span = self.span;
        for &inst in &self.func[region].insts {
            self.span = self.func[inst].origin.span;
            self.inst(inst);
        }
        self.span = span;
        self.homes(&self.func[region].yields)
    }

    fn inst(&mut self, id: InstId) {
        let inst = &self.func[id];
        let args = self.homes(&inst.args);
        match &inst.op {
            Op::If => self.branch(inst, args[0]),
            Op::For | Op::While => self.repeat(inst, &args),
            Op::Fork(fork) => self.fork(inst, fork, &args),
            // Its fork has made the total, and adds the term once the iteration has ended.
            Op::Prefix(_) | Op::Submit => {}
            Op::Kernel(kernel) => {
                let decoder = Decoder::new(self.func, self.options, self.buffer_count, Some(kernel));
                let (routine, captures) = decoder.routine(inst.regions[0]);
                let (kernel, captures) = (kernel.clone(), self.homes(&captures));
                self.step(Step::Dispatch(Box::new(Dispatch { inst: id, kernel, routine, groups: args[0], captures })));
            }
            op => {
                let results = self.define_all(&inst.results);
                let types = [&inst.args, &inst.results].map(|values| values.first().map(|&value| self.func.ty(value)));
                let types = types.map(|ty| ty.unwrap_or(Scalar::Bool));
                let is_arithmetic = matches!(op, Op::Native(_)) || op.is_pure() && *op != Op::Bitcast;
                self.arithmetic += u32::from(is_arithmetic);
                self.float_arithmetic += u32::from(is_arithmetic && types.iter().any(|ty| ty.is_float()));
                if let Some(formula) = formula(op, types[0], types[1], self.options.unfused) {
                    self.compute(formula, &args, results[0]);
                    if self.options.worst_floats && types[1].is_float() && matches!(op, Op::Binary(_) | Op::Fma) {
                        self.compute(flush_formula(types[1]), &results, results[0]);
                    }
                } else {
                    let step = self.plain_step(inst, args, results, types);
                    self.step(step);
                }
            }
        }
    }

    /// `types` are those of the first operand and the first result.
    fn plain_step(&mut self, inst: &Inst, args: Registers, results: Registers, types: [Scalar; 2]) -> Step {
        let place = |args: &[Register]| Place { array: args[0], indices: args[1..].into() };
        let offset = |ty| Offset { array: args[0], offset: args[1], ty };
        let collective = |kind| Step::Collective { kind, value: args[0], to: results[0] };
        let last = args.len().saturating_sub(1);
        match &inst.op {
            Op::Length(length) => Step::Length { length: length.clone(), sizes: args, to: results[0] },
            Op::Native(native) => Step::Native { native: *native, types, args: repeat_last(&args), to: results[0] },
            Op::Array(array) => {
                let sharers = self.kernel.and_then(|kernel| match array.storage {
                    Storage::Local => Some(1),
                    Storage::Matrix(_) => kernel.subgroup_size.map(|size| size as usize),
                    _ => None,
                });
                let buffer = *self.buffer_count;
                *self.buffer_count +=
                    self.kernel.zip(sharers).map_or(1, |(kernel, each)| kernel.group_size as usize / each);
                let (array, ty) = (array.clone(), types[1]);
                Step::Declare(Box::new(Declaration { array, ty, lengths: args, buffer, sharers, to: results[0] }))
            }
            Op::Load => Step::Load { at: place(&args), to: results[0] },
            Op::Store => Step::Store { at: place(&args[..last]), value: args[last] },
            &Op::Update(op) => {
                let (formula, op) = (binary_formula(op, types[0]), self.kernel.is_none().then_some(op));
                Step::Update { at: place(&args[..last]), value: args[last], op, formula }
            }
            Op::Fill => Step::Fill { array: args[0], value: args[1] },
            Op::Copy => {
                let from = inst.args.iter().rposition(|&arg| self.func.array(arg).is_some()).expect("it has a source");
                Step::Copy { to: place(&args[..from]), from: place(&args[from..]) }
            }
            Op::Check(check) | Op::Report(check) => {
                let holds = matches!(inst.op, Op::Check(_)).then(|| check_formula(check, types[0]));
                let args = if args.is_empty() { [self.fresh(0); 2] } else { repeat_last(&args) };
                Step::Check { holds, args, check: check.clone(), ty: types[0] }
            }
            &Op::Call(function) => {
                let count = inst.args.iter().take_while(|&&arg| self.func.array(arg).is_none()).count();
                Step::Call { function, scalars: args[..count].into(), arrays: args[count..].into() }
            }
            Op::Barrier => Step::Barrier,
            Op::SubgroupReduce(op) => collective(Collective::Reduce(binary_formula(*op, types[0]))),
            Op::SubgroupScan(op) => collective(Collective::Scan(binary_formula(*op, types[0]))),
            Op::Shuffle => collective(Collective::Shuffle(args[1])),
            &Op::Matrix(op) => {
                let types = std::array::from_fn(|place| self.func.ty(inst.args[place.min(last)]));
                Step::Matrix { op, args: repeat_last(&args), types }
            }
            Op::Read => Step::Read { at: offset(types[1]), to: results },
            Op::Write => Step::Write { at: offset(self.func.ty(inst.args[2])), values: args[2..].into() },
            Op::Atomic(_) | Op::CompareExchange => {
                let formula = match inst.op {
                    Op::Atomic(op) => binary_formula(op, types[1]),
                    _ => |old, expected, value| if old == expected { value } else { old },
                };
                let access = if self.func.is_atomic_load(inst) { Access::AtomicRead } else { Access::Update(None) };
                Step::Atomic { at: offset(types[1]), access, formula, args: repeat_last(&args[2..]), to: results[0] }
            }
            Op::Failed => Step::Failed(results[0]),
            Op::Fetch => Step::Fetch { array: args[0], to: results[0] },
            op => unreachable!("{op:?} is arithmetic or holds regions"),
        }
    }

    fn branch(&mut self, inst: &Inst, test: Register) {
        let results = self.define_all(&inst.results);
        let mut jump = self.step(Step::JumpUnless { test, to: 0 });
        let yields = self.region(inst.regions[0]);
        self.assign(&results, &yields);
        if !results.is_empty() || !self.func[inst.regions[1]].insts.is_empty() {
            let past_otherwise = self.step(Step::Jump(0));
            self.land(std::mem::replace(&mut jump, past_otherwise));
            let yields = self.region(inst.regions[1]);
            self.assign(&results, &yields);
        }
        self.land(jump);
    }

    /// With no count, only `again` ends the loop.
    fn open_loop(&mut self, count: Option<Register>) -> OpenLoop {
        let (round, test) = (self.fresh(0), self.fresh(1));
        self.compute(|_, _, _| 0, &[round], round);
        if let Some(count) = count {
            self.compute(|count, _, _| (count as i32 > 0).into(), &[count], test);
        }
        let count = count.unwrap_or_else(|| self.fresh(u64::MAX));
        let guard = self.step(Step::JumpUnless { test, to: 0 });
        let rounds = self.rounds.iter().copied().chain([round]).collect();
        OpenLoop { round, count, guard, outer_rounds: std::mem::replace(&mut self.rounds, rounds) }
    }

    fn close_loop(&mut self, OpenLoop { round, count, guard, outer_rounds }: OpenLoop, again: Register) {
        // An addition and a comparison.
        self.arithmetic += 2;
        self.step(Step::Repeat { round, count, again, to: guard + 1 });
        self.rounds = outer_rounds;
        self.land(guard);
    }

    fn repeat(&mut self, inst: &Inst, args: &[Register]) {
        let first = usize::from(inst.op == Op::For);
        let params = &self.func[inst.regions[0]].params;
        let carried = self.define_all(&params[first..]);
        self.homes.extend(inst.results.iter().copied().zip(carried.iter().copied()));
        self.assign(&carried, &args[first..]);
        let open = self.open_loop(args[..first].first().copied());
        self.homes.extend(params[..first].iter().map(|&index| (index, open.round)));
        let yields = self.region(inst.regions[0]);
        let again = if carried.contains(&yields[0]) { self.copy_of(yields[0]) } else { yields[0] };
        self.assign(&carried, &yields[1..]);
        self.close_loop(open, again);
    }

    fn fork(&mut self, inst: &Inst, fork: &Fork, args: &[Register]) {
        let func = self.func;
        let body = &func[inst.regions[0]];
        let (counts, initial) = args.split_at(body.params.len());
        let totals = self.define_all(&inst.results);
        self.assign(&totals, initial);
        let prefixes: SmallVec<(Binary, &Inst), 2> = (body.insts.iter())
            .filter_map(|&inst| if let Op::Prefix(op) = func[inst].op { Some((op, &func[inst])) } else { None })
            .collect();
        for &(op, prefix) in &prefixes {
            let identity = self.fresh(Const::identity(op, func.ty(prefix.results[0])).bits);
            let total = self.define(prefix.results[0]);
            self.assign(&[total], &[identity]);
        }

        let is_checked = self.options.checked.is_some();
        let mark = |decoder: &mut Self, step| {
            if is_checked && decoder.kernel.is_none() {
                decoder.step(step);
            }
        };
        mark(self, Step::EnterFork);
        let mut loops = Vec::new();
        for (&count, &index) in counts.iter().zip(&body.params) {
            let open = self.open_loop(Some(count));
            if is_checked && prefixes.is_empty() {
                let to = self.define(index);
                self.step(Step::Permute { round: open.round, count, to });
            } else {
                self.homes.insert(index, open.round);
            }
            loops.push(open);
        }
        mark(self, Step::BeginIteration);
        let terms = self.region(inst.regions[0]);
        for (((&op, &total), &term), &result) in fork.reduces.iter().zip(&totals).zip(&terms).zip(&inst.results) {
            self.compute(binary_formula(op, func.ty(result)), &[total, term], total);
        }
        // Last to first, since a term may be an earlier prefix.
        for &(op, prefix) in prefixes.iter().rev() {
            let [total, term] = [prefix.results[0], prefix.args[0]].map(|value| self.home(value));
            self.compute(binary_formula(op, func.ty(prefix.results[0])), &[total, term], total);
        }
        let always = self.fresh(1);
        loops.into_iter().rev().for_each(|open| self.close_loop(open, always));
        mark(self, Step::LeaveFork);
    }
}

/// Pads operands to a fixed number.
fn repeat_last<const N: usize>(args: &[Register]) -> [Register; N] {
    std::array::from_fn(|place| args[place.min(args.len() - 1)])
}
