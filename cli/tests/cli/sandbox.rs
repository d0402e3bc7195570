//! A temporary folder with a project in it, and commands that see nothing else of this machine but PATH.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use nyl_yaml::{Dialect, Value};
use tempfile::TempDir;

pub use nyl_compiler::testing::{CONTROL, config_map, release};

pub fn repository_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn fixture(path: &str) -> PathBuf {
    repository_root().join("fixtures").join(path)
}

/// Every file below a folder, by its path there. An empty folder is listed too, with a final `/`.
pub fn files(folder: &Path) -> BTreeMap<String, String> {
    let entries = walkdir::WalkDir::new(folder)
        .min_depth(1)
        .into_iter()
        .filter_map(Result::ok);
    let described = entries.filter_map(|entry| {
        let name = entry
            .path()
            .strip_prefix(folder)
            .unwrap()
            .to_str()
            .unwrap()
            .to_owned();
        if entry.file_type().is_dir() {
            return fs::read_dir(entry.path())
                .unwrap()
                .next()
                .is_none()
                .then(|| (name + "/", String::new()));
        }
        Some((
            name,
            String::from_utf8_lossy(&fs::read(entry.path()).unwrap_or_default()).into_owned(),
        ))
    });
    described.collect()
}

/// A fixture keeps a `.gitattributes` as `dot-gitattributes`, so that its LFS rules do not apply to this repository.
/// Returns each object of a tree's files, with the first two folders of its path, which stand for its Application.
pub fn deployed_objects(files: &BTreeMap<String, String>) -> Vec<(String, String)> {
    let mut objects = Vec::new();
    for (path, text) in files.iter().filter(|(path, _)| path.ends_with(".yaml")) {
        let folder = path.split('/').take(2).collect::<Vec<_>>().join("/");
        for mut document in nyl_yaml::read(text, nyl_yaml::Dialect::Foreign).unwrap() {
            // Nyl 0.5.9 gives an AppProject no finalizer and no sync wave.
            if document.value["kind"] == "AppProject" {
                let metadata = document.value["metadata"].as_object_mut().unwrap();
                metadata.retain(|key, _| key != "finalizers" && key != "annotations");
            }
            objects.push((folder.clone(), document.value.to_string()));
        }
    }
    assert!(!objects.is_empty());
    objects.sort();
    objects
}

pub fn copy_folder(from: &Path, to: &Path) {
    for entry in walkdir::WalkDir::new(from)
        .into_iter()
        .filter_entry(|entry| entry.file_name() != ".nyl")
    {
        let entry = entry.unwrap();
        let copy = to.join(
            entry
                .path()
                .strip_prefix(from)
                .unwrap()
                .to_str()
                .unwrap()
                .replace("dot-git", ".git"),
        );
        if entry.file_type().is_dir() {
            fs::create_dir_all(copy).unwrap()
        } else {
            _ = fs::copy(entry.path(), copy).unwrap()
        }
    }
}

/// Runs in `project/`. Beside it are `home/` and `out/`, and whatever a test adds.
pub struct Sandbox {
    folder: TempDir,
    pub project: PathBuf,
    pub out: PathBuf,
    /// Added to every command's environment.
    pub env: BTreeMap<String, String>,
}

impl Sandbox {
    /// With nothing in its project, and no repository.
    pub fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        ["project", "home"]
            .iter()
            .for_each(|name| fs::create_dir(root.join(name)).unwrap());
        Self {
            project: root.join("project"),
            out: root.join("out"),
            folder,
            env: BTreeMap::new(),
        }
    }

    /// With [`CONTROL`] as `gitops.yaml` and a Release `web` in `apps/web.yaml`, in a repository without commits.
    pub fn new() -> Self {
        let sandbox = Self::empty();
        sandbox.write("nyl.toml", "").write("gitops.yaml", CONTROL);
        sandbox.write(
            "apps/web.yaml",
            release(
                "web",
                &config_map("settings", "color: '{{ values.color }}'"),
            ),
        );
        sandbox.git(&["init", "-q", "-b", "main"]);
        sandbox
    }

    /// With a committed copy of a fixture.
    pub fn of_fixture(path: &str) -> Self {
        let sandbox = Self::empty();
        copy_folder(&fixture(path), &sandbox.project);
        sandbox.git(&["init", "-q", "-b", "main"]);
        sandbox.commit("Add the project");
        sandbox
    }

    /// The folder that holds the project.
    pub fn root(&self) -> &Path {
        self.project.parent().unwrap_or(self.folder.path())
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.project.join(path)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
        self
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    pub fn append(&self, path: &str, more: &str) -> &Self {
        self.write(path, self.read(path) + more)
    }

    /// Replaces the first `old`, which must be there.
    #[track_caller]
    pub fn edit(&self, path: &str, old: &str, new: &str) -> &Self {
        let text = self.read(path);
        assert!(text.contains(old), "{path} has no {old:?}");
        self.write(path, text.replacen(old, new, 1))
    }

    pub fn remove(&self, path: &str) -> &Self {
        fs::remove_file(self.path(path))
            .or_else(|_| fs::remove_dir_all(self.path(path)))
            .unwrap();
        self
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(&self.project)
            .stdin(Stdio::null())
            .env_clear();
        command
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HOME", self.root().join("home"));
        command.envs([
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("HELMFILE_UPGRADE_NOTICE_DISABLED", "true"),
            ("TZ", "UTC"),
        ]);
        for role in ["AUTHOR", "COMMITTER"] {
            command
                .env(format!("GIT_{role}_NAME"), "Test")
                .env(format!("GIT_{role}_EMAIL"), "test@example.test");
        }
        command.envs(&self.env);
        command
    }

    /// Its standard output, trimmed. It must succeed.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        Run::of(self.command("git").args(arguments))
            .succeeds()
            .stdout
            .trim()
            .into()
    }

    /// Commits everything, and returns the commit.
    pub fn commit(&self, message: &str) -> String {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", message]);
        self.git(&["rev-parse", "HEAD"])
    }

    /// Records a submodule as a clone without `--recurse-submodules` has it.
    pub fn submodule(&self, repository: &str, path: &str) -> &Self {
        fs::create_dir_all(self.path(&format!("{repository}/{path}"))).unwrap();
        let entry = format!("160000,{},{path}", "1".repeat(40));
        self.git(&[
            "-C",
            repository,
            "update-index",
            "--add",
            "--cacheinfo",
            &entry,
        ]);
        self
    }

    pub fn nyl_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(env!("CARGO_BIN_EXE_nyl"));
        command.args(arguments);
        command
    }

    pub fn nyl(&self, arguments: &[&str]) -> Run {
        Run::of(&mut self.nyl_command(arguments))
    }

    pub fn render_command(&self, more: &[&str]) -> Command {
        self.nyl_command(
            &[
                &["render-tree", "--output-dir", "../out", "--progress", "off"],
                more,
            ]
            .concat(),
        )
    }

    /// `render-tree` into `out/`.
    pub fn render(&self, more: &[&str]) -> Run {
        Run::of(&mut self.render_command(more))
    }

    /// What a render with no cache writes into an empty folder.
    pub fn fresh_tree(&self, more: &[&str]) -> BTreeMap<String, String> {
        let fresh = tempfile::tempdir().unwrap();
        self.nyl(
            &[
                &[
                    "render-tree",
                    "--no-cache",
                    "--output-dir",
                    fresh.path().to_str().unwrap(),
                ],
                more,
            ]
            .concat(),
        )
        .succeeds();
        files(fresh.path())
    }

    pub fn tree(&self) -> BTreeMap<String, String> {
        files(&self.out)
    }

    /// The one document of a file below `out/`.
    #[track_caller]
    pub fn object(&self, path: &str) -> Value {
        let tree = self.tree();
        let text = tree
            .get(path)
            .unwrap_or_else(|| panic!("no {path} among {:#?}", tree.keys()));
        nyl_yaml::read(text, Dialect::Foreign)
            .unwrap()
            .remove(0)
            .value
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// `None` after a signal.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl std::fmt::Display for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "status: {}\n--- stdout\n{}--- stderr\n{}",
            self.status.unwrap_or(-1),
            self.stdout,
            self.stderr
        )
    }
}

impl Run {
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        command
            .output()
            .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()))
            .into()
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, Some(status), "{self}");
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// Exits 1 with an error of this code.
    #[track_caller]
    pub fn fails(self, code: &str) -> Self {
        self.exits(1).says(&format!("error[{code}]"))
    }

    /// On either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{self}"
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        // The six random letters of a temporary folder's name may spell a short text.
        let holds = |output: &str| {
            let mut parts = output.split("/.tmp");
            let first = parts.next();
            let others = parts.filter_map(|part| part.get(6..));
            match text.len() {
                ..=6 => first.into_iter().chain(others).any(|it| it.contains(text)),
                _ => output.contains(text),
            }
        };
        assert!(
            !holds(&self.stdout) && !holds(&self.stderr),
            "{text:?} is in:\n{self}"
        );
        self
    }

    /// A row of the statistics, or nothing.
    pub fn statistic(&self, label: &str) -> &str {
        self.stderr
            .lines()
            .find_map(|line| line.strip_prefix("    ")?.strip_prefix(label))
            .unwrap_or_default()
            .trim()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{self}"))
    }
}
