//! Creators that race, that are killed, or that come to a dataset which is there.

use futures::future::join_all;
use hyperslab::ErrorKind::{AlreadyExists, InvalidInput, Io};
use hyperslab::{Array, Attributes, DataType, Dataset, Group, Rows, Slab};
use serde_json::{Value, json};

use super::{LAYOUTS, LEDGER, Layout, Stored, is_created, labels, run};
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
            assert!(!is_created(&store, LEDGER).await);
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
async fn the_absent_chunks_of_another_programs_array_are_not_filled() {
    for (layout, written) in LAYOUTS.into_iter().flat_map(|layout| [(layout, 0), (layout, 1)]) {
        for puts in 0.. {
            let store = Scripted::default();
            let place = store.aside("data").with_option("zarr_format", layout.format().version());
            let group = Group::create(place).await.unwrap();
            let time = Array::builder([0], DataType::Int64).chunks([4]).dimension_names(["time"]);
            time.create_in(&group, "time").await.unwrap();
            let x = Array::builder([2], DataType::Int32).chunks([1]).dimension_names(["x"]);
            let x = x.create_in(&group, "x").await.unwrap();
            if written > 0 {
                x.write(0, written.into()).await.unwrap();
            }
            let acts = (0..).map(move |put| if put < puts { Act::Pass } else { Act::Fail(Io) });
            store.on("put", acts);
            let first = layout.builder().open_or_create(store.at("data")).await;
            let dataset = layout.builder().open_or_create(store.aside("data")).await.unwrap();
            dataset.append(run(&[1])).await.unwrap();
            assert_eq!(x.read(..).await.unwrap().to_vec::<i32>().unwrap(), [written, 0]);
            if first.is_ok() {
                break;
            }
        }
    }
}

#[tokio::test]
async fn times_that_were_counted_coarsely_take_any_later_second() {
    let store = Scripted::default();
    let source =
        async |name: &str, unit: &str, extra: Value, bounds: DataType, counts: [i64; 2]| {
            let group = Group::create(store.at(name)).await.unwrap();
            let since = format!("{unit} since 2024-03-01");
            let mut time =
                Attributes::try_from(json!({"units": since, "bounds": "edges"})).unwrap();
            time.extend(Attributes::try_from(extra).unwrap());
            let lead = Attributes::from([("units", unit), ("dtype", "timedelta64[s]")]);
            for (name, data_type, attributes) in [
                ("time", DataType::Int64, time),
                ("edges", bounds, Attributes::new()),
                ("issued", DataType::Int64, [("units", since.as_str())].into()),
                ("lead", DataType::Int64, lead),
            ] {
                let values = labels(&counts).cast(data_type.clone()).unwrap();
                let array =
                    Array::builder([2], data_type).no_fill_value().dimension_names(["time"]);
                let array = array.attributes(attributes).create_in(&group, name).await.unwrap();
                array.write(.., values).await.unwrap();
            }
            group
        };
    let append = async |source: &Group, dest: &str| {
        let dest = hyperslab::copy(source, store.at(dest)).for_appending("time").await?;
        dest.append(Rows::of(&Dataset::from_group(source).await?, "time")).await.map(|_| dest)
    };
    let later = source("later", "seconds", json!({}), DataType::Int64, [999_998, 999_999]).await;
    for (unit, seconds) in [("days", 86_400), ("hours", 3600), ("minutes", 60)] {
        let dest = format!("all {unit}");
        let first = source(unit, unit, json!({}), DataType::Int64, [3, 5]).await;
        append(&first, &dest).await.unwrap();
        let all = append(&later, &dest).await.unwrap();
        all.refresh().await.unwrap();
        for name in ["time", "edges", "issued", "lead"] {
            let stored = all.variable(name).unwrap().array().read(..).await.unwrap();
            assert_eq!(stored, labels(&[3 * seconds, 5 * seconds, 999_998, 999_999]), "{name}");
        }
    }
    for (name, extra, bounds) in [
        ("ranged", json!({"valid_max": 9}), DataType::Int64),
        ("narrow", json!({}), DataType::Int8),
    ] {
        let first = source(name, "days", extra, bounds, [3, 5]).await;
        let all = append(&first, &format!("all {name}")).await.unwrap();
        let units = all.variable("time").unwrap().array().attributes()["units"].clone();
        assert_eq!(units.as_str(), Some("days since 2024-03-01"));
    }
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
