//! Builds jq values from the reader's pieces, leaving out what the filter cannot observe.

use std::convert::Infallible;

use qj::io::tape::{Doc, Node, NodeKind};
use qj::jq::value::{Array, Object, Str, Value};

use super::sieve::{Over, Sieves};
use crate::filter::Need;
use crate::input::{Container, Piece, Visitor};

/// What is kept from one document to the next.
#[derive(Default)]
pub struct Memo {
    keys: Keys,
    sieves: Sieves,
}

impl Memo {
    pub fn new(variables: Object) -> Self {
        Self { keys: Keys::default(), sieves: Sieves::new(variables) }
    }

    fn kept(&mut self, need: &Need, over: Over, piece: &Piece) -> Option<Vec<Node>> {
        let Piece::Tape(parsed) = piece else { return None };
        self.sieves.kept(need, over, &parsed.doc(), &mut self.keys)
    }
}

/// Recent keys, so that a million records share one copy of each.
#[derive(Default)]
pub struct Keys(Vec<Option<Str>>);

impl Keys {
    const SLOTS: usize = 251;

    fn get(&mut self, key: &str) -> Str {
        if self.0.is_empty() {
            self.0.resize(Self::SLOTS, None);
        }
        let hash = key
            .bytes()
            .take(32)
            .fold(0_u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
        match &mut self.0[hash as usize % Self::SLOTS] {
            Some(known) if known.as_str() == key => known.clone(),
            slot => slot.insert(key.into()).clone(),
        }
    }
}

/// Builds one document, unless the filter would reject it at once.
pub struct Builder<'a> {
    /// Of all the documents, as if they were an array.
    need: &'a Need,
    memo: &'a mut Memo,
    open: Vec<Open<'a>>,
    pub built: Option<Value>,
}

struct Open<'a> {
    key: Option<Str>,
    need: &'a Need,
    value: Value,
}

impl<'a> Builder<'a> {
    pub fn new(need: &'a Need, memo: &'a mut Memo) -> Self {
        Self { need, memo, open: Vec::new(), built: None }
    }
}

impl Visitor for Builder<'_> {
    fn document(&mut self, piece: Piece<'_>) {
        if self.memo.kept(self.need, Over::Root, &piece).is_some_and(|kept| kept.is_empty()) {
            return;
        }
        self.built = Some(build(piece, self.need.of_element(), &mut self.memo.keys));
    }

    fn open(&mut self, key: Option<&str>, container: Container) {
        let need = match (self.open.last(), key) {
            (None, _) => self.need.of_element(),
            (Some(outer), Some(key)) => outer.need.of_member(key),
            (Some(outer), None) => outer.need.of_element(),
        };
        let value = match container {
            Container::Array => Value::empty_array(),
            Container::Object => Value::empty_object(),
            Container::String => Value::String(Str::new()),
        };
        self.open.push(Open { key: key.map(Str::from), need, value });
    }

    fn members(&mut self, piece: Piece<'_>) {
        let Some(open) = self.open.last_mut() else { return };
        if let (Value::Array(all), Piece::Tape(parsed)) = (&mut open.value, &piece)
            && let Some(kept) = self.memo.kept(open.need, Over::Elements, &piece)
        {
            for node in kept {
                all.push(needed(&parsed.doc(), node, open.need.of_element(), &mut self.memo.keys));
            }
            return;
        }
        match (&mut open.value, build(piece, open.need, &mut self.memo.keys)) {
            (Value::Array(all), Value::Array(more)) => {
                more.into_vec().into_iter().for_each(|item| all.push(item))
            }
            (Value::Object(all), Value::Object(more)) => all.merge(&more),
            (Value::String(all), Value::String(more)) => all.push_str(more.as_str()),
            _ => {}
        }
    }

    fn close(&mut self) {
        let Some(Open { key, value, .. }) = self.open.pop() else { return };
        match (self.open.last_mut().map(|outer| &mut outer.value), key) {
            (Some(Value::Object(outer)), Some(key)) => outer.insert(key, value),
            (Some(Value::Array(outer)), _) => outer.push(value),
            _ => self.built = Some(value),
        }
    }
}

fn build(piece: Piece<'_>, need: &Need, keys: &mut Keys) -> Value {
    match piece {
        Piece::Tape(parsed) if !is_whole(&parsed.doc(), need) => {
            let doc = parsed.doc();
            needed(&doc, doc.root(), need, keys)
        }
        whole => whole.into_value(),
    }
}

/// The engine's own builder is the faster one, but it takes only a whole piece.
fn is_whole(doc: &Doc, need: &Need) -> bool {
    let is_array = doc.kind(doc.root()) == NodeKind::Array;
    matches!(if is_array { need.of_element() } else { need }, Need::Whole | Need::Unknown)
}

pub fn needed(doc: &Doc, node: Node, need: &Need, keys: &mut Keys) -> Value {
    if matches!(need, Need::Nothing | Need::Presence) {
        return Value::Null;
    }
    match doc.kind(node) {
        NodeKind::Null => Value::Null,
        NodeKind::False => Value::Bool(false),
        NodeKind::True => Value::Bool(true),
        NodeKind::Number => Value::Number(doc.number(node)),
        NodeKind::String => Value::from(doc.str(node)),
        NodeKind::Array => {
            let need = need.of_element();
            let mut items = Vec::new();
            if !matches!(need, Need::Nothing) {
                items.reserve_exact(doc.count(node));
                let Ok(()) = doc.for_each_element::<Infallible>(node, |item| {
                    items.push(needed(doc, item, need, keys));
                    Ok(())
                });
            }
            Value::Array(Array::from_exact(items.into_iter()))
        }
        NodeKind::Object => {
            let mut object = Object::with_capacity(match need {
                Need::Parts(parts) if matches!(parts.members, Need::Nothing) => parts.keys.len(),
                _ => doc.count(node),
            });
            let Ok(()) = doc.for_each_entry::<Infallible>(node, |key, member| {
                let key = doc.str(key);
                let need = need.of_member(key);
                if !matches!(need, Need::Nothing) {
                    object.insert(keys.get(key), needed(doc, member, need, keys));
                }
                Ok(())
            });
            Value::Object(object)
        }
    }
}
