//! Runs an operation on cooperative matrices, once all lanes of a subgroup have come to it.

use super::decode::{Block, Register};
use super::fault::{Cause, Run};
use super::machine::{Machine, Thread};
use super::operation::{binary_formula, formula};
use super::races::Access;
use crate::ir::{Binary, Const, Lines, MatrixOp, Op, Scalar};

/// Any lane may make any of the accesses, so each subgroup counts as one more invocation, past those of any group.
const PAST_INVOCATIONS: u32 = 1 << 30;

impl Machine<'_> {
    pub(super) fn matrix(
        &mut self,
        op: MatrixOp,
        args: [Register; 3],
        types: [Scalar; 3],
        lanes: &[Thread],
        block: &Block,
    ) -> Run<()> {
        let operands = |lane: &Thread| args.map(|arg| lane.registers[arg as usize] as usize);
        let all @ [matrix, array, start] = operands(&lanes[0]);
        if lanes.iter().any(|lane| operands(lane) != all) {
            return Err(Cause::Divergent.at(block.span));
        }
        self.clock.invocation = PAST_INVOCATIONS + lanes[0].invocation as u32;
        let (read, is_written) = match op {
            MatrixOp::Clear | MatrixOp::Load(_) => (0, true),
            MatrixOp::Store(_) => (1, false),
            MatrixOp::MultiplyAdd => (3, true),
        };
        let reads = all[..read].iter().map(|&matrix| (matrix, Access::Read));
        for (matrix, access) in reads.chain(is_written.then_some((matrix, Access::Write))) {
            self.watch_elements(matrix, 0..self.buffers[matrix].place_count(), access, block.span)?;
        }
        match op {
            MatrixOp::Clear => self.buffers[matrix].fill(Const::identity(Binary::Add, types[0]).bits),
            MatrixOp::Load(lines) => self.move_lines([matrix, array, start], lines, Access::Read, block)?,
            MatrixOp::Store(lines) => self.move_lines([matrix, array, start], lines, Access::Write, block)?,
            MatrixOp::MultiplyAdd => self.multiply_add(all, types),
        }
        Ok(())
    }

    /// `access` is that to the array.
    fn move_lines(
        &mut self,
        [matrix, array, start]: [usize; 3],
        lines: Lines,
        access: Access,
        block: &Block,
    ) -> Run<()> {
        let (&[rows, columns], width) = (self.buffers[matrix].lengths(), self.buffers[matrix].width) else {
            unreachable!("a matrix has two axes")
        };
        let (count, length) = if lines.are_columns { (columns, rows) } else { (rows, columns) };
        let unit = Lines::unit_bytes(length * width);
        for line in 0..count {
            let offset = start + line * lines.pitch as usize;
            let bytes = offset * unit..offset * unit + length * width;
            let units = self.buffers[array].bytes.len() / unit;
            if bytes.end > units * unit {
                let (array, indices) = (self.buffers[array].name(), vec![offset as i32]);
                return Err(Cause::OutOfRange { array, indices, lengths: vec![units] }.at(block.span));
            }
            if self.is_watched {
                self.watch(array, bytes.clone(), 4, access, &[], block)?;
            }
            let [matrix, array] = self.buffers.get_disjoint_mut([matrix, array]).expect("they differ");
            for (along, byte) in bytes.step_by(width).enumerate() {
                let own = width * if lines.are_columns { along * columns + line } else { line * columns + along };
                match access {
                    Access::Read => matrix.write(own, width, array.read(byte, width)),
                    _ => array.write(byte, width, matrix.read(own, width)),
                }
            }
        }
        Ok(())
    }

    fn multiply_add(&mut self, [total, left, right]: [usize; 3], [ty, left_type, right_type]: [Scalar; 3]) {
        let (depth, columns) = (self.buffers[left].lengths()[1], self.buffers[right].lengths()[1]);
        let [left, right] = [(left, left_type), (right, right_type)].map(|(matrix, from)| {
            let (matrix, widen) =
                (&self.buffers[matrix], formula(&Op::Cast, from, ty, false).expect("it is arithmetic"));
            let element = |place| widen(matrix.read(place * matrix.width, matrix.width), 0, 0);
            (0..matrix.place_count()).map(element).collect::<Vec<u64>>()
        });
        let (total, [add, multiply]) =
            (&mut self.buffers[total], [Binary::Add, Binary::Mul].map(|op| binary_formula(op, ty)));
        for place in 0..total.place_count() {
            let pairs =
                left[place / columns * depth..][..depth].iter().zip(right[place % columns..].iter().step_by(columns));
            let sum = pairs.fold(total.read(4 * place, 4), |sum, (&a, &b)| add(sum, multiply(a, b, 0), 0));
            total.write(4 * place, 4, sum);
        }
    }
}
