//! Exports of arrays and groups.

use std::sync::Arc;

use parking_lot::Mutex;

use super::*;
use crate::ops::cut::Cut;
use crate::ops::progress::Observer;
use crate::store::{MemoryStore, Put, Store};
use crate::{Array, Compressor, DataType, ErrorKind, Group, Location, Node, Result, Slab};

fn at(store: &MemoryStore, path: &str) -> Location {
    Location::in_store(Arc::new(store.clone()), path)
}

async fn export_whole(
    node: &Node,
    dest: &Location,
    overwrite: bool,
    observer: Observer,
) -> Result<()> {
    export(node, Cut::default().members(node).await?, dest, overwrite, 1 << 30, observer).await
}

async fn quietly(node: impl Into<Node>, dest: &Location) -> Result<()> {
    export_whole(&node.into(), dest, false, Observer::default()).await
}

fn counting(shape: &[u64]) -> Slab {
    Slab::from_vec(shape, (0..shape.iter().product::<u64>() as u32).collect()).unwrap()
}

/// A group with `top`, which is all written, and `deep/sparse`, of which one chunk is.
async fn survey(store: &MemoryStore) -> Group {
    let group = Group::create(at(store, "survey.zarr")).await.unwrap();
    group.update_attributes([("depths", [10, 20])]).await.unwrap();
    let top = Array::builder([5, 7], DataType::UInt32).chunks([2, 3]);
    let top = top.compressor(Compressor::zstd(1)).create_in(&group, "top").await.unwrap();
    top.write(.., counting(&[5, 7])).await.unwrap();
    top.update_attributes([("units", "m")]).await.unwrap();
    let sparse = Array::builder([6], DataType::UInt32).chunks([2]);
    sparse
        .create_in(&group, "deep/sparse")
        .await
        .unwrap()
        .write(2..4, counting(&[2]))
        .await
        .unwrap();
    group
}

#[tokio::test]
async fn a_group_keeps_its_values_in_every_format() {
    let store = MemoryStore::new();
    let group = Node::from(survey(&store).await);
    for name in ["out.npz", "OUT.SafeTensors", "out.zarr.zip"] {
        let (dest, last) = (at(&store, name), Arc::new(Mutex::new(None)));
        assert!(is_export(&dest));
        let told = last.clone();
        let observer = Observer::new(move |now| *told.lock() = Some((now.done(), now.total())));
        export_whole(&group, &dest, false, observer).await.unwrap();
        assert_eq!(*last.lock(), Some((41 * 4, 41 * 4)), "{name}");

        let arrays = Group::open(dest).await.unwrap().arrays().await.unwrap();
        assert_eq!(arrays.iter().map(Array::path).collect::<Vec<_>>(), ["deep/sparse", "top"]);
        let (sparse, top) = (arrays[0].read(..).await.unwrap(), arrays[1].read(..).await.unwrap());
        assert_eq!(sparse.as_slice::<u32>().unwrap(), [0, 0, 0, 1, 0, 0], "{name}");
        assert_eq!((top.shape(), top.as_bytes()), (&[5, 7][..], counting(&[5, 7]).as_bytes()));
    }
    let tensors = Group::open(at(&store, "OUT.SafeTensors")).await.unwrap();
    let depths: Vec<u8> =
        serde_json::from_str(tensors.attributes()["depths"].as_str().unwrap()).unwrap();
    assert_eq!(depths, [10, 20]);
    assert!(!is_export(&at(&store, "out.zarr")));
}

#[tokio::test]
async fn a_zip_takes_chunks_as_they_are_stored() {
    let store = MemoryStore::new();
    let group = survey(&store).await;
    store.put("survey.zarr/top/0.0", Put::new("not zstd")).await.unwrap();
    quietly(group.clone(), &at(&store, "out.zip")).await.unwrap();

    let zipped = Group::open(at(&store, "out.zip")).await.unwrap();
    assert_eq!(zipped.attributes(), group.attributes());
    for path in ["top", "deep/sparse"] {
        let (from, to) = (group.array(path).await.unwrap(), zipped.array(path).await.unwrap());
        assert_eq!(to.stored_chunks().await.unwrap(), from.stored_chunks().await.unwrap());
        assert_eq!((to.codecs(), to.attributes()), (from.codecs(), from.attributes()));
    }
}

#[tokio::test]
async fn a_lone_array_is_named_after_its_folder() {
    let store = MemoryStore::new();
    let group = survey(&store).await;
    quietly(group.array("top").await.unwrap(), &at(&store, "a.safetensors")).await.unwrap();
    let file = Group::open(at(&store, "a.safetensors")).await.unwrap();
    assert_eq!(file.array("top").await.unwrap().shape(), [5, 7]);
    assert_eq!(file.attributes()["units"].as_str(), Some("m"));

    quietly(group.group("deep").await.unwrap(), &at(&store, "deep.npz")).await.unwrap();
    assert_eq!(Array::open(at(&store, "deep.npz/sparse")).await.unwrap().shape(), [6]);
}

#[tokio::test]
async fn a_file_is_cut_into_chunks_for_a_zip() {
    let store = MemoryStore::new();
    let shapes: [&[u64]; 5] = [&[], &[0, 3], &[2, 0], &[600_001], &[2, 601, 1000]];
    for (index, shape) in shapes.into_iter().enumerate() {
        let (npy, zip) = (at(&store, &format!("{index}.npy")), at(&store, &format!("{index}.zip")));
        let slab = counting(shape);
        slab.save(&npy).await.unwrap();
        quietly(Array::open(npy).await.unwrap(), &zip).await.unwrap();
        let zipped = Array::open(zip).await.unwrap();
        assert!(zipped.chunks().iter().product::<u64>() * 4 <= 2 << 20);
        assert_eq!(zipped.shape(), shape);
        assert!(zipped.read(..).await.unwrap().as_bytes() == slab.as_bytes(), "{shape:?}");
    }
}

#[tokio::test]
async fn a_failed_export_leaves_the_old_file_and_nothing_else() {
    let (store, folder) = (MemoryStore::new(), tempfile::tempdir().unwrap());
    let top = Node::from(survey(&store).await.array("top").await.unwrap());
    store.put("survey.zarr/top/2.2", Put::new("not zstd")).await.unwrap();
    let path = folder.path().join("top.npy");
    std::fs::write(&path, "old").unwrap();

    let error =
        export_whole(&top, &Location::new(&path), true, Observer::default()).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Corrupt);
    assert!(error.to_string().contains("top/2.2"), "{error}");
    assert_eq!(std::fs::read(&path).unwrap(), b"old");
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}
