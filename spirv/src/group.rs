//! An invocation's place in the grid, and what it does together with others.

use rspirv::dr::Operand::IdRef;
use rspirv::spirv::{BuiltIn, Decoration, ExecutionMode, MemorySemantics, Scope, StorageClass, Word};

use crate::types::Shape;
use crate::{Builder, Capability, GroupOperation, Op, Type, Value, ids};

impl Builder {
    /// The group's column and row in the grid.
    pub fn group_id(&mut self) -> [Value; 2] {
        let id = self.load_built_in(BuiltIn::WorkgroupId, Shape::Vector(Type::U32, 3));
        [0, 1].map(|axis| self.extract(id, Type::U32, axis))
    }

    /// The invocation's place in its group, which says nothing of its subgroup.
    pub fn invocation_index(&mut self) -> Value {
        self.load_built_in_word(BuiltIn::LocalInvocationIndex)
    }

    /// The subgroup's place in its group, and the invocation's lane in the subgroup.
    pub fn subgroup_and_lane(&mut self) -> [Value; 2] {
        self.require(Capability::GroupNonUniform);
        [BuiltIn::SubgroupId, BuiltIn::SubgroupLocalInvocationId].map(|built_in| self.load_built_in_word(built_in))
    }

    /// Makes the lanes of a subgroup meet again after each branch or loop that they entered together. Without this,
    /// Vulkan promises it only if the whole group entered together.
    pub fn reconverge_subgroups(&mut self) {
        self.extend("SPV_KHR_subgroup_uniform_control_flow");
        self.execution_mode(ExecutionMode::SubgroupUniformControlFlowKHR, &[]);
    }

    /// Waits for the group. It orders accesses to shared arrays, and to buffers too if asked.
    pub fn barrier(&mut self, orders_buffers: bool) {
        let mut semantics = MemorySemantics::ACQUIRE_RELEASE | MemorySemantics::WORKGROUP_MEMORY;
        semantics.set(MemorySemantics::UNIFORM_MEMORY, orders_buffers);
        semantics.set(MemorySemantics::MAKE_AVAILABLE | MemorySemantics::MAKE_VISIBLE, self.has_vulkan_model());
        let (scope, semantics) = (self.word(Scope::Workgroup as u32), self.word(semantics.bits()));
        self.append_statement(Op::ControlBarrier, ids(&[scope, scope, semantics]));
    }

    /// Combines a value over the subgroup, by one of the arithmetic `GroupNonUniform` opcodes.
    pub fn subgroup_combine(&mut self, op: Op, operation: GroupOperation, value: Value) -> Value {
        self.require(Capability::GroupNonUniformArithmetic);
        let scope = self.word(Scope::Subgroup as u32);
        self.append_scalar(op, value.ty, vec![IdRef(scope.id), operation.into(), IdRef(value.id)])
    }

    /// That lane's value.
    pub fn shuffle(&mut self, value: Value, lane: Value) -> Value {
        self.require(Capability::GroupNonUniformShuffle);
        let scope = self.word(Scope::Subgroup as u32);
        self.op(Op::GroupNonUniformShuffle, value.ty, &[scope, value, lane])
    }

    fn load_built_in_word(&mut self, built_in: BuiltIn) -> Value {
        Value { id: self.load_built_in(built_in, Shape::Scalar(Type::U32)), ty: Type::U32 }
    }

    fn load_built_in(&mut self, built_in: BuiltIn, shape: Shape) -> Word {
        if !self.built_ins.contains_key(&built_in) {
            let contents = self.type_id(shape);
            let variable = self.variable(StorageClass::Input, contents);
            self.decorate(variable, Decoration::BuiltIn, Some(built_in as u32));
            self.built_ins.insert(built_in, variable);
        }
        self.append(Op::Load, shape, vec![IdRef(self.built_ins[&built_in])])
    }
}
