//! Where one field of a rendered object came from. `trail` walks back through patches and generators, `supply` follows a
//! template's expression to the resource that sets it, and `secrecy` leaves out what must not be shown.

mod secrecy;
mod supply;
mod trail;

use nyl_diagnostic::{Diagnostic, Outcome, Span, codes};
use nyl_yaml::Value;
use serde::Serialize;

use self::secrecy::Secrecy;
use self::trail::Trail;
use super::origin::{FileObject, resources};
use crate::db::{Db, Scope, Tracer};
use crate::project::control;
use crate::project::template::reads_secret;
use crate::project::values::nothing_at;
use crate::release::chart::{FieldPath, FieldStep};
use crate::release::{self, history};
use crate::target::{RenderedTree, TreeFile};

/// Where one field came from, as `nyl explain --field` shows it.
#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FieldOrigin {
    pub target: String,
    pub path: String,
    pub object: String,
    /// The field, as a JSON Pointer.
    pub field: String,
    /// It is `None` if it may be secret, as any value here is.
    pub value: Option<Value>,
    /// Whether a chart has drawn it at random, or derived it from such a value.
    pub generated: bool,
    /// The line that has printed or holds the field. It is `None` if the first of the `changes` has added the field.
    pub source: Option<SourceLine>,
    /// The `include`s that lead to that line, the nearest first.
    pub called_from: Vec<SourceLine>,
    /// What has fed that line.
    pub values: Vec<FieldValue>,
    /// What has changed the field since, in that order.
    pub changes: Vec<FieldChange>,
    /// The control resources that decide an object that nyl makes itself.
    pub resources: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SourceLine {
    pub file: String,
    /// It is `None` where only the file is known.
    pub line: Option<usize>,
    /// The line itself, if it is in a chart's template.
    pub text: Option<String>,
}

/// A chart's value, a template's value or an input on which a field depends.
#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FieldValue {
    pub name: String,
    pub value: Option<Value>,
    pub effect: ValueEffect,
    /// What sets it, in words.
    pub set_by: String,
    pub set_at: Option<SourceLine>,
    /// The lower layers that set it too.
    pub overrides: Vec<SourceLine>,
    /// What has in turn fed the line that sets it.
    pub values: Vec<FieldValue>,
    #[serde(skip)]
    is_chart_default: bool,
    #[serde(skip)]
    reaches_secret: bool,
}

/// What another value would do to the field.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueEffect {
    Changes,
    /// The field or its object would be gone.
    Removes,
}

/// A patch, or another step after the generator, that has changed the field.
#[derive(Debug, PartialEq, Serialize)]
pub struct FieldChange {
    /// The step in words, such as `patches[0]`.
    pub by: String,
    pub at: Option<SourceLine>,
    /// The file that holds the patch, if it has one of its own.
    pub file: Option<String>,
    /// Whether the field was not there before.
    pub added: bool,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

impl From<Span> for SourceLine {
    fn from(span: Span) -> Self {
        Self {
            line: Some(span.line).filter(|line| *line > 0 && !span.rendered),
            file: span.file,
            text: None,
        }
    }
}

impl std::fmt::Display for SourceLine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.file)?;
        self.line.iter().try_for_each(|line| write!(f, ":{line}"))
    }
}

impl FieldValue {
    fn new(
        name: String,
        value: Option<Value>,
        set_by: impl Into<String>,
        at: Option<Span>,
    ) -> Self {
        Self {
            name,
            value,
            effect: ValueEffect::Changes,
            set_by: set_by.into(),
            set_at: at.map(Into::into),
            overrides: Vec::new(),
            values: Vec::new(),
            is_chart_default: false,
            reaches_secret: false,
        }
    }
}

pub(crate) fn field_origin(
    db: &dyn Db,
    rendered: &RenderedTree,
    file: &TreeFile,
    pointer: &str,
) -> Outcome<FieldOrigin> {
    let found = FileObject::find(db, rendered, file)?;
    let path = resolve(pointer, &found.value, &found.name)?;
    let mut origin = FieldOrigin {
        target: rendered.tree.target.clone(),
        path: file.path.clone(),
        object: found.name.clone(),
        field: pointer.into(),
        value: path.get(&found.value).cloned(),
        ..FieldOrigin::default()
    };
    let scope = Scope::target(&origin.target);
    let mut secrecy = Secrecy::of(&found.value, &path);
    let Some((release, (position, object))) = found.release.zip(found.object) else {
        origin.resources = resources(db, rendered, found.release);
        secrecy.reads_secret = rendered
            .trace
            .iter()
            .any(|it| reads_secret(db, &scope, &it.0));
        return Ok(secrecy.hide(origin));
    };
    let entry = &release.entry;
    let manifests = release::read_manifests(db, scope.clone(), entry.clone());
    let manifests = manifests.value.as_ref().map_err(Clone::clone)?;
    let mut tracer = Tracer::new(db, scope.clone());
    let history = history::object_history(&mut tracer, entry, manifests, position, None)?;
    let history = history.ok_or_else(|| {
        let message = format!("{} is not the same when it is rendered again", found.name);
        Diagnostic::error(codes::FILE_CHANGED, message)
    })?;
    let mut trail = Trail {
        db,
        tracer,
        target: control::checked_target(db, &origin.target)?,
        release,
        manifests,
        document: object.document,
    };
    trail.explain(&history, &found.value, path.clone(), &mut origin)?;
    if origin.changes.is_empty() && !history.amended.is_empty() {
        origin
            .changes
            .extend(trail.pin(&history, position, &found.value, &path));
    }

    for field in object.values.iter().flat_map(|values| &values.fields) {
        if field.path.covers(&path) || path.covers(&field.path) {
            origin.generated = true;
            secrecy.is_secret |= field.is_secret;
        }
    }
    let trace = &release::bundle(db, &scope, entry).trace;
    secrecy.reads_secret = trace.iter().any(|(fact, _)| reads_secret(db, &scope, fact));
    for secret in &history.secrets {
        secrecy.add_data_of(secret);
    }
    Ok(secrecy.hide(origin))
}

/// Returns the field of `object` that a JSON Pointer names.
fn resolve(pointer: &str, object: &Value, name: &str) -> Result<FieldPath, Diagnostic> {
    if !pointer.starts_with('/') {
        return Err(nothing_at(pointer, name, object, codes::USAGE));
    }
    let mut path = FieldPath::default();
    let mut value = object;
    let mut end = 0;
    for key in pointer.split('/').skip(1) {
        end += 1 + key.len();
        let step = match key.parse() {
            Ok(at) if value.is_array() => FieldStep::Index(at),
            _ => FieldStep::Key(key.replace("~1", "/").replace("~0", "~")),
        };
        path.0.push(step);
        value = path.get(object).ok_or_else(|| {
            let problem = nothing_at(&pointer[..end], name, object, codes::USAGE);
            let rest = &pointer[end - key.len()..];
            match value {
                Value::Array(items) => {
                    problem.fix(format!("give a position below {}", items.len()))
                }
                _ if value.get(rest).is_some() => problem.fix("write a `/` within a key as `~1`"),
                _ => problem,
            }
        })?;
    }
    Ok(path)
}
