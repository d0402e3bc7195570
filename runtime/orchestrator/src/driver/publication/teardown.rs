//! Argo CD deletes nothing whose folder has vanished. So first the workload Applications leave the catalog, and only
//! when it has pruned them does the rest of the tree go.

use jiff::Timestamp;
use nyl_environment::state::Wait;
use nyl_gitops::publication::{Branch, Branches, Description, Draft, Permission, Publication};
use nyl_host::git::Result;
use nyl_yaml::Map;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::catalog::Catalog;
use super::{
    PublicationSpec, TeardownRecord, WaitStrategy, failure, first, namesake, namesake_problem,
    owner, report, trailers,
};
use crate::changes::some_of;
use crate::driver::{JobContext, JobFailure, JobSuccess, PreparedJob, recorded};

/// What the first phase did, for the wait and the second.
#[derive(Serialize, Deserialize)]
pub(super) struct Withdrawn {
    pub commit: Option<String>,
    pub at: Timestamp,
    #[serde(flatten)]
    pub catalog: Catalog,
}

/// A publication's teardown that is ready for its next phase.
pub(super) struct PreparedTeardown<'c, 'r> {
    context: &'c JobContext<'r>,
    spec: PublicationSpec,
    record: TeardownRecord,
    branches: Branches,
    /// What the branch holds, if the tree there is this unit's.
    found: Option<Catalog>,
}

impl<'c, 'r> PreparedTeardown<'c, 'r> {
    pub fn prepare(
        context: &'c JobContext<'r>,
        spec: PublicationSpec,
        record: TeardownRecord,
    ) -> Result<Self> {
        let branches = context.shared.sources.branches()?;
        let prefix = branches
            .head(&branches.branch(&record.published)?)?
            .prefix(&record.published.prefix)?;
        let mut found = None;
        match &prefix.index {
            // Only this incarnation's tree counts, and not one that an earlier one was released from.
            Some(index)
                if index.is_held_by(Some(&owner(context)))
                    && namesake(context, index).is_none() =>
            {
                let files = index
                    .files
                    .keys()
                    .map(|path| Ok((path.as_str(), prefix.bytes(path)?.unwrap_or_default())));
                found = Some(
                    Catalog::survey(
                        files.collect::<Result<Vec<_>>>()?,
                        spec.teardown_wait.strategy,
                    )
                    .0,
                );
            }
            Some(index) if context.job.receipt.is_some() => {
                if let Some(uid) = namesake(context, index) {
                    return Err(namesake_problem(&prefix.name(""), uid));
                }
                index.require_held_by(&prefix.name(""), Some(&owner(context)))?
            }
            _ => {}
        }
        Ok(Self {
            context,
            spec,
            record,
            branches,
            found,
        })
    }

    fn publish(
        &self,
        subject: &str,
        edit: impl Fn(&mut Draft) -> nyl_diagnostic::Outcome<()>,
    ) -> std::result::Result<Publication, JobFailure> {
        let context = self.context;
        let branches = &self.branches;
        let subject = Some(format!(
            "{subject} {}/{}",
            context.shared.environment, context.job.unit
        ));
        let description = Description {
            subject,
            trailers: trailers(context),
            ..Description::default()
        };
        let branch = branches.branch(&self.record.published)?;
        let published = branches.publish(&branch, false, || {
            // No edit of the unit reaches its teardown, so a refusal could not be overruled. The history keeps the file.
            let mut draft = Draft::on(
                branches.head(&branch)?,
                Permission {
                    force: true,
                    ..Permission::default()
                },
            );
            edit(&mut draft).map(|()| (draft, description.clone()))
        });
        let publication =
            published.map_err(|problems| failure(context, first(context, problems)))?;
        for warning in &publication.warnings {
            context.shared.console.notice(warning);
        }
        report(context, &publication);
        Ok(publication)
    }

    fn withdraw(&self) -> std::result::Result<JobSuccess, JobFailure> {
        // After an attempt that pushed and was not recorded, only the record still knows the workloads.
        let mut catalog = self
            .found
            .clone()
            .unwrap_or_else(|| self.record.catalog.clone());
        catalog
            .workloads
            .extend(self.record.catalog.workloads.iter().cloned());
        let prefix = &self.record.published.prefix;
        let owner = owner(self.context);
        let publication = self.publish("Withdraw the workloads of", |draft| {
            draft.withdraw(prefix, Some(&owner), |path| {
                catalog.workload_files.contains(path)
            })
        })?;
        let wait = &self.spec.teardown_wait;
        let workloads = some_of(&catalog.workloads);
        let reason = match (wait.strategy, wait.duration) {
            (WaitStrategy::Delay, Some(duration)) => {
                format!("Argo CD has {duration} to remove {workloads}")
            }
            (WaitStrategy::Observe, _) => format!("Argo CD is to remove {workloads}"),
            _ => format!("the removal of {workloads} needs --confirm-removed"),
        };
        let commit = publication.commit.map(|commit| commit.to_string());
        self.context.record("withdrawnIn", json!(commit));
        Ok(JobSuccess::Waiting(Wait {
            reason,
            driver: json!(Withdrawn {
                commit,
                at: Timestamp::now(),
                catalog
            }),
            ended: None,
        }))
    }

    /// Deletes a branch that was made for this instance, once it is empty. The teardown is done even if that fails.
    fn delete_own_branch(&self, branch: &Branch) {
        let shared = self.context.shared;
        if !shared.is_instance || !is_named_after(&branch.name, shared.environment.as_str()) {
            return;
        }
        match self.branches.delete_if_empty(branch) {
            Ok(true) => self
                .context
                .say(&format!("deleted {branch}, which was empty")),
            Ok(false) => {}
            Err(problem) => self
                .context
                .say(&format!("cannot delete {branch}: {}", problem.message)),
        }
    }

    fn remove(&self, catalog: &Catalog) -> std::result::Result<JobSuccess, JobFailure> {
        let prefix = &self.record.published.prefix;
        let owner = owner(self.context);
        let publication = self.publish("Remove the tree of", |draft| {
            draft.remove(prefix, Some(&owner))
        })?;
        self.delete_own_branch(&publication.branch);
        if !catalog.left_behind.is_empty() {
            self.context.say(&format!(
                "left in the cluster: {}",
                some_of(&catalog.left_behind)
            ));
        }
        let commit = json!(publication.commit.map(|commit| commit.to_string()));
        Ok(JobSuccess::Removed {
            facts: Map::from_iter([
                ("leftBehind".into(), json!(catalog.left_behind)),
                ("removedIn".into(), commit),
            ]),
        })
    }
}

/// Returns whether a name stands in a branch's as whole words.
fn is_named_after(branch: &str, name: &str) -> bool {
    branch.match_indices(name).any(|(at, _)| {
        !branch[..at].ends_with(char::is_alphanumeric)
            && !branch[at + name.len()..].starts_with(char::is_alphanumeric)
    })
}

impl PreparedJob for PreparedTeardown<'_, '_> {
    fn execute(self: Box<Self>) -> std::result::Result<JobSuccess, JobFailure> {
        let has_workloads = |catalog: &Catalog| !catalog.workloads.is_empty();
        match (&self.context.job.wait, &self.found) {
            // Its first execution never got as far as a push.
            (None, None) if self.context.job.receipt.is_none() => {
                Ok(JobSuccess::Removed { facts: Map::new() })
            }
            (None, found)
                if found
                    .iter()
                    .chain([&self.record.catalog])
                    .any(has_workloads) =>
            {
                self.withdraw()
            }
            (None, _) => self.remove(&self.record.catalog),
            (Some(wait), _) => self.remove(&recorded::<Withdrawn>(&wait.driver)?.catalog),
        }
    }
}
