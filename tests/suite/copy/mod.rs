//! `copy` and `verify` through the public API.

mod exports;
mod formats;
mod guards;
mod rechunk;
mod shards;
mod stores;
mod vanishing;
mod verify;

use std::collections::BTreeSet;
use std::sync::Arc;

use futures::TryStreamExt;
use hyperslab::store::{List, Store};
use hyperslab::{Array, Compressor, DataType, ErrorKind, Location, Result, Slab, ZarrFormat};

use crate::arrays::watched::Watched;

fn store() -> Arc<Watched> {
    Arc::default()
}

/// 1, 2, 3 and so on, in C order.
fn counting(shape: &[u64]) -> Slab {
    let len = shape.iter().product::<u64>() as i32;
    Slab::from_vec(shape, (1..=len).collect()).unwrap()
}

async fn filled(place: impl Into<Location>, shape: &[u64], chunks: &[u64]) -> Array {
    let builder = Array::builder(shape, DataType::Int32).compressor(Compressor::zstd(1));
    let array = builder.chunks(chunks).create(place).await.unwrap();
    array.write(.., counting(shape)).await.unwrap();
    array
}

async fn sharded(
    place: impl Into<Location>,
    shape: &[u64],
    chunks: &[u64],
    shards: &[u64],
) -> Array {
    let builder = Array::builder(shape, DataType::Int32).compressor(Compressor::zstd(1));
    let array = builder.chunks(chunks).shards(shards).create(place).await.unwrap();
    array.write(.., counting(shape)).await.unwrap();
    array
}

/// The coordinates of the stored chunks.
async fn stored(place: impl Into<Location>) -> BTreeSet<Vec<u64>> {
    let chunks = Array::open(place).await.unwrap().stored_chunks().await.unwrap();
    chunks.iter().map(|chunk| chunk.coords().to_vec()).collect()
}

async fn values(place: impl Into<Location>) -> Slab {
    Array::open(place).await.unwrap().read(..).await.unwrap()
}

/// The keys beneath a folder, from there and sorted.
async fn keys(store: &Watched, folder: &str) -> Vec<String> {
    let mut all = List::default();
    all.recursive = true;
    let entries: Vec<_> = store.inner.list(folder, all).try_collect().await.unwrap();
    let mut keys: Vec<_> =
        entries.iter().map(|entry| entry.key[folder.len() + 1..].to_owned()).collect();
    keys.sort();
    keys
}

/// The requests for chunks in a folder since the last look.
fn chunk_reads(store: &Watched, folder: &str) -> usize {
    let is_chunk = |key: &str| {
        let name = key.strip_prefix(folder).and_then(|rest| rest.strip_prefix('/'));
        name.is_some_and(|name| name.starts_with(|first: char| first.is_ascii_digit()))
    };
    store.take_log().iter().filter(|(key, _)| is_chunk(key)).count()
}

#[track_caller]
fn refused(outcome: Result<()>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}
