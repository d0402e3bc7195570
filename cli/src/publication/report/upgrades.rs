//! The words for a chart whose version changes. `quote` sets off a name or a value.

use nyl_compiler::release::upgrades::ChartUpgrade;
use serde_json::Value;

pub(super) fn heading(upgrade: &ChartUpgrade, quote: impl Fn(&str) -> String) -> String {
    format!(
        "Chart {} of {}: {} → {}",
        quote(&upgrade.chart),
        quote(&upgrade.release),
        quote(&upgrade.before),
        quote(&upgrade.after)
    )
}

pub(super) fn lines(upgrade: &ChartUpgrade, quote: impl Fn(&str) -> String) -> Vec<String> {
    if let Some(why) = &upgrade.not_compared {
        return vec![format!("its values were not compared: {}", quote(why))];
    }
    let shown = |value: &Value| match value {
        Value::Null => "none".into(),
        value => quote(&crate::markup::shortened(&value.to_string())),
    };
    let mut lines = Vec::new();
    if let Some([before, after]) = &upgrade.app_versions {
        lines.push(format!("appVersion: {} → {}", quote(before), quote(after)));
    }
    for name in &upgrade.no_longer_read {
        lines.push(format!("no longer reads your value {}", quote(name)));
    }
    for default in &upgrade.changed_defaults {
        let change = match default.hidden {
            true => "changed, and may reach a Secret".into(),
            false => format!("{} → {}", shown(&default.before), shown(&default.after)),
        };
        lines.push(format!("default {}: {change}", quote(&default.name)));
    }
    lines
}
