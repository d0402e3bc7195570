//! A small project in memory, which a test edits and renders with one long-lived compiler.

use std::collections::BTreeMap;
use std::sync::Arc;

use nyl_compiler::db::source::SourceRequest;
use nyl_compiler::db::world::{Event, Layer};
use nyl_compiler::testing::{MemoryWorld, ObservedCompiler};
use nyl_compiler::{Compiled, Compiler, Options};
use nyl_diagnostic::Diagnostic;
use nyl_yaml::{Dialect, Value};

pub use nyl_compiler::testing::{CONTROL, config_map, release};

/// Returns a further document that renders a chart. `chart` and `values` are the entries of flow mappings.
pub fn helm_chart(name: &str, chart: &str, values: &str) -> String {
    format!(
        "---\napiVersion: k8s.nyl/v1\nkind: HelmChart\nmetadata: {{name: {name}, namespace: {name}}}\n\
         spec:\n  chart: {{ {chart} }}\n  values: {{ {values} }}\n"
    )
}

/// Returns a further document that builds a kustomization. `spec` is the entries of a flow mapping.
pub fn kustomization(spec: &str) -> String {
    format!(
        "---\napiVersion: k8s.nyl/v1\nkind: Kustomization\nmetadata: {{name: built}}\nspec: {{ {spec} }}\n"
    )
}

pub const CHART_YAML: &str = "apiVersion: v2\nname: note\nversion: 1.0.0\n";

/// Returns a chart template that prints one ConfigMap, with `mark` and the value `text`.
pub fn chart_template(mark: &str) -> String {
    config_map(
        "{{ .Release.Name }}",
        &format!("text: '{mark}-{{{{ .Values.text }}}}'"),
    )
}

/// Serves a version of the chart `note`, and returns the entries by which a HelmChart names it.
pub fn serve_chart(world: &MemoryWorld, version: &str, mark: &str) -> String {
    let repository = "https://charts.example.test";
    let request = SourceRequest::Chart {
        repository: repository.into(),
        name: "note".into(),
        version: Some(version.into()),
    };
    world.serve(
        request,
        &[
            ("Chart.yaml", CHART_YAML),
            ("templates/note.yaml", &chart_template(mark)),
        ],
    );
    format!("repository: '{repository}', name: note, version: '{version}'")
}

pub fn options() -> Options {
    Options {
        secret_inputs: true,
        ..Options::default()
    }
}

/// Returns the text of each file of these targets by `<target>/<path>`, and of their inputs by `<target>`.
pub fn render(compiler: &Compiler, targets: &[&str]) -> Compiled<BTreeMap<String, String>> {
    let names: Vec<_> = targets.iter().map(|name| name.to_string()).collect();
    let (trees, warnings) = compiler.trees(&names)?;
    let mut files = BTreeMap::new();
    for rendered in &trees {
        let tree = &rendered.tree;
        for file in &tree.files {
            let text = str::from_utf8(rendered.bytes(file).unwrap()).unwrap();
            files.insert(format!("{}/{}", tree.target, file.path), text.to_owned());
        }
        files.insert(tree.target.clone(), format!("{:?}", tree.inputs));
    }
    Ok((files, warnings))
}

/// The project of [`CONTROL`], without any Release at first.
pub struct Project {
    pub world: Arc<MemoryWorld>,
    pub observed: ObservedCompiler,
}

impl Project {
    pub fn new() -> Self {
        let world = MemoryWorld::new();
        world.write("gitops.yaml", CONTROL);
        let observed = ObservedCompiler::new(&world, options());
        Self { world, observed }
    }

    /// Writes `apps/<name>.yaml`. `rest` continues the Release's document, or starts others.
    pub fn write_release(&self, name: &str, rest: &str) {
        self.world
            .write(&format!("apps/{name}.yaml"), release(name, rest));
    }

    /// Looks at the whole world again and renders `dev`. The logs then hold only what this render did.
    pub fn render(&mut self) -> Compiled<BTreeMap<String, String>> {
        self.observed.take_executed();
        self.world.take_events();
        self.observed.compiler.refresh(|_| true);
        render(&self.observed.compiler, &["dev"])
    }

    /// Renders, and returns the object at `path` in the tree.
    pub fn object(&mut self, path: &str) -> Value {
        let (files, _) = self.render().unwrap();
        nyl_yaml::read(&files[&format!("dev/{path}")], Dialect::Foreign)
            .unwrap()
            .remove(0)
            .value
    }

    /// Renders, and returns the first reason why that fails.
    #[track_caller]
    pub fn problem(&mut self) -> Diagnostic {
        self.render().map(drop).unwrap_err().remove(0)
    }

    /// Returns the Release files whose bundles the last render computed, in order.
    pub fn computed_releases(&self) -> Vec<String> {
        let mut files = Vec::new();
        for event in self.world.take_events() {
            if let Event::Computed {
                layer: Layer::Release,
                subject,
                ..
            } = event
            {
                files.push(subject);
            }
        }
        files.sort();
        files
    }
}

/// Serves these files as another repository, and returns a [`CONTROL`] whose group has its Releases there.
pub fn serve_group(world: &MemoryWorld, files: &[(&str, &str)]) -> String {
    let repository = "https://git.example.test/team.git";
    let commit = "a".repeat(40);
    let source = format!(
        "{{path: apps, repository: {{repoURL: '{repository}'}}, revision: main, commit: {commit}}}"
    );
    let request = SourceRequest::GitTree {
        repository: repository.into(),
        revision: "main".into(),
        commit,
    };
    world.serve(request, files);
    CONTROL.replace("{path: apps}", &source)
}

/// Returns the `file:line` of each place that a problem points at.
pub fn places(problem: &Diagnostic) -> Vec<String> {
    problem
        .labels
        .iter()
        .map(|it| it.span.to_string())
        .collect()
}
