//! Keeps an invocation's arrays in registers though data indexes them: `a[i]` becomes a choice among the elements.
//!
//! Narrow integers are first packed in words. The target's budget counts the words that are live at once. `mem2reg`
//! finishes the job, and has already dealt with the arrays whose indices are constants.

use std::ops::Range;
use std::sync::Arc;

use super::is_on;
use crate::analysis::effects::{accesses, all_accesses, const_count};
use crate::analysis::nests::launches;
use crate::ir::*;
use crate::passes::scalar::clean_up;
use crate::passes::scalar::unroll::{unroll, unrolled_size};
use crate::source::Span;
use crate::target::{Optimisation, PrivateArrays, Target};

/// The most instructions that unrolling one loop over an array may give.
const MAX_UNROLLED: usize = 1024;

/// What became of an invocation's own array that is not indexed by constants alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PrivateArray {
    pub name: Arc<str>,
    pub span: Span,
    /// How many 32-bit registers it takes, or would take.
    pub words: usize,
    /// Why it stays in memory, if it does.
    pub obstacle: Option<String>,
}

/// Says what became of the arrays of each kernel.
pub fn promote_private_arrays(func: &mut Function, target: &Target) -> FastMap<InstId, Vec<PrivateArray>> {
    if unroll_over_arrays(func, target) {
        clean_up(func);
    }
    let (mut report, mut promoted) = (FastMap::<InstId, Vec<PrivateArray>>::default(), FastSet::default());
    for kernel in launches(func, func.body) {
        let mut arrays = survey(func, kernel);
        let is_on = arrays.is_empty() || is_on(func, kernel, Optimisation::PrivateArrays, target);
        // A word of a short array saves as much as one of a long array, for fewer selects.
        arrays.sort_by_key(|_, array| array.words);
        let mut held = Vec::new();
        for (&id, array) in &arrays {
            let obstacle = match is_on {
                true => obstacle(array, &held, &target.private_arrays),
                false => Some("`private-arrays` is off".into()),
            };
            if obstacle.is_none() {
                held.push(array);
                promoted.insert(id);
            }
            let name = func.array(id).expect("it is an array").name.clone();
            let (fate, fates) = (
                PrivateArray { name, span: array.span, words: array.words, obstacle },
                report.entry(kernel).or_default(),
            );
            // Unrolling copies an array.
            if !fates.contains(&fate) {
                fates.push(fate);
            }
        }
    }
    if !promoted.is_empty() {
        let promoted = pack(func, &promoted);
        func.rewrite(|b, inst| promoted.contains(b.func[inst].args.first()?).then(|| expand(b, inst))?);
        clean_up(func);
    }
    report
}

/// Unrolls the short loops whose counters index an array that fits the budget, such as the one that fills it.
fn unroll_over_arrays(func: &mut Function, target: &Target) -> bool {
    let mut changed = false;
    for kernel in launches(func, func.body) {
        let mut arrays = survey(func, kernel);
        arrays.retain(|_, array| array.words <= target.private_arrays.budget);
        if arrays.is_empty() || !is_on(func, kernel, Optimisation::PrivateArrays, target) {
            continue;
        }
        let own = all_accesses(func, &[kernel]).filter(|access| arrays.contains_key(&access.array));
        let indices: FastSet<ValueId> = own.flat_map(|access| access.indices).copied().collect();
        changed |= func.rewrite_region(func.body_of(kernel), |b, inst| {
            let walks_array = b.func[inst].op == Op::For && indices.contains(&b.func[b.func.body_of(inst)].params[0]);
            (walks_array && unrolled_size(b.func, inst)? <= MAX_UNROLLED).then(|| unroll(b, inst))
        });
    }
    changed
}

struct Survey {
    span: Span,
    words: usize,
    /// The places, in the order of a walk, at which it holds anything.
    lifetime: Range<usize>,
    /// The most words among which one load chooses, and one store.
    choices: [usize; 2],
}

fn survey(func: &Function, kernel: InstId) -> FastMap<ValueId, Survey> {
    let (mut arrays, mut loops) = (FastMap::<ValueId, Survey>::default(), FastMap::default());
    for (place, inst) in func.walk(func.body_of(kernel)).enumerate() {
        if func[inst].op.is_loop() {
            loops.insert(inst, (place, None));
        }
        for access in accesses(func, inst) {
            let is_local = func.array(access.array).is_some_and(|decl| decl.storage == Storage::Local);
            if !is_local || !func.is_defined_in(access.array, kernel) {
                continue;
            }
            // What one round of a loop stores, the next may load.
            let repeats = |&outer: &InstId| func[outer].op.is_loop() && !func.is_defined_in(access.array, outer);
            let around = func.ancestors(inst).take_while(|&outer| outer != kernel).filter(repeats).last();
            let during = around.map_or(place..place + 1, |around| {
                let (start, length) = &mut loops[&around];
                *start..*start + *length.get_or_insert_with(|| func.walk_insts(&[around]).count())
            });
            let array = arrays.entry(access.array).or_insert_with(|| Survey {
                span: func[func.def_inst(access.array).expect("it has a declaration")].origin.span,
                words: words(func.ty(access.array), const_count(func, access.array, 0).unwrap_or(usize::MAX)),
                lifetime: during.clone(),
                choices: [0; 2],
            });
            array.lifetime.end = array.lifetime.end.max(during.end);
            let open = access.indices.iter().zip(func.shape(access.array)).filter(|at| func.as_const(*at.0).is_none());
            let elements = open.map(|at| func.as_int(*at.1).unwrap_or(0) as usize).fold(1, usize::saturating_mul);
            let most = &mut array.choices[usize::from(access.mode.writes())];
            *most = elements.min(array.words).max(*most);
        }
    }
    arrays
}

/// How many elements share a word.
fn per_word(ty: Scalar) -> usize {
    if ty.is_int() { (4 / ty.bytes()).max(1) } else { 1 }
}

fn words(ty: Scalar, elements: usize) -> usize {
    elements.div_ceil(per_word(ty)).saturating_mul(ty.bytes().div_ceil(4))
}

fn obstacle(array: &Survey, held: &[&Survey], limits: &PrivateArrays) -> Option<String> {
    let PrivateArrays { budget, load_choices, store_choices } = *limits;
    let live_at = |place: usize| -> usize {
        held.iter().filter(|other| other.lifetime.contains(&place)).map(|other| other.words).sum()
    };
    let starts = held.iter().map(|other| other.lifetime.start).filter(|start| array.lifetime.contains(start));
    let taken = starts.chain([array.lifetime.start]).map(live_at).max().unwrap_or(0);
    let [loads, stores] = array.choices;
    Some(match () {
        _ if array.words == 0 => "it has no elements".into(),
        _ if array.words > budget => format!("the budget is {budget} words"),
        _ if loads > load_choices => {
            format!("a load would choose among {loads} words, and the limit is {load_choices}")
        }
        _ if stores > store_choices => {
            format!("a store would choose among {stores} words, and the limit is {store_choices}")
        }
        _ if array.words + taken > budget => format!("other arrays hold {taken} of the budget's {budget} words"),
        _ => return None,
    })
}

/// Puts arrays of words in the place of those of narrow integers, and gives all the arrays as they now are.
fn pack(func: &mut Function, arrays: &FastSet<ValueId>) -> FastSet<ValueId> {
    let (mut all, mut packed) = (arrays.clone(), FastMap::<ValueId, Packed>::default());
    func.rewrite(|b, inst| {
        let Inst { op, args, results, .. } = b.func[inst].clone();
        if let Op::Array(decl) = op {
            let old = Some(results[0]).filter(|old| arrays.contains(old) && per_word(b.func.ty(*old)) > 1)?;
            let new = Packed::declare(b, old, decl.name);
            all.insert(new.words);
            packed.insert(old, new);
            return None;
        }
        Some(packed.get(args.first()?)?.access(b, &op, &args[1..]))
    });
    all
}

struct Packed {
    words: ValueId,
    ty: Scalar,
    /// The lengths of the last axes, which are flattened into one of words. The others stay as they are.
    merged: Vec<usize>,
}

impl Packed {
    fn declare(b: &mut Builder, old: ValueId, name: Arc<str>) -> Packed {
        let (ty, lengths) = (b.func.ty(old), b.func.const_shape(old).expect("a kernel's arrays have constant lengths"));
        let fills_words = |&axis: &usize| lengths[axis..].iter().product::<usize>() % per_word(ty) == 0;
        let kept = (0..lengths.len()).rfind(fills_words).unwrap_or(0);
        let mut shape = b.func.shape(old)[..kept].to_vec();
        shape.push(b.i32(words(ty, lengths[kept..].iter().product()) as i32));
        Packed { words: b.array(name, Storage::Local, Scalar::U32, &shape), ty, merged: lengths[kept..].to_vec() }
    }

    /// `operands` are those of a load, a store or an update, but for the array.
    fn access(&self, b: &mut Builder, op: &Op, operands: &[ValueId]) -> Values {
        let (indices, value) = operands.split_at(operands.len() - usize::from(*op != Op::Load));
        let (kept, merged) = indices.split_at(indices.len() - self.merged.len());
        let [word, shift] = self.locate(b, merged);
        let place = [kept, &[word]].concat();
        let old = b.load(self.words, &place);
        let bits = b.binary(Binary::Shr, old, shift);
        let element = b.cast(bits, self.ty);
        let new = match *op {
            Op::Load => return [element].into(),
            Op::Update(op) => b.binary(op, element, value[0]),
            _ => value[0],
        };
        let (unsigned, ones) = if self.ty.bytes() == 1 { (Scalar::U8, 0xff) } else { (Scalar::U16, 0xffff) };
        let (new, ones) = (b.bitcast(new, unsigned), b.int(Scalar::U32, ones));
        let (new, field) = (b.cast(new, Scalar::U32), b.binary(Binary::Shl, ones, shift));
        let (placed, hole) = (b.binary(Binary::Shl, new, shift), b.not(field));
        let rest = b.and(old, hole);
        let whole = b.or(rest, placed);
        b.store(self.words, &place, whole);
        Values::new()
    }

    /// The index of an element's word, and the place of its lowest bit. Both are constants if the indices are.
    fn locate(&self, b: &mut Builder, indices: &[ValueId]) -> [ValueId; 2] {
        let (per_word, bits) = (per_word(self.ty) as i128, i128::from(self.ty.bits()));
        let axes = || indices.iter().zip(self.merged.iter().map(|&length| length as i128));
        if let Some(at) = axes().try_fold(0, |at, (&index, length)| Some(at * length + b.func.as_int(index)?)) {
            return [b.int(Scalar::I32, at / per_word), b.int(Scalar::U32, at % per_word * bits)];
        }
        let at = axes().fold(b.i32(0), |at, (&index, length)| {
            let length = b.int(Scalar::I32, length);
            b.mul_add(at, length, index)
        });
        let place = b.binary_const(Binary::And, at, per_word - 1);
        let place = b.bitcast(place, Scalar::U32);
        [b.binary_const(Binary::Shr, at, per_word.ilog2()), b.binary_const(Binary::Mul, place, bits)]
    }
}

/// Puts accesses at constant places in the place of one that is not.
fn expand(b: &mut Builder, inst: InstId) -> Option<Values> {
    let access = *accesses(b.func, inst).first()?;
    let (array, indices) = (access.array, Values::from(access.indices));
    let (op, last) = (b.func[inst].op.clone(), *b.func[inst].args.last()?);
    match op {
        Op::Load => return Some([choose(b, array, &indices)].into()),
        Op::Store | Op::Update(_) => {
            let is_chosen = b.bool(true);
            store_where(b, &op, array, &indices, last, is_chosen);
        }
        _ => return None,
    }
    Some(Values::new())
}

/// The first index that is not a constant in bounds, and the indices with each of its values in its place.
fn cases(b: &mut Builder, array: ValueId, indices: &[ValueId]) -> Option<(ValueId, Vec<Values>)> {
    let lengths = b.func.const_shape(array)?;
    let is_known =
        |axis: usize| b.func.as_int(indices[axis]).is_some_and(|at| (0..lengths[axis] as i128).contains(&at));
    let axis = (0..indices.len()).find(|&axis| !is_known(axis))?;
    let case = |index| {
        let mut case = Values::from(indices);
        case[axis] = b.i32(index as i32);
        case
    };
    Some((indices[axis], (0..lengths[axis]).map(case).collect()))
}

/// Halves the candidates by each bit of the index, which takes few tests.
fn choose(b: &mut Builder, array: ValueId, indices: &[ValueId]) -> ValueId {
    let Some((index, cases)) = cases(b, array, indices) else { return b.load(array, indices) };
    let mut candidates: Vec<ValueId> = cases.iter().map(|case| choose(b, array, case)).collect();
    for bit in 0..candidates.len().next_power_of_two().ilog2() {
        let masked = b.binary_const(Binary::And, index, 1 << bit);
        let is_set = b.compare_const(Compare::Ne, masked, 0);
        candidates = candidates.chunks(2).map(|pair| b.select(is_set, pair[pair.len() - 1], pair[0])).collect();
    }
    candidates[0]
}

fn store_where(b: &mut Builder, op: &Op, array: ValueId, indices: &[ValueId], value: ValueId, is_chosen: ValueId) {
    let Some((index, cases)) = cases(b, array, indices) else {
        let old = b.load(array, indices);
        let new = if let Op::Update(op) = *op { b.binary(op, old, value) } else { value };
        let kept = b.select(is_chosen, new, old);
        return b.store(array, indices, kept);
    };
    for (place, case) in (0..).zip(cases) {
        let is_here = b.compare_const(Compare::Eq, index, place);
        let is_chosen = b.and(is_chosen, is_here);
        store_where(b, op, array, &case, value, is_chosen);
    }
}
