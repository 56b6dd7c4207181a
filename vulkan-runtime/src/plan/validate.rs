//! Checks that a plan's parts agree, so that the rest of the runtime indexes freely.

use super::{Buffer, Expr, Kernel, MAX_LENGTH, Plan, Port, Step, ValueType};
use crate::array::dense_bytes;
use crate::{Error, Result};

const SPIRV_MAGIC: u32 = 0x0723_0203;
const SPIRV_1_5: u32 = 0x0001_0500;
/// The most variables or buffer names, so that a wrong count cannot exhaust memory.
const MAX_NAMES: u32 = 1 << 24;

type Verdict = Result<(), String>;

fn require(holds: bool, fault: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(fault()) }
}

fn in_range(kind: &str, id: u32, count: usize) -> Verdict {
    require((id as usize) < count, || format!("there is no {kind} {id}"))
}

impl Plan {
    /// Checks every id and count in the plan, and the framing of its modules. It does not check what kernels do.
    pub fn validate(&self) -> Result<()> {
        let mut verdict = self.validate_interface().and_then(|()| self.kernels.iter().try_for_each(validate_kernel));
        Step::walk(&self.steps, &mut |step| {
            if verdict.is_ok() {
                verdict = self.validate_step(step);
            }
        });
        verdict.map_err(Error::InvalidPlan)
    }

    fn validate_interface(&self) -> Verdict {
        let signature = &self.signature;
        require(self.var_count.max(self.buffer_count) <= MAX_NAMES, || "too many variables or buffers".into())?;
        for size in &signature.sizes {
            require(size.fixed.unwrap_or(0) <= MAX_LENGTH as u32, || format!("the size `{}` is too large", size.name))?;
        }
        let types = || signature.params.iter().map(|param| &param.ty);
        for ty in types().chain(&signature.results) {
            require(ty.lanes > 0, || "a type has no lanes".into())?;
            let unknown_size = ty.axes.iter().any(|axis| axis.any_var(&|var| var as usize >= signature.sizes.len()));
            require(!unknown_size, || "a length names a size that there is not".into())?;
        }
        for default in signature.params.iter().filter_map(|param| param.default.as_ref()) {
            let is_whole = dense_bytes(default.scalar(), default.shape()) == default.bytes().len();
            require(is_whole, || "a default does not fill its shape".into())?;
        }
        self.validate_ports("input", &self.inputs, types().filter(|ty| !ty.axes.is_empty()).collect())?;
        self.validate_ports("output", &self.outputs, signature.results.iter().collect())?;
        self.tables.iter().map(|table| &table.buffer).chain(&self.status).try_for_each(|buffer| self.has_buffer(buffer))
    }

    fn validate_ports(&self, kind: &str, ports: &[Port], types: Vec<&ValueType>) -> Verdict {
        require(ports.len() == types.len(), || format!("the {kind}s do not match the signature"))?;
        ports.iter().zip(types).try_for_each(|(port, ty)| {
            self.has_buffer(&port.buffer)?;
            let rank = ty.axes.len() + usize::from(ty.lanes != 1);
            port.padded_axis.map_or(Ok(()), |axis| in_range("axis", axis.into(), rank))
        })
    }

    fn validate_step(&self, step: &Step) -> Verdict {
        let var = |var: &u32| in_range("variable", *var, self.var_count as usize);
        let (buffers, exprs): (Vec<&Buffer>, Vec<&Expr>) = match step {
            Step::Set { var: id, value } => var(id).map(|()| (vec![], vec![value]))?,
            Step::Fail { failure, values } => {
                in_range("failure", *failure, self.failures.len())?;
                (vec![], values.iter().collect())
            }
            Step::Allocate { buffer, bytes, .. } => (vec![buffer], vec![bytes]),
            Step::Share { buffer, from } => (vec![buffer, from], vec![]),
            Step::Release { buffer } => (vec![buffer], vec![]),
            Step::Dispatch { kernel, groups, bindings, constants } => {
                in_range("kernel", *kernel, self.kernels.len())?;
                let kernel = &self.kernels[*kernel as usize];
                let fits =
                    (bindings.len(), constants.len()) == (kernel.bindings.len(), kernel.push_constant_words as usize);
                require(fits, || format!("a dispatch does not match the kernel `{}`", kernel.name))?;
                (bindings.iter().collect(), constants.iter().chain([groups]).collect())
            }
            Step::Copy { to, to_offset, from, from_offset, bytes } => {
                (vec![to, from], vec![to_offset, from_offset, bytes])
            }
            Step::Upload { buffer, words } => (vec![buffer], words.iter().collect()),
            Step::Fetch { var: id, buffer, .. } => var(id).map(|()| (vec![buffer], vec![]))?,
            Step::Submit => (vec![], vec![]),
            Step::If { test, .. } | Step::Loop { again: test, .. } => (vec![], vec![test]),
        };
        buffers.into_iter().try_for_each(|buffer| self.has_buffer(buffer))?;
        let unknown_var = exprs.iter().any(|expr| expr.any_var(&|var| var >= self.var_count));
        require(!unknown_var, || "an expression names a variable that there is not".into())
    }

    fn has_buffer(&self, buffer: &Buffer) -> Verdict {
        in_range("buffer", buffer.0, self.buffer_count as usize)
    }
}

fn validate_kernel(kernel: &Kernel) -> Verdict {
    let name = &kernel.name;
    let has_header = matches!(kernel.spirv[..], [SPIRV_MAGIC, ..=SPIRV_1_5, _, _, _, _, ..]);
    let is_whole = has_header && kernel.opcodes().all(|opcode| opcode.is_some());
    require(is_whole, || format!("the kernel `{name}` is not a module of SPIR-V 1.5"))?;
    let is_full = kernel.group_size > 0 && kernel.group_size.is_multiple_of(kernel.subgroup_size.unwrap_or(1));
    require(is_full, || format!("the workgroups of the kernel `{name}` are not whole subgroups"))
}
