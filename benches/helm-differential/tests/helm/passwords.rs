//! Which differences between two runs of the `helm` program count as passwords.

use std::time::{Duration, UNIX_EPOCH};

use nyl_helm::generated::varying_passwords;
use serde_json::{Value as Data, json};

#[test]
fn only_what_is_drawn_and_may_be_a_secret_counts() {
    let now = UNIX_EPOCH + Duration::from_secs(1_750_000_000);
    let found = |one: Data, other: Data| {
        let paths = varying_passwords(&json!({"data": one}), &json!({"data": other}), now);
        Vec::from_iter(paths.iter().map(ToString::to_string))
    };
    for (key, one, other, counts) in [
        (
            "url",
            "r://10.100.20.30:6379?p=1234567812345678",
            "r://10.100.20.30:6379?p=8765432187654320",
            true,
        ),
        ("id", "aKd8slQp3Zr7", "Pq0zmXv4Lb2c", true),
        ("token", "ab12", "cd34", true),
        ("roll", "raKd8s", "rPq0zm", false),
        (
            "at",
            "2025-06-15 15:06:40.123456789",
            "2025-06-15 15:06:40.987654321",
            false,
        ),
        ("at", "1750000000123456789", "1750000000987654321", false),
        ("keys", "alphabet,zoological", "zoological,alphabet", false),
        ("secretName", "job-aKd8slQp3Zr7", "job-Pq0zmXv4Lb2c", false),
    ] {
        let paths = found(json!({key: one}), json!({key: other}));
        assert_eq!(paths.len(), usize::from(counts), "{one}");
    }
    let beside_random_key = found(
        json!({"a": "", "password": "x"}),
        json!({"b": "", "password": "y"}),
    );
    assert_eq!(beside_random_key, ["data.password"]);
}
