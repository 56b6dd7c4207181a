//! Follows a plan's steps, as `docs/plans.md` describes them.

use tine_vulkan::plan::{Binding, Buffer as Name, Expr, Plan, ROW_MULTIPLE, STATUS_WORDS, Step};
use tine_vulkan::{Array, Error, Scalar};

use crate::Result;
use crate::gpu::Gpu;

pub fn call(gpu: &Gpu, plan: &Plan, binding: &Binding) -> Result<Vec<Array>> {
    let sizes = binding.sizes.iter().map(|&size| i128::from(size));
    let mut vars: Vec<i128> = sizes.chain(binding.scalars.iter().map(|&bits| bits.into())).collect();
    vars.resize(vars.len().max(plan.var_count as usize), 0);
    let mut host = Host { gpu, plan, vars, buffers: vec![None; plan.buffer_count as usize] };

    let arrays = plan.signature.params.iter().zip(&binding.arguments).filter(|(param, _)| !param.ty.axes.is_empty());
    for ((_, array), port) in arrays.zip(&plan.inputs) {
        let (row, pitch) = rows(array.scalar(), array.shape(), port.padded_axis);
        let dense = array.bytes().ok_or("an argument is not in the host's memory")?;
        let padded = dense.chunks(row).flat_map(|row| row.iter().copied().chain(std::iter::repeat(0)).take(pitch));
        host.name(port.buffer, Some(gpu.upload(padded.collect())));
    }
    for table in &plan.tables {
        host.name(table.buffer, Some(gpu.upload(table.bytes.clone())));
    }
    if let Some(status) = plan.status {
        host.name(status, Some(gpu.upload(vec![0; 4 * STATUS_WORDS])));
    }

    host.run(&plan.steps)?;
    host.check_status()?;

    let mut results = Vec::new();
    for ((ty, shape), port) in plan.signature.results.iter().zip(&binding.results).zip(&plan.outputs) {
        let ((row, pitch), padded) =
            (rows(ty.scalar, shape, port.padded_axis), gpu.download(host.buffer(port.buffer))?);
        let bytes = shape.iter().product::<usize>() * ty.scalar.bytes();
        let dense = padded.chunks(pitch).flat_map(|padded| padded.iter().take(row)).take(bytes).copied().collect();
        results.push(Array::from_bytes(ty.scalar, shape.to_vec(), dense).ok_or("a result is cut short")?);
    }
    Ok(results)
}

/// The bytes of a row, without its padding and with it. Both are positive.
fn rows(scalar: Scalar, shape: &[usize], padded_axis: Option<u8>) -> (usize, usize) {
    let Some(axis) = padded_axis.map(usize::from) else { return (1, 1) };
    let step = shape[axis + 1..].iter().product::<usize>() * scalar.bytes();
    ((step * shape[axis]).max(1), (step * shape[axis].next_multiple_of(ROW_MULTIPLE)).max(1))
}

struct Host<'a> {
    gpu: &'a Gpu,
    plan: &'a Plan,
    vars: Vec<i128>,
    buffers: Vec<Option<wgpu::Buffer>>,
}

impl Host<'_> {
    fn run(&mut self, steps: &[Step]) -> Result<()> {
        steps.iter().try_for_each(|step| self.step(step))
    }

    fn step(&mut self, step: &Step) -> Result<()> {
        let gpu = self.gpu;
        match step {
            Step::Set { var, value } => self.vars[*var as usize] = self.eval(value)?,
            Step::Fail { failure, values } => return self.fail(*failure, self.eval_all(values)?),
            Step::Allocate { buffer, bytes, .. } => {
                self.name(*buffer, Some(gpu.allocate(self.eval(bytes)?.max(0).try_into()?)));
            }
            Step::Share { buffer, from } => self.name(*buffer, self.buffers[from.0 as usize].clone()),
            Step::Release { buffer } => self.name(*buffer, None),
            // A plan for wgpu has no push constants.
            Step::Dispatch { kernel, groups, bindings, .. } => {
                if let groups @ 1.. = self.eval(groups)? {
                    let buffers: Vec<_> = bindings.iter().map(|&name| self.buffer(name)).collect();
                    gpu.dispatch(*kernel, groups.try_into()?, &buffers);
                }
            }
            Step::Copy { to, to_offset, from, from_offset, bytes } => {
                if let bytes @ 1.. = self.eval(bytes)? {
                    let to = (self.buffer(*to), self.eval(to_offset)?.try_into()?);
                    gpu.copy(to, (self.buffer(*from), self.eval(from_offset)?.try_into()?), bytes.try_into()?);
                }
            }
            // `Queue::write_buffer` would run ahead of the commands that are not submitted yet.
            Step::Upload { buffer, words } => {
                let bytes = self.eval_all(words)?.into_iter().flat_map(|word| (word as u32).to_le_bytes());
                gpu.copy((self.buffer(*buffer), 0), (&gpu.upload(bytes.collect()), 0), 4 * words.len() as u64);
            }
            Step::Fetch { var, buffer, scalar } => {
                self.check_status()?;
                self.vars[*var as usize] = scalar.wrap(number(&gpu.download(self.buffer(*buffer))?[..8]));
            }
            Step::Submit => gpu.submit(),
            Step::If { test, then, otherwise } => self.run(if self.eval(test)? != 0 { then } else { otherwise })?,
            Step::Loop { body, again } => loop {
                self.run(body)?;
                if self.eval(again)? == 0 {
                    break;
                }
            },
        }
        Ok(())
    }

    fn check_status(&self) -> Result<()> {
        let Some(status) = self.plan.status else { return Ok(()) };
        let bytes = self.gpu.download(self.buffer(status))?;
        match number(&bytes[..4]) as u32 {
            0 => Ok(()),
            claim => self.fail(claim - 1, vec![number(&bytes[4..12]), number(&bytes[12..20])]),
        }
    }

    fn fail(&self, place: u32, values: Vec<i128>) -> Result<()> {
        Err(Error::Failed { failure: self.plan.failures[place as usize].clone(), values }.into())
    }

    fn eval(&self, expr: &Expr) -> Result<i128> {
        expr.eval(&self.vars).map_err(|error| format!("the sizes are out of range: {error:?}").into())
    }

    fn eval_all(&self, exprs: &[Expr]) -> Result<Vec<i128>> {
        exprs.iter().map(|expr| self.eval(expr)).collect()
    }

    fn name(&mut self, name: Name, buffer: Option<wgpu::Buffer>) {
        self.buffers[name.0 as usize] = buffer;
    }

    fn buffer(&self, name: Name) -> &wgpu::Buffer {
        self.buffers[name.0 as usize].as_ref().expect("a plan names memory before it uses it")
    }
}

fn number(little_endian: &[u8]) -> i128 {
    little_endian.iter().rev().fold(0, |number, &byte| number << 8 | i128::from(byte))
}
