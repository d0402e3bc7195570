//! The policies of one Cluster with their bindings, and the objects that they read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nyl_cache::Digest;
use nyl_diagnostic::Diagnostic;
use nyl_kubernetes::cel::Data;
use nyl_yaml::Value;

use super::spec::{Binding, Constraints, POLICY, ParamKind, Policy, is_policy_or_binding};
use crate::check::schemas::StoredObject;
use crate::release::Identity;
use crate::target::Scopes;

/// An object that the cluster is taken to have.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Supplied {
    pub identity: Identity,
    /// The namespace that it goes to if it names none.
    pub destination: String,
    pub value: Value,
}

/// Picks objects by their names.
pub(super) type Wanted<'w> = &'w dyn Fn(&Identity) -> bool;

/// A binding that denies or warns, with its policy.
pub(super) struct BoundPolicy {
    pub policy: Arc<Policy>,
    pub binding: Arc<Binding>,
}

/// A parameter or a Namespace.
pub(super) struct ReadObject {
    pub labels: Value,
    pub data: Data,
    digest: Digest,
}

/// An object's API group, kind, namespace and name. One without a namespace has an empty one.
type ObjectKey = [String; 4];

/// What the policies of one delivery are, for as long as it is checked.
#[derive(Default)]
pub(super) struct PolicySet {
    pub policies: BTreeMap<String, Arc<Policy>>,
    pub bindings: Vec<Arc<Binding>>,
    pub bound: Vec<BoundPolicy>,
    read: BTreeMap<ObjectKey, ReadObject>,
    /// They cover all of this but the Namespaces, of which an object sees only its own.
    pub digests: Vec<Digest>,
}

impl PolicySet {
    /// Takes the policies and bindings that `find` gives. Of two with one name the later counts, as on the cluster.
    pub fn new(
        find: impl Fn(Wanted<'_>) -> Result<Vec<Supplied>, Diagnostic>,
    ) -> Result<Self, Diagnostic> {
        let mut latest = BTreeMap::new();
        for Supplied {
            identity, value, ..
        } in find(&is_policy_or_binding)?
        {
            latest.insert((identity.kind, identity.name), value);
        }
        let mut set = Self::default();
        for ((kind, name), object) in latest {
            set.digests
                .push(Digest::of_value(&(&name, &object["spec"])));
            if kind == POLICY {
                set.policies.insert(name, Policy::read(&object).into());
            } else {
                set.bindings.push(Binding::read(&object).into());
            }
        }
        for binding in set
            .bindings
            .iter()
            .filter(|binding| binding.action.is_some())
        {
            set.bound.extend(
                set.policies
                    .get(&binding.policy_name)
                    .map(|policy| BoundPolicy {
                        policy: policy.clone(),
                        binding: binding.clone(),
                    }),
            );
        }
        Ok(set)
    }

    /// Takes the parameters that `find` gives, and the Namespaces with these names.
    pub fn read_objects(
        &mut self,
        find: impl Fn(Wanted<'_>) -> Result<Vec<Supplied>, Diagnostic>,
        namespaces: &BTreeSet<&str>,
        scopes: &Scopes<'_>,
        as_stored: impl Fn(&Identity, Value) -> Result<StoredObject, Diagnostic>,
    ) -> Result<(), Diagnostic> {
        let is_parameter =
            |object: &Identity| self.bound.iter().any(|bound| bound.may_read(object));
        let is_read = |object: &Identity| {
            object.is_namespace() && namespaces.contains(&*object.name) || is_parameter(object)
        };
        for Supplied {
            identity,
            destination,
            value,
        } in find(&is_read)?
        {
            let namespace = scopes
                .namespace_of(&identity, &destination)
                .unwrap_or_default();
            let key =
                [identity.group(), &identity.kind, namespace, &identity.name].map(String::from);
            let stored = as_stored(&identity, value)?;
            let object = ReadObject {
                labels: stored.value["metadata"]["labels"].clone(),
                digest: Digest::of_value(&(&key, &stored)),
                data: stored.admitted(&identity, Some(namespace).filter(|name| !name.is_empty())),
            };
            self.digests
                .extend(is_parameter(&identity).then_some(object.digest));
            self.read.insert(key, object);
        }
        Ok(())
    }

    pub fn namespace(&self, name: &str) -> Option<&ReadObject> {
        self.read
            .get(&["", "Namespace", "", name].map(String::from))
    }

    pub fn digests_of(&self, namespaces: &[Option<&str>]) -> Vec<Option<Digest>> {
        let distinct: BTreeSet<_> = namespaces.iter().flatten().collect();
        distinct
            .into_iter()
            .map(|name| Some(self.namespace(name)?.digest))
            .collect()
    }

    pub fn param_kinds(&self) -> impl Iterator<Item = &ParamKind> {
        self.policies
            .values()
            .filter_map(|policy| policy.param_kind.as_ref())
    }

    /// Returns each object of a policy's `paramKind` that is in `namespace` or in none, with its name.
    pub fn parameters<'s>(
        &'s self,
        kind: &ParamKind,
        namespace: &str,
    ) -> Vec<(&'s str, &'s ReadObject)> {
        let mut found = Vec::new();
        for namespace in BTreeSet::from(["", namespace]) {
            let start = [&*kind.group, &kind.kind, namespace, ""].map(String::from);
            let alike = self
                .read
                .range(start.clone()..)
                .take_while(|(key, _)| key[..3] == start[..3]);
            found.extend(alike.map(|([.., name], object)| (&**name, object)));
        }
        found
    }
}

impl BoundPolicy {
    pub fn constraints(&self) -> [&Constraints; 2] {
        [&self.policy.constraints, &self.binding.constraints]
    }

    fn may_read(&self, object: &Identity) -> bool {
        let (Some(kind), Some(reference)) = (&self.policy.param_kind, &self.binding.param_ref)
        else {
            return false;
        };
        kind.is_of(object)
            && reference
                .name
                .as_ref()
                .is_none_or(|name| *name == object.name)
    }
}
