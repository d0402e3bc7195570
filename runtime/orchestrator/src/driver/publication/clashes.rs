//! Applications that two environments would both put into one Argo CD. The compiler cannot see that, since it knows only
//! the inline target that it renders.

use std::collections::BTreeSet;

use nyl_compiler::target::CATALOG;
use nyl_diagnostic::{Diagnostic, Severity, codes};
use nyl_gitops::publication::Publication;
use nyl_host::git::Result;

use super::catalog::Application;
use super::{PreparedPublication, TeardownRecord};
use crate::changes::some_of;
use crate::driver::recorded;

impl TeardownRecord {
    fn applications(&self) -> BTreeSet<&Application> {
        let catalog = &self.catalog;
        catalog.workloads.iter().chain(&catalog.own).collect()
    }
}

impl PreparedPublication<'_, '_> {
    /// Refuses to publish an Application that another environment has. Argo CD would point it at this tree, and this
    /// unit's teardown would prune it.
    pub(super) fn require_own_applications(
        &self,
        ours: &TeardownRecord,
        dry_run: &Publication,
    ) -> Result<()> {
        let shared = self.context.shared;
        let is_inline = self.context.job.deployment.spec["target"]["inline"].is_object();
        let mut written = dry_run.changed.iter().flat_map(|(_, one)| &one.written);
        if !is_inline || !written.any(|path| path.contains(CATALOG)) {
            return Ok(());
        }
        let applications = ours.applications();
        for other in shared.neighbours.sample(shared.console) {
            let deployment = other.record.deployment();
            let theirs =
                deployment.and_then(|it| recorded::<TeardownRecord>(&it.traits.driver).ok());
            let Some(theirs) = theirs.filter(|theirs| theirs.argo_cluster == ours.argo_cluster)
            else {
                continue;
            };
            let common = &applications & &theirs.applications();
            if common.is_empty() {
                continue;
            }
            let message = format!(
                "the unit {} of {} also makes the Application {}",
                other.unit,
                other.environment,
                some_of(common.iter().map(ToString::to_string))
            );
            let cluster = ours.argo_cluster.as_deref().unwrap_or_default();
            let fix = format!(
                "put `target.metadata.name` into `applicationNameTemplate`; if each environment has an Argo CD of its \
                 own, accept this code with `subject = \"{cluster}\"`"
            );
            let clash = Diagnostic::warning(codes::CATALOG_NAME, message)
                .about(cluster)
                .fix(fix);
            let mut acceptances = self.renderer.compiler.acceptances();
            if let Some(mut clash) = acceptances.filter(vec![clash], Some(&self.name)).pop() {
                clash.severity = Severity::Error;
                return Err(clash);
            }
        }
        Ok(())
    }
}
