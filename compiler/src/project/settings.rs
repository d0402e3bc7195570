//! The settings of a project, which are in its `nyl.toml`.

use std::collections::BTreeMap;

use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, Span, codes};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::db::Acceptance;
use crate::db::place::Place;
use crate::db::{Db, Fact, PlaceKey, Tracer};
use crate::project::control::Defaults;
use crate::project::document::{RelativePath, first_problem};
use crate::project::files;

pub use crate::db::HelmEngine;

pub const FILE: &str = crate::db::SETTINGS_FILE;
const DEFAULT_VENDOR_FOLDER: &str = "vendor";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub project: Project,
    pub templates: Templates,
    pub helm: Helm,
    pub vendor: Option<Vendor>,
    pub validation: Validation,
    pub capture: Capture,
    // No render reads the last three. Leaving them out of the settings' digest keeps stored results valid when they change.
    #[serde(skip_serializing)]
    pub defaults: Defaults,
    #[serde(skip_serializing)]
    pub publication: Publication,
    /// The hazards and warnings that are meant.
    #[serde(skip_serializing)]
    pub accept: Vec<Acceptance>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Publication {
    /// Further kinds whose deletion is a hazard, each as `Kind`, `Kind.group` or `apiVersion/Kind`.
    pub protect: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Project {
    /// The folders that hold Components. By default `components`.
    components_search_paths: Option<Vec<String>>,
    /// The folders in which a chart's bare name is looked up. By default the project root.
    helm_chart_search_paths: Option<Vec<String>>,
    /// Where new control resources are created. By default `config`.
    pub gitops_scaffold_path: Option<String>,
    /// `"<apiVersion>/<kind>"` to the Component or remote chart that it stands for.
    pub aliases: BTreeMap<String, String>,
    pub strip_empty_metadata_labels: StripEmptyLabels,
    /// The folders and files that are not searched for control resources or Releases, as globs from the project root.
    // A render depends on which files are found, and not on why.
    #[serde(skip_serializing)]
    exclude: Vec<Exclusion>,
}

/// A glob in `project.exclude`, without a leading or final `/`.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct Exclusion(String);

impl TryFrom<String> for Exclusion {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        let glob = written.trim_start_matches("./").trim_matches('/');
        if glob.split('/').any(|part| matches!(part, "" | "." | "..")) || glob.starts_with('!') {
            return Err(format!("`{written}` names nothing below the project root"));
        }
        globset::Glob::new(glob).map_err(|error| error.to_string())?;
        Ok(Self(glob.into()))
    }
}

impl Project {
    pub fn component_folders(&self) -> Vec<&str> {
        folders(self.components_search_paths.as_deref(), "components")
    }

    pub fn chart_folders(&self) -> Vec<&str> {
        folders(self.helm_chart_search_paths.as_deref(), ".")
    }
}

fn folders<'s>(named: Option<&'s [String]>, default: &'s str) -> Vec<&'s str> {
    named.map_or(vec![default], |named| {
        named.iter().map(String::as_str).collect()
    })
}

/// Whether an object's `metadata.labels: {}` is removed. Only `always` removes it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StripEmptyLabels {
    #[default]
    Always,
    Never,
    Argocd,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Templates {
    pub undefined: Undefined,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Helm {
    pub engine: HelmEngine,
}

/// What printing an undefined value does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Undefined {
    /// It is an error.
    #[default]
    Strict,
    /// It prints nothing.
    Lenient,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Vendor {
    pub mode: VendorMode,
    /// The vendor folder. By default `vendor`.
    path: Option<RelativePath>,
    /// A manifest of this many bytes is assigned to Git LFS.
    #[serde(default = "mebibyte")]
    pub lfs_threshold_bytes: u64,
}

fn mebibyte() -> u64 {
    1 << 20
}

impl Vendor {
    pub fn folder(&self) -> &str {
        self.path.as_deref().unwrap_or(DEFAULT_VENDOR_FOLDER)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum VendorMode {
    /// The vendor folder is not read.
    Disabled,
    /// What is vendored is used, and the rest is fetched.
    Preferred,
    /// Every remote input must be vendored.
    Required,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Validation {
    /// Whether objects are checked against schemas and policies. By default only `nyl validate` checks them, unless there are `policies`.
    pub enabled: Option<bool>,
    /// Files and folders with the ValidatingAdmissionPolicies, bindings and parameters that every Cluster is taken to have.
    // No render reads them.
    #[serde(skip_serializing)]
    pub policies: Vec<String>,
    pub kubeconform: Option<Kubeconform>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Kubeconform {
    pub builtin_schema_revision: Option<String>,
    pub builtin_schemas: Option<String>,
    pub schema_locations: Vec<String>,
    pub skip: Vec<String>,
    pub strict: Option<bool>,
    pub timeout_seconds: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Capture {
    pub cluster: CaptureCluster,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CaptureCluster {
    /// Whether the schemas of CRDs are captured too. By default they are.
    pub crds: Option<bool>,
}

impl Settings {
    /// Reads a settings file. `name` is what messages call it.
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self, Diagnostic> {
        let text = files::decode(&name, bytes)?;
        toml::from_str(&text).map_err(|error| {
            let span = error.span().map_or_else(
                || Span::whole_file(name),
                |range| Span::new(name, &text, range),
            );
            // The error has a position but only text. If the file is TOML at all, decoding it again tells what is wrong.
            let value = toml::from_str(&text).ok();
            let problem = value.and_then(|value| first_problem::<Self>(codes::SETTINGS, &value));
            problem
                .unwrap_or_else(|| Diagnostic::error(codes::SETTINGS, error.message().trim()))
                .at(span)
        })
    }
}

/// Returns the settings that a render may read. Without the others, a live database renders nothing when they change.
#[salsa::tracked(lru = 65536)]
pub(crate) fn read_settings<'db>(db: &'db dyn Db, key: PlaceKey<'db>) -> Outcome<Settings> {
    let mut settings = read_all_settings(db, key).clone()?;
    settings.publication = Publication::default();
    settings.defaults = Defaults::default();
    settings.accept.clear();
    settings.validation.policies.clear();
    settings.project.exclude.clear();
    Ok(settings)
}

/// Returns the settings of the project whose root is at the key. A single file can be rendered without any.
#[salsa::tracked(lru = 65536)]
pub(crate) fn read_all_settings<'db>(db: &'db dyn Db, key: PlaceKey<'db>) -> Outcome<Settings> {
    let home = key.place(db);
    let file = home.join(FILE);
    match files::bytes(db, &file)? {
        Some(bytes) => Ok(Settings::parse(&file.to_string(), bytes)?),
        None if home.source.is_none() => Ok(Settings::default()),
        None => Err(Diagnostic::error(codes::PROJECT_NOT_FOUND, format!("{file} does not exist"))
            .fix("set `source.rendererConfig.projectPath` to the folder of that repository that holds nyl.toml")
            .into()),
    }
}

/// Returns the vendor folder, or an empty text if there is none. It is a query of its own so that other settings are no
/// dependency of a walk.
#[salsa::tracked(returns(deref))]
pub(crate) fn vendor_folder(db: &dyn Db) -> String {
    let vendor = read_settings(db, PlaceKey::new(db, Place::default()))
        .as_ref()
        .ok()
        .and_then(|settings| settings.vendor.as_ref());
    vendor.map_or("", Vendor::folder).into()
}

/// Returns the globs of what is left out of the searches in the project.
#[salsa::tracked(returns(deref))]
pub(crate) fn exclusions(db: &dyn Db) -> Vec<String> {
    let settings = read_all_settings(db, PlaceKey::new(db, Place::default()));
    let globs = settings
        .iter()
        .flat_map(|settings| &settings.project.exclude);
    globs.map(|Exclusion(glob)| glob.clone()).collect()
}

/// Returns the folder in which new control resources are created.
#[salsa::tracked(returns(deref))]
pub(crate) fn scaffold_folder(db: &dyn Db) -> String {
    let settings = read_settings(db, PlaceKey::new(db, Place::default()))
        .as_ref()
        .ok();
    let named = settings.and_then(|settings| settings.project.gitops_scaffold_path.as_deref());
    Place::local(named.unwrap_or("config")).path.to_string()
}

/// Warns of each search path that is named and not there.
pub(crate) fn check_search_paths(db: &dyn Db) -> Diagnostics {
    let Ok(Settings { project, .. }) = read_settings(db, PlaceKey::new(db, Place::default()))
    else {
        return Vec::new();
    };
    let text = files::bytes(db, &Place::local(FILE))
        .ok()
        .flatten()
        .and_then(|bytes| files::decode(&FILE, bytes).ok());
    let text = text.unwrap_or_default();
    let named = project
        .components_search_paths
        .iter()
        .chain(&project.helm_chart_search_paths)
        .flatten();
    let mut warnings = Vec::new();
    for folder in named {
        if let Ok(Some(_)) = files::listing(db, PlaceKey::new(db, Place::local(folder))) {
            continue;
        }
        let quoted = format!("\"{folder}\"");
        let span = match text.find(&quoted) {
            Some(at) => Span::new(FILE, &text, at..at + quoted.len()),
            None => Span::whole_file(FILE),
        };
        warnings.push(
            Diagnostic::warning(
                codes::SEARCH_PATH,
                format!("the search path `{folder}` does not exist"),
            )
            .at(span),
        );
    }
    warnings
}

impl<'db> Tracer<'db> {
    pub(crate) fn settings(&mut self, home: &Place) -> Outcome<&'db Settings> {
        let fact = files::fact_at(home, || Fact::Settings(home.clone()));
        self.read(fact, |db, _| {
            read_settings(db, PlaceKey::new(db, home.clone()))
        })
        .as_ref()
        .map_err(Clone::clone)
    }
}
