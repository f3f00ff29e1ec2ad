//! Streams a slice, and shows the progress.

use anyhow::Result;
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
    let mut slabs = slice.array().read_stream(&slice.selection);
    while let Some(slab) = slabs.try_next().await? {
        let bytes = slab.as_bytes().len() as u64;
        visit(slice.finish(slab).await?).await?;
        bar.inc(bytes);
    }
    Ok(())
}
