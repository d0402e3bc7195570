//! What a check says about an object.

use std::fmt;

use nyl_diagnostic::{Code, Diagnostic};
use nyl_kubernetes::cel::Undecided;
use nyl_yaml::{Step, Value};
use serde::{Deserialize, Serialize};

/// What is wrong with an object. It has no position, so that it stays true while the object's bytes do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub code: Code,
    /// The keys and list positions that lead to the field.
    pub(in crate::check) path: Vec<Value>,
    pub message: String,
    pub(in crate::check) fix: Option<String>,
    /// The name of the admission policy that says so.
    pub(in crate::check) policy: Option<String>,
    /// How many bytes at the end of the message a `messageExpression` computed.
    pub(in crate::check) computed: usize,
}

/// A text that a `messageExpression` computed. It may hold any value of its object, before or after a change.
pub struct Quote<'q> {
    pub target: Option<&'q str>,
    pub sides: [Option<&'q Value>; 2],
    pub text: &'q str,
}

/// Returns the text of a quote without its secrets. No computed text leaves the check stage in another way.
pub type QuoteMask<'m> = &'m dyn Fn(Quote<'_>) -> Result<String, Diagnostic>;

/// What gives a verdict on an object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::check) enum Judge {
    /// A policy, by its name.
    Policy(String),
    /// A rule of a CRD, by its text.
    Rule(String),
    /// The server's check of a change to this field.
    Change(String),
}

/// A verdict that could not be given.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::check) struct Unchecked {
    pub judge: Judge,
    pub why: Undecided,
}

impl fmt::Display for Unchecked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.judge {
            Judge::Policy(name) => write!(f, "the policy `{name}`: {}", self.why),
            Judge::Rule(source) => write!(f, "the rule `{source}`: {}", self.why),
            Judge::Change(field) => write!(f, "the change of {field}: {}", self.why),
        }
    }
}

/// What the expressions of CRDs and policies say about one object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::check) struct Remarks {
    pub findings: Vec<Finding>,
    pub undecided: Vec<Unchecked>,
}

impl Remarks {
    pub fn extend(&mut self, other: Self) {
        self.findings.extend(other.findings);
        self.undecided.extend(other.undecided);
    }
}

/// One step of the way to a field, while an object is walked.
#[derive(Clone, Copy)]
pub(super) enum Part<'v> {
    Key(&'v str),
    Index(usize),
}

impl Finding {
    pub(super) fn of_field(field: &str, code: Code, message: String, fix: String) -> Self {
        Self {
            message,
            fix: Some(fix),
            ..Self::at(&[Part::Key(field)], code, "")
        }
    }

    /// Returns a finding whose message is the field's name and then `what`.
    pub(super) fn at(path: &[Part<'_>], code: Code, what: &str) -> Self {
        let step = |part: &Part<'_>| match *part {
            Part::Key(key) => key.into(),
            Part::Index(at) => at.into(),
        };
        let path: Vec<_> = path.iter().map(step).collect();
        Self {
            code,
            message: format!("{} {what}", field_name(&path)),
            path,
            fix: None,
            policy: None,
            computed: 0,
        }
    }

    /// Takes the secrets out of the computed part of the message.
    pub(in crate::check) fn mask(
        &mut self,
        mask: QuoteMask<'_>,
        target: Option<&str>,
        sides: [Option<&Value>; 2],
    ) -> Result<(), Diagnostic> {
        if self.computed > 0 {
            let computed = std::mem::take(&mut self.computed);
            let text = &self.message.split_off(self.message.len() - computed);
            self.message += &mask(Quote {
                target,
                sides,
                text,
            })?;
        }
        Ok(())
    }

    pub(in crate::check) fn steps(&self) -> Vec<Step> {
        let key = |step: &Value| Step::Key(step.as_str().unwrap_or_default().into());
        self.path
            .iter()
            .map(|step| {
                step.as_u64()
                    .map_or_else(|| key(step), |at| Step::Index(at as usize))
            })
            .collect()
    }

    /// Returns the field as a JSON Pointer.
    pub fn pointer(&self) -> String {
        let part = |step: &Value| {
            step.as_str().map_or_else(
                || step.to_string(),
                |key| key.replace('~', "~0").replace('/', "~1"),
            )
        };
        self.path
            .iter()
            .map(|step| format!("/{}", part(step)))
            .collect()
    }
}

/// Returns a field as a message names it.
pub(in crate::check) fn field_name(path: &[Value]) -> String {
    let shown = path.iter().map(|step| match step.as_str() {
        Some(key) if key.contains(['.', '/', ' ']) => format!("[{key:?}]"),
        Some(key) => format!(".{}", key.escape_debug()),
        None => format!("[{step}]"),
    });
    match shown.collect::<String>().trim_start_matches('.') {
        "" => "it".into(),
        name => format!("`{name}`"),
    }
}

/// Returns the text of a rule or a message on one line.
pub(in crate::check) fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    Vec::from_iter(words.filter(|word| !word.is_empty())).join(" ")
}
