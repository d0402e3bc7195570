//! A checkout and its own commit show the same files, whatever links they hold.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use nyl_cache::FileMemo;
use nyl_compiler::db::world::DigestedFile;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Project;

const FOLDERS: [&str; 4] = ["p", "p/a", "p/a/b", "c"];
const STEPS: [&str; 9] = ["..", "..", ".", "a", "b", "file", "link0", "link1", "link2"];

fn git(root: &Path, arguments: &[&str]) {
    let identity = ["-c", "user.name=Test", "-c", "user.email=test@example.test"];
    let mut git = Command::new("git");
    git.current_dir(root)
        .env("GIT_CONFIG_GLOBAL", "/dev/null")
        .args(identity)
        .args(arguments);
    assert!(git.output().unwrap().status.success());
}

/// Returns a project in the folder `p` of a repository, and the same project at its commit.
fn checkout_and_commit(root: &Path, links: &[(String, String)]) -> [Project; 2] {
    for folder in FOLDERS {
        std::fs::create_dir_all(root.join(folder)).unwrap();
        std::fs::write(root.join(folder).join("file"), folder).unwrap();
    }
    std::fs::write(root.join("p/nyl.toml"), "").unwrap();
    for (path, target) in links {
        symlink(target, root.join(path)).unwrap();
    }
    git(root, &["init", "-q"]);
    git(root, &["add", "-A"]);
    git(root, &["commit", "-qm", "Add"]);
    let checkout = Project::find(&root.join("p")).unwrap();
    let repository = checkout.repository.clone().unwrap();
    let commit = checkout.at_commit(&repository, repository.resolve("HEAD").unwrap());
    [checkout, commit]
}

#[test]
fn dots_after_a_linked_folder_leave_the_folder_that_it_leads_to() {
    let root = tempfile::tempdir().unwrap();
    let links = [("p/deep", "a/b"), ("p/values", "deep/../file")]
        .map(|(path, to)| (path.into(), to.into()));
    for project in checkout_and_commit(root.path(), &links) {
        assert_eq!(
            &*project.files.file("values", 100).unwrap().unwrap(),
            b"p/a"
        );
        let digests = project
            .files
            .digests("deep", &FileMemo::empty("test"))
            .unwrap()
            .unwrap();
        assert_eq!(digests, [DigestedFile::of("file", b"p/a/b")]);
    }
}

#[test]
fn a_link_may_name_the_checkout_from_outside_or_lead_out_if_the_chart_ignores_it() {
    let outer = tempfile::tempdir().unwrap();
    let root = outer.path().canonicalize().unwrap().join("root");
    std::fs::create_dir_all(root.join("p/a")).unwrap();
    std::fs::write(root.join("p/a/.helmignore"), "venv/\n").unwrap();
    let links = [
        ("p/a/absolute", root.join("c/file").display().to_string()),
        ("p/a/around", "../../../root/c/file".into()),
        ("p/a/venv", outer.path().display().to_string()),
    ];
    let projects = checkout_and_commit(&root, &links.map(|(path, to)| (path.into(), to)));
    let [checkout, commit] = projects.map(|project| {
        project
            .files
            .digests("a", &FileMemo::empty("test"))
            .unwrap()
            .unwrap()
    });
    assert_eq!(checkout, commit);
    assert_eq!(
        commit[1..3],
        ["absolute", "around"].map(|name| DigestedFile::of(name, b"c"))
    );
}

fn link() -> impl Strategy<Value = (&'static str, String)> {
    let target = proptest::collection::vec(proptest::sample::select(&STEPS[..]), 1..4);
    (
        proptest::sample::select(&FOLDERS[..3]),
        target.prop_map(|steps| steps.join("/")),
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(12), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_commit_reads_as_its_checkout_or_refuses(links in proptest::collection::vec(link(), 9)) {
        let outer = tempfile::tempdir().unwrap();
        let numbered = links.into_iter().enumerate();
        let links = numbered.map(|(number, (folder, target))| (format!("{folder}/link{}", number % 3), target));
        let links = Vec::from_iter(links.collect::<std::collections::BTreeMap<_, _>>());
        let [checkout, commit] = checkout_and_commit(&outer.path().join("1/2/3/4/5/6/7/8/9/root"), &links);
        for (link, _) in &links {
            for rest in ["", "/file", "/a/file", "/link0"] {
                let path = format!("{}{rest}", &link[2..]);
                let on_disk = checkout.files.file(&path, 100);
                match commit.files.file(&path, 100) {
                    Ok(found) => prop_assert_eq!(on_disk, Ok(found), "{}", path),
                    // No file lies outside the repository, so the commit refuses none that the checkout has.
                    Err(_) => prop_assert!(!matches!(on_disk, Ok(Some(_))), "{}", path),
                }
                if let Ok(listed) = commit.files.listing(&path) {
                    let mut on_disk = checkout.files.listing(&path).unwrap();
                    if let Some(entries) = &mut on_disk {
                        entries.retain(|entry| entry.name != ".git");
                    }
                    prop_assert_eq!(on_disk, listed, "{}", path);
                }
            }
        }
    }
}
