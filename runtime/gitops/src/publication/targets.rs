//! Publishes DeploymentTargets: which render is published, and one commit for each branch.

use std::collections::BTreeMap;

use nyl_compiler::RenderedTree;
use nyl_compiler::check::Acceptances;
use nyl_compiler::check::schemas::{CheckRequest, Report};
use nyl_compiler::db::Watched;
use nyl_compiler::target::{IndexOwner, SourceState, Tree};
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes, distinct, gather};
use nyl_host::git::{Oid, local_path};
use nyl_host::interrupt::InterruptGate;

use super::hidden_changes;
use super::judgement::Judge;
use crate::Renderer;
use crate::baseline::Baseline;
use crate::branch::{Branch, Description, Draft, Permission, Publication};
use crate::quotes;

/// How many differing files a refusal lists.
const LISTED: usize = 20;

/// What to do when the checkout differs from its commit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DirtyPolicy {
    /// Publish the commit's render if it equals the checkout's.
    #[default]
    IfHarmless,
    Refuse,
    /// Publish the checkout's render, marked as dirty.
    Publish,
}

#[derive(Clone, Default)]
pub struct PublishRequest {
    pub permission: Permission,
    pub dirty_policy: DirtyPolicy,
    pub dry_run: bool,
    /// Replaces the commit's subject.
    pub subject: Option<String>,
    /// Further trailers, by key.
    pub trailers: Vec<(&'static str, String)>,
    /// The unit that publishes, and from then on is the only one that may.
    pub owner: Option<IndexOwner>,
    pub checks: CheckRequest,
    /// Earlier prefixes of the targets, whose trees the same commit removes.
    pub remove_prefixes: Vec<String>,
    /// Says whether a push may still begin.
    pub interrupts: InterruptGate,
}

/// What was published, which may be some of the branches, and why the rest was not.
#[derive(Debug, Default)]
pub struct Publications {
    /// With the names of their targets.
    pub done: Vec<(Vec<String>, Publication)>,
    pub problems: Diagnostics,
    /// A report for each acceptance that no hazard needed, once every branch is published.
    pub unused_acceptances: Diagnostics,
    /// What the checks found, by branch. A branch's trees are checked at each try, and only the last one counts.
    reports: BTreeMap<String, Report>,
    acceptances: Acceptances,
}

impl Publications {
    /// Returns what the checks found in all trees, or `None` if they were off.
    pub fn report(&self) -> Option<Report> {
        self.reports.values().cloned().reduce(Report::joined)
    }
}

impl Renderer {
    pub fn publish(&mut self, names: &[String], request: &PublishRequest) -> Publications {
        let mut publications = Publications {
            acceptances: self.compiler.acceptances(),
            ..Publications::default()
        };
        if let Err(problems) = self.publish_each(names, request, &mut publications) {
            publications.problems = problems;
        }
        publications
    }

    fn publish_each(
        &mut self,
        names: &[String],
        request: &PublishRequest,
        publications: &mut Publications,
    ) -> Outcome<()> {
        self.require_stranded(names, request)?;
        self.keep_values_of(Baseline::Published(request.owner.clone()));
        self.compiler.refresh(|what| *what == Watched::Baseline);
        if !self.world.rotations.is_empty() {
            self.attempt(|renderer| renderer.require_rotated(&renderer.compiler.trees(names)?.0))?;
        }
        let mut groups: Vec<(Branch, Vec<String>)> = Vec::new();
        for name in names {
            let branch = self
                .world
                .branches
                .branch(&self.compiler.target(name)?.published)?;
            self.require_repository(&branch)?;
            match groups.iter_mut().find(|(other, _)| *other == branch) {
                Some((_, names)) => names.push(name.clone()),
                None => groups.push((branch, vec![name.clone()])),
            }
        }
        // Branches cannot move together, so whatever can be known beforehand stops all of them.
        if groups.len() > 1 {
            self.attempt(|renderer| renderer.compiler.trees(names))?;
            let rehearsal = PublishRequest {
                dry_run: true,
                ..request.clone()
            };
            let rehearse = |(branch, names): &(Branch, Vec<String>)| {
                self.publish_on(branch, names, &rehearsal, publications)
            };
            gather(groups.iter().filter(|_| !request.dry_run).map(rehearse)).map_err(distinct)?;
        }
        for (branch, names) in groups {
            let publication = self.publish_on(&branch, &names, request, publications)?;
            publications.done.push((names, publication));
        }
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        publications.unused_acceptances = self
            .compiler
            .unused_acceptances(&publications.acceptances, &names);
        Ok(())
    }

    /// A new project without an `origin` publishes to its own repository, which it may not have yet.
    fn require_repository(&self, branch: &Branch) -> Result<(), Diagnostic> {
        let project = self.project();
        if project.repository.is_some() || local_path(&branch.push_url) != Some(&project.root) {
            return Ok(());
        }
        let message = "the project publishes to its own repository, and is in none";
        Err(
            Diagnostic::error(codes::PUBLICATION_UNREACHABLE, message).fix(
                "run `git init` and commit, or set `repoURL` to the repository that Argo CD reads",
            ),
        )
    }

    fn publish_on(
        &mut self,
        branch: &Branch,
        names: &[String],
        request: &PublishRequest,
        publications: &mut Publications,
    ) -> Outcome<Publication> {
        let branches = self.world.branches.clone();
        branches.publish(branch, request.dry_run, || {
            // `fromPublication` and generated values come from the head that the commit builds on.
            self.compiler
                .refresh(|what| matches!(what, Watched::Elsewhere | Watched::Baseline));
            let drafted =
                self.attempt(|renderer| renderer.draft(branch, names, request, publications))?;
            if !request.dry_run && !request.interrupts.begin() {
                let message = format!("interrupted: no push to {branch} has landed");
                return Err(Diagnostic::error(codes::PUBLICATION_INTERRUPTED, message).into());
            }
            Ok(drafted)
        })
    }

    fn draft(
        &self,
        branch: &Branch,
        names: &[String],
        request: &PublishRequest,
        publications: &mut Publications,
    ) -> Outcome<(Draft, Description)> {
        let project = self.project();
        let branches = &self.world.branches;
        let written = self.written_folders(None)?;
        let targets = gather(names.iter().map(|name| self.compiler.target(name)))?;
        let prefixes: Vec<_> = targets
            .iter()
            .map(|target| &target.published.prefix)
            .collect();
        let (mut source, rendered) = std::thread::scope(|scope| {
            // Fetching and verifying need nothing from the render. Their errors are kept for whoever asks next.
            scope.spawn(|| {
                if let Ok(head) = branches.head(branch) {
                    for path in &prefixes {
                        _ = head.prefix(path);
                    }
                }
            });
            let source = project.source_state(&written)?;
            require_provenance(&source, request.dirty_policy)?;
            Ok::<_, Diagnostic>((source, self.kept_trees(names)))
        })?;
        let (mut trees, mut warnings) = rendered?;
        let hidden_changes = hidden_changes::reasons(self, &trees);
        source.dirty |= !hidden_changes.is_empty();
        if source.dirty && request.dirty_policy != DirtyPolicy::Publish {
            (trees, source.dirty) = (
                self.committed(&source, names, &trees, &hidden_changes)?,
                false,
            );
        } else if source.dirty {
            warnings.push(
                Diagnostic::warning(
                    codes::SOURCE_DIRTY,
                    "publishing a render that no commit may reproduce",
                )
                .fix("commit the changes, and publish again"),
            );
        }
        if let Some(report) = quotes::check_trees(&self.compiler, &trees, request.checks)? {
            let verdict = report.refuse();
            publications.reports.insert(branch.to_string(), report);
            verdict?;
        }

        let head = branches.head(branch)?;
        let mut draft = Draft::on(head.clone(), request.permission);
        let mut acceptances = self.compiler.acceptances();
        let mut judge = Judge {
            renderer: self,
            request,
            head: &head,
            source: &source,
            acceptances: &mut acceptances,
        };
        judge.put_trees(&mut draft, &trees)?;
        // A unit's environment keeps the order of its commits itself.
        if request.owner.is_none() {
            self.record_reverts(&mut draft, &head, &trees, &source)?;
        }
        publications.acceptances.merge(&acceptances);
        draft.warnings.splice(..0, warnings);
        Ok((
            draft,
            Description {
                subject: request.subject.clone(),
                source,
                trailers: request.trailers.clone(),
            },
        ))
    }

    /// The trees of the checkout's commit, if the changes in the checkout make no difference to them.
    fn committed(
        &self,
        source: &SourceState,
        names: &[String],
        local: &[RenderedTree],
        hidden_changes: &[String],
    ) -> Outcome<Vec<RenderedTree>> {
        let (Some(repository), Some(commit)) = (&self.project().repository, commit_of(source))
        else {
            return Err(without_commit().into());
        };
        let refusal = |what: &str| {
            let problem = Diagnostic::error(
                codes::SOURCE_DIRTY,
                format!("the checkout renders {what} otherwise than HEAD does"),
            );
            hidden_changes.iter().fold(problem, Diagnostic::note)
        };
        let mut other = self.at_commit(repository, commit, &self.world.rotations)?;
        other.keep_values_of(self.world.current_baseline());
        let (trees, _) =
            other
                .attempt(|other| other.compiler.trees(names))
                .map_err(|problems| {
                    let causes = problems
                        .iter()
                        .filter(|problem| problem.is_error())
                        .take(LISTED);
                    causes.fold(refusal("the project"), |all, cause| {
                        all.note(format!("HEAD does not render: {}", cause.message))
                    })
                })?;
        let local = self.with_values_of(&trees, local, names)?;
        gather(trees.iter().zip(&local).map(|(committed, local)| {
            let found = differences(&committed.tree, &local.tree);
            let more = (found.len() > LISTED).then(|| format!("and {} more", found.len() - LISTED));
            let notes = found.iter().take(LISTED).cloned().chain(more);
            let problem = notes.fold(
                refusal(&format!("`{}`", local.tree.target)),
                Diagnostic::note,
            );
            if found.is_empty() {
                Ok(())
            } else {
                Err(problem.into())
            }
        }))?;
        Ok(trees)
    }
}

fn commit_of(source: &SourceState) -> Option<Oid> {
    source.commit.as_ref()?.parse().ok()
}

fn without_commit() -> Diagnostic {
    Diagnostic::error(
        codes::SOURCE_DIRTY,
        "the project's repository has no commit yet",
    )
}

fn require_provenance(source: &SourceState, dirty_policy: DirtyPolicy) -> Result<(), Diagnostic> {
    let refuse = |why| {
        Err(Diagnostic::error(codes::SOURCE_DIRTY, why)
            .fix("commit everything, as --require-clean asks"))
    };
    match dirty_policy {
        DirtyPolicy::Refuse if source.dirty && source.commit.is_none() => Err(without_commit()),
        DirtyPolicy::Refuse if source.dirty => refuse("the checkout has uncommitted changes"),
        DirtyPolicy::Refuse if source.commit.is_none() => {
            refuse("the project is not in a Git repository")
        }
        _ => Ok(()),
    }
}

fn differences(committed: &Tree, local: &Tree) -> Vec<String> {
    let digest = |tree: &Tree, path: &str| tree.file(path).map(|file| file.packed.sha256);
    let is_moved = (&committed.published, &committed.cluster) != (&local.published, &local.cluster);
    let mut found =
        Vec::from_iter(is_moved.then(|| "changed the target's Cluster or publication".to_owned()));
    found.extend(
        local
            .files
            .iter()
            .filter_map(|file| match digest(committed, &file.path) {
                None => Some(format!("added {}", file.path)),
                Some(digest) => {
                    (digest != file.packed.sha256).then(|| format!("changed {}", file.path))
                }
            }),
    );
    let removed = committed
        .files
        .iter()
        .filter(|file| digest(local, &file.path).is_none());
    found.extend(removed.map(|file| format!("removed {}", file.path)));
    found
}
