//! Keeps trees up to date while the project is edited: one live database, which file events tell what to read again.

mod follow;
mod inbox;
mod live;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use follow::Outdated;
use inbox::Inbox;
use live::Live;
use nyl_compiler::check::schemas::{CheckRequest, Report};
use nyl_compiler::compare::{Comparison, ObjectPair, TreeView};
use nyl_compiler::target::SourceState;
use nyl_compiler::{Compiled, RenderedTree};
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes};
use rayon::prelude::*;

use crate::baseline::Baseline;
use crate::cache::gc;
use crate::output::{self, Permission};
use crate::quotes;
use crate::{Project, Renderer, Setup, Targets};

/// Events can be lost without notice, on a network or a container's mount for one. So after this long without any,
/// everything is looked at again.
const SWEEP: Duration = Duration::from_secs(2);
/// In a large project that happens less often, so that an idle watch takes one part in this many of a core.
const SWEEP_SHARE: u32 = 100;

pub struct Watch {
    pub project: Project,
    pub setup: Setup,
    pub targets: Targets,
    /// Without one, nothing is written.
    pub output: Option<PathBuf>,
    pub permission: Permission,
    pub validation: CheckRequest,
}

/// A render that there is something to say about.
pub struct Update<'u> {
    /// `None` after an error, which has left the trees as they were.
    pub trees: Option<(&'u Renderer, Vec<Updated>)>,
    /// Every error, or the warnings that the last update did not have.
    pub diagnostics: Diagnostics,
    /// Of the trees, which are written whatever it says. `None` without trees, or with validation off.
    pub validation: Option<Validated>,
    /// Since the first event, waiting included.
    pub elapsed: Duration,
}

pub struct Updated {
    pub rendered: RenderedTree,
    /// `None` for a target's first tree.
    pub changes: Option<Vec<ObjectPair>>,
}

pub struct Validated {
    pub report: Outcome<Report>,
    /// Whether it finds other faults than the last did.
    pub differs: bool,
}

/// All that decides the bytes in the output folder.
type Rendered = (Vec<RenderedTree>, SourceState);

/// Events that no finished render has answered yet.
#[derive(Clone, Copy)]
struct Cause {
    since: Instant,
    /// Someone is waiting to hear what came of it, even if that is nothing.
    is_save: bool,
}

struct Session {
    watch: Watch,
    inbox: Inbox,
    good: Option<Rendered>,
    /// What there was to say about the last render.
    shown: Diagnostics,
    /// What the last validation found, or why it could not run.
    faults: Option<Diagnostics>,
}

impl Watch {
    /// Renders and reports until a signal ends it, or `report` fails.
    pub fn run(self, mut report: impl FnMut(Update<'_>) -> Outcome<()>) -> Outcome<()> {
        let inbox = Inbox::open()?;
        let mut live = Live::new(&self, &inbox.follower);
        let mut session = Session {
            watch: self,
            inbox,
            good: None,
            shown: Vec::new(),
            faults: None,
        };
        let mut outdated = Outdated::default();
        let mut cause = Some(Cause {
            since: Instant::now(),
            is_save: true,
        });
        let mut pause = SWEEP;
        while !session.inbox.is_stopped {
            let started = Instant::now();
            gc::resume();
            let rendered = match live.refresh(&outdated, cause.is_some()) {
                Ok(renderer) => session.render(renderer),
                Err(problems) => Some(Err(problems)),
            };
            if let Some(rendered) = rendered {
                let cause = cause.take();
                live.note(rendered.as_ref().err());
                match session.conclude(
                    live.renderer(),
                    rendered,
                    cause.unwrap_or(Cause {
                        since: started,
                        is_save: false,
                    }),
                ) {
                    Some(update) => report(update)?,
                    None if cause.is_none() => {
                        pause = (started.elapsed() * SWEEP_SHARE).clamp(SWEEP, SWEEP * 15)
                    }
                    None => {}
                }
                live.rest();
            }
            outdated = session.next(pause, live.git_lock(), &mut cause);
        }
        Ok(())
    }
}

impl Session {
    /// Waits for the next reason to render.
    fn next(
        &mut self,
        pause: Duration,
        git_lock: Option<PathBuf>,
        cause: &mut Option<Cause>,
    ) -> Outdated {
        if self.inbox.pending.is_none() && !self.inbox.is_stopped {
            self.inbox.wait(pause);
        }
        self.inbox.settle(git_lock.as_deref());
        let Some((outdated, since)) = self.inbox.pending.take() else {
            return Outdated::all();
        };
        outdated.log();
        cause
            .get_or_insert(Cause {
                since,
                is_save: false,
            })
            .is_save |= outdated.has_save();
        outdated
    }

    /// `None` if the render was out of date before it ended.
    fn render(&mut self, renderer: &mut Renderer) -> Option<Compiled<Rendered>> {
        let worker = renderer.clone();
        let rendering = self.inbox.rendering();
        let watch = &self.watch;
        std::thread::scope(|scope| {
            let work = scope.spawn(move || {
                let _rendering = rendering;
                nyl_compiler::unless_cancelled(move || render(&worker, watch))
            });
            let is_wanted = self.inbox.await_render();
            if !is_wanted {
                renderer.compiler.cancel();
            }
            work.join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
                .filter(|_| is_wanted)
        })
    }

    fn conclude<'r>(
        &mut self,
        renderer: Option<&'r Renderer>,
        rendered: Compiled<Rendered>,
        cause: Cause,
    ) -> Option<Update<'r>> {
        let written = rendered.and_then(|(rendered, mut warnings)| {
            warnings.extend(renderer.map_or(Ok(Vec::new()), |renderer| {
                self.write(renderer, &rendered, cause)
            })?);
            let elapsed = cause.since.elapsed();
            Ok((self.compare(rendered)?, warnings, elapsed))
        });
        let (trees, mut found, elapsed) = match written {
            Ok((trees, warnings, elapsed)) => (Some(trees), warnings, elapsed),
            Err(problems) => (None, problems, cause.since.elapsed()),
        };
        if self.inbox.follower.lock().is_exhausted {
            let message = "the system watches no more folders, so some changes are noticed late";
            found.push(
                Diagnostic::warning(codes::IO, message).fix("raise `fs.inotify.max_user_watches`"),
            );
        }
        let validation = renderer
            .filter(|_| trees.is_some())
            .and_then(|renderer| self.validate(renderer));
        let before = std::mem::replace(&mut self.shown, found.clone());
        let is_news = match &trees {
            None => found != before,
            Some(trees) => {
                found.retain(|warning| !before.contains(warning));
                let has_changed = |tree: &Updated| {
                    tree.changes
                        .as_ref()
                        .is_none_or(|changes| !changes.is_empty())
                };
                trees.iter().any(has_changed)
                    || !found.is_empty()
                    || before.iter().any(Diagnostic::is_error)
            }
        };
        let is_news = is_news
            || validation
                .as_ref()
                .is_some_and(|validated| validated.differs);
        let update = Update {
            trees: renderer.zip(trees),
            diagnostics: found,
            validation,
            elapsed,
        };
        (is_news || cause.is_save).then_some(update)
    }

    /// After the write, which so never waits for it.
    fn validate(&mut self, renderer: &Renderer) -> Option<Validated> {
        let report = quotes::check_trees(
            &renderer.compiler,
            &self.good.as_ref()?.0,
            self.watch.validation,
        )
        .transpose();
        let faults = report
            .as_ref()
            .map(|report| report.as_ref().map_or_else(Clone::clone, Report::findings));
        let differs = std::mem::replace(&mut self.faults, faults) != self.faults;
        report.map(|report| Validated { report, differs })
    }

    /// Whoever works in the output folder is left alone for as long as the source is.
    fn write(
        &self,
        renderer: &Renderer,
        (trees, source): &Rendered,
        cause: Cause,
    ) -> Outcome<Diagnostics> {
        let is_written = |(old, state): &Rendered| {
            state == source
                && old
                    .iter()
                    .map(|old| &old.tree)
                    .eq(trees.iter().map(|new| &new.tree))
        };
        let has_failed = self.shown.iter().any(Diagnostic::is_error);
        match &self.watch.output {
            Some(folder)
                if cause.is_save || has_failed || !self.good.as_ref().is_some_and(is_written) =>
            {
                let memo = renderer.world.cache.outputs();
                output::write(
                    folder,
                    trees,
                    &[],
                    || Ok(source.clone()),
                    self.watch.permission,
                    memo,
                )
            }
            _ => Ok(Vec::new()),
        }
    }

    fn compare(&mut self, rendered: Rendered) -> Outcome<Vec<Updated>> {
        let (before, _) = self.good.replace(rendered.clone()).unwrap_or_default();
        let updated = rendered.0.into_par_iter().map(|rendered| {
            let old = before
                .iter()
                .find(|old| old.tree.target == rendered.tree.target);
            Ok(Updated {
                changes: old.map(|old| changed_objects(old, &rendered)).transpose()?,
                rendered,
            })
        });
        updated.collect()
    }
}

fn changed_objects(
    before: &RenderedTree,
    after: &RenderedTree,
) -> Result<Vec<ObjectPair>, Diagnostic> {
    if Arc::ptr_eq(&before.tree, &after.tree) {
        return Ok(Vec::new());
    }
    Ok(Comparison::new(TreeView::rendered(before)?, TreeView::rendered(after)?, &[])?.pairs)
}

fn render(renderer: &Renderer, watch: &Watch) -> Compiled<Rendered> {
    let folder = watch.output.clone();
    renderer.keep_values_of(folder.map_or(Baseline::None, Baseline::Folder));
    let trees = || renderer.folder_trees(&renderer.target_names(&watch.targets)?);
    let ((trees, warnings), source) = match watch.output.as_deref() {
        None => (trees()?, SourceState::default()),
        output => renderer.beside_status(output, |source| Ok((trees()?, source()?)))?,
    };
    Ok((
        (trees, source),
        [renderer.warnings.clone(), warnings].concat(),
    ))
}
