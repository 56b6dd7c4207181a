//! Makes a well-typed program that terminates, and its arguments, from any bytes.
//!
//! The first chunk gives the sizes, and each later one a top-level statement of a shape that some pass looks for, with
//! random expressions in its holes. Every finite float is a whole number of a known bound, small enough that no sum
//! rounds however it is grouped or fused. So results must be equal, not close.

mod expr;
mod free;
mod images;
mod lines;
mod stencils;
mod tables;
mod variables;

use tine::Scalar;

use self::variables::{Axis, Index, Ty, Variable};
use crate::choices::{CHUNK, Choices};

/// Ends a line whose checks guard a value that reaches a result, and so may not be dropped.
pub const MUST_FAIL: &str = "// reaches a result";

pub struct Generated {
    pub source: String,
    /// Each is `name=value`, as in a test's header.
    pub arguments: Vec<String>,
}

type Shape = fn(&mut Generator);

/// Each with its weight.
/// One byte picks among them, so the weights add up to 256: with less, the first would count twice.
const SHAPES: &[(Shape, usize)] = &[
    (images::map, 2),
    (images::transpose, 2),
    (images::interleave, 4),
    (images::contraction, 4),
    (images::narrow_product, 40),
    (stencils::stencils, 7),
    (stencils::pyramid, 6),
    (stencils::separable, 6),
    (stencils::integer_filter, 18),
    (stencils::time_steps, 9),
    (stencils::in_place, 6),
    (stencils::two_levels, 2),
    (tables::recurrences, 11),
    (tables::spread, 8),
    (tables::patched, 14),
    (tables::rows_of_products, 7),
    (lines::row_passes, 4),
    (lines::row_temporary, 22),
    (lines::reduction, 4),
    (lines::pick, 7),
    (lines::scan, 6),
    (lines::scan_in_array, 4),
    (lines::scan_of_reductions, 10),
    (lines::compaction, 2),
    (lines::histogram, 4),
    (lines::scatter, 4),
    (lines::claims, 13),
    (lines::search, 12),
    (lines::repeated_search, 1),
    (lines::recurrence, 1),
    (lines::scratch, 11),
    (lines::checks, 1),
    (free::loops, 2),
    (free::sweep, 1),
    (free::steered, 1),
];

/// Functions and types that a program has only if it names them.
const HELPERS: &[(&str, &str)] = &[
    (
        "mirror(",
        "fn mirror(i: i32, n: i32) -> i32 { clamp(if i < 0 { -i } else if i >= n { 2 * n - 2 - i } else { i }, 0, n - 1) }",
    ),
    ("lesser(", "fn lesser<T>(a: T, b: T) -> T { if a < b { return a; } b }"),
    ("both(", "fn both<T>(a: T, b: T) -> (T, T) { (b, a) }"),
    ("Pair {", "struct Pair { key: i32, flag: bool }"),
    ("total(", "fn total<n>(mut a: i32[n]) -> i32 { for i in 1..n { a[i] += a[i - 1]; } a[n - 1] }"),
];

pub struct Generator<'a> {
    choose: Choices<'a>,
    /// `n`, `m` and `k` are the axes of images and matrices, and `l` is that of long lines.
    sizes: [Axis; 4],
    inputs: Vec<(Variable, String)>,
    /// Those in scope.
    variables: Vec<Variable>,
    indices: Vec<Index>,
    /// The top-level variables, each with whether a later statement reads it.
    results: Vec<(Variable, bool)>,
    /// Whether expressions may hold checks that can fail.
    is_risky: bool,
    lines: Vec<String>,
    depth: usize,
    /// Where the declarations for the present top-level statement go.
    start: usize,
    names: usize,
}

pub fn generate(bytes: &[u8]) -> Generated {
    let mut chunks = bytes.chunks(CHUNK);
    let mut choose = Choices::new(chunks.next().unwrap_or_default());
    let sizes = choose_sizes(&mut choose);
    let fixed = sizes.clone().map(|_| if choose.one_in(8) { "const " } else { "" });
    let (inputs, variables, indices, results, lines) = Default::default();
    let mut g = Generator {
        choose,
        sizes,
        inputs,
        variables,
        indices,
        results,
        is_risky: false,
        lines,
        depth: 1,
        start: 0,
        names: 0,
    };
    let shapes: Vec<Shape> = SHAPES.iter().flat_map(|&(shape, weight)| std::iter::repeat_n(shape, weight)).collect();
    for chunk in chunks.take(8) {
        let first = g.results.len();
        g.choose = Choices::new(chunk);
        let shape = g.choose.pick(&shapes);
        (g.start, g.is_risky) = (g.lines.len(), g.choose.one_in(12));
        let is_kept = g.choose.one_in(4);
        shape(&mut g);
        g.results[first..].iter_mut().for_each(|result| result.1 &= !is_kept);
    }

    let results: Vec<&Variable> = g.results.iter().filter(|result| !result.1).map(|result| &result.0).collect();
    let (types, values) = match results[..] {
        [] => ("i32".into(), "n".into()),
        [only] => (only.declared_type(), only.name.clone()),
        _ => (
            format!("({})", list(results.iter().map(|result| result.declared_type()))),
            format!("({})", list(results.iter().map(|result| &result.name))),
        ),
    };
    let generics = list(g.sizes.iter().zip(fixed).map(|(size, fixed)| format!("{fixed}{size}")));
    let params = list(g.inputs.iter().map(|(input, _)| format!("{}: {}", input.name, input.declared_type())));
    let body: String = g.lines.iter().map(|line| format!("{line}\n")).collect();
    let helpers: String =
        HELPERS.iter().filter(|(name, _)| body.contains(name)).map(|(_, text)| format!("\n{text}\n")).collect();
    let sizes = g.sizes.iter().map(|size| format!("{size}={}", size.length));
    Generated {
        source: format!("pub fn main<{generics}>({params}) -> {types} {{\n{body}    {values}\n}}\n{helpers}"),
        arguments: sizes.chain(g.inputs.iter().map(|(input, value)| format!("{}={value}", input.name))).collect(),
    }
}

/// Sizes around the edges of tiles, and large enough for each version of a kernel, but with a bounded product.
fn choose_sizes(choose: &mut Choices) -> [Axis; 4] {
    let near = |choose: &mut Choices, edges: &[usize]| choose.pick(edges) + choose.below(3) - 1;
    let (n, m, k) = match choose.below(11) {
        0 => (choose.between(1, 5), choose.between(1, 5), choose.between(1, 5)),
        1 => (choose.below(3), choose.below(3), choose.below(3)),
        2 | 3 => (choose.between(1, 20), choose.between(1, 20), choose.between(1, 9)),
        4 => (near(choose, &[4, 8, 16, 32]), near(choose, &[4, 8, 16, 32, 64]), near(choose, &[2, 4, 8])),
        5 | 6 => (choose.between(24, 48), choose.between(32, 80), choose.between(1, 3)),
        7 => (choose.between(1, 3), near(choose, &[48, 64, 100, 256, 512, 1024]), choose.between(1, 4)),
        8 => (near(choose, &[64, 128, 300]), choose.between(1, 6), choose.between(1, 5)),
        9 => (choose.between(7, 14), choose.between(12, 36), choose.between(5, 10)),
        _ => (choose.between(1, 9), choose.between(1, 9), near(choose, &[16, 32, 64, 130])),
    };
    let l = match choose.below(6) {
        0 | 1 => choose.between(1, 40),
        2 => choose.below(3),
        3 | 4 => near(choose, &[32, 64, 128, 256, 512]),
        _ => near(choose, &[1024, 2048, 4096, 4500]),
    };
    [("n", n), ("m", m), ("k", k), ("l", l)].map(|(name, length)| Axis { text: name.into(), length })
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Generator<'_> {
    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    fn line(&mut self, text: impl AsRef<str>) {
        self.lines.push(format!("{}{}", "    ".repeat(self.depth), text.as_ref()));
    }

    /// Forgets the variables and indices that `inner` adds.
    fn scoped<T>(&mut self, inner: impl FnOnce(&mut Self) -> T) -> T {
        let (variables, indices) = (self.variables.len(), self.indices.len());
        let made = inner(self);
        self.variables.truncate(variables);
        self.indices.truncate(indices);
        made
    }

    fn block<T>(&mut self, head: impl AsRef<str>, body: impl FnOnce(&mut Self) -> T) -> T {
        self.line(format!("{} {{", head.as_ref()));
        self.depth += 1;
        let made = self.scoped(body);
        self.depth -= 1;
        self.line("}");
        made
    }

    /// Runs `body` under a random condition, once in so many times.
    fn maybe_guarded(&mut self, once_in: usize, body: impl FnOnce(&mut Self)) {
        if self.choose.one_in(once_in) {
            let test = self.test(1);
            self.block(format!("if {test}"), body)
        } else {
            body(self)
        }
    }

    fn add_index(&mut self, axis: &Axis) -> String {
        let name = self.name("i");
        self.indices.push(Index { name: name.clone(), axis: axis.clone() });
        name
    }

    /// A loop along an axis. It is mostly a plain one over all of it.
    fn each<T>(&mut self, axis: &Axis, body: impl FnOnce(&mut Self, &str) -> T) -> T {
        self.scoped(|g| {
            let i = g.add_index(axis);
            let range = match g.choose.below(32) {
                14..=16 => {
                    // A test that only skips a loop of no rounds, or one that looks like it.
                    let test = g.choose.pick(&["> 0", "!= 0", ">= 1", "> 0", "> 1"]);
                    let head = format!("for {i} in 0..{axis}");
                    return g.block(format!("if {axis} {test}"), |g| g.block(head, |g| body(g, &i)));
                }
                17 => format!("(0..{axis}).rev()"),
                18 => format!("(0..{axis}).step_by({})", g.choose.between(2, 3)),
                19 => format!("1..{axis} - 1"),
                20 => format!("0..={axis} - 1"),
                21 if g.indices.len() > 1 => format!("0..min({}, {axis})", g.indices[g.indices.len() - 2].name),
                22 | 23 => {
                    let counter = g.name("c");
                    g.line(format!("let mut {counter} = 0;"));
                    let is_late = g.choose.one_in(2);
                    return g.block(format!("while {counter} < {axis}"), |g| {
                        g.line(format!("let {i} = {counter};"));
                        g.line(format!("{counter} += {};", 1 + usize::from(is_late)));
                        body(g, &i)
                    });
                }
                _ => format!("0..{axis}"),
            };
            g.block(format!("for {i} in {range}"), |g| body(g, &i))
        })
    }

    /// Nested loops, one for each axis. `body` gets their indices.
    fn nest<T>(&mut self, axes: &[Axis], body: impl FnOnce(&mut Self, &[String]) -> T) -> T {
        let (first, mut body) = (self.indices.len(), Some(body));
        let mut innermost = |g: &mut Self| {
            let names: Vec<String> = g.indices[first..].iter().map(|index| index.name.clone()).collect();
            body.take().expect("a nest has one body")(g, &names)
        };
        if axes.is_empty() || !self.choose.one_in(12) {
            return self.nest_rest(axes, &mut innermost);
        }
        self.scoped(|g| {
            let head = g.tiled_ranges(axes);
            g.block(head, innermost)
        })
    }

    /// Loops over tiles and then within one. The tiles seldom leave gaps, or overlap.
    fn tiled_ranges(&mut self, axes: &[Axis]) -> String {
        let pair = |axis: &Axis| {
            let (tile, i, start) = (self.name("t"), self.add_index(axis), self.choose.below(2));
            let (side, step) = self.choose.pick(&[(16, 16), (20, 20), (16, 16), (4, 4), (16, 17), (17, 16)]);
            let within = format!("{i} in {tile}..min({tile} + {side}, {axis})");
            (format!("{tile} in ({start}..{axis}).step_by({step})"), within)
        };
        let (tiles, within): (Vec<String>, Vec<String>) = axes.iter().map(pair).unzip();
        format!("for {}, {}", list(tiles), list(within))
    }

    fn nest_rest<T>(&mut self, axes: &[Axis], body: &mut dyn FnMut(&mut Self) -> T) -> T {
        let Some((axis, rest)) = axes.split_first() else { return body(self) };
        self.each(axis, |g, _| g.nest_rest(rest, body))
    }

    /// Brings an index for each axis into scope, and gives them with `for i in 0..n, …`.
    fn ranges(&mut self, axes: &[Axis]) -> (Vec<String>, String) {
        let names: Vec<String> = axes.iter().map(|axis| self.add_index(axis)).collect();
        let head = format!("for {}", list(names.iter().zip(axes).map(|(name, axis)| format!("{name} in 0..{axis}"))));
        (names, head)
    }

    fn image(&self) -> [Axis; 2] {
        [self.sizes[0].clone(), self.sizes[1].clone()]
    }

    /// The axes of an array that there is, or common ones.
    fn some_axes(&mut self) -> Vec<Axis> {
        let known: Vec<Vec<Axis>> =
            self.variables.iter().map(|variable| variable.axes.clone()).filter(|axes| !axes.is_empty()).collect();
        if !known.is_empty() && !self.choose.one_in(3) {
            return self.choose.pick_recent(&known);
        }
        let places: &[usize] = self.choose.pick(&[&[3][..], &[0, 1], &[3], &[0, 1], &[1], &[1, 0], &[2, 0, 1]]);
        places.iter().map(|&place| self.sizes[place].clone()).collect()
    }

    fn scalar_type(&mut self) -> Ty {
        use Scalar::*;
        let types = [I32, F32, U8, I32, F32, U32, I16, I32, F32, U8, U16, I8, I64, U64, F64, F16];
        self.choose.pick(&types).into()
    }

    fn integer_type(&mut self) -> Ty {
        Some(self.scalar_type()).filter(|ty| ty.scalar.is_int()).unwrap_or(Ty::I32)
    }

    fn element_type(&mut self) -> Ty {
        let ty = if self.choose.one_in(16) { Ty::BOOL } else { self.scalar_type() };
        let is_vector = ty != Ty::BOOL && self.choose.one_in(6);
        Ty { lanes: if is_vector { self.choose.pick(&[2, 3, 4, 3, 4, 8]) } else { 1 }, ..ty }
    }
}
