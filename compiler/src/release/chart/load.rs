//! A chart's files, wherever it is.

use std::cell::LazyCell;
use std::sync::{Arc, OnceLock};

use nyl_cache::Digest;
use nyl_diagnostic::{Diagnostic, Outcome, codes};
use nyl_helm::{ErrorKind, IgnoreRules};

use super::dependencies::{self, Build, Missing, Origin};
use super::{Chart, ChartKey};
use crate::db::place::{Place, below, is_within};
use crate::db::source::SourceRequest;

use crate::db::world::{Bytes, Files, SUBMODULE_MARK, absent_submodule};
use crate::db::{Db, Held, PlaceKey, Rule, Scope, Traced, Tracer};
use crate::project::files;

/// The files of a chart with its dependencies, which every render of the chart shares.
pub(crate) struct LoadedChart {
    pub(crate) digest: Digest,
    /// The files by their paths from the folder of `Chart.yaml`.
    pub(crate) files: Arc<Files>,
    parsed: OnceLock<Parsed>,
}

/// A chart as the built-in engine has loaded it, or why it could not.
pub(crate) type Parsed = Result<nyl_helm::Chart, nyl_helm::Error>;

impl LoadedChart {
    fn new(digest: Digest, files: impl Into<Arc<Files>>) -> Self {
        Self {
            digest,
            files: files.into(),
            parsed: OnceLock::new(),
        }
    }

    pub(crate) fn parsed(&self) -> &Parsed {
        self.parsed
            .get_or_init(|| nyl_helm::Chart::load(&self.files))
    }
}

/// What the database remembers of a chart.
struct HeldChart {
    digest: Digest,
    chart: Held<LoadedChart>,
}

impl PartialEq for HeldChart {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

/// A chart's `.helmignore` rules. No render reads what they name, so it is no input of one.
pub struct Ignored(Option<IgnoreRules>);

impl Ignored {
    pub const FILE: &str = ".helmignore";

    /// Reads the rules. Invalid ones ignore nothing here, and the engine refuses them.
    pub fn by(rules: &[u8]) -> Self {
        Self(IgnoreRules::parse(rules).ok())
    }

    /// Returns whether a path is ignored. Dependencies are resolved before the rules apply, so whatever decides them is
    /// read all the same.
    pub fn holds(&self, path: &str, is_folder: bool) -> bool {
        self.0
            .as_ref()
            .is_some_and(|rules| rules.ignore(path, is_folder))
            && !(path == Self::FILE
                || dependencies::FILES.as_flattened().contains(&path)
                || is_within(path, "charts"))
    }
}

/// Loads the files of a chart. They are the same for every target.
#[salsa::tracked(lru = 32)]
fn load_chart<'db>(db: &'db dyn Db, key: ChartKey<'db>) -> Traced<Outcome<HeldChart>> {
    let Traced { value, trace } =
        Tracer::run(db, Scope::default(), key.chart(db), |tracer, chart| {
            complete(tracer, chart, 0)
        });
    let value = value.map(|loaded| {
        let bytes = loaded.files.values().map(|bytes| bytes.len()).sum();
        HeldChart {
            digest: loaded.digest,
            chart: Held::new(db, Arc::new(loaded), bytes),
        }
    });
    Traced { value, trace }
}

impl Tracer<'_> {
    pub(crate) fn loaded_chart(&mut self, chart: &Chart) -> Outcome<Arc<LoadedChart>> {
        let held = self.take(|db, _| load_chart(db, ChartKey::new(db, chart.clone())));
        let held = held.as_ref().map_err(Clone::clone)?;
        self.held(&held.chart, |tracer| complete(tracer, chart, 0))
    }
}

/// Loads a chart with the dependencies that its folder lacks. A packaged or remote chart comes with its own.
fn complete(tracer: &mut Tracer<'_>, chart: &Chart, depth: usize) -> Outcome<LoadedChart> {
    let own = own_files(tracer, chart)?;
    refuse_submodules(&own.files)?;
    let Chart::Folder(place) = chart else {
        return Ok(own);
    };
    let declared =
        |problem: Diagnostic| problem.note(format!("among the dependencies of the chart {place}"));
    let leftovers = leftover_archives(tracer, place, &own.files)?;
    let build = Build::of(&own.files, depth, &leftovers).map_err(declared)?;
    if build.is_done() {
        return Ok(own);
    }
    let missing = &build.missing;
    tracer.prefetch(
        &missing
            .iter()
            .filter_map(Missing::request)
            .collect::<Vec<_>>(),
    );
    let mut files = Files::clone(&own.files);
    build.remove_stale(&mut files);
    let mut digests = vec![own.digest];
    let mut problems = Vec::new();
    for dependency in missing {
        let found =
            dependency_of(tracer, place, dependency).map_err(|problem| declared(problem).into());
        match found.and_then(|chart| complete(tracer, &chart, depth + 1)) {
            Ok(loaded) => {
                digests.push(loaded.digest);
                problems.extend(
                    dependency
                        .place(&loaded.files, &mut files)
                        .map_err(declared)
                        .err(),
                );
            }
            // Every remote source is asked for, so that all that fail are reported. A failure in a folder ends the work at
            // once, because it may be a circle.
            Err(more) if dependency.request().is_some() => {
                problems.extend(more.into_iter().map(declared))
            }
            Err(more) => return Err([problems, more].concat()),
        }
    }
    if problems.is_empty() {
        Ok(LoadedChart::new(Digest::of_value(&digests), files))
    } else {
        Err(problems)
    }
}

/// Returns the archives in `charts/` that Git ignores, unless it ignores the chart itself.
fn leftover_archives(
    tracer: &mut Tracer<'_>,
    place: &Place,
    files: &Files,
) -> Result<Vec<String>, Diagnostic> {
    let is_archive = |path: &&String| {
        let name = path.strip_prefix("charts/");
        name.is_some_and(|name| name.ends_with(".tgz") && !name.contains('/'))
    };
    let mut is_visible = |path: &str| {
        let found = tracer.select(place.clone(), Rule::Visible(path.into()))?;
        Ok::<_, Diagnostic>(found.is_some_and(|found| !found.is_empty()))
    };
    let mut leftovers = Vec::new();
    for path in files.keys().filter(is_archive) {
        if place.source.is_none() && !is_visible(path)? && is_visible("Chart.yaml")? {
            leftovers.push(path.clone());
        }
    }
    Ok(leftovers)
}

/// Refuses a chart from another repository that lacks the files of a submodule. Its user cannot change that, so a
/// submodule that the chart has no way to read passes.
fn refuse_submodules(files: &Files) -> Result<(), Diagnostic> {
    let marks = files
        .iter()
        .filter(|(_, bytes)| ***bytes == *SUBMODULE_MARK);
    let ignored =
        LazyCell::new(|| Ignored::by(files.get(Ignored::FILE).map_or(&[], |rules| rules)));
    let reads_files = LazyCell::new(|| {
        files
            .values()
            .any(|bytes| memchr::memmem::find(bytes, b".Files").is_some())
    });
    for folder in marks.filter_map(|(path, _)| path.strip_suffix("/.git")) {
        let mut ends = folder
            .match_indices('/')
            .map(|(at, _)| at)
            .chain([folder.len()]);
        let is_read = folder
            .split('/')
            .any(|part| ["templates", "charts", "crds"].contains(&part))
            || *reads_files;
        if is_read && !ends.any(|end| ignored.holds(&folder[..end], true)) {
            return Err(absent_submodule(format!("the chart's {folder}")));
        }
    }
    Ok(())
}

/// Returns the chart that a missing dependency of the chart at `parent` stands for.
fn dependency_of(
    tracer: &mut Tracer<'_>,
    parent: &Place,
    dependency: &Missing,
) -> Result<Chart, Diagnostic> {
    let place = match &dependency.origin {
        Origin::Remote(request) => return Ok(Chart::Remote(Arc::new(request.clone()))),
        Origin::Folder(path) => parent.join(path),
    };
    if place.source.is_some() && place.leaves_root() {
        return Err(Diagnostic::error(
            codes::OUTSIDE_SOURCE,
            format!("a remote group cannot use the chart {place}"),
        ));
    }
    match tracer.file(&place.join("Chart.yaml"))? {
        Some(_) => Ok(Chart::Folder(place)),
        None => Err(Diagnostic::error(
            codes::CHART_DEPENDENCY,
            format!("there is no chart at {place}"),
        )),
    }
}

impl Chart {
    /// Returns the remote dependencies that loading the chart will ask for, as far as that is cheap to tell.
    pub(crate) fn dependency_sources(&self, db: &dyn Db) -> Vec<Arc<SourceRequest>> {
        let Self::Folder(place) = self else {
            return Vec::new();
        };
        if !matches!(
            files::listing(db, PlaceKey::new(db, place.join("charts"))),
            Ok(None)
        ) {
            return Vec::new();
        }
        let read = |name: &str| {
            Some((
                name.into(),
                files::bytes(db, &place.join(name)).ok()??.clone(),
            ))
        };
        let declaring = dependencies::FILES
            .into_iter()
            .flatten()
            .filter_map(read)
            .collect();
        Build::of(&declaring, 0, &[])
            .iter()
            .flat_map(|build| &build.missing)
            .filter_map(Missing::request)
            .collect()
    }
}

/// Loads a chart as it is, without looking for its dependencies.
impl Chart {
    /// Returns its `Chart.yaml`.
    pub(crate) fn metadata_file(&self, tracer: &mut Tracer<'_>) -> Option<Bytes> {
        match self {
            Self::Folder(place) => tracer.file(&place.join("Chart.yaml")).ok()?.cloned(),
            _ => own_files(tracer, self)
                .ok()?
                .files
                .get("Chart.yaml")
                .cloned(),
        }
    }
}

fn own_files(tracer: &mut Tracer<'_>, chart: &Chart) -> Result<LoadedChart, Diagnostic> {
    let place = match chart {
        Chart::Remote(request) => {
            return Ok(LoadedChart::new(
                tracer.source(request)?,
                tracer.source_files(request)?.clone(),
            ));
        }
        Chart::Archive(place) => return unpacked(tracer, place),
        Chart::Folder(place) => place,
    };
    if let Some(request) = &place.source {
        let found = files::files_below(tracer.source_files(request)?, &place.path);
        let mut files = Files::new();
        for (path, bytes) in found {
            files::refuse_broken_link(&place.join(path), bytes)?;
            files.insert(path.into(), bytes.clone());
        }
        return Ok(LoadedChart::new(
            Digest::of_value(&(tracer.source(request)?, &place.path)),
            files,
        ));
    }
    let folder = tracer
        .folder(&place.path)?
        .ok_or_else(|| changed(&place.path))?;
    let mut files = Files::new();
    for file in &folder.files {
        let path = below(&place.path, &file.path);
        let bytes = tracer.file_with_digest(&path, file.digest)?;
        files.insert(file.path.clone(), bytes.ok_or_else(|| changed(&path))?);
    }
    Ok(LoadedChart::new(folder.digest, files))
}

fn unpacked(tracer: &mut Tracer<'_>, place: &Place) -> Result<LoadedChart, Diagnostic> {
    let archive = tracer.file(place)?.ok_or_else(|| changed(&place.path))?;
    let files = nyl_helm::unpack(archive).map_err(|error| {
        let code = if error.kind() == ErrorKind::Limit {
            codes::LIMIT
        } else {
            codes::HELM
        };
        Diagnostic::error(code, format!("{place}: {}", error.message()))
    })?;
    Ok(LoadedChart::new(
        Digest::of(archive),
        dependencies::as_folder(files),
    ))
}

fn changed(path: &str) -> Diagnostic {
    Diagnostic::error(
        codes::FILE_CHANGED,
        format!("{path} changed while it was being read"),
    )
}
