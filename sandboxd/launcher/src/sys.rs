#![allow(unsafe_code)]
use nix::sys::signal::Signal;
use nix::unistd::Pid;
pub(crate) fn fork() -> std::io::Result<Option<Pid>> { unimplemented!() }
pub(crate) fn exit(_: u8) -> ! { unimplemented!() }
pub(crate) fn die_of(_: Signal) -> ! { unimplemented!() }
pub fn set_env(_: &str, _: &str) -> std::io::Result<()> { unimplemented!() }
