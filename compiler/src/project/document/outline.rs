//! What a file declares, read before templating and in spite of any damage. Overlooking a Release would delete an
//! application, so whatever looks like a declaration is kept, for its reader to accept or refuse.

use std::collections::BTreeMap;
use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, Outcome, Span, codes};
use nyl_yaml::{Dialect, Piece, Step, Value};

use super::{Document, NO_BREAK_SPACE, Text, decode, locate, steps, text_at};
use crate::db::place::Place;
use crate::db::{Db, PlaceKey, Tracer};
use crate::project::control::Role;
use crate::project::files;
use crate::project::template::{MASK, has_tags, mask};

/// One document that is, or may be meant as, a resource of Nyl's.
#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    /// As much of the document as can be read, with a mask for each template expression.
    pub outline: Value,
    /// The text of this document alone.
    pub text: Text,
    pub file: Place,
    /// Its number in the file, counted from 1 and without empty documents.
    pub number: usize,
    /// Whether a template statement stands before or in it, and so may switch it off.
    pub conditional: bool,
    /// Why its file is not text, if it is not.
    pub unreadable: Option<Diagnostic>,
    /// Whether the outline is the whole document, because its text has neither a template nor a mistake.
    pub is_exact: bool,
}

impl Declaration {
    pub fn api_version(&self) -> &str {
        text_at(&self.outline, &["apiVersion"])
    }

    pub fn kind(&self) -> &str {
        text_at(&self.outline, &["kind"])
    }

    pub fn role(&self) -> Role {
        Role::of(self.api_version(), self.kind())
    }

    pub fn name(&self) -> &str {
        text_at(&self.outline, &["metadata", "name"])
    }

    pub fn labels(&self) -> Outcome<BTreeMap<String, String>> {
        let labels = &self.outline["metadata"]["labels"];
        let span = |path: &[Step]| self.span_at(&[&steps("metadata.labels"), path].concat());
        Ok(decode::<Option<_>>(labels, span)?.unwrap_or_default())
    }

    pub fn span(&self, path: &str) -> Span {
        self.span_at(&steps(path))
    }

    pub fn span_at(&self, path: &[Step]) -> Span {
        self.text.span_in_source(locate(
            Piece {
                text: &mask(&self.text.source),
                offset: 0,
            },
            path,
        ))
    }

    /// Returns the document without parsing it again, unless it has a template or a mistake.
    pub fn exact_document(&self) -> Option<Document> {
        self.is_exact.then(|| Document {
            value: self.outline.clone(),
            number: 1,
            text: self.text.clone(),
            range: 0..self.text.source.len(),
        })
    }

    /// Returns why the document is not YAML, whatever its templates print.
    pub fn syntax_problem(&self) -> Option<Diagnostic> {
        let (_, problem) = read_leniently(&mask(&self.text.source));
        Some(self.text.explain(problem?))
    }

    /// Refuses a template in any of these fields.
    pub fn require_literal(&self, paths: &[&str]) -> Result<(), Diagnostic> {
        let field = |path: &str| {
            path.split('.')
                .fold(&self.outline, |value, key| &value[key])
        };
        match paths.iter().find(|path| is_templated(field(path))) {
            None => Ok(()),
            Some(path) => Err(Diagnostic::error(
                codes::NOT_LITERAL,
                format!("`{path}` cannot be a template"),
            )
            .at(self.span(path))),
        }
    }
}

/// Returns whether any key or text in a part of an outline holds a template expression.
pub fn is_templated(outline: &Value) -> bool {
    match outline {
        Value::String(text) => text.contains(MASK),
        Value::Array(items) => items.iter().any(is_templated),
        Value::Object(entries) => entries
            .iter()
            .any(|(key, value)| key.contains(MASK) || is_templated(value)),
        _ => false,
    }
}

/// Returns the documents of a file that are, or may be meant as, resources of Nyl's.
#[salsa::tracked(lru = 65536)]
pub(crate) fn declarations<'db>(
    db: &'db dyn Db,
    key: PlaceKey<'db>,
) -> Result<Vec<Arc<Declaration>>, Diagnostic> {
    let file = key.place(db);
    let bytes = files::bytes(db, file)?;
    Ok(bytes
        .map(|bytes| declarations_in(file, bytes))
        .unwrap_or_default())
}

/// Returns what can be made out in bytes that are not UTF-8 text.
pub(crate) fn legible_text(bytes: &[u8]) -> String {
    files::clean_text(
        &String::from_utf8_lossy(bytes).replace(['\0', char::REPLACEMENT_CHARACTER], ""),
    )
}

/// Returns the declarations in the content of `file`.
pub(crate) fn declarations_in(file: &Place, bytes: &[u8]) -> Vec<Arc<Declaration>> {
    let (text, unreadable) = match files::decode(&file, bytes) {
        Ok(text) => (text, None),
        Err(problem) => (legible_text(bytes), Some(problem)),
    };
    let first_statement = text.find("{%").unwrap_or(usize::MAX);
    let mut found = Vec::new();
    let mut lines_before = 0;
    let mut counted = 0;
    for (piece, number) in nyl_yaml::split(&text).filter(Piece::has_content).zip(1..) {
        if !may_be_declaration(piece.text) {
            continue;
        }
        lines_before += text[counted..piece.offset].matches('\n').count();
        counted = piece.offset;
        let exact = (!has_tags(piece.text))
            .then(|| read_exactly(piece.text))
            .flatten();
        let declaration = Declaration {
            is_exact: exact.is_some(),
            outline: exact.unwrap_or_else(|| outline(&mask(piece.text))),
            text: Text::of_document(file, piece.text, lines_before),
            file: file.clone(),
            number,
            conditional: first_statement < piece.offset + piece.text.len(),
            unreadable: unreadable.clone(),
        };
        if declaration.role().is_declaration() {
            found.push(Arc::new(declaration));
        }
    }
    found
}

/// A quick test that spares most documents, which are manifests, from being parsed here.
fn may_be_declaration(document: &str) -> bool {
    ["gitops.n", "Release", "ApplicationGroup"]
        .iter()
        .any(|word| document.contains(word))
        || document.contains(".nyl") && !document.contains("k8s.nyl/v1\nkind: HelmChart\n")
}

/// Returns as much of a document as can be read. Damage in one top-level field must not hide another, so in a damaged
/// document those that say what it is are each read on their own.
fn outline(masked: &str) -> Value {
    let (mut outline, problem) = read_leniently(masked);
    let kinds = masked
        .lines()
        .filter(|line| line.starts_with("kind:"))
        .count();
    if problem.is_none() && kinds < 2 {
        return outline;
    }
    let spaced = masked.replace(NO_BREAK_SPACE, " ");
    // Where a `---` was lost there are several, and the one that is Nyl's decides what the file is.
    let mut heads: Vec<_> = written_values(&spaced, "apiVersion")
        .into_iter()
        .zip(written_values(&spaced, "kind"))
        .collect();
    heads.sort_by_key(|(api_version, kind)| !Role::of(api_version, kind).is_declaration());
    let (api_version, kind) = heads.swap_remove(0);
    let fields = super::as_mapping(&mut outline);
    for (key, text) in [("apiVersion", api_version), ("kind", kind)] {
        if !text.is_empty() {
            fields.insert(key.into(), text.into());
        }
    }
    if !fields.contains_key("metadata")
        && let Some(at) = masked.find("\nmetadata:")
    {
        let (rest, _) = read_leniently(&masked[at..]);
        fields.insert("metadata".into(), rest["metadata"].clone());
    }
    outline
}

/// Returns the text that each line with this key gives it, and then an empty one, so that there is always a first.
fn written_values(document: &str, key: &str) -> Vec<String> {
    let mut values = Vec::new();
    for line in document.lines() {
        let line = line.trim_start_matches(['\t', ' ', '-', '"']);
        if line.starts_with(key) {
            let (entry, _) = read_leniently(line);
            values.extend(entry[key].as_str().map(String::from));
        }
    }
    values.push(String::new());
    values
}

/// Returns the value of a text that is one flawless document.
fn read_exactly(text: &str) -> Option<Value> {
    let [document] = <[_; 1]>::try_from(nyl_yaml::read(text, Dialect::Own).ok()?).ok()?;
    Some(document.value)
}

fn read_leniently(text: &str) -> (Value, Option<nyl_yaml::Error>) {
    nyl_yaml::read_as_far_as_possible(Piece { text, offset: 0 })
}

impl<'db> Tracer<'db> {
    pub(crate) fn declarations(
        &mut self,
        file: &Place,
    ) -> Result<&'db [Arc<Declaration>], Diagnostic> {
        self.read(files::file_fact(file), |db, _| {
            declarations(db, PlaceKey::new(db, file.clone()))
        })
        .as_deref()
        .map_err(Clone::clone)
    }
}
