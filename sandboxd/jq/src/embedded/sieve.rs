//! Tries a filter's first `select(...)` on a value that is still on the parser's tape, so that a
//! value which it rejects is never built. The filter itself still judges all that is kept.

use std::convert::Infallible;

use qj::io::tape::{Doc, Node, Scratch};
use qj::io::tape_eval::{TVal, TapeProgram};
use qj::jq::lang::execute::Jq;
use qj::jq::value::Object;

use super::build::{Keys, needed};
use super::machine::compile_with;
use crate::filter::{self, Need};

#[derive(Clone, Copy, PartialEq)]
pub enum Over {
    Root,
    Elements,
}

enum Sieve {
    Tape(TapeProgram),
    /// Runs on as much of each value as the `select` needs.
    Bytecode(Box<Jq>, Need),
    Unusable,
}

#[derive(Default)]
pub struct Sieves {
    variables: Object,
    known: Vec<(String, Over, Sieve)>,
    scratch: Scratch,
}

impl Sieves {
    pub fn new(variables: Object) -> Self {
        Self { variables, ..Self::default() }
    }

    /// The values that the sieve of `need` does not reject. `None` if all must be built.
    pub fn kept(
        &mut self,
        need: &Need,
        over: Over,
        doc: &Doc,
        keys: &mut Keys,
    ) -> Option<Vec<Node>> {
        let select = need.sieve()?;
        let index = self.known.iter().position(|(text, known, _)| text == select && *known == over);
        let index = index.unwrap_or_else(|| {
            self.known.push((select.into(), over, self.make(select, over)));
            self.known.len() - 1
        });
        match &mut self.known[index].2 {
            Sieve::Tape(program) => {
                let mut kept = Vec::new();
                program.eval(doc, &mut self.scratch, &mut kept).ok()?;
                kept.into_iter()
                    .map(|value| if let TVal::Node(node) = value { Some(node) } else { None })
                    .collect()
            }
            // Running the test twice pays only where it saves building whole values.
            Sieve::Bytecode(jq, of_test) if *need.of_element() == Need::Whole => {
                let mut kept = Vec::new();
                let mut test = |node| {
                    jq.start(needed(doc, node, of_test, keys), 0);
                    kept.extend(jq.next().map(|_result_or_error| node));
                    Ok::<_, Infallible>(())
                };
                let Ok(()) = match over {
                    Over::Root => test(doc.root()),
                    Over::Elements => doc.for_each_element(doc.root(), test),
                };
                Some(kept)
            }
            _ => None,
        }
    }

    fn make(&self, select: &str, over: Over) -> Sieve {
        let each = if over == Over::Elements { ".[] | " } else { "" };
        if let Some(program) = TapeProgram::new(format!("{each}{select}").as_bytes()) {
            return Sieve::Tape(program);
        }
        let need = filter::needs_of(&format!("{select} | empty")).dot;
        match compile_with(select, self.variables.clone()) {
            Ok(jq) if matches!(need, Need::Parts(_)) && filter::is_pure(select) => {
                Sieve::Bytecode(Box::new(jq), need)
            }
            _ => Sieve::Unusable,
        }
    }
}
