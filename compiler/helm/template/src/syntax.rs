//! The parsed form. Functions and variables are resolved, and text stays in the source.

use std::ops::Range;
use std::sync::Arc;

use crate::Function;

/// One file, or one string given to `tpl`.
pub struct Template {
    pub(crate) source: Arc<[u8]>,
    pub(crate) main: Tree,
    pub(crate) defined: Vec<(Box<[u8]>, Tree)>,
}

impl Template {
    pub fn source(&self) -> &[u8] {
        &self.source
    }
}

pub(crate) struct Tree {
    pub body: Block,
    /// How many variables are alive at once, `$` included.
    pub slots: usize,
    /// Only white space: such a definition does not replace an earlier one.
    pub blank: bool,
}

pub(crate) type Block = Box<[Node]>;

/// An offset into the source.
pub(crate) type At = u32;

pub(crate) enum Node {
    Text(Range<u32>),
    Action(Pipeline),
    /// An `if` or `with` and its `else if` or `else with` arms.
    Choice {
        arms: Box<[(Pipeline, Block)]>,
        otherwise: Block,
        sets_dot: bool,
    },
    Range {
        over: Pipeline,
        body: Block,
        otherwise: Block,
    },
    Call {
        at: At,
        name: Box<[u8]>,
        argument: Option<Pipeline>,
    },
    Break,
    Continue,
}

pub(crate) struct Pipeline {
    pub at: At,
    pub targets: Box<[Variable]>,
    pub commands: Box<[Command]>,
}

/// A slot, or the name of a variable that Go's parser accepts but that does not exist when the template runs.
pub(crate) enum Variable {
    Slot(u32),
    Undefined(Box<str>),
}

pub(crate) struct Command {
    pub head: Operand,
    pub arguments: Box<[Operand]>,
}

pub(crate) struct Operand {
    pub at: At,
    pub term: Term,
    pub fields: Box<[Name]>,
}

pub(crate) enum Term {
    Dot,
    Nil,
    Bool(bool),
    Number(Number),
    Str(Text),
    Variable(Variable),
    Function(&'static Function),
    Pipeline(Box<Pipeline>),
}

pub(crate) enum Text {
    Source(Range<u32>),
    Unescaped(Box<[u8]>),
}

/// A constant has no type until it meets a parameter.
#[derive(Clone, Copy)]
pub(crate) enum Number {
    Int(i64),
    Float(f64),
    /// Fits `uint64` only.
    Huge(f64),
    Complex,
}

pub(crate) struct Name {
    pub prefix: u64,
    pub range: Range<u32>,
}

pub(crate) fn slice<'s>(source: &'s [u8], range: &Range<u32>) -> &'s [u8] {
    &source[range.start as usize..range.end as usize]
}
