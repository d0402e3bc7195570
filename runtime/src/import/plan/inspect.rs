//! Renders the new files before they are written, to learn what they still need and what is wrong with them.

use std::collections::{BTreeMap, BTreeSet};

use nyl_compiler::release::{Bundle, Identity};
use nyl_compiler::target::Scopes;
use nyl_diagnostic::{Class, Diagnostic, Diagnostics, Outcome, codes};
use nyl_gitops::Renderer;

use super::Plan;
use crate::import::chart::lift_restriction;
use crate::import::groups::Member;
use crate::import::release::ImportedRelease;
use crate::import::{changed, not_carried, pointing_at};

impl Plan<'_> {
    /// Renders each new Release, and notes its namespaces and whatever of Argo CD's own it deploys.
    pub(super) fn inspect(&mut self) -> Outcome<()> {
        let mut renderer = self.lenient_renderer(&self.files(&mut Vec::new())?)?;
        renderer.compiler.targets()?;
        if self.lift_restrictions(&renderer) {
            renderer = self.lenient_renderer(&self.files(&mut Vec::new())?)?;
        }
        let imported: BTreeSet<_> = self
            .groups
            .iter()
            .flat_map(|group| &group.members)
            .map(|member| member.release.name.clone())
            .collect();
        let mut groups = std::mem::take(&mut self.groups);
        let targets: BTreeSet<_> = groups.iter().flat_map(|it| it.targets.clone()).collect();
        for target in &targets {
            // This renders the Releases on all cores. What is wrong with each is asked below.
            let _ = renderer.compiler.trees(std::slice::from_ref(target));
            let mut asked = BTreeSet::new();
            let mut defined = BTreeSet::new();
            for group in groups.iter_mut().filter(|it| it.targets.contains(target)) {
                for position in 0..group.members.len() {
                    let file = group.file_of(&group.members[position]);
                    let member = &mut group.members[position];
                    match renderer.attempt(|it| it.compiler.file(&file, Some(target))) {
                        Ok((rendered, _)) => {
                            let bundle = &rendered.bundle;
                            note_namespaces(member, bundle);
                            self.findings.problems.extend(differences(member, bundle));
                            self.note_children(member, &file, bundle, &imported);
                            asked.extend(bundle.denied_apis.iter().flat_map(|it| it.names.clone()));
                            defined.extend(bundle.defined_apis.iter().cloned());
                        }
                        Err(problems) => {
                            self.broken.insert(target.clone());
                            self.note_failure(&member.release, problems);
                        }
                    }
                }
            }
            // The cluster has these CRDs, so that is what the charts have been told until now.
            self.targets
                .serve(target, &Vec::from_iter(asked.intersection(&defined)));
        }
        self.groups = groups;
        Ok(())
    }

    /// Lets each kustomization that reads a file outside its folder do so, and returns whether there is one. It deploys
    /// today, so its tool allows that: helmfile always does, and Argo CD by a setting that is in no Application.
    fn lift_restrictions(&mut self, renderer: &Renderer) -> bool {
        let is_restricted =
            |problems: Diagnostics| problems.iter().any(|it| it.code == codes::KUSTOMIZE_PATH);
        let compiler = &renderer.compiler;
        let mut targets = BTreeSet::from_iter(self.groups.iter().map(|it| it.targets[0].clone()));
        targets.retain(|it| {
            compiler
                .trees(std::slice::from_ref(it))
                .is_err_and(is_restricted)
        });
        let mut has_lifted = false;
        for group in self
            .groups
            .iter_mut()
            .filter(|it| targets.contains(&it.targets[0]))
        {
            for position in 0..group.members.len() {
                let file = group.file_of(&group.members[position]);
                let release = &mut group.members[position].release;
                if compiler
                    .file(&file, Some(&group.targets[0]))
                    .is_err_and(is_restricted)
                {
                    lift_restriction(&mut release.content.generators);
                    has_lifted = true;
                }
            }
        }
        has_lifted
    }

    fn note_failure(&mut self, release: &ImportedRelease, problems: Diagnostics) {
        for problem in problems.into_iter().filter(Diagnostic::is_error) {
            let name = &release.name;
            let problem = if problem.code.class() == Class::Source {
                let message = format!("`{name}` is imported unchecked: {}", problem.message);
                Diagnostic::warning(problem.code, message)
                    .at(release.origin.clone())
                    .fix("once the source can be had, `nyl validate` says whether the Release needs more")
            } else {
                let mut problem = pointing_at(problem, &release.origin);
                problem.message = format!(
                    "`{name}` is imported, but does not render: {}",
                    problem.message
                );
                problem
            };
            self.findings.problems.push(problem);
        }
    }

    /// Reports the Applications and ApplicationSets that a Release deploys, and notes its AppProjects.
    fn note_children(
        &mut self,
        member: &Member,
        file: &str,
        bundle: &Bundle,
        imported: &BTreeSet<String>,
    ) {
        let identities: Vec<_> = bundle.objects.iter().map(|it| &it.identity).collect();
        let is_argo = |it: &Identity, kind: &str| it.group() == "argoproj.io" && it.kind == kind;
        let is_imported = |it: &Identity| {
            is_argo(it, "Application") && imported.contains(&it.name)
                || is_argo(it, "ApplicationSet")
                    && self.findings.application_sets.contains(&it.name)
        };
        let names = |wanted: bool| {
            let children = identities.iter().filter(|it| {
                (is_argo(it, "Application") || is_argo(it, "ApplicationSet"))
                    && is_imported(it) == wanted
            });
            Vec::from_iter(children.map(|it| format!("{} {}", it.kind, it.name))).join(", ")
        };
        let repeated = names(true);
        let others = names(false);
        let is_replaced = !repeated.is_empty()
            && identities
                .iter()
                .all(|it| is_imported(it) || is_argo(it, "AppProject"));
        let release = &member.release;
        if !repeated.is_empty() {
            let message = format!(
                "`{}` deploys the old form of what is imported, and would undo the move",
                release.name
            );
            let fix = if is_replaced {
                format!("delete {file}: the catalog takes its place")
            } else {
                "take them out of its source, in the order that the guide to moving from Argo CD gives".into()
            };
            let problem =
                Diagnostic::error(codes::IMPORT_PARENT, message).at(release.origin.clone());
            self.findings.problems.push(problem.note(repeated).fix(fix));
        }
        if !others.is_empty() {
            let message = format!(
                "`{}` deploys Applications that are not imported, and that stay as they are",
                release.name
            );
            let remark = Diagnostic::info(codes::IMPORT_PARENT, message).at(release.origin.clone());
            let fix = "to move them too, import the folder that they are in";
            self.findings.problems.push(remark.note(others).fix(fix));
        }
        for project in &mut self.findings.projects {
            let is_it = |it: &&Identity| is_argo(it, "AppProject") && it.name == project.name;
            project.is_deployed |= !is_replaced && identities.iter().any(is_it);
        }
    }

    /// Returns what is wrong with the trees that the new files give, and each Application that is not in its tree.
    pub(super) fn check(&self, files: &BTreeMap<String, String>) -> Outcome<Diagnostics> {
        let mut renderer = self.renderer(files)?;
        let targets: BTreeSet<_> = self.groups.iter().flat_map(|it| &it.targets).collect();
        let mut problems = Vec::new();
        for target in targets.into_iter().filter(|it| !self.broken.contains(*it)) {
            let names = std::slice::from_ref(target);
            let trees = match renderer.attempt(|it| it.compiler.trees(names)) {
                Ok((trees, _)) => trees,
                Err(more) => {
                    for mut problem in more.into_iter().filter(Diagnostic::is_error) {
                        problem.message =
                            format!("the target `{target}` does not render: {}", problem.message);
                        problems.push(problem);
                    }
                    continue;
                }
            };
            let has_group = |name: &str| {
                let mut releases = trees.iter().flat_map(|it| &it.tree.releases);
                releases.any(|release| release.entry.group.as_deref() == Some(name))
            };
            for group in self.groups.iter().filter(|it| it.targets.contains(target)) {
                if let Some(member) = group.members.first().filter(|_| !has_group(&group.name)) {
                    let message = format!(
                        "the target `{target}` does not select the new group `{}`",
                        group.name
                    );
                    let fix = "give the group the labels that the target's `applicationGroupSelector` asks for";
                    problems.push(not_carried(message, member.release.origin.clone()).fix(fix));
                }
            }
        }
        Ok(problems)
    }
}

fn note_namespaces(member: &mut Member, bundle: &Bundle) {
    let scopes = Scopes::new(&bundle.cluster_scoped_kinds, &[]);
    let destination = member.destination().to_owned();
    for object in &bundle.objects {
        let identity = &object.identity;
        if identity.is_namespace() {
            member.defined_namespaces.insert(identity.name.clone());
            member.namespaces.insert(identity.name.clone());
        }
        member.namespaces.extend(
            scopes
                .namespace_of(identity, &destination)
                .map(String::from),
        );
    }
}

/// Returns a warning for each way in which the tree will not have what the cluster has.
fn differences(member: &Member, bundle: &Bundle) -> Diagnostics {
    let release = &member.release;
    let mut warnings = Vec::new();
    let generated = bundle
        .objects
        .iter()
        .filter(|it| it.values.is_some() && it.identity.kind == "Secret");
    for object in generated {
        let message = format!(
            "in `{}`, a chart generates values of {}, so the first sync would replace those in the cluster",
            release.name, object.identity
        );
        let fix = "before you switch, name an existing Secret in the chart's values";
        warnings.push(changed(message, release.origin.clone()).fix(fix));
    }
    if release
        .application
        .sync_policy
        .contains_key("managedNamespaceMetadata")
        && member.defined_namespaces.contains(member.destination())
    {
        let message = format!(
            "in `{}`, the Namespace object also gets its `managedNamespaceMetadata`",
            release.name
        );
        warnings.push(changed(message, release.origin.clone()));
    }
    warnings
}
