//! Builds a kustomization as it would be after `kustomize edit`, without changing its file.

use std::sync::Arc;

use nyl_yaml::{Map, Value};

use super::load::{Loader, Source};
use crate::{
    Built, ChartCall, ChartSource, Content, Found, Host, Layer, LayerRequest, LoadRestriction,
    Location, Result, build, build_layer,
};

/// In an edit of an image, this keeps what the kustomization has.
const KEEP: &str = "*";

/// Shows a build one kustomization file with other text, and leaves everything else to the real host.
struct EditedHost<'h> {
    real: &'h mut dyn Host,
    folder: &'h Location,
    file: Location,
    text: Arc<[u8]>,
}

/// Builds the kustomization in a folder with `edit` laid over it. `edit` has fields of a kustomization.
pub fn build_edited(
    host: &mut dyn Host,
    folder: &Location,
    restriction: LoadRestriction,
    edit: &Map,
) -> Result<Built> {
    if edit.is_empty() {
        return build(host, folder, restriction);
    }
    let mut loader = Loader {
        host,
        folder: folder.clone(),
        restriction,
    };
    let (_, file) = loader.kustomization()?;
    let mut kustomization = loader.read(Source::File(file.clone()))?.value()?;
    if let Value::Object(fields) = &mut kustomization {
        apply(fields, edit);
    }
    let mut edited = EditedHost {
        real: host,
        folder,
        file,
        text: nyl_yaml::to_string(&kustomization).into_bytes().into(),
    };
    build(&mut edited, folder, restriction)
}

/// Text replaces, a mapping merges and a list appends. In `images` and `replicas`, an item replaces that of its name.
fn apply(kustomization: &mut Map, edit: &Map) {
    for (key, change) in edit {
        let mut field = kustomization.remove(key).unwrap_or_default();
        match (&mut field, change) {
            (Value::Object(own), Value::Object(more)) => own.extend(more.clone()),
            (_, Value::Array(more)) => {
                let mut items = field.as_array().cloned().unwrap_or_default();
                if key == "images" {
                    let older = kustomization.remove("imageTags").unwrap_or_default();
                    items.extend(older.as_array().into_iter().flatten().cloned());
                }
                if key == "images" || key == "replicas" {
                    replace_by_name(&mut items, more);
                } else {
                    items.extend(more.iter().cloned());
                }
                field = items.into();
            }
            _ => field = change.clone(),
        }
        kustomization.insert(key.clone(), field);
    }
}

fn replace_by_name(items: &mut Vec<Value>, more: &[Value]) {
    for item in more {
        let earlier = items.iter().rfind(|it| it["name"] == item["name"]);
        let mut item = item.clone();
        for (key, value) in item.as_object_mut().into_iter().flatten() {
            if value == KEEP && key != "name" {
                *value = earlier.map(|it| it[key].clone()).unwrap_or_default();
            }
        }
        items.retain(|it| it["name"] != item["name"]);
        items.push(item);
    }
    items.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
}

impl Host for EditedHost<'_> {
    fn find(&mut self, folder: &Location, path: &str) -> Result<Option<Found>> {
        self.real.find(folder, path)
    }

    fn read(&mut self, file: &Location) -> Result<Arc<[u8]>> {
        if *file == self.file {
            return Ok(self.text.clone());
        }
        self.real.read(file)
    }

    fn download(&mut self, url: &str, content: Content) -> Result<Arc<[u8]>> {
        self.real.download(url, content)
    }

    /// The edited layer is this build's own. Its bases are shared as ever.
    fn layer(&mut self, request: &LayerRequest) -> Result<Arc<Layer>> {
        if request.folder == *self.folder {
            return build_layer(self, request).map(Arc::new);
        }
        self.real.layer(request)
    }

    fn chart_values(&mut self, chart: &ChartSource) -> Result<Arc<[u8]>> {
        self.real.chart_values(chart)
    }

    fn render_chart(&mut self, call: &ChartCall) -> Result<Arc<str>> {
        self.real.render_chart(call)
    }

    fn keeps_revisions(&self) -> bool {
        self.real.keeps_revisions()
    }
}
