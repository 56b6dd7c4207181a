//! A kernel's cooperative matrices.

use tine_spirv::{self as spirv, MatrixUse, Type};
use tine_vulkan::plan::MatrixShape;

use super::{Emitter, held_type};
use crate::ir::*;

#[derive(Default)]
pub(super) struct Matrices {
    variables: FastMap<ValueId, spirv::Matrix>,
    /// Of the products so far.
    pub shapes: FastSet<MatrixShape>,
}

fn sides(func: &Function, matrix: ValueId) -> [u32; 2] {
    let shape = func.const_shape(matrix).expect("a kernel's arrays have constant lengths");
    [shape[0] as u32, shape[1] as u32]
}

impl Emitter<'_> {
    pub(super) fn declare_matrix(&mut self, matrix: ValueId, role: MatrixRole) {
        let element = match self.func.ty(matrix) {
            Scalar::F16 => Type::F16,
            Scalar::I8 => Type::I8,
            Scalar::U8 => Type::U8,
            Scalar::I32 => Type::I32,
            ty => held_type(ty),
        };
        let purpose = match role {
            MatrixRole::Left => MatrixUse::MatrixAKHR,
            MatrixRole::Right => MatrixUse::MatrixBKHR,
            MatrixRole::Total => MatrixUse::MatrixAccumulatorKHR,
        };
        self.matrices.variables.insert(matrix, self.spirv.matrix(element, sides(self.func, matrix), purpose));
    }

    pub(super) fn matrix(&mut self, op: MatrixOp, args: &[ValueId]) {
        let (func, matrix) = (self.func, self.matrices.variables[&args[0]]);
        match op {
            MatrixOp::Clear => {
                self.spirv.fill_matrix(matrix, Const::identity(Binary::Add, func.ty(args[0])).bits as u32)
            }
            MatrixOp::Load(Lines { pitch, are_columns }) | MatrixOp::Store(Lines { pitch, are_columns }) => {
                let (memory, start) = (self.memories.places[&args[1]].0, self.value(args[2]));
                let lines = spirv::Lines { memory, start, pitch, are_columns };
                match op {
                    MatrixOp::Load(_) => self.spirv.load_matrix(matrix, lines),
                    _ => self.spirv.store_matrix(matrix, lines),
                }
            }
            MatrixOp::MultiplyAdd => {
                let ([rows, columns], [_, depth]) = (sides(func, args[0]), sides(func, args[1]));
                let (operands, total) = ([func.ty(args[1]), func.ty(args[2])], func.ty(args[0]));
                self.matrices.shapes.insert(MatrixShape { operands, total, rows, columns, depth });
                let [left, right] = [1, 2].map(|place| self.matrices.variables[&args[place]]);
                self.spirv.multiply_matrices(matrix, left, right);
            }
        }
    }
}
