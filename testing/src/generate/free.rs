//! Statements of no set shape, which read and write a few variables at will. Most only look parallel.

use super::Generator;
use super::expr::Expr;
use super::variables::{Axis, SMALL, Ty, Variable, elements};

/// The most rounds that a nest may have.
const MAX_ROUNDS: usize = 12_000;

pub fn loops(g: &mut Generator) {
    let (axes, ty) = (g.some_axes(), g.element_type());
    let declare = |_| {
        let (ty, first) = (if g.choose.one_in(3) { g.element_type() } else { ty }, g.choose.pick(&[0, 0, 1, 9]));
        g.output(ty, &axes[first.min(axes.len())..], SMALL)
    };
    let targets: Vec<Variable> = (0..3).map(declare).collect();
    g.scoped(|g| {
        g.variables.splice(0..0, targets.iter().cloned());
        for _ in 0..g.choose.between(1, 3) {
            match g.choose.below(6) {
                4 => statement(g, &targets, &axes, 3),
                5 => {
                    let head = format!("for _ in 0..{} % 4", g.choose.pick(&g.sizes));
                    g.block(head, |g| statements(g, &targets, &axes, 2))
                }
                _ => g.nest(&axes, |g, _| statements(g, &targets, &axes, 2)),
            }
        }
        g.variables.drain(..targets.len());
    });
    targets.iter().for_each(|target| g.publish(target));
}

fn statements(g: &mut Generator, targets: &[Variable], axes: &[Axis], depth: usize) {
    (0..g.choose.between(1, 3)).for_each(|_| statement(g, targets, axes, depth))
}

fn statement(g: &mut Generator, targets: &[Variable], axes: &[Axis], depth: usize) {
    let target = g.choose.pick(targets);
    let is_reachable = |axis: &Axis| axis.length > 0 || g.indices.iter().any(|index| index.axis == *axis);
    let rounds: usize = g.indices.iter().map(|index| index.axis.length.max(1)).product();
    let (is_reachable, inner) = (target.axes.iter().all(is_reachable), depth.saturating_sub(1));
    match g.choose.below(if depth == 0 { 7 } else { 14 }) {
        0..=2 if is_reachable => {
            let (place, value) = (g.element(&target), g.term(target.ty));
            g.assign(&place, value)
        }
        3 | 4 if is_reachable => {
            let place = g.element(&target);
            let value = g.around(place.clone(), 1);
            g.assign(&place, value)
        }
        5 => {
            let ty = g.scalar_type();
            let value = g.term(ty);
            let local = g.local(&value, &[]);
            g.variables.push(local);
        }
        6 => copy(g, &target, rounds),
        7 | 8 => {
            let test = g.test(1);
            g.block(format!("if {test}"), |g| statements(g, targets, axes, inner));
            if g.choose.one_in(2) {
                g.block("else", |g| statements(g, targets, axes, inner));
            }
        }
        9 if !g.indices.is_empty() => {
            let (test, jump) = (g.test(1), g.choose.pick(&["continue", "break"]));
            g.line(format!("if {test} {{ {jump}; }}"))
        }
        10 if rounds * 4 <= MAX_ROUNDS => {
            let (counter, test) = (g.local(&Expr::whole(Ty::I32, 0), &[]), g.test(1));
            g.block("loop", |g| {
                g.line(format!("{counter} += 1;"));
                g.line(format!("if {counter} > 3 || {test} {{ break; }}"));
                statements(g, targets, axes, inner)
            })
        }
        _ => {
            let axis = g.choose.pick(&[axes, &[Axis::constant(3)]].concat());
            if depth > 0 && rounds * axis.length <= MAX_ROUNDS {
                g.each(&axis, |g, _| statements(g, targets, axes, inner))
            }
        }
    }
}

/// Assigns a whole array, or one of its rows.
fn copy(g: &mut Generator, target: &Variable, rounds: usize) {
    let fits = |other: &Variable| other.ty == target.ty && other.axes == target.axes && other.bound <= target.bound;
    let Some(other) = g.find(fits) else { return };
    if rounds * elements(&target.axes) <= 4 * MAX_ROUNDS {
        g.line(format!("{target} = {other};"));
    } else if let [first, rest @ ..] = &target.axes[..]
        && rounds * elements(rest) <= 4 * MAX_ROUNDS
    {
        let (to, from) = (g.index_in(first), g.index_in(first));
        g.line(format!("{target}[{to}] = {other}[{from}];"));
    }
}

/// Updates an image in place from its neighbours, so that at most one of its axes is parallel.
pub fn sweep(g: &mut Generator) {
    let (axes, ty) = (g.image(), g.scalar_type());
    let image = g.output(ty, &axes, SMALL);
    let is_transposed = g.choose.one_in(3);
    let order = if is_transposed { [axes[1].clone(), axes[0].clone()] } else { axes.clone() };
    g.nest(&order, |g, at| {
        let at = if is_transposed { [&at[1], &at[0]] } else { [&at[0], &at[1]] };
        let offsets = g.choose.pick(&[[-1, 0], [0, -1], [-1, 0], [-1, 1], [-1, -1], [1, 0], [0, 1], [-2, 0]]);
        let near = [0, 1].map(|axis| match offsets[axis] {
            0 => at[axis].clone(),
            by => format!("clamp({} + {by}, 0, {} - 1)", at[axis], axes[axis]),
        });
        let value = image.at(&near).plus("+", g.term(ty));
        g.assign(&image.at(&at), value)
    });
    g.publish(&image);
}

/// Loops and branches around whole-array work, which the data steers.
pub fn steered(g: &mut Generator) {
    let (axes, ty) = (g.some_axes(), g.scalar_type());
    let (array, rounds) = (g.output(ty, &axes, SMALL), g.output(Ty::I32, &[], SMALL));
    g.line(format!("{rounds} = 0;"));
    let head = if g.choose.one_in(2) { "loop".into() } else { format!("for _ in 0..clamp({}, 0, 3)", g.leaf(Ty::I32)) };
    g.block(head, |g| {
        g.variables.extend([rounds.clone(), array.clone()]);
        let changes = g.local(&Expr::whole(Ty::I32, 0), &[]);
        g.maybe_guarded(2, |g| {
            g.nest(&axes, |g, at| {
                let (value, test) = (g.around(array.at(at), 1), g.test(0));
                g.line(format!("{changes} += {test} as i32;"));
                g.assign(&array.at(at), value)
            })
        });
        g.line(format!("{rounds} += 1;"));
        g.line(format!("if {rounds} > 2 || {changes} % 3 == 1 {{ break; }}"));
    });
    g.publish(&array);
    g.publish(&rounds);
}
