//! Reads the releases of a helmfile, for each of its environments. The `helmfile` program resolves its templates.

mod environments;
mod escapes;
mod locate;
mod outside;
mod program;
mod reads;
mod release;
mod stage;
mod templates;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use nyl_compiler::project::document::text_at;
use nyl_diagnostic::{Diagnostic, Outcome, Span, codes};
use nyl_host::files::io_problem;
use nyl_yaml::Value;

use super::chart::Copies;
use super::names::slug;
use super::release::{Home, ImportedRelease};
use super::{Findings, Importer};
use locate::StateFile;
use outside::Markers;
use program::{Helmfile, State};
use release::ReleaseReader;
use stage::Stage;
use templates::Templates;

/// What helmfile reads when it is given no file, in its order.
const DEFAULT_FILES: [&str; 3] = ["helmfile.yaml", "helmfile.yaml.gotmpl", "helmfile.d"];
const DEFAULT_ENVIRONMENT: &str = "default";
const SYNC_WAVE: &str = "argocd.argoproj.io/sync-wave";

/// What `nyl import helmfile` is to read.
#[derive(Default)]
pub struct HelmfileImport {
    /// A helmfile, or a folder of them.
    pub file: Option<PathBuf>,
    /// The environments to import. With none, all that are declared.
    pub environments: Vec<String>,
    /// The target of a single environment, in place of the one that has its name.
    pub target: Option<String>,
}

/// One environment of a helmfile, resolved twice: as it is, and with markers for whatever comes from outside Git.
struct Environment<'e> {
    importer: &'e Importer,
    copies: &'e Copies,
    stage: &'e Stage,
    name: &'e str,
    states: Vec<State>,
    marked: Vec<State>,
    markers: Markers,
    templates: Templates,
}

/// A release that an [`Environment`] installs.
struct Installed<'e> {
    state: &'e State,
    fields: &'e Value,
    file: StateFile,
    context: &'e str,
}

pub(super) fn read(importer: &Importer, request: &HelmfileImport) -> Outcome<Findings> {
    let default = DEFAULT_FILES
        .into_iter()
        .map(Path::new)
        .find(|it| it.exists());
    let path = request.file.as_deref().or(default).ok_or_else(|| {
        Diagnostic::error(codes::USAGE, "there is no helmfile.yaml here").fix("name the file")
    })?;
    let path = path
        .canonicalize()
        .map_err(io_problem("open", path.display()))?;
    let mut findings = Findings::default();
    let stage = Stage::of(&importer.checkout, program::files_at(&path))?;
    let names = match &request.environments[..] {
        [] => environments::declared(importer, &stage, &path, &mut findings.problems),
        named => BTreeSet::from_iter(named.iter().cloned()),
    };
    if request.target.is_some() && names.len() > 1 {
        let problem = Diagnostic::error(codes::USAGE, "--target is for one environment");
        return Err(problem.fix("choose one with --environment").into());
    }
    let copies = Copies::default();
    for name in &names {
        let target = target_name(importer, request, &path, name);
        match Environment::resolve(importer, &copies, &stage, &path, name) {
            Ok(environment) => environment.add_to(&mut findings, &target),
            Err(reasons)
                if reasons
                    .iter()
                    .any(|it| it.code == codes::IMPORT_HELMFILE_MISSING) =>
            {
                return Err(reasons);
            }
            Err(reasons) => {
                let at = Span::whole_file(importer.checkout.shown(&path));
                findings.refuse(&format!("the environment `{name}`"), &at, reasons);
            }
        }
    }
    if findings.releases.is_empty() && findings.left_out == 0 {
        if !findings.problems.iter().any(Diagnostic::is_error) {
            let problem = Diagnostic::error(codes::USAGE, "found no release to import");
            findings
                .problems
                .push(problem.fix("check the file and the environment with `helmfile list`"));
        }
        return Err(findings.problems);
    }
    Ok(findings)
}

/// A target has its environment's name. That of `default` comes from a file such as `clusters/prod.yaml`, if it can.
fn target_name(
    importer: &Importer,
    request: &HelmfileImport,
    path: &Path,
    environment: &str,
) -> String {
    let existing = importer.current.compiler.targets().unwrap_or_default();
    match (&request.target, existing) {
        (Some(target), _) => target.clone(),
        _ if environment != DEFAULT_ENVIRONMENT => slug(environment, DEFAULT_ENVIRONMENT),
        _ if path.is_file() && stem(path) != "helmfile" => stem(path),
        (_, [only]) => only.control.name.to_string(),
        _ => DEFAULT_ENVIRONMENT.into(),
    }
}

fn stem(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let name = name.trim_end_matches(".gotmpl");
    slug(
        name.rsplit_once('.').map_or(name, |(stem, _)| stem),
        "helmfile",
    )
}

impl<'e> Environment<'e> {
    fn resolve(
        importer: &'e Importer,
        copies: &'e Copies,
        stage: &'e Stage,
        path: &Path,
        name: &'e str,
    ) -> Outcome<Self> {
        let real = Helmfile {
            stage,
            environment: name,
            markers: None,
        };
        for file in program::files_at(path) {
            outside::refuse_command_in(&StateFile::read(importer, &file))?;
            outside::templates_behind(importer, stage, &file)?;
        }
        let states = real.build(path)?;
        for state in &states {
            outside::refuse_hidden_in_state(importer, stage, state, name)?;
            outside::refuse_commands(importer, state, name)?;
        }
        let markers = Markers::new(importer, stage, &states, name)?;
        let marked = Helmfile {
            markers: Some(&markers),
            ..real
        };
        let marked = marked
            .build(path)
            .ok()
            .filter(|marked| markers.have_replaced(&states, marked));
        Ok(Self {
            importer,
            copies,
            stage,
            name,
            marked: marked.ok_or_else(|| {
                outside::entangled(Span::whole_file(importer.checkout.shown(path)))
            })?,
            states,
            markers,
            templates: Templates::default(),
        })
    }

    fn add_to(&self, findings: &mut Findings, target: &str) {
        let mut installed = Vec::new();
        for state in &self.states {
            let file = StateFile::read(self.importer, &state.file);
            findings
                .problems
                .extend(release::unsupported_in_state(state, &file));
            findings.problems.extend(outside::unset_variables(&file));
            for fields in state.releases() {
                if state.installs(fields) {
                    let context = state.context_of(fields, self.name);
                    let file = file.at_release(state, fields);
                    installed.push(Installed {
                        state,
                        fields,
                        file,
                        context,
                    });
                } else {
                    let name = text_at(fields, &["name"]);
                    let message = format!(
                        "`{name}` is switched off in the environment `{}`",
                        self.name
                    );
                    let remark = Diagnostic::info(codes::IMPORT_CHANGE, message)
                        .fix("it gets no Release there");
                    findings
                        .problems
                        .push(remark.at(file.at_release(state, fields).span("name")));
                }
            }
        }
        for (target, releases) in split_by_cluster(installed, target) {
            let waves = waves(&releases);
            for (release, wave) in releases.iter().zip(waves) {
                let name = application_name(release, &releases);
                let home = Home::Target {
                    name: target.clone(),
                    context: Some(release.context.to_owned()).filter(|it| !it.is_empty()),
                };
                let reader = ReleaseReader {
                    environment: self,
                    release,
                    target: &target,
                    remarks: Vec::new(),
                };
                match reader.read(name.clone(), home) {
                    Ok((mut imported, remarks)) => {
                        set_wave(&mut imported, wave);
                        findings.releases.push(imported);
                        findings
                            .problems
                            .extend(remarks.into_iter().map(|mut remark| {
                                remark.message = format!("in `{name}`, {}", remark.message);
                                remark
                            }));
                    }
                    Err(reasons) => {
                        let subject = format!("the release `{name}` of `{target}`");
                        findings.leave_out(&subject, &release.file.span("name"), reasons);
                    }
                }
            }
        }
    }
}

impl Installed<'_> {
    fn name(&self) -> &str {
        text_at(self.fields, &["name"])
    }

    fn namespace(&self) -> &str {
        text_at(self.fields, &["namespace"])
    }
}

/// Returns the releases of each target. Those with different contexts are for different clusters, and so are the files
/// of a folder if they repeat a release.
fn split_by_cluster<'e>(
    installed: Vec<Installed<'e>>,
    target: &str,
) -> BTreeMap<String, Vec<Installed<'e>>> {
    let contexts: BTreeSet<_> = installed.iter().map(|it| it.context).collect();
    let distinct: BTreeSet<_> = installed
        .iter()
        .map(|it| (it.context, it.namespace(), it.name()))
        .collect();
    let repeats = distinct.len() < installed.len();
    let mut targets: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for release in installed {
        let mut parts = Vec::new();
        if repeats {
            parts.push(stem(&release.state.file));
        }
        if contexts.len() > 1 && !release.context.is_empty() {
            parts.push(slug(release.context, "context"));
        }
        if parts.is_empty() || target != DEFAULT_ENVIRONMENT {
            parts.insert(0, target.into());
        }
        targets.entry(parts.join("-")).or_default().push(release);
    }
    targets
}

/// Helm's names are unique within a namespace, and those of Applications across all.
fn application_name(release: &Installed<'_>, all: &[Installed<'_>]) -> String {
    match all
        .iter()
        .filter(|other| other.name() == release.name())
        .count()
    {
        1 => release.name().into(),
        _ => slug(
            &format!("{}-{}", release.namespace(), release.name()),
            "release",
        ),
    }
}

/// Returns how many releases stand before each in its longest chain of `needs`.
fn waves(releases: &[Installed<'_>]) -> Vec<usize> {
    let mut edges = Vec::new();
    for (position, release) in releases.iter().enumerate() {
        let needs = release.fields["needs"].as_array().into_iter().flatten();
        for need in needs.filter_map(Value::as_str) {
            let mut parts = need.rsplit('/');
            let name = parts.next().unwrap_or_default();
            let namespace = parts.next().unwrap_or(release.namespace());
            let needed = releases
                .iter()
                .position(|it| it.name() == name && it.namespace() == namespace);
            edges.extend(needed.map(|needed| (position, needed)));
        }
    }
    let mut waves = vec![0; releases.len()];
    for _ in releases {
        for (release, needed) in &edges {
            waves[*release] = waves[*release].max(waves[*needed] + 1);
        }
    }
    waves
}

fn set_wave(release: &mut ImportedRelease, wave: usize) {
    if wave > 0 {
        release
            .application
            .annotations
            .insert(SYNC_WAVE.into(), wave.to_string());
    }
}
