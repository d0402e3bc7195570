//! Finds a key in the files of a kustomization.

use nyl_diagnostic::Span;
use nyl_kustomize::{Location, Site};
use nyl_yaml::{Step, Value};

use super::files::place_of;
use crate::db::Tracer;
use crate::project::document::{WrittenKey, locate};
use crate::project::files::clean_text;
use crate::release::chart::FieldPath;

impl Tracer<'_> {
    /// Finds the key at `path` below a site.
    pub(crate) fn key_at(&mut self, site: &Site, path: &[Step]) -> WrittenKey {
        let name = site.file.to_string();
        match self.text_at(&site.file) {
            Some(text) => {
                WrittenKey::in_text(&name, &text, &[&site.position.steps(), path].concat())
            }
            None => WrittenKey::nowhere(&name),
        }
    }

    /// Returns where the layers of a chart's values set the one at `path`.
    pub(crate) fn keys_among(&mut self, layers: &[Site], path: &FieldPath) -> Vec<WrittenKey> {
        let keys = layers.iter().map(|layer| self.key_at(layer, &path.steps()));
        keys.filter(|key| key.is_exact).collect()
    }

    /// Returns where a field is in the file that holds its object.
    pub(crate) fn field_in(&mut self, file: &Location, object: &Value, path: &FieldPath) -> Span {
        let text = self.text_at(file).unwrap_or_default();
        let is_it = |other: &Value| {
            let is_same = |key| other["metadata"][key] == object["metadata"][key];
            other["kind"] == object["kind"] && is_same("name") && is_same("namespace")
        };
        for piece in nyl_yaml::split(&text) {
            let document = nyl_yaml::read_first(piece.text).unwrap_or_default();
            let mut items = document["items"].as_array().into_iter().flatten();
            let start = match items.position(is_it) {
                Some(at) => vec![Step::Key("items".into()), Step::Index(at)],
                None if is_it(&document) => Vec::new(),
                None => continue,
            };
            let range = locate(piece, &[start, path.steps()].concat());
            return Span::new(file.to_string(), &text, range);
        }
        Span::whole_file(file.to_string())
    }

    fn text_at(&mut self, file: &Location) -> Option<String> {
        let bytes = self.file(&place_of(file).ok()?).ok()??;
        Some(clean_text(&String::from_utf8_lossy(bytes)))
    }
}
