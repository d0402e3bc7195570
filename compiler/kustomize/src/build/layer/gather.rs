//! Gathers what a kustomization names: its files, bases, components, plugins and schema.

use std::sync::Arc;

use super::{Builder, Layer, LayerRequest, SchemaChoice, objects_of};
use crate::build::builtin::is_inline;
use crate::build::kustomization::Kustomization;
use crate::build::load::{Loader, Source, Target};
use crate::object::Object;
use crate::schema::{BUILT_IN, Schema};
use crate::{Content, Error, ErrorKind, Location, Origin, Position, Result};

impl Builder<'_, '_> {
    pub(super) fn name_schema(&mut self, own: &Kustomization) -> Result<()> {
        match (
            own.openapi.get("path"),
            own.openapi.get("version").map(String::as_str),
        ) {
            (Some(_), Some(_)) => Err(Error::invalid(
                "`openapi` can have only one of `path` and `version`",
            )),
            (None, None | Some("" | "v1.21.2")) => Ok(()),
            (None, _) => Err(Error::invalid(
                "the only `version` that is built in is v1.21.2",
            )),
            (Some(path), None) => match self.loader.source(path)? {
                Source::File(file) => self.choose_schema(&SchemaChoice {
                    file: Some(file),
                    has_built_in: false,
                }),
                Source::Url(_) => Err(Error::unsupported(
                    "`openapi.path` must be a file, not a URL",
                )),
            },
        }
    }

    /// Takes over a choice of schema, unless a file has been chosen already.
    pub(super) fn choose_schema(&mut self, choice: &SchemaChoice) -> Result<()> {
        let own = &mut self.state.schema;
        if own.file.is_some() {
            return Ok(());
        }
        own.has_built_in |= choice.has_built_in;
        own.file.clone_from(&choice.file);
        if let Some(file) = &choice.file {
            let mut schema = if own.has_built_in {
                BUILT_IN.clone()
            } else {
                Schema::default()
            };
            schema.extend(&self.loader.read(Source::File(file.clone()))?.value()?);
            self.state.objects.schema = Some(Arc::new(schema));
        }
        Ok(())
    }

    fn base(&mut self, folder: Location) -> Result<Arc<Layer>> {
        let own = self.state.schema.clone();
        // Whether the built-in schema has been used matters only to a base that names another, so
        // all others are asked without it, and are built once.
        let schema = SchemaChoice {
            has_built_in: own.has_built_in && own.file.is_some(),
            ..own.clone()
        };
        let mut request = LayerRequest {
            folder,
            restriction: self.loader.restriction,
            schema,
            namespace: None,
        };
        let mut layer = self.ask_for(&mut request)?;
        if layer.schema.file.is_some() && request.schema != own {
            request.schema = own;
            layer = self.ask_for(&mut request)?;
        }
        if layer.is_component {
            return Err(Error::invalid(format!(
                "{} is a Component, and belongs under `components`",
                request.folder
            )));
        }
        self.choose_schema(&layer.schema)?;
        self.state.warnings.extend(layer.warnings.iter().cloned());
        Ok(layer)
    }

    /// Asks for a base, and adds the namespace to the request if a chart there turns out to want it.
    fn ask_for(&mut self, request: &mut LayerRequest) -> Result<Arc<Layer>> {
        match self.loader.host.layer(request) {
            Err(error) if error.kind == ErrorKind::NamespaceWanted && self.namespace.is_some() => {
                request.namespace.clone_from(&self.namespace);
                self.loader.host.layer(request)
            }
            answer => answer,
        }
    }

    pub(super) fn add_resource(&mut self, entry: &str) -> Result<()> {
        let objects = match self.loader.target(entry)? {
            Target::File(source) => self.objects_in(source)?,
            Target::Folder(folder) => {
                let layer = self.base(folder)?;
                layer
                    .configurations
                    .iter()
                    .try_for_each(|config| self.state.configure(config))?;
                layer
                    .vars
                    .iter()
                    .try_for_each(|var| self.state.declare(var))?;
                layer.objects.clone()
            }
        };
        objects
            .into_iter()
            .try_for_each(|object| self.state.objects.add(object))
    }

    fn objects_in(&mut self, source: Source) -> Result<Vec<Object>> {
        let file = self.loader.read_as(source, Content::Objects)?;
        let origin = match &file.source {
            Source::File(file) => Origin::File(file.clone()),
            url => Origin::Url(url.to_string().into()),
        };
        objects_of(file.nodes()?, &origin).map_err(|error| file.blame(error, Position::Start))
    }

    /// Returns the settings of the plugins that an entry names.
    pub(super) fn plugins(&mut self, entry: &str) -> Result<Vec<Object>> {
        if is_inline(entry) {
            return objects_of(nyl_yaml::read_nodes(entry)?, &Origin::Given(0));
        }
        match self.loader.target(entry)? {
            Target::File(source) => self.objects_in(source),
            Target::Folder(folder) => Ok(self.base(folder)?.objects.clone()),
        }
    }

    pub(super) fn add_component(&mut self, entry: &str) -> Result<()> {
        let Target::Folder(folder) = self.loader.target(entry)? else {
            return Err(Error::invalid(format!(
                "`{entry}` is a file, and a component is a folder"
            )));
        };
        let mut loader = Loader {
            host: self.loader.host,
            folder,
            restriction: self.loader.restriction,
        };
        let (component, file) = loader.kustomization()?;
        if !component.is_component {
            return Err(Error::invalid(format!(
                "`{entry}` is no Component, and belongs under `resources`"
            )));
        }
        Builder {
            loader,
            state: self.state,
            file,
            namespace: self.namespace.clone(),
        }
        .apply(&component)
    }
}
