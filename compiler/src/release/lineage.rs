//! How a document came to be, as provenance comments and as the notes of a diagnostic.

use std::rc::Rc;
use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, Diagnostics, Label, Span};
use nyl_yaml::Step;

use super::Identity;
use super::history::Maker;
use super::provenance::{comment, provenance, source_comments};
use crate::db::place::Place;
use crate::project::document::Document;

/// The way from a document in the user's file to one that grew from it. Each object carries its own until it is
/// packed, so a clone shares the text.
#[derive(Clone)]
pub(super) struct Lineage<'m> {
    /// The document in the user's file that this one is, or grew from.
    root: &'m Document,
    /// The position of that document among the Release's.
    pub(super) root_index: usize,
    ancestry: Rc<Ancestry>,
    /// The chart template that printed the document.
    pub(super) template: Option<String>,
    /// The file of a kustomization that holds or generates the document.
    pub(super) held_in: Option<String>,
    /// The patches that were applied to the document, in their order.
    pub(super) patches: Vec<Arc<str>>,
    /// How the document was yielded. Only an expansion for `nyl explain` keeps that.
    pub(super) maker: Option<Rc<Maker>>,
}

/// The part of a lineage that is the same for everything that one generator yields.
#[derive(Clone, Default)]
struct Ancestry {
    /// The generators on the way as messages name them, outermost first.
    generators: Vec<String>,
    /// The innermost generator.
    parent: Option<Identity>,
    /// The path of the user's file, as the comments name it.
    file: Arc<str>,
    /// The provenance comments for the file and the generators.
    comments: String,
}

impl<'m> Lineage<'m> {
    /// Returns the lineage of a document that the user wrote in `file`.
    pub(super) fn written(file: &Place, root: &'m Document, root_index: usize) -> Self {
        let ancestry = Ancestry {
            file: file.path.clone(),
            comments: source_comments(file, root.number),
            ..Ancestry::default()
        };
        Self {
            root,
            root_index,
            ancestry: Rc::new(ancestry),
            template: None,
            held_in: None,
            patches: Vec::new(),
            maker: None,
        }
    }

    /// Returns the lineage of what `generator` yields, given that this is its own. `described` is what comments and
    /// messages call it.
    pub(super) fn through(&self, generator: Identity, described: String) -> Self {
        let mut ancestry = Ancestry::clone(&self.ancestry);
        ancestry.comments += &self.own_comments();
        ancestry.comments += &provenance(
            "Resource",
            &format!("{} {described}", generator.api_version),
        );
        ancestry.generators.push(described);
        ancestry.parent = Some(generator);
        Self {
            root: self.root,
            root_index: self.root_index,
            ancestry: Rc::new(ancestry),
            template: None,
            held_in: None,
            patches: Vec::new(),
            maker: None,
        }
    }

    /// Returns how many generators are on the way. It is 0 for a document that the user wrote.
    pub(super) fn depth(&self) -> usize {
        self.ancestry.generators.len()
    }

    /// Returns the path of the user's file that the document is in, or grew from.
    pub(super) fn file(&self) -> &Arc<str> {
        &self.ancestry.file
    }

    /// Returns the generator that yielded the document.
    pub(super) fn parent(&self) -> Option<&Identity> {
        self.ancestry.parent.as_ref()
    }

    /// Returns the comments that stand above `object` in its file.
    pub(super) fn comments(&self, object: &Identity) -> String {
        let mut comments = String::new();
        if let Some(template) = &self.template {
            comments += &comment(&format!("Source: {template}"));
        }
        comments += &self.ancestry.comments;
        if self.depth() == 0 {
            comments += &provenance("Resource", &format!("{} {object}", object.api_version));
        }
        comments + &self.own_comments()
    }

    /// Returns the comments for what happened to the document after its generator.
    fn own_comments(&self) -> String {
        let file = self.held_in.iter().map(|file| provenance("File", file));
        let patches = self.patches.iter().map(|patch| provenance("Patch", patch));
        file.chain(patches).collect()
    }

    /// Returns the position of a field, or of the outermost generator if the document is generated.
    pub(super) fn span(&self, path: &[Step]) -> Span {
        if self.depth() == 0 {
            self.root.span_at(path)
        } else {
            self.root.span("kind")
        }
    }

    /// Makes `problem` point into the user's file, and say which generators and template led to it.
    pub(super) fn explain(&self, mut problem: Diagnostic) -> Diagnostic {
        let is_anchor = |label: &Label| *label.span.file == *self.root.text.file;
        if !problem.labels.iter().any(is_anchor) {
            problem = problem.at(self.root.span("kind"));
        }
        let mut notes = Vec::new();
        for generator in &self.ancestry.generators {
            notes.push(format!("while expanding {generator}"));
        }
        if let Some(template) = &self.template {
            notes.push(format!("printed by {template}"));
        }
        if let Some(file) = &self.held_in {
            notes.push(format!("from {file}"));
        }
        problem.notes.splice(..0, notes);
        problem
    }

    pub(super) fn explain_all(&self, problems: impl Into<Diagnostics>) -> Diagnostics {
        problems
            .into()
            .into_iter()
            .map(|problem| self.explain(problem))
            .collect()
    }
}
