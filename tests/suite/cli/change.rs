//! `put`, `resize`, `consolidate` and `verify`.

use hyperslab::{Array, DataType, Slab};

use super::scratch::Scratch;

async fn with_zeros() -> Scratch {
    let scratch = Scratch::new();
    let array = Array::builder([2, 3], DataType::Int32).chunks([2, 2]);
    array.create(scratch.place("a")).await.unwrap();
    scratch.npy("row.npy", Slab::from_vec([2], vec![1, 2]).unwrap());
    scratch.npy("column.npy", Slab::from_vec([2, 1], vec![3, 4]).unwrap());
    scratch
}

#[tokio::test]
async fn put_writes_and_appends() {
    let scratch = with_zeros().await;
    scratch.ok("put a row.npy --at 1,1");
    scratch.ok("put a column.npy");
    let output =
        scratch.run("put a - --append 1", &std::fs::read(scratch.path("column.npy")).unwrap());
    assert_eq!(output.stdout, b"3:4\n", "{output:?}");
    assert_eq!(scratch.ok("cat a"), "3 0 0 3\n4 1 2 4\n");
    scratch.ok("resize a 1,2");
    scratch.ok("resize a 2,2");
    assert_eq!(scratch.ok("cat a"), "3 0\n0 0\n");
}

#[tokio::test]
async fn a_refused_put_changes_nothing() {
    let scratch = with_zeros().await;
    scratch.npy("floats.npy", Slab::from_vec([2, 1], vec![1.0_f32, 2.0]).unwrap());
    let whole = std::fs::read(scratch.path("column.npy")).unwrap();
    scratch.write("cut.npy", &whole[..whole.len() - 1]);
    scratch.fails(1, "put a floats.npy --append 1", "int32, but the file's is float32");
    scratch.fails(1, "put a column.npy --append 0", "does not fit");
    scratch.fails(1, "put a column.npy --append time", "no axis \"time\"");
    scratch.fails(1, "put a column.npy --at 1,0", "does not fit");
    scratch.fails(1, "put a column.npy --at 18446744073709551615,0", "does not fit");
    scratch.fails(1, "put a column.npy --at 1", "each axis");
    scratch.fails(1, "put a row.npy", "does not fit");
    scratch.fails(1, "put a cut.npy --append 1", "cut.npy");
    scratch.fails(1, "put a -", "standard input");
    scratch.fails(1, "put a column.npy -o read_only=true", "read");
    assert_eq!(scratch.ok("cat a"), "0 0 0\n0 0 0\n");
}

#[tokio::test]
async fn a_long_pipe_is_put_whole() {
    let (scratch, len) = (Scratch::new(), (64 << 20) + 9);
    let array = Array::builder([len + 3], DataType::UInt8).chunks([1 << 23]);
    let array =
        array.compressor(hyperslab::Compressor::lz4()).create(scratch.place("a")).await.unwrap();
    let values = b"thirteen long".repeat(len / 13 + 1)[..len].to_vec();
    let slab = Slab::from_vec([len], values).unwrap();
    let output = scratch.run("put a - --at 3 -o fsync=false", &slab.to_npy().unwrap());
    assert!(output.status.success(), "{output:?}");
    assert_eq!(array.read(3..).await.unwrap(), slab);
}

#[tokio::test]
async fn bad_consolidated_metadata_is_found_and_mended() {
    let scratch = Scratch::with_weather().await;
    scratch.ok("consolidate weather.zarr");
    scratch.write("weather.zarr/t2m/.zattrs", "{}");
    assert!(
        scratch.fails(1, "verify weather.zarr", "4 chunks and found 1 error").contains("stale")
    );
    scratch.write("weather.zarr/.zmetadata", "{");
    scratch.fails(1, "info weather.zarr", "consolidated");
    assert!(
        scratch
            .fails(1, "verify weather.zarr", "4 chunks and found 1 error")
            .contains(".zmetadata")
    );
    scratch.ok("consolidate weather.zarr");
    assert_eq!(scratch.ok("verify weather.zarr"), "checked 4 chunks and found no errors\n");
}

#[tokio::test]
async fn verify_lists_every_damaged_chunk_and_warns_of_leftovers() {
    let scratch = Scratch::with_weather().await;
    scratch.write("weather.zarr/time/.hyperslab-0123.partial", "");
    assert!(scratch.ok("verify weather.zarr").starts_with("warning: "));
    scratch.write("weather.zarr/t2m/0.0.0", "bad");
    scratch.write("weather.zarr/t2m/1.0.0", "");
    let printed = scratch.fails(1, "verify weather.zarr t2m", "2 errors");
    assert!(printed.contains("0.0.0") && printed.contains("1.0.0"), "{printed}");

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let unread = scratch.command("verify weather.zarr").stdout(writer).output().unwrap();
    assert_eq!(unread.status.code(), Some(1));
}

#[cfg(unix)]
#[tokio::test]
async fn an_interrupted_put_deletes_what_it_took_from_a_pipe() {
    use std::io::Write;
    let scratch = with_zeros().await;
    let temporary = scratch.path("temporary");
    std::fs::create_dir(&temporary).unwrap();
    let files = || std::fs::read_dir(&temporary).unwrap().count();
    let mut put = scratch.command("put a -").env("TMPDIR", &temporary).spawn().unwrap();
    put.stdin.as_mut().unwrap().write_all(&vec![0; 65 << 20]).unwrap();
    super::scratch::interrupt(put, libc::SIGINT, async || files() > 0).await;
    assert_eq!(files(), 0);
}

#[cfg(unix)]
#[tokio::test]
async fn an_interrupted_append_names_its_rows() {
    let scratch = Scratch::new();
    // Its tiny chunks would take many seconds.
    let array = Array::builder([3], DataType::UInt8).chunks([1]);
    array.create(scratch.place("a")).await.unwrap();
    scratch.npy("long.npy", Slab::from_vec([1_000_000], vec![1_u8; 1_000_000]).unwrap());
    let put = scratch.command("put a long.npy --append 0").spawn().unwrap();
    let has_grown = async || Array::open(scratch.place("a")).await.unwrap().shape() != [3];
    let said = super::scratch::interrupt(put, libc::SIGINT, has_grown).await;
    assert!(
        said.contains("interrupted; rows 3..1000003 are reserved: finish with --at=3"),
        "{said}"
    );
}
