//! Finds the Releases that no group reads, and that are therefore deployed nowhere.

use std::collections::BTreeSet;

use nyl_diagnostic::{Diagnostic, Diagnostics, codes};

use super::{ApplicationGroup, Kind, Role, default_source_folder, inventory, project_files};
use crate::db::place::Place;
use crate::db::{Db, PlaceKey, Scope, Tracer};
use crate::project::document::{Declaration, declarations, is_templated};
use crate::project::files;
use crate::project::selection::{Rule, Selected};

/// Returns a warning for each Release that is in the source of no group, for any target. A Release that a group
/// excludes, or whose group is switched off, is left out on purpose and gets none.
#[salsa::tracked]
pub(crate) fn ungrouped_releases(db: &dyn Db) -> Diagnostics {
    let groups: Vec<_> = inventory(db).all(Kind::ApplicationGroup).collect();
    // Without any group, the project's Releases are applied one by one.
    if groups.is_empty() {
        return Vec::new();
    }
    let files = project_files(db).unwrap_or_default();
    let mut unread = BTreeSet::from_iter(files.iter().map(|selected| &selected.file));
    let mut read = Vec::new();
    for group in groups {
        let Some(files) = files_of(db, group) else {
            return Vec::new();
        };
        read.extend(files);
    }
    let mut linked = Vec::new();
    for selected in read {
        unread.remove(&selected.file);
        if selected.is_link {
            linked.push(files::bytes(db, &selected.file));
        }
    }
    let mut warnings = Vec::new();
    for file in unread {
        let declared = declarations(db, PlaceKey::new(db, file.clone()));
        let mut declared = declared.iter().flatten();
        if let Some(release) = declared.find(|one| one.role() == Role::Release)
            && !linked.contains(&files::bytes(db, file))
        {
            let message = format!("the Release in {file} is in no group, and is not deployed");
            warnings.push(
                Diagnostic::warning(codes::RELEASE_UNGROUPED, message).at(release.span("kind")),
            );
        }
    }
    warnings
}

/// Returns the files of the project that a group's source has for any target, or `None` if the group cannot be read.
fn files_of<'db>(db: &'db dyn Db, group: &Declaration) -> Option<Vec<&'db Selected>> {
    let varies = group.conditional || is_templated(&group.outline["spec"]["source"]);
    let targets = inventory(db).all(Kind::DeploymentTarget);
    let scopes = targets.map(|target| Scope::target(target.name()));
    let mut found: Option<Vec<_>> = None;
    for scope in scopes {
        let mut tracer = Tracer::new(db, scope);
        let Ok(control) = tracer.control::<ApplicationGroup>(group.name()) else {
            continue;
        };
        // A remote source counts too, because it may be an earlier commit of this repository.
        let source = control.spec.source;
        let folder = match &source.path {
            Some(path) => tracer.resolve(&Place::default(), path).ok()?,
            None => Place::local(&default_source_folder(group.name(), &group.file)),
        };
        let rule = Rule::Group {
            include: [source.include, source.exclude].concat(),
            exclude: Vec::new(),
            recursive: source.recursive,
        };
        let selected = tracer.select(folder, rule).ok()?;
        found
            .get_or_insert_default()
            .extend(selected.unwrap_or_default());
        if !varies {
            break;
        }
    }
    found
}
