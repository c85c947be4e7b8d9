//! Works out from a filter's syntax tree what it needs of `.` and of `inputs`.
//!
//! The walk goes backwards: given what is needed of an expression's outputs, it returns what is
//! needed of its input. Whatever it does not know is `Unknown`: all of the value is built, but that
//! is never taken for proof that the filter reads it.

use qj::jq::lang::ast::{
    BinOp, DictPair, DictPairKind, FuncDef, Literal, Node, NodeKind, ObjPatKind, ParamKind,
    Pattern, PatternKind, StrPart, StringLit,
};

use super::need::Need::{self, Nothing, Presence, Unknown, Whole};

const DEEPEST: usize = 400;

/// Builtins whose results, with no argument or one, always depend on their input.
const READERS: &str = "abs add all any ascii_downcase ascii_upcase bsearch capture ceil combinations \
    contains del delpaths endswith explode flatten floor from_entries fromdate fromjson getpath \
    implode in IN index INDEX indices inside join ltrim ltrimstr map_values match max min nth paths \
    pick recurse rindex round rtrim rtrimstr scan sort split splits sqrt startswith test to_entries \
    todate tojson tonumber tostream tostring transpose trim unique utf8bytelength walk with_entries";

pub struct Needs {
    pub dot: Need,
    /// The `select(...)` that the filter starts with.
    pub sieve: Option<String>,
    /// Of the values that `input` and `inputs` give, as if they were an array.
    pub inputs: Need,
}

/// `None` if the filter is nested too deeply to tell.
pub fn needs(tree: &Node, filter: &str) -> Option<Needs> {
    let mut walk = Walk { filter, ..Walk::default() };
    let dot = walk.need(tree, Whole);
    let sieve = walk.leading_select(tree).map(Into::into);
    (!walk.gave_up).then_some(Needs { dot, sieve, inputs: walk.inputs })
}

pub fn constant_key(key: &Node) -> Option<String> {
    match &key.kind {
        NodeKind::Literal(Literal::String(key)) => Some(key.clone()),
        NodeKind::Str(text) => text.constant_value(),
        _ => None,
    }
}

#[derive(Default)]
struct Walk<'a> {
    filter: &'a str,
    /// The variables in scope, innermost last, with what their uses have needed so far.
    variables: Vec<(&'a str, Need)>,
    /// How many `as` are in scope, with those that destructure.
    bindings: usize,
    functions: Vec<Function<'a>>,
    inputs: Need,
    depth: usize,
    gave_up: bool,
}

struct Function<'a> {
    name: &'a str,
    /// `None` for a parameter.
    definition: Option<&'a FuncDef>,
    need: Need,
}

impl<'a> Walk<'a> {
    fn need(&mut self, node: &'a Node, out: Need) -> Need {
        if self.depth == DEEPEST {
            self.gave_up = true;
            return Unknown;
        }
        self.depth += 1;
        let need = self.need_by_kind(node, out);
        self.depth -= 1;
        need
    }

    fn need_by_kind(&mut self, node: &'a Node, out: Need) -> Need {
        match &node.kind {
            NodeKind::Identity => out,
            NodeKind::Literal(_)
            | NodeKind::LocObject
            | NodeKind::Break(_)
            | NodeKind::Array(None) => Nothing,
            NodeKind::Recurse | NodeKind::Format(_) | NodeKind::Error => Whole,
            NodeKind::Var(name) | NodeKind::VarTake(name) => self.variable(name, out),
            NodeKind::Pipe(first, second) => {
                let between = self.need(second, out);
                match (&first.kind, self.leading_select(second)) {
                    (NodeKind::Each { target, .. }, select) => {
                        self.need(target, Need::each(between).sieved(select))
                    }
                    (NodeKind::Call { name, args, .. }, select @ Some(_))
                        if name == "inputs" && args.is_empty() =>
                    {
                        self.take_inputs(Need::array(between).sieved(select))
                    }
                    _ => self.need(first, between),
                }
            }
            NodeKind::Comma(..) => {
                // A long list leans left; a loop keeps it from counting as deep.
                let (mut need, mut rest) = (Nothing, node);
                while let NodeKind::Comma(left, right) = &rest.kind {
                    need = need.and(self.need(right, out.clone()));
                    rest = left;
                }
                need.and(self.need(rest, out))
            }
            NodeKind::Index { target, key, .. } => {
                let of_target = match (constant_key(key), &key.kind) {
                    (Some(key), _) => Need::key(&key, out),
                    (None, NodeKind::Literal(Literal::Number(_))) => Need::array(out),
                    (None, _) => Whole,
                };
                self.or_identity(target.as_deref(), of_target).and(self.need(key, Whole))
            }
            NodeKind::Each { target, .. } => self.need(target, Need::each(out)),
            NodeKind::Slice { target, from, to, .. } => {
                let bounds = self.wholly([from, to].into_iter().flatten().map(Box::as_ref));
                bounds.and(self.need(target, Need::array(out.of_element().clone())))
            }
            NodeKind::Optional(body) | NodeKind::Label { body, .. } => self.need(body, out),
            NodeKind::Try { body, handler } => {
                self.or_identity(handler.as_deref(), out.clone());
                self.need(body, out)
            }
            NodeKind::Neg(operand) => self.need(operand, Whole),
            NodeKind::Str(text) => self.string(text),
            NodeKind::Array(Some(items)) => self.need(items, out.of_element().clone().present()),
            NodeKind::Object(pairs) => {
                pairs.iter().fold(Nothing, |need, pair| need.and(self.pair(pair, &out)))
            }
            NodeKind::Binary { op, lhs, rhs } => self.binary(*op, lhs, rhs, out),
            NodeKind::If { cond, then_, else_ } => {
                let branches =
                    self.need(then_, out.clone()).and(self.or_identity(else_.as_deref(), out));
                branches.and(self.need(cond, Need::kind()))
            }
            NodeKind::As { source, patterns, body } => {
                let (of_source, need) = self.binding(patterns, |walk| walk.need(body, out));
                need.and(self.need(source, of_source))
            }
            NodeKind::Reduce { source, patterns, init, update } => {
                let (of_source, _) = self.binding(patterns, |walk| walk.need(update, Whole));
                self.need(init, Whole).and(self.need(source, of_source))
            }
            NodeKind::Foreach { source, patterns, init, update, extract } => {
                let (of_source, _) = self.binding(patterns, |walk| {
                    walk.or_identity(extract.as_deref(), out);
                    walk.need(update, Whole)
                });
                self.need(init, Whole).and(self.need(source, of_source))
            }
            NodeKind::FuncDef { def, rest } => {
                self.define(def);
                let need = self.need(rest, out);
                self.functions.pop();
                need
            }
            NodeKind::Call { name, args, .. } => match self.call_defined(name, args) {
                Some(need) => need,
                None => self.call_builtin(name, args, out),
            },
        }
    }

    /// The text of the `select(...)` that a pipeline starts with, where no name can be redefined.
    fn leading_select(&self, node: &Node) -> Option<&'a str> {
        let first = if let NodeKind::Pipe(first, _) = &node.kind { first } else { node };
        let is_select = matches!(&first.kind, NodeKind::Call { name, args, .. } if name == "select" && args.len() == 1);
        let text = self.filter.get(first.loc.start as usize..first.loc.end as usize);
        text.filter(|text| {
            is_select && self.functions.is_empty() && (self.bindings == 0 || !text.contains('$'))
        })
    }

    fn take_inputs(&mut self, need: Need) -> Need {
        self.inputs = std::mem::take(&mut self.inputs).and(need);
        Nothing
    }

    fn or_identity(&mut self, node: Option<&'a Node>, out: Need) -> Need {
        match node {
            Some(node) => self.need(node, out),
            None => out,
        }
    }

    fn wholly(&mut self, nodes: impl IntoIterator<Item = &'a Node>) -> Need {
        nodes.into_iter().fold(Nothing, |need, node| need.and(self.need(node, Whole)))
    }

    fn variable(&mut self, name: &str, out: Need) -> Need {
        if let Some((_, need)) = self.variables.iter_mut().rfind(|(known, _)| *known == name) {
            *need = std::mem::take(need).and(out);
        }
        Nothing
    }

    fn string(&mut self, text: &'a StringLit) -> Need {
        self.wholly(text.parts.iter().filter_map(|part| match part {
            StrPart::Interp(node) => Some(node),
            StrPart::Text(_) => None,
        }))
    }

    fn pair(&mut self, pair: &'a DictPair, out: &Need) -> Need {
        let member = |key: &str| out.of_member(key).clone().present();
        match &pair.kind {
            DictPairKind::Named { key, value } => self.need(value, member(key)),
            DictPairKind::NameShorthand(key) => Need::key(key, member(key)),
            DictPairKind::Var(name) => self.variable(name, member(name)),
            DictPairKind::Str { key, value } => self.string(key).and(self.need(value, Whole)),
            DictPairKind::StrShorthand(key) => match key.constant_value() {
                Some(key) => Need::key(&key, member(&key)),
                None => self.string(key).and(Whole),
            },
            DictPairKind::VarKey { name, value } => {
                self.variable(name, Whole).and(self.need(value, Whole))
            }
            DictPairKind::Computed { key, value, .. } => self.wholly([key, value]),
            DictPairKind::LocObject | DictPairKind::Error(_) => Nothing,
        }
    }

    fn binary(&mut self, op: BinOp, lhs: &'a Node, rhs: &'a Node, out: Need) -> Need {
        use BinOp::*;
        match op {
            And | Or => self.need(lhs, Need::kind()).and(self.need(rhs, Need::kind())),
            Alt => self.need(lhs, out.clone().and(Need::kind())).and(self.need(rhs, out)),
            Add | Sub | Mul | Div | Mod | Eq | Ne | Lt | Gt | Le | Ge => self.wholly([lhs, rhs]),
            Assign | Update | AltAssign | AddAssign | SubAssign | MulAssign | DivAssign
            | ModAssign => self.wholly([lhs, rhs]).and(Whole),
        }
    }

    /// Returns what is needed of the value that is bound, and what `body` returned.
    fn binding(
        &mut self,
        patterns: &'a [Pattern],
        body: impl FnOnce(&mut Self) -> Need,
    ) -> (Need, Need) {
        let body = |walk: &mut Self| {
            walk.bindings += 1;
            let need = body(walk);
            walk.bindings -= 1;
            need
        };
        if let [Pattern { kind: PatternKind::Var(name), .. }] = patterns {
            self.variables.push((name, Presence));
            let need = body(self);
            return (self.variables.pop().map_or(Whole, |(_, need)| need), need);
        }
        // These variables stay unknown. A use of one adds to an outer one of its name: harmless.
        let mut waiting: Vec<&Pattern> = patterns.iter().collect();
        while let Some(pattern) = waiting.pop() {
            match &pattern.kind {
                PatternKind::Var(_) => {}
                PatternKind::Array(items) => waiting.extend(items),
                PatternKind::Object(entries) => {
                    waiting.extend(entries.iter().filter_map(|entry| match &entry.kind {
                        ObjPatKind::Var(_) => None,
                        ObjPatKind::VarPattern(_, inner)
                        | ObjPatKind::Named(_, inner)
                        | ObjPatKind::Error(inner) => Some(inner),
                        ObjPatKind::Str(key, inner) => {
                            self.string(key);
                            Some(inner)
                        }
                        ObjPatKind::Computed { key, pattern, .. } => {
                            self.need(key, Whole);
                            Some(pattern)
                        }
                    }))
                }
            }
        }
        (Whole, body(self))
    }

    /// A body is walked once for all its calls. A parameter or a recursive call may need anything,
    /// and so may the caller, of an input that the body only passes on.
    fn define(&mut self, definition: &'a FuncDef) {
        let index = self.functions.len();
        self.functions.push(Function {
            name: &definition.name,
            definition: Some(definition),
            need: Unknown,
        });
        let parameters = definition.params.iter();
        self.functions.extend(parameters.map(|param| Function {
            name: &param.name,
            definition: None,
            need: Unknown,
        }));
        self.functions[index].need = self.need(&definition.body, Unknown);
        self.functions.truncate(index + 1);
    }

    fn call_defined(&mut self, name: &str, arguments: &'a [Node]) -> Option<Need> {
        let parameters =
            |function: &Function<'a>| function.definition.map_or(&[][..], |def| &def.params);
        let matches = |function: &&Function<'a>| {
            function.name == name && parameters(function).len() == arguments.len()
        };
        let function = self.functions.iter().rfind(matches)?;
        let mut need = function.need.clone();
        for (parameter, argument) in parameters(function).iter().zip(arguments) {
            let of_argument = self.need(argument, Whole);
            if parameter.kind == ParamKind::Value {
                need = need.and(of_argument);
            }
        }
        Some(need)
    }

    fn call_builtin(&mut self, name: &str, arguments: &'a [Node], out: Need) -> Need {
        let element = out.of_element().clone();
        match (name, arguments) {
            ("input" | "inputs", []) => self.take_inputs(Need::array(out)),
            (
                "empty"
                | "now"
                | "env"
                | "infinite"
                | "nan"
                | "halt"
                | "builtins"
                | "input_filename"
                | "input_line_number"
                | "have_literal_numbers"
                | "have_decnum"
                | "get_search_list"
                | "get_prog_origin"
                | "get_jq_origin",
                [],
            ) => Nothing,
            ("type" | "not", []) => Need::kind(),
            (
                "values" | "nulls" | "booleans" | "numbers" | "strings" | "arrays" | "objects"
                | "iterables" | "scalars",
                [],
            ) => out.and(Need::kind()),
            ("length" | "keys" | "keys_unsorted", []) => Need::each(Presence),
            ("has", [key]) => Need::each(Presence).and(self.need(key, Whole)),
            ("first" | "last", []) => Need::array(out),
            ("reverse", []) => Need::array(element),
            ("select", [test]) => out.and(self.need(test, Need::kind())),
            ("map", [each]) => {
                Need::each(self.need(each, element.present())).sieved(self.leading_select(each))
            }
            ("any" | "all", [test]) => Need::each(self.need(test, Need::kind())),
            ("sort_by" | "unique_by", [key]) => Need::array(element.and(self.need(key, Whole))),
            ("group_by", [key]) => {
                Need::array(element.of_element().clone().and(self.need(key, Whole)))
            }
            ("min_by" | "max_by", [key]) => Need::array(out.and(self.need(key, Whole))),
            // The rest hand their input to their arguments and do not look at it themselves.
            ("debug", [message]) => out.and(self.need(message, Whole)),
            ("first" | "last" | "isempty" | "repeat", [items]) => self.need(items, out.present()),
            ("limit" | "skip" | "nth", [count, items]) => {
                self.need(count, Whole).and(self.need(items, out.present()))
            }
            ("any" | "all", [items, test]) => {
                let of_item = self.need(test, Need::kind());
                self.need(items, of_item.present())
            }
            ("INDEX", [items, key]) => {
                self.need(key, Whole);
                self.need(items, Whole)
            }
            ("add" | "fromstream" | "error", [_]) | ("range" | "pow", _) | ("IN", [_, _]) => {
                self.wholly(arguments)
            }
            // `error`, `debug` and the like only show their input, which says nothing of intent.
            _ => {
                self.wholly(arguments);
                let reads = arguments.len() <= 1 && READERS.split(' ').any(|known| known == name);
                if reads { Whole } else { Unknown }
            }
        }
    }
}
