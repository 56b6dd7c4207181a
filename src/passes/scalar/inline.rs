//! Puts the body of a function in the place of each call to it.

use crate::diagnostic::Diagnostic;
use crate::ir::*;

/// The most instructions that inlining may give one function.
pub const MAX_INSTRUCTIONS: usize = 1 << 20;

/// A function with a longer chain of calls below it keeps them until it is itself inlined. Each link of the chain would
/// otherwise hold a copy of all the rest.
const MAX_FLATTENED_HEIGHT: u32 = 16;

/// Leaves the entry, with no call in it, as the module's only function.
///
/// `prepare` is run on each function that is called, mostly once its own calls are gone, so that less is copied.
pub fn inline_all(module: &mut Module, prepare: impl Fn(&mut Function)) -> Result<(), Diagnostic> {
    let (order, mut heights) = (callees_first(module), SideTable::<FuncId, u32>::default());
    refuse_excess(module, &order)?;
    for id in order {
        let mut func = std::mem::replace(&mut module.functions[id], Function::new(""));
        heights[id] = calls(&func).map(|(_, callee)| heights[callee] + 1).max().unwrap_or(0);
        if id == module.entry || heights[id] <= MAX_FLATTENED_HEIGHT {
            let body = func.body;
            flatten(&mut func, body, module);
        }
        if id != module.entry {
            prepare(&mut func);
        }
        module.functions[id] = func;
    }
    delete_uncalled(module);
    Ok(())
}

/// Inlines the calls in a region, and those that they bring with them.
fn flatten(func: &mut Function, region: RegionId, module: &Module) {
    func.rewrite_region(region, |b, inst| {
        let Op::Call(callee) = b.func[inst].op else { return None };
        let copy = b.region(&[], |b, _| splice_call(b, inst, &module.functions[callee]));
        flatten(b.func, copy, module);
        Some(b.adopt(copy, &[]))
    });
}

/// Inlines the calls of one function that `chosen` picks.
pub fn inline_calls(module: &mut Module, caller: FuncId, chosen: impl Fn(&Function, InstId) -> bool) -> bool {
    let mut func = std::mem::replace(&mut module.functions[caller], Function::new(""));
    let changed = func.rewrite(|b, inst| {
        let Op::Call(callee) = b.func[inst].op else { return None };
        chosen(b.func, inst).then(|| splice_call(b, inst, &module.functions[callee]))
    });
    module.functions[caller] = func;
    changed
}

/// Gives the results of the call, of which there are none.
fn splice_call(b: &mut Builder, call: InstId, callee: &Function) -> Values {
    let args = b.func[call].args.clone();
    let (scalars, arrays) = args.split_at(callee[callee.body].params.len());
    splice_function(b, callee, scalars, arrays);
    Values::new()
}

/// Appends a copy of a function's body. Its outermost instructions gain the labels of the builder's origin.
pub fn splice_function(b: &mut Builder, callee: &Function, scalars: &[ValueId], arrays: &[ValueId]) {
    let mut map = ValueMap::default();
    map.set_all(&callee[callee.body].params, scalars);
    for &inst in &callee[callee.body].insts {
        if let Op::Array(ArrayDecl { storage: Storage::Input(place) | Storage::Output(place), .. }) = callee[inst].op {
            map.set(callee[inst].results[0], arrays[place as usize]);
        } else {
            let copy = b.import(callee, inst, &mut map);
            b.func[copy].origin.labels.extend(b.origin.labels.iter().cloned());
        }
    }
}

/// Drops the functions that the entry does not reach. The others keep their order.
pub fn delete_uncalled(module: &mut Module) -> bool {
    let mut reached = callees_first(module);
    reached.sort();
    let new_id = |old: FuncId| FuncId::new(reached.binary_search(&old).expect("it is reached"));
    let mut functions = Arena::default();
    for &id in &reached {
        let mut func = std::mem::replace(&mut module.functions[id], Function::new(""));
        for inst in func.walk(func.body).collect::<Vec<_>>() {
            if let Op::Call(callee) = &mut func[inst].op {
                *callee = new_id(*callee);
            }
        }
        functions.push(func);
    }
    let changed = reached.len() < module.functions.count();
    *module = Module { functions, entry: new_id(module.entry) };
    changed
}

fn calls(func: &Function) -> impl Iterator<Item = (InstId, FuncId)> + '_ {
    func.walk(func.body)
        .filter_map(|inst| if let Op::Call(callee) = func[inst].op { Some((inst, callee)) } else { None })
}

/// The functions that the entry reaches, each after those that it calls.
pub fn callees_first(module: &Module) -> Vec<FuncId> {
    let (mut order, mut seen) = (Vec::new(), FastSet::default());
    let mut pending = vec![(module.entry, false)];
    while let Some((id, callees_done)) = pending.pop() {
        if callees_done {
            order.push(id);
        } else if seen.insert(id) {
            pending.push((id, true));
            pending.extend(calls(&module.functions[id]).map(|(_, callee)| (callee, false)));
        }
    }
    order
}

/// Refuses a program that inlining would make too large, before any of it is copied.
pub fn refuse_excess(module: &Module, callees_first: &[FuncId]) -> Result<(), Diagnostic> {
    let mut sizes: SideTable<FuncId, usize> = SideTable::default();
    for &id in callees_first {
        let func = &module.functions[id];
        sizes[id] = func.walk(func.body).count();
        for (call, callee) in calls(func) {
            sizes[id] += sizes[callee];
            if sizes[id] > MAX_INSTRUCTIONS {
                return Err(Diagnostic::error(format!("`{}` is too large once its calls are inlined", func.name))
                    .label(func[call].origin.span, format!("this call takes it past {MAX_INSTRUCTIONS} instructions"))
                    .help("repeat work with a loop, not with a chain of calls"));
            }
        }
    }
    Ok(())
}
