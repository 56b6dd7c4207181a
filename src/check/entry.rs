//! Chooses the entry, and gives its signature.

use std::path::Path;

use tine_vulkan::Array;
use tine_vulkan::plan::{self, MAX_LENGTH, Signature, ValueType};

use super::items::{Checker, Header, Instance, Typed};
use super::types::{Slot, Ty};
use super::{Checked, Request};
use crate::diagnostic::Diagnostic;
use crate::syntax::ast::GenericKind;

impl Checker<'_> {
    pub fn choose_entry(&mut self, request: &Request) -> Typed<Instance> {
        let function = self.find_entry(request.entry.as_deref()).map_err(|error| self.report(error))?;
        let name = self.program.functions[function].name;
        let header = self.header(function, name.span)?;
        self.check_entry_types(function, &header)?;
        let mut sizes = vec![None; header.size_names.len()];
        for (size, value) in &request.fixed_sizes {
            let Some(place) = header.size_names.iter().position(|name| name == size) else {
                let error = Diagnostic::error(format!("`{}` has no size `{size}`", name.text));
                return Err(self.report(error.label(name.span, "").suggest(size, &header.size_names)));
            };
            if *value > MAX_LENGTH as u32 {
                return Err(self.report(Diagnostic::error(format!("the size `{size}` is {value}, which is past 2^30"))));
            }
            sizes[place] = Some(i64::from(*value));
        }
        Ok(Instance { function, types: Vec::new(), sizes })
    }

    fn find_entry(&self, wanted: Option<&str>) -> Result<usize, Diagnostic> {
        let file = self.sources.file(self.program.main).map_or("", |file| &file.name);
        let stem = Path::new(file).file_stem().and_then(|stem| stem.to_str());
        let entries = self.program.entry_names();
        let listed = || entries.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ");
        let name = match (wanted, stem, &entries[..]) {
            (.., []) => {
                return Err(Diagnostic::error(format!("`{file}` has no entry"))
                    .help("write `pub fn` on the function that is to be called from outside"));
            }
            (Some(name), ..) if !entries.contains(&name) => {
                let help = match self.program.functions.contains_key(name) {
                    true => format!("only a `pub fn` of the main file is an entry; those are {}", listed()),
                    false => format!("its entries are {}", listed()),
                };
                return Err(Diagnostic::error(format!("`{file}` has no entry `{name}`")).help(help));
            }
            (Some(name), ..) | (None, _, &[name]) => name,
            (None, Some(stem), _) if entries.contains(&stem) => stem,
            _ => {
                return Err(Diagnostic::error(format!(
                    "`{file}` has several entries, and none is named like the file"
                ))
                .help(format!("choose one with `--entry`: {}", listed())));
            }
        };
        Ok(self.program.functions.get_index_of(name).expect("an entry is a function"))
    }

    pub fn check_entry_types(&mut self, function: usize, header: &Header) -> Typed<()> {
        let item = self.program.functions[function];
        if let Some(generic) = item.generics.iter().find(|generic| generic.kind == GenericKind::Type) {
            let error = Diagnostic::error("an entry cannot have a generic type")
                .label(generic.name.span, "a capital makes this a type")
                .help("if it is a size, write it in lower case; else call this function from a `pub fn` for one type");
            return Err(self.report(error));
        }
        let is_plain = |ty: &Ty| if let Ty::Array(element, _) = ty { element } else { ty }.is_scalar_or_vector();
        let mut outcome = Ok(());
        for (param, _) in item.params.iter().zip(&header.params).filter(|(_, ty)| !is_plain(ty)) {
            let error = Diagnostic::error("an entry takes only scalars, vectors, and arrays of either");
            outcome = Err(self.report(error.label(param.ty.span, "").help("take each field as a parameter")));
        }
        let is_flat = is_plain(&header.result) || matches!(&header.result, Ty::Tuple(all) if all.iter().all(is_plain));
        if let Some(result) = item.result.filter(|_| !is_flat) {
            let error =
                Diagnostic::error("an entry gives a scalar, a vector, an array of either, or a flat tuple of those");
            outcome = Err(self.report(error.label(result.span, "").help("return the fields in one tuple")));
        }
        outcome
    }

    /// The default of each parameter.
    pub fn defaults(&mut self, function: usize) -> Typed<Vec<Option<Array>>> {
        if let Some(known) = self.defaults.get(&function) {
            return known.clone();
        }
        let item = self.program.functions[function];
        let header = self.header(function, item.name.span)?;
        let defaults: Vec<Typed<Option<Array>>> = (item.params.iter().zip(&header.params))
            .map(|(param, ty)| {
                let Some(value) = param.default else { return Ok(None) };
                if !item.is_pub {
                    let error =
                        Diagnostic::error("only the parameters of a `pub fn` have defaults").label(value.span, "");
                    return Err(
                        self.report(error.help("defaults serve callers from outside; pass the value at each call"))
                    );
                }
                let constant = self.with_typer(value.span, |typer| typer.default(param.name, value, ty, &header))?;
                Ok(constant.slots.first().map(|array| Array::clone(array)))
            })
            .collect();
        self.defaults.entry(function).or_insert(defaults.into_iter().collect()).clone()
    }

    pub fn lower_entry(&mut self, entry: &Instance) -> Typed<Checked> {
        let item = self.program.functions[entry.function];
        let header = self.header(entry.function, item.name.span)?;
        let function = self.instance(entry, item.name.span)?;
        let sizes = (header.size_names.iter().zip(&header.is_const).zip(&entry.sizes))
            .map(|((&name, &is_const), fixed)| plan::Size {
                name: name.into(),
                is_const,
                fixed: fixed.map(|v| v as u32),
            })
            .collect();
        let params = (item.params.iter().zip(&header.params).zip(self.defaults(entry.function)?))
            .map(|((param, ty), default)| plan::Param {
                name: param.name.text.into(),
                ty: value_type(&ty.slots()[0]),
                default,
            })
            .collect();
        let results = header.result.slots().iter().map(value_type).collect();
        let signature = Signature { name: item.name.text.into(), sizes, params, results };
        Ok(Checked { module: self.module(self.functions[function].clone()), signature })
    }
}

fn value_type(slot: &Slot) -> ValueType {
    let axes = slot.axes.iter().map(|axis| axis.to_expr(&|place| place as u32)).collect();
    ValueType { scalar: slot.scalar, lanes: slot.lanes, axes }
}
