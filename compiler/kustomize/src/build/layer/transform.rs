//! Changes a kustomization's objects by its patches and other fields, in Kustomize's order.

use super::{Builder, State, Step};
use crate::build::builtin::is_inline;
use crate::build::kustomization::{Kustomization, Labels};
use crate::config::Config;
use crate::field_spec::{FieldSpec, extend};
use crate::patch::{PatchEntry, Patcher};
use crate::replacement::{ReplacementEntry, apply_file};
use crate::transform::{Affix, NamespaceChange, add_affix, set_images, set_pairs};
use crate::{Error, Position, Result};

impl Builder<'_, '_> {
    pub(super) fn transform(&mut self, own: &Kustomization) -> Result<()> {
        let mut documents = 0;
        self.each(
            "patchesStrategicMerge",
            &own.patches_strategic_merge,
            |this, entry, step| {
                documents += this.old_merge_patch(entry, step)?;
                Ok(())
            },
        )?;
        if !own.patches_strategic_merge.is_empty() {
            self.field("patchesStrategicMerge", |_, _| require_patches(documents))?;
        }
        self.each("patches", &own.patches, Self::patch)?;
        self.field("namespace", |objects, config| {
            NamespaceChange::to(&own.namespace).apply(objects, &config.namespace)
        })?;
        self.field("namePrefix", |objects, config| {
            add_affix(
                objects,
                Affix::Prefix,
                &own.name_prefix,
                &config.name_prefix,
            )
        })?;
        self.field("nameSuffix", |objects, config| {
            add_affix(
                objects,
                Affix::Suffix,
                &own.name_suffix,
                &config.name_suffix,
            )
        })?;
        self.each("labels", &own.labels, |this, labels, _| {
            set_pairs(
                &mut this.state.objects,
                &labels.pairs,
                &label_specs(labels, &this.state.config)?,
            )
        })?;
        self.field("commonLabels", |objects, config| {
            set_pairs(objects, &own.common_labels, &config.common_labels)
        })?;
        self.field("commonAnnotations", |objects, config| {
            set_pairs(objects, &own.common_annotations, &config.common_annotations)
        })?;
        self.each(
            "patchesJson6902",
            &own.patches_json6902,
            Self::old_json_patch,
        )?;
        self.each("replicas", &own.replicas, |this, replicas, _| {
            replicas.apply(&mut this.state.objects, &this.state.config.replicas)
        })?;
        self.field("images", |objects, config| {
            set_images(objects, &own.images, &config.images, |_, _| ())
        })?;
        self.each("replacements", &own.replacements, |this, entry, _| {
            this.replace(entry)
        })?;
        self.each("transformers", &own.transformers, |this, entry, step| {
            this.plugins(entry)?
                .iter()
                .try_for_each(|plugin| this.run_transformer(plugin, step))
        })?;
        self.each("validators", &own.validators, |this, entry, step| {
            this.validate(entry, step)
        })
    }

    /// Runs transformers that must change nothing.
    fn validate(&mut self, entry: &str, step: &Step) -> Result<()> {
        let content = |state: &State| {
            Vec::from_iter(
                state
                    .objects
                    .iter()
                    .map(|(_, object)| object.root.to_value()),
            )
        };
        let before = content(self.state);
        self.plugins(entry)?
            .iter()
            .try_for_each(|plugin| self.run_transformer(plugin, step))?;
        if before != content(self.state) {
            return Err(Error::invalid("a validator must not change the objects"));
        }
        Ok(())
    }

    pub(crate) fn replace(&mut self, entry: &ReplacementEntry) -> Result<()> {
        let State {
            objects, warnings, ..
        } = self.state;
        let Some(path) = entry.path()? else {
            return entry.apply(objects, warnings);
        };
        let file = self.loader.file(path)?;
        apply_file(&file.value()?, objects, warnings)
            .map_err(|error| file.blame(error, Position::Start))
    }

    fn patcher(&mut self, name: String) -> Patcher<'_> {
        let State {
            objects, warnings, ..
        } = self.state;
        Patcher {
            objects,
            warnings,
            name: name.into(),
            reports_misses: false,
        }
    }

    /// Returns a patch's text, and what an object that it changes calls it.
    fn patch_text(&mut self, entry: &PatchEntry, step: &Step) -> Result<(String, String)> {
        match (&*entry.path, entry.text.trim()) {
            ("", "") => Err(Error::invalid("a patch needs `path` or `patch`")),
            ("", text) => Ok((text.into(), name_of(step))),
            (path, "") => {
                let file = self.loader.file(path)?;
                Ok((file.text()?.into(), file.source.to_string()))
            }
            _ => Err(Error::invalid(
                "a patch can have only one of `path` and `patch`",
            )),
        }
    }

    pub(crate) fn patch(&mut self, entry: &PatchEntry, step: &Step) -> Result<()> {
        let (text, name) = self.patch_text(entry, step)?;
        let has_merged = self
            .patcher(name)
            .apply(&text, entry.target.as_ref(), entry.options)?;
        self.note_merge(has_merged);
        Ok(())
    }

    pub(crate) fn old_json_patch(&mut self, entry: &PatchEntry, step: &Step) -> Result<()> {
        let target = entry
            .target
            .as_ref()
            .filter(|target| !target.name.is_empty());
        let target = target.ok_or_else(|| Error::invalid("this patch needs `target.name`"))?;
        let (text, name) = self.patch_text(entry, step)?;
        self.patcher(name).apply_json(&text, target, false)
    }

    /// Applies an item of `patchesStrategicMerge`, and returns how many documents it has.
    pub(crate) fn old_merge_patch(&mut self, entry: &str, step: &Step) -> Result<usize> {
        let (documents, name) = match is_inline(entry) {
            true => (nyl_yaml::read_nodes(entry)?, name_of(step)),
            false => {
                let file = self.loader.file(entry)?;
                (file.nodes()?, file.source.to_string())
            }
        };
        let count = self.patcher(name).apply_old_merge(documents)?;
        self.note_merge(count > 0);
        Ok(count)
    }

    fn note_merge(&mut self, has_merged: bool) {
        self.state.schema.has_built_in |= has_merged && self.state.schema.file.is_none();
    }
}

fn name_of(step: &Step) -> String {
    match step.position {
        Position::Field(name, Some(index)) => format!("{} ({name}[{index}])", step.file),
        _ => step.file.to_string(),
    }
}

pub(crate) fn require_patches(documents: usize) -> Result<()> {
    if documents == 0 {
        return Err(Error::invalid("the patches are all empty"));
    }
    Ok(())
}

fn label_specs(labels: &Labels, config: &Config) -> Result<Vec<FieldSpec>> {
    let mut specs = labels.fields.clone();
    if labels.include_selectors {
        extend(&mut specs, &config.common_labels)?;
        return Ok(specs);
    }
    extend(&mut specs, &config.labels)?;
    if labels.include_templates {
        extend(&mut specs, &config.template_labels)?;
    }
    extend(&mut specs, &[FieldSpec::everywhere("metadata/labels")])?;
    Ok(specs)
}
