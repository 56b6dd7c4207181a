//! Finds `a[i] = a[i] ⊕ term` among elements that rounds share, and makes `Update`s of it.

use crate::analysis::effects::{Access, Mode, all_accesses};
use crate::analysis::reduction::reduction;
use crate::analysis::slice::Slice;
use crate::ir::*;
use crate::passes::memory::can_update_atomically;
use crate::target::Target;

pub struct Accumulation {
    pub load: InstId,
    pub store: InstId,
    op: Binary,
}

/// What must change for a loop to do nothing to the array but update it by one operator, if that is possible.
///
/// Without a target, only `Update`s that are there already are accepted.
pub fn accumulations(
    func: &Function,
    inst: InstId,
    array: ValueId,
    target: Option<&Target>,
) -> Option<Vec<Accumulation>> {
    let ty = func.ty(array);
    find_accumulations(func, inst, array, |op, access| {
        let is_atomic = || target.is_some_and(|target| can_update_atomically(op, ty, false, target));
        // Sums of floats must come out the same on every run, unless data chooses their elements.
        let rounds = ty.is_float() && matches!(op, Binary::Add | Binary::Mul);
        (access.mode != Mode::Write || is_atomic())
            && (!rounds || is_chosen_by_data(func, func.body_of(inst), access.indices))
    })
}

/// The loads and stores of a loop that does nothing to the array but combine terms into it, in ways that are admitted.
pub fn find_accumulations(
    func: &Function,
    inst: InstId,
    array: ValueId,
    admits: impl Fn(Binary, &Access) -> bool,
) -> Option<Vec<Accumulation>> {
    let (body, ty) = (func.body_of(inst), func.ty(array));
    let (mut found, mut ops, mut open) = (Vec::new(), FastSet::default(), Vec::<InstId>::new());
    let mut others = Slice::new(func, body);
    for access in all_accesses(func, &func[body].insts) {
        let Inst { op, args, parent, .. } = &func[access.inst];
        let op = match (access.mode, op) {
            _ if access.array != array => {
                if access.mode.writes() && !func.is_defined_in(access.array, inst) {
                    others.add_inst(access.inst);
                }
                continue;
            }
            (Mode::Update(op), _) => op,
            (_, Op::Load) => {
                open.push(access.inst);
                continue;
            }
            (_, Op::Store) => {
                let is_own = |&load: &InstId| func[load].parent == *parent && func[load].args[1..] == *access.indices;
                let load = open.remove(open.iter().position(is_own)?);
                let chain = reduction(func, func[load].results[0], args[args.len() - 1]);
                let chain = chain.filter(|chain| !(chain.by_test && ty.is_float()))?;
                chain.add_terms_to(&mut others);
                found.push(Accumulation { load, store: access.inst, op: chain.op });
                chain.op
            }
            _ => return None,
        };
        // The lanes of a vector are all loaded before any is stored.
        let is_other_lane = |&load: &InstId| {
            let differ = |(&a, &b)| func.as_int(a).zip(func.as_int(b)).is_some_and(|(a, b)| a != b);
            func[load].args[1..].iter().zip(access.indices).any(differ)
        };
        if !open.iter().all(is_other_lane) || !admits(op, &access) {
            return None;
        }
        ops.insert(op);
        access.indices.iter().for_each(|&index| others.add_value(index));
        func[*parent].owner.into_iter().for_each(|holder| others.add_inst(holder));
    }
    others.add_checks();
    func[body].yields.iter().for_each(|&value| others.add_value(value));
    let is_seen = found.iter().any(|accumulation| others.has_inst(accumulation.load));
    (ops.len() == 1 && open.is_empty() && !is_seen).then_some(found)
}

pub fn is_chosen_by_data(func: &Function, body: RegionId, indices: &[ValueId]) -> bool {
    let mut slice = Slice::new(func, body);
    indices.iter().for_each(|&index| slice.add_value(index));
    slice.insts().any(|inst| func[inst].op == Op::Load)
}

impl Accumulation {
    pub fn apply(&self, func: &mut Function) {
        let identity = func.constant(Const::identity(self.op, func.ty(func[self.load].results[0])));
        func.replace(self.load, |_| [identity][..].into());
        func[self.store].op = Op::Update(self.op);
    }
}
