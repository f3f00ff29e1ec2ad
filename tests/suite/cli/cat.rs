//! `cat` into a pipe.

use std::io::Read;

use hyperslab::{Array, Complex, DataType, Slab};

use super::scratch::Scratch;

/// A slab as text, CSV and JSON.
fn spelled(slab: hyperslab::Result<Slab>) -> [String; 3] {
    let scratch = Scratch::new();
    scratch.npy("a.npy", slab.unwrap());
    scratch.json("cat a.npy -f json");
    ["text", "csv", "json"].map(|format| scratch.ok(&format!("cat a.npy -f {format}")))
}

#[test]
fn shapes() {
    let counting = |shape: &[u64]| {
        spelled(Slab::from_vec(shape, (0..shape.iter().product::<u64>()).collect()))
    };
    assert_eq!(counting(&[]), ["0\n", "0\n", "0\n"]);
    assert_eq!(counting(&[2]), ["0\n1\n", "0\n1\n", "[0,1]\n"]);
    assert_eq!(counting(&[2, 1, 2]), ["0 1\n\n2 3\n", "0,1\n2,3\n", "[[[0,1]],\n[[2,3]]]\n"]);
    assert_eq!(counting(&[0, 2]), ["", "", "[]\n"]);
    assert_eq!(counting(&[2, 0, 5]), ["", "", "[[],[]]\n"]);
    let rows: Vec<Vec<u64>> = serde_json::from_str(&counting(&[3, 5000])[2]).unwrap();
    assert!(rows.len() == 3 && rows.concat().into_iter().eq(0..15_000));
}

#[test]
fn numbers() {
    assert_eq!(
        spelled(Slab::from_vec([1, 4], vec![0.1_f32, 1e30, f32::NAN, f32::NEG_INFINITY])),
        ["0.1 1e30 NaN -inf\n", "0.1,1e30,NaN,-inf\n", "[[0.1,1e30,\"NaN\",\"-Infinity\"]]\n"]
    );
    assert_eq!(
        spelled(Slab::from_vec([1, 2], vec![Complex::new(-1.0_f64, 2.0), Complex::new(0.5, -0.0)])),
        ["-1.0+2.0j 0.5-0.0j\n", "(-1.0+2.0j),(0.5-0.0j)\n", "[[[-1.0,2.0],[0.5,-0.0]]]\n"]
    );
    assert_eq!(spelled(Ok(u64::MAX.into()))[2], "18446744073709551615\n");
    assert_eq!(spelled(Ok(true.into()))[0], "true\n");
    assert_eq!(spelled(Ok(half::f16::from_f32(1.5).into()))[0], "1.5\n");
}

#[test]
fn times_are_as_numpy_prints_them() {
    let time = |name: &str, count| spelled(Slab::from_times(name.parse().unwrap(), [1], [count]));
    for (name, count, text) in [
        ("<M8[ns]", -1, "1969-12-31T23:59:59.999999999"),
        ("<M8[10s]", 95_178_240, "2000-02-29T00:00:00"),
        ("<M8[s]", i64::MAX, "292277026596-12-04T15:30:07"),
        ("<M8[D]", i64::MAX, "25252734927768524-07-27"),
        ("<M8[h]", 25, "1970-01-02T01"),
        ("<M8[W]", 1, "1970-01-08"),
        ("<M8[M]", -1, "1969-12"),
        ("<m8[10s]", -3, "-30s"),
    ] {
        assert_eq!(time(name, Some(count))[0].trim_end(), text);
    }
    assert_eq!(time("<M8[s]", None), ["NaT\n", "NaT\n", "[null]\n"]);
}

#[test]
fn no_text_becomes_a_formula() {
    let cells = ["=1+1", " @x", "-2", "a;=b", "say \"hi\",\nbye", ""];
    let [text, csv, _] =
        spelled(Slab::from_strings([6], cells).unwrap().cast(DataType::FixedString(16)));
    assert_eq!(csv, "'=1+1\n' @x\n'-2\n\"a;'=b\"\n\"say \"\"hi\"\",\nbye\"\n\"\"\n");
    assert_eq!(text.lines().count(), 6);
    let bytes = Slab::from_byte_strings([1], [b"+\x1b\xff"]).unwrap().cast(DataType::FixedBytes(4));
    assert_eq!(spelled(bytes), ["b\"+\\x1b\\xff\"\n", "'+\\x1b\\xff\n", "[\"Kxv/\"]\n"]);
    assert_eq!(
        spelled(Slab::from_fields(
            "[('=a', '<i4')]".parse().unwrap(),
            [1],
            [("=a", Slab::from_vec([1], vec![-1]).unwrap())]
        ))[1],
        "'=a\n-1\n"
    );
}

#[tokio::test]
async fn binary_formats_hold_the_selection() {
    let scratch = Scratch::with_weather().await;
    let expected = Slab::from_vec([2], vec![280.0_f32, 281.0]).unwrap();
    assert_eq!(scratch.bytes("cat weather.zarr t2m -s -1,2,::2 -f raw"), expected.as_bytes());
    assert_eq!(
        Slab::from_npy(scratch.bytes("cat weather.zarr t2m -s -1,2,::2 -f npy")).unwrap(),
        expected
    );
    let empty = scratch.run("cat weather.zarr t2m -s 0:0 -f npy", b"");
    assert!(empty.status.success() && empty.stderr.starts_with(b"hyperslab: note: "), "{empty:?}");
    assert_eq!(Slab::from_npy(empty.stdout).unwrap().shape(), [0, 3, 4]);
    scratch.fails(1, "cat weather.zarr t2m -s 2", "out of bounds");
    scratch.write("weather.zarr/t2m/0.0.0", "bad");
    assert_eq!(scratch.fails(1, "cat weather.zarr t2m -f npy", "0.0.0"), "");
}

#[tokio::test]
async fn a_terabyte_streams_until_the_pipe_closes() {
    let scratch = Scratch::new();
    let array = Array::builder([1_000_000, 1_000_000], DataType::UInt8).chunks([1, 1_000_000]);
    array.create(scratch.place("a")).await.unwrap();
    for format in ["text", "raw", "npy", "csv", "json"] {
        let mut child = scratch.command(&format!("cat a -f {format}")).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 1000]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_full_disk_is_a_failure() {
    let (scratch, full) =
        (Scratch::with_weather().await, std::fs::File::create("/dev/full").unwrap());
    let output = scratch.command("cat day.npy").stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("cannot write to standard output"));
}

#[tokio::test]
async fn an_array_that_is_moved_meanwhile_is_an_error() {
    let scratch = Scratch::new();
    let builder = Array::builder([64 << 20], DataType::UInt8);
    builder.create(scratch.place("a")).await.unwrap();
    let mut cat = scratch.command("cat a --format raw").spawn().unwrap();
    cat.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    std::fs::rename(scratch.path("a"), scratch.path("moved")).unwrap();
    let output = cat.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stderr).unwrap().contains("may be wrong"));
}
