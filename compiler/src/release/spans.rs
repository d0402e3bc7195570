//! The way back from a bundle to the lines that the user wrote. A bundle keeps no positions, because only a diagnostic
//! needs one, so the Release's files are rendered again for it.

use nyl_diagnostic::{Diagnostic, Span};
use nyl_yaml::Step;

use super::{Manifests, Object, ReleaseFile, read_manifests};
use crate::db::Tracer;

impl<'db> Tracer<'db> {
    pub(super) fn manifests(&mut self, entry: &ReleaseFile) -> Option<&'db Manifests> {
        self.take(|db, scope| read_manifests(db, scope.clone(), entry.clone()))
            .as_ref()
            .ok()
    }

    /// Returns the position of a field of the Release document.
    pub(crate) fn locate_release(&mut self, entry: &ReleaseFile, path: &[Step]) -> Span {
        let release = self
            .manifests(entry)
            .and_then(|manifests| manifests.release.as_ref());
        release.map_or_else(
            || Span::whole_file(entry.file.to_string()),
            |(_, document)| document.span_at(path),
        )
    }

    /// Returns the position of one of the Release's other documents.
    pub(super) fn locate_document(&mut self, entry: &ReleaseFile, index: usize) -> Span {
        match self
            .manifests(entry)
            .and_then(|manifests| manifests.documents.get(index))
        {
            Some((_, document)) => document.span("kind"),
            None => Span::whole_file(entry.file.to_string()),
        }
    }

    /// Points `problem` at a field of an object, or at the generator that it came from.
    pub(crate) fn point_at(
        &mut self,
        problem: Diagnostic,
        entry: &ReleaseFile,
        object: &Object,
        path: &[Step],
        label: &str,
    ) -> Diagnostic {
        let span = match self
            .manifests(entry)
            .and_then(|manifests| manifests.documents.get(object.document))
        {
            Some((_, document)) if object.generated => document.span("kind"),
            Some((_, document)) => document.span_at(path),
            None => Span::whole_file(entry.file.to_string()),
        };
        let printed = object
            .template
            .as_ref()
            .map(|template| format!("printed by {template}"));
        let held = object.held_in.as_ref().map(|file| format!("from {file}"));
        let mut parts = Vec::from_iter((!label.is_empty()).then(|| label.to_string()));
        parts.extend(printed.or(held));
        if !object.patches.is_empty() {
            parts.push(format!("patched by {}", object.patches.join(" and ")));
        }
        problem.label(span, parts.join(", "))
    }
}
