//! Finds the copies that need move no data, because two names can hold one buffer.
//!
//! It follows which names may share memory. A store through one spoils the others, and if a spoiled name is read again,
//! the copy that joined them must be a real one. So `a = step(a)` and `(a, b) = (b, a)` in a loop only swap buffers.

use crate::analysis::effects::{accesses, all_accesses, is_constant};
use crate::analysis::nests::is_in_fork;
use crate::ir::*;

pub fn shareable_copies(func: &Function) -> FastSet<InstId> {
    let is_candidate = |&inst: &InstId| {
        func[inst].op == Op::Copy && !is_in_fork(func, inst) && {
            let [to, from] = [0, 1].map(|side| accesses(func, inst)[side]);
            let layout = |array| func.array(array).map(|decl| decl.padded_axis);
            to.indices.is_empty() && from.indices.is_empty() && layout(to.array) == layout(from.array)
        }
    };
    let mut shared: FastSet<InstId> = func.walk(func.body).filter(is_candidate).collect();
    while !shared.is_empty() {
        let mut state = State::default();
        let ended = state.run(func, func.body, &shared).and_then(|()| {
            let is_result = |array| matches!(func.array(array), Some(ArrayDecl { storage: Storage::Output(_), .. }));
            state.spoiled.iter().find(|(array, _)| is_result(**array)).map_or(Ok(()), |(_, &copy)| Err(copy))
        });
        let Err(copy) = ended else { break };
        shared.shift_remove(&copy);
    }
    shared
}

/// Each entry has the copy that is to blame for it.
#[derive(Clone, Default)]
struct State {
    /// Has each pair in both orders.
    may_share: FastMap<(ValueId, ValueId), InstId>,
    spoiled: FastMap<ValueId, InstId>,
}

impl State {
    fn run(&mut self, func: &Function, region: RegionId, shared: &FastSet<InstId>) -> Result<(), InstId> {
        for &inst in &func[region].insts {
            match func[inst].op {
                Op::Array(_) => self.forget(func[inst].results[0]),
                Op::Copy if shared.contains(&inst) => self.share(inst, func[inst].args[0], func[inst].args[1])?,
                Op::If => {
                    let mut other = self.clone();
                    self.run(func, func[inst].regions[0], shared)?;
                    other.run(func, func[inst].regions[1], shared)?;
                    self.join(other);
                }
                Op::For | Op::While => loop {
                    let mut after = self.clone();
                    after.run(func, func.body_of(inst), shared)?;
                    if !self.join(after) {
                        break;
                    }
                },
                _ => self.touch(func, inst)?,
            }
        }
        Ok(())
    }

    fn forget(&mut self, array: ValueId) {
        self.may_share.retain(|pair, _| pair.0 != array && pair.1 != array);
        self.spoiled.swap_remove(&array);
    }

    fn partners(&self, array: ValueId) -> Vec<(ValueId, InstId)> {
        self.may_share.iter().filter(|(pair, _)| pair.0 == array).map(|(pair, &copy)| (pair.1, copy)).collect()
    }

    fn share(&mut self, copy: InstId, to: ValueId, from: ValueId) -> Result<(), InstId> {
        self.spoiled.get(&from).map_or(Ok(()), |&blamed| Err(blamed))?;
        self.forget(to);
        for (other, blamed) in self.partners(from).into_iter().chain([(from, copy)]) {
            self.may_share.extend([((to, other), blamed), ((other, to), blamed)]);
        }
        Ok(())
    }

    /// The writes come first, since within a fork they may come before any of the reads.
    fn touch(&mut self, func: &Function, inst: InstId) -> Result<(), InstId> {
        for access in all_accesses(func, &[inst]).filter(|access| access.mode.writes()) {
            for (other, copy) in self.partners(access.array) {
                if func.array(other).is_some_and(is_constant) {
                    return Err(copy);
                }
                self.spoiled.insert(other, copy);
            }
        }
        all_accesses(func, &[inst]).find_map(|access| self.spoiled.get(&access.array)).map_or(Ok(()), |&copy| Err(copy))
    }

    /// Says whether that added anything.
    fn join(&mut self, other: State) -> bool {
        let size = |state: &State| state.may_share.len() + state.spoiled.len();
        let before = size(self);
        other.may_share.into_iter().for_each(|(pair, copy)| _ = self.may_share.entry(pair).or_insert(copy));
        other.spoiled.into_iter().for_each(|(array, copy)| _ = self.spoiled.entry(array).or_insert(copy));
        size(self) > before
    }
}
