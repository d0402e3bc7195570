//! What the project's other environments have on record about their units.

use std::sync::{Arc, OnceLock};

use nyl_diagnostic::{Diagnostic, Severity};
use nyl_environment::Name;
use nyl_environment::state::Record;
use nyl_host::git::Result;
use rayon::prelude::*;

use super::StateStore;
use crate::console::Console;

/// The state of one unit of another environment.
pub struct NeighbourState {
    pub environment: Name,
    pub unit: Name,
    pub record: Arc<Record>,
}

/// How many instances stand for their template.
const SAMPLED_INSTANCES: usize = 4;

/// Opens the states of the declared environments, and of at most so many instances of each template.
type StoreFinder = dyn Fn(usize) -> Vec<Result<StateStore>> + Send + Sync;

/// The other environments and instances. They are read at most once, when a unit is about to take what may be theirs.
pub struct Neighbours {
    find_stores: Box<StoreFinder>,
    states: OnceLock<Vec<NeighbourState>>,
    sample: OnceLock<Vec<NeighbourState>>,
}

impl Neighbours {
    pub fn new(
        find_stores: impl Fn(usize) -> Vec<Result<StateStore>> + Send + Sync + 'static,
    ) -> Self {
        Self {
            find_stores: Box::new(find_stores),
            states: OnceLock::new(),
            sample: OnceLock::new(),
        }
    }

    /// Returns the states of all that can be read. A runner may well have access to no environment but its own.
    pub fn states(&self, console: &dyn Console) -> &[NeighbourState] {
        self.states.get_or_init(|| self.read(usize::MAX, console))
    }

    /// Returns the states of the declared environments and of a few instances of each template, which show what all its
    /// instances have in common.
    pub fn sample(&self, console: &dyn Console) -> &[NeighbourState] {
        self.sample
            .get_or_init(|| self.read(SAMPLED_INSTANCES, console))
    }

    fn read(&self, most_instances: usize, console: &dyn Console) -> Vec<NeighbourState> {
        let stores = (self.find_stores)(most_instances).into_par_iter();
        let read: Vec<_> = stores.map(|store| states_in(&store?)).collect();
        let mut states = vec![];
        for found in read {
            match found {
                Ok(found) => states.extend(found),
                Err(problem) => console.notice(&as_unchecked(problem)),
            }
        }
        states
    }
}

fn as_unchecked(mut problem: Diagnostic) -> Diagnostic {
    problem.severity = Severity::Warning;
    problem.note(
        "so the backends and Applications that another environment has on record were not compared",
    )
}

fn states_in(store: &StateStore) -> Result<Vec<NeighbourState>> {
    let Some(state) = store.known_state()? else {
        return Ok(vec![]);
    };
    let mut states = vec![];
    for (unit, record) in state.units {
        if record.deployment().is_some() {
            let environment = state.environment.name.clone();
            states.push(NeighbourState {
                environment,
                unit,
                record,
            });
        }
    }
    Ok(states)
}
