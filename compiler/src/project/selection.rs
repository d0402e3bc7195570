//! Which files a walk finds: those that may hold control resources, a group's candidates, or a Release's includes.

use std::borrow::Cow;
use std::sync::Arc;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use nyl_diagnostic::{Diagnostic, codes};
use serde::Serialize;

use crate::db::place::{Place, below, is_within};
use crate::db::world::{EntryKind, FolderEntry, Relevance, Seen, absent_submodule};
use crate::db::{Db, Fact, FilePath, PlaceKey, SelectionKey, Tracer};
use crate::project::relevance::relevance;
use crate::project::{files, paths, settings};

pub use crate::db::{Rule, Selection};

/// The folder that marks its parent as a rendered tree.
pub const TREE_MARK: &str = "_nyl";
const GROUP_FILES: [&str; 2] = ["_application-group.yaml", "_application-group.yml"];
const CHART_ENTRIES: [&str; 6] = [
    "Chart.yaml",
    "values.yaml",
    "requirements.yaml",
    "templates",
    "charts",
    "crds",
];
const MAX_FOLDER_DEPTH: usize = 200;

/// Returns a path with `.yaml`, `.yml` or `.json` in lower case, however the path spells it.
pub fn with_plain_extension(path: &str) -> Cow<'_, str> {
    let (stem, written) = path.rsplit_once('.').unwrap_or_default();
    let known = ["yaml", "yml", "json"]
        .into_iter()
        .find(|known| known.eq_ignore_ascii_case(written));
    match known {
        Some(known) if known != written => format!("{stem}.{known}").into(),
        _ => path.into(),
    }
}

/// Returns whether a group that is declared in a file of this name has the file's folder as its source.
pub(crate) fn is_group_file(name: &str) -> bool {
    GROUP_FILES.contains(&&*with_plain_extension(name))
}

/// Returns whether a listing gave this for a name that is not UTF-8. Nothing can be opened by it.
pub(crate) fn is_garbled(name: &str) -> bool {
    name.contains(char::REPLACEMENT_CHARACTER)
}

/// Returns the error for a file or folder that matters, and whose name is not UTF-8.
pub fn garbled_name(path: impl std::fmt::Display) -> Diagnostic {
    Diagnostic::error(codes::ENCODING, format!("the name of {path} is not UTF-8")).fix("rename it")
}

/// One file that a selection found.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Selected {
    pub(crate) file: Place,
    pub(crate) is_link: bool,
    /// Whether it is in a folder below a chart's, where it is most likely the chart's own.
    pub(crate) below_chart: bool,
}

/// Returns the selected files in path order, or `None` if the folder is not there.
#[salsa::tracked(lru = 65536)]
pub(crate) fn select<'db>(db: &'db dyn Db, key: SelectionKey<'db>) -> Seen<Vec<Selected>> {
    let selection = key.selection(db);
    let (include, exclude, depth) = match &selection.rule {
        Rule::Project => (
            globs(&["*.yaml", "*.yml"], false)?,
            GlobSet::empty(),
            usize::MAX,
        ),
        Rule::Group {
            include,
            exclude,
            recursive,
        } => (
            globs(include, false)?,
            globs(exclude, false)?,
            if *recursive { usize::MAX } else { 0 },
        ),
        Rule::Include(glob) => {
            let depth = if glob.contains("**") {
                usize::MAX
            } else {
                glob.matches('/').count()
            };
            (globs(&[glob], true)?, GlobSet::empty(), depth)
        }
        Rule::Visible(path) => (
            globs(&[globset::escape(path)], true)?,
            GlobSet::empty(),
            path.matches('/').count(),
        ),
    };
    if files::listing(db, PlaceKey::new(db, selection.folder.clone()))
        .as_ref()
        .map_err(Clone::clone)?
        .is_none()
    {
        return Ok(None);
    }
    let vendor = Place::local(settings::vendor_folder(db));
    let is_search = matches!(selection.rule, Rule::Project | Rule::Group { .. });
    let left_out = if is_search && selection.folder.source.is_none() {
        exclusions_below(db, &selection.folder.path)?
    } else {
        GlobSet::empty()
    };
    let mut walk = SelectionWalk {
        db,
        selection,
        include,
        exclude,
        left_out,
        depth,
        vendor,
        found: Vec::new(),
    };
    walk.visit("", 0, false)?;
    walk.found.sort();
    Ok(Some(walk.found))
}

/// Returns the globs of `project.exclude` that apply in a search of `folder`. One that leaves out the folder as a whole
/// does not, however it is spelt, since a group names its source directly.
fn exclusions_below(db: &dyn Db, folder: &str) -> Result<GlobSet, Diagnostic> {
    let ends = folder
        .match_indices('/')
        .map(|(at, _)| at)
        .chain([folder.len()]);
    let ancestors = Vec::from_iter(ends.map(|end| &folder[..end]).filter(|it| !it.is_empty()));
    let mut applying = Vec::new();
    for glob in settings::exclusions(db) {
        let whole = glob.trim_end_matches("/*").trim_end_matches("/**");
        let whole = globs(&[whole], true)?;
        if !ancestors.iter().any(|ancestor| whole.is_match(ancestor)) {
            applying.push(glob);
        }
    }
    globs(&applying, true)
}

/// Compiles patterns into one set. With `within_a_folder`, a `*` does not match a `/`.
pub(crate) fn globs(
    patterns: &[impl AsRef<str>],
    within_a_folder: bool,
) -> Result<GlobSet, Diagnostic> {
    let invalid =
        |error: globset::Error| Diagnostic::error(codes::FIELD_INVALID, error.to_string());
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let pattern = pattern.as_ref().trim_start_matches("./");
        set.add(
            GlobBuilder::new(pattern)
                .literal_separator(within_a_folder)
                .build()
                .map_err(invalid)?,
        );
    }
    set.build().map_err(invalid)
}

/// The state of one run of [`select`].
struct SelectionWalk<'w> {
    db: &'w dyn Db,
    selection: &'w Selection,
    include: GlobSet,
    exclude: GlobSet,
    /// What `project.exclude` names, by paths from the project root.
    left_out: GlobSet,
    /// How many folders deep the walk goes.
    depth: usize,
    vendor: Place,
    found: Vec<Selected>,
}

impl SelectionWalk<'_> {
    fn visit(&mut self, folder: &str, depth: usize, below_chart: bool) -> Result<(), Diagnostic> {
        let mut place = self.selection.folder.join(folder);
        // A walk from above the project comes through the project too, whose files must keep their names.
        if place.source.is_none() && place.path.starts_with("../") {
            let project = paths::project_folder(self.db);
            place = paths::in_repository(project, &place, "").unwrap_or(place);
        }
        let rule = &self.selection.rule;
        if depth > MAX_FOLDER_DEPTH && *rule == Rule::Project {
            return Ok(());
        }
        if depth > MAX_FOLDER_DEPTH {
            return Err(Diagnostic::error(
                codes::LIMIT,
                format!("{place} is past the limit of 200 nested folders"),
            ));
        }
        let listing = match files::listing(self.db, PlaceKey::new(self.db, place.clone())) {
            Ok(listing) => listing,
            Err(_) if self.is_somebody_elses(&place) => return Ok(()),
            Err(problem) => return Err(problem.clone()),
        };
        let entries = listing.as_deref().unwrap_or_default();
        let holds = |name: &str| {
            entries
                .binary_search_by(|entry| entry.name.as_str().cmp(name))
                .is_ok()
        };
        let is_chart = !place.path.is_empty() && holds("Chart.yaml");
        let skipped = match rule {
            Rule::Project => holds(".git") || holds(TREE_MARK) || place == self.vendor,
            Rule::Group { .. } => holds(TREE_MARK) || place == self.vendor,
            Rule::Include(_) | Rule::Visible(_) => false,
        };
        if skipped && depth > 0 {
            return Ok(());
        }
        if entries
            .iter()
            .any(|entry| entry.kind == EntryKind::Submodule)
            && self.could_select_in(folder)
        {
            return Err(absent_submodule(place));
        }
        for entry in entries
            .iter()
            .filter(|entry| rule.looks_at(entry, is_chart))
        {
            let path = below(folder, &entry.name);
            let is_folder = entry.kind == EntryKind::Folder;
            let is_wanted = if is_folder {
                depth < self.depth
            } else {
                self.matches(&self.include, &path) && !self.matches(&self.exclude, &path)
            };
            if !is_wanted || self.is_left_out(&place, &entry.name) {
                continue;
            }
            // A file would be missing under such a name, and its objects would quietly leave the tree.
            if is_garbled(&entry.name)
                && *rule != Rule::Project
                && place.source.is_none()
                && (!is_folder || self.could_select_in(&path))
            {
                return Err(garbled_name(place.join(&entry.name)));
            }
            if is_folder {
                self.visit(&path, depth + 1, below_chart || is_chart)?;
            } else {
                self.found.push(Selected {
                    file: place.join(&entry.name),
                    is_link: entry.kind == EntryKind::Link,
                    below_chart,
                });
            }
        }
        Ok(())
    }

    fn is_left_out(&self, folder: &Place, name: &str) -> bool {
        !self.left_out.is_empty() && self.left_out.is_match(below(&folder.path, name))
    }

    /// Returns whether the search for control resources may pass over a folder that it cannot list, as Git does.
    fn is_somebody_elses(&self, folder: &Place) -> bool {
        let own = settings::scaffold_folder(self.db);
        let key = FilePath::new(self.db, folder.path.clone());
        self.selection.rule == Rule::Project
            && !is_within(&folder.path, own)
            && !is_within(own, &folder.path)
            && *relevance(self.db, key) == Ok(Some(Relevance::Inaccessible))
    }

    /// Returns whether one of the globs matches a path. The case of a manifest's extension does not count.
    fn matches(&self, globs: &GlobSet, path: &str) -> bool {
        let is_exact = matches!(self.selection.rule, Rule::Visible(_));
        globs.is_match(path)
            || !is_exact
                && matches!(with_plain_extension(path), Cow::Owned(plain) if globs.is_match(&plain))
    }

    /// Returns whether the rule could find a file in `folder`, which decides whether a submodule there is missed.
    fn could_select_in(&self, folder: &str) -> bool {
        match &self.selection.rule {
            Rule::Visible(_) => false,
            Rule::Project | Rule::Group { .. } => !self.exclude.is_match(below(folder, ".git")),
            // From `**` on, or from braces that span a `/`, a part no longer stands for one folder.
            Rule::Include(glob) => (glob.split('/').take_while(|part| !part.contains("**")))
                .map_while(|part| globs(&[part], true).ok())
                .zip(folder.split_terminator('/'))
                .all(|(part, name)| part.is_match(name)),
        }
    }
}

impl Selection {
    /// Returns whether a file of the project at `path` would be among those that this finds, going by its name.
    pub fn may_find(&self, path: &str) -> bool {
        let folder = &*self.folder.path;
        if self.folder.source.is_some() || !is_within(path, folder) {
            return false;
        }
        let below = with_plain_extension(path[folder.len()..].trim_start_matches('/'));
        let fits = |patterns: &[String], within| {
            globs(patterns, within).is_ok_and(|set| set.is_match(&*below))
        };
        match &self.rule {
            Rule::Group {
                include,
                exclude,
                recursive,
            } => {
                let is_hidden = below.split('/').any(|part| part.starts_with('.'));
                !is_hidden
                    && (*recursive || !below.contains('/'))
                    && fits(include, false)
                    && !fits(exclude, false)
            }
            Rule::Include(glob) => fits(std::slice::from_ref(glob), true),
            Rule::Visible(wanted) => *wanted == below,
            Rule::Project => false,
        }
    }
}

impl Rule {
    /// Returns whether the walk considers an entry at all. `in_chart` says that its folder holds a `Chart.yaml`.
    fn looks_at(&self, entry: &FolderEntry, in_chart: bool) -> bool {
        let name = entry.name.as_str();
        match self {
            _ if [".git", ".nyl", TREE_MARK].contains(&name) => false,
            Self::Project => entry.visible && (!in_chart || is_group_file(name)),
            // A Release may lie beside the Chart.yaml of its chart, or in a folder there.
            Self::Group { .. } if in_chart && CHART_ENTRIES.contains(&name) => false,
            Self::Group { .. } => entry.visible && !name.starts_with('.'),
            Self::Include(glob) => {
                !name.starts_with('.') || glob.split('/').any(|part| part.starts_with('.'))
            }
            Self::Visible(path) => entry.visible && path.split('/').any(|part| part == name),
        }
    }
}

impl<'db> Tracer<'db> {
    pub(crate) fn select(&mut self, folder: Place, rule: Rule) -> Seen<&'db [Selected]> {
        let selection = Arc::new(Selection { folder, rule });
        let fact = files::fact_at(&selection.folder, || Fact::Selection(selection.clone()));
        self.read(fact, |db, _| select(db, SelectionKey::new(db, selection)))
            .as_ref()
            .map(Option::as_deref)
            .map_err(Clone::clone)
    }
}
