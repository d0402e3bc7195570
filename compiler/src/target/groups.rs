//! A target's groups, and the Release files in each.

use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes};
use serde::Serialize;

use crate::db::place::Place;

use crate::db::{Db, Fact, PlaceKey, Scope, Traced, Tracer};
use crate::project::control::{
    ApplicationGroup, Control, RendererMode, Role, default_source_folder, refuse,
};
use crate::project::document::{declarations, steps};
use crate::project::files;
use crate::project::relevance::is_only_release;
use crate::project::selection::{Rule, Selected};
use crate::project::template::includes_files;
use crate::project::unreadable::Unreadable;
use crate::release::{ReleaseFile, declared_release};

/// An enabled ApplicationGroup, with the files of its source sorted into Releases and others.
#[derive(Debug, PartialEq)]
pub(crate) struct Group {
    pub(crate) control: Control<ApplicationGroup>,
    pub(crate) entries: Vec<ReleaseFile>,
    /// The other files of its source, which some Release ought to include.
    pub(crate) others: Vec<Place>,
    /// Those that hold no object. They may be the values or the snippets of another target.
    pub(crate) data: Vec<Place>,
}

impl Group {
    pub(crate) fn spec(&self) -> &ApplicationGroup {
        &self.control.spec
    }
}

/// The enabled groups that could be read, beside what is wrong with the others.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Groups {
    pub(crate) groups: Vec<Group>,
    pub(crate) problems: Diagnostics,
}

impl Groups {
    pub(crate) fn entries(&self) -> impl Iterator<Item = (&Group, &ReleaseFile)> {
        self.groups
            .iter()
            .flat_map(|group| group.entries.iter().map(move |entry| (group, entry)))
    }
}

/// Whether to look at groups that need a remote source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reach {
    Local,
    Everywhere,
}

/// Returns the groups that a target selects, each with its Release files.
#[salsa::tracked(lru = 1024)]
pub(crate) fn find_groups(db: &dyn Db, scope: Scope, reach: Reach) -> Traced<Groups> {
    Tracer::run(db, scope, &reach, read_groups)
}

fn read_groups(tracer: &mut Tracer<'_>, reach: &Reach) -> Groups {
    let mut all = Groups::default();
    let names = match tracer.selected_groups() {
        Ok(names) => names,
        Err(problems) => return Groups { problems, ..all },
    };
    for name in names {
        match group(tracer, name, *reach, &mut all.problems) {
            Ok(group) => all.groups.extend(group),
            Err(problems) => all.problems.extend(problems),
        }
    }
    all
}

/// Returns the group with this name, or `None` if it is disabled or out of reach. What is wrong with single files is
/// added to `problems`, so that the other Releases are still checked.
fn group(
    tracer: &mut Tracer<'_>,
    name: &str,
    reach: Reach,
    problems: &mut Diagnostics,
) -> Outcome<Option<Group>> {
    let control = tracer.control::<ApplicationGroup>(name)?;
    let source = &control.spec.source;
    let root = match tracer.group_source(source)? {
        _ if !control.spec.enabled => return Ok(None),
        Some(_) if reach == Reach::Local => return Ok(None),
        Some(request) => Place::remote(request),
        None => Place::default(),
    };
    let config = &source.renderer_config;
    let home = match config.mode {
        RendererMode::Central => Place::default(),
        RendererMode::Remote => root.join(config.project_path.as_deref().unwrap_or_default()),
    };
    let folder = match &source.path {
        Some(path) => tracer
            .resolve_folder(&root, path)
            .map_err(|problem| problem.at(tracer.locate(&control, &steps("spec.source.path"))))?,
        None => root.join(&default_source_folder(name, &control.resource.file)),
    };
    let rule = Rule::Group {
        include: source.include.clone(),
        exclude: source.exclude.clone(),
        recursive: source.recursive,
    };
    let missing = || {
        Diagnostic::error(
            codes::SOURCE_FOLDER,
            format!("the group `{name}` has no folder {folder}"),
        )
    };
    let found = if root.source.is_none() || !folder.leaves_root() {
        tracer.select(folder.clone(), rule)
    } else {
        Ok(None)
    };
    let candidates = (found.and_then(|found| found.ok_or_else(missing)))
        .map_err(|problem| problem.at(tracer.locate(&control, &steps("spec.source.path"))))?;

    let mut group = Group {
        control,
        entries: Vec::new(),
        others: Vec::new(),
        data: Vec::new(),
    };
    for selected in candidates {
        if let Err(more) = add_candidate(tracer, &mut group, selected, &home) {
            problems.extend(more);
        }
    }
    Ok(Some(group))
}

/// What a file of a group's source is.
#[derive(Debug, PartialEq, Serialize)]
pub(crate) enum Candidate {
    Release,
    Control,
    Other,
    /// It lacks an `apiVersion` or a `kind`.
    Data,
}

/// Returns what a file of a group's source is, or why it cannot be told.
#[salsa::tracked(lru = 65536)]
pub(crate) fn candidate<'db>(db: &'db dyn Db, key: PlaceKey<'db>) -> Outcome<Candidate> {
    let file = key.place(db);
    if is_only_release(db, file) {
        return Ok(Candidate::Release);
    }
    let bytes = files::bytes(db, file)?.map(|bytes| &**bytes);
    if let Some(cause) = Unreadable::of(bytes) {
        return Err(cause
            .refuse(file, "list the file in the group's `source.exclude`")
            .into());
    }
    let declared = declarations(db, key).as_ref().map_err(Clone::clone)?;
    match declared.iter().find(|one| one.role() == Role::Misspelt) {
        _ if declared_release(declared).is_some() => Ok(Candidate::Release),
        Some(misspelt) => Err(refuse(misspelt)),
        None if declared.is_empty() => match bytes {
            Some(bytes) if bytes.contains(&0) => {
                Ok(files::decode(file, bytes).map(|_| Candidate::Other)?)
            }
            Some(bytes) if !may_hold_object(bytes) => Ok(Candidate::Data),
            _ => Ok(Candidate::Other),
        },
        None => Ok(Candidate::Control),
    }
}

/// Returns whether a file has both `apiVersion` and `kind` other than in indented lines. A key in double quotes counts
/// anywhere, for JSON.
fn may_hold_object(bytes: &[u8]) -> bool {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    let has_key = |key: &str| {
        memchr::memmem::find_iter(bytes, key).any(|at| {
            let line_start = memchr::memrchr(b'\n', &bytes[..at]).map_or(0, |end| end + 1);
            !matches!(bytes[line_start], b' ' | b'#') || bytes[..at].ends_with(b"\"")
        })
    };
    // A macro may be meant to print a Release, which is found only where it is written out.
    has_key("apiVersion") && has_key("kind") || str::from_utf8(bytes).is_ok_and(includes_files)
}

fn add_candidate(
    tracer: &mut Tracer<'_>,
    group: &mut Group,
    selected: &Selected,
    home: &Place,
) -> Outcome<()> {
    let file = &selected.file;
    // The fact is not the file's content, or a comment in a control file beside the Releases would rebuild the tree.
    let fact = files::fact_at(file, || Fact::Candidate(file.path.clone()));
    let group_name = Some(group.control.name.clone());
    match tracer
        .read(fact, |db, _| candidate(db, PlaceKey::new(db, file.clone())))
        .as_ref()
        .map_err(Clone::clone)?
    {
        Candidate::Release => group.entries.push(ReleaseFile {
            file: file.clone(),
            home: home.clone(),
            group: group_name,
        }),
        Candidate::Other if !selected.below_chart => group.others.push(file.clone()),
        Candidate::Data if !selected.below_chart => group.data.push(file.clone()),
        Candidate::Other | Candidate::Data | Candidate::Control => {}
    }
    Ok(())
}

/// Returns a file as the target's own groups would render it, if one of them does.
pub(crate) fn entry_for(db: &dyn Db, scope: &Scope, file: Place) -> ReleaseFile {
    let groups = scope
        .target
        .as_ref()
        .map(|_| &find_groups(db, scope.clone(), Reach::Local).value);
    let listed = groups
        .into_iter()
        .flat_map(Groups::entries)
        .find(|(_, entry)| entry.file == file);
    listed.map_or(
        ReleaseFile {
            file,
            home: Place::default(),
            group: None,
        },
        |(_, entry)| entry.clone(),
    )
}
