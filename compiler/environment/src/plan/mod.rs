//! Deciding what a run does, without Git, processes or a clock.
//!
//! A [`RunPlan`] holds the request, the state and the changes that the request makes at once. A [`Schedule`] loads it into
//! a salsa database (`database`), in which each unit's documents are inputs, and its resolved spec, execution key,
//! edges and readiness are queries (`queries`), as are the waves (`waves`). The schedule hands out jobs, sets inputs
//! when their results arrive, and decides each step (`apply`, `teardown`) once the steps before it have ended.
//!
//! `reconcile` and `teardown` drive a schedule with real jobs. `plan` and `graph` drive the same schedule through
//! [`preview`], which takes every job to succeed. `plan --changes` also tells it what each tool expects its outputs to
//! be (`expectation`).

mod apply;
mod approval;
mod claims;
mod database;
mod drift;
mod expectation;
mod import;
mod inspection;
mod intent;
mod job;
mod lineage;
mod preview;
mod queries;
mod refusal;
mod request;
mod results;
mod schedule;
mod scopes;
mod sharing;
mod source;
mod teardown;
#[cfg(test)]
mod tests;
mod verdict;
mod waves;
mod withdraw;

pub use approval::{ApprovalGate, Approvals, UnitApproval};
pub use drift::{DriftCheck, RepairRisk};
pub use expectation::{Expectation, UNKNOWN_VALUE};
pub use import::{Imported, import};
pub use inspection::{Inspection, Kinds};
pub use intent::{OutsideFacts, PlanInput, RunPlan, unknown_unit};
pub use job::{Job, Task};
pub use lineage::{SeenState, WrongState};
pub use preview::{Preview, PreviewWalk, Prospect, preview};
pub use refusal::protected;
pub use request::{Goal, RunRequest};
pub use schedule::{Conclusion, Schedule};
pub use sharing::{ForeignProducer, ForeignReaders, NOT_STARTED, Outlook};
pub use verdict::{Status, Verdict, Verdicts};
pub use waves::GraphNode;
pub use withdraw::{is_withdrawn_by_resume, withdraw};
