//! What a chart prints for some arguments. That query knows no target or Release, so all who ask the same share it.

pub mod dependencies;
mod load;
mod locate;
pub mod version;

use std::fmt;
use std::sync::Arc;

use nyl_cache::Digest;
use serde::{Deserialize, Serialize};

pub(crate) use locate::{locate, locate_component};

use crate::place::Place;
use crate::query::{Cx, Db, Fact, Outcome, Pack, Scope, Shelf, Stored, Traced, Watched, observe, world};
use crate::source::SourceRequest;
use crate::world::{HelmArguments, Layer};
use crate::{Diagnostic, Diagnostics, codes, files};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) enum Chart {
    Folder(Place),
    Remote(Arc<SourceRequest>),
}

impl fmt::Display for Chart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(place) => place.fmt(f),
            Self::Remote(request) => request.fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Call {
    pub(crate) chart: Chart,
    pub(crate) arguments: Arc<HelmArguments>,
}

impl Call {
    /// A guess at how long it takes, so that the slowest can start first.
    pub(crate) fn weight(&self, db: &dyn Db) -> usize {
        match &self.chart {
            Chart::Folder(Place { source: None, path }) => {
                files::folder(db, path.clone(), ()).iter().flatten().map(|folder| folder.files.len()).sum()
            }
            _ => 0,
        }
    }
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Output {
    text: Pack,
    warnings: Diagnostics,
}

impl Stored for Output {
    const LAYER: Layer = Layer::Helm;

    fn work(&self) -> (usize, usize) {
        (0, 1)
    }

    fn packs(&self) -> &[Pack] {
        std::slice::from_ref(&self.text)
    }
}

#[salsa::tracked]
pub(crate) fn helm_version(db: &dyn Db) -> Result<String, Diagnostic> {
    observe(db, Watched::Elsewhere).helm_version()
}

#[salsa::tracked]
pub(crate) fn output(db: &dyn Db, call: Call, _: ()) -> Traced<Outcome<Arc<Output>>> {
    let subject = format!("{} as {}/{}", call.chart, call.arguments.namespace, call.arguments.name);
    let shelf = Shelf { subject, scope: Scope::default(), shared: Digest::of_value(&(Layer::Helm, &call)), own: None };
    shelf.recall(db).unwrap_or_else(|| shelf.compute(db, |cx| render(cx, &call)))
}

fn render(cx: &mut Cx<'_>, call: &Call) -> Outcome<Output> {
    let chart = cx.take(load::load(cx.db, call.chart.clone(), ())).as_ref().map_err(Clone::clone)?;
    cx.note(Fact::HelmVersion);
    helm_version(cx.db).clone()?;
    // A process can fail for reasons that no input shows, so a failure must not outlive this revision.
    let failed = |_: &Diagnostic| cx.db.report_untracked_read();
    let text = world(cx.db).helm_template(chart.digest, &chart.files, &call.arguments).inspect_err(failed)?;
    Ok(Output { text: Pack::keep(cx.db, text.into_bytes()), warnings: Vec::new() })
}

impl<'db> Cx<'db> {
    /// What the chart prints, and what there is to say about it.
    pub(crate) fn chart_output(&mut self, call: &Call) -> Outcome<(&'db str, Diagnostics)> {
        let output = self.take(output(self.db, call.clone(), ())).as_ref().map_err(Clone::clone)?;
        let text = output.text.bytes(&**world(self.db)).and_then(|bytes| str::from_utf8(bytes).ok());
        let lost = || Diagnostic::error(codes::CACHE_DAMAGED, format!("the output of {} was lost", call.chart));
        Ok((text.ok_or_else(lost)?, output.warnings.clone()))
    }
}
