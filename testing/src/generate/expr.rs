//! Random expressions of a wanted type.

use std::fmt;

use tine::Scalar;

use super::variables::{Axis, Ty};
use super::{Generator, list};

#[derive(Clone)]
pub struct Expr {
    /// It binds as tightly as a call.
    pub text: String,
    pub ty: Ty,
    /// A float is a whole number no farther than this from 0, or is not finite.
    pub bound: f64,
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Expr {
    pub fn whole(ty: Ty, value: i128) -> Expr {
        let lane = match ty.scalar {
            Scalar::Bool => (value % 2 != 0).to_string(),
            Scalar::I32 => value.to_string(),
            scalar if scalar.is_float() => format!("{value}.0{scalar}"),
            scalar => format!("{}{scalar}", scalar.wrap(value)),
        };
        let text = match ty.lanes {
            1 if lane.starts_with('-') => format!("({lane})"),
            1 => lane,
            _ => format!("{ty}({lane})"),
        };
        Expr { text, ty, bound: value.abs() as f64 }
    }

    pub fn new(ty: Ty, text: String) -> Expr {
        Expr { text, ty, bound: 0.0 }
    }

    pub fn with_text(&self, text: String) -> Expr {
        Expr { text, ..*self }
    }

    /// Clamps a float that may be past the bound.
    pub fn within(self, bound: f64) -> Expr {
        if !self.ty.scalar.is_float() || self.bound <= bound {
            return self;
        }
        let bound = bound.floor();
        Expr { text: format!("clamp({self}, -{bound}.0, {bound}.0)"), bound, ..self }
    }

    /// Makes it a term of which so many, and a start, can be summed without rounding.
    pub fn summable(self, count: usize) -> Expr {
        let bound = self.ty.limit() / 2.0 / count.max(1) as f64;
        self.within(bound)
    }

    pub fn plus(self, sign: &str, other: Expr) -> Expr {
        let (a, b) = (self.summable(1), other.summable(1));
        Expr { text: format!("({a} {sign} {b})"), bound: a.bound + b.bound, ..a }
    }

    pub fn times(self, other: Expr) -> Expr {
        let limit = self.ty.limit();
        let a = if self.bound * other.bound > limit { self.within(limit.sqrt()) } else { self };
        let b = other.within(limit / a.bound.max(1.0));
        Expr { text: format!("({a} * {b})"), bound: a.bound * b.bound, ..a }
    }

    /// Text whose value is that of one of two expressions.
    pub fn either(a: &Expr, b: &Expr, text: String) -> Expr {
        Expr { text, ty: a.ty, bound: a.bound.max(b.bound) }
    }
}

impl Generator<'_> {
    pub(super) fn literal(&mut self, ty: Ty) -> Expr {
        if ty.scalar.is_int() && self.choose.one_in(5) {
            let (least, most) = ty.scalar.int_range();
            let value = self.choose.pick(&[most, least, most - 1, most / 2 + 1, 127, 31, 32, 64, 255, 256, 65535]);
            return Expr::whole(ty, value);
        }
        Expr::whole(ty, self.choose.pick(&[1, 0, 2, 3, -1, 4, 5, -2, 7, 8]))
    }

    pub(super) fn convert(&mut self, mut value: Expr, ty: Ty) -> Expr {
        if value.ty.lanes > 1 && value.ty.lanes != ty.lanes {
            value =
                Expr { text: format!("{value}[{}]", self.choose.below(value.ty.lanes)), ty: value.ty.lane(), ..value };
        }
        let (from, to) = (value.ty.scalar, Ty { lanes: value.ty.lanes, ..ty });
        let cast = |value: Expr, bound: f64| Expr { text: format!("({value} as {to})"), ty: to, bound };
        let value = match to.scalar {
            scalar if scalar == from => value,
            Scalar::Bool => {
                let (sign, other) = (self.comparison(), self.literal(value.ty.lane()));
                Expr::new(to, format!("({value} {sign} {other})"))
            }
            scalar if scalar.is_float() && from.is_float() => {
                let bound = value.bound.min(to.limit());
                cast(value.within(bound), bound)
            }
            scalar if scalar.is_float() && from.bytes() == 1 => cast(value, 255.0),
            scalar if scalar.is_float() => cast(value.with_text(format!("({value} % 16)")), 15.0),
            _ if from.is_int() && self.choose.one_in(6) => Expr::new(to, format!("saturate::<{to}>({value})")),
            _ => cast(value, 0.0),
        };
        if value.ty == ty { value } else { Expr { text: format!("{ty}({value})"), ty, ..value } }
    }

    pub(super) fn leaf(&mut self, ty: Ty) -> Expr {
        // An index may be loaded from an array whose own index is, but only while the bytes last.
        let value = match self.choose.below(10) {
            7 => return self.literal(ty),
            8 if !self.indices.is_empty() => Expr::new(Ty::I32, self.choose.pick(&self.indices).name),
            9 if self.choose.one_in(3) => Expr::new(Ty::I32, self.choose.pick(&self.sizes).text),
            _ => self.load(),
        };
        self.convert(value, ty)
    }

    pub(super) fn comparison(&mut self) -> &'static str {
        self.choose.pick(&[">", "<", ">=", "<=", "!=", "=="])
    }

    pub(super) fn test(&mut self, depth: usize) -> Expr {
        let text = match self.choose.below(if depth == 0 { 7 } else { 10 }) {
            0..=2 => return self.leaf(Ty::BOOL),
            3 | 4 => {
                let ty = self.scalar_type();
                let (a, b) = (self.expr(ty, depth.saturating_sub(1)), self.leaf(ty));
                format!("({a} {} {b})", self.comparison())
            }
            5 | 6 => format!("({} {} {})", self.position(2), self.comparison(), self.position(1)),
            7 => format!("(!{})", self.test(depth - 1)),
            _ => {
                let sign = self.choose.pick(&["&&", "||", "&", "|", "^"]);
                format!("({} {sign} {})", self.test(depth - 1), self.test(depth - 1))
            }
        };
        Expr::new(Ty::BOOL, text)
    }

    /// Arithmetic on indices and sizes, of which range analysis can know much.
    pub(super) fn position(&mut self, depth: usize) -> String {
        let constant = self.choose.pick(&[1, 2, 3, 4, 7, 8, 16, -1, -3, 1 << 30, i32::MAX]);
        match self.choose.below(if depth == 0 { 4 } else { 12 }) {
            0 | 1 if !self.indices.is_empty() => self.choose.pick_recent(&self.indices).name,
            2 if !self.indices.is_empty() => self.choose.pick_recent(&self.indices).axis.text,
            0..=2 => self.choose.pick(&self.sizes).text,
            3 => format!("({constant})"),
            4..=7 => {
                let sign = self.choose.pick(&["+", "-", "*", "/", "%", "&", ">>", "<<", "|", "^"]);
                format!("({} {sign} {constant})", self.position(depth - 1))
            }
            8 => format!("({} {} {})", self.position(depth - 1), self.choose.pick(&["+", "-", "*"]), self.position(0)),
            9 => format!("{}({}, {})", self.choose.pick(&["min", "max"]), self.position(depth - 1), self.position(0)),
            10 => format!("abs({})", self.position(depth - 1)),
            _ => format!("({} as {} as i32)", self.position(depth - 1), self.choose.pick(&["u8", "i8", "u32", "i64"])),
        }
    }

    /// An expression of a random small depth.
    pub(super) fn term(&mut self, ty: Ty) -> Expr {
        let depth = self.choose.pick(&[0, 1, 1, 2, 3]);
        self.expr(ty, depth)
    }

    pub(super) fn expr(&mut self, ty: Ty, depth: usize) -> Expr {
        if ty == Ty::BOOL {
            return self.test(depth);
        }
        if depth == 0 {
            return self.leaf(ty);
        }
        let a = self.expr(ty, depth - 1);
        self.around(a, depth - 1)
    }

    /// One more operation on a value. Its other operands have at most this depth.
    pub(super) fn around(&mut self, a: Expr, depth: usize) -> Expr {
        let (ty, choice) = (a.ty, self.choose.below(20));
        if ty.scalar == Scalar::Bool {
            return a.with_text(format!("({a} {} {})", ["^", "&", "|"][choice % 3], self.test(0)));
        }
        let b = if self.choose.one_in(3) { self.literal(ty) } else { self.expr(ty, depth / 2) };
        match choice {
            0..=2 => a.plus("+", b),
            3 => a.plus("-", b),
            4 | 5 => a.times(b),
            6 | 7 => Expr::either(&a, &b, format!("{}({a}, {b})", ["min", "max"][choice - 6])),
            8 => Expr::either(&a, &b, format!("select({}, {a}, {b})", self.test(depth))),
            9 => Expr::either(&a, &b, format!("(if {} {{ {a} }} else {{ {b} }})", self.test(depth))),
            10 => Expr::either(&a, &b, format!("select({a} {} {b}, {b}, {a})", self.comparison())),
            11 => {
                let other = Ty { lanes: ty.lanes, ..self.scalar_type() };
                let widened = self.convert(a, other);
                let worked = if depth == 0 { widened } else { self.around(widened, depth - 1) };
                self.convert(worked, ty)
            }
            12 => self.construct(a, b),
            _ if ty.scalar.is_float() => self.float_operation(a, b),
            _ => self.integer_operation(a, b),
        }
    }

    fn construct(&mut self, a: Expr, b: Expr) -> Expr {
        let ty = a.ty;
        let text = match self.choose.below(7) {
            0 if ty.lanes == 1 => format!("lesser({a}, {b})"),
            1 => format!("both({a}, {b}).{}", self.choose.below(2)),
            2 => format!("[{a}, {b}, {}][{}]", Expr::whole(ty, 0), self.index_by_data(&Axis::constant(3))),
            3 if ty.lanes == 1 => format!("{}({ty}x2({a}, {b}))", self.choose.pick(&["min", "max"])),
            3 => format!("{ty}({})", list((0..ty.lanes).rev().map(|lane| format!("{}[{lane}]", [&a, &b][lane % 2])))),
            4 if ty == Ty::I32 => format!("(Pair {{ key: {a}, flag: {b} > 0 }}).key"),
            5 if ty == Ty::I32 => format!("total([{a}, {b}, 1])"),
            _ => {
                let name = self.name("t");
                format!("({{ let mut {name} = {a}; if {} {{ {name} = {b}; }} {name} }})", self.test(0))
            }
        };
        Expr::either(&a, &b, text)
    }

    fn float_operation(&mut self, a: Expr, b: Expr) -> Expr {
        let ty = a.ty;
        match self.choose.below(9) {
            0 => a.with_text(format!("abs({a})")),
            1 => a.with_text(format!("(-{a})")),
            2 => a.with_text(format!("{}({a} * 0.25)", self.choose.pick(&["floor", "ceil", "round", "trunc"]))),
            3 => a.with_text(format!("floor({} / 3.0)", a.clone().within(200.0))),
            4 => a.with_text(format!("floor(sqrt(abs({})))", a.clone().within(200.0))),
            5 => a.with_text(format!("({a} % 5.0)")),
            6 => {
                let (a, b) = (a.within(30.0), b.within(30.0));
                Expr { text: format!("fma({a}, {b}, {})", Expr::whole(ty, 1)), ty, bound: 901.0 }
            }
            7 => Expr::either(&a, &b, format!("select(is_nan({a}), {b}, {a})")),
            _ => {
                let special = format!("{}::{}", ty.scalar, self.choose.pick(&["NAN", "INFINITY", "NEG_INFINITY"]));
                let special = self.convert(Expr::new(ty.lane(), special), ty);
                a.with_text(format!("select({}, {special}, {a})", self.test(0)))
            }
        }
    }

    fn integer_operation(&mut self, a: Expr, b: Expr) -> Expr {
        let (ty, divide) = (a.ty, self.choose.pick(&["/", "%"]));
        a.with_text(match self.choose.below(12) {
            0 | 1 => format!("({a} {} {b})", self.choose.pick(&["&", "|", "^"])),
            2 => {
                format!("({a} {} {})", self.choose.pick(&[">>", "<<"]), self.choose.pick(&[1, 2, 4, 7, 8, 15, 31, 33]))
            }
            3 => format!("({a} {} {b})", self.choose.pick(&[">>", "<<"])),
            4 => format!("({a} {divide} {})", self.choose.pick(&[2, 3, 4, 5, 7, 9, 16, 127])),
            5 if self.is_risky => format!("({a} {divide} {b})"),
            5 => format!("({a} {divide} ({b} | 1))"),
            6 => format!("saturating_{}({a}, {b})", self.choose.pick(&["add", "sub"])),
            7 => {
                format!("{}({a})", self.choose.pick(&["count_ones", "leading_zeros", "trailing_zeros", "reverse_bits"]))
            }
            8 if ty.scalar.is_signed() => format!("{}({a})", self.choose.pick(&["abs", "-", "!"])),
            9 if ty.lanes == 1 && ty.scalar.bytes() == 4 => {
                let bytes = self.choose.pick(&["u8x4", "i8x4", "u16x2"]);
                let lanes = &bytes[bytes.len() - 1..];
                format!("dot(bitcast::<{bytes}>({a}) as {ty}x{lanes}, bitcast::<{bytes}>({b}) as {ty}x{lanes})")
            }
            10 => {
                let position = Expr::new(Ty::I32, self.position(2));
                format!("({a} + {})", self.convert(position, ty))
            }
            _ => format!("clamp({a}, {}, {b})", self.literal(ty)),
        })
    }
}
