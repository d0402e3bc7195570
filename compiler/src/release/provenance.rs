//! The comments that say where a rendered object came from, and reading them back from a published tree.

use std::fmt;

use nyl_helm::compare::FieldStep;
use nyl_yaml::Value;

use super::chart::GeneratedValues;
use crate::db::place::Place;
use crate::db::source::SourceRequest;

const MARK: &str = "Nyl-Provenance";
const GENERATED: &str = "Generated secret";

/// A file that a published tree names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WrittenIn {
    /// The address of a remote group's repository. `None` for the project itself.
    pub repository: Option<String>,
    pub path: String,
}

impl fmt::Display for WrittenIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.repository {
            Some(repository) => write!(f, "{repository}#{}", self.path),
            None => f.write_str(&self.path),
        }
    }
}

/// Returns the provenance comments that name a document of a file.
pub(crate) fn source_comments(file: &Place, number: usize) -> String {
    let source = provenance("Source", &format!("{} (document {number})", file.path));
    match file.source.as_deref() {
        Some(SourceRequest::GitTree {
            repository, commit, ..
        }) => provenance("Repository", &format!("{repository} @ {commit}")) + &source,
        _ => source,
    }
}

/// Returns one provenance comment.
pub(crate) fn provenance(topic: &str, text: &str) -> String {
    comment(&format!("{MARK}: {topic}: {text}"))
}

/// Returns a comment of one line, whatever `text` holds.
pub(super) fn comment(text: &str) -> String {
    let breaks_out = |c: char| {
        c.is_control()
            || matches!(
                c,
                '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
            )
    };
    format!("# {}\n", text.replace(breaks_out, " "))
}

/// Returns the comments above an Application, which name its Release's file. They leave out the commit and the
/// document's number, so that the catalog does not change with those.
pub(crate) fn release_comments(file: &Place) -> String {
    let repository = file
        .source
        .iter()
        .map(|source| provenance("Repository", source.address()));
    repository
        .chain([provenance("Release", &file.path)])
        .collect()
}

/// Returns a comment with the JSON Pointer of each field that holds a generated secret. A later diff masks those, also
/// once the chart is gone.
pub(super) fn secret_comments(values: &GeneratedValues) -> String {
    let mut comments = String::new();
    for field in values.fields.iter().filter(|field| field.is_secret) {
        let mut pointer = String::new();
        for step in &field.path.0 {
            pointer += &match step {
                FieldStep::Key(key) => format!("/{}", key.replace('~', "~0").replace('/', "~1")),
                FieldStep::Index(at) => format!("/{at}"),
            };
        }
        comments += &provenance(GENERATED, &Value::from(pointer).to_string());
    }
    comments
}

/// Returns the pointers that the `secret_comments` at the start of a file hold.
pub fn generated_secrets_in(file: &[u8]) -> Vec<String> {
    let start = format!("# {MARK}: {GENERATED}: ");
    let comments = file
        .split(|byte| *byte == b'\n')
        .take_while(|line| line.starts_with(b"#"));
    comments
        .filter_map(|line| serde_json::from_slice(line.strip_prefix(start.as_bytes())?).ok())
        .collect()
}

/// Returns the file that the [`release_comments`] in `text` name.
pub(crate) fn release_file_in(text: &str) -> Option<WrittenIn> {
    files_in(text, "Release").pop()
}

/// Returns the files that the [`source_comments`] in `text` name.
pub(crate) fn source_files_in(text: &str) -> Vec<WrittenIn> {
    files_in(text, "Source")
}

fn files_in(text: &str, wanted: &str) -> Vec<WrittenIn> {
    let before = |text: &str, suffix: &str| {
        text.rsplit_once(suffix)
            .map_or(text, |(start, _)| start)
            .to_owned()
    };
    let mut files = Vec::new();
    let mut repository = None;
    for line in text.lines() {
        let comment = line
            .strip_prefix("# ")
            .and_then(|rest| rest.strip_prefix(MARK)?.strip_prefix(": "));
        match comment.and_then(|comment| comment.split_once(": ")) {
            Some(("Repository", address)) => repository = Some(before(address, " @ ")),
            Some((topic, path)) if topic == wanted => {
                files.push(WrittenIn {
                    repository: repository.take(),
                    path: before(path, " (document "),
                });
            }
            _ => {}
        }
    }
    files
}
