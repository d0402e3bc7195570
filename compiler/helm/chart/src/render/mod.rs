//! One render. It plans the charts, runs their templates (`templates`), follows random values, keys
//! and the clock into the output (`influence`), and keeps those of an earlier render (`generated`).
//! `usage` tells what the templates do with the values.

pub mod generated;
mod influence;
mod run;
mod templates;
pub mod usage;

use std::collections::BTreeSet;
use std::time::SystemTime;

use nyl_go_template::{Error, Frame, Heap, Result};
use nyl_helm_functions::{Entropy, Pins, Site};
use nyl_yaml::Value as Data;

use self::generated::{Baseline, GeneratedObject, NoBaseline};
use self::run::Runner;
use self::templates::TemplateSet;
use self::usage::UnusedValue;
use crate::capabilities::Capabilities;
use crate::compare::{Path, read_stream_with};
use crate::output::PrintedFile;
use crate::plan::{ChartInstance, is_in_range, plan};
use crate::{Chart, HelmBuild, Manifest, ManifestPool};

/// The input of one render, which is what `helm template` gets as arguments.
#[derive(Clone, Copy)]
pub struct ChartRequest<'r> {
    pub name: &'r str,
    pub namespace: &'r str,
    /// The values that override the chart's own, as a mapping or null.
    pub values: &'r Data,
    pub kube_version: Option<&'r str>,
    pub api_versions: &'r [String],
    pub include_crds: bool,
    pub helm: HelmBuild<'r>,
    pub now: SystemTime,
    /// A seed that makes values of [`crate::Origin::Random`] the same on every render.
    pub seed: Option<[u8; 32]>,
    /// Whether to also follow what is steady here but not in Helm: seeded values, and the order of
    /// `keys`.
    pub follows_steady_values: bool,
    /// Where to find the manifests that other renders have parsed.
    pub pool: Option<&'r ManifestPool>,
}

impl ChartRequest<'_> {
    fn capabilities<'a>(&'a self, heap: &'a Heap) -> Result<Capabilities<'a>> {
        Capabilities::new(heap, self.kube_version, self.api_versions, self.helm)
    }
}

/// The result of a render.
#[derive(Debug)]
pub struct Rendered {
    /// The manifests, in Helm's order.
    pub manifests: Vec<Manifest>,
    pub influences: Vec<Influence>,
    /// The objects that hold generated values.
    pub generated: Vec<GeneratedObject>,
    /// What the chart asked `.Capabilities.APIVersions.Has` for, and was told is not there.
    pub missing_api_versions: BTreeSet<String>,
    /// If it was told so, what [`Chart::digest_printed`] would give.
    pub printed: Option<[u8; 32]>,
    pub unused_values: Vec<UnusedValue>,
}

/// A call whose value reached the output.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Influence {
    pub site: Site,
    /// The number of a manifest, and a field of its object. It is `None` if the value decides what
    /// is printed at all.
    pub reaches: Option<(usize, Path)>,
}

/// What one pass over the templates gave.
struct TemplateRun {
    /// The output of each file, sorted by its name.
    printed: Vec<PrintedFile>,
    findings: FirstFindings,
    /// The name that each file has in the machine, and its path below the top chart.
    paths: Vec<(String, String)>,
}

/// What only the first run of a render looks for.
#[derive(Default)]
struct FirstFindings {
    crds: Vec<Manifest>,
    unused_values: Vec<UnusedValue>,
}

impl Chart {
    /// Renders the chart, and finds the fields that random values, keys and the clock reach.
    pub fn render(&self, request: &ChartRequest<'_>) -> Result<Rendered> {
        self.render_over(request, &mut NoBaseline)
    }

    /// Renders the chart with the generated values of an earlier render. A chart that generates
    /// nothing asks nothing of `baseline`.
    pub fn render_over(
        &self,
        request: &ChartRequest<'_>,
        baseline: &mut dyn Baseline,
    ) -> Result<Rendered> {
        self.render_with(request, &Entropy::new(request.now, request.seed), baseline)
    }

    /// Renders the chart unless it uses a random value, a key or the clock, in which case it
    /// quickly returns `None`. A result may be shared between equal requests.
    pub fn render_steady(&self, request: &ChartRequest<'_>) -> Option<Result<Rendered>> {
        let entropy = Entropy::new(request.now, None).refusing();
        Some(self.render_with(request, &entropy, &mut NoBaseline)).filter(|_| !entropy.was_drawn())
    }

    /// Returns a digest of all that the templates print, which costs far less than a render. It is `None` if they
    /// fail, or use a random value, a key or the clock.
    pub fn digest_printed(&self, request: &ChartRequest<'_>) -> Option<[u8; 32]> {
        let entropy = Entropy::new(request.now, None).refusing();
        entropy.start_run(Pins::default(), true);
        let run = self.run(request, &entropy, false).ok()?;
        (!entropy.was_drawn()).then(|| digest_of(&run.printed))
    }

    fn render_with(
        &self,
        request: &ChartRequest<'_>,
        entropy: &Entropy,
        baseline: &mut dyn Baseline,
    ) -> Result<Rendered> {
        check_release_name(request.name)?;
        if self.metadata.is_library() {
            return Err(Error::failed(
                "a library chart cannot be rendered by itself",
            ));
        }
        let runner = Runner {
            chart: self,
            request,
            entropy,
        };
        let (draft, findings) = runner.first_run()?;
        let reaches = runner.follow_sites(&draft)?;
        let mut influences = influence::influences(request, &draft, &reaches);
        let (mut output, generated) = generated::keep(runner, draft, &reaches, baseline)?;
        let missing_api_versions = std::mem::take(&mut output.record.missing_api_versions);
        let was_denied = !missing_api_versions.is_empty() && !entropy.was_drawn();
        let printed = was_denied.then(|| digest_of(&output.printed));
        let (places, manifests): (Vec<_>, _) = output
            .arranged(findings.crds, request.pool)?
            .into_iter()
            .unzip();
        influence::renumber(&mut influences, &places);
        Ok(Rendered {
            manifests,
            influences,
            generated,
            missing_api_versions,
            printed,
            unused_values: findings.unused_values,
        })
    }

    /// Fails if the chart's `kubeVersion` rules out the given version.
    fn check_kube_version(&self, given: &str) -> Result<()> {
        let wanted = &self.metadata.kube_version;
        if wanted.is_empty() || is_in_range(wanted, given) {
            return Ok(());
        }
        let error = Error::failed(format!(
            "the chart requires Kubernetes {wanted}, and this is {given}"
        ));
        Err(error.at(Frame::new("Chart.yaml", b"", 0)))
    }

    /// Runs all templates on a new heap. Only the first run checks the request, reads `crds/`
    /// and looks for unused values.
    fn run(
        &self,
        request: &ChartRequest<'_>,
        entropy: &Entropy,
        is_first: bool,
    ) -> Result<TemplateRun> {
        let heap = &Heap::default();
        let (root, values) = plan(heap, self, request.values)?;
        let capabilities = request.capabilities(heap)?;
        let mut findings = FirstFindings::default();
        if is_first {
            self.check_kube_version(capabilities.plain_kube_version)?;
            if request.include_crds {
                add_crds(&root, root.name, request.pool, &mut findings.crds)?;
            }
        }
        let mut templates = TemplateSet::new(heap, request, capabilities);
        templates.add(&root, values, root.name)?;
        let paths = templates.paths();
        let watched = is_first.then(|| usage::keys_to_watch(self, request.values));
        let is_watching = watched
            .flatten()
            .map(|keys| heap.watch.start(keys))
            .is_some();
        let printed = templates
            .print(entropy)
            .map_err(|error| error.rename_files(|name| path_of(&paths, name)))?;
        if is_watching {
            let read = heap.watch.read_keys();
            findings.unused_values = usage::find_unused(&root, request.values, read);
        }
        Ok(TemplateRun {
            printed,
            findings,
            paths,
        })
    }
}

fn digest_of(printed: &[PrintedFile]) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new();
    for file in printed {
        for part in [file.source.as_bytes(), &file.text] {
            hasher.update(&part.len().to_le_bytes()).update(part);
        }
    }
    hasher.finalize().into()
}

/// Returns the path below the top chart of the file that has this name in the machine.
fn path_of(paths: &[(String, String)], name: &str) -> String {
    paths
        .iter()
        .find(|(known, _)| known == name)
        .map_or(name, |(_, path)| path)
        .into()
}

fn check_release_name(name: &str) -> Result<()> {
    let is_label = |label: &str| {
        let is_allowed =
            |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        !label.is_empty()
            && !label.starts_with('-')
            && !label.ends_with('-')
            && label.bytes().all(is_allowed)
    };
    if name.len() <= 53 && name.split('.').all(is_label) {
        return Ok(());
    }
    Err(Error::failed(format!(
        "the release name {name:?} is not a DNS name in lower case of at most 53 characters"
    )))
}

/// Collects the manifests in `crds/` of a chart and its subcharts, which are not templates.
fn add_crds(
    node: &ChartInstance<'_>,
    prefix: &str,
    pool: Option<&ManifestPool>,
    crds: &mut Vec<Manifest>,
) -> Result<()> {
    let is_manifest = |path: &str| {
        [".yaml", ".yml", ".json"]
            .iter()
            .any(|ending| path.to_ascii_lowercase().ends_with(ending))
    };
    for (path, bytes) in node
        .chart
        .files
        .iter()
        .filter(|(path, _)| path.starts_with("crds/") && is_manifest(path))
    {
        let text = crate::values::utf8(&format!("{}{path}", node.chart.folder), bytes)?;
        // Such a file is often what another chart printed, and then reads as several manifests in
        // Helm's output.
        let stream = ["---\n# Source: ", prefix, "/", path, "\n", text, "\n"].concat();
        crds.extend(read_stream_with(&stream, pool));
    }
    for child in &node.children {
        add_crds(
            child,
            &format!("{prefix}/charts/{}", child.name),
            pool,
            crds,
        )?;
    }
    Ok(())
}
