//! Plans for the tests. All have the signature `fn f<n, m>(x: u32[n, m], k: u32 = 1) -> u32[n, m]`.

use tine_vulkan::plan::Operator::{self, *};
use tine_vulkan::plan::{Buffer, Expr, Failure, Kernel, Param, Plan, Port, Reason, Signature, Size, Step, ValueType};
use tine_vulkan::{Array, Scalar};

use crate::kernels::{self, GROUP_SIZE};

pub const N: Expr = Expr::Var(0);
pub const M: Expr = Expr::Var(1);
pub const K: Expr = Expr::Var(2);
pub const COUNTER: u32 = 3;
pub const X: Buffer = Buffer(0);
pub const OUT: Buffer = Buffer(1);
pub const TEMP: Buffer = Buffer(2);
pub const STATUS: Buffer = Buffer(3);

pub fn int(value: i64) -> Expr {
    Expr::Const(value)
}

pub fn op(a: Expr, operator: Operator, b: Expr) -> Expr {
    Expr::binary(operator, a, b)
}

pub fn ty(scalar: Scalar, lanes: u8, axes: &[Expr]) -> ValueType {
    ValueType { scalar, lanes, axes: axes.to_vec() }
}

pub fn signature(sizes: &[&str], params: &[(&str, ValueType)], results: &[ValueType]) -> Signature {
    Signature {
        name: "f".into(),
        sizes: sizes.iter().map(|&name| Size { name: name.into(), is_const: false, fixed: None }).collect(),
        params: params.iter().map(|(name, ty)| Param { name: (*name).into(), ty: ty.clone(), default: None }).collect(),
        results: results.to_vec(),
    }
}

pub fn plan(kernels: Vec<Kernel>, steps: Vec<Step>) -> Plan {
    let matrix = ty(Scalar::U32, 1, &[N, M]);
    let mut signature = signature(&["n", "m"], &[("x", matrix.clone()), ("k", ty(Scalar::U32, 1, &[]))], &[matrix]);
    signature.params[1].default = Some(Array::from_scalar(1u32));
    Plan {
        signature,
        target: "portable".into(),
        cuts_loops: true,
        var_count: 4,
        buffer_count: 4,
        inputs: vec![Port { buffer: X, padded_axis: None }],
        outputs: vec![Port { buffer: OUT, padded_axis: None }],
        tables: Vec::new(),
        status: None,
        kernels,
        failures: vec![Failure { file: "f.tn".into(), line: 3, column: 9, reason: Reason::OutOfBounds(Scalar::I32) }],
        steps,
    }
}

pub fn elements() -> Expr {
    op(N, Mul, M)
}

pub fn allocate(buffer: Buffer, elements: Expr) -> Step {
    Step::Allocate { buffer, bytes: op(elements, Mul, int(4)), name: "temp".into() }
}

pub fn dispatch(kernel: u32, bindings: &[Buffer], count: Expr, second: Expr) -> Step {
    let groups = op(op(count.clone(), Add, int(i64::from(GROUP_SIZE) - 1)), Div, int(GROUP_SIZE.into()));
    Step::Dispatch { kernel, groups, bindings: bindings.to_vec(), constants: vec![count, second] }
}

/// `x + k`.
pub fn add() -> Plan {
    plan(vec![kernels::add()], vec![allocate(OUT, elements()), dispatch(0, &[X, OUT], elements(), K)])
}

/// `x + k`, with this axis of the argument and of the result padded.
pub fn padded_add(axis: u8) -> Plan {
    let pad = |length| op(op(length, Add, int(3)), And, int(-4));
    let count = if axis == 0 { op(pad(N), Mul, M) } else { op(N, Mul, pad(M)) };
    let mut plan = plan(vec![kernels::add()], vec![allocate(OUT, count.clone()), dispatch(0, &[X, OUT], count, K)]);
    (plan.inputs[0].padded_axis, plan.outputs[0].padded_axis) = (Some(axis), Some(axis));
    plan
}

/// `x + k`, failing where `x` is not below 1,000.
pub fn checked_add() -> Plan {
    let mut plan = Plan { status: Some(STATUS), ..add() };
    plan.kernels.push(kernels::check());
    plan.steps.push(dispatch(1, &[X, STATUS], elements(), int(1000)));
    plan
}

/// Adds 1 in each round of a host loop that swaps buffers. `end` leaves zero in the counter to stop.
fn repeat(end: Vec<Step>) -> Plan {
    let round = [
        allocate(TEMP, elements()),
        dispatch(0, &[OUT, TEMP], elements(), int(1)),
        Step::Share { buffer: OUT, from: TEMP },
        Step::Release { buffer: TEMP },
    ];
    let steps = vec![
        Step::Share { buffer: OUT, from: X },
        Step::Set { var: COUNTER, value: K },
        Step::Loop { body: round.into_iter().chain(end).collect(), again: Expr::Var(COUNTER) },
    ];
    plan(vec![kernels::add()], steps)
}

/// `x + k` in `k` rounds.
pub fn add_by_rounds() -> Plan {
    repeat(vec![Step::Set { var: COUNTER, value: op(Expr::Var(COUNTER), Sub, int(1)) }])
}

/// Adds 1 until the first element reaches `k`.
pub fn add_until() -> Plan {
    repeat(vec![
        Step::Fetch { var: COUNTER, buffer: OUT, scalar: Scalar::U32 },
        Step::Set { var: COUNTER, value: op(Expr::Var(COUNTER), Lt, K) },
    ])
}

/// Counts up from `first` in row-major order, so that `x + k` is `ramp(shape, first + k)`.
pub fn ramp(shape: [usize; 2], first: u32) -> Array {
    Array::from_slice(&(first..).take(shape[0] * shape[1]).collect::<Vec<_>>(), &shape).unwrap()
}
