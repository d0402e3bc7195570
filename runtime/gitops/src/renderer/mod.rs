//! A compiler set up for one project, which is what every rendering command starts from.

mod generated;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use nyl_compiler::check::schemas::{CheckRequest, Report};
use nyl_compiler::db::world::Rotation;
use nyl_compiler::target::SourceState;
use nyl_compiler::{Compiled, Compiler, Options, RenderedTree};
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes, suggestion};
use nyl_host::files::without_links;
use nyl_host::git::{Oid, Repository};
use rayon::prelude::*;

use crate::baseline::Baseline;
use crate::branch::{Branches, Freshness};
use crate::cache::{RenderCache, cache_root, is_cache_damage, local_folder};
use crate::output::{self, Permission, Survey};
use crate::project::Project;
use crate::quotes;
use crate::setup::{Observer, Purpose, Setup, Targets};
use crate::sources::Sources;
use crate::statistics::Statistics;
use crate::system_world::SystemWorld;

/// A compiler together with the world that it reads. It lives for a command, or for many renders of a watch. A clone
/// shares everything, and is how another thread renders.
#[derive(Clone)]
pub struct Renderer {
    pub world: Arc<SystemWorld>,
    pub compiler: Compiler,
    setup: Setup,
    /// What there is to say about the set-up itself.
    pub warnings: Diagnostics,
}

impl Renderer {
    pub fn open(project: Project, setup: Setup) -> Outcome<Self> {
        let freshness = match setup.purpose {
            _ if setup.offline => Freshness::Cached,
            Purpose::CheckVendor => Freshness::CurrentOrCached,
            _ => Freshness::Current,
        };
        let branches = Arc::new(Branches::new(&project, setup.cache, freshness));
        Self::with_branches(project, setup, branches)
    }

    /// Returns a renderer for a commit of this project, as [`Self::beside`] does.
    pub(crate) fn at_commit(
        &self,
        repository: &Repository,
        commit: Oid,
        rotations: &[Rotation],
    ) -> Outcome<Self> {
        let project = self
            .project()
            .at_commit_reaching(repository, commit, self.setup.offline);
        self.beside(project, rotations)
    }

    /// Returns another renderer, which has no baseline yet. It sees the same publication heads, and its work counts as
    /// ours.
    pub(crate) fn beside(&self, project: Project, rotations: &[Rotation]) -> Outcome<Self> {
        let world = self.world.clone();
        let observer: Observer = Arc::new(move |event| world.observe(event));
        let setup = Setup {
            observer: Some(observer),
            rotations: rotations.into(),
            ..self.setup.clone()
        };
        Self::with_branches(project, setup, self.world.branches.clone())
    }

    /// Returns a renderer that shares this one's sources and cache, and compiles with other options.
    pub(crate) fn with_options(&self, change: impl FnOnce(&mut Options)) -> Self {
        let mut setup = self.setup.clone();
        change(&mut setup.options);
        let compiler = Compiler::new(self.world.clone(), setup.options.clone());
        Self {
            world: self.world.clone(),
            compiler,
            setup,
            warnings: Vec::new(),
        }
    }

    /// Opens the cache and the sources. A cache that cannot be used is only a warning.
    fn with_branches(project: Project, setup: Setup, branches: Arc<Branches>) -> Outcome<Self> {
        let mut warnings = Vec::new();
        let cache =
            RenderCache::open(&project.root, setup.cache, setup.build).unwrap_or_else(|error| {
                let message = format!(
                    "rendering without a cache: cannot use {}: {error}",
                    cache_root(&project.root).display()
                );
                warnings.push(
                    Diagnostic::warning(codes::IO, message)
                        .fix("set NYL_CACHE_DIR to a folder that you may write"),
                );
                RenderCache::off()
            });
        let limit = crate::cache::gc::limit().err();
        warnings.extend(limit.map(|problem| {
            Diagnostic::warning(problem.code, &problem.message).fix(problem.advice())
        }));
        let world = Arc::new(SystemWorld {
            sources: Sources::open(&project, &setup, branches.tally.clone())?,
            project,
            branches,
            cache,
            cache_mode: setup.cache,
            helm: Default::default(),
            baseline: Mutex::default(),
            rotations: setup.rotations.clone(),
            statistics: Default::default(),
            variables: Default::default(),
            observer: setup.observer.clone(),
        });
        Ok(Self {
            compiler: Compiler::new(world.clone(), setup.options.clone()),
            world,
            setup,
            warnings,
        })
    }

    pub fn project(&self) -> &Project {
        &self.world.project
    }

    /// Returns the names of the chosen targets, without repeats. With none named, the project must have only one.
    pub fn target_names(&self, targets: &Targets) -> Outcome<Vec<String>> {
        self.compiler.discover();
        let all: Vec<_> = self
            .compiler
            .targets()?
            .iter()
            .map(|target| target.control.name.to_string())
            .collect();
        let refuse = |message: &str, fix: String| {
            Err(Diagnostic::error(codes::USAGE, message).fix(fix).into())
        };
        match (targets, &all[..]) {
            (_, []) => refuse(
                "the project has no DeploymentTarget",
                "declare one in a YAML file that Git does not ignore".into(),
            ),
            (Targets::Labelled(labels), _) => self.labelled(labels),
            (Targets::Named(named), [_, _, ..]) if named.is_empty() => refuse(
                "the project has several targets",
                format!("choose with --target: {}", all.join(", ")),
            ),
            (Targets::Named(named), _) if !named.is_empty() => Ok(named
                .iter()
                .enumerate()
                .filter(|(at, name)| !named[..*at].contains(name))
                .map(|(_, name)| name.clone())
                .collect()),
            _ => Ok(all),
        }
    }

    /// Returns the targets that have these labels. It is an error if none does, or a slip would pass for a job well done.
    fn labelled(&self, labels: &[(String, String)]) -> Outcome<Vec<String>> {
        let wanted = Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={value}")));
        let mut names = Vec::new();
        let mut known = BTreeSet::new();
        for target in self.compiler.targets()? {
            let own = &target.control.resource.value["metadata"]["labels"];
            if labels.iter().all(|(key, value)| own[key] == **value) {
                names.push(target.control.name.to_string());
            }
            for (key, value) in own.as_object().into_iter().flatten() {
                known.insert(format!("{key}={}", value.as_str().unwrap_or_default()));
            }
        }
        if !names.is_empty() {
            return Ok(names);
        }
        let fix = match wanted.iter().find(|label| !known.contains(*label)) {
            _ if known.is_empty() => "give the DeploymentTargets `metadata.labels`".into(),
            Some(label) => suggestion(label, known.iter().map(String::as_str)),
            None => "a target must have all of them".into(),
        };
        let message = format!("no target has the labels {}", wanted.join(","));
        Err(Diagnostic::error(codes::USAGE, message).fix(fix).into())
    }

    /// Runs `work`. Rendered bytes are read only when they are needed, so that is when damage to the cache shows; then
    /// `work` runs once more, with a compiler that renders whatever was lost. It must have changed nothing by then.
    pub fn attempt<T>(&mut self, mut work: impl FnMut(&Self) -> Outcome<T>) -> Outcome<T> {
        let outcome = match work(self) {
            Err(problems) if is_cache_damage(&problems) => {
                self.take_statistics();
                self.setup.options.verify_packs = true;
                self.compiler = Compiler::new(self.world.clone(), self.setup.options.clone());
                work(self)
            }
            outcome => outcome,
        };
        self.world.cache.save();
        self.world.sources.save();
        outcome
    }

    /// Runs the check stage over trees that this renderer has made. What the cache has lost is rendered again.
    pub fn check(
        &mut self,
        trees: &[RenderedTree],
        request: CheckRequest,
    ) -> Outcome<Option<Report>> {
        match quotes::check_trees(&self.compiler, trees, request) {
            Err(problems) if is_cache_damage(&problems) => {
                let names: Vec<_> = trees
                    .iter()
                    .map(|rendered| rendered.tree.target.clone())
                    .collect();
                self.attempt(|again| {
                    quotes::check_trees(&again.compiler, &again.compiler.trees(&names)?.0, request)
                })
            }
            checked => checked,
        }
    }

    /// Returns what has happened since this was last asked.
    pub fn take_statistics(&self) -> Statistics {
        std::mem::take(
            &mut self
                .world
                .statistics
                .lock()
                .unwrap_or_else(PoisonError::into_inner),
        )
    }

    /// Returns the folders that hold what nyl writes, when it writes trees to `output`.
    pub fn written_folders(&self, output: Option<&Path>) -> Outcome<Vec<PathBuf>> {
        let root = &self.project().root;
        let mut folders = vec![local_folder(root), cache_root(root)];
        match output.and_then(without_links) {
            Some(output) if root.starts_with(&output) => {
                folders.extend(
                    self.compiler
                        .targets()?
                        .iter()
                        .map(|target| output.join(&target.published.prefix)),
                );
            }
            output => folders.extend(output),
        }
        Ok(folders)
    }

    /// Runs `work`, and hands it the means to wait for the state of the source. That is read meanwhile, since Git's status
    /// costs about as much as an unchanged render and needs nothing from it.
    pub(crate) fn beside_status<T>(
        &self,
        output: Option<&Path>,
        work: impl FnOnce(Box<dyn FnOnce() -> Result<SourceState, Diagnostic> + '_>) -> Outcome<T>,
    ) -> Outcome<T> {
        let project = self.project();
        let written = self.written_folders(output)?;
        std::thread::scope(|scope| {
            let source = scope.spawn(|| project.source_state(&written));
            work(Box::new(|| {
                source
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            }))
        })
    }

    /// Renders these targets into a folder.
    pub fn write_trees(
        &self,
        targets: &Targets,
        folder: &Path,
        permission: Permission,
    ) -> Compiled<Vec<RenderedTree>> {
        self.keep_values_of(Baseline::Folder(folder.into()));
        self.beside_status(Some(folder), |source| {
            let names = self.target_names(targets)?;
            let cache = &self.world.cache;
            let prefix = |name: &String| {
                self.compiler
                    .target(name)
                    .ok()
                    .map(|target| &target.published.prefix)
            };
            let prefixes: Vec<_> = names.iter().map(prefix).collect();
            // Confirming or assembling a tree keeps only one core busy.
            let (rendered, surveys) = std::thread::scope(|scope| {
                let surveys = scope.spawn(|| {
                    let memo = cache.outputs();
                    Vec::from_par_iter(
                        prefixes
                            .par_iter()
                            .map(|at| Survey::of(folder, (*at)?, memo)),
                    )
                });
                (
                    self.folder_trees(&names),
                    surveys.join().unwrap_or_default(),
                )
            });
            let (trees, warnings) = rendered?;
            self.require_rotated(&trees)?;
            match output::write(
                folder,
                &trees,
                &surveys,
                source,
                permission,
                cache.outputs(),
            ) {
                Ok(more) => Ok((trees, [warnings, more].concat())),
                Err(problems) => Err([warnings, problems].concat()),
            }
        })
    }
}
