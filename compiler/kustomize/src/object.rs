//! An object while it is built, with the names that it has had.

use std::fmt;
use std::sync::Arc;

use nyl_yaml::{Mapping, Node, Tag, Value};
use smol_str::SmolStr;

use crate::{Error, Location, Result, Site};

/// What stands for the namespace of an object whose kind has none.
pub(crate) const NO_NAMESPACE: &str = "_non_namespaceable_";

/// The annotation by which Kustomize knows the objects of charts, whose namespace it leaves to Helm.
pub(crate) const CHART_MARK: &str = "internal.config.kubernetes.io/helm-generated";

/// The names of an object.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Id {
    pub(crate) group: SmolStr,
    pub(crate) version: SmolStr,
    pub(crate) kind: SmolStr,
    pub(crate) name: SmolStr,
    pub(crate) namespace: SmolStr,
    pub(crate) is_cluster_scoped: bool,
}

/// Where an object came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    File(Location),
    Url(Arc<str>),
    /// A generator of this kind, which this file sets up.
    Generator(&'static str, Location),
    /// A chart of this kustomization printed it, with these names.
    Chart {
        kustomization: Location,
        kind: SmolStr,
        namespace: SmolStr,
        name: SmolStr,
    },
    /// It was handed to [`crate::amend`], at this index.
    Given(usize),
}

/// An object as one step of a kustomization has left it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision {
    pub site: Site,
    /// The file of the patch that the step has applied, if that has one of its own.
    pub patch_file: Option<Arc<str>>,
    pub value: Value,
    /// How many patches had changed the object by then.
    patches: usize,
}

/// An object of a layer. A clone shares its content.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Object {
    pub(crate) root: Node,
    /// The names in `root`. [`crate::objects::Objects::edit`] keeps them up to date.
    pub(crate) id: Id,
    /// The names before each step that may have changed them, oldest first. References, targets
    /// and generators find the object by these too.
    pub(crate) earlier: Vec<Id>,
    /// The prefixes and suffixes that it has been given, innermost first.
    pub(crate) prefixes: Vec<SmolStr>,
    pub(crate) suffixes: Vec<SmolStr>,
    pub(crate) needs_hash: bool,
    /// The `vars` that take their value from it.
    pub(crate) vars: Vec<SmolStr>,
    pub(crate) origin: Origin,
    /// The patches that changed it.
    pub(crate) patches: Vec<Arc<str>>,
    /// What each step has made of it, if [`crate::Host::keeps_revisions`].
    pub(crate) revisions: Vec<Revision>,
    /// About how many bytes it takes as text.
    pub(crate) weight: usize,
    /// The highest number that its shared scalars have, which is 0 if it has none.
    pub(crate) shares: u32,
}

impl Id {
    pub(crate) fn of(root: &Node) -> Self {
        let (group, version) = split_api_version(root.text_at("apiVersion"));
        let kind = root.text_at("kind");
        let metadata = |key| root.get("metadata").map_or("", |node| node.text_at(key));
        Self {
            group: group.into(),
            version: version.into(),
            kind: kind.into(),
            name: metadata("name").into(),
            namespace: metadata("namespace").into(),
            is_cluster_scoped: is_cluster_scoped(group, version, kind),
        }
    }

    /// Returns the namespace by which objects are told apart.
    pub(crate) fn effective_namespace(&self) -> &str {
        match &*self.namespace {
            _ if self.is_cluster_scoped => NO_NAMESPACE,
            "" => "default",
            namespace => namespace,
        }
    }

    /// Returns all that makes two objects the same one.
    pub(crate) fn key(&self) -> [&str; 5] {
        [
            &self.group,
            &self.version,
            &self.kind,
            &self.name,
            self.effective_namespace(),
        ]
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// Returns the group and the version.
pub(crate) fn split_api_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

impl Object {
    pub(crate) fn new(root: Node, origin: Origin, weight: usize) -> Self {
        Self {
            id: Id::of(&root),
            root,
            earlier: Vec::new(),
            prefixes: Vec::new(),
            suffixes: Vec::new(),
            needs_hash: false,
            vars: Vec::new(),
            origin,
            patches: Vec::new(),
            revisions: Vec::new(),
            weight,
            shares: 0,
        }
    }

    /// Adds a revision if the step at `site` has made or changed the object.
    pub(crate) fn note_revision(&mut self, site: &Site) {
        let value = self.root.to_value().unwrap_or_default();
        let last = self.revisions.last();
        if last.is_some_and(|last| last.value == value) {
            return;
        }
        let is_patched = last.is_some_and(|last| last.patches < self.patches.len());
        let is_file = |name: &&Arc<str>| is_patched && !name.starts_with(&site.file.to_string());
        self.revisions.push(Revision {
            site: site.clone(),
            patch_file: self.patches.last().filter(is_file).cloned(),
            value,
            patches: self.patches.len(),
        });
    }

    pub(crate) fn first_id(&self) -> &Id {
        self.earlier.first().unwrap_or(&self.id)
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = &Id> {
        self.earlier.iter().chain([&self.id])
    }

    /// Notes the present names, before a step that may change them.
    pub(crate) fn remember_id(&mut self) {
        let id = Id {
            namespace: self.id.effective_namespace().into(),
            ..self.id.clone()
        };
        if self.earlier.last() != Some(&id) {
            self.earlier.push(id);
        }
    }

    pub(crate) fn forget_history(&mut self) {
        self.earlier.clear();
        self.prefixes.clear();
        self.suffixes.clear();
        self.needs_hash = false;
    }

    /// Returns `labels` or `annotations`.
    pub(crate) fn metadata(&self, key: &str) -> Option<&Node> {
        self.root.get("metadata")?.get(key)
    }

    pub(crate) fn is_from_chart(&self) -> bool {
        self.metadata("annotations")
            .is_some_and(|annotations| annotations.text_at(CHART_MARK) == "true")
    }

    pub(crate) fn mark_as_from_chart(&mut self) {
        turn_into_text(&mut self.root, "annotations");
        let annotations = metadata_mut(&mut self.root)
            .map(|metadata| metadata.get_or_insert_with("annotations", Node::empty_map));
        if let Some(annotations) = annotations.and_then(Node::as_map_mut) {
            annotations.insert(CHART_MARK, Node::string("true"));
        }
    }

    pub(crate) fn set_metadata(&mut self, key: &str, text: &str) {
        if let Some(metadata) = metadata_mut(&mut self.root) {
            set_text(metadata.get_or_insert_with(key, Node::default), text);
        }
    }
}

pub(crate) fn metadata_mut(root: &mut Node) -> Option<&mut Mapping> {
    root.as_map_mut()?
        .get_or_insert_with("metadata", Node::empty_map)
        .as_map_mut()
}

/// Puts text in a field. A scalar that is there keeps its quotes, or its lack of them.
pub(crate) fn set_text(field: &mut Node, text: &str) {
    match field {
        Node::Scalar(old) if old.tag != Tag::Null => old.overwrite(text, Tag::Text),
        _ => *field = Node::string(text),
    }
}

/// Makes each of the `labels` or `annotations` the text that it is spelt with, and drops the
/// mapping if it is empty.
pub(crate) fn turn_into_text(root: &mut Node, key: &str) {
    let Some(pairs) = root.get("metadata").and_then(|metadata| metadata.get(key)) else {
        return;
    };
    let is_text = |node: &Node| matches!(node, Node::Scalar(scalar) if scalar.tag == Tag::Text && scalar.share == 0 && scalar.style != nyl_yaml::Style::Folded);
    let is_done = pairs.as_map().is_some_and(|pairs| {
        !pairs.is_empty()
            && pairs.check_keys().is_ok()
            && pairs.iter().all(|(_, node)| is_text(node))
    });
    if is_done {
        return;
    }
    let texts = Mapping::from_iter(
        pairs
            .entries()
            .map(|(key, node)| (key, Node::string(node.text()))),
    );
    match metadata_mut(root) {
        Some(metadata) if texts.is_empty() => _ = metadata.remove(key),
        Some(metadata) => metadata.insert(key, texts.into()),
        None => {}
    }
}

/// Returns the objects among some documents, with each list unpacked.
pub(crate) fn unpack(documents: Vec<Node>) -> Result<Vec<Node>> {
    let mut objects = Vec::new();
    let mut waiting = std::collections::VecDeque::from(documents);
    let is_alone = waiting.len() == 1;
    while let Some(document) = waiting.pop_front() {
        let is_list = document.text_at("kind").ends_with("List");
        match (&document, document.get("items")) {
            (Node::Map(entries), _) if entries.is_empty() => {}
            (_, Some(items @ Node::List(_))) if is_list => {
                let is_plain =
                    is_alone && ["List", "ResourceList"].contains(&document.text_at("kind"));
                for item in items.items().iter().filter(|item| !item.is_null()) {
                    // Any other list is unpacked by way of JSON.
                    waiting.push_back(if is_plain {
                        item.clone()
                    } else {
                        (&item.to_value()?).into()
                    });
                }
            }
            (_, Some(items)) if is_list && items.is_null() => {}
            (_, None) if is_list && document.get("metadata").is_none() => {}
            (Node::Map(_), _) => {
                require_names(&document)?;
                objects.push(document);
            }
            _ => return Err(Error::invalid("a document is not a Kubernetes object")),
        }
    }
    Ok(objects)
}

pub(crate) fn require_names(root: &Node) -> Result<()> {
    let kind = root.text_at("kind");
    let name = root.get("metadata").map_or("", |node| node.text_at("name"));
    if kind.is_empty() {
        Err(Error::invalid("an object needs `kind`"))
    } else if name.is_empty() && !kind.ends_with("List") {
        Err(Error::invalid(format!("a {kind} needs `metadata.name`")))
    } else {
        Ok(())
    }
}

/// Returns whether Kubernetes 1.21 has this kind without namespaces. Kustomize knows no later one.
fn is_cluster_scoped(group: &str, version: &str, kind: &str) -> bool {
    let is_known = matches!(version, "v1" | "v1beta1");
    match (group, kind) {
        (
            "",
            "ComponentStatus" | "Namespace" | "Node" | "NodeProxyOptions" | "PersistentVolume",
        ) => version == "v1",
        ("flowcontrol.apiserver.k8s.io", "FlowSchema" | "PriorityLevelConfiguration")
        | ("policy", "PodSecurityPolicy") => version == "v1beta1",
        (
            "admissionregistration.k8s.io",
            "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration",
        )
        | ("apiextensions.k8s.io", "CustomResourceDefinition")
        | ("apiregistration.k8s.io", "APIService")
        | ("certificates.k8s.io", "CertificateSigningRequest")
        | ("networking.k8s.io", "IngressClass")
        | ("node.k8s.io", "RuntimeClass")
        | ("rbac.authorization.k8s.io", "ClusterRole" | "ClusterRoleBinding")
        | ("scheduling.k8s.io", "PriorityClass")
        | ("storage.k8s.io", "CSIDriver" | "CSINode" | "StorageClass" | "VolumeAttachment") => {
            is_known
        }
        _ => false,
    }
}
