//! `hyperslab cat`.

use std::io::Write;

use anyhow::Result;
use clap::{Args, ValueEnum};
use futures::TryStreamExt;
use hyperslab::Selection;

use crate::output;
use crate::source::Source;

/// Print an array's values
#[derive(Args)]
pub struct Cat {
    #[command(flatten)]
    source: Source,
    /// The part to print, as in NumPy
    #[arg(short, long, allow_hyphen_values = true)]
    select: Option<Selection>,
    /// How to print the values
    #[arg(short, long)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Raw,
    Npy,
}

impl Cat {
    pub async fn run(self) -> Result<()> {
        let array = self.source.open().await?.into_array()?;
        let (selection, mut out) = (self.select.unwrap_or_default(), output::stdout());
        if self.format == Format::Npy {
            out.write_all(&array.data_type().npy_header(array.shape_of(&selection)?)?)?;
        }
        let mut slabs = array.read_stream(selection);
        while let Some(slab) = slabs.try_next().await? {
            out.write_all(slab.as_bytes())?;
        }
        Ok(out.flush()?)
    }
}
