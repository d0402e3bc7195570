//! The functions that Kubernetes gives to expressions. The `cel` crate brings CEL's own, and those for text, lists,
//! addresses and loops with two variables.

mod formats;
mod lists;
mod operators;
mod quantities;
mod text;
mod urls;
mod versions;

use std::cmp::Ordering;

use cel::common::functions::Function;
use cel::common::types::{CelBool, CelInt, CelList, CelString, Type};
use cel::common::value::{CowVal, StaticVal, Val};
use cel::{DeclarationError, Env, ExecutionError, extensions};

use super::cost::mistaken;

type Answer<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub(super) fn environment() -> Result<Env, DeclarationError> {
    let mut library = Library {
        env: Env::stdlib(),
        declared: 0,
        problem: None,
    };
    for extension in [
        extensions::lists,
        extensions::network,
        extensions::strings,
        extensions::two_var_comprehensions,
    ] {
        library.env.add_extension(extension)?;
    }
    for declare in [
        formats::declare,
        lists::declare,
        operators::declare,
        quantities::declare,
        text::declare,
        urls::declare,
        versions::declare,
    ] {
        declare(&mut library);
    }
    library.problem.map_or(Ok(library.env), Err)
}

/// An environment while its functions are declared. A function gets exactly the arguments that it was declared with.
struct Library {
    env: Env,
    declared: usize,
    problem: Option<DeclarationError>,
}

impl Library {
    fn function<const N: usize>(&mut self, name: &str, types: [Type; N], call: Function) {
        let id = self.new_id();
        let result = self.env.add_overload(name, &id, Vec::from(types), call);
        self.problem = self.problem.take().or(result.err());
    }

    /// Declares a function that is written behind its first argument.
    fn method<const N: usize>(&mut self, name: &str, this: Type, types: [Type; N], call: Function) {
        let id = self.new_id();
        let result = self
            .env
            .add_member_overload(name, &id, this, Vec::from(types), call);
        self.problem = self.problem.take().or(result.err());
    }

    /// Declares the comparisons that quantities and versions share.
    fn comparisons<T: Ordered>(&mut self) {
        let own = || T::cel_type().to_owned();
        self.method("compareTo", own(), [own()], |args| {
            integer(order::<T>(&args)? as i64)
        });
        self.method("isLessThan", own(), [own()], |args| {
            truth(order::<T>(&args)?.is_lt())
        });
        self.method("isGreaterThan", own(), [own()], |args| {
            truth(order::<T>(&args)?.is_gt())
        });
    }

    fn new_id(&mut self) -> String {
        self.declared += 1;
        format!("kubernetes_{}", self.declared)
    }
}

trait Ordered: StaticVal {
    fn order(&self, other: &Self) -> Ordering;
}

fn order<T: Ordered>(args: &[CowVal<'_, '_>]) -> Result<Ordering, ExecutionError> {
    Ok(typed::<T>(&args[0])?.order(typed(&args[1])?))
}

/// Declares a type that wraps a value, which only its own functions can look into.
macro_rules! opaque {
    ($name:ident($inner:ty), $cel_name:literal) => {
        const TYPE: Type = Type::simple_type(cel::common::types::Kind::Opaque, $cel_name);

        #[derive(Clone, Debug)]
        struct $name($inner);

        impl cel::common::value::StaticVal for $name {}

        const _: () = {
            use cel::common::value::Val;
            use std::any::Any;

            impl Val for $name {
                crate::cel::data::value_basics!(TYPE);

                fn equals(&self, other: &dyn Val) -> bool {
                    other
                        .downcast_ref::<Self>()
                        .is_some_and(|other| other.0 == self.0)
                }
            }
        };
    };
}
use opaque;

fn mistyped() -> ExecutionError {
    mistaken("a function gets a value of another type")
}

fn typed<'a, T: StaticVal>(value: &'a CowVal<'_, '_>) -> Result<&'a T, ExecutionError> {
    value
        .as_any()
        .and_then(|any| any.downcast_ref())
        .ok_or_else(mistyped)
}

fn text_of<'a>(value: &'a (dyn Val + '_)) -> Result<&'a str, ExecutionError> {
    Ok(value
        .downcast_ref::<CelString>()
        .ok_or_else(mistyped)?
        .inner())
}

fn text_at<'a>(args: &'a [CowVal<'_, '_>], at: usize) -> Result<&'a str, ExecutionError> {
    text_of(args[at].as_ref())
}

fn integer_of(value: &CowVal<'_, '_>) -> Result<i64, ExecutionError> {
    Ok(*value.downcast_ref::<CelInt>().ok_or_else(mistyped)?.inner())
}

/// Returns the error of a function that the API server would fail in too.
fn refused(function: &str) -> ExecutionError {
    ExecutionError::function_error(function, "")
}

fn truth<'b, 'v>(value: bool) -> Answer<'b, 'v> {
    Ok(CowVal::owned(CelBool::from(value)))
}

fn integer<'b, 'v>(value: i64) -> Answer<'b, 'v> {
    Ok(CowVal::owned(CelInt::from(value)))
}

fn string<'b, 'v>(value: impl Into<String>) -> Answer<'b, 'v> {
    Ok(CowVal::owned(CelString::from(value.into())))
}

fn list<'a, 'b, 'v: 'a>(items: impl IntoIterator<Item = &'a (dyn Val + 'v)>) -> Answer<'b, 'v> {
    let items = items.into_iter().map(|item| item.clone_as_boxed());
    Ok(CowVal::owned(CelList::from(Vec::from_iter(items))))
}

fn of_data<'b, 'v>(data: super::Data) -> Answer<'b, 'v> {
    Ok(CowVal::Owned(data.0))
}
