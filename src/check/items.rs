//! Checks structs, constants, headers and instances of functions, each once and when it is first needed.

use std::collections::HashMap;
use std::rc::Rc;

use tine_vulkan::Array;

use super::constant::Constant;
use super::program::Program;
use super::types::Ty;
use super::typing::Typer;
use crate::diagnostic::Diagnostic;
use crate::ir::{Arena, FuncId, Function, Id, Module, Op, Scalar};
use crate::source::{Sources, Span};
use crate::syntax::MAX_ERRORS;
use crate::syntax::ast::{GenericKind, Name};

/// How many further instances the generic functions of a program may have, beyond one each.
const MAX_INSTANCES: usize = 4096;
/// How much source those further instances may amount to.
const MAX_INSTANCE_BYTES: usize = 4 << 20;
/// Bounds recursion: each open expression counts 1, and each open item `ITEM_DEPTH`.
pub const MAX_DEPTH: usize = 8192;
const ITEM_DEPTH: usize = 16;

/// An error that has been recorded.
#[derive(Clone, Copy, Debug)]
pub struct Reported;

pub type Typed<T> = Result<T, Reported>;

pub struct Checker<'a> {
    pub program: &'a Program<'a>,
    pub sources: &'a Sources,
    pub errors: Vec<Diagnostic>,
    pub depth: usize,
    /// Once a constant has taken too long, no other is evaluated.
    pub is_out_of_fuel: bool,
    pub functions: Arena<FuncId, Function>,
    pub defaults: HashMap<usize, Typed<Vec<Option<Array>>>>,
    structs: Memos<Ty>,
    constants: Memos<Rc<Constant>>,
    headers: Memos<Rc<Header<'a>>>,
    instances: HashMap<Instance, Typed<FuncId>>,
    /// For each function that has had an instance, whether one is being checked.
    is_open: HashMap<usize, bool>,
    further_instances: usize,
    further_bytes: usize,
}

/// `None` stands for an item that is being checked.
type Memos<T> = HashMap<usize, Option<Typed<T>>>;

/// What a caller needs to know of a function. Its types mention the generics.
pub struct Header<'a> {
    pub type_names: Vec<&'a str>,
    pub size_names: Vec<&'a str>,
    pub is_const: Vec<bool>,
    pub params: Vec<Ty>,
    pub result: Ty,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Instance {
    pub function: usize,
    /// The scalar and the lanes of each generic type.
    pub types: Vec<(Scalar, u8)>,
    /// For each size, the value that is compiled in.
    pub sizes: Vec<Option<i64>>,
}

impl<'a> Checker<'a> {
    pub fn new(program: &'a Program<'a>, sources: &'a Sources) -> Checker<'a> {
        Checker {
            program,
            sources,
            errors: Vec::new(),
            depth: 0,
            is_out_of_fuel: false,
            functions: Arena::default(),
            defaults: HashMap::new(),
            structs: Memos::new(),
            constants: Memos::new(),
            headers: Memos::new(),
            instances: HashMap::new(),
            is_open: HashMap::new(),
            further_instances: 0,
            further_bytes: 0,
        }
    }

    pub fn has_enough_errors(&self) -> bool {
        self.errors.len() >= MAX_ERRORS
    }

    pub fn report(&mut self, error: Diagnostic) -> Reported {
        let is_same = |old: &Diagnostic| old.message == error.message && old.labels.first() == error.labels.first();
        if !self.has_enough_errors() && !self.errors.iter().any(is_same) {
            self.errors.push(error);
        }
        Reported
    }

    /// Checks every item. A function whose body depends on generic types or `const` sizes is checked where it is used.
    pub fn check_items(&mut self, entry: Option<&Instance>) {
        let program = self.program;
        for (id, item) in program.structs.values().enumerate() {
            _ = self.struct_type(id, item.name.span);
        }
        for (id, item) in program.constants.values().enumerate() {
            _ = self.constant(id, item.name.span);
        }
        for (id, item) in program.functions.values().enumerate().filter(|&(id, _)| !program.is_in_prelude(id)) {
            let Ok(header) = self.header(id, item.name.span) else { continue };
            let is_general = item.generics.iter().all(|generic| generic.kind == GenericKind::Size);
            let is_entry = program.is_entry(id) && self.check_entry_types(id, &header).is_ok();
            _ = self.defaults(id);
            if is_general || is_entry {
                let general = Instance { function: id, types: Vec::new(), sizes: vec![None; header.size_names.len()] };
                _ = self.instance(entry.filter(|entry| entry.function == id).unwrap_or(&general), item.name.span);
            }
        }
    }

    pub fn struct_type(&mut self, id: usize, used_at: Span) -> Typed<Ty> {
        let item = self.program.structs[id];
        self.memoised(|checker| &mut checker.structs, id, item.name, used_at, |typer| typer.struct_item(item))
    }

    pub fn constant(&mut self, id: usize, used_at: Span) -> Typed<Rc<Constant>> {
        let item = self.program.constants[id];
        self.memoised(|checker| &mut checker.constants, id, item.name, used_at, |typer| typer.const_item(item))
    }

    pub fn header(&mut self, id: usize, used_at: Span) -> Typed<Rc<Header<'a>>> {
        let item = self.program.functions[id];
        self.memoised(|checker| &mut checker.headers, id, item.name, used_at, |typer| typer.header(item).map(Rc::new))
    }

    fn memoised<T: Clone>(
        &mut self,
        memos: fn(&mut Self) -> &mut Memos<T>,
        id: usize,
        name: Name,
        used_at: Span,
        check: impl FnOnce(&mut Typer<'_, 'a>) -> Typed<T>,
    ) -> Typed<T> {
        match memos(self).get(&id) {
            Some(Some(known)) => return known.clone(),
            Some(None) => {
                let error = Diagnostic::error(format!("`{}` depends on itself", name.text));
                return Err(self.report(error.label(used_at, "needed here").label(name.span, "while checking this")));
            }
            None => _ = memos(self).insert(id, None),
        }
        let result = self.with_typer(used_at, check);
        memos(self).insert(id, Some(result.clone()));
        result
    }

    pub fn with_typer<T>(&mut self, used_at: Span, check: impl FnOnce(&mut Typer<'_, 'a>) -> Typed<T>) -> Typed<T> {
        if self.depth + ITEM_DEPTH > MAX_DEPTH {
            let message = format!("functions and constants depend on each other about {} deep", MAX_DEPTH / ITEM_DEPTH);
            return Err(self.report(Diagnostic::error(message).label(used_at, "this is too deep")));
        }
        self.depth += ITEM_DEPTH;
        let result = check(&mut Typer::new(self));
        self.depth -= ITEM_DEPTH;
        result
    }

    /// Each call of the prelude gets a copy that stands at the call, so that a failure names a line of the program.
    pub fn instance(&mut self, instance: &Instance, used_at: Span) -> Typed<FuncId> {
        let shared = self.shared_instance(instance, used_at)?;
        if !self.program.is_in_prelude(instance.function) {
            return Ok(shared);
        }
        let mut copy = self.functions[shared].clone();
        for inst in copy.walk(copy.body).collect::<Vec<_>>() {
            copy[inst].origin.span = used_at;
        }
        Ok(self.functions.push(copy))
    }

    fn shared_instance(&mut self, instance: &Instance, used_at: Span) -> Typed<FuncId> {
        let id = instance.function;
        let item = self.program.functions[id];
        let name = item.name.text;
        match (self.is_open.get(&id), self.instances.get(instance)) {
            (Some(true), _) => {
                let error = Diagnostic::error(format!("recursion is not allowed: `{name}` is called while it runs"));
                return Err(self.report(error.label(used_at, "").help("write the repetition as a loop")));
            }
            (_, Some(known)) => return *known,
            (Some(false), None) => self.count_further_instance(item.body.span, used_at)?,
            (None, None) => {}
        }
        let header = self.header(id, used_at)?;
        let first_error = self.errors.len();
        self.is_open.insert(id, true);
        let lowered = self.with_typer(used_at, |typer| typer.function(item, instance));
        self.is_open.insert(id, false);

        let place = self.program.is_in_main(id).then_some(id as u32);
        let result = lowered.map(|mut function| {
            function.place = place;
            self.functions.push(function)
        });
        self.instances.insert(instance.clone(), result);
        if let Some(generics) = instance.describe(&header) {
            for error in self.errors[first_error..].iter_mut().filter(|error| error.labels.len() < 4) {
                error.labels.push((used_at, format!("`{name}` is used here with {generics}")));
            }
        }
        result
    }

    fn count_further_instance(&mut self, body: Span, used_at: Span) -> Typed<()> {
        let was_within = self.further_instances <= MAX_INSTANCES && self.further_bytes <= MAX_INSTANCE_BYTES;
        self.further_instances += 1;
        self.further_bytes += (body.end - body.start) as usize;
        if self.further_instances <= MAX_INSTANCES && self.further_bytes <= MAX_INSTANCE_BYTES {
            return Ok(());
        }
        if was_within {
            let mebibytes = MAX_INSTANCE_BYTES >> 20;
            let message =
                format!("generic functions have more than {MAX_INSTANCES} instances or {mebibytes} MiB of code");
            let help = "each value of a `const` size makes an instance: take a plain size instead";
            self.report(Diagnostic::error(message).label(used_at, "").help(help));
        }
        Err(Reported)
    }

    /// The module of a function and all that it calls.
    pub fn module(&self, entry: Function) -> Module {
        let mut functions: Arena<FuncId, Function> = Arena::default();
        let entry = functions.push(entry);
        let mut new_ids = HashMap::new();
        let mut done = 0;
        while done < functions.count() {
            let caller = FuncId::new(done);
            for inst in functions[caller].walk(functions[caller].body).collect::<Vec<_>>() {
                if let Op::Call(callee) = functions[caller][inst].op {
                    let new_id =
                        *new_ids.entry(callee).or_insert_with(|| functions.push(self.functions[callee].clone()));
                    functions[caller][inst].op = Op::Call(new_id);
                }
            }
            done += 1;
        }
        Module { functions, entry }
    }
}

impl Instance {
    /// Such as "`T = f32`, `k = 3`".
    fn describe(&self, header: &Header) -> Option<String> {
        let types = header.type_names.iter().zip(&self.types).map(|(name, &(scalar, lanes))| match lanes {
            1 => format!("`{name} = {scalar}`"),
            _ => format!("`{name} = {scalar}x{lanes}`"),
        });
        let sizes = header.size_names.iter().zip(&self.sizes);
        let sizes = sizes.filter_map(|(name, &value)| Some(format!("`{name} = {}`", value?)));
        types.chain(sizes).reduce(|all, next| format!("{all}, {next}"))
    }
}
