//! The charts of a Release whose version differs between two states of a project, and what that does to their values.

use std::collections::HashMap;

use nyl_diagnostic::Outcome;
use nyl_helm::usage::Upgrade;
use nyl_yaml::Value;
use serde::Serialize;

use super::ReleaseFile;
use super::chart::{Chart, ChartCall, ChartStudy};
use super::used_charts::{UsedChart, own_calls};
use crate::db::source::SourceRequest;
use crate::db::{Db, Scope, Tracer};

/// What a new version of a chart does otherwise with the values of one HelmChart or Component.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ChartUpgrade {
    /// The generator's `namespace/name`.
    pub release: String,
    pub chart: String,
    pub before: String,
    pub after: String,
    /// The earlier and the later `appVersion`, if they differ. It is the tag of most charts' images.
    pub app_versions: Option<[String; 2]>,
    /// The user's values that only the earlier version reads.
    pub no_longer_read: Vec<String>,
    /// The defaults that have changed and that reach the output.
    pub changed_defaults: Vec<DefaultChange>,
    /// Why the two could not be compared, if they could not.
    pub not_compared: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct DefaultChange {
    pub name: String,
    /// It is null if that version has no such default or if it is hidden, as `after` is.
    pub before: Value,
    pub after: Value,
    /// Whether the values are left out, because they reach a Secret.
    pub hidden: bool,
}

/// Compares charts with those of one earlier state. Targets that make the same call share the answer.
#[derive(Default)]
pub struct UpgradeFinder(HashMap<[ChartCall; 2], Option<ChartUpgrade>>);

impl UpgradeFinder {
    /// Each side is a database with the Release's file there, the earlier one first.
    pub(crate) fn find(
        &mut self,
        scope: &Scope,
        sides: [(&dyn Db, &ReleaseFile); 2],
    ) -> Vec<ChartUpgrade> {
        let [earlier, later] = sides.map(|(db, entry)| own_calls(db, scope, entry));
        let mut upgrades = Vec::new();
        for call in later {
            let is_same_use = |other: &&ChartCall| {
                other.arguments.name == call.arguments.name
                    && other.arguments.namespace == call.arguments.namespace
            };
            if let Some(before) = earlier.iter().find(is_same_use) {
                let known = self.0.entry([before.clone(), call]);
                let upgrade =
                    known.or_insert_with_key(|calls| compare(sides.map(|it| it.0), calls));
                upgrades.extend(upgrade.clone());
            }
        }
        upgrades
    }
}

fn compare(
    [earlier, later]: [&dyn Db; 2],
    [before, after]: &[ChartCall; 2],
) -> Option<ChartUpgrade> {
    if matches!(before.chart, Chart::Remote(_)) && before.chart == after.chart {
        return None;
    }
    let described = UsedChart::read(later, &after.chart)?;
    let version = described.version?;
    let described_before = UsedChart::read(earlier, &before.chart);
    let app_before = described_before
        .as_ref()
        .and_then(|it| it.app_version.clone());
    let app_versions = app_before
        .zip(described.app_version)
        .filter(|(a, b)| a != b);
    let earlier_version = match (described_before, &before.chart) {
        (Some(described), _) => described.version?,
        (None, Chart::Remote(request)) => match &**request {
            SourceRequest::Chart { version, .. } => version.clone()?,
            _ => return None,
        },
        (None, _) => return None,
    };
    if earlier_version == version {
        return None;
    }
    let study = |db, call| ChartStudy::new(&mut Tracer::new(db, Scope::default()), call);
    let studies: Outcome<_> = study(earlier, before).and_then(|it| Ok((it, study(later, after)?)));
    // A chart's own message may quote a value, so only the place is told.
    let compared = match studies {
        Ok((before, after)) => after.upgrade_from(&before).map_err(|error| {
            let place = error.frames().first().map(|it| format!(", at {it}"));
            format!(
                "the built-in engine cannot render both{}",
                place.unwrap_or_default()
            )
        }),
        Err(problems) => Err(problems
            .first()
            .map(|it| it.message.clone())
            .unwrap_or_default()),
    };
    let not_compared = compared.as_ref().err().cloned();
    let Upgrade {
        no_longer_read,
        changed_defaults,
    } = compared.unwrap_or_default();
    let changed_defaults = changed_defaults.into_iter().map(|default| {
        let shown = |value| {
            if default.is_secret {
                Value::Null
            } else {
                value
            }
        };
        DefaultChange {
            name: default.path.to_string(),
            before: shown(default.before),
            after: shown(default.after),
            hidden: default.is_secret,
        }
    });
    Some(ChartUpgrade {
        release: format!("{}/{}", after.arguments.namespace, after.arguments.name),
        chart: described.name.unwrap_or(described.source),
        before: earlier_version,
        after: version,
        app_versions: app_versions.map(Into::into),
        no_longer_read: no_longer_read.iter().map(ToString::to_string).collect(),
        changed_defaults: changed_defaults.collect(),
        not_compared,
    })
}
