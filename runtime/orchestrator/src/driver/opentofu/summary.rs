//! A saved plan as people read it: each resource with the attributes that change, and no sensitive value.

use std::collections::BTreeSet;

use nyl_diagnostic::Redactor;
use nyl_environment::Settings;
use nyl_environment::plan::UNKNOWN_VALUE;
use nyl_yaml::Value;

use super::plan::{HIDDEN, SavedPlan, address_of, each_text, hide};
use crate::changes::{Action, ResourceChange, UnitChanges, ValueChange};

impl SavedPlan {
    pub fn summary(&self, settings: &Settings, admitted: &Redactor) -> UnitChanges {
        let (_, mask) = self.changes_and_mask(settings, admitted);
        let resources = self.resource_changes.iter();
        let mut resources: Vec<_> = resources
            .filter_map(|resource| resource_change(resource, &mask))
            .collect();
        resources.sort_by_key(|resource| resource.action);
        let mut outputs = Comparison::new(&mask, &Value::Null);
        for (name, change) in &self.output_changes {
            outputs.descend(
                name.as_str().into(),
                Sides::of_output(change, name, settings),
            );
        }
        UnitChanges {
            resources,
            outputs: outputs.found,
            ..UnitChanges::default()
        }
    }

    /// Adds to `mask` the secrets that no change to a resource marks.
    pub(super) fn hide_unmarked(
        &self,
        settings: &Settings,
        admitted: &Redactor,
        mask: &mut Redactor,
    ) {
        // An output that stays as it is may be all that marks a value as sensitive.
        for (name, change) in &self.output_changes {
            let sides = Sides::of_output(change, name, settings);
            hide(&mut sides.after.clone(), sides.after_sensitive, mask);
        }
        let of_resources = self.resource_changes.iter().map(|one| &one["change"]);
        for change in of_resources.chain(self.output_changes.values()) {
            hide_former_secrets(Sides::of(change), admitted, mask);
        }
    }
}

/// Adds to `mask` each text that one of the unit's secrets takes the place of. That is a secret too, even if it was
/// set by hand and so is in no state.
fn hide_former_secrets(sides: Sides<'_>, admitted: &Redactor, mask: &mut Redactor) {
    const STARS: &str = "***";
    for step in sides.steps().into_iter().flatten() {
        hide_former_secrets(sides.at(&step), admitted, mask);
    }
    let (Some(before), Some(after)) = (sides.before.as_str(), sides.after.as_str()) else {
        return;
    };
    let after = admitted.text(after);
    if after.matches(STARS).count() <= admitted.text(before).matches(STARS).count() {
        return;
    }
    mask.add(before);
    // It may also stand alone elsewhere, without the address or the script that it is part of here.
    let start = after.split(STARS).next().unwrap_or_default();
    let end = after.rsplit(STARS).next().unwrap_or_default();
    if let Some(secret) = before
        .strip_prefix(start)
        .and_then(|rest| rest.strip_suffix(end))
    {
        mask.add(secret);
    }
}

/// Returns `None` for a resource that stays as it is, or is only read.
fn resource_change(resource: &Value, mask: &Redactor) -> Option<ResourceChange> {
    let change = &resource["change"];
    let has = |action: &str| {
        let mut actions = change["actions"].as_array().into_iter().flatten();
        actions.any(|found| found == action)
    };
    let moved_from = resource["previous_address"].as_str();
    let action = match (has("delete"), has("create")) {
        (true, true) => Action::Replace,
        (true, false) => Action::Destroy,
        _ if has("forget") => Action::Forget,
        (false, true) => Action::Add,
        _ if has("update") => Action::Change,
        _ if !change["importing"].is_null() => Action::Import,
        _ if moved_from.is_some() => Action::Move,
        _ => return None,
    };
    let mut comparison = Comparison::new(mask, &change["replace_paths"]);
    if matches!(action, Action::Replace | Action::Change | Action::Add) {
        comparison.compare(Sides::of(change));
    }
    let mut attributes = comparison.found;
    // That a new resource gets an id goes without saying.
    attributes.retain(|one| {
        one.forces_replacement
            || one.before.is_some()
            || one.after.as_deref() != Some(UNKNOWN_VALUE)
    });
    attributes.sort_by_key(|one| !one.forces_replacement);
    let note = match resource["action_reason"].as_str() {
        Some("replace_because_tainted") => Some("it is tainted".into()),
        Some("replace_by_triggers") => Some("its replace_triggered_by asks for that".into()),
        _ if has("forget") && has("create") => Some("a new one is added".into()),
        _ => moved_from.map(|old| format!("moved from {}", masked_address(old, mask))),
    };
    Some(ResourceChange {
        action,
        address: masked_address(&address_of(resource), mask),
        note,
        attributes,
    })
}

/// Masks an address from its first key on. What stands before that is a name in the source.
fn masked_address(address: &str, mask: &Redactor) -> String {
    let (names, keyed) = address.split_at(address.find('[').unwrap_or(address.len()));
    [names, &mask.text(keyed)].concat()
}

/// One place in a change: its two values, and the tool's marks on them.
#[derive(Clone, Copy)]
struct Sides<'p> {
    before: &'p Value,
    after: &'p Value,
    unknown: &'p Value,
    before_sensitive: &'p Value,
    after_sensitive: &'p Value,
}

impl<'p> Sides<'p> {
    fn of(change: &'p Value) -> Self {
        Self {
            before: &change["before"],
            after: &change["after"],
            unknown: &change["after_unknown"],
            before_sensitive: &change["before_sensitive"],
            after_sensitive: &change["after_sensitive"],
        }
    }

    fn of_output(change: &'p Value, name: &str, settings: &Settings) -> Self {
        let mut sides = Self::of(change);
        if settings.outputs.get(name).is_some_and(|one| one.sensitive) {
            sides.after_sensitive = &Value::Bool(true);
        }
        sides
    }

    fn at(self, step: &Value) -> Self {
        let part = |whole: &'p Value| match step {
            Value::String(key) => &whole[key],
            index => &whole[index.as_u64().unwrap_or_default() as usize],
        };
        Self {
            before: part(self.before),
            after: part(self.after),
            unknown: part(self.unknown),
            before_sensitive: part(self.before_sensitive),
            after_sensitive: part(self.after_sensitive),
        }
    }

    /// Returns the keys or indexes to go on with, or `None` if the values are compared whole.
    fn steps(self) -> Option<Vec<Value>> {
        let values = [self.before, self.after];
        let all = values.into_iter().chain([self.unknown]);
        let are = |is_it: fn(&Value) -> bool| {
            all.clone().any(is_it) && values.iter().all(|one| is_it(one) || one.is_null())
        };
        if are(Value::is_object) {
            let keys: BTreeSet<_> = all
                .filter_map(Value::as_object)
                .flatten()
                .map(|(key, _)| key)
                .collect();
            Some(keys.into_iter().map(|key| key.as_str().into()).collect())
        } else if are(Value::is_array) {
            let longest = all.filter_map(Value::as_array).map(Vec::len).max();
            Some((0..longest.unwrap_or(0)).map(Value::from).collect())
        } else {
            None
        }
    }
}

/// Collects the places in which the two sides of a change differ.
struct Comparison<'c> {
    mask: &'c Redactor,
    replace_paths: &'c Value,
    path: Vec<Value>,
    found: Vec<ValueChange>,
}

impl<'c> Comparison<'c> {
    fn new(mask: &'c Redactor, replace_paths: &'c Value) -> Self {
        Self {
            mask,
            replace_paths,
            path: vec![],
            found: vec![],
        }
    }

    fn descend(&mut self, step: Value, sides: Sides<'_>) {
        self.path.push(step);
        self.compare(sides);
        self.path.pop();
    }

    fn compare(&mut self, sides: Sides<'_>) {
        let is_unknown = has_mark(sides.unknown);
        if sides.before == sides.after && !is_unknown {
            return;
        }
        // A value that either side marks is hidden on both, and so are the keys below it.
        let is_sensitive = *sides.before_sensitive == true || *sides.after_sensitive == true;
        let steps = sides.steps();
        if let Some(steps) = steps.filter(|_| !is_sensitive && *sides.unknown != true) {
            for step in steps {
                let part = sides.at(&step);
                self.descend(step, part);
            }
            return;
        }
        let after = if is_unknown {
            Some(UNKNOWN_VALUE.into())
        } else {
            self.shown(sides.after, sides)
        };
        let mut forcing = self.replace_paths.as_array().into_iter().flatten();
        let overlaps = |path: &Value| {
            let steps = path.as_array().into_iter().flatten();
            steps.zip(&self.path).all(|(theirs, ours)| theirs == ours)
        };
        let change = ValueChange {
            path: self.mask.text(&written(&self.path)),
            before: self.shown(sides.before, sides),
            after,
            forces_replacement: forcing.any(overlaps),
        };
        self.found.push(change);
    }

    fn shown(&self, value: &Value, sides: Sides<'_>) -> Option<String> {
        if value.is_null() {
            return None;
        }
        if has_mark(sides.before_sensitive) || has_mark(sides.after_sensitive) {
            return Some(HIDDEN.into());
        }
        let mut value = value.clone();
        each_text(&mut value, &mut |text| *text = self.mask.text(text));
        // Keys and numbers can hold a secret too.
        Some(self.mask.text(&value.to_string()))
    }
}

fn has_mark(marks: &Value) -> bool {
    match marks {
        Value::Object(fields) => fields.values().any(has_mark),
        Value::Array(items) => items.iter().any(has_mark),
        mark => *mark == true,
    }
}

/// Returns a path such as `ingress[0].port`.
fn written(path: &[Value]) -> String {
    let mut text = String::new();
    for step in path {
        match step {
            Value::String(key) if text.is_empty() => text += key,
            Value::String(key) => text += &format!(".{key}"),
            index => text += &format!("[{index}]"),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn summary_of(resources: Value) -> UnitChanges {
        let plan: SavedPlan =
            serde_json::from_value(json!({"resource_changes": resources})).unwrap();
        plan.summary(&Settings::default(), &Redactor::default())
    }

    fn lines(resource: &ResourceChange) -> Vec<String> {
        let line = |one: &ValueChange| {
            let [before, after] =
                [&one.before, &one.after].map(|side| side.as_deref().unwrap_or("-"));
            let forces = if one.forces_replacement { " !" } else { "" };
            format!("{} {before} {after}{forces}", one.path)
        };
        resource.attributes.iter().map(line).collect()
    }

    #[test]
    fn destruction_comes_first_and_what_forces_it_before_other_attributes() {
        let summary = summary_of(json!([
            {"address": "a.new", "change": {"actions": ["create"], "after": {"n": 1}, "after_unknown": {"id": true}}},
            {"address": "data.a.read", "change": {"actions": ["read"]}},
            {"address": "a.same", "change": {"actions": ["no-op"]}},
            {"address": "a.db", "change": {
                "actions": ["create", "delete"],
                "before": {"id": "1", "rules": [{"port": 1}], "zone": {"name": "a"}},
                "after": {"rules": [{"port": 1}, {"port": 2}], "zone": {"name": "b"}},
                "after_unknown": {"id": true, "rules": [{}, {}]},
                "replace_paths": [["zone"]],
            }},
            {"address": "a.old", "change": {"actions": ["delete"], "before": {"n": 1}}},
            {"address": "a.moved", "previous_address": "a.was", "change": {"actions": ["no-op"]}},
        ]));
        let order = summary
            .resources
            .iter()
            .map(|one| format!("{} {}", one.action, one.address));
        assert_eq!(
            Vec::from_iter(order),
            ["destroy a.old", "replace a.db", "move a.moved", "add a.new"]
        );
        assert_eq!(
            lines(&summary.resources[1]),
            [
                r#"zone.name "a" "b" !"#,
                r#"id "1" (known after apply)"#,
                "rules[1].port - 2"
            ]
        );
        assert_eq!(lines(&summary.resources[3]), ["n - 1"]);
    }

    #[test]
    fn a_sensitive_value_shows_that_it_changes_and_nothing_else_wherever_it_stands() {
        let summary = summary_of(json!([
            {"address": "a.b[\"hunter-two\"]", "change": {
                "actions": ["update"],
                "before": {"password": "hunter-one", "pin": 1, "kept": "hunter-six", "map": {"hunter-key": "x"}, "shape": ["y"]},
                "after": {"password": "hunter-two", "pin": 2, "kept": "hunter-six", "map": {}, "shape": "z", "url": "db://hunter-six"},
                "before_sensitive": {"password": true, "kept": true, "map": true, "shape": [true]},
                "after_sensitive": {"password": true, "kept": true, "pin": true},
            }},
        ]));
        assert_eq!(
            lines(&summary.resources[0]),
            [
                "map (sensitive) (sensitive)",
                "password (sensitive) (sensitive)",
                "pin (sensitive) (sensitive)",
                "shape (sensitive) (sensitive)",
                r#"url - "db://***""#,
            ]
        );
        assert!(!json!(summary).to_string().contains("hunter"));
    }

    #[test]
    fn a_resource_keeps_a_name_that_is_also_a_sensitive_word() {
        let change = json!({"actions": ["delete"], "before": {"user": "postgres"}, "before_sensitive": {"user": true}});
        let summary =
            summary_of(json!([{"address": "a.postgres[\"postgres\"]", "change": change}]));
        assert_eq!(summary.resources[0].address, "a.postgres[\"***\"]");
    }

    #[test]
    fn a_rotated_secret_that_nothing_marks_is_hidden_before_and_after() {
        let resources = json!([{"address": "a.b", "change": {
            "actions": ["update"],
            "before": {"url": "db://hunter-old@host", "both": "hunter-api hunter-two", "copy": "hunter-old", "size": "s"},
            "after": {"url": "db://hunter-new@host", "both": "hunter-api hunter-new", "size": "m"},
            "after_unknown": {"copy": true},
        }}]);
        let plan: SavedPlan =
            serde_json::from_value(json!({"resource_changes": resources})).unwrap();
        let mut admitted = Redactor::default();
        admitted.add("hunter-new");
        admitted.add("hunter-api");
        let lines = lines(&plan.summary(&Settings::default(), &admitted).resources[0]);
        assert!(
            lines.len() == 4 && !lines.concat().contains("hunter"),
            "{lines:?}"
        );
        assert_eq!(lines[2], r#"size "s" "m""#);
    }
}
