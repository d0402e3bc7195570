//! Sorts a chart's files into metadata, values, templates, subcharts and the rest.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use nyl_go_template::{Error, Frame, Result, Template};
use nyl_helm_functions::LIBRARY;
use nyl_yaml::Value as Data;

use crate::Files;
use crate::archive::{MAX_UNPACKED, unpack_within};
use crate::ignore::IgnoreRules;
use crate::metadata::Metadata;
use crate::schema::{self, Schema};
use crate::values::{read_values, yaml_error};

pub(crate) const MAX_SUBCHART_DEPTH: usize = 32;
/// The largest file that a chart may have. This is Helm's own limit.
const MAX_FILE: usize = 5 << 20;

/// A loaded chart with its subcharts. It holds nothing of any one render, so many renders can share
/// it, and with it the templates and schema that the first of them parsed.
pub struct Chart {
    /// Where the chart is below the top chart: empty, or a path that ends in `/`. An archive counts
    /// as a folder.
    pub(crate) folder: String,
    pub(crate) metadata: Metadata,
    /// The name and version of each entry in its lock file.
    pub(crate) locked: Vec<(String, String)>,
    pub(crate) values: Data,
    pub(crate) schema: Option<Schema>,
    pub(crate) templates: Vec<TemplateFile>,
    /// The files that `.Files` offers to templates.
    pub(crate) files: Files,
    pub(crate) subcharts: Vec<Chart>,
}

/// A file below `templates/`. It is parsed when first needed, because a subchart that is turned off
/// may have broken templates, and should cost nothing.
pub(crate) struct TemplateFile {
    pub path: String,
    source: Arc<[u8]>,
    parsed: OnceLock<Result<Template>>,
}

impl TemplateFile {
    pub fn source(&self) -> &[u8] {
        &self.source
    }

    pub fn parsed(&self, folder: &str) -> Result<&Template> {
        let parse = || {
            Template::parse(
                &format!("{folder}{}", self.path),
                self.source.clone(),
                &LIBRARY,
            )
        };
        self.parsed
            .get_or_init(parse)
            .as_ref()
            .map_err(Error::clone)
    }
}

/// Returns the files of a chart's folder that its `.helmignore` leaves.
pub fn without_ignored(files: &Files) -> Result<Files> {
    let rules = IgnoreRules::parse(files.get(".helmignore").map_or(b"", |bytes| bytes))?;
    let mut ignored_folders = BTreeMap::new();
    let kept = files.iter().filter(|(path, _)| {
        let mut folders = path.match_indices('/').map(|(at, _)| &path[..at]);
        !folders.any(|folder| {
            *ignored_folders
                .entry(folder)
                .or_insert_with(|| rules.ignore(folder, true))
        }) && !rules.ignore(path, false)
    });
    Ok(kept
        .map(|(path, bytes)| (path.clone(), bytes.clone()))
        .collect())
}

impl Chart {
    /// Loads a chart's folder, leaving out what its `.helmignore` names.
    pub fn load(files: &Files) -> Result<Self> {
        Self::top(without_ignored(files)?, MAX_UNPACKED)
    }

    /// Loads a packaged chart. Its `.helmignore` was applied when it was packed.
    pub fn load_archive(archive: &[u8]) -> Result<Self> {
        let mut budget = MAX_UNPACKED;
        Self::top(unpack_within(archive, &mut budget)?, budget)
    }

    fn top(files: Files, mut budget: u64) -> Result<Self> {
        let chart = Self::from_files(String::new(), files, &mut budget, 0)?;
        match &*chart.metadata.api_version {
            "v1" | "v2" => Ok(chart),
            other => {
                Err(
                    Error::failed(format!("apiVersion must be v1 or v2, not {other}"))
                        .at(Frame::new("Chart.yaml", b"", 0)),
                )
            }
        }
    }

    /// Returns the text of the template that a [`Frame`] names.
    pub fn template_source(&self, file: &str) -> Option<&[u8]> {
        let path = file.strip_prefix(&self.folder)?;
        let own = self
            .templates
            .iter()
            .find(|template| template.path == path)
            .map(|template| &*template.source);
        own.or_else(|| {
            self.subcharts
                .iter()
                .find_map(|subchart| subchart.template_source(file))
        })
    }

    /// Loads one chart and its subcharts. `budget` is the bytes that their archives may still
    /// unpack to.
    fn from_files(folder: String, files: Files, budget: &mut u64, depth: usize) -> Result<Self> {
        let place = |path: &str| Frame::new(&format!("{folder}{path}"), b"", 0);
        let document = |path: &str| {
            files
                .get(path)
                .map(|bytes| read_document(&place(path).file, bytes))
                .transpose()
        };
        if depth > MAX_SUBCHART_DEPTH {
            return Err(
                Error::limit("subcharts nest past the limit of 32 levels").at(place("Chart.yaml"))
            );
        }
        if let Some((path, _)) = files.iter().find(|(_, bytes)| bytes.len() > MAX_FILE) {
            return Err(
                Error::failed("this file is larger than Helm's limit of 5 MiB").at(place(path)),
            );
        }
        let metadata =
            document("Chart.yaml")?.ok_or_else(|| Error::failed("Chart.yaml is missing"));
        let mut metadata = metadata
            .and_then(|data| Metadata::read(&data))
            .map_err(|error| error.at(place("Chart.yaml")))?;
        if let Some(requirements) = document("requirements.yaml")? {
            metadata
                .read_dependencies(&requirements)
                .map_err(|error| error.at(place("requirements.yaml")))?;
        }
        let lock = document("requirements.lock")?.or(document("Chart.lock")?);
        let values = read_values(
            &place("values.yaml").file,
            files.get("values.yaml").map_or(b"", |bytes| bytes),
        )?;

        let mut chart = Self {
            folder,
            metadata,
            locked: locked_versions(&lock.unwrap_or_default()),
            values,
            schema: None,
            templates: Vec::new(),
            files: Files::new(),
            subcharts: Vec::new(),
        };
        let mut inner: BTreeMap<String, Files> = BTreeMap::new();
        for (path, bytes) in files {
            chart.add_file(path, without_byte_order_mark(&bytes), &mut inner);
        }
        for (name, files) in inner {
            if !name.starts_with(['_', '.']) {
                chart.add_subchart(&name, files, budget, depth + 1)?;
            }
        }
        Ok(chart)
    }

    /// Loads the folder or archive that has this name in `charts/`.
    fn add_subchart(
        &mut self,
        name: &str,
        mut files: Files,
        budget: &mut u64,
        depth: usize,
    ) -> Result<()> {
        let path = format!("{}charts/{name}", self.folder);
        if let Some(archive) = files.remove("").filter(|_| name.ends_with(".tgz")) {
            files = unpack_within(&archive, budget)
                .map_err(|error| error.at(Frame::new(&path, b"", 0)))?;
        }
        self.subcharts
            .push(Self::from_files(path + "/", files, budget, depth)?);
        Ok(())
    }

    /// Puts a file where it belongs. A subchart's file goes to `inner` under the subchart's name,
    /// and a file directly in `charts/` has an empty path there.
    fn add_file(&mut self, path: String, bytes: Arc<[u8]>, inner: &mut BTreeMap<String, Files>) {
        match &*path {
            "Chart.yaml" | "Chart.lock" | "values.yaml" => {}
            "requirements.yaml" | "requirements.lock" if self.metadata.api_version != "v1" => {}
            schema::FILE => self.schema = Some(Schema::new(bytes)),
            _ if path.starts_with("templates/") => {
                self.templates.push(TemplateFile {
                    path,
                    source: bytes,
                    parsed: OnceLock::new(),
                });
            }
            _ if let Some(below) = path
                .strip_prefix("charts/")
                .filter(|_| !path.ends_with(".prov")) =>
            {
                let (name, inside) = below.split_once('/').unwrap_or((below, ""));
                inner
                    .entry(name.into())
                    .or_default()
                    .insert(inside.into(), bytes);
            }
            _ => {
                self.files.insert(path, bytes);
            }
        }
    }
}

fn locked_versions(lock: &Data) -> Vec<(String, String)> {
    let text = |value: &Data| value.as_str().unwrap_or_default().to_owned();
    let entries = lock["dependencies"].as_array().into_iter().flatten();
    entries
        .map(|entry| (text(&entry["name"]), text(&entry["version"])))
        .collect()
}

fn without_byte_order_mark(bytes: &Arc<[u8]>) -> Arc<[u8]> {
    bytes
        .strip_prefix("\u{feff}".as_bytes())
        .map_or_else(|| bytes.clone(), Arc::from)
}

fn read_document(file: &str, bytes: &[u8]) -> Result<Data> {
    nyl_yaml::read_first(crate::values::utf8(file, bytes)?)
        .map_err(|error| yaml_error(file, bytes, 0, error))
}
