//! Repeats in each fork the values from outside that the host cannot compute, and those too cheap to be worth passing.

use crate::analysis::host::is_host_op;
use crate::analysis::nests::{as_fork, outermost_forks};
use crate::ir::*;

pub fn sink_into_forks(func: &mut Function) {
    let mut on_device = FastSet::default();
    for fork in find_forks(func, func.body, &mut on_device) {
        let body = func.body_of(fork);
        let inside = func.walk(body).flat_map(|inst| func.uses(inst)).chain(func[body].yields.iter().copied());
        let mut pending: Vec<ValueId> = inside.filter(|&value| !func.is_defined_in(value, fork)).collect();
        let mut wanted = FastSet::default();
        while let Some(value) = pending.pop() {
            let is_sunk =
                |&inst: &InstId| as_fork(func, inst).is_none() && on_device.contains(&inst) || is_offset(func, inst);
            if let Some(inst) = func.def_inst(value).filter(is_sunk).filter(|&inst| wanted.insert(inst)) {
                pending.extend(&func[inst].args);
            }
        }
        let (rest, mut map) = (std::mem::take(&mut func[body].insts), ValueMap::default());
        let mut b = Builder::new(func, body);
        while let Some(&inst) = wanted.last() {
            copy_after_operands(&mut b, inst, &mut wanted, &mut map);
        }
        func.substitute(&rest, &map);
        map.apply(&mut func[body].yields);
        func[body].insts.extend(rest);
    }
}

fn copy_after_operands(b: &mut Builder, inst: InstId, wanted: &mut FastSet<InstId>, map: &mut ValueMap) {
    if wanted.swap_remove(&inst) {
        for operand in b.func[inst].args.clone().into_iter().filter_map(|arg| b.func.def_inst(arg)).collect::<Vec<_>>()
        {
            copy_after_operands(b, operand, wanted, map);
        }
        b.copy_inst(inst, map);
    }
}

/// Gives the outermost forks, and notes the instructions around them whose results only the device has.
fn find_forks(func: &Function, region: RegionId, on_device: &mut FastSet<InstId>) -> Vec<InstId> {
    let mut forks = Vec::new();
    for &inst in &func[region].insts {
        let Inst { op, args, regions, .. } = &func[inst];
        let uses_device = args.iter().any(|&arg| func.def_inst(arg).is_some_and(|def| on_device.contains(&def)));
        if matches!(op, Op::Load | Op::Fork(_)) || op.is_pure() && (uses_device || !is_host_op(func, inst)) {
            on_device.insert(inst);
        }
        match op {
            Op::Fork(_) | Op::Kernel(_) => forks.push(inst),
            _ => forks.extend(regions.iter().flat_map(|&inner| find_forks(func, inner, on_device)).collect::<Vec<_>>()),
        }
    }
    forks
}

fn is_offset(func: &Function, inst: InstId) -> bool {
    let Inst { op, args, .. } = &func[inst];
    *op == Op::Binary(Binary::Add) && func.ty(args[0]) == Scalar::I32 && func.as_const(args[1]).is_some()
}

/// Makes one of two forks that each run as a single group, if nothing stands between them that the first affects.
pub fn merge_single_groups(func: &mut Function) {
    let size = |func: &Function, fork: InstId| match as_fork(func, fork)?.mapping {
        Mapping::Groups { size } if func[fork].args.is_empty() => Some(size),
        _ => None,
    };
    let forks = outermost_forks(func, func.body);
    for (&first, &second) in forks.iter().zip(forks.iter().skip(1)) {
        let (Some(a), Some(b), true) =
            (size(func, first), size(func, second), func[first].parent == func[second].parent)
        else {
            continue;
        };
        let between = &func[func[first].parent].insts[func.place_of(first) + 1..func.place_of(second)];
        if between.iter().all(|&inst| func[inst].op.is_pure() || matches!(func[inst].op, Op::Array(_))) {
            let (body, earlier) = (func.body_of(second), func.body_of(first));
            let rest = std::mem::take(&mut func[body].insts);
            Builder::new(func, body).adopt(earlier, &[]);
            func[body].insts.extend(rest);
            func[second].op = Op::Fork(Fork { mapping: Mapping::Groups { size: a.max(b) }, ..Fork::default() });
            func.remove(first);
        }
    }
}
