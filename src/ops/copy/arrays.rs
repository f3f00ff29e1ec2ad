//! Brings the chunks of every array across, each array in the cheapest way that it allows.

use futures::{StreamExt, TryStreamExt, stream};

use super::plan::ArrayCopy;
use super::transfer::Transfer;
use super::{recode, undecoded};
use crate::catalog::Presence;
use crate::error::{Error, Result};
use crate::ops::inventory;
use crate::ops::progress::{Observer, ProgressTracker};
use crate::remedy;

/// Small arrays one after another would only wait for the network.
const MAX_CONCURRENT_ARRAYS: usize = 8;

pub(super) async fn copy_all(
    transfer: &Transfer,
    arrays: &[ArrayCopy],
    presence: &Presence<'_>,
    observer: Observer,
) -> Result<()> {
    let progress =
        ProgressTracker::start(observer, arrays.iter().map(|it| transfer.value_bytes(it)));
    let copies: Vec<_> = arrays.iter().map(|it| copy(transfer, it, presence, &progress)).collect();
    stream::iter(copies).buffer_unordered(MAX_CONCURRENT_ARRAYS).try_collect::<()>().await?;
    presence.check().await.map_err(incomplete)
}

fn incomplete(error: Error) -> Error {
    error.advise(format_args!(
        "the copy is incomplete, and {} can finish it",
        remedy::setting("resume")
    ))
}

async fn copy(
    transfer: &Transfer,
    array: &ArrayCopy,
    presence: &Presence<'_>,
    progress: &ProgressTracker,
) -> Result<()> {
    let (mut wanted, mut value_bytes) =
        (transfer.wanted(array).await?, transfer.value_bytes(array));
    let copy = async {
        if !array.recodes() {
            let steps = |count| progress.steps(value_bytes, count);
            match array.keeps_objects() {
                true => Box::pin(undecoded::move_objects(transfer, array, &wanted, steps)).await?,
                false => Box::pin(undecoded::move_chunks(transfer, array, &wanted, steps)).await?,
            }
            if !array.stores_absent() {
                return Ok(());
            }
            wanted.skip_present(array).await?;
            value_bytes = 0;
        }
        let stored = match array.window {
            Some(_) => (array.source.clone(), Vec::new()),
            None => inventory::stored_objects(&array.source).await?,
        };
        if array.stores_absent() {
            // A resumed copy would trust the fill values that were stored for a source that had gone.
            presence.check_one(&array.path).await?;
        }
        let steps = |count| progress.steps(value_bytes, count);
        Box::pin(recode::run(transfer, array, stored, &wanted, steps)).await
    };
    copy.await.map_err(incomplete)
}
