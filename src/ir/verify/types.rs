//! The number and types of each operation's operands, results and regions.

use std::iter::repeat_n;

use smallvec::SmallVec;
use tine_vulkan::plan::Expr;

use super::{Verdict, require};
use crate::ir::Scalar::{Bool, I32};
use crate::ir::*;

type Types = SmallVec<Scalar, 8>;

pub(super) fn check(func: &Function, inst: &Inst) -> Verdict {
    let checker = Checker { func, args: &inst.args, results: func.types(&inst.results) };
    let region_count = match inst.op {
        Op::If => 2,
        Op::For | Op::While | Op::Fork(_) | Op::Kernel(_) => 1,
        _ => 0,
    };
    require!(inst.regions.len() == region_count, "it must have {region_count} regions");
    let has_matrix = inst.args.iter().any(|&arg| role(func, arg).is_some());
    require!(!has_matrix || matches!(inst.op, Op::Matrix(_)), "it cannot take a matrix");
    match &inst.op {
        Op::Matrix(op) => checker.matrix(*op).and(checker.gives(&[])),
        Op::If | Op::For | Op::While | Op::Fork(_) | Op::Kernel(_) => checker.control(&inst.op, &inst.regions),
        Op::Array(decl) => checker.declaration(decl, inst),
        Op::Load | Op::Store | Op::Update(_) | Op::Fill | Op::Fetch => checker.access(&inst.op),
        Op::Read | Op::Write | Op::Atomic(_) | Op::CompareExchange => checker.raw_access(&inst.op),
        Op::Copy => checker.copy(),
        Op::Check(check) | Op::Report(check) => checker.check(check),
        Op::Call(_) => checker.gives(&[]),
        Op::Barrier | Op::Submit => checker.takes(&[]).and(checker.gives(&[])),
        op => checker.arithmetic(op),
    }
}

/// `ports` are the arrays that the callee declares, by place.
pub(super) fn check_call(func: &Function, args: &[ValueId], callee: &Function, ports: &[(u32, ValueId)]) -> Verdict {
    let params = callee.types(&callee[callee.body].params);
    let (scalars, arrays) = args.split_at(params.len().min(args.len()));
    expect(func, "scalar arguments", scalars, &params)?;
    require!(arrays.iter().all(|&array| func.array(array).is_some()), "only arrays may follow the scalars");
    for &(place, port) in ports {
        let &array = arrays.get(place as usize).ok_or_else(|| format!("array {place} is missing"))?;
        let fits = func.ty(array) == callee.ty(port) && func.shape(array).len() == callee.shape(port).len();
        require!(fits, "array {place} has another type or number of axes than the callee's");
        require!(is_writable(func, array) || !is_writable(callee, port), "array {place} may only be read");
    }
    Ok(())
}

fn is_writable(func: &Function, array: ValueId) -> bool {
    func.array(array).is_some_and(|decl| !matches!(decl.storage, Storage::Input(_) | Storage::Table(_)))
}

fn role(func: &Function, value: ValueId) -> Option<MatrixRole> {
    if let Storage::Matrix(role) = func.array(value)?.storage { Some(role) } else { None }
}

/// Requires scalars of these types.
fn expect(func: &Function, what: &str, values: &[ValueId], types: &[Scalar]) -> Verdict {
    require!(values.iter().all(|&value| func.array(value).is_none()), "one of its {what} is an array");
    same_types(what, &func.types(values), types)
}

fn same_types(what: &str, found: &[Scalar], wanted: &[Scalar]) -> Verdict {
    let list = |types: &[Scalar]| types.iter().map(|ty| ty.name()).collect::<Vec<_>>().join(", ");
    require!(found == wanted, "its {what} are ({}), and must be ({})", list(found), list(wanted));
    Ok(())
}

fn unary_applies(op: Unary, ty: Scalar) -> bool {
    match op {
        Unary::Neg | Unary::Abs => ty != Bool,
        Unary::Not => !ty.is_float(),
        Unary::CountOnes | Unary::LeadingZeros | Unary::TrailingZeros | Unary::ReverseBits => ty.is_int(),
        _ => ty.is_float(),
    }
}

fn binary_applies(op: Binary, ty: Scalar) -> bool {
    match op {
        Binary::Min | Binary::Max => true,
        Binary::Add | Binary::Sub | Binary::Mul | Binary::Div | Binary::Rem => ty != Bool,
        Binary::And | Binary::Or | Binary::Xor => !ty.is_float(),
        Binary::Shl | Binary::Shr | Binary::SaturatingAdd | Binary::SaturatingSub => ty.is_int(),
        Binary::Pow | Binary::Atan2 => ty.is_float(),
    }
}

fn combines(op: Binary, ty: Scalar) -> Verdict {
    require!(op.is_associative() && binary_applies(op, ty), "{op:?} is not an associative operator of `{ty}`");
    Ok(())
}

fn uses_only(expr: &Expr, var_count: usize) -> bool {
    match expr {
        Expr::Const(_) => true,
        Expr::Var(var) => (*var as usize) < var_count,
        Expr::Wrap(_, x) | Expr::Length(x) => uses_only(x, var_count),
        Expr::Binary(_, a, b) => uses_only(a, var_count) && uses_only(b, var_count),
        Expr::Select(test, a, b) => [test, a, b].iter().all(|x| uses_only(x, var_count)),
    }
}

struct Checker<'f> {
    func: &'f Function,
    args: &'f [ValueId],
    results: Types,
}

impl Checker<'_> {
    fn takes(&self, types: &[Scalar]) -> Verdict {
        expect(self.func, "operands", self.args, types)
    }

    /// Requires these after the array that comes first.
    fn then_takes(&self, types: &[Scalar]) -> Verdict {
        expect(self.func, "further operands", &self.args[1..], types)
    }

    fn gives(&self, types: &[Scalar]) -> Verdict {
        same_types("results", &self.results, types)
    }

    fn sole_result(&self) -> Verdict<Scalar> {
        if let [ty] = self.results[..] { Ok(ty) } else { Err("it must have one result".into()) }
    }

    fn first_type(&self) -> Verdict<Scalar> {
        Ok(self.func.ty(*self.args.first().ok_or("it has no operand")?))
    }

    /// The first operand, which is an array.
    fn array(&self, is_written: bool) -> Verdict<ValueId> {
        let array = self.args.first().filter(|&&first| self.func.array(first).is_some());
        let &array = array.ok_or("its first operand must be an array")?;
        require!(!is_written || is_writable(self.func, array), "its array may only be read");
        Ok(array)
    }

    fn arithmetic(&self, op: &Op) -> Verdict {
        let ty = self.sole_result()?;
        let (operands, applies): (Types, bool) = match op {
            Op::Unary(op) => ([ty].into(), unary_applies(*op, ty)),
            Op::Binary(op) => ([ty; 2].into(), binary_applies(*op, ty)),
            Op::Compare(_) => ([self.first_type()?; 2].into(), ty == Bool),
            Op::Select => ([Bool, ty, ty].into(), true),
            Op::Cast => ([self.first_type()?].into(), ty != Bool || self.first_type()? == Bool),
            Op::Bitcast => ([self.first_type()?].into(), self.first_type()?.bits() == ty.bits()),
            Op::Fma => ([ty; 3].into(), ty.is_float()),
            Op::Length(length) => {
                require!(uses_only(length, self.args.len()), "its expression uses an operand that it lacks");
                (repeat_n(I32, self.args.len()).collect(), ty == I32)
            }
            Op::Prefix(op) | Op::SubgroupReduce(op) | Op::SubgroupScan(op) => {
                combines(*op, ty)?;
                ([ty].into(), true)
            }
            Op::Shuffle => ([ty, I32].into(), true),
            Op::Failed => (Default::default(), ty == Bool),
            Op::Native(native) => (self.func.types(self.args), native.accepts(&self.func.types(self.args), ty)),
            _ => unreachable!("{op:?} is checked elsewhere"),
        };
        self.takes(&operands)?;
        require!(applies, "it cannot give `{ty}` from these operands");
        Ok(())
    }

    fn declaration(&self, decl: &ArrayDecl, inst: &Inst) -> Verdict {
        let ty = self.sole_result()?;
        self.takes(&repeat_n(I32, self.args.len()).collect::<Types>())?;
        require!(decl.padded_axis.is_none_or(|axis| usize::from(axis) < self.args.len()), "it has no such axis to pad");
        if let Storage::Matrix(role) = decl.storage {
            require!(self.args.len() == 2 && decl.padded_axis.is_none(), "it must have two axes and no padding");
            let is_side = |&length: &ValueId| {
                self.func.as_int(length).is_some_and(|it| (4..=256).contains(&it) && it.count_ones() == 1)
            };
            require!(self.args.iter().all(is_side), "its lengths must be powers of two from 4 to 256");
            let is_narrow = matches!(ty, Scalar::F16 | Scalar::I8 | Scalar::U8);
            require!(if role == MatrixRole::Total { ty.bits() == 32 } else { is_narrow }, "it cannot hold `{ty}`");
        }
        if let Storage::Table(table) = &decl.storage {
            let fits = self.func.const_shape(inst.results[0]).is_some_and(|shape| shape[..] == *table.shape());
            require!(fits && table.scalar() == ty, "its contents have another type or shape");
        }
        Ok(())
    }

    fn access(&self, op: &Op) -> Verdict {
        let is_read = matches!(op, Op::Load | Op::Fetch);
        let array = self.array(!is_read)?;
        let (ty, rank) = (self.func.ty(array), self.func.shape(array).len());
        match op {
            Op::Update(op) => combines(*op, ty)?,
            Op::Fetch if rank > 0 || ty.is_float() => return Err("it needs one integer or `bool`".into()),
            _ => {}
        }
        let mut operands: Types = repeat_n(I32, if *op == Op::Fill { 0 } else { rank }).collect();
        operands.extend((!is_read).then_some(ty));
        self.then_takes(&operands)?;
        self.gives(is_read.then_some(ty).as_slice())
    }

    fn raw_access(&self, op: &Op) -> Verdict {
        self.array(*op != Op::Read)?;
        let is_long = self.args.get(1).is_some_and(|&offset| self.func.ty(offset) == Scalar::I64);
        let offset = if is_long { Scalar::I64 } else { I32 };
        let values = match op {
            Op::Read => {
                self.then_takes(&[offset])?;
                self.results.clone()
            }
            Op::Write => {
                let values = self.func.types(self.args.get(2..).unwrap_or_default());
                self.then_takes(&[&[offset], &values[..]].concat()).and(self.gives(&[]))?;
                values
            }
            Op::Atomic(op) => {
                let ty = self.sole_result()?;
                return combines(*op, ty).and(self.then_takes(&[offset, ty]));
            }
            _ => return self.then_takes(&[offset, self.sole_result()?, self.sole_result()?]),
        };
        let is_vector = matches!(values.len(), 1 | 2 | 4) && values.iter().all(|&ty| ty == values[0]);
        require!(is_vector, "it must move 1, 2 or 4 values of one type");
        Ok(())
    }

    fn matrix(&self, op: MatrixOp) -> Verdict {
        use MatrixRole::*;
        let func = self.func;
        let roles: SmallVec<_, 3> = self.args.iter().map(|&arg| role(func, arg)).collect();
        match (op, &roles[..], self.args) {
            (MatrixOp::Clear, [Some(Total)], _) => Ok(()),
            (MatrixOp::Load(lines) | MatrixOp::Store(lines), [Some(_), None, None], &[matrix, array, _]) => {
                let is_shared = func.array(array).is_some_and(|decl| decl.storage == Storage::Shared);
                require!(is_shared && func.ty(array).bits() == 32, "it needs a shared array of 32-bit elements");
                let bytes = lines.bytes(func, matrix);
                require!(lines.pitch as usize >= bytes / Lines::unit_bytes(bytes), "its lines overlap");
                expect(func, "further operands", &self.args[2..], &[I32])
            }
            (MatrixOp::MultiplyAdd, [Some(Total), Some(Left), Some(Right)], &[total, left, right]) => {
                let is_alike = |operand| func.ty(operand).is_float() == func.ty(total).is_float();
                require!(is_alike(left) && is_alike(right), "it mixes floats and integers");
                let [total, left, right] = [total, left, right].map(|matrix| func.shape(matrix));
                require!(total == [left[0], right[1]] && left[1] == right[0], "its shapes do not fit");
                Ok(())
            }
            _ => Err("its operands are not the matrices that it needs".into()),
        }
    }

    fn copy(&self) -> Verdict {
        let (func, to) = (self.func, self.array(true)?);
        let split = self.args[1..].iter().position(|&arg| func.array(arg).is_some()).ok_or("it needs two arrays")?;
        let from = self.args[split + 1];
        require!(to != from, "it copies within one array");
        require!(func.ty(to) == func.ty(from), "its arrays have different types");
        let [to_rest, from_rest] = [&self.args[..=split], &self.args[split + 1..]].map(|side| {
            expect(func, "indices", &side[1..], &repeat_n(I32, side.len() - 1).collect::<Types>())?;
            func.shape(side[0]).get(side.len() - 1..).ok_or_else(|| "it has more indices than axes".to_string())
        });
        let (to_rest, from_rest) = (to_rest?, from_rest?);
        let may_agree = |(&a, &b)| func.as_int(a).zip(func.as_int(b)).is_none_or(|(a, b)| a == b);
        require!(to_rest.len() == from_rest.len() && to_rest.iter().zip(from_rest).all(may_agree), "its shapes differ");
        self.gives(&[])
    }

    fn check(&self, check: &Check) -> Verdict {
        let ty = self.first_type()?;
        match check {
            Check::Bounds | Check::Divisor if !ty.is_int() => Err("it must check an integer".into()),
            Check::Bounds => self.takes(&[ty, I32]),
            Check::Divisor => self.takes(&[ty]),
            Check::Length(_) => self.takes(&[I32]),
            Check::Assert(_) => self.takes(&[Bool]),
        }
        .and(self.gives(&[]))
    }

    fn control(&self, op: &Op, regions: &[RegionId]) -> Verdict {
        let results = &self.results[..];
        let before_results = |first: &[Scalar]| [first, results].concat();
        let (operands, params, yields) = match op {
            Op::If => (vec![Bool], Vec::new(), results.to_vec()),
            Op::For => (before_results(&[I32]), before_results(&[I32]), before_results(&[Bool])),
            Op::While => (results.to_vec(), results.to_vec(), before_results(&[Bool])),
            Op::Fork(fork) => {
                require!(fork.reduces.len() == results.len(), "it must have one operator for each result");
                fork.reduces.iter().zip(results).try_for_each(|(&op, &ty)| combines(op, ty))?;
                let indices = vec![I32; self.func[regions[0]].params.len()];
                (before_results(&indices), indices, results.to_vec())
            }
            Op::Kernel(Kernel { group_size, subgroup_size, .. }) => {
                let divides = subgroup_size.is_none_or(|size| group_size.is_multiple_of(size));
                require!(*group_size > 0 && divides, "its group must be a whole number of subgroups");
                self.gives(&[])?;
                (vec![I32], vec![I32; 2], Vec::new())
            }
            _ => unreachable!("{op:?} has no region"),
        };
        self.takes(&operands)?;
        regions.iter().try_for_each(|&region| {
            expect(self.func, "parameters", &self.func[region].params, &params)?;
            expect(self.func, "yields", &self.func[region].yields, &yields)
        })
    }
}
