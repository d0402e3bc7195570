//! What is ours alone: values that are not known, and the cost limit. The libraries are tested beside a real API server,
//! among the tests of the command line.

use serde_json::json;

use super::*;

fn outcome(source: &str) -> Result<bool, Failure> {
    let mut variables = Variables::default();
    let entries = [
        ("known", Data::json(&json!({"a": 1, "password": "hunter2"}))),
        ("later", Data::server_only("it comes later")),
        ("broken", Data::failed(Failure::Error("it broke".into()))),
        (
            "partial",
            Data::mapping([], MappingKind::Incomplete("it has more".into())),
        ),
    ];
    variables.set("o", Data::mapping(entries, MappingKind::Plain));
    variables.set("nobody", Data::server_only("it is nobody"));
    variables.set("many", Data::json(&json!(Vec::from_iter(0..3000))));
    variables.set("long", Data::text(&"a".repeat(1 << 20)));
    Expression::shared(source).holds(&variables, &mut Budget::default())
}

fn undecided(why: &str) -> Result<bool, Failure> {
    Err(Failure::Undecided(Undecided::ServerOnly(why.into())))
}

#[test]
fn what_is_not_known_decides_nothing() {
    for source in [
        "o.later == 1",
        "has(o.later)",
        "!has(o.later.a)",
        "o.?later.orValue(true)",
        "'later' in o",
        "o == o.known || o.later",
        "o.later || o.known.absent",
        "[1].all(x, o.later)",
    ] {
        assert_eq!(outcome(source), undecided("it comes later"), "{source}");
    }
    for source in [
        "nobody != null",
        "nobody.a",
        "1 in nobody",
        "nobody.all(x, true)",
        "nobody",
    ] {
        assert_eq!(outcome(source), undecided("it is nobody"), "{source}");
    }
    assert_eq!(outcome("has(o.partial.a)"), undecided("it has more"));
    assert_eq!(outcome("o.later || o.known.a == 1"), Ok(true));
    assert_eq!(outcome("o.later && false"), Ok(false));
    for source in [
        "nobody.path('a').allowed() || o.absent",
        "1 +",
        "1",
        "1 < 'a'",
        "stranger",
    ] {
        assert!(
            matches!(outcome(source), Err(Failure::Undecided(_))),
            "{source}"
        );
    }
}

#[test]
fn an_error_that_the_server_has_too_is_told_apart_and_quotes_no_value() {
    for (source, why) in [
        ("o.known.b == 1", "there is no `b`"),
        (
            "o.known[o.known.password] == 1",
            "a mapping has no such key",
        ),
        ("o.broken", "it broke"),
        ("many[3000] == 1", "a list has no such item"),
        (
            "ip(o.known.password).family() == 4",
            "`ip` does not take this value",
        ),
    ] {
        assert_eq!(outcome(source), Err(Failure::Error(why.into())));
    }
}

#[test]
fn every_way_to_much_work_meets_the_cost_limit() {
    let doubling = |step: &str| format!("[long]{}.size() == 1", step.repeat(40));
    for source in [
        "many.all(a, many.all(b, many.all(c, true)))",
        "many.all(a, many.all(b, true)) || true",
        "many.all(a, !long.contains('b'))",
        "many.all(a, size(lists.range(900000)) > 0)",
        "long.replace('', long) == ''",
        "many.map(a, '').join(long) == ''",
        "many.distinct() == many",
        "sets.contains(many, many)",
        &doubling(".map(a, a + a)"),
        &doubling(".map(a, [a, a])"),
        &doubling(".map(a, {'a': a, 'b': a})"),
    ] {
        assert_eq!(
            outcome(source),
            Err(Failure::Undecided(Undecided::TooCostly)),
            "{source}"
        );
    }
    assert_eq!(
        outcome("many.map(a, a * 2).filter(a, a > 1).size() == 2999"),
        Ok(true)
    );
}

#[test]
fn a_deep_expression_overflows_no_stack() {
    for depth in [30, 90, 200, 5000] {
        for source in [
            format!("{}true{}", "(".repeat(depth), ")".repeat(depth)),
            format!("size({}1{}) == 1", "[".repeat(depth), "]".repeat(depth)),
            format!("0{} > 0", " + 1".repeat(depth)),
            format!("'a'{} == 'a'", ".trim()".repeat(depth)),
            format!("true{}", " && true".repeat(depth)),
        ] {
            assert_eq!(Expression::shared(&source).flaw(&[]), None);
            assert!(matches!(
                outcome(&source),
                Ok(true) | Err(Failure::Undecided(_))
            ));
        }
    }
}

/// The test server does not take these in a new policy yet.
#[test]
fn the_newer_functions_of_lists_take_our_lists() {
    for source in [
        "[1, 2, 1].distinct() == [1, 2] && [[1], [2]].flatten() == [1, 2] && lists.range(2) == [0, 1]",
        "many.sortBy(a, -a)[0] == 2999 && many.slice(1, 2) == [1] && many.reverse().sort() == many",
    ] {
        assert_eq!(outcome(source), Ok(true), "{source}");
    }
}

#[test]
fn only_what_the_server_is_sure_to_refuse_is_a_flaw() {
    let flaw = |source| Expression::shared(source).flaw(&["o"]);
    for source in [
        "o.all(a, a",
        "",
        "o.all(a, b)",
        "o.all(a, a) && a",
        "a.all(a, a)",
        "has(p.a)",
    ] {
        assert!(flaw(source).is_some(), "{source}");
    }
    for source in [
        "o.all(k, v, v.exists(a, a == k))",
        "o.?a.optMap(a, a + 1).optFlatMap(b, optional.of(b)).hasValue()",
        "o.sortBy(a, -a).transformMapEntry(i, v, {v: i}) == {}",
        "type(o) == map || type(o) == google.protobuf.Duration || sets.contains(o, o)",
        "cel.bind(a, 1, a == 1)",
        "o.later()",
    ] {
        assert_eq!(flaw(source), None, "{source}");
    }
}

#[test]
fn values_of_different_types_are_unequal() {
    let values = [
        "o.known",
        "many",
        "null",
        "1",
        "'a'",
        "[1]",
        "{'a': 1}",
        "o.?known",
        "optional.none()",
        "quantity('1')",
    ];
    for left in values {
        for right in values {
            let source = format!("{left} == {right} && {left} in [{right}]");
            assert_eq!(outcome(&source), Ok(left == right), "{source}");
        }
    }
}
