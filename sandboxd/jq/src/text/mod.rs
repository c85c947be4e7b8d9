//! The `grep`, `wc` and `head` steps. They print as the programs of those names do, but read through
//! the one reader, so a file gives the same result however it was saved or packed.

pub mod extended;
mod file;
mod grep;
mod head;
mod lines;
mod pattern;
mod wc;

use std::io::{self, BufWriter, ErrorKind, Write};

use sandboxd_launcher::builtin::{InputFile, Text, TextTask};

use crate::failure::{BAD_INPUT, Failure, say};
use file::TextFile;

trait Task {
    fn read(&mut self, file: TextFile, out: &mut impl Write) -> io::Result<()>;

    /// Called after the last file. False if the output is no answer, for a reason that it has given.
    fn finish(&mut self, _out: &mut impl Write) -> io::Result<bool> {
        Ok(true)
    }
}

pub fn run(Text { files, task }: Text) -> Result<u8, Failure> {
    let several = files.len() > 1;
    match task {
        TextTask::Grep(call) => read_all(&files, grep::Search::new(call)?),
        TextTask::Wc => read_all(&files, wc::Table::new(several)),
        TextTask::Head { lines } => read_all(&files, head::Head::new(lines, several)),
    }
    .map_err(Failure::writing)
}

/// A file that cannot be read fails the step, and the others are still read.
fn read_all(files: &[InputFile], mut task: impl Task) -> io::Result<u8> {
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout());
    let mut errors = Remarks::default();
    for file in files {
        match TextFile::open(file).and_then(|file| task.read(file, &mut out)) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Err(error),
            Err(error) => errors.add(&file.name, error),
            Ok(()) => {}
        }
    }
    let is_answer = task.finish(&mut out)?;
    out.flush()?;
    errors.say("error");
    Ok(if is_answer && errors.count == 0 { 0 } else { BAD_INPUT })
}

/// Things to say about files. Past the first few they are only counted, as a glob can name thousands.
#[derive(Default)]
struct Remarks {
    shown: Vec<String>,
    count: usize,
}

impl Remarks {
    const SHOWN: usize = 5;

    fn add(&mut self, name: &str, remark: impl std::fmt::Display) {
        self.count += 1;
        if self.count <= Self::SHOWN {
            self.shown.push(format!("{name:?}: {remark}"));
        }
    }

    fn say(&self, kind: &str) {
        self.shown.iter().for_each(|remark| say(format!("{kind}: {remark}\n")));
        if self.count > Self::SHOWN {
            say(format!("{kind}: and {} more files\n", self.count - Self::SHOWN));
        }
    }
}
