//! Runs a schedule: its variables, macros, branches and fixpoints.

use std::sync::Arc;

use super::driver::Effect;
use super::selection::{self, Part, Pick, Root};
use super::syntax::{Expr, Kind, Name, Script, Start, Statement, Suffix};
use super::table::{Entry, Param};
use super::{Argument, Driver, Remark};
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::passes::Outcome;
use crate::passes::scalar::{inline, unroll};
use crate::source::Span;

/// The most statements that one schedule runs, each expansion of a macro and each round of a `fixpoint` anew.
pub const MAX_STEPS: usize = 100_000;
pub const MAX_FIXPOINT_ROUNDS: usize = 64;
/// Later passes recurse into regions.
const MAX_DEPTH: usize = 2048;

#[derive(Clone)]
enum Value {
    Literal(Argument),
    Selection(Arc<[Pick]>),
    /// Each field has one name or several. As a selection it is all its fields.
    Record(Arc<[(Vec<String>, Value)]>),
}

/// Runs the script, on a module whose labels are qualified.
pub fn evaluate(driver: &mut Driver, script: &Script, features: &[String], labels: FastSet<Arc<str>>) -> Outcome {
    for feature in features.iter().filter(|feature| !script.features.contains(feature.as_str())) {
        let warning = Diagnostic::warning(format!("the schedule does not ask about the feature `{feature}`"));
        driver.remarks.push(Remark::Warning(warning.suggest(feature, &script.features)));
    }
    let functions = driver.module.functions.iter().map(|(_, func)| func.name.clone()).collect();
    let (variables, expansions, warned, steps, handles) = Default::default();
    Evaluator { driver, features, functions, labels, variables, expansions, warned, steps, handles }
        .block(&script.statements)
}

struct Evaluator<'e, 'm> {
    driver: &'e mut Driver<'m>,
    features: &'e [String],
    /// These two have all that there ever was, so that what a pass has removed is no error to name.
    functions: FastSet<Arc<str>>,
    labels: FastSet<Arc<str>>,
    variables: FastMap<Arc<str>, Value>,
    /// The uses of macros that are being run, outermost first.
    expansions: Vec<Span>,
    warned: FastSet<Span>,
    steps: usize,
    handles: usize,
}

impl Evaluator<'_, '_> {
    fn block(&mut self, statements: &[Statement]) -> Outcome {
        statements.iter().try_for_each(|statement| self.statement(statement))
    }

    fn statement(&mut self, Statement { kind, span }: &Statement) -> Outcome {
        self.steps += 1;
        if self.steps > MAX_STEPS {
            return Err(self.at(*span, Diagnostic::error(format!("the schedule runs more than {MAX_STEPS} steps"))));
        }
        match kind {
            Kind::Command { binding, entry, arguments, selections } => {
                let effect = self.command(entry, arguments, selections, *span)?;
                if let Some(name) = binding {
                    let record = self.record(entry, effect);
                    self.variables.insert(name.text.clone(), record);
                }
            }
            Kind::Let(name, expr) => {
                let value = self.lasting(expr)?;
                self.variables.insert(name.text.clone(), value);
            }
            Kind::Fixpoint(body) => self.fixpoint(body, *span)?,
            Kind::If { feature, is_wanted, then, otherwise } => {
                let is_on = self.features.iter().any(|given| **given == **feature);
                self.block(if is_on == *is_wanted { then } else { otherwise })?;
            }
            Kind::Expand(used, arguments) => {
                let bind = |(param, expr): (&Name, &Expr)| Ok((param.text.clone(), self.lasting(expr)?));
                let own = used.params.iter().zip(arguments).map(bind).collect::<Outcome<_>>()?;
                let outer = std::mem::replace(&mut self.variables, own);
                self.expansions.push(*span);
                self.block(&used.body)?;
                self.expansions.pop();
                self.variables = outer;
            }
        }
        Ok(())
    }

    fn fixpoint(&mut self, body: &[Statement], span: Span) -> Outcome {
        let state = |this: &Self| {
            let mut module = this.driver.module.clone();
            selection::restore_labels(&mut module);
            module.to_string()
        };
        let (mut before, mut most_lines) = (state(self), None);
        for _ in 0..MAX_FIXPOINT_ROUNDS {
            self.block(body)?;
            let after = state(self);
            if after == before {
                return Ok(());
            }
            let lines = after.lines().count();
            if lines > *most_lines.get_or_insert(lines + unroll::MAX_INSTRUCTIONS) {
                return Err(self.at(span, Diagnostic::error("this `fixpoint` keeps making the program larger")));
            }
            before = after;
        }
        let message = format!("this `fixpoint` still changes the program after {MAX_FIXPOINT_ROUNDS} rounds");
        Err(self.at(span, Diagnostic::error(message)))
    }

    fn command(&mut self, entry: &Entry, given: &[Expr], selections: &[Expr], span: Span) -> Outcome<Effect> {
        let (mut parts, mut arguments) = (self.parts(selections)?, Vec::new());
        for (param, expr) in entry.params.iter().zip(given) {
            match (param, self.value(expr)?) {
                (Param::Fork(_), _) => {
                    let functions: FastSet<FuncId> = parts.iter().map(|part| part.function).collect();
                    parts = self.parts(std::slice::from_ref(expr))?;
                    parts.retain(|part| functions.contains(&part.function));
                }
                (_, Value::Literal(argument)) if param.admits(argument) => arguments.push(argument),
                _ => return Err(self.at(expr.span, entry.misuse())),
            }
        }
        self.driver.step = span;
        let outcome = self.driver.run(entry, &arguments, &parts);
        let effect = outcome.and_then(|effect| self.within_limits().map(|()| effect)).map_err(|why| {
            self.at(span, Diagnostic { message: format!("`{}` is refused: {}", entry.name, why.message), ..why })
        })?;
        let outermost = self.expansions.first().copied().unwrap_or(span);
        if !effect.found && self.warned.insert(outermost) {
            let warning = Diagnostic::warning(format!("`{}` has nothing to work on in its selection", entry.name));
            self.driver.remarks.push(Remark::Warning(self.at(span, warning)));
        }
        Ok(effect)
    }

    fn within_limits(&self) -> Outcome {
        // Twice what inlining allows leaves room for what the automatic scheduler adds to that.
        let mut room = 2 * inline::MAX_INSTRUCTIONS;
        for (_, func) in self.driver.module.functions.iter() {
            let mut pending = vec![(func.body, 0)];
            while let Some((region, depth)) = pending.pop() {
                let too_large = || format!("the program would be past {} instructions", 2 * inline::MAX_INSTRUCTIONS);
                room = room.checked_sub(func[region].insts.len()).ok_or_else(|| Diagnostic::error(too_large()))?;
                if depth > MAX_DEPTH {
                    return Err(Diagnostic::error(format!("the program would nest more than {MAX_DEPTH} deep")));
                }
                let inner = func[region].insts.iter().flat_map(|&inst| &func[inst].regions);
                pending.extend(inner.map(|&inner| (inner, depth + 1)));
            }
        }
        Ok(())
    }

    /// Puts the place in the schedule first, and adds the use of a macro that led there.
    fn at(&self, span: Span, mut diagnostic: Diagnostic) -> Diagnostic {
        diagnostic.labels.insert(0, (span, String::new()));
        diagnostic.labels.extend(self.expansions.first().map(|&used| (used, "in this use of a macro".into())));
        diagnostic
    }

    fn parts(&self, exprs: &[Expr]) -> Outcome<Vec<Part>> {
        let mut picks = Vec::new();
        for expr in exprs {
            picks.extend(self.picks(&self.value(expr)?, expr.span)?);
        }
        let span = exprs[0].span.to(exprs[exprs.len() - 1].span);
        selection::resolve(self.driver.module, &picks).map_err(|error| self.at(span, error))
    }

    fn picks(&self, value: &Value, span: Span) -> Outcome<Vec<Pick>> {
        match value {
            Value::Literal(_) => Err(self.at(span, Diagnostic::error("this is not a selection"))),
            Value::Selection(picks) => Ok(picks.to_vec()),
            Value::Record(fields) => {
                let each = fields.iter().map(|(_, field)| self.picks(field, span));
                Ok(each.collect::<Outcome<Vec<_>>>()?.concat())
            }
        }
    }

    fn value(&self, expr: &Expr) -> Outcome<Value> {
        let selection = |root: Root| Value::Selection([root.into()].into());
        let first = match &expr.start {
            Start::All => selection(Root::All),
            Start::Literal(argument) => Value::Literal(*argument),
            Start::Name(Name { text, span }) => match self.variables.get(text) {
                Some(value) => value.clone(),
                None if self.functions.contains(text) => selection(Root::Function(text.clone())),
                None => {
                    let entry = &self.driver.entry().name;
                    let error =
                        Diagnostic::error(format!("`{text}` is no variable, and no function that `{entry}` calls"));
                    return Err(self.at(*span, error.suggest(text, self.variables.keys().chain(&self.functions))));
                }
            },
        };
        expr.suffixes.iter().try_fold(first, |value, suffix| match suffix {
            Suffix::Field(name) => self.field(&value, name),
            Suffix::Label(name) => {
                let labelled = self.picks(&value, expr.span)?.into_iter().map(|pick| self.labelled(pick, name));
                Ok(Value::Selection(labelled.collect::<Outcome<_>>()?))
            }
            &Suffix::Nest(place) => {
                let mut picks = self.picks(&value, expr.span)?;
                if picks.iter().any(|pick| pick.path.len() >= MAX_DEPTH) {
                    return Err(self.at(expr.span, Diagnostic::error("no loop is nested so deep")));
                }
                picks.iter_mut().for_each(|pick| pick.path.push(place));
                Ok(Value::Selection(picks.into()))
            }
        })
    }

    fn field(&self, value: &Value, Name { text, span }: &Name) -> Outcome<Value> {
        let fields = match value {
            // What a command that found nothing gives. It has had its warning.
            Value::Selection(picks) if picks.is_empty() => return Ok(value.clone()),
            Value::Record(fields) => &fields[..],
            _ => &[],
        };
        let found = fields.iter().find(|(names, _)| names.iter().any(|name| **name == **text));
        found.map(|(_, field)| field.clone()).ok_or_else(|| {
            let listed: Vec<String> = fields.iter().map(|(names, _)| format!("`{}`", names[0])).collect();
            let others =
                if listed.is_empty() { "this has none".into() } else { format!("this has {}", listed.join(", ")) };
            let error = Diagnostic::error(format!("there is no field `{text}`: {others}"));
            self.at(*span, error.suggest(text, fields.iter().flat_map(|(names, _)| names)))
        })
    }

    fn labelled(&self, pick: Pick, Name { text, span }: &Name) -> Outcome<Pick> {
        let (Root::Function(function), []) = (&pick.root, &pick.path[..]) else {
            return Err(self.at(*span, Diagnostic::error("only a function's name can stand before a label")));
        };
        let (label, prefix) = (selection::qualified(function, text), selection::qualified(function, ""));
        if !self.labels.contains(&label) {
            let error = Diagnostic::error(format!("`{function}` has no statement labelled `@{text}`"));
            return Err(
                self.at(*span, error.suggest(text, self.labels.iter().filter_map(|all| all.strip_prefix(&*prefix))))
            );
        }
        Ok(Root::Label(label).into())
    }

    /// A value to keep. A nest that is named by its place gets a handle, since places change.
    fn lasting(&mut self, expr: &Expr) -> Outcome<Value> {
        let value = self.value(expr)?;
        if !matches!(&value, Value::Selection(picks) if picks.iter().any(|pick| !pick.path.is_empty())) {
            return Ok(value);
        }
        let parts = self.parts(std::slice::from_ref(expr))?;
        Ok(self.handle(parts.iter().flat_map(|part| part.insts.iter().map(|&inst| (part.function, inst)))))
    }

    fn handle(&mut self, insts: impl IntoIterator<Item = (FuncId, InstId)>) -> Value {
        self.handles += 1;
        let label = selection::handle(self.handles);
        for (function, inst) in insts {
            self.driver.module.functions[function][inst].origin.labels.push(label.clone());
        }
        Value::Selection([Root::Label(label).into()].into())
    }

    /// What a command gave, by the function in which it worked.
    fn record(&mut self, entry: &Entry, effect: Effect) -> Value {
        let functions = &self.driver.module.functions;
        let keys = |id: FuncId| {
            let Function { name, place, .. } = &functions[id];
            Vec::from_iter([name.to_string()].into_iter().chain(place.map(|place| format!("_{place}_{name}"))))
        };
        let mut fields: FastMap<Vec<String>, Value> = FastMap::default();
        for (from, new) in effect.functions {
            self.functions.insert(functions[new].name.clone());
            fields.insert(keys(from), Value::Selection([Root::Function(functions[new].name.clone()).into()].into()));
        }
        let mut loops = FastMap::<Vec<String>, FastMap<String, Vec<(FuncId, InstId)>>>::default();
        for (function, made) in effect.loops {
            for (place, inst) in made.into_iter().enumerate() {
                loops.entry(keys(function)).or_default().entry(entry.field(place)).or_default().push((function, inst));
            }
        }
        for (keys, named) in loops {
            let inner = named.into_iter().map(|(name, insts)| (vec![name], self.handle(insts)));
            fields.insert(keys, Value::Record(inner.collect()));
        }
        if fields.is_empty() { Value::Selection([].into()) } else { Value::Record(fields.into_iter().collect()) }
    }
}
