//! Writes what a live cluster says of itself into its Cluster document, and leaves every other byte of the file alone.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use nyl_diagnostic::{Diagnostic, Outcome, Span, codes};
use nyl_yaml::{Dialect, Piece, Value};
use serde_json::json;

use super::contract::{CAPTURED, capture_folder};

use crate::db::place::Place;
use crate::db::{Db, Scope, Tracer};
use crate::project::control::{Cluster, ContractMode, Kind, Kubernetes, inventory};
use crate::project::document::{as_mapping, mapping_at, steps};
use crate::project::template::mask;

/// Where a capture goes. Paths are below the project root.
#[derive(Clone, Debug)]
pub struct Capture {
    pub file: String,
    pub declared: Kubernetes,
    /// The file for its schemas, or `None` if the Cluster takes them from another.
    pub schemas: Option<String>,
    /// Whether `nyl.toml` wants schemas captured.
    pub wants_schemas: bool,
    /// The number of the Cluster's document in its file, counted from 1 and without empty documents.
    document: usize,
    span: Span,
}

pub(crate) fn cluster(db: &dyn Db, name: &str) -> Outcome<Cluster> {
    let problems = &inventory(db).problems;
    if !problems.is_empty() {
        return Err(problems.clone());
    }
    Ok(Tracer::new(db, Scope::default())
        .control::<Cluster>(name)?
        .spec)
}

pub(crate) fn capture(db: &dyn Db, name: &str) -> Outcome<Capture> {
    let cluster = cluster(db, name)?;
    let declaration = inventory(db).get(Kind::Cluster, name)?;
    if let Some(from) = cluster
        .api_contract_from
        .as_ref()
        .filter(|from| from.mode == ContractMode::All)
    {
        let source = &from.cluster_ref.name;
        let problem = Diagnostic::error(
            codes::CAPTURE,
            format!("the Cluster {name} takes its whole API from {source}"),
        );
        return Err(problem
            .at(declaration.span("spec.apiContractFrom"))
            .fix(format!("capture {source}"))
            .into());
    }
    let settings = Tracer::new(db, Scope::default()).settings(&Place::default())?;
    let schemas = capture_folder(settings, name)
        .join(CAPTURED)
        .path
        .to_string();
    Ok(Capture {
        file: declaration.file.path.to_string(),
        declared: cluster.kubernetes,
        schemas: cluster.api_contract_from.is_none().then_some(schemas),
        wants_schemas: settings.capture.cluster.crds != Some(false),
        document: declaration.number,
        span: declaration.span("spec"),
    })
}

impl Capture {
    /// Returns the names of the fields that do not say what `live` does. The order of a list means nothing.
    pub fn stale_fields(&self, live: &Kubernetes) -> Vec<&'static str> {
        let same = |a: &[String], b: &[String]| BTreeSet::from_iter(a) == BTreeSet::from_iter(b);
        let fields = [
            (
                "kubeVersion",
                self.declared.kube_version == live.kube_version,
            ),
            (
                "apiVersions",
                same(&self.declared.api_versions, &live.api_versions),
            ),
            (
                "clusterScopedKinds",
                same(
                    &self.declared.cluster_scoped_kinds,
                    &live.cluster_scoped_kinds,
                ),
            ),
        ];
        fields
            .into_iter()
            .filter(|(_, is_current)| !is_current)
            .map(|(name, _)| name)
            .collect()
    }

    /// Returns the file's text with `live` as the Cluster's `spec.kubernetes`.
    pub fn edited(&self, text: &str, live: &Kubernetes) -> Result<String, Diagnostic> {
        let mut section =
            json!({"kubeVersion": live.kube_version, "apiVersions": live.api_versions});
        // Nyl 0.5.9 refuses this field, so it is there only where it is needed.
        if !live.cluster_scoped_kinds.is_empty() {
            section["clusterScopedKinds"] = json!(live.cluster_scoped_kinds);
        }
        let read = |text: &str| {
            let piece = self
                .piece(&mask(text))
                .map(|piece| piece.offset..piece.offset + piece.text.len())?;
            Some(
                nyl_yaml::read(text.get(piece)?, Dialect::Own)
                    .ok()?
                    .pop()?
                    .value,
            )
        };
        let edited = self.place(text).map(|(range, indent, step)| {
            let lines = Comments::of(&text[range.clone()]).around(&section, indent, step);
            let before = &text[..range.start];
            let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
            let gap = if before.ends_with('\n') { "" } else { newline };
            format!(
                "{before}{gap}{}{newline}{}",
                lines.join(newline),
                &text[range.end..]
            )
        });
        // Whatever the layout did to the edit, the document must now say this and be otherwise the same.
        let mut expected = read(text).unwrap_or_default();
        mapping_at(as_mapping(&mut expected), "spec").insert("kubernetes".into(), section);
        edited
            .filter(|edited| read(edited) == Some(expected))
            .ok_or_else(|| {
                Diagnostic::error(
                    codes::CAPTURE,
                    "cannot edit `spec.kubernetes` as this Cluster is laid out",
                )
                .at(self.span.clone())
            })
    }

    fn piece<'t>(&self, masked: &'t str) -> Option<Piece<'t>> {
        nyl_yaml::split(masked)
            .filter(Piece::has_content)
            .nth(self.document - 1)
    }

    /// Returns the whole lines that the section has or is to go between, its indentation, and the width of one level.
    fn place(&self, text: &str) -> Option<(Range<usize>, usize, usize)> {
        let masked = mask(text);
        let piece = self.piece(&masked)?;
        let lines_of = |path: &str| {
            let key = Some(nyl_yaml::locate(piece, &steps(path)))
                .filter(|found| found.exact)?
                .key
                .start;
            entry_lines(text, key)
        };
        let (range, indent) = lines_of("spec.kubernetes").or_else(|| {
            let others = [
                "destination",
                "live",
                "apiContractFrom",
                "valuesFrom",
                "values",
            ];
            let before = others
                .iter()
                .find_map(|field| lines_of(&format!("spec.{field}")));
            before.map(|(range, indent)| (range.end..range.end, indent))
        })?;
        Some((range, indent, indent.checked_sub(lines_of("spec")?.1)?))
    }
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start_matches(' ').len()
}

/// Returns the lines of the block mapping's entry whose key starts at `key`, and their indentation.
fn entry_lines(text: &str, key: usize) -> Option<(Range<usize>, usize)> {
    let start = text.get(..key)?.rfind('\n').map_or(0, |at| at + 1);
    let indent = Some(key - start).filter(|indent| indentation(&text[start..]) == *indent)?;
    let mut at = start;
    let mut end = start;
    for line in text[start..].split_inclusive('\n') {
        let is_first = at == start;
        let content = line.trim();
        at += line.len();
        if !content.is_empty()
            && (is_first || indentation(line) > indent || content.starts_with(['}', ']']))
        {
            end = at;
        } else if !content.is_empty() && !content.starts_with('#') {
            break;
        }
    }
    Some((start..end, indent))
}

/// The comments of the old section, by the key or list item that they stand above or beside.
#[derive(Default)]
struct Comments<'t> {
    attached: BTreeMap<&'t str, (Vec<&'t str>, Option<&'t str>)>,
    /// The comments below the section's last line.
    closing: Vec<&'t str>,
}

impl<'t> Comments<'t> {
    /// Finds the comments of a section. No version or kind has a `#` in it, so each one starts a comment.
    fn of(section: &'t str) -> Self {
        let mut comments = Self::default();
        for line in section.lines() {
            let (code, comment) = line.split_at(line.find('#').unwrap_or(line.len()));
            let word = code
                .split([' ', ':', ',', '[', ']', '{', '}', '"', '\''])
                .find(|word| !matches!(*word, "" | "-"));
            let Some(word) = word else {
                comments
                    .closing
                    .extend(Some(comment).filter(|comment| !comment.is_empty()));
                continue;
            };
            let (above, beside) = comments.attached.entry(word).or_default();
            above.append(&mut comments.closing);
            above.extend(beside.take().map(str::trim_start));
            *beside = Some(&line[code.trim_end().len()..]).filter(|_| !comment.is_empty());
        }
        comments
    }

    /// Returns the lines of the new section. The comments of items that have gone come at its end.
    fn around(mut self, section: &Value, indent: usize, step: usize) -> Vec<String> {
        let mut lines = Vec::new();
        let margin = |depth: usize| " ".repeat(indent + depth * step);
        let mut add = |depth: usize, word: &str, code: String| {
            let (above, beside) = self.attached.remove(word).unwrap_or_default();
            lines.extend(above.iter().map(|comment| margin(depth) + comment));
            lines.push(margin(depth) + &code + beside.unwrap_or_default());
        };
        let scalar = |value: &Value| nyl_yaml::to_string(value).trim_end().to_owned();
        add(0, "kubernetes", "kubernetes:".into());
        add(
            1,
            "kubeVersion",
            format!("kubeVersion: {}", scalar(&section["kubeVersion"])),
        );
        for key in ["apiVersions", "clusterScopedKinds"] {
            let Some(items) = section[key].as_array() else {
                continue;
            };
            add(1, key, format!("{key}:"));
            for item in items {
                add(
                    2,
                    item.as_str().unwrap_or_default(),
                    format!("- {}", scalar(item)),
                );
            }
        }
        let left = self
            .attached
            .into_values()
            .flat_map(|(above, beside)| above.into_iter().chain(beside));
        lines.extend(
            left.chain(self.closing)
                .map(|comment| margin(1) + comment.trim_start()),
        );
        lines
    }
}
