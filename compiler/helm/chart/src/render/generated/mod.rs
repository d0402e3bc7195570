//! Keeps the passwords, keys, certificates, hashes and timestamps of an earlier render.
//!
//! Nothing is stored for that but the earlier objects, and nothing depends on where a call stands
//! in a template. A draft shows where each drawn value lands (`landing`), and the earlier value is
//! read from the same place of the earlier object (`earlier`, `align`). The templates then run with
//! those values pinned (`pins`), so that whatever they derive from them is right. A value that
//! cannot be read back, such as one of which only a digest is printed, is kept by copying all that
//! it reaches (`unread`). Last, each field is given its fate (`report`).

mod align;
mod checksum;
mod earlier;
mod landing;
mod passwords;
mod pins;
mod report;
mod text;
mod unread;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use nyl_go_template::Result;
use nyl_helm_functions::{DrawId, Pins};
use nyl_yaml::Value as Data;
use serde::{Deserialize, Serialize};

use self::earlier::EarlierObjects;
use self::landing::Landing;
pub use self::passwords::varying_passwords;
use super::influence::Reach;
use super::run::{FieldPlace, Output, Runner};
use crate::compare::Path;

/// The objects of an earlier render.
pub trait Baseline {
    /// Returns the earlier objects that have this name.
    fn objects(&mut self, name: &ObjectName) -> Vec<Data>;

    /// Returns the earlier objects whose names start with this one.
    fn objects_starting_with(&mut self, name: &ObjectName) -> Vec<Data>;

    /// Returns whether the values of this object are to be drawn anew. If its name is generated,
    /// `generated_from` is the length of the start by which it was looked for.
    fn is_rotated(&mut self, name: &ObjectName, generated_from: Option<usize>) -> bool;

    /// Returns whether the caller drops this object, so that no baseline can have it.
    fn omits(&self, _object: &Data) -> bool {
        false
    }
}

/// The baseline of a first render.
pub(super) struct NoBaseline;

impl Baseline for NoBaseline {
    fn objects(&mut self, _: &ObjectName) -> Vec<Data> {
        Vec::new()
    }

    fn objects_starting_with(&mut self, _: &ObjectName) -> Vec<Data> {
        Vec::new()
    }

    fn is_rotated(&mut self, _: &ObjectName, _: Option<usize>) -> bool {
        false
    }
}

/// The names of an object, as it writes them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ObjectName {
    /// The API group, which is empty for the core group.
    pub group: String,
    pub kind: String,
    pub namespace: Option<String>,
    /// Its `name`, or else its `generateName`.
    pub name: String,
}

impl ObjectName {
    pub fn of(object: &Data) -> Self {
        let text = |value: &Data| value.as_str().filter(|it| !it.is_empty()).map(String::from);
        let metadata = &object["metadata"];
        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        Self {
            group: api_version.rsplit_once('/').unwrap_or_default().0.into(),
            kind: text(&object["kind"]).unwrap_or_default(),
            namespace: text(&metadata["namespace"]),
            name: text(&metadata["name"])
                .or_else(|| text(&metadata["generateName"]))
                .unwrap_or_default(),
        }
    }
}

/// An object that holds generated values, or values that are derived from them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GeneratedObject {
    pub name: ObjectName,
    /// The name that it had in the baseline, if that is generated and has changed.
    pub earlier_name: Option<String>,
    pub fields: Vec<GeneratedField>,
}

/// A field that holds a generated value, perhaps encoded or among other text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GeneratedField {
    /// The path is empty if chance decides what the whole object is.
    pub path: Path,
    /// Whether it holds a password or a private key. A timestamp, a certificate, a checksum, a
    /// password's hash and a part of a name are no secrets.
    pub is_secret: bool,
    pub fate: Fate,
    /// When the first of its certificates expires, in seconds since 1970.
    pub expires: Option<i64>,
}

/// What became of a generated value. Where a field holds several, the last in this order counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fate {
    /// It is the baseline's, or is derived from the baseline's.
    Kept,
    /// The baseline has no such value.
    New,
    /// It was drawn anew because that was asked for.
    Requested,
    /// The baseline has a value that could not be kept.
    Rotated { why: Obstacle },
}

/// Why a value of the baseline cannot be kept. It is shown as a clause that follows "because".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Obstacle {
    NotFound,
    Conflict,
    OneWay,
    DecidesShape,
    Unsuitable,
    CertificateNames,
    CertificateValidity,
    CertificateKey,
    CertificateSigner,
    AuthorityKeyMissing,
    /// This engine did not draw the value. Only a caller reports this.
    Untraced,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::NotFound => "the published value cannot be told from the text around it",
            Self::Conflict => "the chart now puts one value where two different ones are published",
            Self::OneWay => {
                "the value is needed in a new place, and only what was derived from it is published"
            }
            Self::DecidesShape => "a random value decides what the chart prints",
            Self::Unsuitable => {
                "the published value is not of the kind that the chart now asks for"
            }
            Self::Untraced => {
                "it is generated where it cannot be followed, such as in the `helm` program"
            }
            Self::CertificateNames => "the certificate needs other names",
            Self::CertificateValidity => "the certificate needs another period of validity",
            Self::CertificateKey => "the certificate's key is another one, or is not published",
            Self::CertificateSigner => "the certificate's authority is another one",
            Self::AuthorityKeyMissing => {
                "the authority has to sign a certificate, and its key is not published"
            }
        })
    }
}

/// The state of one render while it takes over the values of its baseline.
struct Keeper<'k> {
    runner: Runner<'k>,
    /// The last whole run.
    output: Output,
    /// The fields that some draw reaches.
    fields: BTreeSet<FieldPlace>,
    /// The numbers of the sites that reach anything.
    reaching_sites: BTreeSet<usize>,
    earlier: EarlierObjects<'k>,
    /// Where the drawn values stand in `output`.
    landings: Vec<Landing>,
    pins: Pins,
    /// The texts that were read back, each of which must be in its field again at the end.
    expected: Vec<(FieldPlace, String)>,
    /// The draws that are not kept, although the baseline may have their values.
    given_up: HashMap<DrawId, Fate>,
    /// What is known so far of the fate of each field.
    fates: BTreeMap<FieldPlace, Fate>,
}

/// Returns the final output for a draft, and what became of its generated values.
pub(super) fn keep(
    runner: Runner<'_>,
    draft: Output,
    reaches: &[Reach],
    baseline: &mut dyn Baseline,
) -> Result<(Output, Vec<GeneratedObject>)> {
    let reaches: Vec<_> = reaches
        .iter()
        .filter(|reach| reach.site.origin.is_chance())
        .collect();
    let has_stand_ins = draft.record.has_slow_values();
    if reaches.is_empty() && !has_stand_ins {
        return Ok((draft, Vec::new()));
    }
    let fields = landing::reached_fields(&draft, &reaches);
    let landings = landing::find(&draft, &fields);
    let secret_fields = report::secret_fields(&draft, &reaches, &landings);
    let mut keeper = Keeper {
        runner,
        earlier: EarlierObjects::find(baseline, &draft, &fields, &reaches),
        output: draft,
        fields,
        reaching_sites: reaches.iter().flat_map(|it| it.numbers.clone()).collect(),
        landings,
        pins: Pins::default(),
        expected: Vec::new(),
        given_up: HashMap::new(),
        fates: BTreeMap::new(),
    };
    if keeper.earlier.has_rotations() {
        runner.entropy.forget_seed();
    }
    keeper.pin_landed_values(&reaches);
    keeper.check_certificates()?;
    if !keeper.pins.is_empty() || keeper.earlier.has_rotations() || has_stand_ins {
        keeper.run(false)?;
    }
    if keeper.earlier.is_empty() {
        keeper.judge_first_render(&reaches);
    } else {
        keeper.keep_unread_values()?;
        keeper.judge_landings();
    }
    let generated = keeper.report(&secret_fields);
    Ok((keeper.output, generated))
}

impl Keeper<'_> {
    /// Runs the templates with today's pins.
    fn run(&mut self, is_draft: bool) -> Result<()> {
        self.output = self.runner.run_pinned(&self.pins, is_draft)?;
        self.landings = landing::find(&self.output, &self.fields);
        Ok(())
    }

    /// Returns whether a field holds this text, as it is or in Base64.
    fn holds(&self, field: &FieldPlace, wanted: &str) -> bool {
        let layers = text::layers(&self.output.text(field).unwrap_or_default());
        layers.iter().any(|layer| layer.text.contains(wanted))
    }

    /// Records the fate of one of a field's values.
    fn judge(&mut self, field: &FieldPlace, fate: Fate) {
        let known = self.fates.entry(field.clone()).or_insert(fate);
        *known = fate.max(*known);
    }
}
