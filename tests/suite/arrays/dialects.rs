//! Stores as other programs leave them, and calls that must be refused.

use std::sync::Arc;

use hyperslab::{Array, Compressor, DataType, ErrorKind, Location, Slab};

use super::watched::Watched;
use super::zipped::zip;

async fn store_with(compressor: &str, shape: &str, chunks: &str) -> Arc<Watched> {
    let store = Arc::new(Watched::default());
    let members = format!(r#""shape": {shape}, "chunks": {chunks}, "compressor": {compressor}"#);
    store
        .set(
            "a/.zarray",
            format!(r#"{{"zarr_format": 2, "dtype": "|u1", "order": "C", {members}}}"#),
        )
        .await;
    store
}

#[tokio::test]
async fn gdal_spells_a_switch_as_a_word() {
    let store = store_with(r#"{"id": "zstd", "level": 13, "checksum": "NO"}"#, "[2]", "[2]").await;
    store.set("a/0", zstd::bulk::compress(&[4, 2], 1).unwrap()).await;
    assert_eq!(
        Array::open(store.at("a")).await.unwrap().read(..).await.unwrap().as_bytes(),
        [4, 2]
    );
}

#[tokio::test]
async fn an_array_with_an_unknown_codec_opens_and_its_read_names_the_codec() {
    let store = store_with(r#"{"id": "sprocket"}"#, "[2]", "[2]").await;
    let error = Array::open(store.at("a/.zarray")).await.unwrap().read(..).await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unsupported && error.to_string().contains("sprocket"),
        "{error}"
    );
}

#[tokio::test]
async fn a_huge_sparse_array_serves_a_window_and_refuses_a_whole_read() {
    let store = store_with("null", "[2000000, 1000000]", "[2, 1]").await;
    store.set("a/999999.5", [8, 9]).await;
    let array = Array::open(store.at("a")).await.unwrap();
    assert_eq!(array.read((1_999_998.., 4..6)).await.unwrap().as_bytes(), [0, 8, 0, 9]);
    assert_eq!(array.read(..).await.unwrap_err().kind(), ErrorKind::TooLarge);
}

#[tokio::test]
async fn what_is_no_array_is_named() {
    let store = store_with(r#"{"id": "zlib"}"#, "[2]", "[2]").await;
    store.set("a/0", "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 2\n").await;
    store.set("v4/zarr.json", r#"{"zarr_format": 4}"#).await;
    let read = async |place: Location| Array::open(place).await?.read(..).await;
    for (place, kind, word) in [
        (store.at("a"), ErrorKind::Corrupt, "a/0: this is a Git LFS pointer"),
        (store.at("v4"), ErrorKind::Unsupported, "version 4"),
        (
            " https://me:secret@127.0.0.1/a?secret".into(),
            ErrorKind::InvalidInput,
            "https://127.0.0.1/a: this",
        ),
        (store.at("none"), ErrorKind::NotFound, "none: no array"),
        (store.at("a").with_option("strikt", true), ErrorKind::InvalidInput, "strikt"),
        (store.at("a").with_option("retry_seconds", "soon"), ErrorKind::InvalidInput, "soon"),
    ] {
        let error = read(place).await.unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(word), "{error:?}");
    }
}

#[tokio::test]
async fn a_write_neither_casts_nor_broadcasts() {
    let store = store_with("null", "[2, 2]", "[2, 2]").await;
    let array = Array::open(store.at("a")).await.unwrap();
    let kind = async |values| array.write(.., values).await.unwrap_err().kind();
    assert_eq!(kind(Slab::from_vec([2, 2], vec![1_i8; 4]).unwrap()).await, ErrorKind::TypeMismatch);
    assert_eq!(
        kind(Slab::from_vec([2], vec![1_u8; 2]).unwrap()).await,
        ErrorKind::InvalidSelection
    );
    assert_eq!(store.content("a/0.0").await, None);
}

#[tokio::test]
async fn bad_settings_are_refused_before_anything_is_deleted() {
    let store = store_with("null", "[2]", "[2]").await;
    let good = Array::builder([4], DataType::UInt8).overwrite(true);
    for bad in [
        good.clone().shape([-1]),
        good.clone().chunks([0]),
        good.clone().chunks([2, 2]),
        good.clone().chunks([1_u64 << 40]),
        good.clone().fill_value(256),
        good.clone().separator('-'),
        good.clone().compressor(Compressor::gzip(10)),
        good.clone().dimension_names(["x", "y"]),
    ] {
        let error = bad.create(store.at("a")).await.unwrap_err();
        assert_ne!(error.kind(), ErrorKind::Corrupt, "{error}");
    }
    assert_eq!(Array::open(store.at("a")).await.unwrap().shape(), [2]);
}

#[tokio::test]
async fn a_twin_has_the_same_metadata() {
    let store = Arc::new(Watched::default());
    let builder =
        Array::builder([5, 3], DataType::Int16).chunks([2, 3]).compressor(Compressor::zstd(7));
    let array =
        builder.dimension_names(["t", "x"]).separator('/').create(store.at("a")).await.unwrap();
    assert_eq!(array.fill_value(), None);
    Array::builder_like(&array).create(store.at("b")).await.unwrap();
    for name in [".zarray", ".zattrs"] {
        assert_eq!(
            store.content(&format!("b/{name}")).await.unwrap(),
            store.content(&format!("a/{name}")).await.unwrap()
        );
    }
}

#[tokio::test]
async fn a_zipped_store_may_spell_its_names_as_windows_or_tar_does() {
    let document = store_with("null", "[2]", "[2]").await.content("a/.zarray").await.unwrap();
    for folder in ["a\\", "./a/"] {
        let bytes =
            zip(&[(&format!("{folder}.zarray"), &document), (&format!("{folder}0"), &[4, 2])]);
        let group = hyperslab::Group::open(Location::from_bytes(bytes)).await.unwrap();
        assert_eq!(group.array("a").await.unwrap().read(..).await.unwrap().as_bytes(), [4, 2]);
    }
}
