//! Turns a confined cell into a program.

use std::convert::Infallible;
use std::ffi::CString;
use std::hint::black_box;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::unistd::{execve, fexecve};

use crate::message::{self, Task};

pub(crate) fn execute(
    path: &Path,
    pinned: Option<&OwnedFd>,
    argv: Vec<impl Into<Vec<u8>>>,
    env: Vec<(String, String)>,
) -> io::Result<Infallible> {
    let (argv, env) = as_c_strings(argv, &env)?;
    let Some(program) = pinned else {
        return Ok(execve(&CString::new(path.as_os_str().as_bytes())?, &argv, &env)?);
    };
    match fexecve(program, &argv, &env) {
        // A script's interpreter reads it through the descriptor, which must then stay open.
        Err(Errno::ENOENT) => fcntl(program, FcntlArg::F_SETFD(FdFlag::empty()))?,
        Err(errno) => return Err(errno.into()),
    };
    Ok(fexecve(program, &argv, &env)?)
}

/// Rehearses a command line, which maps the code and the memory that the real one will need.
pub(crate) fn warm() -> io::Result<()> {
    let words = || (0..32).map(|length| "x".repeat(length));
    let bytes = message::encode(&Task::Program {
        path: "/".into(),
        argv: words().collect(),
        pinned: false,
    })?;
    if let Task::Program { argv, .. } = message::decode(black_box(&bytes))? {
        black_box(as_c_strings(argv, &Vec::from_iter(words().zip(words()).take(16)))?);
    }
    Ok(())
}

fn as_c_strings(
    argv: Vec<impl Into<Vec<u8>>>,
    env: &[(String, String)],
) -> io::Result<(Vec<CString>, Vec<CString>)> {
    let argv = argv.into_iter().map(CString::new).collect::<Result<_, _>>()?;
    let env = env.iter().map(|(name, value)| CString::new([name, "=", value].concat()));
    Ok((argv, env.collect::<Result<_, _>>()?))
}
