//! Keeps the secrets that a template has read out of the addresses of remote sources.

use std::sync::Arc;

use nyl_diagnostic::{Diagnostic, Redactor, codes};
use nyl_yaml::Value;

use super::{ContextValue, look_up};
use crate::db::{Fact, Tracer};

/// A secret that is shorter than this is not looked for.
const SHORTEST_IN_QUERY: usize = 4;
/// A secret that is shorter than this is looked for only in a URL's query. Elsewhere it is more likely a word that
/// both happen to have, such as `postgres`.
const SHORTEST_ANYWHERE: usize = 16;

impl<'db> Tracer<'db> {
    /// Refuses an address that holds one of the secrets that were read, because addresses are logged, cached and
    /// locked.
    pub(crate) fn refuse_secret_in(&mut self, address: &str) -> Result<(), Diagnostic> {
        for (root, found) in self.context_reads() {
            let secret = match found {
                ContextValue::Value(value) if &*root == "secrets" => value,
                ContextValue::Secret(value) => value,
                _ => continue,
            };
            if shows(address, secret) {
                return Err(Diagnostic::error(
                    codes::SOURCE_ADDRESS,
                    "a remote source's address holds a secret",
                ));
            }
        }
        Ok(())
    }

    /// Returns the environment variables that were read. One in an address may be a token.
    pub(crate) fn variables_read(&mut self) -> Redactor {
        let mut variables = Redactor::default();
        for (root, found) in self.context_reads() {
            if let ("env", ContextValue::Value(value)) = (&*root, found) {
                variables.add_leaves(value);
            }
        }
        variables
    }

    /// Returns what templates have read so far, each with the variable that it is a part of.
    fn context_reads(&mut self) -> Vec<(Arc<str>, &'db ContextValue)> {
        let is_read = |fact: &&Fact| matches!(fact, Fact::Context { .. });
        let mut reads = Vec::new();
        for fact in Vec::from_iter(self.facts().filter(is_read).cloned()) {
            if let Fact::Context { path, whole } = &fact
                && let Ok(found) =
                    self.read(fact.clone(), |db, scope| look_up(db, scope, path, *whole))
            {
                reads.extend(path.first().map(|root| (root.clone(), found)));
            }
        }
        reads
    }
}

/// Returns whether `address` holds any of the texts in `secret`.
fn shows(address: &str, secret: &Value) -> bool {
    match secret {
        Value::String(text) if text.len() >= SHORTEST_ANYWHERE => address.contains(text),
        Value::String(text) if text.len() >= SHORTEST_IN_QUERY => address
            .split_once('?')
            .is_some_and(|(_, query)| query.contains(text)),
        Value::Array(items) => items.iter().any(|item| shows(address, item)),
        Value::Object(entries) => entries.values().any(|entry| shows(address, entry)),
        _ => false,
    }
}
