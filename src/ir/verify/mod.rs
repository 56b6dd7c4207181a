//! Checks the invariants that every pass may assume and must keep.
//!
//! - An instruction or a region stands in one place, and a value's definition is where the value says it is.
//! - An operand is a constant, or is defined earlier in its region or in one around it.
//! - Operands, results, parameters and yields have the number and types that the operation's doc gives.
//! - An array is an operand only where an array is expected, so it is never yielded or carried.
//! - Inputs and tables are never written. A copy is between two arrays, and between equal shapes.
//! - Inputs and outputs are declared in the outermost region, each at a place of its own.
//! - A table's declaration has the type and shape of its contents, and a padded axis exists.
//! - Shared arrays stand in a kernel's outermost region. In a kernel, arrays have constant lengths.
//! - Reductions, updates and scans use associative operators. A prefix stands directly in a fork of one dimension.
//! - Barriers and subgroup operations stand in kernels, the latter in those that pin a size that divides the group's.
//! - A whole group reaches each barrier, and a whole subgroup each subgroup operation, as far as uniformity shows.
//! - A matrix stands in a kernel, has two axes and no padding, and is an operand only of operations on matrices.
//! - Kernels, lengths, fetches and submits stand outside kernels.
//! - A function's sizes are `i32`s, and it yields nothing. Calls match their callees, and none is recursive.
//!
//! That indices are in bounds and that forks are free of races is for the interpreter to check.

#[cfg(test)]
mod tests;
mod types;

use std::collections::HashSet;

use super::text::print_inst;
use super::*;
use crate::analysis::uniformity::{Scope, Uniformity};

/// What is wrong, in a few words.
type Verdict<T = ()> = Result<T, String>;

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)*));
        }
    };
}
use require;

/// Gives the first broken invariant, with the function and the instruction at fault.
pub fn verify(module: &Module) -> Result<(), String> {
    require!(module.entry.index() < module.functions.count(), "the entry does not exist");
    let ports: Vec<_> = module.functions.iter().map(|(_, func)| ports(func)).collect();
    let mut callees = Vec::new();
    for (_, func) in module.functions.iter() {
        let (seen_insts, seen_regions, visible, places) = Default::default();
        let mut verifier =
            Verifier { module, ports: &ports, func, seen_insts, seen_regions, visible, places, callees: Vec::new() };
        verifier.function().map_err(|fault| format!("in `{}`, {fault}", func.name))?;
        callees.push(verifier.callees);
    }
    require!(!has_cycle(&callees), "a function calls itself, perhaps through others");
    Ok(())
}

/// The arrays that a function takes, each with its place among those passed.
fn ports(func: &Function) -> Vec<(u32, ValueId)> {
    let port = |&inst: &InstId| match func[inst].op {
        Op::Array(ArrayDecl { storage: Storage::Input(place) | Storage::Output(place), .. }) => {
            Some((place, *func[inst].results.first()?))
        }
        _ => None,
    };
    func[func.body].insts.iter().filter_map(port).collect()
}

/// Takes away functions that nothing calls; what is left lies on a cycle or below one.
fn has_cycle(callees: &[Vec<FuncId>]) -> bool {
    let mut callers = vec![0usize; callees.len()];
    for callee in callees.iter().flatten() {
        callers[callee.index()] += 1;
    }
    let mut uncalled: Vec<usize> = (0..callees.len()).filter(|&func| callers[func] == 0).collect();
    while let Some(func) = uncalled.pop() {
        for callee in &callees[func] {
            callers[callee.index()] -= 1;
            if callers[callee.index()] == 0 {
                uncalled.push(callee.index());
            }
        }
    }
    callers.iter().any(|&count| count > 0)
}

fn require_convergence(func: &Function, kernel: InstId) -> Verdict {
    let mut uniformity = None;
    for inst in func.walk(func.body_of(kernel)) {
        let (needed, all) = match func[inst].op {
            Op::Barrier => (Scope::Group, "group"),
            ref op if op.is_across_lanes() => (Scope::Subgroup, "subgroup"),
            _ => continue,
        };
        let flow = uniformity.get_or_insert_with(|| Uniformity::of(func, kernel)).flow(func[inst].parent);
        require!(flow >= needed, "at `{}`: only part of a {all} may reach it", print_inst(func, inst));
    }
    Ok(())
}

struct Verifier<'m> {
    module: &'m Module,
    ports: &'m [Vec<(u32, ValueId)>],
    func: &'m Function,
    seen_insts: SideTable<InstId, bool>,
    seen_regions: SideTable<RegionId, bool>,
    visible: SideTable<ValueId, bool>,
    places: HashSet<u32>,
    callees: Vec<FuncId>,
}

/// What lies around a region.
#[derive(Clone, Copy, Default)]
struct Surroundings<'m> {
    owner: Option<InstId>,
    kernel: Option<&'m Kernel>,
}

impl<'m> Verifier<'m> {
    fn function(&mut self) -> Verdict {
        let func = self.func;
        let Region { params, yields, .. } = &func[func.body];
        let sizes = params.get(..func.size_count).ok_or("there are more sizes than parameters")?;
        require!(sizes.iter().all(|&size| func.ty(size) == Scalar::I32), "a size is not an `i32`");
        require!(yields.is_empty(), "the body yields values");
        self.region(func.body, Surroundings::default())?;
        let mut kernels = func.walk(func.body).filter(|&inst| matches!(func[inst].op, Op::Kernel(_)));
        kernels.try_for_each(|kernel| require_convergence(func, kernel))
    }

    fn region(&mut self, region: RegionId, around: Surroundings<'m>) -> Verdict {
        let func = self.func;
        let Region { params, insts, yields, .. } = &func[region];
        let blame = |inst: Option<InstId>, fault: String| match inst {
            Some(inst) => format!("at `{}`: {fault}", print_inst(func, inst)),
            None => fault,
        };
        if std::mem::replace(&mut self.seen_regions[region], true) {
            return Err(blame(around.owner, "a region stands in two places".into()));
        }
        self.define(params, Def::Param(region)).map_err(|fault| blame(around.owner, fault))?;
        for &inst in insts {
            self.inst(inst, around).map_err(|fault| blame(Some(inst), fault))?;
            let kernel = if let Op::Kernel(kernel) = &func[inst].op { Some(kernel) } else { around.kernel };
            for &inner in &func[inst].regions {
                self.region(inner, Surroundings { owner: Some(inst), kernel })?;
            }
            self.define(&func[inst].results, Def::Result(inst)).map_err(|fault| blame(Some(inst), fault))?;
        }
        self.require_visible(yields, "yielded value").map_err(|fault| blame(around.owner, fault))?;
        for &value in params.iter().chain(insts.iter().flat_map(|&inst| &func[inst].results)) {
            self.visible[value] = false;
        }
        Ok(())
    }

    fn define(&mut self, values: &[ValueId], def: Def) -> Verdict {
        for &value in values {
            require!(self.func[value].def == def, "it defines a value that belongs elsewhere");
            require!(!std::mem::replace(&mut self.visible[value], true), "it defines a value twice");
        }
        Ok(())
    }

    fn require_visible(&self, values: &[ValueId], what: &str) -> Verdict {
        for (place, &value) in values.iter().enumerate() {
            require!(self.visible[value] || self.func.as_const(value).is_some(), "{what} {place} is not in scope");
        }
        Ok(())
    }

    fn inst(&mut self, inst: InstId, around: Surroundings) -> Verdict {
        require!(!std::mem::replace(&mut self.seen_insts[inst], true), "it stands in two places");
        let inst = &self.func[inst];
        self.require_visible(&inst.args, "operand")?;
        types::check(self.func, inst)?;
        if let Op::Call(callee) = inst.op {
            let ports = self.ports.get(callee.index()).ok_or("the callee does not exist")?;
            types::check_call(self.func, &inst.args, &self.module.functions[callee], ports)?;
            self.callees.push(callee);
        }
        self.placement(inst, around)
    }

    fn placement(&mut self, inst: &Inst, Surroundings { owner, kernel }: Surroundings) -> Verdict {
        let owner = owner.map(|owner| &self.func[owner]);
        match &inst.op {
            Op::Array(ArrayDecl { storage: Storage::Input(place) | Storage::Output(place), .. }) => {
                require!(owner.is_none(), "it must stand in the outermost region");
                require!(self.places.insert(*place), "another array has its place");
            }
            Op::Array(ArrayDecl { storage, .. }) => {
                let opens_kernel = owner.is_some_and(|owner| matches!(owner.op, Op::Kernel(_)));
                require!(*storage != Storage::Shared || opens_kernel, "it must stand in a kernel's outermost region");
                require!(!matches!(storage, Storage::Matrix(_)) || kernel.is_some(), "it must stand in a kernel");
                let is_constant = self.func.const_shape(inst.results[0]).is_some();
                require!(kernel.is_none() || is_constant, "in a kernel, its lengths must be constants");
            }
            Op::Prefix(_) => {
                let fork = owner.filter(|owner| matches!(owner.op, Op::Fork(_)));
                let dimensions = fork.map(|fork| self.func[fork.regions[0]].params.len());
                require!(dimensions == Some(1), "it must stand directly in a fork of one dimension");
            }
            Op::Barrier => {
                require!(kernel.is_some(), "it must stand in a kernel");
            }
            op if op.is_across_lanes() => {
                let is_pinned = kernel.is_some_and(|kernel| kernel.subgroup_size.is_some());
                require!(is_pinned, "it must stand in a kernel that pins its subgroup size");
            }
            Op::Kernel(_) | Op::Length(_) | Op::Fetch | Op::Submit => {
                require!(kernel.is_none(), "only the host can run it");
            }
            _ => {}
        }
        Ok(())
    }
}
