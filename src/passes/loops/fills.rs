//! Drops the filling of an array that is then written whole. A load that could see only the fill becomes its value, and
//! a branch that stores on one side alone stores the fill's value on the other.

use crate::analysis::effects::{Access, all_accesses};
use crate::analysis::nests::{counts, is_in_kernel};
use crate::analysis::ranges::Ranges;
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::passes::Outcome;

pub fn remove_fills(func: &mut Function) -> bool {
    let fills: Vec<InstId> = func.walk(func.body).filter(|&inst| func[inst].op == Op::Fill).collect();
    fills.into_iter().filter(|&fill| remove_fill(func, fill, true).is_ok()).count() > 0
}

/// Refuses unless no element keeps the fill's value, or is read while it has it.
pub fn remove_needless_fill(func: &mut Function, fill: InstId) -> Outcome {
    remove_fill(func, fill, false)
}

fn remove_fill(func: &mut Function, fill: InstId, may_mend: bool) -> Outcome {
    let (array, value) = (func[fill].args[0], func[fill].args[1]);
    let mut cover = Cover::new(func, array, fill);
    let later = &func[func[fill].parent].insts[func.place_of(fill) + 1..];
    let is_covered = cover.writes_all(later, &vec![None; func.shape(array).len()]);
    let read = cover.loads.first().map(|&load| (load, "this reads it first"));
    let gap = cover.gaps.first().and_then(|gap| Some((func[gap.0].owner?, "one side of this leaves an element alone")));
    if !is_covered || !may_mend && read.or(gap).is_some() {
        let name = &func.array(array).expect("it is an array").name;
        let error = Diagnostic::error(format!("`{name}` is not proved to be written whole before it is read"));
        let error = error.label(func[fill].origin.span, "it is filled here");
        let obstacle = read.or(gap).or(cover.obstacle.map(|at| (at, "this may leave or see the fill")));
        return Err(obstacle.into_iter().fold(error, |error, (at, why)| error.label(func[at].origin.span, why)));
    }
    let Cover { loads, gaps, .. } = cover;
    loads.into_iter().for_each(|load| func.replace(load, |_| [value][..].into()));
    for (region, indices) in gaps {
        Builder { origin: func[fill].origin.clone(), func, region }.store(array, &indices, value);
    }
    func.remove(fill);
    Ok(())
}

/// Declares an array within the loop that alone uses it, if each round writes it whole before reading it. The rounds
/// then have an array each, and no dependence through it.
pub fn narrow_scopes(func: &mut Function) -> bool {
    let mut users: FastMap<ValueId, Vec<InstId>> = FastMap::default();
    all_accesses(func, &func[func.body].insts)
        .for_each(|access| users.entry(access.array).or_default().push(access.inst));
    let mut changed = false;
    for (array, mut users) in users {
        let declaration = func.def_inst(array).expect("an array has a declaration");
        let fill = users
            .first()
            .copied()
            .filter(|&first| func[first].op == Op::Fill && func[first].parent == func[declaration].parent);
        users.retain(|&user| Some(user) != fill);
        let Some(&first) =
            users.first().filter(|_| func.array(array).is_some_and(|decl| decl.storage == Storage::Local))
        else {
            continue;
        };
        let is_home = |&outer: &InstId| {
            let mut cover = None;
            matches!(func[outer].op, Op::For | Op::While)
                && !func.is_defined_in(array, outer)
                && !is_in_kernel(func, outer)
                && users.iter().all(|&user| func.ancestors(user).any(|holder| holder == outer))
                && cover
                    .insert(Cover::new(func, array, outer))
                    .writes_all(&func[func.body_of(outer)].insts, &vec![None; func.shape(array).len()])
                && cover.is_some_and(|cover| cover.loads.is_empty() && cover.gaps.is_empty())
        };
        let Some(home) = func.ancestors(first).find(is_home) else { continue };
        fill.into_iter().chain([declaration]).for_each(|inst| func.remove(inst));
        func.insert_before(func[func.body_of(home)].insts[0], |b| b.push(declaration));
        changed = true;
    }
    changed
}

struct Cover<'f> {
    func: &'f Function,
    array: ValueId,
    ranges: Ranges,
    /// The loads that see the fill.
    loads: Vec<InstId>,
    /// The sides of branches that must store the fill's value, and where.
    gaps: Vec<(RegionId, Values)>,
    obstacle: Option<InstId>,
}

/// For each axis that a loop spans, how many of its elements fall to each round.
type Bound = [Option<i128>];
/// The elements of a round that are stored: their places in the round's part, and their indices.
type Stored = FastMap<Vec<i128>, Values>;

/// Reads an index as `base * stride + place`.
fn strided(func: &Function, index: ValueId) -> (ValueId, i128, i128) {
    let with_constant = |value: ValueId, wanted: Binary| match func.def_op(value)? {
        (&Op::Binary(op), &[operand, constant]) if op == wanted => Some((operand, func.as_int(constant)?)),
        _ => None,
    };
    let (start, place) = with_constant(index, Binary::Add).unwrap_or((index, 0));
    let product = with_constant(start, Binary::Mul).filter(|&(_, stride)| (0..stride).contains(&place));
    product
        .filter(|&(_, stride)| (2..=64).contains(&stride))
        .map_or((index, 1, 0), |(base, stride)| (base, stride, place))
}

impl<'f> Cover<'f> {
    fn new(func: &'f Function, array: ValueId, at: InstId) -> Cover<'f> {
        Cover { func, array, ranges: Ranges::at(func, at), loads: Vec::new(), gaps: Vec::new(), obstacle: None }
    }

    fn accesses(&self, inst: InstId) -> impl Iterator<Item = Access<'f>> + use<'f> {
        let array = self.array;
        all_accesses(self.func, &[inst]).filter(move |access| access.array == array)
    }

    /// Whether these instructions write all of the part that the bound indices pick.
    fn writes_all(&mut self, insts: &[InstId], bound: &Bound) -> bool {
        self.scan(insts, bound, &mut Stored::default()) == Some(true)
    }

    /// Notes the elements that are stored, and says if that is all of them. `None` if they cannot be followed.
    fn scan(&mut self, insts: &[InstId], bound: &Bound, stored: &mut Stored) -> Option<bool> {
        let func = self.func;
        let lengths =
            || func.shape(self.array).iter().zip(bound).map(|(&length, stride)| stride.or(func.as_int(length)));
        let elements = lengths().try_fold(1i128, |count, length| count.checked_mul(length?));
        let lengths: Vec<Option<i128>> = lengths().collect();
        for &inst in insts {
            let Some(first) = self.accesses(inst).next() else { continue };
            self.obstacle = Some(first.inst);
            let place = |((&index, stride), &length): ((&ValueId, &Option<i128>), &Option<i128>)| match stride {
                Some(_) => Some(strided(func, index).2),
                None => func.as_int(index).filter(|index| (0..length.unwrap_or(0)).contains(index)),
            };
            let element: Option<Vec<i128>> = first.indices.iter().zip(bound).zip(&lengths).map(place).collect();
            match (&func[inst].op, element) {
                (Op::Store, Some(element)) => _ = stored.insert(element, first.indices.into()),
                (Op::Load, Some(element)) => self.loads.extend((!stored.contains_key(&element)).then_some(inst)),
                (Op::Fill | Op::Copy, _) if first.mode.writes() => {
                    let (picked, whole) = bound.split_at(first.indices.len());
                    return (picked.iter().all(|&stride| stride == Some(1)) && whole.iter().all(Option::is_none))
                        .then_some(true);
                }
                (Op::If, _) => {
                    let mut sides = [stored.clone(), stored.clone()];
                    let mut done = [false; 2];
                    for side in 0..2 {
                        done[side] = self.scan(&func[func[inst].regions[side]].insts, bound, &mut sides[side])?;
                    }
                    if done == [true; 2] {
                        return Some(true);
                    }
                    let counted = |side: usize| !done[side] || Some(sides[side].len() as i128) == elements;
                    (counted(0) && counted(1)).then_some(())?;
                    for side in 0..2 {
                        for (_, at) in sides[1 - side].iter().filter(|(element, _)| !sides[side].contains_key(*element))
                        {
                            at.iter().all(|&index| !func.is_defined_in(index, inst)).then_some(())?;
                            self.gaps.push((func[inst].regions[side], at.clone()));
                        }
                    }
                    stored.extend(sides.into_iter().flatten());
                }
                _ if stored.is_empty() => {
                    let inner = self.bind(inst, bound)?;
                    return self.writes_all(&func[func.body_of(inst)].insts, &inner).then_some(true);
                }
                _ => return None,
            }
            if Some(stored.len() as i128) == elements {
                return Some(true);
            }
        }
        Some(false)
    }

    /// Binds each index of a loop to an axis that it spans, and that all accesses in the loop use it for.
    fn bind(&mut self, inst: InstId, bound: &Bound) -> Option<Vec<Option<i128>>> {
        let (func, mut inner) = (self.func, bound.to_vec());
        (func.is_counted(inst) || matches!(func[inst].op, Op::Fork(_))).then_some(())?;
        for (&index, count) in func[func.body_of(inst)].params.iter().zip(counts(func, inst)) {
            let stride_of =
                |&at: &ValueId| Some(strided(func, at)).filter(|found| found.0 == index).map(|found| found.1);
            let mut first = self.accesses(inst).next()?.indices.iter().enumerate();
            let (axis, stride) = first.find_map(|(axis, at)| Some((axis, stride_of(at)?)))?;
            let spans = self.ranges.sum(func, count).scaled(stride as i64)
                == self.ranges.sum(func, func.shape(self.array)[axis]);
            (spans && self.accesses(inst).all(|access| access.indices.get(axis).and_then(stride_of) == Some(stride)))
                .then_some(())?;
            inner[axis] = Some(stride);
        }
        Some(inner)
    }
}
