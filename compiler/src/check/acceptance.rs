//! Holding hazards and warnings against the `[[accept]]` entries of `nyl.toml` and the `--accept` flags of a run.

use std::collections::BTreeSet;

use nyl_diagnostic::{Class, Code, Diagnostic, Diagnostics, Severity, codes, suggestion};
use nyl_yaml::Value;

use super::hazards::Hazard;
use crate::db::{Acceptance, SubjectGlob};
use crate::project::settings;

const NAMES_ON_A_LINE: usize = 4;

/// The acceptances of one run. It remembers which of them have matched something, so that the rest can be reported.
#[derive(Clone, Debug, Default)]
pub struct Acceptances {
    /// Those of `nyl.toml`, and then those of the command line.
    all: Vec<Acceptance>,
    from_settings: usize,
    used: BTreeSet<usize>,
}

impl Acceptances {
    pub(crate) fn new(from_settings: &[Acceptance], from_flags: &[Acceptance]) -> Self {
        Self {
            all: [from_settings, from_flags].concat(),
            from_settings: from_settings.len(),
            used: BTreeSet::new(),
        }
    }

    /// Returns the reason of an acceptance that covers a problem of a target, or of the project as a whole.
    fn reason_for(&mut self, problem: &Diagnostic, target: Option<&str>) -> Option<String> {
        self.reason(problem.code, problem.subject(), target)
    }

    pub(crate) fn covers(&mut self, code: Code, subject: &str, target: Option<&str>) -> bool {
        self.reason(code, subject, target).is_some()
    }

    fn reason(&mut self, code: Code, subject: &str, target: Option<&str>) -> Option<String> {
        let mut reason = None;
        for (number, entry) in self.all.iter().enumerate() {
            if entry.code == code && entry.applies_to(target) && entry.subject.matches(subject) {
                self.used.insert(number);
                reason.get_or_insert_with(|| entry.reason.to_string());
            }
        }
        reason
    }

    /// Drops the warnings that are accepted. A [`Class::Refusal`] that is not accepted becomes an error.
    ///
    /// Such a refusal is stored as a warning, so that accepting it renders nothing again.
    pub fn filter(&mut self, diagnostics: Diagnostics, target: Option<&str>) -> Diagnostics {
        let mut kept = Vec::new();
        for problem in diagnostics {
            if problem.is_error() {
                kept.push(problem);
            } else if self.reason_for(&problem, target).is_none() {
                let is_refusal = problem.code.class() == Class::Refusal;
                kept.push(if is_refusal {
                    refusal(problem, target.as_slice())
                } else {
                    problem
                });
            }
        }
        kept
    }

    pub(crate) fn judge(&mut self, problem: Diagnostic, target: &str) -> Hazard {
        Hazard {
            accepted: self.reason_for(&problem, Some(target)),
            problem,
        }
    }

    /// Counts what `other`, a copy of these acceptances, has matched.
    pub fn merge(&mut self, other: &Self) {
        self.used.extend(&other.used);
    }

    /// Reports the acceptances of hazards that have matched nothing in the targets that were `compared`. One that may
    /// be meant for another of the project's `targets` gets only a note.
    pub fn unused_for_hazards(&self, compared: &[&str], targets: &[&str]) -> Diagnostics {
        let mut reports = Vec::new();
        for (number, entry) in self
            .unused()
            .filter(|(_, entry)| entry.code.class() == Class::Hazard)
        {
            let is_meant = |target: &&&str| entry.applies_to(Some(target));
            if compared.iter().any(|target| is_meant(&target)) {
                let mut report = self.unused_report(number);
                let is_flag = number >= self.from_settings;
                if !is_flag
                    && targets
                        .iter()
                        .filter(is_meant)
                        .any(|target| !compared.contains(target))
                {
                    report.severity = Severity::Note;
                    report.message += &format!(" in {}", compared.join(", "));
                }
                reports.push(report);
            }
        }
        reports
    }

    /// Reports the other acceptances that have matched nothing once the whole project was checked, and those of any
    /// kind that name none of its `targets`.
    pub(crate) fn unused_in_project(&self, targets: &[&str], has_units: bool) -> Diagnostics {
        let mut reports = Vec::new();
        for (number, entry) in self.unused() {
            let mut named = entry.targets.iter().flatten();
            match named.find(|name| !targets.contains(&name.as_str())) {
                // A unit's inline target is not among the project's.
                Some(_) if has_units => {}
                Some(name) => reports.push(
                    self.unused_report(number)
                        .note(format!("there is no target named `{name}`"))
                        .fix(suggestion(name, targets.iter().copied())),
                ),
                // A publication unit compares its names with other environments only when it runs.
                None if has_units && entry.code == codes::CATALOG_NAME => {}
                None if !matches!(entry.code.class(), Class::Hazard | Class::Finding) => {
                    reports.push(self.unused_report(number))
                }
                None => {}
            }
        }
        reports
    }

    /// Reports the acceptances of findings that have matched nothing once all `targets` were validated.
    pub(crate) fn unused_for_findings(&self, targets: &[&str]) -> Diagnostics {
        let is_stale = |entry: &Acceptance| {
            let mut named = entry.targets.iter().flatten();
            entry.code.class() == Class::Finding
                && named.all(|name| targets.contains(&name.as_str()))
        };
        let stale = self.unused().filter(|(_, entry)| is_stale(entry));
        stale
            .map(|(number, _)| self.unused_report(number))
            .collect()
    }

    fn unused(&self) -> impl Iterator<Item = (usize, &Acceptance)> {
        self.all
            .iter()
            .enumerate()
            .filter(|(number, _)| !self.used.contains(number))
    }

    fn unused_report(&self, number: usize) -> Diagnostic {
        let Acceptance { code, subject, .. } = &self.all[number];
        let entry = if number < self.from_settings {
            format!(
                "the `[[accept]]` entry of {} for {code} and `{subject}`",
                settings::FILE
            )
        } else {
            format!("`--accept {code}={subject}`")
        };
        Diagnostic::warning(codes::ACCEPT_UNUSED, format!("{entry} matches nothing"))
            .about(code.name())
    }
}

/// Returns the error for a problem that is not accepted, with the entry that would accept it after its own fix.
pub fn refusal(mut problem: Diagnostic, targets: &[&str]) -> Diagnostic {
    let fix = format!(
        "{}\nif it is meant, pass --accept {}, or add this to {}:\n{}",
        problem.advice(),
        shell_word(&format!(
            "{}={}",
            problem.code,
            SubjectGlob::only(problem.subject())
        )),
        settings::FILE,
        entry_for(&problem, targets)
    );
    problem.severity = Severity::Error;
    problem.fix(fix)
}

/// Returns the TOML of an entry that accepts exactly this problem in these targets, or in the project if there are none.
pub fn entry_for(problem: &Diagnostic, targets: &[&str]) -> String {
    // A JSON string is a TOML string too.
    let subject = Value::from(SubjectGlob::only(problem.subject()));
    let mut entry = format!(
        "[[accept]]\ncode = \"{}\"\nsubject = {subject}\n",
        problem.code
    );
    if !targets.is_empty() {
        let names = targets.iter().map(|name| Value::from(*name).to_string());
        let names = Vec::from_iter(names);
        // Reports shorten long lines.
        let lines = Vec::from_iter(names.chunks(NAMES_ON_A_LINE).map(|line| line.join(", ")));
        entry += &format!("targets = [{}]\n", lines.join(",\n  "));
    }
    entry + "reason = \"say why\""
}

fn shell_word(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_=/.:".contains(c);
    if text.chars().all(is_plain) {
        text.into()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
