//! Removes what reaches no output and no check: values, carried values, loops, and arrays that are never read.

use crate::analysis::slice::Slice;
use crate::ir::*;

pub fn remove_dead_code(func: &mut Function) -> bool {
    let mut slice = Slice::new(func, func.body);
    slice.add_effects();
    // They give the shapes of the arguments.
    for &inst in &func[func.body].insts {
        if matches!(func[inst].op, Op::Array(ArrayDecl { storage: Storage::Input(_) | Storage::Output(_), .. })) {
            slice.add_inst(inst);
        }
    }
    slice.finish().prune(func, func.body)
}
