//! Makes a kernel of each fork of groups.
//!
//! All invocations of a group run its body alike, except that they share out the iterations of each fork in it and that
//! one alone stores. The group's arrays become shared memory if they fit, and a barrier stands wherever one step may
//! touch what an earlier one wrote or read.

use super::collectives::Group;
use super::spread::long_arrays;
use crate::analysis::effects::{Mode, all_accesses, const_count};
use crate::analysis::host::is_known_to_host;
use crate::analysis::nests::{as_fork, counts, outermost_forks, prefixes};
use crate::ir::*;
use crate::passes::forks::fission::expand_array;
use crate::passes::forks::reshape::{checked_product, guarded, unflatten};
use crate::passes::forks::unforkify::{unforkify, unforkify_within};
use crate::target::Target;

pub fn make_kernels(func: &mut Function, target: &Target) {
    outermost_forks(func, func.body).into_iter().for_each(|fork| make_kernel(func, fork, target));
}

/// The fork has no results.
pub fn make_kernel(func: &mut Function, fork: InstId, target: &Target) {
    let Some(&Fork { mapping: Mapping::Groups { size }, .. }) = as_fork(func, fork) else {
        unreachable!("forks of invocations were spread")
    };
    place_arrays(func, fork, size, target);
    func.replace(fork, |b| {
        append_kernel(b, &counts(b.func, fork), size, target, |b, indices, group| {
            b.adopt(b.func.body_of(fork), indices);
            Lowering { group, unordered: Vec::new() }.region(b.func, b.region);
        })
    });
}

/// Appends a kernel with a group for each tuple of indices below these counts.
pub fn append_kernel(
    b: &mut Builder,
    counts: &[ValueId],
    size: u32,
    target: &Target,
    build: impl FnOnce(&mut Builder, &[ValueId], &mut Group),
) -> Values {
    let groups = checked_product(b, counts);
    let region = b.region(&[Scalar::I32; 2], |b, ids| {
        let (indices, mut group) = (unflatten(b, ids[0], counts), Group::new(ids[1], size, target.subgroup_size()));
        build(b, &indices, &mut group);
        let rest = std::mem::take(&mut b.func[b.region].insts);
        group.declarations.into_iter().chain(rest).for_each(|inst| b.push(inst));
        Values::new()
    });
    let is_across_lanes = |inst: InstId| b.func[inst].op.is_across_lanes();
    let subgroup_size = target.subgroup_size().filter(|_| b.func.walk(region).any(is_across_lanes));
    let name = b.origin.function.clone().unwrap_or_else(|| b.func.name.clone());
    b.emit(Op::Kernel(Kernel { name, group_size: size, subgroup_size }), &[groups], &[region], &[])
}

/// Moves to buffers the arrays that are too long for an invocation or for shared memory.
fn place_arrays(func: &mut Function, fork: InstId, size: u32, target: &Target) {
    for inner in outermost_forks(func, func.body_of(fork)) {
        unforkify_within(func, func.body_of(inner));
        let arrays = long_arrays(func, inner);
        if counts(func, inner).iter().all(|&count| is_known_to_host(func, count, fork)) {
            arrays.into_iter().for_each(|array| expand_array(func, inner, array));
        } else if !arrays.is_empty() {
            unforkify(func, inner);
        }
    }
    // Collectives take an array for each type, of a word or two for each invocation at most.
    let types = func.walk(func.body_of(fork)).filter(|&inst| matches!(func[inst].op, Op::Fork(_) | Op::Prefix(_)));
    let types: FastSet<Scalar> = types.flat_map(|inst| func.types(&func[inst].results)).collect();
    let reserved: usize = types.iter().map(|ty| ty.bytes().max(4) * size as usize).sum();
    let mut room = (target.capabilities.shared_bytes as usize).saturating_sub(reserved);
    let is_of_group = |&inst: &InstId| {
        matches!(func[inst].op, Op::Array(ArrayDecl { storage: Storage::Local, .. }))
            && func.ancestors(inst).find(|&outer| as_fork(func, outer).is_some()) == Some(fork)
    };
    for declaration in func.walk(func.body_of(fork)).filter(is_of_group).collect::<Vec<_>>() {
        let array = func[declaration].results[0];
        let bytes = const_count(func, array, 0)
            .map(|count| count.saturating_mul(func.ty(array).bytes().max(4)).saturating_add(16));
        match (bytes.and_then(|bytes| room.checked_sub(bytes)), &mut func[declaration].op) {
            (Some(left), Op::Array(decl)) => (room, decl.storage, decl.padded_axis) = (left, Storage::Shared, None),
            _ => expand_array(func, fork, array),
        }
    }
}

struct Lowering<'g> {
    group: &'g mut Group,
    /// The accesses since the last barrier.
    unordered: Vec<(ValueId, Mode)>,
}

impl Lowering<'_> {
    fn region(&mut self, func: &mut Function, region: RegionId) {
        let mut map = ValueMap::default();
        for inst in std::mem::take(&mut func[region].insts) {
            func.substitute(&[inst], &map);
            let mut b = Builder { origin: func[inst].origin.clone(), func, region };
            match b.func[inst].op {
                Op::Array(ArrayDecl { storage: Storage::Shared, .. }) => self.group.declarations.push(inst),
                Op::If | Op::For | Op::While => {
                    b.push(inst);
                    self.control(func, inst);
                }
                Op::Fork(_) => {
                    self.order(&mut b, inst);
                    let results = self.share_out(&mut b, inst);
                    map.set_all(&func[inst].results, &results);
                }
                Op::Store | Op::Update(_) => {
                    self.order(&mut b, inst);
                    let is_first = b.compare_const(Compare::Eq, self.group.lane, 0);
                    b.if_then(is_first, |b| b.push(inst));
                }
                _ => {
                    self.order(&mut b, inst);
                    b.push(inst);
                }
            }
        }
        map.apply(&mut func[region].yields);
    }

    fn control(&mut self, func: &mut Function, inst: InstId) {
        let was_repeated = self.group.is_repeated;
        if func[inst].op != Op::If {
            self.note(func, inst);
            self.group.is_repeated = true;
        }
        let before = self.unordered.clone();
        let mut after = Vec::new();
        for region in func[inst].regions.clone() {
            self.region(func, region);
            after.extend(std::mem::replace(&mut self.unordered, before.clone()));
        }
        after.retain(|access| !before.contains(access));
        self.unordered.extend(after);
        self.group.is_repeated = was_repeated;
    }

    fn note(&mut self, func: &Function, inst: InstId) {
        for access in all_accesses(func, &[inst])
            .filter(|access| !func.is_defined_in(access.array, inst) || as_fork(func, inst).is_none())
        {
            if !self.unordered.contains(&(access.array, access.mode)) {
                self.unordered.push((access.array, access.mode));
            }
        }
    }

    /// Appends a barrier if the instruction must wait for earlier ones.
    fn order(&mut self, b: &mut Builder, inst: InstId) {
        let clashes = |array: ValueId, mode: Mode| {
            self.unordered.iter().any(|&(other, earlier)| other == array && (earlier != mode || mode == Mode::Write))
        };
        if self.group.size > 1 && all_accesses(b.func, &[inst]).any(|access| clashes(access.array, access.mode)) {
            b.effect(Op::Barrier, &[]);
            self.unordered.clear();
        }
        self.note(b.func, inst);
    }

    /// Appends a loop in which neighbouring invocations run neighbouring iterations of a fork, and gives its results.
    fn share_out(&mut self, b: &mut Builder, fork: InstId) -> Values {
        let (reduces, (mut counts, initial)) =
            (as_fork(b.func, fork).expect("it is a fork").reduces.clone(), b.func.fork_args(fork));
        let (scans, has_dimensions) = (prefixes(b.func, fork), !counts.is_empty());
        let (last, size) = (counts.pop().unwrap_or_else(|| b.i32(1)), b.i32(self.group.size as i32));
        counts.push(b.div_ceil(last, size));
        let mut start = b.identities(&reduces, &initial);
        for &scan in &scans {
            let Op::Prefix(op) = b.func[scan].op else { unreachable!("it is a prefix") };
            start.push(b.constant(Const::identity(op, b.func.ty(b.func[scan].args[0]))));
        }
        let own = b.for_nest_carrying(&counts, &start, |b, rounds, carried| {
            let (mut indices, (so_far, totals)) = (Values::from(rounds), carried.split_at(reduces.len()));
            let first = b.mul(indices.pop().expect("there is a round"), size);
            let left = b.sub(last, first);
            // Subgroup operations may stand in a fork with an iteration for each invocation.
            let (exists, index) = match last == size {
                true => (b.bool(true), self.group.lane),
                false => (b.lt(self.group.lane, left), b.add(first, self.group.lane)),
            };
            let (body, mut totals) = (b.func.body_of(fork), Values::from(totals));
            if !scans.is_empty() {
                self.scan_round(b, fork, [exists, index, first], &mut totals);
            }
            indices.extend(has_dimensions.then_some(index));
            let terms = guarded(b, fork, exists, |b| b.adopt(body, &indices));
            b.combine(&reduces, so_far, &terms).into_iter().chain(totals).collect()
        });
        let totals: Values = reduces.iter().zip(own).map(|(&op, own)| self.group.reduce(b, op, own)).collect();
        b.combine(&reduces, &initial, &totals)
    }

    /// Takes from a fork all up to its last `Prefix`, which every invocation must reach.
    ///
    /// That part stores to nothing outside the iteration, so an invocation past the end may repeat the round's first.
    fn scan_round(
        &mut self,
        b: &mut Builder,
        fork: InstId,
        [exists, index, first]: [ValueId; 3],
        totals: &mut [ValueId],
    ) {
        let (body, scans, mut map) = (b.func.body_of(fork), prefixes(b.func, fork), ValueMap::default());
        let end = b.func.place_of(scans[scans.len() - 1]) + 1;
        let rest = b.func[body].insts.split_off(end);
        map.set(b.func[body].params[0], b.select(exists, index, first));
        let was_repeated = std::mem::replace(&mut self.group.is_repeated, true);
        let mut totals = totals.iter_mut();
        for inst in std::mem::replace(&mut b.func[body].insts, rest.clone()) {
            b.func.substitute(&[inst], &map);
            let Op::Prefix(op) = b.func[inst].op else {
                b.push(inst);
                continue;
            };
            let (term, total) = (b.func[inst].args[0], totals.next().expect("each prefix has a total"));
            let identity = b.constant(Const::identity(op, b.func.ty(term)));
            let term = b.select(exists, term, identity);
            let [earlier, all] = self.group.scan(b, op, term);
            map.set(b.func[inst].results[0], b.binary(op, *total, earlier));
            *total = b.binary(op, *total, all);
        }
        self.group.is_repeated = was_repeated;
        b.func.substitute(&rest, &map);
        map.apply(&mut b.func[body].yields);
    }
}
