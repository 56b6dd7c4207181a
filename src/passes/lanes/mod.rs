//! Computes on the bytes and halves of a word without taking it apart. Needs `memory::lower`, which makes the words.
//!
//! Each rewrite is built beside the scalar code, and is kept only if it leaves fewer instructions alive.

mod dots;
mod fields;
mod ledger;
mod words;

use self::ledger::{count_uses, keep_cheaper};
use self::words::Packer;
use super::tuning::is_on;
use crate::analysis::nests::launches;
use crate::analysis::ranges::Ranges;
use crate::ir::*;
use crate::target::{Optimisation, Target};

pub fn pack_lanes(func: &mut Function, target: &Target) {
    for kernel in launches(func, func.body) {
        let body = func.body_of(kernel);
        let is_narrow = |&value: &ValueId| func.ty(value).bytes() < 4;
        if !func
            .walk(body)
            .any(|inst| func[inst].op == Op::Cast && func[inst].args.iter().chain(&func[inst].results).any(is_narrow))
        {
            continue;
        }
        let [masks, widening] =
            [Optimisation::Masks, Optimisation::Widening].map(|which| is_on(func, kernel, which, target));
        // They are asked of values in any region, so they must rest on no branch's test.
        let mut ranges = Ranges::new(func);
        if masks || widening {
            let roots = outermost(func, kernel, |func, inst| {
                matches!(func[inst].op, Op::Binary(Binary::Or | Binary::And))
                    && func.ty(func[inst].results[0]) == Scalar::U32
            });
            let mut packer = Packer::new(&mut ranges, masks, widening);
            replace_where_cheaper(func, kernel, &roots, |b, root| {
                fields::reassembled(b.func, root).or_else(|| packer.repack(b, root))
            });
        }
        if widening && target.has_fast_dots {
            let roots = outermost(func, kernel, dots::is_linear);
            replace_where_cheaper(func, kernel, &roots, |b, root| dots::as_dots(b, root, &mut ranges));
        }
    }
}

/// The results of instructions of some kind that anything but another of that kind uses.
fn outermost(func: &Function, kernel: InstId, is_of_kind: impl Fn(&Function, InstId) -> bool) -> FastSet<ValueId> {
    let used = func.walk_insts(&[kernel]).filter(|&inst| !is_of_kind(func, inst)).flat_map(|inst| func.uses(inst));
    used.filter(|&value| func.def_inst(value).is_some_and(|inst| is_of_kind(func, inst))).collect()
}

/// `build` appends another way to compute a root.
fn replace_where_cheaper(
    func: &mut Function,
    kernel: InstId,
    roots: &FastSet<ValueId>,
    mut build: impl FnMut(&mut Builder, ValueId) -> Option<ValueId>,
) {
    if roots.is_empty() {
        return;
    }
    let (uses, mut alternatives) = (count_uses(func, kernel), FastMap::default());
    let (mut numbered, mut same) = (FastMap::default(), ValueMap::default());
    func.rewrite_region(func.body_of(kernel), |b, inst| {
        let root = *b.func[inst].results.first().filter(|&root| roots.contains(root))?;
        let start = b.func[b.region].insts.len();
        let other = build(b, root);
        // What the new instructions repeat must count once.
        for place in start..b.func[b.region].insts.len() {
            let new = b.func[b.region].insts[place];
            same.apply(&mut b.func[new].args);
            let Inst { op, args, results, .. } = &b.func[new];
            let key = (b.region, op.clone(), args.clone(), b.func.ty(results[0]));
            same.set(results[0], *numbered.entry(key).or_insert(results[0]));
        }
        alternatives.insert(root, same.get(other?));
        None
    });
    keep_cheaper(func, kernel, &alternatives, uses);
}
