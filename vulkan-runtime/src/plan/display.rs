//! Signatures as source code spells them.

use std::fmt;

use super::{Expr, Operator, Signature, Size, ValueType};

impl Signature {
    /// Spells a type of this signature, such as `f32x3[n, m - 1]`.
    pub fn spell_type(&self, ty: &ValueType) -> String {
        spell_type(ty, &self.sizes)
    }

    /// Spells a length of this signature, such as `2 * n + 1`.
    pub fn spell_length(&self, length: &Expr) -> String {
        spell(length, &self.sizes, 0)
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "fn {}", self.name)?;
        if !self.sizes.is_empty() {
            let size = |size: &Size| format!("{}{}", if size.is_const { "const " } else { "" }, size.name);
            write!(f, "<{}>", list(self.sizes.iter().map(size)))?;
        }
        let params = self.params.iter().map(|param| format!("{}: {}", param.name, self.spell_type(&param.ty)));
        write!(f, "({})", list(params))?;
        let results = list(self.results.iter().map(|result| self.spell_type(result)));
        match self.results.len() {
            0 => Ok(()),
            1 => write!(f, " -> {results}"),
            _ => write!(f, " -> ({results})"),
        }
    }
}

/// A type alone does not know the names of sizes, and shows them by place. [`Signature::spell_type`] names them.
impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&spell_type(self, &[]))
    }
}

pub(crate) fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn spell_type(ty: &ValueType, sizes: &[Size]) -> String {
    let element = if ty.lanes == 1 { ty.scalar.to_string() } else { format!("{}x{}", ty.scalar, ty.lanes) };
    if ty.axes.is_empty() {
        return element;
    }
    format!("{element}[{}]", list(ty.axes.iter().map(|axis| spell(axis, sizes, 0))))
}

/// Puts parentheses around an operator that binds less tightly than `tightness`.
fn spell(expr: &Expr, sizes: &[Size], tightness: u8) -> String {
    let whole = |expr| spell(expr, sizes, 0);
    let (operator, a, b) = match expr {
        Expr::Const(value) => return value.to_string(),
        Expr::Var(var) => return sizes.get(*var as usize).map_or_else(|| format!("${var}"), |size| size.name.clone()),
        Expr::Select(test, a, b) => return format!("select({})", list([whole(test), whole(a), whole(b)])),
        Expr::Wrap(scalar, value) => return format!("({} as {scalar})", spell(value, sizes, u8::MAX)),
        Expr::Length(length) => return spell(length, sizes, tightness),
        Expr::Binary(operator, a, b) => (operator, a, b),
    };
    let (symbol, own) = match operator {
        Operator::Min => return format!("min({}, {})", whole(a), whole(b)),
        Operator::Max => return format!("max({}, {})", whole(a), whole(b)),
        Operator::Eq => ("==", 1),
        Operator::Lt => ("<", 1),
        Operator::Or => ("|", 2),
        Operator::Xor => ("^", 3),
        Operator::And => ("&", 4),
        Operator::Shl => ("<<", 5),
        Operator::Shr => (">>", 5),
        Operator::Add => ("+", 6),
        Operator::Sub => ("-", 6),
        Operator::Mul => ("*", 7),
        Operator::Div => ("/", 7),
        Operator::Rem => ("%", 7),
    };
    let left = spell(a, sizes, own);
    let text = match (operator, &**b) {
        (Operator::Add, Expr::Const(value @ ..0)) => format!("{left} - {}", value.unsigned_abs()),
        _ => format!("{left} {symbol} {}", spell(b, sizes, own + 1)),
    };
    if own < tightness { format!("({text})") } else { text }
}
