//! Where elements lie in memory, and how kernels reach them.
//!
//! [`lower`] is the one place that turns indices into offsets. In kernels, `Load`, `Store` and `Update` become `Read`,
//! `Write` and atomics, as wide as can be proved legal. It emits plain arithmetic for each access, and leaves it to
//! value numbering and hoisting to share that.

mod access;
mod address;
mod combine;
mod layout;
mod probe;
mod sums;
mod update;

pub use self::layout::{is_padded, pad_array, pad_rows, padded_axis, stored_count, stored_length};
pub use self::probe::is_cut_loop;
pub use self::update::can_update_atomically;
use crate::analysis::effects::{Mode, all_accesses};
use crate::ir::*;
use crate::target::Target;

/// Lowers the accesses of every kernel.
pub fn lower(func: &mut Function, target: &Target) {
    let sums = sums::Sums::of(func);
    let kernels: Vec<InstId> = func.walk(func.body).filter(|&inst| matches!(func[inst].op, Op::Kernel(_))).collect();
    for kernel in kernels {
        let arrays = survey(func, kernel);
        let mut addresses = address::Addresses::of(func, kernel, &sums, target);
        let runs = combine::find_runs(func, kernel, &arrays, &addresses);
        for (&array, stored) in &arrays {
            func[array].ty = stored.held_as();
        }
        addresses.clamps = target.capabilities.cuts_loops && probe::may_be_cut(func, kernel);
        let mut lowering = access::Lowering { target, arrays, addresses, runs };
        func.rewrite_region(func.body_of(kernel), |b, inst| lowering.lower(b, inst));
        // Only now are all loops there: an update may have become one.
        if target.capabilities.cuts_loops && probe::may_be_cut(func, kernel) {
            probe::add_probe(func, kernel);
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Space {
    Buffer,
    Shared,
    Private,
}

/// An array, as one kernel uses it.
#[derive(Clone, Copy, Debug)]
struct Stored {
    element: Scalar,
    space: Space,
    is_written: bool,
    is_updated: bool,
    /// Whether every update of it is a sum.
    only_sums: bool,
}

impl Stored {
    /// The type that memory holds. Outside buffers, a narrow element takes a word.
    fn held_as(&self) -> Scalar {
        match self.element {
            ty if self.space == Space::Buffer || ty.bytes() >= 4 => ty,
            ty if ty.is_signed() => Scalar::I32,
            _ => Scalar::U32,
        }
    }

    fn element_bytes(&self) -> u32 {
        self.held_as().bytes() as u32
    }
}

fn survey(func: &Function, kernel: InstId) -> FastMap<ValueId, Stored> {
    let mut arrays = FastMap::default();
    for access in all_accesses(func, &[kernel]) {
        let stored = arrays.entry(access.array).or_insert_with(|| {
            let space = match func.array(access.array).map(|decl| &decl.storage) {
                Some(Storage::Shared) => Space::Shared,
                Some(Storage::Local) if func.is_defined_in(access.array, kernel) => Space::Private,
                _ => Space::Buffer,
            };
            Stored { element: func.ty(access.array), space, is_written: false, is_updated: false, only_sums: true }
        });
        stored.is_written |= access.mode.writes();
        if let Mode::Update(_) | Mode::Any = access.mode {
            stored.is_updated = true;
            stored.only_sums &= access.mode == Mode::Update(Binary::Add);
        }
    }
    arrays
}
