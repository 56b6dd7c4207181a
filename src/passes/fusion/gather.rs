//! Brings instructions of one region together, by moving what stands between them to before or after.

use crate::analysis::effects::all_accesses;
use crate::ir::*;
use crate::passes::{Outcome, refusal};

/// What some instructions give, read and write.
#[derive(Default)]
struct Footprint {
    results: FastSet<ValueId>,
    read: FastSet<ValueId>,
    written: FastSet<ValueId>,
}

impl Footprint {
    fn add(&mut self, func: &Function, inst: InstId) {
        self.results.extend(func[inst].results.iter().copied());
        for access in all_accesses(func, &[inst]) {
            if access.mode.writes() { &mut self.written } else { &mut self.read }.insert(access.array);
        }
    }

    fn gives_to(&self, func: &Function, inst: InstId) -> bool {
        !self.results.is_empty()
            && func.walk_insts(&[inst]).flat_map(|inner| func.uses(inner)).any(|value| self.results.contains(&value))
    }

    fn must_precede(&self, func: &Function, inst: InstId) -> bool {
        let mut accesses = all_accesses(func, &[inst]);
        self.gives_to(func, inst)
            || accesses.any(|at| self.written.contains(&at.array) || at.mode.writes() && self.read.contains(&at.array))
    }
}

/// What must move to after the members, which are in order. None of them may need another's results.
pub fn plan(func: &Function, members: &[InstId]) -> Outcome<Vec<InstId>> {
    let (first, last) = (members[0], members[members.len() - 1]);
    let in_order = || members.windows(2).all(|pair| func.place_of(pair[0]) < func.place_of(pair[1]));
    if members.iter().any(|&member| func[member].parent != func[first].parent) || !in_order() {
        return Err(refusal(func, last, "the loops do not follow each other in one block"));
    }
    let (mut ours, mut theirs, mut late, mut is_guarded) =
        (Footprint::default(), Footprint::default(), Vec::new(), false);
    for &inst in &func[func[first].parent].insts[func.place_of(first)..=func.place_of(last)] {
        if members.contains(&inst) {
            if is_guarded || ours.gives_to(func, inst) || theirs.must_precede(func, inst) {
                return Err(refusal(
                    func,
                    inst,
                    "it needs what can be had only once an earlier one of the loops has ended",
                ));
            }
            ours.add(func, inst);
        } else if is_guarded || ours.must_precede(func, inst) || theirs.must_precede(func, inst) {
            // What follows a check outside loops may rely on it.
            is_guarded |= !func[inst].op.is_loop() && func.holds(inst, |op| matches!(op, Op::Check(_)));
            theirs.add(func, inst);
            late.push(inst);
        }
    }
    Ok(late)
}

pub fn gather(func: &mut Function, members: &[InstId]) -> Outcome {
    let (late, region) = (plan(func, members)?, func[members[0]].parent);
    let span = func.place_of(members[0])..=func.place_of(members[members.len() - 1]);
    func[region].insts[span].sort_by_key(|inst| (late.contains(inst), members.contains(inst)));
    Ok(())
}

/// Puts what `build` appends in the place of gathered instructions. It gives all their results, in order.
pub fn replace_all(func: &mut Function, members: &[InstId], build: impl FnOnce(&mut Builder) -> Values) {
    let mut values = func.insert_before(members[0], |b| {
        b.origin = joint_origin(b.func, members);
        build(b)
    });
    for &member in members {
        let own: Values = values.drain(..func[member].results.len()).collect();
        func.replace(member, |_| own);
    }
}

/// The place of the last, the labels of all, and the names of their functions joined.
pub fn joint_origin(func: &Function, members: &[InstId]) -> Origin {
    let origins = || members.iter().map(|&member| &func[member].origin);
    let names: FastSet<&str> =
        origins().filter_map(|origin| origin.function.as_deref()).flat_map(|names| names.split('+')).collect();
    let labels: FastSet<_> = origins().flat_map(|origin| origin.labels.iter().cloned()).collect();
    let function = (!names.is_empty()).then(|| Vec::from_iter(names).join("+").into());
    Origin { span: func[members[members.len() - 1]].origin.span, function, labels: labels.into_iter().collect() }
}
