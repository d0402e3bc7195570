//! What makes the changes of two targets the same change. What stays as it is may well differ between them.

use gix::diff::blob::{Algorithm, Diff, InternedInput};
use nyl_cache::Digest;
use nyl_yaml::Value;

/// A change, reduced to what it can be compared by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Substance {
    /// The fields that change, and the lines within an embedded text.
    pub places: Digest,
    /// What they held, and what they hold now.
    pub values: Digest,
}

#[derive(Default)]
struct Differences<'v> {
    places: Vec<String>,
    values: Vec<[Option<&'v Value>; 2]>,
    lines: Vec<[Vec<&'v str>; 2]>,
}

impl Substance {
    pub(super) fn of_objects(sides: [Option<&Value>; 2]) -> Self {
        let mut found = Differences::default();
        found.add("", sides);
        found.substance()
    }

    pub(super) fn of_files(sides: [Option<&str>; 2]) -> Self {
        let mut found = Differences::default();
        found.add_lines("", sides.map(Option::unwrap_or_default));
        found.substance()
    }
}

/// Returns the names of a list's items, if each has its own.
fn names_in(items: &[Value]) -> Option<indexmap::IndexMap<&str, &Value>> {
    let named = items
        .iter()
        .map(|item| Some((item["name"].as_str()?, item)));
    let named: indexmap::IndexMap<_, _> = named.collect::<Option<_>>()?;
    (named.len() == items.len()).then_some(named)
}

impl<'v> Differences<'v> {
    fn substance(&self) -> Substance {
        // An absent value and a null would be written alike.
        let values = self
            .values
            .iter()
            .map(|sides| sides.map(|side| (side.is_some(), side)));
        Substance {
            places: Digest::of_value(&self.places),
            values: Digest::of_value(&(Vec::from_iter(values), &self.lines)),
        }
    }

    fn add(&mut self, place: &str, sides: [Option<&'v Value>; 2]) {
        match sides {
            [before, after] if before == after => {}
            [Some(Value::Object(before)), Some(Value::Object(after))] => {
                let added = after.keys().filter(|key| !before.contains_key(*key));
                for key in before.keys().chain(added) {
                    self.add(
                        &format!("{place}/{key:?}"),
                        [before.get(key), after.get(key)],
                    );
                }
            }
            [Some(Value::Array(before)), Some(Value::Array(after))]
                if self.add_items(place, before, after) => {}
            [Some(Value::String(before)), Some(Value::String(after))] => {
                self.add_lines(place, [before, after]);
            }
            _ => {
                self.places.push(place.into());
                self.values.push(sides);
            }
        }
    }

    /// Pairs the items of two lists by name or else by position, and returns whether that was possible.
    fn add_items(&mut self, place: &str, before: &'v [Value], after: &'v [Value]) -> bool {
        if let Some((before, after)) = names_in(before).zip(names_in(after))
            && (before.keys().filter_map(|name| after.get_index_of(name))).is_sorted()
        {
            let added = after.keys().filter(|name| !before.contains_key(*name));
            for name in before.keys().chain(added) {
                let sides = [before.get(name).copied(), after.get(name).copied()];
                self.add(&format!("{place}/{name:?}"), sides);
            }
            return true;
        }
        if before.len() == after.len() {
            for (at, (before, after)) in before.iter().zip(after).enumerate() {
                self.add(&format!("{place}/{at}"), [Some(before), Some(after)]);
            }
        }
        before.len() == after.len()
    }

    fn add_lines(&mut self, place: &str, [before, after]: [&'v str; 2]) {
        let input = InternedInput::new(before, after);
        for hunk in Diff::compute(Algorithm::Histogram, &input).hunks() {
            self.places.push(format!("{place}:{}", hunk.before.start));
            let sides = [(&input.before, hunk.before), (&input.after, hunk.after)];
            self.lines.push(sides.map(|(tokens, range)| {
                Vec::from_iter(range.map(|at| input.interner[tokens[at as usize]]))
            }));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn of(before: &Value, after: &Value) -> Substance {
        Substance::of_objects([Some(before), Some(after)])
    }

    #[test]
    fn the_same_lines_at_other_places_are_another_change() {
        let env = |a, b| json!({"env": [{"name": "A", "value": a}, {"name": "B", "value": b}]});
        let fields = |a, b| json!({"a": {"on": a}, "b": {"on": b}});
        let items = |a, b| json!({"args": [a, b]});
        let text = |a, b| json!({"file": format!("[a]\non={a}\n[b]\non={b}\n")});
        for shape in [env, fields, items, text] {
            let before = shape("no", "no");
            let first = of(&before, &shape("yes", "no"));
            assert_ne!(first.places, of(&before, &shape("no", "yes")).places);
            assert_eq!(first, of(&shape("no", "own"), &shape("yes", "own")));

            let other = of(&before, &shape("maybe", "no"));
            assert_eq!(first.places, other.places);
            assert_ne!(first.values, other.values);
        }
    }

    #[test]
    fn a_new_order_and_a_null_are_changes() {
        let [a, b] = ["a", "b"].map(|name| json!({"name": name}));
        assert_ne!(of(&json!([a, b]), &json!([b, a])), of(&a, &a));
        let [absent, null] = [json!({}), json!({"a": null})];
        assert_ne!(of(&absent, &null), of(&null, &absent));
    }
}
