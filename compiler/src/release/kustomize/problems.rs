//! The errors and warnings of a build, as diagnostics that point into its files.

use nyl_diagnostic::{Code, Diagnostic, Diagnostics, Span, codes};
use nyl_kustomize::{Error, ErrorKind, Position, Site, Warning, WarningKind};
use nyl_yaml::Step;

use super::files::place_of;
use crate::db::Tracer;
use crate::project::document::locate;
use crate::project::files::clean_text;

/// How many problems get a line of their own. Finding one means reading its file again.
pub(in crate::release) const MAX_LOCATED: usize = 100;

/// Returns the code for an error. `invalid` is that for one which Kustomize reports too.
pub(in crate::release) fn error_code(kind: ErrorKind, invalid: Code) -> Code {
    match kind {
        ErrorKind::Invalid | ErrorKind::Host | ErrorKind::NamespaceWanted => invalid,
        ErrorKind::Restricted => codes::KUSTOMIZE_PATH,
        ErrorKind::Plugin => codes::KUSTOMIZE_PLUGIN,
        ErrorKind::Unsupported => codes::KUSTOMIZE_UNSUPPORTED,
        ErrorKind::Limit => codes::LIMIT,
    }
}

pub(in crate::release) fn warning_code(kind: WarningKind) -> Code {
    match kind {
        WarningKind::Unmatched => codes::PATCH_UNMATCHED,
        WarningKind::Ignored => codes::PATCH_IGNORED,
        WarningKind::Lost => codes::PATCH_LOSS,
        WarningKind::InvalidKey => codes::KUSTOMIZE_KEY,
    }
}

/// Returns the diagnostics of a failed build. `causes` are the host's, if it was the host that failed.
pub(super) fn of_error(
    tracer: &mut Tracer<'_>,
    error: Error,
    mut causes: Diagnostics,
) -> Diagnostics {
    if error.kind != ErrorKind::Host {
        causes = vec![Diagnostic::error(
            error_code(error.kind, codes::KUSTOMIZE),
            error.message,
        )];
    }
    let Some(site) = error.site else {
        return causes;
    };
    let span = span_of(tracer, &site);
    causes
        .into_iter()
        .map(|cause| cause.at(span.clone()))
        .collect()
}

/// Returns the diagnostics for an object of a finished build that has no value.
pub(in crate::release) fn diagnose(tracer: &mut Tracer<'_>, error: Error) -> Diagnostics {
    of_error(tracer, error, Vec::new())
}

pub(super) fn of_warnings(tracer: &mut Tracer<'_>, warnings: &[Warning]) -> Diagnostics {
    let mut diagnostics = Vec::new();
    for (number, warning) in warnings.iter().enumerate() {
        let diagnostic = Diagnostic::warning(warning_code(warning.kind), &warning.message);
        diagnostics.push(match &warning.site {
            Some(site) if number < MAX_LOCATED => diagnostic.at(span_of(tracer, site)),
            Some(site) => diagnostic.at(Span::whole_file(site.file.to_string())),
            None => diagnostic,
        });
    }
    diagnostics
}

fn span_of(tracer: &mut Tracer<'_>, site: &Site) -> Span {
    let name = site.file.to_string();
    let bytes = place_of(&site.file)
        .and_then(|file| tracer.file(&file))
        .ok()
        .flatten();
    let Some(text) = bytes.and_then(|bytes| str::from_utf8(bytes).ok()) else {
        return Span::whole_file(name);
    };
    let mut span = match &site.position {
        Position::Start => return Span::whole_file(name),
        Position::Bytes(range) => Span::new(name, text, range.clone()),
        field => span_of_field(name, text, &field.steps()),
    };
    if may_show_secret(text, span.line) {
        span.excerpt = "***".into();
        span.marked = 0..span.excerpt.len();
    }
    span
}

fn span_of_field(name: String, text: &str, path: &[Step]) -> Span {
    let text = clean_text(text);
    match nyl_yaml::split(&text).find(|piece| piece.has_content()) {
        Some(piece) => Span::new(name, &text, locate(piece, path)),
        None => Span::whole_file(name),
    }
}

/// Returns whether a line may hold a literal of a Secret's generator. The text need not be YAML, so this goes by the
/// last line that begins with a key.
fn may_show_secret(text: &str, line: usize) -> bool {
    const GENERATOR: &str = "secretgenerator";
    let text = text.to_ascii_lowercase();
    let lines = Vec::from_iter(text.trim_start_matches('\u{feff}').lines().take(line));
    let is_name = |line: &&str| line.trim_start_matches([' ', '-']).starts_with("name:");
    if !text.contains(GENERATOR) || lines.last().is_none_or(is_name) {
        return false;
    }
    let field = lines
        .iter()
        .rfind(|line| line.starts_with(char::is_alphabetic));
    field.is_none_or(|field| field.contains(GENERATOR) || field.starts_with("literals"))
}
