//! Replaces each generator among a Release's documents by what it yields, until only objects remain.

use std::rc::Rc;
use std::sync::Arc;

use nyl_cache::Sha256;
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes, gather};
use nyl_yaml::Value;

use super::chart::{GeneratedValues, RandomOwner};
use super::generator::{self, GeneratorJob};
use super::history::{Made, Maker, Work};
use super::lineage::Lineage;
use super::{
    ANNOTATION_PREFIX, DeniedApis, Hooks, Identity, Manifests, Release, ReleaseFile, kind_matches,
    role,
};
use crate::db::place::Place;
use crate::db::{Expansion, Fact, Tracer, options};
use crate::project::control::Role;
use crate::project::document::{Document, steps, text_at};

const MAX_DEPTH: usize = 10;
/// A limit on depth alone would let a chart that yields itself ten times run for ever.
const MAX_NESTED_GENERATORS: usize = 1_000;

/// What a Release's documents expand to. It lives until the objects are packed.
#[derive(Default)]
pub(super) struct Expanded<'m> {
    /// The objects in the order of the source, with any repeats.
    pub(super) objects: Vec<ExpandedObject<'m>>,
    /// The files that hold the Release's patches.
    pub(super) patch_files: Vec<(Place, Sha256)>,
    /// Whether `labels: {}` is left out of the files.
    pub(super) strips_empty_labels: bool,
    pub(super) helm_renders: usize,
    pub(super) denied_apis: Vec<DeniedApis>,
    pub(super) warnings: Diagnostics,
    pub(super) unkept_warnings: Diagnostics,
}

/// A Kubernetes object that can still be changed.
pub(super) struct ExpandedObject<'m> {
    /// Other targets may hold it too, so it is copied only to be changed.
    pub(super) value: Arc<Value>,
    pub(super) identity: Identity,
    pub(super) lineage: Lineage<'m>,
    pub(super) values: Option<Box<GeneratedValues>>,
}

/// The expansion of one Release while it runs. A generator reads through its tracer, and hands what it yields to
/// [`Self::add_yielded`].
pub(super) struct Expander<'m, 't, 'db> {
    pub(super) tracer: &'t mut Tracer<'db>,
    pub(super) entry: &'t ReleaseFile,
    /// This is `None` for a single file that is rendered without a Release.
    pub(super) release: Option<&'m Release>,
    pub(super) expanded: Expanded<'m>,
    max_depth: Option<usize>,
    nested_generators: usize,
    keeps_makers: bool,
}

/// Returns the objects of a Release, or the problems of all the documents that have any.
pub(super) fn expand<'m>(
    tracer: &mut Tracer<'_>,
    entry: &ReleaseFile,
    manifests: &'m Manifests,
) -> Outcome<Expanded<'m>> {
    run_expander(tracer, entry, manifests, false)
}

/// Does what [`expand`] does, and has each lineage tell how its document was yielded.
pub(super) fn expand_with_makers<'m>(
    tracer: &mut Tracer<'_>,
    entry: &ReleaseFile,
    manifests: &'m Manifests,
) -> Outcome<Expanded<'m>> {
    run_expander(tracer, entry, manifests, true)
}

fn run_expander<'m>(
    tracer: &mut Tracer<'_>,
    entry: &ReleaseFile,
    manifests: &'m Manifests,
    keeps_makers: bool,
) -> Outcome<Expanded<'m>> {
    let options = tracer.expansion();
    // Broken settings are reported once here, and not again for each document.
    tracer.settings(&entry.home)?;
    let mut expander = Expander {
        tracer,
        entry,
        release: manifests.release.as_ref().map(|(release, _)| release),
        expanded: Expanded::default(),
        max_depth: options.max_depth,
        nested_generators: 0,
        keeps_makers,
    };
    let mut outcomes = Vec::new();
    for (index, (file, document)) in manifests.documents.iter().enumerate() {
        if is_wanted(document, options) {
            let lineage = Lineage::written(file, document, index);
            outcomes.push(expander.add(document.value.clone().into(), &lineage));
            if role(&document.value) != Role::Foreign {
                outcomes.push(document.require_exact_versions());
            }
        }
    }
    gather(outcomes)?;
    Ok(expander.expanded)
}

/// Returns whether a document that the user wrote passes the command line's filter on kinds.
pub(super) fn is_wanted(document: &Document, options: &Expansion) -> bool {
    let Some(filter) = &options.only_source_kind else {
        return true;
    };
    kind_matches(
        filter,
        text_at(&document.value, &["apiVersion"]),
        text_at(&document.value, &["kind"]),
    )
}

impl<'db> Tracer<'db> {
    /// Returns the options that change what an expansion yields.
    pub(super) fn expansion(&mut self) -> &'db Expansion {
        self.read(Fact::Expansion, |db, _| &options(db).expansion)
    }
}

impl<'m> Expander<'m, '_, '_> {
    /// Takes in a document that a generator has yielded, which may itself be a generator. Other people's YAML may
    /// repeat a key, and that is only a warning.
    pub(super) fn add_yielded(
        &mut self,
        value: impl Into<Arc<Value>>,
        mut repeated_keys: Vec<String>,
        lineage: &Lineage<'m>,
    ) -> Outcome<()> {
        let value = value.into();
        repeated_keys.dedup();
        for key in &repeated_keys {
            let object =
                Identity::of(&value).map_or("a document".into(), |identity| identity.to_string());
            let warning = Diagnostic::warning(
                codes::YAML_REPEATED_KEY,
                format!("{object} has the key `{key}` twice"),
            )
            .fix("the last one is kept; if that is wrong, set the key only once");
            self.warn(warning, lineage);
        }
        self.add(value, lineage)
    }

    /// Records a warning about the document that has this lineage.
    pub(super) fn warn(&mut self, warning: Diagnostic, lineage: &Lineage<'_>) {
        self.expanded.warnings.push(lineage.explain(warning));
    }

    /// Returns whom the random values belong to of a chart that the generator with the lineage `own` renders.
    pub(super) fn random_owner(
        &self,
        own: &Lineage<'_>,
        chart_namespace: &str,
        hooks: Hooks,
    ) -> RandomOwner {
        RandomOwner::new(
            self.tracer.scope(),
            self.entry,
            self.release,
            own.file(),
            chart_namespace,
            hooks,
        )
    }

    /// Takes in a list, a generator or an object.
    fn add(&mut self, mut value: Arc<Value>, lineage: &Lineage<'m>) -> Outcome<()> {
        if let Some(items) = take_items(&mut value) {
            return gather(items.into_iter().map(|item| self.add(item.into(), lineage))).map(drop);
        }
        if lineage.depth() == 0
            && text_at(&value, &["apiVersion"]).starts_with("kustomize.config.k8s.io/")
        {
            let problem = Diagnostic::error(codes::OBJECT_INVALID, "a kustomization's file is no object for a cluster")
                .fix("keep it out of the Release's files, and name its folder in a Kustomization of `k8s.nyl/v1`");
            return Err(lineage.explain_all(problem));
        }
        let identity = Identity::of(&value)
            .map_err(|field| lineage.explain(incomplete(&value, field, lineage)))?;
        if self.max_depth.is_some_and(|depth| lineage.depth() >= depth) {
            return self.add_object(value, identity, lineage);
        }
        let job = generator::read(self.tracer, self.entry, &value, &|path| lineage.span(path));
        match job.map_err(|problems| lineage.explain_all(problems))? {
            Some(job) => self.run(&*job, &value, identity, lineage),
            None if role(&value) == Role::Foreign => self.add_object(value, identity, lineage),
            None => {
                let message = format!(
                    "a chart, kustomization or remote manifest cannot yield {identity} of {}",
                    identity.api_version
                );
                Err(lineage.explain_all(Diagnostic::error(codes::RELEASE_MISPLACED, message)))
            }
        }
    }

    /// Runs a generator, unless generators have nested too far.
    fn run(
        &mut self,
        job: &dyn GeneratorJob,
        document: &Arc<Value>,
        identity: Identity,
        own: &Lineage<'m>,
    ) -> Outcome<()> {
        let mut described = format!("{identity}{}", job.detail());
        for source in job.sources() {
            let address = source.address();
            described = described.replace(address, &self.tracer.variables_read().address(address));
        }
        let mut yielded = own.through(identity, described);
        if self.keeps_makers {
            yielded.maker = Some(Rc::new(Maker {
                generator: Made::of(document, own),
                work: job.chart_call().cloned().map_or(Work::Copy, Work::Chart),
            }));
        }
        if yielded.depth() > 1 {
            self.nested_generators += 1;
        }
        if yielded.depth() > self.max_depth.unwrap_or(MAX_DEPTH)
            || self.nested_generators > MAX_NESTED_GENERATORS
        {
            // Every later nested generator now fails at once, which ends the expansion quickly.
            self.nested_generators = MAX_NESTED_GENERATORS;
            let message = "generators yield generators past the limit of 10 levels or 1,000 in all";
            let problem =
                Diagnostic::error(codes::LIMIT, message).fix("keep the chart from yielding itself");
            return Err(yielded.explain_all(problem));
        }
        job.run(self, own, yielded)
    }

    fn add_object(
        &mut self,
        value: Arc<Value>,
        identity: Identity,
        lineage: &Lineage<'m>,
    ) -> Outcome<()> {
        if is_render_policy(&value, &identity) {
            let problem = Diagnostic::error(
                codes::RENDER_POLICY,
                format!("{identity} asks to be applied while rendering"),
            );
            return Err(
                lineage.explain_all(problem.at(lineage.span(&steps("metadata.annotations"))))
            );
        }
        self.expanded.objects.push(ExpandedObject {
            value,
            identity,
            lineage: lineage.clone(),
            values: None,
        });
        Ok(())
    }
}

/// Returns whether this is a Kyverno policy that is meant to run during a render, which nyl does not do.
fn is_render_policy(value: &Value, identity: &Identity) -> bool {
    identity.group().ends_with("kyverno.io")
        && value["metadata"]["annotations"]
            .get(format!("{ANNOTATION_PREFIX}/apply-policy-scope"))
            .is_some()
}

/// Returns the error for a document that lacks `field`, which every object needs.
fn incomplete(value: &Value, field: &str, lineage: &Lineage<'_>) -> Diagnostic {
    let message = match text_at(value, &["kind"]) {
        _ if !value.is_object() => "this document is not a Kubernetes object".into(),
        "" => format!("an object needs `{field}`, as text"),
        kind => format!("a {kind} needs `{field}`, as text"),
    };
    Diagnostic::error(codes::OBJECT_INVALID, message).at(lineage.span(&steps(field)))
}

/// Takes the items out of a list, or returns `None` if `value` is no list. The items of a typed list, such as a
/// `SecretList`, get the kind that they leave out.
fn take_items(value: &mut Arc<Value>) -> Option<Vec<Value>> {
    let kind = text_at(value, &["kind"]).strip_suffix("List")?.to_owned();
    let api_version = value["apiVersion"].clone();
    let mut items = match Arc::make_mut(value).get_mut("items") {
        Some(Value::Array(items)) => std::mem::take(items),
        Some(Value::Null) | None if kind.is_empty() => Vec::new(),
        _ => return None,
    };
    for item in items
        .iter_mut()
        .filter_map(Value::as_object_mut)
        .filter(|_| !kind.is_empty())
    {
        item.entry("apiVersion").or_insert(api_version.clone());
        item.entry("kind").or_insert(kind.as_str().into());
    }
    Some(items)
}
