//! The C library takes a time zone that it cannot find for UTC, and says nothing.

use std::path::Path;
use std::{env, fs};

use crate::failure::Failure;
use crate::filter::Query;

/// Fails if the filter asks for local time in a zone that cannot be read.
pub fn check(query: &Query) -> Result<(), Failure> {
    let zone = env::var("TZ").unwrap_or_default();
    let name = zone.trim_start_matches(':');
    if needs_file(name) && query.mentions(&["localtime", "strflocaltime"]) {
        let folder = env::var_os("TZDIR").unwrap_or("/usr/share/zoneinfo".into());
        fs::read(Path::new(&folder).join(name)).map_err(|error| {
            Failure::reading(&format!("the time zone {name}"), error)
                .hint("correct the variable TZ, or install the tzdata package")
        })?;
    }
    Ok(())
}

/// `Etc/GMT-9` does. A rule, such as `JST-9` or `CET-1CEST,M3.5.0,M10.5.0/3`, does not.
fn needs_file(zone: &str) -> bool {
    let before_dates = zone.split(',').next().unwrap_or_default();
    let is_rule =
        before_dates.contains(|c: char| c.is_ascii_digit()) && !before_dates.contains('/');
    !is_rule && !matches!(zone, "" | "UTC" | "GMT")
}
