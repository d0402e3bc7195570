//! Warnings about policies that a server would take, and that check less than they seem to.

use std::collections::{BTreeMap, BTreeSet};

use nyl_diagnostic::{Diagnostic, Diagnostics, Span, codes, nearest, suggestion};
use nyl_kubernetes::cel::Undecided;
use nyl_yaml::Step;

use super::PolicyFiles;
use super::matching::plurals;
use super::set::PolicySet;
use super::spec::{BINDING, POLICY, Rule, is_a, lists};
use crate::check::schemas::{Examination, Judge, Unchecked};
use crate::db::world::World;
use crate::project::document::{steps, text_at};

/// Warns of all in the files that no policy uses. What a tree renders may have its other half on the cluster.
pub(super) fn without_effect(files: &PolicyFiles, set: &PolicySet) -> Diagnostics {
    let warning = |message: String| Diagnostic::warning(codes::POLICY_UNBOUND, message);
    let mut warnings = Vec::new();
    for file in &files.empty {
        let empty = warning(format!("{file} holds no object, so it checks nothing"));
        warnings.push(
            empty
                .at(Span::whole_file(&**file))
                .fix("write a policy into it, or remove it"),
        );
    }
    for object in &files.objects {
        let identity = &object.identity;
        if is_a(identity, POLICY) {
            if !set
                .bindings
                .iter()
                .any(|binding| binding.policy_name == identity.name)
            {
                let message = format!(
                    "the policy `{}` has no binding, so it checks nothing",
                    identity.name
                );
                warnings.push(warning(message).at(object.span("metadata.name")));
            }
        } else if is_a(identity, BINDING) {
            let named = text_at(&object.value, &["spec", "policyName"]);
            if !set.policies.contains_key(named) {
                let message =
                    format!("there is no policy `{named}`, so this binding checks nothing");
                let unbound = warning(message).at(object.span("spec.policyName"));
                warnings.push(match set.policies.is_empty() {
                    true => unbound,
                    false => {
                        unbound.fix(suggestion(named, set.policies.keys().map(String::as_str)))
                    }
                });
            }
        } else if !identity.is_namespace()
            && !identity.is_crd()
            && !set.param_kinds().any(|kind| kind.is_of(identity))
        {
            let message =
                format!("{identity} is no {POLICY} and no parameter of one, so it checks nothing");
            warnings.push(
                warning(message)
                    .at(object.span("kind"))
                    .fix("take it out of `validation.policies`"),
            );
        }
    }
    warnings
}

/// Warns of each rendered binding whose policy is missing, where another seems to be meant: one with a near name, or
/// one that nothing binds. Otherwise the cluster may have the policy.
pub(super) fn misnamed_policies(files: &PolicyFiles, set: &PolicySet) -> Diagnostics {
    let names = || set.policies.keys().map(String::as_str);
    let unbound = names().find(|name| set.bindings.iter().all(|it| it.policy_name != *name));
    let mut warnings = Vec::new();
    for binding in &set.bindings {
        let named = &binding.policy_name;
        if set.policies.contains_key(named) || files.named(BINDING, &binding.name).is_some() {
            continue;
        }
        if let Some(meant) = nearest(named, names()).or(unbound) {
            let message = format!(
                "{BINDING} {}: there is no policy `{named}`, so it checks nothing",
                binding.name
            );
            let warning = Diagnostic::warning(codes::POLICY_UNBOUND, message);
            warnings.push(warning.fix(did_you_mean(meant)).about(&*binding.name));
        }
    }
    warnings
}

/// Says that a policy or a rule could not be evaluated. It is a warning if the policy's author can help it.
pub(in crate::check) fn notice(files: &PolicyFiles, unchecked: &Unchecked) -> Option<Diagnostic> {
    let code = codes::EXPRESSION_UNCHECKED;
    let message = format!("cannot evaluate {unchecked}");
    let Judge::Policy(name) = &unchecked.judge else {
        return Some(Diagnostic::info(code, message));
    };
    let notice = match unchecked.why {
        // The review of a change evaluates it.
        Undecided::OnlyUpdates => return None,
        Undecided::ServerOnly(_) => Diagnostic::info(code, message),
        Undecided::NotSupplied(_) => {
            Diagnostic::warning(code, message).fix("add the object to `validation.policies`")
        }
        Undecided::Mistake(_) => Diagnostic::warning(code, message).fix("correct the policy"),
        Undecided::TooCostly => {
            Diagnostic::warning(code, message).fix("make the expression cheaper")
        }
    };
    let span = files
        .named(POLICY, name)
        .map(|policy| policy.span("metadata.name"));
    Some(span.into_iter().fold(notice.about(&**name), Diagnostic::at))
}

/// An entry of a rule that nothing matches.
struct Slip {
    list: &'static str,
    at: usize,
    message: String,
    fix: String,
}

/// The resources that are known to exist, while the rules are held against them.
struct Resources<'r> {
    world: &'r dyn World,
    examination: &'r Examination<'r>,
    /// The built-in ones, by API group.
    built_in: BTreeMap<&'r str, BTreeSet<String>>,
}

/// Warns of each API group, version and resource in a rule that cannot be meant.
pub(super) fn unknown_resources(
    world: &dyn World,
    examination: &Examination<'_>,
    files: &PolicyFiles,
    set: &PolicySet,
) -> Result<Diagnostics, Diagnostic> {
    let mut known = Resources {
        world,
        examination,
        built_in: BTreeMap::new(),
    };
    for (group, kind) in examination.built_in_kinds()? {
        known
            .built_in
            .entry(group)
            .or_default()
            .insert(plurals(kind, None).swap_remove(0));
    }
    let policies = set
        .policies
        .values()
        .map(|it| (POLICY, &it.name, "matchConstraints", &it.constraints));
    let bindings = set
        .bindings
        .iter()
        .map(|it| (BINDING, &it.name, "matchResources", &it.constraints));
    let mut warnings = Vec::new();
    for (kind, name, field, constraints) in policies.chain(bindings) {
        let written = files.named(kind, name);
        for (number, rule) in constraints.rules.iter().enumerate() {
            for slip in known.slips(rule, written.is_some())? {
                let mut path = steps(&format!("spec.{field}.resourceRules"));
                path.extend([
                    Step::Index(number),
                    Step::Key(slip.list.into()),
                    Step::Index(slip.at),
                ]);
                let message = format!("{kind} {name}: {}, so it matches nothing", slip.message);
                let warning = Diagnostic::warning(codes::POLICY_RULE, message)
                    .fix(slip.fix)
                    .about(&**name);
                warnings.push(
                    written
                        .map(|object| object.span_at(&path))
                        .into_iter()
                        .fold(warning, Diagnostic::at),
                );
            }
        }
    }
    Ok(warnings)
}

impl Resources<'_> {
    /// A chart's policy may name what only another version of Kubernetes has, so it is not held `strictly`.
    fn slips(&self, rule: &Rule, strictly: bool) -> Result<Vec<Slip>, Diagnostic> {
        let mut slips = Vec::new();
        let mut add = |list, at, message, fix: Option<String>| {
            slips.extend(fix.map(|fix| Slip {
                list,
                at,
                message,
                fix,
            }));
        };
        for (at, group) in rule.groups.iter().enumerate() {
            add(
                "apiGroups",
                at,
                format!("`{group}` is no API group"),
                self.fix_for_group(rule, group),
            );
        }
        for (at, version) in rule.versions.iter().enumerate() {
            let fix = version.rsplit_once('/').map(|(_, bare)| did_you_mean(bare));
            add("apiVersions", at, format!("`{version}` is no version"), fix);
        }
        for (at, resource) in rule.resources.iter().enumerate() {
            let name = resource.split('/').next().unwrap_or_default();
            let message = format!("`{name}` is no resource of the rule's API groups");
            add(
                "resources",
                at,
                message,
                self.fix_for_resource(rule, name, strictly)?,
            );
        }
        Ok(slips)
    }

    fn fix_for_group(&self, rule: &Rule, group: &str) -> Option<String> {
        if ["*", "extensions"].contains(&group) || self.built_in.contains_key(group) {
            return None;
        }
        if let Some((bare, _)) = group.split_once('/') {
            return Some(did_you_mean(bare));
        }
        if ["core", "v1"].contains(&group) {
            return Some("write the core group as \"\"".into());
        }
        // No CRD can have a group without a dot.
        if !group.contains('.') {
            return Some(suggestion(group, self.built_in.keys().copied()));
        }
        let near = nearest(group, self.built_in.keys().copied())
            .filter(|near| !lists(&rule.groups, near))?;
        let has_all = rule
            .resources
            .iter()
            .all(|name| self.built_in[near].contains(name));
        has_all.then(|| did_you_mean(near))
    }

    fn fix_for_resource(
        &self,
        rule: &Rule,
        name: &str,
        strictly: bool,
    ) -> Result<Option<String>, Diagnostic> {
        let groups = self
            .built_in
            .iter()
            .filter(|(group, _)| lists(&rule.groups, group));
        let served = BTreeSet::from_iter(groups.flat_map(|(_, names)| names).map(String::as_str));
        if name == "*" || served.contains(name) {
            return Ok(None);
        }
        if rule
            .groups
            .iter()
            .all(|group| self.built_in.contains_key(&**group))
        {
            if let Some((group, _)) = self.built_in.iter().find(|(_, names)| names.contains(name)) {
                return Ok(Some(format!("add \"{group}\" to `apiGroups`")));
            }
            let is_slip = strictly || nearest(name, served.iter().copied()).is_some();
            return Ok(is_slip.then(|| suggestion(name, served)));
        }
        let mut objects = self
            .examination
            .objects
            .iter()
            .flatten()
            .map(|object| &object.identity);
        if let Some(object) =
            objects.find(|it| it.kind.eq_ignore_ascii_case(name) && lists(&rule.groups, it.group()))
        {
            let plurals = plurals(&object.kind, self.examination.plural(self.world, object)?);
            return Ok(plurals
                .iter()
                .all(|plural| plural != name)
                .then(|| did_you_mean(&plurals[0])));
        }
        let has_capitals = name.contains(|c: char| c.is_ascii_uppercase());
        Ok(has_capitals.then(|| "write the kind's plural in lower case".into()))
    }
}

fn did_you_mean(name: &str) -> String {
    format!("did you mean `{name}`?")
}
