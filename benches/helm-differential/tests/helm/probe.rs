//! Renders single templates with either engine.

use std::fs;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use helm_differential::{Case, Helm, request};
use nyl_helm::{Chart, Error, ErrorKind, Files, Manifest, Rendered};
use nyl_yaml::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Prints(String),
    Fails,
    Unsupported,
}

pub fn files<P: Into<String>, T: AsRef<[u8]>>(entries: impl IntoIterator<Item = (P, T)>) -> Files {
    let metadata = "apiVersion: v2\nname: probe\nversion: 1.0.0\nappVersion: 1.10\nmaintainers: [{name: team}]\n";
    let mut files = Files::from([("Chart.yaml".into(), metadata.as_bytes().into())]);
    files.extend(
        entries
            .into_iter()
            .map(|(path, text)| (path.into(), text.as_ref().into())),
    );
    files
}

pub fn render(files: &Files) -> Result<Rendered, Error> {
    Chart::load(files)?.render(&request(&Value::Null))
}

/// Writes the chart below `folder`. Its `given.yaml` becomes the values file.
pub fn case(folder: &Path, files: &Files) -> Case {
    let chart = folder.join("chart");
    for (path, bytes) in files {
        let path = if path == "given.yaml" {
            folder.join(path)
        } else {
            chart.join(path)
        };
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
    Case {
        name: "case".into(),
        chart,
        values: files
            .contains_key("given.yaml")
            .then(|| folder.join("given.yaml")),
    }
}

/// Builds a chart with one document for each template, which holds the exact bytes that it prints.
fn chart_of(templates: &[&str]) -> Files {
    let includes = (0..templates.len()).map(|at| {
        format!("---\ntext: \"{{{{ include \"probe/templates/_{at}.tpl\" . | b64enc }}}}\"\n")
    });
    let own = templates
        .iter()
        .enumerate()
        .map(|(at, text)| (format!("templates/_{at}.tpl"), text.to_string()));
    let values = include_str!("../../../../fixtures/charts/values.yaml");
    let fixed = [
        ("values.yaml", values),
        ("files/a.txt", "a\nb\n"),
        ("files/sub/b.conf", "c"),
    ];
    let fixed = fixed.map(|(path, text)| (path.to_string(), text.to_string()));
    files(
        own.chain(fixed)
            .chain([("templates/all.yaml".into(), includes.collect())]),
    )
}

fn printed(manifests: &[Manifest]) -> Vec<Outcome> {
    let text = |manifest: &Manifest| {
        BASE64_STANDARD.decode(
            manifest.objects.as_ref().unwrap()[0].value["text"]
                .as_str()
                .unwrap(),
        )
    };
    manifests
        .iter()
        .map(|manifest| Outcome::Prints(String::from_utf8_lossy(&text(manifest).unwrap()).into()))
        .collect()
}

pub fn built_in(template: &str) -> Outcome {
    match render(&chart_of(&[template])) {
        Ok(rendered) => printed(&rendered.manifests).remove(0),
        Err(error) if error.kind() == ErrorKind::Failed => Outcome::Fails,
        Err(_) => Outcome::Unsupported,
    }
}

/// Renders the templates with Helm. That takes one run if all succeed, and more to find those that
/// do not.
fn external(helm: &Helm, templates: &[&str]) -> Vec<Outcome> {
    let folder = tempfile::tempdir().unwrap();
    match helm
        .template(&case(folder.path(), &chart_of(templates)), 1)
        .unwrap()
    {
        Ok(manifests) => printed(&manifests),
        Err(_) if templates.len() == 1 => vec![Outcome::Fails],
        Err(_) => templates
            .chunks(templates.len().div_ceil(2))
            .flat_map(|half| external(helm, half))
            .collect(),
    }
}

/// Asserts that Helm gives each outcome. A failure takes a run of Helm to itself, so only the first
/// `most_failures` are checked.
pub fn assert_helm_gives(expected: &[(String, Outcome)], most_failures: usize) {
    let helm = Helm::find(None).unwrap();
    let printing: Vec<_> = expected
        .iter()
        .filter(|(_, outcome)| matches!(outcome, Outcome::Prints(_)))
        .collect();
    let failing = expected
        .iter()
        .filter(|(_, outcome)| *outcome == Outcome::Fails)
        .take(most_failures);
    let mut wrong = Vec::new();
    for batch in failing.map(|one| vec![one]).chain([printing]) {
        let outcomes = external(
            &helm,
            &batch
                .iter()
                .map(|(template, _)| &**template)
                .collect::<Vec<_>>(),
        );
        assert_eq!(outcomes.len(), batch.len());
        for ((template, expected), found) in batch
            .into_iter()
            .zip(outcomes)
            .filter(|((_, one), other)| one != other)
        {
            wrong.push(format!(
                "{template}\n  here: {expected:?}\n  Helm: {found:?}"
            ));
        }
    }
    assert!(
        wrong.is_empty(),
        "{} differ:\n{}",
        wrong.len(),
        wrong[..wrong.len().min(12)].join("\n")
    );
}

/// Returns the text that `helm template` prints for a render.
pub fn stream_of(rendered: &nyl_helm::Rendered) -> String {
    rendered
        .manifests
        .iter()
        .flat_map(|it| it.printed())
        .collect()
}
