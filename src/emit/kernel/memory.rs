//! A kernel's bindings and arrays, its accesses to them, and its reports of failure.

use tine_spirv::{Memory, Op as Spv, Type, Value};
use tine_vulkan::plan::{Access, BUFFER_MULTIPLE};

use super::arithmetic::Kind;
use super::{Emitter, held_type};
use crate::emit::shown_operands;
use crate::ir::*;
use crate::passes::memory::{is_cut_loop, stored_count};

/// In bytes.
const WIDEST_ACCESS: u32 = BUFFER_MULTIPLE as u32;

#[derive(Default)]
pub(super) struct Memories {
    /// Each array's memory, and for a packed array its start in units of `BUFFER_MULTIPLE` bytes.
    pub places: FastMap<ValueId, (Memory, Option<Value>)>,
    status: Option<Memory>,
    /// The addresses of the storage buffers that are not declared yet, the last first.
    addresses: Vec<Value>,
    pub bindings: Vec<Access>,
    pub updated: Vec<u32>,
    pub has_ordered_buffer: bool,
    pub shared_bytes: u32,
    pub private_bytes: u32,
    pub adds_floats_in_buffers: bool,
    pub adds_floats_in_shared: bool,
}

impl Emitter<'_> {
    /// Declares the bindings, and loads the host's values.
    pub(super) fn bind_interface(&mut self) {
        let interface = self.interface;
        let mut words = self.spirv.push_constants((interface.pushed_words + interface.address_words()) as u32);
        for pair in words.split_off(interface.pushed_words).chunks(2).rev() {
            self.memories.addresses.push(self.spirv.join_words(Type::U64, pair[0], pair[1]));
        }
        for &(array, bytes) in &interface.uniform {
            let binding = self.next_binding(Access::Uniform);
            self.memories.places.insert(array, (self.spirv.uniform_buffer(binding, bytes), None));
        }
        for &array in &interface.direct {
            let memory = self.bind_arrays(&[array]);
            self.memories.places.insert(array, (memory, None));
        }
        let pack = (!interface.packed.is_empty()).then(|| self.bind_arrays(&interface.packed));
        self.memories.status = interface.has_status.then(|| self.bind_storage(Access::Write, false));

        if interface.spilled_words > 0 {
            let spilled = self.bind_storage(Access::Read, false);
            for place in 0..interface.spilled_words {
                let place = self.spirv.word(place as u32);
                words.extend(self.spirv.load(spilled, place, Type::U32, 1));
            }
        }
        let mut rest = &words[..];
        for &scalar in &interface.scalars {
            let own = rest.split_off(..self.func.ty(scalar).bytes().div_ceil(4)).expect("each scalar has its words");
            let value = self.assemble(held_type(self.func.ty(scalar)), own);
            self.define(&[scalar], &[value]);
        }
        let places = pack.into_iter().flat_map(|pack| rest.iter().map(move |&start| (pack, Some(start))));
        self.memories.places.extend(interface.packed.iter().copied().zip(places));
    }

    /// Declares an array of the kernel's own. A table is bound like an array of the host.
    pub(super) fn declare(&mut self, array: ValueId, decl: &ArrayDecl) {
        let Some(usage) = self.interface.usages.get(&array).filter(|_| !self.memories.places.contains_key(&array))
        else {
            return;
        };
        let ty = held_type(self.func.ty(array));
        let ty = if usage.has_integer_access { ty.as_integer() } else { ty };
        let length = stored_count(self.func, array).expect("a kernel's arrays have constant lengths") as u32;
        let bytes = length.next_multiple_of(usage.lanes).saturating_mul(ty.bits() / 8);
        let Memories { shared_bytes, private_bytes, .. } = &mut self.memories;
        let memory = if decl.storage == Storage::Shared {
            // The limit counts padding, and a driver may put the arrays in any order.
            *shared_bytes = shared_bytes.saturating_add(bytes.checked_next_multiple_of(WIDEST_ACCESS).unwrap_or(bytes));
            self.spirv.shared_array(ty, usage.lanes, length)
        } else {
            *private_bytes = private_bytes.saturating_add(bytes);
            self.spirv.private_array(ty, usage.lanes, length)
        };
        self.memories.places.insert(array, (memory, None));
    }

    pub(super) fn read(&mut self, inst: InstId) -> Vec<Value> {
        let results = &self.func[inst].results;
        let (ty, lanes) = (self.func.ty(results[0]), results.len() as u32);
        let (memory, offset) = self.locate(inst, ty, lanes);
        let values = self.spirv.load(memory, offset, stored_type(ty), lanes);
        values.into_iter().map(|value| self.resize(value, held_type(ty))).collect()
    }

    pub(super) fn write(&mut self, inst: InstId) {
        let written = &self.func[inst].args[2..];
        let ty = self.func.ty(written[0]);
        let (memory, offset) = self.locate(inst, ty, written.len() as u32);
        let values: Vec<Value> =
            self.values(written).into_iter().map(|value| self.resize(value, stored_type(ty))).collect();
        self.spirv.store(memory, offset, &values);
    }

    pub(super) fn atomic(&mut self, inst: InstId) -> Value {
        let Inst { op, args, results, .. } = &self.func[inst];
        let scalar = self.func.ty(results[0]);
        let (ty, (memory, offset)) = (held_type(scalar), self.locate(inst, scalar, 1));
        let mut operands = self.values(&args[2..]);
        operands.reverse();
        let op = match (op, Kind::of(scalar)) {
            (Op::Atomic(Binary::Add), Kind::Float) => {
                let is_shared = self.func.array(args[0]).is_some_and(|decl| decl.storage == Storage::Shared);
                self.memories.adds_floats_in_shared |= is_shared;
                self.memories.adds_floats_in_buffers |= !is_shared;
                return self.spirv.atomic(Spv::AtomicFAddEXT, memory, offset, ty, &operands);
            }
            _ if self.func.is_atomic_load(&self.func[inst]) => {
                return self.spirv.atomic(Spv::AtomicLoad, memory, offset, ty, &[]);
            }
            (Op::CompareExchange, _) => Spv::AtomicCompareExchange,
            (Op::Atomic(Binary::Add), _) => Spv::AtomicIAdd,
            (Op::Atomic(Binary::Min), Kind::Signed) => Spv::AtomicSMin,
            (Op::Atomic(Binary::Min), Kind::Unsigned) => Spv::AtomicUMin,
            (Op::Atomic(Binary::Max), Kind::Signed) => Spv::AtomicSMax,
            (Op::Atomic(Binary::Max), Kind::Unsigned) => Spv::AtomicUMax,
            (Op::Atomic(Binary::And), _) => Spv::AtomicAnd,
            (Op::Atomic(Binary::Or), _) => Spv::AtomicOr,
            (Op::Atomic(Binary::Xor), _) => Spv::AtomicXor,
            _ => panic!("there is no {op:?} of {scalar}"),
        };
        let bits: Vec<Value> = operands.into_iter().map(|value| self.spirv.bitcast(value, ty.as_integer())).collect();
        let old = self.spirv.atomic(op, memory, offset, ty.as_integer(), &bits);
        self.spirv.bitcast(old, ty)
    }

    /// The invocation that claims the first word of the status fills in the rest.
    pub(super) fn report(&mut self, inst: InstId, check: &Check) {
        let failure = self.failures.add_check(self.func, inst, check);
        let (status, zero, claim) = (self.status(), self.spirv.word(0), self.spirv.word(failure + 1));
        if is_cut_loop(check) {
            self.spirv.atomic(Spv::AtomicExchange, status, zero, Type::U32, &[claim]);
            return;
        }
        self.checks += 1;
        let old = self.spirv.atomic(Spv::AtomicCompareExchange, status, zero, Type::U32, &[claim, zero]);
        let shown = self.values(shown_operands(check, &self.func[inst].args));
        if shown.is_empty() {
            return;
        }
        let is_first = self.spirv.op(Spv::IEqual, Type::Bool, &[old, zero]);
        self.spirv.if_then(is_first, |spirv| {
            for (first_word, value) in (1..).step_by(2).zip(shown) {
                let words = if value.ty == Type::U64 { spirv.split_words(value).to_vec() } else { vec![value] };
                for (place, word) in (first_word..).zip(words) {
                    let place = spirv.word(place);
                    spirv.store(status, place, &[word]);
                }
            }
        });
    }

    pub(super) fn failed(&mut self) -> Value {
        let (status, zero) = (self.status(), self.spirv.word(0));
        let claim = self.spirv.atomic(Spv::AtomicLoad, status, zero, Type::U32, &[]);
        self.assemble(Type::Bool, &[claim])
    }

    fn status(&self) -> Memory {
        self.memories.status.expect("the interface has the status")
    }

    fn next_binding(&mut self, access: Access) -> u32 {
        self.memories.bindings.push(access);
        self.memories.bindings.len() as u32 - 1
    }

    fn bind_storage(&mut self, access: Access, is_coherent: bool) -> Memory {
        let binding = self.next_binding(access);
        match self.memories.addresses.pop() {
            Some(address) => self.spirv.addressed_buffer(address, is_coherent),
            None => self.spirv.storage_buffer(binding, is_coherent),
        }
    }

    /// Binds one buffer that holds these arrays.
    fn bind_arrays(&mut self, arrays: &[ValueId]) -> Memory {
        let usages = || arrays.iter().map(|array| &self.interface.usages[array]);
        let access = if usages().any(|usage| usage.is_written) { Access::Write } else { Access::Read };
        let is_coherent = usages().any(|usage| usage.is_ordered() && usage.is_read);
        self.memories.has_ordered_buffer |= usages().any(|usage| usage.is_ordered());
        if usages().any(|usage| usage.is_read && usage.is_written) {
            self.memories.updated.push(self.memories.bindings.len() as u32);
        }
        self.bind_storage(access, is_coherent)
    }

    /// The value of this type that the words hold.
    fn assemble(&mut self, ty: Type, words: &[Value]) -> Value {
        match ty {
            Type::U64 | Type::F64 => self.spirv.join_words(ty, words[0], words[1]),
            Type::Bool => {
                let zero = self.spirv.word(0);
                self.spirv.op(Spv::INotEqual, ty, &[words[0], zero])
            }
            _ => self.spirv.bitcast(words[0], ty),
        }
    }

    /// The memory that an access reaches, and its offset there.
    fn locate(&mut self, inst: InstId, ty: Scalar, lanes: u32) -> (Memory, Value) {
        let args = &self.func[inst].args;
        let ((memory, start), offset) = (self.memories.places[&args[0]], self.value(args[1]));
        let units = WIDEST_ACCESS / (ty.bytes() as u32 * lanes);
        assert!(units > 0, "an access takes at most {WIDEST_ACCESS} bytes");
        let Some(start) = start else { return (memory, offset) };
        let wide = if self.interface.takes_addresses { Type::U64 } else { Type::U32 };
        let [start, offset] = [start, offset].map(|value| self.resize(value, wide));
        (memory, self.multiply_add(start, units, offset))
    }

    fn resize(&mut self, value: Value, ty: Type) -> Value {
        if value.ty == ty { value } else { self.spirv.op(Spv::UConvert, ty, &[value]) }
    }
}

/// The type in which a value lies in memory.
fn stored_type(ty: Scalar) -> Type {
    match ty {
        Scalar::U8 => Type::U8,
        Scalar::U16 => Type::U16,
        _ if ty.bytes() >= 4 => held_type(ty),
        _ => panic!("an access of {ty} was not lowered"),
    }
}
