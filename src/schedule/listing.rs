//! Writes the automatic scheduler's commands as a schedule that is short, and still gives the same code.

use super::Command;
use super::table::{self, Action};

/// `gives_the_same` runs the text of a schedule.
pub fn listing(applied: &[Command], gives_the_same: impl Fn(&str) -> bool) -> String {
    let commands = |kept: &[bool]| -> Vec<Command> {
        applied.iter().zip(kept).filter(|(_, kept)| **kept).map(|(command, _)| command.clone()).collect()
    };
    let mut kept: Vec<bool> = applied.iter().map(|command| !command.was_idle).collect();
    if !gives_the_same(&text(&commands(&kept))) {
        // One that found nothing still put some operands in order, say.
        kept.fill(true);
        for place in (0..applied.len()).filter(|&place| applied[place].was_idle).take(MAX_TRIES) {
            kept[place] = false;
            kept[place] = !gives_the_same(&text(&commands(&kept)));
        }
    }
    let (plain, short) = (text(&commands(&kept)), text(&folded(commands(&kept))));
    if short != plain && gives_the_same(&short) { short } else { plain }
}

/// Each try compiles the program.
const MAX_TRIES: usize = 32;

/// Makes one command of each run that does the same to several nests.
fn folded(mut commands: Vec<Command>) -> Vec<Command> {
    commands.dedup_by(|next, first| {
        let works_alone = table::find(first.name).is_ok_and(|entry| matches!(entry.action, Action::Loop(_)));
        let is_new = !next.selection.iter().any(|pick| first.selection.contains(pick));
        let joins = works_alone && is_new && (first.name, &first.arguments) == (next.name, &next.arguments);
        first.selection.extend(next.selection.iter().filter(|_| joins).cloned());
        joins
    });
    commands
}

/// `gpu` at the end says that nothing is left to decide.
fn text(commands: &[Command]) -> String {
    commands.iter().chain([&Command::on_all("gpu")]).map(|command| format!("{command}\n")).collect()
}
