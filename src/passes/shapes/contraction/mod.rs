//! Tiles a reduction whose operands each ignore one of two parallel axes, as those of a matrix product do.
//!
//! A group computes a tile of the results. The operands pass through shared memory a slice of terms at a time, and the
//! next slice is fetched while the present one is used.

mod matrices;
mod registers;
mod tile;

pub use self::matrices::tile_matrices;
pub use self::registers::tile_contraction;
use crate::analysis::effects::written_by;
use crate::analysis::nests::{as_fork, is_in_fork, outermost_loops};
use crate::ir::*;
use crate::passes::forks::reshape::plain_fork;
use crate::passes::{Outcome, refusal};

/// Bits that say which of the row, the column and the term's index a value depends on.
const SIDES: [u8; 2] = [1, 2];
const DEPTH: u8 = 4;
const LOADED: u8 = 8;

pub struct Contraction {
    outer: InstId,
    inner: InstId,
    operands: Vec<Operand>,
}

#[derive(Clone, Copy)]
struct Operand {
    value: ValueId,
    /// 0 if it ignores the column, 1 if the row.
    side: usize,
    /// Whether neighbouring terms, and not neighbouring results, have their operands side by side in memory.
    is_along_terms: bool,
}

pub fn contraction(func: &Function, outer: InstId) -> Option<Contraction> {
    let body = plain_fork(func, outer).ok().filter(|fork| fork.reduces.is_empty()).map(|_| func.body_of(outer))?;
    let ([inner], [.., row, column]) = (&outermost_loops(func, body)[..], &func[body].params[..]) else { return None };
    let (inner, terms) = (*inner, func.body_of(*inner));
    let is_plain = |inst: InstId| {
        inst == inner || func[inst].op.is_pure() || matches!(func[inst].op, Op::Load | Op::Store | Op::If)
    };
    let [index] = func[terms].params[..] else { return None };
    let is_fixed =
        as_fork(func, inner).is_some() && func[inner].parent == body && !func.is_defined_in(func[inner].args[0], outer);
    (is_fixed && !is_in_fork(func, outer) && func.walk(body).all(is_plain) && written_by(func, inner).is_empty())
        .then_some(())?;

    let mut depends = FastMap::from_iter([(*row, SIDES[0]), (*column, SIDES[1]), (index, DEPTH)]);
    for inst in func.walk(body).filter(|&inst| inst != inner) {
        let used = func.walk_insts(&[inst]).flat_map(|part| func.uses(part)).filter_map(|value| depends.get(&value));
        let bits =
            used.fold(if func.holds(inst, |op| *op == Op::Load) { LOADED } else { 0 }, |bits, other| bits | other);
        depends.extend(func[inst].results.iter().map(|&result| (result, bits)));
    }
    let (written, mut operands) = (written_by(func, outer), Vec::new());
    let (mut pending, mut seen) =
        (func[terms].yields.iter().map(|&term| (term, false)).collect::<Vec<_>>(), FastSet::default());
    while let Some((value, is_in_operand)) = pending.pop() {
        let Some(inst) =
            func.def_inst(value).filter(|_| func.is_defined_in(value, outer) && seen.insert((value, is_in_operand)))
        else {
            continue;
        };
        let bits = depends[&value];
        let is_operand = !is_in_operand && bits & (DEPTH | LOADED) == DEPTH | LOADED && bits & 3 != 3;
        let loads = || func.walk_insts(&[inst]).filter(|&part| func[part].op == Op::Load);
        let has_effects =
            func.holds(inst, |op| *op == Op::Store) || loads().any(|load| written.contains(&func[load].args[0]));
        (!has_effects && (bits & 7 != 7 || loads().next().is_none())).then_some(())?;
        if is_operand {
            operands.push(Operand { value, side: usize::from(bits & SIDES[1] != 0), is_along_terms: false });
        }
        if let (Some(load), Some(operand), true) = (loads().next(), operands.last_mut(), is_operand || is_in_operand) {
            let along = func[load].args[1..].iter().rfind(|&&at| func.as_const(at).is_none());
            operand.is_along_terms |= along.and_then(|at| depends.get(at)).is_some_and(|bits| bits & DEPTH != 0);
        }
        pending.extend(func.free_values(inst).into_iter().map(|used| (used, is_in_operand || is_operand)));
    }
    let has_both = (0..2).all(|side| operands.iter().any(|operand| operand.side == side));
    (has_both && operands.len() <= 4).then_some(Contraction { outer, inner, operands })
}

fn require_contraction(func: &Function, fork: InstId) -> Outcome<Contraction> {
    let found = as_fork(func, fork).and_then(|_| contraction(func, fork));
    found.ok_or_else(|| refusal(func, fork, "it is not a reduction whose operands each ignore a parallel axis"))
}

impl Contraction {
    /// The words of registers that one result takes.
    pub fn words(&self, func: &Function) -> u32 {
        func[self.inner].results.iter().map(|&result| func.ty(result).bytes().div_ceil(4) as u32).sum()
    }
}
