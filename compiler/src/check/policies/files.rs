//! Reads the files that `[validation] policies` names.

use std::collections::HashMap;
use std::sync::Arc;

use nyl_cache::Digest;
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, Span, codes, gather};
use nyl_yaml::{Step, Value};

use super::set::{Supplied, Wanted};
use super::spec::{BINDING, GROUP, POLICY, is_a};
use crate::check::schemas::misfits;
use crate::db::place::Place;
use crate::db::world::EntryKind;
use crate::db::{Db, PlaceKey, Scope, Tracer};
use crate::project::document::{Document, Text, steps};
use crate::project::{files, settings};
use crate::release::Identity;

/// Deeper than any folder of policies is, and the end of a search that a link leads in a circle.
const DEEPEST: usize = 20;

/// The objects that the cluster is taken to have beside the rendered ones: policies, bindings, parameters, Namespaces.
#[derive(Debug, PartialEq)]
pub(in crate::check) struct PolicyFiles {
    pub(super) objects: Vec<FileObject>,
    /// The files without a document.
    pub(super) empty: Vec<String>,
    /// It covers the positions too, since warnings have them.
    pub digest: Digest,
}

/// A document of a policy file, or an item of one that is a List.
#[derive(Debug, PartialEq)]
pub(super) struct FileObject {
    pub identity: Identity,
    pub value: Value,
    document: Arc<Document>,
    /// The way to it in the document.
    within: Vec<Step>,
}

impl FileObject {
    pub fn span_at(&self, path: &[Step]) -> Span {
        self.document.span_at(&[&self.within, path].concat())
    }

    pub fn span(&self, path: &str) -> Span {
        self.span_at(&steps(path))
    }
}

impl PolicyFiles {
    pub(super) fn find(&self, wanted: Wanted<'_>) -> Vec<Supplied> {
        let found = self
            .objects
            .iter()
            .filter(|object| wanted(&object.identity));
        found
            .map(|object| Supplied {
                identity: object.identity.clone(),
                destination: String::new(),
                value: object.value.clone(),
            })
            .collect()
    }

    /// Returns the policy or the binding of this name.
    pub(super) fn named(&self, kind: &str, name: &str) -> Option<&FileObject> {
        self.objects
            .iter()
            .find(|object| object.identity.name == name && is_a(&object.identity, kind))
    }
}

#[salsa::tracked]
pub(in crate::check) fn policy_files(db: &dyn Db) -> Outcome<PolicyFiles> {
    let tracer = &mut Tracer::new(db, Scope::default());
    let all = settings::read_all_settings(db, PlaceKey::new(db, Place::default()));
    let mut places = Vec::new();
    for written in &all.as_ref().map_err(Clone::clone)?.validation.policies {
        let in_settings = |problem: Diagnostic| {
            problem
                .at(Span::whole_file(settings::FILE))
                .note("it is named in `validation.policies`")
        };
        let place = tracer
            .resolve(&Place::default(), written)
            .map_err(in_settings)?;
        let known = places.len();
        match tracer.presence(&place).map_err(in_settings)? {
            None => return Err(in_settings(tracer.missing_file(&place)).into()),
            Some(found) if found.is_folder => add_folder(db, &place, 0, &mut places)?,
            Some(_) => places.push(place.clone()),
        }
        if places.len() == known {
            let message = format!("{place} has no YAML or JSON file that Git would track");
            return Err(in_settings(Diagnostic::error(codes::POLICY_FILE, message)).into());
        }
    }
    places.sort_by(|a, b| a.path.cmp(&b.path));
    places.dedup();
    let mut texts = Vec::new();
    for place in &places {
        let bytes = tracer
            .shared_file(place)?
            .ok_or_else(|| tracer.missing_file(place))?;
        texts.push((place, files::decode(place, bytes)?));
    }
    let documents = gather(
        texts
            .iter()
            .map(|(place, text)| Text::new(place, &**text).documents()),
    )?;
    let empty = places
        .iter()
        .zip(&documents)
        .filter(|(_, documents)| documents.is_empty());
    let empty = empty.map(|(place, _)| place.to_string()).collect();
    let mut objects = Vec::new();
    for document in documents.into_iter().flatten().map(Arc::new) {
        // `kubectl get` prints a List.
        match document.value["items"]
            .as_array()
            .filter(|_| document.value["kind"] == "List")
        {
            Some(items) => {
                for (at, item) in items.iter().enumerate() {
                    objects.push(identified(
                        &document,
                        vec![Step::Key("items".into()), Step::Index(at)],
                        item,
                    ));
                }
            }
            None => objects.push(identified(&document, Vec::new(), &document.value)),
        }
    }
    Ok(PolicyFiles {
        objects: gather(objects)?,
        empty,
        digest: Digest::of_value(&texts),
    })
}

fn add_folder(
    db: &dyn Db,
    folder: &Place,
    depth: usize,
    places: &mut Vec<Place>,
) -> Result<(), Diagnostic> {
    if depth > DEEPEST {
        return Err(Diagnostic::error(
            codes::LIMIT,
            format!("{folder} is more than {DEEPEST} folders deep"),
        ));
    }
    let listing = files::listing(db, PlaceKey::new(db, folder.clone()));
    let entries = listing.as_ref().map_err(Clone::clone)?.iter().flatten();
    for entry in entries.filter(|entry| entry.visible && !entry.name.starts_with('.')) {
        let name = entry.name.to_lowercase();
        let is_manifest = [".yaml", ".yml", ".json"]
            .iter()
            .any(|end| name.ends_with(end));
        if entry.kind == EntryKind::Folder {
            add_folder(db, &folder.join(&entry.name), depth + 1, places)?;
        } else if is_manifest && !name.starts_with("kustomization.") {
            places.push(folder.join(&entry.name));
        }
    }
    Ok(())
}

fn identified(document: &Arc<Document>, within: Vec<Step>, value: &Value) -> Outcome<FileObject> {
    let identity = Identity::of(value).map_err(|field| {
        let message = format!("a document among the policies has no `{field}`");
        Diagnostic::error(codes::POLICY_FILE, message)
            .at(document.span_at(&[within.clone(), steps(field)].concat()))
    })?;
    Ok(FileObject {
        identity,
        value: value.clone(),
        document: document.clone(),
        within,
    })
}

/// Returns what the server would refuse in the files, since a slip in a policy would switch it off. This is a query of
/// its own, because a delivery whose verdicts are stored needs neither the schemas nor the parser.
#[salsa::tracked]
pub(in crate::check) fn policy_file_errors(db: &dyn Db) -> Diagnostics {
    let mut errors = Vec::new();
    let mut earlier = HashMap::new();
    for object in policy_files(db).iter().flat_map(|files| &files.objects) {
        let FileObject {
            identity, value, ..
        } = object;
        let error =
            |what: &str| Diagnostic::error(codes::POLICY_FILE, format!("{identity}: {what}"));
        let is_of_admission = [POLICY, BINDING].contains(&&*identity.kind);
        if is_of_admission && identity.group() != GROUP {
            let what = format!("Kubernetes has no such kind in {}", identity.api_version);
            errors.push(
                error(&what)
                    .at(object.span("apiVersion"))
                    .fix(format!("use `apiVersion: {GROUP}/v1`")),
            );
            continue;
        }
        let namespace = identity.namespace.as_ref().filter(|_| !is_of_admission);
        let key = (identity.group(), &identity.kind, namespace, &identity.name);
        if let Some(first) = earlier
            .insert(key, object)
            .filter(|first| first.value != *value)
        {
            let twice = error(
                "another object among the policies has this name, and a cluster holds only one",
            )
            .at(object.span("metadata.name"))
            .label(first.span("metadata.name"), "the other one");
            errors.push(twice.fix("rename or remove one of them"));
        }
        for finding in misfits(identity, value) {
            let problem = finding
                .fix
                .iter()
                .fold(error(&finding.message), Diagnostic::fix);
            errors.push(problem.at(object.span_at(&finding.steps())));
        }
    }
    errors
}
