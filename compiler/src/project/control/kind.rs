//! Which documents are Nyl's own.

use nyl_diagnostic::{Diagnostic, Span, codes, nearest, suggestion};

use super::Kind;

pub const GITOPS: &str = "gitops.nyl/v1";
pub const KUBERNETES_GITOPS: &str = "k8s.gitops.nyl/v1";
pub const KUBERNETES: &str = "k8s.nyl/v1";
/// What Nyl called [`KUBERNETES`] before 0.5.9.
const FORMER: &str = "nyl.niklasrosenstein.github.com/v1";
pub const COMPONENTS: &str = "components.k8s.nyl/v1";
pub const UNITS: &str = "units.gitops.nyl/v1";

/// What a document is to nyl.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Control(Kind),
    /// An Environment, an EnvironmentTemplate or a unit.
    Orchestration,
    Release,
    HelmChart,
    RemoteManifest,
    Kustomization,
    Component,
    /// A document in one of Nyl's API groups or a slip away from it, but of none of its kinds.
    Misspelt,
    /// Any other document, which is an object for a cluster.
    Foreign,
}

/// The apiVersion, kind and role of each of Nyl's own documents.
const KINDS: [(&str, &str, Role); 14] = [
    (GITOPS, "GitRepository", Role::Control(Kind::GitRepository)),
    (KUBERNETES_GITOPS, "Cluster", Role::Control(Kind::Cluster)),
    (
        KUBERNETES_GITOPS,
        "ArgoCDInstance",
        Role::Control(Kind::ArgoCDInstance),
    ),
    (
        KUBERNETES_GITOPS,
        "DeploymentTarget",
        Role::Control(Kind::DeploymentTarget),
    ),
    (
        KUBERNETES_GITOPS,
        "ApplicationGroup",
        Role::Control(Kind::ApplicationGroup),
    ),
    (
        KUBERNETES_GITOPS,
        "AppProjectDefinition",
        Role::Control(Kind::AppProjectDefinition),
    ),
    (KUBERNETES_GITOPS, "Release", Role::Release),
    (KUBERNETES, "Cluster", Role::Control(Kind::Cluster)),
    (KUBERNETES, "Release", Role::Release),
    (KUBERNETES, "HelmChart", Role::HelmChart),
    (KUBERNETES, "RemoteManifest", Role::RemoteManifest),
    (KUBERNETES, "Kustomization", Role::Kustomization),
    (GITOPS, "Environment", Role::Orchestration),
    (GITOPS, "EnvironmentTemplate", Role::Orchestration),
];

impl Role {
    /// Returns whether such a document is looked for before templating.
    pub fn is_declaration(self) -> bool {
        matches!(
            self,
            Self::Control(_) | Self::Orchestration | Self::Release | Self::Misspelt
        )
    }

    pub fn of(api_version: &str, kind: &str) -> Self {
        let is_a_slip =
            |known: &str| api_version.is_empty() || strsim::osa_distance(api_version, known) <= 3;
        match KINDS
            .iter()
            .find(|known| (known.0, known.1) == (api_version, kind))
        {
            Some((.., role)) => *role,
            None if api_version == COMPONENTS => Self::Component,
            None if api_version == UNITS => Self::Orchestration,
            None if api_version
                .split('/')
                .next()
                .is_some_and(|group| group.ends_with(".nyl")) =>
            {
                Self::Misspelt
            }
            // Overlooking one of these two would quietly take applications out of the tree.
            None if ["Release", "ApplicationGroup"].contains(&kind)
                && is_a_slip(KUBERNETES_GITOPS) =>
            {
                Self::Misspelt
            }
            // These would drop out of the commands that select by labels.
            None if ["Environment", "EnvironmentTemplate"].contains(&kind)
                && strsim::osa_distance(api_version, GITOPS) <= 2 =>
            {
                Self::Misspelt
            }
            // These would be written to the tree in place of what they yield.
            None if ["HelmChart", "RemoteManifest", "Kustomization"].contains(&kind)
                && (api_version == FORMER
                    || strsim::osa_distance(api_version, KUBERNETES) <= 2) =>
            {
                Self::Misspelt
            }
            None => Self::Foreign,
        }
    }
}

/// Returns the error for a [`Role::Misspelt`] document. `span` gives the position of one of its fields.
pub(crate) fn misspelt(api_version: &str, kind: &str, span: impl Fn(&str) -> Span) -> Diagnostic {
    let problem = |message| Diagnostic::error(codes::KIND_UNKNOWN, message);
    if let Some((known, ..)) = KINDS.iter().find(|known| known.1 == kind) {
        let found = if api_version.is_empty() {
            "none".into()
        } else {
            format!("`{api_version}`")
        };
        return problem(format!(
            "a {kind} has the apiVersion `{known}`, and this one has {found}"
        ))
        .at(span("apiVersion"))
        .fix(format!("write `apiVersion: {known}`"));
    }
    if let Some(known) = nearest(api_version, [COMPONENTS, UNITS])
        .filter(|_| KINDS.iter().all(|known| known.0 != api_version))
    {
        return problem(format!("unknown apiVersion `{api_version}`"))
            .at(span("apiVersion"))
            .fix(format!("did you mean `{known}`?"));
    }
    let mut kinds: Vec<_> = KINDS.iter().map(|known| known.1).collect();
    kinds.sort_unstable();
    kinds.dedup();
    let message = if kind.is_empty() {
        "the document has no `kind`".into()
    } else {
        format!("unknown kind `{kind}`")
    };
    problem(message)
        .at(span("kind"))
        .fix(suggestion(kind, kinds))
}
