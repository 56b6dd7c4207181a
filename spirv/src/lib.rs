//! Builds SPIR-V 1.5 compute modules for Vulkan.
//!
//! A [`Builder`] holds one function, `main`, to which it appends. It declares types, constants and capabilities as
//! they are needed, and can express only structured control flow. Floats are strict: a driver may not regroup them.
//!
//! ```
//! use tine_spirv::{Builder, Op, Type};
//!
//! let mut builder = Builder::new(128);
//! let buffer = builder.storage_buffer(0, false);
//! let index = builder.invocation_index();
//! let square = builder.op(Op::IMul, Type::U32, &[index, index]);
//! builder.store(buffer, index, &[square]);
//! assert_eq!(builder.finish().words[0], 0x0723_0203);
//! ```

#![forbid(unsafe_code)]

mod arithmetic;
mod flow;
mod group;
mod matrix;
mod memory;
mod naga;
mod types;

use indexmap::{IndexMap, IndexSet};
use rspirv::binary::Assemble;
use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{self, Decoration, ExecutionMode, StorageClass, Word};
pub use rspirv::spirv::{Capability, CooperativeMatrixUse as MatrixUse, GlslStd450Op as Glsl, GroupOperation, Op};

pub use self::flow::{Branch, Loop};
pub use self::matrix::{Lines, Matrix};
pub use self::memory::Memory;
use self::types::Shape;
pub use self::types::Type;

/// A scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Value {
    id: Word,
    pub ty: Type,
}

/// A finished module.
#[derive(Clone, Debug)]
pub struct Module {
    pub words: Vec<u32>,
    pub capabilities: Vec<Capability>,
    /// The first of SPIR-V's universal limits that the module is past. No driver may then be given it.
    pub excess: Option<Excess>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Excess {
    pub what: &'static str,
    pub count: usize,
    pub limit: usize,
}

pub struct Builder {
    /// All that comes before `main`.
    globals: dr::Module,
    /// The variables of `main`, which must open its first block.
    locals: Vec<Instruction>,
    body: Vec<Instruction>,
    /// The label of the block that is being filled.
    block: Word,
    last_id: Word,
    /// How many branches and loops are open, and the most that ever were.
    depth: usize,
    deepest: usize,
    types: IndexMap<Shape, Word>,
    constants: IndexMap<(Type, u64), Word>,
    capabilities: IndexSet<Capability>,
    built_ins: IndexMap<spirv::BuiltIn, Word>,
    memories: Vec<memory::Declaration>,
    /// The global variables, all of which the entry point must list.
    interface: Vec<Word>,
    is_for_naga: bool,
}

const MAIN: Word = 1;
const FIRST_BLOCK: Word = 2;
const GLSL: Word = 3;

impl Builder {
    /// Starts a kernel whose groups have this many invocations, in one dimension.
    pub fn new(group_size: u32) -> Builder {
        let mut builder = Builder {
            globals: dr::Module::new(),
            locals: Vec::new(),
            body: Vec::new(),
            block: FIRST_BLOCK,
            last_id: GLSL,
            depth: 0,
            deepest: 0,
            types: IndexMap::new(),
            constants: IndexMap::new(),
            capabilities: IndexSet::from([Capability::Shader]),
            built_ins: IndexMap::new(),
            memories: Vec::new(),
            interface: Vec::new(),
            is_for_naga: false,
        };
        builder.execution_mode(ExecutionMode::LocalSize, &[group_size, 1, 1]);
        builder
    }

    /// Whether anything built so far has this type.
    pub fn uses(&self, ty: Type) -> bool {
        self.types.contains_key(&Shape::Scalar(ty))
    }

    /// Makes floats of this type keep NaN, infinity and the sign of zero.
    pub fn preserve_nan(&mut self, ty: Type) {
        self.require(Capability::SignedZeroInfNanPreserve);
        self.execution_mode(ExecutionMode::SignedZeroInfNanPreserve, &[ty.bits()]);
    }

    /// Makes floats of this type round to the nearest, and ties to even.
    pub fn round_to_even(&mut self, ty: Type) {
        self.require(Capability::RoundingModeRTE);
        self.execution_mode(ExecutionMode::RoundingModeRTE, &[ty.bits()]);
    }

    pub fn finish(mut self) -> Module {
        self.decorate_buffers();
        let (void, signature) = (self.type_id(Shape::Void), self.type_id(Shape::Main));
        self.write_preamble();
        let control = Operand::FunctionControl(spirv::FunctionControl::NONE);
        let opening = [
            Instruction::new(Op::Function, Some(void), Some(MAIN), vec![control, Operand::IdRef(signature)]),
            Instruction::new(Op::Label, None, Some(FIRST_BLOCK), Vec::new()),
        ];
        let closing = [Op::Return, Op::FunctionEnd].map(|op| statement(op, Vec::new()));
        let mut words = self.globals.assemble();
        for instruction in opening.iter().chain(&self.locals).chain(&self.body).chain(&closing) {
            instruction.assemble_into(&mut words);
        }
        Module { words, excess: self.excess(), capabilities: self.capabilities.into_iter().collect() }
    }

    fn excess(&self) -> Option<Excess> {
        let limits = [
            ("levels of branches and loops", self.deepest, 1023),
            ("values", self.last_id as usize + 1, 4_194_303),
            ("private arrays", self.locals.len(), 524_287),
            // They must fit one instruction, with the five other words of the entry point.
            ("buffers and shared arrays", self.interface.len(), 65_530),
        ];
        limits.into_iter().map(|(what, count, limit)| Excess { what, count, limit }).find(|it| it.count > it.limit)
    }

    fn write_preamble(&mut self) {
        self.capabilities.clone().into_iter().filter_map(extension_of).for_each(|name| self.extend(name));
        let globals = &mut self.globals;
        globals.header.insert(dr::ModuleHeader::new(self.last_id + 1)).set_version(1, 5);
        for &capability in &self.capabilities {
            globals.capabilities.push(statement(Op::Capability, vec![capability.into()]));
        }
        let import = Instruction::new(Op::ExtInstImport, None, Some(GLSL), vec!["GLSL.std.450".into()]);
        globals.ext_inst_imports.push(import);
        let addressing = match self.capabilities.contains(&Capability::PhysicalStorageBufferAddresses) {
            true => spirv::AddressingModel::PhysicalStorageBuffer64,
            false => spirv::AddressingModel::Logical,
        };
        let model = match self.capabilities.contains(&Capability::VulkanMemoryModel) {
            true => spirv::MemoryModel::Vulkan,
            false => spirv::MemoryModel::GLSL450,
        };
        globals.memory_model = Some(statement(Op::MemoryModel, vec![addressing.into(), model.into()]));
        let mut entry = vec![spirv::ExecutionModel::GLCompute.into(), Operand::IdRef(MAIN), "main".into()];
        entry.extend(self.interface.iter().copied().map(Operand::IdRef));
        globals.entry_points.push(statement(Op::EntryPoint, entry));
    }

    fn new_id(&mut self) -> Word {
        self.last_id += 1;
        self.last_id
    }

    fn require(&mut self, capability: Capability) {
        self.capabilities.insert(capability);
    }

    fn extend(&mut self, extension: &str) {
        self.globals.extensions.push(statement(Op::Extension, vec![extension.into()]));
    }

    fn execution_mode(&mut self, mode: ExecutionMode, literals: &[u32]) {
        let mut operands = vec![Operand::IdRef(MAIN), mode.into()];
        operands.extend(literals.iter().copied().map(Operand::LiteralBit32));
        self.globals.execution_modes.push(statement(Op::ExecutionMode, operands));
    }

    fn decorate(&mut self, target: Word, decoration: Decoration, literal: Option<u32>) {
        let mut operands = vec![Operand::IdRef(target), decoration.into()];
        operands.extend(literal.map(Operand::LiteralBit32));
        self.globals.annotations.push(statement(Op::Decorate, operands));
    }

    /// Adds a type, a constant or a variable to the module.
    fn declare(&mut self, op: Op, result_type: Option<Word>, operands: Vec<Operand>) -> Word {
        let id = self.new_id();
        self.globals.types_global_values.push(Instruction::new(op, result_type, Some(id), operands));
        id
    }

    fn variable(&mut self, class: StorageClass, contents: Word) -> Word {
        let pointer = Some(self.type_id(Shape::Pointer(class, contents)));
        if class == StorageClass::Function {
            let id = self.new_id();
            self.locals.push(Instruction::new(Op::Variable, pointer, Some(id), vec![class.into()]));
            return id;
        }
        let id = self.declare(Op::Variable, pointer, vec![class.into()]);
        self.interface.push(id);
        id
    }

    /// Appends an instruction that has a result.
    fn append(&mut self, op: Op, shape: Shape, operands: Vec<Operand>) -> Word {
        let (result_type, id) = (self.type_id(shape), self.new_id());
        self.body.push(Instruction::new(op, Some(result_type), Some(id), operands));
        id
    }

    fn append_scalar(&mut self, op: Op, ty: Type, operands: Vec<Operand>) -> Value {
        Value { id: self.append(op, Shape::Scalar(ty), operands), ty }
    }

    fn append_statement(&mut self, op: Op, operands: Vec<Operand>) {
        self.body.push(statement(op, operands));
    }
}

fn statement(op: Op, operands: Vec<Operand>) -> Instruction {
    Instruction::new(op, None, None, operands)
}

fn ids(values: &[Value]) -> Vec<Operand> {
    values.iter().map(|value| Operand::IdRef(value.id)).collect()
}

/// The extension that a capability needs in SPIR-V 1.5.
fn extension_of(capability: Capability) -> Option<&'static str> {
    match capability {
        Capability::AtomicFloat32AddEXT => Some("SPV_EXT_shader_atomic_float_add"),
        Capability::CooperativeMatrixKHR => Some("SPV_KHR_cooperative_matrix"),
        Capability::DotProduct => Some("SPV_KHR_integer_dot_product"),
        _ => None,
    }
}
