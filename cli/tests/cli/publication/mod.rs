//! `diff-tree` and `publish-tree`, against real repositories on disk and over loopback HTTP.

mod commit;
mod damage;
mod diff;
mod fleet;
mod generated;
mod hazards;
mod inputs;
mod masking;
mod pipelines;
mod publish;
mod races;
mod report;
mod repositories;
mod takeover;
mod upgrades;

use std::collections::BTreeMap;
use std::fs;
use std::ops::{Deref, DerefMut};
use std::os::unix::fs::PermissionsExt;

use crate::sandbox::{Run, Sandbox, files};
use crate::sources::server::Server;

const SETTINGS: &str = "dev/apps/web/configmap/settings.yaml";
const URL: &str = "../deploy.git";

/// A committed project that publishes to the branch `deploy` of the bare repository beside it.
struct Site(Sandbox);

impl Deref for Site {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl DerefMut for Site {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.0
    }
}

impl Site {
    fn new() -> Self {
        let site = Self(Sandbox::new());
        site.git(&["init", "-q", "--bare", URL]);
        site.edit("gitops.yaml", "https://git.example.test/deploy.git", URL)
            .commit("Add the project");
        site
    }

    /// With its first tree on the branch.
    fn published() -> Self {
        let site = Self::new();
        site.publish(&[]).succeeds();
        site
    }

    /// Has the project reach the branch over HTTP.
    fn serve(&self) -> Server {
        let server = Server::http();
        server.git(self.root().into());
        self.remote(&["config", "http.receivepack", "true"]);
        self.edit(
            "gitops.yaml",
            URL,
            &format!("{}/git/deploy.git", server.url),
        )
        .commit("Publish over HTTP");
        server
    }

    /// Adds a target on a Cluster of its own name.
    fn add_target(&self, name: &str, branch: &str) {
        let control = self.read("gitops.yaml");
        let both = control
            .rsplit_once("---\n")
            .unwrap()
            .0
            .replace("name: dev", &format!("name: {name}"));
        self.write(
            &format!("{name}.yaml"),
            both.replace("revision: deploy", &format!("revision: {branch}")),
        );
    }

    /// Commits a new value for the ConfigMap in [`SETTINGS`].
    fn recolor(&self, old: &str, new: &str) -> String {
        self.edit(
            "gitops.yaml",
            &format!("color: {old}"),
            &format!("color: {new}"),
        )
        .commit("Change the colour")
    }

    fn publish(&self, more: &[&str]) -> Run {
        self.nyl(&[&["publish-tree", "--progress", "off"], more].concat())
    }

    fn diff(&self, more: &[&str]) -> Run {
        self.nyl(&[&["diff-tree", "--progress", "off"], more].concat())
    }

    fn report(&self, format: &str, more: &[&str]) -> Run {
        self.diff(
            &[
                &[
                    "--output",
                    "/dev/null",
                    "--stats-output",
                    &format!("{format}:-"),
                ],
                more,
            ]
            .concat(),
        )
    }

    #[track_caller]
    fn remote(&self, arguments: &[&str]) -> String {
        self.git(&[&["-C", URL], arguments].concat())
    }

    fn head(&self) -> String {
        self.remote(&[
            "for-each-ref",
            "--format=%(objectname)",
            "refs/heads/deploy",
        ])
    }

    fn commits(&self) -> usize {
        self.remote(&["rev-list", "--count", "deploy"])
            .parse()
            .unwrap()
    }

    fn show(&self, path: &str) -> String {
        self.remote(&["show", &format!("deploy:{path}")])
    }

    /// Every file of the branch, as a checkout has them.
    fn branch(&self) -> BTreeMap<String, String> {
        let folder = tempfile::tempdir().unwrap();
        self.git(&[
            "clone",
            "-q",
            "-b",
            "deploy",
            URL,
            folder.path().to_str().unwrap(),
        ]);
        fs::remove_dir_all(folder.path().join(".git")).unwrap();
        files(folder.path())
    }

    /// Commits on top of the branch what `change` does in `../hand`, and pushes that to `to`.
    fn by_hand(&self, to: &str, change: impl FnOnce()) {
        _ = fs::remove_dir_all(self.path("../hand"));
        self.git(&["init", "-q", "../hand"]);
        let git = |arguments: &[&str]| self.git(&[&["-C", "../hand"], arguments].concat());
        if !self.head().is_empty() {
            git(&["pull", "-q", URL, "deploy"]);
        }
        change();
        git(&["add", "-A"]);
        git(&["commit", "-q", "-m", "Change by hand"]);
        git(&["push", "-q", URL, &format!("HEAD:refs/heads/{to}")]);
    }

    fn put(&self, path: &str, text: &str) {
        self.by_hand("deploy", || {
            _ = self.write(&format!("../hand/{path}"), text)
        });
    }

    fn hook(&self, name: &str, script: &str) {
        let path = format!("{URL}/hooks/{name}");
        self.write(&path, format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(self.path(&path), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Has a rival write this file while the next push is on its way.
    fn overtake_with(&self, path: &str, text: &str) {
        self.by_hand("rival", || _ = self.write(&format!("../hand/{path}"), text));
        self.hook(
            "pre-receive",
            "rm \"$0\"; env -u GIT_QUARANTINE_PATH git update-ref refs/heads/deploy rival",
        );
    }
}

/// A further document of a Release.
fn object(api_version: &str, kind: &str, name: &str, rest: &str) -> String {
    format!("---\napiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: {name}\n{rest}\n")
}
