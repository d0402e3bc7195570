//! A Release's own `patches` and `images`. They work as a kustomization's do, but what is a warning there is an
//! error here.

use std::sync::Arc;

use nyl_cache::Sha256;
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, Span, codes, gather};
use nyl_kustomize::{Amendment, Amendments, Image, Selector, WarningKind};
use nyl_yaml::Value;

use super::expand::{Expanded, ExpandedObject};
use super::history::Amended;
use super::kustomize::{MAX_LOCATED, error_code, file_at, warning_code};
use super::{
    Identity, ImageChange, Patch, PatchTarget, ReleaseFile, ReleaseSpec, generated_fields, role,
};
use crate::db::Tracer;
use crate::db::place::Place;
use crate::project::control::Role;
use crate::project::document::{Document, text_at};
use crate::project::files;
use crate::project::unreadable::{mentions_ciphertext, refuse_ciphertext};

/// The text of one patch.
struct PatchText {
    text: String,
    /// The file that holds it, unless the Release does.
    file: Option<(Place, Sha256)>,
}

impl PatchText {
    /// Returns where the patch's own file stops being YAML.
    fn syntax_error(&self) -> Option<Span> {
        let (file, _) = self.file.as_ref()?;
        let error = nyl_yaml::read_nodes(&self.text).err()?;
        Some(Span::new(file.to_string(), &self.text, error.at))
    }
}

/// Applies the patches and then the images of the Release in `document` to all of its objects. Those that name no
/// namespace go to `destination`.
pub(super) fn apply(
    tracer: &mut Tracer<'_>,
    entry: &ReleaseFile,
    spec: &ReleaseSpec,
    document: &Document,
    destination: &str,
    expanded: &mut Expanded<'_>,
) -> Outcome<()> {
    let blame = |problem: Diagnostic, change: Amendment| {
        let (list, index) = place_of(change);
        problem.at(document.span(&format!("spec.{list}.{index}")))
    };
    let texts =
        gather(spec.patches.iter().enumerate().map(|(index, patch)| {
            Ok(read(tracer, entry, patch)
                .map_err(|problem| blame(problem, Amendment::Patch(index)))?)
        }))?;
    let images = gather(spec.images.iter().enumerate().map(|(index, change)| {
        Ok(image(change).map_err(|problem| blame(problem, Amendment::Image(index)))?)
    }))?;
    let changes = amendments(spec, &texts, images, destination);
    let values = expanded.objects.iter().map(|object| &*object.value);
    let amended = nyl_kustomize::amend(values, &changes).map_err(|(change, error)| {
        let code = error_code(error.kind, codes::PATCH);
        let mut problem = Diagnostic::error(code, error.message);
        if let Amendment::Patch(index) = change
            && let Some(span) = texts[index].syntax_error()
        {
            problem = problem.at(span);
        }
        blame(problem, change)
    })?;

    // A patch may be meant for an object that the command line has left out.
    let options = tracer.expansion();
    let is_partial = options.only_source_kind.is_some()
        || expanded.objects.iter().any(|object| {
            options
                .max_depth
                .is_some_and(|depth| object.lineage.depth() >= depth)
        });
    let mut problems = Diagnostics::new();
    for (change, warning) in amended.warnings {
        if problems.len() < MAX_LOCATED && !(is_partial && warning.kind == WarningKind::Unmatched) {
            problems.push(blame(
                Diagnostic::error(warning_code(warning.kind), warning.message),
                change,
            ));
        }
    }

    let namespace = text_at(&document.value, &["metadata", "namespace"]);
    let may_be_encrypted = texts.iter().any(|read| mentions_ciphertext(&read.text));
    let mut kept = Vec::with_capacity(expanded.objects.len());
    for (mut object, outcome) in expanded.objects.drain(..).zip(amended.objects) {
        let Some((value, applied)) = outcome else {
            continue;
        };
        if let Some(value) = value
            && let Err(problem) = replace(&mut object, value, namespace, may_be_encrypted)
            && problems.len() < MAX_LOCATED
        {
            problems.push(
                match applied
                    .iter()
                    .rfind(|change| matches!(change, Amendment::Patch(_)))
                {
                    Some(patch) => blame(problem, *patch),
                    None => problem.at(document.span("spec")),
                },
            );
        }
        let names = applied.iter().map(|change| name_of(*change, entry, &texts));
        object.lineage.patches.extend(names);
        kept.push(object);
    }
    expanded.objects = kept;
    expanded.patch_files = texts.into_iter().filter_map(|read| read.file).collect();
    if problems.is_empty() {
        Ok(())
    } else {
        Err(problems)
    }
}

/// Returns the patches of `spec` that have these texts, which may be only the first ones, and these images.
fn amendments<'a>(
    spec: &ReleaseSpec,
    texts: &'a [PatchText],
    images: Vec<Image>,
    namespace: &'a str,
) -> Amendments<'a> {
    let patches = spec.patches.iter().zip(texts).map(|(patch, read)| {
        let options = nyl_kustomize::PatchOptions {
            allow_name_change: patch.options.allow_name_change,
            allow_kind_change: patch.options.allow_kind_change,
        };
        (&*read.text, patch.target.clone().map(selector), options)
    });
    Amendments {
        patches: patches.collect(),
        images,
        namespace,
    }
}

/// Applies the changes of a Release that has rendered, one more at a time. `position` is that of an object among those
/// that no patch deletes. It returns that object's index in `objects`, and what each change has left of it.
pub(super) fn replay(
    tracer: &mut Tracer<'_>,
    entry: &ReleaseFile,
    spec: &ReleaseSpec,
    destination: &str,
    objects: &[ExpandedObject<'_>],
    position: usize,
) -> Option<(usize, Vec<Amended>)> {
    let texts = spec.patches.iter().map(|it| read(tracer, entry, it).ok());
    let texts = texts.collect::<Option<Vec<_>>>()?;
    let images = spec.images.iter().map(|it| image(it).ok());
    let images = images.collect::<Option<Vec<_>>>()?;
    let up_to = |last: Amendment| {
        let (texts, images) = match last {
            Amendment::Patch(index) => (&texts[..=index], &[][..]),
            Amendment::Image(index) => (&texts[..], &images[..=index]),
        };
        let changes = amendments(spec, texts, images.into(), destination);
        let values = objects.iter().map(|object| &*object.value);
        Some(nyl_kustomize::amend(values, &changes).ok()?.objects)
    };
    let patches = (0..texts.len()).map(Amendment::Patch);
    let all = Vec::from_iter(patches.chain((0..images.len()).map(Amendment::Image)));
    let Some(last) = all.last() else {
        return Some((position, Vec::new()));
    };
    let outcomes = up_to(*last)?.into_iter().enumerate();
    let (index, _) = outcomes.filter(|(_, it)| it.is_some()).nth(position)?;
    let mut states = Vec::new();
    for change in all {
        let (value, _) = up_to(change)?.swap_remove(index)?;
        let file = match change {
            Amendment::Patch(index) => texts[index].file.as_ref(),
            Amendment::Image(_) => None,
        };
        states.push(Amended {
            entry: place_of(change),
            file: file.map(|(file, _)| file.path.clone()),
            value: value.unwrap_or_else(|| Value::clone(&objects[index].value)),
        });
    }
    Some((index, states))
}

/// Gives an object its patched value. `namespace` is the Release's.
fn replace(
    object: &mut ExpandedObject<'_>,
    value: Value,
    namespace: &str,
    may_be_encrypted: bool,
) -> Result<(), Diagnostic> {
    let invalid = |what: String| {
        Diagnostic::error(
            codes::PATCH,
            format!("the patched {} {what}", object.identity),
        )
    };
    let identity =
        Identity::of(&value).map_err(|field| invalid(format!("needs `{field}`, as text")))?;
    if role(&value) != role(&object.value) && role(&value) != Role::Foreign {
        return Err(invalid(format!(
            "becomes a {}, which no cluster knows",
            identity.kind
        )));
    }
    if may_be_encrypted {
        refuse_ciphertext(&value, format_args!("the patched {identity}"))?;
    }
    if let Some(values) = &mut object.values {
        **values = generated_fields::follow(values, &object.value, &value, namespace)?;
    }
    object.identity = identity;
    object.value = value.into();
    Ok(())
}

fn read(
    tracer: &mut Tracer<'_>,
    entry: &ReleaseFile,
    patch: &Patch,
) -> Result<PatchText, Diagnostic> {
    match (&patch.patch, &patch.path) {
        (Some(text), None) => Ok(PatchText {
            text: text.trim().into(),
            file: None,
        }),
        (None, Some(path)) => {
            let place = tracer.resolve(&entry.file.folder(), path)?;
            let (file, bytes) = file_at(tracer, &place)?;
            Ok(PatchText {
                text: files::decode(&file, bytes)?,
                file: Some((file, Sha256::of(bytes))),
            })
        }
        _ => Err(Diagnostic::error(
            codes::FIELD_INVALID,
            "a patch needs exactly one of `patch` and `path`",
        )),
    }
}

fn selector(target: PatchTarget) -> Selector {
    Selector {
        group: target.group,
        version: target.version,
        kind: target.kind,
        name: target.name,
        namespace: target.namespace,
        label_selector: target.label_selector,
        annotation_selector: target.annotation_selector,
    }
}

fn image(change: &ImageChange) -> Result<Image, Diagnostic> {
    let image = Image {
        name: change.name.clone(),
        new_name: change.new_name.clone().unwrap_or_default(),
        new_tag: change.new_tag.clone().unwrap_or_default(),
        digest: change.digest.clone().unwrap_or_default(),
        tag_suffix: String::new(),
    };
    if image.new_name.is_empty() && image.new_tag.is_empty() && image.digest.is_empty() {
        let message = format!("the entry for the image `{}` changes nothing", image.name);
        return Err(Diagnostic::error(codes::PATCH_IGNORED, message)
            .fix("give it a `newName`, a `newTag` or a `digest`"));
    }
    Ok(image)
}

/// Returns the list of the `spec` that a change stands in, and its index there.
fn place_of(change: Amendment) -> (&'static str, usize) {
    match change {
        Amendment::Patch(index) => ("patches", index),
        Amendment::Image(index) => ("images", index),
    }
}

/// Returns what provenance comments call a change.
fn name_of(change: Amendment, entry: &ReleaseFile, texts: &[PatchText]) -> Arc<str> {
    if let Amendment::Patch(index) = change
        && let Some((file, _)) = &texts[index].file
    {
        return file.path.clone();
    }
    let (list, index) = place_of(change);
    format!("{} ({list}[{index}])", entry.file.path).into()
}
