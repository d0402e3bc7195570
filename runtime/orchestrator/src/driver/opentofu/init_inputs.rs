//! What the result of `init` depends on: the backend, the providers and the calls of modules, and little else.

use std::collections::BTreeSet;
use std::fmt::Debug;
use std::fs;

use hcl::eval::Evaluate;
use hcl::{Block, Body};
use nyl_cache::Sha256;
use nyl_compiler::db::place::Place;

use super::backend::configuration_files;
use super::module::MOVED_BLOCK;
use super::{TofuModule, lock_file};
use crate::driver::tree::without_bom;

impl TofuModule<'_, '_> {
    /// Returns a digest of all that `init` could possibly read.
    pub(super) fn commit_inputs(&self) -> Sha256 {
        let deployment = &self.context.job.deployment;
        self.with_the_tool((
            self.tree.commit,
            &deployment.source.commit,
            &deployment.spec,
            &deployment.traits.driver,
        ))
    }

    /// Returns a digest that stays the same across the edits that `init` does not care about. There is none if the
    /// module's files do not plainly say what `init` would do.
    pub(super) fn outline_inputs(&self) -> Option<Sha256> {
        // Such arguments can name any file.
        let mut arguments = ["TF_CLI_ARGS", "TF_CLI_ARGS_init"].into_iter();
        if arguments.any(|name| self.context.variable(name).is_some()) {
            return None;
        }
        let mut outlines = vec![];
        let mut seen = BTreeSet::new();
        let mut folders = vec![self.path.clone()];
        while let Some(written) = folders.pop() {
            let folder = self.tree.route(&written).ok()?.end?;
            let mut outline = ModuleOutline::default();
            if seen.insert(folder.clone()) {
                for file in configuration_files(self.tool, &self.tree, &folder).ok()? {
                    outline.add_file(&file, &self.tree.read(&file).ok()??)?;
                }
            }
            for source in &outline.sources {
                folders.push(Place::local(&folder).join(source).path.to_string());
            }
            outlines.push((folder, outline));
        }
        Some(self.with_the_tool((
            outlines,
            fs::read(self.folder.join(lock_file::NAME)).ok(),
            &self.spec.backend,
            self.spec.workspace(),
            &self.context.job.deployment.traits.driver[MOVED_BLOCK],
        )))
    }

    fn with_the_tool(&self, inputs: impl Debug) -> Sha256 {
        let program = fs::metadata(&self.program).ok();
        let program = program.map(|found| (found.len(), found.modified().ok()));
        let variables = self.context.variables().iter();
        let of_the_tool = Vec::from_iter(variables.filter(|(name, _)| name.starts_with("TF_")));
        let cache = self.plugins.as_ref().map(|cache| &cache.folder);
        let all = (inputs, &self.program, program, of_the_tool, cache);
        Sha256::of(format!("{all:?}").as_bytes())
    }
}

/// What `init` reads of one module's files.
#[derive(Debug, Default, PartialEq)]
struct ModuleOutline {
    /// The settings and the calls of modules, with the names of their files, which say what overrides what.
    blocks: Vec<String>,
    /// How its resources and `provider` blocks name their providers.
    providers: BTreeSet<String>,
    /// The local modules that it calls.
    sources: BTreeSet<String>,
}

impl ModuleOutline {
    /// Adds a file, or returns `None` if only the tool can tell what it means for `init`.
    fn add_file(&mut self, path: &str, bytes: &[u8]) -> Option<()> {
        if path.ends_with(".json") {
            return None;
        }
        let text = str::from_utf8(without_bom(bytes)).ok()?;
        let body = hcl::parse(&text.replace("\r\n", "\n")).ok()?;
        body.blocks().try_for_each(|block| self.add(path, block))
    }

    fn add(&mut self, path: &str, block: &Block) -> Option<()> {
        let label = block.labels.first().map_or("", |label| label.as_str());
        let attribute = |name: &str| {
            let mut attributes = block.body.attributes();
            attributes.find_map(|one| (one.key() == name).then_some(one.expr()))
        };
        match block.identifier() {
            "variable" | "output" | "locals" | "moved" => {}
            "resource" | "data" | "ephemeral" => {
                let implied = label.split('_').next()?;
                let named = attribute("provider");
                self.providers.insert(format!("{implied} {named:?}"));
            }
            "provider" => {
                let version = attribute("version");
                self.providers.insert(format!("{label} {version:?}"));
            }
            "module" => {
                let hcl::Expression::String(source) = attribute("source")? else {
                    return None;
                };
                if !source.starts_with("./") && !source.starts_with("../") {
                    return None;
                }
                self.blocks.push(format!("{path} {label} {source}"));
                self.sources.insert(source.clone());
            }
            _ => {
                // OpenTofu lets a backend read variables, locals and files.
                let is_backend =
                    |inner: &&Block| ["backend", "cloud"].contains(&inner.identifier());
                let mut backends = block.body.blocks().filter(is_backend);
                if !backends.all(|backend| is_constant(&backend.body)) {
                    return None;
                }
                self.blocks.push(format!("{path} {block:?}"));
            }
        }
        Some(())
    }
}

fn is_constant(body: &Body) -> bool {
    body.evaluate(&hcl::eval::Context::new()).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODULE: &str = r#"
terraform {
  backend "s3" { key = "k" }
  required_providers { aws = { version = "1" } }
}
provider "aws" { region = "r" }
variable "v" { default = 1 }
module "inner" {
  source = "./inner"
  size   = 1
}
resource "aws_vpc" "main" { cidr = "c" }
"#;

    fn outline(text: &str) -> Option<ModuleOutline> {
        let mut outline = ModuleOutline::default();
        outline.add_file("main.tf", text.as_bytes())?;
        Some(outline)
    }

    #[test]
    fn an_outline_changes_with_what_init_reads_and_with_nothing_else() {
        let before = outline(MODULE).unwrap();
        for (old, new, is_same) in [
            ("\n", "\r\n", Some(true)),
            ("\nterraform", "\u{feff}# Note\nterraform", Some(true)),
            ("default = 1", "default = 2", Some(true)),
            ("size   = 1", "size = var.v", Some(true)),
            ("\"r\"", "\"other\"", Some(true)),
            ("aws_vpc\" \"main", "aws_subnet\" \"a", Some(true)),
            ("aws_vpc", "random_id", Some(false)),
            ("cidr = \"c\"", "provider = other", Some(false)),
            ("region = \"r\"", "version = \"2\"", Some(false)),
            ("\"1\"", "\"2\"", Some(false)),
            ("\"k\"", "\"other\"", Some(false)),
            ("\"s3\"", "\"gcs\"", Some(false)),
            ("\"inner\"", "\"renamed\"", Some(false)),
            ("./inner", "../inner", Some(false)),
            ("variable \"v\"", "unheard_of", Some(false)),
            ("\"k\"", "\"k/${var.v}\"", None),
            ("\"k\"", "file(\"key\")", None),
            ("./inner", "./${var.v}", None),
            ("./inner", "acme/inner/aws", None),
            ("cidr =", "cidr", None),
        ] {
            let after = outline(&MODULE.replace(old, new));
            assert_eq!(after.map(|after| after == before), is_same, "{new}");
        }
    }
}
