//! Traces, and the [`Tracer`] through which a traced query reads.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use indexmap::IndexMap;
use nyl_cache::Digest;
use nyl_diagnostic::Diagnostic;
use rustc_hash::FxBuildHasher;

use super::host::{answer, sharing};
use super::pack::Piece;
use super::source::SourceRequest;
use super::world::{Bytes, Event, Files, HelmArguments, MAX_CHART_BYTES, Seen};
use super::{Db, Fact, Held, Pack, PackWriter, Scope, Sharing, Written, world};

/// Facts with the digests of their answers, in the order in which they were first read.
pub type Trace = Arc<[(Fact, Digest)]>;

/// The value of a traced query, with every fact that it was computed from.
#[derive(Clone, Debug, PartialEq)]
pub struct Traced<T> {
    pub value: T,
    pub trace: Trace,
}

/// The only way from a traced query to the database. It lives for one run of the query, and collects the facts that
/// the query reads.
///
/// The database is private to this file. Each stage adds methods such as `file` or `control`, and those are built on
/// `read`, which takes the fact together with the query, and on `take`, which adopts another query's facts.
pub struct Tracer<'db> {
    db: &'db dyn Db,
    scope: Scope,
    facts: IndexMap<Fact, Digest, FxBuildHasher>,
}

impl<'db> Tracer<'db> {
    /// Returns a tracer for a caller that stores nothing, and so has no use for the trace.
    pub fn new(db: &'db dyn Db, scope: Scope) -> Self {
        Self {
            db,
            scope,
            facts: IndexMap::default(),
        }
    }

    /// Runs a traced query. It is a function pointer and not a closure, so it cannot capture the caller's database.
    pub(crate) fn run<K: 'static, T>(
        db: &'db dyn Db,
        scope: Scope,
        key: &K,
        query: fn(&mut Tracer<'_>, &K) -> T,
    ) -> Traced<T> {
        let mut tracer = Self::new(db, scope);
        Traced {
            value: query(&mut tracer, key),
            trace: tracer.facts.into_iter().collect(),
        }
    }

    /// Notes `fact` and returns the value of `query`, which must not change unless the fact's answer does.
    pub(crate) fn read<T>(
        &mut self,
        fact: Fact,
        query: impl FnOnce(&'db dyn Db, &Scope) -> &'db T,
    ) -> &'db T {
        self.note(fact);
        query(self.db, &self.scope)
    }

    /// Returns the value of another traced query and adopts its facts. They have to be copied, because a query whose
    /// value salsa remembers runs no code.
    pub(crate) fn take<T>(
        &mut self,
        query: impl FnOnce(&'db dyn Db, &Scope) -> &'db Traced<T>,
    ) -> &'db T {
        let traced = query(self.db, &self.scope);
        for (fact, answer) in traced.trace.iter() {
            if !self.facts.contains_key(fact) {
                self.facts.insert(fact.clone(), *answer);
            }
        }
        &traced.value
    }

    /// Makes the result depend on `fact`.
    pub(crate) fn note(&mut self, fact: Fact) {
        self.facts
            .entry(fact)
            .or_insert_with_key(|fact| answer(self.db, &self.scope, fact));
    }

    /// Returns the facts that have been noted so far.
    pub(crate) fn facts(&self) -> impl Iterator<Item = &Fact> {
        self.facts.keys()
    }

    /// Returns whose values the query sees. A result that uses the target's name must also note [`Fact::Target`], or
    /// read that target's DeploymentTarget.
    pub(crate) fn scope(&self) -> &Scope {
        &self.scope
    }

    /// Gives an error the fix that `suggest` finds, if it finds one. This needs no fact, because a result with an
    /// error is never stored.
    pub(crate) fn suggest_fix(
        &self,
        error: Diagnostic,
        suggest: impl FnOnce(&dyn Db, &Scope) -> Option<String>,
    ) -> Diagnostic {
        debug_assert!(error.is_error());
        match suggest(self.db, &self.scope) {
            Some(fix) => error.fix(fix),
            None => error,
        }
    }
}

// These reach the world without a fact. Each tells the query nothing new, or says why it may.
impl<'db> Tracer<'db> {
    /// Hands bytes to the cache, and returns the pack that names them.
    pub(crate) fn keep(&self, bytes: Vec<u8>) -> Pack {
        let mut pack = Pack::default();
        pack.push(Piece::keep(self.db, bytes));
        pack
    }

    /// Returns a held value. If it was freed, `make_again` must read only what was read to make it.
    pub(crate) fn held<T: Any + Send + Sync, E>(
        &mut self,
        held: &Held<T>,
        make_again: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        held.get(self.db, || make_again(self))
    }

    /// Runs `work` where salsa's attached database is this one, as it always is within a query.
    pub(crate) fn attached<T>(&self, work: impl FnOnce() -> T) -> T {
        salsa::attach(self.db, work)
    }

    /// Returns what the targets share, if several are being rendered.
    pub(crate) fn sharing(&self) -> Option<Arc<Sharing>> {
        sharing(self.db)
    }

    /// Returns a writer that takes from `written` what is there, and adds to it.
    pub(crate) fn pack_writer<'w, T: ?Sized, S: Copy>(
        &'w self,
        written: Option<&'w Written<T, S>>,
    ) -> PackWriter<'w, T, S> {
        PackWriter::new(self.db, written)
    }

    /// Returns one file of a pack, or `None` if the cache has lost it.
    pub(crate) fn unpack<'p>(&self, pack: &'p Pack, range: Range<usize>) -> Option<&'p [u8]> {
        pack.get(&**world(self.db), range)
    }

    /// Returns all of a pack, or `None` if the cache has lost any of it.
    pub(crate) fn unpack_text(&self, pack: &Pack) -> Option<String> {
        pack.to_text(&**world(self.db))
    }

    /// Returns a chart's file only if it has `digest`, which the caller has from the fact of the chart's folder.
    pub(crate) fn file_with_digest(&self, path: &str, digest: Digest) -> Seen<Bytes> {
        let bytes = world(self.db).file(path, MAX_CHART_BYTES)?;
        Ok(bytes.filter(|bytes| Digest::of(bytes) == digest))
    }

    /// Says that these sources are about to be read, so that they can be fetched together.
    pub(crate) fn prefetch(&self, requests: &[Arc<SourceRequest>]) {
        world(self.db).prefetch(requests);
    }

    pub(crate) fn report(&self, event: Event) {
        world(self.db).report(event);
    }

    /// Returns the time for a chart that asks. It is no fact, so that a stored render keeps the time of its making.
    pub(crate) fn now(&self) -> SystemTime {
        world(self.db).now()
    }

    /// Runs `helm template`, whose output depends on its arguments and on the program's version.
    pub(crate) fn helm_template(
        &mut self,
        digest: Digest,
        chart: &Files,
        arguments: &HelmArguments,
    ) -> Result<String, Diagnostic> {
        self.note(Fact::HelmVersion);
        let output = world(self.db).helm_template(digest, chart, arguments);
        if output.is_err() {
            // A process can fail for reasons that no input shows, so a failure must not outlive this revision.
            self.db.report_untracked_read();
        }
        output
    }
}
