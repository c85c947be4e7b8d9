pub mod builtin;
mod host_jq;
pub mod sys;
pub use host_jq::{HostJq, JqProcess, RunningJq};
pub fn main<E: builtin::Engine>() -> std::process::ExitCode { unimplemented!() }
