//! The steps that write their bytes unchanged. Each returns its exit code.

use std::io::{self, Read, Write};

use sandboxd_launcher::builtin::InputFile;
use serde_json::value::RawValue;

use crate::failure::{BAD_INPUT, Failure};
use crate::input::WholeFile;

pub fn print(bytes: &[u8]) -> Result<u8, Failure> {
    let mut out = io::stdout();
    out.write_all(bytes).and_then(|()| out.flush()).map_err(Failure::writing)?;
    Ok(0)
}

/// Passes on all that `from` holds, and shows each part to `seen`.
fn pass_on(
    name: &str,
    from: io::Result<impl Read>,
    mut seen: impl FnMut(&[u8]),
) -> Result<u8, Failure> {
    let unreadable = |error| Failure::reading(name, error);
    let mut from = from.map_err(unreadable)?;
    let mut chunk = vec![0; 64 << 10];
    loop {
        let count = from.read(&mut chunk).map_err(unreadable)?;
        if count == 0 {
            return Ok(0);
        }
        print(&chunk[..count])?;
        seen(&chunk[..count]);
    }
}

pub fn copy(file: &InputFile) -> Result<u8, Failure> {
    pass_on(&file.name, WholeFile::open(&file.path), |_| {})
}

/// The output goes on unchanged, so none of what the reader forgives in a file is allowed here.
pub fn check_json() -> Result<u8, Failure> {
    let mut all = Vec::new();
    pass_on("the tool's output", Ok(io::stdin()), |part| all.extend_from_slice(part))?;
    match serde_json::from_slice::<&RawValue>(&all) {
        Ok(_) => Ok(0),
        Err(error) => {
            let text = format!("the tool's output is not one JSON value: {error}\n");
            Err(Failure { code: BAD_INPUT, text })
        }
    }
}
