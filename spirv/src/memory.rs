//! Buffers, arrays and push constants.
//!
//! An access is to 1, 2 or 4 adjacent scalars, at an offset that counts units of that size. A storage buffer gets one
//! variable for each such unit. Other memory cannot have two variables, so a narrower access picks lanes of its one.

use indexmap::IndexMap;
use rspirv::dr::Operand::{self, IdRef};
use rspirv::spirv::{Decoration, MemoryAccess, MemorySemantics, Scope, StorageClass, Word};

use crate::types::Shape;
use crate::{Builder, Capability, Op, Type, Value, ids};

/// A buffer or an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Memory(usize);

pub(crate) enum Declaration {
    Storage { binding: u32, is_coherent: bool, is_written: bool, views: IndexMap<(Type, u32), Word> },
    Addressed { address: Value, is_coherent: bool },
    Fixed(View),
}

/// A variable that is an array of vectors, or of scalars if it has one lane.
#[derive(Clone, Copy)]
pub(crate) struct View {
    /// In physical storage, the address.
    variable: Word,
    class: StorageClass,
    ty: Type,
    lanes: u32,
    is_coherent: bool,
}

impl View {
    fn new(variable: Word, class: StorageClass, ty: Type, lanes: u32) -> View {
        View { variable, class, ty, lanes, is_coherent: false }
    }

    pub fn unit_bytes(self) -> u32 {
        self.ty.bits() / 8 * self.lanes
    }
}

impl Builder {
    /// Loads all the push constants. A kernel does so at most once.
    pub fn push_constants(&mut self, count: u32) -> Vec<Value> {
        if count == 0 {
            return Vec::new();
        }
        let block = self.type_id(Shape::Words(count));
        let variable = self.variable(StorageClass::PushConstant, block);
        let load = |place| {
            let place = self.word(place);
            let pointer = self.access_chain(variable, StorageClass::PushConstant, Shape::Scalar(Type::U32), &[place]);
            self.append_scalar(Op::Load, Type::U32, vec![IdRef(pointer)])
        };
        (0..count).map(load).collect()
    }

    /// A buffer of set 0, which overlaps no other unless both are only read. It must be coherent if invocations read
    /// what others wrote.
    pub fn storage_buffer(&mut self, binding: u32, is_coherent: bool) -> Memory {
        self.add_memory(Declaration::Storage { binding, is_coherent, is_written: false, views: IndexMap::new() })
    }

    /// A buffer at a 64-bit address that is a multiple of 16. Offsets into it have 32 or 64 bits.
    pub fn addressed_buffer(&mut self, address: Value, is_coherent: bool) -> Memory {
        self.require(Capability::PhysicalStorageBufferAddresses);
        self.add_memory(Declaration::Addressed { address, is_coherent })
    }

    /// A read-only buffer of set 0, for 32-bit accesses.
    pub fn uniform_buffer(&mut self, binding: u32, bytes: u32) -> Memory {
        let (class, ty, lanes) = (StorageClass::Uniform, Type::U32, 4);
        let block = self.type_id(Shape::Buffer(ty, lanes, Some(bytes.div_ceil(16).max(1))));
        let variable = self.variable(class, block);
        self.bind(variable, binding);
        self.add_memory(Declaration::Fixed(View::new(variable, class, ty, lanes)))
    }

    /// An array of `length` scalars for each group. Accesses have types as wide as `ty`, and at most `lanes` of them.
    pub fn shared_array(&mut self, ty: Type, lanes: u32, length: u32) -> Memory {
        // In wgpu a store to one lane may write its whole vector, and so race with a neighbour's.
        let length = length.next_multiple_of(lanes);
        self.array(StorageClass::Workgroup, ty, if self.is_for_naga { 1 } else { lanes }, length)
    }

    /// Like [`Builder::shared_array`], but one for each invocation.
    pub fn private_array(&mut self, ty: Type, lanes: u32, length: u32) -> Memory {
        self.array(StorageClass::Function, ty, lanes, length)
    }

    pub fn load(&mut self, memory: Memory, offset: Value, ty: Type, lanes: u32) -> Vec<Value> {
        let view = self.view(memory, ty, lanes, false);
        let load_lane = |b: &mut Builder, lane| {
            let pointer = b.lane_pointer(view, offset, lanes, lane);
            b.append_scalar(Op::Load, view.ty, b.access_operands(view, &[pointer]))
        };
        let values: Vec<Value> = if lanes > 1 && lanes == view.lanes {
            let pointer = self.unit_pointer(view, offset, None);
            let vector = self.append(Op::Load, Shape::Vector(view.ty, lanes), self.access_operands(view, &[pointer]));
            (0..lanes).map(|lane| self.extract(vector, view.ty, lane)).collect()
        } else {
            (0..lanes).map(|lane| load_lane(self, lane)).collect()
        };
        values.into_iter().map(|value| self.bitcast(value, ty)).collect()
    }

    pub fn store(&mut self, memory: Memory, offset: Value, values: &[Value]) {
        let lanes = values.len() as u32;
        let view = self.view(memory, values[0].ty, lanes, true);
        let values: Vec<Value> = values.iter().map(|&value| self.bitcast(value, view.ty)).collect();
        if lanes == view.lanes {
            let (pointer, unit) = (self.unit_pointer(view, offset, None), self.gather(&values));
            return self.append_statement(Op::Store, self.access_operands(view, &[pointer, unit]));
        }
        for (lane, value) in (0..).zip(values) {
            let pointer = self.lane_pointer(view, offset, lanes, lane);
            self.append_statement(Op::Store, self.access_operands(view, &[pointer, value.id]));
        }
    }

    /// Runs an atomic opcode on a scalar of type `ty`, and gives the old value. It orders no other access.
    ///
    /// `operands` are those that follow the memory semantics: for a compare-exchange, the new value and the expected.
    pub fn atomic(&mut self, op: Op, memory: Memory, offset: Value, ty: Type, operands: &[Value]) -> Value {
        let view = self.view(memory, ty, 1, true);
        assert_eq!(view.ty, ty, "an atomic has the type of its array");
        match ty {
            Type::F32 => self.require(Capability::AtomicFloat32AddEXT),
            Type::U64 => self.require(Capability::Int64Atomics),
            _ => {}
        }
        if self.has_vulkan_model() {
            self.require(Capability::VulkanMemoryModelDeviceScope);
        }
        let scope = if view.class == StorageClass::Workgroup { Scope::Workgroup } else { Scope::Device };
        let (scope, relaxed) = (self.word(scope as u32), self.word(MemorySemantics::empty().bits()));
        let mut all = vec![IdRef(self.lane_pointer(view, offset, 1, 0)), IdRef(scope.id), IdRef(relaxed.id)];
        if op == Op::AtomicCompareExchange {
            all.push(IdRef(relaxed.id));
        }
        all.extend(ids(operands));
        self.append_scalar(op, ty, all)
    }

    /// Says of each storage buffer what is known only once all accesses are made.
    pub(crate) fn decorate_buffers(&mut self) {
        for declaration in std::mem::take(&mut self.memories) {
            let Declaration::Storage { binding, is_coherent, is_written, views } = declaration else { continue };
            let overlap = if is_written && views.len() > 1 { Decoration::Aliased } else { Decoration::Restrict };
            for &variable in views.values() {
                self.bind(variable, binding);
                self.decorate(variable, overlap, None);
                if !is_written {
                    self.decorate(variable, Decoration::NonWritable, None);
                }
                if is_coherent && !self.is_for_naga && !self.has_vulkan_model() {
                    self.decorate(variable, Decoration::Coherent, None);
                }
            }
        }
    }

    /// The operands of a load or a store. One through an address must state its alignment, and in Vulkan's memory model
    /// barriers order only those that say that they are not private.
    pub(crate) fn access_operands(&self, view: View, ids: &[Word]) -> Vec<Operand> {
        let is_addressed = view.class == StorageClass::PhysicalStorageBuffer;
        let is_ordered = view.is_coherent || view.class == StorageClass::Workgroup;
        let mut access = MemoryAccess::NONE;
        access.set(MemoryAccess::ALIGNED, is_addressed);
        access.set(MemoryAccess::NON_PRIVATE_POINTER, is_ordered && self.has_vulkan_model());
        let mut operands: Vec<Operand> = ids.iter().copied().map(IdRef).collect();
        operands.extend((!access.is_empty()).then_some(access.into()));
        operands.extend(is_addressed.then_some(Operand::LiteralBit32(view.unit_bytes())));
        operands
    }

    /// The one variable of an array.
    pub(crate) fn array_view(&self, memory: Memory) -> View {
        let Declaration::Fixed(view) = self.memories[memory.0] else { panic!("it is a buffer") };
        view
    }

    fn bind(&mut self, variable: Word, binding: u32) {
        self.decorate(variable, Decoration::DescriptorSet, Some(0));
        self.decorate(variable, Decoration::Binding, Some(binding));
    }

    fn add_memory(&mut self, declaration: Declaration) -> Memory {
        self.memories.push(declaration);
        Memory(self.memories.len() - 1)
    }

    fn array(&mut self, class: StorageClass, ty: Type, lanes: u32, length: u32) -> Memory {
        let unit = self.type_id(Shape::lanes(ty, lanes));
        let array = self.type_id(Shape::Array(unit, length.div_ceil(lanes).max(1)));
        let variable = self.variable(class, array);
        self.add_memory(Declaration::Fixed(View::new(variable, class, ty, lanes)))
    }

    /// The variable through which to make such an access.
    fn view(&mut self, memory: Memory, ty: Type, lanes: u32, writes: bool) -> View {
        let class = StorageClass::StorageBuffer;
        let (ty, lanes) = if self.is_for_naga { (ty.as_integer(), 1) } else { (ty, lanes) };
        if ty == Type::U8 {
            self.require(Capability::StorageBuffer8BitAccess);
        }
        let (known, is_coherent) = match &mut self.memories[memory.0] {
            Declaration::Fixed(view) => {
                assert!(view.ty.bits() == ty.bits() && lanes <= view.lanes, "the access fits its array's unit");
                return *view;
            }
            &mut Declaration::Addressed { address, is_coherent } => {
                return View { is_coherent, ..View::new(address.id, StorageClass::PhysicalStorageBuffer, ty, lanes) };
            }
            Declaration::Storage { is_written, is_coherent, views, .. } => {
                *is_written |= writes;
                (views.get(&(ty, lanes)).copied(), *is_coherent)
            }
        };
        let variable = known.unwrap_or_else(|| {
            let block = self.type_id(Shape::Buffer(ty, lanes, None));
            self.variable(class, block)
        });
        if let Declaration::Storage { views, .. } = &mut self.memories[memory.0] {
            views.insert((ty, lanes), variable);
        }
        View { is_coherent, ..View::new(variable, class, ty, lanes) }
    }

    /// Points to one lane of an access of `lanes` scalars, which is narrower than the view unless that is of scalars.
    fn lane_pointer(&mut self, view: View, offset: Value, lanes: u32, lane: u32) -> Word {
        let with = |b: &mut Builder, op, value, constant| {
            let constant = b.word(constant);
            b.op(op, Type::U32, &[value, constant])
        };
        let mut scalar = offset;
        if lanes > 1 {
            let first = with(self, Op::IMul, offset, lanes);
            scalar = with(self, Op::IAdd, first, lane);
        }
        if view.lanes == 1 {
            return self.unit_pointer(view, scalar, None);
        }
        let unit = with(self, Op::ShiftRightLogical, scalar, view.lanes.ilog2());
        let lane = with(self, Op::BitwiseAnd, scalar, view.lanes - 1);
        self.unit_pointer(view, unit, Some(lane))
    }

    pub(crate) fn unit_pointer(&mut self, view: View, unit: Value, lane: Option<Value>) -> Word {
        if view.class == StorageClass::PhysicalStorageBuffer {
            return self.addressed_pointer(view, unit);
        }
        let member = matches!(view.class, StorageClass::StorageBuffer | StorageClass::Uniform).then(|| self.word(0));
        let indices: Vec<Value> = [member, Some(unit), lane].into_iter().flatten().collect();
        let shape = Shape::lanes(view.ty, if lane.is_some() { 1 } else { view.lanes });
        self.access_chain(view.variable, view.class, shape, &indices)
    }

    /// Drivers may compute an index into an array in 32 bits, so this adds to the address itself.
    fn addressed_pointer(&mut self, view: View, unit: Value) -> Word {
        let unit = if unit.ty == Type::U64 { unit } else { self.op(Op::UConvert, Type::U64, &[unit]) };
        let unit_bytes = self.constant(Type::U64, view.unit_bytes().into());
        let distance = self.op(Op::IMul, Type::U64, &[unit, unit_bytes]);
        let address = self.op(Op::IAdd, Type::U64, &[Value { id: view.variable, ty: Type::U64 }, distance]);
        let block = self.type_id(Shape::Unit(view.ty, view.lanes, view.is_coherent && !self.has_vulkan_model()));
        let block = self.append(Op::ConvertUToPtr, Shape::Pointer(view.class, block), vec![IdRef(address.id)]);
        let member = self.word(0);
        self.access_chain(block, view.class, Shape::lanes(view.ty, view.lanes), &[member])
    }

    fn access_chain(&mut self, variable: Word, class: StorageClass, shape: Shape, indices: &[Value]) -> Word {
        let pointer = Shape::Pointer(class, self.type_id(shape));
        self.append(Op::AccessChain, pointer, [IdRef(variable)].into_iter().chain(ids(indices)).collect())
    }
}
