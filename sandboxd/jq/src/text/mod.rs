//! The `grep`, `wc` and `head` steps. They print as the programs of those names do, but read through
//! the one reader, so a file gives the same result however it was saved or packed.

pub mod extended;
mod file;
mod grep;
mod head;
mod lines;
mod pattern;
mod perl;
mod wc;

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};

use sandboxd_launcher::builtin::{InputFile, Text, TextTask};

use crate::failure::{BAD_INPUT, Failure, fail_even_if_cut_off, say};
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
    let (mut errors, mut notes) = (Remarks::new("error"), Remarks::new("note"));
    for source in files {
        let outcome = TextFile::open(source).and_then(|file| {
            if file.has_mixed_endings {
                notes.say(source, "it has many bare CRs, and only its LFs were taken to end lines");
            }
            task.read(file, &mut out)
        });
        match outcome {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Err(error),
            Err(error) => {
                fail_even_if_cut_off();
                errors.say(source, error);
            }
            Ok(()) => {}
        }
    }
    let is_answer = task.finish(&mut out)?;
    out.flush()?;
    Ok(if is_answer && errors.count == 0 { 0 } else { BAD_INPUT })
}

/// Things to say about files. Past the first few they are only counted, as a glob can name thousands.
struct Remarks {
    kind: &'static str,
    count: usize,
}

impl Remarks {
    const SHOWN: usize = 5;

    fn new(kind: &'static str) -> Self {
        Self { kind, count: 0 }
    }

    fn say(&mut self, file: &InputFile, remark: impl Display) {
        self.count += 1;
        if self.count <= Self::SHOWN {
            say(format!("{}: {:?}: {remark}\n", self.kind, file.name));
        }
    }
}

impl Drop for Remarks {
    fn drop(&mut self) {
        if self.count > Self::SHOWN {
            say(format!("{}: and {} more files\n", self.kind, self.count - Self::SHOWN));
        }
    }
}
