//! The secrets that `nyl-secrets.yaml` names. They stay in memory, and no error here quotes a file that holds them.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use nyl_compiler::diagnostic::Span;
use nyl_compiler::{Diagnostic, codes};
use nyl_yaml::{Dialect, Map, Problem, Value};
use serde::Deserialize;

use crate::git::Repository;

pub const FILE: &str = "nyl-secrets.yaml";
/// The exit statuses of `sops` that have a known cause.
const SOPS_NO_KEY: i32 = 128;
const SOPS_TAMPERED: [i32; 4] = [24, 25, 51, 52];

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", deny_unknown_fields)]
enum Provider {
    Null {},
    Sops { path: String },
    File { path: String },
}

/// The mapping that templates see as `secrets`. It is empty in a project without the file.
pub fn read(project_root: &Path) -> Result<Value, Diagnostic> {
    let (path, secrets) = match provider(project_root)? {
        Provider::Null {} => return Ok(Map::new().into()),
        Provider::Sops { path } => decrypt(project_root, &path).map(|secrets| (path, secrets))?,
        Provider::File { path } => {
            let text = text(&project_root.join(&path), &path)?.ok_or_else(|| absent(&path))?;
            require_ignored(project_root, &path)?;
            document(&text, &path).map(|secrets| (path, secrets))?
        }
    };
    match secrets {
        Value::Null => Ok(Map::new().into()),
        Value::Object(_) => Ok(secrets),
        _ => Err(problem(format!("{path} is not a mapping of names to secrets"))),
    }
}

/// The files that [`read`] opens, from the project's root.
pub(crate) fn files(project_root: &Path) -> Vec<String> {
    match provider(project_root) {
        Ok(Provider::Sops { path } | Provider::File { path }) => vec![FILE.into(), path],
        _ => vec![FILE.into()],
    }
}

fn problem(message: String) -> Diagnostic {
    Diagnostic::error(codes::SECRETS, message)
}

fn absent(path: &str) -> Diagnostic {
    problem(format!("{path}, which {FILE} names, does not exist")).fix("create it, or correct `path`")
}

fn provider(project_root: &Path) -> Result<Provider, Diagnostic> {
    let Some(text) = text(&project_root.join(FILE), FILE)? else { return Ok(Provider::Null {}) };
    let mut settings = document(&text, FILE)?;
    if let Some(kind) = settings.get_mut("type").filter(|kind| kind.is_null()) {
        *kind = "null".into();
    }
    // Not serde's words, which quote values: people do paste secrets into this file.
    Provider::deserialize(&settings).map_err(|_| {
        problem(format!("{FILE} must hold `type: sops` or `type: file`, a `path`, and nothing else"))
            .at(Span::whole_file(FILE))
    })
}

fn text(path: &Path, name: &str) -> Result<Option<String>, Diagnostic> {
    match std::fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        text => text.map(Some).map_err(|error| problem(format!("cannot read {name}: {error}"))),
    }
}

fn document(text: &str, name: &str) -> Result<Value, Diagnostic> {
    let documents = nyl_yaml::read(text, Dialect::Own).map_err(|error| {
        let line = Span::new(name, text, error.at).line;
        let what = match error.problem {
            Problem::RepeatedKey { .. } => "a repeated key",
            Problem::Limit(limit) => limit,
            Problem::Syntax(_) => "invalid YAML",
        };
        problem(format!("{name}, line {line}: {what}"))
            .fix("correct it, and quote values that hold signs; the line is not shown because it may hold a secret")
    })?;
    let mut values = documents.into_iter().map(|document| document.value).filter(|value| !value.is_null());
    match (values.next(), values.next()) {
        (first, None) => Ok(first.unwrap_or_default()),
        _ => Err(problem(format!("{name} has more than one document"))),
    }
}

fn decrypt(project_root: &Path, path: &str) -> Result<Value, Diagnostic> {
    // Absolute, so that no name can pass for a flag.
    let file = project_root.join(path);
    if !file.exists() {
        return Err(absent(path));
    }
    let mut sops = Command::new("sops");
    sops.args(["--decrypt", "--output-type", "json"]).arg(&file).current_dir(project_root).stdin(Stdio::null());
    let failed = |why: &str| problem(format!("cannot decrypt {path}: {why}"));
    let output = sops
        .output()
        .map_err(|error| failed(&format!("cannot run `sops`: {error}")).fix("install sops, and put it on PATH"))?;
    match output.status.code() {
        Some(0) => serde_json::from_slice(&output.stdout).map_err(|_| failed("`sops` printed no JSON")),
        Some(SOPS_NO_KEY) => Err(failed("none of its keys is available").fix(format!(
            "provide a key, as with SOPS_AGE_KEY_FILE; `sops --decrypt {path}` lists those that it tried"
        ))),
        Some(status) if SOPS_TAMPERED.contains(&status) => {
            Err(failed("it was changed without sops").fix("restore it from Git, and edit it with `sops edit`"))
        }
        // What sops prints may quote a file that is not encrypted after all.
        _ => Err(failed(&format!("`sops` failed ({}); is the file encrypted?", output.status))
            .fix(format!("run `sops --decrypt {path}` to see why"))),
    }
}

/// Plain secrets must not be one `git add` away from a commit.
fn require_ignored(project_root: &Path, path: &str) -> Result<(), Diagnostic> {
    let Some(checkout) = Repository::discover(project_root)? else { return Ok(()) };
    let state = || -> Result<Option<&str>, Box<dyn std::error::Error>> {
        let (file, Some(root)) = (project_root.join(path).canonicalize()?, checkout.work_dir()) else {
            return Ok(None);
        };
        let Ok(inside) = file.strip_prefix(root.canonicalize()?) else { return Ok(None) };
        let repository = checkout.gix();
        let index = repository.index_or_empty()?;
        if index.entry_by_path(inside.as_os_str().as_encoded_bytes().into()).is_some() {
            return Ok(Some("tracked"));
        }
        let mut rules = repository.excludes(&index, None, Default::default())?;
        Ok((!rules.at_path(inside, None)?.is_excluded()).then_some("not ignored"))
    };
    match state()
        .map_err(|error| Diagnostic::error(codes::GIT, format!("cannot tell if {path} is ignored: {error}")))?
    {
        Some(state) => {
            Err(Diagnostic::error(codes::SECRETS_VISIBLE, format!("{path} holds plain secrets, and is {state} by Git")))
        }
        None => Ok(()),
    }
}
