//! The other side of a comparison, read straight from Git objects.

use std::sync::Arc;

use nyl_compiler::RenderedTree;
use nyl_compiler::check::hazards::BranchFindings;
use nyl_compiler::compare::TreeView;
use nyl_compiler::project::control::Published;
use nyl_compiler::target::{Index, SourceState, Tree};
use nyl_diagnostic::{
    Diagnostic, Diagnostics, Outcome, Redactor, Severity, codes, without_credentials,
};
use nyl_host::git::{self, Depth, Oid, Repository};
use serde::Serialize;

use super::ReviewRequest;
use crate::Renderer;
use crate::branch::{Branches, Freshness, Prefix};
use crate::hazards::PublishedTree;

const ORIGIN: &str = "origin";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Against {
    Published,
    /// The render of a branch, tag or commit. The repository is by default the project's own.
    Source {
        revision: String,
        repository: Option<String>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum BaselineKind {
    Published,
    Source,
}

/// What a report says about the other side.
#[derive(Clone, Serialize)]
pub struct Baseline {
    pub against: BaselineKind,
    pub revision: String,
    /// `None` before the publication branch exists.
    pub commit: Option<String>,
    /// The target has no tree there, so everything is new.
    pub empty: bool,
    #[serde(skip)]
    pub(super) source: BaselineSource,
}

/// The commit of the project that the other side was made from.
#[derive(Clone)]
pub(super) struct BaselineSource {
    pub commit: Option<String>,
    /// It is `None` for a published tree, whose commit may have to be fetched.
    pub rendered_from: Option<(Repository, Oid)>,
}

pub(super) fn prefix(
    branches: &Branches,
    published: &Published,
) -> Result<(Option<Oid>, Arc<Prefix>), Diagnostic> {
    let head = branches.head(&branches.branch(published)?)?;
    Ok((head.commit, head.prefix(&published.prefix)?))
}

/// The tree that a render is compared with.
pub(super) struct BaselineTree {
    pub described: Baseline,
    pub findings: BranchFindings,
    /// The targets of the commit that it was rendered from here.
    pub declared: Arc<[String]>,
    content: Content,
}

enum Content {
    Nothing,
    Published(Arc<Prefix>),
    Rendered(RenderedTree, Box<Index>),
}

impl BaselineTree {
    pub fn view(&self, next: &TreeView<'_>) -> Result<TreeView<'_>, Diagnostic> {
        match &self.content {
            Content::Nothing => Ok(TreeView::default()),
            Content::Published(prefix) => prefix.view(next),
            Content::Rendered(rendered, _) => TreeView::rendered(rendered),
        }
    }

    pub fn index(&self) -> Option<&Index> {
        match &self.content {
            Content::Nothing => None,
            Content::Published(prefix) => prefix.index.as_ref(),
            Content::Rendered(_, index) => Some(index),
        }
    }

    /// Returns the render that it is, unless it is a published tree.
    pub fn rendered(&self) -> Option<&RenderedTree> {
        match &self.content {
            Content::Rendered(rendered, _) => Some(rendered),
            Content::Nothing | Content::Published(_) => None,
        }
    }

    /// Adds the secrets that its encrypted files held, and that those of `next` may no longer. Where its commit
    /// or a key cannot be had, they stay unknown.
    pub fn add_former_secrets(&self, renderer: &Renderer, next: &Tree, secrets: &mut Redactor) {
        let Some(index) = self.index().filter(|_| renderer.compiler.admits_secrets()) else {
            return;
        };
        let inputs = index.inputs.iter();
        let changed =
            Vec::from_iter(inputs.filter(|(path, digest)| next.inputs.get(*path) != Some(digest)));
        if !changed.is_empty()
            && let Some((repository, commit)) = self
                .described
                .source
                .rendered_from
                .clone()
                .or_else(|| renderer.source_of(index))
            && let Ok(earlier) = renderer.at_commit(&repository, commit, &[])
        {
            for (path, _) in changed {
                earlier.compiler.add_secrets_in(path, secrets);
            }
            if let Some(former) = crate::secrets::former(earlier.project(), renderer.project()) {
                secrets.add_leaves(&former);
            }
        }
    }

    /// Whether it is a branch as Nyl 0.5.9 left it.
    pub fn awaits_takeover(&self) -> bool {
        self.index().is_some_and(Index::has_older_layout)
    }
}

/// Renders the targets at another commit.
pub(super) fn of_source(
    renderer: &Renderer,
    targets: &[String],
    revision: &str,
    repository: Option<&str>,
) -> Outcome<Vec<BaselineTree>> {
    let (repository, commit) = find(renderer, revision, repository)?;
    let (contents, declared) =
        render(renderer, &repository, commit, targets).map_err(|mut problems| {
            problems.retain(Diagnostic::is_error);
            problems.push(Diagnostic::error(
                codes::BASELINE,
                format!("`{revision}` ({commit}) does not render"),
            ));
            problems
        })?;
    let tree = |content| BaselineTree {
        described: Baseline {
            against: BaselineKind::Source,
            revision: revision.into(),
            commit: Some(commit.to_string()),
            empty: matches!(content, Content::Nothing),
            source: BaselineSource {
                commit: Some(commit.to_string()),
                rendered_from: Some((repository.clone(), commit)),
            },
        },
        findings: BranchFindings::default(),
        declared: declared.clone(),
        content,
    };
    Ok(contents.into_iter().map(tree).collect())
}

pub(super) fn published(
    renderer: &Renderer,
    tree: &Tree,
    source: &SourceState,
    request: &ReviewRequest,
    warnings: &mut Diagnostics,
) -> Outcome<BaselineTree> {
    let owner = request.owner.as_ref();
    let branches = &renderer.world.branches;
    let head = branches.head(&branches.branch(&tree.published)?)?;
    let PublishedTree {
        mut prefix,
        findings,
        warnings: doubts,
    } = renderer.published_tree(&head, tree, source, owner)?;
    let damage = prefix.damage();
    if !damage.is_empty() {
        if !request.repairs {
            return Err(damage);
        }
        prefix = Arc::new(prefix.as_edited()?);
    }
    warnings.extend(doubts);
    // The review is the time to learn what will stop the publication. A unit rehearses that itself.
    if let Some(old) = prefix.index.as_ref().filter(|_| owner.is_none()) {
        for refusal in [
            old.require_owner(&prefix.name(""), tree),
            old.require_releases(tree),
        ] {
            if let Err(mut refusal) = refusal {
                refusal.severity = Severity::Warning;
                warnings.push(refusal.note("`nyl publish-tree` will refuse this"));
            }
        }
    }
    let described = Baseline {
        against: BaselineKind::Published,
        revision: tree.published.branch().into(),
        commit: head.commit.map(|commit| commit.to_string()),
        empty: prefix
            .index
            .as_ref()
            .is_none_or(|index| index.files.is_empty()),
        source: BaselineSource {
            commit: prefix
                .index
                .as_ref()
                .and_then(|it| it.source_commit.clone()),
            rendered_from: None,
        },
    };
    Ok(BaselineTree {
        described,
        findings,
        declared: Arc::default(),
        content: Content::Published(prefix),
    })
}

/// Returns what each of `targets` is at a commit, and the names of all targets there.
fn render(
    renderer: &Renderer,
    repository: &Repository,
    commit: Oid,
    targets: &[String],
) -> Outcome<(Vec<Content>, Arc<[String]>)> {
    let source = SourceState {
        commit: Some(commit.to_string()),
        dirty: false,
    };
    renderer
        .at_commit(repository, commit, &[])?
        .attempt(|other| {
            let declared = other.compiler.targets()?;
            let is_declared =
                |name: &&String| declared.iter().any(|known| *known.control.name == ***name);
            let names = Vec::from_iter(targets.iter().filter(is_declared).cloned());
            let mut trees = other.compiler.past_trees(&names)?.into_iter().peekable();
            let mut contents = Vec::new();
            for name in targets {
                let Some(rendered) = trees.next_if(|rendered| rendered.tree.target == *name) else {
                    contents.push(Content::Nothing);
                    continue;
                };
                // Reading the catalog shows damage to the cache while there is still an attempt left.
                TreeView::rendered(&rendered)?;
                let index = Index::of(&rendered.tree, &source);
                contents.push(Content::Rendered(rendered, Box::new(index)));
            }
            let names = declared
                .iter()
                .map(|target| target.control.name.to_string());
            Ok((contents, names.collect()))
        })
}

/// A plain name means what `origin` has now, since a CI clone has no branches and a developer's may be stale. What only
/// a clone can know, such as `HEAD~1` or `origin/main`, is asked of the clone.
fn find(
    renderer: &Renderer,
    revision: &str,
    url: Option<&str>,
) -> Result<(Repository, Oid), Diagnostic> {
    let branches = &renderer.world.branches;
    let checkout = renderer.project().repository.as_ref();
    let local = checkout
        .filter(|_| url.is_none())
        .and_then(|own| Some((own.clone(), own.resolve(revision)?)));
    let remote = url
        .map(String::from)
        .or_else(|| checkout?.remote_url(ORIGIN));
    let remote = remote.filter(|_| branches.freshness != Freshness::Cached);
    let tracked = revision.strip_prefix("origin/").filter(|_| url.is_none());
    let is_name = git::is_ref_name(&format!("refs/heads/{revision}"));
    let is_the_clones =
        !is_name || tracked.is_some() || revision.ends_with("HEAD") || revision == "@";
    let is_origin = url.is_none();
    let fetch = |url: &String| {
        let commit = local.as_ref().map(|(_, commit)| commit.to_string());
        let wanted = match &commit {
            Some(commit) if is_the_clones || commit.starts_with(revision) => {
                if !local
                    .as_ref()
                    .is_some_and(|(own, commit)| own.lacks_files(*commit))
                {
                    return Ok(None);
                }
                commit
            }
            None if !is_name => return Ok(None),
            _ => tracked.unwrap_or(revision),
        };
        let mirror = match checkout.filter(|_| is_origin) {
            Some(own) => branches.mirror(url, own.hash())?,
            None => branches.matching_mirror(url)?,
        };
        Ok(mirror
            .fetch_revision(url, wanted, Depth::Tip)?
            .map(|commit| (mirror, commit)))
    };
    remote.as_ref().map_or(Ok::<_, Diagnostic>(None), fetch)?.or(local).ok_or_else(|| {
        let place = remote.map_or("this clone".into(), |url| without_credentials(&url));
        Diagnostic::error(codes::BASELINE, format!("`{revision}` is no branch, tag or commit of {place}"))
            .fix("correct --source-ref; a shallow clone needs more history for an expression such as `HEAD~1`")
    })
}
