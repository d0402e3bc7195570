//! Runs the `helmfile` program, and reads the states that it prints.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use base64::Engine;
use nyl_compiler::project::document::text_at;
use nyl_diagnostic::{Diagnostic, codes};
use nyl_host::process::{Capture, CaptureError};
use nyl_yaml::{Dialect, Value};
use serde_json::json;

use super::escapes;
use super::outside::{self, Markers};
use super::stage::{self, Stage};
use crate::import::template::{literal, without_empty};

const TIME_LIMIT: Duration = Duration::from_secs(600);
/// How many of the last lines of helmfile's complaint are shown.
const SHOWN_LINES: usize = 8;
const WHAT_IS_SHOWN: &str =
    "it is shown no file that Git ignores or that is outside this repository";

/// How helmfile is run.
#[derive(Clone, Copy)]
pub(super) struct Helmfile<'h> {
    pub(super) stage: &'h Stage,
    pub(super) environment: &'h str,
    /// What it is given in place of the process's variables and the environment's secrets.
    pub(super) markers: Option<&'h Markers>,
}

/// A template's file, with the release that it is rendered for.
pub(super) type TemplateUse<'u> = (PathBuf, &'u Value);

/// One helmfile with its bases, templates and lock resolved.
pub(super) struct State {
    pub(super) file: PathBuf,
    pub(super) fields: Value,
}

impl State {
    pub(super) fn folder(&self) -> &Path {
        self.file.parent().unwrap_or(&self.file)
    }

    pub(super) fn releases(&self) -> impl Iterator<Item = &Value> {
        self.fields["releases"].as_array().into_iter().flatten()
    }

    /// Returns what its templates see as `.Values`.
    pub(super) fn values(&self) -> &Value {
        &self.fields["renderedvalues"]
    }

    pub(super) fn installs(&self, release: &Value) -> bool {
        let is_enabled = match text_at(release, &["condition"]) {
            "" | "true" => true,
            path => {
                *path
                    .split('.')
                    .fold(self.values(), |value, key| &value[key])
                    == true
            }
        };
        is_enabled && release["installed"] != false
    }

    pub(super) fn context_of<'s>(&'s self, release: &'s Value, environment: &str) -> &'s str {
        let contexts = [
            text_at(release, &["kubeContext"]),
            text_at(&self.fields, &["environments", environment, "kubeContext"]),
            text_at(&self.fields, &["helmDefaults", "kubeContext"]),
        ];
        contexts
            .into_iter()
            .find(|it| !it.is_empty())
            .unwrap_or_default()
    }
}

impl Helmfile<'_> {
    /// Returns the state of a helmfile, or of each in a folder, with those that they include.
    pub(super) fn build(self, path: &Path) -> Result<Vec<State>, Diagnostic> {
        // Given the folder itself, helmfile works on its files in parallel, and misreports where they are.
        let mut states = Vec::new();
        for file in files_at(path) {
            let file = self.stage.path_of(&file);
            let printed = self.print(&file)?;
            if let Some(state) = read_states(&printed)?
                .iter()
                .find(|it| stage::has_run(&it.fields))
            {
                let name = self.stage.restore(&state.file.to_string_lossy());
                let message = format!(
                    "helmfile has run a `prepare` or `cleanup` hook of {name}, which nyl could not hide from it"
                );
                return Err(failed(message).fix("take the hook out while you import"));
            }
            states.extend(read_states(&self.stage.restore(&printed))?);
        }
        match states.iter().find(|state| !state.file.is_file()) {
            Some(state) => Err(failed(format!(
                "helmfile names {}, which is no file",
                state.file.display()
            ))),
            None => Ok(states),
        }
    }

    /// Returns what `helmfile build` prints. Given one chart for all releases, it prints their own all the same, and
    /// fetches none. That fails for a few helmfiles, such as one that has a `chart` for all releases itself.
    fn print(self, file: &Path) -> Result<String, Diagnostic> {
        let folder = file.parent().unwrap_or(file);
        let mut command = self.command(folder, file);
        command.arg("--chart").arg(self.stage.empty_chart());
        self.run(command, "")
            .or_else(|_| self.run(self.command(folder, file), ""))
    }

    /// Returns the text that each template in `folder` yields for its release. helmfile is handed a state with only
    /// those releases, switched off, so that nothing is decrypted or fetched for them.
    pub(super) fn render(
        self,
        folder: &Path,
        state: &State,
        uses: &[TemplateUse<'_>],
    ) -> Result<Vec<String>, Diagnostic> {
        let mut releases = Vec::new();
        for of_one in uses.chunk_by(|a, b| std::ptr::eq(a.1, b.1)) {
            let release = of_one[0].1;
            let calls = Value::from_iter(of_one.iter().map(|(template, _)| call(template)));
            let mut own = json!({"installed": false, "valuesTemplate": calls});
            for key in [
                "name",
                "namespace",
                "chart",
                "version",
                "labels",
                "kubeContext",
            ] {
                own[key] = release[key].clone();
            }
            releases.push(without_empty(own));
        }
        let context = &state.fields["environments"][self.environment]["kubeContext"];
        let environment =
            without_empty(json!({"values": [state.values()], "kubeContext": context}));
        let documents = [
            json!({"environments": {self.environment: environment}}),
            without_empty(json!({"namespace": state.fields["namespace"], "releases": releases})),
        ];
        let input = documents.map(|it| nyl_yaml::to_string(&it)).join("---\n");
        let command = self.command(&self.stage.path_of(folder), Path::new("-"));
        let states = read_states(&self.run(command, &input)?)?;
        let printed = states.iter().flat_map(State::releases);
        let values = printed.filter_map(|it| it["values"].as_array()).flatten();
        let texts = values.filter_map(|it| decode(&it["text"]));
        let texts = Vec::from_iter(texts.map(|text| self.stage.restore(&text)));
        if texts.len() != uses.len() {
            return Err(failed("helmfile printed no text for a template"));
        }
        Ok(texts)
    }

    fn command(self, folder: &Path, file: &Path) -> Command {
        let mut command = Command::new("helmfile");
        command.current_dir(folder);
        command.arg("--file").arg(file);
        command.arg(format!("--environment={}", self.environment));
        command.args([
            "--allow-no-matching-release",
            "--no-color",
            "--quiet",
            "build",
        ]);
        if let Some(markers) = self.markers {
            markers.apply(&mut command);
        }
        command.env("HELMFILE_UPGRADE_NOTICE_DISABLED", "true");
        command
    }

    fn run(self, command: Command, input: &str) -> Result<String, Diagnostic> {
        let capture = Capture {
            input: input.as_bytes(),
            ..Capture::within(TIME_LIMIT)
        };
        let captured = capture.run(command).map_err(|error| match error {
            CaptureError::Start(error) if error.kind() == ErrorKind::NotFound => Diagnostic::error(
                codes::IMPORT_HELMFILE_MISSING,
                "`helmfile` is not on the PATH",
            ),
            other => failed(format!("cannot run helmfile: {other}")),
        })?;
        if !captured.status.success() {
            if let Some(problem) = escapes::stopped(&captured.stderr) {
                return Err(problem);
            }
            let lines: Vec<_> = captured
                .stderr
                .lines()
                .filter(|it| !it.trim().is_empty())
                .collect();
            let last = &lines[lines.len().saturating_sub(SHOWN_LINES)..];
            let problem = if stage::has_met_command(&captured.stderr) {
                outside::command()
            } else {
                failed("helmfile fails").note(WHAT_IS_SHOWN)
            };
            return Err(last.iter().fold(problem, |problem, line| {
                problem.note(self.stage.restore(line))
            }));
        }
        Ok(String::from_utf8_lossy(&captured.stdout).into_owned())
    }
}

/// Returns inline values that hold the text of a template, in base64 so that it is not rendered twice.
fn call(template: &Path) -> Value {
    let name = template.file_name().unwrap_or_default().to_string_lossy();
    json!({"text": format!("{{{{ tpl (readFile {}) . | b64enc }}}}", literal(&name))})
}

fn decode(printed: &Value) -> Option<String> {
    let bytes = base64::engine::general_purpose::STANDARD.decode(printed.as_str()?);
    String::from_utf8(bytes.ok()?).ok()
}

/// Returns a helmfile, or those in a folder in their order.
pub(super) fn files_at(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(path) else {
        return vec![path.into()];
    };
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| {
        let name = file.to_string_lossy();
        let name = name.trim_end_matches(".gotmpl");
        name.ends_with(".yaml") || name.ends_with(".yml")
    });
    files.sort();
    files
}

fn failed(message: impl Into<String>) -> Diagnostic {
    Diagnostic::error(codes::IMPORT_HELMFILE, message)
}

/// helmfile names the file of each state in a comment.
fn read_states(output: &str) -> Result<Vec<State>, Diagnostic> {
    let documents = nyl_yaml::read(output, Dialect::Foreign);
    let documents =
        documents.map_err(|error| failed(format!("helmfile printed no YAML: {error}")))?;
    let files = output
        .lines()
        .filter_map(|line| line.strip_prefix("#  Source: "));
    let states = documents
        .into_iter()
        .filter(|it| it.value.get("filepath").is_some());
    let states = files.zip(states).map(|(file, document)| State {
        file: file.into(),
        fields: document.value,
    });
    // The order of nested helmfiles may differ between two runs.
    let mut states: Vec<_> = states.collect();
    states.sort_by(|a, b| a.file.cmp(&b.file));
    Ok(states)
}
