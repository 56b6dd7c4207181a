//! The ways in which passes edit a function.

use super::*;

impl Function {
    /// Offers every instruction to `edit`, after those that it holds, and says whether any was replaced.
    ///
    /// To replace the instruction, `edit` appends what stands for it and gives the values that stand for its results.
    /// With `None` it stays, after whatever was appended. Its operands are up to date, and what is appended is not offered.
    pub fn rewrite(&mut self, edit: impl FnMut(&mut Builder, InstId) -> Option<Values>) -> bool {
        self.rewrite_region(self.body, edit)
    }

    /// [`Function::rewrite`] for one region and those in it.
    pub fn rewrite_region(
        &mut self,
        region: RegionId,
        mut edit: impl FnMut(&mut Builder, InstId) -> Option<Values>,
    ) -> bool {
        self.rewrite_with(region, &mut ValueMap::default(), &mut edit)
    }

    fn rewrite_with(
        &mut self,
        region: RegionId,
        map: &mut ValueMap,
        edit: &mut impl FnMut(&mut Builder, InstId) -> Option<Values>,
    ) -> bool {
        let mut changed = false;
        for inst in std::mem::take(&mut self[region].insts) {
            map.apply(&mut self[inst].args);
            for inner in self[inst].regions.clone() {
                changed |= self.rewrite_with(inner, map, edit);
            }
            let mut b = Builder { origin: self[inst].origin.clone(), func: self, region };
            match edit(&mut b, inst) {
                Some(values) => {
                    map.set_all(&self[inst].results, &values);
                    changed = true;
                }
                None => b.push(inst),
            }
        }
        map.apply(&mut self[region].yields);
        changed
    }

    /// Puts what `build` appends in the place of one instruction. `build` may push that instruction again.
    pub fn replace(&mut self, inst: InstId, build: impl FnOnce(&mut Builder) -> Values) {
        let region = self[inst].parent;
        let place = self.place_of(inst);
        let after = self[region].insts.split_off(place + 1);
        self[region].insts.pop();
        let results = self[inst].results.clone();
        let values = build(&mut Builder { origin: self[inst].origin.clone(), func: self, region });
        if values != results {
            let mut map = ValueMap::default();
            map.set_all(&results, &values);
            self.substitute(&after, &map);
            map.apply(&mut self[region].yields);
        }
        self[region].insts.extend(after);
    }

    /// Appends what `build` makes just before an instruction.
    pub fn insert_before<T>(&mut self, inst: InstId, build: impl FnOnce(&mut Builder) -> T) -> T {
        let (region, place) = (self[inst].parent, self.place_of(inst));
        let after = self[region].insts.split_off(place);
        let made = build(&mut Builder { origin: self[inst].origin.clone(), func: self, region });
        self[region].insts.extend(after);
        made
    }

    pub fn remove(&mut self, inst: InstId) {
        let (region, place) = (self[inst].parent, self.place_of(inst));
        self[region].insts.remove(place);
    }

    /// The instruction's place in its region.
    pub fn place_of(&self, inst: InstId) -> usize {
        // A search of a whole chunk, with no early exit, compiles to vector instructions.
        const CHUNK: usize = 64;
        let insts = &self[self[inst].parent].insts;
        let lacks_it = |chunk: &&[InstId; CHUNK]| chunk.iter().fold(true, |lacks, &other| lacks & (other != inst));
        let start = CHUNK * insts.as_chunks().0.iter().take_while(lacks_it).count();
        start + insts[start..].iter().position(|&other| other == inst).expect("it stands in its region")
    }

    /// Changes the operands of these instructions and of all that they hold.
    pub fn substitute(&mut self, insts: &[InstId], map: &ValueMap) {
        if map.is_empty() {
            return;
        }
        for &inst in insts {
            map.apply(&mut self[inst].args);
            for place in 0..self[inst].regions.len() {
                let region = self[inst].regions[place];
                let inner = std::mem::take(&mut self[region].insts);
                self.substitute(&inner, map);
                self[region].insts = inner;
                map.apply(&mut self[region].yields);
            }
        }
    }

    /// The instructions that hold this one, innermost first.
    pub fn ancestors(&self, inst: InstId) -> impl Iterator<Item = InstId> + '_ {
        let holder = |inst: &InstId| self[self[*inst].parent].owner;
        std::iter::successors(holder(&inst), holder)
    }

    /// Whether a value is defined in one of the instruction's regions, at any depth.
    pub fn is_defined_in(&self, value: ValueId, holder: InstId) -> bool {
        let owner = match self[value].def {
            Def::Const(_) => None,
            Def::Result(inst) => self[self[inst].parent].owner,
            Def::Param(region) => self[region].owner,
        };
        owner.is_some_and(|owner| owner == holder || self.ancestors(owner).any(|outer| outer == holder))
    }

    /// An instruction's operands, and what its regions yield.
    pub fn uses(&self, inst: InstId) -> impl Iterator<Item = ValueId> + '_ {
        let yields = self[inst].regions.iter().flat_map(|&region| &self[region].yields);
        self[inst].args.iter().chain(yields).copied()
    }

    /// The values from outside an instruction that it or its regions use, constants aside.
    pub fn free_values(&self, inst: InstId) -> FastSet<ValueId> {
        let used = self.walk_insts(&[inst]).flat_map(|inner| self.uses(inner));
        used.filter(|&value| self.as_const(value).is_none() && !self.is_defined_in(value, inst)).collect()
    }

    /// The region of an instruction that has one.
    pub fn body_of(&self, inst: InstId) -> RegionId {
        self[inst].regions[0]
    }

    /// Whether the instruction, or any that it holds, has such an operation.
    pub fn holds(&self, inst: InstId, wanted: impl Fn(&Op) -> bool) -> bool {
        self.walk_insts(&[inst]).any(|inner| wanted(&self[inner].op))
    }

    /// The counts of a fork, and the initial values of its reduces.
    pub fn fork_args(&self, fork: InstId) -> (Values, Values) {
        let (counts, initial) = self[fork].args.split_at(self[self.body_of(fork)].params.len());
        (counts.into(), initial.into())
    }

    /// Whether this is a `For` that always runs all its rounds.
    pub fn is_counted(&self, inst: InstId) -> bool {
        self[inst].op == Op::For && self.as_int(self[self.body_of(inst)].yields[0]) == Some(1)
    }

    pub fn is_atomic_load(&self, inst: &Inst) -> bool {
        inst.op == Op::Atomic(Binary::Or) && self.as_int(inst.args[2]) == Some(0)
    }

    /// The test and the two alternatives of a value that a `Select` or an `If` gives.
    pub fn choice(&self, value: ValueId) -> Option<[ValueId; 3]> {
        let inst = &self[self.def_inst(value)?];
        match inst.op {
            Op::Select => Some([inst.args[0], inst.args[1], inst.args[2]]),
            Op::If => {
                let place = self.result_place(value);
                Some([inst.args[0], self[inst.regions[0]].yields[place], self[inst.regions[1]].yields[place]])
            }
            _ => None,
        }
    }

    /// A result's place among those of its instruction.
    pub fn result_place(&self, value: ValueId) -> usize {
        let inst = self.def_inst(value).expect("it is a result");
        self[inst].results.iter().position(|&result| result == value).expect("its instruction gives it")
    }

    /// How a `For` or a `While` carries the value at this place among its results.
    pub fn carried(&self, inst: InstId, place: usize) -> Carried {
        let (body, skip) = (&self[self.body_of(inst)], usize::from(self[inst].op == Op::For));
        Carried {
            initial: self[inst].args[skip + place],
            param: body.params[skip + place],
            next: body.yields[1 + place],
            result: self[inst].results[place],
        }
    }

    pub fn all_carried(&self, inst: InstId) -> Vec<Carried> {
        (0..self[inst].results.len()).map(|place| self.carried(inst, place)).collect()
    }

    /// Makes a `For` or a `While` carry one more value, unchanged until the last yield is set.
    pub fn add_carried(&mut self, inst: InstId, initial: ValueId) -> Carried {
        let (body, ty) = (self.body_of(inst), self.ty(initial));
        let (param, result) = (self.add_param(body, ty), self.add_result(inst, ty));
        self[inst].args.push(initial);
        self[body].yields.push(param);
        Carried { initial, param, next: param, result }
    }

    /// Drops the results of an `If`, a loop or a fork for which `keep` is false, with all that computes them there.
    pub fn retain_results(&mut self, inst: InstId, keep: &[bool]) {
        fn retain_last<T, const N: usize>(list: &mut SmallVec<T, N>, keep: &[bool]) {
            let mut keep = std::iter::repeat_n(&true, list.len() - keep.len()).chain(keep);
            list.retain(|_| keep.next() == Some(&true));
        }
        retain_last(&mut self[inst].results, keep);
        for region in self[inst].regions.clone() {
            retain_last(&mut self[region].yields, keep);
        }
        let body = self.body_of(inst);
        match &mut self[inst].op {
            Op::If => return,
            Op::Fork(fork) => retain_last(&mut fork.reduces, keep),
            _ => retain_last(&mut self[body].params, keep),
        }
        retain_last(&mut self[inst].args, keep);
    }
}

/// One value on its way through a sequential loop.
#[derive(Clone, Copy, Debug)]
pub struct Carried {
    pub initial: ValueId,
    pub param: ValueId,
    pub next: ValueId,
    pub result: ValueId,
}
