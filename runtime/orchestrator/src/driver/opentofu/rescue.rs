//! A state that the tool could not write to its backend.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use nyl_diagnostic::{Diagnostic, codes};
use nyl_host::git::Result;

use super::TofuModule;

/// What the tool leaves when it cannot write to the backend. It is the only record of what was created.
pub(super) const ERRORED: &str = "errored.tfstate";

impl TofuModule<'_, '_> {
    /// Moves a state that the tool could not write to a place that outlives the checkout, and says so.
    pub fn rescue_state(&self) -> Option<String> {
        let errored = self.folder.join(ERRORED);
        errored
            .symlink_metadata()
            .ok()
            .filter(fs::Metadata::is_file)?;
        let prefix = format!(
            "errored-{}-{}-",
            self.context.shared.environment, self.context.job.unit
        );
        let save = |folder: PathBuf| -> io::Result<PathBuf> {
            fs::create_dir_all(&folder)?;
            let mut copy = tempfile::Builder::new()
                .prefix(&prefix)
                .suffix(".tfstate")
                .tempfile_in(folder)?;
            io::copy(&mut fs::File::open(&errored)?, &mut copy)?;
            copy.as_file().sync_all()?;
            Ok(copy.keep()?.1)
        };
        let places = self
            .context
            .shared
            .sources
            .own_folder()
            .into_iter()
            .chain([std::env::temp_dir()]);
        Some(match places.map(save).find_map(io::Result::ok) {
            Some(file) => format!(
                "the state that it could not write is in {}: hold the unit, `state push` it with `nyl exec`, and run `nyl recover`",
                file.display()
            ),
            None => "it could not write its state, and there was no room to keep it".into(),
        })
    }
}

/// Refuses to go on while the module's folder of a killed run holds such a state, which that run could not rescue.
pub(super) fn require_no_leftover(folder: &Path) -> Result<()> {
    let errored = folder.join(ERRORED);
    if !errored.is_file() {
        return Ok(());
    }
    let message = format!(
        "a run that was killed could not write its state, and left it in {} on {}",
        errored.display(),
        rustix::system::uname().nodename().to_string_lossy()
    );
    Err(Diagnostic::error(codes::NATIVE_STATE_UNSAVED, message).fix(
        "hold the unit, move that file to a private place, `state push` it with `nyl exec`, and run `nyl recover`",
    ))
}
