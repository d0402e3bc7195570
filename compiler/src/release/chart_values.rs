//! Puts what a chart's `valuesFrom` names below its inline values. This is done as a Release's files are read, so a
//! generator sees only values, and a generated chart cannot name a file.

use nyl_diagnostic::{Diagnostic, Outcome, Span, codes, gather, suggestion};
use nyl_yaml::{Map, Step, Value};

use super::generator::component;
use super::{ReleaseFile, role};
use crate::db::Tracer;
use crate::db::place::Place;
use crate::project::control::Role;
use crate::project::document::{Document, Text, as_mapping, decode, mapping_at, steps};
use crate::project::template::has_tags;
use crate::project::values::{ValuesOrigin, ValuesPattern, ValuesSource, overlay};

const FIELD: &str = "valuesFrom";

/// What the `valuesFrom` entries in one file of a Release can name.
pub(super) struct ValuesReader<'r, 'db> {
    pub(super) tracer: &'r mut Tracer<'db>,
    pub(super) entry: &'r ReleaseFile,
    pub(super) declared_in: &'r Place,
    pub(super) inputs: &'r Map,
    /// Each file that is named is added here.
    pub(super) files: &'r mut Vec<Place>,
    /// The text that the documents were read from.
    pub(super) text: &'r Text,
    /// The templated path of each optional entry is added here.
    pub(super) patterns: &'r mut Vec<ValuesPattern>,
}

impl ValuesReader<'_, '_> {
    /// Replaces the `valuesFrom` of a HelmChart or a Component by its values, and leaves any other document alone.
    pub(super) fn resolve(&mut self, document: &mut Document) -> Outcome<()> {
        let Some(written) = document.value["spec"].get(FIELD) else {
            return Ok(());
        };
        let role = role(&document.value);
        let is_helm_chart = role == Role::HelmChart;
        if !is_helm_chart
            && component::name(self.tracer, self.entry, &document.value, role)?.is_none()
        {
            return Ok(());
        }
        let span = |path: &[Step]| document.span_at(&[&steps("spec.valuesFrom"), path].concat());
        let sources = decode::<Option<Vec<ValuesSource>>>(written, span)?;
        let mut layers = Vec::new();
        for (index, source) in sources.iter().flatten().enumerate() {
            let locate = |problem: Diagnostic| problem.at(span(&[Step::Index(index)]));
            layers.push(
                self.layer(source)
                    .map_err(|all| all.into_iter().map(locate).collect()),
            );
        }
        let mut values = Map::new();
        for layer in gather(layers)? {
            overlay(&mut values, layer);
        }

        let spec = mapping_at(as_mapping(&mut document.value), "spec");
        spec.remove(FIELD);
        let inline = match spec.get("values") {
            _ if !is_helm_chart => spec,
            None | Some(Value::Null | Value::Object(_)) => mapping_at(spec, "values"),
            // The generator says what is wrong with them.
            Some(_) => return Ok(()),
        };
        overlay(&mut values, std::mem::take(inline));
        *inline = values;
        Ok(())
    }

    fn layer(&mut self, source: &ValuesSource) -> Outcome<Map> {
        match source.origin()? {
            ValuesOrigin::Input(name) => {
                let input = self.inputs.get(name).ok_or_else(|| {
                    let message = format!("the Release has no input `{name}`");
                    let fix = match self.inputs.is_empty() {
                        true => "declare it under the Release's `spec.inputs`".into(),
                        false => suggestion(name, self.inputs.keys().map(String::as_str)),
                    };
                    Diagnostic::error(codes::VALUES, message).fix(fix)
                })?;
                Ok(source.layer_of(input, &format!("the input `{name}`"))?)
            }
            // An optional file of such a name would be passed over in silence.
            ValuesOrigin::File(path) if has_tags(path) => {
                let message = format!("`{path}` holds a template, in a file that is not rendered");
                Err(Diagnostic::error(codes::NOT_LITERAL, message).into())
            }
            ValuesOrigin::File(path) => {
                let file = self.tracer.resolve(&self.declared_in.folder(), path)?;
                let part = self
                    .tracer
                    .chart_value(&file, &source.pointer, source.optional)?;
                let layer = part.map(|part| source.mount(part, &file.to_string()));
                self.files.push(file);
                if source.optional {
                    self.patterns
                        .extend(ValuesPattern::behind(self.declared_in, self.text, path));
                }
                Ok(layer.transpose()?.unwrap_or_default())
            }
        }
    }
}

/// Fails if a chart's document still has `valuesFrom`, as one does that a generator has yielded.
pub(super) fn refuse_unresolved(
    document: &Value,
    locate: impl Fn(&[Step]) -> Span,
) -> Result<(), Diagnostic> {
    if document["spec"][FIELD].is_null() {
        return Ok(());
    }
    let message =
        "only a chart that is a document of the Release's own files can have `valuesFrom`";
    let problem = Diagnostic::error(codes::VALUES, message).fix("give it inline values");
    Err(problem.at(locate(&steps("spec.valuesFrom"))))
}
