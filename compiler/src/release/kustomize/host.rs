//! Builds a kustomization, with a query for each of its layers.

use std::collections::HashMap;
use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes};
use nyl_kustomize::{
    Built, ChartCall, ChartSource, Content, Error, ErrorKind, Found, Host, Layer, LayerRequest,
    LoadRestriction, Location, Result,
};

use super::charts::ReleaseCharts;
use super::files::{self, location_of, place_of};
use super::problems;
use crate::db::world::{Bytes, Event};
use crate::db::{Db, LoadRestrictor, Scope, Traced, Tracer};

#[salsa::interned]
struct LayerKey<'db> {
    request: LayerRequest,
}

/// What became of a layer that was built for no Release in particular.
#[derive(PartialEq)]
enum SharedLayer {
    Built(Arc<Layer>),
    /// The error, and what the host knows of its cause.
    Failed(Error, Diagnostics),
    /// It or one of its bases renders a chart, whose output depends on the Cluster and may be a Release's own.
    HasChart,
}

/// Answers the questions of one layer's query, or those of one Release's build.
struct TracedHost<'h, 'db> {
    tracer: &'h mut Tracer<'db>,
    /// This is `None` in a layer's query.
    charts: Option<&'h mut ReleaseCharts>,
    /// The layers that were built for this Release, because they have charts.
    own_layers: HashMap<LayerRequest, Arc<Layer>>,
    has_met_chart: bool,
    /// Why the host has failed.
    causes: Diagnostics,
}

/// Returns a layer in the form that every overlay, Release and target shares.
#[salsa::tracked(lru = 65536)]
fn kustomize_layer<'db>(db: &'db dyn Db, key: LayerKey<'db>) -> Traced<SharedLayer> {
    Tracer::run(db, Scope::default(), key.request(db), |tracer, request| {
        let mut host = TracedHost::new(tracer, None);
        match host.build_layer(request) {
            Ok(layer) => SharedLayer::Built(layer),
            Err(_) if host.has_met_chart => SharedLayer::HasChart,
            Err(error) => SharedLayer::Failed(error, host.causes),
        }
    })
}

/// Builds the kustomization at `folder`, and returns its objects with its warnings.
pub(in crate::release) fn build(
    tracer: &mut Tracer<'_>,
    charts: &mut ReleaseCharts,
    folder: &Location,
    restrictor: LoadRestrictor,
    edit: &nyl_yaml::Map,
) -> Outcome<(Built, Diagnostics)> {
    let place = place_of(folder)?;
    let Some((folder, true)) = files::find(tracer, &place)? else {
        let problem = Diagnostic::error(codes::KUSTOMIZE, format!("there is no folder {place}"));
        let fix = "set `spec.path` to the folder of a kustomization.yaml, from the root of the project or of `repository`";
        return Err(problem.fix(fix).into());
    };
    let restriction = match restrictor {
        LoadRestrictor::RootOnly => LoadRestriction::RootOnly,
        LoadRestrictor::None => LoadRestriction::None,
    };
    let mut host = TracedHost::new(tracer, Some(charts));
    let built = nyl_kustomize::build_edited(&mut host, &location_of(&folder), restriction, edit);
    let causes = host.causes;
    let built = built.map_err(|error| problems::of_error(tracer, error, causes))?;
    let warnings = problems::of_warnings(tracer, &built.warnings);
    Ok((built, warnings))
}

impl<'h, 'db> TracedHost<'h, 'db> {
    fn new(tracer: &'h mut Tracer<'db>, charts: Option<&'h mut ReleaseCharts>) -> Self {
        Self {
            tracer,
            charts,
            own_layers: HashMap::new(),
            has_met_chart: false,
            causes: Vec::new(),
        }
    }

    fn build_layer(&mut self, request: &LayerRequest) -> Result<Arc<Layer>> {
        let layer = nyl_kustomize::build_layer(self, request)?;
        self.tracer
            .report(Event::KustomizationBuilt(request.folder.to_string()));
        Ok(Arc::new(layer))
    }

    /// Runs `work`, and keeps the reason if it fails.
    fn attempt<T, E: Into<Diagnostics>>(
        &mut self,
        work: impl FnOnce(&mut Tracer<'db>) -> Result<T, E>,
    ) -> Result<T> {
        work(self.tracer).map_err(|problems| self.fail(problems.into()))
    }

    fn fail(&mut self, causes: Diagnostics) -> Error {
        self.causes = causes;
        Error::new(ErrorKind::Host, "")
    }

    /// Runs work on a chart. In a layer's query that ends the attempt to share the layer.
    fn with_charts<T>(
        &mut self,
        work: impl FnOnce(&mut ReleaseCharts, &mut Tracer<'db>) -> Outcome<T>,
    ) -> Result<T> {
        self.has_met_chart = true;
        match &mut self.charts {
            Some(charts) => work(charts, self.tracer),
            None => Err(Vec::new()),
        }
        .map_err(|causes| self.fail(causes))
    }
}

impl Host for TracedHost<'_, '_> {
    fn find(&mut self, folder: &Location, path: &str) -> Result<Option<Found>> {
        let found = self.attempt(|tracer| files::find(tracer, &place_of(folder)?.join(path)))?;
        Ok(found.map(|(place, is_folder)| Found {
            location: Location {
                repository: folder.repository.clone(),
                path: place.path,
            },
            is_folder,
        }))
    }

    fn read(&mut self, file: &Location) -> Result<Bytes> {
        self.attempt(|tracer| files::read(tracer, &place_of(file)?).cloned())
    }

    fn download(&mut self, url: &str, content: Content) -> Result<Bytes> {
        self.attempt(|tracer| files::download(tracer, url, content))
    }

    fn layer(&mut self, request: &LayerRequest) -> Result<Arc<Layer>> {
        // The layers that others share have no revisions.
        let shared = match self.keeps_revisions() {
            true => &SharedLayer::HasChart,
            false => self
                .tracer
                .take(|db, _| kustomize_layer(db, LayerKey::new(db, request.clone()))),
        };
        let layer = match shared {
            SharedLayer::Built(layer) => layer.clone(),
            SharedLayer::Failed(error, causes) => {
                self.causes.clone_from(causes);
                return Err(error.clone());
            }
            SharedLayer::HasChart => {
                self.with_charts(|_, _| Ok(()))?;
                if !self.own_layers.contains_key(request) {
                    let layer = self.build_layer(request)?;
                    self.own_layers.insert(request.clone(), layer);
                }
                self.own_layers[request].clone()
            }
        };
        self.tracer.report(Event::KustomizationAsked);
        Ok(layer)
    }

    fn chart_values(&mut self, chart: &ChartSource) -> Result<Bytes> {
        self.with_charts(|charts, tracer| Ok(charts.default_values(tracer, chart)?))
    }

    fn render_chart(&mut self, call: &ChartCall) -> Result<Arc<str>> {
        self.with_charts(|charts, tracer| charts.render(tracer, call))
    }

    fn keeps_revisions(&self) -> bool {
        self.charts.as_ref().is_some_and(|it| it.calls.is_some())
    }
}
