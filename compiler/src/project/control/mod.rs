//! Control resources: what is deployed where. Each is a query by kind and name, whose value holds no position, so that
//! nothing else in its file is a dependency.

mod binding;
mod check;
mod defaults;
mod discovery;
mod group;
mod kind;
mod overview;
mod selector;
mod spec;
mod sync_policy;
mod target;
mod ungrouped;
pub mod unit_target;

use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, Outcome, Span, codes, gather};
use nyl_yaml::{Piece, Step, Value};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::db::place::Place;
use crate::db::{Db, Fact, Scope, Tracer, options};
use crate::project::document::{Declaration, Document, decode, steps};
use crate::project::files;
use crate::project::template::{Names, defer, mask};
use crate::project::unreadable::refuse_ciphertext;

pub use binding::{Binding, FromFile, FromGit, FromUnit};
pub use check::branches_clash;
pub(crate) use check::{branch_clashes, check_unused, checked_target, checked_targets};
pub use defaults::Defaults;
pub(crate) use defaults::project_defaults;
pub use discovery::Inventory;
pub use discovery::inventory;
pub(crate) use discovery::{is_related, project_files, refuse, yaml_files};
pub use group::*;
pub(crate) use kind::misspelt;
pub use kind::{COMPONENTS, GITOPS, KUBERNETES, KUBERNETES_GITOPS, Role, UNITS};
pub use overview::Overview;
pub(crate) use overview::overview;
pub use selector::Selector;
pub use spec::*;
pub use sync_policy::*;
pub use target::{Argo, Target};
pub(crate) use target::{capabilities, selected_groups, template_context};
pub(crate) use ungrouped::ungrouped_releases;
pub use unit_target::PUBLICATION;

pub use crate::db::repository::{GitRepository, Published};
pub use crate::db::{Kind, UnitTarget};

/// The typed `spec` of one kind of control resource.
pub trait Spec: DeserializeOwned {
    const KIND: Kind;

    /// Checks the rules that the types cannot express. An error is the path of the field and the rule that it breaks.
    fn check(&self) -> Result<(), (&'static str, &'static str)> {
        Ok(())
    }

    /// Returns the resources that this one names, each with the field that does.
    fn references(&self) -> Vec<(&'static str, Kind, &str)> {
        Vec::new()
    }
}

/// A whole control resource.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Envelope<S> {
    pub api_version: String,
    pub kind: String,
    pub metadata: Metadata,
    pub spec: S,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metadata {
    pub name: String,
    #[serde(default)]
    pub labels: Labels,
}

/// A control resource that has been rendered and checked.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Resource {
    pub file: Place,
    pub value: Arc<Value>,
}

/// A checked control resource with its typed `spec`. It holds no position; a tracer's `locate` finds one.
#[derive(Clone, Debug, PartialEq)]
pub struct Control<S> {
    pub name: Arc<str>,
    pub resource: Resource,
    pub spec: S,
}

/// Returns a checked control resource. One that is no template is the same for every target, and so is checked once.
pub(crate) fn resource<'db>(
    db: &'db dyn Db,
    scope: &Scope,
    kind: Kind,
    name: &Arc<str>,
) -> &'db Outcome<Resource> {
    checked_resource(
        db,
        if kind.is_template() {
            scope.clone()
        } else {
            Scope::default()
        },
        kind,
        name.clone(),
    )
}

#[salsa::tracked(lru = 65536)]
fn checked_resource(db: &dyn Db, scope: Scope, kind: Kind, name: Arc<str>) -> Outcome<Resource> {
    let declaration = inventory(db).get(kind, &name)?;
    let mut document = rendered_document(db, &scope, kind, declaration)?;
    refuse_ciphertext(&document.value, format_args!("the {kind} `{name}`"))
        .map_err(|problem| problem.at(declaration.span("kind")))?;
    document.refuse_later_references()?;
    let of_unit = options(db).unit_target.as_ref();
    let of_unit = of_unit.filter(|target| kind == Kind::DeploymentTarget && *target.name == *name);
    if let Some(target) = of_unit {
        target.bind(&mut document.value);
    }
    // A unit's spec alone says where its inline target is published.
    if of_unit.is_none_or(|target| target.target.get("inline").is_none()) {
        project_defaults(db).fill(kind, &mut document.value);
    }
    match kind {
        Kind::GitRepository => validate::<GitRepository>(db, &document),
        Kind::Cluster => validate::<Cluster>(db, &document),
        Kind::ArgoCDInstance => validate::<ArgoCDInstance>(db, &document),
        Kind::DeploymentTarget => validate::<DeploymentTarget>(db, &document),
        Kind::ApplicationGroup => validate::<ApplicationGroup>(db, &document),
        Kind::AppProjectDefinition => validate::<AppProjectDefinition>(db, &document),
    }?;
    document.require_exact_versions()?;
    // How one machine reaches a cluster changes nothing in its tree.
    if let Some(Value::Object(spec)) = document.value.get_mut("spec") {
        spec.remove("live");
    }
    Ok(Resource {
        file: declaration.file.clone(),
        value: Arc::new(document.value),
    })
}

/// Returns the document of a declaration, rendered if its kind is a template.
fn rendered_document(
    db: &dyn Db,
    scope: &Scope,
    kind: Kind,
    declaration: &Declaration,
) -> Outcome<Document> {
    let mut tracer = Tracer::new(db, scope.clone());
    let mut text = declaration.text.clone();
    if kind.is_template() {
        let names = Names::of_target(&declaration.file);
        let template = defer_release(&text.source);
        text = tracer.render_as(&text, &template, &Place::default(), &names)?;
    }
    match <[Document; 1]>::try_from(text.documents()?) {
        Ok([document]) if document.value["metadata"] == declaration.outline["metadata"] => {
            let source = &document.value["spec"]["source"];
            for part in [&source["repository"]["repoURL"], &source["revision"]]
                .into_iter()
                .filter_map(Value::as_str)
            {
                tracer
                    .refuse_secret_in(part)
                    .map_err(|problem| problem.at(declaration.span("spec.source")))?;
            }
            Ok(document)
        }
        // Text that only looks like a template is masked in the outline.
        Ok([document]) if !kind.is_template() => Ok(document),
        _ => Err(Diagnostic::error(
            codes::NOT_LITERAL,
            format!("only the `spec` of this {kind} can be a template"),
        )
        .at(declaration.span("metadata"))
        .fix("keep templates inside `spec`; a group is switched off with `spec.enabled`")
        .into()),
    }
}

/// Returns a group's text with the expressions that read `release` left for later. That name exists only when each
/// Application is named, so they must outlast the group's own rendering.
fn defer_release(source: &str) -> String {
    const FIELD: &str = "applicationNameTemplate";
    let found = nyl_yaml::locate(
        Piece {
            text: &mask(source),
            offset: 0,
        },
        &steps(&format!("spec.{FIELD}")),
    );
    let scalar = found.scalar.filter(|_| found.exact).unwrap_or_default();
    let on_its_line = |at: usize| {
        source[..at]
            .rsplit('\n')
            .next()
            .is_some_and(|line| line.contains(FIELD))
    };
    defer(source, "release", |at| {
        scalar.contains(&at) || on_its_line(at)
    })
}

/// Checks that a document decodes, keeps its own rules, and names only resources that exist.
fn validate<S: Spec>(db: &dyn Db, document: &Document) -> Outcome<()> {
    let Envelope { spec, .. } = document.decode::<Envelope<S>>()?;
    spec.check().map_err(|(path, rule)| {
        Diagnostic::error(codes::FIELD_INVALID, rule).at(document.span(path))
    })?;
    let exists = |(path, kind, name)| {
        inventory(db)
            .get(kind, name)
            .map_err(|problem| problem.at(document.span(path)).into())
    };
    gather(spec.references().into_iter().map(exists)).map(drop)
}

/// Returns a Cluster's `live.context`, which is no part of its value.
pub(crate) fn live_context(db: &dyn Db, cluster: &str) -> Option<String> {
    let declaration = inventory(db).get(Kind::Cluster, cluster).ok()?;
    declaration.outline["spec"]["live"]["context"]
        .as_str()
        .map(String::from)
}

impl<'db> Tracer<'db> {
    /// Returns the value and the file of a control resource.
    pub(crate) fn resource(&mut self, kind: Kind, name: &Arc<str>) -> &'db Outcome<Resource> {
        self.read(Fact::Control(kind, name.clone()), |db, scope| {
            resource(db, scope, kind, name)
        })
    }

    /// Returns where a control resource is declared. The fact covers only that it exists and in which file, so a
    /// caller that uses its text must note that file too.
    fn declaration(&mut self, kind: Kind, name: &str) -> Result<&'db Arc<Declaration>, Diagnostic> {
        self.read(Fact::Control(kind, name.into()), |db, _| inventory(db))
            .get(kind, name)
    }

    /// Returns a control resource with its typed `spec`.
    pub fn control<S: Spec>(&mut self, name: &str) -> Outcome<Control<S>> {
        let name: Arc<str> = name.into();
        let resource = self.resource(S::KIND, &name).clone()?;
        let spec = decode(&resource.value["spec"], |_| {
            Span::whole_file(resource.file.to_string())
        })?;
        Ok(Control {
            name,
            resource,
            spec,
        })
    }

    /// Returns the repository that a field names or holds.
    pub fn repository(
        &mut self,
        inline: Option<&GitRepository>,
        named: Option<&Reference>,
    ) -> Outcome<Option<GitRepository>> {
        match named {
            Some(reference) => Ok(Some(self.control::<GitRepository>(&reference.name)?.spec)),
            None => Ok(inline.cloned()),
        }
    }

    /// Returns the position of a field of a control resource. A line number depends on the whole file, and so does
    /// whatever shows it.
    pub(crate) fn locate<S: Spec>(&mut self, control: &Control<S>, path: &[Step]) -> Span {
        self.note(files::file_fact(&control.resource.file));
        let declaration = self.declaration(S::KIND, &control.name);
        declaration.map_or_else(
            |_| Span::whole_file(control.resource.file.to_string()),
            |found| found.span_at(path),
        )
    }
}
