//! A module's variables and outputs, as far as its files show them without a start of the tool.

use std::collections::BTreeSet;

use nyl_environment::Settings;

use super::TofuSpec;

/// Returns whether the module's files plainly declare the unit's variables and outputs. If they do not, the tool's own
/// reading of them says what is wrong, if anything is.
pub(super) fn plainly_fits(files: &[Vec<u8>], spec: &TofuSpec, settings: &Settings) -> bool {
    let mut variables = BTreeSet::new();
    let mut outputs = BTreeSet::new();
    for bytes in files {
        let Some(body) = parsed(bytes) else {
            return false;
        };
        for block in body.blocks() {
            let Some(name) = block.labels.first().map(|label| label.as_str().to_owned()) else {
                continue;
            };
            if block.identifier() == "variable" {
                variables.insert(name);
            } else if block.identifier() == "output" {
                let may_be_sensitive = block
                    .body
                    .attributes()
                    .any(|attribute| attribute.key() == "sensitive");
                if may_be_sensitive
                    && settings
                        .outputs
                        .get(&name)
                        .is_some_and(|output| !output.sensitive)
                {
                    return false;
                }
                outputs.insert(name);
            }
        }
    }
    spec.variables.keys().all(|name| variables.contains(name))
        && settings.outputs.keys().all(|name| outputs.contains(name))
}

/// Returns the variables that the module's files plainly declare as sensitive.
pub(super) fn sensitive_variables(files: &[Vec<u8>]) -> Vec<String> {
    let is_mark = |it: &hcl::Attribute| it.key() == "sensitive" && it.expr == true.into();
    let mut names = Vec::new();
    for body in files.iter().filter_map(|bytes| parsed(bytes)) {
        for block in body.blocks().filter(|it| it.identifier() == "variable") {
            if block.body.attributes().any(is_mark) {
                names.extend(block.labels.first().map(|it| it.as_str().to_owned()));
            }
        }
    }
    names
}

fn parsed(bytes: &[u8]) -> Option<hcl::Body> {
    hcl::parse(str::from_utf8(bytes).ok()?).ok()
}
