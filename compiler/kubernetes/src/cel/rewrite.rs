//! Changes a parsed expression so that it pays before it works, and compares values with our own functions.

use std::collections::BTreeSet;
use std::mem;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};

use super::ENVIRONMENT;

/// The operators and functions that the library defines again under another name. No source can spell these names.
const REPLACED: [(&str, &str); 6] = [
    (operators::EQUALS, "@=="),
    (operators::NOT_EQUALS, "@!="),
    (operators::IN, "@@in"),
    ("distinct", "@distinct"),
    ("join", "@join"),
    ("replace", "@replace"),
];

pub(super) struct Rewritten {
    pub tree: IdedExpr,
    /// The names that it reads and does not declare itself.
    pub variables: BTreeSet<String>,
    pub unknown_function: Option<String>,
}

#[derive(Default)]
struct Rewriter {
    steps: i64,
    variables: BTreeSet<String>,
    /// The variables of the loops around the node that is visited.
    bound: Vec<String>,
    unknown_function: Option<String>,
}

pub(super) fn rewrite(mut tree: IdedExpr) -> Rewritten {
    let mut rewriter = Rewriter::default();
    rewriter.visit(&mut tree);
    Rewritten {
        tree,
        variables: rewriter.variables,
        unknown_function: rewriter.unknown_function,
    }
}

/// Makes `node` the first argument of a call.
fn wrap(node: &mut IdedExpr, function: &str, second: Option<i64>) {
    let second = second.map(|number| IdedExpr {
        id: 0,
        expr: Expr::Literal(LiteralValue::Int(number.into())),
    });
    let args = [mem::take(node)].into_iter().chain(second).collect();
    node.expr = Expr::Call(CallExpr {
        func_name: function.into(),
        target: None,
        args,
    });
}

/// Makes `node` pay for its size. A loop's accumulator is left as it is, for the interpreter to extend in place, and the
/// items of a literal have paid already.
fn weigh(node: &mut IdedExpr) {
    match &node.expr {
        Expr::Ident(name) if name.starts_with('@') => {}
        Expr::List(_) | Expr::Map(_) => {}
        _ => wrap(node, "@weigh", None),
    }
}

impl Rewriter {
    fn visit(&mut self, node: &mut IdedExpr) {
        self.steps += 1;
        match &mut node.expr {
            Expr::Ident(name) => {
                if !name.starts_with('@') && !self.bound.contains(name) {
                    self.variables.insert(name.trim_start_matches('.').into());
                }
            }
            Expr::Select(select) => self.visit(&mut select.operand),
            Expr::List(list) => {
                for item in &mut list.elements {
                    self.visit(item);
                    weigh(item);
                }
            }
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        for part in [&mut entry.key, &mut entry.value] {
                            self.visit(part);
                            weigh(part);
                        }
                    }
                }
            }
            Expr::Comprehension(fold) => {
                self.visit(&mut fold.iter_range);
                self.visit(&mut fold.accu_init);
                let outer = self.bound.len();
                self.bound
                    .extend([fold.accu_var.clone(), fold.iter_var.clone()]);
                self.bound.extend(fold.iter_var2.clone());
                self.visit(&mut fold.result);
                let before = self.steps;
                self.visit(&mut fold.loop_step);
                self.bound.truncate(outer);
                wrap(
                    &mut fold.iter_range,
                    "@loop",
                    Some((self.steps - before) / 2),
                );
            }
            Expr::Call(call) => {
                self.call(call);
                if call.func_name == "lists.range" {
                    weigh(node);
                }
            }
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
        }
    }

    fn call(&mut self, call: &mut CallExpr) {
        let is_declared = |name: &str| ENVIRONMENT.function(name).is_some();
        // The `sets` of `sets.contains(a, b)` is no value.
        if let Some(Expr::Ident(prefix)) = call.target.as_ref().map(|target| &target.expr)
            && let name = format!("{prefix}.{}", call.func_name)
            && is_declared(&name)
        {
            call.func_name = name;
            call.target = None;
        }
        let name = &*call.func_name;
        let is_function = name.starts_with(|c: char| c.is_ascii_alphabetic());
        if is_function && !is_declared(name) {
            self.unknown_function.get_or_insert_with(|| name.into());
        }
        let reads_all = name == operators::ADD || is_function && name != "size";
        for argument in call.args.iter_mut().chain(call.target.as_deref_mut()) {
            self.visit(argument);
            if reads_all {
                weigh(argument);
            }
        }
        if let Some((_, ours)) = REPLACED
            .iter()
            .find(|(theirs, _)| *theirs == call.func_name)
        {
            call.func_name = (*ours).into();
        }
    }
}
