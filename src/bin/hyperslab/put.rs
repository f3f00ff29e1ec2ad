//! `hyperslab put`.

use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, ValueHint};
use hyperslab::{Array, Location};

use crate::interrupt::Signals;
use crate::numbers::{PerAxis, product};
use crate::source::Options;
use crate::{append, input, output, progress};

const EXAMPLES: &str = "\
Examples:
  hyperslab put era5.zarr/t2m day.npy --at 12,0,0
  hyperslab put era5.zarr/t2m day.npy --append time
  ./simulate | hyperslab put s3://bucket/run.zarr/u - --append 0";

/// About how many bytes of values are in memory at a time.
const BLOCK_BYTES: u64 = 64 << 20;

/// Write an npy file into an array
///
/// The array must exist and have the file's data type; `copy` makes a new array from a file. Many
/// processes may put at once, even into the same chunks, and none loses another's values.
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Put {
    /// The array's path or URL
    #[arg(value_hint = ValueHint::AnyPath)]
    dest: OsString,
    /// An npy file, or - for standard input
    #[arg(value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// Where the file's first value goes [default: the array's first]
    ///
    /// Give an index for each axis of the array. With this flag, the file may lack leading axes.
    #[arg(long, value_name = "I,J,...", value_hint = ValueHint::Other)]
    at: Option<PerAxis>,
    /// Add the values at the end of an axis, given by its number or name
    ///
    /// The rows that they got are printed as START:STOP.
    #[arg(long, value_name = "AXIS", conflicts_with = "at", value_hint = ValueHint::Other)]
    append: Option<String>,
    #[command(flatten)]
    options: Options,
}

impl Put {
    pub async fn run(self) -> Result<()> {
        let array = self.options.open_array(&self.dest).await?;
        let signals = Signals::catch()?;
        let (values, _spool) = signals.cancelling(input::open(&self.file)).await??;
        let (mut origin, shape, axis) =
            self.fit(&array, &values).with_context(|| Location::new(&self.dest))?;
        let Some(axis) = axis else {
            return signals.cancelling(write(&array, &values, &origin, &shape)).await?;
        };

        // This is not cancelled, since nobody would know whether it had got rows.
        let rows = array.reserve(axis, shape[axis]).await?;
        origin[axis] = rows.start;
        let at = origin.iter().map(u64::to_string).collect::<Vec<_>>().join(",");
        let remedy =
            format!("rows {rows:?} are reserved: finish with --at={at}, and do not append again");
        let written = signals.cancelling(write(&array, &values, &origin, &shape)).await;
        // The process dies of the signal before an error would be printed.
        written
            .inspect_err(|signal| output::report(format_args!("{signal}; {remedy}")))?
            .map_err(|error| anyhow!("{error}; {remedy}"))?;
        output::print([append::spell(rows)])?;
        signals.cancelling(append::warn_of_shorter(&self.options, &self.dest, &array, axis)).await
    }

    /// Checks all that can be checked before anything changes. Gives the values' origin and shape in
    /// the array's axes, and the axis to append to.
    fn fit(&self, array: &Array, values: &Array) -> Result<(Vec<u64>, Vec<u64>, Option<usize>)> {
        let (wanted, found) = (array.data_type(), values.data_type());
        ensure!(found == wanted, "the array's type is {wanted}, but the file's is {found}");
        let (whole, given) = (array.shape(), values.shape());
        let rank = whole.len();
        let origin = self.at.clone().map_or(vec![0; rank], |at| at.0);
        ensure!(origin.len() == rank, "--at needs an index for each axis of the shape {whole:?}");
        let lacking = if self.at.is_some() { rank.saturating_sub(given.len()) } else { 0 };
        let shape = [vec![1; lacking], given.clone()].concat();
        let axis = self.append.as_deref().map(|axis| axis_of(array, axis)).transpose()?;
        let fits = |i: usize| match axis {
            Some(axis) => i == axis || shape[i] == whole[i],
            None => origin[i].checked_add(shape[i]).is_some_and(|end| end <= whole[i]),
        };
        ensure!(
            shape.len() == rank && (0..rank).all(fits),
            "a file of shape {given:?} does not fit the array's shape {whole:?} {}",
            axis.map_or(format!("at {origin:?}"), |axis| format!("along axis {axis}"))
        );
        Ok((origin, shape, axis))
    }
}

fn axis_of(array: &Array, text: &str) -> Result<usize> {
    let (rank, names) = (array.shape().len(), array.dimension_names().unwrap_or_default());
    let axis = text.parse().ok().or_else(|| names.iter().position(|name| name == text));
    axis.filter(|&axis| axis < rank).with_context(|| match names.is_empty() {
        true => format!("there is no axis {text:?}; the array has {rank}, numbered from 0"),
        false => format!("there is no axis {text:?}; they are {names:?}, numbered from 0"),
    })
}

/// Writes in blocks that end on the edges of the array's chunks or shards, so that each is written once.
async fn write(array: &Array, values: &Array, origin: &[u64], shape: &[u64]) -> Result<()> {
    let item = array.data_type().item_size().unwrap_or(1) as u64;
    let bar = progress::bar("writing", product(shape).saturating_mul(item));
    let lacking = shape.len() - values.shape().len();
    let max_items = BLOCK_BYTES / item.max(1);
    let objects = array.shards().unwrap_or_else(|| array.chunks());
    for block in blocks(origin, shape, &objects, max_items) {
        let inside = block.iter().zip(origin).map(|(range, at)| range.start - at..range.end - at);
        let inside: Vec<_> = inside.skip(lacking).collect();
        let lens: Vec<u64> = block.iter().map(|range| range.end - range.start).collect();
        if array.shards().is_some() && product(&lens) > max_items {
            // A shard that is too large for memory is still stored once.
            array.write_stream(block, values.read_stream(inside)).await?;
        } else {
            array.write(block, values.read(inside).await?.reshape(&lens)?).await?;
        }
        bar.inc(product(&lens) * item);
    }
    Ok(())
}

/// Cuts a box along the edges of chunks, into boxes of one chunk or at most `max_items` items.
fn blocks(
    origin: &[u64],
    shape: &[u64],
    chunks: &[u64],
    max_items: u64,
) -> impl Iterator<Item = Vec<Range<u64>>> + use<> {
    let whole: Vec<Range<u64>> = origin.iter().zip(shape).map(|(&at, len)| at..at + len).collect();
    let mut tile = chunks.to_vec();
    for axis in (0..tile.len()).rev() {
        let held: Vec<u64> = tile.iter().zip(shape).map(|(&tile, &len)| tile.min(len)).collect();
        tile[axis] = tile[axis].saturating_mul((max_items / product(&held).max(1)).max(1));
    }
    let mut next = (!shape.contains(&0)).then(|| origin.to_vec());
    std::iter::from_fn(move || {
        let mut at = next.take()?;
        let end = |axis: usize| {
            (at[axis] / tile[axis] + 1).saturating_mul(tile[axis]).min(whole[axis].end)
        };
        let block: Vec<Range<u64>> = (0..at.len()).map(|axis| at[axis]..end(axis)).collect();
        for axis in (0..at.len()).rev() {
            if block[axis].end < whole[axis].end {
                at[axis] = block[axis].end;
                next = Some(at);
                break;
            }
            at[axis] = whole[axis].start;
        }
        Some(block)
    })
}

#[test]
fn blocks_cover_the_box_once_and_share_no_chunk() {
    use std::collections::{BTreeMap, BTreeSet};
    for max_items in 1..80 {
        let (mut cells, mut owners) = (BTreeSet::new(), BTreeMap::new());
        for (number, block) in blocks(&[1, 4], &[7, 9], &[2, 3], max_items).enumerate() {
            assert!(
                block.iter().map(|range| range.end - range.start).product::<u64>()
                    <= max_items.max(6)
            );
            for (i, j) in block[0].clone().flat_map(|i| block[1].clone().map(move |j| (i, j))) {
                assert!(cells.insert((i, j)));
                assert_eq!(*owners.entry((i / 2, j / 3)).or_insert(number), number);
            }
        }
        assert!(cells.into_iter().eq((1..8).flat_map(|i| (4..13).map(move |j| (i, j)))));
    }
}
