//! Saving slabs as npy, npz, safetensors and zip files.

use std::convert::Infallible;

use bytes::Bytes;
use futures::{TryStreamExt, stream};
use half::bf16;
use hyperslab::{Attribute, Bundle, DataType, ErrorKind, Group, Slab};

#[tokio::test]
async fn safetensors_are_ordered_and_padded_as_the_package_does() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.safetensors");
    let bundle = Bundle::new()
        .slab("a", Slab::scalar(true))
        .slab("c", Slab::from_vec([1], vec![3_i16]).unwrap())
        .slab("b", Slab::from_vec([1, 1], vec![2_i16]).unwrap())
        .slab("z", Slab::scalar(1_u32))
        .attributes([("name", Attribute::from("x")), ("step", Attribute::from(7))]);
    tokio::spawn(bundle.save(path.clone())).await.unwrap().unwrap();

    let header = concat!(
        r#"{"__metadata__":{"name":"x","step":"7"},"#,
        r#""z":{"dtype":"U32","shape":[],"data_offsets":[0,4]},"#,
        r#""b":{"dtype":"I16","shape":[1,1],"data_offsets":[4,6]},"#,
        r#""c":{"dtype":"I16","shape":[1],"data_offsets":[6,8]},"#,
        r#""a":{"dtype":"BOOL","shape":[],"data_offsets":[8,9]}}"#,
    );
    let header = format!("{header:256}");
    let expected = [&256_u64.to_le_bytes(), header.as_bytes(), &[1, 0, 0, 0, 2, 0, 3, 0, 1]];
    assert_eq!(std::fs::read(path).unwrap(), expected.concat());
}

#[tokio::test]
async fn names_come_back_verbatim() {
    let folder = tempfile::tempdir().unwrap();
    let usual = ["a/0", "dense/bias:0", "größe 1"];
    let files = [
        ("a.zip", vec![]),
        ("a.npz", vec!["a"]),
        ("a.safetensors", vec!["a", "../up", "/root/x", "a//b", "quo\"te\\"]),
    ];
    for (file, more) in files {
        let (path, mut names) = (folder.path().join(file), [&usual[..], &more].concat());
        names.sort_unstable();
        let slabs = names.iter().zip(0_u8..).map(|(&name, value)| (name, Slab::scalar(value)));
        slabs.collect::<Bundle>().save(&path).await.unwrap();

        let group = Group::open(&path).await.unwrap();
        assert_eq!(group.arrays().await.unwrap().len(), names.len(), "{file}");
        for (name, value) in names.iter().zip(0_u8..) {
            let slab = group.array(name).await.unwrap().read(..).await.unwrap();
            assert_eq!(slab.as_bytes(), [value], "{name} in {file}");
        }
    }
}

#[tokio::test]
async fn what_a_format_cannot_hold_is_refused_before_anything_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let one = |name| Bundle::new().slab(name, Slab::scalar(1_u8));
    let strings = Slab::from_strings([1], ["a"]).unwrap();
    let cases = [
        ("a.npz", one("a").slab("b", Slab::scalar(bf16::ONE)), "bfloat16"),
        ("a.safetensors", one("a").slab("b", strings), "no type for"),
        ("a.safetensors", one("__metadata__"), "reserves"),
        ("a.npy", one("a").slab("b", Slab::scalar(1_u8)), "one array, not 2"),
        ("a.npz", one("../a"), "no safe name"),
        ("a.zip", one("/a"), "no safe name"),
        ("a.zip", one("a").slab("a/b", Slab::scalar(1_u8)), "inside the array"),
        ("a.npz", one(""), "empty"),
        ("a.bin", one("a"), "must end in"),
    ];
    for (file, bundle, cause) in cases {
        let error = bundle.save(folder.path().join("new").join(file)).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 0);
}

#[tokio::test]
async fn a_file_is_replaced_only_on_request() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("A.NPY");
    let stored = || Slab::from_npy(std::fs::read(&path).unwrap()).unwrap().into_bytes();
    Slab::scalar(1_u8).save(&path).await.unwrap();
    let error = Slab::scalar(2_u8).save(&path).await.unwrap_err();
    assert_eq!((error.kind(), stored()[0]), (ErrorKind::AlreadyExists, 1));
    Bundle::new().slab("a", Slab::scalar(3_u8)).overwrite(true).save(&path).await.unwrap();
    assert_eq!(stored()[0], 3);
}

#[test]
fn an_npy_header_is_aligned_and_has_the_lowest_version_that_fits() {
    let text = "{'descr': '<f4', 'fortran_order': False, 'shape': (3,), }";
    let expected = [&b"\x93NUMPY\x01\x00\x76\x00"[..], format!("{text:117}\n").as_bytes()].concat();
    assert_eq!(DataType::Float32.npy_header([3]).unwrap(), expected);

    for (name, version) in [("é".to_owned(), 1), ("n".repeat(70_000), 2), ("名".to_owned(), 3)] {
        let record: DataType = format!("[('{name}', '<i2')]").parse().unwrap();
        let header = record.npy_header([1]).unwrap();
        assert_eq!((header[6], header.len() % 64), (version, 0));
        assert_eq!(Slab::from_npy([header, vec![0; 2]].concat()).unwrap().data_type(), &record);
    }
}

#[tokio::test]
async fn npy_streams_in_pieces_of_any_size() {
    let slab = Slab::from_vec([2, 3], vec![1_i64, 2, 3, 4, 5, 6]).unwrap();
    let file = slab.to_npy_stream().unwrap().try_collect::<Vec<_>>().await.unwrap().concat();
    assert_eq!(file, slab.to_npy().unwrap());
    let pieces = |bytes: &[u8], len| {
        let pieces = bytes.chunks(len).map(Bytes::copy_from_slice).map(Ok::<_, Infallible>);
        stream::iter(pieces.collect::<Vec<_>>())
    };
    for len in [1, 7, 1000] {
        let decoded = Slab::from_npy_stream(pieces(&file, len)).await.unwrap();
        assert_eq!((decoded.shape(), decoded.as_bytes()), (slab.shape(), slab.as_bytes()));
    }
    for len in 0..file.len() {
        let error = Slab::from_npy_stream(pieces(&file[..len], 5)).await.unwrap_err();
        assert!(error.to_string().contains("truncated"), "{error}");
    }
}
