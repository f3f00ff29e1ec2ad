//! `copy --append`, `abandon`, `create`, `attrs` and `rm`.

use hyperslab::{Array, DataType, Dataset, Group, Rows, Slab};
use serde_json::json;

use super::scratch::Scratch;

/// Writes `NAME.zarr`, a run at one hour of 1 March that is counted as xarray would count it.
async fn write_run(scratch: &Scratch, name: &str, hour: u8, value: f32) {
    let group = Group::create(scratch.place(&format!("{name}.zarr"))).await.unwrap();
    let array = |data_type| Array::builder([1], data_type).dimension_names(["time"]);
    let units = [("units", format!("days since 2024-03-01 {hour:02}:00:00"))];
    let time = array(DataType::Int64).attributes(units).create_in(&group, "time").await.unwrap();
    time.write(0, 0_i64.into()).await.unwrap();
    let t2m = array(DataType::Float32).create_in(&group, "t2m").await.unwrap();
    t2m.write(0, value.into()).await.unwrap();
}

#[tokio::test]
async fn runs_are_appended_held_back_abandoned_and_updated() {
    let scratch = Scratch::new();
    for (name, hour, value) in [("a", 0, 1.0), ("b", 6, 2.0), ("c", 12, 3.0), ("late", 3, 4.0)] {
        write_run(&scratch, name, hour, value).await;
    }
    let append = |name| scratch.ok(&format!("copy {name}.zarr all.zarr --append time --ascending"));
    let created = scratch.ok("copy a.zarr all.zarr --append time --zarr-format 3");
    assert_eq!(created, "0:1 appended, visible\n");
    assert_eq!(scratch.json("info --json all.zarr time")["chunks"], json!([4096]));
    assert_eq!(scratch.json("info --json all.zarr")["zarr_format"], 3);

    let dataset = Dataset::open(scratch.place("all.zarr")).await.unwrap();
    let label = Slab::from_strings([1], ["2024-03-01T06"]).unwrap();
    drop(dataset.claim(Rows::new("time", label), ["t2m"]).await.unwrap());
    assert_eq!(append("c"), "2:3 appended, not yet visible, since an earlier append is pending\n");
    let listed = "pending appends\n  time 1:2  unfinished  2024-03-01T06:00:00  [t2m]\n  \
                  time 2:3  complete    2024-03-01T12:00:00  [t2m]\n";
    assert!(scratch.ok("info all.zarr").ends_with(listed), "{}", scratch.ok("info all.zarr"));
    let pending = |start: u64, complete, label| {
        json!({
            "dimension": "time", "start": start, "stop": start + 1, "complete": complete,
            "labels": [label], "variables": ["t2m"],
        })
    };
    assert_eq!(
        scratch.json("info --json all.zarr")["pending_appends"],
        json!([pending(1, false, "2024-03-01T06:00:00"), pending(2, true, "2024-03-01T12:00:00")])
    );
    scratch.fails(1, "copy late.zarr all.zarr --append time --ascending", "must ascend");
    scratch.fails(1, "rm all.zarr t2m", "are pending");
    scratch.fails(1, "abandon all.zarr time 0:1", "[time 1:2, time 2:3]");

    assert!(scratch.ok("abandon all.zarr time 1:2").starts_with("1:2 abandoned"));
    assert!(!scratch.ok("info all.zarr").contains("pending"));
    assert_eq!(scratch.ok("cat all.zarr t2m"), "1.0\nNaN\n3.0\n");
    assert_eq!(append("c"), "2:3 already there (nothing was stored), visible\n");
    scratch.fails(1, "copy b.zarr all.zarr --append time", "--update time");
    scratch.fails(1, "copy late.zarr all.zarr --update time", "has no label 2024-03-01T03");
    scratch.ok("copy b.zarr all.zarr --update time");
    assert_eq!(scratch.ok("cat all.zarr t2m"), "1.0\n2.0\n3.0\n");

    scratch.fails(1, "copy a.zarr new.zarr --append day", "\"day\"");
    scratch.fails(1, "copy a.zarr/t2m new.zarr --append time", "not a group");
    scratch.fails(2, "copy a.zarr new.zarr --append time --overwrite", "cannot be used");
    assert!(!scratch.path("new.zarr").exists());
}

#[tokio::test]
async fn attributes_and_nodes_change_with_their_consolidated_metadata() {
    let scratch = Scratch::with_weather().await;
    scratch.ok("consolidate weather.zarr");
    scratch.ok("attrs weather.zarr/t2m --set n=3 --set 'text=a=b' --set 's=\"3\"' --delete units");
    let wanted =
        json!({"_ARRAY_DIMENSIONS": ["time", "lat", "lon"], "n": 3, "text": "a=b", "s": "3"});
    assert_eq!(scratch.json("attrs weather.zarr t2m"), wanted);
    scratch.fails(1, "attrs weather.zarr --set a=1 --delete a", "both set and deleted");

    scratch.ok("create weather.zarr/d2m --like weather.zarr/t2m");
    assert_eq!(
        scratch.json("info --json weather.zarr d2m"),
        scratch.json("info --json weather.zarr t2m")
    );
    scratch.fails(1, "create weather.zarr/d2m --shape 1 --type int8", "already exists");
    scratch.fails(1, "create v3.zarr --like weather.zarr/t2m --zarr-format 3", "missing values");
    scratch.fails(2, "create a.zarr --shape 1", "--type");
    scratch.fails(1, "rm weather.zarr t2n", "t2m");
    scratch.ok("rm weather.zarr t2m");
    assert!(!scratch.path("weather.zarr/t2m/0.0.0").exists());
    assert!(scratch.ok("verify weather.zarr").contains("no errors"));

    scratch.ok(
        "create a.zarr --shape 3 --type int16 --chunks 1 --shards 2 --fill-value -7 --dimension-names x",
    );
    let facts = scratch.json("info --json a.zarr");
    let facts = ["zarr_format", "shards", "dimension_names"].map(|name| facts[name].clone());
    assert_eq!(facts, [json!(3), json!([2]), json!(["x"])]);
    assert_eq!(scratch.ok("cat a.zarr"), "-7\n-7\n-7\n");
}

#[tokio::test]
async fn a_source_that_means_something_else_is_refused() {
    let scratch = Scratch::new();
    for (name, hour) in [("a", 0), ("b", 6), ("c", 12)] {
        write_run(&scratch, name, hour, 1.0).await;
    }
    let add = async |source: &str, name: &str, value: f32| {
        let group = Group::create(scratch.place(source)).await;
        let group = group.or(Group::open(scratch.place(source)).await).unwrap();
        let array = Array::builder([2], DataType::Float32).chunks([1]).dimension_names(["x"]);
        array.create_in(&group, name).await.unwrap().write(0, value.into()).await.unwrap();
    };
    add("a.zarr", "lat", 1.0).await;
    scratch.ok("attrs a.zarr t2m --set units=K --set coordinates=lat");
    scratch.ok("copy a.zarr all.zarr --append time");

    scratch.ok("attrs b.zarr t2m --set units=degC");
    scratch.fails(1, "copy b.zarr all.zarr --append time", r#""degC", but need "K""#);
    add("b.zarr", "lat", 2.0).await;
    scratch.ok("attrs b.zarr t2m --set units=K --set coordinates=lat");
    scratch.fails(1, "copy b.zarr all.zarr --append time", "other values of this coordinate");
    scratch.ok("rm c.zarr t2m");
    add("c.zarr", "t2m", 1.0).await;
    scratch.fails(1, "copy c.zarr all.zarr --append time", r#"not over "time""#);
    assert_eq!(scratch.ok("cat all.zarr t2m"), "1.0\n");

    add("static.zarr", "lat", 7.0).await;
    scratch.fails(1, "copy a.zarr static.zarr --append time", "it has values");
    assert!(scratch.ok("cat static.zarr lat").starts_with("7.0"));
}

#[cfg(unix)]
#[tokio::test]
async fn an_interrupted_append_says_so_and_stays_pending() {
    let scratch = Scratch::new();
    let group = Group::create(scratch.place("run.zarr")).await.unwrap();
    let time = Array::builder([1], DataType::Int64).dimension_names(["time"]);
    time.create_in(&group, "time").await.unwrap().write(0, 7_i64.into()).await.unwrap();
    let row = Array::builder([1, 1_000_000], DataType::UInt8).chunks([1, 1_000_000]);
    let row = row.dimension_names(["time", "x"]).create_in(&group, "row").await.unwrap();
    row.write(.., Slab::from_vec([1, 1_000_000], vec![1_u8; 1_000_000]).unwrap()).await.unwrap();

    // Its tiny chunks would take many minutes.
    let copy = scratch.command("copy run.zarr all.zarr --append time --chunks x=1").spawn();
    let names = || {
        let entries = std::fs::read_dir(scratch.path("all.zarr/row")).into_iter().flatten();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap())
    };
    let has_chunks = async || names().any(|name| name.starts_with("0."));
    let said = super::scratch::interrupt(copy.unwrap(), libc::SIGINT, has_chunks).await;
    assert!(said.contains("interrupted; run it again"), "{said}");
    assert_eq!(names().find(|name| name.ends_with(".partial")), None);
    assert_eq!(scratch.json("info --json all.zarr")["pending_appends"][0]["complete"], false);
}
