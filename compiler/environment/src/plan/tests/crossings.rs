//! Two environments of one source, whose backends get crossed by edits and by the operator's shell, while units are
//! renamed, policies edited, requests withdrawn and old commits run. The world knows who made each resource.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use nyl_yaml::Map;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::json;

use super::{BySpec, mark, name, unit_of};
use crate::Ownership;
use crate::plan::*;
use crate::state::{JobOutcome, Operation, SourceCommit, State, StateBinding};

const UNITS: usize = 4;

/// What a backend's address depends on, besides its key.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Address {
    OfEnvironment,
    Shared,
    FromShell,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Guards {
    retain: bool,
    manual: bool,
}

#[derive(Clone, Debug)]
struct Declared {
    key: u8,
    address: Address,
    guards: Guards,
    moved_from: Option<usize>,
}

type Commit = BTreeMap<usize, Declared>;

#[derive(Clone, Debug)]
struct Command {
    environment: usize,
    /// The environment whose addresses are in the shell.
    shell: usize,
    goal: Goal,
    unit: Option<usize>,
    approves: bool,
    /// How many commits the clone is behind.
    behind: usize,
    names_source: bool,
    /// Whether the operator passes `--adopt` for every unit.
    adopts: bool,
    fails: bool,
}

#[derive(Clone, Debug)]
enum Action {
    Edit(usize, Option<Declared>),
    Guard(usize, Guards),
    Rename {
        from: usize,
        to: usize,
        says_so: bool,
    },
    Withdraw(usize),
    Resume(usize),
    Run(Command),
}

fn guards() -> impl Strategy<Value = Guards> {
    (prop::bool::weighted(0.3), prop::bool::weighted(0.4))
        .prop_map(|(retain, manual)| Guards { retain, manual })
}

fn declared() -> impl Strategy<Value = Declared> {
    let address = prop_oneof![4 => Just(Address::OfEnvironment), 1 => Just(Address::Shared), 3 => Just(Address::FromShell)];
    (0..4u8, address, guards()).prop_map(|(key, address, guards)| Declared {
        key,
        address,
        guards,
        moved_from: None,
    })
}

fn command() -> impl Strategy<Value = Command> {
    let goal = prop_oneof![
        2 => any::<bool>().prop_map(|allow_teardown| Goal::Reconcile { allow_teardown }),
        1 => Just(Goal::PLAIN_TEARDOWN),
    ];
    let seldom = || prop::bool::weighted(0.2);
    let behind = prop_oneof![4 => Just(0), 1 => 1..4usize];
    let unit = prop::option::weighted(0.3, 0..UNITS);
    (
        0..2usize,
        seldom(),
        goal,
        unit,
        prop::bool::weighted(0.6),
        behind,
        seldom(),
        seldom(),
        seldom(),
    )
        .prop_map(
            |(environment, crossed, goal, unit, approves, behind, names_source, adopts, fails)| {
                Command {
                    environment,
                    shell: environment ^ usize::from(crossed),
                    goal,
                    unit,
                    approves,
                    behind,
                    names_source,
                    adopts,
                    fails,
                }
            },
        )
}

fn action() -> impl Strategy<Value = Action> {
    prop_oneof![
        2 => (0..UNITS, prop::option::weighted(0.7, declared())).prop_map(|(unit, new)| Action::Edit(unit, new)),
        3 => (0..UNITS, guards()).prop_map(|(unit, guards)| Action::Guard(unit, guards)),
        3 => (0..UNITS, 0..UNITS, any::<bool>()).prop_map(|(from, to, says_so)| Action::Rename { from, to, says_so }),
        1 => (0..2usize).prop_map(Action::Withdraw),
        2 => (0..2usize).prop_map(Action::Resume),
        14 => command().prop_map(Action::Run),
    ]
}

/// A tool's state, with its one resource.
#[derive(Default)]
struct Backend {
    lineage: String,
    /// The uid of the unit that made the resource.
    made_by: Option<String>,
}

/// What the operators of one environment have asked for, kept apart from what the planner has on record.
#[derive(Default)]
struct Intent {
    /// The policy that the last reconcile saw, by uid.
    guards: BTreeMap<String, Guards>,
    /// The uids whose teardown was asked for, each with whether its unit was named.
    requested: BTreeMap<String, bool>,
    /// The last commit that a reconcile saw, and the last one that it acted on.
    seen: usize,
    deployed: usize,
    /// Every commit that a reconcile has seen since the last one that was named.
    reconciled: BTreeSet<usize>,
}

struct World {
    commits: Vec<Commit>,
    states: [State; 2],
    intents: [Intent; 2],
    backends: BTreeMap<String, Backend>,
    runs: usize,
}

impl Declared {
    fn scope(&self, environment: usize) -> String {
        match self.address {
            Address::OfEnvironment => format!("e{environment}/{}", self.key),
            Address::Shared => format!("shared/{}", self.key),
            Address::FromShell => format!("$SHELL/{}", self.key),
        }
    }
}

impl World {
    fn commit(&mut self, edit: impl FnOnce(&mut Commit)) {
        let mut commit = self.commits.last().unwrap().clone();
        edit(&mut commit);
        self.commits.push(commit);
    }

    fn input(&self, command: &Command, commit: usize) -> PlanInput {
        let state = self.states[command.environment].clone();
        let mut ownership = Ownership::default();
        let mut outside = OutsideFacts::default();
        if matches!(command.goal, Goal::Reconcile { .. }) {
            ownership.source = SourceCommit {
                commit: commit.to_string(),
                ..SourceCommit::default()
            };
            for (&number, one) in &self.commits[commit] {
                let spec = json!({
                    "scope": one.scope(command.environment), "tearsDown": true, "idempotent": true,
                    "deletionPolicy": one.guards.retain.then_some("Retain"), "approval": one.guards.manual.then_some("manual"),
                    "movedFrom": one.moved_from.map(name), "fromShell": one.address == Address::FromShell,
                });
                ownership
                    .units
                    .insert(name(number), unit_of(number, "OpenTofu", spec));
                if one.address != Address::FromShell {
                    outside
                        .foreign_scopes
                        .insert(one.scope(1 - command.environment), "the other".into());
                }
            }
            let mut deployed = state.deployed_commits().into_iter();
            outside.newer_commit = deployed
                .find(|one| one.parse::<usize>().unwrap() > commit)
                .map(String::from);
            let recorded = state.environment.source_commit.as_ref();
            outside.skips_commits =
                recorded.is_some_and(|one| one.parse::<usize>().unwrap() + 1 < commit);
        }
        let request = RunRequest {
            units: command.unit.map(|unit| [name(unit)].into()),
            approvals: Approvals {
                all: command.approves,
                ..Approvals::default()
            },
            names_source: command.names_source,
            adopt: ownership
                .units
                .keys()
                .filter(|_| command.adopts)
                .cloned()
                .collect(),
            ..RunRequest::new(format!("run-{}", self.runs), mark(), command.goal)
        };
        PlanInput {
            request,
            state,
            imported: Imported::default(),
            ownership: ownership.into(),
            outside,
        }
    }

    fn run(&mut self, command: &Command) {
        self.runs += 1;
        let commit = (self.commits.len() - 1).saturating_sub(command.behind);
        let plan = match RunPlan::new(self.input(command, commit)) {
            Ok(plan) if plan.refusal().is_none() => Arc::new(plan),
            _ => return,
        };
        self.note_intent(command, commit, plan.state());
        let mut schedule = Schedule::new(plan, &BySpec);
        while schedule.has_task(&BySpec) {
            let Some(Task::Run(mut job)) = schedule.next_task() else {
                continue;
            };
            let scope = job.deployment.traits.scopes.first().unwrap();
            // A shell has the addresses that its environment's units could also name themselves.
            let address = scope.replace("$SHELL", &format!("e{}", command.shell));
            if !self.prepare(&mut job, &address, command) {
                let problem = nyl_diagnostic::Diagnostic::error(
                    nyl_diagnostic::codes::NATIVE_STATE_FOREIGN,
                    "wrong state",
                );
                schedule.refuse(&job, problem);
            } else if let Some(announcement) = schedule.admit(&mut job, None) {
                schedule.saved(&announcement);
                self.states[command.environment] = schedule.state().clone();
                let outcome = self.execute(&job, &address, command, commit);
                schedule.finish(job, outcome);
            }
        }
        self.states[command.environment] = schedule.conclude(&BySpec).state;
    }

    fn note_intent(&mut self, command: &Command, commit: usize, state: &State) {
        let intent = &mut self.intents[command.environment];
        let reconciles = matches!(command.goal, Goal::Reconcile { .. });
        if reconciles {
            assert!(
                commit >= intent.deployed || command.names_source,
                "an old commit is run"
            );
            intent.seen = commit;
            if command.names_source {
                intent.deployed = commit;
                intent.reconciled.clear();
            }
            let is_late = intent
                .reconciled
                .last()
                .is_some_and(|newest| *newest > commit);
            let is_new = intent.reconciled.insert(commit);
            let has_deployed = state.environment.source_commit.is_some();
            assert!(
                !(is_late && is_new && has_deployed),
                "a commit is first run after a newer one"
            );
        }
        for number in 0..UNITS {
            let Some(uid) = state.deployment(&name(number)).map(|one| one.uid.clone()) else {
                continue;
            };
            if let Some(declared) = self.commits[commit].get(&number).filter(|_| reconciles)
                && intent.guards.insert(uid.clone(), declared.guards) != Some(declared.guards)
            {
                intent.deployed = commit;
            }
            match command.unit {
                _ if reconciles => {}
                Some(unit) if unit == number => _ = intent.requested.insert(uid, true),
                Some(_) => {}
                None if intent.guards[&uid].retain => _ = intent.requested.remove(&uid),
                None => _ = intent.requested.entry(uid).or_insert(false),
            }
        }
    }

    /// Does what the driver does before the announcement, and returns whether the job may go on.
    fn prepare(&mut self, job: &mut Job, address: &str, command: &Command) -> bool {
        let backend = self.backends.entry(address.into()).or_default();
        let seen = SeenState {
            lineage: &backend.lineage,
            is_empty: backend.made_by.is_none(),
            is_fixed: job.deployment.traits.has_fixed_scopes,
        };
        let mut neighbours = self.states[1 - command.environment].units.values();
        let is_shared = neighbours.any(|record| job.would_take_from(record, seen.lineage));
        if is_shared || job.judge_state(seen).is_err() {
            return false;
        }
        if backend.lineage.is_empty() {
            backend.lineage = format!("{address} in run {}", self.runs);
        }
        job.binding = Some(StateBinding {
            lineage: backend.lineage.clone(),
            folder: String::new(),
        });
        true
    }

    fn execute(
        &mut self,
        job: &Job,
        address: &str,
        command: &Command,
        commit: usize,
    ) -> JobOutcome {
        let uid = &job.deployment.uid;
        // An operator may adopt a resource that its maker has left behind, and no other.
        let mut records = self.states.iter().flat_map(|state| state.units.values());
        let made_by = &mut self.backends.get_mut(address).unwrap().made_by;
        if job.adopts
            && !records.any(|record| {
                record.deployment().map(|one| &one.uid) == made_by.as_ref()
                    && record.lineage() == job.binding.as_ref().map(|binding| &*binding.lineage)
            })
        {
            *made_by = Some(uid.clone());
        }
        assert!(
            made_by.as_ref().is_none_or(|maker| maker == uid),
            "{} works on another unit's resource",
            job.unit
        );
        let number = (0..UNITS).find(|number| name(*number) == job.unit).unwrap();
        if matches!(command.goal, Goal::Reconcile { .. }) {
            self.intents[command.environment].deployed = commit;
        }
        if job.operation == Operation::Teardown {
            self.check_destroy(job, number, command);
        } else {
            let guards = self.commits[commit][&number].guards;
            self.intents[command.environment]
                .guards
                .insert(uid.clone(), guards);
        }
        if command.fails {
            return JobOutcome::Failed {
                message: "failed".into(),
            };
        }
        let applies = job.operation == Operation::Apply;
        self.backends.get_mut(address).unwrap().made_by = applies.then(|| uid.clone());
        if applies {
            JobOutcome::Applied(job.receipt_for("run", Map::new(), Map::new()).into())
        } else {
            JobOutcome::Removed
        }
    }

    fn check_destroy(&mut self, job: &Job, number: usize, command: &Command) {
        let unit = &job.unit;
        let uid = &job.deployment.uid;
        let intent = &mut self.intents[command.environment];
        let source = &self.commits[intent.seen];
        let is_routine = command.goal
            == Goal::Reconcile {
                allow_teardown: false,
            };
        if command.goal
            == (Goal::Reconcile {
                allow_teardown: true,
            })
            && !source.contains_key(&number)
        {
            intent.requested.entry(uid.clone()).or_insert(false);
        }
        let guards = intent.guards[uid];
        let was_named = *intent
            .requested
            .get(uid)
            .unwrap_or_else(|| panic!("nobody asked to destroy {unit}"));
        assert!(
            was_named || !guards.retain,
            "the retained {unit} is destroyed"
        );
        assert!(
            !guards.manual || (command.approves && !is_routine),
            "{unit} is destroyed without an approval"
        );
        let claims = |one: &Declared| {
            job.deployment
                .traits
                .scopes
                .contains(&one.scope(command.environment))
        };
        let is_leaving = !source.contains_key(&number);
        assert!(
            !(is_leaving && source.values().any(claims)),
            "the source still claims the state of {unit}"
        );
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Edit(unit, Some(new)) => self.commit(|source| {
                source.retain(|_, other| other.moved_from != Some(unit));
                source.insert(unit, new);
            }),
            Action::Edit(unit, None) => self.commit(|source| _ = source.remove(&unit)),
            Action::Guard(unit, guards) => {
                self.commit(|source| _ = source.entry(unit).and_modify(|one| one.guards = guards))
            }
            Action::Rename { from, to, says_so } => self.commit(|source| {
                let is_free = !source.contains_key(&to)
                    && source.values().all(|other| other.moved_from != Some(to));
                if is_free && let Some(one) = source.remove(&from) {
                    source.insert(
                        to,
                        Declared {
                            moved_from: says_so.then_some(from),
                            ..one
                        },
                    );
                }
            }),
            Action::Withdraw(environment) => {
                withdraw(&mut self.states[environment], None).unwrap();
                self.intents[environment].requested.clear();
            }
            Action::Resume(environment) => {
                let state = &mut self.states[environment];
                for unit in BTreeSet::from_iter(state.units.keys().cloned()) {
                    state.apply(&crate::state::Change::Resume { unit });
                }
            }
            Action::Run(command) => self.run(&command),
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_resource_is_destroyed_only_by_a_request_for_its_own_unit_under_its_newest_policy(
        source in prop::collection::btree_map(0..UNITS, declared(), 2..UNITS),
        actions in prop::collection::vec(action(), 10..50),
    ) {
        let mut world = World {
            commits: vec![source],
            states: ["e0", "e1"].map(|name| State::new(name.parse().unwrap(), None)),
            intents: Default::default(),
            backends: BTreeMap::new(),
            runs: 0,
        };
        for action in actions {
            world.act(action);
        }
    }
}
