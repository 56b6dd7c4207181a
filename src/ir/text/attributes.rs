//! What an operation holds beside its operands, as trees of words and strings.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use tine_vulkan::Array;
use tine_vulkan::plan::{Expr, Operator};

use super::names::{Named, read_const};
use crate::ir::*;

pub(super) enum Attribute {
    /// `word`, or `word[attributes]`.
    Node(String, Vec<Attribute>),
    Text(Arc<str>),
}

use Attribute::{Node, Text};

pub(super) fn node(name: &str, children: impl IntoIterator<Item = Attribute>) -> Attribute {
    Node(name.into(), children.into_iter().collect())
}

pub(super) fn word(word: impl ToString) -> Attribute {
    Node(word.to_string(), Vec::new())
}

/// Displays a list in brackets, unless it is empty.
pub(super) struct List<'a>(pub &'a [Attribute]);

impl fmt::Display for List<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (place, attribute) in self.0.iter().enumerate() {
            f.write_str(if place == 0 { "[" } else { ", " })?;
            match attribute {
                Node(name, children) => write!(f, "{name}{}", List(children))?,
                Text(text) => write!(f, "{}", serde_json::Value::from(&**text))?,
            }
        }
        if self.0.is_empty() { Ok(()) } else { f.write_str("]") }
    }
}

impl Attribute {
    fn word(&self) -> Option<&str> {
        if let Node(word, children) = self { children.is_empty().then_some(word) } else { None }
    }

    fn number<T: FromStr>(&self) -> Option<T> {
        self.word()?.parse().ok()
    }

    fn operator(&self) -> Option<Binary> {
        Binary::named(self.word()?)
    }

    /// The children, if this is a node of that name.
    fn children(&self, name: &str) -> Option<&[Attribute]> {
        if let Node(word, children) = self { (word == name).then_some(children) } else { None }
    }

    /// The number in `name[number]`.
    pub(super) fn setting<T: FromStr>(&self, name: &str) -> Option<T> {
        if let [value] = self.children(name)? { value.number() } else { None }
    }
}

pub(super) fn of_op(op: &Op) -> Vec<Attribute> {
    match op {
        Op::Length(length) => vec![of_expr(length)],
        Op::Native(native) => vec![word(native.name())],
        Op::Array(decl) => of_array(decl),
        Op::Update(op) | Op::Prefix(op) | Op::SubgroupReduce(op) | Op::SubgroupScan(op) | Op::Atomic(op) => {
            vec![word(op.name())]
        }
        Op::Check(check) | Op::Report(check) => match check {
            Check::Bounds => vec![word("bounds")],
            Check::Divisor => vec![word("divisor")],
            Check::Length(spelling) => vec![word("length"), Text(spelling.clone())],
            Check::Assert(message) => vec![word("assert"), Text(message.clone())],
        },
        Op::Fork(fork) => {
            let mapping = match fork.mapping {
                Mapping::Undecided => None,
                Mapping::Invocations { width, height } => Some(node("invocations", [word(width), word(height)])),
                Mapping::Groups { size } => Some(node("groups", [word(size)])),
            };
            fork.reduces.iter().map(|op| word(op.name())).chain(mapping).collect()
        }
        Op::Matrix(MatrixOp::Load(lines) | MatrixOp::Store(lines)) => {
            vec![node(if lines.are_columns { "columns" } else { "rows" }, [word(lines.pitch)])]
        }
        Op::Call(callee) => vec![word(callee.index())],
        Op::Kernel(kernel) => {
            let subgroup = kernel.subgroup_size.map(|size| node("subgroup", [word(size)]));
            [Text(kernel.name.clone()), node("group", [word(kernel.group_size)])].into_iter().chain(subgroup).collect()
        }
        _ => Vec::new(),
    }
}

/// Whether [`Op::name`] gives this word for some operation.
pub fn is_op_name(name: &str) -> bool {
    const WITH_ATTRIBUTES: &str = "length native input output local shared table update prefix subgroup_reduce \
        subgroup_scan atomic check report call kernel matrix matrix_load matrix_store";
    to_op(name, &[]).is_some() || WITH_ATTRIBUTES.split(' ').any(|known| known == name)
}

pub(super) fn to_op(name: &str, attributes: &[Attribute]) -> Option<Op> {
    Some(match (name, attributes) {
        ("length", [length]) => Op::Length(Arc::new(to_expr(length)?)),
        ("input" | "output" | "local" | "shared" | "matrix" | "table", _) => Op::Array(to_array(name, attributes)?),
        ("native", [op]) => Op::Native(Native::ALL.into_iter().find(|native| op.word() == Some(native.name()))?),
        ("update", [op]) => Op::Update(op.operator()?),
        ("prefix", [op]) => Op::Prefix(op.operator()?),
        ("subgroup_reduce", [op]) => Op::SubgroupReduce(op.operator()?),
        ("subgroup_scan", [op]) => Op::SubgroupScan(op.operator()?),
        ("atomic", [op]) => Op::Atomic(op.operator()?),
        ("check", [kind, rest @ ..]) => Op::Check(to_check(kind, rest)?),
        ("report", [kind, rest @ ..]) => Op::Report(to_check(kind, rest)?),
        ("matrix_load", [lines]) => Op::Matrix(MatrixOp::Load(to_lines(lines)?)),
        ("matrix_store", [lines]) => Op::Matrix(MatrixOp::Store(to_lines(lines)?)),
        ("fork", _) => Op::Fork(to_fork(attributes)?),
        ("call", [callee]) => Op::Call(FuncId::new(callee.number::<u32>()? as usize)),
        ("kernel", [Text(name), group, rest @ ..]) => Op::Kernel(Kernel {
            name: name.clone(),
            group_size: group.setting("group")?,
            subgroup_size: optional_setting(rest, "subgroup")?,
        }),
        (_, []) => to_plain_op(name)?,
        _ => return None,
    })
}

fn to_plain_op(name: &str) -> Option<Op> {
    use Op::{Barrier, Bitcast, Cast, CompareExchange, Copy, Failed, Fetch, Fill, Fma, For, If, Load, Read, Select};
    use Op::{Shuffle, Store, Submit, While, Write};
    [Select, Cast, Bitcast, Fma, Load, Store, Fill, Copy, If, For, While]
        .into_iter()
        .chain([Barrier, Shuffle, Read, Write, CompareExchange, Failed, Fetch, Submit])
        .chain([MatrixOp::Clear, MatrixOp::MultiplyAdd].map(Op::Matrix))
        .find(|op| op.name() == name)
        .or_else(|| Unary::named(name).map(Op::Unary))
        .or_else(|| Binary::named(name).map(Op::Binary))
        .or_else(|| Compare::named(name).map(Op::Compare))
}

/// Reads a list that is empty, or is just `name[number]`.
fn optional_setting<T: FromStr>(attributes: &[Attribute], name: &str) -> Option<Option<T>> {
    match attributes {
        [] => Some(None),
        [setting] => setting.setting(name).map(Some),
        _ => None,
    }
}

fn to_check(kind: &Attribute, rest: &[Attribute]) -> Option<Check> {
    match (kind.word()?, rest) {
        ("bounds", []) => Some(Check::Bounds),
        ("divisor", []) => Some(Check::Divisor),
        ("length", [Text(spelling)]) => Some(Check::Length(spelling.clone())),
        ("assert", [Text(message)]) => Some(Check::Assert(message.clone())),
        _ => None,
    }
}

fn to_lines(lines: &Attribute) -> Option<Lines> {
    let columns = lines.setting("columns");
    Some(Lines { pitch: columns.or_else(|| lines.setting("rows"))?, are_columns: columns.is_some() })
}

fn to_fork(attributes: &[Attribute]) -> Option<Fork> {
    let mut fork = Fork::default();
    for attribute in attributes {
        if let Some([width, height]) = attribute.children("invocations") {
            fork.mapping = Mapping::Invocations { width: width.number()?, height: height.number()? };
        } else if let Some(size) = attribute.setting("groups") {
            fork.mapping = Mapping::Groups { size };
        } else {
            fork.reduces.push(attribute.operator()?);
        }
    }
    Some(fork)
}

fn of_array(decl: &ArrayDecl) -> Vec<Attribute> {
    let name = Text(decl.name.clone());
    let mut attributes = match &decl.storage {
        Storage::Input(place) | Storage::Output(place) => vec![word(place), name],
        Storage::Local | Storage::Shared => vec![name],
        Storage::Matrix(role) => vec![name, word(role.name())],
        Storage::Table(table) => {
            let ty = table.scalar();
            let values = (0..table.bytes().len() / ty.bytes()).map(|at| word(Const::from_bits(ty, table.bits_at(at))));
            vec![name, node(ty.name(), table.shape().iter().map(word)), node("values", values)]
        }
    };
    attributes.extend(decl.padded_axis.map(|axis| node("padded", [word(axis)])));
    attributes
}

fn to_array(storage: &str, attributes: &[Attribute]) -> Option<ArrayDecl> {
    let (name, storage, rest) = match (storage, attributes) {
        ("input", [place, Text(name), rest @ ..]) => (name, Storage::Input(place.number()?), rest),
        ("output", [place, Text(name), rest @ ..]) => (name, Storage::Output(place.number()?), rest),
        ("local", [Text(name), rest @ ..]) => (name, Storage::Local, rest),
        ("shared", [Text(name), rest @ ..]) => (name, Storage::Shared, rest),
        ("matrix", [Text(name), role, rest @ ..]) => (name, Storage::Matrix(MatrixRole::named(role.word()?)?), rest),
        ("table", [Text(name), Node(ty, shape), values, rest @ ..]) => {
            let ty = Scalar::from_name(ty)?;
            let mut bytes = Vec::new();
            for value in values.children("values")? {
                let value = read_const(value.word()?).filter(|value| value.ty == ty)?;
                bytes.extend(&value.bits.to_le_bytes()[..ty.bytes()]);
            }
            let shape = shape.iter().map(Attribute::number).collect::<Option<_>>()?;
            (name, Storage::Table(Arc::new(Array::from_bytes(ty, shape, bytes)?)), rest)
        }
        _ => return None,
    };
    Some(ArrayDecl { name: name.clone(), storage, padded_axis: optional_setting(rest, "padded")? })
}

fn of_expr(expr: &Expr) -> Attribute {
    match expr {
        Expr::Const(value) => word(value),
        Expr::Var(var) => word(format!("${var}")),
        Expr::Binary(operator, a, b) => node(operator.name(), [of_expr(a), of_expr(b)]),
        Expr::Select(test, a, b) => node("select", [of_expr(test), of_expr(a), of_expr(b)]),
        Expr::Wrap(ty, value) => node(ty.name(), [of_expr(value)]),
        Expr::Length(length) => node("length", [of_expr(length)]),
    }
}

fn to_expr(attribute: &Attribute) -> Option<Expr> {
    let Node(name, children) = attribute else { return None };
    let operand = |attribute| to_expr(attribute).map(Box::new);
    Some(match (name.as_str(), &children[..]) {
        (var, []) if var.starts_with('$') => Expr::Var(var[1..].parse().ok()?),
        (value, []) => Expr::Const(value.parse().ok()?),
        ("length", [length]) => Expr::Length(operand(length)?),
        (ty, [value]) => Expr::Wrap(Scalar::from_name(ty)?, operand(value)?),
        (operator, [a, b]) => Expr::Binary(Operator::named(operator)?, operand(a)?, operand(b)?),
        ("select", [test, a, b]) => Expr::Select(operand(test)?, operand(a)?, operand(b)?),
        _ => return None,
    })
}
