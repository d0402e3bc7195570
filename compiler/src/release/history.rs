//! How one object of a bundle came to be. No render keeps that, so the Release is expanded again for it.

use std::rc::Rc;
use std::sync::Arc;

use nyl_diagnostic::Outcome;
use nyl_kustomize::{Location, Origin, Revision, Site};
use nyl_yaml::Value;

use super::chart::ChartCall;
use super::expand::expand_with_makers;
use super::lineage::Lineage;
use super::{Manifests, ReleaseFile, patches, transform};
use crate::db::Tracer;

/// A document as it was written or yielded.
#[derive(Clone)]
pub(crate) struct Made {
    pub(crate) value: Arc<Value>,
    /// The chart template that printed it.
    pub(crate) template: Option<String>,
    /// It is `None` if the user wrote the document.
    pub(crate) maker: Option<Rc<Maker>>,
}

/// What a generator did to yield a document.
pub(crate) struct Maker {
    /// The generator's own document.
    pub(crate) generator: Made,
    pub(crate) work: Work,
}

pub(crate) enum Work {
    Chart(ChartCall),
    Kustomization(Kustomized),
    /// It has passed the document on as it found it.
    Copy,
}

/// How a build made one object.
pub(crate) struct Kustomized {
    pub(crate) root: Location,
    pub(crate) origin: Origin,
    /// The object as each step left it that changed it. The first step made it.
    pub(crate) revisions: Vec<Revision>,
    /// The chart that printed it, with the layers of its values, of which the first wins.
    pub(crate) chart: Option<(ChartCall, Vec<Site>)>,
}

/// An object as one of its Release's `patches` or `images` has left it.
pub(crate) struct Amended {
    /// The list of the Release's `spec` that the entry is in, and its index there.
    pub(crate) entry: (&'static str, usize),
    /// The file that holds the patch, unless the Release does.
    pub(crate) file: Option<Arc<str>>,
    pub(crate) value: Value,
}

pub(crate) struct ObjectHistory {
    /// Its position among the objects before any patch.
    pub(crate) index: usize,
    pub(crate) made: Made,
    pub(crate) amended: Vec<Amended>,
    /// The Secrets of the same Release, before any patch.
    pub(crate) secrets: Vec<Arc<Value>>,
}

impl Made {
    pub(super) fn of(value: &Arc<Value>, lineage: &Lineage<'_>) -> Self {
        Self {
            value: value.clone(),
            template: lineage.template.clone(),
            maker: lineage.maker.clone(),
        }
    }
}

/// Returns the history of the object that has this position in its Release's bundle. With `varied`, it is the history
/// that the patches would give the object if it had that value before them.
pub(crate) fn object_history(
    tracer: &mut Tracer<'_>,
    entry: &ReleaseFile,
    manifests: &Manifests,
    position: usize,
    varied: Option<(usize, Value)>,
) -> Outcome<Option<ObjectHistory>> {
    let mut objects = expand_with_makers(tracer, entry, manifests)?.objects;
    if let Some((index, value)) = varied
        && let Some(object) = objects.get_mut(index)
    {
        object.value = value.into();
    }
    let mut found = Some((position, Vec::new()));
    if let Some((release, _)) = &manifests.release {
        let destination = transform::destination(tracer, entry, manifests)?;
        found = patches::replay(
            tracer,
            entry,
            &release.spec,
            &destination,
            &objects,
            position,
        );
    }
    let secrets = objects.iter().filter(|it| it.identity.kind == "Secret");
    Ok(found.and_then(|(index, amended)| {
        let object = objects.get(index)?;
        Some(ObjectHistory {
            index,
            made: Made::of(&object.value, &object.lineage),
            amended,
            secrets: secrets.map(|it| it.value.clone()).collect(),
        })
    }))
}
