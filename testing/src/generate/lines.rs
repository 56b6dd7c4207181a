//! Statements that run along a line, or along each row or column of an array: reductions, scans, searches and the like.

use super::expr::Expr;
use super::images::inside;
use super::variables::{Axis, SMALL, Ty, Variable, elements};
use super::{Generator, MUST_FAIL};

/// Where a statement stands: within loops over `outer`, about to run along `axis`.
struct Line {
    outer: Vec<Axis>,
    at: Vec<String>,
    axis: Axis,
    outputs: Vec<Variable>,
}

/// An array with a line for each round of the outer loops.
struct Row {
    array: Variable,
    at: Vec<String>,
    place: usize,
}

impl Row {
    fn at(&self, index: impl ToString) -> Expr {
        let mut indices = self.at.clone();
        indices.insert(self.place, index.to_string());
        self.array.at(&indices)
    }
}

impl Line {
    /// Keeps a value of each line as a result.
    fn keep(&mut self, g: &mut Generator, value: Expr) {
        let array = g.output(value.ty, &self.outer, value.bound);
        g.assign(&array.at(&self.at), value);
        self.outputs.push(array);
    }

    fn row(&mut self, g: &mut Generator, ty: Ty, axis: &Axis, bound: f64) -> Row {
        let (mut axes, place) = (self.outer.clone(), if g.choose.one_in(5) { 0 } else { self.outer.len() });
        axes.insert(place, axis.clone());
        let array = g.output(ty, &axes, bound);
        self.outputs.push(array.clone());
        Row { array, at: self.at.clone(), place }
    }

    fn own_row(&mut self, g: &mut Generator, ty: Ty, bound: f64) -> Row {
        self.row(g, ty, &self.axis.clone(), bound)
    }
}

fn along_lines(g: &mut Generator, body: impl FnOnce(&mut Generator, &mut Line)) {
    let axes = g.some_axes();
    along_last(g, axes, body)
}

fn along_last(g: &mut Generator, mut outer: Vec<Axis>, body: impl FnOnce(&mut Generator, &mut Line)) {
    g.array_over(&outer);
    let place = if g.choose.one_in(5) { 0 } else { outer.len() - 1 };
    let axis = outer.remove(place);
    let outputs = g.scoped(|g| {
        g.nest(&outer.clone(), |g, at| {
            let mut line = Line { outer, at: at.to_vec(), axis, outputs: Vec::new() };
            body(g, &mut line);
            line.outputs
        })
    });
    outputs.iter().for_each(|output| g.publish(output));
}

/// A statement that combines `place` with one of so many terms, in one of its spellings.
pub fn accumulate(g: &mut Generator, place: &Expr, count: usize) -> String {
    let term = g.term(place.ty).summable(count);
    match g.choose.below(12) {
        _ if place.ty == Ty::BOOL => format!("{place} = {place} {} {term};", g.choose.pick(&["||", "&&", "^"])),
        3 => format!("{place} = {place} - {term};"),
        4 => format!("{place} = {term} + {place};"),
        5 => format!("{place} = {}({place}, {term});", g.choose.pick(&["max", "min"])),
        6 if place.ty.lanes == 1 => {
            format!("if {term} {} {place} {{ {place} = {term}; }}", g.choose.pick(&[">", "<", ">=", "<="]))
        }
        7 | 8 if place.ty.scalar.is_int() => format!("{place} {}= {term};", g.choose.pick(&["^", "|", "&", "*"])),
        9 => format!("if {} {{ {place} += {term}; }}", g.test(1)),
        10 if g.choose.one_in(2) => format!("{place} = {term} - {place};"),
        11 if place.ty.scalar.is_int() => format!("{place} = saturating_add({place}, {term});"),
        _ => format!("{place} += {term};"),
    }
}

fn accumulator(g: &mut Generator, ty: Ty) -> Expr {
    let start = if g.choose.one_in(4) && g.indices.iter().all(|index| index.axis.length > 0) {
        g.leaf(ty)
    } else {
        g.literal(ty)
    };
    Expr { bound: ty.limit(), ..g.local(&start.within(SMALL), &[]).value() }
}

/// `sum(for … => …)` or one of its kin.
fn reduced(g: &mut Generator, ty: Ty, axes: &[Axis]) -> Expr {
    g.scoped(|g| {
        let (head, term) = (g.ranges(axes).1, g.term(ty).summable(elements(axes)));
        let names: &[&str] = match ty {
            Ty::BOOL => &["any", "all"],
            _ if ty.scalar.is_float() => &["sum", "max", "min"],
            _ => &["sum", "max", "min", "sum", "product"],
        };
        let name = g.choose.pick(names);
        let bound = if name == "sum" { term.bound * elements(axes) as f64 } else { term.bound };
        Expr { text: format!("{name}({head} => {term})"), ty, bound }
    })
}

pub fn reduction(g: &mut Generator) {
    let (ty, style) = (g.element_type(), g.choose.below(5));
    if style < 2 {
        let axes = g.some_axes();
        let total = if style == 0 {
            let total = reduced(g, ty, &axes);
            g.local(&total, &[])
        } else {
            let total = g.output(ty, &[], ty.limit());
            g.nest(&axes, |g, _| {
                let statement = accumulate(g, &total.value(), elements(&axes));
                g.line(statement)
            });
            total
        };
        return g.publish(&total);
    }
    along_lines(g, |g, line| {
        let (axis, is_in_place) = (line.axis.clone(), style == 2);
        let mut totals = vec![accumulator(g, ty)];
        if is_in_place {
            line.outputs.push(g.output(ty, &line.outer, ty.limit()));
            totals[0] = line.outputs[0].at(&line.at);
        } else if g.choose.one_in(2) {
            let ty = g.scalar_type();
            totals.push(accumulator(g, ty));
        }
        g.each(&axis, |g, _| {
            for total in &totals {
                let statement = accumulate(g, total, axis.length);
                g.line(statement);
            }
        });
        totals.into_iter().filter(|_| !is_in_place).for_each(|total| line.keep(g, total));
    })
}

/// Reductions of a row that later passes along it use, as in a softmax.
pub fn row_passes(g: &mut Generator) {
    along_last(g, g.image().into(), |g, line| {
        let (axis, ty) = (line.axis.clone(), g.scalar_type());
        let mut last = Expr::whole(ty, 0);
        for _ in 0..g.choose.between(1, 2) {
            let is_recurrence = g.choose.one_in(3);
            let total = if is_recurrence { g.literal(ty) } else { reduced(g, ty, std::slice::from_ref(&axis)) };
            let mut total = g.local(&total, &[]);
            if is_recurrence {
                total.bound = SMALL;
                g.each(&axis, |g, _| {
                    let value = g.term(ty).within(SMALL).plus("-", total.value());
                    g.assign(&total.value(), value)
                });
            }
            last = total.value();
            g.variables.push(total);
        }
        let row = line.own_row(g, ty, ty.limit());
        if axis.length > 0 && g.choose.one_in(4) {
            g.assign(&row.at(0), last.clone());
        }
        g.each(&axis, |g, i| {
            let value = g.term(ty).plus("-", last.clone());
            g.assign(&row.at(i), value)
        });
        if g.choose.one_in(3) {
            let repeat = g.choose.pick(&["", "for _ in 0..k % 4"]);
            g.block(repeat, |g| {
                g.each(&axis, |g, i| {
                    let value = g.around(row.at(i), 0);
                    g.assign(&row.at(i), value)
                })
            });
        }
    })
}

/// A row that each round declares, fills and then reads.
pub fn row_temporary(g: &mut Generator) {
    along_last(g, g.image().into(), |g, line| {
        let (axis, ty) = (line.axis.clone(), g.scalar_type());
        let zeros = Expr { text: format!("[{}; {axis}]", Expr::whole(ty, 0)), ty, bound: SMALL };
        let (own, row) = (g.local(&zeros, std::slice::from_ref(&axis)), line.own_row(g, ty, SMALL));
        let margin = usize::from(g.choose.one_in(3));
        inside(g, std::slice::from_ref(&axis), &[margin], |g, at| {
            let value = g.term(ty);
            g.assign(&own.at(at), value)
        });
        g.each(&axis, |g, i| {
            let element = g.element(&own);
            let value = g.around(element, 0);
            g.assign(&row.at(i), value)
        });
    })
}

/// The place of an extreme, or the last value that passes a test.
pub fn pick(g: &mut Generator) {
    along_lines(g, |g, line| {
        let (ty, other) = (g.scalar_type(), g.element_type());
        let (best, place, extra) = (accumulator(g, ty), accumulator(g, Ty::I32), accumulator(g, other));
        let (is_extreme, has_extra) = (!g.choose.one_in(3), g.choose.one_in(3));
        g.each(&line.axis.clone(), |g, i| {
            let value = g.term(ty);
            let value = g.local(&value, &[]).value();
            let test = match g.choose.below(8) {
                _ if !is_extreme => g.test(1).text,
                6 => format!("{} && {value} > {best}", g.test(0)),
                7 => format!("{place} < 0 || {value} < {best}"),
                _ => format!("{value} {} {best}", g.comparison()),
            };
            g.block(format!("if {test}"), |g| {
                g.assign(&best, value);
                g.line(format!("{place} = {i};"));
                if has_extra {
                    let value = g.term(other);
                    g.assign(&extra, value);
                }
            });
        });
        line.keep(g, place);
        let is_kept = [g.choose.one_in(2), has_extra];
        [best, extra].into_iter().zip(is_kept).filter(|pair| pair.1).for_each(|pair| line.keep(g, pair.0));
    })
}

/// Stores the running value of an accumulation that `step` spells.
fn running(g: &mut Generator, line: &mut Line, ty: Ty, step: impl FnOnce(&mut Generator, &Expr, usize) -> String) {
    let (axis, total, row) = (line.axis.clone(), accumulator(g, ty), line.own_row(g, ty, ty.limit()));
    g.each(&axis, |g, i| {
        let value = if g.choose.one_in(3) { g.around(total.clone(), 0) } else { total.clone() };
        let mut steps = [step(g, &total, axis.length), format!("{} = {value};", row.at(i))];
        steps.rotate_left(g.choose.below(2));
        steps.iter().for_each(|step| g.line(step));
    });
    if g.choose.one_in(2) {
        line.keep(g, total);
    }
}

pub fn scan(g: &mut Generator) {
    along_lines(g, |g, line| {
        let ty = g.element_type();
        if !g.choose.one_in(3) {
            return running(g, line, ty, accumulate);
        }
        // The value only lags behind, by a round or two.
        let between = accumulator(g, ty);
        running(g, line, ty, |g, last, count| match (g.term(ty).summable(count), g.choose.below(4)) {
            (term, 0) => format!("{last} = {between}; {between} = {term};"),
            (term, 1) => format!("if {} {{ {last} = {term}; }}", g.test(1)),
            (term, _) => format!("{last} = {term};"),
        })
    })
}

pub fn scan_of_reductions(g: &mut Generator) {
    let ([rows, columns], ty) = (g.image(), g.scalar_type());
    along_last(g, vec![rows], |g, line| {
        running(g, line, ty, |g, total, count| format!("{total} += {};", reduced(g, ty, &[columns]).summable(count)))
    })
}

/// Each element is the one before it combined with a term. The array may have a first element of its own.
pub fn scan_in_array(g: &mut Generator) {
    along_lines(g, |g, line| {
        let (axis, ty, lead) = (line.axis.clone(), g.scalar_type(), g.choose.below(2));
        let (row, i) = (line.row(g, ty, &axis.grown(lead), ty.limit()), g.add_index(&axis));
        g.block(format!("for {i} in {}..{axis}", 1 - lead), |g| {
            let (term, before) = (g.term(ty).summable(axis.length), row.at(format!("{i} + {lead} - 1")));
            let value =
                if g.choose.one_in(4) { format!("max({before}, {term})") } else { format!("{before} + {term}") };
            g.line(format!("{} = {value};", row.at(format!("{i} + {lead}"))));
        })
    })
}

pub fn compaction(g: &mut Generator) {
    along_lines(g, |g, line| {
        let (ty, count) = (g.element_type(), g.local(&Expr::whole(Ty::I32, 0), &[]).value());
        let row = line.own_row(g, ty, SMALL);
        g.each(&line.axis.clone(), |g, _| {
            let (test, value) = (g.test(1), g.term(ty));
            // Without the guard a later round overwrites the store.
            if g.choose.one_in(6) {
                g.assign(&row.at(&count), value);
                return g.line(format!("{count} += {test} as i32;"));
            }
            g.block(format!("if {test}"), |g| {
                g.assign(&row.at(&count), value);
                g.line(format!("{count} += 1;"));
            });
        });
        line.keep(g, count);
    })
}

fn bins(g: &mut Generator) -> Axis {
    match g.choose.below(4) {
        3 => g.sizes[2].grown(1),
        _ => Axis::constant(g.choose.pick(&[4, 1, 16, 7, 256, 300])),
    }
}

/// Stores or accumulates into elements that the data picks, of one array or of one for each line.
fn into_bins(g: &mut Generator, write: impl Fn(&mut Generator, &Expr, usize)) {
    let many = g.choose.one_in(3).then(|| Axis::constant(g.choose.pick(&[1024, 4096, 5000, 20000])));
    let ty = if many.is_some() { g.scalar_type() } else { g.element_type() };
    let bins = many.unwrap_or_else(|| bins(g));
    if bins.length <= 16 && g.choose.one_in(4) {
        return along_lines(g, |g, line| {
            let (row, axis) = (line.row(g, ty, &bins, ty.limit()), line.axis.clone());
            g.each(&axis, |g, _| {
                let bin = g.index_by_data(&bins);
                write(g, &row.at(bin), axis.length)
            })
        });
    }
    let (axes, array) = (g.some_axes(), g.output(ty, std::slice::from_ref(&bins), ty.limit()));
    g.nest(&axes, |g, _| {
        for _ in 0..1 + usize::from(g.choose.one_in(6)) {
            let bin = g.index_by_data(&bins);
            g.maybe_guarded(4, |g| write(g, &array.at(&[bin]), 2 * elements(&axes)));
        }
    });
    g.publish(&array);
}

pub fn histogram(g: &mut Generator) {
    into_bins(g, |g, bin, count| {
        let statement = accumulate(g, bin, count);
        g.line(statement)
    })
}

pub fn scatter(g: &mut Generator) {
    into_bins(g, |g, element, _| {
        let value = g.term(element.ty);
        g.assign(element, value)
    })
}

/// Rounds that test an element that the data picks and then store to it, as in a search of a graph.
pub fn claims(g: &mut Generator) {
    let (axis, grew) = (g.choose.pick(&[1, 3].map(|place| g.sizes[place].clone())), g.output(Ty::BOOL, &[], SMALL));
    let levels = g.output(Ty::I32, std::slice::from_ref(&axis), SMALL);
    let sweep = |g: &mut Generator, depth: &str| {
        g.each(&axis, |g, i| {
            let (own, other) = (levels.at(&[i]), levels.at(&[g.index_by_data(&axis)]));
            // With the last of each list a round may see another's claim, or store a value of its own.
            let is_active =
                g.choose.pick(&[format!("{i} % 3 == {depth}"), format!("{own} == {depth} + 7"), format!("{own} > 0")]);
            let value = g.choose.pick(&[format!("{depth} + 8"), "20".into(), "9".into(), format!("{i} + 5")]);
            let also = if g.choose.one_in(2) { format!(" {grew} = true;") } else { String::new() };
            g.line(format!("if {is_active} {{ if {other} < 5 {{ {other} = {value};{also} }} }}"));
        })
    };
    let depth = g.name("t");
    if g.choose.one_in(2) {
        g.block(format!("for {depth} in 0..3"), |g| sweep(g, &depth))
    } else {
        sweep(g, "0")
    }
    g.publish(&grew);
    g.publish(&levels);
}

/// A loop that ends at the first round that passes a test.
pub fn search(g: &mut Generator) {
    along_lines(g, |g, line| {
        let (axis, found, ty) = (line.axis.clone(), g.local(&Expr::whole(Ty::I32, -1), &[]).value(), g.scalar_type());
        if g.choose.one_in(4) {
            g.line(format!("{found} = 0;"));
            let test = g.scoped(|g| {
                g.indices.push(super::Index { name: found.text.clone(), axis: axis.clone() });
                g.test(1)
            });
            g.line(format!("while {found} < {axis} && {test} {{ {found} += 1; }}"));
            return line.keep(g, found);
        }
        let total = g.choose.one_in(2).then(|| accumulator(g, ty));
        let row = g.choose.one_in(4).then(|| line.own_row(g, ty, SMALL));
        g.each(&axis, |g, i| {
            let mut steps = vec![format!(
                "if {} {{ {found} = {i}; break; }}",
                if g.choose.one_in(3) { g.test(1) } else { g.leaf(Ty::BOOL) }
            )];
            steps.extend(total.iter().map(|total| accumulate(g, total, axis.length)));
            steps.extend(row.iter().map(|row| format!("{} = {};", row.at(i), g.term(ty).within(SMALL))));
            steps.rotate_left(g.choose.below(2));
            steps.iter().for_each(|step| g.line(step));
        });
        line.keep(g, found);
        total.into_iter().for_each(|total| line.keep(g, total));
    })
}

/// A search in each round of a sequential loop, which goes on from what the last one found.
pub fn repeated_search(g: &mut Generator) {
    let axis = g.choose.pick(&[1, 3].map(|place| g.sizes[place].clone()));
    let (total, marks) = (g.output(Ty::I32, &[], SMALL), g.output(Ty::I32, std::slice::from_ref(&axis), SMALL));
    let found = g.local(&Expr::whole(Ty::I32, -1), &[]);
    let head = match g.choose.below(3) {
        0 => format!("for _ in 0..{} % 5", g.choose.pick(&g.sizes)),
        rounds => format!("for _ in 0..{}", 5 * rounds - 2),
    };
    g.block(head, |g| {
        let last = g.local(&found.value(), &[]);
        g.line(format!("{found} = -1;"));
        g.each(&axis, |g, i| {
            let is_new = g.choose.pick(&[format!("{i} > {last}"), format!("{} < 1", marks.at(&[i]))]);
            let test = g.test(0);
            g.line(format!("if {is_new} && {test} {{ {found} = {i}; break; }}"));
        });
        let otherwise = g.choose.pick(&["", " else { break; }"]);
        g.line(format!("if {found} >= 0 {{ {marks}[{found}] += 9; }}{otherwise}"));
        g.line(format!("{total} = 3 * {total} + {found};"));
    });
    g.publish(&marks);
    g.publish(&total);
}

/// A loop that reads what it writes, at a distance or not, with other work beside it.
pub fn recurrence(g: &mut Generator) {
    along_lines(g, |g, line| {
        let (axis, ty) = (line.axis.clone(), g.scalar_type());
        let (row, other) = (line.own_row(g, ty, SMALL), g.choose.one_in(2).then(|| line.own_row(g, ty, SMALL)));
        g.each(&axis, |g, i| {
            let value = g.leaf(ty);
            g.assign(&row.at(i), value)
        });
        g.each(&axis, |g, i| {
            let places = [
                i.to_string(),
                format!("{i} - 1"),
                format!("{i} + 1"),
                format!("{i} - 2"),
                format!("2 * {i}"),
                format!("2 * {i} + 1"),
                format!("{i} / 2"),
                format!("{axis} - 1 - {i}"),
                format!("{i} + {axis} / 2"),
                format!("{i} ^ 1"),
                "0".into(),
            ];
            let (from, to) =
                (g.choose.pick(&places), if g.choose.one_in(2) { g.choose.pick(&places) } else { i.into() });
            let guard = [&from, &to].map(|index| format!("({index}) >= 0 && ({index}) < {axis}")).join(" && ");
            g.block(format!("if {guard}"), |g| {
                let value = g.around(row.at(from), 0);
                g.assign(&row.at(to), value)
            });
            if let Some(other) = &other {
                let value = if g.choose.one_in(2) { g.around(row.at(i), 0) } else { g.term(ty) };
                g.assign(&other.at(i), value);
            }
        });
    })
}

/// An array that each round fills and then reads, declared in the loop or outside it.
pub fn scratch(g: &mut Generator) {
    let (axes, ty) = (g.some_axes(), g.scalar_type());
    let is_long = elements(&axes) < 100 && g.choose.one_in(2);
    let axis = if is_long { bins(g) } else { Axis::constant(g.choose.pick(&[3, 4, 9])) };
    let scratch_axes = std::slice::from_ref(&axis);
    let (outside, result) =
        ((!g.choose.one_in(3)).then(|| g.output(ty, scratch_axes, SMALL)), g.output(ty, &axes, SMALL));
    g.nest(&axes, |g, at| {
        let zeros = Expr { text: format!("[{}; {axis}]", Expr::whole(ty, 0)), ty, bound: SMALL };
        let array = outside.unwrap_or_else(|| g.local(&zeros, scratch_axes));
        g.each(&axis, |g, i| {
            let value = g.term(ty);
            g.assign(&array.at(&[i]), value)
        });
        if g.choose.one_in(2) {
            g.each(&axis, |g, i| {
                let [a, b] = [i.into(), g.index_in(&axis)].map(|index: String| array.at(&[index]));
                g.line(format!("if {a} < {b} {{ ({a}, {b}) = ({b}, {a}); }}"))
            });
        }
        let value = if g.choose.one_in(2) {
            array.at(&[g.index_by_data(&axis)])
        } else {
            zeros.with_text(format!("max({array})"))
        };
        g.assign(&result.at(at), value);
    });
    g.publish(&result);
}

/// Checks that may fail, and that no pass may drop.
pub fn checks(g: &mut Generator) {
    let axes = g.some_axes();
    if g.choose.one_in(2) {
        return g.nest(&axes, |g, _| {
            g.maybe_guarded(2, |g| {
                let (a, b) = (g.test(1), g.test(1));
                g.line(format!("assert({a} || {b}, \"refuted\");"))
            })
        });
    }
    let (length, indices) = (Axis::constant(g.choose.pick(&[40, 39, 2])), g.input(tine::Scalar::U8.into(), &axes));
    let table = g.input(Ty::I32, &[length]);
    let value = g.scoped(|g| {
        let (at, head) = g.ranges(&axes);
        let value = if g.choose.one_in(3) {
            format!("100 / (39 - {} as i32)", indices.at(&at))
        } else {
            table.at(&[indices.at(&at)]).text
        };
        Expr::new(Ty::I32, format!("[{head} => {value}]"))
    });
    let array = g.local(&value, &axes);
    g.lines.last_mut().expect("it was just written").push_str(&format!(" {MUST_FAIL}"));
    // Later statements cannot see it, so it stays a result.
    g.results.push((array, false));
}
