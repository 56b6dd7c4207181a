//! Files that replace others once they are complete. Neither a failure nor an interrupt leaves one behind.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::NamedTempFile;

/// What a shell reports for a command that Ctrl-C ended.
const INTERRUPTED: i32 = 130;

/// The path of each draft so far. An interrupt waits while this is locked.
static DRAFTS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// An empty file beside `path` and with its permissions, which is removed when it is dropped.
pub fn beside(path: &Path) -> io::Result<NamedTempFile> {
    let (folder, mut drafts) = (path.parent().expect("the path is absolute and names a file"), hold_off_interrupts());
    let draft = tempfile::Builder::new().prefix(".tine-").make_in(folder, |path| File::create_new(path))?;
    drafts.push(draft.path().into());
    if let Ok(old) = fs::metadata(path) {
        if old.permissions().readonly() {
            return Err(io::Error::other("it is read-only"));
        }
        draft.as_file().set_permissions(old.permissions())?;
    }
    Ok(draft)
}

/// From now on, an interrupt removes the drafts before it ends the process.
pub fn remove_on_interrupt() {
    // It fails if this was done before, or if the signals are meant to be ignored.
    let _ = ctrlc::try_set_handler(|| {
        let drafts = hold_off_interrupts();
        drafts.iter().for_each(|draft| _ = fs::remove_file(draft));
        std::process::exit(INTERRUPTED)
    });
}

pub fn hold_off_interrupts() -> MutexGuard<'static, Vec<PathBuf>> {
    DRAFTS.lock().unwrap_or_else(PoisonError::into_inner)
}
