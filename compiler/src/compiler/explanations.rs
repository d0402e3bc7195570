//! The front door to the answers of `nyl explain`.

use nyl_diagnostic::Outcome;

use super::Compiler;
use crate::db::source::SourceRequest;
use crate::explain::{self, FieldOrigin, Origin, Readers, Rebuild};
use crate::target::{RenderedTree, TreeFile};

impl Compiler {
    /// Returns where one file of a tree came from.
    pub fn origin(&self, rendered: &RenderedTree, file: &TreeFile) -> Outcome<Origin> {
        explain::origin(self.db(), rendered, file)
    }

    /// Returns where the field at a JSON Pointer came from, in one file of a tree.
    pub fn field_origin(
        &self,
        rendered: &RenderedTree,
        file: &TreeFile,
        pointer: &str,
    ) -> Outcome<FieldOrigin> {
        explain::field_origin(self.db(), rendered, file, pointer)
            .map_err(|problems| self.redacted(problems))
    }

    /// Returns what a tree reads of the file or folder at `path`, or `None` if it reads nothing there. `is_copy` says
    /// whether `path` holds the vendored copy of a source.
    pub fn readers(
        &self,
        rendered: &RenderedTree,
        path: &str,
        is_copy: impl Fn(&SourceRequest) -> bool,
    ) -> Outcome<Option<Readers>> {
        explain::readers(self.db(), rendered, path, is_copy)
    }

    /// Returns what the next render of a target would not find in the cache.
    pub fn rebuild(&self, target: &str) -> Outcome<Rebuild> {
        self.target(target)?;
        explain::rebuild(self.db(), target).map_err(|problems| self.redacted(problems))
    }
}
