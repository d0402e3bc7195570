//! Finds every control resource of the project.

use std::collections::BTreeMap;
use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, Diagnostics, codes, distinct, suggestion};
use nyl_yaml::Dialect;

use super::{Kind, Role, misspelt};
use crate::db::place::{Place, is_within};
use crate::db::world::Relevance;
use crate::db::{Db, FilePath, PlaceKey, SelectionKey, options};
use crate::project::document::{Declaration, declarations};
use crate::project::relevance::{is_only_release, relevance};
use crate::project::selection::{Rule, Selected, Selection, is_garbled, is_group_file, select};
use crate::project::unreadable::Unreadable;
use crate::project::{files, settings};

/// Every resource that the project declares, as written and not yet checked. It is made again whenever a declaration
/// changes.
#[derive(Debug, Default, PartialEq)]
pub struct Inventory {
    control: BTreeMap<Kind, BTreeMap<String, Arc<Declaration>>>,
    /// Environments, their templates and units, in the order of their files.
    pub orchestration: Vec<Arc<Declaration>>,
    /// Why the inventory may be incomplete.
    pub problems: Diagnostics,
}

impl Inventory {
    /// Returns the declarations of a kind, in the order of their names.
    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Arc<Declaration>> {
        self.control
            .get(&kind)
            .into_iter()
            .flat_map(BTreeMap::values)
    }

    /// Returns the declaration with this name, or an error that suggests the nearest one.
    pub fn get(&self, kind: Kind, name: &str) -> Result<&Arc<Declaration>, Diagnostic> {
        self.control
            .get(&kind)
            .and_then(|named| named.get(name))
            .ok_or_else(|| {
                Diagnostic::error(
                    codes::REFERENCE_UNKNOWN,
                    format!("there is no {kind} named `{name}`"),
                )
                .fix(suggestion(name, self.all(kind).map(|known| known.name())))
            })
    }

    /// Files a declaration under its kind, or says why it cannot be one.
    fn add(&mut self, declaration: &Arc<Declaration>) -> Result<(), Diagnostics> {
        let kind = match declaration.role() {
            Role::Control(kind) => Some(kind),
            Role::Orchestration => None,
            // Without an apiVersion, only a group's source says that a `Release` is meant for nyl.
            Role::Misspelt
                if declaration.api_version().is_empty() && declaration.kind() == "Release" =>
            {
                return Ok(());
            }
            Role::Misspelt => return Err(refuse(declaration)),
            _ => return Ok(()),
        };
        if let Some(problem) = &declaration.unreadable {
            return Err(problem.clone().into());
        }
        declaration.require_literal(&["metadata"])?;
        let name = declaration.name();
        if name.is_empty() {
            let nameless = Diagnostic::error(
                codes::FIELD_INVALID,
                format!("the {} needs `metadata.name`, as text", declaration.kind()),
            );
            return Err(declaration
                .syntax_problem()
                .unwrap_or(nameless.at(declaration.span("metadata.name")))
                .into());
        }
        let Some(kind) = kind else {
            self.orchestration.push(declaration.clone());
            return Ok(());
        };
        declaration.labels()?;
        match self
            .control
            .entry(kind)
            .or_default()
            .insert(name.into(), declaration.clone())
        {
            None => Ok(()),
            Some(first) => Err(Diagnostic::error(
                codes::RESOURCE_DUPLICATE,
                format!("two {kind}s are named `{name}`"),
            )
            .label(declaration.span("metadata.name"), "again here")
            .label(first.span("metadata.name"), "first here")
            .into()),
        }
    }
}

/// Returns why a [`Role::Misspelt`] declaration is none of Nyl's kinds.
pub(crate) fn refuse(declaration: &Declaration) -> Diagnostics {
    let unknown = || {
        misspelt(declaration.api_version(), declaration.kind(), |path| {
            declaration.span(path)
        })
    };
    let literal = declaration.require_literal(&["apiVersion", "kind"]).err();
    (declaration
        .unreadable
        .clone()
        .or(literal)
        .or_else(|| declaration.syntax_problem()))
    .unwrap_or_else(unknown)
    .into()
}

/// Returns every YAML file that the search for control resources finds.
pub(crate) fn yaml_files(db: &dyn Db) -> Result<&[Selected], &Diagnostic> {
    let selection = Selection {
        folder: Place::default(),
        rule: Rule::Project,
    };
    let found = select(db, SelectionKey::new(db, Arc::new(selection)));
    found
        .as_ref()
        .map(|found| found.as_deref().unwrap_or_default())
}

/// Returns whether a file that the search found has to be read. If that cannot be told, reading it says why.
pub(crate) fn is_related(db: &dyn Db, file: &Place) -> bool {
    match relevance(db, FilePath::new(db, file.path.clone())) {
        Ok(Some(found)) => matches!(found, Relevance::Related | Relevance::Release),
        // Under a name that is not UTF-8, only a file that declares nothing gets into a listing.
        Ok(None) => !is_garbled(&file.path),
        Err(_) => true,
    }
}

#[salsa::tracked]
fn related_files(db: &dyn Db) -> Result<Vec<Selected>, Diagnostic> {
    let found = yaml_files(db).map_err(Clone::clone)?.iter();
    Ok(found
        .filter(|selected| is_related(db, &selected.file))
        .cloned()
        .collect())
}

/// Returns the files that may declare a resource.
pub(crate) fn project_files(db: &dyn Db) -> Result<&[Selected], &Diagnostic> {
    related_files(db).as_deref()
}

/// Returns every resource that the project's files declare, with the inline target of a unit if there is one.
#[salsa::tracked]
pub fn inventory(db: &dyn Db) -> Inventory {
    let mut inventory = Inventory::default();
    let found = match project_files(db) {
        Ok(found) => found,
        Err(problem) => {
            return Inventory {
                problems: problem.clone().into(),
                ..inventory
            };
        }
    };
    let mut found = found.to_vec();
    found.retain(|selected| !is_only_release(db, &selected.file));
    let mut problems = Vec::new();
    for selected in &found {
        if is_echo(db, selected, &found) {
            continue;
        }
        match declarations(db, PlaceKey::new(db, selected.file.clone())) {
            Ok(declared) => {
                for declaration in declared {
                    problems.extend(inventory.add(declaration).err().unwrap_or_default());
                }
            }
            Err(problem) => problems.push(problem.clone()),
        }
    }
    problems.extend(unreadable_files(db, &found, &inventory));
    if let Some(target) = &options(db).unit_target
        && let Some(inline) = target.declaration()
    {
        problems.extend(inventory.add(&inline).err().unwrap_or_default());
    }
    Inventory {
        problems: distinct(problems),
        ..inventory
    }
}

/// Returns an error for each file that cannot be read and that probably declares a control resource. Elsewhere such a
/// file is most likely data, or another tool's.
fn unreadable_files(db: &dyn Db, found: &[Selected], inventory: &Inventory) -> Diagnostics {
    let mut problems = Vec::new();
    for Selected { file, .. } in found {
        let Some(cause) = unreadable(db, PlaceKey::new(db, file.clone())) else {
            continue;
        };
        let is_meant = match cause {
            Unreadable::Zeroed => true,
            Unreadable::Sops => has_control_fields(db, file),
            _ => is_among_control_files(db, file, inventory),
        };
        if is_meant {
            problems.push(cause.refuse(
                file,
                "move it away from the control resources if it declares none",
            ));
        }
    }
    for Selected { file, .. } in yaml_files(db).unwrap_or_default() {
        let found = relevance(db, FilePath::new(db, file.path.clone()));
        if *found == Ok(Some(Relevance::Inaccessible))
            && is_among_control_files(db, file, inventory)
        {
            problems.extend(files::bytes(db, file).err());
        }
    }
    problems
}

#[salsa::tracked(lru = 65536)]
fn unreadable<'db>(db: &'db dyn Db, key: PlaceKey<'db>) -> Option<Unreadable> {
    let bytes = files::bytes(db, key.place(db)).ok()?;
    Unreadable::of(bytes.map(|bytes| &**bytes))
}

/// Returns whether a file has a field that marks a resource of Nyl's. sops leaves keys as they are.
fn has_control_fields(db: &dyn Db, file: &Place) -> bool {
    const FIELDS: [&str; 6] = [
        "applicationNamespace",
        "publication",
        "management",
        "repoURL",
        "kubernetes",
        "clusterRef",
    ];
    let Ok(Some(bytes)) = files::bytes(db, file) else {
        return false;
    };
    let text = String::from_utf8_lossy(bytes);
    let mut documents = nyl_yaml::documents(&text, Dialect::Foreign).flatten();
    documents.any(|document| {
        FIELDS
            .iter()
            .any(|field| document.value["spec"].get(field).is_some())
    })
}

/// Returns whether a file's name or folder is one that control resources have.
fn is_among_control_files(db: &dyn Db, file: &Place, inventory: &Inventory) -> bool {
    let name = file.name();
    // A job that needs no secrets may well leave their files locked.
    if name.starts_with('.') || name.contains("secret") {
        return false;
    }
    let declared = inventory.control.values().flat_map(BTreeMap::values);
    let mut neighbours = declared.filter(|one| one.file.folder() == file.folder());
    is_group_file(name)
        || &*file.path == "gitops.yaml"
        || is_within(&file.path, settings::scaffold_folder(db))
        || neighbours.any(|one| !is_group_file(one.file.name()))
}

/// Returns whether `link` is a link with the content of another of the project's files, and so declares nothing new.
fn is_echo(db: &dyn Db, link: &Selected, all: &[Selected]) -> bool {
    let bytes = |selected: &Selected| files::bytes(db, &selected.file).ok().flatten();
    link.is_link
        && all
            .iter()
            .any(|other| !other.is_link && bytes(other) == bytes(link))
}
