//! A checked program, and the variants of it that calls have needed.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::cache::Cache;
use super::compiler::Unit;
use super::scheduling::Scheduling;
use super::{Compiled, Compiler, Device, Error, ErrorKind, Result, Stage, entry_scalars, with_deep_stack};
use crate::check::Checked;
use crate::diagnostic::Diagnostic;
use crate::ir::Module;
use crate::plan::{Bundle, Signature, Size};
use crate::source::Sources;
use crate::target::Target;
use crate::{Argument, Array, interpret, pipeline, vulkan};

/// One entry of a program, checked and ready to call.
///
/// It is compiled when a call first needs it: once for each device and each set of `const` sizes. Clones share what has
/// been compiled, and keep the devices that they ran on open. Calls from several threads are safe.
#[derive(Clone)]
pub struct Program(Arc<Shared>);

struct Shared {
    compiler: Compiler,
    unit: Unit,
    /// With no size compiled in.
    general: Arc<Variant>,
    variants: Cache<FixedSizes, Arc<Variant>>,
}

type FixedSizes = Vec<(String, u32)>;

/// The program with some sizes compiled in.
struct Variant {
    checked: Arc<Checked>,
    scheduling: Arc<Scheduling>,
    sources: Arc<Sources>,
    interpreted: Cache<(), Arc<Module>>,
    compiled: Cache<Target, Arc<Compiled>>,
    loaded: Cache<vulkan::Device, (Arc<Compiled>, vulkan::Program)>,
}

impl Program {
    /// Reads and checks a file. [`Compiler`] has the settings.
    pub fn load(path: impl AsRef<Path>) -> Result<Program> {
        Compiler::new().load(path)
    }

    /// Checks a program, which messages call `program.tn`.
    pub fn from_source(text: impl Into<String>) -> Result<Program> {
        Compiler::new().load_source("program.tn", text)
    }

    pub(super) fn new(compiler: Compiler, unit: Unit) -> Result<Program> {
        let general = Variant::new(&unit, &[])?;
        Ok(Program(Arc::new(Shared { compiler, unit, general, variants: Cache::default() })))
    }

    pub fn signature(&self) -> &Signature {
        &self.0.general.checked.signature
    }

    /// The files that it was read from.
    pub fn sources(&self) -> &Sources {
        &self.0.general.sources
    }

    /// Runs the entry, and gives its results. Arguments go by name, and so do sizes that no argument fixes.
    ///
    /// ```
    /// use tine::{Device, ErrorKind, Program};
    ///
    /// let pick = Program::from_source("pub fn pick<n>(table: f32[n], at: i32 = 0) -> f32 { table[at] }")?;
    /// let (device, table) = (Device::auto(), &[0.5f32, 1.5][..]);
    /// assert_eq!(pick.call(&device, &[("table", table.into())])?[0].to_scalar(), Some(0.5f32));
    ///
    /// let error = pick.call(&device, &[("table", table.into()), ("at", 2.into())]).unwrap_err();
    /// assert_eq!(error.kind(), ErrorKind::Failed);
    /// assert!(error.to_string().contains("index 2 is out of bounds for length 2"));
    /// # Ok::<(), tine::Error>(())
    /// ```
    pub fn call(&self, device: &Device, arguments: &[(&str, Argument)]) -> Result<Vec<Array>> {
        // Binding first names a missing argument, and not the `const` size that it would have settled.
        let sizes = self.signature().bind(arguments)?.sizes.into_iter().map(Some);
        let variant = self.variant(sizes, |size| size.is_const)?;
        let Device::Vulkan(device) = device else { return variant.interpret(arguments) };
        let (compiled, loaded) = self.load_variant(&variant, device)?;
        loaded.call(arguments).map_err(|error| compiled.locate(error))
    }

    /// The runtime's own handle to the entry, for calls that keep arrays on the device, return at once, or are timed.
    ///
    /// Only the `const` sizes need to follow from `arguments`, so for most entries there are none.
    pub fn on(&self, device: &vulkan::Device, arguments: &[(&str, Argument)]) -> Result<vulkan::Program> {
        Ok(self.load_variant(&*self.settled(arguments, |size| size.is_const)?, device)?.1)
    }

    /// The profile that calls on this device are compiled for. With no device it is by default the portable one.
    pub fn target(&self, device: Option<&vulkan::Device>) -> Target {
        let of_device = |device: &vulkan::Device| {
            let info = device.info();
            Target { name: info.name.clone(), ..Target::for_device(info.vendor_id, info.capabilities.clone()) }
        };
        self.0.compiler.target.clone().or_else(|| device.map(of_device)).unwrap_or_else(Target::portable)
    }

    /// Compiles for a profile, which needs no device. Only the `const` sizes need to follow from `arguments`.
    pub fn compile(&self, target: &Target, arguments: &[(&str, Argument)]) -> Result<Arc<Compiled>> {
        self.settled(arguments, |size| size.is_const)?.compile(target)
    }

    /// The named profiles for Vulkan hosts that the entry compiles for, always with `portable`. `skip` hears of the
    /// others: a program that uses `f64`, say, is still of use on the devices that have it.
    pub fn default_targets(
        &self,
        arguments: &[(&str, Argument)],
        mut skip: impl FnMut(&Target, Error),
    ) -> Result<Vec<Target>> {
        let variant = self.variant_to_build(arguments)?;
        variant.compile(&Target::portable())?;
        let targets = Target::NAMES.into_iter().filter_map(Target::named).filter(|target| !target.is_for_naga);
        Ok(targets.filter(|target| variant.compile(target).map_err(|error| skip(target, error)).is_ok()).collect())
    }

    /// Compiles a plan for each profile, to be saved and run without the compiler.
    ///
    /// The `const` sizes are compiled in, and so is any other size that is given by name.
    pub fn build(&self, targets: &[Target], arguments: &[(&str, Argument)]) -> Result<Bundle> {
        let variant = self.variant_to_build(arguments)?;
        let plans = targets.iter().map(|target| Ok(variant.compile(target)?.plan().clone()));
        Ok(Bundle::new(plans.collect::<Result<_>>()?)?)
    }

    /// The IR as text, with the `const` sizes that follow from `arguments` compiled in. Its form may change.
    pub fn ir(&self, stage: Stage, arguments: &[(&str, Argument)]) -> Result<String> {
        let variant = self.variant(self.signature().infer_sizes(arguments)?, |size| size.is_const)?;
        with_deep_stack(|| {
            self.0.compiler.print_ir(variant.checked.module.clone(), stage, &variant.scheduling, &variant.sources)
        })
    }

    fn variant_to_build(&self, arguments: &[(&str, Argument)]) -> Result<Arc<Variant>> {
        self.settled(arguments, |size| size.is_const || arguments.iter().any(|(name, _)| *name == size.name))
    }

    /// The variant with the chosen sizes compiled in, all of which must follow from the arguments.
    fn settled(&self, arguments: &[(&str, Argument)], is_chosen: impl Fn(&Size) -> bool) -> Result<Arc<Variant>> {
        let values = self.signature().infer_sizes(arguments)?;
        let mut sizes = self.signature().sizes.iter().zip(&values);
        if let Some((Size { name, .. }, _)) = sizes.find(|(size, value)| is_chosen(size) && value.is_none()) {
            let error = Diagnostic::error(format!("missing size `{name}`: it is `const`, so it is needed to compile"));
            return Err(Error::new(ErrorKind::Argument, error.help(format!("give it by name, as in `{name}=3`"))));
        }
        self.variant(values, is_chosen)
    }

    fn variant(
        &self,
        values: impl IntoIterator<Item = Option<u32>>,
        is_chosen: impl Fn(&Size) -> bool,
    ) -> Result<Arc<Variant>> {
        let chosen = self.signature().sizes.iter().zip(values).filter(|(size, _)| is_chosen(size));
        let fixed: FixedSizes = chosen.filter_map(|(size, value)| Some((size.name.clone(), value?))).collect();
        if fixed.is_empty() {
            return Ok(self.0.general.clone());
        }
        self.0.variants.get_or_make(&fixed, || Variant::new(&self.0.unit, &fixed))
    }

    fn load_variant(&self, variant: &Variant, device: &vulkan::Device) -> Result<(Arc<Compiled>, vulkan::Program)> {
        variant.loaded.get_or_make(device, || {
            let target = self.target(Some(device));
            let compiled = variant.compile(&target)?;
            let (checked, scheduling, sources) =
                (variant.checked.clone(), variant.scheduling.clone(), variant.sources.clone());
            let loaded = device.load(compiled.plan().clone())?.with_large_arrays(move || {
                let compiled = Compiled::new(&checked, &scheduling, &sources, &target.for_large_arrays());
                Ok(compiled.map_err(|error| vulkan::Error::Unsupported(error.to_string()))?.plan().clone().into())
            });
            Ok((compiled, loaded))
        })
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Program(`{}`)", self.signature())
    }
}

impl Variant {
    fn new(unit: &Unit, fixed_sizes: &[(String, u32)]) -> Result<Arc<Variant>> {
        let (checked, sources) = unit.check(fixed_sizes)?;
        let (interpreted, compiled, loaded) = Default::default();
        Ok(Arc::new(Variant {
            checked: Arc::new(checked),
            scheduling: unit.scheduling.clone(),
            sources,
            interpreted,
            compiled,
            loaded,
        }))
    }

    fn compile(&self, target: &Target) -> Result<Arc<Compiled>> {
        self.compiled
            .get_or_make(target, || Compiled::new(&self.checked, &self.scheduling, &self.sources, target).map(Arc::new))
    }

    fn interpret(&self, arguments: &[(&str, Argument)]) -> Result<Vec<Array>> {
        let signature = &self.checked.signature;
        let binding = signature.bind(arguments)?;
        let mut inputs = Vec::new();
        for (param, argument) in signature.params.iter().zip(&binding.arguments) {
            let absent =
                || vulkan::Error::Argument(format!("the interpreter needs `{}` in the host's memory", param.name));
            if !param.ty.axes.is_empty() {
                inputs
                    .push(interpret::Input { scalar: argument.scalar(), bytes: argument.bytes().ok_or_else(absent)? });
            }
        }
        let scalars = entry_scalars(signature, &binding);
        with_deep_stack(|| {
            let module = self.interpreted.get_or_make(&(), || {
                let mut module = self.checked.module.clone();
                pipeline::for_interpreter(&mut module);
                Ok(Arc::new(module))
            })?;
            let outcome = interpret::run_on(&module, &scalars, &inputs, &interpret::Options::default());
            outcome.map_err(|fault| Error::of_fault(fault, &self.sources))
        })
    }
}
