//! One of the two trees of a comparison, and which Application deploys each of its files.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use nyl_cache::Sha256;
use nyl_diagnostic::{Diagnostic, Diagnostics, codes};
use nyl_yaml::{Dialect, Document, Value};
use rayon::prelude::*;

use crate::db::place::is_within;
use crate::project::document::text_at;
use crate::release::Identity;
use crate::target::{CATALOG, Index, RenderedTree};

/// A tree that was written earlier, to a folder or a branch.
pub trait StoredTree: Sync {
    /// Returns the file at a path below the prefix, or `None` if it is missing.
    fn owned_file(&self, path: &str) -> Result<Option<Vec<u8>>, Diagnostic>;

    /// Returns whether a file is known to have the digest that the index gives it.
    fn is_intact(&self, _path: &str) -> bool {
        false
    }
}

/// An Argo CD Application of a tree's catalog.
#[derive(Debug)]
pub struct Application {
    /// Its name as `namespace/name`.
    pub name: String,
    /// The namespace of those of its objects that name none.
    pub destination: String,
    /// Its own file, below the prefix.
    pub path: String,
    /// The folder that it deploys, below the prefix.
    pub folder: String,
    pub value: Value,
}

impl Application {
    pub fn is_catalog(&self) -> bool {
        self.folder == CATALOG
    }

    /// Returns all that it means for an object to be deployed by this Application.
    pub(super) fn home(&self) -> [&str; 2] {
        [&self.name, &self.destination]
    }
}

pub fn is_in_catalog(path: &str) -> bool {
    is_within(path, CATALOG)
}

#[derive(Default)]
enum Content<'t> {
    #[default]
    Nothing,
    Stored(&'t dyn StoredTree),
    Rendered(&'t RenderedTree),
}

/// A rendered or stored tree, with its catalog read. Other files are read when they are asked for. The default is the
/// empty tree.
#[derive(Default)]
pub struct TreeView<'t> {
    /// The digest of each file, by its path below the prefix.
    pub files: BTreeMap<&'t str, Sha256>,
    prefix: &'t str,
    content: Content<'t>,
    by_folder: HashMap<String, Arc<Application>>,
}

impl<'t> TreeView<'t> {
    /// Returns the view of a stored tree. An Application that is the same in the rendered tree `next` is not read again.
    pub fn stored(
        index: &'t Index,
        tree: &'t dyn StoredTree,
        next: &TreeView<'_>,
    ) -> Result<Self, Diagnostic> {
        let files = index.files.iter().map(|(path, digest)| (&**path, *digest));
        let prefix = &index.publication.path_prefix;
        let mut known = HashMap::new();
        for application in next.applications().filter(|_| next.prefix == prefix) {
            let path = &*application.path;
            if index.files.get(path) == next.files.get(path) && tree.is_intact(path) {
                known.insert(path, application);
            }
        }
        Self::new(files.collect(), prefix, Content::Stored(tree), &known)
    }

    pub fn rendered(rendered: &'t RenderedTree) -> Result<Self, Diagnostic> {
        let tree = &rendered.tree;
        let files = tree
            .files
            .iter()
            .map(|file| (&*file.path, file.packed.sha256));
        Self::new(
            files.collect(),
            &tree.published.prefix,
            Content::Rendered(rendered),
            &HashMap::new(),
        )
    }

    /// `known` has the Applications of files that hold nothing else, by their paths.
    fn new(
        files: BTreeMap<&'t str, Sha256>,
        prefix: &'t str,
        content: Content<'t>,
        known: &HashMap<&str, &Arc<Application>>,
    ) -> Result<Self, Diagnostic> {
        let view = Self {
            files,
            prefix,
            content,
            by_folder: HashMap::new(),
        };
        let mut by_folder = HashMap::new();
        for path in view.paths_in(CATALOG) {
            if let Some(&application) = known.get(path) {
                by_folder.insert(application.folder.clone(), application.clone());
                continue;
            }
            for (identity, value) in view.objects(path)? {
                if identity.kind != "Application" {
                    continue;
                }
                let source = text_at(&value, &["spec", "source", "path"]);
                let folder = source
                    .strip_prefix(prefix)
                    .unwrap_or(source)
                    .trim_start_matches('/');
                let application = Application {
                    name: identity.qualified_name(),
                    destination: text_at(&value, &["spec", "destination", "namespace"]).into(),
                    path: path.into(),
                    folder: folder.into(),
                    value,
                };
                by_folder.insert(application.folder.clone(), Arc::new(application));
            }
        }
        Ok(Self { by_folder, ..view })
    }

    /// Returns each file with its digest, in the order of their paths.
    pub(super) fn digests(&self) -> impl Iterator<Item = (&'t str, Sha256)> {
        self.files.iter().map(|(path, digest)| (*path, *digest))
    }

    /// Returns whether each folder has the same Application here as in `other`.
    pub(super) fn has_homes_of(&self, other: &TreeView<'_>) -> bool {
        let is_same = |(folder, ours): (&String, &Arc<Application>)| {
            let theirs = other.by_folder.get(folder);
            theirs.is_some_and(|theirs| theirs.home() == ours.home())
        };
        self.by_folder.len() == other.by_folder.len() && self.by_folder.iter().all(is_same)
    }

    /// Returns the paths of the files below a folder, in order.
    pub fn paths_in<'v>(&'v self, folder: &'v str) -> impl Iterator<Item = &'t str> + 'v {
        let later = self.files.range::<str, _>((
            std::ops::Bound::Included(folder),
            std::ops::Bound::Unbounded,
        ));
        later
            .map(|(path, _)| *path)
            .take_while(move |path| path.starts_with(folder))
            .filter(move |path| is_within(path, folder))
    }

    pub fn bytes(&self, path: &str) -> Result<Option<Cow<'t, [u8]>>, Diagnostic> {
        match self.content {
            Content::Stored(tree) if self.files.contains_key(path) => {
                Ok(tree.owned_file(path)?.map(Cow::Owned))
            }
            Content::Rendered(rendered) => {
                let file = rendered.tree.file(path);
                file.map(|file| rendered.bytes(file).map(Cow::Borrowed))
                    .transpose()
            }
            _ => Ok(None),
        }
    }

    pub fn objects(&self, path: &str) -> Result<Vec<(Identity, Value)>, Diagnostic> {
        let objects = objects_in(path, &self.bytes(path)?.unwrap_or_default());
        // Somebody has spoilt the file, which its repair will report. Until then it deploys nothing.
        if matches!(self.content, Content::Stored(_)) {
            Ok(objects.unwrap_or_default())
        } else {
            objects
        }
    }

    /// Returns the CRDs of these API groups, which the names of their files tell. It reads them on all cores.
    pub fn crds_of(&self, groups: &HashSet<&str>) -> Result<Vec<(Identity, Value)>, Diagnostic> {
        let is_wanted = |path: &&str| {
            let file = path
                .rsplit_once("/crd/")
                .and_then(|(_, file)| file.strip_suffix(".yaml"));
            let group = file
                .and_then(|name| name.split_once('.'))
                .map(|(_, group)| group);
            group.is_some_and(|group| groups.contains(group))
        };
        let paths: Vec<_> = self.files.keys().copied().filter(is_wanted).collect();
        let files: Vec<_> = paths
            .into_par_iter()
            .map(|path| self.objects(path))
            .collect::<Result<_, _>>()?;
        Ok(files
            .into_iter()
            .flatten()
            .filter(|(identity, _)| identity.is_crd())
            .collect())
    }

    /// Returns the Applications in no particular order.
    pub fn applications(&self) -> impl Iterator<Item = &Arc<Application>> {
        self.by_folder.values()
    }

    /// Returns the Applications that `next` does not have, in the order of their names.
    pub fn applications_not_in(&self, next: &TreeView<'_>) -> Vec<&Arc<Application>> {
        let mut left: BTreeMap<_, _> = self.applications().map(|one| (&*one.name, one)).collect();
        for application in next.applications() {
            left.remove(&*application.name);
        }
        left.into_values().collect()
    }

    /// Returns a note for each Application that `next` removes.
    pub fn removal_notes(&self, next: &TreeView<'_>, target: &str) -> Diagnostics {
        let note = |application: &Arc<Application>| {
            let message = format!(
                "the Application {} is removed from `{target}`",
                application.name
            );
            Diagnostic::info(codes::APPLICATION_REMOVED, message)
        };
        self.applications_not_in(next)
            .into_iter()
            .map(note)
            .collect()
    }

    /// Returns the Application that deploys a file.
    pub fn application_of(&self, path: &str) -> Option<&Arc<Application>> {
        path.rmatch_indices('/')
            .find_map(|(at, _)| self.by_folder.get(&path[..at]))
    }

    /// Returns the Application that a file of the catalog holds.
    pub fn defined_by(&self, path: &str) -> Option<&Arc<Application>> {
        is_in_catalog(path).then(|| {
            self.applications()
                .find(|application| application.path == path)
        })?
    }
}

/// Returns the objects of a tree's file. One that has no name gets an empty one.
pub fn objects_in(path: &str, bytes: &[u8]) -> Result<Vec<(Identity, Value)>, Diagnostic> {
    let unreadable = |why: &dyn std::fmt::Display| {
        Diagnostic::error(codes::YAML_SYNTAX, format!("{path} cannot be read: {why}"))
    };
    let text = str::from_utf8(bytes).map_err(|error| unreadable(&error))?;
    let documents = nyl_yaml::read(text, Dialect::Foreign).map_err(|error| unreadable(&error))?;
    let mut objects = Vec::new();
    for Document { value, .. } in documents {
        let identity = Identity::of(&value).unwrap_or_else(|_| Identity {
            api_version: text_at(&value, &["apiVersion"]).into(),
            kind: text_at(&value, &["kind"]).into(),
            namespace: None,
            name: String::new(),
            generated: true,
        });
        objects.push((identity, value));
    }
    Ok(objects)
}
