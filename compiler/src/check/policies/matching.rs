//! Whether a policy's `matchConstraints`, or a binding's `matchResources`, take in an object.

use nyl_kubernetes::cel::Undecided;
use nyl_yaml::Value;

use super::spec::{Constraints, Rule, lists};
use crate::release::Identity;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// The order is that of a conjunction, which is the least of its parts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Match {
    No,
    /// It cannot be told, for this reason.
    Maybe(Undecided),
    Yes,
}

impl From<bool> for Match {
    fn from(matches: bool) -> Self {
        if matches { Self::Yes } else { Self::No }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operation {
    Create,
    Update,
}

impl Operation {
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "CREATE",
            Self::Update => "UPDATE",
        }
    }
}

/// What a request is for.
pub(super) struct Resource<'r> {
    pub identity: &'r Identity,
    pub namespace: Option<&'r str>,
    /// What its kind may be called in a URL, the likeliest first. A CRD says it, and English gives it otherwise.
    pub plurals: Vec<String>,
}

/// Returns what a kind may be called in a URL. `declared` is what its CRD says.
pub(super) fn plurals(kind: &str, declared: Option<&str>) -> Vec<String> {
    if let Some(plural) = declared {
        return vec![plural.into()];
    }
    let name = kind.to_lowercase();
    let before_y = name
        .strip_suffix('y')
        .filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u']));
    let likeliest = match before_y {
        Some(stem) => format!("{stem}ies"),
        None if name == "endpoints" => name.clone(),
        None if name.ends_with(['s', 'x']) || name.ends_with("ch") || name.ends_with("sh") => {
            format!("{name}es")
        }
        None => format!("{name}s"),
    };
    let plain = if name.ends_with('s') {
        name
    } else {
        format!("{name}s")
    };
    vec![likeliest, plain]
}

impl Resource<'_> {
    pub fn version(&self) -> &str {
        self.identity
            .api_version
            .rsplit('/')
            .next()
            .unwrap_or_default()
    }

    /// Looks at the rules, which need only the object's names.
    pub fn match_rules(&self, constraints: &Constraints, operation: Operation) -> Match {
        let best = |rules: &[Rule]| {
            let each = rules
                .iter()
                .map(|rule| self.match_rule(rule, operation, constraints.is_exact));
            each.max()
        };
        let not_excluded = match best(&constraints.excluded) {
            Some(Match::Yes) => Match::No,
            Some(doubt @ Match::Maybe(_)) => doubt,
            _ => Match::Yes,
        };
        best(&constraints.rules)
            .unwrap_or(Match::Yes)
            .min(not_excluded)
    }

    fn match_rule(&self, rule: &Rule, operation: Operation, is_exact: bool) -> Match {
        let is_own = |listed: &String| {
            let name = listed.strip_suffix("/*").unwrap_or(listed);
            name == "*" || self.plurals.iter().any(|plural| plural == name)
        };
        let is_named = rule.names.is_empty()
            || rule.names.contains(&self.identity.name) && !self.identity.generated;
        if rule.is_namespaced == Some(self.namespace.is_none())
            || !lists(&rule.groups, self.identity.group())
            || !lists(&rule.operations, operation.name())
            || !rule.resources.iter().any(is_own)
            || !is_named
        {
            return Match::No;
        }
        match lists(&rule.versions, self.version()) {
            false if !is_exact => Match::Maybe(Undecided::ServerOnly(
                "the server would convert the object to another API version".into(),
            )),
            is_listed => is_listed.into(),
        }
    }

    /// Looks at the selectors. An update is taken in by its `earlier` labels too. `of_namespace` has the labels of the
    /// object's Namespace, if that is known.
    pub fn match_selectors(
        &self,
        constraints: &Constraints,
        labels: &Value,
        earlier: Option<&Value>,
        of_namespace: Option<&Value>,
    ) -> Match {
        let (Some(of_object), Some(selector)) = (
            &constraints.object_selector,
            &constraints.namespace_selector,
        ) else {
            return Match::Maybe(Undecided::Mistake(
                "one of its selectors is not valid".into(),
            ));
        };
        let namespace = match (self.namespace, of_namespace) {
            _ if self.identity.is_namespace() => selector.unmet_by(labels).is_none().into(),
            (None, _) => Match::Yes,
            (Some(_), Some(labels)) => selector.unmet_by(labels).is_none().into(),
            (Some(name), None) => {
                let each =
                    selector
                        .requirements
                        .iter()
                        .map(|requirement| match &*requirement.key {
                            NAME_LABEL if !name.is_empty() => requirement.admits(Some(name)).into(),
                            _ => Match::Maybe(unknown_namespace(name)),
                        });
                each.min().unwrap_or(Match::Yes)
            }
        };
        let mut either = earlier.into_iter().chain([labels]);
        namespace.min(
            either
                .any(|labels| of_object.unmet_by(labels).is_none())
                .into(),
        )
    }
}

pub(super) fn unknown_namespace(name: &str) -> Undecided {
    match name {
        "" => Undecided::ServerOnly("the object has no namespace yet".into()),
        _ => Undecided::NotSupplied(format!(
            "the Namespace `{name}` is neither rendered nor among the policy files"
        )),
    }
}
