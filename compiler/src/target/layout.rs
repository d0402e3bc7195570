//! The path of each object's file, safe on every file system.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Write;

use nyl_cache::Sha256;
use rustc_hash::FxBuildHasher;

use crate::release::Identity;

/// Well below the 255 bytes that file systems allow, so that a digest and an extension still fit.
const LONGEST_NAME: usize = 200;
const DEVICES: [&str; 4] = ["con", "prn", "aux", "nul"];
const NUMBERED_DEVICES: [&str; 2] = ["com", "lpt"];

/// Returns whether Windows takes a file with this name for a device.
fn is_device(name: &str) -> bool {
    let start = &name.as_bytes()[..name.len().min(5)];
    let stem = start.split(|byte| *byte == b'.').next().unwrap_or_default();
    let is_one_of = |devices: &[&str], stem: &[u8]| {
        devices
            .iter()
            .any(|device| stem.eq_ignore_ascii_case(device.as_bytes()))
    };
    match stem {
        [start @ .., last] if last.is_ascii_digit() => is_one_of(&NUMBERED_DEVICES, start),
        _ => is_one_of(&DEVICES, stem),
    }
}

/// Returns `name` as one part of a path. `~` is always encoded, so a part that has one was given a digest.
pub(crate) fn segment(name: &str) -> Cow<'_, str> {
    let device = is_device(name);
    // Most names need nothing. This test has no branch for each byte, so that it can take many at once.
    let is_plain =
        |byte: u8| byte.is_ascii_alphanumeric() | (byte == b'-') | (byte == b'_') | (byte == b'.');
    let is_all_plain = name.bytes().fold(true, |all, byte| all & is_plain(byte));
    let has_safe_ends = !device && !name.starts_with('.') && !name.ends_with('.');
    if name.len() <= LONGEST_NAME && is_all_plain && has_safe_ends {
        return name.into();
    }
    let mut encoded = String::new();
    for (at, byte) in name.bytes().enumerate() {
        let is_at_edge = at == 0 || at + 1 == name.len();
        if is_plain(byte) && !(at == 0 && device) && !(byte == b'.' && is_at_edge) {
            encoded.push(byte.into())
        } else {
            _ = write!(encoded, "%{byte:02X}")
        }
    }
    if encoded.len() > LONGEST_NAME {
        encoded = format!(
            "{}~{:.12}",
            &encoded[..LONGEST_NAME / 2],
            Sha256::of(name.as_bytes())
        );
    }
    encoded.into()
}

/// Returns an object's path below its Application's folder, without the extension.
pub(crate) fn stem(identity: &Identity, namespace: Option<&str>) -> String {
    let mut stem = String::new();
    push_stem(&mut stem, identity, namespace);
    stem
}

fn push_stem(path: &mut String, identity: &Identity, namespace: Option<&str>) {
    let kind = match identity.group() {
        _ if identity.is_crd() => "crd".into(),
        "" => identity.kind.to_lowercase(),
        group => identity.kind.to_lowercase() + "." + &group.to_lowercase(),
    };
    path.push_str(&segment(&kind));
    for part in namespace.into_iter().chain([&*identity.name]) {
        path.push('/');
        path.push_str(&segment(part));
    }
}

/// Returns a path as a file system that ignores case sees it. A stem has only ASCII.
fn folded(stem: &str) -> Cow<'_, str> {
    if stem.bytes().any(|byte| byte.is_ascii_uppercase()) {
        stem.to_ascii_lowercase().into()
    } else {
        stem.into()
    }
}

/// Returns the paths of the objects of one folder. Where some differ only by case, or not at all, each of those gets a
/// digest.
pub(super) fn paths(folder: &str, objects: &[(&Identity, Option<&str>)]) -> Vec<String> {
    let mut text = String::with_capacity(objects.len() * 64);
    let mut ranges = Vec::with_capacity(objects.len());
    for (identity, namespace) in objects {
        let start = text.len();
        push_stem(&mut text, identity, *namespace);
        ranges.push(start..text.len());
    }
    let stems = Vec::from_iter(ranges.into_iter().map(|range| &text[range]));
    let mut uses = HashMap::with_capacity_and_hasher(stems.len(), FxBuildHasher);
    for stem in &stems {
        *uses.entry(folded(stem)).or_insert(0_usize) += 1;
    }
    // Only objects that the API server names can be alike in everything. Those are counted in the order of the source.
    let mut twins: HashMap<&Identity, usize> = HashMap::new();
    let mut paths = Vec::with_capacity(stems.len());
    for (stem, (identity, _)) in stems.iter().zip(objects) {
        if uses.len() == stems.len() || uses[&folded(stem)] == 1 {
            paths.push([folder, "/", stem, ".yaml"].concat());
            continue;
        }
        let ordinal = twins.entry(identity).or_default();
        let digest = distinguishing_digest(identity, *ordinal);
        *ordinal += 1;
        paths.push(format!("{folder}/{stem}~{digest:.12}.yaml"));
    }
    paths
}

/// Returns a digest that tells an object from the others with its path. `ordinal` counts the earlier ones just like it.
fn distinguishing_digest(identity: &Identity, ordinal: usize) -> Sha256 {
    let Identity {
        kind,
        name,
        generated,
        namespace,
        ..
    } = identity;
    let group = identity.group();
    Sha256::of(format!("{group}\0{kind}\0{name}\0{generated}\0{ordinal}\0{namespace:?}").as_bytes())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn no_object_is_lost_and_every_path_is_portable(
            names in prop::collection::vec(("[aA]|[cC]rd|nul", "[aA.:/%~ é]{1,3}|[nN]ul|com1|x{199,260}[aAb]", any::<bool>()), 1..12),
        ) {
            let mut identities: Vec<_> = (names.into_iter())
                .map(|(kind, name, generated)| Identity { api_version: "v1".into(), kind, namespace: None, name, generated })
                .collect();
            identities.sort();
            identities.dedup_by(|a, b| a == b && !a.generated);
            let paths = paths("app", &identities.iter().map(|identity| (identity, None)).collect::<Vec<_>>());

            let distinct: std::collections::HashSet<_> = paths.iter().map(|path| path.to_lowercase()).collect();
            prop_assert_eq!(distinct.len(), identities.len());
            for part in paths.iter().flat_map(|path| path.split('/')) {
                prop_assert!(part.len() <= 255 && !part.starts_with('.') && !part.ends_with('.'), "{}", part);
                prop_assert!(!part.to_lowercase().starts_with("nul") && !part.starts_with("com1"), "{}", part);
                prop_assert!(part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.%~".contains(&byte)), "{}", part);
            }
        }
    }
}
