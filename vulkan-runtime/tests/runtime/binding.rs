//! Matching arguments to signatures, and the words of errors.

use tine_vulkan::Scalar::*;
use tine_vulkan::plan::Operator::*;
use tine_vulkan::plan::{Expr, Reason, Signature};
use tine_vulkan::{Argument, Array};

use crate::assert_fails;
use crate::plans::{M, N, add, int, op, signature, ty};

tests![
    infers_sizes_from_lines,
    gives_scalar_bits_and_defaults,
    names_what_is_wrong_with_arguments,
    names_what_is_wrong_with_sizes,
    binds_sizes_alone,
    spells_signatures,
    words_failures
];

fn floats(shape: &[usize]) -> Argument<'static> {
    Argument::shape_only(F32, shape)
}

/// `fn f<n, m>(a: f32[n * m], b: f32[2 * n + 1]) -> f32x3[m - 2]`
fn lines() -> Signature {
    let params = [("a", ty(F32, 1, &[op(N, Mul, M)])), ("b", ty(F32, 1, &[op(op(int(2), Mul, N), Add, int(1))]))];
    signature(&["n", "m"], &params, &[ty(F32, 3, &[op(M, Add, int(-2))])])
}

fn infers_sizes_from_lines() {
    let signature = lines();
    let binding = signature.bind(&[("a", floats(&[15])), ("b", floats(&[7]))]).unwrap();
    assert_eq!((&binding.sizes[..], &binding.results[0][..]), (&[3, 5][..], &[3, 3][..]));
    assert_eq!(signature.infer_sizes(&[("b", floats(&[7]))]).unwrap(), [Some(3), None]);
}

fn gives_scalar_bits_and_defaults() {
    let mut signature = signature(&[], &[("a", ty(I8, 2, &[])), ("b", ty(F32, 1, &[])), ("c", ty(Bool, 1, &[]))], &[]);
    signature.params[1].default = Some(Array::from_scalar(1.0f32));
    let binding = signature.bind(&[("c", true.into()), ("a", [-1i8, 2].into())]).unwrap();
    assert_eq!(binding.scalars[..], [0xff, 2, 0x3f80_0000, 1]);
    assert_fails(signature.bind(&[("a", [1i8, 2, 3].into())]), "must have length 2");
}

fn names_what_is_wrong_with_arguments() {
    let signature = add().signature;
    let x = || ("x", Argument::shape_only(U32, &[2, 3]));
    assert_fails(signature.bind(&[]), "missing argument `x` of type `u32[n, m]`");
    assert_fails(signature.bind(&[x(), ("y", 1.into())]), "unknown argument `y`");
    assert_fails(signature.bind(&[x(), x()]), "`x` is given twice");
    assert_fails(signature.bind(&[x(), ("k", 1.0f32.into())]), "`k` has type `u32`, but was given `f32`");
    assert_fails(signature.bind(&[("x", Argument::shape_only(U32, &[6]))]), "number of axes is 1, and must be 2");
    assert_fails(signature.bind(&[("x", Argument::shape_only(U32, &[0, usize::MAX]))]), "too large");
    assert_fails(Argument::slice(&[1, 2, 3], &[2, 2]), "length 3 does not have the shape [2, 2]");
}

fn names_what_is_wrong_with_sizes() {
    let mut signature = lines();
    let bind = |a, b| signature.bind(&[("a", floats(&[a])), ("b", floats(&[b]))]);
    assert_fails(bind(15, 8), "axis 0 of `b` has length 8, which is not `2 * n + 1` for any size `n`");
    assert_fails(bind(3, 7), "the length `m - 2` of the result is negative (`m` is 1 from `a`)");
    assert_fails(bind(0, 1), "missing size `m`");
    let given = |m: i64| [("a", floats(&[15])), ("b", floats(&[7])), ("m", m.into())];
    assert_fails(signature.bind(&given(3)), "has length 7, but its type `f32[2 * n + 1]` needs length 11");
    assert_fails(signature.bind(&given(-1)), "the size `m`, given as -1, is negative");
    assert_fails(signature.bind(&given(1 << 40)), "too large");
    assert_fails(signature.bind(&[("m", 1.5.into())]), "the size `m` takes an integer");
    signature.sizes[1].fixed = Some(5);
    assert!(signature.bind(&given(5)).is_ok());
    assert_fails(signature.bind(&given(3)), "given as 3, but the program was compiled for 5");
}

fn binds_sizes_alone() {
    let signature = lines();
    let binding = signature.bind_partial(&[("n", 4.into()), ("m", 6u8.into())]).unwrap();
    assert_eq!(binding.arguments.iter().map(Argument::shape).collect::<Vec<_>>(), [[24], [9]]);
    let huge = [("n", (1 << 20).into()), ("m", (1 << 20).into())];
    assert_fails(signature.bind_partial(&huge), "the length `n * m` of `a` is too large");
}

fn spells_signatures() {
    assert_eq!(lines().to_string(), "fn f<n, m>(a: f32[n * m], b: f32[2 * n + 1]) -> f32x3[m - 2]");
    let spell = |length: Expr| lines().spell_length(&length);
    assert_eq!(spell(op(N, Sub, op(M, Sub, int(1)))), "n - (m - 1)");
    assert_eq!(spell(op(op(op(N, Add, int(1)), Div, int(2)), Min, M)), "min((n + 1) / 2, m)");
}

fn words_failures() {
    let message = |scalar| Reason::OutOfBounds(scalar).message(&[0xffff_ffff, 7]);
    assert_eq!(message(I32), "index -1 is out of bounds for length 7");
    assert_eq!(message(U32), "index 4294967295 is out of bounds for length 7");
    assert_eq!(Reason::BadLength("n - 1".into()).message(&[0xffff_ffff]), "the length `n - 1` is negative");
    assert_eq!(Reason::BadLength("n / m".into()).message(&[-2]), "the length `n / m` has a division by zero");
}
