//! Judges what each tree would do to its branch, before a commit is made of them.

use std::collections::HashMap;
use std::sync::Arc;

use nyl_compiler::check::{Acceptances, refusal};
use nyl_compiler::compare::Comparison;
use nyl_compiler::target::{Index, SourceState};
use nyl_compiler::{RenderedTree, side_by_side};
use nyl_diagnostic::{
    Diagnostic, Diagnostics, Outcome, Severity, codes, gather_targets, of_targets, suggestion,
};

use super::PublishRequest;
use crate::branch::{Draft, Head};
use crate::renderer::Renderer;

/// One branch's next commit while its targets are added.
pub(super) struct Judge<'j> {
    pub renderer: &'j Renderer,
    pub request: &'j PublishRequest,
    pub head: &'j Arc<Head>,
    pub source: &'j SourceState,
    pub acceptances: &'j mut Acceptances,
}

/// What there is to say about one tree.
struct Judgement {
    findings: Diagnostics,
    /// The hazards that are not accepted.
    hazards: Diagnostics,
}

/// Returns each diagnostic once. The refusal of a hazard has one entry that accepts it for all targets that have it.
fn joined(judgements: &[(&str, Judgement)]) -> Diagnostics {
    let mut holders: HashMap<&Diagnostic, Vec<&str>> = HashMap::new();
    for (name, judgement) in judgements {
        for hazard in &judgement.hazards {
            holders.entry(hazard).or_default().push(name);
        }
    }
    let refusals: HashMap<_, _> = holders
        .into_iter()
        .map(|(hazard, names)| (hazard, refusal(hazard.clone(), &names)))
        .collect();
    of_targets(judgements.iter().map(|(name, judgement)| {
        let refusals = judgement.hazards.iter().map(|hazard| &refusals[hazard]);
        (
            *name,
            judgement.findings.iter().chain(refusals).cloned().collect(),
        )
    }))
}

impl Judge<'_> {
    /// Adds the trees to the draft, with notes on what they remove and on the hazards that are accepted. It fails with
    /// every hazard that is not.
    pub fn put_trees(&mut self, draft: &mut Draft, trees: &[RenderedTree]) -> Outcome<()> {
        let owner = self.request.owner.as_ref();
        let Self {
            request,
            head,
            source,
            ..
        } = *self;
        let parts = side_by_side(self.renderer, trees, |renderer, rendered| {
            let mut part = Draft::on(head.clone(), request.permission);
            part.put_tree(rendered, source, owner)?;
            let mut acceptances = renderer.compiler.acceptances();
            let mut judge = Judge {
                renderer,
                request,
                head,
                source,
                acceptances: &mut acceptances,
            };
            let findings = judge.judge(&mut part, rendered)?;
            Ok((part, findings, acceptances))
        });
        let names = Vec::from_iter(trees.iter().map(|rendered| rendered.tree.target.clone()));
        let mut findings = Vec::new();
        for (name, (part, found, acceptances)) in names.iter().zip(gather_targets(&names, parts)?) {
            draft.append(part);
            self.acceptances.merge(&acceptances);
            findings.push((&**name, found));
        }
        let findings = joined(&findings);
        if findings.iter().any(Diagnostic::is_error) {
            return Err(findings.into_iter().filter(Diagnostic::is_error).collect());
        }
        draft.warnings.extend(findings);
        Ok(())
    }

    fn judge(&mut self, draft: &mut Draft, rendered: &RenderedTree) -> Outcome<Judgement> {
        let tree = &*rendered.tree;
        let owner = self.request.owner.as_ref();
        let mut published = self
            .renderer
            .published_tree(self.head, tree, self.source, owner)?;
        let is_removed = |prefix: &mut String| self.request.remove_prefixes.contains(prefix);
        for prefix in published.findings.stranded.extract_if(.., is_removed) {
            draft.remove(&prefix, owner)?;
        }

        let index = published.prefix.index.as_ref();
        let comparison = match index.filter(|index| !index.lists_files_of(tree)) {
            Some(_) => self
                .renderer
                .compare(|after| published.prefix.view(after), rendered)?,
            // A first tree removes nothing, and neither does the same one again, so no file needs to be read.
            None => Comparison::default(),
        };
        let mut findings = published.warnings;
        findings.extend(
            comparison
                .before
                .removal_notes(&comparison.after, &tree.target),
        );
        if index.is_some_and(Index::has_older_layout) {
            findings.extend(
                comparison
                    .takeover_notice(&tree.target)
                    .map(|notice| self.takeover(notice)),
            );
        }
        let mut hazards = Vec::new();
        for hazard in self.renderer.hazards(
            &comparison,
            tree,
            index,
            &published.findings,
            self.acceptances,
        )? {
            match hazard.accepted {
                None => hazards.push(hazard.problem),
                Some(reason) => findings.push(
                    Diagnostic::info(hazard.problem.code, hazard.problem.message)
                        .fix(format!("nothing to do, since it is accepted: {reason}")),
                ),
            }
        }
        Ok(Judgement { findings, hazards })
    }

    fn takeover(&self, mut notice: Diagnostic) -> Diagnostic {
        if self.request.permission.accept_changes {
            return notice.fix("nothing to do: --accept-changes was given");
        }
        notice.severity = Severity::Error;
        notice.fix("review them with `nyl diff-tree`, then publish with --accept-changes")
    }
}

impl Renderer {
    /// Refuses a prefix to remove that holds no old tree of any of these targets, so that a slip removes nothing else.
    pub(super) fn require_stranded(
        &self,
        names: &[String],
        request: &PublishRequest,
    ) -> Outcome<()> {
        let branches = &self.world.branches;
        let mut stranded = Vec::new();
        for name in names.iter().filter(|_| !request.remove_prefixes.is_empty()) {
            let published = &self.compiler.target(name)?.published;
            let head = branches.head(&branches.branch(published)?)?;
            stranded.extend(head.other_prefixes(name, published, request.owner.as_ref())?);
        }
        let Some(wrong) = request
            .remove_prefixes
            .iter()
            .find(|prefix| !stranded.contains(prefix))
        else {
            return Ok(());
        };
        let message = format!(
            "the prefix `{wrong}` holds no old tree of {}",
            names.join(" or ")
        );
        let fix = if stranded.is_empty() {
            "leave out --remove-prefix".into()
        } else {
            suggestion(wrong, stranded.iter().map(String::as_str))
        };
        Err(Diagnostic::error(codes::USAGE, message).fix(fix).into())
    }
}
