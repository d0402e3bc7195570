//! Gives each imported Release a target: one of the project's, or a new one with its Cluster.

use std::collections::BTreeMap;

use nyl_compiler::project::control::{ArgoCDInstance, Destination, Kind, Labels, Target};
use nyl_compiler::project::document::text_at;
use nyl_diagnostic::{Diagnostic, Diagnostics, Span};
use nyl_yaml::{Map, Value};
use serde_json::json;

use super::names::{slug, unique};
use super::release::Home;
use super::{Importer, changed};
use crate::scaffold::{IN_CLUSTER, NewResource, OWN_REPOSITORY, origin_url};

/// The name that Argo CD has for the cluster that it runs in.
const IN_CLUSTER_NAME: &str = "in-cluster";

/// A target that the import declares.
pub(super) struct NewTarget {
    cluster: String,
    has_catalog: bool,
    pub(super) values: Map,
}

/// The targets of the project, and those that the import adds.
pub(super) struct Targets<'i> {
    importer: &'i Importer,
    existing: &'i [Target],
    homes: Vec<(Home, String)>,
    pub(super) new: BTreeMap<String, NewTarget>,
    clusters: BTreeMap<String, NewResource>,
    /// The namespace of the Argo CD that is imported from.
    pub(super) argo_namespace: String,
    /// The ArgoCDInstance of the new targets, and its Cluster if it is new too.
    instance: Option<(String, Option<String>)>,
}

fn own_cluster() -> Destination {
    Destination {
        server: Some(IN_CLUSTER.into()),
        name: None,
    }
}

fn is_own_cluster(destination: &Destination) -> bool {
    destination.name.as_deref() == Some(IN_CLUSTER_NAME)
        || destination
            .server
            .as_deref()
            .map(|it| it.trim_end_matches('/'))
            == Some(IN_CLUSTER)
}

impl<'i> Targets<'i> {
    pub(super) fn new(importer: &'i Importer, argo_namespace: Option<&str>) -> Self {
        let existing = importer.current.compiler.targets().unwrap_or_default();
        let known = existing.first().map(|target| &*target.argo.namespace);
        let namespace = argo_namespace
            .or(known)
            .unwrap_or(ArgoCDInstance::DEFAULT_NAMESPACE);
        let inventory = importer.current.compiler.inventory();
        let instances: Vec<_> = inventory.all(Kind::ArgoCDInstance).collect();
        let fitting = instances
            .iter()
            .find(|instance| instance.outline["spec"]["namespace"] == namespace);
        let instance = fitting.or(instances.first());
        Self {
            importer,
            existing,
            homes: Vec::new(),
            new: BTreeMap::new(),
            clusters: BTreeMap::new(),
            argo_namespace: namespace.into(),
            instance: instance.map(|instance| (instance.name().into(), None)),
        }
    }

    pub(super) fn existing(&self, name: &str) -> Option<&'i Target> {
        self.existing.iter().find(|it| *it.control.name == *name)
    }

    pub(super) fn count(&self) -> usize {
        self.existing.len() + self.new.len()
    }

    pub(super) fn has_instance(&self) -> bool {
        self.instance.is_some()
    }

    /// Returns the project's target for a home, if it has one.
    pub(super) fn find(&self, home: &Home) -> Option<&'i Target> {
        match home {
            Home::Target { name, .. } => self.existing(name),
            Home::Destination(destination) => self
                .existing
                .iter()
                .find(|target| target.cluster.spec.destination == *destination),
        }
    }

    /// Returns the name of the target for a home, which is added if there is none.
    pub(super) fn resolve(
        &mut self,
        home: &Home,
        at: &Span,
        remarks: &mut Diagnostics,
    ) -> Result<String, Diagnostic> {
        if let Some(target) = self.find(home) {
            return Ok(target.control.name.to_string());
        }
        if let Some((_, name)) = self.homes.iter().find(|(known, _)| known == home) {
            return Ok(name.clone());
        }
        let mut has_catalog = true;
        let (name, cluster) = match home {
            Home::Target { name, context } => {
                (name.clone(), self.named_cluster(name, context.as_deref())?)
            }
            Home::Destination(destination) => {
                let cluster = self.cluster_at(destination)?;
                let is_implied = is_own_cluster(destination)
                    && self.argo_namespace == ArgoCDInstance::DEFAULT_NAMESPACE;
                has_catalog = is_implied || self.provide_instance()?;
                let is_taken =
                    |name: &str| self.existing(name).is_some() || self.new.contains_key(name);
                (unique(&cluster, is_taken), cluster)
            }
        };
        if !has_catalog {
            let message = format!(
                "the new target `{name}` has no catalog Application, because the project does not say where Argo CD runs"
            );
            let fix = "declare an ArgoCDInstance, name it in each target's `argocdRef`, and enable the catalog";
            remarks.push(changed(message, at.clone()).fix(fix));
        }
        let target = NewTarget {
            cluster,
            has_catalog,
            values: Map::new(),
        };
        self.new.insert(name.clone(), target);
        self.homes.push((home.clone(), name.clone()));
        Ok(name)
    }

    /// Returns the name of the project's first target, or else of a new one for the cluster that Argo CD runs in.
    pub(super) fn any(
        &mut self,
        at: &Span,
        remarks: &mut Diagnostics,
    ) -> Result<String, Diagnostic> {
        match self.existing.first() {
            Some(target) => Ok(target.control.name.to_string()),
            None => self.resolve(&Home::Destination(own_cluster()), at, remarks),
        }
    }

    fn has_cluster(&self, name: &str) -> bool {
        let inventory = self.importer.current.compiler.inventory();
        self.clusters.contains_key(name) || inventory.get(Kind::Cluster, name).is_ok()
    }

    fn named_cluster(&mut self, name: &str, context: Option<&str>) -> Result<String, Diagnostic> {
        if !self.has_cluster(name) {
            // An Argo CD that the project declares elsewhere has to know this cluster by some name.
            let destination = match self.instance {
                Some(_) => Destination {
                    server: None,
                    name: Some(name.into()),
                },
                None => own_cluster(),
            };
            let cluster = NewResource::cluster(name, &destination, context)?;
            self.clusters.insert(name.into(), cluster);
        }
        Ok(name.into())
    }

    /// Returns the Cluster that Argo CD knows by this destination, which is added if there is none.
    fn cluster_at(&mut self, destination: &Destination) -> Result<String, Diagnostic> {
        let is_it = |spec: &Value| {
            spec["destination"]["server"].as_str() == destination.server.as_deref()
                && spec["destination"]["name"].as_str() == destination.name.as_deref()
        };
        let inventory = self.importer.current.compiler.inventory();
        let declared = inventory
            .all(Kind::Cluster)
            .map(|cluster| (cluster.name(), &cluster.outline["spec"]));
        let new = self.clusters.iter().map(|(name, new)| (&**name, &new.spec));
        if let Some((name, _)) = declared.chain(new).find(|(_, spec)| is_it(spec)) {
            return Ok(name.into());
        }
        let wanted = match (&destination.name, &destination.server) {
            (Some(name), _) => name,
            (_, Some(server)) if !is_own_cluster(destination) => {
                server.split_once("://").map_or(&**server, |(_, host)| host)
            }
            _ => IN_CLUSTER_NAME,
        };
        let name = unique(&slug(wanted, "cluster"), |name| self.has_cluster(name));
        let cluster = NewResource::cluster(&name, destination, None)?;
        self.clusters.insert(name.clone(), cluster);
        Ok(name)
    }

    /// Returns whether the new targets can name an ArgoCDInstance. A first one would make the project's targets invalid.
    fn provide_instance(&mut self) -> Result<bool, Diagnostic> {
        if self.instance.is_none() && self.existing.is_empty() {
            let cluster = self.cluster_at(&own_cluster())?;
            self.instance = Some(("argocd".into(), Some(cluster)));
        }
        Ok(self.instance.is_some())
    }

    /// Returns the namespace that a target's AppProjects are written for.
    pub(super) fn namespace_of(&self, name: &str) -> &str {
        match self.existing(name) {
            Some(target) => &target.argo.namespace,
            None if self.has_instance() => &self.argo_namespace,
            None => ArgoCDInstance::DEFAULT_NAMESPACE,
        }
    }

    /// Returns the labels that a group needs for a target to select it.
    pub(super) fn selector(&self, name: &str) -> Labels {
        let inventory = self.importer.current.compiler.inventory();
        match self.existing(name) {
            Some(target) => target.control.spec.application_group_selector.sample(),
            // Without a selector it would deploy the project's other groups too.
            None if inventory.all(Kind::ApplicationGroup).next().is_some() => {
                Labels::from([(format!("target.{name}"), "true".into())])
            }
            None => Labels::new(),
        }
    }

    /// Adds API versions to a target's Cluster, if that is new.
    pub(super) fn serve(&mut self, target: &str, apis: &[&String]) {
        let Some(target) = self.new.get(target) else {
            return;
        };
        let Some(cluster) = self.clusters.get_mut(&target.cluster) else {
            return;
        };
        if let Value::Array(served) = &mut cluster.spec["kubernetes"]["apiVersions"] {
            served.extend(apis.iter().map(|api| json!(api)));
            served.sort_by_key(Value::to_string);
            served.dedup();
        }
    }

    /// Returns the URL from which Argo CD reads a target's tree.
    pub(super) fn repository_url(&self, name: &str) -> String {
        match self.existing(name).or(self.existing.first()) {
            Some(target) => target.published.repository.repo_url.to_string(),
            None => origin_url(&self.importer.project.root).unwrap_or(OWN_REPOSITORY.into()),
        }
    }

    /// Returns the `publication` of a new target, which is beside the project's first if there is one.
    fn publication(&self, name: &str) -> Value {
        let inventory = self.importer.current.compiler.inventory();
        let Some(first) = inventory.all(Kind::DeploymentTarget).next() else {
            let repository = json!({"repoURL": self.repository_url(name)});
            return json!({"repository": repository, "revision": "deploy/main"});
        };
        let defaults = self.importer.current.compiler.defaults();
        let theirs = &defaults.publication(&first.outline["spec"]["publication"]);
        let revision = match theirs["pathPrefix"] {
            Value::Null => text_at(theirs, &["revision"]).into(),
            _ => format!("deploy-{name}"),
        };
        json!({"repository": theirs["repository"], "repositoryRef": theirs["repositoryRef"], "revision": revision})
    }

    /// Returns the resources that the import declares.
    pub(super) fn resources(&self) -> Result<Vec<NewResource>, Diagnostic> {
        let mut resources: Vec<_> = self.clusters.values().cloned().collect();
        if let Some((name, Some(cluster))) = &self.instance {
            resources.push(NewResource::argo(name, cluster, &self.argo_namespace)?);
        }
        for (name, target) in &self.new {
            let selector = self.selector(name);
            let spec = json!({
                "clusterRef": (target.cluster != *name).then(|| json!({"name": target.cluster})),
                "argocdRef": self.instance.as_ref().map(|(name, _)| json!({"name": name})),
                "applicationGroupSelector": (!selector.is_empty()).then(|| json!({"matchLabels": selector})),
                "catalogApplication": (!target.has_catalog).then(|| json!({"enabled": false})),
                "publication": self.publication(name),
            });
            let mut resource = NewResource::of(Kind::DeploymentTarget, name, spec)?;
            // A null among the values is meant.
            if !target.values.is_empty() {
                resource.spec["values"] = target.values.clone().into();
            }
            resources.push(resource);
        }
        Ok(resources)
    }
}
