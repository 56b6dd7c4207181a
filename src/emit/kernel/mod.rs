//! One kernel as a SPIR-V module.
//!
//! A narrow value is held as the word that it extends to, and has its own type only on its way to or from a buffer.

mod arithmetic;
mod features;
mod matrices;
mod memory;

use tine_spirv::{self as spirv, Type, Value};
use tine_vulkan::plan::{self, GRID_WIDTH};

use self::matrices::Matrices;
use self::memory::Memories;
use super::Failures;
use super::interface::Interface;
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::target::Target;

pub(super) fn emit(
    func: &Function,
    inst: InstId,
    kernel: &Kernel,
    interface: &Interface,
    target: &Target,
    failures: &mut Failures,
) -> Result<plan::Kernel, Diagnostic> {
    features::check_types(func, inst, target)?;
    let (spirv, values) = (spirv::Builder::new(kernel.group_size).for_naga(target.is_for_naga), FastMap::default());
    let (memories, matrices) = Default::default();
    let mut emitter = Emitter { func, interface, failures, spirv, values, memories, matrices, checks: 0 };
    if func.holds(inst, |op| matches!(op, Op::Matrix(_))) {
        emitter.spirv.allow_matrices();
    }
    emitter.bind_interface();
    emitter.body(inst, kernel);
    let Emitter { spirv, memories, matrices, checks, .. } = emitter;
    let (module, features) = features::finish(spirv, kernel, &memories, target);
    if let Some(spirv::Excess { what, count, limit }) = module.excess {
        let message = format!("this kernel is too large: it has {count} {what}, and SPIR-V allows {limit}");
        return Err(Diagnostic::error(message).label(func[inst].origin.span, "").help("split it into several loops"));
    }
    Ok(plan::Kernel {
        name: kernel.name.to_string(),
        spirv: module.words,
        features,
        matrices: matrices.shapes.into_iter().collect(),
        group_size: kernel.group_size,
        subgroup_size: kernel.subgroup_size,
        shared_bytes: memories.shared_bytes,
        private_array_bytes: memories.private_bytes,
        checks,
        bindings: memories.bindings,
        updated: memories.updated,
        push_constant_words: interface.pushed_words as u32,
    })
}

struct Emitter<'a> {
    func: &'a Function,
    interface: &'a Interface,
    failures: &'a mut Failures,
    spirv: spirv::Builder,
    values: FastMap<ValueId, Value>,
    memories: Memories,
    matrices: Matrices,
    checks: u32,
}

/// The type in which a value is held.
fn held_type(ty: Scalar) -> Type {
    match ty {
        Scalar::Bool => Type::Bool,
        Scalar::F32 => Type::F32,
        Scalar::F64 => Type::F64,
        Scalar::I64 | Scalar::U64 => Type::U64,
        _ => Type::U32,
    }
}

impl Emitter<'_> {
    fn value(&mut self, value: ValueId) -> Value {
        match self.func.as_const(value) {
            Some(Const { ty, bits }) => {
                let extended = ty.wrap(bits.into()) as u64;
                self.spirv.constant(held_type(ty), if ty.bytes() == 8 { extended } else { (extended as u32).into() })
            }
            None => self.values[&value],
        }
    }

    fn values(&mut self, values: &[ValueId]) -> Vec<Value> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    fn define(&mut self, values: &[ValueId], held: &[Value]) {
        assert_eq!(values.len(), held.len());
        self.values.extend(values.iter().copied().zip(held.iter().copied()));
    }

    /// `a * factor + b`
    fn multiply_add(&mut self, a: Value, factor: u32, b: Value) -> Value {
        let factor = self.spirv.constant(a.ty, factor.into());
        let product = self.spirv.op(spirv::Op::IMul, a.ty, &[a, factor]);
        self.spirv.op(spirv::Op::IAdd, a.ty, &[product, b])
    }

    fn body(&mut self, inst: InstId, kernel: &Kernel) {
        let body = self.func.body_of(inst);
        let [column, row] = self.spirv.group_id();
        let group = if self.interface.is_folded { self.multiply_add(row, GRID_WIDTH, column) } else { column };
        let invocation = match kernel.subgroup_size {
            Some(size) => {
                let [subgroup, lane] = self.spirv.subgroup_and_lane();
                self.multiply_add(subgroup, size, lane)
            }
            None => self.spirv.invocation_index(),
        };
        self.define(&self.func[body].params, &[group, invocation]);
        if !self.interface.is_folded {
            self.region(body);
            return;
        }
        let groups = self.value(self.func[inst].args[0]);
        let is_wanted = self.spirv.op(spirv::Op::ULessThan, Type::Bool, &[group, groups]);
        self.branch(is_wanted, body, None);
    }

    /// Gives what the region yields.
    fn region(&mut self, region: RegionId) -> Vec<Value> {
        let func = self.func;
        for &inst in &func[region].insts {
            let results = self.inst(inst);
            if !matches!(func[inst].op, Op::Array(_)) {
                self.define(&func[inst].results, &results);
            }
        }
        self.values(&func[region].yields)
    }

    fn inst(&mut self, inst: InstId) -> Vec<Value> {
        let Inst { op, args, results, regions, .. } = &self.func[inst];
        match op {
            Op::If => {
                let test = self.value(args[0]);
                return self.branch(test, regions[0], Some(regions[1]));
            }
            Op::For => return self.counted_loop(inst),
            Op::While => return self.open_loop(inst),
            Op::Read => return self.read(inst),
            Op::Atomic(_) | Op::CompareExchange => return vec![self.atomic(inst)],
            Op::Failed => return vec![self.failed()],
            &Op::Array(ArrayDecl { storage: Storage::Matrix(role), .. }) => self.declare_matrix(results[0], role),
            Op::Matrix(op) => self.matrix(*op, args),
            Op::Array(decl) => self.declare(results[0], decl),
            Op::Write => self.write(inst),
            Op::Barrier => self.spirv.barrier(self.memories.has_ordered_buffer),
            Op::Report(check) => self.report(inst, check),
            _ => return vec![self.compute(inst)],
        }
        Vec::new()
    }

    fn branch(&mut self, test: Value, then: RegionId, otherwise: Option<RegionId>) -> Vec<Value> {
        let mut branch = self.spirv.begin_if(test);
        let values = self.region(then);
        self.spirv.begin_else(&mut branch, values);
        let values = otherwise.map_or_else(Vec::new, |otherwise| self.region(otherwise));
        self.spirv.end_if(branch, &values)
    }

    /// Carries the index, the loop's values, and whether to go on if the loop can end early.
    fn counted_loop(&mut self, inst: InstId) -> Vec<Value> {
        let (func, body) = (self.func, self.func.body_of(inst));
        let (width, can_end_early) = (func[body].params.len(), !func.is_counted(inst));
        let mut initial = self.values(&func[inst].args);
        let count = std::mem::replace(&mut initial[0], self.spirv.word(0));
        initial.extend(can_end_early.then(|| self.spirv.constant(Type::Bool, 1)));
        let open = self.spirv.begin_loop(&initial);
        let (params, index) = (open.carried[..width].to_vec(), open.carried[0]);
        let mut test = self.spirv.op(spirv::Op::SLessThan, Type::Bool, &[index, count]);
        if can_end_early {
            test = self.spirv.op(spirv::Op::LogicalAnd, Type::Bool, &[test, open.carried[width]]);
        }
        self.spirv.break_unless(&open, test);
        self.define(&func[body].params, &params);
        let mut next = self.region(body);
        let one = self.spirv.word(1);
        let again = std::mem::replace(&mut next[0], self.spirv.op(spirv::Op::IAdd, Type::U32, &[index, one]));
        next.extend(can_end_early.then_some(again));
        self.spirv.end_loop(open, &next, None);
        params[1..].to_vec()
    }

    fn open_loop(&mut self, inst: InstId) -> Vec<Value> {
        let (func, body) = (self.func, self.func.body_of(inst));
        let initial = self.values(&func[inst].args);
        let open = self.spirv.begin_loop(&initial);
        self.define(&func[body].params, &open.carried);
        let mut next = self.region(body);
        let again = next.remove(0);
        self.spirv.end_loop(open, &next, Some(again));
        next
    }
}
