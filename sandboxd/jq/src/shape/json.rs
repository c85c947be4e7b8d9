//! One view of a JSON value, whichever parser read it.

use std::cell::RefCell;
use std::convert::Infallible;

use qj::io::tape::{Doc, Node, NodeKind, Scratch};
use qj::jq::value::Value;

pub enum Kind<'a> {
    Null,
    Bool(bool),
    Number(f64),
    String(&'a str),
    Array,
    Object,
}

pub trait Json<'a>: Copy {
    fn kind(self) -> Kind<'a>;
    /// Only for an array.
    fn elements(self, visit: impl FnMut(Self));
    /// Only for an object. A repeated key comes once, with its last value, as in jq.
    fn members(self, visit: impl FnMut(&'a str, Self));
}

impl<'a> Json<'a> for &'a Value {
    fn kind(self) -> Kind<'a> {
        match self {
            Value::Null => Kind::Null,
            Value::Bool(truth) => Kind::Bool(*truth),
            Value::Number(number) => Kind::Number(number.value()),
            Value::String(text) => Kind::String(text.as_str()),
            Value::Array(_) => Kind::Array,
            Value::Object(_) => Kind::Object,
        }
    }

    fn elements(self, visit: impl FnMut(Self)) {
        self.as_array().into_iter().flat_map(|array| array.iter()).for_each(visit);
    }

    fn members(self, mut visit: impl FnMut(&'a str, Self)) {
        for (key, value) in self.as_object().into_iter().flat_map(|object| object.iter()) {
            visit(key.as_str(), value);
        }
    }
}

impl<'a> Json<'a> for (&'a Doc<'a>, Node) {
    fn kind(self) -> Kind<'a> {
        let (doc, node) = self;
        match doc.kind(node) {
            NodeKind::Null => Kind::Null,
            NodeKind::False => Kind::Bool(false),
            NodeKind::True => Kind::Bool(true),
            NodeKind::Number => Kind::Number(doc.number(node).value()),
            NodeKind::String => Kind::String(doc.str(node)),
            NodeKind::Array => Kind::Array,
            NodeKind::Object => Kind::Object,
        }
    }

    fn elements(self, mut visit: impl FnMut(Self)) {
        let (doc, node) = self;
        let Ok(()) = doc.for_each_element::<Infallible>(node, |element| {
            visit((doc, element));
            Ok(())
        });
    }

    fn members(self, mut visit: impl FnMut(&'a str, Self)) {
        let (doc, node) = self;
        thread_local!(static SCRATCH: RefCell<Scratch> = RefCell::default());
        if let Some(entries) = SCRATCH.with_borrow_mut(|scratch| doc.dedup_entries(node, scratch)) {
            return entries.into_iter().for_each(|(key, value)| visit(doc.str(key), (doc, value)));
        }
        let Ok(()) = doc.for_each_entry::<Infallible>(node, |key, value| {
            visit(doc.str(key), (doc, value));
            Ok(())
        });
    }
}
