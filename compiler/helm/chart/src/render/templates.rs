//! Gives each template file the objects that Helm puts in `.`, and runs the files in Helm's order.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ops::Range;

use nyl_go_template::{Frame, Heap, Machine, Map, Result, Template, Value};
use nyl_helm_functions::{Entropy, LIBRARY, path};

use super::{ChartRequest, path_of};
use crate::capabilities::Capabilities;
use crate::files;
use crate::output::PrintedFile;
use crate::plan::ChartInstance;
use crate::values::{VALUES, at_path, table_in};

/// The templates of all charts in one run, each with the `.` that it starts with.
pub(super) struct TemplateSet<'a> {
    heap: &'a Heap,
    release: Value<'a>,
    capabilities: Value<'a>,
    files: Vec<BoundTemplate<'a>>,
    /// The one file to run, by its name in the machine. By default all are.
    pub(super) only: Option<&'a str>,
}

/// Where a field is in the output of a file. Lines and columns count from 0.
pub(super) struct FieldPosition<'f> {
    /// The file's name in the machine.
    pub(super) file: &'f str,
    pub(super) line: usize,
    /// From its key to the start of its value.
    pub(super) columns: Range<usize>,
}

/// A template file as one use of its chart sees it.
struct BoundTemplate<'a> {
    name: &'a str,
    path: String,
    template: &'a Template,
    base_path: Value<'a>,
    /// The value of `.`. All files of a chart share it, so each sees what those before it changed.
    context: &'a Map<'a>,
}

impl<'a> TemplateSet<'a> {
    pub(super) fn new(
        heap: &'a Heap,
        request: &ChartRequest<'a>,
        capabilities: Capabilities<'a>,
    ) -> Self {
        Self {
            heap,
            release: release(heap, request),
            capabilities: heap.object(capabilities),
            files: Vec::new(),
            only: None,
        }
    }

    /// Returns the name that each file has in the machine, and its path below the top chart.
    pub(super) fn paths(&self) -> Vec<(String, String)> {
        self.files
            .iter()
            .map(|file| (file.name.into(), file.path.clone()))
            .collect()
    }

    /// Adds the templates of a chart and its subcharts, and returns the chart's `.`.
    pub(super) fn add(
        &mut self,
        node: &ChartInstance<'a>,
        values: &'a Map<'a>,
        prefix: &str,
    ) -> Result<&'a Map<'a>> {
        let heap = self.heap;
        let chart = node.chart;
        let about = chart_object(heap, node);
        let subcharts = heap.map(0);
        for child in &node.children {
            let is_second = subcharts.get(child.name).is_some();
            let own = at_path(values, child.name)
                .and_then(table_in)
                .unwrap_or_else(|| heap.map(0));
            subcharts.insert(
                child.name,
                Value::dict(self.add(child, own, &format!("{prefix}/charts/{}", child.name))?),
            );
            if is_second {
                self.drop_replaced_files();
            }
        }
        let context = heap.dict([
            ("Capabilities", self.capabilities),
            ("Chart", Value::dict(about)),
            ("Files", files::to_value(heap, &chart.files)),
            ("Release", self.release),
            ("Subcharts", Value::dict(subcharts)),
            ("Values", Value::Map(values, &VALUES)),
        ]);
        let base_path = heap.string(format!("{prefix}/templates"));
        for file in chart
            .templates
            .iter()
            .filter(|file| !chart.metadata.is_library() || is_partial(&file.path))
        {
            let name = heap.string([prefix, "/", &file.path].concat()).utf8()?;
            let path = [&*chart.folder, &file.path].concat();
            self.files.push(BoundTemplate {
                name,
                path,
                template: file.parsed(&chart.folder)?,
                base_path,
                context,
            });
        }
        Ok(context)
    }

    /// Keeps the last file of each name. Two subcharts of one name overlay each other, as in Helm.
    fn drop_replaced_files(&mut self) {
        let mut names = HashSet::new();
        self.files.reverse();
        self.files.retain(|file| names.insert(file.name));
        self.files.reverse();
    }

    /// Runs every file that is no partial.
    pub(super) fn print(self, entropy: &'a Entropy) -> Result<Vec<PrintedFile>> {
        let mut machine = Machine::new(self.heap, &LIBRARY, entropy);
        self.run(&mut machine, None)
    }

    /// Returns the place in a template that prints a field, and then the calls that lead there.
    pub(super) fn printer_of(
        self,
        entropy: &'a Entropy,
        field: &FieldPosition<'_>,
    ) -> Result<Vec<Frame>> {
        let paths = self.paths();
        let mut machine = Machine::new(self.heap, &LIBRARY, entropy);
        machine.remember_prints();
        self.run(&mut machine, Some(field.file))?;
        let frames = machine.printer_of(field.line, field.columns.clone());
        let mut frames = frames.unwrap_or_else(|| vec![Frame::new(field.file, b"", 0)]);
        for frame in &mut frames {
            frame.file = path_of(&paths, &frame.file);
        }
        Ok(frames)
    }

    /// Runs the files, and stops after the one named `last`. The deepest file goes first and the
    /// last definition wins, so a parent can replace what a subchart defines.
    fn run(mut self, machine: &mut Machine<'a>, last: Option<&str>) -> Result<Vec<PrintedFile>> {
        self.files
            .sort_by_cached_key(|file| Reverse((file.name.matches('/').count(), file.name)));
        for file in &self.files {
            machine.add(file.name, file.template);
        }
        let mut printed = Vec::new();
        let mut length = 0;
        let is_run = |name| !is_partial(name) && self.only.is_none_or(|only| only == name);
        for file in self.files.into_iter().filter(|file| is_run(file.name)) {
            let about = self.heap.dict([
                ("BasePath", file.base_path),
                ("Name", Value::str(file.name)),
            ]);
            file.context.insert("Template", Value::Map(about, &VALUES));
            let text = machine.render(file.name, Value::Map(file.context, &VALUES))?;
            length += text.len();
            Heap::fits(length).map_err(|error| error.at(Frame::new(file.name, b"", 0)))?;
            if !file.name.ends_with("NOTES.txt") {
                printed.push(PrintedFile {
                    source: file.name.into(),
                    file: file.path,
                    text,
                });
            }
            if last == Some(file.name) {
                break;
            }
        }
        printed.sort_by(|left, right| left.source.cmp(&right.source));
        Ok(printed)
    }
}

/// Returns `.Release`, as it is for a first install.
fn release<'a>(heap: &'a Heap, request: &ChartRequest<'a>) -> Value<'a> {
    Value::dict(heap.dict([
        ("IsInstall", Value::Bool(true)),
        ("IsUpgrade", Value::Bool(false)),
        ("Name", Value::str(request.name)),
        ("Namespace", Value::str(request.namespace)),
        ("Revision", Value::int(1)),
        ("Service", Value::str("Helm")),
    ]))
}

fn is_partial(file: &str) -> bool {
    path::base(file).starts_with('_')
}

/// Returns `.Chart` for one use of a chart.
fn chart_object<'a>(heap: &'a Heap, node: &ChartInstance<'a>) -> &'a Map<'a> {
    let about = node.chart.metadata.to_map(heap);
    let dependencies = node
        .enabled
        .iter()
        .map(|dependency| dependency.to_value(heap, node.has_chosen));
    about.insert("Name", Value::str(node.name));
    about.insert("IsRoot", Value::Bool(node.chart.folder.is_empty()));
    about.insert("Dependencies", heap.items(dependencies));
    about
}
