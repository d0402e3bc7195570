//! Why a build fails, and what it warns of.

use std::ops::Range;

use nyl_yaml::Step;

use crate::Location;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a build fails. The message names objects and fields, and never a value, which may be secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub site: Option<Box<Site>>,
    /// The way to the field that is wrong, if settings could not be read.
    pub(crate) field: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// Kustomize refuses it too.
    Invalid,
    /// A file is outside its kustomization's folder, or a path leaves its repository.
    Restricted,
    /// It needs an exec or container plugin.
    Plugin,
    /// Kustomize may build it, but this crate cannot promise the same result.
    Unsupported,
    Limit,
    /// The host failed, and knows why.
    Host,
    /// A base has a chart, and must be asked for again with a namespace. No build ends with this.
    NamespaceWanted,
}

/// The place in a file that a problem is about.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub file: Location,
    pub position: Position,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Position {
    Start,
    /// A top-level field, and an item of its list.
    Field(&'static str, Option<usize>),
    /// Any field.
    Path(Vec<Step>),
    Bytes(Range<usize>),
}

/// Something that Kustomize does without a word, and that its user hardly wants.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Warning {
    pub kind: WarningKind,
    pub message: String,
    pub site: Option<Site>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WarningKind {
    /// A patch or a replacement selects no object, or names a part of one that is not there.
    Unmatched,
    /// Part of a patch has no effect, or not the one that it spells.
    Ignored,
    /// Data that nothing asked to remove is gone.
    Lost,
    /// An env file gives a key that Kubernetes refuses.
    InvalidKey,
}

impl Position {
    /// Returns the way to it from the top of its file, which is empty unless it is a field.
    pub fn steps(&self) -> Vec<Step> {
        match self {
            Self::Start | Self::Bytes(_) => Vec::new(),
            Self::Field(field, index) => {
                let field = Step::Key((*field).into());
                [field].into_iter().chain(index.map(Step::Index)).collect()
            }
            Self::Path(path) => path.clone(),
        }
    }
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            site: None,
            field: Vec::new(),
        }
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn unsupported(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unsupported, message)
    }

    /// Gives the error a site, unless it has a closer one already.
    pub(crate) fn at(mut self, file: &Location, position: Position) -> Self {
        self.site.get_or_insert_with(|| {
            Box::new(Site {
                file: file.clone(),
                position,
            })
        });
        self
    }

    /// Says that the field which the error is about is, or is inside, the one with this key.
    pub(crate) fn under(self, key: &str) -> Self {
        self.within(Step::Key(key.into()))
    }

    pub(crate) fn within(mut self, step: Step) -> Self {
        self.field.insert(0, step);
        self
    }

    /// Puts what the error is about before its message.
    pub(crate) fn about(mut self, subject: impl std::fmt::Display) -> Self {
        self.message = format!("{subject}: {}", self.message);
        self
    }
}

impl From<nyl_yaml::Error> for Error {
    fn from(error: nyl_yaml::Error) -> Self {
        let kind = match error.problem {
            nyl_yaml::Problem::Limit(_) => ErrorKind::Limit,
            _ => ErrorKind::Invalid,
        };
        Self::new(kind, error.to_string())
    }
}

impl From<nyl_yaml::NotJson> for Error {
    fn from(problem: nyl_yaml::NotJson) -> Self {
        Self::invalid(problem.to_string())
    }
}

impl Warning {
    pub(crate) fn new(kind: WarningKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            site: None,
        }
    }
}
