//! The policy crate through its public interface, on a made-up host.

mod arguments;
mod fake;
mod loading;
mod mistakes;
mod planning;
mod properties;
