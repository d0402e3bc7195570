//! The CEL rules of a CRD, which it lists under `x-kubernetes-validations`.

use std::collections::HashMap;

use nyl_diagnostic::codes;
use nyl_kubernetes::cel::{Budget, Data, Expression, Failure, ListKind, MappingKind, Variables};
use nyl_yaml::Value;

use super::finding::{Finding, Judge, Part, Remarks, Unchecked, one_line};
use super::schema::{Rule, Schema, Shape};
use super::stored::apply_defaults;

/// Which rules a walk evaluates.
#[derive(Clone, Copy, PartialEq)]
enum Occasion {
    /// None. The walk only gives the value that the rules of an update get as `oldSelf`.
    Before,
    Create,
    /// Only those that read `oldSelf`, since validation has spoken of the others.
    Update,
}

/// The same field of the object that is being replaced.
struct Earlier<'e> {
    value: &'e Value,
    data: Data,
}

struct RuleWalk<'w> {
    occasion: Occasion,
    path: Vec<Part<'w>>,
    budget: Budget,
    remarks: Remarks,
}

/// Returns what the rules say about creating an object.
pub(super) fn on_create(schema: &Schema, object: &Value) -> Remarks {
    RuleWalk::over(
        Occasion::Create,
        schema,
        &as_rules_see_it(schema, object),
        None,
    )
    .1
}

/// Returns what the rules that compare with `oldSelf` say about an update.
pub(super) fn on_update(schema: &Schema, before: &Value, after: &Value) -> Remarks {
    let value = &as_rules_see_it(schema, before);
    let (data, _) = RuleWalk::over(Occasion::Before, schema, value, None);
    let after = as_rules_see_it(schema, after);
    RuleWalk::over(
        Occasion::Update,
        schema,
        &after,
        Some(Earlier { value, data }),
    )
    .1
}

/// Returns whether any rule of a schema is about changes.
pub(super) fn compare_with_earlier(schema: &Schema) -> bool {
    let mut below = schema.fields.values().chain(schema.each.as_deref());
    schema
        .rules
        .iter()
        .any(|rule| rule.rule.contains("oldSelf"))
        || below.any(compare_with_earlier)
}

fn as_rules_see_it(schema: &Schema, object: &Value) -> Value {
    let mut object = object.clone();
    apply_defaults(schema, &mut object);
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
    }
    if let Some(metadata) = object.get_mut("metadata").and_then(Value::as_object_mut) {
        metadata.retain(|key, _| key == "name" || key == "generateName");
        metadata
            .entry("name")
            .or_insert(super::defaults::UNKNOWN.into());
    }
    object
}

impl<'w> RuleWalk<'w> {
    fn over(
        occasion: Occasion,
        schema: &'w Schema,
        object: &'w Value,
        earlier: Option<Earlier<'_>>,
    ) -> (Data, Remarks) {
        let mut walk = Self {
            occasion,
            path: Vec::new(),
            budget: Budget::default(),
            remarks: Remarks::default(),
        };
        (walk.value(object, Some(schema), earlier), walk.remarks)
    }

    /// Returns a value with the types that its schema gives it, after evaluating its rules and those below it.
    fn value(
        &mut self,
        value: &'w Value,
        schema: Option<&'w Schema>,
        earlier: Option<Earlier<'_>>,
    ) -> Data {
        let earlier = earlier.filter(|earlier| !earlier.value.is_null());
        let data = match (value, schema) {
            (Value::Null, _) => return Data::json(value),
            (Value::Object(_), _) => self.mapping(value, schema, earlier.as_ref()),
            (Value::Array(items), Some(schema)) => self.list(items, schema, earlier.as_ref()),
            _ if value == super::defaults::UNKNOWN => {
                Data::server_only("only the server knows the name")
            }
            (
                Value::String(text),
                Some(Schema {
                    format: Some(format),
                    ..
                }),
            ) => Data::formatted(text, format),
            (
                Value::Number(number),
                Some(Schema {
                    shape: Shape::Number,
                    ..
                }),
            ) => Data::double(number.as_f64().unwrap_or_default()),
            _ => Data::json(value),
        };
        for rule in schema.iter().flat_map(|schema| &schema.rules) {
            self.evaluate(rule, &data, earlier.as_ref().map(|earlier| &earlier.data));
        }
        data
    }

    fn below(
        &mut self,
        part: Part<'w>,
        value: &'w Value,
        schema: Option<&'w Schema>,
        earlier: Option<Earlier<'_>>,
    ) -> Data {
        self.path.push(part);
        let data = self.value(value, schema, earlier);
        self.path.pop();
        data
    }

    fn mapping(
        &mut self,
        value: &'w Value,
        schema: Option<&'w Schema>,
        earlier: Option<&Earlier<'_>>,
    ) -> Data {
        let has_fields = schema.is_some_and(|schema| !schema.fields.is_empty());
        let mut entries = Vec::new();
        for (key, value) in value.as_object().into_iter().flatten() {
            // A field that is null counts as absent.
            if has_fields && value.is_null() {
                continue;
            }
            let field = schema.and_then(|schema| schema.fields.get(key).or(schema.each.as_deref()));
            let earlier = earlier.and_then(|earlier| {
                Some(Earlier {
                    value: earlier.value.get(key)?,
                    data: earlier.data.field(key)?,
                })
            });
            entries.push((&**key, self.below(Part::Key(key), value, field, earlier)));
        }
        Data::mapping(
            entries,
            if has_fields {
                MappingKind::Escaped
            } else {
                MappingKind::Plain
            },
        )
    }

    fn list(
        &mut self,
        items: &'w [Value],
        schema: &'w Schema,
        earlier: Option<&Earlier<'_>>,
    ) -> Data {
        // An item has an earlier self only where keys tell which one that is.
        let keys = schema.keys.as_deref().unwrap_or_default();
        let key_of = |item: &Value| Vec::from_iter(keys.iter().map(|key| item[key].clone()));
        let earlier = earlier.filter(|_| !keys.is_empty());
        let earlier_items = earlier
            .and_then(|earlier| earlier.value.as_array())
            .into_iter()
            .flatten();
        let positions: HashMap<_, _> = earlier_items.map(key_of).zip(0..).collect();
        let mut all = Vec::new();
        for (at, item) in items.iter().enumerate() {
            let earlier = earlier.and_then(|earlier| {
                let was_at: usize = *positions.get(&key_of(item))?;
                Some(Earlier {
                    value: &earlier.value[was_at],
                    data: earlier.data.item(was_at)?,
                })
            });
            all.push(self.below(Part::Index(at), item, schema.each.as_deref(), earlier));
        }
        Data::list(
            all,
            schema
                .keys
                .clone()
                .map_or(ListKind::Atomic, ListKind::Keyed),
        )
    }

    fn evaluate(&mut self, rule: &'w Rule, data: &Data, earlier: Option<&Data>) {
        // Parsing is the larger part of the cost, so the text is looked at first.
        let may_compare = rule.rule.contains("oldSelf");
        if self.occasion == Occasion::Before || self.occasion == Occasion::Update && !may_compare {
            return;
        }
        let expression = Expression::shared(&rule.rule);
        let mut variables = Variables::default();
        variables.set("self", data.clone());
        match (expression.reads("oldSelf"), earlier) {
            (true, _) if rule.optional_old_self => {
                variables.set("oldSelf", Data::optional(earlier.cloned()))
            }
            (true, Some(earlier)) => variables.set("oldSelf", earlier.clone()),
            (false, _) if self.occasion == Occasion::Create => {}
            _ => return,
        }
        let source = one_line(&rule.rule);
        let mut computed = None;
        let what = match expression.holds(&variables, &mut self.budget) {
            Ok(true) => return,
            Ok(false) => {
                computed = rule.message_expression.as_ref().and_then(|source| {
                    Expression::shared(source).message(&variables, &mut self.budget)
                });
                match computed.as_ref().or(rule.message.as_ref()) {
                    Some(message) => format!("breaks a rule of its CRD: {}", one_line(message)),
                    None => format!("breaks the rule `{source}` of its CRD"),
                }
            }
            Err(Failure::Error(why)) => format!("makes the rule `{source}` of its CRD fail: {why}"),
            Err(Failure::Undecided(why)) => {
                let judge = Judge::Rule(source);
                return self.remarks.undecided.push(Unchecked { judge, why });
            }
        };
        let mut path = self.path.clone();
        path.extend(field_path(rule.field_path.as_deref().unwrap_or_default()));
        self.remarks.findings.push(Finding {
            computed: computed.map_or(0, |text| one_line(&text).len()),
            ..Finding::at(&path, codes::SCHEMA_RULE, &what)
        });
    }
}

/// Reads a `fieldPath`, such as `.a['b.c']`.
fn field_path(mut text: &str) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    loop {
        let quoted = text
            .strip_prefix("['")
            .and_then(|rest| rest.split_once("']"));
        let dotted = text
            .strip_prefix('.')
            .map(|rest| rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())));
        let Some((key, rest)) = quoted.or(dotted) else {
            return parts;
        };
        parts.push(Part::Key(key));
        text = rest;
    }
}
