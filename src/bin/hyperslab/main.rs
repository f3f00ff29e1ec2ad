//! The `hyperslab` command. It uses only the library's public API.

mod cat;
mod escape;
mod info;
mod output;
mod source;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

/// Inspect, print, change and copy Zarr arrays on local disk, S3 and HTTP.
#[derive(Parser)]
#[command(name = "hyperslab", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Info(info::Info),
    Cat(cat::Cat),
}

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if output::is_closed(&error) => ExitCode::SUCCESS,
        Err(error) => {
            output::report(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(cli: Cli) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        match cli.command {
            Command::Info(info) => info.run().await,
            Command::Cat(cat) => cat.run().await,
        }
    });
    runtime.shutdown_background();
    outcome
}
