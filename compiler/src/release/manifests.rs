//! A Release's own files, rendered and parsed but not yet expanded.

use std::sync::Arc;

use nyl_cache::Sha256;
use nyl_diagnostic::{Diagnostic, Outcome, codes, gather};
use nyl_yaml::{Map, Value};

use super::chart_values::ValuesReader;
use super::includes::included_files;
use super::{Release, ReleaseFile, inputs};
use crate::db::place::Place;
use crate::db::{Db, Scope, Traced, Tracer};
use crate::project::control::{Role, misspelt};
use crate::project::document::{Declaration, Document, Text, text_at};
use crate::project::files;
use crate::project::template::{Names, may_read};
use crate::project::unreadable::{Unreadable, mentions_ciphertext, refuse_ciphertext};
use crate::project::values::ValuesPattern;

/// The documents of a Release's own files, after templating. They are never stored, and are read again for a position.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Manifests {
    /// The Release with its document. A single file can be rendered without one, and a template can switch it off.
    pub(crate) release: Option<(Release, Document)>,
    /// Every other document, with its file.
    pub(crate) documents: Vec<(Place, Document)>,
    /// The files that were read.
    pub(crate) files: Vec<(Place, Sha256)>,
    /// The values files that were named, and the files that templates included or read.
    pub(crate) data_files: Vec<Place>,
    pub(crate) values_patterns: Vec<ValuesPattern>,
}

/// Renders and parses a Release's file and those that it includes.
#[salsa::tracked(lru = 65536)]
pub(crate) fn read_manifests(
    db: &dyn Db,
    scope: Scope,
    entry: ReleaseFile,
) -> Traced<Outcome<Manifests>> {
    Tracer::run(db, scope, &entry, read)
}

/// Returns what a document is to nyl.
pub(crate) fn role(document: &Value) -> Role {
    Role::of(
        text_at(document, &["apiVersion"]),
        text_at(document, &["kind"]),
    )
}

/// Returns the Release that a file declares, as far as can be told before templating.
pub(crate) fn declared_release(declarations: &[Arc<Declaration>]) -> Option<&Arc<Declaration>> {
    declarations
        .iter()
        .find(|declared| declared.role() == Role::Release)
}

fn read(tracer: &mut Tracer<'_>, entry: &ReleaseFile) -> Outcome<Manifests> {
    let declaration = declared_release(tracer.declarations(&entry.file)?);
    let declared = declaration
        .map(|release| inputs::declared(release))
        .transpose()?
        .unwrap_or_default();
    let resolved = declaration
        .map(|release| tracer.inputs(entry.group.as_deref(), release, &declared))
        .transpose()?;
    let inputs::ResolvedInputs { values, files } = resolved.unwrap_or_default();
    let (text, digest) = read_text(tracer, &entry.file)?;
    let group = entry.group.as_ref();
    let mut names = Names::of_target(&entry.file)
        .with("inputs", &values)
        .of_release(declaration.map(|release| &release.outline), group);
    let mut foreseen = None;
    if let Some(release) =
        declaration.filter(|it| !it.is_exact && may_read(&text.source, "release"))
    {
        let document = rendered_ahead(tracer, entry, release, &text, &names);
        let document = document.unwrap_or_else(|| release.outline.clone());
        names = names.of_release(Some(&document), group);
        foreseen = Some(document);
    }
    let mut reader = FileReader {
        tracer,
        entry,
        inputs: &values,
        names,
    };

    let mut manifests = Manifests {
        files,
        ..Manifests::default()
    };
    manifests.files.push((entry.file.clone(), digest));
    if let Err(problems) = manifests.add_file(&mut reader, &entry.file, text, true) {
        let without_inputs = declaration.filter(|_| declared.is_empty());
        let cause = without_inputs.and_then(|release| damage_that_hides_inputs(release, &problems));
        return Err(cause.map_or(problems, Into::into));
    }
    let Some((release, document)) = &manifests.release else {
        return match manifests.documents.first() {
            Some((_, orphan)) if declaration.is_some() => {
                let message = "the file's Release is switched off, but this document is not";
                Err(Diagnostic::error(codes::RELEASE_MISPLACED, message)
                    .at(orphan.span("kind"))
                    .into())
            }
            _ => Ok(manifests),
        };
    };
    if release.spec.inputs != declared {
        let message = "`spec.inputs` cannot depend on a template";
        return Err(Diagnostic::error(codes::NOT_LITERAL, message)
            .at(document.span("spec.inputs"))
            .into());
    }
    if matches!(&*release.metadata.name, "" | "." | "..") {
        let message = "a Release needs a name";
        return Err(Diagnostic::error(codes::FIELD_INVALID, message)
            .at(document.span("metadata.name"))
            .into());
    }
    if foreseen.is_some_and(|foreseen| foreseen["metadata"] != document.value["metadata"]) {
        let message = "a Release's `metadata` cannot depend on its own templated fields";
        return Err(Diagnostic::error(codes::TEMPLATE, message)
            .at(document.span("metadata"))
            .into());
    }
    let matched = included_files(reader.tracer, &entry.file, &release.spec.include, document)?;
    if !matched.is_empty() {
        reader.names = reader.names.of_release(Some(&document.value), group);
    }
    gather(matched.into_iter().map(|(file, is_template)| {
        let (text, digest) = read_text(reader.tracer, &file)?;
        manifests.files.push((file.clone(), digest));
        let outcome = manifests.add_file(&mut reader, &file, text, is_template);
        outcome.map_err(|problems| {
            Vec::from_iter(
                problems
                    .into_iter()
                    .map(|it| suggest_no_template(it, &file)),
            )
        })
    }))?;
    Ok(manifests)
}

/// Returns the syntax error in a Release if it may be why its `inputs` are undefined. Each use of an input is then only
/// a symptom.
fn damage_that_hides_inputs(release: &Declaration, problems: &[Diagnostic]) -> Option<Diagnostic> {
    let all_undefined = problems
        .iter()
        .all(|problem| problem.code == codes::TEMPLATE_UNDEFINED);
    if all_undefined && release.text.source.contains("inputs:") {
        release.syntax_problem()
    } else {
        None
    }
}

/// Most manifests that hold `{{` are meant for another tool.
fn suggest_no_template(problem: Diagnostic, file: &Place) -> Diagnostic {
    if ![codes::TEMPLATE, codes::TEMPLATE_UNDEFINED].contains(&problem.code) {
        return problem;
    }
    problem.note(format!(
        "if {file} is no template, include it as `{{path: <glob>, template: false}}`"
    ))
}

/// Returns the text of one of a Release's own files, with the digest of its bytes.
fn read_text(tracer: &mut Tracer<'_>, file: &Place) -> Result<(Text, Sha256), Diagnostic> {
    let bytes = tracer
        .file(file)?
        .ok_or_else(|| Diagnostic::error(codes::IO, format!("{file} does not exist")))?;
    if let Some(cause) = Unreadable::of(Some(bytes)) {
        return Err(cause.refuse(file, "keep it out of the Release"));
    }
    Ok((
        Text::new(file, files::decode(file, bytes)?),
        Sha256::of(bytes),
    ))
}

/// Returns the Release's document as templating makes it, for a file whose templates read it as `release`. It tries
/// the file up to the end of that document first, since what follows may fail without the answer.
fn rendered_ahead(
    tracer: &mut Tracer<'_>,
    entry: &ReleaseFile,
    release: &Declaration,
    text: &Text,
    names: &Names,
) -> Option<Value> {
    let end = text.source.find(&*release.text.source)? + release.text.source.len();
    let start = Text::new(&entry.file, &text.source[..end]);
    [&start, text].into_iter().find_map(|text| {
        let documents = tracer
            .render(text, &entry.home, names)
            .ok()?
            .documents()
            .ok()?;
        let mut values = documents.into_iter().map(|document| document.value);
        values.find(|value| role(value) == Role::Release)
    })
}

/// What all the files of one Release are read with.
struct FileReader<'r, 'db> {
    tracer: &'r mut Tracer<'db>,
    entry: &'r ReleaseFile,
    inputs: &'r Map,
    names: Names,
}

impl Manifests {
    fn add_file(
        &mut self,
        reader: &mut FileReader<'_, '_>,
        file: &Place,
        mut text: Text,
        is_template: bool,
    ) -> Outcome<()> {
        if is_template {
            let names = reader.names.clone().in_file(file);
            text = reader.tracer.render(&text, &reader.entry.home, &names)?;
            self.data_files.extend_from_slice(text.files_read());
        }
        let may_be_encrypted = mentions_ciphertext(text.content());
        let mut outcomes = Vec::new();
        for mut document in text.documents()? {
            if may_be_encrypted {
                refuse_ciphertext(&document.value, file)
                    .map_err(|problem| problem.at(document.span("kind")))?;
            }
            let is_own = role(&document.value) != Role::Foreign;
            if is_template || is_own {
                outcomes.push(document.refuse_references(is_own));
            }
            let mut values = ValuesReader {
                tracer: reader.tracer,
                entry: reader.entry,
                declared_in: file,
                inputs: reader.inputs,
                files: &mut self.data_files,
                text: &text,
                patterns: &mut self.values_patterns,
            };
            outcomes.push(values.resolve(&mut document));
            outcomes.push(self.add(file, document, *file == reader.entry.file));
        }
        gather(outcomes).map(drop)
    }

    fn add(&mut self, file: &Place, document: Document, is_entry: bool) -> Outcome<()> {
        let misplaced = |message: &str| {
            Diagnostic::error(codes::RELEASE_MISPLACED, message).at(document.span("kind"))
        };
        match (role(&document.value), &self.release) {
            (Role::Release, None) if is_entry => {
                self.release = Some((document.decode()?, document))
            }
            (Role::Release, Some((_, first))) if is_entry => {
                return Err(misplaced("a file can hold only one Release")
                    .label(first.span("kind"), "the first")
                    .into());
            }
            (Role::Release, _) => {
                return Err(misplaced("an included file cannot hold a Release").into());
            }
            // Discovery reads these, and no cluster could take them.
            (Role::Control(_) | Role::Orchestration, _) => {}
            (Role::Misspelt, _) => {
                let api_version = text_at(&document.value, &["apiVersion"]);
                let kind = text_at(&document.value, &["kind"]);
                return Err(misspelt(api_version, kind, |path| document.span(path)).into());
            }
            _ => self.documents.push((file.clone(), document)),
        }
        Ok(())
    }
}
