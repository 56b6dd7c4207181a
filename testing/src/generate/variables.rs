//! Types, variables and inputs, and the places in them that a program reads and writes.

use std::fmt;

use tine::Scalar;

use super::expr::Expr;
use super::{Generator, list};

/// What a float that is assigned again and again is kept within.
pub const SMALL: f64 = 100.0;

#[derive(Clone, Copy, PartialEq)]
pub struct Ty {
    pub scalar: Scalar,
    pub lanes: usize,
}

#[derive(Clone, PartialEq)]
pub struct Axis {
    pub text: String,
    /// With the arguments of this case.
    pub length: usize,
}

/// A loop's index, which lies within its axis.
#[derive(Clone)]
pub struct Index {
    pub name: String,
    pub axis: Axis,
}

#[derive(Clone)]
pub struct Variable {
    pub name: String,
    pub ty: Ty,
    pub axes: Vec<Axis>,
    /// As in [`Expr`].
    pub bound: f64,
}

impl Ty {
    pub const I32: Ty = Ty { scalar: Scalar::I32, lanes: 1 };
    pub const BOOL: Ty = Ty { scalar: Scalar::Bool, lanes: 1 };

    pub fn lane(self) -> Ty {
        self.scalar.into()
    }

    /// Up to which every whole number is a float of this type.
    pub fn limit(self) -> f64 {
        if self.scalar == Scalar::F16 { 2048.0 } else { 16_777_216.0 }
    }
}

impl From<Scalar> for Ty {
    fn from(scalar: Scalar) -> Ty {
        Ty { scalar, lanes: 1 }
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.lanes == 1 { write!(f, "{}", self.scalar) } else { write!(f, "{}x{}", self.scalar, self.lanes) }
    }
}

impl Axis {
    pub fn constant(length: usize) -> Axis {
        Axis { text: length.to_string(), length }
    }

    pub fn is_constant(&self) -> bool {
        self.text.parse::<usize>().is_ok()
    }

    pub fn shrunk(&self, by: usize) -> Axis {
        Axis { text: format!("max({self} - {by}, 0)"), length: self.length.saturating_sub(by) }
    }

    pub fn grown(&self, by: usize) -> Axis {
        Axis { text: format!("({self} + {by})"), length: self.length + by }
    }

    pub fn halved(&self) -> Axis {
        Axis { text: format!("(({self} + 1) / 2)"), length: self.length.div_ceil(2) }
    }
}

impl fmt::Display for Axis {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

pub fn elements(axes: &[Axis]) -> usize {
    axes.iter().map(|axis| axis.length).product()
}

impl Variable {
    pub fn declared_type(&self) -> String {
        if self.axes.is_empty() { self.ty.to_string() } else { format!("{}[{}]", self.ty, list(&self.axes)) }
    }

    pub fn at(&self, indices: &[impl ToString]) -> Expr {
        let indices = list(indices.iter().map(ToString::to_string));
        let text = if indices.is_empty() { self.name.clone() } else { format!("{}[{indices}]", self.name) };
        Expr { text, ty: self.ty, bound: self.bound }
    }

    pub fn value(&self) -> Expr {
        self.at(&[""; 0])
    }
}

impl fmt::Display for Variable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl Generator<'_> {
    pub(super) fn input(&mut self, ty: Ty, axes: &[Axis]) -> Variable {
        let (least, most) = match (ty.scalar, self.choose.below(4)) {
            (Scalar::Bool, _) | (_, 1) => (0, 2),
            (scalar, 2) if scalar.is_int() => (0, 0),
            (scalar, _) if scalar.is_signed() || scalar.is_float() => (-8, 9),
            _ => (0, 40),
        };
        let lengths = axes.iter().map(|axis| axis.length).chain((ty.lanes > 1).then_some(ty.lanes));
        let range = if least == most { String::new() } else { format!(":{least}..{most}") };
        let input = Variable { name: self.name("x"), ty, axes: axes.to_vec(), bound: 8.0 };
        self.inputs.push((input.clone(), format!("whole[{}]{range}", list(lengths))));
        input
    }

    /// Picks among the inputs and the variables in scope that `fits`.
    pub(super) fn find(&mut self, fits: impl Fn(&Variable) -> bool) -> Option<Variable> {
        let all = self.inputs.iter().map(|input| &input.0).chain(&self.variables);
        let fitting: Vec<Variable> = all.filter(|variable| fits(variable)).cloned().collect();
        let found = (!fitting.is_empty()).then(|| self.choose.pick_recent(&fitting))?;
        self.note_read(&found);
        Some(found)
    }

    pub(super) fn note_read(&mut self, variable: &Variable) {
        self.results.iter_mut().filter(|result| result.0.name == variable.name).for_each(|result| result.1 = true);
    }

    /// The axis of which this one is the half, or else one that is twice as long.
    pub(super) fn finer(&self, axis: &Axis) -> Axis {
        let mut known = self.sizes.iter().chain(self.variables.iter().flat_map(|variable| &variable.axes));
        let doubled = || Axis { text: format!("(2 * {axis})"), length: 2 * axis.length };
        known.find(|other| other.halved() == *axis).cloned().unwrap_or_else(doubled)
    }

    /// An array with these axes: an old one, or a new input.
    pub(super) fn array_over(&mut self, axes: &[Axis]) -> Variable {
        let old = if self.choose.one_in(6) { None } else { self.find(|variable| variable.axes == axes) };
        old.unwrap_or_else(|| {
            let ty = self.element_type();
            self.input(ty, axes)
        })
    }

    /// Declares a variable here. Nothing reads it by chance until it is published.
    pub(super) fn local(&mut self, value: &Expr, axes: &[Axis]) -> Variable {
        let variable = Variable { name: self.name("v"), ty: value.ty, axes: axes.to_vec(), bound: value.bound };
        self.line(format!("let mut {variable} = {value};"));
        variable
    }

    /// Declares a variable before the present top-level statement: zeros, a fill, or a copy.
    pub(super) fn output(&mut self, ty: Ty, axes: &[Axis], bound: f64) -> Variable {
        let mut variable = Variable { name: self.name("v"), ty, axes: axes.to_vec(), bound: bound.max(SMALL) };
        let is_visible = |other: &Variable, g: &Self| {
            other.name.starts_with('x') || g.results.iter().any(|result| result.0.name == other.name)
        };
        let start = match self.choose.below(4) {
            2 if axes.is_empty() => format!(" = {}", self.literal(ty)),
            2 => format!(" = [{}; {}]", self.literal(ty), list(axes)),
            3 => self
                .find(|other| other.axes == axes && other.ty == ty && other.bound <= SMALL)
                .filter(|other| is_visible(other, self))
                .map_or(String::new(), |other| format!(" = {other}")),
            _ => String::new(),
        };
        variable.bound = variable.bound.min(ty.limit());
        self.lines.insert(self.start, format!("    let mut {variable}: {}{start};", variable.declared_type()));
        self.start += 1;
        variable
    }

    /// Makes a top-level variable a result, unless a later statement reads it.
    pub(super) fn publish(&mut self, variable: &Variable) {
        self.variables.push(variable.clone());
        self.results.push((variable.clone(), false));
        self.start = self.lines.len();
    }

    pub(super) fn assign(&mut self, place: &Expr, value: Expr) {
        self.line(format!("{place} = {};", value.within(place.bound)));
    }

    /// Whether some index in scope, or a constant, lies in each axis.
    fn can_index(&self, variable: &Variable) -> bool {
        variable.axes.iter().all(|axis| axis.is_constant() || self.indices.iter().any(|index| index.axis == *axis))
    }

    /// An element or a scalar of any type, from an old variable or a new input.
    pub(super) fn load(&mut self) -> Expr {
        let innermost = self.indices.last().map(|index| index.axis.clone());
        let all = self.inputs.iter().map(|input| &input.0).chain(&self.variables);
        let reachable: Vec<String> = all.filter(|one| self.can_index(one)).map(|one| one.name.clone()).collect();
        let found = match self.choose.below(12) {
            0..=6 => {
                self.find(|one| reachable.contains(&one.name) && innermost.iter().all(|axis| one.axes.contains(axis)))
            }
            7..=9 => self.find(|one| reachable.contains(&one.name)),
            10 => self.find(|one| elements(&one.axes) > 0),
            _ => None,
        };
        let variable = found.unwrap_or_else(|| {
            let mut axes: Vec<Axis> = self.indices.iter().rev().take(2).rev().map(|index| index.axis.clone()).collect();
            if elements(&axes) > 8192 {
                axes.remove(0);
            }
            let ty = self.element_type();
            self.input(ty, &axes)
        });
        self.element(&variable)
    }

    pub(super) fn element(&mut self, variable: &Variable) -> Expr {
        let indices: Vec<String> = variable.axes.iter().map(|axis| self.index_in(axis)).collect();
        variable.at(&indices)
    }

    /// An index that lies in the axis, unless the statement is risky or the axis empty.
    pub(super) fn index_in(&mut self, axis: &Axis) -> String {
        let own: Vec<String> =
            self.indices.iter().filter(|index| index.axis == *axis).map(|index| index.name.clone()).collect();
        if own.is_empty() {
            return match self.choose.below(3) {
                0 | 1 if axis.is_constant() => self.choose.below(axis.length.max(1)).to_string(),
                0 => format!("{axis} / 2"),
                _ => self.index_by_data(axis),
            };
        }
        let (i, by) = (self.choose.pick_recent(&own), self.choose.between(1, 2));
        match self.choose.below(28) {
            19 => format!("max({i} - {by}, 0)"),
            20 => format!("min({i} + {by}, {axis} - 1)"),
            21 => format!("{axis} - 1 - {i}"),
            22 => format!("{i} / {}", by + 1),
            23 => format!("({i} + {by}) % {axis}"),
            24 => format!("{i} as {}", self.choose.pick(&["u32", "i64", "u16", "u64"])),
            25 => self.index_by_data(axis),
            26 | 27 if self.is_risky => format!("{i} {} {by}", self.choose.pick(&["+", "-", "*", "^"])),
            _ => i,
        }
    }

    pub(super) fn index_by_data(&mut self, axis: &Axis) -> String {
        let value = self.leaf(Ty::I32);
        match self.choose.below(5) {
            0 | 2 if axis.is_constant() && axis.length > 1000 => format!("({value} * 40503) as u32 % {axis}"),
            1 => format!("{value} as u32 % max({axis}, 1) as u32"),
            2 => format!("min({value} & {}, {axis} - 1)", self.choose.pick(&[3, 7, 255])),
            3 if axis.is_constant() && axis.length.is_power_of_two() => format!("{value} & {}", axis.length - 1),
            4 if self.is_risky => format!("{value} % max({axis}, 1)"),
            _ => format!("clamp({value}, 0, {axis} - 1)"),
        }
    }
}
