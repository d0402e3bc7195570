//! The entries of `generators` and `transformers`. Kustomize's own plugins are run, and any other is
//! refused, since it is a program.

use nyl_yaml::Value;

use super::generator::{DataKind, Generator, GeneratorOptions};
use super::helm::HelmChart;
use super::layer::{Builder, Step};
use crate::field_spec::FieldSpec;
use crate::fields::Fields;
use crate::hash::add_hashes;
use crate::object::Object;
use crate::patch::PatchEntry;
use crate::replacement::ReplacementEntry;
use crate::transform::{
    Affix, NamespaceChange, Replicas, Subjects, add_affix, add_value, set_images, set_pairs,
};
use crate::{Error, ErrorKind, Image, Origin, Result, Selector};

/// Returns whether an entry is a plugin's settings or a patch itself, and not a path.
pub(crate) fn is_inline(entry: &str) -> bool {
    entry.contains('\n') || entry.trim_start().starts_with('{')
}

/// Returns a plugin's settings, if it is one of Kustomize's own.
fn settings(plugin: &Object) -> Result<Value> {
    if plugin.root.text_at("apiVersion") != "builtin" {
        let message = format!(
            "{} is an exec or container plugin, and those are never run",
            plugin.id
        );
        return Err(Error::new(ErrorKind::Plugin, message));
    }
    Ok(plugin.root.to_value()?)
}

impl Builder<'_, '_> {
    pub(crate) fn run_generator(&mut self, plugin: &Object, step: &Step) -> Result<()> {
        let file = match &plugin.origin {
            Origin::File(file) => file,
            _ => &step.file,
        };
        let outcome = Fields::read(&settings(plugin)?, false, |fields| {
            let kind = match &*plugin.id.kind {
                "ConfigMapGenerator" => DataKind::ConfigMap,
                "SecretGenerator" => DataKind::Secret,
                "HelmChartInflationGenerator" => {
                    return self.add_chart(
                        &HelmChart::read(fields)?,
                        &fields.text("chartHome")?,
                        "",
                        &Step {
                            file: file.clone(),
                            position: crate::Position::Start,
                        },
                    );
                }
                _ => return Err(Error::unsupported("this is no generator that is built in")),
            };
            let mut generator = Generator::read(fields, kind)?;
            for (own, default) in [
                (&mut generator.name, &plugin.id.name),
                (&mut generator.namespace, &plugin.id.namespace),
            ] {
                if own.is_empty() {
                    *own = default.to_string();
                }
            }
            generator.run(
                &mut self.loader,
                &GeneratorOptions::default(),
                file,
                &mut self.state.objects,
                &mut self.state.warnings,
            )
        });
        outcome.map_err(|error| error.about(&plugin.id))
    }

    pub(crate) fn run_transformer(&mut self, plugin: &Object, step: &Step) -> Result<()> {
        let step = match &plugin.origin {
            Origin::File(file) => &Step {
                file: file.clone(),
                position: crate::Position::Start,
            },
            _ => step,
        };
        let outcome = Fields::read(&settings(plugin)?, false, |fields| {
            self.transform_as(plugin, fields, step)
        });
        outcome.map_err(|error| error.about(&plugin.id))
    }

    fn transform_as(
        &mut self,
        plugin: &Object,
        fields: &mut Fields<'_>,
        step: &Step,
    ) -> Result<()> {
        let specs = fields.list("fieldSpecs", FieldSpec::read)?;
        let objects = &mut self.state.objects;
        match &*plugin.id.kind {
            "AnnotationsTransformer" => set_pairs(objects, &fields.pairs("annotations")?, &specs),
            "LabelTransformer" => set_pairs(objects, &fields.pairs("labels")?, &specs),
            "NamespaceTransformer" => {
                namespace_change(&plugin.id.namespace, fields)?.apply(objects, &specs)
            }
            kind @ ("PrefixTransformer" | "SuffixTransformer" | "PrefixSuffixTransformer") => {
                if specs.is_empty() {
                    return Err(Error::invalid("it needs `fieldSpecs`"));
                }
                if kind != "SuffixTransformer" {
                    add_affix(objects, Affix::Prefix, &fields.text("prefix")?, &specs)?;
                }
                if kind != "PrefixTransformer" {
                    add_affix(objects, Affix::Suffix, &fields.text("suffix")?, &specs)?;
                }
                Ok(())
            }
            "ImageTagTransformer" => set_images(
                objects,
                &[fields.nested("imageTag", Image::read)?.unwrap_or_default()],
                &specs,
                |_, _| (),
            ),
            "ReplicaCountTransformer" => fields
                .nested("replica", Replicas::read)?
                .unwrap_or_default()
                .apply(objects, &specs),
            "HashTransformer" => add_hashes(objects),
            "ValueAddTransformer" => self.add_values(fields),
            "ReplacementTransformer" => {
                let entries = fields.list("replacements", ReplacementEntry::read)?;
                entries.iter().try_for_each(|entry| self.replace(entry))
            }
            "PatchTransformer" => self.patch(&PatchEntry::read(fields)?, step),
            "PatchJson6902Transformer" => {
                let text = fields.text("jsonOp")?;
                self.old_json_patch(
                    &PatchEntry {
                        text,
                        ..PatchEntry::read(fields)?
                    },
                    step,
                )
            }
            "PatchStrategicMergeTransformer" => {
                let mut entries = fields.texts("paths")?;
                entries.extend(fields.optional_text("patches")?.map(|text| text + "\n"));
                let mut documents = 0;
                for entry in &entries {
                    documents += self.old_merge_patch(entry, step)?;
                }
                super::layer::require_patches(documents)
            }
            _ => Err(Error::unsupported(
                "this is no transformer that is built in",
            )),
        }
    }

    fn add_values(&mut self, fields: &mut Fields<'_>) -> Result<()> {
        let folder = self
            .loader
            .folder
            .path
            .rsplit('/')
            .next()
            .filter(|name| !["", ".."].contains(name));
        let value = fields
            .optional_text("value")?
            .filter(|value| !value.is_empty())
            .or(folder.map(String::from));
        let value = value.ok_or_else(|| {
            Error::unsupported("it needs a `value` in this folder, whose name is not known")
        })?;
        let targets = fields.list("targets", |fields| {
            Ok((
                fields.nested("selector", Selector::read)?,
                fields.text("fieldPath")?,
                fields.integer("filePathPosition")?,
            ))
        })?;
        for (selector, path, position) in targets {
            let position = usize::try_from(position)
                .map_err(|_| Error::invalid("`filePathPosition` cannot be negative"))?;
            for index in selector
                .unwrap_or_default()
                .patch_targets(&mut self.state.objects)?
            {
                add_value(&mut self.state.objects, index, &path, &value, position)?;
            }
        }
        Ok(())
    }
}

fn namespace_change<'n>(
    namespace: &'n str,
    fields: &mut Fields<'_>,
) -> Result<NamespaceChange<'n>> {
    let subjects = match &*fields.text("setRoleBindingSubjects")? {
        "" | "defaultOnly" => Subjects::NamedDefault,
        "allServiceAccounts" => Subjects::ServiceAccounts,
        "none" => Subjects::None,
        _ => {
            return Err(Error::invalid(
                "`setRoleBindingSubjects` must be defaultOnly, allServiceAccounts or none",
            ));
        }
    };
    Ok(NamespaceChange {
        namespace,
        unset_only: fields.flag("unsetOnly")?,
        subjects,
    })
}
