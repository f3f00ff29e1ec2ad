//! A source that is moved, or loses a chunk, while it is copied.

use std::sync::Mutex;

use futures::FutureExt;
use hyperslab::{CopyBuilder, Group, copy};

use super::*;

/// Runs the job, and `meddle` once, when the first bytes are done or else right at the start.
async fn meddled(
    job: CopyBuilder,
    at_start: bool,
    meddle: impl FnOnce() + Send + 'static,
) -> Result<()> {
    let meddle = Mutex::new(Some(meddle));
    let job = job.on_progress(move |now| {
        meddle
            .lock()
            .unwrap()
            .take_if(|_| at_start || now.done() > 0)
            .into_iter()
            .for_each(|it| it());
    });
    job.memory(16 << 10).run().await
}

/// Each way to copy, with the name of its destination.
fn jobs(source: &Group, at: impl Fn(&str) -> Location) -> Vec<(&'static str, CopyBuilder)> {
    let job = |name| (name, copy(source, at(name)));
    let mut jobs = Vec::from(["a.npy", "a.npz", "a.safetensors", "a.zip", "same"].map(job));
    jobs.push(("rechunked", job("rechunked").1.chunks([3, 64])));
    jobs.push(("resharded", job("resharded").1.shards([4, 64])));
    jobs
}

/// A consolidated group with one array, whose rows are its chunks.
async fn group(place: Location, format: ZarrFormat, shape: [u64; 2]) -> Group {
    let version = if format == ZarrFormat::V3 { 3 } else { 2 };
    let group = Group::create(place.clone().with_option("zarr_format", version)).await.unwrap();
    let mut builder = Array::builder(shape, DataType::Int32).chunks([1, shape[1]]);
    if format == ZarrFormat::V3 {
        builder = builder.shards([2, shape[1]]);
    }
    builder.create_in(&group, "v").await.unwrap().write(.., counting(&shape)).await.unwrap();
    group.consolidate().await.unwrap();
    Group::open(place).await.unwrap()
}

#[tokio::test]
async fn a_source_that_is_moved_fails_every_copy() {
    for format in [ZarrFormat::V2, ZarrFormat::V3] {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| Location::new(folder.path().join(name)).with_option("fsync", false);
        let source = group(at("g"), format, [40, 64]).await;
        for (moved, at_start) in [("g", true), ("g", false), ("g/v", true), ("g/v", false)] {
            for (name, job) in jobs(&source, at) {
                let (old, new) = (folder.path().join(moved), folder.path().join("moved"));
                let paths = (old.clone(), new.clone());
                let rename = move || std::fs::rename(paths.0, paths.1).unwrap();
                let outcome = meddled(job.overwrite(true), at_start, rename).await;
                refused(outcome, ErrorKind::NotFound, "has gone");
                assert!(!name.contains('.') || !folder.path().join(name).exists(), "{name}");
                std::fs::rename(new, old).unwrap();
            }
        }
    }
}

#[tokio::test]
async fn a_listed_chunk_that_goes_fails_every_copy() {
    for (format, last) in [(ZarrFormat::V2, "g/v/599.0"), (ZarrFormat::V3, "g/v/c/299/0")] {
        let store = store();
        let source = group(store.at("g"), format, [600, 1024]).await;
        let content = store.content(last).await.unwrap();
        for (_, job) in jobs(&source, |name| store.at(name)) {
            let inner = store.inner.clone();
            let delete = move || inner.delete(last).now_or_never().unwrap().unwrap();
            refused(meddled(job, false, delete).await, ErrorKind::NotFound, last);
            store.set(last, &content).await;
        }
    }
}

#[tokio::test]
async fn without_listings_the_metadata_is_looked_for_again() {
    for (format, document) in [(ZarrFormat::V2, "g/v/.zarray"), (ZarrFormat::V3, "g/v/zarr.json")] {
        let (from, to) = (store(), store());
        let source = group(from.at("g"), format, [4, 64]).await;
        let content = from.content(document).await.unwrap();
        from.habits.lock().unwrap().cannot_list = true;
        for (_, job) in jobs(&source, |name| to.at(name)) {
            let inner = from.inner.clone();
            let delete = move || inner.delete(document).now_or_never().unwrap().unwrap();
            refused(
                meddled(job, false, delete).await,
                ErrorKind::NotFound,
                "g/v: the source's metadata",
            );
            from.set(document, &content).await;
        }
        // Some stores are published with nothing but their consolidated metadata.
        from.delete(document).await.unwrap();
        copy(&source, to.at("b")).run().await.unwrap();
        assert_eq!(values(to.at("b/v")).await, counting(&[4, 64]));
    }
}

#[tokio::test]
async fn nothing_is_overwritten_from_a_source_that_has_gone_or_changed() {
    let store = store();
    let source = filled(store.at("a"), &[4], &[2]).await;
    filled(store.at("b"), &[3], &[3]).await;
    let job = copy(&source, store.at("b")).overwrite(true);
    Array::builder([4], DataType::Float32).overwrite(true).create(store.at("a")).await.unwrap();
    refused(job.clone().run().await, ErrorKind::Conflict, "replaced");
    store.delete("a/.zarray").await.unwrap();
    refused(job.run().await, ErrorKind::NotFound, "has gone");
    assert_eq!(values(store.at("b")).await, counting(&[3]));
}

#[tokio::test]
async fn a_source_that_is_moved_does_not_pass_for_sound() {
    for format in [ZarrFormat::V2, ZarrFormat::V3] {
        let folder = tempfile::tempdir().unwrap();
        let (old, new) = (folder.path().join("g"), folder.path().join("moved"));
        let source = group(Location::new(&old), format, [4, 64]).await;
        let check = hyperslab::verify(source).on_progress(move |_| _ = std::fs::rename(&old, &new));
        refused(check.run().await.map(drop), ErrorKind::NotFound, "has gone");
    }
}

#[tokio::test]
async fn a_destination_that_is_moved_fails_the_copy_and_is_not_made_again() {
    for format in [ZarrFormat::V2, ZarrFormat::V3] {
        let folder = tempfile::tempdir().unwrap();
        let at = |name: &str| Location::new(folder.path().join(name)).with_option("fsync", false);
        let source = group(at("g"), format, [40, 64]).await;
        for (name, job) in jobs(&source, at).into_iter().filter(|(name, _)| !name.contains('.')) {
            let (old, new) =
                (folder.path().join(name), folder.path().join(format!("{name}.moved")));
            let outcome = meddled(job, true, move || std::fs::rename(old, new).unwrap()).await;
            assert_eq!(outcome.unwrap_err().kind(), ErrorKind::NotFound, "{name}");
            assert!(!folder.path().join(name).exists(), "{name}");
        }
    }
}

#[tokio::test]
async fn a_source_that_is_moved_fails_statistics_and_comparisons() {
    let folder = tempfile::tempdir().unwrap();
    let (old, new) = (folder.path().join("g"), folder.path().join("moved"));
    let source = group(Location::new(&old), ZarrFormat::V2, [4, 64]).await;
    let dataset = hyperslab::Dataset::from_group(&source).await.unwrap();
    let comparison =
        hyperslab::diff(&source, &source).on_progress(move |_| _ = std::fs::rename(&old, &new));
    refused(comparison.run().await.map(drop), ErrorKind::NotFound, "has gone");
    let statistics = dataset.variable("v").unwrap().statistics(hyperslab::Query::all()).await;
    refused(statistics.map(drop), ErrorKind::NotFound, "has gone");
}
