//! Gives each array of the host a buffer, which holds memory only from the array's first use to its last.
//!
//! A copy shares memory. So a loop that computes `next` from `state` and copies it back swaps two buffers.

use tine_vulkan::Array;
use tine_vulkan::plan::{Buffer, Expr, Operator, Port, ROW_MULTIPLE, Signature, Step, Table};

use super::expr::Arithmetic;
use super::host::Host;
use crate::analysis::effects::all_accesses;
use crate::ir::*;
use crate::passes::memory::is_padded;

#[derive(Default)]
pub(super) struct Buffers {
    pub count: u32,
    pub status: Option<Buffer>,
    of_array: FastMap<ValueId, Buffer>,
    /// By their contents.
    tables: FastMap<Vec<u8>, Buffer>,
}

impl Buffers {
    pub fn add(&mut self) -> Buffer {
        self.count += 1;
        Buffer(self.count - 1)
    }

    pub fn status(&mut self) -> Buffer {
        let status = self.status.unwrap_or_else(|| self.add());
        *self.status.insert(status)
    }

    pub fn of(&mut self, func: &Function, array: ValueId) -> Buffer {
        if let Some(&buffer) = self.of_array.get(&array) {
            return buffer;
        }
        let buffer = match func.array(array) {
            Some(ArrayDecl { storage: Storage::Table(table), padded_axis, .. }) => {
                let bytes = stored_bytes(table, *padded_axis);
                let buffer = self.tables.get(&bytes).copied().unwrap_or_else(|| self.add());
                self.tables.insert(bytes, buffer);
                buffer
            }
            _ => self.add(),
        };
        self.of_array.insert(array, buffer);
        buffer
    }

    pub fn into_tables(self) -> Vec<Table> {
        self.tables.into_iter().map(|(bytes, buffer)| Table { buffer, bytes }).collect()
    }
}

/// A table's contents, with zeros for the padding.
fn stored_bytes(table: &Array, padded_axis: Option<u8>) -> Vec<u8> {
    let Some(axis) = padded_axis.map(usize::from).filter(|_| !table.bytes().is_empty()) else {
        return table.bytes().to_vec();
    };
    let (length, step) =
        (table.shape()[axis], table.shape()[axis + 1..].iter().product::<usize>() * table.scalar().bytes());
    let padding = vec![0; (length.next_multiple_of(ROW_MULTIPLE) - length) * step];
    table.bytes().chunks(length * step).flat_map(|row| row.iter().chain(&padding)).copied().collect()
}

/// Around which instructions of a region the arrays that it declares need memory.
#[derive(Default)]
pub(super) struct Lifetimes {
    starts: FastMap<InstId, Values>,
    ends: FastMap<InstId, Values>,
    pub unused_outputs: Values,
}

impl Lifetimes {
    pub fn of(func: &Function, region: RegionId) -> Lifetimes {
        let is_output = |array| matches!(func.array(array), Some(ArrayDecl { storage: Storage::Output(_), .. }));
        let mut uses: FastMap<ValueId, Option<(InstId, InstId)>> = FastMap::default();
        for &inst in &func[region].insts {
            if let Op::Array(ArrayDecl { storage: Storage::Local | Storage::Output(_), .. }) = func[inst].op {
                uses.insert(func[inst].results[0], None);
            }
            for access in all_accesses(func, &[inst]) {
                uses.entry(access.array).and_modify(|span| *span = Some((span.map_or(inst, |span| span.0), inst)));
            }
        }
        let mut lifetimes = Lifetimes::default();
        for (array, span) in uses {
            let Some((first, last)) = span else {
                lifetimes.unused_outputs.extend(is_output(array).then_some(array));
                continue;
            };
            if func[first].op != Op::Copy || func[first].args[0] != array {
                lifetimes.starts.entry(first).or_default().push(array);
            }
            if !is_output(array) {
                lifetimes.ends.entry(last).or_default().push(array);
            }
        }
        lifetimes
    }

    /// The arrays to allocate just before the instruction.
    pub fn starting_at(&self, inst: InstId) -> &[ValueId] {
        self.starts.get(&inst).map_or(&[], |arrays| arrays)
    }

    /// The arrays to release just after the instruction.
    pub fn ending_at(&self, inst: InstId) -> &[ValueId] {
        self.ends.get(&inst).map_or(&[], |arrays| arrays)
    }
}

impl Host<'_> {
    pub fn allocate(&mut self, array: ValueId) {
        let buffer = self.buffers.of(self.func, array);
        self.steps.push(Step::Allocate { buffer, bytes: self.bytes(array), name: self.name(array) });
    }

    pub fn release(&mut self, array: ValueId) {
        let buffer = self.buffers.of(self.func, array);
        self.steps.push(Step::Release { buffer });
    }

    /// The bytes that an array takes, padding included.
    pub fn bytes(&self, array: ValueId) -> Expr {
        self.elements(array).with(Operator::Mul, self.func.ty(array).bytes() as i64)
    }

    /// The ports of the inputs, and of the outputs.
    pub fn ports(&mut self, signature: &Signature) -> (Vec<Port>, Vec<Port>) {
        let func = self.func;
        let input_count = signature.params.iter().filter(|param| !param.ty.axes.is_empty()).count();
        let mut declared = vec![None; input_count + signature.results.len()];
        for inst in func[func.body].insts.iter().map(|&inst| &func[inst]) {
            if let Op::Array(ArrayDecl {
                storage: Storage::Input(place) | Storage::Output(place), padded_axis, ..
            }) = inst.op
            {
                declared[place as usize] = Some(Port { buffer: self.buffers.of(func, inst.results[0]), padded_axis });
            }
        }
        let outputs = declared.split_off(input_count).into_iter().map(|port| port.expect("each result is declared"));
        let unused = |buffers: &mut Buffers| Port { buffer: buffers.add(), padded_axis: None };
        (
            declared.into_iter().map(|port| port.unwrap_or_else(|| unused(&mut self.buffers))).collect(),
            outputs.collect(),
        )
    }

    fn elements(&self, array: ValueId) -> Expr {
        let stored_length = |(axis, &length): (usize, &ValueId)| match is_padded(self.func, array, axis) {
            true => self.expr(length).rounded_up(ROW_MULTIPLE),
            false => self.expr(length),
        };
        let lengths = self.func.shape(array).iter().enumerate().map(stored_length);
        lengths.reduce(|count, length| count.with(Operator::Mul, length)).unwrap_or(Expr::Const(1))
    }

    fn name(&self, array: ValueId) -> String {
        self.func.array(array).expect("it is an array").name.to_string()
    }
}
