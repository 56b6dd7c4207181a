//! Spellings that survive naga, the translator through which wgpu reads SPIR-V.
//!
//! naga takes an operation's sign from its operands' types and not from its opcode, makes every comparison of floats
//! ordered, refuses constants that are not finite, and allows one variable for each binding. It needs no `Coherent`.

use crate::{Builder, Glsl, Op, Type, Value};

impl Builder {
    /// Keeps to what naga accepts and understands. The kernel must use only 32-bit types and no subgroups, and no
    /// atomic that is signed or on floats.
    pub fn for_naga(self, is_for_naga: bool) -> Builder {
        Builder { is_for_naga, ..self }
    }

    /// Gives `None` if naga reads the operation as it stands.
    pub(crate) fn respell(&mut self, op: Op, ty: Type, operands: &[Value]) -> Option<Value> {
        match op {
            Op::SNegate | Op::SDiv | Op::ShiftRightArithmetic | Op::ConvertSToF | Op::ConvertFToS => {
                // The distance of a shift stays unsigned.
                let signed = if op == Op::ShiftRightArithmetic { 1 } else { operands.len() };
                self.with_signs(ty, operands, signed, |b, ty, operands| b.op(op, ty, operands))
            }
            Op::FUnordNotEqual if self.is_for_naga => {
                let equal = self.op(Op::FOrdEqual, ty, operands);
                Some(self.op(Op::LogicalNot, ty, &[equal]))
            }
            _ => None,
        }
    }

    pub(crate) fn respell_glsl(&mut self, op: Glsl, ty: Type, operands: &[Value]) -> Option<Value> {
        let signed = matches!(op, Glsl::SAbs | Glsl::SMin | Glsl::SMax).then_some(operands.len())?;
        self.with_signs(ty, operands, signed, |b, ty, operands| b.glsl(op, ty, operands))
    }

    pub(crate) fn respell_constant(&mut self, ty: Type, bits: u64) -> Option<Value> {
        (self.is_for_naga && ty == Type::F32 && !f32::from_bits(bits as u32).is_finite()).then(|| {
            let word = self.word(bits as u32);
            self.bitcast(word, ty)
        })
    }

    /// Makes the result and the first `signed` operands `I32` where they are words, unless that is done.
    fn with_signs(
        &mut self,
        ty: Type,
        operands: &[Value],
        signed: usize,
        build: impl FnOnce(&mut Builder, Type, &[Value]) -> Value,
    ) -> Option<Value> {
        if !self.is_for_naga || ty != Type::U32 && operands[0].ty != Type::U32 {
            return None;
        }
        let with_sign = |ty| if ty == Type::U32 { Type::I32 } else { ty };
        let mut operands = operands.to_vec();
        for operand in &mut operands[..signed] {
            *operand = self.bitcast(*operand, with_sign(operand.ty));
        }
        let result = build(self, with_sign(ty), &operands);
        Some(self.bitcast(result, ty))
    }
}
