//! What another version of a chart does otherwise with the same values.

use nyl_go_template::{KeySet, Result};
use nyl_yaml::Value as Data;

use super::declared::{GLOBAL, keys_of};
use super::probe::{Probe, Survey, culprits};
use super::{children, holds_read};
use crate::Chart;
use crate::compare::{FieldStep, Path};
use crate::render::ChartRequest;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Upgrade {
    /// The given keys that only the earlier version reads, each with all that is below it.
    pub no_longer_read: Vec<Path>,
    pub changed_defaults: Vec<ChangedDefault>,
}

/// A default that is another in the later version, whose output would differ with the earlier one.
#[derive(Clone, Debug, PartialEq)]
pub struct ChangedDefault {
    pub path: Path,
    /// It is null if that version has no such default, as `after` is.
    pub before: Data,
    pub after: Data,
    /// Whether it may change the data of a Secret.
    pub is_secret: bool,
}

impl Chart {
    /// Compares what this chart and its `earlier` version make of one request. If that version refuses the request's
    /// values, it gets the `earlier_values` in their place.
    pub fn upgrade_from(
        &self,
        earlier: &Chart,
        request: &ChartRequest<'_>,
        earlier_values: &Data,
    ) -> Result<Upgrade> {
        let (probe, after) = Probe::start(self, request)?;
        let fallback = ChartRequest {
            values: earlier_values,
            ..*request
        };
        let (given_before, (_, before)) = match Probe::start(earlier, request) {
            Ok(started) => (request.values, started),
            Err(_) => (earlier_values, Probe::start(earlier, &fallback)?),
        };
        let mut upgrade = Upgrade::default();
        let sides = [(given_before, &before.read), (request.values, &after.read)];
        add_no_longer_read(sides, &Path::default(), &mut upgrade.no_longer_read);

        let mut changed = Vec::new();
        add_differences(
            &before.values,
            &after.values,
            &Path::default(),
            &mut changed,
        );
        changed.retain(|it| {
            let is_given = |given| it.path.get(given).is_some();
            !is_given(given_before) && !is_given(request.values) && may_matter(it, &after)
        });
        let revert = |group: &[ChangedDefault]| {
            probe.print_with(&after, group.iter().map(|it| (&it.path, &it.before)))
        };
        let is_switch = |it: &ChangedDefault| it.before.is_boolean() || it.after.is_boolean();
        // A default without which the chart fails has an effect too.
        let has_effect =
            |group: &[ChangedDefault]| !revert(group).is_ok_and(|it| it == after.printed);
        let mut found = culprits(changed.clone(), is_switch, has_effect);
        changed.retain(|it| !found.contains(it));
        found.extend(acting_together(changed, has_effect));
        for mut default in found {
            let reverted = revert(std::slice::from_ref(&default));
            default.is_secret = !is_switch(&default) && after.may_differ_in_secret(reverted.ok());
            upgrade.changed_defaults.push(default);
        }
        upgrade.changed_defaults.sort_by_key(|it| it.path.clone());
        Ok(upgrade)
    }
}

/// Returns the fewest of these defaults that have an effect together, as two that an `or` joins have.
fn acting_together(
    mut group: Vec<ChangedDefault>,
    has_effect: impl Fn(&[ChangedDefault]) -> bool,
) -> Vec<ChangedDefault> {
    if group.len() < 2 || !has_effect(&group) {
        return Vec::new();
    }
    for at in (0..group.len()).rev() {
        let left_out = group.remove(at);
        if !has_effect(&group) {
            group.push(left_out);
        }
    }
    group
}

/// Each side is the given value at `path`, with the keys that its version has read.
fn add_no_longer_read(sides: [(&Data, &KeySet); 2], path: &Path, found: &mut Vec<Path>) {
    let [(before, read_before), (after, read_after)] = sides;
    for (step, key, inner) in children(after) {
        let earlier = match &step {
            FieldStep::Key(name) => before
                .as_object()
                .and_then(|it| it.get_key_value(name))
                .map(|(key, inner)| (Some(key), inner)),
            FieldStep::Index(at) => before.get(at).map(|item| (None, item)),
        };
        let Some((_, earlier)) = earlier.filter(|(key, it)| holds_read(read_before, *key, it))
        else {
            continue;
        };
        if key.is_none() || holds_read(read_after, key, inner) {
            let sides = [(earlier, read_before), (inner, read_after)];
            add_no_longer_read(sides, &path.join(step), found);
        } else {
            found.push(path.join(step));
        }
    }
}

/// Adds the leaves that differ. A list is a leaf, since it is replaced whole.
fn add_differences(before: &Data, after: &Data, path: &Path, found: &mut Vec<ChangedDefault>) {
    let is_table = |value: &Data| value.is_object() || value.is_null();
    if before == after {
        return;
    }
    if !is_table(before) || !is_table(after) {
        return found.push(ChangedDefault {
            path: path.clone(),
            before: before.clone(),
            after: after.clone(),
            is_secret: false,
        });
    }
    let tables = [before, after].into_iter().filter_map(Data::as_object);
    for key in std::collections::BTreeSet::from_iter(tables.flat_map(|it| it.keys())) {
        let path = path.join(FieldStep::Key(key.clone()));
        add_differences(&before[key], &after[key], &path, found);
    }
}

/// Rules out without a run a default that no template reads, and a subchart's copy of a global.
fn may_matter(default: &ChangedDefault, after: &Survey) -> bool {
    let keys = keys_of(&default.path);
    let global = keys.iter().rposition(|key| *key == Some(GLOBAL));
    let at_top = global
        .filter(|at| *at > 0)
        .map(|at| Path(default.path.0[at..].into()));
    if at_top.is_some_and(|path| path.get(&after.values).is_some()) {
        return false;
    }
    // A switch of a dependency is read by no template.
    let key = after.keys.get(&default.path);
    default.after.is_boolean() || key.is_none_or(|key| after.read.contains(key))
}
