//! Which container images an object's change brings.

use nyl_yaml::Value;
use serde::Serialize;

use crate::images::images_in;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ImageChange {
    /// `None` for a new container.
    pub before: Option<String>,
    pub after: String,
}

pub(super) fn changes(objects: [Option<&Value>; 2]) -> Vec<ImageChange> {
    let [before, after] = objects.map(|object| object.map(images_in).unwrap_or_default());
    let changed = after
        .iter()
        .filter(|(place, image)| before.get(*place) != Some(image));
    changed
        .map(|(place, &image)| ImageChange {
            before: before.get(place).map(|&old| old.into()),
            after: image.into(),
        })
        .collect()
}
