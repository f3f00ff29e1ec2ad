//! Opened files, below the catalog.

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use flate2::Compression;
use futures::TryStreamExt;
use rawzip::{CompressionMethod, ZipArchiveWriter};

use super::blob::Blob;
use super::*;
use crate::chunks::{ArraySnapshot, FileRange};
use crate::store::{ByteRange, Get, List, MemoryStore, Put, Store};
use crate::{DataType, ErrorKind, Location, Result};

/// A file opened from memory, as a remote one is, and from disk.
struct Twins {
    opened: [Opened; 2],
    memory: MemoryStore,
    folder: tempfile::TempDir,
}

impl Twins {
    async fn new(name: &str, content: &[u8]) -> Twins {
        let (memory, folder) = (MemoryStore::new(), tempfile::tempdir().unwrap());
        memory.put(name, Put::new(content.to_vec())).await.unwrap();
        std::fs::write(folder.path().join(name), content).unwrap();
        let open = async |location: Location| {
            let resolved = location.resolve().await.unwrap();
            open(&location, &resolved.client, &resolved.key).await.unwrap().unwrap()
        };
        let remote = open(Location::in_store(memory.clone(), name)).await;
        Twins { opened: [remote, open(folder.path().join(name).into()).await], memory, folder }
    }

    fn files(&self) -> [&File; 2] {
        self.opened.each_ref().map(as_file)
    }

    fn stores(&self) -> [&Arc<dyn Store>; 2] {
        self.opened.each_ref().map(|opened| match opened {
            Opened::Store(client, _) => &client.store,
            Opened::File(_) => panic!("it is no zipped store"),
        })
    }
}

fn as_file(opened: &Opened) -> &File {
    let Opened::File(file) = opened else { panic!("it is a zipped store") };
    file
}

async fn array(file: &File, path: &str) -> Result<Arc<ArraySnapshot>> {
    Ok(file.node(path).await?.unwrap().array.unwrap())
}

fn locate(array: &ArraySnapshot, coords: &[u64]) -> Option<Arc<dyn FileRange>> {
    array.file_range(coords)
}

async fn chunk(file: &File, path: &str) -> Arc<dyn FileRange> {
    locate(&array(file, path).await.unwrap(), &[0]).unwrap()
}

async fn fetch(file: &File, path: &str, range: Range<u64>) -> Result<Vec<u8>> {
    chunk(file, path).await.fetch(range).await.map(Vec::from)
}

async fn whole(file: &File, path: &str) -> Result<Vec<u8>> {
    fetch(file, path, 0..chunk(file, path).await.size()).await
}

async fn get(store: &Arc<dyn Store>, key: &str) -> Vec<u8> {
    let object = store.get(key, Get::default()).await.unwrap().unwrap();
    object.body.try_collect::<Vec<Bytes>>().await.unwrap().concat()
}

async fn keys(store: &Arc<dyn Store>) -> Vec<String> {
    let entries = store.list("", List { recursive: true, ..List::default() });
    entries.map_ok(|entry| entry.key).try_collect().await.unwrap()
}

fn npy(values: &[u8]) -> Vec<u8> {
    [&DataType::UInt8.npy_header([values.len()]).unwrap(), values].concat()
}

fn zip(members: &[(&str, &[u8])], deflate: bool) -> Vec<u8> {
    let mut archive = ZipArchiveWriter::new(Vec::new());
    for (name, content) in members {
        let (mut method, mut stored) = (CompressionMethod::STORE, content.to_vec());
        if deflate {
            let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(content).unwrap();
            (method, stored) = (CompressionMethod::DEFLATE, encoder.finish().unwrap());
        }
        let name = rawzip::path::EntryPath::verbatim(name.as_bytes());
        let (mut entry, _) = archive.new_file(name).compression_method(method).start().unwrap();
        entry.write_all(&stored).unwrap();
        let crc = zlib_rs::crc32::crc32(0, content);
        entry.finish(rawzip::DataDescriptorOutput::new(crc, content.len() as u64)).unwrap();
    }
    archive.finish().unwrap()
}

#[tokio::test]
async fn an_npy_is_an_array_of_one_chunk() {
    for file in Twins::new("values.bin", &npy(&[1, 2, 3, 4])).await.files() {
        let array = array(file, "").await.unwrap();
        assert_eq!(array.metadata.chunks, [4]);
        assert_eq!(array.metadata.descr.data_type, DataType::UInt8);
        assert_eq!(fetch(file, "", 1..4).await.unwrap(), [2, 3, 4]);
        assert_eq!(fetch(file, "", 3..4).await.unwrap(), [4]);
        assert_eq!(fetch(file, "", 1..9).await.unwrap_err().kind(), ErrorKind::Corrupt);
        assert!(locate(&array, &[1]).is_none());
    }
}

#[tokio::test]
async fn a_file_that_is_rewritten_in_place_fails_its_reads() {
    let twins = Twins::new("a.npy", &npy(&[1, 2])).await;
    let chunk = chunk(twins.files()[1], "").await;
    twins.memory.put("a.npy", Put::new(npy(&[3, 4]))).await.unwrap();
    std::fs::write(twins.folder.path().join("a.npy"), npy(&[3, 4, 5])).unwrap();
    for file in twins.files() {
        assert_eq!(whole(file, "").await.unwrap_err().kind(), ErrorKind::Conflict);
    }
    assert_eq!(chunk.read_at(0, &mut [0]).unwrap_err().kind(), ErrorKind::Conflict);
}

#[tokio::test]
async fn a_stored_member_is_checked_once_its_ranges_cover_it() {
    let mut content = zip(&[("x.npy", &[npy(b"abcdefgh"), b"tail".to_vec()].concat())], false);
    let at = content.windows(3).position(|bytes| bytes == b"abc").unwrap();
    content[at] = b'A';
    for file in Twins::new("a.npz", &content).await.files() {
        assert_eq!(fetch(file, "x", 3..8).await.unwrap(), b"defgh");
        let error = fetch(file, "x", 0..4).await.unwrap_err();
        assert!(error.to_string().contains("CRC-32"), "{error}");
        assert!(whole(file, "x").await.is_err());
    }
}

#[tokio::test]
async fn a_zipped_store_gets_the_groups_it_lacks_and_loses_names_that_escape() {
    let members: [(&str, &[u8]); 5] = [
        ("top/s.zarr/.zgroup", b"{}"),
        ("top/s.zarr/a/0", b"old"),
        ("top/s.zarr/a/0", b"new"),
        ("../b/.zarray", b"{}"),
        ("/c/.zarray", b"{}"),
    ];
    for deflate in [false, true] {
        for store in Twins::new("s.zip", &zip(&members, deflate)).await.stores() {
            assert_eq!(get(store, "top/s.zarr/a/0").await, b"new");
            let keys = keys(store).await;
            assert_eq!(keys, [".zgroup", "top/.zgroup", "top/s.zarr/.zgroup", "top/s.zarr/a/0"]);
        }
    }
}

#[tokio::test]
async fn implied_groups_take_the_format_of_the_topmost_nodes() {
    let cases: [(&[&str], &[&str]); 5] = [
        (&["zarr.json", "x.npy"], &[]),
        (&["top/s/zarr.json", "top/s/a/zarr.json"], &["top/zarr.json", "zarr.json"]),
        (&["zarr.json", "old/a/.zarray"], &[]),
        (&["new/s/zarr.json", "old/.zgroup"], &[".zgroup", "new/zarr.json", "zarr.json"]),
        (&[".zmetadata", "a/0"], &[]),
    ];
    for (names, implied) in cases {
        let members: Vec<_> = names.iter().map(|&name| (name, &b"{}"[..])).collect();
        for store in Twins::new("s.zip", &zip(&members, false)).await.stores() {
            let mut added = keys(store).await;
            added.retain(|key| !names.contains(&key.as_str()));
            assert_eq!(added, implied);
            for key in added.iter().filter(|key| key.ends_with("zarr.json")) {
                let group: serde_json::Value =
                    serde_json::from_slice(&get(store, key).await).unwrap();
                assert_eq!(group, serde_json::json!({"zarr_format": 3, "node_type": "group"}));
            }
        }
    }
}

#[tokio::test]
async fn a_deflated_member_is_inflated_once_for_all_its_ranges() {
    let twins = Twins::new("s.zip", &zip(&[("zarr.json", b"{}"), ("c/0", b"abcdef")], true)).await;
    let [remote, local] = twins.stores();
    let (shard, mut bytes) = (local.direct().unwrap().open("c/0").unwrap().unwrap(), [0; 2]);
    shard.read_at(4, &mut bytes).unwrap();
    assert_eq!(&bytes, b"ef");
    // To inflate it again would now fail.
    std::fs::write(twins.folder.path().join("s.zip"), b"").unwrap();
    shard.read_at(1, &mut bytes).unwrap();
    assert_eq!(&bytes, b"bc");

    // A reply is the whole member, and no further ranges can be pinned to its version.
    let request = Get { range: ByteRange::Suffix(2), ..Get::default() };
    let reply = remote.get("c/0", request).await.unwrap().unwrap();
    assert!(reply.range.is_none() && reply.version.unwrap().is_weak());
    assert_eq!(reply.body.try_collect::<Vec<Bytes>>().await.unwrap().concat(), b"abcdef");
}

#[tokio::test]
async fn names_that_are_not_utf8_stay_apart() {
    let mut content = zip(&[("@@1.npy", &npy(&[1])), ("@@2.npy", &npy(&[2]))], false);
    while let Some(at) = content.windows(2).position(|bytes| bytes == b"@@") {
        let legacy = [b'a', b'b', content[at + 2] | 0x80];
        content[at..at + 3].copy_from_slice(&legacy);
    }
    for file in Twins::new("a.npz", &content).await.files() {
        assert_eq!(whole(file, "ab%B1").await.unwrap(), [1]);
        assert_eq!(whole(file, "ab%B2").await.unwrap(), [2]);
    }
}

#[tokio::test]
async fn a_directory_longer_than_the_tail_is_read_whole() {
    let names: Vec<String> = (0..3000).map(|index| format!("{index}.npy")).collect();
    let member = npy(&[7]);
    let members: Vec<_> = names.iter().map(|name| (name.as_str(), &member[..])).collect();
    for file in Twins::new("many.npz", &zip(&members, false)).await.files() {
        assert_eq!(file.paths("", false).len(), 3000);
        assert_eq!(whole(file, "0").await.unwrap(), [7]);
    }
}

#[tokio::test]
async fn irregular_names_are_kept_and_a_bad_member_spares_the_others() {
    let (one, two) = (npy(&[1]), npy(&[2]));
    let members: [(&str, &[u8]); 4] =
        [("a.npy", &one), ("a/0.npy", &two), ("../up.npy", &two), ("bad.npy", b"no npy")];
    for file in Twins::new("a.npz", &zip(&members, false)).await.files() {
        let paths = file.paths("", true);
        assert_eq!(paths, ["../up", "a", "a/0", "bad"]);
        assert!(file.node("").await.unwrap().unwrap().array.is_none());
        file.prefetch(&paths).await.unwrap();

        assert_eq!(whole(file, "a").await.unwrap(), [1]);
        assert_eq!(whole(file, "a/0").await.unwrap(), [2]);
        assert_eq!(whole(file, "../up").await.unwrap(), [2]);
        let error = array(file, "bad").await.err().unwrap().to_string();
        assert!(error.contains("a.npz (bad): not an npy file"), "{error}");
    }
}

#[tokio::test]
async fn nested_names_make_groups_except_where_an_array_is() {
    let member = npy(&[1]);
    let names = ["a.npy", "a/b/c.npy", "g/h/i.npy", "g/j.npy", "g-k.npy", "/l.npy", "m//n.npy"];
    for file in Twins::new("a.npz", &zip(&names.map(|name| (name, &*member)), false)).await.files()
    {
        assert_eq!(file.paths("", false), ["/l", "a", "a/b", "g", "g-k", "m//n"]);
        assert_eq!(file.paths("g", false), ["g/h", "g/j"]);
        assert_eq!(file.paths("g", true), ["g/h", "g/h/i", "g/j"]);
    }
}

#[tokio::test]
async fn a_name_of_a_million_segments_is_listed() {
    let name = "a/".repeat(1 << 20);
    let header = format!(r#"{{"{name}":{{"dtype":"U8","shape":[0],"data_offsets":[0,0]}}}}"#);
    let content = [&(header.len() as u64).to_le_bytes()[..], header.as_bytes()].concat();
    for file in Twins::new("a.safetensors", &content).await.files() {
        assert!(file.paths("", false) == [name.as_str()]);
    }
}

#[tokio::test]
#[allow(unsafe_code)]
async fn a_mapped_file_answers_with_slices_of_one_map() {
    let twins = Twins::new("a.npy", &npy(&[1, 2, 3])).await;
    // SAFETY: the file is this test's own, and is not changed.
    let location = unsafe { Location::mapped(twins.folder.path().join("a.npy")) };
    let client = location.resolve().await.unwrap().client;
    let opened = open_mapped(&client, location.mapped_path().unwrap()).await.unwrap();
    let (chunk, mut starts) = (chunk(as_file(&opened), "").await, Vec::new());
    for range in [0..3, 2..3] {
        starts.push(chunk.fetch(range).await.unwrap().as_ptr().addr());
    }
    assert_eq!((starts[0] % 64, starts[1] - starts[0]), (0, 2));
}

/// Whatever is cut off or changed, opening and reading give values or an error.
#[tokio::test]
async fn no_damage_makes_a_parser_panic() {
    let header =
        br#"{"__metadata__":{"k":"v"},"x":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}}"#;
    let tensors = [&(header.len() as u64).to_le_bytes()[..], header, &[1, 2]].concat();
    let member = npy(&[1, 2]);
    let files = [
        ("a.npy", member.clone()),
        ("a.idx", vec![0, 0, 8, 1, 0, 0, 0, 2, 1, 2]),
        ("a.safetensors", tensors),
        ("a.npz", zip(&[("x.npy", &member)], false)),
        ("a.npz", zip(&[("x.npy", &member)], true)),
        ("a.zip", zip(&[(".zarray", b"{}"), ("0", &[1, 2])], true)),
    ];
    let client = Location::from_bytes(Vec::new()).resolve().await.unwrap().client;
    for (name, sound) in files {
        let mut refusals = 0;
        for at in 0..sound.len() {
            let changed = |byte| [&sound[..at], &[byte], &sound[at + 1..]].concat();
            for content in [sound[..at].to_vec(), changed(0), changed(0xff), changed(b'9')] {
                let blob = Blob::from_memory(name.into(), content.into());
                match open::read(blob, &client, name).await {
                    Ok(Opened::File(file)) => read_arrays(&file).await,
                    Ok(Opened::Store(client, _)) => read_objects(&*client.store).await,
                    Err(_) => refusals += 1,
                }
            }
        }
        assert!(refusals >= sound.len(), "{name}: every cut must be refused");
    }
}

async fn read_arrays(file: &File) {
    _ = file.prefetch(&file.paths("", true)).await;
    for path in ["", "x"] {
        if let Ok(Some(FileNode { array: Some(array), .. })) = file.node(path).await
            && let Some(chunk) = locate(&array, &[0])
            && let Ok(content) = chunk.fetch(0..chunk.size()).await
        {
            assert_eq!(content.len() as u64, chunk.size());
        }
    }
}

async fn read_objects(store: &dyn Store) {
    for key in [".zarray", "0"] {
        if let Ok(Some(object)) = store.get(key, Get::default()).await
            && let Ok(pieces) = object.body.try_collect::<Vec<_>>().await
        {
            assert_eq!(Some(pieces.concat().len() as u64), object.size);
        }
    }
}
