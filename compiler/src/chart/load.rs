//! A chart's files, wherever it is.

use std::sync::Arc;

use nyl_cache::Digest;

use super::Chart;
use crate::place::below;
use crate::query::{Cx, Db, Outcome, Scope, Traced, world};
use crate::world::{Files, MAX_CHART_BYTES};
use crate::{Diagnostic, codes, files};

#[derive(Debug, PartialEq)]
pub(crate) struct Loaded {
    pub(crate) digest: Digest,
    /// From `Chart.yaml` down.
    pub(crate) files: Arc<Files>,
}

#[salsa::tracked]
pub(crate) fn load(db: &dyn Db, chart: Chart, _: ()) -> Traced<Outcome<Loaded>> {
    Cx::run(db, Scope::default(), |cx| Ok(own_files(cx, &chart)?))
}

fn own_files(cx: &mut Cx<'_>, chart: &Chart) -> Result<Loaded, Diagnostic> {
    let place = match chart {
        Chart::Remote(request) => {
            return Ok(Loaded { digest: cx.source(request)?, files: cx.source_files(request)?.clone() });
        }
        Chart::Folder(place) => place,
    };
    if let Some(request) = &place.source {
        let found = files::files_below(cx.source_files(request)?, &place.path);
        let files = found.map(|(path, bytes)| (path.into(), bytes.clone())).collect();
        return Ok(Loaded { digest: Digest::of_value(&(cx.source(request)?, &place.path)), files: Arc::new(files) });
    }
    let changed =
        |path: &str| Diagnostic::error(codes::FILE_CHANGED, format!("{path} changed while it was being read"));
    let folder = cx.folder(&place.path)?.ok_or_else(|| changed(&place.path))?;
    // The trace vouches for the digests, so only bytes that have them may be rendered.
    let read = |(name, digest): &(String, Digest)| {
        let path = below(&place.path, name);
        let bytes = world(cx.db).file(&path, MAX_CHART_BYTES)?.filter(|bytes| Digest::of(bytes) == *digest);
        Ok((name.clone(), bytes.ok_or_else(|| changed(&path))?))
    };
    Ok(Loaded {
        digest: folder.digest,
        files: Arc::new(folder.files.iter().map(read).collect::<Result<_, Diagnostic>>()?),
    })
}
