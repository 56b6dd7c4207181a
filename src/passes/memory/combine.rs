//! Finds the loads, and the stores, that one wide access can serve.
//!
//! They stand in one region, and lie in one aligned block of up to 16 bytes. The wide read takes the place of the
//! first load and the wide write that of the last store, so nothing in between may touch their elements.

use super::address::{Address, Addresses};
use super::{Space, Stored};
use crate::analysis::effects::all_accesses;
use crate::ir::*;

const BLOCK_BYTES: u32 = 16;

/// Adjacent elements that are read or written at once.
pub(super) struct Run {
    pub start: Address,
    /// A power of two that divides the offset of the start.
    pub count: u32,
    /// The accesses that it serves, in order.
    pub members: Vec<InstId>,
    /// Filled while lowering: what was read, or the value for each element that is to be written.
    pub values: Vec<Option<ValueId>>,
}

#[derive(Default)]
pub(super) struct Runs {
    runs: Vec<Run>,
    of_inst: FastMap<InstId, usize>,
}

impl Runs {
    pub fn get(&mut self, inst: InstId) -> Option<&mut Run> {
        Some(&mut self.runs[*self.of_inst.get(&inst)?])
    }
}

pub(super) fn find_runs(
    func: &Function,
    kernel: InstId,
    arrays: &FastMap<ValueId, Stored>,
    addresses: &Addresses,
) -> Runs {
    let mut finder = Finder { func, arrays, addresses, runs: Vec::new() };
    for inst in func.walk_insts(&[kernel]) {
        func[inst].regions.iter().for_each(|&region| finder.visit(region));
    }
    finder.keep_shared_arrays_narrow(kernel);
    let members =
        finder.runs.iter().enumerate().flat_map(|(place, run)| run.members.iter().map(move |&inst| (inst, place)));
    Runs { of_inst: members.collect(), runs: finder.runs }
}

/// Accesses of one kind to one block.
#[derive(Default)]
struct Group {
    /// Each with its element's place in the block.
    members: Vec<(InstId, u32)>,
    /// A bit for each element that was stored to since the first member.
    stored: u32,
}

/// By the block's first element.
type Groups = FastMap<Address, Group>;

/// The groups of one array that later accesses may still join.
#[derive(Default)]
struct Open {
    /// By base.
    loads: FastMap<usize, Groups>,
    /// All of one base, since stores with different bases may overlap.
    stores: Groups,
}

struct Finder<'a> {
    func: &'a Function,
    arrays: &'a FastMap<ValueId, Stored>,
    addresses: &'a Addresses,
    runs: Vec<Run>,
}

impl Finder<'_> {
    fn visit(&mut self, region: RegionId) {
        let func = self.func;
        let mut open: FastMap<ValueId, Open> = FastMap::default();
        for &inst in &func[region].insts {
            if let Op::Load | Op::Store = func[inst].op {
                self.join(open.entry(func[inst].args[0]).or_default(), inst);
            } else if func.holds(inst, |op| *op == Op::Barrier) {
                open.iter_mut()
                    .filter(|(array, _)| self.arrays[*array].is_written)
                    .for_each(|(_, open)| self.close(open));
            } else {
                for access in all_accesses(func, &[inst]) {
                    match open.get_mut(&access.array) {
                        Some(open) if access.mode.writes() => self.close(open),
                        Some(open) => self.close_groups(&mut open.stores),
                        None => {}
                    }
                }
            }
        }
        open.values_mut().for_each(|open| self.close(open));
    }

    fn join(&mut self, open: &mut Open, inst: InstId) {
        let address = self.addresses.get(inst).expect("a load or a store has an address");
        let place = address.column.rem_euclid(self.block_size(address) as i32) as u32;
        let block = Address { column: address.column - place as i32, ..address.clone() };
        if open.stores.first().is_some_and(|(pending, _)| pending.base != block.base) {
            self.close_groups(&mut open.stores);
        }
        let group = if self.func[inst].op == Op::Load {
            self.close_if_stored(&mut open.stores, &block, place);
            let loads = open.loads.entry(block.base).or_default();
            self.close_if_stored(loads, &block, place);
            loads.entry(block).or_default()
        } else {
            let mut same_base = open.loads.swap_remove(&block.base).unwrap_or_default();
            open.loads.drain(..).for_each(|(_, mut others)| self.close_groups(&mut others));
            same_base.entry(block.clone()).and_modify(|loads| loads.stored |= 1 << place);
            open.loads.insert(block.base, same_base);
            let stores = open.stores.entry(block).or_default();
            stores.stored |= 1 << place;
            stores
        };
        group.members.push((inst, place));
    }

    /// The most elements that an access with this base can take.
    fn block_size(&self, address: &Address) -> u32 {
        let stored = &self.arrays[&self.addresses.array(address)];
        let is_scalar = stored.space == Space::Private || stored.space == Space::Shared && stored.is_updated;
        self.addresses.alignment(address, if is_scalar { 1 } else { BLOCK_BYTES / stored.element_bytes() })
    }

    fn close(&mut self, open: &mut Open) {
        open.loads.drain(..).for_each(|(_, mut loads)| self.close_groups(&mut loads));
        self.close_groups(&mut open.stores);
    }

    fn close_groups(&mut self, groups: &mut Groups) {
        groups.drain(..).for_each(|(block, group)| self.cover(&block, &group.members, 0, self.block_size(&block)));
    }

    fn close_if_stored(&mut self, groups: &mut Groups, block: &Address, place: u32) {
        if groups.get(block).is_some_and(|group| group.stored >> place & 1 == 1)
            && let Some(group) = groups.swap_remove(block)
        {
            self.cover(block, &group.members, 0, self.block_size(block));
        }
    }

    /// Makes runs of the members that lie in `count` elements of a block, from `first` on.
    fn cover(&mut self, block: &Address, members: &[(InstId, u32)], first: u32, count: u32) {
        if count == 1 || members.len() <= 1 {
            return;
        }
        let middle = first + count / 2;
        let (low, high): (Vec<_>, Vec<_>) = members.iter().partition(|member| member.1 < middle);
        let start = Address { column: block.column + first as i32, ..block.clone() };
        let is_full = members.iter().fold(0u32, |asked, member| asked | 1 << member.1).count_ones() == count;
        // In an array that is written, an element that was not asked for may be another invocation's.
        let may_skip = || {
            !self.arrays[&self.addresses.array(block)].is_written
                && self.addresses.holds_block(self.func, &start, count)
        };
        if is_full || !low.is_empty() && !high.is_empty() && may_skip() {
            let members = members.iter().map(|member| member.0).collect();
            self.runs.push(Run { start, count, members, values: Vec::new() });
        } else {
            self.cover(block, &low, first, count / 2);
            self.cover(block, &high, middle, count / 2);
        }
    }

    /// A shared array has one unit, its widest access, and each narrower one pays to pick its lanes. So it keeps its
    /// runs only if they save more accesses than are left alone.
    fn keep_shared_arrays_narrow(&mut self, kernel: InstId) {
        let mut gain: FastMap<ValueId, isize> = FastMap::default();
        for access in
            all_accesses(self.func, &[kernel]).filter(|access| !matches!(self.func[access.inst].op, Op::Matrix(_)))
        {
            *gain.entry(access.array).or_default() -= 1;
        }
        for run in &self.runs {
            gain[&self.addresses.array(&run.start)] += 2 * run.members.len() as isize - 1;
        }
        self.runs.retain(|run| {
            let array = self.addresses.array(&run.start);
            self.arrays[&array].space != Space::Shared || gain[&array] > 0
        });
    }
}
