//! The variables and secrets that a unit admits.

use std::ffi::OsString;
use std::sync::{Arc, LazyLock, OnceLock};

use nyl_diagnostic::{Diagnostic, Redactor, codes};
use nyl_environment::Admitted;
use nyl_host::git::Result;
use nyl_yaml::Value;
use regex::Regex;

/// A passed-through variable with one of these in its name is masked like a secret.
const CREDENTIAL_WORDS: [&str; 5] = ["SECRET", "TOKEN", "PASSWORD", "PASSPHRASE", "_KEY"];
/// The user and password in a URL. They are masked together, since a password such as `postgres` is also a word. An
/// image's name and tag before its digest look the same.
static LOGIN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"://([^/:\s]*:[^/\s]+)@(sha256:)?").expect("the pattern is valid")
});

/// Returns whether a passed-through variable of this name is masked.
pub(super) fn is_credential(name: &str) -> bool {
    let upper_case = name.to_uppercase();
    CREDENTIAL_WORDS
        .iter()
        .any(|word| upper_case.contains(word))
}

/// The secrets that a tool's state may hold from earlier executions, together with the job's own.
pub struct StoredSecrets {
    /// Those that are known to be secrets.
    pub(super) known: Redactor,
    /// Those, and whatever else may be one.
    pub(super) suspected: Redactor,
}

/// The project's secrets, read when the first is needed.
pub struct Secrets {
    read: Box<dyn Fn() -> Result<Arc<Value>> + Send + Sync>,
    values: OnceLock<Result<Arc<Value>>>,
}

impl Secrets {
    pub fn new(read: impl Fn() -> Result<Arc<Value>> + Send + Sync + 'static) -> Self {
        Self {
            read: Box::new(read),
            values: OnceLock::new(),
        }
    }

    /// Returns a secret by its key, or else by a dotted path.
    fn get(&self, key: &str) -> Result<Option<String>> {
        let all = self
            .values
            .get_or_init(&self.read)
            .as_ref()
            .map_err(Clone::clone)?;
        let found = all.get(key).or_else(|| {
            key.split('.')
                .try_fold(&**all, |value, part| value.get(part))
        });
        Ok(found
            .filter(|value| !value.is_null())
            .map(|value| value.as_str().map_or_else(|| value.to_string(), Into::into)))
    }
}

/// The values that a unit's tools get from the runner.
pub struct UnitVariables {
    pub(super) values: Vec<(String, OsString)>,
    /// Hides those of them that are secret.
    pub(super) mask: Redactor,
}

impl UnitVariables {
    /// Collects what `env` admits, and fails if something that it requires is missing.
    pub fn collect(env: &Admitted, secrets: &Secrets) -> Result<Self> {
        let missing =
            |what: String| Diagnostic::error(codes::UNIT_ENV, format!("{what} is missing"));
        if let Some(name) = env.required().find(|name| std::env::var_os(name).is_none()) {
            return Err(missing(format!("the variable {name}")));
        }
        let mut mask = Redactor::default();
        let mut values = vec![];
        for (name, value) in std::env::vars_os() {
            let Some(name) = name.to_str().filter(|name| env.passes(name)) else {
                continue;
            };
            let text = value.to_string_lossy();
            if is_credential(name) {
                mask.add(&text);
            }
            for login in LOGIN.captures_iter(&text).filter(|it| it.get(2).is_none()) {
                mask.add(&login[1]);
            }
            values.push((name.to_owned(), value));
        }
        for (name, key) in &env.secrets {
            let value = secrets.get(key)?;
            let value = value.ok_or_else(|| missing(format!("the secret `{key}`")))?;
            mask.add(&value);
            values.push((name.clone(), value.into()));
        }
        Ok(Self { values, mask })
    }
}
