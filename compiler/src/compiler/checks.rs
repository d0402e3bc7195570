//! The front door to the check stage.

use std::collections::HashMap;

use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes};

use super::Compiler;
use crate::check::hazards::{self, Circumstances, Hazard, PreviousTree};
use crate::check::schemas::capture::{self, Capture};
use crate::check::schemas::{CheckRequest, QuoteMask, RefusedUpdates, Report};
use crate::check::{Acceptances, RenderedPolicies, stage, updates};
use crate::compare::Comparison;
use crate::db::place::Place;
use crate::db::{self, PlaceKey};
use crate::project::control::Cluster;
use crate::project::settings::{self, Settings};
use crate::release::Object;
use crate::target::{RenderedFile, RenderedTree, Tree};

impl Compiler {
    /// Holds the objects of these trees to their schemas and policies, or returns `None` if validation is off. A finding is no error
    /// here, because each command has its own answer to one.
    pub fn check_trees(
        &self,
        trees: &[RenderedTree],
        request: CheckRequest,
        mask: QuoteMask<'_>,
    ) -> Outcome<Option<Report>> {
        let mut acceptances = self.acceptances();
        let Some(mut report) =
            stage::check_trees(self.db(), trees, request, mask, &mut acceptances)?
        else {
            return Ok(None);
        };
        let targets = self.target_names();
        if trees.len() == targets.len() {
            let unused = acceptances.unused_for_findings(&targets);
            report.unused_acceptances = acceptances.filter(unused, None);
        }
        Ok(Some(self.redacted_report(report)))
    }

    /// Does what [`Self::check_trees`] does, for these objects of a single file.
    pub fn check_file(
        &self,
        file: &RenderedFile,
        objects: &[&Object],
        target: Option<&str>,
        request: CheckRequest,
        mask: QuoteMask<'_>,
    ) -> Outcome<Option<Report>> {
        let report = stage::check_file(
            self.db(),
            file,
            objects,
            target,
            request,
            mask,
            &mut self.acceptances(),
        )?;
        Ok(report.map(|report| self.redacted_report(report)))
    }

    /// Returns the hazards of publishing `tree`, the second tree of `comparison`, each with its acceptance if it has one.
    pub fn hazards(
        &self,
        comparison: &Comparison<'_>,
        tree: &Tree,
        previous: &PreviousTree<'_>,
        acceptances: &mut Acceptances,
    ) -> Outcome<Vec<Hazard>> {
        let whereabouts = match previous.index {
            Some(index) => {
                hazards::whereabouts_of_removed(self.db(), comparison, index, previous.was_there)?
            }
            None => HashMap::new(),
        };
        let circumstances = Circumstances {
            target: &tree.target,
            protected_kinds: &self.settings()?.publication.protect,
            whereabouts,
            branch: previous.branch,
            generated: &tree.generated,
        };
        let found = self.redacted(hazards::find(comparison, &circumstances));
        Ok(found
            .into_iter()
            .map(|problem| acceptances.judge(problem, &tree.target))
            .collect())
    }

    /// Returns the changes of a target's `comparison` that the API server would refuse to apply.
    pub fn refused_updates(
        &self,
        comparison: &Comparison<'_>,
        target: &str,
        policies: &RenderedPolicies<'_>,
        mask: QuoteMask<'_>,
    ) -> Outcome<RefusedUpdates> {
        let mut refused = updates::refused_updates(self.db(), target, comparison, policies, mask)?;
        refused.warnings = self.redacted(self.acceptances().filter(refused.warnings, Some(target)));
        Ok(refused)
    }

    /// Returns what `nyl.toml` and the command line accept, with nothing matched yet.
    pub fn acceptances(&self) -> Acceptances {
        let from_settings = self.settings().map_or(&[][..], |settings| &settings.accept);
        Acceptances::new(from_settings, &db::options(self.db()).accept)
    }

    /// Reports the acceptances that no hazard of the `compared` targets has needed.
    pub fn unused_acceptances(&self, acceptances: &Acceptances, compared: &[&str]) -> Diagnostics {
        let unused = acceptances.unused_for_hazards(compared, &self.target_names());
        self.acceptances().filter(unused, None)
    }

    pub(super) fn target_names(&self) -> Vec<&str> {
        let targets = self.targets().unwrap_or_default();
        targets.iter().map(|target| &*target.control.name).collect()
    }

    fn settings(&self) -> Outcome<&Settings> {
        let key = PlaceKey::new(self.db(), Place::default());
        settings::read_all_settings(self.db(), key)
            .as_ref()
            .map_err(Clone::clone)
    }

    /// Returns the `spec` of a Cluster. The project's targets need not be sound for that.
    pub fn cluster(&self, name: &str) -> Outcome<Cluster> {
        capture::cluster(self.db(), name)
    }

    /// Returns where a capture of this Cluster is to be written.
    pub fn capture(&self, name: &str) -> Outcome<Capture> {
        capture::capture(self.db(), name)
    }

    fn redacted_text(&self, text: &str) -> String {
        let wrapped = Diagnostic::error(codes::SCHEMA_RULE, text);
        self.redacted(wrapped.into())
            .into_iter()
            .map(|it| it.message)
            .collect()
    }

    fn redacted_report(&self, mut report: Report) -> Report {
        report.warnings = self.redacted(report.warnings);
        for item in &mut report.items {
            item.findings = self.redacted(std::mem::take(&mut item.findings));
            item.warnings = self.redacted(std::mem::take(&mut item.warnings));
            for reason in &mut item.undecided {
                *reason = self.redacted_text(reason);
            }
        }
        let undecided = std::mem::take(&mut report.counts.undecided);
        for (reason, count) in undecided {
            *report
                .counts
                .undecided
                .entry(self.redacted_text(&reason))
                .or_default() += count;
        }
        report
    }
}
