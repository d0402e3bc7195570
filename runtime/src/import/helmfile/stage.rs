//! The files that helmfile is shown, so that it only resolves templates, and only from what every clone has.
//!
//! `helmfile build` runs the `prepare` and `cleanup` hooks and each `exec`, which may well change a cluster, and no flag
//! stops just those. So helmfile reads a mirror of the repository, in which they have other names. The mirror lacks what
//! Git ignores and what is outside, since that may be secret. helmfile also fetches charts, unless it is given one for
//! all releases.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use nyl_diagnostic::Diagnostic;
use nyl_host::files::{io_problem, private_folder};
use nyl_yaml::Value;
use regex::bytes::Regex;

use super::outside::{COMMAND, variables_in};
use super::{escapes, reads};
use crate::import::repository::{Checkout, Snapshot};

/// What the name of an event gains in the mirror.
const DISARMED: &str = "-nyl-import";
/// What the name of a function that runs a command gains, so that its template does not parse.
const UNDEFINED: &str = "_nyl_import";
/// A larger file is taken to be no template.
const MAX_TEMPLATE_BYTES: u64 = 16 << 20;

static EVENTS: LazyLock<Regex> = LazyLock::new(|| {
    let list = r#"(?-u)\bevents["']? *:( *&\S+)?(\s*\[[^\]]*\]|(\s*(#[^\n]*|- +["']?\w+["']?))+)"#;
    Regex::new(list).expect("the pattern is valid")
});
static EVENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)\b(prepare|cleanup)\b").expect("the pattern is valid"));

/// A temporary folder for helmfile, which is removed when this is dropped.
pub(super) struct Stage {
    folder: tempfile::TempDir,
    /// The path in it that stands for `/`.
    mirror: PathBuf,
    /// The variables that any file in the mirror asks for.
    pub(super) variables: BTreeSet<String>,
}

impl Stage {
    /// `helmfiles` are shown even if Git ignores them.
    pub(super) fn of(checkout: &Checkout, helmfiles: Vec<PathBuf>) -> Result<Self, Diagnostic> {
        let snapshot = Snapshot::Own(checkout);
        let names = snapshot.files_below("")?;
        let mut files = BTreeSet::from_iter(helmfiles);
        files.extend(names.into_iter().map(|name| checkout.root.join(name)));
        let folder = private_folder("nyl-import")?;
        let shown = folder.path().display().to_string();
        Self::fill(folder, files).map_err(io_problem("fill", shown))
    }

    fn fill(folder: tempfile::TempDir, mut files: BTreeSet<PathBuf>) -> io::Result<Self> {
        let mut stage = Self {
            mirror: folder.path().canonicalize()?.join("mirror"),
            folder,
            variables: BTreeSet::new(),
        };
        let chart = stage.empty_chart();
        fs::create_dir(&chart)?;
        fs::write(
            chart.join("Chart.yaml"),
            "{apiVersion: v2, name: empty, version: 1.0.0}",
        )?;
        let folders = files.iter().filter_map(|it| it.parent());
        for folder in BTreeSet::from_iter(folders.map(Path::to_owned)) {
            fs::create_dir_all(stage.path_of(&folder))?;
            // A lock says which versions are deployed, even if Git ignores it.
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            let paths = entries.map(|entry| entry.path());
            files
                .extend(paths.filter(|it| it.is_file() && it.extension() == Some("lock".as_ref())));
        }
        for file in &files {
            stage.add(file)?;
        }
        Ok(stage)
    }

    /// Links to a file from the mirror, or copies it there if something in it must not run.
    fn add(&mut self, file: &Path) -> io::Result<()> {
        let is_read = |it: fs::Metadata| it.is_file() && it.len() <= MAX_TEMPLATE_BYTES;
        if fs::metadata(file).is_ok_and(is_read)
            && let Ok(text) = fs::read(file)
        {
            self.variables.extend(variables_in(&text).map(|it| it.0));
            let disarmed = disarm(&text);
            let mirror = self.mirror.to_string_lossy();
            let disarmed =
                reads::redirected(disarmed.as_ref().unwrap_or(&text), &mirror).or(disarmed);
            let guarded = escapes::guarded(file, disarmed.as_ref().unwrap_or(&text));
            if let Some(text) = guarded.or(disarmed) {
                return fs::write(self.path_of(file), text);
            }
        }
        // Through a link to the real folder, helmfile would read its files as they are.
        if file.is_dir() {
            return symlink(self.path_of(&file.canonicalize()?), self.path_of(file));
        }
        symlink(file, self.path_of(file))
    }

    pub(super) fn empty_chart(&self) -> PathBuf {
        self.folder.path().join("empty")
    }

    /// Returns the path at which helmfile is to read a file.
    pub(super) fn path_of(&self, real: &Path) -> PathBuf {
        self.mirror.join(real.strip_prefix("/").unwrap_or(real))
    }

    /// Returns whether a file or folder exists, and the mirror lacks it.
    pub(super) fn hides(&self, real: &Path) -> bool {
        real.exists() && !self.path_of(real).exists()
    }

    /// Returns what helmfile would have printed without the mirror.
    pub(super) fn restore(&self, printed: &str) -> String {
        let mirror = self.mirror.to_string_lossy();
        reads::restored(printed, &mirror)
            .replace(&*mirror, "")
            .replace(DISARMED, "")
            .replace(UNDEFINED, "")
    }
}

/// Returns whether what helmfile complains of is a function that the mirror has renamed.
pub(super) fn has_met_command(complaint: &str) -> bool {
    complaint.contains(&format!("{UNDEFINED}\" not defined"))
}

/// Returns whether helmfile has run a hook of a state that it has printed, since the mirror lacked its file.
pub(super) fn has_run(state: &Value) -> bool {
    let releases = state["releases"].as_array().into_iter().flatten();
    let owners = std::iter::once(state).chain(releases);
    let hooks = owners.filter_map(|it| it["hooks"].as_array()).flatten();
    let mut events = hooks.filter_map(|hook| hook["events"].as_array()).flatten();
    events.any(|event| event == "prepare" || event == "cleanup")
}

/// Returns a file's text with those events and functions renamed, if it has any.
fn disarm(text: &[u8]) -> Option<Vec<u8>> {
    let disarmed = EVENTS.replace_all(text, |list: &regex::bytes::Captures<'_>| {
        let renamed = format!("${{1}}{DISARMED}");
        EVENT.replace_all(&list[0], renamed.as_bytes()).into_owned()
    });
    let disarmed = COMMAND.replace_all(&disarmed, format!("${{0}}{UNDEFINED}").as_bytes());
    (*disarmed != *text).then(|| disarmed.into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_that_runs_a_command_is_renamed_and_the_same_word_in_a_text_is_not() {
        for call in [
            r#"{{exec "a" nil}}"#,
            r#"{{-  exec "a" nil}}"#,
            r#"{{ $a := (envExec nil "a" nil) }}"#,
            r#"{{ $a :=exec "a" nil }}"#,
            "{{ \"{}\" |\n\texec \"a\" nil }}",
            r#"{{ "a" | fetchSecretValue }}"#,
        ] {
            let disarmed = String::from_utf8(disarm(call.as_bytes()).unwrap()).unwrap();
            assert_eq!(disarmed.replace(UNDEFINED, ""), call);
        }
        for other in [
            "{{ .a }} exec {{ .Values.exec }} {{ $exec }}",
            r#"{{ print "kubectl exec a" }}"#,
        ] {
            assert_eq!(disarm(other.as_bytes()), None, "{other}");
        }
    }

    #[test]
    fn events_are_renamed_however_their_list_is_written() {
        for list in [
            "events: [prepare, cleanup]",
            "{\"events\": [\"presync\",\n \"prepare\", 'cleanup']}",
            "events: &early [prepare, cleanup]",
            "events:\n- prepare\n- cleanup",
            "events: # when\r\n  - \"prepare\" # first\r\n\r\n  - presync\r\n  - 'cleanup'\r\n",
        ] {
            let disarmed = String::from_utf8(disarm(list.as_bytes()).unwrap()).unwrap();
            assert_eq!(disarmed.matches(DISARMED).count(), 2, "{disarmed}");
            assert_eq!(disarmed.replace(DISARMED, ""), list);
        }
        for other in [
            "events: [presync]\ncommand: prepare",
            "events:\n- presync\n- name: cleanup",
        ] {
            assert_eq!(disarm(other.as_bytes()), None, "{other}");
        }
    }
}
