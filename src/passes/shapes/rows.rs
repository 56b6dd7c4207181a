//! Keeps a row in the registers of one group, where several forks in turn run along it.
//!
//! Each invocation owns the same blocks of four elements in all of them. So a row is loaded once and stored once, and
//! value numbering shares what the forks compute alike.

use crate::analysis::effects::{Access, all_accesses, written_by};
use crate::analysis::nests::{as_fork, counts, is_in_fork, outermost_loops};
use crate::ir::*;
use crate::passes::forks::reshape::plain_fork;
use crate::passes::forks::version::duplicate;
use crate::passes::kernel::collectives::Group;
use crate::passes::kernel::groups::append_kernel;
use crate::passes::memory::is_padded;
use crate::passes::{Outcome, refusal};
use crate::target::Target;

const BLOCK: i32 = 4;

/// The length of the rows and how many forks run along them, if the fork has this shape.
pub fn row_length(func: &Function, fork: InstId) -> Option<(ValueId, usize)> {
    let body = func.body_of(fork);
    let inner = outermost_loops(func, body);
    let [length] = counts(func, *inner.first()?)[..] else { return None };
    let is_along_row = |&inst: &InstId| {
        plain_fork(func, inst).is_ok() && func[inst].parent == body && counts(func, inst)[..] == [length]
    };
    let is_plain = |inst: InstId| match func[inst].op {
        Op::Array(_) | Op::Fork(_) => func[inst].parent == body,
        Op::Store => {
            func[inst].parent == body || func[func[inst].parent].owner.is_some_and(|owner| inner.contains(&owner))
        }
        ref op => op.is_pure() || matches!(op, Op::Load | Op::If),
    };
    let is_sound = |array: ValueId| {
        let own: Vec<Access> = all_accesses(func, &[fork]).filter(|access| access.array == array).collect();
        let is_one_row = own.iter().all(|access| {
            is_row_access(func, access, length)
                && access.indices.split_last().map(|at| at.1) == own[0].indices.split_last().map(|at| at.1)
        });
        is_one_row
            || !func.is_defined_in(array, fork)
                && own.iter().all(|access| access.mode.writes() && func[access.inst].parent == body)
    };
    let mut written = all_accesses(func, &[fork]).filter(|access| access.mode.writes()).map(|access| access.array);
    let fits =
        plain_fork(func, fork).ok()?.reduces.is_empty() && !is_in_fork(func, fork) && !func.is_defined_in(length, fork);
    (fits && inner.iter().all(is_along_row) && func.walk(body).all(is_plain) && written.all(is_sound))
        .then_some((length, inner.len()))
}

/// Whether an access stands directly in a fork, and takes that fork's own element of a row that whole blocks cover.
fn is_row_access(func: &Function, access: &Access, length: ValueId) -> bool {
    let (region, Some((&last, row))) = (func[access.inst].parent, access.indices.split_last()) else { return false };
    let Some(fork) = func[region].owner.filter(|&owner| as_fork(func, owner).is_some() && is_in_fork(func, owner))
    else {
        return false;
    };
    let is_private = func.def_inst(access.array).is_some_and(|decl| is_in_fork(func, decl));
    let is_blocked = is_private
        || is_padded(func, access.array, row.len())
        || func.as_int(length).is_some_and(|length| length % i128::from(BLOCK) == 0);
    last == func[region].params[0]
        && func.shape(access.array)[row.len()] == length
        && is_blocked
        && !row.iter().any(|&index| func.is_defined_in(index, fork))
}

/// Gives the fork a version, as a kernel, for rows of at least `least` elements that so many blocks an invocation hold.
pub fn keep_rows(func: &mut Function, fork: InstId, [least, size, blocks]: [i32; 3], target: &Target) -> Outcome {
    let found = as_fork(func, fork).and_then(|_| row_length(func, fork));
    let (length, _) =
        found.ok_or_else(|| refusal(func, fork, "it does not hold just forks along one row, with no checks"))?;
    let fork = duplicate(func, fork, |b| {
        let least = b.i32(least);
        let (is_long, fits) = (b.le(least, length), b.compare_const(Compare::Le, length, size * blocks * BLOCK));
        b.and(is_long, fits)
    });
    let (body, written) = (func.body_of(fork), written_by(func, fork));
    let row_accesses = all_accesses(func, &[fork])
        .filter(|access| is_row_access(func, access, length))
        .map(|access| access.inst)
        .collect();
    let is_in_place = all_accesses(func, &[fork]).any(|access| access.mode.reads() && written.contains(&access.array));
    func.replace(fork, |b| {
        append_kernel(b, &counts(b.func, fork), size as u32, target, |b, indices, group| {
            let last = b.binary_const(Binary::Sub, length, 1);
            let last_block = b.binary_const(Binary::Div, last, BLOCK);
            let blocks: Values =
                (0..blocks).map(|block| b.binary_const(Binary::Add, group.lane, block * size)).collect();
            let (map, held) = Default::default();
            let mut row = Row { last, last_block, blocks, row_accesses, held, map };
            row.map.set_all(&b.func[body].params, indices);
            b.func[body].insts.clone().into_iter().for_each(|inst| row.inst(b, inst, group));
            // An invocation past the end has loaded the last block, which its owner is about to store.
            if is_in_place {
                b.effect(Op::Barrier, &[]);
            }
            row.store(b, &written);
        })
    });
    Ok(())
}

struct Row {
    last: ValueId,
    last_block: ValueId,
    /// The blocks of this invocation, some of which may lie past the end.
    blocks: Values,
    row_accesses: FastSet<InstId>,
    /// The values of the invocation's elements, by the array and the indices of the row, the block and the place in it.
    held: FastMap<(Values, usize, i32), ValueId>,
    map: ValueMap,
}

impl Row {
    fn inst(&mut self, b: &mut Builder, inst: InstId, group: &mut Group) {
        match b.func[inst].op.clone() {
            Op::Fork(fork) => {
                let initial = self.map.get_all(&b.func.fork_args(inst).1);
                let identities = b.identities(&fork.reduces, &initial);
                let mut own = identities.clone();
                for (block, place) in
                    (0..self.blocks.len()).flat_map(|block| (0..BLOCK).map(move |place| (block, place)))
                {
                    let index = element(b, self.blocks[block], place);
                    let (exists, terms) = (b.le(index, self.last), self.iteration(b, inst, index, (block, place)));
                    let terms: Values = terms
                        .into_iter()
                        .zip(&identities)
                        .map(|(term, &identity)| b.select(exists, term, identity))
                        .collect();
                    own = b.combine(&fork.reduces, &own, &terms);
                }
                let totals: Values = fork.reduces.iter().zip(own).map(|(&op, own)| group.reduce(b, op, own)).collect();
                let results = b.combine(&fork.reduces, &initial, &totals);
                self.map.set_all(&b.func[inst].results, &results);
            }
            Op::Array(_) => {}
            Op::Store => {
                let is_first = b.compare_const(Compare::Eq, group.lane, 0);
                b.if_then(is_first, |b| _ = b.copy_inst(inst, &mut self.map));
            }
            _ => _ = b.copy_inst(inst, &mut self.map),
        }
    }

    /// An iteration past the end runs as the last one does, on whatever the padding holds.
    fn iteration(&mut self, b: &mut Builder, fork: InstId, index: ValueId, (block, place): (usize, i32)) -> Values {
        let body = b.func[b.func.body_of(fork)].clone();
        self.map.set(body.params[0], b.min(index, self.last));
        for inst in body.insts {
            if !self.row_accesses.contains(&inst) {
                b.copy_inst(inst, &mut self.map);
                continue;
            }
            let args = self.map.get_all(&b.func[inst].args);
            let key = (Values::from(&args[..b.func.shape(args[0]).len()]), block, place);
            if b.func[inst].op == Op::Store {
                self.held.insert(key, args[args.len() - 1]);
                continue;
            }
            let value = self.held.get(&key).copied().unwrap_or_else(|| {
                let block = b.min(self.blocks[block], self.last_block);
                let index = element(b, block, place);
                b.load(args[0], &[&key.0[1..], &[index]].concat())
            });
            self.map.set(b.func[inst].results[0], value);
        }
        self.map.get_all(&body.yields)
    }

    fn store(&self, b: &mut Builder, written: &FastSet<ValueId>) {
        for (number, &block) in self.blocks.iter().enumerate() {
            let exists = b.le(block, self.last_block);
            b.if_then(exists, |b| {
                for ((row, _, place), &value) in
                    self.held.iter().filter(|(key, _)| key.1 == number && written.contains(&key.0[0]))
                {
                    let index = element(b, block, *place);
                    b.store(row[0], &[&row[1..], &[index]].concat(), value);
                }
            });
        }
    }
}

fn element(b: &mut Builder, block: ValueId, place: i32) -> ValueId {
    let first = b.binary_const(Binary::Mul, block, BLOCK);
    b.binary_const(Binary::Add, first, place)
}
