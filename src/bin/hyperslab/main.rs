//! The `hyperslab` command. It uses only the library's public API.

mod append;
mod cat;
mod change;
mod copy;
mod create;
mod diff;
mod edit;
mod escape;
mod info;
mod input;
mod interrupt;
mod numbers;
mod output;
mod parent;
mod progress;
mod put;
mod select;
mod slice;
mod source;
mod stats;
mod suggest;
mod value;
mod verify;
mod view;

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

const EXAMPLES: &str = "\
Examples:
  hyperslab info era5.zarr
  hyperslab cat era5.zarr t2m --select 'time=0, lat=100:104'
  hyperslab cat era5.zarr t2m --where 'time=2024-02, lat=48.1, lon=11.6' --format table
  hyperslab view -o anonymous=true s3://bucket/era5.zarr t2m --select 0
  hyperslab copy model.safetensors model.zarr

Exit status: 0 if done, 1 if it failed, 2 for wrong usage.";

const COMPLETIONS: &str = "\
Examples:
  hyperslab completions bash > ~/.local/share/bash-completion/completions/hyperslab
  hyperslab completions fish > ~/.config/fish/completions/hyperslab.fish";

/// Inspect, print, change and copy Zarr arrays on local disk, S3, GCS, Azure and HTTP.
///
/// npy, npz, safetensors, IDX and zip files open in the same way, wherever they are, and so do
/// kerchunk's references to netCDF, HDF5 and TIFF files.
#[derive(Parser)]
#[command(name = "hyperslab", version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Info(info::Info),
    Cat(cat::Cat),
    View(view::View),
    Stats(stats::Stats),
    Diff(diff::Diff),
    Put(put::Put),
    Resize(change::Resize),
    Copy(Box<copy::Copy>),
    Abandon(append::Abandon),
    Create(Box<create::Create>),
    Attrs(edit::Attrs),
    Rm(edit::Rm),
    Consolidate(change::Consolidate),
    Verify(verify::Verify),
    /// Print a script that completes commands and flags in a shell
    #[command(after_help = COMPLETIONS)]
    Completions {
        /// The shell that will load the script
        shell: Shell,
    },
}

fn main() -> ExitCode {
    hyperslab::set_interface(hyperslab::Interface::CommandLine);
    hyperslab::on_warning(|message| output::report(format_args!("warning: {message}")));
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
            Command::View(view) => view.run().await,
            Command::Stats(stats) => stats.run().await,
            Command::Diff(diff) => diff.run().await,
            Command::Put(put) => put.run().await,
            Command::Resize(resize) => resize.run().await,
            Command::Consolidate(consolidate) => consolidate.run().await,
            Command::Copy(copy) => copy.run().await,
            Command::Abandon(abandon) => abandon.run().await,
            Command::Create(create) => create.run().await,
            Command::Attrs(attrs) => attrs.run().await,
            Command::Rm(rm) => rm.run().await,
            Command::Verify(verify) => verify.run().await,
            Command::Completions { shell } => completions(shell),
        }
    });
    interrupt::shut_down(runtime, &outcome);
    outcome
}

fn completions(shell: Shell) -> Result<()> {
    // The generator panics if a write fails, so it gets memory to write to.
    let (mut script, mut out) = (Vec::new(), output::stdout());
    clap_complete::generate(shell, &mut Cli::command(), "hyperslab", &mut script);
    out.write_all(&script)?;
    Ok(out.flush()?)
}

/// Scripts rely on these. Add to the list, and never change what is in it.
#[test]
fn commands_and_flags_keep_their_names() {
    let spell = |argument: &clap::Arg| match (argument.get_short(), argument.get_long()) {
        (Some(short), Some(long)) => format!(" -{short}|--{long}"),
        (_, Some(long)) => format!(" --{long}"),
        _ => format!(" {}", argument.get_id().as_str().to_uppercase()),
    };
    let usage = |command: &clap::Command| {
        format!("{command}{}", command.get_arguments().map(spell).collect::<String>())
    };
    assert_eq!(
        Cli::command().get_subcommands().map(usage).collect::<Vec<_>>(),
        [
            "info SOURCE NODE -o|--option --json --size",
            "cat SOURCE NODE -o|--option -s|--select --where --decode -f|--format",
            "view SOURCE NODE -o|--option -s|--select --where --decode --out",
            "stats SOURCE NODE -o|--option -s|--select --where --json",
            "diff A B --tolerance -o|--option",
            "put DEST FILE --at --append -o|--option",
            "resize DEST SHAPE -o|--option",
            "copy SOURCE DEST -s|--select --where --vars \
             --chunks --shards --zarr-format --compressor --memory --part --resume \
             --overwrite --append --ascending --update -o|--option --source-option --dest-option",
            "abandon DEST DIMENSION ROWS -o|--option",
            "create DEST --like --shape --type --dimension-names --chunks --shards --zarr-format \
             --compressor --fill-value -o|--option",
            "attrs SOURCE NODE -o|--option --set --delete",
            "rm DEST NODE -o|--option",
            "consolidate SOURCE -o|--option",
            "verify SOURCE NODE -o|--option",
            "completions SHELL",
        ]
    );
}

#[test]
fn every_command_has_examples_that_parse() {
    let cli = Cli::command();
    cli.clone().debug_assert();
    for command in cli.get_subcommands().chain([&cli]) {
        let help = command.get_after_help().unwrap().to_string();
        let examples: Vec<_> =
            help.lines().filter_map(|line| line.find("hyperslab ").map(|at| &line[at..])).collect();
        assert!(!examples.is_empty(), "{command}");
        for example in examples {
            let words = shlex::Shlex::new(example).take_while(|word| word != ">" && word != "|");
            assert!(Cli::try_parse_from(words).is_ok(), "{example}");
        }
    }
}
