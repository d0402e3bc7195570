//! CEL as Kubernetes has it: the `cel` crate's parser and interpreter, with Kubernetes' libraries, its lists that are
//! sets, a cost limit, and values that are not known.

mod cost;
mod data;
mod failure;
mod library;
mod rewrite;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use cel::{Context, Env, IdedExpr};

pub use cost::Budget;
pub use data::{Data, ListKind, MappingKind};
pub use failure::{Failure, Undecided};

/// Kubernetes takes no longer expression.
const LONGEST_EXPRESSION: usize = 100_000;
const MOST_COMPILED: usize = 10_000;
/// The parser and the interpreter recurse, with large frames, to the depth that the parser allows.
const STACK: usize = if cfg!(debug_assertions) {
    64 << 20
} else {
    1 << 20
};

static ENVIRONMENT: LazyLock<Arc<Env>> =
    LazyLock::new(|| Arc::new(library::environment().expect("a test declares the libraries")));

/// The expressions that this process has compiled. CRDs repeat theirs, and parsing takes longer than evaluating.
static COMPILED: LazyLock<Mutex<HashMap<String, Arc<Expression>>>> = LazyLock::new(Mutex::default);

/// The names of types, and the prefixes of functions, that any expression may use.
const BUILT_IN_NAMES: &str = "base64 bool bytes cel double dyn format google int ip jsonpatch kubernetes list lists map \
    math net null_type optional optional_type regex semver sets string strings type uint";

/// A compiled expression, which all threads share.
pub struct Expression {
    source: String,
    parsed: Result<rewrite::Rewritten, Unparsed>,
}

enum Unparsed {
    /// The API server refuses it too, for this reason.
    Invalid(String),
    /// The API server's parser goes deeper than ours.
    TooDeep,
}

/// The variables of some evaluations.
pub struct Variables(Context<'static, 'static>);

impl Default for Variables {
    fn default() -> Self {
        Self(Context::with_env(ENVIRONMENT.clone()))
    }
}

impl Variables {
    pub fn set(&mut self, name: &str, value: Data) {
        self.0.add_variable_as_val(name, value.0);
    }
}

impl Expression {
    /// Returns the compiled form of `source`. One that does not parse is undecided when it is evaluated.
    pub fn shared(source: &str) -> Arc<Self> {
        let compiled = || COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = compiled().get(source) {
            return known.clone();
        }
        let new = Arc::new(Self {
            source: source.into(),
            parsed: with_stack(|| parse(source).map(rewrite::rewrite)),
        });
        let mut compiled = compiled();
        if compiled.len() >= MOST_COMPILED {
            compiled.clear();
        }
        compiled.insert(source.into(), new.clone());
        new
    }

    /// Returns whether it names a variable, such as `oldSelf`.
    pub fn reads(&self, variable: &str) -> bool {
        self.parsed
            .as_ref()
            .is_ok_and(|parsed| parsed.variables.contains(variable))
    }

    /// Returns why the API server is sure to refuse it where only these variables exist, as the rest of a sentence.
    pub fn flaw(&self, variables: &[&str]) -> Option<String> {
        let parsed = match &self.parsed {
            Err(Unparsed::Invalid(why)) => return Some(why.clone()),
            Err(Unparsed::TooDeep) => return None,
            // A function that is not known here may be a macro that declares a variable.
            Ok(parsed) => Some(parsed).filter(|parsed| parsed.unknown_function.is_none())?,
        };
        let is_known = |name: &str| {
            variables.contains(&name) || BUILT_IN_NAMES.split(' ').any(|known| known == name)
        };
        let stranger = parsed.variables.iter().find(|name| !is_known(name))?;
        Some(format!("uses `{stranger}`, which is not declared"))
    }

    pub fn evaluate(&self, variables: &Variables, budget: &mut Budget) -> Result<Data, Failure> {
        let parsed = self.parsed.as_ref().map_err(|why| match why {
            Unparsed::Invalid(why) => Failure::mistake(format!("it {why}")),
            Unparsed::TooDeep => {
                Failure::Undecided(Undecided::ServerOnly("it is nested too deeply".into()))
            }
        })?;
        let result = budget.spend_on(&self.source, || {
            with_stack(|| {
                let value = cel::Value::resolve_val(&parsed.tree, &variables.0)?;
                data::known(value.as_ref())?;
                Ok(Data(value.into_owned()))
            })
        });
        match (result, &parsed.unknown_function) {
            // The functions of `authorizer` are not declared.
            (Err(_), Some(_)) if self.reads("authorizer") => Err(Failure::Undecided(
                Undecided::ServerOnly("only the server can ask `authorizer`".into()),
            )),
            (Err(_), Some(name)) => Err(Failure::mistake(format!(
                "the function `{name}` is not known offline"
            ))),
            (result, _) => result,
        }
    }

    /// Evaluates an expression that must give true or false.
    pub fn holds(&self, variables: &Variables, budget: &mut Budget) -> Result<bool, Failure> {
        let value = self.evaluate(variables, budget)?.as_bool();
        value.ok_or_else(|| Failure::mistake("it gives neither true nor false"))
    }

    /// Evaluates it again, and returns the keys and positions that lead to the last field of `object` that it reads. CEL
    /// stops at what settles the result, so that is most often the field that makes it false.
    pub fn last_field_read(&self, variables: &Variables, object: &Data) -> Vec<serde_json::Value> {
        object.last_read_by(&self.source, || {
            _ = self.evaluate(variables, &mut Budget::default())
        })
    }

    /// Evaluates a `messageExpression`. As for the server, one that fails or gives no single line is as good as none.
    pub fn message(&self, variables: &Variables, budget: &mut Budget) -> Option<String> {
        let value = self.evaluate(variables, budget).ok()?;
        let text = value.as_text()?.trim();
        (!text.is_empty() && text.len() <= 5 << 10 && !text.contains('\n')).then(|| text.into())
    }
}

fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(STACK, 8 * STACK, work)
}

fn parse(source: &str) -> Result<IdedExpr, Unparsed> {
    if source.chars().count() > LONGEST_EXPRESSION {
        return Err(Unparsed::Invalid(format!(
            "has more than {LONGEST_EXPRESSION} characters"
        )));
    }
    ENVIRONMENT.parser().parse(source).map_err(|failed| {
        // The parser tells its limit from a syntax error only in words.
        if failed
            .errors
            .iter()
            .any(|error| error.msg.contains("Recursion limit"))
        {
            return Unparsed::TooDeep;
        }
        let (line, column) = failed.errors.first().map_or((1, 1), |error| error.pos);
        Unparsed::Invalid(format!("is not valid CEL at line {line}, column {column}"))
    })
}
