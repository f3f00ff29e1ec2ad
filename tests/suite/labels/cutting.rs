//! Copying a part of an array or of a dataset.

use hyperslab::store::MemoryStore;
use hyperslab::{
    Array, DataType, Engine, ErrorKind, Group, Location, Order, Query, Selection, Slab, copy,
};

use super::{add, group, list};
use crate::arrays::zipped::zip;
use crate::service::support::{Watched, counting};

fn unused() -> Location {
    Location::in_store(MemoryStore::new(), "")
}

#[tokio::test]
async fn a_cut_of_an_array_holds_what_a_read_gives() {
    let plain = Array::builder([9, 8, 7], DataType::UInt32)
        .chunks([2, 4, 3])
        .dimension_names(["t", "y", "x"]);
    for builder in
        [plain.clone(), plain.clone().order(Order::F), plain.order(Order::F).shards([4, 8, 6])]
    {
        let array = builder.create(unused()).await.unwrap();
        array.write(..7, counting([7, 8, 7], 1)).await.unwrap();
        for text in ["1:, 3:6", "2, ::3, [6, 0, 0]", "8, 1, 1", "y=5:5"] {
            let (selection, dest): (Selection, _) = (text.parse().unwrap(), unused());
            copy(&array, &dest).select(selection.clone()).memory(2000).run().await.unwrap();
            let cut = Array::open(dest).await.unwrap();
            assert_eq!(
                cut.read(..).await.unwrap(),
                array.read(&selection).await.unwrap(),
                "{text}"
            );
            let names = array.dimension_names_of(&selection).unwrap();
            assert_eq!(cut.dimension_names().unwrap_or_default(), names.unwrap(), "{text}");
        }
    }
}

#[tokio::test]
async fn a_cut_fetches_only_the_chunks_that_it_needs_and_each_once() {
    let (store, engine) = (Watched::new(), Engine::builder().build().unwrap());
    let array = Array::builder([100, 100], DataType::UInt32).chunks([10, 10]);
    let array = array.create(store.at("", &engine)).await.unwrap();
    array.write(.., counting([100, 100], 0)).await.unwrap();
    store.take_keys();
    copy(&array, unused()).select(Selection::from((5..35, 5..35))).run().await.unwrap();
    assert_eq!(store.take_keys().len(), 16);
}

#[tokio::test]
async fn variables_bring_their_coordinates_and_groups_beneath_share_dimensions() {
    let group = group().await;
    add(&group, "x", "x", list([10, 20, 30]), r#""bounds": "edges""#).await;
    add(&group, "edges", "x side", Slab::from_vec([3, 2], (0..6).collect()).unwrap(), "").await;
    add(&group, "y", "y", list([1]), "").await;
    add(&group, "v", "x", list([1, 2, 3]), "").await;
    add(&group, "inner/w", "x", list([4, 5, 6]), "").await;
    let cut = |dest: &Location| copy(&group, dest).select(Query::all().at("x", 20..));
    let (all, some) = (unused(), unused());
    cut(&all).run().await.unwrap();
    let inner = Group::open(all).await.unwrap().array("inner/w").await.unwrap();
    assert_eq!(inner.read(..).await.unwrap(), list([5, 6]));

    add(&group, "inner/x", "x", list([7, 8, 9]), "").await;
    assert_eq!(cut(&unused()).run().await.unwrap_err().kind(), ErrorKind::InvalidSelection);
    cut(&some).variables(["v"]).run().await.unwrap();
    let nodes = Group::open(some).await.unwrap().descendants().await.unwrap();
    assert_eq!(Vec::from_iter(nodes.iter().map(|node| node.path())), ["edges", "v", "x"]);
}

#[tokio::test]
async fn a_dataset_in_a_zipped_folder_is_cut_like_any_other() {
    let array = br#"{"zarr_format": 2, "shape": [2], "chunks": [2], "dtype": "<i4", "order": "C"}"#;
    let names = br#"{"_ARRAY_DIMENSIONS": ["x"]}"#;
    let members: [(&str, &[u8]); 9] = [
        ("d.zarr/.zgroup", br#"{"zarr_format": 2}"#),
        ("d.zarr/v/.zarray", array),
        ("d.zarr/v/.zattrs", names),
        ("d.zarr/v/0", b"\x01\0\0\0\x02\0\0\0"),
        ("d.zarr/w/.zarray", array),
        ("d.zarr/w/.zattrs", names),
        ("d.zarr/x/.zarray", array),
        ("d.zarr/x/.zattrs", names),
        ("d.zarr/x/0", b"\x0a\0\0\0\x14\0\0\0"),
    ];
    let (root, dest) = (Group::open(Location::from_bytes(zip(&members))).await.unwrap(), unused());
    copy(&root, &dest).select(Query::all().at("x", 20..)).variables(["v"]).run().await.unwrap();
    let arrays = Group::open(dest).await.unwrap().arrays().await.unwrap();
    assert_eq!(Vec::from_iter(arrays.iter().map(Array::path)), ["d.zarr/v", "d.zarr/x"]);
    assert_eq!(arrays[0].read(..).await.unwrap(), list([2]));
    assert_eq!(arrays[1].read(..).await.unwrap(), list([20]));
}
