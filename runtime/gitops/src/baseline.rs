//! Where a render finds the generated values that it keeps.

use std::collections::BTreeMap;
use std::path::PathBuf;

use nyl_cache::Sha256;
use nyl_compiler::RenderedTree;
use nyl_compiler::db::world::{Bytes, Seen};
use nyl_compiler::project::control::Published;
use nyl_compiler::release::Identity;
use nyl_compiler::release::chart::{Fate, GeneratedValues};
use nyl_compiler::target::{INDEX, Index, IndexOwner};
use nyl_diagnostic::{Diagnostic, Diagnostics, codes};

use crate::branch::Branches;
use crate::output;

/// The trees whose generated values a render keeps. Nothing is read or fetched until a chart generates a value.
#[derive(Clone, Default)]
pub(crate) enum Baseline {
    /// The command replaces no tree, as `validate` does not.
    #[default]
    None,
    /// An output folder.
    Folder(PathBuf),
    /// Each target's publication branch, for the unit that publishes it if there is one.
    Published(Option<IndexOwner>),
    /// Other renders of the targets.
    Rendered(Vec<RenderedTree>),
    /// The objects of a live cluster, as the files of a tree.
    Live(BTreeMap<String, Bytes>),
}

impl Baseline {
    /// Answers [`nyl_compiler::World::baseline`].
    pub(crate) fn files(
        &self,
        branches: &Branches,
        target: &str,
        published: &Published,
    ) -> Seen<BTreeMap<String, Sha256>> {
        let files = match self {
            Self::None => return Ok(None),
            Self::Folder(folder) => {
                let name = folder.join(&published.prefix).join(INDEX);
                let bytes = output::read(folder, &published.prefix, INDEX)?;
                let index = bytes.map(|bytes| Index::parse(&name.display().to_string(), &bytes));
                index.transpose()?.map(|index| index.files)
            }
            Self::Published(owner) => {
                let head = branches.head(&branches.branch(published)?)?;
                let prefix = head.predecessor(target, published, owner.as_ref())?;
                prefix.index.as_ref().map(|index| index.files.clone())
            }
            Self::Rendered(trees) => tree_of(trees, target).map(|rendered| {
                let files = rendered.tree.files.iter();
                files
                    .map(|file| (file.path.clone(), file.packed.sha256))
                    .collect()
            }),
            Self::Live(files) => {
                let digests = files
                    .iter()
                    .map(|(path, it)| (path.clone(), Sha256::of(it)));
                Some(digests.collect())
            }
        };
        Ok(Some(files.unwrap_or_default()))
    }

    /// Answers [`nyl_compiler::World::baseline_file`].
    pub(crate) fn file(
        &self,
        branches: &Branches,
        target: &str,
        published: &Published,
        path: &str,
    ) -> Seen<Bytes> {
        Ok(match self {
            Self::None => None,
            Self::Folder(folder) => output::read(folder, &published.prefix, path)?.map(Bytes::from),
            Self::Published(owner) => {
                let head = branches.head(&branches.branch(published)?)?;
                let prefix = head.predecessor(target, published, owner.as_ref())?;
                prefix.bytes(path)?.map(Bytes::from)
            }
            Self::Rendered(trees) => {
                let found =
                    tree_of(trees, target).and_then(|it| Some(it.bytes(it.tree.file(path)?)));
                found.transpose()?.map(Bytes::from)
            }
            Self::Live(files) => files.get(path).cloned(),
        })
    }
}

fn tree_of<'t>(trees: &'t [RenderedTree], target: &str) -> Option<&'t RenderedTree> {
    trees.iter().find(|rendered| rendered.tree.target == target)
}

/// Returns a warning for each value of an object that its baseline has, and that could not be kept.
pub(crate) fn rotation_warnings(object: &Identity, values: &GeneratedValues) -> Diagnostics {
    let mut warnings = Vec::new();
    for field in &values.fields {
        let Fate::Rotated { why } = field.fate else {
            continue;
        };
        let place = field.path.to_string();
        let place = if place.is_empty() {
            "the content"
        } else {
            &place
        };
        let message = format!("{place} of {object} has a new value, because {why}");
        let fix = "if the earlier value is still in use, undo the change, and restore that value";
        warnings.push(Diagnostic::warning(codes::HAZARD_ROTATION, message).fix(fix));
    }
    warnings
}
