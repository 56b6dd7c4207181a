//! Statements whose elements come of a neighbourhood: chains of stencils, pyramids and time steps.

use tine::Scalar;

use super::expr::Expr;
use super::images::{build, inside, working_type};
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

const BORDERS: [Border; 10] = {
    use Border::*;
    [Clamp, Guard, Mirror, Interior, Shrink, Clamp, Guard, Interior, Wrap, Wrap]
};

const MOST_STEPS: usize = 10;

/// The size of a stage's result against that of its source.
#[derive(Clone, Copy, PartialEq)]
enum Scale {
    Same,
    Half,
    Double,
}

/// How a stage reads its source.
struct Filter<'a> {
    /// Along the last axes.
    radii: Vec<usize>,
    border: Border,
    scale: Scale,
    weights: Option<&'a Variable>,
}

impl Filter<'_> {
    fn with_radii(g: &mut Generator, radii: &[usize]) -> Self {
        Filter { radii: radii.into(), border: g.choose.pick(&BORDERS), scale: Scale::Same, weights: None }
    }

    /// A small one, which may reach along all the axes.
    fn near(g: &mut Generator, source: &Variable) -> Self {
        let reached = source.axes.iter().filter(|axis| !axis.is_constant()).count().max(1);
        let reached = if g.choose.one_in(4) { reached.min(2) } else { reached };
        let radii: Vec<usize> = (0..reached).map(|_| g.choose.pick(&[1, 1, 0, 1, 2, 1, 1, 3])).collect();
        Filter::with_radii(g, &radii)
    }
}

/// The neighbourhood of a position in the last axes of an array.
struct Window<'a> {
    source: &'a Variable,
    at: &'a [String],
    border: Border,
    radii: &'a [usize],
    /// What follows each offset, to spread the taps.
    gap: &'a str,
    ty: Ty,
}

impl Window<'_> {
    fn tap(&self, g: &mut Generator, offsets: &[String]) -> Expr {
        let first = self.at.len() - self.radii.len();
        let (mut indices, mut guards) = (self.at.to_vec(), Vec::new());
        for (place, (offset, radius)) in (first..).zip(offsets.iter().zip(self.radii)) {
            let (i, axis) = (format!("{} + {offset}{}", self.at[place], self.gap), &self.source.axes[place]);
            indices[place] = match self.border {
                Border::Shrink => format!("{i} + {radius}"),
                _ if offset == "0" => continue,
                Border::Clamp => format!("clamp({i}, 0, {axis} - 1)"),
                Border::Mirror => format!("mirror({i}, {axis})"),
                Border::Wrap => format!("({i} + {radius} * {axis}) % {axis}"),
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
        let is_star = g.choose.one_in(4);
        let tap = |g: &mut Generator| {
            // A star has each tap on one axis.
            let only = is_star.then(|| g.choose.below(self.radii.len()));
            let offset = |(axis, &radius): (usize, &usize)| {
                let radius = if only.is_none_or(|only| only == axis) { radius } else { 0 };
                (g.choose.below(2 * radius + 1) as i32 - radius as i32).to_string()
            };
            let offsets: Vec<String> = self.radii.iter().enumerate().map(offset).collect();
            self.tap(g, &offsets)
        };
        (0..g.choose.between(1, 2 + self.radii.len())).fold(tap(g), |all, _| {
            let next = tap(g);
            match g.choose.below(4) {
                0 => all.plus("+", next),
                1 => all.plus("-", next),
                2 => all.plus("+", next.times(g.literal(self.ty))),
                _ => Expr::either(&all, &next, format!("max({all}, {next})")),
            }
        })
    }

    /// Combines all of the window in a loop, perhaps with a table of weights, or a radius that a size gives.
    fn looped(&self, g: &mut Generator, weights: Option<&Variable>) -> Expr {
        let offsets: Vec<String> = self.radii.iter().map(|_| g.name("d")).collect();
        let is_free = weights.is_none() && self.border != Border::Interior && g.choose.one_in(4);
        let reach = |radius: &usize| if is_free { format!("(k % {})", radius + 1) } else { radius.to_string() };
        let pairs = || offsets.iter().zip(self.radii);
        let (ranges, count) = (
            list(pairs().map(|(offset, radius)| format!("{offset} in -{0}..={0}", reach(radius)))),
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

/// An array to filter: an image, a line, a pair of images or a volume.
fn source(g: &mut Generator) -> Variable {
    let axes = match g.choose.below(13) {
        0..=2 => match g.find(|variable| !variable.axes.is_empty()) {
            Some(old) => return old,
            None => g.image().into(),
        },
        3 | 4 => vec![g.sizes[3].clone()],
        5 | 6 => [&[Axis::constant(g.choose.between(2, 3))], &g.image()[..]].concat(),
        7..=9 if elements(&g.sizes[..3]) < 4096 => [&g.sizes[2..3], &g.image()].concat(),
        _ => g.image().into(),
    };
    g.array_over(&axes)
}

fn stage(g: &mut Generator, source: &Variable, filter: &Filter, ty: Ty) -> Variable {
    let (&Filter { ref radii, border, scale, weights }, mut axes) = (filter, source.axes.clone());
    let first = axes.len() - radii.len();
    for (axis, radius) in axes[first..].iter_mut().zip(radii) {
        let read = if border == Border::Shrink { axis.shrunk(2 * radius) } else { axis.clone() };
        *axis = match scale {
            Scale::Same => read,
            Scale::Half => read.halved(),
            Scale::Double => g.finer(&read),
        };
    }
    let margin = |radius: &usize| if scale == Scale::Double { 2 * radius } else { *radius };
    let margins: Vec<usize> = radii.iter().filter(|_| border == Border::Interior).map(margin).collect();
    g.note_read(source);
    build(g, &axes, &margins, |g, at| {
        let mut at = at.to_vec();
        at[first..].iter_mut().for_each(|i| match scale {
            Scale::Same => {}
            Scale::Half => *i = format!("2 * {i}"),
            Scale::Double => *i = format!("{i} / 2"),
        });
        let plane = (first > 0 && axes[0].is_constant() && g.choose.one_in(3)).then(|| g.name("p"));
        at[0] = plane.clone().unwrap_or(at[0].clone());
        let window = Window { source, at: &at, border, radii, gap: "", ty };
        let is_small = radii.iter().map(|radius| 2 * radius + 1).product::<usize>() * ty.lanes < 30;
        let is_looped = weights.is_some() || is_small && g.choose.one_in(3);
        let mut value = if is_looped { window.looped(g, weights) } else { window.spelled(g) };
        if let Some(plane) = plane {
            let term = value.summable(axes[0].length);
            let text = format!("sum(for {plane} in 0..{} => {term})", axes[0]);
            value = Expr { text, bound: term.bound * axes[0].length as f64, ty };
        }
        let value = if g.choose.one_in(3) { g.around(value, 1) } else { value };
        if g.choose.one_in(4) { g.convert(value, source.ty) } else { value }
    })
}

/// So many stages, each of which mostly reads the one before.
fn chain(
    g: &mut Generator,
    first: Variable,
    count: usize,
    filter: impl Fn(&mut Generator, &Variable, usize) -> Filter<'static>,
) {
    let mut made = vec![first];
    for place in 0..count {
        let source = if g.choose.one_in(4) { g.choose.pick(&made) } else { made[place].clone() };
        let (filter, ty) = (filter(g, &source, place), working_type(g, &source));
        made.push(stage(g, &source, &filter, ty));
    }
}

pub fn stencils(g: &mut Generator) {
    let (first, count) = (source(g), g.choose.between(1, 4));
    chain(g, first, count, |g, source, _| Filter::near(g, source))
}

/// Stages that halve or double the size, among others.
pub fn pyramid(g: &mut Generator) {
    use Scale::*;
    let first = source(g);
    let orders: [&[Scale]; 6] =
        [&[Half], &[Same, Half, Same], &[Half, Double], &[Same, Half, Double, Same], &[Double, Same], &[Half, Half]];
    let scales = g.choose.pick(&orders);
    chain(g, first, scales.len(), |g, source, place| {
        let is_too_large = scales[place] == Double && elements(&source.axes) << source.axes.len() > 6000;
        Filter { scale: if is_too_large { Same } else { scales[place] }, ..Filter::near(g, source) }
    })
}

/// Stages that reach far, down the columns and along the rows in turn.
pub fn separable(g: &mut Generator) {
    let (axes, count, turn) = (g.image(), g.choose.between(2, 4), g.choose.below(2));
    let first = g.array_over(&axes);
    chain(g, first, count, |g, _, place| {
        use Border::*;
        let (mut radii, axis) = ([0; 2], (place + turn) % 2);
        radii[axis] = g.choose.pick(&[2, 1, 4, 7, 12, 20]);
        let border = g.choose.pick(&[Clamp, Guard, Clamp, [Clamp, Mirror][axis], Guard, Clamp, Mirror, Wrap]);
        Filter { border, ..Filter::with_radii(g, &radii) }
    })
}

/// A filter with constant weights, which are mostly a column times a row.
pub fn integer_filter(g: &mut Generator) {
    let axes = g.image();
    let narrow = g.choose.pick(&[Scalar::U8, Scalar::I16, Scalar::I32]);
    let source = if g.choose.one_in(4) { g.array_over(&axes) } else { g.input(narrow.into(), &axes) };
    let radii = [0; 2].map(|_| g.choose.pick(&[1, 2, 1]));
    let [column, row] =
        radii.map(|radius| (0..=2 * radius).map(|_| g.choose.pick(&[1, 2, -1, 3, 4, 1, 2, 0])).collect::<Vec<i32>>());
    let flaw = i32::from(g.choose.one_in(6));
    let weight = |y: usize, x: usize| column[y] * row[x] + flaw * i32::from(y + x == 0);
    let rows = (0..column.len()).map(|y| format!("[{}]", list((0..row.len()).map(|x| weight(y, x)))));
    let weights = g.local(&Expr::new(Ty::I32, format!("[{}]", list(rows))), &[]);
    let ty = Ty { lanes: if source.ty.lanes > 3 { 1 } else { source.ty.lanes }, ..g.integer_type() };
    let mut filter = Filter { weights: Some(&weights), ..Filter::with_radii(g, &radii) };
    if !g.choose.one_in(4) {
        filter.border = Border::Clamp;
    }
    stage(g, &source, &filter, ty);
}

/// A loop of stencil steps, each of which may also be added into a total.
pub fn time_steps(g: &mut Generator) {
    let source = source(g);
    let (ty, radii, axes) = (working_type(g, &source), Filter::near(g, &source).radii, source.axes.clone());
    let first = build(g, &axes, &[], |g, at| g.convert(source.at(at), ty).within(SMALL));
    let (old, new) = (Variable { bound: SMALL, ..first.clone() }, g.output(ty, &axes, SMALL));
    g.variables.pop();
    g.results.pop();
    let total = g.choose.one_in(3).then(|| {
        let axes = if g.choose.one_in(3) { &[] } else { &axes[..] };
        g.output(ty, axes, ty.limit())
    });
    let steps = match g.choose.below(3) {
        0 => g.choose.between(1, 9).to_string(),
        _ => format!("{} % {}", g.choose.pick(&g.sizes), g.choose.pick(&[5, MOST_STEPS + 1])),
    };
    let border = Some(g.choose.pick(&BORDERS)).filter(|&border| border != Border::Shrink).unwrap_or(Border::Interior);
    let margins = if border == Border::Interior { &radii[..] } else { &[] };
    if g.choose.one_in(3) {
        g.line(format!("{new} = {old};"));
    }
    let round = g.name("t");
    let is_spread = margins.is_empty() && border != Border::Wrap && g.choose.one_in(4);
    let gap = if is_spread { format!(" * (1 << {round})") } else { String::new() };
    let outer = if g.choose.one_in(2) { format!("_ in 0..min({}, 1), ", g.sizes[0]) } else { String::new() };
    g.block(format!("for {outer}{round} in 0..{steps}"), |g| {
        let step = |g: &mut Generator, at: &[String]| {
            let value = Window { source: &old, at, border, radii: &radii, gap: &gap, ty }.spelled(g);
            if g.choose.one_in(4) { g.around(value, 0) } else { value }.within(SMALL)
        };
        let new = if margins.is_empty() && g.choose.one_in(3) {
            let value = g.scoped(|g| {
                let (at, head) = g.ranges(&axes);
                let value = step(g, &at);
                value.with_text(format!("[{head} => {value}]"))
            });
            g.local(&value, &axes)
        } else {
            inside(g, &axes, margins, |g, at| {
                let value = step(g, at);
                g.assign(&new.at(at), value);
            });
            new.clone()
        };
        if let Some(total) = &total {
            inside(g, &axes, &[], |g, at| {
                let count = MOST_STEPS * elements(&axes[total.axes.len()..]);
                let term = if g.choose.one_in(2) { old.at(at).plus("-", new.at(at)) } else { new.at(at) };
                g.line(format!("{} += {};", total.at(&at[..total.axes.len()]), term.summable(count)));
            });
        }
        match g.choose.below(5) {
            0 | 1 => g.line(format!("({old}, {new}) = ({new}, {old});")),
            2 => inside(g, &axes, margins, |g, at| g.assign(&old.at(at), new.at(at))),
            _ => g.line(format!("{old} = {new};")),
        }
    });
    if g.choose.one_in(6) {
        g.publish(&new);
    }
    total.iter().chain([&old]).for_each(|array| g.publish(array));
}

/// Two fields that update each other or themselves in place, on staggered domains, perhaps a colour at a time.
pub fn in_place(g: &mut Generator) {
    let (source, ty) = (source(g), g.scalar_type());
    let (axes, change) = (source.axes.clone(), g.choose.one_in(3).then(|| g.output(ty, &[], ty.limit())));
    let fields = [0; 2].map(|_| g.output(ty, &axes, SMALL));
    inside(g, &axes, &[], |g, at| {
        let value = g.convert(source.at(at), ty);
        g.assign(&fields[0].at(at), value)
    });
    let sweeps = |g: &mut Generator| {
        for turn in 1..=g.choose.between(1, 3) {
            let is_coloured = g.choose.one_in(3);
            let read = if is_coloured || g.choose.one_in(12) { turn } else { turn + 1 };
            sweep(g, &fields[turn % 2], &fields[read % 2], is_coloured, change.as_ref());
        }
    };
    match g.choose.pick(&[None, Some("3"), Some("l % 7")]) {
        Some(steps) => g.block(format!("for _ in 0..{steps}"), sweeps),
        None => g.scoped(sweeps),
    }
    fields.iter().chain(&change).for_each(|variable| g.publish(variable));
}

fn sweep(g: &mut Generator, to: &Variable, from: &Variable, is_coloured: bool, change: Option<&Variable>) {
    g.scoped(|g| {
        let (at, colour) = (g.ranges(&to.axes).0, g.choose.below(2));
        let margins: Vec<[usize; 2]> =
            at.iter().map(|_| g.choose.pick(&[[1, 1], [1, 0], [0, 1], [1, 1], [0, 0]])).collect();
        let range = |place: usize| format!("{}..{} - {}", margins[place][0], to.axes[place], margins[place][1]);
        let (mut ranges, last): (Vec<String>, _) = ((0..at.len()).map(range).collect(), at.len() - 1);
        let is_stepped = is_coloured && g.choose.one_in(2);
        if is_stepped {
            ranges[last] = format!(
                "(({}) % 2 + {}).step_by(2)",
                [&at[..last], &[colour.to_string()]].concat().join(" + "),
                ranges[last]
            );
        }
        let tap = |g: &mut Generator| {
            let mut indices = at.clone();
            for _ in 0..1 + usize::from(g.choose.one_in(6)) {
                let (place, side) = (g.choose.below(at.len()), g.choose.below(2));
                indices[place] = format!("{} {} {}", at[place], ["-", "+"][side], margins[place][side]);
            }
            from.at(&indices)
        };
        let head = format!("for {}", list(at.iter().zip(&ranges).map(|(i, range)| format!("{i} in {range}"))));
        g.block(head, |g| {
            if is_coloured && !is_stepped {
                g.line(format!("if ({}) % 2 != {colour} {{ continue; }}", at.join(" + ")));
            }
            let (own, flow) = (to.at(&at), tap(g).plus("-", tap(g)));
            let value = if g.choose.one_in(3) { flow.clone() } else { own.clone().plus("+", flow.clone()) };
            if g.choose.one_in(3) {
                let (value, other) = (value.within(SMALL), tap(g));
                g.line(format!(
                    "if {flow} > {own} {{ {own} = {value}; }} else if {flow} < {other} {{ {own} = {other}; }}"
                ));
            } else {
                g.assign(&own, value);
            }
            change.iter().for_each(|change| g.line(format!("{change} = max({change}, {own});")));
        })
    })
}

/// A cheap stage that is read both before and after a reduction of the whole image.
pub fn two_levels(g: &mut Generator) {
    let (axes, ty) = (g.image(), g.scalar_type());
    let source = g.input(Scalar::U8.into(), &axes);
    let filter = Filter::with_radii(g, &[1, 1]);
    let cheap = stage(g, &source, &filter, ty);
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
