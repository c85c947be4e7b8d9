//! A compiled filter, and the two ways to run it on a document: on the parser's tape, or as bytecode.

use std::cell::RefCell;
use std::io::Write;
use std::rc::Rc;

use qj::io::tape::Scratch;
use qj::io::tape_eval::{Output, TapeProgram};
use qj::jq::builtins::bind::builtins_bind;
use qj::jq::lang::compile::Compiler;
use qj::jq::lang::execute::Jq;
use qj::jq::lang::linker::{JqAttrs, default_lib_dirs, jq_parse};
use qj::jq::lang::locfile::LocFile;
use qj::jq::lang::{CompileOptions, jq_compile_args};
use qj::jq::value::{Object, Value};

use super::build::Builder;
use crate::failure::{BAD_FILTER, Failure};
use crate::filter::Query;
use crate::input::{Container, Piece, Visitor};
use crate::printer::Printer;

/// qj parses a builtin's definition on first use and keeps it, so cells inherit these. None of them
/// may hash a key: that would fix one seed for the objects of every cell.
pub fn parse_common_builtins() {
    const COMMON: &[u8] = b"map(.), select(.), add, sort_by(.), group_by(.), unique_by(.), \
        min_by(.), max_by(.), to_entries, with_entries(.), map_values(.), del(.), join(.), \
        first, last, first(.), limit(.; .), any(.), all(.), range(.), test(.), inputs, values, \
        recurse, reverse, flatten, ascii_downcase";
    let mut compiler = Compiler::new();
    let file = compiler.add_locfile(Rc::new(LocFile::new("<top-level>", COMMON)));
    if let Ok(calls) = jq_parse(&mut compiler, file) {
        builtins_bind(&mut compiler, calls);
    }
}

pub fn compile(query: &Query) -> Result<Jq, Failure> {
    compile_with(&query.filter, query.variables()?)
}

pub fn compile_with(filter: &str, mut args: Object) -> Result<Jq, Failure> {
    if filter.contains("$ARGS") {
        let mut all = Object::new();
        all.insert("positional".into(), Value::empty_array());
        all.insert("named".into(), Value::Object(args.clone()));
        args.insert("ARGS".into(), Value::Object(all));
    }
    // With no home there is no `~/.jq`, so a builtin's name always means the builtin.
    let attrs = JqAttrs {
        lib_dirs: default_lib_dirs(),
        jq_origin: ".".into(),
        prog_origin: ".".into(),
        home: None,
    };
    let options = CompileOptions { args, env: None, attrs };
    let bytecode = jq_compile_args(filter.as_bytes(), &options)
        .map_err(|error| Failure { code: BAD_FILTER, text: error.render() })?;
    let mut jq = Jq::new(bytecode);
    jq.set_jq_attrs(&options.attrs);
    Ok(jq)
}

/// Prints the filter's results for one input, and returns the error that it did not catch.
pub fn evaluate<W: Write>(
    jq: &mut Jq,
    input: Value,
    printer: &RefCell<Printer<W>>,
) -> Result<(), Value> {
    jq.start(input, 0);
    for result in jq {
        let mut printer = printer.borrow_mut();
        printer.value(result.map_err(|error| error.into_value())?);
        if printer.buffer.has_failed() {
            break;
        }
    }
    Ok(())
}

/// A filter so simple that it runs on the tape, with no values built.
pub struct Shortcut {
    program: TapeProgram,
    scratch: Scratch,
}

impl Shortcut {
    pub fn of(query: &Query) -> Option<Self> {
        if query.null_input || query.slurp || query.raw_input || query.style.collect {
            return None;
        }
        Some(Self {
            program: TapeProgram::new(query.filter.as_bytes())?,
            scratch: Scratch::default(),
        })
    }

    /// False, with nothing printed, where the bytecode must decide: on any error, for one.
    fn print<W: Write>(&mut self, piece: &Piece, printer: &mut Printer<W>) -> bool {
        let Piece::Tape(parsed) = piece else { return false };
        let doc = parsed.doc();
        let mut results = Vec::new();
        if self.program.eval(&doc, &mut self.scratch, &mut results).is_err() {
            return false;
        }
        for val in &results {
            printer.on_tape(&Output { doc: &doc, val }, &mut self.scratch);
        }
        true
    }
}

/// Answers a document by the shortcut if it can, and builds it otherwise.
pub struct AnswerOrBuild<'a, W> {
    pub shortcut: Option<&'a mut Shortcut>,
    pub printer: &'a RefCell<Printer<W>>,
    pub builder: Builder<'a>,
}

impl<W: Write> Visitor for AnswerOrBuild<'_, W> {
    fn document(&mut self, piece: Piece<'_>) {
        let shortcut = self.shortcut.as_mut();
        if !shortcut.is_some_and(|shortcut| shortcut.print(&piece, &mut self.printer.borrow_mut()))
        {
            self.builder.document(piece);
        }
    }

    fn open(&mut self, key: Option<&str>, container: Container) {
        self.builder.open(key, container);
    }

    fn members(&mut self, piece: Piece<'_>) {
        self.builder.members(piece);
    }

    fn close(&mut self) {
        self.builder.close();
    }
}
