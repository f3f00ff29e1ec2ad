//! `hyperslab verify`.

use anyhow::{Result, ensure};
use clap::Args;
use hyperslab::{Finding, Node};

use crate::numbers::counted;
use crate::source::{Source, is_damage};
use crate::{output, progress};

const EXAMPLES: &str = "\
Examples:
  hyperslab verify s3://bucket/era5.zarr
  hyperslab verify era5.zarr t2m";

/// Decode every chunk, and report damage and stale consolidated metadata
///
/// It prints a line for each finding, and changes nothing. The exit status is 1 if there is an error
/// among them; warnings alone leave it at 0.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Verify {
    #[command(flatten)]
    source: Source,
}

impl Verify {
    pub async fn run(mut self) -> Result<()> {
        let bar = progress::bar("verifying", 0);
        let check = hyperslab::verify(self.open().await?).on_progress(progress::follower(&bar));
        let report = check.run().await?;
        drop(bar);

        let line = |finding: &Finding| {
            format!("{}: {finding}", if finding.is_warning() { "warning" } else { "error" })
        };
        let chunks = counted(report.chunks(), "chunk");
        let verdict = report.is_sound().then(|| format!("checked {chunks} and found no errors"));
        let printed = output::print(report.findings().iter().map(line).chain(verdict));
        // A closed pipe must not turn damage into success.
        let errors = report.findings().iter().filter(|finding| !finding.is_warning()).count();
        let errors = counted(errors as u64, "error");
        ensure!(report.is_sound(), "{}: checked {chunks} and found {errors}", self.source.name());
        printed
    }

    /// A damaged `.zmetadata` is a finding, and no reason to leave the rest unchecked.
    async fn open(&mut self) -> Result<Node> {
        match self.source.open().await {
            Err(error) if error.downcast_ref().is_some_and(is_damage) => {
                self.source.options = self.source.options.unconsolidated();
                self.source.open().await.map_err(|_| error)
            }
            opened => opened,
        }
    }
}
