//! Renders and checks one manifest file. `nyl render`, `nyl diff` and `nyl apply` all start here.

use nyl_compiler::Compiler;
use nyl_compiler::check::schemas::{CheckRequest, Report};
use nyl_compiler::db::{Capabilities, Expansion};
use nyl_compiler::release::{Identity, Object, kind_matches};
use nyl_compiler::{Options, RenderedFile};
use nyl_diagnostic::{Diagnostics, Outcome};

use crate::Renderer;
use crate::mask::Masker;
use crate::quotes;

/// No expansion goes deeper than this. It is Nyl 0.5.9's default for `--max-depth`, which scripts spell out.
const FULL_DEPTH: usize = 10;

/// The part of a file that a command is about. Each kind is written as `Kind` or as `apiVersion/Kind`.
pub struct FileSelection {
    pub expansion: Expansion,
    /// Only objects of these kinds are kept. An empty list keeps every kind.
    pub only_kinds: Vec<String>,
    pub excluded_kinds: Vec<String>,
}

impl FileSelection {
    /// Returns the options that the file's renderer must be opened with. Templates may read secrets, because the result
    /// is not committed anywhere.
    pub fn options(&self, capabilities: Capabilities) -> Options {
        Options {
            secret_inputs: true,
            capabilities,
            expansion: self.expansion.clone(),
            ..Options::default()
        }
    }

    /// Returns whether some of the file's objects may be left out, in which case an apply must prune nothing.
    pub fn is_partial(&self) -> bool {
        !self.only_kinds.is_empty()
            || !self.excluded_kinds.is_empty()
            || self.expansion.only_source_kind.is_some()
            || self
                .expansion
                .max_depth
                .is_some_and(|depth| depth < FULL_DEPTH)
    }

    fn keeps(&self, object: &Identity) -> bool {
        let is_wanted = self.only_kinds.is_empty() || is_among(object, &self.only_kinds);
        is_wanted && !is_among(object, &self.excluded_kinds)
    }
}

fn is_among(object: &Identity, kinds: &[String]) -> bool {
    kinds
        .iter()
        .any(|kind| kind_matches(kind.trim(), &object.api_version, &object.kind))
}

/// One file to render, and how to check it.
#[derive(Clone, Copy)]
pub struct FileRequest<'a> {
    /// The file's path from the project's root.
    pub path: &'a str,
    /// The target whose values and Cluster the file is rendered with.
    pub target: Option<&'a str>,
    pub selection: &'a FileSelection,
    pub checks: CheckRequest,
}

/// What was made of a file's selected objects, and what the check stage found in them.
pub struct CheckedFile<T> {
    pub output: T,
    /// This is `None` if no check is switched on.
    pub report: Option<Report>,
    pub warnings: Diagnostics,
}

/// Some objects of a file as YAML. It borrows their bytes, which may be many megabytes.
pub struct YamlStream {
    file: RenderedFile,
    positions: Vec<usize>,
}

impl YamlStream {
    /// Returns the documents, with a `---` line between each two.
    pub fn pieces(&self) -> Outcome<Vec<&[u8]>> {
        let mut pieces = Vec::new();
        for at in &self.positions {
            if !pieces.is_empty() {
                pieces.push(&b"---\n"[..]);
            }
            pieces.push(self.file.bytes(&self.file.bundle.objects[*at])?);
        }
        Ok(pieces)
    }
}

impl Renderer {
    /// Renders and checks a file, and returns its selected objects as one YAML stream.
    pub fn file_as_yaml(&mut self, request: FileRequest<'_>) -> Outcome<CheckedFile<YamlStream>> {
        self.render_file(request, |_, file, objects| {
            let positions = objects
                .iter()
                .filter_map(|object| file.bundle.objects.element_offset(object));
            let stream = YamlStream {
                file: file.clone(),
                positions: positions.collect(),
            };
            // Any damage to the cache must show now, while the file can still be rendered again.
            stream.pieces()?;
            Ok((stream, Vec::new()))
        })
    }

    /// Renders a file, runs the check stage over its selected objects, and hands them to `convert`, which returns the
    /// output and any further warnings. It is called a second time if reading the objects shows damage to the cache.
    pub(crate) fn render_file<T>(
        &mut self,
        request: FileRequest<'_>,
        convert: impl Fn(&Compiler, &RenderedFile, &[&Object]) -> Outcome<(T, Diagnostics)>,
    ) -> Outcome<CheckedFile<T>> {
        self.attempt(|renderer| {
            let compiler = &renderer.compiler;
            let (file, mut warnings) = compiler.file(request.path, request.target)?;
            let selected: Vec<_> = file
                .objects()
                .filter(|object| request.selection.keeps(&object.identity))
                .collect();
            let report = compiler.check_file(
                &file,
                &selected,
                request.target,
                request.checks,
                &|quote| {
                    Ok(quotes::masked(
                        &Masker::of_file(compiler, &file, &selected)?,
                        &quote,
                    ))
                },
            )?;
            let (output, notes) = convert(compiler, &file, &selected)?;
            warnings.extend(notes);
            Ok(CheckedFile {
                output,
                report,
                warnings,
            })
        })
    }
}
