//! The way out of an error: the conversion that is missing, or the spelling of a habit from Rust, NumPy or C.

use tine_vulkan::Scalar;

use super::expr::Node;
use super::operators::Operand;
use super::{Class, Typer, built_ins};
use crate::check::items::Typed;
use crate::check::types::Ty;
use crate::diagnostic::{Diagnostic, nearest_name};
use crate::source::Span;
use crate::syntax::ast::{self, Call, ExprKind, Name};

const LENGTHS: &str = "an array's lengths are the sizes in its type: in `a: f32[n, m]` they are `n` and `m`";
const LOOPS: &str = "loop over the indices: `for i in 0..n { … a[i] … }`";
const TRANSPOSE: &str = "write `[for x in 0..m, y in 0..n => a[y, x]]`";

pub fn for_value(name: &str) -> Option<&'static str> {
    Some(match name {
        "True" | "False" => "write `true` or `false`",
        "pi" | "PI" | "M_PI" => "write `f32::PI`",
        "inf" | "INFINITY" | "HUGE_VAL" => "write `f32::INFINITY`",
        "nan" | "NAN" | "NaN" => "write `f32::NAN`",
        "INT_MAX" | "INT_MIN" | "FLT_MAX" => "write `i32::MAX`, `i32::MIN` or `f32::MAX`",
        "None" | "NULL" | "null" => "there is no absent value: use a `bool` beside the value, or a number such as -1",
        "threadIdx" | "blockIdx" | "gl_GlobalInvocationID" => "there are no threads: write the whole loop",
        "_" => "`_` discards a value, and cannot be read",
        _ => return None,
    })
}

pub fn for_type(name: &str) -> Option<String> {
    let scalar = match name {
        "int" | "usize" | "isize" | "size_t" => "i32".into(),
        "uint" | "unsigned" => "u32".into(),
        "long" => "i64".into(),
        "short" => "i16".into(),
        "char" | "uchar" | "byte" => "u8".into(),
        "float" => "f32".into(),
        "double" => "f64".into(),
        "half" => "f16".into(),
        "boolean" => "bool".into(),
        "vec2" | "vec3" | "vec4" | "float2" | "float3" | "float4" => format!("f32x{}", &name[name.len() - 1..]),
        "Vec" | "Array" | "ndarray" | "Tensor" => "f32[n]".into(),
        _ => {
            let bits = |prefix| name.trim_end_matches("_t").strip_prefix(prefix);
            let short =
                ["float", "int", "uint"].into_iter().find_map(|kind| Some(format!("{}{}", &kind[..1], bits(kind)?)));
            short.filter(|short| Scalar::from_name(short).is_some())?
        }
    };
    Some(format!("write `{scalar}`"))
}

pub fn for_function(name: &str) -> Option<String> {
    let renamed = match name {
        "fabs" | "fabsf" | "absolute" => "abs",
        "fmin" | "fminf" | "minimum" | "amin" => "min",
        "fmax" | "fmaxf" | "maximum" | "amax" => "max",
        "ln" => "log",
        "power" | "powi" => "pow",
        "clip" => "clamp",
        "lerp" => "mix",
        "isnan" => "is_nan",
        "prod" => "product",
        "mul_add" => "fma",
        "arctan2" => "atan2",
        "popcount" => "count_ones",
        _ => name.strip_suffix('f').filter(|stem| built_ins::names().any(|known| known == *stem)).unwrap_or(""),
    };
    let help = match name {
        _ if !renamed.is_empty() => return Some(format!("it is called `{renamed}`")),
        "len" | "size" | "shape" | "length" | "sizeof" => LENGTHS,
        "range" | "arange" => "a range is written `0..n`, and an array of its values `[for i in 0..n => i]`",
        "zeros" | "zeros_like" | "empty" => "`let mut a: f32[n, m];` is all zeros",
        "ones" | "full" | "fill" => "`[1.0; n, m]` repeats a value",
        "array" => "an array is written `[1.0, 2.0]`",
        "int" | "float" | "double" | "astype" | "into" => "convert with `as`, as in `x as f32`",
        "mean" | "average" => "write `sum(a) / n as f32`",
        "fmod" | "mod" => "write `a % b`",
        "atan" => "write `atan2(x, 1.0)`",
        "log10" => "write `log(x) / log(10.0)`",
        "transpose" => TRANSPOSE,
        "iter" | "iter_mut" | "into_iter" | "enumerate" | "zip" | "map" => LOOPS,
        "clone" | "copy" | "to_vec" => "assigning copies: write `let mut b = a;`",
        "push" | "append" => "arrays do not grow: declare one that is long enough, and count what you store",
        "swap" => "write `(a, b) = (b, a);`",
        "wrapping_add" | "wrapping_sub" | "wrapping_mul" => "`+`, `-` and `*` wrap already",
        "rev" | "step_by" => "put the range in brackets after `in`, as in `for i in (0..n).rev()`",
        "print" | "printf" | "println" => "a program cannot print: return the value as one more result",
        _ => return None,
    };
    Some(help.into())
}

impl<'a> Typer<'_, 'a> {
    /// The source at a span, if it is short enough for a message.
    pub(super) fn quote(&self, span: Span) -> &'a str {
        Some(self.checker.sources.text(span)).filter(|text| text.len() <= 40 && !text.contains('\n')).unwrap_or("…")
    }

    /// Like `quote`, in brackets where it has operators of its own.
    pub(super) fn quote_operand(&self, span: Span) -> String {
        let text = self.quote(span);
        let mut depth = 0;
        let is_compound = text.chars().any(|c| {
            depth += i32::from("([".contains(c)) - i32::from(")]".contains(c));
            depth == 0 && " +-*/%<>&|^=".contains(c)
        });
        if is_compound { format!("({text})") } else { text.into() }
    }

    fn scalar_of(&self, ty: &Ty) -> Option<Scalar> {
        self.inference.resolve(ty).as_lanes().map(|(scalar, _)| scalar)
    }

    /// How to make a float of a type that comes from an integer literal.
    fn float_literal_help(&self, ty: &Ty) -> Option<String> {
        let literal = self.inference.as_literal(self.inference.lane(ty)).filter(|literal| !literal.is_float)?;
        let text = self.quote(literal.span);
        let is_decimal = text.trim_start_matches('-').chars().all(|c| c.is_ascii_digit() || c == '_');
        is_decimal.then(|| format!("`{text}` is an integer; a float is written `{text}.0`"))
    }

    pub(super) fn conversion_help(&self, wanted: &Ty, found: &Ty, span: Span) -> Option<String> {
        let text = self.quote_operand(span);
        let (wanted, found) = (self.inference.shallow(wanted), self.inference.shallow(found));
        match (wanted, found) {
            (Ty::Array(_, a), Ty::Array(_, b)) if a.len() != b.len() => {
                return Some("the numbers of axes differ".into());
            }
            (Ty::Array(a, _), Ty::Array(b, _)) if self.scalar_of(a) != self.scalar_of(b) => {
                let each = || "convert each element, as in `[for i in 0..n => a[i] as f32]`".into();
                return Some(self.float_literal_help(b).filter(|_| self.is_float(a)).unwrap_or_else(each));
            }
            (Ty::Array(_, a), Ty::Array(_, b)) if a != b => {
                return Some("lengths match only if they are equal whatever the sizes are".into());
            }
            (Ty::Array(..), _) if found.is_scalar_or_vector() => return Some(format!("`[{text}; n]` repeats a value")),
            (_, Ty::Array(..)) if wanted.is_scalar_or_vector() => {
                return Some(format!("take an element, as in `{text}[i]`"));
            }
            _ => {}
        }
        let (to, to_lanes) = self.inference.resolve(wanted).as_lanes()?;
        let (from, from_lanes) = self.inference.resolve(found).as_lanes()?;
        let target = self.inference.show(&self.inference.resolve(wanted), &[], &[]);
        Some(match (to, to_lanes, from_lanes) {
            (Scalar::Bool, 1, 2..) if from == Scalar::Bool => {
                "write `any(…)` or `all(…)`, or choose by lane with `select`".into()
            }
            (_, 1, 2..) => format!("take a lane, as in `{text}[0]`"),
            (_, 2.., 1) => format!("`{target}(x)` repeats a scalar"),
            _ if to_lanes != from_lanes => format!("build it from its lanes: `{target}(v[0], v[1], …)`"),
            (Scalar::Bool, ..) => format!("compare it: `{text} != {}`", if from.is_float() { "0.0" } else { "0" }),
            _ => {
                let literal = if to.is_float() { found } else { wanted };
                let help = self.float_literal_help(literal).filter(|_| to.is_float() || from.is_float());
                self.literal_or_cast(help, literal, span, format!("`{text} as {target}`"))
            }
        })
    }

    /// Offers only to respell the literal where it is the operand itself, and else both ways out.
    fn literal_or_cast(&self, literal_help: Option<String>, literal: &Ty, span: Span, cast: String) -> String {
        match literal_help {
            Some(help) if self.inference.as_literal(literal).is_some_and(|literal| literal.span == span) => help,
            Some(help) => format!("{help}; or convert with {cast}"),
            None => format!("nothing converts by itself: write {cast}"),
        }
    }

    fn is_float(&self, ty: &Ty) -> bool {
        self.scalar_of(ty).is_some_and(Scalar::is_float)
    }

    /// Converts the operand that loses less by it.
    pub(super) fn mixing_help(&self, left: Operand, right: Operand) -> Option<String> {
        let rank = |(ty, _): Operand| self.scalar_of(ty).map(|scalar| (scalar.is_float(), scalar.bits()));
        let (narrow, wide) = if rank(left) < rank(right) { (left, right) } else { (right, left) };
        let (_, lanes) = self.inference.resolve(narrow.0).as_lanes()?;
        let (scalar, wide_lanes) = self.inference.resolve(wide.0).as_lanes()?;
        let wanted = Ty::Scalar(scalar).with_lanes(if lanes == 1 || wide_lanes == 1 { lanes } else { wide_lanes });
        self.conversion_help(&wanted, narrow.0, narrow.1)
    }

    pub(super) fn class_help(&self, class: Class, user: &str, ty: &Ty, span: Span) -> Option<String> {
        let text = self.quote_operand(span);
        Some(match (self.inference.shallow(ty), class) {
            (Ty::Array(..), _) if user == "an index" => "gather with `[for i in 0..n => a[at[i]]]`".into(),
            (Ty::Array(..), _) => format!("nothing works on whole arrays: write `[for i in 0..n => … {text}[i] …]`"),
            (Ty::Tuple(_) | Ty::Struct(_), _) if user == "select" => "choose with `if … { … } else { … }`".into(),
            (Ty::Tuple(_) | Ty::Struct(_), _) => "apply it to each field".into(),
            (_, Class::Signed) => format!("cast to a signed type first, or write `0 - {text}` to wrap"),
            (_, Class::IntegerOrBool) if user == "^" => "`^` is exclusive or; a power is `pow(x, y)`".into(),
            (_, Class::Integer) if user == "saturate" => "`as` already saturates a float".into(),
            _ => {
                let (_, lanes) = self.inference.resolve(ty).as_lanes()?;
                let scalar = match class {
                    Class::Bool => Scalar::Bool,
                    Class::Float => Scalar::F32,
                    _ => Scalar::I32,
                };
                return self.conversion_help(&Ty::Scalar(scalar).with_lanes(lanes), ty, span);
            }
        })
    }

    pub(super) fn field_help(&self, ty: &Ty, name: &str, base: Span) -> Option<String> {
        let text = self.quote(base);
        Some(match ty {
            Ty::Struct(def) => match nearest_name(name, def.fields.keys()) {
                Some(nearest) => format!("did you mean `{nearest}`?"),
                None => format!("its fields are `{}`", def.fields.keys().cloned().collect::<Vec<_>>().join("`, `")),
            },
            Ty::Tuple(_) => "a tuple's fields count from 0".into(),
            Ty::Vector(..) => {
                let lane = ["xyzw", "rgba"].into_iter().find_map(|letters| letters.find(name)).unwrap_or(0);
                format!("a lane is written `{text}[{lane}]`")
            }
            Ty::Array(..) if name == "T" => TRANSPOSE.into(),
            Ty::Array(element, _) if element.fields().next().is_some() => format!("index first: `{text}[i].{name}`"),
            Ty::Array(..) => LENGTHS.into(),
            _ => return None,
        })
    }

    /// Refuses `np.sqrt` and its like.
    pub(super) fn refuse_module(&mut self, base: ast::Expr, member: Name) -> Typed<()> {
        match *base.kind {
            ExprKind::Name(name)
                if ["np", "numpy", "math", "Math", "std"].contains(&name.text) && self.is_unknown(name) =>
            {
                let text = member.text;
                let help = for_function(text).or(for_value(text).map(String::from)).or(for_type(text));
                let help = help.unwrap_or("call a built-in by its bare name, as in `sqrt(x)`".into());
                self.refuse(base.span.to(member.span), format!("there is no module `{}`", name.text), help)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn refuse_method(&mut self, mut receiver: ast::Expr<'a>, mut call: Call<'a>) -> Node<'a> {
        while let ExprKind::Method(inner, first) = *receiver.kind {
            (receiver, call) = (inner, first);
        }
        self.refuse_module(receiver, call.name)?;
        let name = call.name.text;
        let is_function =
            self.checker.program.functions.contains_key(name) || built_ins::names().any(|known| known == name);
        let mut error = Diagnostic::error(format!("there are no methods, so `.{name}(…)` does not work"));
        error.help = if is_function {
            let args: Vec<&str> = [receiver].iter().chain(call.args).map(|arg| self.quote(arg.span)).collect();
            Some(format!("write `{name}({})`", args.join(", ")))
        } else {
            for_function(name).or(Some("call a function, as in `f(x)`".into()))
        };
        Err(self.report(error.label(call.name.span, "")))
    }

    pub(super) fn refuse_range<T>(&mut self, found: ast::Expr) -> Typed<T> {
        let help = match *found.kind {
            ExprKind::Call(Call { name, args, .. }) if name.text == "range" => match *args {
                [high] => format!("write `0..{}`", self.quote(high.span)),
                [low, high] => format!("write `{}..{}`", self.quote(low.span), self.quote(high.span)),
                _ => "write `(low..high).step_by(k)`, with `.rev()` to count down".into(),
            },
            _ => LOOPS.into(),
        };
        self.refuse(found.span, "`for` takes a range, such as `0..n`", help)
    }
}
