//! The formats of repositories, the transports to them, and the disks that they are on.

use std::io::{Read, Write};
use std::net::TcpListener;

use super::{SETTINGS, Site, URL};
use crate::sandbox::Sandbox;

impl Site {
    /// As [`Site::new`], with these flags for the `git init` of the project and of the remote.
    fn in_formats(project: &str, remote: &str) -> Self {
        let site = Self(Sandbox::new());
        site.remove(".git")
            .git(&["init", "-q", "-b", "main", project]);
        site.git(&["init", "-q", "--bare", remote, URL]);
        site.edit("gitops.yaml", "https://git.example.test/deploy.git", URL)
            .commit("Add the project");
        site
    }

    /// Publishes twice, and compares with the branch and with a commit in between.
    fn goes_through_a_change(&self) {
        self.publish(&["--require-clean"]).succeeds();
        let commit = self.recolor("red", "blue");
        for against in [
            &[][..],
            &["--offline"],
            &["--against", "source", "--source-ref", "HEAD~1"],
        ] {
            self.diff(against).succeeds().says("+  color: blue");
        }
        self.publish(&["--require-clean"]).succeeds();
        assert!(self.show(SETTINGS).contains("blue"));
        assert!(self.show("dev/_nyl/index.json").contains(&commit));
        self.remote(&["fsck", "--strict"]);

        self.write("notes.txt", "");
        self.publish(&["--require-clean"]).fails("NYL-SOURCE-DIRTY");
        self.remove("notes.txt").git(&["checkout", "-q", "HEAD~1"]);
        self.publish(&[]).fails("NYL-HAZARD-OLDER");
    }
}

const SHA1: &str = "--object-format=sha1";
const SHA256: &str = "--object-format=sha256";

#[test]
fn the_project_and_the_remote_may_each_use_either_hash_whatever_the_default() {
    for (project, remote, default) in [
        (SHA1, SHA1, "sha256"),
        (SHA256, SHA256, "sha1"),
        (SHA1, SHA256, "sha1"),
        (SHA256, SHA1, "sha256"),
    ] {
        let mut site = Site::in_formats(project, remote);
        let _server = (project == SHA1).then(|| site.serve());
        site.git(&["config", "--global", "init.defaultObjectFormat", default]);
        site.env.insert("GIT_DEFAULT_HASH".into(), default.into());
        site.goes_through_a_change();
    }
}

#[test]
fn a_project_and_its_remote_may_move_to_another_hash() {
    let site = Site::published();
    site.remove(".git").git(&["init", "-q", SHA256]);
    site.recolor("red", "blue");
    site.publish(&[]).succeeds();
    for hash in [SHA256, SHA1] {
        site.remove(URL).git(&["init", "-q", "--bare", hash, URL]);
        site.publish(&[]).succeeds();
        assert!(site.show(SETTINGS).contains("blue"));
        assert_eq!(site.diff(&["--offline"]).succeeds().stdout, "");
    }
}

#[test]
#[ignore = "needs Git 2.45"]
fn refs_may_be_kept_in_a_reftable() {
    let reftable = "--ref-format=reftable";
    let mut site = Site::in_formats(reftable, reftable);
    site.env
        .insert("GIT_DEFAULT_REF_FORMAT".into(), "reftable".into());
    site.goes_through_a_change();

    // So may those of a submodule alone.
    let site = Site::new();
    site.git(&["init", "-q", reftable, "other"]);
    site.git(&[
        "-C",
        "other",
        "commit",
        "-q",
        "--allow-empty",
        "-m",
        "Start",
    ]);
    site.git(&["submodule", "add", "-q", "./other", "other"]);
    site.commit("Add a submodule");
    site.publish(&["--require-clean"]).succeeds();
    site.write("other/notes.txt", "");
    site.publish(&["--require-clean"]).fails("NYL-SOURCE-DIRTY");
}

#[test]
fn refs_that_not_even_git_can_read_are_refused_by_name() {
    let site = Site::new();
    site.append(
        ".git/config",
        "[core]\nrepositoryFormatVersion = 1\n[extensions]\nrefStorage = future\n",
    );
    for run in [site.render(&[]), site.publish(&[])] {
        run.fails("NYL-GIT").says("`future` format");
    }
    assert!(site.tree().is_empty());
}

#[test]
fn a_remote_that_falls_silent_is_given_up_on_over_every_transport() {
    // The system accepts the connections, and nobody reads them.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    std::thread::scope(|scope| {
        for scheme in ["http", "https", "git", "ssh"] {
            scope.spawn(move || {
                let mut site = Site::new();
                site.edit(
                    "gitops.yaml",
                    URL,
                    &format!("{scheme}://{address}/deploy.git"),
                );
                site.env.insert("NYL_HTTP_TIMEOUT".into(), "1".into());
                site.write("../ssh", "exec sleep 1000");
                site.env
                    .insert("GIT_SSH_COMMAND".into(), "sh ../ssh".into());
                site.diff(&[])
                    .fails("NYL-PUBLICATION-UNREACHABLE")
                    .says("the last 1 seconds");
            });
        }
    });
}

#[test]
fn a_pack_that_arrives_slowly_is_waited_for_and_one_that_stops_is_not() {
    let mut site = Site::published();
    let noise: String = (0..4000)
        .map(|number: u32| nyl_cache::Digest::of(&number.to_le_bytes()).to_string())
        .collect();
    site.put("noise.txt", &noise);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    site.edit(
        "gitops.yaml",
        URL,
        &format!("git://{}/deploy.git", listener.local_addr().unwrap()),
    );
    site.env.insert("NYL_HTTP_TIMEOUT".into(), "3".into());
    let stops = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
    let is_stopping = stops.clone();
    let mut daemon = site.command("git");
    daemon.args([
        "daemon",
        "--inetd",
        "--export-all",
        "--log-destination=none",
        "--base-path=..",
    ]);
    // It passes on what a real daemon says, at 40 kB a second.
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            daemon.stdin(std::os::fd::OwnedFd::from(client.try_clone().unwrap()));
            let mut child = daemon.stdout(std::process::Stdio::piped()).spawn().unwrap();
            let mut output = child.stdout.take().unwrap();
            let mut part = [0; 4000];
            let mut sent = 0;
            while let Ok(count @ 1..) = output.read(&mut part) {
                sent += count;
                if sent < 10_000 || !is_stopping.load(std::sync::atomic::Ordering::SeqCst) {
                    std::thread::sleep(std::time::Duration::from_micros(25 * count as u64));
                    _ = client.write_all(&part[..count]);
                }
            }
            _ = child.wait();
        }
    });
    site.diff(&["--no-cache"]).succeeds();
    stops.store(true, std::sync::atomic::Ordering::SeqCst);
    site.env.insert("NYL_HTTP_TIMEOUT".into(), "1".into());
    site.diff(&["--no-cache"])
        .fails("NYL-PUBLICATION-UNREACHABLE")
        .says("the last 1 seconds");
}

#[test]
fn a_missing_temporary_folder_is_named_where_one_is_needed() {
    let mut site = Site::new();
    let absent = site.root().join("absent").display().to_string();
    site.env.insert("TMPDIR".into(), absent.clone());
    site.publish(&[]).succeeds();
    site.diff(&["--no-cache"])
        .fails("NYL-IO")
        .says(&absent)
        .says("TMPDIR");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs user namespaces"]
fn a_full_disk_is_named_and_not_taken_for_a_fault_of_the_remote() {
    let site = Site::published();
    let noise: String = (0..20_000)
        .map(|number: u32| nyl_cache::Digest::of(&number.to_le_bytes()).to_string())
        .collect();
    site.put("noise.txt", &noise);
    std::fs::create_dir(site.path("../small")).unwrap();
    // The first has no room for a repository, and the second none for what is fetched.
    for size in ["4k", "256k"] {
        let script = format!(
            "mount -t tmpfs -o size={size} none ../small && TMPDIR=$PWD/../small exec \"$@\""
        );
        let mut command = site.command("unshare");
        command.args([
            "-rm",
            "sh",
            "-c",
            &script,
            "sh",
            env!("CARGO_BIN_EXE_nyl"),
            "diff-tree",
            "--no-cache",
        ]);
        crate::sandbox::Run::of(&mut command)
            .fails("NYL-IO")
            .says("is full")
            .says("TMPDIR")
            .never_says("credential");
    }
}

#[test]
fn a_project_that_publishes_to_itself_is_told_that_it_is_no_repository() {
    for url in [".", "./"] {
        let site = Site::new();
        site.edit("gitops.yaml", super::URL, url);
        std::fs::remove_dir_all(site.path(".git")).unwrap();
        site.publish(&[])
            .fails("NYL-PUBLICATION-UNREACHABLE")
            .says("git init");
    }
}
