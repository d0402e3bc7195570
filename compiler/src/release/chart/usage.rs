//! Asks the built-in engine what a chart does with the values of one call. No render does this, and nothing is stored.

use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, Outcome, Span};
use nyl_helm::generated::ObjectName;
use nyl_helm::usage::{FieldBlame, Upgrade};
use nyl_helm::{ChartRequest, Files, Frame, HelmBuild, read_values};
use nyl_yaml::Value;

use super::explain::ChartExplainer;
use super::{ChartCall, FieldPath};
use crate::db::Tracer;
use crate::project::document::WrittenKey;
use crate::project::files::clean_text;

/// A chart with the arguments of one call, loaded for as long as questions are asked about it.
pub(crate) struct ChartStudy<'c> {
    call: &'c ChartCall,
    files: Arc<Files>,
    chart: nyl_helm::Chart,
    values: Value,
    now: std::time::SystemTime,
}

impl<'c> ChartStudy<'c> {
    pub(crate) fn new(tracer: &mut Tracer<'_>, call: &'c ChartCall) -> Outcome<Self> {
        let files = tracer.loaded_chart(&call.chart)?.files.clone();
        let explainer = ChartExplainer {
            chart: &call.chart,
            files: &files,
            parsed: None,
        };
        let values = read_values("spec.values", call.arguments.values.as_bytes());
        Ok(Self {
            call,
            chart: nyl_helm::Chart::load(&files).map_err(|error| explainer.error(&error))?,
            values: values.map_err(|error| explainer.error(&error))?,
            files,
            now: tracer.now(),
        })
    }

    fn request(&self) -> ChartRequest<'_> {
        let arguments = &self.call.arguments;
        ChartRequest {
            name: &arguments.name,
            namespace: &arguments.namespace,
            values: &self.values,
            kube_version: arguments.kube_version.as_deref(),
            api_versions: &arguments.api_versions,
            include_crds: false,
            helm: HelmBuild::default(),
            now: self.now,
            seed: None,
            follows_steady_values: false,
            pool: None,
        }
    }

    fn explainer(&self) -> ChartExplainer<'_> {
        ChartExplainer {
            chart: &self.call.chart,
            files: &self.files,
            parsed: Some(&self.chart),
        }
    }

    /// Explains a field of an object that `template` has printed.
    pub(crate) fn blame(
        &self,
        template: Option<&str>,
        object: &Value,
        path: &FieldPath,
    ) -> Result<Option<FieldBlame>, Diagnostic> {
        let blame = self
            .chart
            .blame(&self.request(), template, &ObjectName::of(object), path);
        blame.map_err(|error| self.explainer().error(&error))
    }

    pub(crate) fn upgrade_from(&self, earlier: &Self) -> Result<Upgrade, nyl_helm::Error> {
        self.chart
            .upgrade_from(&earlier.chart, &self.request(), &earlier.values)
    }

    /// Returns the line of a template that a frame is in.
    pub(crate) fn line_of(&self, frame: &Frame) -> Span {
        let source = self.chart.template_source(&frame.file).unwrap_or_default();
        let name = self.explainer().name_of(&frame.file);
        Span::new(
            name,
            &String::from_utf8_lossy(source),
            frame.offset..frame.offset,
        )
    }

    /// Finds a field in one of the chart's YAML files, which may be in a packed subchart.
    pub(crate) fn key_in(&self, file: &str, path: &FieldPath) -> WrittenKey {
        let name = self.explainer().name_of(file);
        match bytes_of(&self.files, file) {
            Some(bytes) => {
                let text = clean_text(&String::from_utf8_lossy(&bytes));
                WrittenKey::in_text(&name, &text, &path.steps())
            }
            None => WrittenKey::nowhere(&name),
        }
    }
}

fn bytes_of(files: &Files, file: &str) -> Option<Arc<[u8]>> {
    match file.split_once(".tgz/") {
        Some((archive, inner)) if !files.contains_key(file) => {
            let archive = files.get(&format!("{archive}.tgz"))?;
            bytes_of(&nyl_helm::unpack(archive).ok()?, inner)
        }
        _ => files.get(file).cloned(),
    }
}
