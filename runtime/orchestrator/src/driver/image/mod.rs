//! A container image, built from a commit's files and pushed. Registries differ in whether anything can be deleted, and
//! an image may outlive its environment, so there is no teardown.

mod builder;
mod ignore;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::time::SystemTime;

use builder::ImageBuilder;
use ignore::DockerIgnore;
use nyl_compiler::db::place::{below, is_within};
use nyl_diagnostic::{Diagnostic, Outcome, codes};
use nyl_environment::Unit;
use nyl_environment::plan::{DriftCheck, Job, RepairRisk};
use nyl_environment::state::UnitTraits;
use nyl_host::files::io_problem;
use nyl_host::git::{Mode, Result, TreeEntry};
use nyl_yaml::{Map, Value};
use regex::Regex;
use serde::Deserialize;
use serde_json::json;

use super::tree::{digest_of_files, without_bom};
use super::{
    Checkout, Driver, JobContext, JobFailure, JobSuccess, PreparedJob, RunContext, SourceTree,
    UnitSource, recorded,
};

/// The name of a repository as the OCI distribution specification has it, after an optional host.
const REPOSITORY: &str =
    r"^(([a-zA-Z0-9.-]+|\[[0-9a-fA-F:]+\])(:[0-9]+)?/)?([a-z0-9]+((\.|__?|-+)[a-z0-9]+)*(/|$))+$";
const DOCKER_IGNORE: &str = ".dockerignore";
const CONTAINER_IGNORE: &str = ".containerignore";
const TAG: &str = r"^[a-zA-Z0-9_][a-zA-Z0-9._-]{0,127}$";

/// The driver of the kind `OciImage`.
pub struct ImageDriver;

/// The fields of an OciImage unit.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ImageSpec {
    context: BuildContext,
    dockerfile: Option<String>,
    target: Option<String>,
    #[serde(default)]
    build_args: BTreeMap<String, Value>,
    #[serde(default)]
    platforms: Vec<String>,
    repository: String,
    #[serde(default)]
    tags: Vec<String>,
    tool: Option<ImageBuilder>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct BuildContext {
    path: String,
}

/// The part of the artifact `image` that names what was pushed.
#[derive(Deserialize)]
struct PushedImage {
    repository: String,
    digest: String,
}

/// The files that a build reads, by their paths in the repository.
struct BuildFiles<'t> {
    folder: String,
    dockerfile: &'t TreeEntry,
    ignore: IgnoreFile,
    sent: Vec<&'t TreeEntry>,
}

/// The file that says what stays out of a build. Both fields are empty if there is none.
#[derive(Default)]
struct IgnoreFile {
    path: String,
    content: Vec<u8>,
}

impl BuildFiles<'_> {
    /// Returns all that a tool may look at, sorted by path. It looks at a folder even if all its files are excluded.
    fn needed(&self, tree: &SourceTree) -> Result<Vec<TreeEntry>> {
        let mut needed = tree.within(&self.folder)?;
        needed.push(self.dockerfile);
        let ignore = Vec::from_iter(tree.entry(&self.ignore.path)?);
        needed.extend(tree.with_link_targets(ignore)?.into_values());
        needed.sort_by_key(|file| &file.path);
        needed.dedup();
        Ok(needed.into_iter().cloned().collect())
    }
}

impl ImageSpec {
    /// Checks the rules that the types cannot express. An error holds the field and the rule that it breaks.
    fn check(&self, unit: &Unit) -> std::result::Result<(), (&'static str, String)> {
        if let Some(tag) = self.tags.iter().find(|tag| !fits(TAG, tag)) {
            let rule =
                format!("`{tag}` is no tag, which has up to 128 letters, digits, `_`, `.` and `-`");
            return Err(("tags", rule));
        }
        if !fits(REPOSITORY, &self.repository) || self.repository.ends_with('/') {
            let rule = "`repository` is a name such as `registry.example/team/app`, without a tag";
            return Err(("repository", rule.into()));
        }
        for (name, value) in &self.build_args {
            let is_scalar = value.is_string() || value.is_number() || value.is_boolean();
            if name.is_empty() || name.contains('=') || !is_scalar {
                let rule = "a build argument has a name without `=`, and a text, number or boolean";
                return Err(("buildArgs", rule.into()));
            }
        }
        if !unit.settings.outputs.is_empty() {
            let rule = "an OciImage has no outputs; refer to its artifact `image`";
            return Err(("outputs", rule.into()));
        }
        Ok(())
    }

    /// Returns the files that the build reads. An error comes with the field that caused it.
    fn files<'t>(
        &self,
        tree: &'t SourceTree,
    ) -> std::result::Result<BuildFiles<'t>, (&'static str, Box<Diagnostic>)> {
        let at = |field| move |problem| (field, Box::new(problem));
        let folder = tree
            .input_folder(&self.context.path)
            .map_err(at("spec.context.path"))?;
        let written = self
            .dockerfile
            .clone()
            .unwrap_or_else(|| format!("/{}", below(&folder, "Dockerfile")));
        let dockerfile = tree.input_file(&written).map_err(at("spec.dockerfile"))?;
        let (ignore, sent) =
            files_to_send(tree, &folder, dockerfile).map_err(at("spec.context"))?;
        Ok(BuildFiles {
            folder,
            dockerfile,
            ignore,
            sent,
        })
    }
}

fn fits(pattern: &str, text: &str) -> bool {
    Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(text))
}

/// Returns the ignore file that applies to a build, and the files of its folder that it lets through. A link among them
/// is sent as a link, and a build can follow it only to another file that is sent.
fn files_to_send<'t>(
    tree: &'t SourceTree,
    folder: &str,
    dockerfile: &TreeEntry,
) -> Result<(IgnoreFile, Vec<&'t TreeEntry>)> {
    let mut ignore = IgnoreFile::default();
    'search: for name in [DOCKER_IGNORE, CONTAINER_IGNORE] {
        for path in [format!("{}{name}", dockerfile.path), below(folder, name)] {
            if let Some(content) = tree.read(&path)? {
                ignore = IgnoreFile { path, content };
                break 'search;
            }
        }
    }
    let rules = DockerIgnore::parse(&ignore.content)?;
    let mut sent = tree.within(folder)?;
    sent.retain(|file| !rules.excludes(file.path[folder.len()..].trim_start_matches('/')));
    Ok((ignore, sent))
}

impl Driver for ImageDriver {
    fn kind(&self) -> &'static str {
        "OciImage"
    }

    fn artifacts(&self) -> &'static [&'static str] {
        &["image"]
    }

    fn describe(&self, unit: &Unit, spec: &Value) -> Outcome<UnitTraits> {
        let spec: ImageSpec = unit.decode(spec)?;
        if let Err((field, rule)) = spec.check(unit) {
            let at = unit.span(&format!("spec.{field}"));
            return Err(Diagnostic::error(codes::FIELD_INVALID, rule).at(at).into());
        }
        Ok(UnitTraits {
            converges: true,
            ..UnitTraits::default()
        })
    }

    fn inspect(
        &self,
        unit: &Unit,
        spec: &Value,
        origin: &UnitSource<'_>,
        traits: &mut UnitTraits,
    ) -> Outcome<()> {
        let files = unit
            .decode::<ImageSpec>(spec)?
            .files(origin.tree)
            .map_err(|(field, why)| why.at(unit.span(field)))?;
        traits.content = format!(
            "sha256:{}",
            digest_of_files(files.sent.into_iter().chain([files.dockerfile]))
        );
        Ok(())
    }

    fn check_drift(&self, _: &RunContext<'_>, job: &Job) -> Result<DriftCheck> {
        let artifact = job
            .receipt
            .as_ref()
            .and_then(|one| one.artifacts.get("image"));
        let PushedImage { repository, digest } = recorded(artifact.unwrap_or(&Value::Null))?;
        Ok(if nyl_gitops::sources::has_image(&repository, &digest)? {
            DriftCheck::Clean
        } else {
            DriftCheck::Drifted {
                summary: format!("{repository}@{digest} is gone from the registry"),
                // Another build may have another digest.
                repair: RepairRisk::ChangesOutputs,
            }
        })
    }

    fn files_among<'p>(
        &self,
        unit: &Unit,
        spec: &Value,
        origin: &UnitSource<'_>,
        paths: &'p [String],
    ) -> Outcome<Vec<&'p String>> {
        let spec: ImageSpec = unit.decode(spec)?;
        let files = spec.files(origin.tree).map_err(|(_, problem)| *problem)?;
        let rules = DockerIgnore::parse(&files.ignore.content)?;
        let is_read = |path: &&String| {
            **path == files.dockerfile.path
                || is_within(path, &files.folder)
                    && !rules.excludes(path[files.folder.len()..].trim_start_matches('/'))
        };
        Ok(paths.iter().filter(is_read).collect())
    }

    fn prepare<'c>(&self, context: &'c JobContext<'_>) -> Result<Box<dyn PreparedJob + 'c>> {
        let mut spec: ImageSpec = recorded(&context.job.deployment.spec)?;
        let tree = context.source()?;
        let (builder, program) = ImageBuilder::find(context, spec.tool)?;
        let files = spec.files(&tree).map_err(|(_, problem)| *problem)?;
        let checkout = context
            .shared
            .checkouts
            .take_for(&tree, &files.needed(&tree)?)?;
        checkout.complete(context, &tree, files.sent.iter().copied())?;
        // BuildKit takes a file whose size and date it has seen before for unchanged, and checkouts have a fixed date.
        for file in files
            .sent
            .iter()
            .chain([&files.dockerfile])
            .filter(|file| matches!(file.mode, Mode::File | Mode::Executable))
        {
            let dated = File::open(checkout.root().join(&file.path))
                .and_then(|file| file.set_modified(SystemTime::now()));
            dated.map_err(io_problem("prepare", &file.path))?;
        }
        let ignore_file = context.private()?.join("dockerignore");
        let rules = without_bom(&files.ignore.content);
        std::fs::write(&ignore_file, rules).map_err(io_problem("copy", &files.ignore.path))?;
        let folder = checkout.folder(&files.folder)?;
        if matches!(builder, ImageBuilder::Docker) && files.ignore.path.ends_with(CONTAINER_IGNORE)
        {
            // Docker knows only its own name for the file, and the copy must not get into the image.
            File::create_new(folder.join(DOCKER_IGNORE))
                .and_then(|mut copy| {
                    copy.write_all(&[rules, b"\n", DOCKER_IGNORE.as_bytes()].concat())
                })
                .map_err(io_problem("copy", &files.ignore.path))?;
        }
        if spec.tags.is_empty() {
            // Registries collect images that have no tag.
            spec.tags.push(format!(
                "nyl-{:.12}",
                context.job.deployment.key.trim_start_matches("sha256:")
            ));
        }
        let dockerfile = checkout.root().join(&files.dockerfile.path);
        Ok(Box::new(PreparedBuild {
            context,
            spec,
            builder,
            program,
            checkout,
            folder,
            dockerfile,
            ignore_file,
        }))
    }
}

/// A build that has its checkout and its tool, and only has to be started.
struct PreparedBuild<'c, 'r> {
    context: &'c JobContext<'r>,
    spec: ImageSpec,
    builder: ImageBuilder,
    program: PathBuf,
    checkout: Checkout<'c>,
    /// The build's context on disk.
    folder: PathBuf,
    dockerfile: PathBuf,
    ignore_file: PathBuf,
}

impl PreparedJob for PreparedBuild<'_, '_> {
    fn execute(mut self: Box<Self>) -> std::result::Result<JobSuccess, JobFailure> {
        let digest = self
            .build_and_push()
            .inspect_err(|_| self.checkout.retire())?;
        let repository = &self.spec.repository;
        let image = json!({"repository": repository, "digest": digest, "reference": format!("{repository}@{digest}")});
        Ok(JobSuccess::Applied {
            secret_places: None,
            outputs: Map::new(),
            artifacts: Map::from_iter([("image".into(), image)]),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::driver::tree::test_commit;

    #[test]
    fn the_first_ignore_file_that_exists_counts_and_a_build_needs_nothing_outside_its_context() {
        let candidates = [
            "Dockerfile.dockerignore",
            "app/.dockerignore",
            "Dockerfile.containerignore",
            "app/.containerignore",
        ];
        let spec =
            json!({"context": {"path": "app"}, "dockerfile": "Dockerfile", "repository": "r"});
        let spec: ImageSpec = recorded(&spec).unwrap();
        for first in 0..candidates.len() {
            let others = ["Dockerfile", "app/a", "unrelated"];
            let (_folder, tree) = test_commit(&[&others, &candidates[first..]].concat());
            let files = spec.files(&tree).unwrap();
            assert_eq!(files.ignore.path, candidates[first]);
            let needed = files.needed(&tree).unwrap();
            let is_needed = |path| needed.iter().any(|file| file.path == path);
            assert_eq!(others.map(is_needed), [true, true, false]);
            assert!(is_needed(candidates[first]));
        }
    }

    #[test]
    fn a_linked_ignore_file_is_the_one_that_the_system_would_read() {
        // Each file holds its own path, so `app/a` excludes itself from a build of the whole repository.
        let (_folder, tree) = test_commit(&[
            ".dockerignore -> near/../a",
            "Dockerfile",
            "a",
            "app/a",
            "app/deep/b",
            "near -> app/deep",
        ]);
        let dockerfile = tree.input_file("Dockerfile").unwrap();
        let (_, sent) = files_to_send(&tree, "", dockerfile).unwrap();
        let sent: Vec<_> = sent.iter().map(|file| &*file.path).collect();
        assert_eq!(
            sent,
            [".dockerignore", "Dockerfile", "a", "app/deep/b", "near"]
        );
    }
}
