//! Creators that race, that are killed, or that come to a dataset which is there.

use futures::future::join_all;
use hyperslab::ErrorKind::{AlreadyExists, InvalidInput, Io};
use hyperslab::{Array, Attributes, DataType, Dataset, Group, Rows, Slab};
use serde_json::json;

use super::{LAYOUTS, LEDGER, Layout, Stored, labels, run};
use crate::workers::refused;
use crate::workers::scripted::{Act, Scripted, jitter};

#[tokio::test(start_paused = true)]
async fn racing_creators_adopt_one_encoding() {
    for seed in 0..20 {
        let store = Scripted::default();
        store.play(jitter(seed));
        let place = store.at("data").with_option("zarr_format", 2 + seed % 2);
        let create = async |day: u8| {
            let array = |data_type| Array::builder([1], data_type).dimension_names(["time"]);
            let units = [("units", format!("hours since 2024-01-0{day}"))];
            // Only some have an offset, so a mixture of attributes would shift values.
            let offset = if day == 1 { json!({}) } else { json!({"add_offset": day}) };
            let t2m = array(DataType::Int16).attributes(Attributes::try_from(offset)?);
            let builder = Dataset::builder("time").variable("t2m", t2m);
            let builder = builder.variable("time", array(DataType::Int64).attributes(units));
            let rows = Rows::new("time", Slab::from_strings([1], [format!("2024-01-0{day}")])?);
            let dataset = builder.open_or_create(&place).await?;
            dataset.append(rows.variable("t2m", labels(&[day.into()]))).await
        };
        let appended = join_all((1..=3).map(create)).await;
        let dataset = Dataset::open(store.aside("data")).await.unwrap();
        let read = async |name| {
            let variable = dataset.variable(name).unwrap();
            variable.decode(variable.array().read(..).await.unwrap()).await.unwrap()
        };
        let dates = dataset.variable("time").unwrap().dates(&read("time").await).unwrap();
        let t2m: Vec<i64> = read("t2m").await.cast(DataType::Int64).unwrap().to_vec().unwrap();
        for (day, appended) in (1..).zip(appended) {
            let row = appended.unwrap().rows().start as usize;
            assert_eq!((dates[row].unwrap().day(), t2m[row]), (day, day.into()), "seed {seed}");
        }
    }
}

#[tokio::test]
async fn a_creator_completes_one_that_stopped_at_any_put() {
    for layout in LAYOUTS {
        for puts in 0.. {
            let store = Scripted::default();
            let acts = (0..).map(move |put| if put < puts { Act::Pass } else { Act::Fail(Io) });
            store.on("put", acts);
            if layout.builder().open_or_create(store.at("data")).await.is_ok() {
                assert!(puts >= 8);
                break;
            }
            assert!(!store.keys("data").await.contains(&LEDGER.into()));
            let dataset = layout.builder().open_or_create(store.aside("data")).await.unwrap();
            dataset.append(run(&[1])).await.unwrap();
            Stored::at(store.aside("data")).await.assert_is(&[1]);
            let x = dataset.variable("x").unwrap().array().read(..).await.unwrap();
            assert_eq!(x.to_vec::<i32>().unwrap(), [10, 20]);
        }
    }
}

#[tokio::test]
async fn a_dataset_that_has_rows_is_opened_as_it_is() {
    let store = Scripted::default();
    let group = Group::create(store.aside("data")).await.unwrap();
    let time = Array::builder([1], DataType::Int64).dimension_names(["time"]);
    time.create_in(&group, "time").await.unwrap().write(.., labels(&[7])).await.unwrap();
    let dataset = Layout::V2.builder().open_or_create(store.at("data")).await.unwrap();
    assert_eq!((store.count("put"), dataset.variables().len()), (0, 0));
    assert_eq!(dataset.append(Rows::new("time", 8)).await.unwrap().rows(), 1..2);
    assert!(!store.keys("data").await.contains(&"data/.zmetadata".into()));
}

#[tokio::test]
async fn a_description_that_cannot_work_is_refused() {
    let store = Scripted::default();
    let over = |name| Array::builder([1], DataType::Int32).dimension_names([name]);
    for (builder, words) in [
        (Dataset::builder("time").variable("a", over("time")), "must label"),
        (Layout::V2.builder().variable("a", over("x")), "lacks the dimension"),
        (Layout::V2.builder().variable("a/b", over("time")), "in one group"),
        (Layout::V2.builder().variable("time", over("x")), "that one dimension"),
        (Layout::V2.builder().fixed("a", over("time"), labels(&[1])), "cannot be fixed"),
    ] {
        refused(builder.open_or_create(store.at("data")).await, InvalidInput, words);
    }
    assert_eq!(store.count("put"), 0);

    // One creator's attributes must not describe another's type.
    store.break_on("put data/rain/.zattrs", Io);
    refused(Layout::V2.builder().open_or_create(store.at("data")).await, Io, "rain");
    let other = Layout::V2.builder().variable("rain", over("time"));
    refused(other.open_or_create(store.aside("data")).await, AlreadyExists, "another creator");
}
