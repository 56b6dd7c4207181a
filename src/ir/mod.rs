//! The one IR from the checker to the emitter: structured SSA over scalars, with arrays as variables.
//!
//! There are no tuples, structs or vectors. A tuple is several values, an array of structs is several arrays, and a
//! vector's lanes are scalars or a trailing axis. A mutable variable is an array, of no axes if it is a scalar, until
//! `mem2reg` makes values of it. Regions never yield arrays, so an array value always names its declaration.

mod arena;
mod builder;
mod constant;
mod matrix;
mod native;
mod op;
mod rewrite;
mod text;
mod verify;

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use smallvec::SmallVec;
pub use tine_vulkan::Scalar;

pub(crate) use self::arena::define_id;
pub use self::arena::{Arena, Id, IdSet, SideTable};
pub use self::builder::{Builder, ValueMap};
pub use self::constant::Const;
pub use self::matrix::{Lines, MatrixOp, MatrixRole};
pub use self::native::Native;
pub use self::op::*;
pub use self::rewrite::Carried;
pub use self::text::{ParseError, is_op_name, parse, print_dot, print_function};
pub use self::verify::verify;
use crate::source::Span;

define_id!(FuncId, "f");
define_id!(RegionId, "r");
define_id!(InstId, "i");
define_id!(ValueId, "v");

/// Maps and sets that keep their order, with a hash that is quick on ids.
pub type FastMap<K, V> = indexmap::IndexMap<K, V, rustc_hash::FxBuildHasher>;
pub type FastSet<T> = indexmap::IndexSet<T, rustc_hash::FxBuildHasher>;

pub type Values = SmallVec<ValueId, 4>;

/// An entry and all that it calls.
///
/// The entry's scalar parameters are its sizes, then each lane of each parameter that has no axes. Its arrays are
/// the parameters that have axes, then one for each result.
#[derive(Clone, Debug)]
pub struct Module {
    pub functions: Arena<FuncId, Function>,
    pub entry: FuncId,
}

/// An instruction that was taken out of its region keeps its slot, so walk the regions and not the arenas.
#[derive(Clone, Debug)]
pub struct Function {
    /// The name in the source, which the instances of a generic function share.
    pub name: Arc<str>,
    /// Its place among the functions of the main file.
    pub place: Option<u32>,
    /// How many of the first parameters are sizes, and so lie in `0..=MAX_LENGTH`.
    pub size_count: usize,
    /// Takes the scalar parameters and yields nothing.
    pub body: RegionId,
    regions: Arena<RegionId, Region>,
    insts: Arena<InstId, Inst>,
    values: Arena<ValueId, Value>,
    constants: FastMap<Const, ValueId>,
}

#[derive(Clone, Debug, Default)]
pub struct Region {
    pub params: Values,
    pub insts: Vec<InstId>,
    pub yields: Values,
    /// The instruction that holds it. [`Builder::push`] keeps this right.
    pub owner: Option<InstId>,
}

#[derive(Clone, Debug)]
pub struct Inst {
    pub op: Op,
    pub args: Values,
    pub results: Values,
    pub regions: SmallVec<RegionId, 2>,
    pub origin: Origin,
    /// The region in which it stands. [`Builder::push`] keeps this right.
    pub parent: RegionId,
}

/// Where an instruction came from. Passes hand it on to what they put in the instruction's place.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Origin {
    pub span: Span,
    /// The function in whose source it stands, which inlining does not change.
    pub function: Option<Arc<str>>,
    /// The names by which a schedule selects it, with all that is nested in it.
    pub labels: Vec<Arc<str>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Value {
    /// For an array, the type of its elements.
    pub ty: Scalar,
    pub def: Def,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Def {
    /// Constants stand in no region, and are visible everywhere.
    Const(Const),
    Result(InstId),
    Param(RegionId),
}

impl Function {
    pub fn new(name: impl Into<Arc<str>>) -> Function {
        let mut regions = Arena::default();
        let body = regions.push(Region::default());
        let (insts, values, constants) = Default::default();
        Function { name: name.into(), place: None, size_count: 0, body, regions, insts, values, constants }
    }

    pub fn constant(&mut self, constant: Const) -> ValueId {
        let value = Value { ty: constant.ty, def: Def::Const(constant) };
        *self.constants.entry(constant).or_insert_with(|| self.values.push(value))
    }

    pub fn new_region(&mut self) -> RegionId {
        self.regions.push(Region::default())
    }

    pub fn add_param(&mut self, region: RegionId, ty: Scalar) -> ValueId {
        let param = self.values.push(Value { ty, def: Def::Param(region) });
        self[region].params.push(param);
        param
    }

    /// Makes an instruction that has no results and stands in no region yet.
    pub fn new_inst(&mut self, op: Op, args: &[ValueId], regions: &[RegionId], origin: Origin) -> InstId {
        let (args, regions) = (args.into(), regions.into());
        self.insts.push(Inst { op, args, results: Values::new(), regions, origin, parent: self.body })
    }

    pub fn add_result(&mut self, inst: InstId, ty: Scalar) -> ValueId {
        let result = self.values.push(Value { ty, def: Def::Result(inst) });
        self[inst].results.push(result);
        result
    }

    /// One more than the greatest index of any value.
    pub fn value_count(&self) -> usize {
        self.values.count()
    }

    pub fn ty(&self, value: ValueId) -> Scalar {
        self[value].ty
    }

    pub fn types(&self, values: &[ValueId]) -> SmallVec<Scalar, 8> {
        values.iter().map(|&value| self.ty(value)).collect()
    }

    pub fn as_const(&self, value: ValueId) -> Option<Const> {
        if let Def::Const(constant) = self[value].def { Some(constant) } else { None }
    }

    /// The value of an integer or `bool` constant.
    pub fn as_int(&self, value: ValueId) -> Option<i128> {
        self.as_const(value)?.as_int()
    }

    pub fn def_inst(&self, value: ValueId) -> Option<InstId> {
        if let Def::Result(inst) = self[value].def { Some(inst) } else { None }
    }

    /// The operation that gives this value, and its operands.
    pub fn def_op(&self, value: ValueId) -> Option<(&Op, &[ValueId])> {
        self.def_inst(value).map(|inst| (&self[inst].op, &self[inst].args[..]))
    }

    /// The declaration of a value that is an array.
    pub fn array(&self, value: ValueId) -> Option<&ArrayDecl> {
        if let Some((Op::Array(decl), _)) = self.def_op(value) { Some(decl) } else { None }
    }

    /// The lengths of an array's axes.
    pub fn shape(&self, array: ValueId) -> &[ValueId] {
        self.def_op(array).expect("an array has a declaration").1
    }

    /// The lengths of an array's axes, if all are constants.
    pub fn const_shape(&self, array: ValueId) -> Option<SmallVec<usize, 4>> {
        self.shape(array).iter().map(|&length| usize::try_from(self.as_int(length)?).ok()).collect()
    }

    /// The instructions of a region and of all regions in it, each before those that it holds.
    pub fn walk(&self, region: RegionId) -> impl Iterator<Item = InstId> + '_ {
        self.walk_insts(&self[region].insts)
    }

    /// These instructions and all that they hold, in the order of [`Function::walk`].
    pub fn walk_insts<'a>(&'a self, insts: &[InstId]) -> impl Iterator<Item = InstId> + use<'a> {
        let mut pending: SmallVec<InstId, 8> = insts.iter().rev().copied().collect();
        std::iter::from_fn(move || {
            let inst = pending.pop()?;
            for &region in self[inst].regions.iter().rev() {
                pending.extend(self[region].insts.iter().rev().copied());
            }
            Some(inst)
        })
    }
}

macro_rules! index_function {
    ($($id:ty => $field:ident: $item:ty),*) => {$(
        impl Index<$id> for Function {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$field[id]
            }
        }

        impl IndexMut<$id> for Function {
            fn index_mut(&mut self, id: $id) -> &mut $item {
                &mut self.$field[id]
            }
        }
    )*};
}
index_function!(RegionId => regions: Region, InstId => insts: Inst, ValueId => values: Value);
