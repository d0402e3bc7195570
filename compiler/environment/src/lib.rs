//! Environments and their units: what the source declares, what the state records, and what a run makes of the two.

mod declared;
mod environments;
mod explain;
mod kinds;
mod name;
mod number;
mod ownership;
mod period;
pub mod plan;
mod publication;
mod reference;
mod settings;
mod sharing;
mod spec;
pub mod state;
mod unit;

pub use declared::{Environment, Placement};
pub use environments::Environments;
pub use explain::Declared;
pub use kinds::{is_same_kind, keeps_tool_state};
pub use name::{ForeignUnit, Name, listed};
pub use number::{is_long_number, quote_long_numbers};
pub use ownership::{Ownership, Selection, Units};
pub use period::Period;
pub use reference::{ReferenceTarget, UnitReference};
pub use settings::{Admitted, Approval, Bind, DeletionPolicy, Output, Policy, Settings, Type};
pub use spec::{EnvironmentSpec, Lifetime, Parameter, StateSpec};
pub use unit::{DisabledUnit, SpecProblem, Unit};
