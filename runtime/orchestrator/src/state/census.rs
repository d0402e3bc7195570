//! Finding all states in a repository with one fetch.

use std::collections::{BTreeMap, BTreeSet};

use nyl_compiler::db::place::below;
use nyl_environment::state::EnvironmentRecord;
use nyl_host::git::{Depth, Oid, Repository, Result, Throwaway};

use super::archive::is_clutter;
use super::documents::{ENVIRONMENT, UNITS, decode};
use super::location::{DEFAULT_PREFIX, is_missing, lease_owner};
use super::{Lease, fetch_matching};

/// A state as its desired branch has it, without the checkpoints of a run.
pub struct ListedState {
    pub url: String,
    pub branch: String,
    pub tip: Oid,
    pub folder: String,
    pub record: EnvironmentRecord,
    pub units: usize,
    /// Whether its branch holds nothing but its own record, and is named after it.
    pub is_bare: bool,
}

/// Returns the states on the branches that match any of the patterns, or for each why it cannot be read.
pub fn census(
    url: &str,
    patterns: &[String],
    checkout: Option<&Repository>,
) -> Result<Vec<Result<ListedState>>> {
    let repository = Throwaway::new("nyl-state-", checkout)?;
    let mut states = vec![];
    for (branch, tip) in fetch_matching(&repository, url, patterns, Depth::Tip)? {
        let files = repository.files(tip, "")?;
        // A unit may be named `environment`, so a file's name alone does not make it a state's.
        let folders =
            BTreeSet::from_iter(files.iter().filter_map(|file| folder_of_state(&file.path)));
        let mut counts = BTreeMap::<&str, usize>::new();
        let mut records = vec![];
        for file in &files {
            let parent = file.path.rsplit_once('/').map_or("", |(parent, _)| parent);
            let above = parent
                .strip_suffix(UNITS)
                .map(|above| above.trim_end_matches('/'));
            match above.filter(|above| folders.contains(above) && below(above, UNITS) == parent) {
                Some(folder) => *counts.entry(folder).or_default() += 1,
                None => records.extend(folder_of_state(&file.path).map(|folder| (folder, file))),
            }
        }
        for (folder, file) in records {
            let record = decode(&repository.blob(file.id)?, &|| {
                format!("{branch}:{}", file.path)
            });
            states.push(record.map(|record: EnvironmentRecord| ListedState {
                url: url.into(),
                branch: branch.clone(),
                tip,
                folder: folder.into(),
                units: counts.get(folder).copied().unwrap_or(0),
                is_bare: is_clutter(&branch, &record.name, &files),
                record,
            }));
        }
    }
    Ok(states)
}

/// Returns the desired branches of the states that have a lease, below whichever prefix, and are not
/// `known`. A lease holds the commit of that branch, whatever it is called.
pub fn stray_branches(
    url: &str,
    known: &BTreeSet<&str>,
    checkout: Option<&Repository>,
) -> Result<Vec<String>> {
    if is_missing(url) {
        return Ok(vec![]);
    }
    let repository = Throwaway::new("nyl-state-", checkout)?;
    let refs = repository.ls_remote(url, &[])?;
    let mut leases = vec![];
    for name in refs.keys() {
        if lease_owner(name).is_some_and(|environment| !known.contains(environment.as_str())) {
            leases.push(name.clone());
        }
    }
    let mut branches = vec![];
    if leases.is_empty() {
        return Ok(branches);
    }
    for (name, commit) in fetch_matching(&repository, url, &leases, Depth::Tip)? {
        let tip = match Lease::read(&repository, commit, &name) {
            Ok(lease) => lease.heads.desired,
            Err(problem) if name.starts_with(&format!("{DEFAULT_PREFIX}/")) => return Err(problem),
            // Anybody may call a branch `lease`.
            Err(_) => continue,
        };
        let at_tip = refs
            .iter()
            .filter(|(name, commit)| Some(**commit) == tip && name.starts_with("refs/"));
        branches.extend(at_tip.map(|(name, _)| name.clone()));
    }
    Ok(branches)
}

/// Returns the folder of a file that has the name of an environment's own.
fn folder_of_state(path: &str) -> Option<&str> {
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    (name == ENVIRONMENT).then_some(folder)
}
