//! The `spec` of each control resource but ApplicationGroup.

use std::collections::BTreeMap;

use nyl_yaml::{Map, Value};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Binding, GitRepository, Kind, Selector, Spec, SyncPolicy};
use crate::project::document::{NamespaceName, RelativePath, text_at};
use crate::project::values::ValuesSource;

pub type Labels = BTreeMap<String, String>;

/// The name of another control resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reference {
    pub name: String,
}

impl Spec for GitRepository {
    const KIND: Kind = Kind::GitRepository;
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Cluster {
    /// It is required, unless `nyl.toml` has `defaults.destination`.
    #[schemars(with = "Option<Destination>")]
    pub destination: Destination,
    #[serde(default)]
    pub kubernetes: Kubernetes,
    /// Files of values, each over those before it and all below `values`.
    #[serde(default)]
    pub values_from: Vec<ValuesSource>,
    /// What templates see as `values`, below the target's.
    #[serde(default)]
    pub values: Map,
    pub live: Option<Live>,
    pub api_contract_from: Option<ApiContractFrom>,
}

impl Spec for Cluster {
    const KIND: Kind = Kind::Cluster;

    fn check(&self) -> Result<(), (&'static str, &'static str)> {
        let one = self.destination.server.is_some() != self.destination.name.is_some();
        one.then_some(()).ok_or((
            "spec.destination",
            "`destination` needs exactly one of `server` and `name`",
        ))
    }

    fn references(&self) -> Vec<(&'static str, Kind, &str)> {
        let from = self.api_contract_from.iter();
        from.map(|from| {
            (
                "spec.apiContractFrom.clusterRef.name",
                Kind::Cluster,
                &*from.cluster_ref.name,
            )
        })
        .collect()
    }
}

/// How Argo CD knows the cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Destination {
    pub server: Option<String>,
    pub name: Option<String>,
}

impl Destination {
    /// Returns a namespace of this cluster as an Application or AppProject names it.
    pub fn with_namespace(&self, namespace: &str) -> Value {
        match &self.server {
            Some(server) => serde_json::json!({"server": server, "namespace": namespace}),
            None => serde_json::json!({"name": self.name, "namespace": namespace}),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Kubernetes {
    pub kube_version: Option<String>,
    pub api_versions: Vec<String>,
    /// Custom kinds that have no namespace, as `Kind.group`, `group/Kind` or `Kind`.
    pub cluster_scoped_kinds: Vec<String>,
}

/// How to reach the cluster from this machine. Templates never see it.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Live {
    /// A kubeconfig context.
    pub context: String,
}

/// Takes another Cluster's API as this one's.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ApiContractFrom {
    pub cluster_ref: Reference,
    pub mode: ContractMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ContractMode {
    /// Only its captured schemas.
    Schemas,
    /// Its `kubernetes` section too.
    All,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ArgoCDInstance {
    /// The Cluster that Argo CD runs on.
    pub cluster_ref: Reference,
    /// By default `argocd`.
    namespace: Option<NamespaceName>,
    #[serde(default)]
    pub catalog_application_defaults: CatalogApplication,
}

impl ArgoCDInstance {
    pub const DEFAULT_NAMESPACE: &str = "argocd";

    pub fn namespace(&self) -> &str {
        self.namespace.as_deref().unwrap_or(Self::DEFAULT_NAMESPACE)
    }
}

impl Spec for ArgoCDInstance {
    const KIND: Kind = Kind::ArgoCDInstance;

    fn check(&self) -> Result<(), (&'static str, &'static str)> {
        let defaults = &self.catalog_application_defaults;
        let shared = defaults.name.is_none() && defaults.enabled.is_none();
        shared.then_some(()).ok_or((
            "spec.catalogApplicationDefaults",
            "`name` and `enabled` belong on each target",
        ))
    }

    fn references(&self) -> Vec<(&'static str, Kind, &str)> {
        vec![(
            "spec.clusterRef.name",
            Kind::Cluster,
            &self.cluster_ref.name,
        )]
    }
}

/// The Application that syncs a target's other Applications and its AppProjects.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct CatalogApplication {
    pub enabled: Option<bool>,
    /// By default `<target>-catalog`.
    pub name: Option<String>,
    /// By default `default`.
    pub project: Option<String>,
    pub application_deletion_policy: Option<ApplicationDeletion>,
    pub self_prune_policy: Option<Removal>,
    pub labels: Labels,
    pub annotations: Labels,
    pub sync_policy: Option<SyncPolicy>,
}

/// What deleting an Application does to its objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ApplicationDeletion {
    #[default]
    Foreground,
    Background,
    Orphan,
}

/// Whether Argo CD may remove an object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum Removal {
    Automatic,
    #[default]
    Confirm,
    Retain,
}

impl Removal {
    /// Returns the sync option that says so for `Prune` or `Delete`, if one is needed.
    pub fn option(self, action: &str) -> Option<String> {
        match self {
            Self::Automatic => None,
            Self::Confirm => Some(format!("{action}=confirm")),
            Self::Retain => Some(format!("{action}=false")),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct DeploymentTarget {
    /// By default the Cluster with the target's name.
    pub cluster_ref: Option<Reference>,
    argocd_ref: Option<Reference>,
    /// Another spelling of `argocdRef`.
    reconciler: Option<Reconciler>,
    #[serde(default)]
    pub application_group_selector: Selector,
    /// Files of values, each over the Cluster's and those before it, and all below `values`.
    #[serde(default)]
    pub values_from: Vec<ValuesSource>,
    /// What templates see as `values`, over the Cluster's.
    #[serde(default)]
    pub values: Map,
    #[serde(default)]
    pub catalog_application: CatalogApplication,
    /// By `<group>/<release>`, and then by input.
    #[serde(default)]
    pub release_inputs: BTreeMap<String, BTreeMap<String, Binding>>,
    /// It needs a repository and a `revision`, here or from `defaults.publication` in `nyl.toml`.
    #[schemars(with = "Option<Publication>")]
    pub publication: Publication,
    /// The target's earlier name. The tree of that name on the same branch counts as this target's.
    pub moved_from: Option<String>,
}

impl DeploymentTarget {
    /// Returns the name of the target's ArgoCDInstance, in whichever spelling it is given.
    pub fn instance(&self) -> Option<&str> {
        let later = self
            .reconciler
            .as_ref()
            .map(|reconciler| &reconciler.argocd.instance_ref);
        self.argocd_ref
            .as_ref()
            .or(later)
            .map(|reference| &*reference.name)
    }
}

impl Spec for DeploymentTarget {
    const KIND: Kind = Kind::DeploymentTarget;

    fn check(&self) -> Result<(), (&'static str, &'static str)> {
        if self.argocd_ref.is_some() && self.reconciler.is_some() {
            return Err((
                "spec.reconciler",
                "`argocdRef` and `reconciler` are one setting; keep one",
            ));
        }
        if self.publication.revision.trim().is_empty() {
            return Err(("spec.publication.revision", "`revision` must name a branch"));
        }
        let one =
            self.publication.repository.is_some() != self.publication.repository_ref.is_some();
        one.then_some(()).ok_or((
            "spec.publication",
            "`publication` needs exactly one of `repository` and `repositoryRef`",
        ))
    }

    fn references(&self) -> Vec<(&'static str, Kind, &str)> {
        let repository = self
            .publication
            .repository_ref
            .as_ref()
            .map(|reference| &*reference.name);
        let references = [
            self.cluster_ref
                .as_ref()
                .map(|cluster| ("spec.clusterRef.name", Kind::Cluster, &*cluster.name)),
            self.instance()
                .map(|name| ("spec.argocdRef.name", Kind::ArgoCDInstance, name)),
            repository.map(|name| {
                (
                    "spec.publication.repositoryRef.name",
                    Kind::GitRepository,
                    name,
                )
            }),
        ];
        references.into_iter().flatten().collect()
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Reconciler {
    argocd: ReconcilerInstance,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ReconcilerInstance {
    instance_ref: Reference,
}

/// Where a target's tree is published.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Publication {
    pub repository: Option<GitRepository>,
    pub repository_ref: Option<Reference>,
    /// The branch.
    #[schemars(with = "Option<String>")]
    pub revision: String,
    /// The folder on that branch. By default the target's name; empty for the root.
    pub path_prefix: Option<RelativePath>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct AppProjectDefinition {
    pub management: Management,
    /// An Argo CD AppProject.
    pub manifest: Value,
    /// Repositories to add to its `sourceRepos`.
    #[serde(default)]
    pub source_repository_refs: Vec<Reference>,
}

impl Spec for AppProjectDefinition {
    const KIND: Kind = Kind::AppProjectDefinition;

    fn check(&self) -> Result<(), (&'static str, &'static str)> {
        let is_project = text_at(&self.manifest, &["kind"]) == "AppProject"
            && text_at(&self.manifest, &["apiVersion"]).starts_with("argoproj.io/");
        let named = !text_at(&self.manifest, &["metadata", "name"]).is_empty();
        (is_project && named).then_some(()).ok_or((
            "spec.manifest",
            "`manifest` must be an Argo CD AppProject with a name",
        ))
    }

    fn references(&self) -> Vec<(&'static str, Kind, &str)> {
        let references = self.source_repository_refs.iter();
        references
            .map(|reference| {
                (
                    "spec.sourceRepositoryRefs",
                    Kind::GitRepository,
                    &*reference.name,
                )
            })
            .collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum Management {
    /// The AppProject is written to the catalog.
    Rendered,
    /// It exists already, and only its name is used.
    External,
}
