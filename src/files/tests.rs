//! The stores that layouts present, below the engine.

use std::io::Write;

use bytes::Bytes;
use flate2::Compression;
use futures::TryStreamExt;
use rawzip::{CompressionMethod, ZipArchiveWriter};
use serde_json::{Value, json};

use super::*;
use crate::store::{ByteRange, Get, List, MemoryStore, Put, StoreOptions, resolve};
use crate::{DataType, ErrorKind};

/// A file opened from memory, as a remote one is, and from disk.
struct Opened {
    stores: [Arc<dyn Store>; 2],
    memory: MemoryStore,
    folder: tempfile::TempDir,
}

async fn opened(name: &str, content: &[u8]) -> Opened {
    let (memory, folder) = (MemoryStore::new(), tempfile::tempdir().unwrap());
    memory.put(name, Put::new(content.to_vec())).await.unwrap();
    std::fs::write(folder.path().join(name), content).unwrap();
    let (disk, key) = resolve(folder.path().join(name).as_ref(), &StoreOptions::default()).unwrap();
    let remote = open(Arc::new(memory.clone()), name).await.unwrap().unwrap();
    Opened { stores: [remote, open(disk, &key).await.unwrap().unwrap()], memory, folder }
}

async fn get(store: &Arc<dyn Store>, key: &str, range: ByteRange) -> Result<Vec<u8>> {
    let object = store.get(key, Get { range, ..Get::default() }).await?.unwrap();
    Ok(object.body.try_collect::<Vec<Bytes>>().await?.concat())
}

async fn document(store: &Arc<dyn Store>, key: &str) -> Value {
    serde_json::from_slice(&get(store, key, ByteRange::All).await.unwrap()).unwrap()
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
    let file = opened("values.bin", &npy(&[1, 2, 3, 4])).await;
    for store in &file.stores {
        let array = document(store, ".zarray").await;
        assert_eq!((&array["chunks"], &array["dtype"]), (&json!([4]), &json!("|u1")));
        assert_eq!(get(store, "0", ByteRange::Bounded(1..9)).await.unwrap(), [2, 3, 4]);
        assert_eq!(get(store, "0", ByteRange::Suffix(1)).await.unwrap(), [4]);
        assert!(store.get("1", Get::default()).await.unwrap().is_none());
    }
}

#[tokio::test]
async fn a_file_that_is_rewritten_in_place_fails_its_reads() {
    let file = opened("a.npy", &npy(&[1, 2])).await;
    let chunk = file.stores[1].direct().unwrap().open("0").unwrap().unwrap();
    file.memory.put("a.npy", Put::new(npy(&[3, 4]))).await.unwrap();
    std::fs::write(file.folder.path().join("a.npy"), npy(&[3, 4, 5])).unwrap();
    for store in &file.stores {
        assert_eq!(get(store, "0", ByteRange::All).await.unwrap_err().kind(), ErrorKind::Conflict);
    }
    assert_eq!(chunk.read_at(0, &mut [0]).unwrap_err().kind(), ErrorKind::Conflict);
}

#[tokio::test]
async fn a_stored_member_is_checked_once_its_ranges_cover_it() {
    let mut content = zip(&[("x.npy", &[npy(b"abcdefgh"), b"tail".to_vec()].concat())], false);
    let at = content.windows(3).position(|bytes| bytes == b"abc").unwrap();
    content[at] = b'A';
    for store in &opened("a.npz", &content).await.stores {
        assert_eq!(get(store, "x/0", ByteRange::Bounded(3..8)).await.unwrap(), b"defgh");
        let error = get(store, "x/0", ByteRange::Bounded(0..4)).await.unwrap_err();
        assert!(error.to_string().contains("CRC-32"), "{error}");
        assert!(get(store, "x/0", ByteRange::All).await.is_err());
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
        for store in &opened("s.zip", &zip(&members, deflate)).await.stores {
            assert_eq!(get(store, "top/s.zarr/a/0", ByteRange::All).await.unwrap(), b"new");
            let entries = store.list("", List { recursive: true, ..List::default() });
            let keys: Vec<_> = entries.map_ok(|entry| entry.key).try_collect().await.unwrap();
            assert_eq!(keys, [".zgroup", "top/.zgroup", "top/s.zarr/.zgroup", "top/s.zarr/a/0"]);
        }
    }
}

#[tokio::test]
async fn names_that_are_not_utf8_stay_apart() {
    let mut content = zip(&[("@@1.npy", &npy(&[1])), ("@@2.npy", &npy(&[2]))], false);
    while let Some(at) = content.windows(2).position(|bytes| bytes == b"@@") {
        let legacy = [b'a', b'b', content[at + 2] | 0x80];
        content[at..at + 3].copy_from_slice(&legacy);
    }
    for store in &opened("a.npz", &content).await.stores {
        assert_eq!(get(store, "ab%B1/0", ByteRange::All).await.unwrap(), [1]);
        assert_eq!(get(store, "ab%B2/0", ByteRange::All).await.unwrap(), [2]);
    }
}

#[tokio::test]
async fn a_directory_longer_than_the_tail_is_read_whole() {
    let names: Vec<String> = (0..3000).map(|index| format!("{index}.npy")).collect();
    let member = npy(&[7]);
    let members: Vec<_> = names.iter().map(|name| (name.as_str(), &member[..])).collect();
    for store in &opened("many.npz", &zip(&members, false)).await.stores {
        let entries: Vec<_> = store.list("", List::default()).try_collect().await.unwrap();
        assert_eq!(entries.len(), 3001);
        assert_eq!(get(store, "0/0", ByteRange::All).await.unwrap(), [7]);
    }
}

#[tokio::test]
async fn irregular_names_are_kept_and_a_bad_member_spares_the_others() {
    let (one, two) = (npy(&[1]), npy(&[2]));
    let members: [(&str, &[u8]); 4] =
        [("a.npy", &one), ("a/0.npy", &two), ("../up.npy", &two), ("bad.npy", b"no npy")];
    for store in &opened("a.npz", &zip(&members, false)).await.stores {
        let content = get(store, ".zmetadata", ByteRange::All).await.unwrap();
        let consolidated = parse_consolidated(&content).unwrap();
        let mut paths: Vec<_> = consolidated.iter().map(|(path, _)| path).collect();
        paths.sort_unstable();
        assert_eq!(paths, ["", "../up", "a", "a/0", "bad"]);

        assert_eq!(get(store, "a/0", ByteRange::All).await.unwrap(), [1]);
        assert_eq!(get(store, "a/0/0", ByteRange::All).await.unwrap(), [2]);
        let up = document(store, "../up/.zarray").await;
        let key = up["hyperslab.chunk"].as_str().unwrap();
        assert_eq!(get(store, key, ByteRange::All).await.unwrap(), [2]);
        let error = get(store, "bad/.zarray", ByteRange::All).await.unwrap_err().to_string();
        assert!(error.contains("a.npz (bad): not an npy file"), "{error}");
    }
}

#[tokio::test]
#[allow(unsafe_code)]
async fn a_mapped_file_answers_with_slices_of_one_map() {
    let file = opened("a.npy", &npy(&[1, 2, 3])).await;
    // SAFETY: the file is this test's own, and is not changed.
    let store = unsafe { map(&file.folder.path().join("a.npy")) }.unwrap();
    let mut starts = Vec::new();
    for range in [0..3, 2..3] {
        let request = Get { range: ByteRange::Bounded(range), ..Get::default() };
        let mut body = store.get("0", request).await.unwrap().unwrap().body;
        starts.push(body.try_next().await.unwrap().unwrap().as_ptr().addr());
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
    for (name, sound) in files {
        let mut refusals = 0;
        for at in 0..sound.len() {
            let changed = |byte| [&sound[..at], &[byte], &sound[at + 1..]].concat();
            for content in [sound[..at].to_vec(), changed(0), changed(0xff), changed(b'9')] {
                let blob = Blob::from_memory(name.into(), content.into());
                let Ok(store) = present(blob, name, None).await else {
                    refusals += 1;
                    continue;
                };
                for key in [".zarray", ".zmetadata", "0", "x/.zarray", "x/0"] {
                    if let Ok(Some(object)) = store.get(key, Get::default()).await
                        && let Ok(pieces) = object.body.try_collect::<Vec<_>>().await
                    {
                        assert_eq!(Some(pieces.concat().len() as u64), object.size);
                    }
                }
            }
        }
        assert!(refusals >= sound.len(), "{name}: every cut must be refused");
    }
}
