//! Unrolls a counted loop by a factor, so that the forks of several rounds stand side by side and can be fused.

use crate::ir::*;
use crate::passes::scalar::unroll::check_copies;
use crate::passes::{Outcome, refusal};

/// Gives the unrolled loop. Another after it runs the rounds that are left over.
pub fn unroll_by(func: &mut Function, inst: InstId, factor: i32) -> Outcome<InstId> {
    if !func.is_counted(inst) {
        return Err(refusal(func, inst, "it is not a sequential loop that runs all its rounds"));
    }
    let (body, args) = (func.body_of(inst), func[inst].args.clone());
    check_copies(func, inst, factor as usize)?;
    let mut unrolled = inst;
    func.replace(inst, |b| {
        let count = b.binary_const(Binary::Max, args[0], 0);
        let (whole, left) = (b.binary_const(Binary::Div, count, factor), b.binary_const(Binary::Rem, count, factor));
        let round = |b: &mut Builder, first: ValueId, offset: ValueId, carried: &[ValueId]| -> Values {
            let index = b.add(first, offset);
            b.splice(body, &[&[index], carried].concat(), &mut ValueMap::default())[1..].into()
        };
        let so_far = b.for_loop(whole, &args[1..], |b, index, carried| {
            let first = b.binary_const(Binary::Mul, index, factor);
            (0..factor).fold(carried.into(), |carried: Values, offset| {
                let offset = b.i32(offset);
                round(b, first, offset, &carried)
            })
        });
        unrolled = b.last();
        let done = b.binary_const(Binary::Mul, whole, factor);
        b.for_loop(left, &so_far, |b, index, carried| round(b, done, index, carried))
    });
    Ok(unrolled)
}
