//! The little that the planner knows of the kinds of unit.

/// Returns whether a unit of one kind can take over the resources of a unit of the other, by an update.
pub fn is_same_kind(a: &str, b: &str) -> bool {
    a == b || (keeps_tool_state(a) && keeps_tool_state(b))
}

/// Returns whether units of a kind list their resources in a state of their tool's, which has a lineage.
pub fn keeps_tool_state(kind: &str) -> bool {
    matches!(kind, "OpenTofu" | "Terraform")
}
