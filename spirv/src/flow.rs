//! Structured control flow. Values that a branch gives or a loop carries become phis.

use rspirv::dr::Instruction;
use rspirv::dr::Operand::IdRef;
use rspirv::spirv::{LoopControl, SelectionControl, Word};

use crate::{Builder, Op, Value};

/// A branch that is being built.
#[must_use]
pub struct Branch {
    otherwise: Word,
    merge: Word,
    /// What the first arm gave, and the block in which it ended.
    first_arm: Option<(Vec<Value>, Word)>,
}

/// A loop that is being built.
#[must_use]
pub struct Loop {
    header: Word,
    latch: Word,
    merge: Word,
    /// The place of the first phi in the body.
    first_phi: usize,
    /// The carried values, at the start of a round.
    pub carried: Vec<Value>,
}

impl Builder {
    /// Opens the arm that runs where `test` holds. [`Builder::begin_else`] and [`Builder::end_if`] must follow.
    pub fn begin_if(&mut self, test: Value) -> Branch {
        let [then, otherwise, merge] = [(); 3].map(|()| self.new_id());
        self.nest();
        self.append_statement(Op::SelectionMerge, vec![IdRef(merge), SelectionControl::NONE.into()]);
        self.branch_on(test, then, otherwise);
        self.open_block(then);
        Branch { otherwise, merge, first_arm: None }
    }

    /// Ends the first arm, which gives `values`, and opens the second.
    pub fn begin_else(&mut self, branch: &mut Branch, values: Vec<Value>) {
        branch.first_arm = Some((values, self.block));
        self.jump(branch.merge);
        self.open_block(branch.otherwise);
    }

    /// Ends the second arm, which gives `values`, and gives the values of whichever arm ran.
    pub fn end_if(&mut self, branch: Branch, values: &[Value]) -> Vec<Value> {
        let (first_values, first_block) = branch.first_arm.expect("the second arm was opened");
        let second_block = self.block;
        self.depth -= 1;
        self.fall_into(branch.merge);
        let merge = |(first, second): (&Value, &Value)| {
            let sources = [first.id, first_block, second.id, second_block];
            self.append_scalar(Op::Phi, first.ty, sources.map(IdRef).into())
        };
        first_values.iter().zip(values).map(merge).collect()
    }

    /// Runs what `fill` appends only where `test` holds.
    pub fn if_then(&mut self, test: Value, fill: impl FnOnce(&mut Builder)) {
        let mut branch = self.begin_if(test);
        fill(self);
        self.begin_else(&mut branch, Vec::new());
        self.end_if(branch, &[]);
    }

    /// Opens a loop that carries values, starting from these. [`Builder::end_loop`] must follow.
    pub fn begin_loop(&mut self, initial: &[Value]) -> Loop {
        let [header, body, latch, merge] = [(); 4].map(|()| self.new_id());
        let before = self.block;
        self.nest();
        self.fall_into(header);
        let first_phi = self.body.len();
        let phi = |value: &Value| self.append_scalar(Op::Phi, value.ty, vec![IdRef(value.id), IdRef(before)]);
        let carried = initial.iter().map(phi).collect();
        self.append_statement(Op::LoopMerge, vec![IdRef(merge), IdRef(latch), LoopControl::NONE.into()]);
        self.fall_into(body);
        Loop { header, latch, merge, first_phi, carried }
    }

    /// Leaves the innermost loop unless `test` holds.
    pub fn break_unless(&mut self, innermost: &Loop, test: Value) {
        let rest = self.new_id();
        self.branch_on(test, rest, innermost.merge);
        self.open_block(rest);
    }

    /// Ends a round, and starts another with `next` for the carried values: always, or else only if `again` holds.
    pub fn end_loop(&mut self, ended: Loop, next: &[Value], again: Option<Value>) {
        assert_eq!(next.len(), ended.carried.len());
        for (phi, value) in self.body[ended.first_phi..].iter_mut().zip(next) {
            phi.operands.extend([IdRef(value.id), IdRef(ended.latch)]);
        }
        self.fall_into(ended.latch);
        match again {
            Some(again) => self.branch_on(again, ended.header, ended.merge),
            None => self.jump(ended.header),
        }
        self.open_block(ended.merge);
        self.depth -= 1;
    }

    fn nest(&mut self) {
        self.depth += 1;
        self.deepest = self.deepest.max(self.depth);
    }

    fn branch_on(&mut self, test: Value, then: Word, otherwise: Word) {
        self.append_statement(Op::BranchConditional, [test.id, then, otherwise].map(IdRef).into());
    }

    fn jump(&mut self, label: Word) {
        self.append_statement(Op::Branch, vec![IdRef(label)]);
    }

    fn open_block(&mut self, label: Word) {
        self.body.push(Instruction::new(Op::Label, None, Some(label), Vec::new()));
        self.block = label;
    }

    fn fall_into(&mut self, label: Word) {
        self.jump(label);
        self.open_block(label);
    }
}

#[cfg(test)]
mod tests {
    use crate::{Builder, Type};

    fn nest(builder: &mut Builder, depth: usize) {
        if depth > 0 {
            let test = builder.constant(Type::Bool, 1);
            builder.if_then(test, |builder| nest(builder, depth - 1));
        }
    }

    #[test]
    fn only_nesting_counts_toward_the_limit() {
        for (depth, excess) in [(1023, None), (1024, Some(1024))] {
            let mut builder = Builder::new(1);
            (0..2).for_each(|_| nest(&mut builder, depth));
            assert_eq!(builder.finish().excess.map(|excess| excess.count), excess);
        }
    }
}
