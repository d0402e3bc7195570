//! The RemoteManifest generator, which yields the documents at some URLs, or in some files of a Git repository.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, Outcome, Span, codes, gather};
use nyl_yaml::{Dialect, Value};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Generator, GeneratorJob, Locate};
use crate::db::Tracer;
use crate::db::place::Place;
use crate::db::source::SourceRequest;
use crate::project::document::{
    NamespaceName, RepositoryUrl, decode, has_credentials, steps, yaml_problem,
};
use crate::project::files;
use crate::project::selection::{Rule, Selected};
use crate::project::unreadable::Unreadable;
use crate::release::ReleaseFile;
use crate::release::chart::refuse_local_repository;
use crate::release::expand::Expander;
use crate::release::lineage::Lineage;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct RemoteManifest {
    pub url: Option<String>,
    #[serde(default)]
    pub urls: Vec<String>,
    /// The URL of a Git repository, in place of `url` and `urls`.
    pub repository: Option<RepositoryUrl>,
    /// A branch, tag or full commit id of `repository`. By default `HEAD`.
    pub revision: Option<String>,
    /// Globs of the manifests in `repository`, from its root. Each must match a file.
    #[serde(default)]
    pub paths: Vec<String>,
    /// Fill each `{name}` in the URLs.
    #[serde(default)]
    pub params: BTreeMap<String, String>,
    /// Put this document's namespace in place of each one that the manifests name.
    #[serde(default)]
    pub override_namespace: bool,
}

/// The downloads that a RemoteManifest asks for.
pub(super) struct DownloadJob {
    requests: Vec<Arc<SourceRequest>>,
    /// The globs of the files to read, if the one request is for a repository.
    paths: Vec<String>,
    /// The namespace that replaces each one that the manifests name.
    override_namespace: Option<NamespaceName>,
}

pub(super) fn read(
    entry: &ReleaseFile,
    document: &Value,
    locate: Locate<'_>,
) -> Outcome<DownloadJob> {
    let Generator::<RemoteManifest> { metadata, spec, .. } = decode(document, locate)?;
    let invalid = |message: &str| {
        vec![Diagnostic::error(codes::FIELD_INVALID, message).at(locate(&steps("spec")))]
    };
    let given = [
        spec.url.is_some(),
        !spec.urls.is_empty(),
        spec.repository.is_some(),
    ];
    if given.into_iter().filter(|is_given| *is_given).count() != 1 {
        return Err(invalid(
            "a RemoteManifest needs exactly one of `url`, `urls` and `repository`",
        ));
    }
    if spec.repository.is_some() == spec.paths.is_empty()
        || spec.revision.is_some() && spec.repository.is_none()
    {
        return Err(invalid(
            "`repository` needs `paths`, and both those and `revision` need it",
        ));
    }
    if spec.override_namespace && metadata.namespace.is_none() {
        return Err(invalid("`overrideNamespace` needs `metadata.namespace`"));
    }
    let urls = spec.url.iter().chain(&spec.urls);
    let requests = urls.map(|url| request(url, &spec.params).map_err(|message| invalid(&message)));
    let mut requests = gather(requests)?;
    if let Some(url) = &spec.repository {
        refuse_local_repository(entry, url)
            .map_err(|problem| problem.at(locate(&steps("spec.repository"))))?;
        requests.push(Arc::new(SourceRequest::GitRevision {
            repository: url.to_string(),
            revision: spec.revision.unwrap_or_else(|| "HEAD".into()),
        }));
    }
    Ok(DownloadJob {
        requests,
        paths: spec.paths,
        override_namespace: metadata.namespace.filter(|_| spec.override_namespace),
    })
}

/// Returns the source at a URL with its parameters filled in, or says why that URL cannot be used.
fn request(written: &str, params: &BTreeMap<String, String>) -> Result<Arc<SourceRequest>, String> {
    let mut url = written.to_owned();
    for (name, value) in params {
        url = url.replace(&format!("{{{name}}}"), value);
    }
    if has_credentials(&url) {
        return Err("a RemoteManifest's URL cannot hold credentials".into());
    }
    if let Some((name, _)) = url
        .split_once('{')
        .and_then(|(_, rest)| rest.split_once('}'))
    {
        return Err(format!(
            "the URL uses `{{{name}}}`, which is not in `params`"
        ));
    }
    if !url.starts_with("https://") {
        return Err(format!("a RemoteManifest needs an https:// URL, not {url}"));
    }
    Ok(Arc::new(SourceRequest::Manifest { url }))
}

impl GeneratorJob for DownloadJob {
    fn run<'m>(
        &self,
        expander: &mut Expander<'m, '_, '_>,
        _own: &Lineage<'m>,
        yielded: Lineage<'m>,
    ) -> Outcome<()> {
        let outcomes = self
            .requests
            .iter()
            .map(|request| self.add_source(expander, request, yielded.clone()));
        gather(outcomes).map(drop)
    }

    fn sources(&self) -> &[Arc<SourceRequest>] {
        &self.requests
    }
}

impl DownloadJob {
    /// Yields the documents at one URL, or in the chosen files of a repository.
    fn add_source<'m>(
        &self,
        expander: &mut Expander<'m, '_, '_>,
        request: &Arc<SourceRequest>,
        mut lineage: Lineage<'m>,
    ) -> Outcome<()> {
        if self.paths.is_empty() {
            let text = expander.tracer.source_text(request);
            let text = text.map_err(|problem| lineage.explain(problem))?;
            return self.add_text(expander, request, &text, lineage);
        }
        let texts = self.files_in(expander.tracer, request);
        let mut outcomes = Vec::new();
        for (file, text) in texts.map_err(|problem| lineage.explain(problem))? {
            lineage.held_in = Some(file.to_string());
            outcomes.push(self.add_text(expander, &file, &text, lineage.clone()));
        }
        gather(outcomes).map(drop)
    }

    /// Returns the text of each file of a repository that one of the globs matches.
    fn files_in(
        &self,
        tracer: &mut Tracer<'_>,
        repository: &SourceRequest,
    ) -> Result<BTreeMap<Place, String>, Diagnostic> {
        let mut texts = BTreeMap::new();
        for glob in &self.paths {
            let rule = Rule::Include(glob.trim_start_matches("./").into());
            let found = tracer
                .select(Place::remote(repository.clone()), rule)?
                .unwrap_or_default();
            if found.is_empty() {
                let message = format!("the glob `{glob}` matches no file of {repository}");
                return Err(Diagnostic::error(codes::INCLUDE, message));
            }
            for Selected { file, .. } in found {
                let bytes = tracer.file(file)?.map(|bytes| &**bytes);
                if let Some(cause) = Unreadable::of(bytes) {
                    return Err(cause.refuse(file, "keep it out of `paths`"));
                }
                texts.insert(
                    file.clone(),
                    files::decode(file, bytes.unwrap_or_default())?,
                );
            }
        }
        Ok(texts)
    }

    fn add_text<'m>(
        &self,
        expander: &mut Expander<'m, '_, '_>,
        name: &dyn Display,
        text: &str,
        mut lineage: Lineage<'m>,
    ) -> Outcome<()> {
        let mut is_empty = true;
        let mut outcomes = Vec::new();
        for read in nyl_yaml::documents(text, Dialect::Foreign) {
            let mut document = match read {
                Ok(document) => document,
                Err(error) => {
                    outcomes.push(Err(unreadable(name, text, error, lineage.clone()).into()));
                    continue;
                }
            };
            is_empty &= is_empty_list(&document.value);
            // The manifests may be Helm's output, which names a template once however many documents it printed.
            if let Some(template) = document
                .piece
                .text
                .lines()
                .take(2)
                .find_map(template_named_by)
            {
                lineage.template = Some(template.into());
            }
            if let Some(namespace) = &self.override_namespace {
                move_to(namespace, &mut document.value);
            }
            outcomes.push(expander.add_yielded(document.value, document.repeated_keys, &lineage));
        }
        if is_empty && outcomes.iter().all(Result::is_ok) {
            let warning =
                Diagnostic::warning(codes::SOURCE_EMPTY, format!("{name} holds no objects"));
            expander.warn(warning, &lineage);
        }
        gather(outcomes).map(drop)
    }
}

/// Returns the error for a document that is not YAML, with the last template that the text names before it.
fn unreadable(
    name: &dyn Display,
    text: &str,
    error: nyl_yaml::Error,
    mut lineage: Lineage<'_>,
) -> Diagnostic {
    let before = &text[..text.floor_char_boundary(error.at.start)];
    lineage.template = before
        .rsplit('\n')
        .find_map(template_named_by)
        .map(String::from);
    let span = |range| Span {
        rendered: true,
        ..Span::new(name.to_string(), text, range)
    };
    lineage.explain(yaml_problem(error, span))
}

fn template_named_by(line: &str) -> Option<&str> {
    line.strip_prefix("# Source: ").map(str::trim_end)
}

/// Replaces the namespace of an object, or of each item of a list, where one is written.
fn move_to(namespace: &str, value: &mut Value) {
    if let Some(written) = value.pointer_mut("/metadata/namespace") {
        *written = namespace.into();
    }
    if let Some(Value::Array(items)) = value.get_mut("items") {
        for item in items {
            move_to(namespace, item);
        }
    }
}

/// Returns whether a document is what `kubectl get -o yaml` prints when it finds nothing.
fn is_empty_list(document: &Value) -> bool {
    let kind = document["kind"].as_str().unwrap_or_default();
    match document["items"].as_array() {
        Some(items) => items.is_empty() && kind.ends_with("List"),
        None => kind == "List",
    }
}
