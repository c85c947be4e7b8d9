//! The arguments of one call, checked against its tool's parameters.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::Refusal;
use crate::param::{Param, Type};
use crate::refusal::{excerpt, listed, suggestion};

pub(crate) const REDACTED: &str = "<secret>";

pub struct Arguments {
    pub(crate) params: Arc<[Param]>,
    /// The values of each parameter: none if it is absent, and several only for a list.
    pub(crate) values: Vec<Vec<String>>,
    /// For each parameter, whether the call gave anything but null, be it only `[]`.
    pub(crate) mentioned: Vec<bool>,
}

impl Arguments {
    pub(crate) fn read(params: &Arc<[Param]>, json: &[u8]) -> Result<Self, Refusal> {
        let mut given = vec![None; params.len()];
        for (name, json) in members(json, params.len() + 1)? {
            let Some(index) = params.iter().position(|param| param.name == name) else {
                let names: Vec<_> = params.iter().map(|param| param.name.as_str()).collect();
                let (shown, fix) = (excerpt(&name), suggestion(&name, &names));
                return Err(Refusal::new(format!("unknown parameter {shown}: {fix}")));
            };
            if given[index].replace(json).is_some() {
                return Err(Refusal::of_parameter(&name, "is given twice"));
            }
        }
        let mentioned = given.iter().map(|json| json.is_some_and(|json| json != "null")).collect();
        let values = params.iter().zip(given).map(|(param, json)| {
            let values = match param.accept(json.unwrap_or("null")) {
                Ok(values) if !values.is_empty() => Ok(values),
                Ok(_) if param.required => Err("is required".into()),
                // The caller may mean "none", which the default is not.
                Ok(_) if !param.default.is_empty() && json.is_some_and(is_empty_list) => {
                    Err("is an empty list; give an element, or leave it out for the default".into())
                }
                Ok(_) => Ok(param.default.clone()),
                Err(problem) => Err(problem),
            };
            values.map_err(|problem| Refusal::of_parameter(&param.name, problem))
        });
        Ok(Self { params: params.clone(), values: values.collect::<Result<_, _>>()?, mentioned })
    }

    pub(crate) fn require_one_of(&self, one_of: &[usize]) -> Result<(), Refusal> {
        let given = one_of.iter().filter(|index| !self.values[**index].is_empty()).count();
        if one_of.is_empty() || given == 1 {
            return Ok(());
        }
        let names = listed(one_of.iter().map(|index| &self.params[*index].name));
        let given = if given == 0 { "none".into() } else { given.to_string() };
        Err(Refusal::new(format!("give exactly one of {names}; this call gives {given}")))
    }

    /// What stands in for a placeholder: `None` for an absent parameter or a flag that is off.
    pub(crate) fn text(&self, index: usize) -> Option<Cow<'_, str>> {
        let param = &self.params[index];
        match (&self.values[index][..], &param.flag) {
            ([], _) => None,
            ([value], Some(flag)) => (value == "true").then(|| flag.into()),
            ([value], None) => Some(value.into()),
            (values, _) => Some(values.join(param.join.as_deref().unwrap_or(", ")).into()),
        }
    }

    /// The value as JSON text of its declared type; `null` if it is absent.
    pub(crate) fn json(&self, index: usize) -> String {
        let param = &self.params[index];
        let values: Vec<_> =
            self.values[index].iter().map(|it| param.element.to_json(it)).collect();
        match values.join(",") {
            values if param.is_list() && (self.mentioned[index] || !values.is_empty()) => {
                format!("[{values}]")
            }
            values if values.is_empty() => "null".into(),
            value => value,
        }
    }

    /// Whether planning this call will ask [`Paths`](crate::Paths) anything.
    pub fn names_paths(&self) -> bool {
        self.present().any(|(param, _)| param.path_kind().is_some())
    }

    /// An object of the values in force, defaults included. A secret is `"<secret>"`, and what goes
    /// to a step's input is `{"bytes": SIZE}`.
    pub fn for_audit(&self) -> Value {
        let recorded = |param: &Param, values: &[String]| {
            if param.secret {
                REDACTED.into()
            } else if param.is_bulk() {
                json!({"bytes": values.iter().map(String::len).sum::<usize>()})
            } else {
                exact_json(param, values)
            }
        };
        self.present().map(|(param, values)| (&param.name, recorded(param, values))).collect()
    }

    fn present(&self) -> impl Iterator<Item = (&Param, &Vec<String>)> {
        self.params.iter().zip(&self.values).filter(|(_, values)| !values.is_empty())
    }
}

impl fmt::Debug for Arguments {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.for_audit())
    }
}

/// Of the JSON that gives no values.
fn is_empty_list(json: &str) -> bool {
    json.contains('[')
}

/// Objects, and numbers that would lose a digit, stay text.
fn exact_json(param: &Param, values: &[String]) -> Value {
    let one = |text: &String| match param.element {
        Type::Integer | Type::Number | Type::Boolean => {
            let value = serde_json::from_str::<Value>(text).unwrap_or_default();
            if serde_json::to_string(&value).is_ok_and(|printed| printed == *text) {
                value
            } else {
                text.as_str().into()
            }
        }
        _ => text.as_str().into(),
    };
    match values {
        [value] if !param.is_list() => one(value),
        _ => values.iter().map(one).collect(),
    }
}

/// The first `limit` members of a JSON object, duplicates included, with their values unparsed.
fn members(json: &[u8], limit: usize) -> Result<Vec<(String, &str)>, Refusal> {
    match json.trim_ascii() {
        b"" | b"null" => return Ok(Vec::new()),
        [b'{', ..] => {}
        _ => return Err(Refusal::new("the arguments must be a JSON object")),
    }
    let mut reader = serde_json::Deserializer::from_slice(json);
    let members =
        reader.deserialize_map(Members { limit }).and_then(|it| reader.end().map(|()| it));
    members.map_err(|error| Refusal::new(format!("the arguments are not valid JSON: {error}")))
}

struct Members {
    limit: usize,
}

impl<'a> Visitor<'a> for Members {
    type Value = Vec<(String, &'a str)>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(self, mut object: A) -> Result<Self::Value, A::Error> {
        let mut members = Vec::new();
        while let Some((name, value)) = object.next_entry::<String, &RawValue>()? {
            if members.len() < self.limit {
                members.push((name, value.get()));
            }
        }
        Ok(members)
    }
}
