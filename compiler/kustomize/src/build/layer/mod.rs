//! Builds one kustomization from its bases: gathers, generates and then transforms its objects.

mod gather;
mod transform;

use std::sync::Arc;

use nyl_yaml::Node;
use rustc_hash::FxHashSet;
use smol_str::SmolStr;

use super::helm::HelmChart;
use super::kustomization::{Kustomization, entries};
use super::load::Loader;
use crate::config::Config;
use crate::defaults::CONFIG;
use crate::object::{Id, Object, unpack};
use crate::objects::Objects;
use crate::order::Order;
use crate::vars::Var;
use crate::{Error, ErrorKind, Host, Location, Origin, Position, Result, Site, Warning};

pub(crate) use transform::require_patches;

/// Where the files that a kustomization names may be. A folder may be anywhere in either case.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum LoadRestriction {
    /// In or below its own folder.
    #[default]
    RootOnly,
    None,
}

/// All that a layer depends on, apart from files.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LayerRequest {
    pub folder: Location,
    pub(crate) restriction: LoadRestriction,
    pub(crate) schema: SchemaChoice,
    /// The `namespace` of the nearest kustomization on the way that has one, which only charts see.
    /// A base is first asked for without it, so that overlays share one that has no chart.
    pub(crate) namespace: Option<SmolStr>,
}

/// Which schema patches are merged by. Kustomize has one for a whole run: the first `openapi.path`
/// that it meets, together with its own if a patch has used that before.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct SchemaChoice {
    file: Option<Location>,
    has_built_in: bool,
}

/// What a kustomization hands to those that use it. Names are not hashed yet, and references do not
/// follow them yet.
#[derive(Debug, PartialEq, Eq)]
pub struct Layer {
    pub(crate) file: Location,
    pub(crate) is_component: bool,
    pub(crate) objects: Vec<Object>,
    /// What its `configurations` and those of its bases add to the defaults.
    pub(crate) configurations: Vec<Arc<Config>>,
    pub(crate) vars: Vec<Var>,
    pub(crate) warnings: Vec<Warning>,
    pub(crate) order: Option<Order>,
    pub(crate) build_metadata: Vec<String>,
    schema: SchemaChoice,
}

/// What a layer has so far. Its components work on the same.
pub(crate) struct State {
    pub(crate) objects: Objects,
    pub(crate) warnings: Vec<Warning>,
    config: Arc<Config>,
    configurations: Vec<Arc<Config>>,
    vars: Vec<Var>,
    var_names: FxHashSet<String>,
    schema: SchemaChoice,
}

/// Applies one kustomization file to a state.
pub(crate) struct Builder<'h, 's> {
    pub(crate) loader: Loader<'h>,
    pub(crate) state: &'s mut State,
    file: Location,
    /// The namespace of a chart that names none, here or in a base or component.
    namespace: Option<SmolStr>,
}

/// The entry that is being applied.
pub(crate) type Step = Site;

/// Builds the layer of one folder, and asks the host for those of its bases.
pub fn build_layer(host: &mut dyn Host, request: &LayerRequest) -> Result<Layer> {
    let mut loader = Loader {
        host,
        folder: request.folder.clone(),
        restriction: request.restriction,
    };
    let (kustomization, file) = loader.kustomization()?;
    let mut state = State::new();
    let mut builder = Builder {
        loader,
        state: &mut state,
        file: file.clone(),
        namespace: request.namespace.clone(),
    };
    builder.choose_schema(&request.schema)?;
    builder.apply(&kustomization)?;
    let mut seen = FxHashSet::default();
    state
        .warnings
        .retain(|warning| seen.insert(warning.clone()));
    Ok(Layer {
        file,
        is_component: kustomization.is_component,
        objects: state.objects.into_vec(),
        configurations: state.configurations,
        vars: state.vars,
        warnings: state.warnings,
        order: kustomization.order,
        build_metadata: kustomization.build_metadata,
        schema: state.schema,
    })
}

impl State {
    fn new() -> Self {
        Self {
            objects: Objects::default(),
            warnings: Vec::new(),
            config: CONFIG.clone(),
            configurations: Vec::new(),
            vars: Vec::new(),
            var_names: FxHashSet::default(),
            schema: SchemaChoice::default(),
        }
    }

    fn configure(&mut self, more: &Arc<Config>) -> Result<()> {
        if !self.configurations.contains(more) {
            Arc::make_mut(&mut self.config).extend(more)?;
            self.configurations.push(more.clone());
        }
        Ok(())
    }

    fn declare(&mut self, var: &Var) -> Result<()> {
        if !self.var_names.insert(var.name.clone()) {
            return Err(Error::invalid(format!(
                "the var {} is declared twice",
                var.name
            )));
        }
        self.vars.push(var.clone());
        Ok(())
    }
}

impl Builder<'_, '_> {
    /// Runs the work of one field or item, and makes its errors and warnings point there.
    fn step(
        &mut self,
        position: Position,
        work: impl FnOnce(&mut Self, &Step) -> Result<()>,
    ) -> Result<()> {
        let step = Step {
            file: self.file.clone(),
            position,
        };
        let known = self.state.warnings.len();
        work(self, &step).map_err(|error| error.at(&step.file, step.position.clone()))?;
        if self.loader.host.keeps_revisions() {
            self.state.objects.note_revisions(&step);
        }
        self.state
            .warnings
            .append(&mut self.state.objects.side_effects);
        for warning in &mut self.state.warnings[known..] {
            warning.site.get_or_insert_with(|| step.clone());
        }
        Ok(())
    }

    fn field(
        &mut self,
        name: &'static str,
        work: impl FnOnce(&mut Objects, &Config) -> Result<()>,
    ) -> Result<()> {
        self.step(Position::Field(name, None), |this, _| {
            work(&mut this.state.objects, &this.state.config)
        })
    }

    fn each<T>(
        &mut self,
        name: &'static str,
        items: &[T],
        mut work: impl FnMut(&mut Self, &T, &Step) -> Result<()>,
    ) -> Result<()> {
        for (index, item) in items.iter().enumerate() {
            self.step(Position::Field(name, Some(index)), |this, step| {
                work(this, item, step)
            })?;
        }
        Ok(())
    }

    fn apply(&mut self, own: &Kustomization) -> Result<()> {
        if !own.namespace.is_empty() {
            self.namespace = Some(own.namespace.as_str().into());
        }
        self.step(Position::Field("openapi", None), |this, _| {
            this.name_schema(own)
        })?;
        for (position, entry) in own.resource_entries() {
            self.step(position, |this, _| this.add_resource(entry))?;
        }
        self.each("configurations", &own.configurations, |this, path, _| {
            this.configure(path, Config::read)
        })?;
        self.each("crds", &own.crds, |this, path, _| {
            this.configure(path, Config::from_definitions)
        })?;
        self.generate(own)?;
        for (position, entry) in entries("components", &own.components) {
            self.step(position, |this, _| this.add_component(entry))?;
        }
        self.transform(own)?;
        self.each("vars", &own.vars, |this, var, _| {
            this.state.declare(var)?;
            var.bind(&mut this.state.objects)
        })
    }

    fn generate(&mut self, own: &Kustomization) -> Result<()> {
        for (name, generators) in [
            ("configMapGenerator", &own.config_maps),
            ("secretGenerator", &own.secrets),
        ] {
            self.each(name, generators, |this, generator, step| {
                let State {
                    objects, warnings, ..
                } = this.state;
                generator.run(
                    &mut this.loader,
                    &own.generator_options,
                    &step.file,
                    objects,
                    warnings,
                )
            })?;
        }
        self.each("helmCharts", &own.helm_charts, |this, chart, step| {
            let namespace = this.namespace.clone().ok_or_else(|| {
                Error::new(ErrorKind::NamespaceWanted, "a chart needs its namespace")
            })?;
            this.add_chart(chart, &own.chart_home, &namespace, step)
        })?;
        self.each("generators", &own.generators, |this, entry, step| {
            this.plugins(entry)?
                .iter()
                .try_for_each(|plugin| this.run_generator(plugin, step))
        })
    }

    fn configure(
        &mut self,
        path: &str,
        read: fn(&nyl_yaml::Value) -> Result<Config>,
    ) -> Result<()> {
        let file = self.loader.file(path)?;
        let config = read(&file.value()?).map_err(|error| file.blame(error, Position::Start))?;
        self.state.configure(&Arc::new(config))
    }

    pub(crate) fn add_chart(
        &mut self,
        chart: &HelmChart,
        home: &str,
        namespace: &str,
        site: &Site,
    ) -> Result<()> {
        let file = &site.file;
        let documents = chart.render(&mut self.loader, home, namespace, site)?;
        for mut object in objects_of(documents, &Origin::File(file.clone()))? {
            let Id {
                kind,
                namespace,
                name,
                ..
            } = object.id.clone();
            object.origin = Origin::Chart {
                kustomization: file.clone(),
                kind,
                namespace,
                name,
            };
            object.mark_as_from_chart();
            self.state.objects.add(object)?;
        }
        Ok(())
    }
}

fn objects_of(documents: Vec<Node>, origin: &Origin) -> Result<Vec<Object>> {
    let object = |root: Node| {
        let weight = root.measure().0;
        Object::new(root, origin.clone(), weight)
    };
    Ok(unpack(documents)?.into_iter().map(object).collect())
}
