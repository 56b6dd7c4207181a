//! Makes kernels mean what the language says on every driver, with only the operations that `ir/native.rs` lists.
//!
//! An 8- or 16-bit integer becomes the 32-bit one of the same value, and an `f16` becomes an `f32`. Guards and wraps
//! are left out where ranges prove them needless. Needs `memory::lower`. Leaves the host's code alone.

mod convert;
mod floats;
mod fuse;
mod integers;
mod prelude;
#[cfg(test)]
mod tests;

pub use self::fuse::fuse_multiply_adds;
use super::scalar::dce::remove_dead_code;
use super::scalar::simplify::{Rules, simplify};
use crate::analysis::ranges::{Interval, Ranges, walk_with_ranges};
use crate::ir::*;
use crate::target::Target;

/// The most rounds of any loop that lowering puts in the place of this instruction. Only a float's `%` becomes one.
pub fn added_rounds(func: &Function, inst: InstId) -> u64 {
    match (&func[inst].op, func[inst].results.first().map(|&result| func.ty(result))) {
        // A round spans as many powers of two as the exponent has bits.
        (Op::Binary(Binary::Rem), Some(Scalar::F64)) => 2048 / 11 + 2,
        (Op::Binary(Binary::Rem), Some(Scalar::F16 | Scalar::F32)) => 256 / 8 + 2,
        _ => 0,
    }
}

pub fn lower(func: &mut Function, target: &Target) {
    let kernels = func.walk(func.body).filter(|&inst| matches!(func[inst].op, Op::Kernel(_)));
    let bodies: Vec<RegionId> = kernels.map(|kernel| func.body_of(kernel)).collect();
    let &Target { native_min_max, fuses_fma, trusts_edges, .. } = target;
    let repeats_divisor = repeats_divisor(func);
    lower_regions(func, &bodies, Traits { native_min_max, fuses_fma, trusts_edges });
    if repeats_divisor {
        // Quotients by one divisor share its reciprocal.
        simplify(func, Rules { number: true, ..Rules::default() });
    }
}

fn repeats_divisor(func: &Function) -> bool {
    let mut seen = FastSet::default();
    let quotients = func.walk(func.body).filter(|&inst| func[inst].op == Op::Binary(Binary::Div));
    let mut divisors = quotients.map(|inst| func[inst].args[1]);
    divisors.any(|divisor| func.ty(divisor).is_float() && func.as_const(divisor).is_none() && !seen.insert(divisor))
}

/// All that the lowering asks of a target.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Traits {
    native_min_max: bool,
    fuses_fma: bool,
    trusts_edges: bool,
}

/// What was known of an instruction before any type was widened.
#[derive(Clone, Copy)]
struct Facts {
    /// The types of its last operand and of its first result.
    from: Scalar,
    to: Scalar,
    /// Bounds on its first two operands, where they matter.
    bounds: [Interval; 2],
}

fn lower_regions(func: &mut Function, regions: &[RegionId], traits: Traits) {
    let facts = gather_facts(func, regions);
    for &region in regions {
        let (unwrapped, half_bits, halves, numbers) = Default::default();
        let mut lowering = Lowering { traits, unwrapped, half_bits, halves, numbers };
        let prologue = lowering.widen_values(func, region);
        func.rewrite_region(region, |b, inst| lowering.inst(b, inst, *facts.get(&inst)?));
        func[region].insts.splice(0..0, prologue);
    }
    remove_dead_code(func);
}

fn gather_facts(func: &Function, regions: &[RegionId]) -> FastMap<InstId, Facts> {
    let mut facts = FastMap::default();
    for inst in regions.iter().flat_map(|&region| func.walk(region)) {
        let Inst { args, results, .. } = &func[inst];
        let [from, to] =
            [args.last(), results.first()].map(|value| value.map_or(Scalar::Bool, |&value| func.ty(value)));
        facts.insert(inst, Facts { from, to, bounds: [from.int_range(); 2] });
    }
    walk_with_ranges(func, |ranges, inst| {
        if let Some(facts) = facts.get_mut(&inst).filter(|facts| facts.from.is_int()) {
            refine_bounds(func, inst, ranges, facts);
        }
    });
    facts
}

fn refine_bounds(func: &Function, inst: InstId, ranges: &mut Ranges, facts: &mut Facts) {
    let Inst { op, args, .. } = &func[inst];
    let divides = matches!(op, Op::Binary(Binary::Div | Binary::Rem));
    let shifts = matches!(op, Op::Binary(Binary::Shl | Binary::Shr));
    let converts = (facts.from, facts.to) == (Scalar::U32, Scalar::F32);
    if !(divides || shifts || op.is_pure() && (converts || is_narrow(facts.to))) {
        return;
    }
    for (place, &arg) in args.iter().take(2).enumerate() {
        let (mut low, high) = ranges.interval(func, arg);
        // A sign may follow from facts about the sizes, which no interval shows.
        while divides && low < place as i128 && ranges.at_least(func, arg, (low + 1).max(0)) {
            low = (low + 1).max(0);
        }
        // In code that never runs, the bounds may cross.
        facts.bounds[place] = (low.min(high), high.max(low));
    }
}

fn is_narrow(ty: Scalar) -> bool {
    wide(ty) != ty
}

/// The type that kernels compute in.
fn wide(ty: Scalar) -> Scalar {
    match ty {
        Scalar::I8 | Scalar::I16 => Scalar::I32,
        Scalar::U8 | Scalar::U16 => Scalar::U32,
        Scalar::F16 => Scalar::F32,
        _ => ty,
    }
}

/// The integer type of 32 or 64 bits that is as wide as this one.
fn word_type(ty: Scalar, is_signed: bool) -> Scalar {
    match (ty.bits(), is_signed) {
        (64, true) => Scalar::I64,
        (64, false) => Scalar::U64,
        (_, true) => Scalar::I32,
        (_, false) => Scalar::U32,
    }
}

fn native(b: &mut Builder, native: Native, args: &[ValueId]) -> ValueId {
    b.value(Op::Native(native), args, b.func.ty(args[0]))
}

/// The lowering of one kernel.
struct Lowering {
    traits: Traits,
    /// For an integer that was wrapped to some number of bits, that number and the integer before.
    unwrapped: FastMap<ValueId, (u32, ValueId)>,
    /// The `u32` that an `f16` was unpacked from, which unlike the `f32` keeps a subnormal.
    half_bits: FastMap<ValueId, ValueId>,
    /// The `f32`s that an `f16` can hold.
    halves: FastSet<ValueId>,
    /// The floats that are never NaN.
    numbers: FastSet<ValueId>,
}

impl Lowering {
    /// Gives the region's values their wide types, and gives the instructions that widen what it takes from outside.
    fn widen_values(&mut self, func: &mut Function, region: RegionId) -> Vec<InstId> {
        let insts: Vec<InstId> = func.walk(region).collect();
        for &inst in &insts {
            let params = func[inst].regions.iter().flat_map(|&inner| &func[inner].params);
            let defined: Values = params.chain(&func[inst].results).copied().collect();
            if !matches!(func[inst].op, Op::Array(_)) {
                defined.into_iter().for_each(|value| func[value].ty = wide(func.ty(value)));
            }
        }
        let used = insts.iter().flat_map(|&inst| func.uses(inst));
        let outer: FastSet<ValueId> = used.filter(|&x| is_narrow(func.ty(x)) && func.array(x).is_none()).collect();

        let body = std::mem::take(&mut func[region].insts);
        let mut map = ValueMap::default();
        let mut b = Builder::new(func, region);
        for value in outer {
            map.set(value, self.widen_outer(&mut b, value));
        }
        func.substitute(&body, &map);
        std::mem::replace(&mut func[region].insts, body)
    }

    /// Appends what stands for the instruction, unless it can stay.
    fn inst(&mut self, b: &mut Builder, inst: InstId, facts: Facts) -> Option<Values> {
        let (op, args, Facts { from, to, .. }) = (b.func[inst].op.clone(), b.func[inst].args.clone(), facts);
        let value = match (&op, &args[..]) {
            (&Op::Unary(op), &[x]) if to.is_float() => self.float_unary(b, op, x)?,
            (&Op::Unary(op), &[x]) => self.int_unary(b, op, x, facts)?,
            (&Op::Binary(op), &[x, y]) if to.is_float() => self.float_binary(b, op, x, y)?,
            (&Op::Binary(op), &[x, y]) => self.int_binary(b, op, [x, y], facts)?,
            (&Op::Compare(op @ (Compare::Lt | Compare::Le)), &[x, y]) if from == Scalar::Bool => {
                let not_x = b.not(x);
                b.binary(if op == Compare::Lt { Binary::And } else { Binary::Or }, not_x, y)
            }
            (Op::Cast, &[x]) => self.cast(b, x, facts),
            (Op::Bitcast, &[x]) => self.bitcast(b, x, facts)?,
            (Op::SubgroupReduce(by) | Op::SubgroupScan(by), &[x]) => self.across_subgroup(b, &op, *by, x, to)?,
            (Op::Read, _) if is_narrow(to) => {
                let narrow = b.value(Op::Read, &args, to);
                b.cast(narrow, wide(to))
            }
            (Op::Write, &[_, _, value]) if is_narrow(from) => {
                let value = self.low_bits(value, from);
                b.func[inst].args[2] = b.cast(value, from);
                return None;
            }
            _ => return None,
        };
        Some([value].into())
    }

    /// `op` combines by `by`.
    fn across_subgroup(&mut self, b: &mut Builder, op: &Op, by: Binary, x: ValueId, ty: Scalar) -> Option<ValueId> {
        let combine = |b: &mut Builder, op: &Op, x| b.value(op.clone(), &[x], b.func.ty(x));
        Some(match by {
            _ if ty == Scalar::Bool => {
                let number = convert::bool_to_number(b, x, Scalar::U32);
                let total = combine(b, op, number);
                b.compare_const(Compare::Ne, total, 0)
            }
            Binary::Min | Binary::Max if ty.is_float() => floats::by_order_keys(b, by, x, |b, key| combine(b, op, key)),
            Binary::Add | Binary::Mul if ty.is_int() && is_narrow(ty) => {
                let total = combine(b, op, x);
                self.wrap(b, total, ty)
            }
            _ => return None,
        })
    }
}
