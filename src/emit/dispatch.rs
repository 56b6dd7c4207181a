//! The steps that run one kernel: they pack the arrays that have no binding, pass the host's values, and dispatch.

use tine_vulkan::plan::{self, BUFFER_MULTIPLE, Buffer, Expr, Operator, Step};

use super::expr::Arithmetic;
use super::host::Host;
use super::interface::Interface;
use super::kernel;
use crate::diagnostic::Diagnostic;
use crate::ir::*;

impl Host<'_> {
    pub fn dispatch(&mut self, inst: InstId, kernel: &Kernel) -> Result<(), Diagnostic> {
        let (func, interface) = (self.func, Interface::of(self.func, inst, self.target));
        let compiled = kernel::emit(func, inst, kernel, &interface, self.target, &mut self.failures)?;

        let arrays = interface.uniform.iter().map(|uniform| &uniform.0).chain(&interface.direct);
        let mut bindings: Vec<Buffer> = arrays.map(|&array| self.buffers.of(func, array)).collect();
        let mut constants = Vec::new();
        for &value in &interface.scalars {
            constants.push(self.expr(value));
            constants.extend((func.ty(value).bytes() == 8).then(|| self.expr(value).with(Operator::Shr, 32)));
        }
        let mut afterwards = Vec::new();
        if !interface.packed.is_empty() {
            bindings.push(self.pack(&interface, &mut constants, &mut afterwards));
        }
        bindings.extend(interface.has_status.then(|| self.buffers.status()));
        let words = constants.split_off(interface.pushed_words);
        if !words.is_empty() {
            let (buffer, bytes) = (self.buffers.add(), Expr::Const(4 * words.len() as i64));
            let name = format!("the scalars of {}", kernel.name);
            self.steps.extend([Step::Allocate { buffer, bytes, name }, Step::Upload { buffer, words }]);
            bindings.push(buffer);
            afterwards.push(Step::Release { buffer });
        }
        let (kernel, groups) = (self.add_kernel(inst, compiled), self.expr(func[inst].args[0]));
        self.steps.push(Step::Dispatch { kernel, groups, bindings, constants });
        self.steps.extend(afterwards);
        Ok(())
    }

    /// Gives the kernel's place in the plan, which an identical one may have already.
    fn add_kernel(&mut self, inst: InstId, kernel: plan::Kernel) -> u32 {
        let entry = self.kernels.entry((kernel.spirv.clone(), kernel.subgroup_size));
        let place = entry.index();
        entry.or_insert(kernel);
        self.kernel_places.insert(inst, place);
        place as u32
    }

    /// Copies the packed arrays into one buffer, and passes the start of each in units of `BUFFER_MULTIPLE` bytes.
    fn pack(&mut self, interface: &Interface, constants: &mut Vec<Expr>, afterwards: &mut Vec<Step>) -> Buffer {
        let pack = self.buffers.add();
        let (mut end, mut copies) = (Expr::Const(0), Vec::new());
        for &array in &interface.packed {
            let (buffer, start) = (self.buffers.of(self.func, array), end);
            let bytes = self.bytes(array).with(Operator::Max, 1).rounded_up(BUFFER_MULTIPLE);
            let copy = |(to, to_offset), (from, from_offset)| Step::Copy {
                to,
                to_offset,
                from,
                from_offset,
                bytes: bytes.clone(),
            };
            let (own, packed) = ((buffer, Expr::Const(0)), (pack, start.clone()));
            copies.push(copy(packed.clone(), own.clone()));
            afterwards.extend(interface.usages[&array].is_written.then(|| copy(own, packed)));
            constants.push(start.clone().with(Operator::Div, BUFFER_MULTIPLE as i64));
            end = self.remember(start.with(Operator::Add, bytes));
        }
        self.steps.push(Step::Allocate { buffer: pack, bytes: end, name: "the arrays that share one binding".into() });
        self.steps.extend(copies);
        afterwards.push(Step::Release { buffer: pack });
        pack
    }
}
