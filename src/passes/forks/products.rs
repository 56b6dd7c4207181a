//! Takes the matrix products out of a fork that computes a row of them at a time, as a search for the nearest of many
//! points does, or the layers of a network for one sample. Each becomes a fork of its own, which can be tiled.

use super::fission::{array_for_iterations, split_at};
use super::reshape::plain_fork;
use super::version::{duplicate, saturating_product};
use crate::analysis::effects::{all_accesses, is_constant, written_by};
use crate::analysis::host::is_known_to_host;
use crate::analysis::nests::{as_fork, counts};
use crate::analysis::slice::Slice;
use crate::ir::*;
use crate::passes::{Outcome, refusal};

/// How many rows, columns and terms a product must have for each of the least number of terms.
const PROPORTIONS: [i32; 3] = [4, 2, 1];
/// The most elements of an array that is added.
const MAX_ELEMENTS: i32 = 1 << 26;
const MAX_PRODUCTS: usize = 8;

#[derive(Clone, Copy)]
pub struct Product {
    /// The loop over the columns, in the fork's body.
    columns: InstId,
    /// The fork over the terms, in that loop's body.
    terms: InstId,
}

/// Gives the fork a version for when a product has at least so many terms, and gives the forks of the products.
pub fn store_products(func: &mut Function, fork: InstId, least: i32) -> Outcome<Vec<InstId>> {
    let products = find_products(func, fork, least);
    if products.is_empty() {
        return Err(refusal(func, fork, "it does not compute a row of a matrix product among other things"));
    }
    let fork = duplicate(func, fork, |b| suits_sizes(b, fork, &products, least));
    let (mut made, products) = (Vec::new(), find_products(func, fork, least));
    for product in products {
        let earlier = &func[func.body_of(fork)].insts[..func.place_of(product.columns)];
        if !earlier.iter().all(|&inst| func[inst].op.is_pure() || matches!(func[inst].op, Op::Load | Op::Array(_))) {
            split_at(func, fork, earlier.len());
        }
        made.push(store_product(func, fork, product));
    }
    Ok(made)
}

pub fn find_products(func: &Function, fork: InstId, least: i32) -> Vec<Product> {
    let is_known = |values: &[ValueId]| values.iter().all(|&value| is_known_to_host(func, value, fork));
    let can_split = |inst: InstId| match &func[inst].op {
        Op::Array(decl) => !is_constant(decl) && is_known(&func[inst].args),
        op => !matches!(op, Op::Fill | Op::Copy),
    };
    let is_free = plain_fork(func, fork).is_ok_and(|fork| fork.mapping == Mapping::Undecided);
    let is_long = |inst: InstId, least: i32| matches!(counts(func, inst)[..], [count] if is_known(&[count]) && func.as_int(count).is_none_or(|count| count >= least.into()));
    let body = func.body_of(fork);
    let loops = func[body].insts.iter().copied().filter(|&inst| func.is_counted(inst) || as_fork(func, inst).is_some());
    let candidates = loops.filter(|&columns| is_free && is_long(columns, PROPORTIONS[1] * least)).flat_map(|columns| {
        let reductions = func[func.body_of(columns)].insts.iter().copied();
        let reductions = reductions.filter(|&inst| as_fork(func, inst).is_some_and(|fork| !fork.reduces.is_empty()));
        reductions.filter(|&terms| is_long(terms, least)).map(move |terms| Product { columns, terms })
    });
    let products: Vec<Product> =
        candidates.take(MAX_PRODUCTS).filter(|&product| is_product(func, fork, product)).collect();
    let is_splittable =
        || !func[body].params.is_empty() && is_known(&counts(func, fork)) && func.walk(body).all(can_split);
    if !products.is_empty() && is_splittable() { products } else { Vec::new() }
}

fn slice_of(func: &Function, product: Product) -> Slice<'_> {
    let mut slice = Slice::new(func, func.body_of(product.columns));
    func[product.terms].results.iter().for_each(|&result| slice.add_value(result));
    slice
}

/// Whether the loads that move with the terms each ignore the row or the column, and nothing changes them from here on.
fn is_product(func: &Function, fork: InstId, product: Product) -> bool {
    let (slice, body) = (slice_of(func, product), &func[func.body_of(fork)]);
    let (columns, later) = (&func[func.body_of(product.columns)].params, &body.insts[func.place_of(product.columns)..]);
    let written: FastSet<ValueId> =
        all_accesses(func, later).filter(|at| at.mode.writes()).map(|at| at.array).collect();
    let is_simple = |inst: InstId| match &func[inst].op {
        Op::Load => !written.contains(&func[inst].args[0]),
        op => inst == product.terms || op.is_pure() || *op == Op::If,
    };
    let is_apart = written_by(func, product.terms).is_empty()
        && !func.holds(product.columns, |op| matches!(op, Op::Check(_)))
        && slice.insts().all(is_simple)
        && !columns[1..].iter().any(|&carried| slice.has_value(carried));
    let sides = all_accesses(func, &[product.terms]).filter_map(|access| {
        let mut indices = Slice::new(func, func.body_of(fork));
        access.indices.iter().for_each(|&index| indices.add_value(index));
        let has_row =
            func.is_defined_in(access.array, fork) || body.params.last().is_some_and(|&row| indices.has_value(row));
        indices.has_value(func[func.body_of(product.terms)].params[0]).then(|| [has_row, indices.has_value(columns[0])])
    });
    is_apart && {
        let sides: FastSet<[bool; 2]> = sides.collect();
        sides.contains(&[true, false]) && sides.contains(&[false, true]) && !sides.contains(&[true, true])
    }
}

fn suits_sizes(b: &mut Builder, fork: InstId, products: &[Product], least: i32) -> ValueId {
    let own = counts(b.func, fork);
    let declarations =
        b.func[b.func.body_of(fork)].insts.iter().filter(|&&inst| matches!(b.func[inst].op, Op::Array(_)));
    let mut shapes: Vec<Values> = declarations.map(|&inst| b.func[inst].args.clone()).collect();
    shapes.extend(products.iter().map(|product| counts(b.func, product.columns)));
    let mut suits = b.bool(false);
    for product in products {
        let lengths = [own[own.len() - 1], b.func[product.columns].args[0], b.func[product.terms].args[0]];
        let is_large = lengths.into_iter().zip(PROPORTIONS).fold(b.bool(true), |all, (length, times)| {
            let least = b.i32(times * least);
            let is_long = b.le(least, length);
            b.and(all, is_long)
        });
        suits = b.or(suits, is_large);
    }
    shapes.iter().fold(suits, |all, shape| {
        // An empty array may still have an axis that is too long.
        let lengths: Values = own.iter().chain(shape).map(|&length| b.binary_const(Binary::Max, length, 1)).collect();
        let elements = saturating_product(b, &lengths);
        let fits = b.compare_const(Compare::Le, elements, MAX_ELEMENTS);
        b.and(all, fits)
    })
}

/// All that stands before the product in the fork can be repeated.
fn store_product(func: &mut Function, fork: InstId, product: Product) -> InstId {
    let (body, columns, slice) = (func.body_of(fork), func.body_of(product.columns), slice_of(func, product).finish());
    let (counts, results) =
        ([counts(func, fork), counts(func, product.columns)].concat(), func[product.terms].results.clone());
    let mut earlier = func[body].insts[..func.place_of(product.columns)].to_vec();
    earlier.retain(|&inst| !matches!(func[inst].op, Op::Array(_)));
    let (arrays, made) = func.insert_before(fork, |b| {
        let array = |&result: &ValueId| array_for_iterations(b, "products", b.func.ty(result), &counts, &[]);
        let arrays: Values = results.iter().map(array).collect();
        b.origin = Origin { labels: Vec::new(), ..b.func[product.columns].origin.clone() };
        b.fork(Fork::default(), &counts, &[], |b, at| {
            let (mut map, mut args) = (ValueMap::default(), b.func[columns].params.clone());
            map.set_all(&b.func[body].params, &at[..at.len() - 1]);
            earlier.iter().for_each(|&inst| _ = b.copy_inst(inst, &mut map));
            args[0] = at[at.len() - 1];
            slice.splice(b, columns, &args, &mut map);
            arrays.iter().zip(&results).for_each(|(&array, &result)| b.store(array, at, map.get(result)));
            Values::new()
        });
        (arrays, b.last())
    });
    let at = [&func[body].params[..], &func[columns].params[..1]].concat();
    func.replace(product.terms, |b| arrays.iter().map(|&array| b.load(array, &at)).collect());
    made
}
