//! Keeps what a helmfile reads from outside Git out of the new files, since it may be secret.
//!
//! helmfile runs a second time, with a marker in place of each variable and of each secret of the environment. Where a
//! marker shows up in a release's values, the Release gets an expression.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use nyl_diagnostic::{Diagnostic, Diagnostics, Span, codes};
use nyl_host::files::{io_problem, private_folder};
use nyl_yaml::{Map, Step, Value};
use regex::bytes::Regex;

use super::locate::StateFile;
use super::program::State;
use super::stage::Stage;
use crate::import::chart::parse_values;
use crate::import::template::{expression, lookup};
use crate::import::{Importer, not_carried, setting};

/// The starts of the names of the variables that helmfile needs to run, fetch and decrypt.
const NEEDED: &str = "PATH HOME TMPDIR USER LD_ HELM XDG_ SSH_ GIT_ SSL_ HTTP_PROXY HTTPS_PROXY NO_PROXY SOPS_ AWS_ AZURE_ \
    DOCKER_ GOOGLE_ VAULT_ GNUPG GPG_";
/// The variables that hold no secret, and without which helmfile finds neither its programs nor their settings.
const PLACES: [&str; 3] = ["PATH", "HOME", "TMPDIR"];
pub(super) const RESOLVE_BY_HAND: &str = "save what `helmfile build` prints beside the helmfile, take any secret out of it, and import that file";

/// Matches an action up to a function that runs a command or asks a store. Its name in a quoted text is no call.
pub(super) static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?-u)\{\{(-|([^}"]|"([^"\\\n]|\\.)*")*[\s(|=])?(exec|envExec|fetchSecretValue|expandSecretRefs)\b"#;
    Regex::new(pattern).expect("the pattern is valid")
});
static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)\b(?:env|requiredEnv) +"(\w+)""#).expect("the pattern is valid")
});
static FILE_READ: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?-u)\b(?:readFile|readDir|readDirEntries|isFile|isDir) +"([^"]+)""#;
    Regex::new(pattern).expect("the pattern is valid")
});
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)ref\+[a-z0-9]+://").expect("the pattern is valid"));

/// Something from outside, with the text that stands for it in the second run.
struct Marker {
    text: String,
    real: String,
    /// The expression that reads it in a Release.
    code: String,
}

/// The markers of one environment.
pub(super) struct Markers {
    all: Vec<Marker>,
    variables: Vec<(String, String)>,
    /// The path of each secret in the environment's values, with its marker.
    secrets: Vec<(Vec<Step>, String)>,
    /// The folder and the file from which helmfile reads the secrets' markers.
    values_file: Option<(tempfile::TempDir, PathBuf)>,
}

/// Returns the files that a state's own templates and values are in.
fn paths_of(state: &State, environment: &str) -> Vec<PathBuf> {
    let fields = &state.fields;
    let lists = [
        &fields["bases"],
        &fields["values"],
        &fields["environments"][environment]["values"],
    ];
    let names = lists
        .into_iter()
        .filter_map(Value::as_array)
        .flatten()
        .filter_map(Value::as_str);
    let paths = names.map(|name| state.folder().join(name));
    let partials = std::fs::read_dir(state.folder())
        .into_iter()
        .flatten()
        .flatten();
    let partials = partials
        .map(|it| it.path())
        .filter(|it| it.extension().is_some_and(|it| it == "tpl"));
    std::iter::once(state.file.clone())
        .chain(paths)
        .chain(partials)
        .collect()
}

fn files_of(importer: &Importer, state: &State, environment: &str) -> Vec<StateFile> {
    let paths = paths_of(state, environment).into_iter();
    paths.map(|path| StateFile::read(importer, &path)).collect()
}

/// Refuses a state that names a file which the mirror lacks. helmfile passes over some of those in silence.
pub(super) fn refuse_hidden_in_state(
    importer: &Importer,
    stage: &Stage,
    state: &State,
    environment: &str,
) -> Result<(), Diagnostic> {
    let file = StateFile::read(importer, &state.file);
    let mut named = paths_of(state, environment);
    named.retain(|it| it.extension() != Some("tpl".as_ref()));
    for path in &named {
        if path != &state.file && !path.to_string_lossy().ends_with(".gotmpl") {
            continue;
        }
        templates_behind(importer, stage, path)?;
    }
    let secrets = state.fields["environments"][environment]["secrets"].as_array();
    let secrets = secrets.into_iter().flatten().filter_map(Value::as_str);
    named.extend(secrets.map(|name| state.folder().join(name)));
    for section in file.sections("helmfiles") {
        let lines = file.text[section].lines();
        let lines = lines.filter_map(|line| line.split('#').next());
        let words = lines.flat_map(|line| line.split([' ', '"', '\'', '[', ']', '{', '}', ',']));
        named.extend(words.map(|word| state.folder().join(word)));
    }
    match named.iter().find(|it| it.is_file() && stage.hides(it)) {
        Some(path) => {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let at = file.find(|line| line.contains(&*name));
            Err(hidden(importer, path, at.unwrap_or_else(|| file.span(""))))
        }
        None => Ok(()),
    }
}

/// Returns a template and those that it hands to `tpl` by name. It fails if one reads what the mirror lacks.
pub(super) fn templates_behind(
    importer: &Importer,
    stage: &Stage,
    template: &Path,
) -> Result<Vec<StateFile>, Diagnostic> {
    let mut files = Vec::new();
    let mut seen = BTreeSet::new();
    let mut pending = vec![template.to_owned()];
    while let Some(path) = pending.pop() {
        let file = StateFile::read(importer, &path);
        for found in FILE_READ.captures_iter(file.text.as_bytes()) {
            let call = String::from_utf8_lossy(&found[0]);
            let Some(at) = file.find(|line| line.contains(&*call)) else {
                continue;
            };
            // A path starts at the first template's folder, wherever it is written.
            let read = template.with_file_name(&*String::from_utf8_lossy(&found[1]));
            if stage.hides(&read) {
                return Err(hidden(importer, &read, at));
            }
            let is_rendered = file.find(|line| line.contains(&*call) && line.contains("tpl "));
            if is_rendered.is_some() && seen.insert(read.clone()) {
                pending.push(read);
            }
        }
        files.push(file);
    }
    Ok(files)
}

/// Returns the error for a file that not every clone has.
pub(super) fn hidden(importer: &Importer, path: &Path, at: Span) -> Diagnostic {
    let message = format!(
        "{} is ignored by Git or is outside this repository, so it may be secret",
        importer.checkout.shown(path)
    );
    not_carried(message, at).fix(
        "commit it, or move its values into a sops file that the helmfile lists under `secrets`",
    )
}

/// Refuses a state whose values come from a command or a secret store, since it cannot be told where they end up.
pub(super) fn refuse_commands(
    importer: &Importer,
    state: &State,
    environment: &str,
) -> Result<(), Diagnostic> {
    let files = files_of(importer, state, environment);
    for (position, file) in files.iter().enumerate() {
        refuse_command_in(file)?;
        // A reference among a release's own values is printed as it is, and refuses only that release.
        let parts = ["environments", "values"].map(|key| file.at_section(key));
        for part in if position == 0 {
            &parts[..]
        } else {
            std::slice::from_ref(file)
        } {
            refuse_reference_in(part)?;
        }
    }
    Ok(())
}

pub(super) fn refuse_command_in(file: &StateFile) -> Result<(), Diagnostic> {
    match file.find(|line| COMMAND.is_match(line.as_bytes())) {
        Some(at) => Err(command().at(at)),
        None => Ok(()),
    }
}

pub(super) fn command() -> Diagnostic {
    let message = "a template runs a command or asks a secret store";
    Diagnostic::error(codes::IMPORT_LOSS, message).fix(RESOLVE_BY_HAND)
}

pub(super) fn refuse_reference_in(file: &StateFile) -> Result<(), Diagnostic> {
    file.find(has_reference)
        .map_or(Ok(()), |at| Err(reference(at)))
}

pub(super) fn has_reference(text: &str) -> bool {
    REFERENCE.is_match(text.as_bytes())
}

pub(super) fn reference(at: Span) -> Diagnostic {
    not_carried("nyl does not resolve a `ref+` reference", at).fix(
        "put the value into a sops file, or let the cluster fetch it, as with External Secrets",
    )
}

pub(super) fn entangled(at: Span) -> Diagnostic {
    let message = "it depends on a variable or a secret in a way that nyl cannot follow";
    not_carried(message, at).fix(RESOLVE_BY_HAND)
}

/// Returns the name of each variable that a template asks for, with the text of that call.
pub(super) fn variables_in(text: &[u8]) -> impl Iterator<Item = (String, String)> {
    let text_of = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let calls = VARIABLE.captures_iter(text);
    calls.map(move |found| (text_of(&found[1]), text_of(&found[0])))
}

/// Returns an error for each variable that a file reads and that is not set, so that its default is all that is left.
pub(super) fn unset_variables(file: &StateFile) -> Diagnostics {
    let mut problems = Vec::new();
    for (name, call) in variables_in(file.text.as_bytes()) {
        let at = file.find(|line| line.contains(&*call) && line.contains("{{"));
        if let Some(at) = at.filter(|_| std::env::var_os(&*name).is_none_or(|it| it.is_empty())) {
            let message = format!("`{name}` is not set, and the new files do not read it");
            problems.push(
                not_carried(message, at).fix("import with the variable set, or edit the value"),
            );
        }
    }
    problems
}

impl Markers {
    pub(super) fn new(
        importer: &Importer,
        stage: &Stage,
        states: &[State],
        environment: &str,
    ) -> Result<Self, Diagnostic> {
        let mut markers = Self {
            all: Vec::new(),
            variables: Vec::new(),
            secrets: Vec::new(),
            values_file: None,
        };
        let mut files: Vec<_> = states
            .iter()
            .flat_map(|it| files_of(importer, it, environment))
            .collect();
        for state in states {
            let values = state
                .releases()
                .filter_map(|it| it["values"].as_array())
                .flatten();
            let templates = values
                .filter_map(Value::as_str)
                .filter(|it| it.ends_with(".gotmpl"));
            files.extend(templates.map(|it| StateFile::read(importer, &state.folder().join(it))));
        }
        for (name, real) in std::env::vars_os() {
            let name = name.to_string_lossy();
            let real = real.to_string_lossy();
            let is_needed = NEEDED
                .split_whitespace()
                .any(|it| name.to_uppercase().starts_with(it));
            let quoted = format!("\"{name}\"");
            let is_named = name != "PATH" && files.iter().any(|file| file.text.contains(&quoted));
            // Any file may be a template that another one renders.
            let may_be_read = stage.variables.contains(&*name) && !PLACES.contains(&&*name);
            if !real.is_empty() && (is_named || may_be_read || !is_needed) {
                let own = format!("NYL_{}", name.trim_start_matches("NYL_"));
                let marker = markers.add(&real, lookup("env", &[own]));
                markers.variables.push((name.into(), marker));
            }
        }
        let mut overrides = Value::Null;
        for state in states {
            let secrets = state.fields["environments"][environment]["secrets"].as_array();
            for name in secrets.into_iter().flatten().filter_map(Value::as_str) {
                let file = StateFile::read(importer, &state.folder().join(name));
                let at = StateFile::read(importer, &state.file)
                    .at_section("environments")
                    .span("secrets");
                if file.text.is_empty() {
                    return Err(not_carried(
                        format!("the secrets in {name} cannot be looked at"),
                        at,
                    ));
                }
                let mut keys = parse_values(&file.name, file.text.as_bytes(), &at)?;
                keys.as_object_mut().map(|keys| keys.remove("sops"));
                markers.add_secrets(&keys, &mut Vec::new(), state.values(), &mut overrides);
            }
        }
        if !overrides.is_null() {
            let folder = private_folder("nyl-import")?;
            let file = folder.path().join("markers.yaml");
            std::fs::write(&file, nyl_yaml::to_string(&overrides))
                .map_err(io_problem("write", file.display()))?;
            markers.values_file = Some((folder, file));
        }
        Ok(markers)
    }

    fn add(&mut self, real: &str, code: String) -> String {
        let text = format!("nylmarker{}x", self.all.len());
        let marker = Marker {
            text: text.clone(),
            real: real.into(),
            code,
        };
        self.all.push(marker);
        text
    }

    /// `keys` is a sops file, whose keys are readable, and `values` has what its values are decrypted to.
    fn add_secrets(
        &mut self,
        keys: &Value,
        path: &mut Vec<String>,
        values: &Value,
        overrides: &mut Value,
    ) {
        if let Value::Object(fields) = keys {
            for (key, child) in fields {
                path.push(key.clone());
                self.add_secrets(child, path, values, overrides);
                path.pop();
            }
            return;
        }
        let steps: Vec<_> = path.iter().cloned().map(Step::Key).collect();
        let marker = self.add(
            &as_text(setting::get(values, &steps)),
            lookup("secrets", path),
        );
        setting::put(overrides, &steps, marker.clone().into());
        self.secrets.push((steps, marker));
    }

    pub(super) fn apply(&self, command: &mut Command) {
        command.envs(self.variables.iter().cloned());
        if let Some((_, file)) = &self.values_file {
            command.arg("--state-values-file").arg(file);
        }
    }

    /// Returns whether the second run has the states of the first, with no secret left in their values.
    pub(super) fn have_replaced(&self, real: &[State], marked: &[State]) -> bool {
        let is_replaced = |state: &State| {
            self.secrets.iter().all(|(path, marker)| {
                let value = setting::get(state.values(), path);
                value.is_null() || value == marker
            })
        };
        real.iter()
            .map(|it| &it.file)
            .eq(marked.iter().map(|it| &it.file))
            && marked.iter().all(is_replaced)
    }

    /// Returns the real value with an expression for each part that came from outside, and adds those to `read`. It is
    /// `None` if the two runs differ in any other way.
    pub(super) fn trace(
        &self,
        real: &Value,
        marked: &Value,
        read: &mut Vec<String>,
    ) -> Option<Value> {
        match (real, marked) {
            _ if real == marked => Some(real.clone()),
            (Value::Object(real), Value::Object(marked)) if real.keys().eq(marked.keys()) => {
                let pairs = real.iter().zip(marked.values());
                let traced = pairs.map(|((key, real), marked)| {
                    Some((key.clone(), self.trace(real, marked, read)?))
                });
                traced.collect::<Option<Map>>().map(Value::Object)
            }
            (Value::Array(real), Value::Array(marked)) if real.len() == marked.len() => real
                .iter()
                .zip(marked)
                .map(|(real, marked)| self.trace(real, marked, read))
                .collect(),
            (_, Value::String(marked)) => {
                let mut unmarked = marked.clone();
                let mut traced = marked.clone();
                for marker in self.all.iter().filter(|it| marked.contains(&it.text)) {
                    let is_whole_text = *marked == marker.text && real.is_string();
                    let filter = if is_whole_text {
                        " | string | tojson"
                    } else {
                        ""
                    };
                    unmarked = unmarked.replace(&marker.text, &marker.real);
                    traced = traced.replace(
                        &marker.text,
                        &expression(&format!("{}{filter}", marker.code)),
                    );
                    read.push(marker.code.clone());
                }
                (unmarked == as_text(real)).then(|| traced.into())
            }
            _ => None,
        }
    }
}

fn as_text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), String::from)
}
