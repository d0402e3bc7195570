//! Checks values against a chart's `values.schema.json`, with the verdict that Helm gives.
//!
//! That verdict rests on Go's regular expressions and URLs and on exact numbers, also where the
//! schema itself is checked. No JSON Schema library lets all of those be replaced.

mod compile;
mod dialect;
mod documents;
mod formats;
mod json;
mod judge;
mod names;
mod number;
mod rules;
mod uri;

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use nyl_go_template::{Error, Result, Value};

use self::compile::{REFERENCES, compile};
use self::dialect::Draft;
use self::documents::Documents;
use self::json::Json;
pub(crate) use self::names::SchemaKeys;
use self::rules::Graph;

pub(crate) const FILE: &str = "values.schema.json";

/// A document outside the chart that a schema needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SchemaReference {
    /// A URL with the scheme `http`, `https` or `file`, without a fragment.
    pub url: String,
    /// The chart's schema that leads there, as a path below the top chart.
    pub schema_file: String,
    /// Whether the reference is written in a document that came from a server.
    pub is_from_download: bool,
}

/// Supplies the documents that schemas refer to.
pub trait SchemaLoader {
    fn load(&mut self, reference: &SchemaReference) -> Result<Arc<[u8]>>;

    /// Says that these are about to be loaded, so that they can be fetched together.
    fn announce(&mut self, _references: &[SchemaReference]) {}
}

/// A chart's schema. It is compiled when first needed, because a subchart that is turned off is
/// never checked.
pub(crate) struct Schema {
    source: Arc<[u8]>,
    /// The document itself, which is parsed again only to look for a key that no template reads.
    document: OnceLock<Option<Json>>,
    latest: Mutex<Option<Arc<CompiledSchema>>>,
}

/// A schema's rules, which hold for as long as the documents that they were made from do.
struct CompiledSchema {
    graph: Graph,
    documents: Vec<(SchemaReference, Arc<[u8]>)>,
}

impl Schema {
    pub fn new(source: Arc<[u8]>) -> Self {
        Self {
            source,
            document: OnceLock::new(),
            latest: Mutex::default(),
        }
    }

    /// Adds what the schema says of the keys of the mapping at `path`. A step of `None` is an item of a list.
    pub fn add_keys(&self, path: &[Option<&str>], keys: &mut SchemaKeys) {
        if let Some(root) = self.document.get_or_init(|| Json::parse(&self.source).ok()) {
            names::add_keys(root, path, keys);
        }
    }

    pub fn check(
        &self,
        values: Value<'_>,
        file: &str,
        loader: &mut dyn SchemaLoader,
    ) -> Result<()> {
        let compiled = self.compiled(file, loader);
        let compiled = compiled.map_err(|error| error.during("the schema cannot be used"))?;
        let reasons = judge::objections(&compiled.graph, &Json::of_values(values))?;
        if reasons.is_empty() {
            return Ok(());
        }
        Err(Error::failed(format!(
            "the values do not meet the schema: {}",
            Vec::from_iter(reasons).join("; ")
        )))
    }

    /// Returns the rules. It asks for every document each time, so the loader sees all that the
    /// verdict depends on.
    fn compiled(&self, file: &str, loader: &mut dyn SchemaLoader) -> Result<Arc<CompiledSchema>> {
        let latest = || self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = latest().clone();
        if let Some(earlier) = earlier {
            let mut documents = earlier.documents.iter();
            if documents.all(|(it, bytes)| loader.load(it).is_ok_and(|now| now == *bytes)) {
                return Ok(earlier);
            }
        }
        let mut documents = Documents::new(&self.source, file, loader)?;
        let compiled = Arc::new(CompiledSchema {
            graph: compile(&mut documents)?,
            documents: documents.loaded,
        });
        *latest() = Some(compiled.clone());
        Ok(compiled)
    }
}

/// Returns whether a schema's text may refer to another document. In doubt it says so.
pub(crate) fn may_refer_elsewhere(source: &[u8]) -> bool {
    let source = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(source);
    Json::parse(source).map_or(true, |schema| refers_elsewhere(&schema))
}

fn refers_elsewhere(value: &Json) -> bool {
    let leads_out = |(keyword, value): (&String, &Json)| match value.text() {
        Some(url) if keyword == "$schema" => Draft::named(url).is_none(),
        Some(reference) => REFERENCES.contains(&&**keyword) && !reference.starts_with('#'),
        None => refers_elsewhere(value),
    };
    value.entries().any(leads_out) || value.items().any(refers_elsewhere)
}
