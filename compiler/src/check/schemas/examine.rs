//! The verdict on each object. Verdicts are stored for each Release, under the digests of all that they came from.
//!
//! There are two passes, because a custom kind's schema may be in another Release. The first needs only the Release and
//! settles the built-in kinds. The second runs again only if a CRD that the Release uses has changed.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use nyl_cache::{Digest, Record};
use nyl_diagnostic::{Diagnostic, codes};
use nyl_yaml::Value;
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::api::{SNAPSHOT, Versions, defined_by, versions_of};
use super::contract::{SchemaFile, Schemas, version};
use super::finding::{Finding, Remarks};
use super::fit::{ServerReader, findings};
use super::report::Verdict;
use super::schema::{Schema, SchemaDialect, Shape};
use super::stored::StoredObject;
use super::{policy_syntax, rules, served, syntax};
use crate::db::world::World;
use crate::db::{Db, Pack, world};
use crate::release::{Identity, Packed, kind_matches};

/// Whether an object was held to a schema.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(in crate::check) enum Coverage {
    Checked,
    /// `nyl.toml` excludes its kind.
    Skipped,
    NoSchema,
}

impl Coverage {
    /// Returns the verdict on an object against which there is no finding.
    pub fn verdict(self, undecided: &[String]) -> Verdict {
        match self {
            Self::NoSchema => Verdict::Unchecked,
            _ if !undecided.is_empty() => Verdict::Undecided,
            Self::Checked => Verdict::Valid,
            Self::Skipped => Verdict::Skipped,
        }
    }
}

/// One object with what is said of it, as it is stored in the cache.
#[derive(Serialize, Deserialize)]
pub(in crate::check) struct Examined {
    pub identity: Identity,
    /// The `group/Kind` of a CRD, and whether that kind has no namespace.
    defines: Option<(String, bool)>,
    pub coverage: Coverage,
    pub remarks: Remarks,
}

/// The objects of one Release, or those that the tree adds.
pub(in crate::check) struct Batch<'b> {
    pack: &'b Pack,
    objects: Vec<&'b Packed>,
    /// The namespace of those of its objects that name none. It is empty if that is not known.
    pub destination: &'b str,
    pub digest: Digest,
    /// Whether any of its verdicts had to be worked out.
    pub was_examined: AtomicBool,
}

impl<'b> Batch<'b> {
    pub(in crate::check) fn new(
        pack: &'b Pack,
        destination: &'b str,
        objects: Vec<&'b Packed>,
    ) -> Self {
        let digest = Digest::of_value(
            &objects
                .iter()
                .map(|packed| &packed.sha256)
                .collect::<Vec<_>>(),
        );
        Self {
            pack,
            objects,
            destination,
            digest,
            was_examined: false.into(),
        }
    }

    pub(in crate::check) fn object(
        &self,
        world: &dyn World,
        at: usize,
    ) -> Result<Value, Diagnostic> {
        let packed = self.objects[at];
        let text = self
            .pack
            .get(world, packed.body..packed.range.end)
            .and_then(|bytes| str::from_utf8(bytes).ok());
        let document = text.and_then(|text| {
            nyl_yaml::documents(text, nyl_yaml::Dialect::Foreign)
                .next()?
                .ok()
        });
        document.map(|document| document.value).ok_or_else(lost)
    }

    /// Returns the value that is stored for this batch and `inputs`, or computes and stores it.
    pub(in crate::check) fn stored<T: Serialize + DeserializeOwned>(
        &self,
        world: &dyn World,
        inputs: impl Serialize,
        compute: impl FnOnce() -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        let key = key(&(self.digest, inputs));
        recall(world, key).map(Ok).unwrap_or_else(|| {
            self.was_examined.store(true, Ordering::Relaxed);
            compute().inspect(|value| keep(world, key, value))
        })
    }
}

fn lost() -> Diagnostic {
    Diagnostic::error(
        codes::CACHE_DAMAGED,
        "the cache has lost an object that is to be validated",
    )
}

pub(in crate::check) fn key(inputs: &impl Serialize) -> Digest {
    Digest::of_value(&("validation", inputs))
}

/// Returns the value that is stored under `key`. A key holds every input, so its record needs no facts.
pub(in crate::check) fn recall<T: DeserializeOwned>(world: &dyn World, key: Digest) -> Option<T> {
    world.records(key).iter().next()?.value()
}

pub(in crate::check) fn keep(world: &dyn World, key: Digest, value: &impl Serialize) {
    if let Some(record) = Record::new::<()>(&[], value) {
        world.remember(key, record);
    }
}

/// Where the schema of a custom kind is, unless it is among those captured.
enum SchemaSource<'s> {
    Rendered(&'s Batch<'s>, usize, OnceLock<Result<Versions, Diagnostic>>),
    File(SchemaFile, OnceLock<Result<Schema, Diagnostic>>),
}

/// The source of each custom kind's schema with the digest of its bytes, by apiVersion and kind.
type SchemaSources<'s> = HashMap<(String, String), Option<(Digest, SchemaSource<'s>)>>;

/// A delivery's objects with what their schemas say of them. It lives while the delivery is checked, and needs no
/// database, so threads can share it.
pub(in crate::check) struct Examination<'e> {
    schemas: &'e Schemas<'e>,
    sources: SchemaSources<'e>,
    /// The objects of each batch, in their order.
    pub objects: Vec<Vec<Examined>>,
}

/// What is known of a custom kind.
enum CustomSchema<'c> {
    Found(&'c Schema),
    /// Its CRD serves only these other versions.
    NotServed(&'c Versions),
    Missing,
}

impl<'e> Examination<'e> {
    /// The database is asked only between the passes.
    pub fn of(
        db: &dyn Db,
        schemas: &'e Schemas<'e>,
        batches: &'e [Batch<'e>],
        rendered_crds: bool,
    ) -> Result<Self, Diagnostic> {
        let world = &**world(db);
        let first = batches.par_iter().with_max_len(1).map(|batch| {
            batch.stored(world, schemas.contract.digest, || {
                (0..batch.objects.len())
                    .into_par_iter()
                    .map(|at| built_in(schemas, &batch.object(world, at)?))
                    .collect()
            })
        });
        let mut objects: Vec<Vec<Examined>> = first.collect::<Result<_, _>>()?;
        let examination = Self {
            schemas,
            sources: sources(db, schemas, batches, &objects, rendered_crds)?,
            objects: Vec::new(),
        };
        batches
            .par_iter()
            .zip(&mut objects)
            .with_max_len(1)
            .try_for_each(|(batch, objects)| examination.custom_kinds(world, batch, objects))?;
        Ok(Self {
            objects,
            ..examination
        })
    }

    /// The second pass over a batch, which judges each object that the first had no schema for.
    fn custom_kinds(
        &self,
        world: &dyn World,
        batch: &Batch<'_>,
        objects: &mut [Examined],
    ) -> Result<(), Diagnostic> {
        let mut open: Vec<_> = objects.iter_mut().enumerate().collect();
        open.retain(|(_, object)| object.coverage == Coverage::NoSchema);
        if open.is_empty() {
            return Ok(());
        }
        let inputs = self.digest_of_schemas(open.iter().map(|(_, object)| &**object));
        let judged: Vec<(Coverage, Remarks)> = batch.stored(world, inputs, || {
            let each = open.par_iter().map(|(at, object)| {
                self.custom(world, &object.identity, || batch.object(world, *at))
            });
            each.collect()
        })?;
        for ((_, object), (coverage, remarks)) in open.into_iter().zip(judged) {
            // What was found without a schema is found again with one.
            if coverage == Coverage::Checked {
                object.coverage = coverage;
                object.remarks = remarks;
            }
        }
        Ok(())
    }

    /// Judges an object of a custom kind. `object` parses it, which is needed only if there is a schema.
    fn custom(
        &self,
        world: &dyn World,
        identity: &Identity,
        object: impl FnOnce() -> Result<Value, Diagnostic>,
    ) -> Result<(Coverage, Remarks), Diagnostic> {
        let (api, minor) = self.schemas.built_in()?;
        let mut remarks = Remarks::default();
        match self.custom_schema(world, identity)? {
            // A schema may say nothing, such as a file that is all `$ref`s. What is not checked is not called valid.
            CustomSchema::Found(schema) if schema.shape != Shape::Object => {
                return Ok((Coverage::NoSchema, remarks));
            }
            CustomSchema::Found(schema) => {
                let object = object()?;
                remarks.findings = wanted(
                    self.schemas,
                    findings(api, schema, ServerReader::Crd, &object),
                );
                // As on the server, rules are evaluated only for an object of the right shape.
                let is_misshapen = |found: &Finding| {
                    [codes::SCHEMA_TYPE, codes::SCHEMA_REQUIRED].contains(&found.code)
                };
                if !remarks.findings.iter().any(is_misshapen) {
                    remarks.extend(rules::on_create(schema, &object));
                }
                remarks.findings.extend(match schema.plural {
                    Some(_) => syntax::of_custom(&object),
                    None => syntax::of_any(&object),
                });
            }
            CustomSchema::NotServed(versions) => remarks
                .findings
                .push(served::not_in_crd(versions, identity)),
            CustomSchema::Missing => match served::unheard_of(api, minor, identity) {
                Some(finding) => remarks.findings.push(finding),
                None => return Ok((Coverage::NoSchema, remarks)),
            },
        }
        Ok((Coverage::Checked, remarks))
    }

    fn source(&self, object: &Identity) -> Option<&(Digest, SchemaSource<'e>)> {
        self.sources.get(&kind_of(object))?.as_ref()
    }

    fn custom_schema(
        &self,
        world: &dyn World,
        identity: &Identity,
    ) -> Result<CustomSchema<'_>, Diagnostic> {
        let versions = match self.source(identity).map(|(_, source)| source) {
            Some(SchemaSource::File(file, read)) => {
                let schema =
                    read.get_or_init(|| Ok(Schema::of(&file.json()?, SchemaDialect::Plain)));
                return Ok(CustomSchema::Found(schema.as_ref().map_err(Clone::clone)?));
            }
            Some(SchemaSource::Rendered(batch, at, read)) => {
                let versions = read.get_or_init(|| Ok(versions_of(&batch.object(world, *at)?)));
                Some(versions.as_ref().map_err(Clone::clone)?)
            }
            None => self
                .schemas
                .captured()?
                .and_then(|captured| captured.custom.get(&group_kind(identity))),
        };
        Ok(
            match versions.map(|versions| (versions, versions.get(version(identity)))) {
                Some((_, Some(schema))) => CustomSchema::Found(schema),
                Some((versions, None)) => CustomSchema::NotServed(versions),
                None => CustomSchema::Missing,
            },
        )
    }

    fn found_schema(
        &self,
        world: &dyn World,
        identity: &Identity,
    ) -> Result<Option<&Schema>, Diagnostic> {
        Ok(match self.custom_schema(world, identity)? {
            CustomSchema::Found(schema) => Some(schema),
            CustomSchema::NotServed(_) | CustomSchema::Missing => None,
        })
    }

    /// Returns a digest that changes when the schema of one of these objects does.
    pub fn digest_of_schemas<'o>(&self, objects: impl Iterator<Item = &'o Examined>) -> Digest {
        let digests = objects.map(|object| self.source(&object.identity).map(|(digest, _)| digest));
        Digest::of_value(&(self.schemas.contract.digest, Vec::from_iter(digests)))
    }

    /// Returns what a custom kind is called in a URL, if its CRD is known.
    pub fn plural(
        &self,
        world: &dyn World,
        identity: &Identity,
    ) -> Result<Option<&str>, Diagnostic> {
        Ok(self
            .found_schema(world, identity)?
            .and_then(|schema| schema.plural.as_deref()))
    }

    /// Returns the API group and the name of each built-in kind.
    pub fn built_in_kinds(&self) -> Result<Vec<(&str, &str)>, Diagnostic> {
        let mut kinds = Vec::new();
        // A policy may also be meant for a newer Kubernetes than the one that was captured.
        for name in self
            .schemas
            .built_in()?
            .0
            .kinds
            .keys()
            .chain(SNAPSHOT.kinds.keys())
        {
            match Vec::from_iter(name.split('/'))[..] {
                [group, _, kind] => kinds.push((group, kind)),
                [_, kind] => kinds.push(("", kind)),
                _ => {}
            }
        }
        Ok(kinds)
    }

    pub fn as_stored(
        &self,
        world: &dyn World,
        identity: &Identity,
        object: Value,
    ) -> Result<StoredObject, Diagnostic> {
        let (api, _) = self.schemas.built_in()?;
        Ok(StoredObject::new(
            api,
            self.found_schema(world, identity)?,
            identity,
            object,
        ))
    }

    /// Returns the group and kind of each cluster-scoped CRD among the objects.
    pub fn cluster_scoped_kinds(&self) -> Vec<(String, String)> {
        let defined = self
            .objects
            .iter()
            .flatten()
            .filter_map(|object| object.defines.as_ref());
        let names = defined
            .filter(|(_, is_cluster_scoped)| *is_cluster_scoped)
            .filter_map(|(name, _)| name.split_once('/'));
        names
            .map(|(group, kind)| (group.into(), kind.into()))
            .collect()
    }

    pub fn listed_as_cluster_scoped(&self) -> &'e [String] {
        &self.schemas.contract.cluster_scoped_kinds
    }
}

fn kind_of(object: &Identity) -> (String, String) {
    (object.api_version.clone(), object.kind.clone())
}

pub(super) fn group_kind(object: &Identity) -> String {
    format!("{}/{}", object.group(), object.kind)
}

fn sources<'s>(
    db: &dyn Db,
    schemas: &Schemas<'_>,
    batches: &'s [Batch<'s>],
    examined: &[Vec<Examined>],
    rendered_crds: bool,
) -> Result<SchemaSources<'s>, Diagnostic> {
    let mut crds = HashMap::new();
    for (batch, examined) in batches.iter().zip(examined).filter(|_| rendered_crds) {
        crds.extend(
            examined
                .iter()
                .enumerate()
                .filter_map(|(at, one)| Some((&one.defines.as_ref()?.0, (batch, at)))),
        );
    }
    let mut sources = SchemaSources::new();
    for Examined { identity, .. } in examined
        .iter()
        .flatten()
        .filter(|one| one.coverage == Coverage::NoSchema)
    {
        if sources.contains_key(&kind_of(identity)) {
            continue;
        }
        let source = match crds.get(&group_kind(identity)) {
            Some(&(batch, at)) => Some((
                Digest::of_value(&batch.objects[at].sha256),
                SchemaSource::Rendered(batch, at, OnceLock::new()),
            )),
            None => schemas.file_for(db, identity)?.map(|file| {
                (
                    Digest::of(&file.bytes),
                    SchemaSource::File(file, OnceLock::new()),
                )
            }),
        };
        sources.insert(kind_of(identity), source);
    }
    Ok(sources)
}

/// Leaves out the findings that `nyl.toml` does not want.
fn wanted(schemas: &Schemas<'_>, mut findings: Vec<Finding>) -> Vec<Finding> {
    let is_strict = schemas.contract.settings.strict != Some(false);
    findings.retain(|finding| is_strict || finding.code != codes::SCHEMA_UNKNOWN_FIELD);
    findings
}

/// Returns what does not fit the embedded schemas, in an object that belongs to no Cluster.
pub(in crate::check) fn misfits(identity: &Identity, object: &Value) -> Vec<Finding> {
    match SNAPSHOT.built_in(&identity.api_version, &identity.kind) {
        Some(schema) => [
            findings(&SNAPSHOT, schema, ServerReader::Go, object),
            policy_syntax::of(&identity.kind, object),
        ]
        .concat(),
        None => Vec::from_iter(served::unheard_of(&SNAPSHOT, 0, identity)),
    }
}

/// The first pass over an object, which leaves it without a schema if its kind is not built in.
fn built_in(schemas: &Schemas<'_>, object: &Value) -> Result<Examined, Diagnostic> {
    let identity = Identity::of(object).map_err(|_| lost())?;
    let (api, minor) = schemas.built_in()?;
    let Identity {
        api_version, kind, ..
    } = &identity;
    let skipped = &schemas.contract.settings.skip;
    let is_skipped = skipped
        .iter()
        .any(|skipped| kind_matches(skipped, api_version, kind));
    let (coverage, findings) = match (
        served::removed(api, minor, &identity),
        api.built_in(api_version, kind),
    ) {
        _ if is_skipped => (Coverage::Skipped, Vec::new()),
        (Some(finding), _) => (Coverage::Checked, vec![finding]),
        (None, Some(schema)) => {
            let mut found = wanted(schemas, findings(api, schema, ServerReader::Go, object));
            found.extend(syntax::of_built_in(&identity, minor, object));
            found.extend(policy_syntax::of(kind, object));
            (Coverage::Checked, found)
        }
        (None, None) => (Coverage::NoSchema, syntax::of_any(object)),
    };
    let is_crd = identity.is_crd() && version(&identity) == "v1";
    Ok(Examined {
        defines: is_crd.then(|| (defined_by(object), object["spec"]["scope"] == "Cluster")),
        identity,
        coverage,
        remarks: Remarks {
            findings,
            undecided: Vec::new(),
        },
    })
}
