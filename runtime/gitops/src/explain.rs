//! Tells a rendered file from a source file, and asks the compiler about it.

use std::fs;
use std::path::Path;

use nyl_cache::Sha256;
use nyl_compiler::db::place::{below, is_within};
use nyl_compiler::db::source::SourceRequest;
use nyl_compiler::explain::{FieldOrigin, Origin, Readers};
use nyl_compiler::target::{INDEX, Index};
use nyl_diagnostic::{Diagnostic, Outcome, codes, gather};
use nyl_environment::{Declared, Environments};
use nyl_host::files::io_problem;

use crate::Renderer;

/// What is known of a path, which is either a rendered file or a source of the project.
pub enum Explained {
    Rendered {
        origin: Box<Origin>,
        /// Whether the file on the disk is what the project renders now.
        is_current: bool,
    },
    Field {
        origin: Box<FieldOrigin>,
        is_current: bool,
    },
    Source {
        /// The path from the project's root.
        path: String,
        readers: Vec<Readers>,
        environments: Vec<Declared>,
    },
}

/// Explains a path. The readers of a source file are looked for in `targets`, while a rendered file's index names its
/// target. With a `field`, which is a JSON Pointer, the path must be that of a rendered file.
pub fn explain_path(
    renderer: &Renderer,
    targets: &[String],
    given: &Path,
    field: Option<&str>,
) -> Outcome<Explained> {
    let path = given
        .canonicalize()
        .map_err(io_problem("open", given.display()))?;
    let root = &renderer.project().root;
    if let Some(prefix) = path
        .ancestors()
        .skip(1)
        .find(|folder| folder.join(INDEX).is_file())
    {
        let index = fs::read(prefix.join(INDEX)).map_err(io_problem("read", INDEX))?;
        let index = Index::parse(INDEX, &index)?;
        let name = relative(prefix, &path);
        if index.files.contains_key(&name) {
            return rendered(renderer, index.target, &name, &path, field);
        }
        if !root.starts_with(prefix) {
            let message = format!(
                "{} is not one of the rendered objects of `{}`",
                given.display(),
                index.target
            );
            return Err(Diagnostic::error(codes::USAGE, message)
                .fix("name a file that its _nyl/index.json lists")
                .into());
        }
    }
    if field.is_some() {
        let message = format!(
            "--field needs a rendered file, and {} is none",
            given.display()
        );
        let fix = "name a file in the folder that `nyl render-tree` wrote";
        return Err(Diagnostic::error(codes::USAGE, message).fix(fix).into());
    }
    // A link is read under its own name, and what it leads to under another.
    let spelt = std::path::absolute(given)
        .ok()
        .filter(|spelt| given.is_symlink() && spelt.starts_with(root));
    let path = relative(root, &spelt.unwrap_or(path));
    let (trees, _) = renderer.compiler.trees(targets)?;
    let vendor = renderer.project().settings()?.vendor;
    let is_copy = |request: &SourceRequest| {
        let locked = renderer
            .world
            .sources
            .vendor()
            .and_then(|vendor| vendor.find(request).ok()?);
        vendor.as_ref().zip(locked).is_some_and(|(vendor, locked)| {
            ["lock.yaml", &locked.path]
                .iter()
                .any(|file| is_within(&below(vendor.folder(), file), &path))
        })
    };
    let readers = gather(
        trees
            .iter()
            .map(|tree| renderer.compiler.readers(tree, &path, is_copy)),
    )?;
    let environments = Environments::of(&renderer.compiler).declared_in(&path)?;
    Ok(Explained::Source {
        path,
        readers: readers.into_iter().flatten().collect(),
        environments,
    })
}

fn rendered(
    renderer: &Renderer,
    target: String,
    name: &str,
    path: &Path,
    field: Option<&str>,
) -> Outcome<Explained> {
    let (trees, _) = renderer.compiler.trees(std::slice::from_ref(&target))?;
    let found = trees
        .iter()
        .find_map(|tree| Some((tree, tree.tree.files.iter().find(|file| file.path == name)?)));
    let (tree, file) = found.ok_or_else(|| {
        Diagnostic::error(
            codes::USAGE,
            format!("the target `{target}` no longer renders {name}"),
        )
        .fix("the comments at the top of the file name its source; `nyl render-tree` removes it")
    })?;
    let is_current = fs::read(path).is_ok_and(|bytes| Sha256::of(&bytes) == file.packed.sha256);
    Ok(match field {
        Some(pointer) => Explained::Field {
            origin: Box::new(renderer.compiler.field_origin(tree, file, pointer)?),
            is_current,
        },
        None => Explained::Rendered {
            origin: Box::new(renderer.compiler.origin(tree, file)?),
            is_current,
        },
    })
}

/// Returns the path from `folder` to `path`, which starts with `..` if `path` is not below `folder`.
fn relative(folder: &Path, path: &Path) -> String {
    let (ups, rest) = (0..)
        .zip(folder.ancestors())
        .find_map(|(ups, above)| Some((ups, path.strip_prefix(above).ok()?)))
        .unwrap_or((0, path));
    "../".repeat(ups) + &rest.to_string_lossy()
}

/// Returns the targets to explain: those that are named, or else all that can be rendered without an environment. Each
/// target that is left out gets a note. A project may lack targets if the question is about a path, because a file can
/// declare an environment.
pub fn targets_to_explain(
    renderer: &Renderer,
    chosen: &crate::Targets,
    is_about_path: bool,
) -> Outcome<(Vec<String>, Vec<Diagnostic>)> {
    let all = renderer.compiler.targets()?;
    if *chosen != crate::Targets::All || all.is_empty() && !is_about_path {
        let names = renderer.target_names(chosen)?;
        return Ok((names, Vec::new()));
    }
    let mut names = Vec::new();
    let mut notes = Vec::new();
    for target in all.iter() {
        let name = &target.control.name;
        if target.reads_units() {
            let message = format!("the target `{name}` reads units, and is left out");
            notes.push(
                Diagnostic::info(codes::INPUT, message)
                    .fix("`nyl plan` says whether it would be published"),
            );
        } else {
            names.push(name.to_string());
        }
    }
    Ok((names, notes))
}
