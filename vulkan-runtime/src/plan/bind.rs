//! Matches named arguments to a signature, and works out the sizes.

use smallvec::SmallVec;

use super::failure::length_fault;
use super::{Expr, MAX_LENGTH, Operator, Param, Signature, ValueType, list};
use crate::array::little_endian;
use crate::{Argument, Error, Result};

/// A call allocates nothing for this many sizes or parameters.
type Few<T> = SmallVec<T, 16>;
type Shape = SmallVec<usize, 4>;

/// What the arguments of one call come to. Shapes end with an axis for the lanes of a vector.
#[derive(Clone, Debug)]
pub struct Binding<'a> {
    /// One for each size.
    pub sizes: Few<u32>,
    /// The bits of each lane of each parameter that has no axes.
    pub scalars: SmallVec<u64, 32>,
    /// One for each parameter, defaults included.
    pub arguments: Few<Argument<'a>>,
    /// The shape of each result.
    pub results: SmallVec<Shape, 8>,
}

impl Signature {
    /// Checks the arguments and sizes of a call, each given by name, and infers the sizes that are left out.
    pub fn bind<'a>(&'a self, given: &[(&str, Argument<'a>)]) -> Result<Binding<'a>> {
        let binder = Binder::new(self, given)?;
        if let Some((param, _)) = self.params.iter().zip(&binder.arguments).find(|(_, argument)| argument.is_none()) {
            return refuse(format!("missing argument `{}` of type `{}`", param.name, self.spell_type(&param.ty)));
        }
        binder.finish()
    }

    /// As [`Signature::bind`], to describe a call without making it: an array that is left out takes its shape from the
    /// sizes, and a scalar that is left out and has no default is zero.
    pub fn bind_partial<'a>(&'a self, given: &[(&str, Argument<'a>)]) -> Result<Binding<'a>> {
        Binder::new(self, given)?.finish()
    }

    /// The sizes that these arguments settle, one for each size. Any argument may be left out.
    pub fn infer_sizes(&self, given: &[(&str, Argument)]) -> Result<Vec<Option<u32>>> {
        Ok(Binder::new(self, given)?.sizes.iter().map(|known| known.map(|known| known.value)).collect())
    }

    /// The places of the sizes that a call must give by name even if it gives every argument.
    pub fn named_sizes(&self) -> Vec<usize> {
        // Which sizes can be solved for does not depend on the values of the others, unless those are 0 or 1.
        let known = |value| Some(Known { value, origin: Origin::Given });
        let sizes = self.sizes.iter().map(|size| size.fixed.and_then(known)).collect();
        let (mut binder, mut named) = (Binder { signature: self, sizes, arguments: Few::new() }, Vec::new());
        loop {
            let lengths = || self.params.iter().flat_map(|param| &param.ty.axes);
            let solved = lengths().find_map(|length| binder.as_line(length).filter(|line| line.slope != 0)?.size);
            let Some(size) = solved.or_else(|| binder.sizes.iter().position(Option::is_none)) else { return named };
            named.extend(solved.is_none().then_some(size));
            binder.sizes[size] = known(1009 + 2 * size as u32);
        }
    }

    /// What messages call the result at this place.
    pub(crate) fn result_name(&self, place: usize) -> String {
        if self.results.len() == 1 { "the result".into() } else { format!("result {}", place + 1) }
    }
}

fn refuse<T>(message: String) -> Result<T> {
    Err(Error::Argument(message))
}

#[derive(Clone, Copy)]
struct Known<'a> {
    value: u32,
    origin: Origin<'a>,
}

#[derive(Clone, Copy)]
enum Origin<'a> {
    Compiled,
    Given,
    Argument(&'a str),
}

struct Binder<'a> {
    signature: &'a Signature,
    sizes: Few<Option<Known<'a>>>,
    arguments: Few<Option<Argument<'a>>>,
}

impl<'a> Binder<'a> {
    fn new(signature: &'a Signature, given: &[(&str, Argument<'a>)]) -> Result<Self> {
        let compiled = |value| Known { value, origin: Origin::Compiled };
        let mut binder = Binder {
            signature,
            sizes: signature.sizes.iter().map(|size| size.fixed.map(compiled)).collect(),
            arguments: signature.params.iter().map(|param| param.default.as_ref().map(Argument::from)).collect(),
        };
        for (place, (name, argument)) in given.iter().enumerate() {
            if given[..place].iter().any(|(earlier, _)| earlier == name) {
                return refuse(format!("`{name}` is given twice"));
            } else if let Some(param) = signature.params.iter().position(|param| param.name == *name) {
                binder.arguments[param] = Some(argument.clone());
            } else if let Some(size) = signature.sizes.iter().position(|size| size.name == *name) {
                binder.give_size(size, argument)?;
            } else {
                return refuse(format!("unknown argument `{name}` for `{signature}`"));
            }
        }
        for (param, argument) in signature.params.iter().zip(&binder.arguments) {
            argument.as_ref().map_or(Ok(()), |argument| check_type(signature, param, argument))?;
        }
        while let Some((size, known)) = binder.infer_next()? {
            binder.sizes[size] = Some(known);
        }
        Ok(binder)
    }

    fn give_size(&mut self, size: usize, argument: &Argument) -> Result<()> {
        let name = &self.signature.sizes[size].name;
        let Some(bytes) = argument.bytes().filter(|_| argument.scalar.is_int() && argument.shape.is_empty()) else {
            return refuse(format!("the size `{name}` takes an integer, but was given {}", describe(argument)));
        };
        let value = argument.scalar.wrap(little_endian(bytes).into());
        if !(0..=MAX_LENGTH.into()).contains(&value) {
            return refuse(format!("the size `{name}`, given as {value}, {}", length_fault(value.signum() as i32)));
        }
        match self.sizes[size].replace(Known { value: value as u32, origin: Origin::Given }) {
            Some(Known { value: fixed, .. }) if i128::from(fixed) != value => {
                refuse(format!("the size `{name}` is given as {value}, but the program was compiled for {fixed}"))
            }
            _ => Ok(()),
        }
    }

    /// Each axis of each argument at hand: its parameter, its place, its declared length and its actual one.
    fn axes(&self) -> impl Iterator<Item = (&'a Param, usize, &'a Expr, usize)> {
        let present = self.signature.params.iter().zip(&self.arguments).filter_map(|(p, a)| Some((p, a.as_ref()?)));
        present.flat_map(|(param, argument)| {
            param.ty.axes.iter().enumerate().map(move |(axis, length)| (param, axis, length, argument.shape[axis]))
        })
    }

    /// Solves for one unknown size, from an axis that is its bare name if there is one.
    fn infer_next(&self) -> Result<Option<(usize, Known<'a>)>> {
        let solvable = self.axes().filter_map(|(param, axis, length, actual)| {
            let line = self.as_line(length).filter(|line| line.slope != 0)?;
            Some((line.size?, line, param, axis, length, actual))
        });
        let simplest = solvable.min_by_key(|(_, line, ..)| (line.slope, line.offset) != (1, 0));
        let Some((size, line, param, axis, length, actual)) = simplest else { return Ok(None) };
        let scaled = (actual as i128).saturating_sub(line.offset);
        let value = scaled.checked_div(line.slope).filter(|value| value * line.slope == scaled).unwrap_or(-1);
        if !(0..=MAX_LENGTH.into()).contains(&value) {
            return refuse(format!(
                "axis {axis} of `{}` has length {actual}, which is not `{}` for any size `{}`",
                param.name,
                self.signature.spell_length(length),
                self.signature.sizes[size].name
            ));
        }
        Ok(Some((size, Known { value: value as u32, origin: Origin::Argument(&param.name) })))
    }

    /// Reads a length as `slope * size + offset`, for at most one unknown size.
    fn as_line(&self, length: &Expr) -> Option<Line> {
        let constant = |offset| Line { size: None, slope: 0, offset };
        let (operator, a, b) = match length {
            Expr::Const(value) => return Some(constant((*value).into())),
            Expr::Var(size) => {
                let unknown = Line { size: Some(*size as usize), slope: 1, offset: 0 };
                return Some(self.sizes[*size as usize].map_or(unknown, |known| constant(known.value.into())));
            }
            Expr::Length(length) => return self.as_line(length),
            Expr::Binary(operator, a, b) => (*operator, self.as_line(a)?, self.as_line(b)?),
            Expr::Select(..) | Expr::Wrap(..) => return None,
        };
        let slope = match (operator, a.size, b.size) {
            (_, None, None) => 0,
            (_, Some(x), Some(y)) if x != y => return None,
            (Operator::Add | Operator::Sub, ..) => operator.apply(a.slope, b.slope).ok()?,
            (Operator::Mul | Operator::Shl, _, None) => operator.apply(a.slope, b.offset).ok()?,
            (Operator::Mul, None, _) => a.offset.checked_mul(b.slope)?,
            _ => return None,
        };
        Some(Line { size: a.size.or(b.size), slope, offset: operator.apply(a.offset, b.offset).ok()? })
    }

    fn finish(self) -> Result<Binding<'a>> {
        let signature = self.signature;
        let mut sizes = Few::new();
        for (size, known) in signature.sizes.iter().zip(&self.sizes) {
            let Some(known) = known else {
                return refuse(format!("missing size `{}`: no argument fixes it, so give it by name", size.name));
            };
            sizes.push(known.value);
        }
        let vars: Few<i128> = sizes.iter().map(|&size| size.into()).collect();
        for (param, axis, length, actual) in self.axes() {
            let wanted = self.length(length, &vars, || format!("`{}`", param.name))?;
            if wanted != actual {
                let (name, ty, origins) = (&param.name, signature.spell_type(&param.ty), self.origins(length));
                return refuse(format!(
                    "axis {axis} of `{name}` has length {actual}, but its type `{ty}` needs length {wanted}{origins}"
                ));
            }
        }
        let mut binding = Binding { sizes, scalars: SmallVec::new(), arguments: Few::new(), results: SmallVec::new() };
        for (param, argument) in signature.params.iter().zip(&self.arguments) {
            let ty = &param.ty;
            let argument = match argument {
                Some(argument) => argument.clone(),
                None => Argument::shape_only(ty.scalar, &self.shape(ty, &vars, || format!("`{}`", param.name))?),
            };
            match argument.bytes() {
                _ if !ty.axes.is_empty() => {}
                Some(bytes) => binding.scalars.extend(bytes.chunks(ty.scalar.bytes()).map(little_endian)),
                None if argument.on_device().is_some() => {
                    return refuse(format!("`{}` has no axes, so it takes a value from the host", param.name));
                }
                None => binding.scalars.extend((0..ty.lanes).map(|_| 0)),
            }
            binding.arguments.push(argument);
        }
        for (place, ty) in signature.results.iter().enumerate() {
            binding.results.push(self.shape(ty, &vars, || signature.result_name(place))?);
        }
        Ok(binding)
    }

    fn shape(&self, ty: &ValueType, vars: &[i128], owner: impl Fn() -> String) -> Result<Shape> {
        let lanes = (ty.lanes != 1).then(|| Ok(ty.lanes.into()));
        ty.axes.iter().map(|length| self.length(length, vars, &owner)).chain(lanes).collect()
    }

    fn length(&self, length: &Expr, vars: &[i128], owner: impl Fn() -> String) -> Result<usize> {
        match length.eval_length(vars) {
            valid @ 0..=MAX_LENGTH => Ok(valid as usize),
            invalid => {
                let (spelled, origins) = (self.signature.spell_length(length), self.origins(length));
                refuse(format!("the length `{spelled}` of {} {}{origins}", owner(), length_fault(invalid)))
            }
        }
    }

    /// Says where the sizes in a length got their values.
    fn origins(&self, length: &Expr) -> String {
        let sizes = self.signature.sizes.iter().zip(&self.sizes).enumerate();
        let origins = sizes.filter(|&(place, _)| length.any_var(&|var| var as usize == place));
        let origins = list(origins.filter_map(|(_, (size, known))| {
            let Known { value, origin } = (*known)?;
            Some(match origin {
                Origin::Compiled => format!("`{}` is {value} as compiled", size.name),
                Origin::Given => format!("`{}` is {value} as given", size.name),
                Origin::Argument(param) => format!("`{}` is {value} from `{param}`", size.name),
            })
        }));
        if origins.is_empty() { origins } else { format!(" ({origins})") }
    }
}

#[derive(Clone, Copy)]
struct Line {
    size: Option<usize>,
    slope: i128,
    offset: i128,
}

fn check_type(signature: &Signature, Param { name, ty, .. }: &Param, argument: &Argument) -> Result<()> {
    let lanes = [usize::from(ty.lanes)];
    let lanes = &lanes[..usize::from(ty.lanes != 1)];
    let rank = ty.axes.len() + lanes.len();
    let fault = if argument.scalar != ty.scalar {
        String::new()
    } else if argument.shape.len() != rank {
        format!(": the number of axes is {}, and must be {rank}", argument.shape.len())
    } else if !argument.shape.ends_with(lanes) {
        format!(": the last axis holds the lanes, and must have length {}", ty.lanes)
    } else if argument.shape.iter().any(|&length| length > MAX_LENGTH as usize) {
        format!(", which {}", length_fault(i32::MAX))
    } else {
        return Ok(());
    };
    refuse(format!("`{name}` has type `{}`, but was given {}{fault}", signature.spell_type(ty), describe(argument)))
}

fn describe(Argument { scalar, shape, .. }: &Argument) -> String {
    if shape.is_empty() { format!("`{scalar}`") } else { format!("`{scalar}{shape:?}`") }
}
