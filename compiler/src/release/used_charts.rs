//! Which charts a Release was made from. No render keeps a list, so it is read from the facts of the Release's bundle.

use std::sync::Arc;

use nyl_diagnostic::Span;
use nyl_yaml::{Dialect, Value};

use super::chart::{Chart, ChartCall};
use super::{ReleaseFile, bundle, generator, read_manifests};
use crate::db::place::Place;
use crate::db::source::SourceRequest;
use crate::db::{Db, Fact, Scope, Tracer};

/// A chart as its `Chart.yaml` describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct UsedChart {
    pub name: Option<String>,
    pub version: Option<String>,
    pub app_version: Option<String>,
    /// Its repository, or its path.
    pub source: String,
    /// What was asked of its repository, if it has one.
    pub request: Option<Arc<SourceRequest>>,
}

/// Returns the renders that the generators in a Release's own files ask for.
pub(super) fn own_calls(db: &dyn Db, scope: &Scope, entry: &ReleaseFile) -> Vec<ChartCall> {
    let mut calls = Vec::new();
    let tracer = &mut Tracer::new(db, scope.clone());
    let manifests = read_manifests(db, scope.clone(), entry.clone());
    for (_, document) in manifests.value.iter().flat_map(|it| &it.documents) {
        let job = generator::read(tracer, entry, &document.value, &|_| Span::whole_file(""));
        calls.extend(job.ok().flatten().and_then(|job| job.chart_call().cloned()));
    }
    calls
}

/// Returns the charts that a Release renders, and the dependencies that were fetched or read for them.
pub(crate) fn used_charts(db: &dyn Db, scope: &Scope, entry: &ReleaseFile) -> Vec<Chart> {
    // A chart in an archive or in a remote group leaves no fact of its own kind.
    let calls = own_calls(db, scope, entry);
    let mut charts = Vec::from_iter(calls.into_iter().map(|call| call.chart));
    for (fact, _) in bundle(db, scope, entry).trace.iter() {
        match fact {
            Fact::Folder(path) => charts.push(Chart::Folder(Place::local(path))),
            Fact::Source(request)
                if matches!(
                    **request,
                    SourceRequest::Chart { .. } | SourceRequest::GitChart { .. }
                ) =>
            {
                charts.push(Chart::Remote(request.clone()));
            }
            _ => {}
        }
    }
    let mut seen = std::collections::HashSet::new();
    charts.retain(|chart| seen.insert(chart.clone()));
    charts
}

impl UsedChart {
    pub(crate) fn read(db: &dyn Db, chart: &Chart) -> Option<Self> {
        let bytes = chart.metadata_file(&mut Tracer::new(db, Scope::default()))?;
        let text = String::from_utf8_lossy(&bytes);
        let metadata = nyl_yaml::read(text.trim_start_matches('\u{feff}'), Dialect::Foreign)
            .ok()?
            .pop()?
            .value;
        let field = |name: &str| match &metadata[name] {
            Value::Null => None,
            Value::String(text) => Some(text.clone()),
            other => Some(other.to_string()),
        };
        let (source, request) = match chart {
            Chart::Folder(place) | Chart::Archive(place) => (place.to_string(), None),
            // A query may hold a token.
            Chart::Remote(request) => (
                request.address().split('?').next()?.into(),
                Some(request.clone()),
            ),
        };
        Some(Self {
            name: field("name"),
            version: field("version"),
            app_version: field("appVersion"),
            source,
            request,
        })
    }
}
