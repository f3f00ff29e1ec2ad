//! The commands and flags that read datasets.

use hyperslab::{Array, Attributes, DataType, Group, Slab};
use serde_json::json;

use super::scratch::{HOSTILE, Scratch, assert_harmless};
use crate::labels::{add, list};

impl Scratch {
    /// Adds `era5.zarr`, as xarray would write it, which the documentation's examples use.
    pub async fn and_era5(self) -> Scratch {
        let group = Group::create(self.place("era5.zarr")).await.unwrap();
        let hours = r#""units": "hours since 2024-01-31""#;
        add(&group, "time", "time", list([0_i64, 12, 24, 36]), hours).await;
        add(&group, "lat", "lat", list([50.0, 48.0, 46.0]), "").await;
        add(&group, "lon", "lon", list([0.0, 90.0, 180.0, 270.0]), "").await;
        let packed = (0..48).map(|i| if i == 41 { i16::MIN } else { i }).collect();
        let packing = r#""scale_factor": 0.25, "add_offset": 270.0, "missing_value": -32768"#;
        let packed = Slab::from_vec([4, 3, 4], packed).unwrap();
        add(&group, "t2m", "time lat lon", packed, packing).await;
        group.consolidate().await.unwrap();
        self
    }
}

#[tokio::test]
async fn labels_select_in_every_format_and_by_either_address() {
    let scratch = Scratch::new().and_era5().await;
    let point = "--where 'lat=48.1, lon=-275' --select time=-2:";
    assert_eq!(scratch.ok(&format!("cat era5.zarr t2m {point}")), "29\n-32768\n");
    assert_eq!(scratch.ok(&format!("cat era5.zarr/t2m {point} --decode")), "277.25\nNaN\n");
    let npy = scratch.bytes(&format!("cat era5.zarr t2m {point} --decode -f npy"));
    assert_eq!(npy, list([277.25, f64::NAN]).to_npy().unwrap());
    let times = scratch.json("cat era5.zarr time --where time=2024-01 --decode -f json");
    assert_eq!(times, json!(["2024-01-31T00:00:00", "2024-01-31T12:00:00"]));
    let picture = scratch.ok("view era5.zarr t2m --where time=2024-01-31T12:00 --decode");
    assert!(picture.contains("273") && picture.contains("275.75"), "{picture}");

    scratch.fails(1, "cat era5.zarr t2m --where lat=60", "outside its range, 46.0 to 50.0");
    scratch.fails(2, "cat era5.zarr t2m --where 48", "is not NAME=LABELS");
    scratch.npy("lone.npy", list([1]));
    scratch.fails(1, "cat lone.npy --where x=1", "--where needs the array's dataset");
    let said = "note: the selection is empty, with the shape [4, 0, 4]; lat has 46.0 to 50.0";
    assert_eq!(scratch.fails(0, "cat era5.zarr t2m --where lat=1..2", said), "");
    scratch.fails(0, "stats era5.zarr t2m --select 9:", "note: the selection is empty");
}

#[tokio::test]
async fn a_table_has_positions_where_labels_lack_and_keeps_text_as_text() {
    let scratch = Scratch::new();
    let group = Group::create(scratch.place("d")).await.unwrap();
    add(&group, "=s", "=s", Slab::from_strings([2], ["=1+1", HOSTILE]).unwrap(), "").await;
    let steps = Slab::from_vec([2, 3], vec![0, 6, 48, -1, 1, 2]).unwrap();
    add(&group, "lead", "=s n", steps, r#""units": "hours", "dtype": "timedelta64[ns]""#).await;
    let table = scratch.ok("cat d lead --select '0, [2, 1]' -f table");
    assert_eq!(table, "'=s,n,lead\n'=1+1,2,2d\n'=1+1,1,6h\n");
    assert_harmless(&scratch.ok("cat d lead -f table"));
    assert_harmless(&scratch.ok("info d"));
    scratch.npy("a.npy", Slab::from_vec([2, 2], vec![1, 2, 3, 4]).unwrap());
    assert_eq!(scratch.ok("cat a.npy -s 1 -f table"), "dim_0,dim_1,value\n1,0,3\n1,1,4\n");
}

#[tokio::test]
async fn stats_are_of_decoded_values() {
    let scratch = Scratch::new().and_era5().await;
    let found = scratch.json("stats --json era5.zarr t2m --where 'lat=48, lon=90'");
    assert_eq!(
        found,
        json!({"count": 3, "missing": 1, "min": 271.25, "max": 277.25, "mean": 274.25})
    );
    let found = scratch.json("stats --json era5.zarr t2m --select 3,1,1");
    assert_eq!(found, json!({"count": 0, "missing": 1, "min": null, "max": null, "mean": null}));
    assert_eq!(scratch.json("stats --json era5.zarr time")["mean"], "2024-01-31T18:00:00");
}

#[tokio::test]
async fn selections_take_the_axis_names_of_an_ome_image() {
    let scratch = Scratch::new();
    let group = Group::create(scratch.place("scan")).await.unwrap();
    for (path, len) in [("0", 3), ("1", 1)] {
        Array::builder([2, len], DataType::UInt8).create_in(&group, path).await.unwrap();
    }
    let image =
        json!({"multiscales": [{"axes": ["c", "x"], "datasets": [{"path": "0"}, {"path": "1"}]}]});
    group.update_attributes(Attributes::try_from(image).unwrap()).await.unwrap();
    assert_eq!(scratch.ok("cat scan 0 --select c=1"), "0\n0\n0\n");
    assert_eq!(scratch.json("stats --json scan/0 --select x=1:")["count"], 4);
}

#[tokio::test]
async fn diff_names_each_difference() {
    let scratch = Scratch::new().and_era5().await;
    scratch.ok("copy era5.zarr b --chunks 3,2,1 --compressor zstd");
    assert_eq!(scratch.ok("diff era5.zarr b"), "");

    let group = Group::open(scratch.place("b")).await.unwrap();
    let t2m = group.array("t2m").await.unwrap();
    t2m.write((1, 2, 1..3), list([22_i16, 20])).await.unwrap();
    assert_eq!(scratch.ok("diff era5.zarr/t2m b/t2m --tolerance 0.5"), "");
    scratch.fails(1, "diff era5.zarr b --tolerance 0.4", "found 1 difference between");
    group.update_attributes([("title", "b")]).await.unwrap();
    group.array("time").await.unwrap().resize([3]).await.unwrap();
    group.delete("lat").await.unwrap();
    group.delete("lon").await.unwrap();
    add(&group, "lon", "x", list([0_i16, 90, 180, 270]), r#""_FillValue": -1"#).await;
    assert_eq!(
        scratch.fails(1, "diff era5.zarr b", "found 6 differences"),
        r#"the attribute "title" is absent and "b"
lat: only the first has it
lon: the dimension names are ["lon"] and ["x"]
lon: the values for missing (_FillValue) are none and -1
t2m: 2 of 48 values differ, by up to 0.5; the first is at [1, 2, 1], with 275.25 and 275.5
time: the shapes are [4] and [3]
"#
    );
    scratch.fails(2, "diff era5.zarr b --tolerance=-1", "a number from 0");
}

#[tokio::test]
async fn diff_compares_values_of_any_type_exactly() {
    let scratch = Scratch::new();
    let text = |last| Slab::from_strings([2], ["a", last]).unwrap();
    let fixed = |last, len| text(last).cast(DataType::FixedString(len)).unwrap();
    for (a, b, is_equal) in [
        (list([f32::NAN, -0.0]), list([f64::NAN, 0.0]), true),
        (list([f64::INFINITY]), list([f64::NEG_INFINITY]), false),
        (list([f64::NAN]), list([0]), false),
        (list([i64::MAX]), list([i64::MAX - 1]), false),
        (fixed("b", 2), fixed("b", 3), true),
        (fixed("b", 2), fixed("c", 2), false),
        (fixed("b", 2), list([1, 2]), false),
    ] {
        scratch.npy("a.npy", a.clone());
        scratch.npy("b.npy", b);
        let status = scratch.run("diff a.npy b.npy", b"");
        assert_eq!(
            (status.status.success(), status.stdout.is_empty()),
            (is_equal, is_equal),
            "{a:?}"
        );
    }
}

#[tokio::test]
async fn copy_cuts_a_dataset_or_one_of_its_arrays() {
    let scratch = Scratch::new().and_era5().await;
    let part = "--where 'lat=48, lon=-90..0' --select time=::2";
    scratch.ok(&format!("copy era5.zarr cut {part}"));
    let table = scratch.ok("cat cut t2m -f table");
    assert!(table.starts_with("time,lon,t2m\n2024-01-31T00:00:00,270.0,271.75\n"), "{table}");
    scratch.ok(&format!("copy era5.zarr/t2m cut.npy {part}"));
    assert_eq!(scratch.ok("cat cut.npy"), "7 4\n31 28\n");
    assert_eq!(scratch.read("cut.npy").await, scratch.read("cut/t2m").await);
    scratch.ok(&format!("copy era5.zarr cut.npz {part} --vars lon"));
    assert_eq!(scratch.ok("cat cut.npz lon"), "270.0\n0.0\n");

    scratch.fails(0, "copy era5.zarr none --where lat=1..2", "empty along lat");
    scratch.fails(1, "copy era5.zarr no --select 0", "name each");
    scratch.fails(
        1,
        "copy era5.zarr no --variables t2",
        r#"there are ["lat", "lon", "t2m", "time"]"#,
    );
    scratch.fails(1, "copy era5.zarr no.zip --select lat=0", "cannot be copied into a zip");
    assert!(!scratch.path("no").exists() && !scratch.path("no.zip").exists());
}
