//! Generates ConfigMaps and Secrets.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use nyl_yaml::{Mapping, Node};
use serde_json::json;

use super::load::Loader;
use crate::fields::{Fields, Pairs};
use crate::object::{Object, metadata_mut};
use crate::objects::Objects;
use crate::{Error, ErrorKind, Location, Origin, Result, Warning, WarningKind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum DataKind {
    ConfigMap,
    Secret,
}

/// An item of `configMapGenerator` or `secretGenerator`.
pub(crate) struct Generator {
    kind: DataKind,
    pub(crate) name: String,
    pub(crate) namespace: String,
    behavior: String,
    literals: Vec<String>,
    files: Vec<String>,
    envs: Vec<String>,
    options: GeneratorOptions,
    secret_type: String,
}

#[derive(Default)]
pub(crate) struct GeneratorOptions {
    labels: Pairs,
    annotations: Pairs,
    disable_hash: bool,
    immutable: bool,
}

impl GeneratorOptions {
    pub(crate) fn read(fields: &mut Fields<'_>) -> Result<Self> {
        Ok(Self {
            labels: fields.pairs("labels")?,
            annotations: fields.pairs("annotations")?,
            disable_hash: fields.flag("disableNameSuffixHash")?,
            immutable: fields.flag("immutable")?,
        })
    }
}

impl Generator {
    pub(crate) fn read(fields: &mut Fields<'_>, kind: DataKind) -> Result<Self> {
        let mut envs = fields.texts("envs")?;
        envs.extend(fields.optional_text("env")?.filter(|path| !path.is_empty()));
        Ok(Self {
            kind,
            name: fields.text("name")?,
            namespace: fields.text("namespace")?,
            behavior: fields.text("behavior")?,
            literals: fields.texts("literals")?,
            files: fields.texts("files")?,
            envs,
            options: fields
                .nested("options", GeneratorOptions::read)?
                .unwrap_or_default(),
            secret_type: if kind == DataKind::Secret {
                fields.text("type")?
            } else {
                String::new()
            },
        })
    }

    /// Makes the object, and adds it or lets it take the place of the one that it is for.
    pub(crate) fn run(
        &self,
        loader: &mut Loader<'_>,
        shared: &GeneratorOptions,
        file: &Location,
        objects: &mut Objects,
        warnings: &mut Vec<Warning>,
    ) -> Result<()> {
        let object = self.make(loader, shared, file, warnings)?;
        let id = &object.id;
        let merges = self.behavior == "merge";
        let is_for_another = merges || self.behavior == "replace";
        match objects.once_named(id)[..] {
            [] if is_for_another => Err(Error::invalid(format!(
                "there is no {id} to {}",
                self.behavior
            ))),
            [] => objects.add(object),
            [index] if is_for_another => objects.edit(index, |old| {
                take_over(old, object, merges, warnings);
                Ok(())
            }),
            [_] => Err(Error::invalid(format!(
                "{id} exists, so `behavior` must be merge or replace"
            ))),
            _ => Err(Error::invalid(format!(
                "several objects have been named {id}"
            ))),
        }
    }

    fn make(
        &self,
        loader: &mut Loader<'_>,
        shared: &GeneratorOptions,
        file: &Location,
        warnings: &mut Vec<Warning>,
    ) -> Result<Object> {
        if self.name.is_empty() {
            return Err(Error::invalid("a generator needs a `name`"));
        }
        let (kind, generator) = match self.kind {
            DataKind::ConfigMap => ("ConfigMap", "ConfigMapGenerator"),
            DataKind::Secret => ("Secret", "SecretGenerator"),
        };
        let mut value = json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": self.name}});
        if !self.namespace.is_empty() {
            value["metadata"]["namespace"] = json!(self.namespace);
        }
        for options in [shared, &self.options] {
            for (field, pairs) in [
                ("labels", &options.labels),
                ("annotations", &options.annotations),
            ] {
                for (key, text) in pairs {
                    value["metadata"][field][key] = json!(text);
                }
            }
            if options.immutable {
                value["immutable"] = json!(true);
            }
        }
        if self.kind == DataKind::Secret {
            value["type"] = json!(if self.secret_type.is_empty() {
                "Opaque"
            } else {
                &self.secret_type
            });
            value["data"] = json!({});
        }
        for (key, bytes) in self.entries(loader, warnings)? {
            if value["data"].get(&key).is_some() || value["binaryData"].get(&key).is_some() {
                return Err(Error::invalid(format!("the key `{key}` is repeated")));
            }
            match String::from_utf8(bytes) {
                Ok(text) if self.kind == DataKind::ConfigMap => value["data"][key] = text.into(),
                Err(error) if self.kind == DataKind::ConfigMap => {
                    value["binaryData"][key] = wrapped_base64(error.as_bytes()).into()
                }
                Ok(text) => value["data"][key] = wrapped_base64(text.as_bytes()).into(),
                Err(error) => value["data"][key] = wrapped_base64(error.as_bytes()).into(),
            }
        }
        let root = Node::from(&value);
        let weight = root.measure().0;
        let mut object = Object::new(root, Origin::Generator(generator, file.clone()), weight);
        object.needs_hash = !shared.disable_hash && !self.options.disable_hash;
        Ok(object)
    }

    fn entries(
        &self,
        loader: &mut Loader<'_>,
        warnings: &mut Vec<Warning>,
    ) -> Result<Vec<(String, Vec<u8>)>> {
        let mut entries = Vec::new();
        for (index, path) in self.envs.iter().enumerate() {
            let file = loader
                .file(path)
                .map_err(|error| self.without_item(error, "envs", index))?;
            let text = std::str::from_utf8(&file.bytes)
                .map_err(|_| Error::invalid(format!("{path} is not UTF-8 text")))?;
            // The key is not shown, because it may be a line of a secret.
            if let Some((line, ..)) = env_entries(text).find(|(_, key, _)| !is_valid_key(key)) {
                let message = format!(
                    "line {line} of {} gives a key that Kubernetes refuses",
                    file.source
                );
                warnings.push(Warning::new(WarningKind::InvalidKey, message));
            }
            entries.extend(env_entries(text).map(|(_, key, value)| (key.into(), value.into())));
        }
        for literal in &self.literals {
            let pair = literal.split_once('=').filter(|(key, _)| !key.is_empty());
            let (key, value) =
                pair.ok_or_else(|| Error::invalid("a literal must be written as key=value"))?;
            let unquoted = ['"', '\'']
                .iter()
                .find_map(|&quote| value.strip_prefix(quote)?.strip_suffix(quote));
            entries.push((key.into(), unquoted.unwrap_or(value).into()));
        }
        let mut weight = 0;
        for (index, source) in self.files.iter().enumerate() {
            let (key, path) = source
                .split_once('=')
                .unwrap_or((source.rsplit('/').next().unwrap_or(source), source));
            if key.is_empty() || path.is_empty() || path.contains('=') {
                let error = Error::invalid(format!("`{source}` must be a path, or key=path"));
                return Err(self.without_item(error, "files", index));
            }
            let file = loader.file(path);
            let bytes = file
                .map_err(|error| self.without_item(error, "files", index))?
                .bytes;
            weight += bytes.len();
            if weight > nyl_yaml::MAX_BYTES {
                return Err(Error::new(
                    ErrorKind::Limit,
                    "the files take more than the limit of 64 MiB",
                ));
            }
            entries.push((key.into(), bytes.to_vec()));
        }
        Ok(entries)
    }

    /// Returns an error about an item of `field` that does not quote it, if it may be a Secret's literal in the wrong list.
    fn without_item(&self, error: Error, field: &str, index: usize) -> Error {
        if self.kind != DataKind::Secret {
            return error;
        }
        let number = index + 1;
        let (kind, fault) = match error.kind {
            ErrorKind::Restricted => (error.kind, "leads to a place that may not be read"),
            ErrorKind::Limit => (error.kind, "is past a limit"),
            _ => (ErrorKind::Invalid, "names no file that can be read"),
        };
        let message = format!(
            "item {number} of `{field}` of the Secret `{}` {fault}; it is not shown, since it may be a value that belongs under `literals`",
            self.name
        );
        Error::new(kind, message)
    }
}

/// Returns the line numbers, keys and values of an env file. Quotes and trailing comments are part of a value.
fn env_entries(text: &str) -> impl Iterator<Item = (usize, &str, &str)> {
    let lines = text.strip_prefix('\u{feff}').unwrap_or(text).split('\n');
    let lines = lines.map(|line| line.strip_suffix('\r').unwrap_or(line).trim_start());
    lines.zip(1..).filter_map(|(line, number)| {
        let (key, value) = line.split_once('=').unwrap_or((line, ""));
        (!key.is_empty() && !key.starts_with('#')).then_some((number, key, value))
    })
}

fn is_valid_key(key: &str) -> bool {
    key.bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
}

fn wrapped_base64(bytes: &[u8]) -> String {
    const LINE: usize = 70;
    let text = BASE64_STANDARD.encode(bytes);
    if text.len() < LINE {
        return text;
    }
    let starts = (0..text.len()).step_by(LINE);
    starts
        .flat_map(|at| [&text[at..text.len().min(at + LINE)], "\n"])
        .collect()
}

/// Puts a generated object in the place of `old`, which keeps its names, labels and annotations.
fn take_over(old: &mut Object, mut new: Object, merges: bool, warnings: &mut Vec<Warning>) {
    let united = |old: Option<&Node>, new: Option<&Node>| {
        let entries = old.into_iter().chain(new).flat_map(Node::entries);
        Mapping::from_iter(entries.map(|(key, value)| (key, Node::string(value.text()))))
    };
    let set = |entries: &mut Mapping, key: &str, pairs: Mapping| match pairs.is_empty() {
        true => _ = entries.remove(key),
        false => entries.insert(key, pairs.into()),
    };
    for key in ["labels", "annotations"] {
        let pairs = united(old.metadata(key), new.metadata(key));
        if let Some(metadata) = metadata_mut(&mut new.root) {
            set(metadata, key, pairs);
        }
    }
    for key in ["data", "binaryData"].into_iter().filter(|_| merges) {
        let pairs = united(old.root.get(key), new.root.get(key));
        if let Some(entries) = new.root.as_map_mut() {
            set(entries, key, pairs);
        }
    }
    new.set_metadata("name", &old.id.name);
    match metadata_mut(&mut new.root) {
        Some(metadata) if old.id.namespace.is_empty() => _ = metadata.remove("namespace"),
        _ => new.set_metadata("namespace", &old.id.namespace),
    }
    for key in ["type", "stringData", "immutable"]
        .into_iter()
        .filter(|_| merges)
    {
        let is_lost = old
            .root
            .get(key)
            .is_some_and(|own| match new.root.get(key) {
                Some(replacement) => {
                    key == "type" && replacement.text() == "Opaque" && own.text() != "Opaque"
                }
                None => true,
            });
        if is_lost {
            let message = format!(
                "{}: merging drops its `{key}`, which the generator does not repeat",
                old.id
            );
            warnings.push(Warning::new(WarningKind::Lost, message));
        }
    }
    if let Origin::Generator(_, file) = &new.origin {
        old.patches.push(file.to_string().into());
    }
    old.root = new.root;
    old.weight += new.weight;
    old.needs_hash &= new.needs_hash;
}
