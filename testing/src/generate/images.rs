//! Statements that make whole arrays: maps, transposes and contractions.

use tine::Scalar;

use super::expr::Expr;
use super::variables::{Axis, SMALL, Ty, Variable};
use super::{Generator, list};

/// Makes an array of what `element` gives at each position but those in the margins, and publishes it.
pub fn build(
    g: &mut Generator,
    axes: &[Axis],
    margins: &[usize],
    element: impl FnOnce(&mut Generator, &[String]) -> Expr,
) -> Variable {
    let is_whole = margins.iter().all(|&margin| margin == 0);
    let array = if is_whole && !g.choose.one_in(3) {
        let value = g.scoped(|g| {
            let (at, head) = g.ranges(axes);
            let value = element(g, &at);
            value.with_text(format!("[{head} => {value}]"))
        });
        g.local(&value, axes)
    } else {
        let store = |g: &mut Generator, at: &[String]| {
            let value = element(g, at);
            let array = g.output(value.ty, axes, value.bound);
            g.maybe_guarded(8, |g| g.assign(&array.at(at), value));
            array
        };
        match is_whole {
            true if g.choose.one_in(3) => g.nest(&reversed(axes), |g, at| store(g, &reversed(at))),
            true => g.nest(axes, store),
            false => inside(g, axes, margins, store),
        }
    };
    g.publish(&array);
    array
}

fn reversed<T: Clone>(items: &[T]) -> Vec<T> {
    items.iter().rev().cloned().collect()
}

/// Loops over all but the margins, which are those of the last axes.
pub fn inside<T>(
    g: &mut Generator,
    axes: &[Axis],
    margins: &[usize],
    body: impl FnOnce(&mut Generator, &[String]) -> T,
) -> T {
    g.scoped(|g| {
        let at = g.ranges(axes).0;
        let margins = std::iter::repeat_n(&0, axes.len() - margins.len()).chain(margins);
        let ranges = at.iter().zip(axes).zip(margins).map(|((i, axis), by)| format!("{i} in {by}..{axis} - {by}"));
        g.block(format!("for {}", list(ranges)), |g| body(g, &at))
    })
}

pub fn map(g: &mut Generator) {
    let axes = g.some_axes();
    for _ in 0..g.choose.between(1, 3) {
        let ty = g.element_type();
        build(g, &axes, &[], |g, _| g.term(ty));
    }
}

pub fn transpose(g: &mut Generator) {
    let axes = g.some_axes();
    let source = g.array_over(&axes);
    let ty = working_type(g, &source);
    build(g, &reversed(&axes), &[], |g, at| g.convert(source.at(&reversed(at)), ty));
}

/// Each round stores a block of neighbouring elements, and seldom leaves one out.
pub fn interleave(g: &mut Generator) {
    let (mut axes, ty, stride) = (g.some_axes(), g.scalar_type(), g.choose.between(2, 3));
    let (coarse, axis) = (axes.clone(), g.choose.below(axes.len()));
    axes[axis] = Axis { text: format!("({stride} * {})", axes[axis]), length: stride * axes[axis].length };
    let array = g.output(ty, &axes, SMALL);
    g.nest(&coarse, |g, at| {
        for place in 0..stride {
            let (mut at, value) = (at.to_vec(), g.term(ty));
            at[axis] = format!("{stride} * {} + {}", at[axis], if g.choose.one_in(8) { 0 } else { place });
            g.maybe_guarded(8, |g| g.assign(&array.at(&at), value));
        }
    });
    g.publish(&array);
}

/// The type in which a stage computes on this array.
pub fn working_type(g: &mut Generator, source: &Variable) -> Ty {
    let is_own = source.ty.scalar != Scalar::Bool && !g.choose.one_in(3);
    if is_own { source.ty } else { Ty { lanes: source.ty.lanes, ..g.scalar_type() } }
}

/// A matrix product, or something of its structure.
pub fn contraction(g: &mut Generator) {
    product(g, false)
}

/// A plain sum of products of narrow numbers, which cooperative matrices can compute.
pub fn narrow_product(g: &mut Generator) {
    product(g, true)
}

fn product(g: &mut Generator, is_plain: bool) {
    use Scalar::*;
    let ([rows, columns], depth) = (g.image(), g.sizes[2].clone());
    let pairs = [(F16, F32), (I8, I32), (U8, I32), (U8, U32), (I8, F32)];
    let widened = (is_plain || g.choose.one_in(3)).then(|| g.choose.pick(&pairs[..5 - usize::from(is_plain)]));
    let ty = widened.map_or_else(|| g.scalar_type(), |(_, wide)| wide.into());
    let [left, right] = [&rows, &columns].map(|axis| {
        let axes = if g.choose.one_in(2) { [depth.clone(), axis.clone()] } else { [axis.clone(), depth.clone()] };
        if let Some((narrow, _)) = widened { g.input(narrow.into(), &axes) } else { g.array_over(&axes) }
    });
    let term = |g: &mut Generator| {
        let [a, b] = [&left, &right].map(|operand| {
            let own = |axis: &Axis| g.indices.iter().rfind(|index| index.axis == *axis).map(|index| index.name.clone());
            let indices: Vec<String> = operand.axes.iter().filter_map(own).collect();
            let value = g.convert(operand.at(&indices), ty);
            if !is_plain && g.choose.one_in(6) { g.around(value, 0) } else { value }
        });
        if !is_plain && g.choose.one_in(3) { a.plus("-", b) } else { a.times(b) }.summable(depth.length)
    };
    if g.choose.one_in(3) {
        let (product, mut order) = (g.output(ty, &g.image(), ty.limit()), g.sizes[..3].to_vec());
        let place = g.choose.below(3);
        order[2 - place..].rotate_right(1);
        g.nest(&order, |g, at| {
            let (term, mut at) = (term(g), at.to_vec());
            at.remove(2 - place);
            g.line(format!("{} += {term};", product.at(&at)));
        });
        return g.publish(&product);
    }
    build(g, &g.image(), &[], |g, _| {
        let total = g.scoped(|g| {
            let (head, term) = (g.ranges(std::slice::from_ref(&depth)).1, term(g));
            let name = if is_plain { "sum" } else { g.choose.pick(&["sum", "min", "max"]) };
            Expr { text: format!("{name}({head} => {term})"), bound: term.bound * depth.length as f64, ty }
        });
        if g.choose.one_in(3) { g.around(total, 0) } else { total }
    });
}
