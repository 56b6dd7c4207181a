//! What the scheduler tells the user of its decisions on fusion.

use crate::analysis::effects::all_accesses;
use crate::analysis::nests::launches;
use crate::ir::*;
use crate::passes::Outcome;
use crate::schedule::{Argument, Driver};
use crate::source::Span;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Decision {
    /// Whether the loops were fused, or else kept apart.
    pub is_fused: bool,
    pub loops: Vec<Span>,
    pub text: String,
    /// For loops that are kept apart, the name of the array between them.
    pub array: Option<String>,
}

#[derive(Default)]
pub struct Decisions {
    fused: FastSet<Decision>,
    /// Why each array would pass from one kernel to another, if nothing later removes it.
    stored: FastMap<ValueId, Decision>,
}

fn spans(func: &Function, loops: &[InstId]) -> Vec<Span> {
    loops.iter().map(|&inst| func[inst].origin.span).collect::<FastSet<_>>().into_iter().collect()
}

impl Decisions {
    /// Applies a command that fuses loops, and notes it unless it is refused.
    pub fn fuse(
        &mut self,
        driver: &mut Driver,
        name: &'static str,
        arguments: &[Argument],
        loops: &[InstId],
    ) -> Outcome<Vec<InstId>> {
        let text = match name {
            "inline-stage" => "computed where its elements are used",
            "recompute" => "the first is computed again for the others, which costs less than storing it",
            "fuse-strips" => "one kernel, in which subgroups slide down the rows",
            "fuse-bands" => "one kernel, in which whole groups slide down the rows",
            "fuse-tiles" => "one kernel, by tiles in shared memory",
            "unroll-by" => "several of its rounds are fused",
            _ => "one loop, since their iterations pair up",
        };
        let decision = Decision { is_fused: true, loops: spans(driver.entry(), loops), text: text.into(), array: None };
        let made = driver.on_loops(name, arguments, loops)?;
        self.fused.insert(decision);
        Ok(made)
    }

    pub fn note_stored(&mut self, func: &Function, array: ValueId, loops: [InstId; 2], why: &str) {
        let name = &func.array(array).expect("it is an array").name;
        let text = format!("`{name}` is stored, because {why}");
        self.stored.entry(array).or_insert(Decision {
            is_fused: false,
            loops: spans(func, &loops),
            text,
            array: Some(name.to_string()),
        });
    }

    pub fn finish(self, func: &Function) -> Vec<Decision> {
        let mut users = FastMap::<ValueId, FastSet<InstId>>::default();
        for launch in launches(func, func.body) {
            all_accesses(func, &[launch]).for_each(|access| _ = users.entry(access.array).or_default().insert(launch));
        }
        let is_shared = |array: &ValueId| users.get(array).is_some_and(|users| users.len() > 1);
        let mut all = Vec::from_iter(self.fused);
        all.extend(self.stored.into_iter().filter(|(array, _)| is_shared(array)).map(|(_, decision)| decision));
        all.dedup();
        all
    }
}
