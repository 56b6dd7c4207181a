//! Instructions that compute a value from values.

use rspirv::dr::Operand::{self, IdRef, LiteralBit32};
use rspirv::spirv::{Decoration, PackedVectorFormat, Word};

use crate::types::Shape;
use crate::{Builder, Capability, GLSL, Glsl, Op, Type, Value, ids};

impl Builder {
    /// An instruction whose operands are all values.
    pub fn op(&mut self, op: Op, ty: Type, operands: &[Value]) -> Value {
        assert!(!matches!(op, Op::SRem | Op::SMod), "Vulkan leaves signed remainders of negative numbers undefined");
        if let Some(result) = self.respell(op, ty, operands) {
            return result;
        }
        let result = self.append_scalar(op, ty, ids(operands));
        if matches!(op, Op::FAdd | Op::FSub | Op::FMul | Op::FDiv | Op::FNegate) {
            self.decorate(result.id, Decoration::NoContraction, None);
        }
        result
    }

    /// An instruction of `GLSL.std.450`.
    pub fn glsl(&mut self, op: Glsl, ty: Type, operands: &[Value]) -> Value {
        if let Some(result) = self.respell_glsl(op, ty, operands) {
            return result;
        }
        let result = Value { id: self.append_glsl(op, Shape::Scalar(ty), ids(operands)), ty };
        if op == Glsl::Fma {
            self.decorate(result.id, Decoration::NoContraction, None);
        }
        result
    }

    pub fn bitcast(&mut self, value: Value, ty: Type) -> Value {
        if value.ty == ty { value } else { self.op(Op::Bitcast, ty, &[value]) }
    }

    /// The 64-bit value with these halves.
    pub fn join_words(&mut self, ty: Type, low: Value, high: Value) -> Value {
        let pair = self.gather(&[low, high]);
        self.append_scalar(Op::Bitcast, ty, vec![IdRef(pair)])
    }

    /// The low and high halves of a 64-bit value.
    pub fn split_words(&mut self, value: Value) -> [Value; 2] {
        let pair = self.append(Op::Bitcast, Shape::Vector(Type::U32, 2), ids(&[value]));
        [0, 1].map(|lane| self.extract(pair, Type::U32, lane))
    }

    /// The dot product of the bytes of two words, by `UDot`, `SDot` or `SUDot`.
    pub fn packed_dot(&mut self, op: Op, a: Value, b: Value) -> Value {
        self.require(Capability::DotProduct);
        self.require(Capability::DotProductInput4x8BitPacked);
        let mut operands = ids(&[a, b]);
        operands.push(PackedVectorFormat::PackedVectorFormat4x8Bit.into());
        self.append_scalar(op, Type::U32, operands)
    }

    /// A word that holds two `f32`s as 16-bit floats.
    pub fn pack_halves(&mut self, low: Value, high: Value) -> Value {
        let pair = self.gather(&[low, high]);
        Value { id: self.append_glsl(Glsl::PackHalf2x16, Shape::Scalar(Type::U32), vec![IdRef(pair)]), ty: Type::U32 }
    }

    /// The 16-bit float in the low half of a word, as an `f32`.
    pub fn unpack_half(&mut self, word: Value) -> Value {
        let pair = self.append_glsl(Glsl::UnpackHalf2x16, Shape::Vector(Type::F32, 2), ids(&[word]));
        self.extract(pair, Type::F32, 0)
    }

    /// The vector of these lanes, or the only one.
    pub(crate) fn gather(&mut self, lanes: &[Value]) -> Word {
        match lanes {
            [only] => only.id,
            _ => self.append(Op::CompositeConstruct, Shape::Vector(lanes[0].ty, lanes.len() as u32), ids(lanes)),
        }
    }

    pub(crate) fn extract(&mut self, composite: Word, ty: Type, lane: u32) -> Value {
        self.append_scalar(Op::CompositeExtract, ty, vec![IdRef(composite), LiteralBit32(lane)])
    }

    fn append_glsl(&mut self, op: Glsl, shape: Shape, operands: Vec<Operand>) -> Word {
        let head = [IdRef(GLSL), Operand::LiteralExtInstInteger(op as u32)];
        self.append(Op::ExtInst, shape, head.into_iter().chain(operands).collect())
    }
}
