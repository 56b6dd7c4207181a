//! Lowered arithmetic equals the interpreter's: for every operation and type, on a simulated driver at its worst and on
//! the real one.

mod common;

use common::Random;
use libtest_mimic::{Failed, Trial};
use tine::interpret::{self, Options};
use tine::ir::Scalar::*;
use tine::ir::*;
use tine::passes::scalar::clean_up;
use tine::passes::{memory, numbers};
use tine::source::Sources;
use tine::target::Target;
use tine_vulkan::plan::{Expr, Feature, Param, Signature, ValueType};
use tine_vulkan::{Array, Device};

const GROUP_SIZE: usize = 64;

#[derive(Clone)]
enum Driver {
    Simulated(Target),
    Real(Device),
}

fn main() -> std::process::ExitCode {
    let mut trials = Vec::new();
    let device = Device::best().ok().map(Driver::Real);
    for ty in Scalar::ALL {
        for target in [Target::portable(), Target::named("nvidia").unwrap()] {
            trials.push(Trial::test(format!("{}::{ty}", target.name), move || test(ty, &Driver::Simulated(target))));
        }
        let device = device.clone();
        let is_lacking = device.as_ref().is_some_and(|device| !has_type(&device.target(), ty));
        let trial = common::vulkan_trial(ty.name(), move |_| test(ty, &device.ok_or("there is no device")?));
        trials.push(if is_lacking { trial.with_ignored_flag(true) } else { trial });
    }
    common::run_trials(trials)
}

fn test(ty: Scalar, driver: &Driver) -> Result<(), Failed> {
    let mut random = Random(ty as u64);
    let operands = operands(ty, &mut random);
    let types: Vec<Scalar> = Scalar::ALL.into_iter().filter(|&ty| has_type(&driver.target(), ty)).collect();
    compare(driver, &operands, |b, args| every_operation(b, args, &types))?;
    if ty.is_int() {
        for _ in 0..4 {
            compare(driver, &operands, |b, args| tangle(b, args, &types, &mut random))?;
        }
    }
    Ok(())
}

fn has_type(target: &Target, ty: Scalar) -> bool {
    ty.bits() < 64 || target.has(Feature::Int64) && (ty != F64 || target.has(Feature::Float64))
}

impl Driver {
    fn target(&self) -> Target {
        match self {
            Driver::Simulated(target) => target.clone(),
            Driver::Real(device) => Target::for_device(device.info().vendor_id, device.capabilities().clone()),
        }
    }

    fn run(&self, mut module: Module, inputs: &[&Array], shape: &[usize]) -> Result<Vec<Array>, Failed> {
        let target = self.target();
        memory::lower(&mut module.functions[module.entry], &target);
        clean_up(&mut module.functions[module.entry]);
        numbers::lower(&mut module.functions[module.entry], &target);
        verify(&module)?;
        let of = |scalar, shape: &[usize]| ValueType {
            scalar,
            lanes: 1,
            axes: shape.iter().map(|&length| Expr::Const(length as i64)).collect(),
        };
        let param = |(name, input): (&str, &&Array)| Param {
            name: name.into(),
            ty: of(input.scalar(), input.shape()),
            default: None,
        };
        let params = ["a", "b"].into_iter().zip(inputs).map(param).collect();
        let signature = Signature { name: "test".into(), sizes: Vec::new(), params, results: vec![of(U32, shape)] };
        // The emitter refuses any operation that lowering should have removed.
        let plan =
            tine::emit::emit(&module, &signature, &Sources::default(), &target).map_err(|error| error.message)?;
        Ok(match self {
            Driver::Simulated(_) => {
                let options = Options { worst_floats: true, unfused: !target.fuses_fma, ..Options::checked(1) };
                interpret::run(&module, &[], inputs, &options)?
            }
            Driver::Real(device) => device.load(plan)?.call(&[("a", inputs[0].into()), ("b", inputs[1].into())])?,
        })
    }
}

/// Compares the values that `compute` makes of each pair of operands, before and after lowering.
fn compare(
    driver: &Driver,
    operands: &[[Const; 2]],
    compute: impl FnOnce(&mut Builder, [ValueId; 2]) -> Vec<ValueId>,
) -> Result<(), Failed> {
    let (ty, count) = (operands[0][0].ty, operands.len());
    let (module, values) = kernel(ty, count, compute);
    let inputs = [0, 1].map(|side| {
        let bytes = operands.iter().flat_map(|pair| pair[side].bits.to_le_bytes().into_iter().take(ty.bytes()));
        Array::from_bytes(ty, vec![count], bytes.collect()).unwrap()
    });
    let expected = interpret::run(&module, &[], &inputs.each_ref(), &Options::default())?.remove(0);
    let found = driver.run(module.clone(), &inputs.each_ref(), expected.shape())?.remove(0);

    let func = &module.functions[module.entry];
    let mut faults = Vec::new();
    for (row, &value) in values.iter().enumerate() {
        let op = func.def_op(value).unwrap().0;
        let at = |words: &Array, column| {
            let [low, high] = [0, 1].map(|half| words.bits_at((row * count + column) * 2 + half));
            Const { ty: if func.ty(value).is_float() { func.ty(value) } else { U64 }, bits: high << 32 | low }
        };
        let results = (0..count).map(|column| (operands[column], at(&expected, column), at(&found, column)));
        let wrong = results.filter(|&(operands, expected, found)| !agrees(op, operands, expected, found));
        faults.extend(wrong.take(3).map(|([a, b], expected, found)| {
            format!("{} {value:?}: {} of {a}, {b} is {found}, not {expected}", func.ty(value), op.name())
        }));
    }
    if faults.is_empty() { Ok(()) } else { Err(faults.join("\n").into()) }
}

/// A kernel that writes the low and high words of each value, for each pair of operands.
fn kernel(
    ty: Scalar,
    count: usize,
    compute: impl FnOnce(&mut Builder, [ValueId; 2]) -> Vec<ValueId>,
) -> (Module, Vec<ValueId>) {
    let mut func = Function::new("test");
    let body = func.body;
    let mut b = Builder::new(&mut func, body);
    let (length, two, groups) = (b.i32(count as i32), b.i32(2), b.i32((count / GROUP_SIZE) as i32));
    let inputs = [0, 1].map(|place| b.array("input", Storage::Input(place), ty, &[length]));
    let output = b.array("output", Storage::Output(2), U32, &[length, length, two]);
    let mut values = Vec::new();
    let region = b.region(&[I32, I32], |b, ids| {
        let group_size = b.i32(GROUP_SIZE as i32);
        let column = b.mul_add(ids[0], group_size, ids[1]);
        let operands = inputs.map(|input| b.load(input, &[column]));
        values = compute(b, operands);
        for (row, &value) in values.iter().enumerate() {
            for (half, word) in words(b, value).into_iter().enumerate() {
                let indices = [b.i32(row as i32), column, b.i32(half as i32)];
                b.store(output, &indices, word);
            }
        }
        Values::new()
    });
    let kernel = Kernel { name: "test".into(), group_size: GROUP_SIZE as u32, subgroup_size: None };
    b.emit(Op::Kernel(kernel), &[groups], &[region], &[]);
    let (declaration, rows) = (b.func.def_inst(output).unwrap(), b.i32(values.len() as i32));
    func[declaration].args[0] = rows;
    let mut functions = Arena::default();
    (Module { entry: functions.push(func), functions }, values)
}

/// A narrow integer is extended, so that the bits above it are seen too.
fn words(b: &mut Builder, value: ValueId) -> [ValueId; 2] {
    let ty = b.func.ty(value);
    let bits = if ty.is_float() { b.bitcast(value, [U16, U32, U64][ty.bytes() / 4]) } else { value };
    let high = if ty.bits() == 64 { b.binary_const(Binary::Shr, bits, 32) } else { b.i32(0) };
    [bits, high].map(|word| b.cast(word, U32))
}

fn int_operations(ty: Scalar) -> Vec<Op> {
    use {Binary::*, Unary::*};
    let mut unary = vec![Not];
    let mut binary = vec![Min, Max, And, Or, Xor];
    if ty != Bool {
        unary.extend([Neg, Abs, CountOnes, LeadingZeros, TrailingZeros, ReverseBits]);
        binary.extend([Add, Sub, Mul, Div, Rem, Shl, Shr, SaturatingAdd, SaturatingSub]);
    }
    unary.into_iter().map(Op::Unary).chain(binary.into_iter().map(Op::Binary)).collect()
}

fn float_operations() -> Vec<Op> {
    use {Binary::*, Unary::*};
    let unary = [Neg, Abs, Sqrt, Rsqrt, Exp, Exp2, Log, Log2, Sin, Cos, Tan, Tanh, Floor, Ceil, Round, Trunc];
    let binary = [Add, Sub, Mul, Div, Rem, Min, Max, Pow, Atan2];
    unary.into_iter().map(Op::Unary).chain(binary.map(Op::Binary)).collect()
}

fn apply(b: &mut Builder, op: Op, args: [ValueId; 2]) -> ValueId {
    let arity = if matches!(op, Op::Unary(_)) { 1 } else { 2 };
    b.value(op, &args[..arity], b.func.ty(args[0]))
}

fn every_operation(b: &mut Builder, [x, y]: [ValueId; 2], types: &[Scalar]) -> Vec<ValueId> {
    let ty = b.func.ty(x);
    let operations = if ty.is_float() { float_operations() } else { int_operations(ty) };
    let mut values: Vec<ValueId> = operations.into_iter().map(|op| apply(b, op, [x, y])).collect();
    values.extend([Compare::Eq, Compare::Ne, Compare::Lt, Compare::Le].map(|op| b.compare(op, x, y)));
    for &to in types.iter().filter(|&&to| to != ty && to != Bool) {
        values.push(b.cast(x, to));
        values.extend((to.bits() == ty.bits()).then(|| b.bitcast(x, to)));
    }
    // These have shorter forms for a constant.
    if ty != Bool {
        for constant in [2, 7, 64, -1, -4] {
            values
                .extend([Binary::Div, Binary::Rem, Binary::Min, Binary::Max].map(|op| b.binary_const(op, x, constant)));
        }
    }
    if ty.is_int() {
        let float = b.cast(x, F32);
        values.extend([3, 255].map(|divisor| b.binary_const(Binary::Div, float, divisor)));
    }
    values
}

/// Integer operations on one another's results and on constants, so that ranges prove some guards and wraps needless.
fn tangle(b: &mut Builder, operands: [ValueId; 2], types: &[Scalar], random: &mut Random) -> Vec<ValueId> {
    let types: Vec<Scalar> = types.iter().copied().filter(|ty| ty.is_int()).collect();
    let mut values = operands.to_vec();
    for _ in 0..120 {
        let x = if random.below(3) == 0 { random.pick(&operands) } else { random.pick(&values) };
        let ty = b.func.ty(x);
        let y = match random.below(8) {
            0 => {
                values.push(b.value(Op::Cast, &[x], random.pick(&types)));
                continue;
            }
            1..4 => b.constant(random.pick(&edges(ty))),
            _ => b.cast(random.pick(&values), ty),
        };
        values.push(apply(b, random.pick(&int_operations(ty)), [x, y]));
    }
    values.split_off(2)
}

/// Whether a result is one that the language allows.
fn agrees(op: &Op, operands: [Const; 2], expected: Const, found: Const) -> bool {
    let (Some(wanted), Some(got)) = (expected.as_float(), found.as_float()) else { return expected == found };
    let (accuracy, least_normal, greatest) = match expected.ty {
        F16 => (1e-3, 2f64.powi(-14), 65504.0),
        F32 => (1e-5, f32::MIN_POSITIVE.into(), f32::MAX.into()),
        _ => (1e-12, f64::MIN_POSITIVE, f64::MAX),
    };
    let flushes = wanted != 0.0 && wanted.abs() <= least_normal && got.abs() <= least_normal;
    if expected == found || wanted.is_nan() && got.is_nan() || flushes || *op == Op::Bitcast && wanted == got {
        return true;
    }
    let [x, y] = operands.map(|operand| operand.as_float().unwrap_or(f64::NAN));
    // A result at the very end of the range may or may not overflow.
    let error = (got.clamp(-greatest, greatest) - wanted.clamp(-greatest, greatest)).abs() / wanted.abs().min(greatest);
    let is_neighbour = expected.bits.abs_diff(found.bits) == 1;
    let is_exact = |a: f64, b: f64, product: f64| {
        // The difference must not underflow.
        let scale = if product.abs() < 1e-200 { 2f64.powi(100) } else { 1.0 };
        (a * scale).mul_add(b, -product * scale) == 0.0
    };
    match op {
        Op::Binary(Binary::Min | Binary::Max) => got == wanted,
        Op::Binary(Binary::Div) => is_neighbour && !is_exact(wanted, y, x),
        Op::Unary(Unary::Sqrt) => is_neighbour && !is_exact(wanted, wanted, x),
        Op::Unary(Unary::Sin | Unary::Cos) if x.abs() > 1e4 && x.is_finite() => got.abs() <= 1.0,
        Op::Unary(Unary::Tan) if x.abs() > 1e4 && x.is_finite() => !got.is_nan(),
        Op::Unary(Unary::Log | Unary::Log2) => error <= accuracy || (got - wanted).abs() <= accuracy / 10.0,
        // Vulkan lets the error of its `exp2` grow with the operand, to this at the ends of the range.
        Op::Unary(Unary::Exp | Unary::Exp2) | Op::Binary(Binary::Pow) if wanted.abs().log2().abs() > 24.0 => {
            error <= 4.0 * accuracy
        }
        Op::Unary(Unary::Rsqrt | Unary::Exp | Unary::Exp2 | Unary::Sin | Unary::Cos | Unary::Tan | Unary::Tanh)
        | Op::Binary(Binary::Pow | Binary::Atan2) => error <= accuracy,
        _ => false,
    }
}

fn edges(ty: Scalar) -> Vec<Const> {
    if !ty.is_float() {
        let (least, most) = ty.int_range();
        let small =
            [0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 33, 63, 64, 127, 128, 255, 256, 2049, 65519, 65520, (1 << 24) + 1];
        let all = small.into_iter().flat_map(|x| [x, -x]).chain([least, least + 1, most - 1, most, most / 2 + 1]);
        return all.map(|x| Const::int(ty, x)).collect();
    }
    let least_normal = Const { ty, bits: 1 << [10, 23, 52][ty.bytes() / 4] };
    let near = |x: Const| [x.bits - 1, x.bits, x.bits + 1].map(|bits| Const { ty, bits }.as_float().unwrap());
    let borders = [0.5, 1.0, 2f64.powi(31), 2f64.powi(32), 2f64.powi(63), 2f64.powi(64), 1.000_488_281_25, 65520.0];
    let borders = borders.into_iter().chain([f64::INFINITY]).flat_map(|x| near(Const::float(ty, x)));
    let others = [0.0, 0.1, 1.5, 2.0, 2.5, 3.0, 49.0, 88.0, 127.5, 255.9, 700.0, 9999.5, 8_388_609.0, 1e-20];
    let all = borders.chain(others).chain(near(least_normal).into_iter().skip(1));
    all.flat_map(|x| [x, -x]).map(|x| Const::float(ty, x)).collect()
}

/// All pairs of edge values, and random ones. None is subnormal, since those may flush.
fn operands(ty: Scalar, random: &mut Random) -> Vec<[Const; 2]> {
    let edges = edges(ty);
    let mut pairs: Vec<[Const; 2]> = edges.iter().flat_map(|&a| edges.iter().map(move |&b| [a, b])).collect();
    for _ in 0..if ty.is_float() { 1000 } else { 100 } {
        pairs.push([(); 2].map(|()| Const::from_bits(ty, random.bits() >> (random.below(2) * random.below(64)))));
        if ty.is_float() {
            let mut up_to = |limit: f64| (random.fraction() * 2.0 - 1.0) * limit;
            pairs.push([up_to(1e4), up_to(4.0)].map(|x| Const::float(ty, x)));
            pairs.push([up_to(2.0), up_to(60.0)].map(|x| Const::float(ty, x)));
            pairs.push([1.0 + up_to(1e-3), up_to(3e4)].map(|x| Const::float(ty, x)));
            pairs.push([(up_to(6e3).round() * std::f64::consts::FRAC_PI_2), up_to(1.0)].map(|x| Const::float(ty, x)));
            // Exact quotients and roots, all over the range.
            let (digits, reach) = [(31.0, 2.0), (4095.0, 50.0), (6e7, 480.0)][ty.bytes() / 4];
            let [p, q] = [(); 2].map(|()| up_to(digits).round() * up_to(reach).round().exp2());
            pairs.extend([[p * q, q], [p * p, p * p]].map(|pair| pair.map(|x| Const::float(ty, x))));
        }
    }
    let is_subnormal = |x: &Const| {
        ty.is_float()
            && (1..1 << [10, 23, 52][ty.bytes() / 4]).contains(&(x.bits << (65 - ty.bits()) >> (65 - ty.bits())))
    };
    pairs.retain(|pair| !pair.iter().any(is_subnormal));
    pairs.resize(pairs.len().next_multiple_of(GROUP_SIZE), pairs[0]);
    pairs
}
