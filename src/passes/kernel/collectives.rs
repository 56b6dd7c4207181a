//! Reductions and scans over the invocations of a group, in an order that is the same on every run.
//!
//! Subgroups do most of the work where the target has them; otherwise it all goes through shared memory.

use crate::ir::*;

pub struct Group {
    pub lane: ValueId,
    pub size: u32,
    /// The size of the subgroups that may be used, which divides the group's.
    subgroup: Option<u32>,

    /// One array for each type serves all collectives.
    scratch: FastMap<Scalar, ValueId>,
    /// Declarations of shared arrays, for the start of the kernel.
    pub declarations: Vec<InstId>,
    /// Whether the code being made may run again, and so meet its own earlier use of the scratch.
    pub is_repeated: bool,
}

impl Group {
    pub fn new(lane: ValueId, size: u32, subgroup: Option<u32>) -> Group {
        let subgroup = subgroup.filter(|&subgroup| size.is_multiple_of(subgroup));
        let (scratch, declarations) = Default::default();
        Group { lane, size, subgroup, scratch, declarations, is_repeated: false }
    }

    /// The values of all invocations combined.
    pub fn reduce(&mut self, b: &mut Builder, op: Binary, value: ValueId) -> ValueId {
        self.combine(b, op, value, false)[1]
    }

    /// The values of the earlier invocations combined, and those of all.
    pub fn scan(&mut self, b: &mut Builder, op: Binary, value: ValueId) -> [ValueId; 2] {
        self.combine(b, op, value, true)
    }

    fn combine(&mut self, b: &mut Builder, op: Binary, value: ValueId, wants_scan: bool) -> [ValueId; 2] {
        let ty = b.func.ty(value);
        if ty == Scalar::Bool {
            let word = b.cast(value, Scalar::U32);
            return self.combine(b, op, word, wants_scan).map(|word| b.compare_const(Compare::Ne, word, 0));
        }
        let identity = b.constant(Const::identity(op, ty));
        match self.subgroup {
            _ if self.size == 1 => [identity, value],
            // Subgroup operations on 64 bits are one more optional feature.
            Some(subgroup) if ty.bits() <= 32 => self.by_subgroups(b, op, [value, identity], subgroup, wants_scan),
            _ => self.by_doubling(b, op, value, identity),
        }
    }

    fn scratch(&mut self, b: &mut Builder, ty: Scalar, length: u32) -> ValueId {
        if self.is_repeated || self.scratch.contains_key(&ty) {
            b.effect(Op::Barrier, &[]);
        }
        *self.scratch.entry(ty).or_insert_with(|| {
            let length = b.i32(length as i32);
            let array = b.array("collective", Storage::Shared, ty, &[length]);
            self.declarations.extend(b.func[b.region].insts.pop());
            array
        })
    }

    fn by_subgroups(
        &mut self,
        b: &mut Builder,
        op: Binary,
        [value, identity]: [ValueId; 2],
        width: u32,
        wants_scan: bool,
    ) -> [ValueId; 2] {
        let (ty, count) = (b.func.ty(value), self.size / width);
        let (own, place) =
            (b.binary_const(Binary::Div, self.lane, width), b.binary_const(Binary::Rem, self.lane, width));
        let mut earlier = identity;
        let running = b.value(if wants_scan { Op::SubgroupScan(op) } else { Op::SubgroupReduce(op) }, &[value], ty);
        if wants_scan {
            let below = b.binary_const(Binary::Add, place, -1);
            let below = b.binary_const(Binary::Max, below, 0);
            let (theirs, is_first) =
                (b.value(Op::Shuffle, &[running, below], ty), b.compare_const(Compare::Eq, place, 0));
            earlier = b.select(is_first, identity, theirs);
        } else if count == 1 {
            return [identity, running];
        }
        let (totals, is_last) = (self.scratch(b, ty, count), b.compare_const(Compare::Eq, place, width - 1));
        b.if_then(is_last, |b| b.store(totals, &[own], running));
        b.effect(Op::Barrier, &[]);
        let first_so_many = |b: &mut Builder, end: ValueId| {
            let mine = (0..count.div_ceil(width)).fold(identity, |so_far, round| {
                let at = b.binary_const(Binary::Add, place, round * width);
                let (counts, at) = (b.lt(at, end), b.binary_const(Binary::Min, at, count - 1));
                let total = b.load(totals, &[at]);
                let total = b.select(counts, total, identity);
                b.binary(op, so_far, total)
            });
            b.value(Op::SubgroupReduce(op), &[mine], ty)
        };
        if wants_scan {
            let before = first_so_many(b, own);
            earlier = b.binary(op, before, earlier);
        }
        let count = b.i32(count as i32);
        [earlier, first_so_many(b, count)]
    }

    /// Each step doubles the number of earlier values that an invocation has combined.
    fn by_doubling(&mut self, b: &mut Builder, op: Binary, mut value: ValueId, identity: ValueId) -> [ValueId; 2] {
        let (values, lane) = (self.scratch(b, b.func.ty(value), self.size), self.lane);
        let publish_and_read = |b: &mut Builder, value: ValueId, distance: u32| {
            b.store(values, &[lane], value);
            b.effect(Op::Barrier, &[]);
            let at = b.binary_const(Binary::Sub, lane, distance);
            let (is_missing, at) = (b.compare_const(Compare::Lt, at, 0), b.binary_const(Binary::Max, at, 0));
            let theirs = b.load(values, &[at]);
            b.select(is_missing, identity, theirs)
        };
        for step in 0..self.size.next_power_of_two().ilog2() {
            let theirs = publish_and_read(b, value, 1 << step);
            b.effect(Op::Barrier, &[]);
            value = b.binary(op, theirs, value);
        }
        let (earlier, last) = (publish_and_read(b, value, 1), b.i32(self.size as i32 - 1));
        [earlier, b.load(values, &[last])]
    }
}
