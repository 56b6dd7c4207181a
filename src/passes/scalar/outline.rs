//! Makes a function of a run of instructions, and puts a call in their place.
//!
//! What they use from outside becomes the parameters. A value that is used afterwards leaves through an array of no axes.

use std::sync::Arc;

use crate::analysis::effects::all_accesses;
use crate::analysis::host::follows_from_sizes;
use crate::analysis::nests::is_in_fork;
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::passes::Outcome;

/// Takes all from the first of the selected instructions that does any work to the last, if there is one.
pub fn outline(module: &mut Module, from: FuncId, selected: &[InstId], name: &str) -> Outcome<Option<FuncId>> {
    let (id, func) = (FuncId::new(module.functions.count()), &mut module.functions[from]);
    let Some(run) = extent(func, selected)? else { return Ok(None) };
    let members: FastSet<InstId> = func.walk_insts(&run).collect();
    let outside = func.walk(func.body).filter(|inst| !members.contains(inst));
    let used_outside: FastSet<ValueId> = outside.flat_map(|inst| func.uses(inst)).collect();
    let (staying, run) = set_apart_declarations(func, &run, &used_outside)?;
    let results = run.iter().flat_map(|&inst| &func[inst].results).copied();
    let results: Values = results.filter(|result| used_outside.contains(result)).collect();

    let (last, origin) = (run[run.len() - 1], func[run[0]].origin.clone());
    let region = func[last].parent;
    let (start, end) = (func.place_of(run[0]), func.place_of(last) + 1);
    let after = func[region].insts.split_off(end);
    func[region].insts.truncate(start);
    let mut b = Builder { func, region, origin };
    staying.into_iter().for_each(|inst| b.push(inst));
    let cells: Values =
        results.iter().map(|&result| b.array("result", Storage::Local, b.func.ty(result), &[])).collect();
    let stores = cells
        .iter()
        .zip(&results)
        .map(|(&cell, &result)| b.func.new_inst(Op::Store, &[cell, result], &[], b.origin.clone()));
    let body: Vec<InstId> = run.into_iter().chain(stores).collect();
    let (callee, arguments) = function_of(b.func, &body, name.into());
    b.effect(Op::Call(id), &arguments);
    let mut map = ValueMap::default();
    results.iter().zip(cells).for_each(|(&result, cell)| map.set(result, b.load(cell, &[])));
    func.substitute(&after, &map);
    map.apply(&mut func[region].yields);
    func[region].insts.extend(after);
    Ok(Some(module.functions.push(callee)))
}

fn extent(func: &Function, selected: &[InstId]) -> Outcome<Option<Vec<InstId>>> {
    let works = |&inst: &InstId| {
        !func[inst].op.is_pure() && !matches!(func[inst].op, Op::Array(_) | Op::Check(Check::Length(_)))
    };
    let working: Vec<InstId> = selected.iter().copied().filter(works).collect();
    let Some(&first) = working.first() else { return Ok(None) };
    let refuse = |inst: InstId, why: &str| Err(Diagnostic::error(why).label(func[inst].origin.span, ""));
    if let Some(&stray) = working.iter().find(|&&inst| func[inst].parent != func[first].parent) {
        return refuse(stray, "the selection does not lie in one block");
    }
    let places = || working.iter().map(|&inst| func.place_of(inst));
    let run = &func[func[first].parent].insts[places().min().unwrap_or(0)..=places().max().unwrap_or(0)];
    if is_in_fork(func, first) {
        return refuse(first, "the selection is inside a fork");
    }
    match func.walk_insts(run).find(|&inst| matches!(func[inst].op, Op::Kernel(_))) {
        Some(kernel) => refuse(kernel, "the selection holds a finished kernel"),
        None => Ok(Some(run.to_vec())),
    }
}

/// Parts from the run what must stand before the call: the arrays that outlive it, and arithmetic on the sizes.
fn set_apart_declarations(
    func: &Function,
    run: &[InstId],
    used_outside: &FastSet<ValueId>,
) -> Outcome<(Vec<InstId>, Vec<InstId>)> {
    let stays = |&inst: &InstId| match &func[inst].op {
        Op::Array(ArrayDecl { storage: Storage::Input(_) | Storage::Output(_), .. }) => true,
        Op::Array(_) => used_outside.contains(&func[inst].results[0]),
        Op::Check(Check::Length(_)) => follows_from_sizes(func, func[inst].args[0]),
        op => op.is_pure() && follows_from_sizes(func, func[inst].results[0]),
    };
    let (staying, moving): (Vec<InstId>, Vec<InstId>) = run.iter().copied().partition(stays);
    let moved: FastSet<ValueId> = moving.iter().flat_map(|&inst| func[inst].results.iter().copied()).collect();
    match staying.iter().find(|&&inst| func[inst].args.iter().any(|arg| moved.contains(arg))) {
        Some(&array) => Err(Diagnostic::error("an array that is used after the selection gets its length within it")
            .label(func[array].origin.span, "this array")),
        None => Ok((staying, moving)),
    }
}

/// A function that runs these instructions, and the arguments of a call to it.
fn function_of(func: &Function, insts: &[InstId], name: Arc<str>) -> (Function, Values) {
    let defined: FastSet<ValueId> = insts.iter().flat_map(|&inst| func[inst].results.iter().copied()).collect();
    let free = insts.iter().flat_map(|&inst| func.free_values(inst)).filter(|value| !defined.contains(value));
    let (arrays, mut scalars): (FastSet<ValueId>, FastSet<ValueId>) =
        free.partition(|&value| func.array(value).is_some());
    let lengths = arrays.iter().flat_map(|&array| func.shape(array)).copied();
    scalars.extend(lengths.filter(|&length| func.as_const(length).is_none()));
    // Arithmetic on the sizes is repeated inside, so that there too it is known for what it is.
    let repeated = arithmetic_on_sizes(func, &scalars);
    let sizes = &func[func.body].params[..func.size_count];
    scalars
        .retain(|scalar| !sizes.contains(scalar) && func.def_inst(*scalar).is_none_or(|def| !repeated.contains(&def)));
    let scalars: Values = sizes.iter().copied().chain(scalars).collect();

    let (mut callee, mut map) = (Function::new(name.clone()), ValueMap::default());
    callee.size_count = sizes.len();
    let body = callee.body;
    scalars.iter().for_each(|&scalar| map.set(scalar, callee.add_param(body, func.ty(scalar))));
    let written: FastSet<ValueId> =
        all_accesses(func, insts).filter(|access| access.mode.writes()).map(|access| access.array).collect();
    let mut b = Builder::new(&mut callee, body);
    repeated.iter().for_each(|&inst| _ = b.import(func, inst, &mut map));
    for (place, &array) in (0..).zip(&arrays) {
        let port = b.import(func, func.def_inst(array).expect("an array has a declaration"), &mut map);
        if let Op::Array(decl) = &mut b.func[port].op {
            decl.storage = if written.contains(&array) { Storage::Output(place) } else { Storage::Input(place) };
        }
        b.func[port].origin.labels.clear();
    }
    insts.iter().for_each(|&inst| _ = b.import(func, inst, &mut map));
    for inst in callee.walk(body).collect::<Vec<_>>() {
        let function = &mut callee[inst].origin.function;
        *function = function.take().filter(|function| *function != func.name).or(Some(name.clone()));
    }
    (callee, scalars.into_iter().chain(arrays).collect())
}

/// What computes those of the values that follow from the sizes, in order.
fn arithmetic_on_sizes(func: &Function, values: &FastSet<ValueId>) -> FastSet<InstId> {
    let of_sizes = |&value: &ValueId| follows_from_sizes(func, value);
    let (mut pending, mut wanted): (Vec<ValueId>, FastSet<InstId>) =
        (values.iter().copied().filter(of_sizes).collect(), FastSet::default());
    while let Some(value) = pending.pop() {
        pending
            .extend(func.def_inst(value).filter(|&def| wanted.insert(def)).into_iter().flat_map(|def| &func[def].args));
    }
    func.walk(func.body).filter(|inst| wanted.contains(inst)).collect()
}
