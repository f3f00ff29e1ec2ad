//! `hyperslab copy`.

use std::ffi::OsString;
use std::str::FromStr;

use anyhow::Result;
use bytesize::ByteSize;
use clap::{Args, ValueHint};
use hyperslab::{Compressor, Dataset, Engine, Rows, ZarrFormat};

use crate::interrupt::Signals;
use crate::numbers::{Lengths, zarr_format};
use crate::select::Select;
use crate::source::{Options, Setting, setting};
use crate::{append, output, progress, slice};

const EXAMPLES: &str = "\
Examples:
  hyperslab copy era5.zarr series.zarr --chunks 8760,16,16 --memory 4GiB
  hyperslab copy era5.zarr sharded.zarr --chunks time=-1,lat=16,lon=16 --shards lat=128,lon=128
  hyperslab copy era5.zarr alps.zarr --where 'lat=43..49, lon=5..17' --vars t2m,tp
  hyperslab copy sharded.zarr plain.zarr --zarr-format 2
  hyperslab copy s3://open/era5.zarr s3://mine/era5.zarr --source-option anonymous=true
  hyperslab copy era5.zarr s3://mine/era5.zarr --compressor zstd:9 --part 2/4
  hyperslab copy run.zarr s3://mine/forecast.zarr --append time
  hyperslab copy model.safetensors model.zarr";

/// With less, the engine would fetch and decode ordinary chunks one at a time.
const MIN_ENGINE_MEMORY: u64 = 32 << 20;

/// Copy, rechunk, reshard, recompress or convert an array or a group
///
/// The format, shards, attributes and consolidated metadata are kept, and absent chunks stay absent.
/// If neither the chunks nor the compressor change, chunks move without being decoded.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Copy {
    /// The path or URL of an array, a group or a single file
    #[arg(value_hint = ValueHint::AnyPath)]
    source: OsString,
    /// A new Zarr store, or a file that ends in .npy, .npz, .safetensors or .zip
    #[arg(value_hint = ValueHint::AnyPath)]
    dest: OsString,
    #[command(flatten)]
    select: Select,
    /// Copy only these variables of a dataset, with their coordinates
    #[arg(long, value_name = "A,B", value_delimiter = ',', value_hint = ValueHint::Other)]
    #[arg(visible_alias = "variables")]
    vars: Option<Vec<String>>,
    /// The new chunks, such as 8760,16,16 or time=-1,lat=16
    ///
    /// A plain list is for the arrays that have this many axes. With names, other axes keep their
    /// lengths. -1 is a whole axis.
    #[arg(long, value_name = "LENGTHS", allow_hyphen_values = true, value_hint = ValueHint::Other)]
    chunks: Option<Lengths>,
    /// The new shards, written like --chunks, or none; shards imply Zarr v3
    #[arg(long, value_name = "LENGTHS", allow_hyphen_values = true, value_hint = ValueHint::Other)]
    shards: Option<Shards>,
    /// The version of Zarr to write [default: that of DEST's group, or the source's]
    #[arg(long, value_name = "2|3", value_parser = zarr_format, value_hint = ValueHint::Other)]
    zarr_format: Option<ZarrFormat>,
    /// The new compressor, such as zstd:3, blosc:lz4 or none
    ///
    /// It is none, lz4, NAME[:LEVEL] for zstd, gzip, zlib, bz2, lzma and pcodec,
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
    /// Finish an interrupted copy: copy only the chunks or shards that DEST lacks
    #[arg(long)]
    resume: bool,
    /// Replace what is at DEST
    #[arg(long, conflicts_with_all = ["part", "resume"])]
    overwrite: bool,
    /// Append all rows of SOURCE to the dataset DEST, and create that if there is none
    ///
    /// Readers see them whole or not at all, many processes may append at once, and running it again
    /// is safe. It prints the rows, whether they were already there, and whether they are visible.
    #[arg(long, value_name = "DIM", value_hint = ValueHint::Other)]
    #[arg(conflicts_with_all = ["select", "labels", "vars", "part", "resume", "overwrite"])]
    append: Option<String>,
    /// With --append, fail unless the labels ascend, also from the last that DEST has
    #[arg(long, requires = "append")]
    ascending: bool,
    /// Write all rows of SOURCE to those of the dataset DEST that have the same labels
    #[arg(long, value_name = "DIM", value_hint = ValueHint::Other)]
    #[arg(conflicts_with_all = ["select", "labels", "vars", "part", "resume", "overwrite", "append"])]
    #[arg(conflicts_with_all = ["chunks", "shards", "zarr_format", "compressor"])]
    update: Option<String>,
    #[command(flatten)]
    options: Options,
    /// Set a store option for SOURCE alone; -o sets it for both
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting, display_order = 101)]
    source_option: Vec<Setting>,
    /// Set a store option for DEST alone
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting, display_order = 102)]
    dest_option: Vec<Setting>,
}

#[derive(Clone)]
struct Shards(Option<Lengths>);

impl FromStr for Shards {
    type Err = String;

    fn from_str(text: &str) -> Result<Shards, String> {
        (text != "none").then(|| text.parse()).transpose().map(Shards)
    }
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
        let source = from.explain(&self.source, source).await?;
        let query = slice::for_copy(&self.select, &source, from.above(&self.source)).await?;
        let rows = async |dimension: &str| {
            let dataset = Dataset::from_group(&source.clone().into_group()?).await?;
            anyhow::Ok(Rows::of(&dataset, dimension).ascending(self.ascending))
        };
        let signals = Signals::catch()?;
        if let Some(dimension) = &self.update {
            let update = async {
                anyhow::Ok(Dataset::open(dest).await?.update(rows(dimension).await?).await?)
            };
            return signals.cancelling(update).await?;
        }
        let mut copy = hyperslab::copy(&source, dest)
            .memory(memory)
            .resume(self.resume)
            .overwrite(self.overwrite)
            .on_progress(progress::follower(&bar));
        if let Some(query) = query {
            copy = copy.select(query);
        }
        if let Some(names) = self.vars {
            copy = copy.variables(names);
        }
        copy = match self.chunks {
            Some(Lengths::ByAxis(chunks)) => copy.chunks(chunks),
            Some(Lengths::ByName(chunks)) => copy.chunks_by_name(chunks),
            None => copy,
        };
        copy = match self.shards.map(|shards| shards.0) {
            Some(Some(Lengths::ByAxis(shards))) => copy.shards(shards),
            Some(Some(Lengths::ByName(shards))) => copy.shards_by_name(shards),
            Some(None) => copy.no_shards(),
            None => copy,
        };
        if let Some(format) = self.zarr_format {
            copy = copy.zarr_format(format);
        }
        if let Some(compressor) = self.compressor {
            copy = copy.compressor(compressor);
        }
        if let Some((k, n)) = self.part {
            copy = copy.part(k, n);
        }
        let Some(dimension) = &self.append else {
            return Ok(signals.cancelling(copy.run()).await??);
        };
        let append = async {
            let rows = rows(dimension).await?;
            let appended = copy.for_appending(dimension).await?.append(rows).await;
            appended.map_err(|error| append::explain(error, dimension))
        };
        let appended = signals.cancelling(append).await;
        drop(bar);
        let appended = appended.inspect_err(|signal| {
            output::report(format_args!(
                "{signal}; run it again, or it may hold back later appends"
            ))
        })??;
        output::print([append::outcome(&appended)])
    }
}
