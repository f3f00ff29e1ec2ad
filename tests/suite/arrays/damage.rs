//! Groups with a member that cannot be read, or with links that never end.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::{StreamExt, stream};
use hyperslab::store::{BoxFuture, BoxStream, Capabilities, Entry, Get, List, Object, Store};
use hyperslab::{Array, DataType, Error, ErrorKind, Group, Location, Slab};

use super::zipped::zip;

#[track_caller]
fn assert_says(error: Error, kind: ErrorKind, words: &[&str]) {
    let message = error.to_string().replace('\\', "/");
    assert!(error.kind() == kind && words.iter().all(|word| message.contains(word)), "{error:?}");
}

async fn assert_only_bad_fails(group: &Group, words: &[&str]) {
    assert_says(group.children().await.unwrap_err(), ErrorKind::Corrupt, words);
    assert_says(group.arrays().await.unwrap_err(), ErrorKind::Corrupt, words);
    assert_says(group.array("bad").await.unwrap_err(), ErrorKind::Corrupt, words);
    let good = group.array("good").await.unwrap();
    assert_eq!(good.read(..).await.unwrap(), Slab::scalar(7_u8));
}

#[tokio::test]
async fn a_listing_names_the_document_that_is_damaged_and_its_siblings_open() {
    let no_shape = r#"{"zarr_format": 2, "shape": "wide"}"#;
    let cases = [("{", "JSON", false), (no_shape, "`shape`", false), (no_shape, "`shape`", true)];
    for (document, cause, consolidated) in cases {
        let folder = tempfile::tempdir().unwrap();
        let group = Group::create(folder.path()).await.unwrap();
        for name in ["bad", "good"] {
            let builder = Array::builder([0_u64; 0], DataType::UInt8).fill_value(7_u8);
            builder.create_in(&group, name).await.unwrap();
        }
        fs::write(folder.path().join("bad/.zarray"), document).unwrap();
        if consolidated {
            group.consolidate().await.unwrap();
        }
        let group = Group::open(folder.path()).await.unwrap();
        assert_only_bad_fails(&group, &["bad/.zarray: ", cause]).await;
    }
}

#[tokio::test]
async fn a_listing_names_the_npz_member_that_is_damaged_and_its_siblings_open() {
    let (folder, good) = (tempfile::tempdir().unwrap(), Slab::scalar(7_u8).to_npy().unwrap());
    let path = folder.path().join("a.npz");
    // With a name that is no path, all headers are read when the file is opened.
    for third in ["usual.npy", "../up.npy"] {
        let file = zip(&[("bad.npy", b"no npy"), ("good.npy", &good), (third, &good)]);
        fs::write(&path, file).unwrap();
        let group = Group::open(&path).await.unwrap();
        assert_only_bad_fails(&group, &["a.npz (bad): ", "not an npy file"]).await;
    }
}

#[tokio::test]
async fn an_npz_member_that_cannot_be_read_is_listed_but_never_copied() {
    let (folder, good) = (tempfile::tempdir().unwrap(), Slab::scalar(7_u8).to_npy().unwrap());
    for (descr, cause) in [("|O", "pickle"), ("<f16", "f16")] {
        let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': (1,)}}\n");
        let odd = [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes(), &[0; 16]];
        let file = zip(&[("good.npy", &good), ("odd.npy", &odd.concat())]);
        let group = Group::open(Location::from_bytes(file)).await.unwrap();
        let arrays = group.arrays().await.unwrap();
        assert_says(arrays[1].read(..).await.unwrap_err(), ErrorKind::Unsupported, &[cause]);

        for name in ["a.zip", "a.zarr", "a.npz", "a.safetensors"] {
            let copy = hyperslab::copy(group.clone(), folder.path().join(name));
            assert_says(copy.run().await.unwrap_err(), ErrorKind::Unsupported, &["odd"]);
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0, "{name}");
        }
    }
}

#[cfg(unix)]
#[tokio::test]
async fn two_groups_that_link_to_each_other_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let group = Group::create(folder.path()).await.unwrap();
    for (name, other) in [("a", "../b"), ("b", "../a")] {
        group.create_group(name).await.unwrap();
        std::os::unix::fs::symlink(other, folder.path().join(name).join("other")).unwrap();
    }
    assert_eq!(group.children().await.unwrap().len(), 2);
    assert_says(group.descendants().await.unwrap_err(), ErrorKind::TooLarge, &["loop of links"]);
}

/// Every folder is a group with `width` more in it, as when groups link to one another.
#[derive(Debug)]
struct Multiplying {
    width: usize,
    listings: AtomicUsize,
}

impl Store for Multiplying {
    fn get<'a>(&'a self, key: &'a str, _: Get) -> BoxFuture<'a, Option<Object>> {
        let group = || Object::from_bytes(r#"{"zarr_format": 2}"#);
        Box::pin(async move { Ok(key.ends_with(".zgroup").then(group)) })
    }

    fn list<'a>(&'a self, folder: &'a str, _: List) -> BoxStream<'a, Entry> {
        assert!(self.listings.fetch_add(1, Ordering::Relaxed) < 20_000, "the walk goes on");
        stream::iter(0..self.width)
            .map(move |name| Ok(Entry::folder(format!("{folder}/{name}"))))
            .boxed()
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.list = true;
        capabilities
    }
}

#[tokio::test]
async fn groups_that_multiply_are_refused_long_before_the_depth_limit() {
    for width in [2, 1500] {
        let store = Multiplying { width, listings: AtomicUsize::new(0) };
        let group = Group::open(Location::in_store(store, "root")).await.unwrap();
        assert_says(
            group.descendants().await.unwrap_err(),
            ErrorKind::TooLarge,
            &["loop of links"],
        );
    }
}
