//! Types and constants, each declared once. rspirv's own search for an equal type is linear and ignores decorations.

use rspirv::dr::Operand::{self, IdRef, LiteralBit32, LiteralBit64};
use rspirv::spirv::{Decoration, Scope, StorageClass, Word};

use crate::{Builder, Capability, MatrixUse, Op, Value, statement};

/// The type of a scalar. Integers have no sign: each opcode says how it reads them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Bool,
    /// Only to be converted, on its way to or from a storage buffer; and in matrices.
    U8,
    /// Only in matrices.
    I8,
    /// Only to be converted, as `U8` is.
    U16,
    /// Only in matrices.
    F16,
    U32,
    /// Only around the signed operations of a module for naga; and in matrices.
    I32,
    U64,
    F32,
    F64,
}

impl Type {
    pub fn bits(self) -> u32 {
        match self {
            Type::Bool => 1,
            Type::U8 | Type::I8 => 8,
            Type::U16 | Type::F16 => 16,
            Type::U32 | Type::I32 | Type::F32 => 32,
            Type::U64 | Type::F64 => 64,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Type::F16 | Type::F32 | Type::F64)
    }

    pub(crate) fn is_signed(self) -> bool {
        matches!(self, Type::I8 | Type::I32)
    }

    /// The integer type of the same width.
    pub fn as_integer(self) -> Type {
        match self {
            Type::F32 => Type::U32,
            Type::F64 => Type::U64,
            _ => self,
        }
    }

    fn capability(self) -> Capability {
        match self {
            // What a byte needs depends on whether a buffer or a matrix holds it.
            Type::U8 | Type::I8 => Capability::Shader,
            Type::F16 => Capability::Float16,
            Type::U16 => Capability::StorageBuffer16BitAccess,
            Type::U64 => Capability::Int64,
            Type::F64 => Capability::Float64,
            Type::Bool | Type::U32 | Type::I32 | Type::F32 => Capability::Shader,
        }
    }
}

/// Any type that a module declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Shape {
    Void,
    Main,
    Scalar(Type),
    Vector(Type, u32),
    /// An element type and a length, with no layout.
    Array(Word, u32),
    /// A buffer's contents: an array of so many lanes to an element, of this length or else of any.
    Buffer(Type, u32, Option<u32>),
    /// A block whose one member has so many lanes, and is coherent or not.
    Unit(Type, u32, bool),
    /// A block of so many words.
    Words(u32),
    /// A subgroup's, with its rows and columns.
    Matrix(Type, [u32; 2], MatrixUse),
    Pointer(StorageClass, Word),
}

impl Shape {
    pub(crate) fn lanes(ty: Type, lanes: u32) -> Shape {
        if lanes == 1 { Shape::Scalar(ty) } else { Shape::Vector(ty, lanes) }
    }
}

impl Builder {
    /// The constant with these bits.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        if let Some(&id) = self.constants.get(&(ty, bits)) {
            return Value { id, ty };
        }
        if let Some(value) = self.respell_constant(ty, bits) {
            return value;
        }
        let (op, operands) = match ty.bits() {
            1 => (if bits == 0 { Op::ConstantFalse } else { Op::ConstantTrue }, Vec::new()),
            32 => (Op::Constant, vec![LiteralBit32(bits as u32)]),
            64 => (Op::Constant, vec![LiteralBit64(bits)]),
            _ => panic!("{ty:?} has no constants"),
        };
        let result_type = self.type_id(Shape::Scalar(ty));
        let id = self.declare(op, Some(result_type), operands);
        self.constants.insert((ty, bits), id);
        Value { id, ty }
    }

    pub fn word(&mut self, bits: u32) -> Value {
        self.constant(Type::U32, bits.into())
    }

    pub(crate) fn type_id(&mut self, shape: Shape) -> Word {
        if let Some(&id) = self.types.get(&shape) {
            return id;
        }
        let id = self.declare_type(shape);
        self.types.insert(shape, id);
        id
    }

    fn declare_type(&mut self, shape: Shape) -> Word {
        let (op, operands) = match shape {
            Shape::Void => (Op::TypeVoid, Vec::new()),
            Shape::Main => (Op::TypeFunction, vec![IdRef(self.type_id(Shape::Void))]),
            Shape::Scalar(Type::Bool) => (Op::TypeBool, Vec::new()),
            Shape::Scalar(ty) => {
                self.require(ty.capability());
                let width = LiteralBit32(ty.bits());
                if ty.is_float() {
                    (Op::TypeFloat, vec![width])
                } else {
                    (Op::TypeInt, vec![width, LiteralBit32(ty.is_signed().into())])
                }
            }
            Shape::Vector(ty, lanes) => {
                (Op::TypeVector, vec![IdRef(self.type_id(Shape::Scalar(ty))), LiteralBit32(lanes)])
            }
            Shape::Array(element, length) => return self.declare_array(element, Some(length)),
            Shape::Buffer(ty, lanes, length) => {
                let element = self.type_id(Shape::lanes(ty, lanes));
                let array = self.declare_array(element, length);
                self.decorate(array, Decoration::ArrayStride, Some(ty.bits() / 8 * lanes));
                return self.declare_block(array, 1);
            }
            Shape::Unit(ty, lanes, is_coherent) => {
                let member = self.type_id(Shape::lanes(ty, lanes));
                let block = self.declare_block(member, 1);
                let coherence = vec![IdRef(block), LiteralBit32(0), Decoration::Coherent.into()];
                self.globals.annotations.extend(is_coherent.then(|| statement(Op::MemberDecorate, coherence)));
                return block;
            }
            Shape::Words(count) => {
                let word = self.type_id(Shape::Scalar(Type::U32));
                return self.declare_block(word, count);
            }
            Shape::Matrix(ty, [rows, columns], purpose) => {
                let words = [Scope::Subgroup as u32, rows, columns, purpose as u32].map(|word| self.word(word).id);
                let element = self.type_id(Shape::Scalar(ty));
                (Op::TypeCooperativeMatrixKHR, [element].into_iter().chain(words).map(IdRef).collect())
            }
            Shape::Pointer(class, contents) => (Op::TypePointer, vec![class.into(), IdRef(contents)]),
        };
        self.declare(op, None, operands)
    }

    fn declare_array(&mut self, element: Word, length: Option<u32>) -> Word {
        match length.map(|length| self.word(length)) {
            Some(length) => self.declare(Op::TypeArray, None, vec![IdRef(element), IdRef(length.id)]),
            None => self.declare(Op::TypeRuntimeArray, None, vec![IdRef(element)]),
        }
    }

    /// A block of `count` members of one type, a word apart.
    fn declare_block(&mut self, member: Word, count: u32) -> Word {
        let block = self.declare(Op::TypeStruct, None, vec![IdRef(member); count as usize]);
        self.decorate(block, Decoration::Block, None);
        for place in 0..count {
            let offset = Operand::Decoration(Decoration::Offset);
            let operands = vec![IdRef(block), LiteralBit32(place), offset, LiteralBit32(4 * place)];
            self.globals.annotations.push(statement(Op::MemberDecorate, operands));
        }
        block
    }
}
