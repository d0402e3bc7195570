//! Rendering over a baseline, and what there is to say about the generated values afterwards.

use std::sync::PoisonError;

use jiff::{SignedDuration, Timestamp};
use nyl_compiler::release::chart::Fate;
use nyl_compiler::target::GeneratedObject;
use nyl_compiler::{Compiled, RenderedTree, World};
use nyl_diagnostic::{Diagnostic, Diagnostics, Outcome, codes, of_targets, suggestion};

use super::Renderer;
use crate::baseline::{Baseline, rotation_warnings};

/// How long before a certificate expires each render warns of it.
const EXPIRY_NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

impl Renderer {
    /// Chooses the trees whose generated values are kept. A compiler that has already rendered over others must be
    /// told to look at [`nyl_compiler::db::Watched::Baseline`] again.
    pub(crate) fn keep_values_of(&self, baseline: Baseline) {
        *self
            .world
            .baseline
            .lock()
            .unwrap_or_else(PoisonError::into_inner) = baseline;
    }

    /// Returns the trees of these targets, with a warning for each certificate that is about to expire.
    pub(crate) fn kept_trees(&self, names: &[String]) -> Compiled<Vec<RenderedTree>> {
        let (trees, mut warnings) = self.compiler.trees(names)?;
        let now = Timestamp::try_from(self.world.now()).unwrap_or_default();
        warnings.extend(of_targets(trees.iter().map(
            |RenderedTree { tree, .. }| {
                let expiring = tree
                    .generated
                    .iter()
                    .filter_map(|object| expiry_warning(object, now));
                let acceptances = &mut self.compiler.acceptances();
                (
                    &*tree.target,
                    acceptances.filter(expiring.collect(), Some(&tree.target)),
                )
            },
        )));
        Ok((trees, warnings))
    }

    /// Returns the trees for an output folder. No hazard stops a write to one, so each lost value is a warning.
    pub(crate) fn folder_trees(&self, names: &[String]) -> Compiled<Vec<RenderedTree>> {
        let (trees, mut warnings) = self.kept_trees(names)?;
        warnings.extend(of_targets(trees.iter().map(
            |RenderedTree { tree, .. }| {
                (
                    &*tree.target,
                    tree.generated
                        .iter()
                        .flat_map(|it| rotation_warnings(&it.identity, &it.values))
                        .collect(),
                )
            },
        )));
        Ok((trees, warnings))
    }

    /// Returns the trees `own` with the generated values of `others`, so that the two can be compared. Two renders over
    /// one baseline need not agree on the values that it lacks.
    pub(crate) fn with_values_of(
        &self,
        others: &[RenderedTree],
        own: &[RenderedTree],
        names: &[String],
    ) -> Outcome<Vec<RenderedTree>> {
        let mut fields = generated(own).flat_map(|object| &object.values.fields);
        if fields.all(|field| field.fate == Fate::Kept) {
            return Ok(own.into());
        }
        let mut again = self.beside(self.project().clone(), &[])?;
        again.keep_values_of(Baseline::Rendered(others.into()));
        Ok(again.attempt(|again| again.compiler.trees(names))?.0)
    }

    /// Fails on each rotation that names no object with generated values, since a misspelt one would pass for done.
    pub(crate) fn require_rotated(&self, trees: &[RenderedTree]) -> Outcome<()> {
        let mut problems = Diagnostics::new();
        for rotation in &self.world.rotations {
            if generated(trees).any(|object| object.is_named_by(rotation)) {
                continue;
            }
            let known: Vec<_> = generated(trees)
                .map(|it| it.rotation().to_string())
                .collect();
            let message =
                format!("--rotate {rotation} names no object that holds a generated value");
            let problem = Diagnostic::error(codes::USAGE, message);
            problems.push(if known.is_empty() {
                problem.fix("leave it out, because no chart here generates a value")
            } else {
                problem.fix(suggestion(
                    &rotation.to_string(),
                    known.iter().map(String::as_str),
                ))
            });
        }
        if problems.is_empty() {
            Ok(())
        } else {
            Err(problems)
        }
    }
}

fn generated(trees: &[RenderedTree]) -> impl Iterator<Item = &GeneratedObject> {
    trees.iter().flat_map(|rendered| &rendered.tree.generated)
}

/// A kept certificate is never renewed unasked, so it must not run out unnoticed. One that was just issued is as good
/// as the chart makes it.
fn expiry_warning(object: &GeneratedObject, now: Timestamp) -> Option<Diagnostic> {
    let kept = object
        .values
        .fields
        .iter()
        .filter(|field| field.fate == Fate::Kept);
    let (seconds, field) = kept.filter_map(|it| Some((it.expires?, &it.path))).min()?;
    let expires = Timestamp::from_second(seconds).ok()?;
    if expires.duration_since(now) > EXPIRY_NOTICE {
        return None;
    }
    let verb = if expires < now { "expired" } else { "expires" };
    let message = format!(
        "the generated certificate in {field} of {} {verb} on {}",
        object.identity,
        expires.strftime("%Y-%m-%d")
    );
    let fix = format!("pass `--rotate {}` to issue a new one", object.rotation());
    Some(Diagnostic::warning(codes::CERTIFICATE_EXPIRES, message).fix(fix))
}
