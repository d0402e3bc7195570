//! The way back from one of a chart's given values to the lines that set it, and the warning for a value that does nothing.

use nyl_diagnostic::{Diagnostic, Span, codes};
use nyl_helm::usage::UnusedValue;
use nyl_yaml::{Map, Step, Value};

use super::chart::{FieldPath, FieldStep};
use super::{ReleaseFile, declared_release, inputs, role};
use crate::db::Tracer;
use crate::db::place::Place;
use crate::project::control::Role;
use crate::project::document::{WrittenKey, steps};
use crate::project::files;
use crate::project::values::{ValuesOrigin, ValuesSource};

/// One layer of a chart's values that has a certain key.
pub(crate) struct Setter {
    pub(crate) key: WrittenKey,
    pub(crate) layer: ValuesLayer,
}

pub(crate) enum ValuesLayer {
    /// The generator's document has the value at this path.
    Inline(FieldPath),
    File,
    /// The input of this name has the value at this path. The key is the entry that names the input.
    Input(String, Vec<Step>),
}

/// Returns where the value at `path` is in the document of a HelmChart or a Component.
pub(crate) fn among_inline_values(generator: &Value, path: &FieldPath) -> FieldPath {
    let keys: &[&str] = match role(generator) {
        Role::HelmChart => &["spec", "values"],
        _ => &["spec"],
    };
    let keys = keys.iter().map(|key| FieldStep::Key((*key).into()));
    FieldPath(keys.chain(path.0.clone()).collect())
}

impl ValuesSource {
    /// Returns where a value of the entry's layer is in its file or input.
    pub(crate) fn path_of(&self, path: &[Step]) -> Option<Vec<Step>> {
        let below = match &self.key {
            Some(key) => path.strip_prefix(&[Step::Key(key.clone())])?,
            None => path,
        };
        Some([&pointer_steps(&self.pointer), below].concat())
    }
}

pub(crate) fn pointer_steps(pointer: &str) -> Vec<Step> {
    let keys = pointer.split('/').skip(1);
    keys.map(|key| match key.parse() {
        Ok(at) => Step::Index(at),
        Err(_) => Step::Key(key.replace("~1", "/").replace("~0", "~")),
    })
    .collect()
}

impl Tracer<'_> {
    /// Returns the layers that have `path`, among the values of the chart that is this document of a Release. The one
    /// that wins is first.
    pub(crate) fn setters(
        &mut self,
        entry: &ReleaseFile,
        index: usize,
        path: &FieldPath,
    ) -> Vec<Setter> {
        let Some((file, document)) = self.manifests(entry).and_then(|it| it.documents.get(index))
        else {
            return Vec::new();
        };
        let written = document.as_written();
        let mut setters = Vec::new();
        let inline = among_inline_values(&written, path);
        if inline.get(&written).is_some() {
            setters.push(Setter {
                key: document.written_key(&inline.steps()),
                layer: ValuesLayer::Inline(inline),
            });
        }
        let sources =
            serde_json::from_value::<Vec<ValuesSource>>(written["spec"]["valuesFrom"].clone());
        for (number, source) in sources.unwrap_or_default().iter().enumerate().rev() {
            let named_at = || document.written_key(&steps(&format!("spec.valuesFrom.{number}")));
            setters.extend(self.setter(entry, file, source, path, named_at));
        }
        // A list replaces that of the layers below it.
        if path
            .0
            .iter()
            .any(|step| matches!(step, FieldStep::Index(_)))
        {
            setters.truncate(1);
        }
        setters
    }

    fn setter(
        &mut self,
        entry: &ReleaseFile,
        declared_in: &Place,
        source: &ValuesSource,
        path: &FieldPath,
        named_at: impl Fn() -> WrittenKey,
    ) -> Option<Setter> {
        let has_path = |layer: Map| path.get(&layer.into()).map(drop);
        let within = source.path_of(&path.steps())?;
        match source.origin().ok()? {
            ValuesOrigin::Input(name) => {
                has_path(
                    source
                        .layer_of(self.input_values(entry)?.get(name)?, name)
                        .ok()?,
                )?;
                Some(Setter {
                    key: named_at(),
                    layer: ValuesLayer::Input(name.into(), within),
                })
            }
            ValuesOrigin::File(name) => {
                let file = self.resolve(&declared_in.folder(), name).ok()?;
                let part = self.chart_value(&file, &source.pointer, true).ok()??;
                has_path(source.mount(part, name).ok()?)?;
                Some(Setter {
                    key: self.key_in_file(&file, &within),
                    layer: ValuesLayer::File,
                })
            }
        }
    }

    /// Returns the warning for a value of the chart that is, or grows from, this document of a Release. A chart that
    /// another yields is often handed the outer one's values, and then has them at the same path.
    pub(super) fn unused_value(
        &mut self,
        entry: &ReleaseFile,
        index: usize,
        unused: &UnusedValue,
    ) -> Option<Diagnostic> {
        let setters = self.setters(entry, index, &unused.path);
        let text = &self.manifests(entry)?.documents.get(index)?.1.text;
        let is_written = |step: &FieldStep| match step {
            FieldStep::Key(key) => text.source.contains(key),
            FieldStep::Index(_) => true,
        };
        let may_be_named = !text.may_hold_secret()
            || unused.path.0.iter().all(is_written)
            || setters
                .iter()
                .any(|it| matches!(it.layer, ValuesLayer::File));
        let keys = setters.into_iter().map(|setter| setter.key).collect();
        unused_value(unused, keys, may_be_named)
    }

    /// Returns the values of a Release's inputs.
    pub(crate) fn input_values(&mut self, entry: &ReleaseFile) -> Option<Map> {
        let release = declared_release(self.declarations(&entry.file).ok()?)?;
        let declared = inputs::declared(release).ok()?;
        let resolved = self.inputs(entry.group.as_deref(), release, &declared);
        Some(resolved.ok()?.values)
    }

    /// Finds a key in a file that is no template.
    pub(crate) fn key_in_file(&mut self, file: &Place, path: &[Step]) -> WrittenKey {
        let bytes = self.shared_file(file).ok().flatten();
        match bytes.and_then(|bytes| files::decode(file, bytes).ok()) {
            Some(text) => WrittenKey::in_text(&file.to_string(), &text, path),
            None => WrittenKey::nowhere(&file.to_string()),
        }
    }
}

/// Returns the warning for a value that is set at these keys, unless it is there to hold a YAML anchor.
pub(super) fn unused_value(
    unused: &UnusedValue,
    keys: Vec<WrittenKey>,
    may_be_named: bool,
) -> Option<Diagnostic> {
    if keys.iter().any(|key| key.holds_anchor) {
        return None;
    }
    let message = match may_be_named {
        true => format!("the chart does not use the value `{}`", unused.path),
        false => "the chart does not use a value whose key may come from a secret".into(),
    };
    let mut warning = Diagnostic::warning(codes::HELM_VALUE_UNUSED, message);
    for (number, key) in keys.into_iter().enumerate() {
        warning = warning.label(
            without_value(key.span),
            if number == 0 { "" } else { "also set here" },
        );
    }
    Some(match unused.meant.as_ref().filter(|_| may_be_named) {
        Some(meant) => warning.fix(format!("did you mean `{meant}`?")),
        None => warning,
    })
}

/// Leaves only the marked key of a line, because a misspelt password is still a password.
fn without_value(span: Span) -> Span {
    let (before, rest) = span.excerpt.split_at(span.marked.start);
    let key = rest.split_inclusive(':').next().unwrap_or_default();
    let indent = before.chars().count();
    Span {
        marked: indent..indent + key.trim_end_matches(':').len(),
        excerpt: " ".repeat(indent) + key,
        ..span
    }
}
