//! Keeps helmfile from following a URL or an absolute path out of the mirror, to a file whose commands would run.
//!
//! A plain file that names one is made unreadable. A template may compute the name, so each of its parts is rendered
//! inside a guard, which fails if the result names one.

use std::path::Path;
use std::sync::LazyLock;

use nyl_diagnostic::{Diagnostic, codes};
use nyl_yaml::{Dialect, Value};
use regex::Regex;

use crate::import::template::literal;

/// What helmfile's complaint holds when it was stopped.
const MARK: &str = "nyl_import_outside";
/// Matches an absolute path, a URL, and an address with a getter such as `git::`.
const OUTSIDE: &str = "^/|://|::";
const TEMPLATE_ENDING: &str = ".gotmpl";

/// Prints what the template `PART` prints, unless that leads out. It looks at the same fields as [`named_files`].
const GUARD: &str = r#"{{ with $part := tpl PART . }}{{ if regexMatch "(?m)^[\"']?(helmfiles|bases|environments|values)[\"']? *:" $part }}
{{ $state := fromYaml $part }}{{ $files := list }}{{ $values := index $state "values" | default list }}
{{ range index $state "bases" }}{{ $files = append $files . }}{{ end }}
{{ range index $state "helmfiles" }}{{ if kindIs "map" . }}{{ $files = append $files (index . "path") }}
{{ $values = concat $values (index . "values" | default list) }}{{ else }}{{ $files = append $files . }}{{ end }}{{ end }}
{{ range index $state "environments" }}{{ if kindIs "map" . }}
{{ $values = concat $values (index . "values" | default list) }}{{ end }}{{ end }}
{{ range $values }}{{ if and (kindIs "string" .) (contains ".gotmpl" (toString .)) }}{{ $files = append $files . }}{{ end }}{{ end }}
{{ range $files }}{{ if regexMatch OUTSIDE (toString .) }}{{ fail (print "nyl_import" "_outside") }}{{ end }}{{ end }}{{ end }}{{ $part }}{{ end }}"#;

static SECTION: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?m)^\x{feff}?["']?(helmfiles|bases|environments|values)["']? *:"#;
    Regex::new(pattern).expect("the pattern is valid")
});
static OUTSIDE_PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(OUTSIDE).expect("the pattern is valid"));

/// Returns what helmfile is to read in place of a file's text, if that may lead out of the mirror.
pub(super) fn guarded(file: &Path, text: &[u8]) -> Option<Vec<u8>> {
    let text = String::from_utf8_lossy(text);
    let text = text.trim_start_matches('\u{feff}');
    if !SECTION.is_match(text) {
        return None;
    }
    let is_template = text.contains("{{");
    match nyl_yaml::read(text, Dialect::Foreign) {
        Ok(documents) if !(is_template && file.to_string_lossy().ends_with(TEMPLATE_ENDING)) => {
            let named = Vec::from_iter(documents.iter().flat_map(|it| named_files(&it.value)));
            // Before version 1, helmfile takes every file for a template.
            if named.iter().any(|name| name.contains("{{")) {
                return Some(with_guards(text).into());
            }
            let leads_out = named.iter().any(|name| OUTSIDE_PATTERN.is_match(name));
            leads_out.then(|| format!("{MARK}: true\n{text}").into())
        }
        _ => is_template.then(|| with_guards(text).into()),
    }
}

/// Returns the files that helmfile reads for a state and that can hold a command.
fn named_files(state: &Value) -> Vec<&str> {
    let items = |list| Value::as_array(list).into_iter().flatten();
    let nested = items(&state["helmfiles"]);
    let environments = state["environments"]
        .as_object()
        .into_iter()
        .flat_map(|all| all.values());
    let owners = environments.chain(nested.clone()).chain([state]);
    let values = owners
        .flat_map(|owner| items(&owner["values"]))
        .filter_map(Value::as_str);
    let paths = nested.map(|entry| entry.get("path").unwrap_or(entry));
    let states = paths
        .chain(items(&state["bases"]))
        .filter_map(Value::as_str);
    states
        .chain(values.filter(|name| name.contains(TEMPLATE_ENDING)))
        .collect()
}

/// helmfile renders each part between two lines of `---` by itself.
fn with_guards(text: &str) -> String {
    let guard = GUARD
        .replace('\n', "")
        .replace("OUTSIDE", &literal(OUTSIDE));
    let lines = Vec::from_iter(text.split_inclusive('\n'));
    let is_separator = |line: &str| line.trim_end_matches(['\r', '\n']) == "---";
    let mut guarded = String::new();
    for part in lines.chunk_by(|a, b| !is_separator(a) && !is_separator(b)) {
        let part = part.concat();
        if SECTION.is_match(&part) {
            let template = part.replace("\r\n", "\n");
            let body = template.strip_suffix('\n').unwrap_or(&template);
            guarded += &guard.replace("PART", &on_its_own_lines(body));
            guarded += &template[body.len()..];
        } else {
            guarded += &part;
        }
    }
    guarded
}

/// Returns an expression for a text that leaves its lines as they are, since helmfile looks at their keys before it renders.
fn on_its_own_lines(text: &str) -> String {
    let pieces = text.replace('`', "` \"`\" `");
    format!("(print `\n{pieces}\n` | trimPrefix \"\\n\" | trimSuffix \"\\n\")")
}

/// Returns the error for a complaint of helmfile's that says it was stopped. It shows no address, which may hold a token.
pub(super) fn stopped(complaint: &str) -> Option<Diagnostic> {
    let message = "a helmfile names a helmfile, a base or a template by a URL or an absolute path, where nyl cannot keep \
                   its commands from running";
    complaint.contains(MARK).then(|| {
        Diagnostic::error(codes::IMPORT_LOSS, message)
            .fix("copy that file into this repository, and name it by a relative path")
    })
}
