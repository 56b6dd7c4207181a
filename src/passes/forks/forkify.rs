//! Makes a fork of a counted loop, where dependence analysis proves that the order of its rounds does not matter.
//!
//! Each carried value must be a reduction. If its running value is used too it becomes a `Prefix`, and accumulation
//! into elements that rounds share becomes `Update`s; both cost more than a plain fork, so they are asked for.

use super::updates::{self, Accumulation};
use crate::analysis::dependence::{Conflict, conflicts};
use crate::analysis::effects::all_accesses;
use crate::analysis::host::follows_from_sizes;
use crate::analysis::reduction::{Reduction, reduction};
use crate::analysis::slice::{Kept, Slice};
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::passes::{Outcome, refusal};
use crate::target::Target;

#[derive(Clone, Copy, Default)]
pub struct Allowed<'a> {
    pub scans: bool,
    /// The target whose atomics may be used.
    pub updates: Option<&'a Target>,
    /// Arrays whose stores the caller has made distinct.
    pub trusted: &'a [ValueId],
}

impl Allowed<'_> {
    /// Scans, and the atomics of this target.
    pub fn all(target: &Target) -> Allowed<'_> {
        Allowed { scans: true, updates: Some(target), trusted: &[] }
    }
}

/// What makes a loop a fork.
pub struct Proof {
    reductions: Vec<Reduction>,
    /// The places of the carried values whose running values are used, and what computes their terms.
    scans: Option<(Vec<usize>, Kept)>,
    accumulations: Vec<Accumulation>,
}

pub fn forkify(func: &mut Function, inst: InstId, allowed: Allowed) -> Outcome {
    let proof = prove(func, inst, allowed)?;
    apply(func, inst, proof);
    Ok(())
}

/// The proof, or what stands in its way.
pub fn prove(func: &Function, inst: InstId, allowed: Allowed) -> Outcome<Proof> {
    if !func.is_counted(inst) {
        let why = if func[inst].op == Op::For {
            "it may end early"
        } else {
            "its number of rounds is not known when it starts"
        };
        return Err(refusal(func, inst, why));
    }
    let mut arrays = func.walk_insts(&[inst]).filter(|&inner| matches!(func[inner].op, Op::Array(_)));
    let is_fixed = |&length: &ValueId| follows_from_sizes(func, length);
    if !arrays.all(|array| func[array].args.iter().all(is_fixed)) {
        return Err(refusal(func, inst, "it holds an array whose length does not follow from the sizes"));
    }
    let carried = func.all_carried(inst);
    let find = |value: &Carried| reduction(func, value.param, value.next).ok_or_else(|| recurrence(func, inst, value));
    let reductions: Vec<Reduction> = carried.iter().map(find).collect::<Outcome<_>>()?;
    let scans = prove_scans(func, inst, &reductions, allowed)?;
    let mut accumulations = Vec::new();
    for conflict in conflicts(func, inst, func[func.body_of(inst)].params[0]) {
        if !allowed.trusted.contains(&conflict.array) {
            let found = updates::accumulations(func, inst, conflict.array, allowed.updates);
            accumulations.extend(found.ok_or_else(|| dependence(func, inst, conflict))?);
        }
    }
    Ok(Proof { reductions, scans, accumulations })
}

fn prove_scans(
    func: &Function,
    inst: InstId,
    reductions: &[Reduction],
    allowed: Allowed,
) -> Outcome<Option<(Vec<usize>, Kept)>> {
    if reductions.is_empty() {
        return Ok(None);
    }
    let (body, carried) = (func.body_of(inst), func.all_carried(inst));
    let mut seen = Slice::new(func, body);
    seen.add_effects();
    reductions.iter().for_each(|reduction| reduction.add_terms_to(&mut seen));
    let places: Vec<usize> = (0..carried.len()).filter(|&place| seen.has_value(carried[place].param)).collect();
    let Some(&first) = places.first() else { return Ok(None) };
    let mut terms = Slice::new(func, body);
    places.iter().for_each(|&place| reductions[place].add_terms_to(&mut terms));
    terms.add_guards();
    if !allowed.scans
        || carried.iter().any(|value| terms.has_value(value.param))
        || !reads_before_writes(func, body, &terms)
    {
        return Err(recurrence(func, inst, &carried[first]));
    }
    places.iter().for_each(|&place| terms.add_value(carried[place].next));
    Ok(Some((places, terms.finish())))
}

/// Whether a slice can run at the start of the region: it reads each array before anything there writes it.
fn reads_before_writes(func: &Function, body: RegionId, slice: &Slice) -> bool {
    let mut written = FastSet::default();
    let shared: FastSet<ValueId> = slice.reads_of_written().collect();
    func[body].insts.iter().all(|&inst| {
        written.extend(all_accesses(func, &[inst]).filter(|access| access.mode.writes()).map(|access| access.array));
        let mut reads = all_accesses(func, &[inst]).filter(|access| slice.has_inst(access.inst));
        !reads.any(|access| shared.contains(&access.array) && written.contains(&access.array))
    })
}

fn recurrence(func: &Function, inst: InstId, carried: &Carried) -> Diagnostic {
    let source = func.def_inst(carried.next).map_or(func[inst].origin.span, |def| func[def].origin.span);
    refusal(func, inst, "each round needs a value from the round before").label(source, "the value is computed here")
}

pub fn dependence(func: &Function, inst: InstId, conflict: Conflict) -> Diagnostic {
    let name = &func.array(conflict.array).expect("it is an array").name;
    let verb = if func[conflict.other].op == Op::Load { "read" } else { "write" };
    refusal(func, inst, &format!("one round may {verb} an element of `{name}` that another writes"))
        .label(func[conflict.write].origin.span, "one round writes here")
        .label(func[conflict.other].origin.span, format!("another may {verb} the same element here"))
}

/// Turns the loop into the fork, which keeps its id.
pub fn apply(func: &mut Function, inst: InstId, proof: Proof) {
    let (body, carried) = (func.body_of(inst), func.all_carried(inst));
    let mut starts = ValueMap::default();
    for (value, reduction) in carried.iter().zip(&proof.reductions) {
        starts.set(value.param, func.constant(reduction.neutral(func.ty(value.param))));
    }
    let mut terms: Values =
        carried.iter().zip(&proof.reductions).map(|(value, reduction)| term_of(func, reduction, value)).collect();
    let mut opening = Vec::new();
    if let Some((places, slice)) = &proof.scans {
        let (params, mut map) = (starts.get_all(&func[body].params), ValueMap::default());
        let mut b = Builder { origin: func[inst].origin.clone(), region: func.new_region(), func };
        b.origin.labels.clear();
        slice.splice(&mut b, body, &params, &mut map);
        for &place in places {
            let (value, reduction) = (carried[place], &proof.reductions[place]);
            terms[place] = map.get(terms[place]);
            let earlier = b.value(Op::Prefix(reduction.op), &[terms[place]], b.func.ty(value.param));
            starts.set(value.param, with_start(&mut b, reduction, &value, earlier));
        }
        opening = std::mem::take(&mut b.func[b.region].insts);
    }
    proof.accumulations.iter().for_each(|accumulation| accumulation.apply(func));
    let rest = std::mem::take(&mut func[body].insts);
    func.substitute(&rest, &starts);
    opening.into_iter().chain(rest).for_each(|inner| Builder::new(func, body).push(inner));
    func[body].params.truncate(1);
    func[body].yields = starts.get_all(&terms);
    let reduces = proof.reductions.iter().map(|reduction| reduction.op).collect();
    func[inst].op = Op::Fork(Fork { reduces, mapping: Mapping::Undecided });
    func.replace(inst, |b| {
        b.push(inst);
        let result = |(place, (value, reduction)): (usize, (&Carried, &Reduction))| {
            if !is_float_contest(b.func, reduction, value) {
                return value.result;
            }
            b.func[inst].args[1 + place] = b.constant(Const::identity(reduction.op, b.func.ty(value.result)));
            with_start(b, reduction, value, value.result)
        };
        carried.iter().zip(&proof.reductions).enumerate().map(result).collect()
    });
}

/// Whether the reduction is a search among floats by comparison, which keeps a NaN that it starts from.
fn is_float_contest(func: &Function, reduction: &Reduction, carried: &Carried) -> bool {
    reduction.by_test && func.ty(carried.param).is_float()
}

/// The term of one round. Of a lone contest that is the challenger.
fn term_of(func: &Function, reduction: &Reduction, carried: &Carried) -> ValueId {
    match (func.choice(carried.next), &reduction.terms[..]) {
        (Some([_, _, best]), &[challenger]) if best == carried.param && is_float_contest(func, reduction, carried) => {
            challenger
        }
        _ => carried.next,
    }
}

/// The start combined with the terms, by the source's own rule.
fn with_start(b: &mut Builder, reduction: &Reduction, carried: &Carried, terms: ValueId) -> ValueId {
    let start = carried.initial;
    if !is_float_contest(b.func, reduction, carried) {
        return b.binary(reduction.op, start, terms);
    }
    let wins = if reduction.op == Binary::Max { b.lt(start, terms) } else { b.lt(terms, start) };
    b.select(wins, terms, start)
}
