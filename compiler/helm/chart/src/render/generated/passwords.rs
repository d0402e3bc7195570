//! Tells the random values that are passwords from those that only roll a Pod or name a Job.

use std::time::{SystemTime, UNIX_EPOCH};

use nyl_yaml::Value as Data;

use super::text;
use crate::compare::{FieldStep, Path, differences};

/// What the key of a field holds if even a UUID or a short word in it is a secret.
const SECRET_WORDS: [&str; 6] = ["pass", "secret", "token", "key", "auth", "credential"];
/// The shortest random text that is taken for a password wherever it stands.
pub(super) const SHORTEST_PASSWORD: usize = 8;
const SECONDS_PER_YEAR: u64 = 31_556_952;

/// Returns whether a random value in this field is a password. `is_long` says that it looks like one.
pub(super) fn is_password(object: &Data, path: &Path, is_long: bool) -> bool {
    let is_label = |key: &str| matches!(key, "metadata" | "selector" | "matchLabels");
    if path.keys().any(is_label) {
        return false;
    }
    // The key of an environment variable is the `name` beside its `value`.
    let parent = Path(path.0[..path.0.len().saturating_sub(1)].to_vec());
    let beside = parent.get(object).and_then(|it| it["name"].as_str());
    let key = match path.keys().next_back() {
        Some("value") => beside.unwrap_or_default(),
        key => key.unwrap_or_default(),
    };
    let key = key.to_lowercase();
    object["kind"] == "Secret" || is_long || SECRET_WORDS.iter().any(|word| key.contains(word))
}

/// Returns the fields of `object` that hold a drawn password, for a renderer that does not tell what it draws. `again`
/// is a second render of the object, at about the time `now`.
pub fn varying_passwords(object: &Data, again: &Data, now: SystemTime) -> Vec<Path> {
    let mut found = Vec::new();
    let mut open = differences(object, again);
    while let Some(path) = open.pop() {
        match path.get(object).zip(path.get(again)) {
            Some((Data::String(one), Data::String(other))) => {
                let is_long = |route: &text::Route| {
                    text::text_at(one, route).is_some_and(|it| it.len() >= SHORTEST_PASSWORD)
                };
                let is_long = text::differing_parts(one, other).iter().any(is_long);
                let is_drawn = !is_time([one, other], now) && !is_reordered([one, other]);
                if is_drawn && !is_name(&path) && is_password(object, &path, is_long) {
                    found.push(path);
                }
            }
            // A random key makes a mapping differ as a whole.
            Some((Data::Object(one), Data::Object(other))) => {
                for (key, _) in one.iter().filter(|(key, it)| other.get(*key) != Some(it)) {
                    let inner = [FieldStep::Key(key.clone())];
                    open.push(Path([&path.0[..], &inner].concat()));
                }
            }
            _ => {}
        }
    }
    found.sort();
    found
}

fn is_name(path: &Path) -> bool {
    let key = path.keys().next_back();
    key.is_some_and(|key| key == "name" || key.ends_with("Name"))
}

/// Two readings of the clock differ in their digits alone, and hold the year or the start of the Unix time.
fn is_time(texts: [&str; 2], now: SystemTime) -> bool {
    let [one, other] = texts.map(|text| text.bytes().filter(|byte| !byte.is_ascii_digit()));
    let seconds = now.duration_since(UNIX_EPOCH).map_or(0, |it| it.as_secs());
    let year = 1970 + seconds / SECONDS_PER_YEAR;
    let is_in_both = |mark: u64| texts.iter().all(|it| it.contains(&mark.to_string()));
    one.eq(other)
        && [year - 1, year, year + 1, seconds / 100_000]
            .into_iter()
            .any(is_in_both)
}

/// Helm's `keys` has another order in each run.
fn is_reordered(texts: [&str; 2]) -> bool {
    let [one, other] = texts.map(|text| {
        let mut words = Vec::from_iter(text.split(|c: char| !c.is_alphanumeric()));
        words.sort_unstable();
        words
    });
    one == other
}
