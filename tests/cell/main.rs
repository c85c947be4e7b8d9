//! What a cell can and cannot do, shown by a probe program inside real cells.
//!
//! These tests need no compiler and no checkout when `TOOLCELL_BIN_DIR` and `TOOLCELL_TEST_PROBE`
//! are set, so they also run in the test guests, on older kernels.

mod arguments;
mod closed_on_failure;
mod forbidden;
mod grants;
mod inheritance;
mod lifetime;
mod limits;

use std::process::{Child, Command};

use toolcell_harness::probe;

fn landlock_abi() -> u32 {
    sandboxd_launcher::sys::landlock_abi().expect("Landlock")
}

/// A process of the test's own, outside every cell, for the probe to aim at.
struct Bystander(Child);

impl Bystander {
    fn start() -> Self {
        Self(Command::new(probe::path()).arg("idle").spawn().expect("the probe"))
    }

    fn pid(&self) -> String {
        self.0.id().to_string()
    }
}

impl Drop for Bystander {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
