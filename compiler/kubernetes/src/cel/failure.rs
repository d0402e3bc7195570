//! Why an expression has no value. No text here quotes a value of an object, since that may be a Secret's.

use std::fmt;

use cel::ExecutionError;
use serde::{Deserialize, Serialize};

use super::data::RELAYED;

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// The API server would fail on it too, as for a field that is not there.
    Error(String),
    /// What the API server would make of it cannot be told here.
    Undecided(Undecided),
}

/// Why a result cannot be told. The variants differ in who can do something about it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Undecided {
    /// It depends on what only the API server knows.
    ServerOnly(String),
    /// It depends on an object that could have been supplied.
    NotSupplied(String),
    /// The expression is probably wrong.
    Mistake(String),
    TooCostly,
    /// It is about a change, and there is no earlier object.
    OnlyUpdates,
}

impl fmt::Display for Undecided {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ServerOnly(why) | Self::NotSupplied(why) | Self::Mistake(why) => why,
            Self::TooCostly => "it exceeds the cost limit",
            Self::OnlyUpdates => "it checks only updates",
        })
    }
}

impl Failure {
    pub(super) fn mistake(why: impl Into<String>) -> Self {
        Self::Undecided(Undecided::Mistake(why.into()))
    }

    /// Returns what an error in the evaluation of `source` means.
    pub(super) fn of(error: ExecutionError, source: &str) -> Self {
        match error {
            ExecutionError::NoSuchKey(key) if source.contains(&**key) => {
                Self::Error(format!("there is no `{key}`"))
            }
            // The key was computed from a value.
            ExecutionError::NoSuchKey(_) => Self::Error("a mapping has no such key".into()),
            ExecutionError::IndexOutOfBounds(_) => Self::Error("a list has no such item".into()),
            ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => {
                Self::Error("it divides by zero".into())
            }
            ExecutionError::Overflow(..) => Self::Error("a number overflows".into()),
            ExecutionError::FunctionError { function, message } if function == RELAYED => {
                Self::Error(message)
            }
            ExecutionError::FunctionError { function, .. } => {
                Self::Error(format!("`{function}` does not take this value"))
            }
            ExecutionError::UndeclaredReference(name) => {
                Self::mistake(format!("`{name}` is not known offline"))
            }
            ExecutionError::NoSuchOverload(overload) => Self::mistake(format!(
                "`{}` is not defined for ({})",
                overload.function().trim_start_matches('@'),
                overload.argument_types().join(", ")
            )),
            _ => Self::mistake("the types of its values do not go together"),
        }
    }
}
