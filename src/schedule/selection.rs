//! What a selection picks from the IR as it stands.
//!
//! Passes hand an instruction's labels on to what they put in its place, so a selection by label outlives them. While a
//! schedule runs, each label of the source has its function's name in front, and a handle is a label that no source can
//! spell.

use std::sync::Arc;

use crate::analysis::nests::outermost_among;
use crate::diagnostic::Diagnostic;
use crate::ir::*;
use crate::passes::Outcome;

#[derive(Clone, Debug, PartialEq)]
pub enum Root {
    All,
    /// Every instance of a function, and what has been inlined of it.
    Function(Arc<str>),
    Label(Arc<str>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pick {
    pub root: Root,
    /// Picks a nest among the outermost ones, then one among the outermost in that, and so on.
    pub path: Vec<usize>,
}

/// What is selected of one function.
#[derive(Clone, Debug)]
pub struct Part {
    pub function: FuncId,
    /// In the order in which they were named. None holds another.
    pub insts: Vec<InstId>,
    pub is_whole: bool,
}

impl Part {
    /// Gives nothing if nothing is selected.
    pub fn of(module: &Module, function: FuncId, picked: FastSet<InstId>, is_whole: bool) -> Option<Part> {
        let is_outermost =
            |&inst: &InstId| !module.functions[function].ancestors(inst).any(|outer| picked.contains(&outer));
        let insts = picked.iter().copied().filter(is_outermost).collect();
        (is_whole || !picked.is_empty()).then_some(Part { function, insts, is_whole })
    }
}

impl From<Root> for Pick {
    fn from(root: Root) -> Pick {
        Pick { root, path: Vec::new() }
    }
}

pub fn resolve(module: &Module, picks: &[Pick]) -> Outcome<Vec<Part>> {
    let mut parts = Vec::new();
    let mut outcomes: Vec<Option<Outcome>> = vec![None; picks.len()];
    for (function, func) in module.functions.iter() {
        let (mut insts, mut is_whole) = (FastSet::default(), false);
        for (Pick { root, path }, outcome) in picks.iter().zip(&mut outcomes) {
            let takes_all = *root == Root::All || *root == Root::Function(func.name.clone());
            let mut matching = Vec::new();
            if !takes_all {
                add_matching(func, func.body, root, &mut matching);
            }
            let picked = if takes_all { &func[func.body].insts } else { &matching };
            if path.is_empty() {
                is_whole |= takes_all;
                insts.extend(picked);
            } else if takes_all || !picked.is_empty() {
                // One instance of a generic function may have lost a nest that another has.
                let nests = follow(func, picked, matches!(root, Root::Label(_)), path).map(|nests| insts.extend(nests));
                *outcome = outcome.take().filter(Result::is_ok).or(Some(nests));
            }
        }
        parts.extend(Part::of(module, function, insts, is_whole));
    }
    outcomes.into_iter().flatten().collect::<Outcome>().map(|()| parts)
}

/// Adds the outermost instructions of a region that a function's name or a label picks. A kernel is settled.
fn add_matching(func: &Function, region: RegionId, root: &Root, found: &mut Vec<InstId>) {
    let is_picked = |Origin { function, labels, .. }: &Origin| match root {
        Root::All => true,
        Root::Function(name) => function.as_ref().is_some_and(|names| names.split('+').any(|one| one == &**name)),
        Root::Label(label) => labels.contains(label),
    };
    for &inst in &func[region].insts {
        match func[inst].op {
            _ if is_picked(&func[inst].origin) => found.push(inst),
            Op::Kernel(_) => {}
            _ => func[inst].regions.iter().for_each(|&inner| add_matching(func, inner, root, found)),
        }
    }
}

/// A path from a function starts among its nests, and one from a label starts inside each loop that has it.
fn follow(func: &Function, picked: &[InstId], starts_inside: bool, path: &[usize]) -> Outcome<Vec<InstId>> {
    let nth = |insts: &[InstId], place: usize| {
        let nests = outermost_among(func, insts, &Op::is_loop);
        let missing = format!("there is no loop nest {place} there: they count from 0, and there are {}", nests.len());
        nests.get(place).copied().ok_or_else(|| Diagnostic::error(missing))
    };
    let descend = |nest: InstId, path: &[usize]| {
        path.iter().try_fold(nest, |outer, &place| nth(&func[func.body_of(outer)].insts, place))
    };
    if starts_inside {
        return outermost_among(func, picked, &Op::is_loop).into_iter().map(|nest| descend(nest, path)).collect();
    }
    Ok(vec![descend(nth(picked, path[0])?, &path[1..])?])
}

/// The path that picks a loop from its function.
pub fn path_to(func: &Function, inst: InstId) -> Vec<usize> {
    let nests_among = |insts: &[InstId]| outermost_among(func, insts, &Op::is_loop).len();
    let mut path = Vec::new();
    for step in std::iter::once(inst).chain(func.ancestors(inst)) {
        if func[step].op.is_loop() {
            path.insert(0, 0);
        }
        let region = func[step].parent;
        let siblings = func[region].owner.map_or(&[][..], |owner| &func[owner].regions);
        let earlier = siblings.iter().take_while(|&&other| other != region);
        path[0] += earlier.map(|&other| nests_among(&func[other].insts)).sum::<usize>()
            + nests_among(&func[region].insts[..func.place_of(step)]);
    }
    path
}

pub fn qualified(function: &str, label: &str) -> Arc<str> {
    format!("{function}@{label}").into()
}

pub fn handle(number: usize) -> Arc<str> {
    format!("#{number}").into()
}

/// Gives each label its function's name, and says which there are.
pub fn qualify_labels(module: &mut Module) -> FastSet<Arc<str>> {
    let mut all = FastSet::default();
    edit_labels(module, |function, labels| {
        labels.iter_mut().for_each(|label| *label = qualified(function, label));
        all.extend(labels.iter().cloned());
    });
    all
}

/// Drops the handles, and leaves the labels as the source spells them.
pub fn restore_labels(module: &mut Module) {
    edit_labels(module, |_, labels| {
        let own = labels.iter().filter(|label| !label.starts_with('#'));
        let own: FastSet<Arc<str>> = own.map(|label| label.rsplit('@').next().unwrap_or_default().into()).collect();
        *labels = own.into_iter().collect();
    });
}

fn edit_labels(module: &mut Module, mut edit: impl FnMut(&str, &mut Vec<Arc<str>>)) {
    for id in module.functions.ids() {
        let func = &mut module.functions[id];
        let name = func.name.clone();
        func.walk(func.body)
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|inst| edit(&name, &mut func[inst].origin.labels));
    }
}
