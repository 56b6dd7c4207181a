//! Small kernels over `u32` buffers. Each runs once for each `i` below its first push constant.

use rspirv::binary::Assemble;
use rspirv::dr::{Builder, Operand};
use rspirv::spirv::{self, BuiltIn, Capability, Decoration, StorageClass, Word};
use tine_vulkan::plan::{Access, Feature, GRID_WIDTH, Kernel};

pub const GROUP_SIZE: u32 = 64;

/// `out[i] = x[i] + k`, with the bindings `x, out` and the constants `n, k`.
pub fn add() -> Kernel {
    build("add", &[Access::Read, Access::Write], None, |k, i| {
        let x = k.load(0, i);
        let sum = k.b.i_add(k.uint, None, x, k.second).unwrap();
        k.store(1, i, sum);
    })
}

/// As [`add`] for one group, with the buffers reached by their addresses.
pub fn add_by_address() -> Kernel {
    use tine_spirv::{Op, Type};
    let mut b = tine_spirv::Builder::new(GROUP_SIZE);
    let (words, i) = (b.push_constants(6), b.invocation_index());
    let [x, out] = [2, 4].map(|at| {
        let address = b.join_words(Type::U64, words[at], words[at + 1]);
        b.addressed_buffer(address, false)
    });
    let is_inside = b.op(Op::ULessThan, Type::Bool, &[i, words[0]]);
    b.if_then(is_inside, |b| {
        let x = b.load(x, i, Type::U32, 1)[0];
        let sum = b.op(Op::IAdd, Type::U32, &[x, words[1]]);
        b.store(out, i, &[sum]);
    });
    Kernel { spirv: b.finish().words, features: vec![Feature::Int64, Feature::DeviceAddress], ..add() }
}

/// `out[i] = x[i] + weights[0]`, with the bindings `x, weights, out` and the constants `n, 0`.
pub fn add_uniform() -> Kernel {
    build("add_uniform", &[Access::Read, Access::Uniform, Access::Write], None, |k, i| {
        let zero = k.constant(0);
        let (x, weight) = (k.load(0, i), k.load(1, zero));
        let sum = k.b.i_add(k.uint, None, x, weight).unwrap();
        k.store(2, i, sum);
    })
}

/// `out[i / k] = i` where `k` divides `i`, with the binding `out` and the constants `n, k`.
pub fn sample() -> Kernel {
    build("sample", &[Access::Write], None, |k, i| {
        let place = k.b.u_div(k.uint, None, i, k.second).unwrap();
        let multiple = k.b.i_mul(k.uint, None, place, k.second).unwrap();
        let divides = k.b.i_equal(k.bool, None, multiple, i).unwrap();
        k.when(divides, |k| k.store(0, place, i));
    })
}

/// Reports failure 0 where `x[i] >= k`, with the bindings `x, status` and the constants `n, k`.
pub fn check() -> Kernel {
    build("check", &[Access::Read, Access::Write], None, |k, i| {
        let x = k.load(0, i);
        let is_bad = k.b.u_greater_than_equal(k.bool, None, x, k.second).unwrap();
        k.when(is_bad, |k| {
            for (place, value) in [(0, k.constant(1)), (1, x), (3, k.second)] {
                let place = k.constant(place);
                k.store(1, place, value);
            }
        });
    })
}

/// `out[i]` is the sum of `k` over the subgroup, with the binding `out` and the constants `n, k`.
pub fn subgroup_sum(size: u32) -> Kernel {
    build("subgroup_sum", &[Access::Write], Some(size), |k, i| {
        k.b.capability(Capability::GroupNonUniformArithmetic);
        let (scope, reduce) = (k.constant(spirv::Scope::Subgroup as u32), spirv::GroupOperation::Reduce);
        let sum = k.b.group_non_uniform_i_add(k.uint, None, scope, reduce, k.second, None).unwrap();
        k.store(0, i, sum);
    })
}

/// Counts `out[i]` up from 0 to `k` in a loop, with the binding `out` and the constants `n, k`.
pub fn count() -> Kernel {
    build("count", &[Access::Write], None, |k, i| {
        let (zero, one) = (k.constant(0), k.constant(1));
        let [header, body, exit] = [(); 3].map(|()| k.b.id());
        k.store(0, i, zero);
        k.b.branch(header).unwrap();
        k.b.begin_block(Some(header)).unwrap();
        let count = k.load(0, i);
        let again = k.b.u_less_than(k.bool, None, count, k.second).unwrap();
        k.b.loop_merge(exit, body, spirv::LoopControl::NONE, []).unwrap();
        k.b.branch_conditional(again, body, exit, []).unwrap();
        k.b.begin_block(Some(body)).unwrap();
        let next = k.b.i_add(k.uint, None, count, one).unwrap();
        k.store(0, i, next);
        k.b.branch(header).unwrap();
        k.b.begin_block(Some(exit)).unwrap();
    })
}

struct Writer {
    b: Builder,
    uint: Word,
    bool: Word,
    /// The second push constant.
    second: Word,
    buffers: Vec<(Word, StorageClass)>,
}

impl Writer {
    fn constant(&mut self, value: u32) -> Word {
        self.b.constant_bit32(self.uint, value)
    }

    fn variable(&mut self, class: StorageClass, ty: Word) -> Word {
        let pointer = self.b.type_pointer(None, class, ty);
        self.b.variable(pointer, None, class, None)
    }

    fn block(&mut self, class: StorageClass, members: &[Word]) -> Word {
        let id = self.b.id();
        self.b.type_struct_id(Some(id), members.iter().copied());
        self.b.decorate(id, Decoration::Block, []);
        for member in 0..members.len() as u32 {
            self.b.member_decorate(id, member, Decoration::Offset, [Operand::LiteralBit32(4 * member)]);
        }
        self.variable(class, id)
    }

    fn pointer(&mut self, (variable, class): (Word, StorageClass), indices: &[Word]) -> Word {
        let ty = self.b.type_pointer(None, class, self.uint);
        self.b.access_chain(ty, None, variable, indices.iter().copied()).unwrap()
    }

    fn member(&mut self, variable: (Word, StorageClass), member: u32) -> Word {
        let member = self.constant(member);
        let pointer = self.pointer(variable, &[member]);
        self.b.load(self.uint, None, pointer, None, []).unwrap()
    }

    fn element(&mut self, binding: usize, index: Word) -> Word {
        let (buffer, zero) = (self.buffers[binding], self.constant(0));
        self.pointer(buffer, &[zero, index][usize::from(buffer.1 == StorageClass::Uniform)..])
    }

    fn load(&mut self, binding: usize, index: Word) -> Word {
        let pointer = self.element(binding, index);
        self.b.load(self.uint, None, pointer, None, []).unwrap()
    }

    fn store(&mut self, binding: usize, index: Word, value: Word) {
        let pointer = self.element(binding, index);
        self.b.store(pointer, value, None, []).unwrap();
    }

    fn when(&mut self, test: Word, then: impl FnOnce(&mut Writer)) {
        let (inside, after) = (self.b.id(), self.b.id());
        self.b.selection_merge(after, spirv::SelectionControl::NONE).unwrap();
        self.b.branch_conditional(test, inside, after, []).unwrap();
        self.b.begin_block(Some(inside)).unwrap();
        then(self);
        self.b.branch(after).unwrap();
        self.b.begin_block(Some(after)).unwrap();
    }
}

fn build(name: &str, bindings: &[Access], subgroup_size: Option<u32>, body: impl FnOnce(&mut Writer, Word)) -> Kernel {
    let mut b = Builder::new();
    b.set_version(1, 5);
    b.capability(Capability::Shader);
    b.memory_model(spirv::AddressingModel::Logical, spirv::MemoryModel::GLSL450);
    let (uint, bool, void) = (b.type_int(32, 0), b.type_bool(), b.type_void());
    let (words, triple, main_type) = (b.type_runtime_array(uint), b.type_vector(uint, 3), b.type_function(void, []));
    b.decorate(words, Decoration::ArrayStride, [Operand::LiteralBit32(4)]);
    let mut k = Writer { b, uint, bool, second: 0, buffers: Vec::new() };
    for (binding, &access) in (0..).zip(bindings) {
        let is_uniform = access == Access::Uniform;
        let (class, member) =
            if is_uniform { (StorageClass::Uniform, uint) } else { (StorageClass::StorageBuffer, words) };
        let buffer = k.block(class, &[member]);
        k.b.decorate(buffer, Decoration::DescriptorSet, [Operand::LiteralBit32(0)]);
        k.b.decorate(buffer, Decoration::Binding, [Operand::LiteralBit32(binding)]);
        if access == Access::Read {
            k.b.decorate(buffer, Decoration::NonWritable, []);
        }
        k.buffers.push((buffer, class));
    }
    let constants = (k.block(StorageClass::PushConstant, &[uint, uint]), StorageClass::PushConstant);
    let id = (k.variable(StorageClass::Input, triple), StorageClass::Input);
    k.b.decorate(id.0, Decoration::BuiltIn, [Operand::BuiltIn(BuiltIn::GlobalInvocationId)]);

    let main = k.b.begin_function(void, None, spirv::FunctionControl::NONE, main_type).unwrap();
    k.b.begin_block(None).unwrap();
    let (x, y, n, width) =
        (k.member(id, 0), k.member(id, 1), k.member(constants, 0), k.constant(GRID_WIDTH * GROUP_SIZE));
    k.second = k.member(constants, 1);
    let row = k.b.i_mul(uint, None, y, width).unwrap();
    let i = k.b.i_add(uint, None, row, x).unwrap();
    let is_inside = k.b.u_less_than(bool, None, i, n).unwrap();
    k.when(is_inside, |k| body(k, i));
    k.b.ret().unwrap();
    k.b.end_function().unwrap();

    let interface: Vec<Word> = k.buffers.iter().chain([&constants, &id]).map(|&(variable, _)| variable).collect();
    k.b.entry_point(spirv::ExecutionModel::GLCompute, main, "main", interface);
    k.b.execution_mode(main, spirv::ExecutionMode::LocalSize, [GROUP_SIZE, 1, 1]);
    Kernel {
        name: name.into(),
        spirv: k.b.module().assemble(),
        group_size: GROUP_SIZE,
        subgroup_size,
        features: Vec::new(),
        shared_bytes: 0,
        private_array_bytes: 0,
        updated: Vec::new(),
        matrices: Vec::new(),
        checks: 0,
        bindings: bindings.to_vec(),
        push_constant_words: 2,
    }
}
