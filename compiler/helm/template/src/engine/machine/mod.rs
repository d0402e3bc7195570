//! Runs templates. This file keeps the templates by name and the stack of calls, `control` runs the
//! nodes of a block, `evaluate` computes the value of a pipeline, and `prints` remembers what
//! printed what.

mod control;
mod evaluate;
mod prints;

use std::any::Any;

use rustc_hash::FxHashMap;

use self::prints::PrintLog;
use crate::engine::syntax::{Offset, Tree};
use crate::limits::{MAX_CALLS, MAX_INCLUDES};
use crate::text::{lossy, replace};
use crate::{Error, Frame, Heap, Library, Result, Template, Value};

/// The file name that errors show for a string that `tpl` runs.
const TPL: &str = "<tpl>";

/// A template that can be called by name.
#[derive(Clone, Copy)]
struct CallableTemplate<'a> {
    file: &'a str,
    source: &'a [u8],
    tree: &'a Tree,
}

/// A running template, and where in it the current function or template was called.
#[derive(Clone, Copy)]
pub struct CallSite<'a> {
    pub file: &'a str,
    pub offset: u32,
    source: &'a [u8],
    included_as: Option<&'a [u8]>,
}

impl CallSite<'_> {
    pub fn frame(&self) -> Frame {
        Frame::new(self.file, self.source, self.offset as usize)
    }

    /// Returns whether the call is in a string that `tpl` runs, rather than in a file.
    pub fn is_in_string(&self) -> bool {
        self.file == TPL
    }
}

/// Runs the templates of one render. It lives as long as the render's [`Heap`], and an error ends
/// its use, because the stack of calls is not unwound.
pub struct Machine<'a> {
    pub heap: &'a Heap,
    /// The state that the library's functions share. The machine does not look at it.
    pub host: &'a dyn Any,
    library: &'a Library,
    /// Every file and definition that can be called, by its name.
    named: FxHashMap<&'a [u8], CallableTemplate<'a>>,
    /// The strings that `tpl` has parsed, because charts run the same string many times.
    parsed_strings: FxHashMap<&'a [u8], &'a Template>,
    calls: Vec<CallSite<'a>>,
    /// The output so far. `include` and `tpl` write to its end too, and then take their part off.
    out: Vec<u8>,
    /// The source of the running template, into which its syntax tree points.
    source: &'a [u8],
    /// The variables of all running templates, with those of the innermost one last.
    variables: Vec<Value<'a>>,
    /// The index in `variables` at which those of the running template start.
    base: usize,
    prints: Option<Box<PrintLog<'a>>>,
}

impl<'a> Machine<'a> {
    pub fn new(heap: &'a Heap, library: &'a Library, host: &'a dyn Any) -> Self {
        Self {
            heap,
            host,
            library,
            named: FxHashMap::default(),
            parsed_strings: FxHashMap::default(),
            calls: Vec::new(),
            out: Vec::new(),
            source: b"",
            variables: Vec::new(),
            base: 0,
            prints: None,
        }
    }

    /// Makes a file and its definitions callable. They replace earlier ones of the same name.
    pub fn add(&mut self, file: &'a str, template: &'a Template) {
        self.define(
            file.as_bytes(),
            CallableTemplate {
                file,
                source: &template.source,
                tree: &template.main,
            },
        );
        for (name, tree) in &template.defined {
            self.define(
                name,
                CallableTemplate {
                    file,
                    source: &template.source,
                    tree,
                },
            );
        }
    }

    /// Binds a name and returns what it meant before. As in Go, a blank template replaces nothing.
    fn define(
        &mut self,
        name: &'a [u8],
        callable: CallableTemplate<'a>,
    ) -> Option<CallableTemplate<'a>> {
        match self.named.get(name) {
            Some(&earlier) if callable.tree.blank => Some(earlier),
            _ => self.named.insert(name, callable),
        }
    }

    /// Runs a file that was added, and returns what it printed.
    pub fn render(&mut self, file: &str, dot: Value<'a>) -> Result<Vec<u8>> {
        self.call(self.find_template(file.as_bytes())?, None, dot)?;
        self.end_passage(0);
        let out = std::mem::take(&mut self.out);
        Ok(without_no_value(&out).unwrap_or(out))
    }

    /// Runs a named template, and returns what it printed as a string.
    pub fn include(&mut self, name: &'a [u8], dot: Value<'a>) -> Result<Value<'a>> {
        let is_same = |call: &&CallSite<'_>| call.included_as == Some(name);
        if self.calls.len() >= MAX_INCLUDES
            && self.calls.iter().filter(is_same).count() >= MAX_INCLUDES
        {
            return Err(Error::failed(format!(
                "the template {:?} includes itself over 1000 times",
                lossy(name)
            )));
        }
        let start = self.out.len();
        self.call(self.find_template(name)?, Some(name), dot)?;
        self.take_output(start)
    }

    /// Runs a string as a template. What it defines lasts until it ends.
    pub fn tpl(&mut self, text: &'a [u8], dot: Value<'a>) -> Result<Value<'a>> {
        let mut printed = text;
        if memchr::memmem::find(text, b"{{").is_some() {
            let template = self.parse_string(text)?;
            let callable = |tree| CallableTemplate {
                file: TPL,
                source: &template.source,
                tree,
            };
            let hidden: Vec<_> = template
                .defined
                .iter()
                .map(|(name, tree)| (&**name, self.define(name, callable(tree))))
                .collect();
            let start = self.out.len();
            self.call(callable(&template.main), None, dot)?;
            for (name, earlier) in hidden {
                match earlier {
                    Some(earlier) => self.named.insert(name, earlier),
                    None => self.named.remove(name),
                };
            }
            printed = self.take_output(start)?.text();
        }
        Ok(without_no_value(printed)
            .map_or(Value::Str(printed), |stripped| self.heap.string(stripped)))
    }

    fn parse_string(&mut self, text: &'a [u8]) -> Result<&'a Template> {
        if let Some(template) = self.parsed_strings.get(text) {
            return Ok(template);
        }
        self.heap.charge(text.len() * 2)?;
        let parsed = Template::parse(TPL, text.into(), self.library)
            .map_err(|error| self.add_calls(error))?;
        let template = self.heap.keep_template(parsed);
        self.parsed_strings.insert(text, template);
        Ok(template)
    }

    /// Returns the calls that are running, outermost first.
    pub fn calls(&self) -> &[CallSite<'a>] {
        &self.calls
    }

    /// Returns the string that `write` appends to the output buffer. The buffer already holds other
    /// text, which `write` must leave alone; sharing it saves an allocation for each string.
    pub fn build(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<Value<'a>> {
        let start = self.out.len();
        write(&mut self.out).inspect_err(|_| self.out.truncate(start))?;
        self.take_output(start)
    }

    /// Moves the output from `start` on into a string on the heap.
    fn take_output(&mut self, start: usize) -> Result<Value<'a>> {
        Heap::fits(self.out.len())?;
        let text = self.heap.string(&self.out[start..]);
        self.end_passage(start);
        self.out.truncate(start);
        Ok(text)
    }

    #[inline]
    fn end_passage(&mut self, start: usize) {
        if let Some(log) = &mut self.prints {
            log.end_passage(&self.out, start);
        }
    }

    fn find_template(&self, name: &[u8]) -> Result<CallableTemplate<'a>> {
        self.named
            .get(name)
            .copied()
            .ok_or_else(|| Error::failed(format!("no template {:?}", lossy(name))))
    }

    /// Records how far the running template has come, for errors and for [`Machine::calls`].
    #[inline]
    fn move_to(&mut self, at: Offset) {
        if let Some(call) = self.calls.last_mut() {
            call.offset = at;
        }
    }

    /// Gives an error the place `at` and the calls that led there, unless it already has a place.
    #[cold]
    fn locate(&mut self, error: Error, at: Offset) -> Error {
        self.move_to(at);
        if error.frames().is_empty() {
            self.add_calls(error)
        } else {
            error
        }
    }

    fn add_calls(&self, error: Error) -> Error {
        // Runaway recursion would give thousands of frames that say the same.
        let is_shown = |(index, _): &(usize, _)| *index < 10 || index + 20 >= self.calls.len();
        self.calls
            .iter()
            .enumerate()
            .filter(is_shown)
            .rev()
            .fold(error, |error, (_, call)| error.at(call.frame()))
    }

    fn call(
        &mut self,
        callable: CallableTemplate<'a>,
        included_as: Option<&'a [u8]>,
        dot: Value<'a>,
    ) -> Result<()> {
        if self.calls.len() >= MAX_CALLS {
            return Err(Error::limit(
                "templates call each other past the limit of 5000 levels",
            ));
        }
        self.heap
            .charge(1 + callable.tree.slots / 8 + self.calls.len() / 64)?;
        let dot = if dot.is_nil() { Value::Missing } else { dot };
        let outer_source = std::mem::replace(&mut self.source, callable.source);
        let outer_base = std::mem::replace(&mut self.base, self.variables.len());
        self.variables.push(dot);
        self.variables
            .resize(self.base + callable.tree.slots, Value::Missing);
        self.calls.push(CallSite {
            file: callable.file,
            source: callable.source,
            offset: 0,
            included_as,
        });
        self.block(&callable.tree.body, dot)?;
        self.calls.pop();
        self.variables.truncate(self.base);
        self.source = outer_source;
        self.base = outer_base;
        Ok(())
    }
}

const NO_VALUE: &[u8] = b"<no value>";

/// Removes `<no value>`, or returns `None` if the text has none. Helm removes these words from each
/// file and each `tpl`, wherever they came from.
fn without_no_value(text: &[u8]) -> Option<Vec<u8>> {
    memchr::memchr(b'<', text).and_then(|_| replace(text, NO_VALUE, b""))
}
