//! `hyperslab copy`.

use std::ffi::OsString;

use anyhow::Result;
use bytesize::ByteSize;
use clap::{Args, ValueHint};
use hyperslab::{Compressor, Engine};

use crate::numbers::PerAxis;
use crate::progress;
use crate::source::{Options, Setting, setting};

const EXAMPLES: &str = "\
Examples:
  hyperslab copy era5.zarr series.zarr --chunks 8760,16,16 --memory 4GiB
  hyperslab copy s3://open/era5.zarr s3://mine/era5.zarr --source-option anonymous=true
  hyperslab copy era5.zarr s3://mine/era5.zarr --compressor zstd:9 --part 2/4
  hyperslab copy model.safetensors model.zarr";

/// With less, the engine would fetch and decode ordinary chunks one at a time.
const MIN_ENGINE_MEMORY: u64 = 32 << 20;

/// Copy, rechunk, recompress or convert an array or a group
///
/// Attributes and consolidated metadata are kept, and absent chunks stay absent. If neither the
/// chunks nor the compressor change, chunks move without being decoded.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Copy {
    /// The path or URL of an array, a group or a single file
    #[arg(value_hint = ValueHint::AnyPath)]
    source: OsString,
    /// A new Zarr store, or a file that ends in .npy, .npz, .safetensors or .zip
    #[arg(value_hint = ValueHint::AnyPath)]
    dest: OsString,
    /// The shape of the new chunks, for the arrays that have this many axes
    #[arg(long, value_name = "I,J,...", value_hint = ValueHint::Other)]
    chunks: Option<PerAxis>,
    /// The new compressor, such as zstd:3, blosc:lz4 or none
    ///
    /// It is none, lz4, NAME[:LEVEL] for zstd, gzip, zlib, bz2 and lzma,
    /// blosc[:CODEC[:LEVEL[:SHUFFLE]]], or a numcodecs configuration in JSON.
    #[arg(long, value_hint = ValueHint::Other)]
    compressor: Option<Compressor>,
    /// How much memory values may take, such as 256MiB or 4GB
    ///
    /// With less, rechunking passes over the source more often. It must hold one new chunk.
    #[arg(long, value_name = "SIZE", default_value = "1GiB", value_hint = ValueHint::Other)]
    memory: ByteSize,
    /// Copy only part K of N, counted from 1, so that N processes can share the copy
    #[arg(long, value_name = "K/N", value_parser = part, value_hint = ValueHint::Other)]
    part: Option<(u64, u64)>,
    /// Finish an interrupted copy: copy only the chunks that DEST lacks
    #[arg(long)]
    resume: bool,
    /// Replace what is at DEST
    #[arg(long, conflicts_with_all = ["part", "resume"])]
    overwrite: bool,
    #[command(flatten)]
    options: Options,
    /// Set a store option for SOURCE alone; -o sets it for both
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting, display_order = 101)]
    source_option: Vec<Setting>,
    /// Set a store option for DEST alone
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting, display_order = 102)]
    dest_option: Vec<Setting>,
}

fn part(text: &str) -> Result<(u64, u64), &'static str> {
    let numbers = text.split_once('/').and_then(|(k, n)| k.parse().ok().zip(n.parse().ok()));
    numbers.filter(|&(k, n)| (1..=n).contains(&k)).ok_or("write it as K/N, with K from 1 to N")
}

impl Copy {
    pub async fn run(self) -> Result<()> {
        // The engine's outputs are the copy's own blocks, so the two limits do not add up.
        let (memory, bar) = (self.memory.as_u64(), progress::bar("copying", 0));
        let engine =
            Engine::builder().memory(memory.max(MIN_ENGINE_MEMORY)).max_read(u64::MAX).build()?;
        let from = self.options.and(self.source_option);
        let source = hyperslab::open(from.locate(&self.source).with_engine(engine.clone())).await;
        let dest = self.options.and(self.dest_option).locate(&self.dest).with_engine(engine);
        let mut copy = hyperslab::copy(from.explain(&self.source, source).await?, dest)
            .memory(memory)
            .resume(self.resume)
            .overwrite(self.overwrite)
            .on_progress(progress::follower(&bar));
        if let Some(chunks) = self.chunks {
            copy = copy.chunks(chunks.0);
        }
        if let Some(compressor) = self.compressor {
            copy = copy.compressor(compressor);
        }
        if let Some((k, n)) = self.part {
            copy = copy.part(k, n);
        }
        Ok(copy.run().await?)
    }
}
