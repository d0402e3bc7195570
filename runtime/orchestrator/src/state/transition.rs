//! The commit that an operation writes to each state branch: the audit trail.

use std::collections::{BTreeMap, BTreeSet};

use nyl_environment::plan::{Status, Verdicts};
use nyl_environment::state::State;
use nyl_host::git::{Oid, RefUpdate, Result};

use super::{Lease, PastRun, StateHeads, StateSnapshot, StateStore};

/// One operation's change to the state, with all that its commit message says.
#[derive(Clone)]
pub struct Transition<'t> {
    /// The lease of the operation, which says who does what and why.
    pub lease: &'t Lease,
    pub before: Option<&'t State>,
    pub after: &'t State,
    pub verdicts: &'t Verdicts,
    pub source_commits: BTreeSet<String>,
    /// Further lines for the message.
    pub notes: Vec<String>,
    /// The lease of a dead run whose checkpoints the operation has imported.
    pub taken_over: Option<&'t Lease>,
    /// Whether to commit to both branches if either changes.
    pub paired: bool,
}

impl StateStore {
    /// Writes a whole operation in one push, for somebody who found the lease free, or found it dead and imported its
    /// run. Returns `None` if another writer came first. With `takes_over`, it deletes the refs of earlier runs.
    pub fn commit(
        &self,
        snapshot: &StateSnapshot,
        transition: &Transition<'_>,
        takes_over: bool,
    ) -> Result<Option<StateHeads>> {
        let (heads, mut updates) = self.write_transition(snapshot.heads, transition)?;
        if updates.is_empty() && !(takes_over && snapshot.has_leftovers()) {
            return Ok(Some(heads));
        }
        if snapshot.is_archived {
            updates = self.branch_updates(StateHeads::default(), heads);
        }
        updates.extend(if takes_over {
            self.clearing(snapshot)
        } else {
            vec![]
        });
        Ok(self
            .push_once(
                snapshot,
                &Lease {
                    heads,
                    ..transition.lease.clone()
                },
                &updates,
            )?
            .then_some(heads))
    }

    /// Writes a transition's commits on top of `heads`. Other environments may share those branches, so only this one's
    /// documents are touched.
    pub(super) fn write_transition(
        &self,
        heads: StateHeads,
        transition: &Transition<'_>,
    ) -> Result<(StateHeads, Vec<RefUpdate>)> {
        let [desired, observed] = self.edits(transition.before, transition.after)?;
        let both = transition.paired && !(desired.is_empty() && observed.is_empty());
        let message = transition.message();
        let mut updates = vec![];
        let mut write = |name: &String, from: Option<Oid>, edits: Vec<_>| -> Result<Option<Oid>> {
            if edits.is_empty() && !both {
                return Ok(from);
            }
            let tree = self.repository.write_tree(from, edits)?;
            let to = Some(
                self.repository
                    .write_commit(tree, from, &self.author, &message)?,
            );
            updates.push(RefUpdate {
                name: name.clone(),
                from,
                to,
            });
            Ok(to)
        };
        let desired = write(&self.location.desired, heads.desired, desired)?;
        let observed = write(&self.location.observed, heads.observed, observed)?;
        Ok((StateHeads { desired, observed }, updates))
    }
}

impl Transition<'_> {
    pub(super) fn message(&self) -> String {
        let paragraphs = [
            vec![self.headline()],
            self.results(),
            self.notes.clone(),
            self.trailers(),
        ];
        let mut texts = vec![];
        for lines in paragraphs.iter().filter(|lines| !lines.is_empty()) {
            let lines = lines.iter().map(|line| one_line(line) + "\n");
            texts.push(lines.collect::<String>());
        }
        texts.join("\n")
    }

    /// Returns a line such as `reconcile dev: 2 current, 1 executed`.
    fn headline(&self) -> String {
        let mut counts = BTreeMap::<String, usize>::new();
        for (_, verdict) in self.verdicts.iter() {
            *counts.entry(verdict.status.to_string()).or_default() += 1;
        }
        let counts: Vec<_> = counts
            .iter()
            .map(|(status, count)| format!("{count} {status}"))
            .collect();
        let environment = &self.after.environment.name;
        let headline = format!(
            "{} {environment}: {}",
            self.lease.operation,
            counts.join(", ")
        );
        headline.trim_end_matches([':', ' ']).into()
    }

    /// Returns a line for each unit, followed by one for each of its facts.
    fn results(&self) -> Vec<String> {
        let mut lines = vec![];
        for (unit, verdict) in self.verdicts.iter() {
            let mut line = format!("- {unit} ({}) {}", verdict.kind, verdict.status);
            if verdict.status == Status::Released {
                line += " (NYL-UNIT-RELEASED)";
            }
            if !verdict.detail.is_empty() {
                line += &format!(": {}", verdict.detail);
            }
            lines.push(line);
            for (name, fact) in &verdict.facts {
                lines.push(format!("  {name}: {fact}"));
            }
        }
        lines
    }

    fn trailers(&self) -> Vec<String> {
        let Lease {
            operation,
            run,
            requested,
            link,
            ..
        } = self.lease;
        let mut trailers = vec![
            format!("Nyl-Operation: {}", operation.replace(' ', "-")),
            format!("Nyl-Run-Id: {run}"),
            format!("Nyl-Environment: {}", self.after.environment.name),
        ];
        for commit in &self.source_commits {
            trailers.push(format!("Nyl-Source-Commit: {commit}"));
        }
        trailers.push(format!("Nyl-Requested-By: {}", requested.by));
        trailers.push(match &requested.reason {
            Some(reason) => format!("Nyl-Reason: {reason}"),
            None => format!("Nyl-Reason: {operation} requested"),
        });
        trailers.extend(link.iter().map(|link| format!("Nyl-CI-Url: {link}")));
        // A run that died wrote no commit of its own.
        if let Some(dead) = self.taken_over {
            trailers.push(format!(
                "Nyl-Took-Over: {}",
                serde_json::json!(PastRun::of_lease(dead, "died"))
            ));
        }
        trailers
    }
}

/// Replaces line breaks, so that a text cannot pass for a trailer.
fn one_line(text: &str) -> String {
    text.replace(
        |c: char| c.is_control() || matches!(c, '\u{2028}' | '\u{2029}'),
        " ",
    )
}
