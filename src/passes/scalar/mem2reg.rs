//! Makes values of variables: of scalars, and of small arrays whose indices are all constants.
//!
//! An `If` or a loop that writes such a variable yields or carries it instead. An array that a fork or a kernel writes
//! from outside stays in memory, and so does one that is passed to a function.

use crate::analysis::effects::{Mode, accesses, all_accesses, const_count, const_place};
use crate::ir::*;

/// The most elements of an array that becomes values.
const MAX_ELEMENTS: usize = 256;
/// A copy of so few elements becomes loads and stores.
const SHORT_COPY: usize = 16;

/// An array and the place of one of its elements.
type Slot = (ValueId, usize);

pub fn promote(func: &mut Function) -> bool {
    let expanded = expand_short_copies(func);
    let promoted = promotable(func);
    if promoted.is_empty() {
        return expanded;
    }
    let mut promoter = Promoter { promoted, current: FastMap::default(), map: ValueMap::default() };
    promoter.region(func, func.body);
    true
}

fn expand_short_copies(func: &mut Function) -> bool {
    let is_short = |func: &Function, inst: InstId| {
        func[inst].op == Op::Copy && {
            let to = accesses(func, inst)[0];
            const_count(func, to.array, to.indices.len()).is_some_and(|count| count <= SHORT_COPY)
        }
    };
    // Once there are kernels, the host cannot load or store.
    let all = || func.walk(func.body);
    if !all().any(|inst| is_short(func, inst)) || all().any(|inst| matches!(func[inst].op, Op::Kernel(_))) {
        return false;
    }
    func.rewrite(|b, inst| {
        is_short(b.func, inst).then(|| {
            let [to, from] = [0, 1].map(|side| accesses(b.func, inst)[side]).map(|at| (at.array, at.indices.to_vec()));
            let lengths = b.func.shape(to.0)[to.1.len()..].iter().map(|&length| b.func.as_int(length));
            let shape: Vec<usize> = lengths.map(|length| length.expect("it is constant") as usize).collect();
            for indices in const_indices(b, &shape) {
                let element = b.load(from.0, &[&from.1[..], &indices].concat());
                b.store(to.0, &[&to.1[..], &indices].concat(), element);
            }
            Values::new()
        })
    })
}

/// All tuples of indices into this shape, in row-major order.
pub fn const_indices(b: &mut Builder, shape: &[usize]) -> Vec<Values> {
    if shape.contains(&0) {
        return Vec::new();
    }
    shape.iter().fold(vec![Values::new()], |prefixes, &length| {
        let indices: Vec<ValueId> = (0..length).map(|index| b.i32(index as i32)).collect();
        let extended = |prefix: &Values, index| prefix.iter().copied().chain([index]).collect();
        prefixes.iter().flat_map(|prefix| indices.iter().map(|&index| extended(prefix, index))).collect()
    })
}

/// The arrays that can become values, with how many elements each has.
fn promotable(func: &Function) -> FastMap<ValueId, usize> {
    let mut arrays = FastMap::default();
    for inst in func.walk(func.body) {
        if let Op::Array(ArrayDecl { storage: Storage::Local, .. }) = func[inst].op {
            let array = func[inst].results[0];
            arrays
                .extend(const_count(func, array, 0).filter(|&count| count <= MAX_ELEMENTS).map(|count| (array, count)));
        }
        for access in accesses(func, inst) {
            if !arrays.contains_key(&access.array) {
                continue;
            }
            let is_plain = match func[inst].op {
                Op::Fill => true,
                Op::Load | Op::Store | Op::Update(_) => const_place(func, access.array, access.indices).is_some(),
                _ => false,
            };
            let is_parallel = |outer: InstId| func[outer].op.is_parallel();
            let shared = access.mode.writes()
                && func
                    .ancestors(inst)
                    .find(|&outer| is_parallel(outer))
                    .is_some_and(|at| !func.is_defined_in(access.array, at));
            if !is_plain || shared {
                arrays.swap_remove(&access.array);
            }
        }
    }
    arrays
}

struct Promoter {
    promoted: FastMap<ValueId, usize>,
    /// A slot that is not here was never written, and reads as zero.
    current: FastMap<Slot, ValueId>,
    map: ValueMap,
}

impl Promoter {
    fn region(&mut self, func: &mut Function, region: RegionId) {
        for inst in std::mem::take(&mut func[region].insts) {
            self.map.apply(&mut func[inst].args);
            let mut b = Builder { origin: func[inst].origin.clone(), func, region };
            if !self.absorb(&mut b, inst) {
                b.push(inst);
                match func[inst].op {
                    Op::If => self.branch(func, inst),
                    Op::For | Op::While => self.repeat(func, inst),
                    _ => func[inst].regions.clone().into_iter().for_each(|inner| self.region(func, inner)),
                }
            }
        }
        self.map.apply(&mut func[region].yields);
    }

    /// Deals with the declaration of a promoted array, or an access to one.
    fn absorb(&mut self, b: &mut Builder, inst: InstId) -> bool {
        if matches!(b.func[inst].op, Op::Array(_)) {
            return self.promoted.contains_key(&b.func[inst].results[0]);
        }
        let slots = self.slots(b.func, inst);
        let last = b.func[inst].args.last().copied();
        for &slot in slots.iter().flatten() {
            let value = match (b.func[inst].op.clone(), last.expect("an access has operands")) {
                (Op::Load, _) => {
                    let value = self.read(b.func, slot);
                    self.map.set(b.func[inst].results[0], value);
                    continue;
                }
                (Op::Update(op), term) => {
                    let old = self.read(b.func, slot);
                    b.binary(op, old, term)
                }
                (_, value) => value,
            };
            self.current.insert(slot, value);
        }
        slots.is_some()
    }

    /// The slots that an instruction touches, if its array is promoted.
    fn slots(&self, func: &Function, inst: InstId) -> Option<Vec<Slot>> {
        let access = *accesses(func, inst).first()?;
        let count = *self.promoted.get(&access.array)?;
        let places = match func[inst].op {
            Op::Fill => 0..count,
            _ => const_place(func, access.array, access.indices).map(|place| place..place + 1)?,
        };
        Some(places.map(|place| (access.array, place)).collect())
    }

    fn read(&self, func: &mut Function, slot: Slot) -> ValueId {
        self.current.get(&slot).copied().unwrap_or_else(|| func.constant(Const::from_bits(func.ty(slot.0), 0)))
    }

    /// The slots from outside an instruction that it writes.
    fn written(&self, func: &Function, inst: InstId) -> FastSet<Slot> {
        let writes = all_accesses(func, &[inst]).filter(|access| access.mode != Mode::Read);
        let outer = writes
            .filter(|access| self.promoted.contains_key(&access.array) && !func.is_defined_in(access.array, inst));
        outer.flat_map(|access| self.slots(func, access.inst).unwrap_or_default()).collect()
    }

    fn branch(&mut self, func: &mut Function, inst: InstId) {
        let written = self.written(func, inst);
        let before: Vec<ValueId> = written.iter().map(|&slot| self.read(func, slot)).collect();
        for arm in func[inst].regions.clone() {
            self.region(func, arm);
            for (&slot, &old) in written.iter().zip(&before) {
                let new = self.current.insert(slot, old).unwrap_or(old);
                func[arm].yields.push(new);
            }
        }
        for slot in written {
            self.current.insert(slot, func.add_result(inst, func.ty(slot.0)));
        }
    }

    fn repeat(&mut self, func: &mut Function, inst: InstId) {
        let (body, first) = (func.body_of(inst), func[inst].results.len());
        let written = self.written(func, inst);
        for &slot in &written {
            let initial = self.read(func, slot);
            self.current.insert(slot, func.add_carried(inst, initial).param);
        }
        self.region(func, body);
        for (place, slot) in (first..).zip(written) {
            func[body].yields[1 + place] = self.current[&slot];
            self.current.insert(slot, func[inst].results[place]);
        }
    }
}
