//! Renders a chart with the built-in engine, with the `helm` program, or with both.

use std::sync::{Arc, Mutex};

use nyl_cache::Digest;
use nyl_diagnostic::{Diagnostic, Outcome, codes};
use nyl_helm::compare::{compare, read_stream};
use nyl_helm::generated::ObjectName;
use nyl_helm::{ChartRequest, ErrorKind, HELM_VERSION, HelmBuild, Manifest, Rendered, read_values};
use nyl_yaml::Value;

use super::explain::ChartExplainer;
use super::generated::{self, ChartValues, OwnBaseline};
use super::load::{LoadedChart, Parsed};
use super::schemas::SchemaSources;
use super::unused::UnusedValues;
use super::{
    ChartCall, ChartOutput, ChartWarning, FieldPath, ParsedManifests, RandomOwner, chosen_engine,
    dependencies, helm_version, random_seed,
};

use crate::db::world::{Event, HelmArguments};
use crate::db::{Fact, Pack, Tracer};
use crate::project::settings::HelmEngine;

/// The starts of the names of the template functions that draw random values.
const DRAWING: [&str; 14] = [
    "randAlpha",
    "randAscii",
    "randBytes",
    "randInt",
    "randNumeric",
    "uuidv4",
    "shuffle",
    "genCA",
    "genPrivateKey",
    "genSelfSignedCert",
    "genSignedCert",
    "bcrypt",
    "htpasswd",
    "encryptAES",
];

/// Renders a chart with the chosen engine. Without an owner, a chart that draws random values gives an output without
/// text.
pub(super) fn render(
    tracer: &mut Tracer<'_>,
    call: &ChartCall,
    owner: Option<&RandomOwner>,
) -> Outcome<ChartOutput> {
    let loaded = &*tracer.loaded_chart(&call.chart)?;
    let engine = *tracer.read(Fact::HelmEngine, |db, _| chosen_engine(db));
    let mut job = ChartRender {
        tracer,
        call,
        loaded,
        owner,
    };
    if engine == HelmEngine::External {
        return job.external(None);
    }
    let parsed = loaded.parsed();
    let explainer = job.explainer(parsed);
    let Some(outcome) = job.built_in(parsed, engine == HelmEngine::Verify, HelmBuild::default())?
    else {
        return Ok(ChartOutput::default());
    };
    match outcome {
        Err(error) if error.kind() == ErrorKind::Unsupported && engine == HelmEngine::Verify => {
            let unverified = "nothing was verified, because only `helm` can render this chart";
            Err(explainer.error(&error).note(unverified).into())
        }
        Err(error) if error.kind() == ErrorKind::Unsupported && engine == HelmEngine::Auto => {
            let reason = format!("not built in: {error}");
            job.external(Some(&reason)).map_err(|all| {
                all.into_iter()
                    .map(|problem| problem.note(&reason))
                    .collect()
            })
        }
        Err(error) => {
            let problem = explainer.error(&error);
            if engine == HelmEngine::Verify && error.kind() == ErrorKind::Failed {
                job.verify_failure(&problem)?;
            }
            Err(problem.into())
        }
        Ok(rendered) => {
            let mut warnings = Vec::new();
            if engine == HelmEngine::Verify {
                warnings.extend(job.verify(parsed, &rendered)?);
            }
            Ok(ChartOutput {
                text: Some(pack_manifests(job.tracer, &rendered.manifests)),
                owner: owner.cloned(),
                warnings,
                unkept_warnings: explainer.influences(&rendered, job.seed().is_some()),
                generated: generated::traced(rendered.generated),
                missing_api_versions: rendered.missing_api_versions,
                printed: rendered.printed.map(Digest),
                unused_values: UnusedValues::new(call, rendered.unused_values),
                parsed: ParsedManifests(Mutex::new(Some(rendered.manifests))),
            })
        }
    }
}

/// Returns [`nyl_helm::Chart::digest_printed`] for a call.
pub(super) fn digest_printed(tracer: &mut Tracer<'_>, call: &ChartCall) -> Option<Digest> {
    let loaded = tracer.loaded_chart(&call.chart).ok()?;
    let values = read_values("spec.values", call.arguments.values.as_bytes()).ok()?;
    let request = plain_request(tracer, &call.arguments, &values);
    let chart = loaded.parsed().as_ref().ok()?;
    chart.digest_printed(&request).map(Digest)
}

/// Returns the request for a render that has no seed, and is neither verified nor shared.
fn plain_request<'r>(
    tracer: &Tracer<'_>,
    arguments: &'r HelmArguments,
    values: &'r Value,
) -> ChartRequest<'r> {
    ChartRequest {
        name: &arguments.name,
        namespace: &arguments.namespace,
        values,
        kube_version: arguments.kube_version.as_deref(),
        api_versions: &arguments.api_versions,
        include_crds: arguments.include_crds,
        helm: HelmBuild::default(),
        now: tracer.now(),
        seed: None,
        follows_steady_values: false,
        pool: None,
    }
}

/// Returns the pack of what `helm template` prints for these manifests.
fn pack_manifests(tracer: &Tracer<'_>, manifests: &[Manifest]) -> Pack {
    let sharing = tracer.sharing();
    let mut writer = tracer.pack_writer(sharing.as_ref().map(|it| &it.texts));
    for manifest in manifests {
        let name = writer.name(&manifest.text, || manifest.source.to_string());
        writer.append(name, |pack| pack.extend(manifest.printed()));
    }
    writer.finish()
}

/// Returns the objects in what the `helm` program printed, with the items of each list.
fn printed_objects(text: &str) -> Vec<Value> {
    let mut objects = Vec::new();
    for object in read_stream(text).flat_map(|manifest| manifest.objects.unwrap_or_default()) {
        match object.value["items"].as_array() {
            Some(items) => objects.extend(items.iter().cloned()),
            None => objects.push(Arc::unwrap_or_clone(object.value)),
        }
    }
    objects
}

/// One render of a chart while it runs.
struct ChartRender<'j, 'db> {
    tracer: &'j mut Tracer<'db>,
    call: &'j ChartCall,
    loaded: &'j LoadedChart,
    owner: Option<&'j RandomOwner>,
}

impl<'j, 'db: 'j> ChartRender<'j, 'db> {
    fn explainer(&self, parsed: &'j Parsed) -> ChartExplainer<'j> {
        ChartExplainer {
            chart: &self.call.chart,
            files: &self.loaded.files,
            parsed: parsed.as_ref().ok(),
        }
    }

    /// Returns the chart and the values for it, which have met its schemas if `checks`. It fails if a document that a
    /// schema refers to cannot be had.
    fn prepare<'p>(
        &mut self,
        parsed: &'p Parsed,
        checks: bool,
    ) -> Result<Result<(&'p nyl_helm::Chart, Value), nyl_helm::Error>, Diagnostic> {
        let arguments = &self.call.arguments;
        let values = read_values("spec.values", arguments.values.as_bytes());
        let (chart, values) = match (parsed, values) {
            (Ok(chart), Ok(values)) => (chart, values),
            (Err(error), _) => return Ok(Err(error.clone())),
            (_, Err(error)) => return Ok(Err(error)),
        };
        if !checks || arguments.skip_schema_validation {
            return Ok(Ok((chart, values)));
        }
        let sources = SchemaSources::new(self.tracer, &self.call.chart, &self.loaded.files);
        Ok(sources.check(chart, &values)?.map(|()| (chart, values)))
    }

    /// Returns the seed of the owner's random values, if the user has set one. The chart's values are no part of it, so
    /// that editing them rotates nothing.
    fn seed(&mut self) -> Option<[u8; 32]> {
        let owner = self.owner?;
        let arguments = &self.call.arguments;
        let seed = self
            .tracer
            .read(Fact::RandomSeed, |db, _| random_seed(db))
            .as_ref()?;
        let names = [
            owner.target.as_deref().unwrap_or(""),
            &owner.release,
            &arguments.namespace,
            &arguments.name,
        ];
        Some(Digest::of(&[&seed.0, names.join("\0").as_bytes()].concat()).0)
    }

    /// Renders with the built-in engine. It returns `None` if the chart draws random values and has no owner, and
    /// fails if the baseline cannot be read.
    fn built_in(
        &mut self,
        parsed: &Parsed,
        is_verified: bool,
        helm: HelmBuild<'_>,
    ) -> Result<Option<Result<Rendered, nyl_helm::Error>>, Diagnostic> {
        let arguments = &self.call.arguments;
        // A render for one owner follows the shared one, which has checked the same values.
        let (chart, values) = match self.prepare(parsed, self.owner.is_none())? {
            Ok(prepared) => prepared,
            Err(error) => return Ok(Some(Err(error))),
        };
        let sharing = self.tracer.sharing();
        let request = ChartRequest {
            helm,
            seed: self.seed(),
            follows_steady_values: is_verified,
            pool: sharing.as_ref().map(|it| &it.manifests),
            ..plain_request(self.tracer, arguments, &values)
        };
        let Some(owner) = self.owner else {
            return Ok(chart.render_steady(&request));
        };
        let mut baseline = OwnBaseline::new(self.tracer, owner);
        let outcome = chart.render_over(&request, &mut baseline);
        baseline.finish()?;
        Ok(Some(outcome))
    }

    /// Renders with the `helm` program. `fallback` says why the built-in engine declined.
    fn external(&mut self, fallback: Option<&str>) -> Outcome<ChartOutput> {
        if self.owner.is_none() && self.may_draw() {
            return Ok(ChartOutput::default());
        }
        let version = self.helm_version()?;
        let text = self.run_helm()?;
        let warnings = fallback
            .and_then(|reason| self.name_version(version, reason))
            .into_iter()
            .collect();
        Ok(ChartOutput {
            generated: self.untraced_values(&text)?,
            text: Some(self.tracer.keep(text.into_bytes())),
            owner: self.owner.cloned(),
            warnings,
            ..ChartOutput::default()
        })
    }

    /// Compares what the `helm` program printed with the baseline, if the chart may draw: all of each Secret, and
    /// elsewhere the fields that a second run prints otherwise.
    fn untraced_values(&mut self, text: &str) -> Outcome<ChartValues> {
        let Some(owner) = self.owner else {
            return Ok(Vec::new());
        };
        let again = printed_objects(&self.run_helm()?);
        let mut again = again
            .iter()
            .map(|it| (ObjectName::of(it), it))
            .collect::<Vec<_>>();
        let mut baseline = OwnBaseline::new(self.tracer, owner);
        let mut found = Vec::new();
        for object in printed_objects(text) {
            let name = ObjectName::of(&object);
            // An object whose name is random has no namesake.
            let twin = (again.iter().position(|(other, _)| *other == name))
                .or_else(|| again.iter().position(|(other, _)| other.kind == name.kind))
                .map(|at| again.remove(at).1);
            let values = baseline
                .untraced(&object)
                .or_else(|| baseline.varying(&object, twin?));
            found.extend(values.map(|values| (name, values)));
        }
        baseline.finish()?;
        Ok(found)
    }

    /// Returns whether the chart might draw a random value. The program does not tell what it drew, so any mention of
    /// such a function counts, and so does a packed subchart.
    fn may_draw(&self) -> bool {
        let mentions = |text: &[u8]| {
            DRAWING
                .iter()
                .any(|name| memchr::memmem::find(text, name.as_bytes()).is_some())
        };
        mentions(self.call.arguments.values.as_bytes())
            || self
                .loaded
                .files
                .iter()
                .any(|(path, bytes)| path.ends_with(".tgz") || mentions(bytes))
    }

    /// Fails if the `helm` program prints anything else than `rendered`, apart from the fields that change with each
    /// render or with the build of Helm.
    fn verify(&mut self, parsed: &Parsed, rendered: &Rendered) -> Outcome<Option<ChartWarning>> {
        let version = self.helm_version()?;
        let text = self.run_helm().map_err(|problems| {
            let verdict = differs(version, "whether the chart can be rendered");
            [vec![verdict], problems].concat()
        })?;
        // An influence that reaches no field in particular would excuse everything.
        let unsteady = rendered.influences.iter().flat_map(|it| &it.reaches);
        let mut differences = compare(&rendered.manifests, &Vec::from_iter(read_stream(&text)));
        differences.retain(|found| !unsteady.clone().any(|field| found.is_within(Some(field))));
        if !differences.is_empty() {
            let by_build = self.fields_of_helm_build(parsed, rendered)?;
            differences.retain(|found| !by_build.iter().any(|it| found.is_within(Some(it))));
        }
        let mut described = differences
            .iter()
            .map(|difference| difference.describe(&rendered.manifests));
        match described.next() {
            Some(first) => {
                let others = described.take(10).map(|other| format!("and on {other}"));
                let is_reshaped = rendered.influences.iter().any(|it| it.reaches.is_none());
                let doubt = is_reshaped.then(|| {
                    "a random value or the order of `keys` decides what this chart prints, so it cannot be verified"
                        .to_owned()
                });
                let notes = others.chain(doubt);
                Err(notes
                    .fold(differs(version, &first), Diagnostic::note)
                    .into())
            }
            None => Ok(self.name_version(version, "verified")),
        }
    }

    /// Returns the fields that `.Capabilities.HelmVersion` reaches, by rendering for another build.
    fn fields_of_helm_build(
        &mut self,
        parsed: &Parsed,
        rendered: &Rendered,
    ) -> Result<Vec<(usize, FieldPath)>, Diagnostic> {
        let other = HelmBuild {
            version: &format!("v{HELM_VERSION}.99"),
            git_commit: "other",
            go_version: "other",
        };
        let Some(Ok(varied)) = self.built_in(parsed, false, other)? else {
            return Ok(Vec::new());
        };
        let differences = compare(&rendered.manifests, &varied.manifests);
        Ok(differences.into_iter().filter_map(|it| it.field).collect())
    }

    /// Fails if the `helm` program can render a chart that the built-in engine refused with `problem`.
    fn verify_failure(&mut self, problem: &Diagnostic) -> Outcome<()> {
        let version = self.helm_version()?;
        match self.run_helm() {
            Ok(_) => Err(vec![
                differs(version, "whether the chart can be rendered"),
                problem.clone(),
            ]),
            Err(_) => Ok(()),
        }
    }

    fn helm_version(&mut self) -> Result<&'db str, Diagnostic> {
        self.tracer
            .read(Fact::HelmVersion, |db, _| helm_version(db))
            .as_deref()
            .map_err(Clone::clone)
    }

    /// Runs the `helm` program. It would fetch what a schema refers to, past `--offline` and the vendor folder, so such
    /// a chart's values are checked here instead.
    fn run_helm(&mut self) -> Outcome<String> {
        let LoadedChart { digest, files, .. } = self.loaded;
        let mut arguments = HelmArguments::clone(&self.call.arguments);
        if !arguments.skip_schema_validation && nyl_helm::may_refer_elsewhere(files) {
            let parsed = self.loaded.parsed();
            if let Err(error) = self.prepare(parsed, true)? {
                let problem = self.explainer(parsed).error(&error);
                return Err(match error.kind() {
                    ErrorKind::Unsupported => problem
                        .note("only the built-in engine checks a schema that refers to other documents")
                        .fix("set `skipSchemaValidation: true` on the HelmChart"),
                    _ => problem,
                }
                .into());
            }
            arguments.skip_schema_validation = true;
        }
        let narrowed = dependencies::narrowed_to_lock(files);
        let files = narrowed.as_ref().unwrap_or(files);
        Ok(self.tracer.helm_template(*digest, files, &arguments)?)
    }

    /// Says which program ran and why, and warns unless it is the release that the built-in engine follows.
    fn name_version(&self, version: &str, why: &str) -> Option<ChartWarning> {
        let chart = self.call.chart.to_string();
        self.tracer.report(Event::RanHelm {
            chart,
            version: version.into(),
            why: why.into(),
        });
        let message = format!(
            "`helm` is {version}, and may render this chart otherwise than Helm {HELM_VERSION}"
        );
        (!version.starts_with(&format!("v{HELM_VERSION}.")))
            .then(|| (None, Diagnostic::warning(codes::HELM_VERSION, message)))
    }
}

fn differs(version: &str, what: &str) -> Diagnostic {
    Diagnostic::error(
        codes::HELM_DIFFERS,
        format!("the built-in engine and `helm` {version} disagree on {what}"),
    )
}
