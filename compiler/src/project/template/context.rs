//! What a template can see, served one path at a time so that it depends on nothing that it did not read.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use minijinja::value::{Enumerator, Object};
use minijinja::{Error, ErrorKind};
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes};
use nyl_yaml::Value;
use serde::Serialize;

use super::Names;
use super::files::TemplateFiles;
use crate::db::place::Place;
use crate::db::{Db, Fact, Kind, Scope, ScopeKey, Watched, observe, options};
use crate::project::control;
use crate::project::unreadable::refuse_ciphertext;
use crate::project::values::{ChartValue, chart_value, kept_from_remote, merged_values};

pub(super) const TARGET_NAMES: [&str; 3] = ["values", "target", "cluster"];
pub(super) const SECRET_NAMES: [&str; 2] = ["env", "secrets"];

/// The keys that lead to a value, such as `values`, `image` and `tag`.
pub(super) type ContextPath = Vec<Arc<str>>;

/// What is at one path of the template context. Its digest is the answer to a [`Fact::Context`].
#[derive(Debug, PartialEq, Serialize)]
pub(crate) enum ContextValue {
    Nothing,
    /// A mapping whose entries were not asked for.
    Mapping,
    Value(Value),
    /// A value of which some part comes from an encrypted values file.
    Secret(Value),
}

/// Returns what is at `path`. Without `whole`, a mapping is returned without its entries.
pub(crate) fn look_up<'db>(
    db: &'db dyn Db,
    scope: &Scope,
    path: &[Arc<str>],
    whole: bool,
) -> &'db Outcome<ContextValue> {
    found_at(db, scope.clone(), path.to_vec(), whole)
}

#[salsa::tracked(lru = 65536)]
fn found_at(db: &dyn Db, scope: Scope, path: ContextPath, whole: bool) -> Outcome<ContextValue> {
    let values = |decrypt| merged_values(db, scope.clone(), decrypt).as_ref();
    let name = path.first().map_or("", |name| &**name);
    let (root, keys) = match name {
        "values" => (values(false).map_err(Clone::clone)?, &path[1..]),
        _ if SECRET_NAMES.contains(&name) => (
            &**admitted(db, name).as_ref().map_err(Clone::clone)?,
            &path[1..],
        ),
        _ => (
            control::template_context(db, ScopeKey::new(db, scope.clone()))
                .as_ref()
                .map_err(Clone::clone)?,
            &path[..],
        ),
    };
    let require_plain = |value| refuse_ciphertext(value, format_args!("`{}`", path.join(".")));
    Ok(match below(root, keys) {
        None => ContextValue::Nothing,
        Some(Value::Object(_)) if !whole => ContextValue::Mapping,
        Some(value) => match require_plain(value) {
            Ok(()) => ContextValue::Value(value.clone()),
            Err(_) if name == "values" => {
                let plain = below(values(true).map_err(Clone::clone)?, keys).unwrap_or(value);
                require_plain(plain)?;
                ContextValue::Secret(plain.clone())
            }
            Err(problem) => return Err(problem.into()),
        },
    })
}

fn below<'v>(root: &'v Value, keys: &[Arc<str>]) -> Option<&'v Value> {
    keys.iter().try_fold(root, |value, key| value.get(&**key))
}

/// Returns the mapping that templates see as `env` or as `secrets`, if the command line admits it.
pub(crate) fn admitted<'db>(db: &'db dyn Db, name: &str) -> &'db Result<Arc<Value>, Diagnostic> {
    if name == "env" {
        variables(db)
    } else {
        secrets(db)
    }
}

#[salsa::tracked]
fn variables(db: &dyn Db) -> Result<Arc<Value>, Diagnostic> {
    require_secret_inputs(db, "env")?;
    observe(db, Watched::Elsewhere).variables()
}

#[salsa::tracked]
fn secrets(db: &dyn Db) -> Result<Arc<Value>, Diagnostic> {
    require_secret_inputs(db, "secrets")?;
    observe(db, Watched::Secrets).secrets()
}

fn require_secret_inputs(db: &dyn Db, name: &str) -> Result<(), Diagnostic> {
    if options(db).secret_inputs {
        return Ok(());
    }
    Err(Diagnostic::error(
        codes::SECRET_INPUTS,
        format!("reading `{name}` needs --allow-secret-inputs"),
    ))
}

/// Returns whether `fact` is a read of `env`, of `secrets` or of an encrypted value.
pub(crate) fn reads_secret(db: &dyn Db, scope: &Scope, fact: &Fact) -> bool {
    match fact {
        Fact::Context { path, whole } => is_secret(path, look_up(db, scope, path, *whole)),
        Fact::Values(path, pointer) => matches!(
            chart_value(db, Place::local(path), pointer.clone()),
            Ok(ChartValue::Secret(_))
        ),
        _ => false,
    }
}

fn is_secret(path: &[Arc<str>], found: &Outcome<ContextValue>) -> bool {
    path.first()
        .is_some_and(|name| SECRET_NAMES.contains(&&**name))
        || matches!(found, Ok(ContextValue::Secret(_)))
}

/// What one render has read so far.
#[derive(Debug, Default)]
pub(super) struct TemplateReads {
    pub(super) facts: Vec<Fact>,
    /// What was found at each path, so that a loop converts a large value only once.
    values: HashMap<(ContextPath, bool), minijinja::Value>,
    /// The latest path that led to nothing.
    pub(super) missing: Option<ContextPath>,
    /// Why a read failed, which minijinja's own error cannot carry.
    pub(super) refused: Option<Diagnostics>,
    pub(super) has_secret: bool,
    pub(super) files: TemplateFiles,
    /// What `group` came to, once it has been read.
    group: Option<minijinja::Value>,
}

/// The root object of one render. It records every read, and the tracer notes those as facts when the render ends.
#[derive(Debug)]
pub(super) struct TemplateContext {
    pub(super) scope: Scope,
    pub(super) names: Names,
    pub(super) reads: Mutex<TemplateReads>,
}

impl TemplateContext {
    pub(super) fn reads(&self) -> MutexGuard<'_, TemplateReads> {
        self.reads.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records why a read failed, and returns the error that stops the template.
    pub(super) fn refuse(&self, problems: impl Into<Diagnostics>) -> Error {
        self.reads().refused = Some(problems.into());
        ErrorKind::InvalidOperation.into()
    }

    /// Returns the value at `path`, and records that it was read.
    fn read(self: &Arc<Self>, path: ContextPath, whole: bool) -> Option<minijinja::Value> {
        with_database(|db| self.read_in(db, path, whole))
    }

    /// Returns the Release's group. Its `spec` may hold secrets, so another repository sees only its `metadata`.
    fn group(&self) -> Option<minijinja::Value> {
        let name = self.names.group.as_ref()?;
        if let Some(known) = &self.reads().group {
            return Some(known.clone());
        }
        let is_local = self.names.file.as_ref()?.source.is_none();
        let kind = Kind::ApplicationGroup;
        let group = with_database(|db| control::resource(db, &self.scope, kind, name).clone());
        let shown = match group {
            Ok(group) => ShownResource::of("group", &group.value, is_local),
            Err(problems) => self.refuse(problems).into(),
        };
        let mut reads = self.reads();
        reads.facts.push(Fact::Control(kind, name.clone()));
        reads.group = Some(shown.clone());
        Some(shown)
    }

    fn read_in(
        self: &Arc<Self>,
        db: &dyn Db,
        path: ContextPath,
        whole: bool,
    ) -> Option<minijinja::Value> {
        let key = (path.clone(), whole);
        if let Some(known) = self.reads().values.get(&key) {
            return Some(known.clone());
        }
        let found = look_up(db, &self.scope, &path, whole);
        let mut reads = self.reads();
        reads.has_secret |= is_secret(&path, found);
        let fact = Fact::Context {
            path: path.clone(),
            whole,
        };
        // This keeps a loop from filling the list. The tracer drops the repeats that are further apart.
        if !reads
            .facts
            .iter()
            .rev()
            .take(32)
            .any(|known| *known == fact)
        {
            reads.facts.push(fact);
        }
        let is_remote = self
            .names
            .file
            .as_ref()
            .is_some_and(|it| it.source.is_some());
        match found {
            Ok(ContextValue::Secret(_)) if is_remote => {
                drop(reads);
                Some(
                    self.refuse(kept_from_remote(format_args!("`{}`", path.join("."))))
                        .into(),
                )
            }
            Ok(ContextValue::Value(value) | ContextValue::Secret(value)) => {
                let value = minijinja::Value::from_serialize(value);
                reads.values.insert(key, value.clone());
                Some(value)
            }
            Ok(ContextValue::Mapping) => Some(minijinja::Value::from_object(ContextMapping {
                context: self.clone(),
                path,
                whole: OnceLock::new(),
            })),
            Ok(ContextValue::Nothing) => {
                reads.missing = Some(path);
                None
            }
            Err(problems) => {
                drop(reads);
                Some(self.refuse(problems.clone()).into())
            }
        }
    }
}

impl Object for TemplateContext {
    fn get_value(self: &Arc<Self>, key: &minijinja::Value) -> Option<minijinja::Value> {
        let name = key.as_str()?;
        if self.names.served.contains(&name) {
            return self.read(vec![name.into()], false);
        }
        match name {
            "group" => self.group(),
            "read_file" => Some(self.read_file_function()),
            _ => {
                let given = self.names.given.iter().rfind(|(known, _)| *known == name);
                given.map(|(_, value)| value.clone())
            }
        }
    }
}

/// minijinja wants objects that borrow nothing, so the database is attached to the thread.
pub(super) fn with_database<T>(work: impl FnOnce(&dyn Db) -> T) -> T {
    salsa::with_attached_database(work).expect("a render attaches its database")
}

/// `release` or `group`. It is a mapping like any other, but for not being printed whole.
#[derive(Debug)]
pub(super) struct ShownResource {
    name: &'static str,
    fields: minijinja::Value,
}

impl ShownResource {
    pub(super) fn of(name: &'static str, resource: &Value, with_spec: bool) -> minijinja::Value {
        let fields = resource.as_object().into_iter().flatten();
        let fields = fields.filter(|(key, _)| with_spec || *key != "spec");
        let fields =
            fields.map(|(key, field)| (key.as_str(), minijinja::Value::from_serialize(field)));
        minijinja::Value::from_object(Self {
            name,
            fields: fields.collect(),
        })
    }
}

impl Object for ShownResource {
    fn get_value(self: &Arc<Self>, key: &minijinja::Value) -> Option<minijinja::Value> {
        self.fields.as_object()?.get_value(key)
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        self.fields
            .as_object()
            .map_or(Enumerator::Empty, |it| it.enumerate())
    }
}

/// A mapping in the context. It reads one entry at a time, until the template asks for all of them.
#[derive(Debug)]
struct ContextMapping {
    context: Arc<TemplateContext>,
    path: ContextPath,
    whole: OnceLock<minijinja::Value>,
}

impl Object for ContextMapping {
    fn get_value(self: &Arc<Self>, key: &minijinja::Value) -> Option<minijinja::Value> {
        match self.whole.get() {
            Some(whole) => whole
                .get_item(key)
                .ok()
                .filter(|value| !value.is_undefined()),
            None => self
                .context
                .read([&self.path[..], &[key.as_str()?.into()]].concat(), false),
        }
    }

    /// Printing, iterating, counting and testing for emptiness all come through here.
    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let whole = self.whole.get_or_init(|| {
            self.context
                .read(self.path.clone(), true)
                .unwrap_or_default()
        });
        whole
            .as_object()
            .map_or(Enumerator::Empty, |whole| whole.enumerate())
    }
}

/// Returns whether a value is a mapping of the context, which is read only as far as the template looks into it.
pub(super) fn is_served_mapping(value: &minijinja::Value) -> bool {
    value.downcast_object_ref::<ContextMapping>().is_some()
}

/// The error of printing a resource whole. No manifest has a use for that, but `{{cluster}}` is also how a
/// dashboard or an alert names a label.
#[derive(Debug)]
pub(super) struct WholeResource(pub(super) Arc<str>);

impl WholeResource {
    pub(super) fn of(value: &minijinja::Value) -> Option<Self> {
        if let Some(resource) = value.downcast_object_ref::<ShownResource>() {
            return Some(Self(resource.name.into()));
        }
        match &value.downcast_object_ref::<ContextMapping>()?.path[..] {
            [name] if ["cluster", "target"].contains(&&**name) => Some(Self(name.clone())),
            _ => None,
        }
    }
}

impl std::fmt::Display for WholeResource {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "this prints the whole `{}` resource", self.0)
    }
}

impl std::error::Error for WholeResource {}
