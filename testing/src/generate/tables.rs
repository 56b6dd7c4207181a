//! Statements whose rounds share the elements of a table: recurrences, sums into neighbours, patches, and products.

use super::expr::Expr;
use super::images::{build, inside};
use super::lines::accumulate;
use super::variables::{Axis, SMALL, Ty, Variable, elements};
use super::{Generator, list};

/// A table of small numbers, which is published by the caller.
fn table(g: &mut Generator, axes: &[Axis]) -> Variable {
    let (source, ty) = (g.array_over(axes), g.scalar_type());
    let table = build(g, axes, &[], |g, at| g.convert(source.at(at), ty).within(SMALL));
    g.variables.pop();
    g.results.pop();
    Variable { bound: SMALL, ..table }
}

/// Recurrences along both axes of one table, one after the other.
pub fn recurrences(g: &mut Generator) {
    let table = table(g, &g.image());
    for shape in [wavefront, summed_area, elimination] {
        if !g.choose.one_in(5) {
            g.scoped(|g| shape(g, &table));
        }
    }
    g.publish(&table);
}

fn wavefront(g: &mut Generator, table: &Variable) {
    let (at, margin) = (g.ranges(&table.axes).0, g.choose.pick(&[1, 1, 2]));
    let range = |(i, axis): (&String, &Axis)| {
        format!("{i} in ({margin}..{axis} - {margin}){}", if g.choose.one_in(4) { ".rev()" } else { "" })
    };
    let head = format!("for {}", list(at.iter().zip(&table.axes).map(range)));
    g.block(head, |g| {
        let anywhere = [0; 2].map(|_| g.choose.below(2 * margin + 1) as i32 - margin as i32);
        let taps =
            [[0, -1], [-1, 0], anywhere].map(|by| table.at(&[0, 1].map(|axis| format!("{} + {}", at[axis], by[axis]))));
        let [left, above, other] = taps;
        g.assign(&table.at(&at), left.plus("-", above).plus("+", other));
    })
}

fn summed_area(g: &mut Generator, table: &Variable) {
    let (source, at) = (g.input(table.ty, &table.axes), g.ranges(&table.axes).0);
    g.block(format!("for {} in 0..{}", at[0], table.axes[0]), |g| {
        let start = g.literal(table.ty);
        let running = Variable { bound: SMALL, ..g.local(&start, &[]) }.value();
        g.block(format!("for {} in 0..{}", at[1], table.axes[1]), |g| {
            let term = if g.choose.one_in(8) { table.at(&at) } else { source.at(&at) };
            g.assign(&running, running.clone().plus("+", term));
            let column = if g.choose.one_in(8) { format!("{} / 2", at[1]) } else { at[1].clone() };
            let above = table.at(&[format!("max({} - 1, 0)", at[0]), column]);
            g.assign(&table.at(&at), running.clone().plus("+", above));
        })
    })
}

/// Each element changes with those in the row and the column of a pivot, which are among them.
fn elimination(g: &mut Generator, table: &Variable) {
    let pivots = table.axes.iter().map(|axis| format!("0..min({axis}, 2)"));
    let names: Vec<String> = pivots.clone().map(|_| g.name("p")).collect();
    g.block(format!("for {}", list(names.iter().zip(pivots).map(|(name, range)| format!("{name} in {range}")))), |g| {
        let margins = [usize::from(g.choose.one_in(8)), 0];
        inside(g, &table.axes, &margins, |g, at| {
            let through = table.at(&[&at[0], &names[1]]).plus("-", table.at(&[&names[0], &at[1]]));
            g.assign(&table.at(at), table.at(at).plus("+", through));
        })
    })
}

/// Each element of an array is combined into some neighbours, or into the block that it lies in.
pub fn spread(g: &mut Generator) {
    let axes = g.some_axes();
    let (source, ty) = (g.array_over(&axes), g.scalar_type());
    let ty = Ty { lanes: if g.choose.one_in(6) { 2 } else { 1 }, ..ty };
    let is_free = g.choose.one_in(3);
    let (offset, window) = (g.name("d"), if is_free { g.sizes[2].clone() } else { Axis::constant(3) });
    let rule = |axis: &Axis| {
        let grown = Axis { text: format!("({axis} + {window})"), length: axis.length + window.length };
        let doubled = Axis { text: format!("(2 * {axis} + 2)"), length: 2 * axis.length + 2 };
        match g.choose.below(7) {
            0 => (grown, format!("@ + {offset}")),
            1 => (grown, format!("@ + {window} - {offset}")),
            2 => (axis.halved(), "@ / 2".into()),
            3 => (axis.halved().grown(1), "(@ + #) / 2".into()),
            4 => (axis.grown(2), "@ + #".into()),
            5 => (axis.grown(2), format!("{axis} - 1 - @ + #")),
            _ => (doubled, "2 * @ + #".into()),
        }
    };
    let (targets, rules): (Vec<Axis>, Vec<String>) = axes.iter().map(rule).unzip();
    let count = 2 * (window.length + 1) * 9usize.pow(axes.len() as u32).min(elements(&axes));
    let (target, has_window) = (g.output(ty, &targets, ty.limit()), rules.iter().any(|rule| rule.contains(&offset)));
    inside(g, &axes, &[], |g, at| {
        let head = if has_window { format!("for {offset} in 0..{window}") } else { String::new() };
        g.block(head, |g| {
            for shift in ["0", g.choose.pick(&["2", "1"])] {
                let indices: Vec<String> =
                    rules.iter().zip(at).map(|(rule, i)| rule.replace('@', i).replace('#', shift)).collect();
                if g.choose.one_in(8) {
                    let statement = accumulate(g, &target.at(&indices), count);
                    return g.line(statement);
                }
                let (term, sign) = (g.convert(source.at(at), ty).summable(count), g.choose.pick(&["+", "-"]));
                g.maybe_guarded(8, |g| g.line(format!("{} {sign}= {term};", target.at(&indices))));
                if !rules.iter().any(|rule| rule.contains('#')) {
                    break;
                }
            }
        })
    });
    g.publish(&target);
}

/// Steps of a stencil, before or after each of which a border or a point is overwritten.
pub fn patched(g: &mut Generator) {
    let axes = if g.choose.one_in(4) { vec![g.sizes[3].clone()] } else { g.image().into() };
    let (table, steps) = (table(g, &axes), g.choose.pick(&["1", "l % 6", "k % 10"]));
    let difference = |at: &[String]| {
        let shifted = |by: &str| {
            at.iter().zip(&axes).map(|(i, axis)| format!("clamp({i} {by}, 0, {axis} - 1)")).collect::<Vec<_>>()
        };
        table.at(&shifted("+ 1")).plus("-", table.at(&shifted("- 1"))).within(SMALL)
    };
    g.block(format!("for _ in 0..{steps}"), |g| {
        if g.choose.one_in(3) {
            let new = g.local(&Expr { text: table.name.clone(), ty: table.ty, bound: SMALL }, &axes);
            (0..g.choose.between(1, 2)).for_each(|_| patch(g, &new));
            let margins = vec![g.choose.between(1, 2); axes.len()];
            inside(g, &axes, &margins, |g, at| g.assign(&new.at(at), difference(at)));
            return g.line(format!("{table} = {new};"));
        }
        let step = g.scoped(|g| {
            let (at, head) = g.ranges(&axes);
            let value = difference(&at);
            value.with_text(format!("[{head} => {value}]"))
        });
        let is_direct = g.choose.one_in(2);
        let new = if is_direct {
            g.line(format!("{table} = {step};"));
            table.clone()
        } else {
            Variable { bound: SMALL, ..g.local(&step, &axes) }
        };
        (0..g.choose.between(1, 3)).for_each(|_| patch(g, &new));
        if !is_direct {
            g.line(format!("{table} = {new};"));
        }
    });
    g.publish(&table);
}

fn patch(g: &mut Generator, table: &Variable) {
    let line =
        |g: &mut Generator, axis: &Axis| g.choose.pick(&["0", "@ - 1", "1", "@ - 2", "@ / 2"]).replace('@', &axis.text);
    if table.axes.len() > 1 && g.choose.one_in(5) {
        let [to, from] = [0; 2].map(|_| line(g, &table.axes[0]));
        return g.line(format!("{table}[{to}] = {table}[{from}];"));
    }
    let along = g.choose.below(table.axes.len() + 1);
    let along = Some(along).filter(|&along| along < table.axes.len() && table.axes.len() > 1);
    let axes: Vec<Axis> = along.map(|along| table.axes[along].clone()).into_iter().collect();
    let stores = |g: &mut Generator, at: &[String]| {
        for _ in 0..g.choose.between(1, 2) {
            let [to, from] = [0; 2].map(|_| {
                let index = |(place, axis): (usize, &Axis)| match along == Some(place) {
                    true => at[0].clone(),
                    false => line(g, axis),
                };
                table.at(&table.axes.iter().enumerate().map(index).collect::<Vec<_>>())
            });
            let value = match g.choose.below(4) {
                0 => g.literal(table.ty),
                1 => to.clone().plus("+", g.literal(table.ty)),
                2 => from,
                _ => g.leaf(table.ty),
            };
            g.assign(&to, value);
        }
    };
    let margins = [g.choose.below(2)];
    if axes.is_empty() { stores(g, &[]) } else { inside(g, &axes, &margins, stores) }
}

/// Each round computes a row of a matrix product and goes on with it: to its least element, or to a second product.
pub fn rows_of_products(g: &mut Generator) {
    let ([rows, columns], depth, ty) = (g.image(), g.sizes[2].clone(), g.scalar_type());
    let [left, right] = [&rows, &columns].map(|axis| g.input(ty, &[axis.clone(), depth.clone()]));
    let is_search = g.choose.one_in(2);
    let axes = if is_search { vec![rows.clone()] } else { vec![rows.clone(), depth.clone()] };
    let result = g.output(if is_search { Ty::I32 } else { ty }, &axes, ty.limit());
    inside(g, &[rows], &[], |g, at| {
        let (i, j, d) = (&at[0], g.name("j"), g.name("d"));
        let term = left.at(&[i, &d]).times(right.at(&[&j, &d])).summable(depth.length);
        let product = format!("sum(for {d} in 0..{depth} => {term})");
        if is_search {
            let start = g.literal(ty);
            let (best, place) = (g.local(&start, &[]), result.at(at));
            return g.line(format!(
                "for {j} in 0..{columns} {{ let p = {product}; if p < {best} {{ {best} = p; {place} = {j}; }} }}"
            ));
        }
        let element = Expr { text: product, bound: term.bound * depth.length as f64, ty }.within(SMALL);
        let row = g.local(
            &element.with_text(format!("[for {j} in 0..{columns} => {element}]")),
            std::slice::from_ref(&columns),
        );
        let term = row.at(&[&j]).times(right.at(&[&j, &d])).summable(columns.length);
        let (place, total) = (result.at(&[i, &d]), format!("sum(for {j} in 0..{columns} => {term})"));
        g.line(format!("for {d} in 0..{depth} {{ {place} = {total}; }}"));
    });
    g.publish(&result);
}
