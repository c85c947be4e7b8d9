//! The `grep` step.

use std::cell::OnceCell;
use std::io::{self, Read, Write};

use grep_searcher::{
    BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch, sinks,
};
use sandboxd_launcher::builtin::{Grep, InputFile};

use super::file::{Form, TextFile};
use super::lines::Lines;
use super::pattern::{Doubtful, Engine, Pattern};
use super::{Remarks, Task};
use crate::failure::{BAD_INPUT, Failure, say};

pub struct Search {
    call: Grep,
    pattern: Pattern,
    doubtful: OnceCell<Doubtful>,
    searcher: Searcher,
    has_printed: bool,
    has_answer: bool,
    binary_matches: Remarks,
    notes: Remarks,
}

impl Search {
    pub fn new(call: Grep) -> Result<Self, Failure> {
        let context = call.context.unwrap_or(0) as usize;
        let searcher = SearcherBuilder::new()
            .bom_sniffing(false)
            .invert_match(call.invert)
            .before_context(context)
            .after_context(context)
            .build();
        let pattern = Pattern::new(&call).map_err(|cause| Failure {
            code: BAD_INPUT,
            text: format!("error: the pattern is not valid: {cause}\n"),
        })?;
        Ok(Self {
            pattern,
            call,
            doubtful: OnceCell::new(),
            searcher,
            has_printed: false,
            has_answer: false,
            binary_matches: Remarks::new("note"),
            notes: Remarks::new("note"),
        })
    }

    /// Returns how many lines were selected, and the line at which that was enough.
    fn search(
        &mut self,
        text: impl Read,
        label: &str,
        is_binary: bool,
        out: &mut impl Write,
    ) -> io::Result<(u64, Option<u64>)> {
        // Breaking lines at NULs keeps those of a binary file short.
        let detection =
            if is_binary { BinaryDetection::convert(0) } else { BinaryDetection::none() };
        self.searcher.set_binary_detection(detection);
        let mut printer = Printer {
            call: &self.call,
            out: (!is_binary && self.prints_lines()).then_some(out),
            label,
            selected: 0,
            next_line: None,
            last_line: None,
            stopped_at: None,
            has_printed: &mut self.has_printed,
        };
        let outcome = match &self.pattern.engine {
            Engine::Linear(regex) => self.searcher.search_reader(regex, text, &mut printer),
            Engine::Perl(regex) => self.searcher.search_reader(regex, text, &mut printer),
        };
        let Printer { selected, stopped_at, .. } = printer;
        if stopped_at.is_some() { Ok(()) } else { outcome }.map(|()| (selected, stopped_at))
    }

    /// Whether the pattern could judge a line otherwise, if its bytes that are not UTF-8 were known.
    fn is_in_doubt(&self, source: &InputFile, last_line: Option<u64>) -> io::Result<bool> {
        let loose = match self.doubtful.get_or_init(|| Doubtful::of(&self.call)) {
            Doubtful::None => return Ok(false),
            Doubtful::All => return Ok(true),
            Doubtful::Matching(loose) => &**loose,
        };
        let file = TextFile::open(source)?;
        let text = Lines::new(file.bytes, file.form, self.pattern.names_controls);
        let mut is_in_doubt = false;
        let sink = sinks::UTF8(|number, line| {
            let was_searched = last_line.is_none_or(|last| number <= last);
            is_in_doubt |= was_searched && line.contains(char::REPLACEMENT_CHARACTER);
            Ok(was_searched && !is_in_doubt)
        });
        SearcherBuilder::new().bom_sniffing(false).build().search_reader(loose, text, sink)?;
        Ok(is_in_doubt)
    }

    fn prints_lines(&self) -> bool {
        !self.call.count && !self.call.names_only
    }
}

impl Task for Search {
    fn read(&mut self, file: TextFile, out: &mut impl Write) -> io::Result<()> {
        let TextFile { source, label, form, bytes, .. } = file;
        let selected = if form == Form::Binary {
            let (selected, _) = self.search(bytes, &label, true, out)?;
            match selected {
                0 => self.notes.say(source, "it is binary, so only its raw bytes were searched"),
                _ => self.binary_matches.say(source, "binary file matches"),
            }
            selected
        } else {
            let mut text = Lines::new(bytes, form, self.pattern.names_controls);
            let (selected, stopped_at) = self.search(&mut text, &label, false, out)?;
            if text.has_replaced && self.is_in_doubt(source, stopped_at)? {
                return Err(io::Error::other(
                    "it is not UTF-8 in a line that may match. Save it as UTF-8, leave it out, or \
                     search for plain ASCII text",
                ));
            }
            if text.has_replaced && selected > 0 && self.prints_lines() {
                self.notes.say(source, "U+FFFD stands for the bytes that are not UTF-8");
            }
            if text.has_nul && !self.pattern.names_controls {
                self.notes
                    .say(source, "its NULs were left out; a part may be lost, binary or UTF-16");
            }
            selected
        };
        self.has_answer |= form != Form::Binary || selected > 0;
        match self.call {
            Grep { names_only: true, .. } if selected > 0 => writeln!(out, "{label}"),
            Grep { names_only: false, count: true, .. } => writeln!(out, "{label}:{selected}"),
            _ => Ok(()),
        }
    }

    /// To find nothing where no file was text, as in a lone `.docx`, says nothing about its words.
    fn finish(&mut self, _: &mut impl Write) -> io::Result<bool> {
        if !self.has_answer && self.notes.count > 0 {
            say("error: no file is text; convert them to text first\n");
        }
        Ok(self.has_answer)
    }
}

struct Printer<'a, W> {
    call: &'a Grep,
    /// `None` where lines are only counted.
    out: Option<&'a mut W>,
    label: &'a str,
    selected: u64,
    /// The line that would join the last one printed.
    next_line: Option<u64>,
    /// Once `max_matches` is reached: where its context ends.
    last_line: Option<u64>,
    stopped_at: Option<u64>,
    has_printed: &'a mut bool,
}

impl<W: Write> Printer<'_, W> {
    /// Stops the search with an error, since an inverted one heeds neither `Ok(false)` nor its own limit.
    fn take(&mut self, is_selected: bool, number: Option<u64>, line: &[u8]) -> io::Result<bool> {
        let number = number.unwrap_or(0);
        let is_selected = is_selected && self.last_line.is_none();
        self.selected += u64::from(is_selected);
        if is_selected && Some(self.selected) == self.call.max_matches {
            self.last_line = Some(number.saturating_add(self.call.context.unwrap_or(0)));
        }
        if let Some(out) = &mut self.out {
            if self.call.context.is_some() && *self.has_printed && self.next_line != Some(number) {
                out.write_all(b"--\n")?;
            }
            (*self.has_printed, self.next_line) = (true, Some(number + 1));
            let mark = if is_selected { ':' } else { '-' };
            write!(out, "{}{mark}{number}{mark}", self.label)?;
            out.write_all(line.strip_suffix(b"\n").unwrap_or(line))?;
            out.write_all(b"\n")?;
        }
        let one_is_enough = self.call.names_only || self.out.is_none() && !self.call.count;
        let has_enough =
            one_is_enough && is_selected || self.last_line.is_some_and(|last| number >= last);
        self.stopped_at = has_enough.then_some(number);
        if has_enough { Err(io::ErrorKind::Other.into()) } else { Ok(true) }
    }
}

impl<W: Write> Sink for Printer<'_, W> {
    type Error = io::Error;

    fn begin(&mut self, _: &Searcher) -> io::Result<bool> {
        Ok(self.call.max_matches != Some(0))
    }

    fn matched(&mut self, _: &Searcher, line: &SinkMatch) -> io::Result<bool> {
        self.take(true, line.line_number(), line.bytes())
    }

    fn context(&mut self, _: &Searcher, line: &SinkContext) -> io::Result<bool> {
        self.take(false, line.line_number(), line.bytes())
    }
}
