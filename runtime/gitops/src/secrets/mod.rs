//! The secrets that `nyl-secrets.yaml` names. They stay in memory, and no error here quotes a file that holds them.

use std::io;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use nyl_compiler::db::place::Place;
use nyl_diagnostic::{Diagnostic, Span, codes};
use nyl_host::files::{io_problem, private_folder};
use nyl_host::git::Repository;
use nyl_host::process::{Capture, CaptureError};
use nyl_yaml::{Dialect, Map, Problem, Value};
use serde::Deserialize;

use crate::Project;

pub const FILE: &str = "nyl-secrets.yaml";
/// The exit statuses of `sops` that have a known cause.
const SOPS_NO_KEY: i32 = 128;
const SOPS_TAMPERED: [i32; 4] = [24, 25, 51, 52];

/// Where `nyl-secrets.yaml` says that the secrets are.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase", deny_unknown_fields)]
enum Provider {
    Null {},
    Sops { path: String },
    File { path: String },
}

/// Returns the mapping that templates see as `secrets`. It is empty in a project without the file.
pub fn read(project: &Project) -> Result<Value, Diagnostic> {
    let (path, secrets) = match provider(bytes(project, FILE)?)? {
        Provider::Null {} => return Ok(Map::new().into()),
        Provider::Sops { path } => {
            let encrypted = bytes(project, &path)?.ok_or_else(|| absent(&path))?;
            decrypt(project, &path, &encrypted).map(|secrets| (path, secrets))?
        }
        Provider::File { path } => {
            let bytes = on_disk(&project.root, &path)?.ok_or_else(|| absent(&path))?;
            if let Some(state) = visibility(project, &path)? {
                let message = format!("{path} holds plain secrets, and is {state} by Git");
                return Err(Diagnostic::error(codes::SECRETS_VISIBLE, message));
            }
            document(&bytes, &path).map(|secrets| (path, secrets))?
        }
    };
    match secrets {
        Value::Null => Ok(Map::new().into()),
        Value::Object(_) => Ok(secrets),
        _ => Err(problem(format!(
            "{path} is not a mapping of names to secrets"
        ))),
    }
}

/// Returns the secrets of the project as it was `earlier`, if they may differ from today's and can be read.
pub(crate) fn former(earlier: &Project, now: &Project) -> Option<Value> {
    let Provider::Sops { path } = provider(bytes(earlier, FILE).ok()?).ok()? else {
        return None;
    };
    let is_same = |path: &str| bytes(earlier, path).ok() == bytes(now, path).ok();
    if is_same(FILE) && is_same(&path) {
        return None;
    }
    read(earlier).ok()
}

/// Returns the files that [`read`] opens, from the project's root.
pub(crate) fn files(project_root: &Path) -> Vec<String> {
    match on_disk(project_root, FILE).and_then(provider) {
        Ok(Provider::Sops { path } | Provider::File { path }) => vec![FILE.into(), path],
        _ => vec![FILE.into()],
    }
}

fn problem(message: String) -> Diagnostic {
    Diagnostic::error(codes::SECRETS, message)
}

fn absent(path: &str) -> Diagnostic {
    problem(format!("{path}, which {FILE} names, does not exist"))
        .fix("create it, or correct `path`")
}

/// Parses `nyl-secrets.yaml`. Without the file there are no secrets.
fn provider(file: Option<Vec<u8>>) -> Result<Provider, Diagnostic> {
    let Some(bytes) = file else {
        return Ok(Provider::Null {});
    };
    let mut settings = document(&bytes, FILE)?;
    if let Some(kind) = settings.get_mut("type").filter(|kind| kind.is_null()) {
        *kind = "null".into();
    }
    // Serde's message is not shown, because it quotes values and people do paste secrets into this file.
    Provider::deserialize(&settings).map_err(|_| {
        problem(format!(
            "{FILE} must hold `type: sops` or `type: file`, a `path`, and nothing else"
        ))
        .at(Span::whole_file(FILE))
    })
}

/// Returns the bytes of a file. A commit has its own version of a file. Only the checkout has one that Git ignores, or
/// that lies outside it.
fn bytes(project: &Project, path: &str) -> Result<Option<Vec<u8>>, Diagnostic> {
    if project.commit.is_none() {
        return on_disk(&project.root, path);
    }
    let committed = project
        .files
        .file(&Place::local(path).path, nyl_yaml::MAX_BYTES as u64);
    if !matches!(committed, Ok(Some(_)))
        && project.root.join(path).exists()
        && visibility(project, path)?.is_none()
    {
        return on_disk(&project.root, path);
    }
    Ok(committed?.map(|bytes| bytes.to_vec()))
}

fn on_disk(project_root: &Path, path: &str) -> Result<Option<Vec<u8>>, Diagnostic> {
    match std::fs::read(project_root.join(path)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => bytes
            .map(Some)
            .map_err(|error| problem(format!("cannot read {path}: {error}"))),
    }
}

/// Parses a file of one YAML document. An error names the line, and does not show it.
fn document(bytes: &[u8], name: &str) -> Result<Value, Diagnostic> {
    let text = str::from_utf8(bytes)
        .map_err(|_| problem(format!("{name} is not UTF-8")).fix("save it as UTF-8"))?;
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
    let mut values = documents
        .into_iter()
        .map(|document| document.value)
        .filter(|value| !value.is_null());
    match (values.next(), values.next()) {
        (first, None) => Ok(first.unwrap_or_default()),
        _ => Err(problem(format!("{name} has more than one document"))),
    }
}

/// How long `sops` may run. It leaves time to enter a passphrase or touch a hardware key.
const SOPS_TIME_LIMIT: Duration = Duration::from_secs(5 * 60);

/// Returns the content of a SOPS file, as the `sops` program decrypts it.
pub(crate) fn decrypt(
    project: &Project,
    path: &str,
    encrypted: &[u8],
) -> Result<Value, Diagnostic> {
    // The name tells sops the format. The path is absolute, so that no name can pass for a flag.
    let folder = private_folder("nyl-sops-")?;
    let mut file = folder.path().join(Place::local(path).name());
    // A values file may be named `secrets.yaml.enc`, which sops would take for binary.
    if encrypted.windows(6).any(|part| part == b"\nsops:") {
        file.set_extension("yaml");
    }
    std::fs::write(&file, encrypted).map_err(io_problem("copy", path))?;
    let mut sops = Command::new("sops");
    sops.args(["--decrypt", "--output-type", "json"])
        .arg(&file)
        .current_dir(&project.root);
    let failed = |why: &str| problem(format!("cannot decrypt {path}: {why}"));
    let output = Capture::within(SOPS_TIME_LIMIT)
        .run(sops)
        .map_err(|error| match error {
            CaptureError::Start(_) => failed(&format!("cannot run `sops`: {error}"))
                .fix("install sops, and put it on PATH"),
            _ => failed(&format!("`sops` was stopped: {error}"))
                .fix(format!("run `sops --decrypt {path}` to see why")),
        })?;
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

/// Returns "tracked" or "not ignored" for a file that is at most one `git add` away from a commit, and otherwise
/// `None`.
fn visibility(project: &Project, path: &str) -> Result<Option<&'static str>, Diagnostic> {
    let Some(checkout) = &project.repository else {
        return Ok(None);
    };

    state_in(checkout, &project.root.join(path)).map_err(|error| {
        Diagnostic::error(
            codes::GIT,
            format!("cannot tell if {path} is ignored: {error}"),
        )
    })
}

/// Does the work of [`visibility`], with Git's own errors.
fn state_in(
    checkout: &Repository,
    file: &Path,
) -> Result<Option<&'static str>, Box<dyn std::error::Error>> {
    let file = file.canonicalize()?;
    let Some(root) = checkout.work_dir() else {
        return Ok(None);
    };
    let Ok(inside) = file.strip_prefix(root.canonicalize()?) else {
        return Ok(None);
    };
    let repository = checkout.gix();
    let index = repository.index_or_empty()?;
    if index
        .entry_by_path(inside.as_os_str().as_encoded_bytes().into())
        .is_some()
    {
        return Ok(Some("tracked"));
    }
    let mut rules = repository.excludes(&index, None, Default::default())?;
    Ok((!rules.at_path(inside, None)?.is_excluded()).then_some("not ignored"))
}
