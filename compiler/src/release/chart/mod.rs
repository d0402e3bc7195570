//! What a chart prints for some arguments. That query knows no target or Release, so all who ask the same share it,
//! unless the chart draws a random value: then each target and Release gets a render of its own.

pub(crate) mod baseline;
pub mod dependencies;
mod engine;
mod explain;
mod generated;
mod load;
mod locate;
mod package;
mod schemas;
mod unused;
mod usage;
pub mod version;

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use nyl_cache::Digest;
use nyl_diagnostic::{Diagnostic, Outcome, codes};
use nyl_helm::Manifest;
use nyl_helm::compare::{read_stream, read_stream_with};
use nyl_helm::generated::ObjectName;
use serde::{Deserialize, Serialize};

use crate::db::place::Place;
use crate::db::source::SourceRequest;

use crate::db::world::{EarlierName, HelmArguments, Layer};
use crate::db::{
    Db, Fact, FilePath, Pack, PlaceKey, ResultStore, Scope, Standing, Stored, Traced, Tracer,
    Watched, observe, options,
};
use crate::project::files;
use crate::project::settings::{self, HelmEngine};
use crate::release::{Hooks, Release, ReleaseFile};

pub use generated::GeneratedValues;
pub(crate) use generated::{ChartValues, OwnBaseline};
pub use load::Ignored;
pub(crate) use locate::{locate, locate_component, refuse_local_repository, remote};
pub use nyl_helm::compare::{FieldStep, Path as FieldPath};
pub use nyl_helm::generated::{Fate, GeneratedField, Obstacle};
pub(crate) use usage::ChartStudy;

/// Where the files of a chart are.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) enum Chart {
    Folder(Place),
    /// An archive as `helm package` writes it.
    Archive(Place),
    Remote(Arc<SourceRequest>),
}

/// A chart as the key of the query that loads it.
#[salsa::interned]
pub(crate) struct ChartKey<'db> {
    chart: Chart,
}

/// A call as the key of the query that renders it.
#[salsa::interned]
pub(crate) struct CallKey<'db> {
    call: ChartCall,
}

impl fmt::Display for Chart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(place) | Self::Archive(place) => place.fmt(f),
            Self::Remote(request) => request.fmt(f),
        }
    }
}

/// A chart with everything that it is told. Equal calls print the same, apart from random values.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct ChartCall {
    pub(crate) chart: Chart,
    pub(crate) arguments: Arc<HelmArguments>,
}

impl fmt::Display for ChartCall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} as {}/{}",
            self.chart, self.arguments.namespace, self.arguments.name
        )
    }
}

impl ChartCall {
    /// Returns a guess at how long the render takes, so that the slowest can start first.
    pub(crate) fn weight(&self, db: &dyn Db) -> u64 {
        match &self.chart {
            Chart::Folder(Place { source: None, path }) => {
                files::folder(db, FilePath::new(db, path.clone()))
                    .iter()
                    .flatten()
                    .flat_map(|folder| &folder.files)
                    .map(|file| file.size)
                    .sum()
            }
            _ => 0,
        }
    }
}

/// The target and Release that a render's random values belong to, with all that finds them in the baseline.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct RandomOwner {
    pub(crate) target: Option<Arc<str>>,
    /// The Release as `namespace/name`, or the file if it has none.
    pub(crate) release: String,
    pub(crate) namespace: String,
    pub(crate) group: Option<Arc<str>>,
    /// The file that declares the chart, as provenance comments name it.
    pub(crate) file: Arc<str>,
    /// Whether the Release only includes that file, so that another may include it too.
    pub(crate) is_included: bool,
    /// The namespace that the chart is rendered for.
    pub(crate) chart_namespace: String,
    pub(crate) hooks: Hooks,
}

impl RandomOwner {
    /// Returns the owner for a chart that `file` declares, which is the file of `entry` or one that it includes.
    pub(crate) fn new(
        scope: &Scope,
        entry: &ReleaseFile,
        release: Option<&Release>,
        file: &Arc<str>,
        chart_namespace: &str,
        hooks: Hooks,
    ) -> Self {
        let metadata = release.map(|release| &release.metadata);
        Self {
            target: scope.target.clone(),
            release: match metadata {
                Some(metadata) => format!("{}/{}", metadata.namespace, metadata.name),
                None => entry.file.to_string(),
            },
            namespace: metadata.map_or(chart_namespace, |it| &it.namespace).into(),
            group: entry.group.clone(),
            file: file.clone(),
            is_included: *file != entry.file.path,
            chart_namespace: chart_namespace.into(),
            hooks,
        }
    }
}

/// What a chart printed for one call. It is stored in the cache, and read by every Release that makes that call.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct ChartOutput {
    /// The printed text, or `None` if the chart draws random values and so must be rendered for each [`RandomOwner`].
    text: Option<Pack>,
    owner: Option<RandomOwner>,
    pub(crate) warnings: Vec<ChartWarning>,
    /// The warnings for a command that has no tree to keep generated values in.
    pub(crate) unkept_warnings: Vec<ChartWarning>,
    pub(crate) generated: ChartValues,
    /// What the chart asked `.Capabilities.APIVersions.Has` for, and was told is not there. It is empty if the `helm`
    /// program rendered the chart.
    pub(crate) missing_api_versions: BTreeSet<String>,
    /// If it was told so and draws nothing, the digest of all that its templates printed.
    printed: Option<Digest>,
    /// It is empty too if the `helm` program rendered the chart.
    pub(crate) unused_values: unused::UnusedValues,
    #[serde(skip)]
    parsed: ParsedManifests,
}

/// A warning with the number of the manifest that it is about, since a hook that is left out needs no warning.
pub(crate) type ChartWarning = (Option<usize>, Diagnostic);

/// The manifests that rendering had to parse anyway. The first Release that asks takes them, and any other parses the
/// text.
#[derive(Debug, Default)]
struct ParsedManifests(Mutex<Option<Vec<Manifest>>>);

impl PartialEq for ParsedManifests {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Stored for ChartOutput {
    const LAYER: Layer = Layer::Helm;

    fn releases(&self) -> usize {
        0
    }

    fn helm_renders(&self) -> usize {
        self.text.is_some().into()
    }

    fn packs(&self) -> &[Pack] {
        self.text.as_slice()
    }

    /// The files' digests cannot be known here, because comments are added later, so the objects are compared.
    fn meet_baseline(
        &mut self,
        db: &dyn Db,
        scope: &Scope,
        asked: &[Arc<EarlierName>],
    ) -> Standing {
        let tracer = &mut Tracer::new(db, scope.clone());
        let text = self.text.as_ref().and_then(|pack| tracer.unpack_text(pack));
        let Some((text, owner)) = text.zip(self.owner.as_ref()) else {
            return Standing::Outdated;
        };
        let objects = LazyCell::new(|| {
            let objects =
                read_stream(&text).flat_map(|manifest| manifest.objects.unwrap_or_default());
            Vec::from_iter(
                objects
                    .map(|object| object.value)
                    .filter(|it| owner.hooks.keep(it)),
            )
        });
        let mut earlier = OwnBaseline::new(tracer, owner);
        let standing = baseline::standing(db, scope, asked, |wanted, found| {
            let is_wanted =
                |name: ObjectName| name.kind == wanted.kind && wanted.admits(&name.name);
            let own = Vec::from_iter(objects.iter().filter(|it| is_wanted(ObjectName::of(it))));
            own.iter().all(|object| earlier.has(object)) && own.is_empty() == found.is_empty()
        });
        if let Standing::Written = standing {
            for (_, values) in &mut self.generated {
                values.mark_kept();
            }
        }
        standing
    }
}

#[salsa::tracked]
pub(crate) fn helm_version(db: &dyn Db) -> Result<String, Diagnostic> {
    observe(db, Watched::Elsewhere).helm_version()
}

/// Returns the engine that the command line chose, or else the project's.
#[salsa::tracked]
pub(crate) fn chosen_engine(db: &dyn Db) -> HelmEngine {
    let configured = || {
        Some(
            settings::read_settings(db, PlaceKey::new(db, Place::default()))
                .as_ref()
                .ok()?
                .helm
                .engine,
        )
    };
    options(db)
        .helm_engine
        .or_else(configured)
        .unwrap_or_default()
}

#[salsa::tracked]
pub(crate) fn random_seed(db: &dyn Db) -> Option<Digest> {
    observe(db, Watched::Elsewhere).random_seed()
}

/// Returns what a chart prints for a call, in a form that every target and Release can share.
#[salsa::tracked(lru = 8)]
pub(crate) fn shared_output<'db>(
    db: &'db dyn Db,
    key: CallKey<'db>,
) -> Traced<Outcome<Arc<ChartOutput>>> {
    let call = key.call(db);
    recall_or_render(db, call, None)
}

/// Returns what a chart that draws random values prints for one owner.
#[salsa::tracked(lru = 8)]
fn own_output(
    db: &dyn Db,
    call: ChartCall,
    owner: RandomOwner,
) -> Traced<Outcome<Arc<ChartOutput>>> {
    recall_or_render(db, &call, Some(&owner))
}

/// Returns where the outputs of a call are stored.
pub(crate) fn store(call: &ChartCall, owner: Option<&RandomOwner>) -> ResultStore {
    let target = owner.and_then(|owner| owner.target.clone());
    ResultStore::new(
        call.to_string(),
        Scope { target },
        &(Layer::Helm, call, owner),
    )
}

fn recall_or_render(
    db: &dyn Db,
    call: &ChartCall,
    owner: Option<&RandomOwner>,
) -> Traced<Outcome<Arc<ChartOutput>>> {
    let store = store(call, owner);
    store.recall(db).unwrap_or_else(|| {
        let key = (call.clone(), owner.cloned());
        store.compute(db, &key, |tracer, (call, owner)| {
            engine::render(tracer, call, owner.as_ref())
        })
    })
}

impl<'db> Tracer<'db> {
    /// Returns whether a chart that was denied an API is quickly seen to print the same for the `other` call.
    pub(crate) fn prints_alike(&mut self, denied: &ChartCall, other: &ChartCall) -> bool {
        let output = self.take(|db, _| shared_output(db, CallKey::new(db, denied.clone())));
        let printed = output.as_ref().ok().and_then(|output| output.printed);
        printed.is_some() && printed == engine::digest_printed(self, other)
    }

    /// Returns the manifests that a chart prints for a Release, and all else that is known of them.
    pub(crate) fn chart_output(
        &mut self,
        call: &ChartCall,
        owner: &RandomOwner,
    ) -> Outcome<(impl Iterator<Item = Manifest> + use<'db>, &'db ChartOutput)> {
        let mut output = self
            .take(|db, _| shared_output(db, CallKey::new(db, call.clone())))
            .as_ref()
            .map_err(Clone::clone)?;
        if output.text.is_none() {
            self.note(Fact::Target);
            output = self
                .take(|db, _| own_output(db, call.clone(), owner.clone()))
                .as_ref()
                .map_err(Clone::clone)?;
        }
        let parsed = output
            .parsed
            .0
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
        let lost = || {
            Diagnostic::error(
                codes::CACHE_DAMAGED,
                format!("the output of {} was lost", call.chart),
            )
        };
        let text = match (&parsed, &output.text) {
            (None, Some(pack)) => self.unpack_text(pack).ok_or_else(lost)?,
            _ => String::new(),
        };
        let sharing = self.sharing();
        let stored = std::iter::once_with(move || {
            Vec::from_iter(read_stream_with(
                &text,
                sharing.as_ref().map(|it| &it.manifests),
            ))
        });
        Ok((parsed.into_iter().chain(stored).flatten(), &**output))
    }
}
