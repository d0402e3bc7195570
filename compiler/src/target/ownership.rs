//! Which Release owns each object, and that it stays where it may be.

use std::collections::HashMap;

use nyl_diagnostic::{Diagnostic, Diagnostics, codes};
use nyl_yaml::{Dialect, Value};
use rustc_hash::FxBuildHasher;

use super::Scopes;
use super::members::Member;
use crate::db::Tracer;
use crate::project::document::steps;
use crate::release::{self, Identity, Object, ReleaseFile, may_replace};

/// An object with the namespace that it ends up in.
#[derive(Clone, Copy)]
pub(crate) struct Placed<'o> {
    pub(crate) object: &'o Object,
    pub(crate) namespace: Option<&'o str>,
}

impl<'o> Placed<'o> {
    /// Returns what makes it the same object to a cluster, or `None` for one that the API server names, which is like
    /// no other.
    fn key(self) -> Option<(&'o str, &'o str, Option<&'o str>, &'o str)> {
        let identity: &Identity = &self.object.identity;
        (!identity.generated).then_some((
            identity.group(),
            &identity.kind,
            self.namespace,
            &identity.name,
        ))
    }
}

/// Returns one Release's objects with each identity once, and adds a problem for each that is repeated.
pub(crate) fn distinct_objects<'o>(
    tracer: &mut Tracer<'_>,
    entry: &ReleaseFile,
    objects: impl Iterator<Item = Placed<'o>>,
    problems: &mut Diagnostics,
) -> Vec<Placed<'o>> {
    let (count, _) = objects.size_hint();
    let mut kept = Vec::with_capacity(count);
    let mut positions = HashMap::with_capacity_and_hasher(count, FxBuildHasher);
    for placed in objects {
        let position = placed.key().map_or(kept.len(), |key| {
            *positions.entry(key).or_insert(kept.len())
        });
        let Some(slot) = kept.get_mut(position) else {
            kept.push(placed);
            continue;
        };
        let (keeps_later, problem) = repeated(tracer, entry, slot.object, placed.object);
        if keeps_later {
            *slot = placed;
        }
        problems.push(problem);
    }
    kept
}

/// Returns whether the later of two objects of one identity is kept, and what there is to say about them.
fn repeated(
    tracer: &mut Tracer<'_>,
    entry: &ReleaseFile,
    earlier: &Object,
    later: &Object,
) -> (bool, Diagnostic) {
    let identity = &later.identity;
    let (Some(first), Some(second)) = (
        content(tracer, entry, earlier),
        content(tracer, entry, later),
    ) else {
        return (
            true,
            Diagnostic::error(
                codes::CACHE_DAMAGED,
                format!("the cache has lost {identity}"),
            ),
        );
    };
    let name = steps("metadata.name");
    if first != second && !(earlier.generated && later.generated) {
        let problem = Diagnostic::error(
            codes::OBJECT_REPEATED,
            format!("{identity} appears twice, and the two differ"),
        );
        let problem = tracer.point_at(problem, entry, later, &name, "again here");
        return (
            true,
            tracer.point_at(problem, entry, earlier, &name, "first here"),
        );
    }
    let keeps_later = may_replace(&second, &first);
    let (kept, dropped) = if keeps_later {
        (later, earlier)
    } else {
        (earlier, later)
    };
    let mut warning =
        Diagnostic::warning(codes::OBJECT_REPEATED, format!("{identity} appears twice"));
    if keeps_later != may_replace(&first, &second) {
        warning = warning
            .note("the one that is dropped is a hook, which would delete the lasting object");
    }
    let warning = tracer.point_at(warning, entry, kept, &name, "this one is kept");
    (
        keeps_later,
        tracer.point_at(warning, entry, dropped, &name, "this one is dropped"),
    )
}

/// Returns an object of a Release without its namespace, which means the same whether it is written or implied.
fn content(tracer: &mut Tracer<'_>, entry: &ReleaseFile, object: &Object) -> Option<Value> {
    let bundle = tracer
        .take(|db, scope| release::bundle(db, scope, entry))
        .as_ref()
        .ok()?;
    let bytes = tracer.unpack(bundle.pack.as_ref()?, object.packed.range.clone())?;
    let mut documents = nyl_yaml::documents(str::from_utf8(bytes).ok()?, Dialect::Foreign);
    let mut value = documents.next()?.ok()?.value;
    value
        .get_mut("metadata")?
        .as_object_mut()?
        .remove("namespace");
    Some(value)
}

/// Returns each member's objects with their namespaces, and adds to `problems` each that is out of bounds or has two
/// owners.
pub(super) fn place<'db>(
    tracer: &mut Tracer<'_>,
    members: &[Member<'db>],
    scopes: &Scopes<'_>,
    problems: &mut Diagnostics,
) -> Vec<Vec<Placed<'db>>> {
    let count = members.iter().map(|it| it.bundle.objects.len()).sum();
    let mut owners = HashMap::with_capacity_and_hasher(count, FxBuildHasher);
    let mut all = Vec::with_capacity(members.len());
    for member in members {
        let placed = |object: &'db Object| Placed {
            object,
            namespace: scopes.namespace_of(&object.identity, member.destination()),
        };
        let objects = distinct_objects(
            tracer,
            member.entry,
            member.bundle.objects.iter().map(placed),
            problems,
        );
        for placed in &objects {
            problems.extend(out_of_bounds(tracer, member, *placed));
            // Namespaces have their own rules, with better advice.
            let Some(key) = placed
                .key()
                .filter(|_| !placed.object.identity.is_namespace())
            else {
                continue;
            };
            if let Some((other, first)) = owners.insert(key, (member, placed.object)) {
                problems.push(conflict(tracer, (other, first), (member, placed.object)));
            }
        }
        all.push(objects);
    }
    all
}

/// Returns the error for an object that two Releases both have.
fn conflict(
    tracer: &mut Tracer<'_>,
    (first_owner, first): (&Member<'_>, &Object),
    (second_owner, second): (&Member<'_>, &Object),
) -> Diagnostic {
    let message = format!(
        "{} belongs to both {} and {}",
        second.identity,
        first_owner.key(),
        second_owner.key()
    );
    let name = steps("metadata.name");
    let problem = Diagnostic::error(codes::OBJECT_CONFLICT, message);
    let problem = tracer.point_at(problem, second_owner.entry, second, &name, "again here");
    tracer.point_at(problem, first_owner.entry, first, &name, "first here")
}

/// Returns an error if an object is in a namespace that its Release does not list.
fn out_of_bounds(
    tracer: &mut Tracer<'_>,
    member: &Member<'_>,
    placed: Placed<'_>,
) -> Option<Diagnostic> {
    let identity = &placed.object.identity;
    let (namespace, field) = if identity.is_namespace() {
        (&*identity.name, "metadata.name")
    } else {
        (placed.namespace?, "metadata.namespace")
    };
    if member.namespaces().any(|allowed| allowed == namespace) {
        return None;
    }
    let allowed = member.namespaces().collect::<Vec<_>>().join(", ");
    let problem = Diagnostic::error(
        codes::NAMESPACE_SCOPE,
        format!("{identity} is outside the namespaces of {}", member.key()),
    )
    .note(format!("the Release may use: {allowed}"))
    .fix(format!(
        "add `{namespace}` to the Release's `spec.additionalNamespaces`, or move the object"
    ));
    Some(tracer.point_at(problem, member.entry, placed.object, &steps(field), ""))
}
