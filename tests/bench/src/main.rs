//! Times toolcell and its baselines, and checks every answer. No time fails it; a wrong answer does.

mod data;
mod headline;
mod measure;
mod program;
mod queries;
mod report;
mod stdio;
mod wide;
mod work;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(name = "tests/bench/run", about = "Times toolcell and its baselines")]
struct Options {
    /// Fewer samples, and with --wide a tenth of the data
    #[arg(long)]
    quick: bool,
    /// Every feature through every interface, at three sizes
    #[arg(long)]
    wide: bool,
    /// Only the rows whose name holds this text
    filter: Option<String>,
}

impl Options {
    fn selects(&self, row: &str) -> bool {
        let wanted = self.filter.as_deref().unwrap_or_default();
        row.to_lowercase().contains(&wanted.to_lowercase())
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    let data = data::Data::default();
    println!("{}\n", report::hardware());
    let rows =
        if options.wide { wide::run(&options, &data) } else { headline::run(&options, &data) };
    if rows.is_empty() {
        eprintln!("no row has that name");
        return ExitCode::FAILURE;
    }
    let mut code = ExitCode::SUCCESS;
    for error in rows.into_iter().filter_map(Result::err) {
        eprintln!("\nFAILED: {error:#}");
        code = ExitCode::FAILURE;
    }
    code
}
