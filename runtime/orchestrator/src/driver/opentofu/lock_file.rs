//! The module's lock file. One that was written on another platform lacks the hash of this platform's unpacked provider.
//! `init` adds that to the private copy once it has verified the package, and may change nothing else.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use nyl_cache::Sha256;
use nyl_diagnostic::{Diagnostic, codes};
use nyl_host::files::io_problem;
use nyl_host::git::Result;
use regex::{Captures, Regex};

use super::plugins::PluginCache;

pub(super) const NAME: &str = ".terraform.lock.hcl";

/// A provider's block as the tool writes it: the part up to the list of hashes, and that list.
static PROVIDER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?<head>provider\s+"(?<address>[^"]+)"\s*\{[^}]*?version\s*=\s*"(?<version>[^"]+)")(?:(?<middle>[^}]*?hashes\s*=\s*\[)(?<hashes>[^\]]*))?"#;
    Regex::new(pattern).expect("the pattern is valid")
});

/// The lock file as it was committed, while `init` runs.
pub(super) struct CommittedLock {
    path: PathBuf,
    text: String,
    /// The folder with the lists of hashes that earlier runs of `init` completed, each named after the committed list.
    completed: PathBuf,
}

impl CommittedLock {
    /// Adds the hashes that `init` has found before. Without them it would unpack the provider into the cache again,
    /// where another unit may be running it.
    pub fn complete(module: &Path, cache: &PluginCache) -> Result<Self> {
        let path = module.join(NAME);
        let lock = Self {
            text: fs::read_to_string(&path).map_err(io_problem("read", NAME))?,
            completed: cache.folder.join(".nyl-hashes"),
            path,
        };
        let text = PROVIDER.replace_all(&lock.text, |block: &Captures<'_>| {
            match lock
                .completed_list(block)
                .and_then(|file| fs::read_to_string(file).ok())
            {
                Some(hashes) => [&block["head"], &block["middle"], &hashes].concat(),
                None => block[0].into(),
            }
        });
        // The file may be a link to one that several modules share.
        fs::remove_file(&lock.path)
            .and_then(|()| fs::write(&lock.path, &*text))
            .map_err(io_problem("write", NAME))?;
        Ok(lock)
    }

    /// Refuses a provider that `init` had to choose a version for, and remembers the hashes that it added.
    pub fn require_kept(&self) -> Result<()> {
        let now = fs::read_to_string(&self.path).map_err(io_problem("read", NAME))?;
        for block in PROVIDER.captures_iter(&now) {
            let mut committed = PROVIDER.captures_iter(&self.text);
            let is_same = |old: &Captures<'_>| {
                old["address"] == block["address"] && old["version"] == block["version"]
            };
            let Some(old) = committed.find(is_same) else {
                let message = format!("its {NAME} does not pin the provider {}", &block["address"]);
                return Err(Diagnostic::error(codes::UNIT_FAILED, message)
                    .fix("run `init` in the module, and commit the lock file"));
            };
            if let (Some(file), Some(list)) = (self.completed_list(&old), block.name("hashes"))
                && hashes(&old) != hashes(&block)
            {
                fs::create_dir_all(&self.completed)
                    .and_then(|()| fs::write(file, list.as_str()))
                    .map_err(io_problem("write to", self.completed.display()))?;
            }
        }
        Ok(())
    }

    fn completed_list(&self, block: &Captures<'_>) -> Option<PathBuf> {
        block.name("hashes")?;
        let identity = serde_json::json!([block["address"], block["version"], hashes(block)]);
        Some(
            self.completed
                .join(Sha256::of(identity.to_string().as_bytes()).to_string()),
        )
    }
}

/// Returns how many providers a module's lock file pins.
pub(super) fn pinned_count(module: &Path) -> usize {
    let text = fs::read_to_string(module.join(NAME)).unwrap_or_default();
    PROVIDER.find_iter(&text).count()
}

fn hashes<'t>(block: &Captures<'t>) -> BTreeSet<&'t str> {
    let list = block.name("hashes").map_or("", |list| list.as_str());
    list.split('"').skip(1).step_by(2).collect()
}
