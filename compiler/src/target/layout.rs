//! The path of each object's file, safe on every file system.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::Write;

use nyl_cache::Sha256;

use crate::release::Identity;

/// Well below the 255 bytes that file systems allow, so that a digest and an extension still fit.
const LONGEST_NAME: usize = 200;
const DEVICES: [&str; 4] = ["con", "prn", "aux", "nul"];
const NUMBERED_DEVICES: [&str; 2] = ["com", "lpt"];

/// Returns whether Windows takes a file with this name for a device.
fn is_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default().as_bytes();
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
    let is_safe = |(at, byte): (usize, u8)| match byte {
        _ if at == 0 && device => false,
        b'.' => at != 0 && at + 1 != name.len(),
        _ => byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'),
    };
    if name.len() <= LONGEST_NAME && name.bytes().enumerate().all(is_safe) {
        return name.into();
    }
    let mut encoded = String::new();
    for (at, byte) in name.bytes().enumerate() {
        if is_safe((at, byte)) {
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
    let kind = identity.kind.to_lowercase();
    let kind = match identity.group() {
        _ if identity.is_crd() => "crd".into(),
        "" => kind,
        group => format!("{kind}.{}", group.to_lowercase()),
    };
    let parts = [Some(&*kind), namespace, Some(&identity.name)];
    parts
        .into_iter()
        .flatten()
        .map(segment)
        .collect::<Vec<_>>()
        .join("/")
}

/// Returns the paths of the objects of one folder. Where some differ only by case, or not at all, each of those gets a
/// digest.
pub(super) fn paths(folder: &str, objects: &[(&Identity, Option<&str>)]) -> Vec<String> {
    let stems: Vec<_> = objects
        .iter()
        .map(|(identity, namespace)| stem(identity, *namespace))
        .collect();
    let mut uses: HashMap<String, usize> = HashMap::with_capacity(stems.len());
    for stem in &stems {
        *uses.entry(stem.to_lowercase()).or_default() += 1;
    }
    // Only objects that the API server names can be alike in everything. Those are counted in the order of the source.
    let mut twins: HashMap<&Identity, usize> = HashMap::new();
    let mut paths = Vec::with_capacity(stems.len());
    for (stem, (identity, _)) in stems.iter().zip(objects) {
        if uses.len() == stems.len() || uses[&stem.to_lowercase()] == 1 {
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
