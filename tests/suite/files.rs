//! Single files, opened as arrays and groups.

use std::io::Write;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use hyperslab::{Array, Bundle, ErrorKind, Group, Location, Slab};

/// Serves a folder on loopback, and keeps the length of each reply. It ignores `If-Match`.
#[derive(Clone)]
struct Host {
    folder: Arc<tempfile::TempDir>,
    url: String,
    honours_range: bool,
    replies: Arc<Mutex<Vec<usize>>>,
}

impl Host {
    async fn start(honours_range: bool) -> std::io::Result<Host> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let (folder, url) =
            (Arc::new(tempfile::tempdir()?), format!("http://{}", listener.local_addr()?));
        let host = Host { folder, url, honours_range, replies: Arc::default() };
        let router = axum::Router::new().fallback(Host::serve).with_state(host.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(host)
    }

    async fn serve(State(host): State<Host>, uri: Uri, headers: HeaderMap) -> Response {
        let record = |len| host.replies.lock().map(|mut replies| replies.push(len)).ok();
        let Ok(content) = std::fs::read(host.path(&uri.path()[1..])) else {
            record(0);
            let is_signed = uri.query().is_some();
            return if is_signed { StatusCode::FORBIDDEN } else { StatusCode::NOT_FOUND }
                .into_response();
        };
        if uri.query() == Some("cut") && host.replies.lock().is_ok_and(|replies| replies.is_empty())
        {
            record(0);
            let cut = futures::stream::iter([Ok(content[..200].to_vec()), Err("cut")]);
            let cut = futures::StreamExt::then(cut, async |piece| {
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
                piece
            });
            return axum::body::Body::from_stream(cut).into_response();
        }
        let tag =
            ("etag", format!("\"{}\"", xxhash_rust::xxh3::xxh3_64(&content[content.len() - 8..])));
        let range = headers.get("range").filter(|_| host.honours_range).and_then(|range| {
            let (first, last) = range.to_str().ok()?.strip_prefix("bytes=")?.split_once('-')?;
            Some(first.parse().ok()?..=last.parse::<usize>().ok()?.min(content.len() - 1))
        });
        let Some(range) = range else {
            record(content.len());
            return ([tag], content).into_response();
        };
        let span = format!("bytes {}-{}/{}", range.start(), range.end(), content.len());
        record(content[range.clone()].len());
        (StatusCode::PARTIAL_CONTENT, [tag, ("content-range", span)], content[range].to_vec())
            .into_response()
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.folder.path().join(name)
    }

    fn location(&self, name: &str) -> Location {
        Location::new(format!("{}/{name}", self.url)).with_option("hedge", "false")
    }

    /// The requests and the bytes since the last call.
    fn cost(&self) -> (usize, usize) {
        let replies =
            self.replies.lock().map(|mut replies| replies.split_off(0)).unwrap_or_default();
        (replies.len(), replies.iter().sum())
    }
}

/// Rows of 1,024 numbers that count up from `first`.
fn table(rows: u32, first: u32) -> hyperslab::Result<Slab> {
    Slab::from_vec([rows, 1024], (first..first + rows * 1024).collect())
}

fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

fn safetensors(header: &str, data_len: usize) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &vec![0; data_len]].concat()
}

#[tokio::test]
async fn a_row_of_a_remote_tensor_costs_three_requests_and_little_more_than_itself() {
    let host = Host::start(true).await.unwrap();
    let bundle = Bundle::new().slab("w", table(4000, 0).unwrap());
    let long = bundle.clone().attributes([("notes", "n".repeat(200_000))]);
    long.save(host.path("long.safetensors")).await.unwrap();
    for name in ["a.safetensors", "a.npy", "a.npz"] {
        bundle.clone().save(host.path(name)).await.unwrap();
    }
    let index = r#"{"weight_map": {"w": "a.safetensors", "v": "absent.safetensors"}}"#;
    std::fs::write(host.path("a.safetensors.index.json"), index).unwrap();

    let files = [
        ("a.npy", 2, 0),
        ("a.safetensors", 2, 0),
        ("long.safetensors", 3, 200_000),
        ("a.safetensors.index.json", 3, 0),
        ("a.npz", 3, 0),
    ];
    for (name, most_requests, header_len) in files {
        let array = match name {
            "a.npy" => Array::open(host.location(name)).await,
            _ => Group::open(host.location(name)).await.unwrap().array("w").await,
        };
        let row = array.unwrap().read(3000).await.unwrap();
        assert_eq!(row.as_bytes(), table(1, 3000 * 1024).unwrap().as_bytes());
        let (requests, bytes) = host.cost();
        assert!(requests <= most_requests, "{name}: {requests} requests");
        assert!(bytes <= header_len + 4096 + (128 << 10), "{name}: {bytes} bytes");
    }
}

#[tokio::test]
async fn a_host_that_ignores_range_is_downloaded_once() {
    let host = Host::start(false).await.unwrap();
    // One is kept in memory, and the other on disk.
    for (name, rows) in [("small.zip", 600), ("large.npy", 9000)] {
        let values = table(rows, 0).unwrap();
        values.save(host.path(name)).await.unwrap();
        let array = Array::open(host.location(name)).await.unwrap();
        assert_eq!(array.read((599, 1)).await.unwrap().to_vec::<u32>().unwrap(), [599 * 1024 + 1]);
        assert!(array.read(..).await.unwrap().as_bytes() == values.as_bytes());
        assert_eq!(host.cost().0, 1, "{name}");
    }
}

#[tokio::test]
async fn reads_of_a_replaced_file_fail_and_say_so() {
    let host = Host::start(true).await.unwrap();
    let version = |first| Bundle::new().slab("w", table(2, first).unwrap()).overwrite(true);
    for location in [host.location("a.npy"), host.path("a.npy").into()] {
        version(0).save(host.path("a.npy")).await.unwrap();
        let array = Array::open(&location).await.unwrap();
        assert_eq!(array.read((0, 0)).await.unwrap().to_vec::<u32>().unwrap(), [0]);

        version(9).save(host.path("a.npy")).await.unwrap();
        let error = array.read(1).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Conflict);
        assert!(error.to_string().contains("a.npy: the file was replaced"), "{error}");
        let reopened = Array::open(&location).await.unwrap();
        assert_eq!(reopened.read((0, 0)).await.unwrap().to_vec::<u32>().unwrap(), [9]);
    }
}

#[tokio::test]
async fn a_refresh_takes_in_a_replaced_file() {
    let host = Host::start(true).await.unwrap();
    let save = async |name, rows, first| {
        let bundle = Bundle::new().slab("w", table(rows, first).unwrap()).overwrite(true);
        bundle.save(host.path(name)).await.unwrap();
    };
    std::fs::write(host.path("a.index.json"), r#"{"weight_map": {"w": "a.safetensors"}}"#).unwrap();
    for (name, source) in
        [("a.npy", "a.npy"), ("a.npz", "a.npz/w"), ("a.safetensors", "a.index.json/w")]
    {
        for location in [host.location(source), host.path(source).into()] {
            save(name, 2, 0).await;
            let node = hyperslab::open(&location).await.unwrap();
            let (array, old) = (node.clone().into_array().unwrap(), node.file_version().unwrap());
            assert_eq!(hyperslab::open(&location).await.unwrap().file_version().unwrap(), old);

            save(name, 3, 9).await;
            assert_eq!(array.read(1).await.unwrap_err().kind(), ErrorKind::Conflict);
            array.refresh().await.unwrap();
            assert_eq!(array.read(..).await.unwrap(), table(3, 9).unwrap());
            assert_ne!(node.file_version().unwrap(), old);

            std::fs::remove_file(host.path(name)).unwrap();
            assert_eq!(array.read(1).await.unwrap_err().kind(), ErrorKind::Conflict);
            assert!(array.refresh().await.is_err());
        }
    }

    save("a.npz", 2, 0).await;
    let group = Group::open(host.path("a.npz")).await.unwrap();
    let array = group.array("w").await.unwrap();
    save("a.npz", 3, 9).await;
    group.refresh().await.unwrap();
    assert_eq!(array.read(..).await.unwrap(), table(3, 9).unwrap());
}

#[cfg(unix)]
#[tokio::test]
async fn only_a_change_of_content_ends_the_reads_of_a_local_file() {
    use std::fs;
    use std::os::unix::fs::{FileExt, PermissionsExt};

    // The times of files advance in ticks.
    let tick = || std::thread::sleep(std::time::Duration::from_millis(20));
    let (folder, values) = (tempfile::tempdir().unwrap(), table(20, 0).unwrap());
    let path = |name: &str| folder.path().join(name);
    // Each is a write at an offset, after which the time of modification may be set back.
    for (name, offset, hides) in
        [("a.npy", 70_000, false), ("b.npy", 200, true), ("c.zip", 9, false)]
    {
        values.save(path(name)).await.unwrap();
        let array = Array::open(path(name)).await.unwrap();
        let harmless: [&dyn Fn() -> std::io::Result<()>; 4] = [
            &|| fs::set_permissions(path(name), fs::Permissions::from_mode(0o600)),
            &|| fs::hard_link(path(name), path("link")),
            &|| fs::remove_file(path("link")),
            &|| fs::rename(path(name), path("renamed")),
        ];
        for change in harmless {
            tick();
            change().unwrap();
            assert_eq!(array.read(..).await.unwrap(), values);
            array.refresh().await.unwrap();
            assert_eq!(array.read(..).await.unwrap(), values);
        }

        tick();
        let file = fs::File::options().write(true).open(path("renamed")).unwrap();
        let modified = file.metadata().unwrap().modified().unwrap();
        file.write_all_at(b"new", offset).unwrap();
        if hides {
            file.set_modified(modified).unwrap();
        }
        assert_eq!(array.read(..).await.unwrap_err().kind(), ErrorKind::Conflict, "{name}");
    }
}

#[tokio::test]
async fn a_large_member_is_checked_however_it_is_read_whole() {
    let host = Host::start(true).await.unwrap();
    table(5000, 0).unwrap().save(host.path("a.npz")).await.unwrap();
    let mut content = std::fs::read(host.path("a.npz")).unwrap();
    content[10_000_000] ^= 1;
    std::fs::write(host.path("a.npz"), content).unwrap();
    for location in [host.location("a.npz/arr_0"), host.path("a.npz/arr_0").into()] {
        let array = Array::open(location).await.unwrap();
        assert_eq!(array.read((1, 1)).await.unwrap().to_vec::<u32>().unwrap(), [1025]);
        for _ in 0..2 {
            let error = array.read(..).await.unwrap_err();
            assert!(error.to_string().contains("CRC-32"), "{error}");
        }
    }
}

#[tokio::test]
async fn npy_in_fortran_order_and_big_endian_reads_the_same_both_ways() {
    let stored: Vec<u8> =
        [0_i16, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11].iter().flat_map(|n| n.to_be_bytes()).collect();
    let file = npy("{'shape': (2L, 3L, 2L), 'fortran_order': True, 'descr': '>i2'}", &stored);
    let array = Array::open(Location::from_bytes(file.clone())).await.unwrap();
    for slab in [array.read(..).await.unwrap(), Slab::from_npy(file).unwrap()] {
        assert_eq!((slab.shape(), slab.to_vec().unwrap()), (&[2, 3, 2][..], (0..12_i16).collect()));
    }
}

#[tokio::test]
async fn idx_opens_plain_and_gzipped_and_is_read_only() {
    let plain = vec![0, 0, 0x0b, 2, 0, 0, 0, 1, 0, 0, 0, 2, 1, 0, 0xff, 0xfe];
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&plain).unwrap();
    for file in [plain, gzip.finish().unwrap()] {
        let array = Array::open(Location::from_bytes(file)).await.unwrap();
        assert_eq!(array.read(0).await.unwrap().to_vec::<i16>().unwrap(), [256, -2]);
        let error = array.write((0, 0), Slab::scalar(1_i16)).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ReadOnly);
        assert!(error.to_string().contains("`hyperslab::copy`"), "{error}");
    }
}

#[tokio::test]
async fn each_fault_is_refused_by_its_cause() {
    let array = |descr, shape| {
        npy(&format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"), &[0; 4])
    };
    let tensors = |offsets: &[(&str, u8, u8)], data_len| {
        let entry = |(name, start, end): &(&str, u8, u8)| {
            format!(r#""{name}":{{"dtype":"U8","shape":[2],"data_offsets":[{start},{end}]}}"#)
        };
        safetensors(
            &format!("{{{}}}", offsets.iter().map(entry).collect::<Vec<_>>().join(",")),
            data_len,
        )
    };
    let index =
        |shard: &str| serde_json::json!({"weight_map": {"w": shard}}).to_string().into_bytes();
    let cases = [
        ("npy", b"NUMPY, almost".to_vec(), "magic"),
        ("npy", b"\x93NUMPY\x04\x00\x00\x00".to_vec(), "version 4.0"),
        ("npy", array("[('a', '|O')]", "(1,)"), "Python objects"),
        ("npy", array("'<i4'", "(2,)"), "needs 8 bytes, but only 4"),
        ("npy", array("'<i4'", "(4294967296, 4294967296)"), "overflows"),
        ("npy", b"version https://git-lfs.github.com/spec/v1".to_vec(), "Git LFS"),
        ("safetensors", b"\n<!DOCTYPE html><title>Sign in</title>".to_vec(), "HTML page"),
        ("npy", b"<html lang=en></html>".to_vec(), "HTML page"),
        ("safetensors", vec![0xff; 16], "100 MB"),
        ("safetensors", safetensors("{]", 0), "malformed JSON"),
        ("safetensors", safetensors(r#"{"__metadata__":{"a":1}}"#, 0), "not a string"),
        ("safetensors", tensors(&[("a", 0, 2), ("a", 2, 4)], 4), "duplicate"),
        ("safetensors", tensors(&[("a", 0, 2), ("b", 1, 3)], 3), "overlap"),
        ("safetensors", tensors(&[("a", 0, 2), ("b", 3, 5)], 5), "gap"),
        ("safetensors", tensors(&[("a", 0, 2)], 3), "cover only 2 of the 3"),
        ("safetensors", tensors(&[("a", 0, 3)], 3), "takes 2 bytes"),
        ("json", index("../w.safetensors"), "outside"),
        ("json", index("/w.safetensors"), "outside"),
        ("json", index("..\\w.safetensors"), "outside"),
        ("zip", b"PK\x03\x04 and no more".to_vec(), "central directory"),
        ("idx", vec![0, 0, 7, 1], "type code 0x07"),
        ("txt", b"plain words".to_vec(), "unknown format"),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (extension, content, cause) in cases {
        let name = format!("bad.{extension}");
        std::fs::write(folder.path().join(&name), content).unwrap();
        let error = hyperslab::open(folder.path().join(&name)).await.unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains(&name), "{cause}: {error}");
    }
}

#[tokio::test]
async fn a_signed_link_needs_no_extension_and_a_cut_download_is_repeated() {
    let (host, values) = (Host::start(false).await.unwrap(), table(2, 0).unwrap());
    for (name, query) in [("w.npy", "cut"), ("w.bin", "signature")] {
        std::fs::write(host.path(name), values.to_npy().unwrap()).unwrap();
        let array = Array::open(host.location(&format!("{name}?{query}"))).await.unwrap();
        assert_eq!(array.read(..).await.unwrap(), values);
    }
}

#[tokio::test]
async fn the_names_in_an_npz_cost_no_member_and_its_headers_few_requests() {
    let host = Host::start(true).await.unwrap();
    let names: Vec<String> = (0..5000).map(|index| format!("{index:04}")).collect();
    let add = |bundle: Bundle, (name, index)| bundle.slab(name, Slab::scalar::<u32>(index));
    names.iter().zip(0..).fold(Bundle::new(), add).save(host.path("a.npz")).await.unwrap();

    let group = Group::open(host.location("a.npz")).await.unwrap();
    assert_eq!(host.cost().0, 3);
    assert_eq!(group.child_names().await.unwrap(), names);
    assert_eq!(host.cost().0, 0);
    let arrays = group.arrays().await.unwrap();
    assert_eq!((arrays.len(), host.cost().0), (5000, 1));
    assert_eq!(arrays[4321].read(..).await.unwrap(), Slab::scalar(4321_u32));

    // Any read of a local file would now fail.
    let group = Group::open(host.path("a.npz")).await.unwrap();
    std::fs::write(host.path("a.npz"), b"").unwrap();
    assert_eq!(group.child_names().await.unwrap(), names);
    assert_eq!(group.children().await.unwrap_err().kind(), ErrorKind::Conflict);
}

#[tokio::test]
async fn headers_that_lie_far_apart_are_fetched_without_the_values_between() {
    let host = Host::start(true).await.unwrap();
    let add = |bundle: Bundle, name| bundle.slab(name, table(100, 0).unwrap());
    ["a", "b", "c"].into_iter().fold(Bundle::new(), add).save(host.path("a.npz")).await.unwrap();
    let group = Group::open(host.location("a.npz")).await.unwrap();
    host.cost();
    assert_eq!(group.children().await.unwrap().len(), 3);
    let (requests, bytes) = host.cost();
    assert!(requests == 2 && bytes < 8 << 10, "{requests} requests, {bytes} bytes");
}
