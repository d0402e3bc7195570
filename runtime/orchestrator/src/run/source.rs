//! The ownership set, rendered from one commit that the environment trusts.

use std::sync::Arc;

use nyl_compiler::Compiler;
use nyl_compiler::project::settings;
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes, without_credentials};
use nyl_environment::state::{Instance, SourceCommit, State};
use nyl_environment::{Environments, Ownership};
use nyl_gitops::Renderer;
use nyl_host::git::{CommitOrder, Oid};

use super::EnvironmentSession;
use crate::driver::{self, SourceResolver, SourceTree};

/// An environment's units as one commit declares them. It is kept while a command waits for its turn.
pub(super) struct RenderedSource {
    pub instance: Option<Instance>,
    pub renderer: Renderer,
    pub tree: SourceTree,
    pub ownership: Arc<Ownership>,
    /// Why the commit may be planned but not run.
    pub unprotected: Option<Diagnostic>,
    pub warnings: Diagnostics,
}

impl EnvironmentSession<'_> {
    /// Renders the ownership set. The checkout says which commit to use and whether to trust it, and everything else
    /// comes from that commit.
    pub(super) fn render(
        &self,
        sources: &SourceResolver,
        revision: Option<&str>,
        instance: Option<&Instance>,
    ) -> Outcome<RenderedSource> {
        let name = self.environment();
        let checkout = self.project()?;
        let declared = Environments::of(&checkout.compiler).environment(name, instance)?;
        let spec = &declared.spec;
        let (repository, commit) = match (revision, &spec.source.revision) {
            (None, Some(revision)) => sources.resolve(revision, true)?,
            _ => sources.resolve(revision.unwrap_or("HEAD"), false)?,
        };
        let renderer = Renderer::open(
            checkout.project().at_commit(&repository, commit),
            self.access.setup.clone(),
        )?;
        let units = self
            .ownership_set(&renderer, instance)
            .map_err(|problems| {
                let problems = problems
                    .into_iter()
                    .map(|problem| in_commit(problem, commit));
                problems.collect::<Diagnostics>()
            })?;
        let edited = unit_texts(&checkout.compiler) != unit_texts(&renderer.compiler)
            || Environments::of(&renderer.compiler).environment(name, instance)? != declared;
        let at_head = self.clone.as_ref().and_then(|clone| clone.resolve("HEAD")) == Some(commit);
        let mut warnings = vec![];
        if edited && at_head {
            let message = "uncommitted changes to the environment or its units are not used";
            warnings.push(Diagnostic::warning(codes::SOURCE_UNCOMMITTED, message));
        }
        let project = checkout.project().folder_in_repository();
        let origin = sources.origin().map(|url| without_credentials(&url));
        let source = SourceCommit {
            repository: origin,
            commit: commit.to_string(),
            project: project.clone(),
        };
        let committed = Environments::of(&renderer.compiler);
        let selection = committed.selection(name, instance)?;
        let ownership = Ownership {
            source,
            units,
            disabled: selection.disabled.clone(),
            retained_elsewhere: selection.retained_elsewhere.clone(),
            deletion_protection: committed
                .environment(name, instance)?
                .spec
                .deletion_protection,
        };
        Ok(RenderedSource {
            instance: instance.cloned(),
            unprotected: if spec.allow_unprotected_source {
                None
            } else {
                self.unprotected(sources, &spec.protected_refs, commit)?
            },
            warnings,
            ownership: Arc::new(ownership),
            tree: SourceTree::new(repository, commit, &project),
            renderer,
        })
    }

    /// Returns a deployed commit that the rendered one would roll back.
    pub(super) fn newer_commit(
        &self,
        rendered: &RenderedSource,
        state: &State,
    ) -> Result<Option<String>, Diagnostic> {
        let Some(clone) = &self.clone else {
            return Ok(None);
        };
        let history = || Ok(clone.git_dir().join("nyl/history.git"));
        for deployed in state.deployed_commits() {
            if let Ok(id) = deployed.parse()
                && clone.order_of(rendered.tree.commit, id, history)? == CommitOrder::Older
            {
                return Ok(Some(deployed.into()));
            }
        }
        Ok(None)
    }

    /// Returns whether the checkout gives the environment `deletionProtection`, which no reconcile may have recorded yet.
    pub(crate) fn is_declared_protected(&self, instance: Option<&Instance>) -> bool {
        self.checkout.as_ref().is_some_and(|checkout| {
            let declared =
                Environments::of(&checkout.compiler).environment(self.environment(), instance);
            declared.is_ok_and(|declared| declared.spec.deletion_protection)
        })
    }

    pub(crate) fn ownership_set(
        &self,
        renderer: &Renderer,
        instance: Option<&Instance>,
    ) -> Outcome<nyl_environment::Units> {
        if renderer
            .project()
            .files
            .file(settings::FILE, u64::MAX)?
            .is_none()
        {
            return Err(
                Diagnostic::error(codes::PROJECT_NOT_FOUND, "there is no nyl.toml")
                    .fix("commit the project")
                    .into(),
            );
        }
        let units = Environments::of(&renderer.compiler).units(self.environment(), instance)?;
        driver::check(units)?;
        Ok(units.clone())
    }
}

/// Says of a problem that it is in a commit, since the operator may be looking at files that differ.
fn in_commit(problem: Diagnostic, commit: Oid) -> Diagnostic {
    let commit = commit.to_hex_with_len(12);
    let problem = problem.note(format!(
        "in commit {commit}; uncommitted files are not read"
    ));
    if problem.code == codes::ENVIRONMENT_UNKNOWN {
        problem.fix("commit its declaration")
    } else {
        problem
    }
}

fn unit_texts(compiler: &Compiler) -> Vec<&str> {
    let declarations = Environments::of(compiler).unit_declarations();
    declarations.map(|one| &*one.text.source).collect()
}

impl RenderedSource {
    /// Returns whether the state names a deployed commit that is neither this one nor a parent of it.
    pub(super) fn skips_commits(&self, state: &State) -> Result<bool, Diagnostic> {
        let ours = self.tree.commit;
        let deployed = state.environment.source_commit.as_ref();
        match deployed.and_then(|id| id.parse().ok()) {
            Some(deployed) if ours != deployed => Ok(!self
                .tree
                .repository
                .commit(ours)?
                .parents
                .contains(&deployed)),
            _ => Ok(false),
        }
    }
}
