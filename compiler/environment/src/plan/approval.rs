//! Whether a job needs an approval, and whether the operator has given one that fits.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use nyl_yaml::Value;

use super::{Goal, Job, RunRequest};
use crate::state::{Approved, Deployment, Operation};
use crate::{Bind, Name};

/// The approvals on the command line.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Approvals {
    /// The digests that were given with each approved unit.
    pub units: BTreeMap<Name, BTreeSet<String>>,
    pub all: bool,
    pub by: Option<String>,
    pub source: Option<String>,
}

/// One approval as an operator writes it: `UNIT`, or `UNIT=DIGEST`.
#[derive(Clone, Debug, PartialEq)]
pub struct UnitApproval {
    unit: Name,
    digest: Option<String>,
}

impl FromStr for UnitApproval {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let Some((unit, digest)) = text.split_once('=') else {
            return Ok(Self {
                unit: text.parse()?,
                digest: None,
            });
        };
        let hex = digest.strip_prefix("sha256:").unwrap_or_default();
        if hex.len() != 64 || !hex.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(
                "a digest is `sha256:` and 64 hexadecimal digits, as `nyl plan` shows it".into(),
            );
        }
        Ok(Self {
            unit: unit.parse()?,
            digest: Some(digest.to_lowercase()),
        })
    }
}

impl Approvals {
    pub fn add(&mut self, approval: UnitApproval) {
        let digests = self.units.entry(approval.unit).or_default();
        digests.extend(approval.digest);
    }
}

/// The approval that a job needs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ApprovalGate {
    pub required: bool,
    pub needs_digest: bool,
    /// Whether the digest covers the driver's plan, and so is known only once the job is prepared.
    pub binds_plan: bool,
    /// Whether the job has the execution key that the unit had when the run began.
    pub(super) as_at_start: bool,
}

impl ApprovalGate {
    pub(super) fn new(deployment: &Deployment, repaired: bool, as_at_start: bool) -> Self {
        let approval = deployment.settings.approval;
        let repaired_plan = repaired && deployment.traits.plans;
        Self {
            required: approval.is_some() || repaired,
            needs_digest: approval.is_some_and(|approval| approval.require_digest) || repaired_plan,
            binds_plan: approval.is_some_and(|approval| approval.bind == Some(Bind::Plan))
                || repaired_plan,
            as_at_start,
        }
    }
}

impl Job {
    /// Returns the approval that admits the job if it needs one, or else why it has to wait.
    pub(super) fn approval(
        &self,
        request: &RunRequest,
        changes: Option<&Value>,
    ) -> Result<Option<Approved>, String> {
        let Approvals {
            units,
            all,
            by,
            source,
        } = &request.approvals;
        let unit = &self.unit;
        let gate = self.gate;
        let digest = self.digest(changes);
        let given = units.get(unit);
        match given.filter(|digests| !digests.is_empty()) {
            // The second phase of a teardown was approved with the first.
            _ if self.wait.is_some() => return Ok(None),
            Some(digests) if digests.contains(&digest) => {}
            Some(_) => {
                return Err(format!(
                    "the approved digest is not that of its {}, {digest}",
                    self.operation
                ));
            }
            None if !gate.required => return Ok(None),
            None if gate.needs_digest || self.needs_allow_teardown(request) => {
                return Err(self.how_to_approve(request));
            }
            None if *all || (given.is_some() && gate.as_at_start) => {}
            None if given.is_some() => {
                return Err("its inputs changed during the run; approve it again".into());
            }
            None => return Err(self.how_to_approve(request)),
        }
        Ok(Some(Approved {
            by: by.as_ref().unwrap_or(&request.mark.by).clone(),
            source: source.clone(),
            digest,
        }))
    }

    /// Returns why the job has to wait, where that is clear without preparing it.
    pub(super) fn lacks_approval(&self, request: &RunRequest) -> Option<String> {
        let has_digest = request
            .approvals
            .units
            .get(&self.unit)
            .is_some_and(|digests| !digests.is_empty());
        if self.gate.binds_plan && has_digest {
            None
        } else {
            self.approval(request, None).err()
        }
    }

    /// Returns whether this is a destroy in a routine reconcile, whose usual approvals are meant for updates.
    fn needs_allow_teardown(&self, request: &RunRequest) -> bool {
        self.operation == Operation::Teardown
            && request.goal
                == Goal::Reconcile {
                    allow_teardown: false,
                }
    }

    pub(super) fn how_to_approve(&self, request: &RunRequest) -> String {
        let Self {
            unit,
            operation,
            gate,
            ..
        } = self;
        let unit = format!("{}{unit}", request.unit_prefix);
        let plan = if *operation == Operation::Teardown {
            "nyl plan --teardown"
        } else {
            "nyl plan"
        };
        if gate.needs_digest {
            format!("its {operation} needs --approve {unit}=DIGEST, with the digest from `{plan}`")
        } else if self.needs_allow_teardown(request) {
            format!(
                "its teardown needs --approve {unit} with --allow-teardown, or `nyl teardown --withdraw` cancels it"
            )
        } else {
            format!("its {operation} needs --approve {unit}")
        }
    }
}
