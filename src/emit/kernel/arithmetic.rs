//! The operations that touch no memory. `ir::Native` lists those that reach here, and each is one instruction.

use tine_spirv::{Glsl, GroupOperation, Op as Spv, Value};

use super::{Emitter, held_type};
use crate::ir::*;

/// How an opcode is to read its operands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Bool,
    Signed,
    Unsigned,
    Float,
}

use Kind::*;

impl Kind {
    pub fn of(ty: Scalar) -> Kind {
        match ty {
            Scalar::Bool => Bool,
            _ if ty.is_float() => Float,
            _ if ty.is_signed() => Signed,
            _ => Unsigned,
        }
    }
}

enum Instruction {
    Core(Spv),
    Extended(Glsl),
}

use Instruction::*;

impl Emitter<'_> {
    pub(super) fn compute(&mut self, inst: InstId) -> Value {
        let Inst { op, args, results, .. } = &self.func[inst];
        let (from, to) = (self.func.ty(args[0]), self.func.ty(results[0]));
        let (kind, ty, operands) = (Kind::of(from), held_type(to), self.values(args));
        let spirv = &mut self.spirv;
        let instruction = match *op {
            Op::Unary(op) => unary(op, kind),
            Op::Binary(op) => binary(op, kind),
            Op::Compare(op) => compare(op, kind).map(Core),
            Op::Select => Some(Core(Spv::Select)),
            Op::Fma => Some(Extended(Glsl::Fma)),
            Op::Cast if operands[0].ty == ty => return operands[0],
            Op::Cast => cast(kind, Kind::of(to)).map(Core),
            Op::Bitcast => return spirv.bitcast(operands[0], ty),
            Op::Shuffle => return spirv.shuffle(operands[0], operands[1]),
            Op::SubgroupReduce(op) => {
                return spirv.subgroup_combine(across_lanes(op, kind), GroupOperation::Reduce, operands[0]);
            }
            Op::SubgroupScan(op) => {
                return spirv.subgroup_combine(across_lanes(op, kind), GroupOperation::InclusiveScan, operands[0]);
            }
            Op::Native(Native::DotUnsigned) => return spirv.packed_dot(Spv::UDot, operands[0], operands[1]),
            Op::Native(Native::DotSigned) => return spirv.packed_dot(Spv::SDot, operands[0], operands[1]),
            Op::Native(Native::DotMixed) => return spirv.packed_dot(Spv::SUDot, operands[0], operands[1]),
            Op::Native(Native::PackHalf) => return spirv.pack_halves(operands[0], operands[1]),
            Op::Native(Native::UnpackHalf) => return spirv.unpack_half(operands[0]),
            Op::Native(op) => native(op, to.is_signed()),
            _ => None,
        };
        match instruction {
            Some(Core(op)) => spirv.op(op, ty, &operands),
            Some(Extended(op)) => spirv.glsl(op, ty, &operands),
            None => panic!("{op:?} of {from} was not lowered"),
        }
    }
}

fn unary(op: Unary, kind: Kind) -> Option<Instruction> {
    Some(match (op, kind) {
        (Unary::Neg, Float) => Core(Spv::FNegate),
        (Unary::Neg, _) => Core(Spv::SNegate),
        (Unary::Not, Bool) => Core(Spv::LogicalNot),
        (Unary::Not, _) => Core(Spv::Not),
        (Unary::Abs, Float) => Extended(Glsl::FAbs),
        (Unary::Abs, Signed) => Extended(Glsl::SAbs),
        (Unary::Floor, _) => Extended(Glsl::Floor),
        (Unary::Ceil, _) => Extended(Glsl::Ceil),
        (Unary::Trunc, _) => Extended(Glsl::Trunc),
        (Unary::CountOnes, _) => Core(Spv::BitCount),
        (Unary::ReverseBits, _) => Core(Spv::BitReverse),
        _ => return None,
    })
}

fn binary(op: Binary, kind: Kind) -> Option<Instruction> {
    Some(match (op, kind) {
        (Binary::Add, Float) => Core(Spv::FAdd),
        (Binary::Sub, Float) => Core(Spv::FSub),
        (Binary::Mul, Float) => Core(Spv::FMul),
        (Binary::And, Bool) => Core(Spv::LogicalAnd),
        (Binary::Or, Bool) => Core(Spv::LogicalOr),
        (Binary::Xor, Bool) => Core(Spv::LogicalNotEqual),
        (_, Float | Bool) => return None,
        (Binary::Add, _) => Core(Spv::IAdd),
        (Binary::Sub, _) => Core(Spv::ISub),
        (Binary::Mul, _) => Core(Spv::IMul),
        (Binary::And, _) => Core(Spv::BitwiseAnd),
        (Binary::Or, _) => Core(Spv::BitwiseOr),
        (Binary::Xor, _) => Core(Spv::BitwiseXor),
        (Binary::Min, Signed) => Extended(Glsl::SMin),
        (Binary::Min, _) => Extended(Glsl::UMin),
        (Binary::Max, Signed) => Extended(Glsl::SMax),
        (Binary::Max, _) => Extended(Glsl::UMax),
        _ => return None,
    })
}

fn compare(op: Compare, kind: Kind) -> Option<Spv> {
    Some(match (op, kind) {
        (Compare::Eq, Bool) => Spv::LogicalEqual,
        (Compare::Ne, Bool) => Spv::LogicalNotEqual,
        (_, Bool) => return None,
        (Compare::Eq, Float) => Spv::FOrdEqual,
        (Compare::Ne, Float) => Spv::FUnordNotEqual,
        (Compare::Lt, Float) => Spv::FOrdLessThan,
        (Compare::Le, Float) => Spv::FOrdLessThanEqual,
        (Compare::Eq, _) => Spv::IEqual,
        (Compare::Ne, _) => Spv::INotEqual,
        (Compare::Lt, Signed) => Spv::SLessThan,
        (Compare::Le, Signed) => Spv::SLessThanEqual,
        (Compare::Lt, Unsigned) => Spv::ULessThan,
        (Compare::Le, Unsigned) => Spv::ULessThanEqual,
    })
}

fn cast(from: Kind, to: Kind) -> Option<Spv> {
    Some(match (from, to) {
        (Float, Float) => Spv::FConvert,
        (Signed, Float) => Spv::ConvertSToF,
        (Unsigned, Float) => Spv::ConvertUToF,
        (Signed, _) => Spv::SConvert,
        (Unsigned, _) => Spv::UConvert,
        _ => return None,
    })
}

fn native(op: Native, gives_signed: bool) -> Option<Instruction> {
    let by_sign = |signed, unsigned| Core(if gives_signed { signed } else { unsigned });
    Some(match op {
        Native::Div => by_sign(Spv::SDiv, Spv::UDiv),
        Native::Shr => by_sign(Spv::ShiftRightArithmetic, Spv::ShiftRightLogical),
        Native::ToInt => by_sign(Spv::ConvertFToS, Spv::ConvertFToU),
        Native::Rem if !gives_signed => Core(Spv::UMod),
        Native::Shl => Core(Spv::ShiftLeftLogical),
        Native::FloatDiv => Core(Spv::FDiv),
        Native::FindMsb => Extended(Glsl::FindUMsb),
        Native::FindLsb => Extended(Glsl::FindILsb),
        Native::Sqrt => Extended(Glsl::Sqrt),
        Native::Rsqrt => Extended(Glsl::InverseSqrt),
        Native::Exp2 => Extended(Glsl::Exp2),
        Native::Log2 => Extended(Glsl::Log2),
        Native::Min => Extended(Glsl::NMin),
        Native::Max => Extended(Glsl::NMax),
        _ => return None,
    })
}

fn across_lanes(op: Binary, kind: Kind) -> Spv {
    match (op, kind) {
        (Binary::Add, Float) => Spv::GroupNonUniformFAdd,
        (Binary::Mul, Float) => Spv::GroupNonUniformFMul,
        (Binary::Add, Signed | Unsigned) => Spv::GroupNonUniformIAdd,
        (Binary::Mul, Signed | Unsigned) => Spv::GroupNonUniformIMul,
        (Binary::Min, Signed) => Spv::GroupNonUniformSMin,
        (Binary::Min, Unsigned) => Spv::GroupNonUniformUMin,
        (Binary::Max, Signed) => Spv::GroupNonUniformSMax,
        (Binary::Max, Unsigned) => Spv::GroupNonUniformUMax,
        (Binary::And, Signed | Unsigned) => Spv::GroupNonUniformBitwiseAnd,
        (Binary::Or, Signed | Unsigned) => Spv::GroupNonUniformBitwiseOr,
        (Binary::Xor, Signed | Unsigned) => Spv::GroupNonUniformBitwiseXor,
        _ => panic!("{op:?} over a subgroup was not lowered"),
    }
}
