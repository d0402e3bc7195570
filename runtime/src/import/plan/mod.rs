//! Arranges imported Releases in groups, renders them to learn what else they need, and writes the text of each file.

mod inspect;
mod namespaces;

use std::collections::{BTreeMap, BTreeSet};

use nyl_compiler::db::place::{Place, is_within};
use nyl_compiler::project::control::{ArgoCDInstance, Kind};
use nyl_compiler::target::default_source_folder;
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes};
use nyl_gitops::Renderer;

use super::groups::{Member, NewGroup};
use super::names::{most_common, slug, unique};
use super::release::ImportedRelease;
use super::targets::Targets;
use super::{Findings, Import, Importer, projects, variants};

/// An import while it is worked out.
pub(super) struct Plan<'i> {
    importer: &'i Importer,
    findings: Findings,
    targets: Targets<'i>,
    groups: Vec<NewGroup>,
    /// The folder in which each new group gets its own.
    base: String,
    /// The folder for the other new resources.
    scaffold: Place,
    /// The targets with a Release that does not render.
    broken: BTreeSet<String>,
}

impl<'i> Plan<'i> {
    pub(super) fn new(importer: &'i Importer, mut findings: Findings) -> Outcome<Self> {
        let releases = std::mem::take(&mut findings.releases);
        let targets = Targets::new(importer, argo_namespace(&findings, &releases).as_deref());
        let mut plan = Self {
            importer,
            findings,
            targets,
            groups: Vec::new(),
            base: base_folder(importer),
            scaffold: scaffold_folder(importer)?,
            broken: BTreeSet::new(),
        };
        let placed = plan.place(releases)?;
        for forms in placed.into_values() {
            plan.add(forms);
        }
        plan.add_unused_projects()?;
        Ok(plan)
    }

    /// Gives each Release its target, and returns those that are new by their names.
    fn place(
        &mut self,
        releases: Vec<ImportedRelease>,
    ) -> Outcome<BTreeMap<String, Vec<(String, ImportedRelease)>>> {
        let compiler = &self.importer.current.compiler;
        let mut placed: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for release in releases {
            let namespace = self.application_namespace(&release);
            let has_it = self.targets.find(&release.home).filter(|target| {
                let names = compiler.catalog_names(&target.control.name);
                names.iter().any(|it| {
                    it.kind == "Application" && it.namespace == namespace && it.name == release.name
                })
            });
            if let Some(target) = has_it {
                let message = format!("the target `{}` has it already", target.control.name);
                let problem =
                    Diagnostic::error(codes::IMPORT_EXISTS, message).at(release.origin.clone());
                let subject = format!("`{}`", release.name);
                self.findings
                    .leave_out(&subject, &release.origin, problem.into());
                continue;
            }
            let remarks = &mut self.findings.problems;
            let target = self
                .targets
                .resolve(&release.home, &release.origin, remarks)?;
            placed
                .entry(release.name.clone())
                .or_default()
                .push((target, release));
        }
        Ok(placed)
    }

    fn application_namespace(&self, release: &ImportedRelease) -> String {
        let of_target = self
            .targets
            .find(&release.home)
            .map(|it| &it.argo.namespace);
        let namespace = release.application.namespace.as_ref().or(of_target);
        namespace.unwrap_or(&self.targets.argo_namespace).clone()
    }

    /// Adds the forms that a Release has in its targets, as one file if they can be merged.
    fn add(&mut self, forms: Vec<(String, ImportedRelease)>) {
        let targets: Vec<_> = forms.iter().map(|(target, _)| target.clone()).collect();
        let is_new = |(_, form): &(String, ImportedRelease)| form.application.project.is_none();
        let root = unique(&forms[0].1.name.replace(['-', '.'], "_"), |root| {
            self.targets
                .new
                .values()
                .any(|it| it.values.contains_key(root))
        });
        let merged = variants::merge(&forms, &root).filter(|(_, values)| {
            let mut needs = targets.iter().zip(values);
            forms.iter().all(is_new)
                && needs
                    .all(|(target, own)| own.is_empty() || self.targets.new.contains_key(target))
        });
        let Some((release, values)) = merged else {
            for (target, release) in forms {
                self.join(vec![target], release);
            }
            return;
        };
        for (target, own) in targets.iter().zip(values) {
            if let Some(target) = self.targets.new.get_mut(target) {
                target.values.extend(own);
            }
        }
        self.join(targets, release);
    }

    fn join(&mut self, targets: Vec<String>, release: ImportedRelease) {
        let namespace = self.application_namespace(&release);
        let group = self.group(targets, release.application.project.as_deref(), namespace);
        group.members.push(Member {
            release,
            namespaces: BTreeSet::new(),
            defined_namespaces: BTreeSet::new(),
        });
    }

    /// Returns the group for Applications that agree in these, which is added if there is none.
    fn group(
        &mut self,
        targets: Vec<String>,
        project: Option<&str>,
        namespace: String,
    ) -> &mut NewGroup {
        let fits = |group: &NewGroup| {
            group.targets == targets
                && group.application_namespace == namespace
                && group.project.as_ref().map(|(name, _)| &**name) == project
        };
        if let Some(position) = self.groups.iter().position(fits) {
            return &mut self.groups[position];
        }
        let is_restricted = targets.len() < self.targets.count();
        let is_among_several = is_restricted && self.targets.new.len() > 1;
        let wanted = match project {
            Some(project) if is_among_several => format!("{project}-{}", targets[0]),
            Some(project) => project.into(),
            None if targets.len() > 1 && !is_among_several => "common".into(),
            // A group's own AppProject has its name, and must not replace the one that Argo CD comes with.
            None if targets == ["default"] => "helmfile".into(),
            None => targets.join("-"),
        };
        let inventory = self.importer.current.compiler.inventory();
        let name = unique(&slug(&wanted, "imported"), |name| {
            inventory.get(Kind::ApplicationGroup, name).is_ok()
                || self.groups.iter().any(|group| group.name == name)
                || self.importer.exists(&format!("{}/{name}", self.base))
        });
        let labels = targets.iter().flat_map(|it| self.targets.selector(it));
        let group = NewGroup {
            folder: format!("{}/{name}", self.base),
            name,
            is_restricted,
            is_named_by_target: project.is_none()
                && self.targets.has_instance()
                && self.targets.count() > 1,
            labels: labels.collect(),
            targets,
            application_namespace: namespace,
            project: project.map(|it| (it.into(), projects::definition_name(self.importer, it))),
            shared_namespaces: BTreeMap::new(),
            members: Vec::new(),
        };
        self.groups.push_mut(group)
    }

    /// Gives each AppProject without Applications an empty group, since only a group puts one into the catalog.
    fn add_unused_projects(&mut self) -> Outcome<()> {
        let projects = std::mem::take(&mut self.findings.projects);
        for project in &projects {
            let name = &project.name;
            if let Some(definition) = projects::existing_definition(self.importer, name) {
                let message = format!(
                    "the AppProject `{name}` is not imported: the project defines it as `{definition}`"
                );
                let problem = Diagnostic::error(codes::IMPORT_EXISTS, message);
                self.findings
                    .problems
                    .push(problem.at(project.origin.clone()));
            } else if self.groups_of(name).is_empty() {
                let target = match self.groups.first() {
                    Some(group) => group.targets[0].clone(),
                    None => self
                        .targets
                        .any(&project.origin, &mut self.findings.problems)?,
                };
                self.group(
                    vec![target],
                    Some(name),
                    self.targets.argo_namespace.clone(),
                );
            }
        }
        self.findings.projects = projects;
        Ok(())
    }

    fn groups_of(&self, project: &str) -> Vec<&NewGroup> {
        let has_it =
            |group: &&NewGroup| group.project.as_ref().is_some_and(|(it, _)| it == project);
        self.groups.iter().filter(has_it).collect()
    }

    /// Returns the new files as far as they are known, and adds to `remarks` what there is to say about them.
    fn files(&self, remarks: &mut Diagnostics) -> Outcome<BTreeMap<String, String>> {
        let mut declared = Vec::new();
        for resource in self.targets.resources()? {
            declared.push((resource.default_file(), resource.text()));
        }
        let wanted: BTreeSet<_> = self.groups.iter().flat_map(|it| &it.project).collect();
        for names in wanted {
            let (project, definition) = names;
            if projects::existing_definition(self.importer, project).is_none() {
                let found = self.findings.projects.iter().find(|it| it.name == *project);
                let groups = self.groups_of(project);
                let text = projects::definition(names, &groups, found, &self.targets, remarks);
                declared.push((format!("projects/{definition}.yaml"), text));
            }
        }
        let mut files: BTreeMap<_, _> = self.groups.iter().flat_map(NewGroup::files).collect();
        for (file, text) in declared {
            let stem = self
                .scaffold
                .join(file.trim_end_matches(".yaml"))
                .to_string();
            let stem = unique(&stem, |stem| self.importer.exists(&format!("{stem}.yaml")));
            files.insert(format!("{stem}.yaml"), text);
        }
        Ok(files)
    }

    fn renderer(&self, files: &BTreeMap<String, String>) -> Outcome<Renderer> {
        Renderer::open(
            self.importer.with_files(files)?,
            self.importer.setup.clone(),
        )
    }

    /// Returns a renderer for looking at each Release. A stray values file is no fault of one, and is reported later.
    fn lenient_renderer(&self, files: &BTreeMap<String, String>) -> Outcome<Renderer> {
        let mut setup = self.importer.setup.clone();
        setup
            .options
            .accept
            .extend(codes::VALUES_UNREAD.name().parse().ok());
        Renderer::open(self.importer.with_files(files)?, setup)
    }

    pub(super) fn finish(mut self) -> Outcome<Import> {
        self.inspect()?;
        namespaces::name_owners(&mut self.groups);
        let deployed: Vec<_> = self
            .findings
            .projects
            .iter()
            .filter(|it| it.is_deployed)
            .collect();
        self.groups.retain(|group| {
            let is_its = |(name, _): &(String, String)| deployed.iter().any(|it| it.name == *name);
            !group.members.is_empty() || !group.project.as_ref().is_some_and(is_its)
        });
        let mut diagnostics = Vec::new();
        let files = self.files(&mut diagnostics)?;
        diagnostics.extend(self.check(&files)?);
        for file in self.importer.checkout.ignored(files.keys())? {
            let message = format!("Git ignores the new file {file}, so nyl will not read it");
            let problem = Diagnostic::error(codes::IMPORT_LOSS, message);
            diagnostics.push(problem.fix("add it with `git add --force`, or change `.gitignore`"));
        }
        diagnostics.append(&mut self.findings.problems);
        let counts = self
            .groups
            .iter()
            .map(|it| it.members.len() * it.targets.len());
        Ok(Import {
            files,
            imported: counts.sum(),
            left_out: self.findings.left_out,
            diagnostics,
        })
    }
}

/// Returns the namespace of the Argo CD that is imported from, if anything tells.
fn argo_namespace(findings: &Findings, releases: &[ImportedRelease]) -> Option<String> {
    let of_projects = findings.projects.iter().flat_map(|it| &it.namespace);
    let of_applications: Vec<_> = releases
        .iter()
        .flat_map(|it| &it.application.namespace)
        .collect();
    let usual = of_applications
        .iter()
        .find(|it| **it == ArgoCDInstance::DEFAULT_NAMESPACE);
    most_common(of_projects)
        .or(usual.copied())
        .or(most_common(of_applications))
        .cloned()
}

/// Returns the project's scaffold path. By default it is `config`, which many repositories have Git ignore.
fn scaffold_folder(importer: &Importer) -> Outcome<Place> {
    let settings = importer.project.settings()?.project;
    Ok(Place::local(match &settings.gitops_scaffold_path {
        Some(path) => path,
        None if importer.checkout.ignores_yaml_below("config") => "gitops",
        None => "config",
    }))
}

/// Returns the folder for the new groups. It is in no group's source, and holds nothing that another tool may deploy.
fn base_folder(importer: &Importer) -> String {
    let inventory = importer.current.compiler.inventory();
    let mut sources = Vec::new();
    for group in inventory.all(Kind::ApplicationGroup) {
        sources.push(match group.outline["spec"]["source"]["path"].as_str() {
            Some(path) => Place::local(path).to_string(),
            None => default_source_folder(group.name(), &group.file),
        });
    }
    let is_taken = |base: &str| {
        let is_foreign =
            |name: &str| !name.starts_with('.') && !sources.contains(&format!("{base}/{name}"));
        let has_foreign = match importer.project.files.listing(base) {
            Ok(Some(entries)) => entries.iter().any(|entry| is_foreign(&entry.name)),
            _ => importer.exists(base),
        };
        has_foreign
            || sources
                .iter()
                .any(|source| source != "." && is_within(base, source))
    };
    if is_taken("applications") || importer.checkout.ignores_yaml_below("applications") {
        unique("releases", |base| {
            is_taken(base) && (importer.exists(base) || sources.iter().any(|it| it == base))
        })
    } else {
        "applications".into()
    }
}
