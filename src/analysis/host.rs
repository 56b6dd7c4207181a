//! What the host can compute without waiting for the device: integer arithmetic on sizes, arguments and counters.

use crate::ir::*;

/// Whether a plan's expressions can hold values of this type.
pub fn is_host_type(ty: Scalar) -> bool {
    !ty.is_float() && ty != Scalar::U64
}

/// Whether the host can run this instruction, given its operands.
pub fn is_host_op(func: &Function, inst: InstId) -> bool {
    let Inst { op, args, results, .. } = &func[inst];
    let is_expressible = match op {
        Op::Unary(op) => matches!(op, Unary::Neg | Unary::Not | Unary::Abs),
        Op::Native(_) => false,
        _ => op.is_pure(),
    };
    is_expressible && args.iter().chain(results).all(|&value| is_host_type(func.ty(value)))
}

/// Whether a value is computed by the host, outside a fork, from parameters and the counters of loops around the fork.
pub fn is_known_to_host(func: &Function, value: ValueId, fork: InstId) -> bool {
    let (mut pending, mut seen) = (vec![value], FastSet::default());
    while let Some(value) = pending.pop() {
        let is_known = match func[value].def {
            _ if func.is_defined_in(value, fork) || !is_host_type(func.ty(value)) => false,
            Def::Const(_) => true,
            Def::Param(region) => {
                func[region].owner.is_none_or(|owner| func[owner].op == Op::For && func[region].params[0] == value)
            }
            Def::Result(inst) if func[inst].op == Op::Fetch => true,
            Def::Result(inst) => {
                pending.extend(func[inst].args.iter().filter(|&&arg| seen.insert(arg)));
                is_host_op(func, inst)
            }
        };
        if !is_known {
            return false;
        }
    }
    true
}

/// Whether the host computes a value from the function's sizes and constants alone, wherever the function is called.
pub fn follows_from_sizes(func: &Function, value: ValueId) -> bool {
    let (mut pending, mut seen) = (vec![value], FastSet::default());
    let sizes = &func[func.body].params[..func.size_count];
    while let Some(value) = pending.pop() {
        match func.def_inst(value) {
            Some(inst) if is_host_op(func, inst) => {
                pending.extend(func[inst].args.iter().filter(|&&arg| seen.insert(arg)))
            }
            None if func.as_const(value).is_some() || sizes.contains(&value) => {}
            _ => return false,
        }
    }
    true
}
