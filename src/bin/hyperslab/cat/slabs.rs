//! Streams a slice, and shows the progress.

use anyhow::{Context, Result};
use futures::TryStreamExt;
use hyperslab::Slab;
use indicatif::ProgressBar;

use crate::slice::Slice;
use crate::{numbers, output, progress};

pub async fn for_each_slab(
    slice: &Slice,
    mut visit: impl AsyncFnMut(Slab) -> Result<()>,
) -> Result<()> {
    let items = numbers::product(&slice.shape);
    let bar = match slice.array().data_type().item_size() {
        _ if !output::is_file() => ProgressBar::hidden(),
        Some(size) => progress::bar("reading", items.saturating_mul(size as u64)),
        None => progress::spinner("reading"),
    };
    let (mut slabs, mut count) = (slice.array().read_stream(&slice.selection), 0);
    while let Some(slab) = slabs.try_next().await? {
        let bytes = slab.as_bytes().len() as u64;
        visit(slice.finish(slab).await?).await?;
        bar.inc(bytes);
        count += 1;
    }
    // The chunks of an array that was moved during a long read have passed for absent ones.
    if count > 1 && slice.array().zarr_format().is_some() {
        slice.array().refresh().await.context("the values may be wrong")?;
    }
    Ok(())
}
