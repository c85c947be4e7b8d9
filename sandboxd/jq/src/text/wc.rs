//! The `wc` step.

use std::io::{self, Write};
use std::mem;

use super::Task;
use super::file::TextFile;
use super::lines::Lines;

pub struct Table {
    /// Lines, words and bytes, and the label.
    rows: Vec<([u64; 3], String)>,
    has_total: bool,
}

impl Table {
    pub fn new(has_total: bool) -> Self {
        Self { rows: Vec::new(), has_total }
    }
}

impl Task for Table {
    fn read(&mut self, file: TextFile, _: &mut impl Write) -> io::Result<()> {
        let mut text = Lines::new(file.bytes, file.form, false);
        let (mut lines, mut words, mut in_word, mut in_line) = (0, 0, false, false);
        while let part = text.next_part()?
            && !part.is_empty()
        {
            lines += memchr::memchr_iter(b'\n', part.as_bytes()).count() as u64;
            in_line = !part.ends_with('\n');
            for character in part.chars() {
                let was_in_word = mem::replace(&mut in_word, !character.is_whitespace());
                words += u64::from(in_word && !was_in_word);
            }
        }
        self.rows.push(([lines + u64::from(in_line), words, file.size], file.label));
        Ok(())
    }

    fn finish(&mut self, out: &mut impl Write) -> io::Result<bool> {
        let total = [0, 1, 2].map(|column| self.rows.iter().map(|row| row.0[column]).sum::<u64>());
        let width = total.map(|sum| sum.to_string().len()).into_iter().max().unwrap_or(0);
        self.rows.extend(self.has_total.then(|| (total, "total".into())));
        for ([lines, words, bytes], label) in &self.rows {
            writeln!(out, "{lines:width$} {words:width$} {bytes:width$} {label}")?;
        }
        Ok(true)
    }
}
