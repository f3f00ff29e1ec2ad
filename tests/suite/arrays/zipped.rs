//! Zip files made in memory.

/// A zip of stored members, with their names as given.
pub fn zip(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = rawzip::ZipArchiveWriter::new(Vec::new());
    for (name, content) in members {
        let name = rawzip::path::EntryPath::verbatim(name.as_bytes());
        let (mut entry, config) = zip.new_file(name).start().unwrap();
        let mut writer = config.wrap(&mut entry);
        std::io::Write::write_all(&mut writer, content).unwrap();
        let (_, descriptor) = writer.finish().unwrap();
        entry.finish(descriptor).unwrap();
    }
    zip.finish().unwrap()
}

#[tokio::test]
async fn a_zip_that_only_wraps_a_store_is_looked_through() {
    use hyperslab::{Array, Dataset, Group, Location};

    let array = br#"{"zarr_format": 2, "shape": [2], "chunks": [2], "dtype": "<i4", "order": "C"}"#;
    let (values, group) = (b"\x01\0\0\0\x02\0\0\0", br#"{"zarr_format": 2}"#);
    let members: [(&str, &[u8]); 5] = [
        ("d.zarr/a/.zarray", array),
        ("d.zarr/a/0", values),
        ("__MACOSX/d.zarr/._.zgroup", b"\0\x05\x16\x07"),
        ("d.zarr/.zgroup", group),
        (".zgroup", group),
    ];
    let first = |count: usize| Location::from_bytes(zip(&members[..count]));
    let read = async |array: Array| array.read(..).await.unwrap().to_vec::<i32>().unwrap();
    assert_eq!(read(Array::open(first(3)).await.unwrap()).await, [1, 2]);

    let root = Group::open(first(4)).await.unwrap();
    assert_eq!(root.child_names().await.unwrap(), ["d.zarr"]);
    assert_eq!(root.array("a").await.unwrap().path(), "d.zarr/a");
    let dataset = Dataset::open(first(4)).await.unwrap();
    assert_eq!(dataset.variables().len(), 1);
    assert_eq!(read(dataset.group().array("a").await.unwrap()).await, [1, 2]);

    let with_own_root = Group::open(first(5)).await.unwrap();
    assert_eq!((root.wrapped_path(), with_own_root.wrapped_path()), (Some("d.zarr"), None));
    assert!(with_own_root.array("a").await.is_err());
}

#[tokio::test]
async fn a_chunk_whose_name_is_past_the_limits_is_an_error_and_no_fill() {
    use hyperslab::{ErrorKind, Group, Location};

    let array = br#"{"zarr_format": 2, "shape": [1, 1, 1, 1, 1], "chunks": [1, 1, 1, 1, 1],
        "dtype": "|u1", "order": "C", "fill_value": 0, "dimension_separator": "/"}"#;
    let read = async |path: &str| -> hyperslab::Result<Vec<u8>> {
        let (document, chunk) = (format!("{path}/.zarray"), format!("{path}/0/0/0/0/0"));
        let members: [(&str, &[u8]); 3] =
            [(".zgroup", br#"{"zarr_format": 2}"#), (&document, array), (&chunk, b"\x07")];
        let root = Group::open(Location::from_bytes(zip(&members))).await?;
        root.array(path).await?.read(..).await?.to_vec()
    };
    // The chunk's name adds 10 bytes in 5 segments, and so passes a limit before the document's.
    for longest in ["a".repeat(1014), ["a"; 59].join("/")] {
        assert_eq!(read(&longest).await.unwrap(), [7]);
        let error = read(&format!("{longest}/a")).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TooLarge);
        assert!(error.to_string().contains("over 1024 bytes or 64 segments"), "{error}");
    }
}
