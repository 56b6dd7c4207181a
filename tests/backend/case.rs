//! A program with its arguments, and the ways to lower and run it.

use std::collections::BTreeMap;

use tine::diagnostic::Diagnostic;
use tine::interpret::{self, Options};
use tine::ir::*;
use tine::passes::{memory, numbers, scalar};
use tine::source::Sources;
use tine::target::Target;
use tine_vulkan::plan::{Expr, Feature, Param, Plan, Signature, Size, ValueType};
use tine_vulkan::{Argument, Array};

use crate::common::{Random, validate_spirv};
use crate::{Bench, nvidia};

/// The results, or the message of the failure.
pub type Outcome = Result<Vec<Array>, String>;

/// A float is -1, 0 or 1, so that sums and products are exact in any order.
fn number(random: &mut Random, ty: Scalar) -> Const {
    if ty.is_float() { Const::int(ty, random.below(3) as i128 - 1) } else { Const::from_bits(ty, random.bits()) }
}

pub struct Case {
    module: Module,
    signature: Signature,
    scalars: Vec<Const>,
    inputs: Vec<Array>,
}

fn array_of(ty: Scalar, shape: Vec<usize>, elements: impl Iterator<Item = Const>) -> Array {
    let bytes = elements.flat_map(|element| element.bits.to_le_bytes().into_iter().take(ty.bytes())).collect();
    Array::from_bytes(ty, shape, bytes).unwrap()
}

impl Case {
    /// In the text `;` ends a line. Arguments and results have sizes or constants for lengths. Arrays are random.
    pub fn new(text: &str, scalars: &[i128]) -> Case {
        let mut module = parse(&text.replace(';', "\n")).unwrap_or_else(|error| panic!("{error}\n{text}"));
        let func = &mut module.functions[module.entry];
        memory::pad_rows(func);
        let params = &func[func.body].params;
        let name = |place| format!("s{place}");
        let sizes = (0..func.size_count).map(|place| Size { name: name(place), is_const: false, fixed: None });
        let param = |name, scalar, axes| Param { name, ty: ValueType { scalar, lanes: 1, axes }, default: None };
        let plain = (func.size_count..params.len()).map(|place| param(name(place), func.ty(params[place]), Vec::new()));
        let mut signature =
            Signature { name: "case".into(), sizes: sizes.collect(), params: plain.collect(), results: Vec::new() };
        let (mut random, mut inputs) = (Random(text.len() as u64), Vec::new());
        for inst in func[func.body].insts.iter().map(|&inst| &func[inst]) {
            let Op::Array(decl) = &inst.op else { continue };
            let axis = |length: &ValueId| match func.as_int(*length) {
                Some(constant) => Expr::Const(constant as i64),
                None => Expr::Var(params.iter().position(|param| param == length).unwrap() as u32),
            };
            let declared =
                || param(decl.name.to_string(), func.ty(inst.results[0]), inst.args.iter().map(axis).collect());
            if let Storage::Input(_) = decl.storage {
                let ValueType { scalar, axes, .. } = declared().ty;
                let shape: Vec<usize> = axes.iter().map(|axis| axis.eval(scalars).unwrap() as usize).collect();
                let count = shape.iter().product();
                inputs.push(array_of(scalar, shape, (0..count).map(|_| number(&mut random, scalar))));
                signature.params.push(declared());
            } else if let Storage::Output(_) = decl.storage {
                signature.results.push(declared().ty);
            }
        }
        let scalars = params.iter().zip(scalars).map(|(&param, &value)| Const::int(func.ty(param), value)).collect();
        verify(&module).unwrap_or_else(|error| panic!("{error}\n{text}"));
        Case { module, signature, scalars, inputs }
    }

    /// Checks that the program lowered for each target does what it did before, and gives that.
    pub fn check(&self, bench: &Bench) -> Outcome {
        let expected = self.interpret_plainly();
        bench.targets.iter().for_each(|target| self.check_for(bench, target, &expected));
        expected
    }

    pub fn check_for(&self, bench: &Bench, target: &Target, expected: &Outcome) {
        let Some(outcome) = self.run(bench, target) else {
            return assert!(!target.has(Feature::Int64) || !target.has(Feature::Float64), "a plan was refused");
        };
        let agrees = match (&outcome, expected) {
            (Err(message), Err(expected)) => message.contains(expected),
            _ => outcome == *expected,
        };
        assert!(agrees, "for {}: {outcome:?}\nis not {expected:?}\n{}", target.name, self.lowered(target));
    }

    pub fn interpret_plainly(&self) -> Outcome {
        self.interpret(&self.module, Options::default())
    }

    /// Gives `None` if the target lacks a type.
    pub fn run(&self, bench: &Bench, target: &Target) -> Option<Outcome> {
        let plan = self.plan(target).ok()?;
        let Some(device) = &bench.device else {
            plan.kernels.iter().for_each(|kernel| validate_spirv(&kernel.spirv).unwrap());
            return Some(self.interpret(&self.lowered(target), Options::checked(1)));
        };
        let scalars = self.scalars.iter().map(|&scalar| array_of(scalar.ty, Vec::new(), [scalar].into_iter()));
        let values: Vec<Array> = scalars.chain(self.inputs.iter().cloned()).collect();
        let sizes = self.signature.sizes.iter().map(|size| &*size.name);
        let names = sizes.chain(self.signature.params.iter().map(|param| &*param.name));
        let arguments: Vec<(&str, Argument)> = names.zip(values.iter().map(Argument::from)).collect();
        Some(device.load(plan).unwrap().call(&arguments).map_err(|error| error.to_string()))
    }

    pub fn lowered(&self, target: &Target) -> Module {
        let mut module = self.module.clone();
        memory::lower(&mut module.functions[module.entry], target);
        verify(&module).unwrap_or_else(|error| panic!("{error}\n{module}"));
        module
    }

    pub fn plan(&self, target: &Target) -> Result<Plan, Diagnostic> {
        let mut module = self.lowered(target);
        numbers::lower(&mut module.functions[module.entry], target);
        let plan = tine::emit::emit(&module, &self.signature, &Sources::default(), target)?;
        plan.validate().unwrap();
        plan.check_fit(&target.capabilities, &target.name).unwrap();
        Ok(plan)
    }

    /// The lowered accesses for a target with all features, as in `2 read f32x4, 1 write u8`.
    pub fn accesses(&self) -> String {
        let mut module = self.lowered(&nvidia());
        let func = &mut module.functions[module.entry];
        scalar::clean_up(func);
        let mut counts: BTreeMap<String, usize> = BTreeMap::new();
        for inst in func.walk(func.body).map(|inst| &func[inst]) {
            let moved = match inst.op {
                Op::Read | Op::Atomic(_) | Op::CompareExchange => &inst.results[..],
                Op::Write => &inst.args[2..],
                _ => continue,
            };
            let lanes = if moved.len() > 1 { format!("x{}", moved.len()) } else { String::new() };
            *counts.entry(format!("{} {}{lanes}", inst.op.name(), func.ty(moved[0]))).or_default() += 1;
        }
        counts.iter().map(|(access, count)| format!("{count} {access}")).collect::<Vec<_>>().join(", ")
    }

    fn interpret(&self, module: &Module, options: Options) -> Outcome {
        let inputs: Vec<&Array> = self.inputs.iter().collect();
        let outcome = interpret::run(module, &self.scalars, &inputs, &options);
        outcome.map_err(|fault| fault.to_string())
    }
}

/// One line for each number below `count`.
pub fn lines(count: usize, line: impl FnMut(usize) -> String) -> String {
    (0..count).map(line).collect::<Vec<_>>().join("\n")
}
