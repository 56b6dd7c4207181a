//! The code outside kernels, as the plan's steps. Each value gets a variable.

use tine_vulkan::plan::{self, Expr, Operator, Port, Signature, Step};

use super::buffers::{Buffers, Lifetimes};
use super::expr::{self, Arithmetic};
use super::{Failures, shown_operands};
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::target::Target;

type Emitted<T = ()> = Result<T, Diagnostic>;

pub(super) struct Host<'a> {
    pub func: &'a Function,
    pub target: &'a Target,
    vars: FastMap<ValueId, u32>,
    pub var_count: u32,
    pub buffers: Buffers,
    /// By their code and their subgroups' size.
    pub kernels: FastMap<(Vec<u32>, Option<u32>), plan::Kernel>,
    pub kernel_places: FastMap<InstId, usize>,
    pub failures: Failures,
    /// The steps so far of the innermost region.
    pub steps: Vec<Step>,
}

impl<'a> Host<'a> {
    pub fn new(func: &'a Function, target: &'a Target) -> Host<'a> {
        let (vars, buffers, kernels, kernel_places, failures, steps) = Default::default();
        Host { func, target, vars, var_count: 0, buffers, kernels, kernel_places, failures, steps }
    }

    /// Emits the whole function, and gives the ports of its inputs and its outputs.
    pub fn entry(&mut self, signature: &Signature) -> Emitted<(Vec<Port>, Vec<Port>)> {
        let func = self.func;
        for (place, &param) in func[func.body].params.iter().enumerate() {
            let var = self.define(param);
            // An argument comes as its bits.
            if place >= func.size_count && func.ty(param).is_signed() {
                self.steps.push(Step::Set { var, value: Expr::Var(var).wrapped(func.ty(param)) });
            }
        }
        self.region(func.body)?;
        Ok(self.ports(signature))
    }

    pub fn expr(&self, value: ValueId) -> Expr {
        self.func.as_const(value).map_or_else(|| Expr::Var(self.vars[&value]), expr::constant)
    }

    /// Ends the call with this failure if `test` holds.
    pub fn fail_if(&mut self, test: Expr, failure: u32, values: Vec<Expr>) {
        if test != Expr::Const(0) {
            self.steps.push(Step::If { test, then: vec![Step::Fail { failure, values }], otherwise: Vec::new() });
        }
    }

    /// Keeps the expression's present value in a variable of its own.
    pub fn remember(&mut self, value: Expr) -> Expr {
        let var = self.new_var();
        self.steps.push(Step::Set { var, value });
        Expr::Var(var)
    }

    fn new_var(&mut self) -> u32 {
        self.var_count += 1;
        self.var_count - 1
    }

    fn define(&mut self, value: ValueId) -> u32 {
        let var = self.new_var();
        self.vars.insert(value, var);
        var
    }

    fn exprs(&self, values: &[ValueId]) -> Vec<Expr> {
        values.iter().map(|&value| self.expr(value)).collect()
    }

    fn set_all(&mut self, vars: &[u32], values: Vec<Expr>) {
        self.steps.extend(vars.iter().zip(values).map(|(&var, value)| Step::Set { var, value }));
    }

    /// The steps that `fill` emits.
    fn nested(&mut self, fill: impl FnOnce(&mut Self) -> Emitted) -> Emitted<Vec<Step>> {
        let outer = std::mem::take(&mut self.steps);
        fill(self)?;
        Ok(std::mem::replace(&mut self.steps, outer))
    }

    fn region(&mut self, region: RegionId) -> Emitted {
        let lifetimes = Lifetimes::of(self.func, region);
        for &inst in &self.func[region].insts {
            lifetimes.starting_at(inst).iter().for_each(|&array| self.allocate(array));
            self.inst(inst)?;
            lifetimes.ending_at(inst).iter().for_each(|&array| self.release(array));
        }
        lifetimes.unused_outputs.iter().for_each(|&array| self.allocate(array));
        Ok(())
    }

    fn inst(&mut self, inst: InstId) -> Emitted {
        let Inst { op, args, results, .. } = &self.func[inst];
        match op {
            Op::Array(_) => {}
            Op::Copy => {
                let [buffer, from] = [args[0], args[1]].map(|array| self.buffers.of(self.func, array));
                self.steps.push(Step::Share { buffer, from });
            }
            Op::Fetch => {
                let (var, buffer) = (self.define(results[0]), self.buffers.of(self.func, args[0]));
                self.steps.push(Step::Fetch { var, buffer, scalar: self.func.ty(args[0]) });
            }
            Op::Check(check) => {
                let failure = self.failures.add_check(self.func, inst, check);
                self.fail_if(expr::fails(check, &self.exprs(args)), failure, self.exprs(shown_operands(check, args)));
            }
            Op::Submit => self.steps.push(Step::Submit),
            Op::Kernel(kernel) => self.dispatch(inst, kernel)?,
            Op::If => self.branch(inst)?,
            Op::For | Op::While => self.repeat(inst)?,
            _ => {
                let value = expr::operation(op, &self.exprs(args), self.func.ty(results[0]));
                let var = self.define(results[0]);
                self.steps.push(Step::Set { var, value });
            }
        }
        Ok(())
    }

    fn branch(&mut self, inst: InstId) -> Emitted {
        let Inst { args, results, regions, .. } = &self.func[inst];
        let vars: Vec<u32> = results.iter().map(|&result| self.define(result)).collect();
        let mut arm = |region: RegionId| {
            self.nested(|host| {
                host.region(region)?;
                host.set_all(&vars, host.exprs(&host.func[region].yields));
                Ok(())
            })
        };
        let (then, otherwise) = (arm(regions[0])?, arm(regions[1])?);
        self.steps.push(Step::If { test: self.expr(args[0]), then, otherwise });
        Ok(())
    }

    fn repeat(&mut self, inst: InstId) -> Emitted {
        let (func, region) = (self.func, self.func.body_of(inst));
        let mut vars = Vec::new();
        for carried in func.all_carried(inst) {
            let var = self.define(carried.param);
            self.vars.insert(carried.result, var);
            self.steps.push(Step::Set { var, value: self.expr(carried.initial) });
            vars.push(var);
        }
        let index = (func[inst].op == Op::For).then(|| self.define(func[region].params[0]));
        let mut again = Expr::Const(0);
        let body = self.nested(|host| {
            host.region(region)?;
            // Carried values may trade places, so all are read before any is set.
            let mut next =
                host.exprs(&func[region].yields).into_iter().map(|value| host.remember(value)).collect::<Vec<_>>();
            again = next.remove(0);
            host.set_all(&vars, next);
            host.steps.extend(index.map(|var| Step::Set { var, value: Expr::Var(var).with(Operator::Add, 1) }));
            Ok(())
        })?;
        let Some(var) = index else {
            self.steps.push(Step::Loop { body, again });
            return Ok(());
        };
        let test = Expr::Var(var).with(Operator::Lt, self.expr(func[inst].args[0]));
        let then = vec![Step::Loop { body, again: again.with(Operator::And, test.clone()) }];
        self.steps.extend([Step::Set { var, value: Expr::Const(0) }, Step::If { test, then, otherwise: Vec::new() }]);
        Ok(())
    }
}
