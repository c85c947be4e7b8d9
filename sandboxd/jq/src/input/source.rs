//! Opens one input as a stream of UTF-8, whatever it was packed or encoded with.

use std::fs::{File, Metadata};
use std::io::ErrorKind::{Interrupted, InvalidData};
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use sandboxd_launcher::builtin::Input;

use super::encoding::as_utf8;

#[derive(Clone)]
pub struct Source {
    /// For messages and `input_filename`.
    pub name: String,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    Bytes(Vec<u8>),
    File(PathBuf),
    Stdin,
}

pub struct Stream {
    text: Box<dyn Read>,
    /// A read can wait for another process.
    pub waits: bool,
    packing: Option<&'static str>,
}

impl Source {
    pub fn list(input: Input) -> Vec<Self> {
        match input {
            Input::Null => Vec::new(),
            Input::Text { name, bytes } => vec![Self { name, content: Content::Bytes(bytes) }],
            Input::Stdin => vec![Self { name: "<stdin>".into(), content: Content::Stdin }],
            Input::Files(files) => files
                .into_iter()
                .map(|file| Self { name: file.name, content: Content::File(file.path) })
                .collect(),
        }
    }
}

impl Content {
    /// A pipe: it reads only once, and slowly if its writer is slow.
    pub fn is_live(&self) -> bool {
        match self {
            Self::Bytes(_) => false,
            Self::File(path) => path.metadata().is_ok_and(|metadata| !metadata.is_file()),
            Self::Stdin => true,
        }
    }

    /// Inline text such as `data/a.json`: one short line that ends in an extension.
    pub fn is_file_name(&self) -> bool {
        let Self::Bytes(bytes) = self else { return false };
        let is_plain =
            bytes.len() < 1024 && !bytes.trim_ascii().iter().any(|byte| b"\n\"{<".contains(byte));
        is_plain
            && str::from_utf8(bytes.trim_ascii())
                .ok()
                .and_then(|text| text.rsplit_once('.'))
                .is_some_and(|(_, extension)| {
                    extension.starts_with(char::is_alphabetic)
                        && extension.chars().all(char::is_alphanumeric)
                })
    }

    pub fn open(self) -> io::Result<Stream> {
        let (mut bytes, waits): (Box<dyn BufRead>, _) = match self {
            Self::Bytes(bytes) => (Box::new(Cursor::new(bytes)), false),
            Self::Stdin => (Box::new(io::stdin().lock()), true),
            Self::File(path) => {
                let file = WholeFile::open(&path)?;
                let waits = !file.opened.is_file();
                (Box::new(BufReader::new(file)), waits)
            }
        };
        let mut packing = None;
        match bytes.fill_buf()? {
            [0x1f, 0x8b, ..] => {
                packing = Some("gzip");
                bytes = Box::new(BufReader::new(MultiGzDecoder::new(bytes)));
            }
            // A frame of data, or one to be skipped, which `pzstd` writes first.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                packing = Some("zstd");
                bytes = Box::new(BufReader::new(zstd::Decoder::with_buffer(bytes)?));
            }
            [0xfd, b'7', b'z', b'X', b'Z', ..] => return Err(unknown_packing("xz")),
            [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => return Err(unknown_packing("bzip2")),
            [0x04, 0x22, 0x4d, 0x18, ..] => return Err(unknown_packing("lz4")),
            _ => {}
        }
        let text = as_utf8(bytes).map_err(|error| unpacking(packing, error))?;
        Ok(Stream { text, waits, packing })
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.text.read(buffer).map_err(|error| unpacking(self.packing, error))
    }
}

fn unknown_packing(format: &str) -> io::Error {
    io::Error::other(format!("it is packed with {format}, and only gzip and zstd are unpacked"))
}

/// Says which decompressor an error came through. Invalid data is the text decoder's own error.
fn unpacking(packing: Option<&str>, error: io::Error) -> io::Error {
    match packing {
        Some(format) if ![InvalidData, Interrupted].contains(&error.kind()) => {
            io::Error::other(format!("its {format} data is damaged or cut short ({error})"))
        }
        _ => error,
    }
}

/// A file that fails, rather than ends, if it shrinks while it is read.
pub struct WholeFile {
    file: File,
    opened: Metadata,
    read: u64,
}

impl WholeFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self { opened: file.metadata()?, file, read: 0 })
    }

    /// The kernel's own files hold less than their size says, and do not change.
    fn was_cut(&self) -> io::Result<bool> {
        if self.read >= self.opened.len() {
            return Ok(false);
        }
        let now = self.file.metadata()?;
        Ok(now.len() != self.opened.len() || now.modified()? != self.opened.modified()?)
    }
}

impl Read for WholeFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.read += count as u64;
        if count == 0 && !buffer.is_empty() && self.was_cut()? {
            return Err(io::Error::other("it was cut short while it was being read"));
        }
        Ok(count)
    }
}
