//! Makes one loop of two that were tiled by hand: `for t in (0..n).step_by(k) { for i in t..min(t + k, n) { … } }`.
//!
//! Such tiles suit a processor's caches, and hide the stages and products that get tiles of their own.

use crate::analysis::dependence::conflicts;
use crate::analysis::ranges::Ranges;
use crate::ir::*;

/// How many loops deeper the one within a tile may stand.
const MAX_DEPTH: usize = 8;

/// A loop with `side` rounds in each tile, but for the last, and with `end - start` in all.
struct Tiling {
    inner: InstId,
    side: i32,
    start: i32,
    end: ValueId,
}

pub fn untile(func: &mut Function, outer: InstId) -> Option<()> {
    let is_plain = |&inst: &InstId| func.is_counted(inst) && func[inst].results.is_empty();
    let nested = |&level: &InstId| {
        let (&last, before) = func[func.body_of(level)].insts.split_last()?;
        Some(last).filter(|last| is_plain(last) && before.iter().all(|&inst| func[inst].op.is_pure()))
    };
    let mut levels = std::iter::successors(Some(outer).filter(is_plain), nested).skip(1).take(MAX_DEPTH).peekable();
    let next = *levels.peek()?;
    let Tiling { inner, side, start, end } = levels.find_map(|inner| tiling(func, outer, inner))?;
    // Its rounds move out of the loops between.
    (inner == next || conflicts(func, next, func[func.body_of(inner)].params[0]).is_empty()).then_some(())?;

    let [body, round] = [outer, inner].map(|inst| func.body_of(inst));
    func.replace(outer, |b| {
        let count = b.binary_const(Binary::Sub, end, start);
        b.for_loop(count, &[], |b, index, _| {
            let tile = b.binary_const(Binary::Div, index, side);
            let first = b.binary_const(Binary::Mul, tile, side);
            let within = b.sub(index, first);
            b.func.replace(inner, |b| b.adopt(round, &[within])[1..].into());
            b.adopt(body, &[tile])[1..].into()
        })
    });
    Some(())
}

fn tiling(func: &Function, outer: InstId, inner: InstId) -> Option<Tiling> {
    let (Op::Binary(Binary::Sub), &[stop, first]) = func.def_op(func[inner].args[0])? else { return None };
    let (Op::Binary(Binary::Min), &[a, b]) = func.def_op(stop)? else { return None };
    let (end, next) = [(a, b), (b, a)].into_iter().find(|&(end, _)| !func.is_defined_in(end, outer))?;

    let mut ranges = Ranges::at(func, inner);
    let [tile, first, next] = [func[func.body_of(outer)].params[0], first, next].map(|value| ranges.sum(func, value));
    let side = (&next - &first).as_const().filter(|side| (1..=1 << 16).contains(side))? as i32;
    let start = first.plus_scaled((-side).into(), &tile).as_const().filter(|start| (0..=1 << 16).contains(start))?;

    // A stepped range chooses between no tile and a quotient.
    let tiles = func[outer].args[0];
    let choice = func.choice(tiles).filter(|_| matches!(func.def_op(tiles), Some((Op::Select, _))));
    let reaches_end = |truth: bool| {
        let mut ranges = Ranges::at(func, outer);
        choice.iter().for_each(|choice| ranges.assume(func, choice[0], truth));
        let count = ranges.sum(func, choice.map_or(tiles, |[_, some, none]| if truth { some } else { none }));
        let spare = &(count.scaled(side.into()) + start) - &ranges.sum(func, end);
        ranges.at_least(func, end, -(1 << 30)) && ranges.solver.proves(&spare)
    };
    (reaches_end(true) && reaches_end(false)).then_some(Tiling { inner, side, start: start as i32, end })
}
