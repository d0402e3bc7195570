//! Runs the nodes of a block: text, actions, `if`, `with`, `range` and `template`.

use super::{Machine, NO_VALUE};

use crate::engine::syntax::{self, Offset, Pipeline, TemplateNode};
use crate::limits::with_stack;
use crate::{Error, Heap, IntKind, Result, Value, format};

/// What a block asks of the `range` around it when it ends.
#[derive(PartialEq)]
pub(super) enum Flow {
    Next,
    Break,
    Continue,
}

impl<'a> Machine<'a> {
    pub(super) fn block(&mut self, nodes: &'a [TemplateNode], dot: Value<'a>) -> Result<Flow> {
        with_stack(|| {
            for node in nodes {
                let flow = self.node(node, dot)?;
                if flow != Flow::Next {
                    return Ok(flow);
                }
            }
            Ok(Flow::Next)
        })
    }

    #[inline]
    fn node(&mut self, node: &'a TemplateNode, dot: Value<'a>) -> Result<Flow> {
        match node {
            TemplateNode::Text(range) => {
                self.out
                    .extend_from_slice(syntax::slice(self.source, range));
                let within =
                    Heap::fits(self.out.len()).and_then(|()| self.heap.charge(range.len() / 64));
                within.map_err(|error| self.locate(error, range.start))?;
                if self.prints.is_some() {
                    self.note_print(self.out.len() - range.len(), range.start, None);
                }
            }
            TemplateNode::Action(pipeline) => {
                let passages = self.prints.as_ref().map(|log| log.passage_count());
                let value = self.pipeline(pipeline, dot)?;
                if pipeline.targets.is_empty() {
                    let start = self.out.len();
                    self.print(value)
                        .map_err(|error| self.locate(error, pipeline.at))?;
                    if passages.is_some() {
                        self.note_print(start, pipeline.at, passages);
                    }
                }
            }
            TemplateNode::Choice {
                arms,
                otherwise,
                sets_dot,
            } => {
                for (condition, body) in arms {
                    let value = self.pipeline(condition, dot)?;
                    if value.is_true() {
                        return self.block(body, if *sets_dot { value } else { dot });
                    }
                }
                return self.block(otherwise, dot);
            }
            TemplateNode::Range {
                over,
                body,
                otherwise,
            } => {
                if !self.range(over, body, dot)? {
                    // Go lets this range catch a `break` in its `else`.
                    return self.block(otherwise, dot).map(|flow| {
                        if flow == Flow::Break {
                            Flow::Next
                        } else {
                            flow
                        }
                    });
                }
            }
            TemplateNode::Call { at, name, argument } => {
                self.call_named(name, argument.as_ref(), *at, dot)
                    .map_err(|error| self.locate(error, *at))?;
            }
            TemplateNode::Break => return Ok(Flow::Break),
            TemplateNode::Continue => return Ok(Flow::Continue),
        }
        Ok(Flow::Next)
    }

    /// Runs the action `{{ template name argument }}`.
    #[inline]
    fn call_named(
        &mut self,
        name: &[u8],
        argument: Option<&'a Pipeline>,
        at: Offset,
        dot: Value<'a>,
    ) -> Result<()> {
        let callable = self.find_template(name)?;
        let dot = match argument {
            Some(argument) => self.pipeline(argument, dot)?,
            None => Value::Missing,
        };
        self.move_to(at);
        self.call(callable, None, dot)
    }

    /// Appends a value to the output as the action `{{ value }}` does.
    fn print(&mut self, value: Value<'a>) -> Result<()> {
        let start = self.out.len();
        match value {
            Value::Missing | Value::Nil => self.out.extend_from_slice(NO_VALUE),
            Value::Object(object) if let Some(text) = object.action_string() => {
                self.out.extend(text.bytes())
            }
            Value::Object(object) if value.kind_name() == "ptr" => {
                format::print_fields(&mut self.out, self.heap, object)?;
            }
            _ => format::print(&mut self.out, self.heap, value)?,
        }
        self.heap.charge((self.out.len() - start) / 64)?;
        Heap::fits(self.out.len())
    }

    /// Runs the body of a `range` for each item, and returns whether there was any item.
    fn range(
        &mut self,
        over: &'a Pipeline,
        body: &'a [TemplateNode],
        dot: Value<'a>,
    ) -> Result<bool> {
        let numbered = |(index, item)| (Value::int(index as i64), item);
        let value = self.pipeline(over, dot)?;
        match value {
            Value::List(list) => self.repeat(
                over,
                body,
                list.items().iter().copied().enumerate().map(numbered),
            ),
            Value::Bytes(bytes) => {
                let items = bytes
                    .iter()
                    .map(|&byte| Value::Int(byte.into(), IntKind::Uint8));
                self.repeat(over, body, items.enumerate().map(numbered))
            }
            Value::Map(map, _) => {
                let entries: Vec<_> = map
                    .iter()
                    .map(|(key, value)| (Value::Str(key), value))
                    .collect();
                self.heap
                    .charge(entries.len() / 8)
                    .map_err(|error| self.locate(error, over.at))?;
                self.repeat(over, body, entries.into_iter())
            }
            Value::Int(count, kind) if over.targets.len() < 2 => self.repeat(
                over,
                body,
                (0..count).map(|index| (Value::Missing, Value::Int(index, kind))),
            ),
            Value::Missing | Value::Nil => Ok(false),
            _ => Err(self.locate(
                Error::failed(format!("range can't iterate over a {}", value.type_name())),
                over.at,
            )),
        }
    }

    /// Binds the loop's variables and runs its body for each key and item. Returns whether it ran.
    fn repeat(
        &mut self,
        over: &'a Pipeline,
        body: &'a [TemplateNode],
        items: impl Iterator<Item = (Value<'a>, Value<'a>)>,
    ) -> Result<bool> {
        let mut any = false;
        for (key, item) in items {
            any = true;
            self.heap
                .charge(1)
                .map_err(|error| self.locate(error, over.at))?;
            for (target, value) in over.targets.iter().rev().zip([item, key]) {
                self.assign(target, value, over.at)?;
            }
            if self.block(body, item)? == Flow::Break {
                break;
            }
        }
        Ok(any)
    }
}
