//! Which arrays an instruction reads and writes.

use smallvec::SmallVec;

use crate::ir::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Read,
    Write,
    /// Combined with a value by this operator, without the old value being seen.
    Update(Binary),
    /// Read and written in ways that are not known here.
    Any,
}

impl Mode {
    pub fn writes(self) -> bool {
        self != Mode::Read
    }

    /// Whether the array's contents may reach anything but the array itself.
    pub fn reads(self) -> bool {
        matches!(self, Mode::Read | Mode::Any)
    }
}

/// One instruction's use of one array. With fewer indices than axes, it touches the whole of a sub-array.
#[derive(Clone, Copy, Debug)]
pub struct Access<'f> {
    pub inst: InstId,
    pub array: ValueId,
    pub indices: &'f [ValueId],
    pub mode: Mode,
}

/// The accesses of this instruction alone. Those of a copy are the write, then the read.
pub fn accesses(func: &Function, inst: InstId) -> SmallVec<Access<'_>, 2> {
    let args = &func[inst].args[..];
    let access = |array, indices, mode| Access { inst, array, indices, mode };
    let before_last = || &args[1..args.len() - 1];
    match func[inst].op {
        Op::Load => [access(args[0], &args[1..], Mode::Read)].into(),
        Op::Store | Op::Fill => [access(args[0], before_last(), Mode::Write)].into(),
        Op::Update(op) => [access(args[0], before_last(), Mode::Update(op))].into(),
        Op::Copy => {
            let from = args.iter().rposition(|&arg| func.array(arg).is_some()).expect("a copy has a source");
            [access(args[0], &args[1..from], Mode::Write), access(args[from], &args[from + 1..], Mode::Read)].into()
        }
        Op::Read | Op::Fetch => [access(args[0], &[], Mode::Read)].into(),
        Op::Write => [access(args[0], &[], Mode::Write)].into(),
        Op::Atomic(_) | Op::CompareExchange => [access(args[0], &[], Mode::Any)].into(),
        Op::Matrix(op) => {
            let modes: &[Mode] = match op {
                MatrixOp::Clear => &[Mode::Write],
                MatrixOp::Load(_) => &[Mode::Write, Mode::Read],
                MatrixOp::Store(_) => &[Mode::Read, Mode::Write],
                MatrixOp::MultiplyAdd => &[Mode::Any, Mode::Read, Mode::Read],
            };
            args.iter().zip(modes).map(|(&array, &mode)| access(array, &[], mode)).collect()
        }
        Op::Call(_) => {
            let arrays = args.iter().filter_map(|&arg| Some((arg, func.array(arg)?)));
            arrays.map(|(arg, decl)| access(arg, &[], if is_constant(decl) { Mode::Read } else { Mode::Any })).collect()
        }
        _ => SmallVec::new(),
    }
}

/// The accesses of these instructions and of all that they hold, in order.
pub fn all_accesses<'f>(func: &'f Function, insts: &[InstId]) -> impl Iterator<Item = Access<'f>> + use<'f> {
    func.walk_insts(insts).flat_map(|inst| accesses(func, inst))
}

/// The arrays from outside an instruction that it, or what it holds, may write.
pub fn written_by(func: &Function, inst: InstId) -> FastSet<ValueId> {
    let written = all_accesses(func, &[inst]).filter(|access| access.mode.writes()).map(|access| access.array);
    written.filter(|&array| !func.is_defined_in(array, inst)).collect()
}

/// Whether nothing in the function can write this array.
pub fn is_constant(decl: &ArrayDecl) -> bool {
    matches!(decl.storage, Storage::Input(_) | Storage::Table(_))
}

/// The place of an element in row-major order, if the indices and the shape are constants and it is in bounds.
pub fn const_place(func: &Function, array: ValueId, indices: &[ValueId]) -> Option<usize> {
    let mut axes = func.shape(array).iter().zip(indices);
    axes.try_fold(0usize, |place, (&length, &index)| {
        let (length, index) = (usize::try_from(func.as_int(length)?).ok()?, usize::try_from(func.as_int(index)?).ok()?);
        (index < length).then_some(place.checked_mul(length)?.checked_add(index)?)
    })
}

/// How many elements lie under so many indices, if the lengths are constants.
pub fn const_count(func: &Function, array: ValueId, indices: usize) -> Option<usize> {
    let mut lengths = func.shape(array)[indices..].iter();
    lengths.try_fold(1usize, |count, &length| count.checked_mul(usize::try_from(func.as_int(length)?).ok()?))
}
