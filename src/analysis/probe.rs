//! Evaluates a fork's indices at sample sizes, far from the borders, to see which elements nearby iterations share.
//!
//! It proves nothing. The scheduler uses it to choose among shapes that are all right.

use smallvec::SmallVec;

use super::nests::counts;
use crate::interpret::fold;
use crate::ir::*;

const SAMPLE_SIZE: i128 = 1 << 14;
/// For the other integer arguments, such as a radius.
const SAMPLE_NUMBER: i128 = 3;
const MAX_DEPTH: u32 = 64;

/// The values in one iteration of each loop.
pub struct Probe<'f> {
    func: &'f Function,
    values: FastMap<ValueId, Option<Const>>,
}

/// What tells apart the things that iterations compute.
#[derive(PartialEq, Eq, Hash)]
enum Identity {
    /// An element of an array, or the value of an instruction's result.
    Known(ValueId, SmallVec<i128, 4>),
    /// It depends on data, so each iteration has its own.
    Own(InstId, i32),
}

impl<'f> Probe<'f> {
    pub fn new(func: &'f Function) -> Probe<'f> {
        Probe { func, values: FastMap::default() }
    }

    fn int(&mut self, value: ValueId) -> Option<i128> {
        self.value(value, MAX_DEPTH)?.as_int()
    }

    fn value(&mut self, value: ValueId, depth: u32) -> Option<Const> {
        if let Some(&known) = self.values.get(&value) {
            return known;
        }
        let found = self.evaluate(value, depth.checked_sub(1)?);
        self.values.insert(value, found);
        found
    }

    fn evaluate(&mut self, value: ValueId, depth: u32) -> Option<Const> {
        let (func, ty) = (self.func, self.func.ty(value));
        if let Some([test, then, otherwise]) = func.choice(value) {
            let taken = if self.value(test, depth)?.as_int()? != 0 { then } else { otherwise };
            return self.value(taken, depth);
        }
        match func[value].def {
            Def::Const(constant) => Some(constant),
            Def::Result(inst) if func[inst].op.is_pure() => {
                let args: SmallVec<Const, 3> =
                    func[inst].args.iter().map(|&arg| self.value(arg, depth)).collect::<Option<_>>()?;
                fold(&func[inst].op, &args, ty)
            }
            Def::Result(_) => None,
            Def::Param(region) => {
                let place = func[region].params.iter().position(|&param| param == value)?;
                let number = match func[region].owner {
                    Some(owner) => self.value(*counts(func, owner).get(place)?, depth)?.as_int()? / 16 * 8,
                    None if place < func.size_count => SAMPLE_SIZE,
                    None => SAMPLE_NUMBER,
                };
                Some(Const::int(ty, number))
            }
        }
    }

    /// How many iterations a fork has.
    pub fn iterations(&mut self, fork: InstId) -> Option<f64> {
        counts(self.func, fork).iter().map(|&count| Some(self.int(count)?.max(1) as f64)).product()
    }

    /// How many different loads or operations these are for each iteration of a block, which spans the last dimensions.
    pub fn distinct(&mut self, fork: InstId, insts: &[InstId], block: &[i32]) -> f64 {
        let (func, mut seen, size) = (self.func, FastSet::default(), block.iter().product());
        let indices = &func[func.body_of(fork)].params;
        for iteration in 0..size {
            let (mut probe, mut rest) = (Probe::new(func), iteration);
            for (&index, &length) in indices.iter().rev().zip(block.iter().rev()) {
                let at = self.int(index).unwrap_or(0) + i128::from(rest % length);
                probe.values.insert(index, Some(Const::int(Scalar::I32, at)));
                rest /= length;
            }
            for &inst in insts {
                let Inst { op, args, results, .. } = &func[inst];
                let (name, values) = if *op == Op::Load { (args[0], &args[1..]) } else { (results[0], &args[..]) };
                let values: Option<_> = values.iter().map(|&value| probe.int(value)).collect();
                seen.insert(values.map_or(Identity::Own(inst, iteration), |values| Identity::Known(name, values)));
            }
        }
        seen.len() as f64 / f64::from(size)
    }
}
