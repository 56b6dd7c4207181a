//! Commands on whole functions, and on the calls between them.

use super::*;
use crate::passes::scalar::{copies, inline, mem2reg, outline};
use crate::schedule::{Remark, gpu, selection};

#[rustfmt::skip]
pub const COMMANDS: &[Entry] = &[
    command("inline", &[], "Puts the body of its function in the place of each selected call.", Action::Module(inline)),
    command("outline", &[], "Makes a function of the selection, which must lie in one block outside any fork, and gives it.",
        Action::Module(outline)),
    command("delete-uncalled", &[], "Drops the functions that the entry does not reach.",
        Action::Module(|driver, _| Ok(Effect::of(inline::delete_uncalled(driver.module))))),
    command("gpu", &[], "Marks code whose forks become kernels as they stand when the schedule ends.", Action::Module(gpu::mark)),
    command("place-gpu", &[], "Does now what the end of the schedule does: inlines all, and makes kernels of what `gpu` has marked.",
        Action::Module(|driver, _| {
            inline_all(driver)?;
            gpu::place(driver).map(|()| Effect::of(true))
        })),
    command("async-call", &[], "Has nothing left to do: kernels that do not depend on each other already run with no barrier between.",
        Each(|op| matches!(op, Op::Call(_)), |_, _| Ok(()))),
    command("print", &[], "Prints the IR of each function that holds any of the selection.", Action::Module(print)),
];

fn inline_all(driver: &mut Driver) -> Outcome {
    // A function is made small before it is copied to its callers.
    inline::inline_all(driver.module, |func| _ = mem2reg::promote(func) | copies::remove_copies(func))
}

fn inline(driver: &mut Driver, parts: &[Part]) -> Outcome<Effect> {
    if parts.iter().filter(|part| part.is_whole).count() == driver.module.functions.count() {
        driver.has_inlined_all = true;
        return inline_all(driver).map(|()| Effect::of(true));
    }
    let (order, mut found) = (inline::callees_first(driver.module), false);
    inline::refuse_excess(driver.module, &order)?;
    let parts: FastMap<FuncId, &Part> = parts.iter().map(|part| (part.function, part)).collect();
    for part in order.iter().filter_map(|id| parts.get(id)) {
        let selected: FastSet<InstId> = driver.module.functions[part.function].walk_insts(&part.insts).collect();
        found |= inline::inline_calls(driver.module, part.function, |_, call| selected.contains(&call));
    }
    Ok(Effect { found, ..Effect::of(found) })
}

fn outline(driver: &mut Driver, parts: &[Part]) -> Outcome<Effect> {
    let (module, mut names, mut functions) = (&mut *driver.module, FastMap::default(), Vec::new());
    for part in parts {
        let from = module.functions[part.function].name.clone();
        let is_free = |name: &String| module.functions.iter().all(|(_, func)| *func.name != **name);
        // The instances of a generic function share one name, and so do their parts.
        let name =
            names.entry(from.clone()).or_insert_with(|| (0..).map(|number| format!("{from}_{number}")).find(is_free));
        let name = name.clone().expect("the numbers are endless");
        functions.extend(outline::outline(module, part.function, &part.insts, &name)?.map(|new| (part.function, new)));
    }
    Ok(Effect { found: !functions.is_empty(), functions, ..Effect::of(true) })
}

fn print(driver: &mut Driver, parts: &[Part]) -> Outcome<Effect> {
    let mut shown = driver.module.clone();
    selection::restore_labels(&mut shown);
    driver.remarks.extend(parts.iter().map(|part| Remark::Printed(print_function(&shown.functions[part.function]))));
    Ok(Effect { found: !parts.is_empty(), ..Effect::of(false) })
}
