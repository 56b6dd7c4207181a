//! Bounds on a float that was clamped to constants, and on what is computed from it.

use super::Interval;
use crate::ir::*;

const ANY: (f64, f64) = (f64::NEG_INFINITY, f64::INFINITY);

/// Bounds on the whole part of a float. NaN counts as 0, as in a cast.
pub fn truncated(func: &Function, value: ValueId) -> Interval {
    let (low, high) = bounds(func, value, 8);
    (low as i128, high as i128)
}

/// The value may be NaN only if there is no bound at all.
fn bounds(func: &Function, value: ValueId, depth: u32) -> (f64, f64) {
    if let Some(constant) = func.as_const(value).and_then(|constant| constant.as_float()) {
        return if constant.is_nan() { ANY } else { (constant, constant) };
    }
    let Some((op, args)) = func.def_op(value).filter(|_| depth > 0) else { return ANY };
    let operand = |place: usize| bounds(func, args[place], depth - 1);
    match *op {
        // Where one operand is NaN they give the other, which lies within these too.
        Op::Binary(op @ (Binary::Min | Binary::Max)) => {
            let (a, b, pick) = (operand(0), operand(1), if op == Binary::Min { f64::min } else { f64::max });
            (pick(a.0, b.0), pick(a.1, b.1))
        }
        Op::Binary(op @ (Binary::Add | Binary::Sub | Binary::Mul)) => {
            let ty = func.ty(value);
            let exact = |x: f64, y: f64| match op {
                Binary::Add => x + y,
                Binary::Sub => x - y,
                _ => x * y,
            };
            let (a, b) = (widened(ty, operand(0)), widened(ty, operand(1)));
            if a == ANY || b == ANY {
                return ANY;
            }
            let corners = [exact(a.0, b.0), exact(a.0, b.1), exact(a.1, b.0), exact(a.1, b.1)];
            widened(ty, corners.into_iter().fold((ANY.1, ANY.0), |(low, high), x| (low.min(x), high.max(x))))
        }
        _ => ANY,
    }
}

/// Allows for rounding, fused or not, and for subnormals that flush. What may overflow has no bounds.
fn widened(ty: Scalar, (low, high): (f64, f64)) -> (f64, f64) {
    let (error, least, most) = if ty == Scalar::F16 { (1e-3, 1e-4, 6e4) } else { (2e-7, 2e-38, 1e38) };
    let (low, high) = (low - low.abs() * error - least, high + high.abs() * error + least);
    if -most < low && high < most { (low, high) } else { ANY }
}
