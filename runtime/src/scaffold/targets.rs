//! Adds DeploymentTargets and ArgoCDInstances, with whatever else they need to be valid from the start.

use std::path::Path;

use nyl_compiler::project::control::{ArgoCDInstance, Destination, Kind, branches_clash};
use nyl_compiler::project::document::{Declaration, text_at};
use nyl_diagnostic::Outcome;
use nyl_yaml::Value;
use serde_json::json;

use super::draft::Draft;
use super::resources::{NewResource, usage};
use super::{Scaffold, ScaffoldReport, stream};

/// The resources that a new target refers to. Each that is not named is worked out from the project.
#[derive(Default)]
pub struct NewTarget {
    pub cluster: Option<String>,
    pub argo: Option<String>,
    pub repository: Option<String>,
}

impl Scaffold {
    /// Adds an ArgoCDInstance. Once one is declared every target must name its own, so each is given the one that it
    /// had implicitly.
    pub fn argo(
        &self,
        name: &str,
        cluster: Option<&str>,
        to: Option<&Path>,
    ) -> Outcome<ScaffoldReport> {
        let cluster = self.choose(Kind::Cluster, cluster, name, "--cluster")?;
        let new = NewResource::argo(name, &cluster, ArgoCDInstance::DEFAULT_NAMESPACE)?;
        let mut draft = Draft::of(&self.project);
        let mut notes = Vec::new();
        let mut instances = vec![new.clone()];
        for target in self
            .current
            .compiler
            .targets()
            .unwrap_or_default()
            .iter()
            .filter(|target| !target.argo.declared)
        {
            let home = &*target.argo.cluster;
            let declaration = self.find(Kind::DeploymentTarget, &target.control.name)?;
            let instance = if home == cluster { name } else { home };
            if !instances
                .iter()
                .any(|known| known.spec["clusterRef"]["name"] == home)
            {
                instances.push(NewResource::argo(instance, home, &target.argo.namespace)?);
            }
            name_instance(&mut draft, declaration, instance)?;
            notes.push(format!(
                "the target `{}` now names the instance `{instance}`, which leaves its tree as it is",
                target.control.name
            ));
        }
        for instance in &instances {
            self.declare(&mut draft, instance, to)?;
        }
        self.finish(&new, vec![(draft, notes)])
    }

    pub fn target(
        &self,
        name: &str,
        wanted: &NewTarget,
        to: Option<&Path>,
    ) -> Outcome<ScaffoldReport> {
        let mut draft = Draft::of(&self.project);
        let mut notes = Vec::new();
        let cluster = wanted.cluster.as_deref().map_or(Ok(name), |cluster| {
            self.find(Kind::Cluster, cluster).map(|_| cluster)
        })?;
        if !self.has(Kind::Cluster, cluster) {
            self.declare(
                &mut draft,
                &NewResource::cluster(
                    name,
                    &Destination {
                        server: None,
                        name: None,
                    },
                    Some(name),
                )?,
                to,
            )?;
            notes.push(format!(
                "a Cluster `{name}` was declared for it; --cluster names an existing one instead"
            ));
        }
        let instances = self.declared(Kind::ArgoCDInstance);
        let nearby = instances
            .iter()
            .find(|instance| instance.outline["spec"]["clusterRef"]["name"] == cluster);
        let argo = (wanted.argo.is_some() || !instances.is_empty()).then(|| {
            self.choose(
                Kind::ArgoCDInstance,
                wanted.argo.as_deref(),
                nearby.map_or(name, |one| one.name()),
                "--argocd",
            )
        });
        let publication = self.publication_for_target(name, wanted.repository.as_deref())?;
        let spec = json!({
            "clusterRef": (cluster != name).then(|| json!({"name": cluster})),
            "argocdRef": argo.transpose()?.map(|name| json!({"name": name})),
            "publication": publication,
        });
        let new = NewResource::of(Kind::DeploymentTarget, name, spec)?;
        let mut apart = draft.clone();
        self.declare(&mut draft, &new, to)?;

        let mut selective = new.clone();
        selective.spec["applicationGroupSelector"] = json!({"matchLabels": {"target": name}});
        self.declare(&mut apart, &selective, to)?;
        let why = "it selects no group yet, because they do not render for it as they are; remove its \
                   `applicationGroupSelector` and `nyl validate` says what they need";
        let more = [notes.clone(), vec![why.into()]].concat();
        self.finish(&new, vec![(draft, notes), (apart, more)])
    }

    /// Returns what a new target must say of its `publication` beside the project's defaults.
    fn publication_for_target(&self, name: &str, repository: Option<&str>) -> Outcome<Value> {
        let defaults = self.current.compiler.defaults().publication(&Value::Null);
        let has_repository =
            defaults["repository"].is_object() || defaults["repositoryRef"].is_object();
        let mut publication = Value::Null;
        if repository.is_some() || !has_repository {
            publication = self.repository_for_target(repository)?;
        }
        if defaults["revision"].is_null() || !defaults["pathPrefix"].is_null() {
            publication["revision"] = self.branch_for_target(name).into();
        }
        Ok(publication)
    }

    /// Returns a branch for a new target that Git can have beside those of the other targets.
    fn branch_for_target(&self, name: &str) -> String {
        let mut taken = Vec::new();
        for target in self.declared(Kind::DeploymentTarget) {
            let own = &target.outline["spec"]["publication"];
            let publication = self.current.compiler.defaults().publication(own);
            let revision = text_at(&publication, &["revision"]);
            taken.push(
                revision
                    .strip_prefix("refs/heads/")
                    .unwrap_or(revision)
                    .to_owned(),
            );
        }
        let mut branch = format!("deploy/{name}");
        let mut attempt = 0;
        while taken.iter().any(|other| branches_clash(&branch, other)) {
            attempt += 1;
            branch = match attempt {
                1 => format!("deploy-{name}"),
                _ => format!("deploy-{name}-{attempt}"),
            };
        }
        branch
    }

    /// Returns the part of a new target's `publication` that names the repository.
    fn repository_for_target(&self, named: Option<&str>) -> Outcome<Value> {
        let targets = self.declared(Kind::DeploymentTarget);
        let used = targets
            .first()
            .map(|target| &target.outline["spec"]["publication"])
            .unwrap_or(&Value::Null);
        if named.is_none() && used["repository"].is_object() {
            return Ok(json!({"repository": used["repository"]}));
        }
        let usual = used["repositoryRef"]["name"].as_str().unwrap_or("deploy");
        Ok(
            json!({"repositoryRef": {"name": self.choose(Kind::GitRepository, named, usual, "--repository")?}}),
        )
    }
}

/// Adds an `argocdRef` to a target's declaration.
fn name_instance(draft: &mut Draft, target: &Declaration, instance: &str) -> Outcome<()> {
    let file = &target.file.path;
    let field = format!(
        "argocdRef: {{name: {}}}",
        nyl_yaml::to_string(&instance.into()).trim_end()
    );
    let edited = draft
        .text(file)?
        .and_then(|text| stream::add_to_spec(&text, target.number, &field));
    let Some(edited) = edited else {
        let message = format!(
            "the target `{}` must name its Argo CD, and its `spec` is no block",
            target.name()
        );
        return Err(usage(message)
            .at(target.span("spec"))
            .fix("write `spec` with one field a line, and try again")
            .into());
    };
    draft.set(file, Some(edited));
    Ok(())
}
