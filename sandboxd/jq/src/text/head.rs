//! The `head` step.

use std::io::{self, BufRead, Write};
use std::mem;

use super::Task;
use super::file::{Form, TextFile};

pub struct Head {
    lines: u64,
    /// What comes before the next file's title, if files get titles.
    gap: Option<&'static str>,
}

impl Head {
    pub fn new(lines: u64, has_titles: bool) -> Self {
        Self { lines, gap: has_titles.then_some("") }
    }
}

impl Task for Head {
    fn read(&mut self, mut file: TextFile, out: &mut impl Write) -> io::Result<()> {
        if let Some(gap) = &mut self.gap {
            writeln!(out, "{}==> {} <==", mem::replace(gap, "\n"), file.label)?;
        }
        let ending = if file.form == Form::CrText { b'\r' } else { b'\n' };
        let mut wanted = self.lines;
        while wanted > 0
            && let part @ [_, ..] = file.bytes.fill_buf()?
        {
            let end = memchr::memchr(ending, part);
            let length = end.map_or(part.len(), |end| end + 1);
            out.write_all(&part[..length])?;
            file.bytes.consume(length);
            wanted -= u64::from(end.is_some());
        }
        Ok(())
    }
}
