//! The container images that an object names.

use std::collections::{BTreeMap, HashMap};

use nyl_yaml::Value;

/// Returns each image by its place in the object.
pub(crate) fn images_in(object: &Value) -> BTreeMap<String, &str> {
    let mut images = BTreeMap::new();
    if object["kind"] != "CustomResourceDefinition" {
        collect(&object["spec"], "", &mut images);
    }
    images
}

/// Any `image` counts, since operators keep theirs outside `containers`. An item is known by its name if it has one, so
/// that a new container shifts no other.
fn collect<'v>(value: &'v Value, place: &str, images: &mut BTreeMap<String, &'v str>) {
    match value {
        Value::Object(entries) => {
            images.extend(value["image"].as_str().map(|image| (place.into(), image)));
            for (key, value) in entries {
                collect(value, &format!("{place}/{key}"), images);
            }
        }
        Value::Array(items) => {
            let mut namesakes: HashMap<_, usize> = HashMap::new();
            for item in items {
                let name = item["name"].as_str().unwrap_or_default();
                let number = namesakes.entry(name).or_default();
                *number += 1;
                collect(item, &format!("{place}/{name}/{number}"), images);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn items_of_one_name_or_of_none_each_keep_their_image() {
        let object = serde_json::json!({"spec": {"steps": [
            {"name": "a", "image": "1"}, {"name": "a", "image": "2"}, {"image": "3"}, {"image": "4"},
        ]}});
        assert_eq!(super::images_in(&object).len(), 4);
    }
}
