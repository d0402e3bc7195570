//! Finds the files that fit the path of an optional `valuesFrom` entry, and that no target of the project reads.
//!
//! The answer depends on every target, so it is no part of a stored result. The cheap reasons for a file come first,
//! and other targets' Releases are read only for a file that has none.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use nyl_diagnostic::{Diagnostic, Diagnostics, codes};

use super::groups::Candidate;
use super::{Reach, candidate, find_groups};
use crate::db::place::Place;
use crate::db::{Db, Fact, PlaceKey, Scope, ScopeKey, Trace, Tracer};
use crate::project::control::{PUBLICATION, Target, inventory};
use crate::project::document::{Text, declarations, text_at};
use crate::project::files;
use crate::project::template::{Names, may_read};
use crate::project::values::{ValuesPattern, layers_of_target};
use crate::release::{KUSTOMIZATION_FILES, ReleaseFile, declared_release, read_manifests};

/// A tree or a single Release that has been rendered for a target.
pub(crate) struct Rendering<'r> {
    pub(crate) target: &'r str,
    pub(crate) is_whole: bool,
    pub(crate) trace: &'r Trace,
    pub(crate) releases: Vec<(&'r ReleaseFile, &'r [ValuesPattern])>,
}

/// Each pattern with the Release that has it, unless a Cluster or a target does.
type Patterns<'r> = BTreeMap<ValuesPattern, Option<&'r ReleaseFile>>;
/// The files for which no reader has been found yet, each with the patterns that it fits.
type Suspects<'p> = BTreeMap<Place, Vec<&'p ValuesPattern>>;

/// Returns a warning for each such file. No time is spent on one that `is_accepted`, so it may get one without cause.
pub(crate) fn unread_values(
    db: &dyn Db,
    targets: &[Target],
    rendered: &[Rendering<'_>],
    is_accepted: impl Fn(&Place) -> bool,
) -> Diagnostics {
    let tracer = &mut Tracer::new(db, Scope::default());
    let patterns = patterns_of(targets, rendered);
    let mut suspects = Suspects::new();
    for pattern in patterns.keys() {
        for file in pattern.files(tracer) {
            suspects.entry(file).or_default().push(pattern);
        }
    }
    for rendering in rendered {
        clear_read(&mut suspects, rendering.trace);
    }
    clear_named(db, targets, &patterns, &mut suspects);
    suspects.retain(|file, fitting| {
        tracer.shared_file(file).is_ok()
            && !is_of_another_kind(db, file)
            && !may_be_for_inline_target(db, file, fitting)
    });
    let is_done = |name: &str| rendered.iter().any(|it| it.is_whole && it.target == name);
    for target in targets.iter().map(|target| &*target.control.name) {
        if !suspects.keys().all(&is_accepted) && !is_done(target) {
            clear_read_by(db, &Scope::target(target), &mut suspects);
        }
    }
    let mut warnings = Vec::new();
    for (file, fitting) in suspects {
        let message =
            format!("no target reads {file}, although it fits the path of an optional values file");
        let mut warning =
            Diagnostic::warning(codes::VALUES_UNREAD, message).about(file.to_string());
        for pattern in fitting {
            warning = warning.label(pattern.span(tracer), "names it for no target");
        }
        warnings.push(warning);
    }
    warnings
}

fn patterns_of<'r>(targets: &[Target], rendered: &[Rendering<'r>]) -> Patterns<'r> {
    let mut patterns = Patterns::new();
    for (entry, own) in rendered.iter().flat_map(|it| &it.releases) {
        for pattern in *own {
            if !patterns.contains_key(pattern) {
                patterns.insert(pattern.clone(), Some(entry));
            }
        }
    }
    let names = BTreeSet::from_iter(rendered.iter().map(|it| it.target));
    for Target {
        control, cluster, ..
    } in targets
        .iter()
        .filter(|it| names.contains(&*it.control.name))
    {
        for (file, sources) in [
            (&control.resource.file, &control.spec.values_from),
            (&cluster.resource.file, &cluster.spec.values_from),
        ] {
            let paths = sources
                .iter()
                .filter(|it| it.optional)
                .flat_map(|it| &it.file);
            let own = paths.filter_map(|path| ValuesPattern::new(file, path));
            patterns.extend(own.map(|pattern| (pattern, None)));
        }
    }
    patterns
}

fn clear_read(suspects: &mut Suspects<'_>, trace: &Trace) {
    if suspects.is_empty() {
        return;
    }
    for (fact, _) in trace.iter() {
        if let Fact::File(path) | Fact::Values(path, _) = fact {
            suspects.remove(&Place {
                source: None,
                path: path.clone(),
            });
        }
    }
}

/// Clears the files that a pattern names for some target, even one for which its Release is switched off.
fn clear_named(
    db: &dyn Db,
    targets: &[Target],
    patterns: &Patterns<'_>,
    suspects: &mut Suspects<'_>,
) {
    let tracer = &mut Tracer::new(db, Scope::default());
    let open = BTreeSet::from_iter(suspects.values().flatten().copied());
    // Most Releases of a project spell their entries alike.
    let mut printed = HashMap::new();
    for pattern in open {
        let is_own = ["release", "group"]
            .iter()
            .any(|name| may_read(&pattern.template, name));
        let entry = patterns[pattern].filter(|_| is_own);
        let paths = printed
            .entry((&pattern.template, entry))
            .or_insert_with(|| paths_for(db, targets, pattern, entry));
        let folder = pattern.declared_in.folder();
        for file in paths.iter().flat_map(|path| tracer.resolve(&folder, path)) {
            suspects.remove(&file);
        }
    }
}

/// Returns what a pattern prints for each target. One that needs more than the target and the Release prints nothing.
fn paths_for(
    db: &dyn Db,
    targets: &[Target],
    pattern: &ValuesPattern,
    entry: Option<&ReleaseFile>,
) -> BTreeSet<String> {
    let mut names = Names::of_target(&pattern.declared_in);
    if let Some(entry) = entry {
        let declared = declarations(db, PlaceKey::new(db, entry.file.clone()));
        let release = declared_release(declared.as_deref().unwrap_or_default());
        names = names.of_release(release.map(|it| &it.outline), entry.group.as_ref());
    }
    let text = Text::new(&pattern.declared_in, &*pattern.template);
    let mut paths = BTreeSet::new();
    for target in targets {
        let printed =
            Tracer::new(db, Scope::target(&target.control.name)).render_text(&text, &names);
        paths.extend(printed.map(|path| path.content().to_owned()));
    }
    paths
}

/// Clears the files that a target reads, as far as its templates show without a chart.
fn clear_read_by(db: &dyn Db, scope: &Scope, suspects: &mut Suspects<'_>) {
    clear_read(
        suspects,
        &layers_of_target(db, ScopeKey::new(db, scope.clone())).trace,
    );
    for (_, entry) in find_groups(db, scope.clone(), Reach::Local).value.entries() {
        if suspects.is_empty() {
            return;
        }
        let manifests = read_manifests(db, scope.clone(), entry.clone());
        clear_read(suspects, &manifests.trace);
        match &manifests.value {
            Ok(manifests) => {
                let patches = manifests
                    .release
                    .iter()
                    .flat_map(|(_, document)| document.value["spec"]["patches"].as_array())
                    .flatten();
                let tracer = &mut Tracer::new(db, scope.clone());
                for patch in patches {
                    if let Ok(file) =
                        tracer.resolve(&entry.file.folder(), text_at(patch, &["path"]))
                    {
                        suspects.remove(&file);
                    }
                }
            }
            // It may need secrets or units that this command lacks.
            Err(_) => suspects.retain(|file, _| !mentions(db, &entry.file, file.name())),
        }
    }
}

fn mentions(db: &dyn Db, file: &Place, name: &str) -> bool {
    let bytes = files::bytes(db, file).ok().flatten();
    bytes.is_some_and(|bytes| memchr::memmem::find(bytes, name.as_bytes()).is_some())
}

/// Returns whether a file holds objects, or belongs to a chart or a kustomization in its folder.
fn is_of_another_kind(db: &dyn Db, file: &Place) -> bool {
    let name = file.name();
    let beside = |name: &str| file.folder().join(name);
    let is_charts = ["Chart.yaml", "values.yaml"].contains(&name)
        && mentions(db, &beside("Chart.yaml"), "name");
    let is_kustomizations = KUSTOMIZATION_FILES
        .iter()
        .any(|it| *it == name || mentions(db, &beside(it), name));
    let is_data = matches!(
        candidate(db, PlaceKey::new(db, file.clone())),
        Ok(Candidate::Data) | Err(_)
    );
    is_charts || is_kustomizations || !is_data
}

/// Returns whether a file may be for a target that a unit declares inline. Those are known only to their environments,
/// so this goes by the names that they get by default, and by the words in the files of environments and units.
fn may_be_for_inline_target(db: &dyn Db, file: &Place, fitting: &[&ValuesPattern]) -> bool {
    let declared = &inventory(db).orchestration;
    let units = declared
        .iter()
        .filter(|it| it.outline["kind"] == PUBLICATION && it.text.source.contains("inline"));
    let suffixes = Vec::from_iter(units.map(|unit| format!("-{}", unit.name())));
    if suffixes.is_empty() {
        return false;
    }
    let words = |text| str::split(text, |c: char| !c.is_alphanumeric() && !"-_".contains(c));
    let is_fixed = |word: &str| {
        let written = fitting
            .iter()
            .flat_map(|it| [&*it.template, &*it.declared_in.path]);
        written.flat_map(words).any(|it| it == word)
    };
    let is_known = |word: &str| {
        suffixes.iter().any(|suffix| word.contains(suffix))
            || declared.iter().any(|it| {
                word.starts_with(&format!("{}-", it.name())) && it.outline["kind"] == "Environment"
                    || words(&it.text.source).any(|it| it == word)
            })
    };
    words(&file.path).any(|word| !word.is_empty() && !is_fixed(word) && is_known(word))
}
