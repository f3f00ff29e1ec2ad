//! NumPy's npz format: a zip of npy files.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tokio::sync::OnceCell;

use super::blob::{Blob, run, slice};
use super::npy;
use super::tensor::Tensor;
use super::zip::{Member, Members};
use crate::error::{Error, Result};
use crate::store::split;

/// The stored bytes that are read with a member's header. They hold the npy header, deflated or not.
const PREFIX_BYTES: u64 = 2 * npy::LIKELY_HEADER_LEN;
/// Headers this close are read as one range.
const LOCAL_GAP: u64 = 4 << 10;
const REMOTE_GAP: u64 = 64 << 10;
const MAX_BATCH_BYTES: u64 = 1 << 20;
const BATCHES_AT_ONCE: usize = 32;

/// A member whose header is read when it is first needed.
pub(super) struct NpzArray {
    member: Arc<Member>,
    tensor: OnceCell<Tensor>,
}

impl NpzArray {
    pub(super) async fn tensor(&self) -> Result<&Tensor> {
        let read = || {
            let member = self.member.clone();
            run(member.blob().blocks(), async move {
                let header = member.blob().read_header(member.header_range(PREFIX_BYTES)?).await?;
                npy::read_member(member.content(&header)?).await
            })
        };
        self.tensor.get_or_try_init(read).await
    }

    async fn take_header(&self, header: &Bytes) -> Result<()> {
        _ = self.tensor.set(npy::read_member(self.member.content(header)?).await?);
        Ok(())
    }
}

/// The arrays by name. It reads none of them.
pub(super) fn arrays(members: Members) -> Result<BTreeMap<String, Arc<NpzArray>>> {
    let arrays: BTreeMap<_, _> = (members.iter())
        // macOS adds a file of resources for each member, with the same ending.
        .filter(|(name, _)| !name.starts_with("__MACOSX/"))
        .filter_map(|(name, member)| {
            let name = name.strip_suffix(".npy").filter(|stem| !stem.is_empty())?.to_owned();
            Some((name, Arc::new(NpzArray { member: member.clone(), tensor: OnceCell::new() })))
        })
        .collect();
    if arrays.is_empty() && members.keys().any(|name| split(name).1 == "data.pkl") {
        let message = "this zip is a PyTorch pickle; convert it to safetensors in Python";
        return Err(Error::unsupported(message));
    }
    Ok(arrays)
}

/// One read, and the ranges of the headers in it.
struct Batch {
    range: Range<u64>,
    headers: Vec<(Range<u64>, Arc<NpzArray>)>,
}

/// Reads the headers of many arrays in few reads. A damaged one is left to fail when it is opened.
pub(super) async fn prefetch(blob: &Arc<Blob>, arrays: Vec<Arc<NpzArray>>) -> Result<()> {
    let read = |Batch { range: all, headers }| {
        let blob = blob.clone();
        run(blob.blocks(), async move {
            let bytes = blob.read_header(all.clone()).await?;
            for (range, array) in headers {
                let header = slice(&bytes, range.start - all.start..range.end - all.start);
                _ = array.take_header(&header).await;
                tokio::task::coop::consume_budget().await;
            }
            Ok(())
        })
    };
    let batches = batches(arrays, if blob.is_local() { LOCAL_GAP } else { REMOTE_GAP });
    stream::iter(batches).map(read).buffer_unordered(BATCHES_AT_ONCE).try_collect().await
}

fn batches(arrays: Vec<Arc<NpzArray>>, gap: u64) -> Vec<Batch> {
    let mut headers: Vec<_> = (arrays.into_iter().filter(|array| !array.tensor.initialized()))
        .filter_map(|array| Some((array.member.header_range(PREFIX_BYTES).ok()?, array)))
        .collect();
    headers.sort_unstable_by_key(|(range, _)| range.start);
    let mut batches: Vec<Batch> = Vec::new();
    for (range, array) in headers {
        match batches.last_mut() {
            Some(last)
                if range.start <= last.range.end.saturating_add(gap)
                    && range.end - last.range.start <= MAX_BATCH_BYTES =>
            {
                last.range.end = last.range.end.max(range.end);
                last.headers.push((range, array));
            }
            _ => batches.push(Batch { range: range.clone(), headers: vec![(range, array)] }),
        }
    }
    batches
}
