//! `NYL-HAZARD-OLDER` and `NYL-HAZARD-STRANDED`: what only the repositories can tell.

use nyl_diagnostic::{Diagnostic, Diagnostics, codes};

/// What the runtime has found out about a publication branch and the history of the source.
#[derive(Clone, Debug, Default)]
pub struct BranchFindings {
    pub rollback: Option<Rollback>,
    /// The other prefixes under which the branch has a tree of this target, and would still have one afterwards.
    pub stranded: Vec<String>,
    /// Before a target's first publication, the trees that it may have had under another name.
    pub abandoned: Vec<AbandonedTree>,
}

/// A published tree whose target the project no longer has.
#[derive(Clone, Debug)]
pub struct AbandonedTree {
    pub prefix: String,
    pub target: String,
}

/// The source commit is, or may be, an ancestor of the one that the published tree came from.
#[derive(Clone, Debug)]
pub struct Rollback {
    pub ours: String,
    pub published: String,
    /// Why the history could not be fetched, if it is not known for certain.
    pub doubt: Option<Diagnostic>,
}

pub(super) fn find(target: &str, findings: &BranchFindings) -> Diagnostics {
    let mut hazards = Vec::new();
    hazards.extend(
        findings
            .rollback
            .as_ref()
            .map(|rollback| older(target, rollback)),
    );
    for prefix in &findings.stranded {
        let prefix = shown(prefix);
        let message =
            format!("the branch has another tree of `{target}` under the prefix `{prefix}`");
        hazards.push(
            Diagnostic::error(codes::HAZARD_STRANDED, message)
                .about(prefix)
                .note("Argo CD goes on deploying that tree until its catalog Application is pointed at the new one")
                .fix(format!(
                    "restore `publication.pathPrefix`, or remove the old tree with `nyl publish-tree --remove-prefix {prefix}`"
                )),
        );
    }
    hazards.extend(findings.abandoned.iter().map(|tree| renamed(target, tree)));
    hazards
}

/// The branch's root has no name of its own.
fn shown(prefix: &str) -> &str {
    if prefix.is_empty() { "." } else { prefix }
}

fn renamed(target: &str, tree: &AbandonedTree) -> Diagnostic {
    let prefix = shown(&tree.prefix);
    let earlier = &tree.target;
    let message = format!(
        "`{target}` would start a second tree for its Cluster, beside that of `{earlier}`, which is no longer a target"
    );
    Diagnostic::error(codes::HAZARD_STRANDED, message)
        .about(prefix)
        .note("Argo CD goes on deploying the old tree, and the new one does not keep its generated values")
        .fix(format!(
            "if you renamed the target, set `spec.movedFrom: {earlier}` and `spec.publication.pathPrefix: {prefix}`"
        ))
}

fn older(target: &str, rollback: &Rollback) -> Diagnostic {
    let Rollback {
        ours,
        published,
        doubt,
    } = rollback;
    let verb = if doubt.is_some() { "may be" } else { "is" };
    let message =
        format!("`{target}` was published from {published}, which {verb} newer than {ours}");
    let hazard = Diagnostic::error(codes::HAZARD_OLDER, message).about(&**ours);
    match doubt {
        None => hazard,
        Some(failure) => failure
            .notes
            .iter()
            .fold(hazard.note(&failure.message), Diagnostic::note)
            .fix("let this job read the source's `origin`, or clone the source with its whole history"),
    }
}
