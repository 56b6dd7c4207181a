//! Statements that make whole arrays: maps, stencils, time steps and contractions.

use tine::Scalar;

use super::expr::Expr;
use super::variables::{Axis, SMALL, Ty, Variable, elements};
use super::{Generator, list};

#[derive(Clone, Copy, PartialEq)]
enum Border {
    Clamp,
    Guard,
    Mirror,
    Wrap,
    /// The loops leave out the borders.
    Interior,
    /// The result is smaller.
    Shrink,
}

const BORDERS: [Border; 9] = {
    use Border::*;
    [Clamp, Guard, Mirror, Interior, Shrink, Clamp, Guard, Interior, Wrap]
};

/// Makes an array of what `element` gives at each position but those in the margins, and publishes it.
fn build(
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
        if is_whole { g.nest(axes, store) } else { inside(g, axes, margins, store) }
    };
    g.publish(&array);
    array
}

/// Loops over all but the margins, which are those of the last axes.
fn inside<T>(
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

/// The neighbourhood of a position in the last one or two axes of an array.
struct Window<'a> {
    source: &'a Variable,
    at: &'a [String],
    border: Border,
    radii: &'a [usize],
    ty: Ty,
}

impl Window<'_> {
    fn tap(&self, g: &mut Generator, offsets: &[String]) -> Expr {
        let first = self.at.len() - self.radii.len();
        let (mut indices, mut guards) = (self.at.to_vec(), Vec::new());
        for (place, (offset, radius)) in (first..).zip(offsets.iter().zip(self.radii)) {
            let (i, axis) = (format!("{} + {offset}", self.at[place]), &self.source.axes[place]);
            indices[place] = match self.border {
                Border::Shrink => format!("{i} + {radius}"),
                _ if offset == "0" => continue,
                Border::Clamp => format!("clamp({i}, 0, {axis} - 1)"),
                Border::Mirror => format!("mirror({i}, {axis})"),
                Border::Wrap => format!("({i} + 4 * {axis}) % {axis}"),
                Border::Guard | Border::Interior => i.clone(),
            };
            guards.push(format!("{i} >= 0 && {i} < {axis}"));
        }
        let value = g.convert(self.source.at(&indices), self.ty);
        if self.border != Border::Guard || guards.is_empty() {
            return value;
        }
        let other = g.literal(self.ty);
        Expr::either(&value, &other, format!("(if {} {{ {value} }} else {{ {other} }})", guards.join(" && ")))
    }

    /// Combines a few taps that are spelled out.
    fn spelled(&self, g: &mut Generator) -> Expr {
        let tap = |g: &mut Generator| {
            let offset = |&radius: &usize| (g.choose.below(2 * radius + 1) as i32 - radius as i32).to_string();
            let offsets: Vec<String> = self.radii.iter().map(offset).collect();
            self.tap(g, &offsets)
        };
        (0..g.choose.between(1, 4)).fold(tap(g), |all, _| {
            let next = tap(g);
            match g.choose.below(4) {
                0 => all.plus("+", next),
                1 => all.plus("-", next),
                2 => all.plus("+", next.times(g.literal(self.ty))),
                _ => Expr::either(&all, &next, format!("max({all}, {next})")),
            }
        })
    }

    /// Combines all of the window in a loop, perhaps with a table of weights.
    fn looped(&self, g: &mut Generator, weights: Option<&Variable>) -> Expr {
        let offsets: Vec<String> = self.radii.iter().map(|_| g.name("d")).collect();
        let pairs = || offsets.iter().zip(self.radii);
        let (ranges, count) = (
            list(pairs().map(|(offset, radius)| format!("{offset} in -{radius}..={radius}"))),
            self.radii.iter().map(|radius| 2 * radius + 1).product(),
        );
        let mut term = self.tap(g, &offsets);
        if let Some(weights) = weights {
            let places: Vec<String> = pairs().map(|(offset, radius)| format!("{offset} + {radius}")).collect();
            term = term.times(g.convert(weights.at(&places), self.ty));
        }
        let name = if weights.is_some() { "sum" } else { g.choose.pick(&["sum", "sum", "max", "min"]) };
        let term = term.summable(count);
        Expr { text: format!("{name}(for {ranges} => {term})"), bound: term.bound * count as f64, ..term }
    }
}

fn source_image(g: &mut Generator) -> Variable {
    let old = if g.choose.one_in(5) { None } else { g.find(|variable| variable.axes.len() >= 2) };
    old.unwrap_or_else(|| {
        let axes = match g.choose.below(8) {
            5 => vec![g.sizes[3].clone()],
            6 => [&[Axis::constant(2)], &g.image()[..]].concat(),
            7 if elements(&g.sizes[..3]) < 8192 => [&g.sizes[2..3], &g.image()].concat(),
            _ => g.image().into(),
        };
        g.array_over(&axes)
    })
}

fn radii(g: &mut Generator, source: &Variable) -> Vec<usize> {
    source.axes.iter().take(2).map(|_| g.choose.pick(&[1, 1, 0, 1, 2, 1, 0, 3])).collect()
}

/// The type in which a stage computes on this array.
fn working_type(g: &mut Generator, source: &Variable) -> Ty {
    let is_own = source.ty.scalar != Scalar::Bool && !g.choose.one_in(3);
    if is_own { source.ty } else { Ty { lanes: source.ty.lanes, ..g.scalar_type() } }
}

fn stage(g: &mut Generator, source: &Variable, radii: &[usize], ty: Ty, weights: Option<&Variable>) -> Variable {
    let (border, mut axes) = (g.choose.pick(&BORDERS), source.axes.clone());
    for (axis, radius) in axes.iter_mut().rev().zip(radii.iter().rev()).filter(|_| border == Border::Shrink) {
        *axis = axis.shrunk(2 * radius);
    }
    g.note_read(source);
    build(g, &axes, if border == Border::Interior { radii } else { &[] }, |g, at| {
        let window = Window { source, at, border, radii, ty };
        let is_small = radii.iter().sum::<usize>() * ty.lanes < 8;
        let is_looped = weights.is_some() || is_small && g.choose.one_in(3);
        let value = if is_looped { window.looped(g, weights) } else { window.spelled(g) };
        let value = if g.choose.one_in(3) { g.around(value, 1) } else { value };
        if g.choose.one_in(4) { g.convert(value, source.ty) } else { value }
    })
}

pub fn stencils(g: &mut Generator) {
    let mut made = vec![source_image(g)];
    for _ in 0..g.choose.between(1, 4) {
        let source = g.choose.pick_recent(&made);
        let (radii, ty) = (radii(g, &source), working_type(g, &source));
        made.push(stage(g, &source, &radii, ty, None));
    }
}

/// A filter with constant weights, which are mostly a column times a row.
pub fn integer_filter(g: &mut Generator) {
    let axes = g.image();
    let (source, radii) = (g.array_over(&axes), [0; 2].map(|_| g.choose.pick(&[1, 2, 2])));
    let [column, row] =
        radii.map(|radius| (0..=2 * radius).map(|_| g.choose.pick(&[1, 2, -1, 3, 4, 0])).collect::<Vec<i32>>());
    let flaw = i32::from(g.choose.one_in(6));
    let weight = |y: usize, x: usize| column[y] * row[x] + flaw * i32::from(y + x == 0);
    let rows = (0..column.len()).map(|y| format!("[{}]", list((0..row.len()).map(|x| weight(y, x)))));
    let weights = g.local(&Expr::new(Ty::I32, format!("[{}]", list(rows))), &[]);
    let ty = Ty { lanes: if source.ty.lanes > 3 { 1 } else { source.ty.lanes }, ..g.integer_type() };
    stage(g, &source, &radii, ty, Some(&weights));
}

pub fn time_steps(g: &mut Generator) {
    let source = source_image(g);
    let (ty, radii, axes) = (working_type(g, &source), radii(g, &source), source.axes.clone());
    let first = build(g, &axes, &[], |g, at| g.convert(source.at(at), ty).within(SMALL));
    let (old, new) = (Variable { bound: SMALL, ..first.clone() }, g.output(ty, &axes, SMALL));
    g.variables.pop();
    g.results.pop();
    let steps = match g.choose.below(3) {
        0 => g.choose.between(1, 9).to_string(),
        _ => format!("{} % {}", g.choose.pick(&g.sizes), g.choose.pick(&[5, 11])),
    };
    let border = g.choose.pick(&[Border::Clamp, Border::Interior, Border::Guard, Border::Mirror]);
    g.block(format!("for _ in 0..{steps}"), |g| {
        let step = |g: &mut Generator, at: &[String]| {
            let value = Window { source: &old, at, border, radii: &radii, ty }.spelled(g);
            if g.choose.one_in(4) { g.around(value, 0) } else { value }.within(SMALL)
        };
        if border != Border::Interior && g.choose.one_in(3) {
            let (at, head) = g.ranges(&axes);
            let value = step(g, &at);
            return g.line(format!("{old} = [{head} => {value}];"));
        }
        inside(g, &axes, if border == Border::Interior { &radii } else { &[] }, |g, at| {
            let value = step(g, at);
            g.assign(&new.at(at), value);
        });
        let is_swapped = !g.choose.one_in(3);
        g.line(if is_swapped { format!("({old}, {new}) = ({new}, {old});") } else { format!("{old} = {new};") });
    });
    if g.choose.one_in(6) {
        g.publish(&new);
    }
    g.publish(&old);
}

/// Halves an array, and perhaps doubles it again; or transposes it.
pub fn resample(g: &mut Generator) {
    let source = source_image(g);
    let ty = working_type(g, &source);
    if g.choose.one_in(3) {
        let axes: Vec<Axis> = source.axes.iter().rev().cloned().collect();
        build(g, &axes, &[], |g, at| g.convert(source.at(&at.iter().rev().collect::<Vec<_>>()), ty));
        return;
    }
    let halved: Vec<Axis> = source.axes.iter().map(Axis::halved).collect();
    let small = build(g, &halved, &[], |g, at| {
        let [even, odd] = [0, 1].map(|by| {
            let indices = at.iter().zip(&source.axes).map(|(i, axis)| format!("min(2 * {i} + {by}, {axis} - 1)"));
            g.convert(source.at(&indices.collect::<Vec<_>>()), ty)
        });
        even.plus("+", odd)
    });
    if g.choose.one_in(2) {
        g.note_read(&small);
        build(g, &source.axes, &[], |g, at| {
            g.around(small.at(&at.iter().map(|i| format!("{i} / 2")).collect::<Vec<_>>()), 0)
        });
    }
}

/// A cheap stage that is read both before and after a reduction of the whole image.
pub fn two_levels(g: &mut Generator) {
    let (axes, ty) = (g.image(), g.scalar_type());
    let source = g.input(Scalar::U8.into(), &axes);
    let cheap = stage(g, &source, &[1, 1], ty, None);
    let cheap = Variable { ty: cheap.ty.lane(), ..cheap };
    let greatest = g.scoped(|g| {
        let (at, head) = g.ranges(&cheap.axes);
        let term = g.convert(cheap.at(&at), ty);
        term.with_text(format!("max({head} => {term})"))
    });
    let greatest = g.local(&greatest, &[]);
    g.publish(&greatest);
    g.note_read(&cheap);
    build(g, &cheap.axes, &[], |g, at| g.convert(cheap.at(at), ty).plus("-", greatest.value()));
}

/// A matrix product, or something of its structure.
pub fn contraction(g: &mut Generator) {
    let ([rows, columns], depth, ty) = (g.image(), g.sizes[2].clone(), g.scalar_type());
    let [left, right] = [&rows, &columns].map(|axis| {
        let axes = if g.choose.one_in(2) { [depth.clone(), axis.clone()] } else { [axis.clone(), depth.clone()] };
        g.array_over(&axes)
    });
    let term = |g: &mut Generator| {
        let [a, b] = [&left, &right].map(|operand| {
            let own = |axis: &Axis| g.indices.iter().rfind(|index| index.axis == *axis).map(|index| index.name.clone());
            let indices: Vec<String> = operand.axes.iter().filter_map(own).collect();
            let value = g.convert(operand.at(&indices), ty);
            if g.choose.one_in(8) { g.around(value, 0) } else { value }
        });
        if g.choose.one_in(4) { a.plus("-", b) } else { a.times(b) }.summable(depth.length)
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
            let name = g.choose.pick(&["sum", "sum", "sum", "min", "max"]);
            Expr { text: format!("{name}({head} => {term})"), bound: term.bound * depth.length as f64, ty }
        });
        if g.choose.one_in(3) { g.around(total, 0) } else { total }
    });
}
