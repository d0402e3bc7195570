//! Renders one chart with the built-in engine and with `helm`, and says whether they agree.

mod keeping;
pub mod reuse;
pub mod usage;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Arc;
use std::time::SystemTime;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use nyl_helm::compare::{Difference, compare, read_stream};
use nyl_helm::{
    Chart, ChartRequest, ErrorKind, Files, HELM_VERSION, HelmBuild, Manifest, ManifestPool,
    Rendered, SchemaLoader, SchemaReference, read_values,
};
use nyl_yaml::Value;

pub use keeping::{Published, objects_of};

const KUBE_VERSION: &str = "1.33.0";
const API_VERSION: &str = "monitoring.coreos.com/v1";

/// How often Helm is run to find its own unsteady fields. Go walks a map of two keys in the same
/// order seven times out of eight, so two runs may agree by luck.
const MOST_RUNS: usize = 40;

/// One render to compare: a chart's folder or archive, and perhaps a values file.
pub struct Case {
    pub name: String,
    pub chart: PathBuf,
    pub values: Option<PathBuf>,
}

/// How the two engines compare on one case.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The same objects, apart from this many fields that differ between two runs of Helm.
    Same {
        ignored: usize,
    },
    BothFail,
    Unsupported(String),
    Different(String),
}

/// The `helm` program.
pub struct Helm {
    /// The version, Git commit and Go version that it reports, which charts can print.
    build: [String; 3],
    /// A folder that keeps what it printed for each case.
    keep: Option<PathBuf>,
    /// The built-in engine reuses manifests from case to case, as it does in a fleet.
    pool: ManifestPool,
}

/// Declines every schema that refers to another document, so that no comparison needs a network.
pub struct NoDocuments;

impl SchemaLoader for NoDocuments {
    fn load(&mut self, _: &SchemaReference) -> Result<Arc<[u8]>, nyl_helm::Error> {
        Err(nyl_helm::Error::unsupported("loading a document"))
    }
}

/// Returns the request that both engines get, with these values.
pub fn request(values: &Value) -> ChartRequest<'_> {
    static API_VERSIONS: std::sync::LazyLock<[String; 1]> =
        std::sync::LazyLock::new(|| [API_VERSION.into()]);
    ChartRequest {
        name: "demo",
        namespace: "apps",
        values,
        kube_version: Some(KUBE_VERSION),
        api_versions: &*API_VERSIONS,
        include_crds: true,
        helm: HelmBuild::default(),
        now: SystemTime::now(),
        seed: None,
        follows_steady_values: true,
        pool: None,
    }
}

impl Case {
    fn load(&self) -> Result<Result<Chart, nyl_helm::Error>> {
        Ok(match self.chart.is_dir() {
            true => Chart::load(&read_folder(&self.chart)?),
            false => Chart::load_archive(&fs::read(&self.chart)?),
        })
    }
}

pub fn read_folder(folder: &Path) -> Result<Files> {
    let mut files = Files::new();
    for entry in walkdir::WalkDir::new(folder).follow_links(true) {
        let entry = entry?;
        if entry.file_type().is_file() {
            files.insert(
                entry.path().strip_prefix(folder)?.to_string_lossy().into(),
                fs::read(entry.path())?.into(),
            );
        }
    }
    Ok(files)
}

impl Helm {
    pub fn find(keep: Option<PathBuf>) -> Result<Self> {
        let output = Command::new("helm")
            .args([
                "version",
                "--template",
                "{{.Version}} {{.GitCommit}} {{.GoVersion}}",
            ])
            .output();
        let printed = String::from_utf8(output.context("cannot run helm")?.stdout)?;
        ensure!(
            printed.starts_with(&format!("v{HELM_VERSION}.")),
            "this needs Helm {HELM_VERSION}, and found {printed}"
        );
        let mut words = printed.split(' ').map(String::from);
        if let Some(folder) = &keep {
            fs::create_dir_all(folder)?;
        }
        Ok(Self {
            build: std::array::from_fn(|_| words.next().unwrap_or_default()),
            keep,
            pool: ManifestPool::default(),
        })
    }

    /// Returns the manifests of Helm's `number`th run on a case, or its complaint. A run that was
    /// kept is not made again.
    pub fn template(&self, case: &Case, number: usize) -> Result<Result<Vec<Manifest>, String>> {
        let kept = |suffix| {
            Some(
                self.keep
                    .as_ref()?
                    .join(format!("{}.{number}{suffix}", case.name.replace('/', "__"))),
            )
        };
        let read = |suffix| kept(suffix).map_or(Err(io::ErrorKind::NotFound.into()), fs::read);
        let (succeeded, printed) = match (read(""), read(".failed")) {
            (Ok(printed), _) => (true, printed),
            (_, Ok(printed)) => (false, printed),
            _ => {
                let output = run_template(case)?;
                let (suffix, printed) = if output.status.success() {
                    ("", output.stdout)
                } else {
                    (".failed", output.stderr)
                };
                if let Some(path) = kept(suffix) {
                    fs::write(path, &printed)?;
                }
                (output.status.success(), printed)
            }
        };
        let printed = String::from_utf8_lossy(&printed);
        Ok(if succeeded {
            Ok(read_stream(&printed).collect())
        } else {
            Err(printed.trim().into())
        })
    }

    /// Renders a case with both engines, and compares the results.
    pub fn judge(&self, case: &Case) -> Result<Verdict> {
        let rendered = match self.render_built_in(case, &mut Published::default())? {
            // Helm is not asked, since it would fetch what a schema refers to.
            Err(error) if error.kind() != ErrorKind::Failed => {
                return Ok(Verdict::Unsupported(error.to_string()));
            }
            rendered => rendered,
        };
        Ok(match (rendered, self.template(case, 1)?) {
            (Err(_), Err(_)) => Verdict::BothFail,
            (Ok(_), Err(complaint)) => Verdict::Different(format!("only Helm fails: {complaint}")),
            (Err(error), Ok(_)) => {
                Verdict::Different(format!("only the built-in engine fails: {error}"))
            }
            (Ok(rendered), Ok(reference)) => self.judge_objects(case, &rendered, &reference)?,
        })
    }

    /// Renders a case over its own output, and then over Helm's. Both must come back unchanged, with
    /// every generated value kept. It returns `None` if the case generates nothing.
    pub fn judge_keeping(&self, case: &Case) -> Result<Option<Vec<String>>> {
        let first = self.render_built_in(case, &mut Published::default())?;
        let Some(first) = first.ok().filter(|first| !first.generated.is_empty()) else {
            return Ok(None);
        };
        let of_helm = self.template(case, 1)?.map_err(anyhow::Error::msg)?;
        let mut faults = Vec::new();
        for (whose, earlier) in [("its own", &first.manifests), ("Helm's", &of_helm)] {
            let again = self.render_built_in(case, &mut Published::new(objects_of(earlier)))??;
            let found = keeping::faults(&first, earlier, &again);
            faults.extend(
                found
                    .iter()
                    .map(|fault| format!("over {whose} output, {fault}")),
            );
        }
        Ok(Some(faults))
    }

    fn render_built_in(
        &self,
        case: &Case,
        baseline: &mut Published,
    ) -> Result<Result<Rendered, nyl_helm::Error>> {
        let chart = case.load()?;
        let values = read_values(
            "values",
            &case
                .values
                .as_ref()
                .map(fs::read)
                .transpose()?
                .unwrap_or_default(),
        );
        let [version, git_commit, go_version] = &self.build;
        let helm = HelmBuild {
            version,
            git_commit,
            go_version,
        };
        Ok(chart.and_then(|chart| {
            let values = values?;
            let request = ChartRequest {
                helm,
                pool: Some(&self.pool),
                ..request(&values)
            };
            chart.check_values(&values, &mut NoDocuments)?;
            chart.render_over(&request, baseline)
        }))
    }

    /// Compares two outputs, and excuses only the fields in which Helm differs from itself.
    fn judge_objects(
        &self,
        case: &Case,
        rendered: &Rendered,
        reference: &[Manifest],
    ) -> Result<Verdict> {
        let mut left = compare(reference, &rendered.manifests);
        let ignored = left.len();
        for number in (2..=MOST_RUNS).take_while(|_| ignored > 0) {
            let unsteady = self
                .template(case, number)?
                .map(|again| compare(reference, &again))
                .unwrap_or_default();
            let excuses = |one: &Difference, by: &Difference| {
                one.source == by.source && one.is_within(by.field.as_ref())
            };
            left.retain(|difference| !unsteady.iter().any(|known| excuses(difference, known)));
            if left.is_empty() {
                break;
            }
        }
        if let Some(first) = left.first() {
            return Ok(Verdict::Different(format!(
                "{} fields, such as {}",
                left.len(),
                first.describe(reference)
            )));
        }
        // The engine must also have known that each of those fields would differ.
        let is_foreseen = |difference: &Difference| {
            rendered
                .influences
                .iter()
                .any(|known| difference.is_within(known.reaches.as_ref()))
        };
        Ok(
            match compare(&rendered.manifests, reference)
                .iter()
                .find(|difference| !is_foreseen(difference))
            {
                Some(missed) => Verdict::Different(format!(
                    "nothing random was seen to reach {}",
                    missed.describe(&rendered.manifests)
                )),
                None => Verdict::Same { ignored },
            },
        )
    }
}

/// Runs `helm template` with the arguments that match [`request`].
fn run_template(case: &Case) -> io::Result<Output> {
    let mut helm = Command::new("helm");
    helm.env("TZ", "UTC");
    helm.args(["template", "demo", "--namespace", "apps", "--include-crds"]);
    helm.args(["--kube-version", KUBE_VERSION]);
    helm.args(["--api-versions", API_VERSION]);
    helm.arg(std::path::absolute(&case.chart)?);
    if let Some(values) = &case.values {
        helm.arg("--values").arg(values);
    }
    helm.output()
}
