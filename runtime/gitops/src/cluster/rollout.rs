//! Decides what `nyl diff` and `nyl apply` ask of a cluster: which objects, as which Release, and whether to prune.

use std::path::Path;

use nyl_compiler::RenderedFile;
use nyl_compiler::db::Watched;
use nyl_diagnostic::{Diagnostic, Outcome, codes};
use nyl_yaml::Value;

use super::{Connection, DesiredRelease, ReleaseName, Tracking};
use crate::Renderer;
use crate::baseline::{Baseline, rotation_warnings};
use crate::mask::Masker;
use crate::single_file::{CheckedFile, FileRequest};

/// What a user has chosen about the Release that a file is applied as.
pub struct Rollout<'a> {
    /// The file as the user named it, for messages.
    pub shown_path: &'a Path,
    /// Replaces the name of the file's Release.
    pub name: Option<String>,
    /// Replaces the namespace of the file's Release.
    pub namespace: Option<String>,
    /// A render that may have left objects out turns `Replace` into `Append`.
    pub tracking: Tracking,
}

impl Rollout<'_> {
    /// Renders and checks the file, and returns what the cluster should hold. The generated values that it has are kept.
    pub fn render(
        &self,
        renderer: &mut Renderer,
        cluster: &Connection,
        request: FileRequest<'_>,
    ) -> Outcome<CheckedFile<DesiredRelease>> {
        let tracking = match self.tracking {
            Tracking::Replace if request.selection.is_partial() => Tracking::Append,
            chosen => chosen,
        };
        let live =
            renderer.attempt(|renderer| {
                let (file, _) = renderer.compiler.file(request.path, request.target)?;
                Ok(cluster
                    .baseline_of(&file, &self.namespace_of(&file).unwrap_or("default".into()))?)
            })?;
        if !live.is_empty() {
            renderer.keep_values_of(Baseline::Live(live));
            renderer.compiler.refresh(|what| *what == Watched::Baseline);
        }
        let mut checked = renderer.render_file(request, |compiler, file, selected| {
            let (objects, mut notes) = DesiredRelease::objects_of(file, selected)?;
            let mut can_keep_all = request.selection.expansion.kustomization.is_none();
            for object in selected {
                let Some(values) = &object.values else {
                    continue;
                };
                notes.extend(rotation_warnings(&object.identity, values));
                can_keep_all &= values
                    .fields
                    .iter()
                    .all(|it| !it.path.keys().eq(["metadata", "name"]));
            }
            let masker = Masker::of_file(compiler, file, selected)?;
            let desired = self.desired(file, objects, tracking, masker)?;
            Ok(((desired, can_keep_all), notes))
        })?;
        // An object whose name is generated, or that a bare kustomization may rename, cannot be looked up. It does change
        // with each cold render.
        let (output, can_keep_all) = checked.output;
        if can_keep_all {
            checked.warnings.retain(|it| it.code != codes::HELM_RANDOM);
        }
        Ok(CheckedFile {
            output,
            report: checked.report,
            warnings: checked.warnings,
        })
    }

    fn namespace_of(&self, file: &RenderedFile) -> Option<String> {
        let declared = file.bundle.release.as_ref();
        let declared = declared.map(|(release, _)| release.metadata.namespace.to_string());
        self.namespace.clone().or(declared)
    }

    fn desired(
        &self,
        file: &RenderedFile,
        objects: Vec<Value>,
        tracking: Tracking,
        masker: Masker,
    ) -> Result<DesiredRelease, Diagnostic> {
        let path = self.shown_path.display();
        if objects.is_empty() {
            let problem = Diagnostic::error(codes::USAGE, format!("{path} yields no object"));
            return Err(
                problem.fix("to take a whole Release out of the cluster, use `nyl release delete`")
            );
        }
        let mut name = self.name.clone();
        let namespace = self.namespace_of(file);
        let mut namespaces = Vec::new();
        if let Some((declared, _)) = &file.bundle.release {
            name.get_or_insert_with(|| declared.metadata.name.to_string());
            namespaces.extend(
                declared
                    .spec
                    .additional_namespaces
                    .iter()
                    .map(|name| name.to_string()),
            );
        }
        if tracking != Tracking::Off && (name.is_none() || namespace.is_none()) {
            let problem = Diagnostic::error(codes::USAGE, format!("{path} has no Release"));
            return Err(problem.fix("add one, or pass --name and --namespace, or --no-release"));
        }
        let release = ReleaseName {
            name: name.unwrap_or_default(),
            namespace: namespace.unwrap_or("default".into()),
        };
        Ok(DesiredRelease {
            release,
            tracking,
            namespaces,
            objects,
            is_rollback: false,
            masker: masker.into(),
        })
    }
}
