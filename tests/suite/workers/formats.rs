//! Which Zarr format is opened and created, and what finding that out costs.

use hyperslab::ErrorKind::{AlreadyExists, InvalidInput, Io, NotFound, TypeMismatch};
use hyperslab::ZarrFormat::{V2, V3};
use hyperslab::{Array, DataType, Group, Location, Slab};
use tokio::time::Instant;

use super::scripted::{Act, Scripted, millis};
use super::{line, refused};

fn only(location: Location, format: u8) -> Location {
    location.with_option("zarr_format", format)
}

#[tokio::test(start_paused = true)]
async fn opening_takes_few_round_trips() {
    // Round trips and requests, for an array, a group and a consolidated group.
    for (format, asked, costs) in [
        (2, false, [(1, 3), (2, 4), (1, 1)]),
        (2, true, [(1, 2), (2, 3), (1, 1)]),
        (3, false, [(1, 3), (2, 4), (2, 4)]),
        (3, true, [(1, 1), (1, 1), (1, 1)]),
    ] {
        let store = Scripted::default();
        let group = Group::create(only(store.at("g"), format)).await.unwrap();
        line(4).create_in(&group, "sub/a").await.unwrap();
        group.consolidate().await.unwrap();
        let at = |path| if asked { only(store.at(path), format) } else { store.at(path) };
        let array = cost(&store, Array::open(at("g/sub/a"))).await;
        let plain = cost(&store, Group::open(at("g/sub"))).await;
        let listed = cost(&store, async { Group::open(at("g")).await?.arrays().await }).await;
        assert_eq!([array, plain, listed], costs, "v{format}, asked: {asked}");
        assert_eq!(cost(&store, hyperslab::open(at("g/sub/a"))).await.0, costs[1].0);
    }
}

async fn cost<T>(
    store: &Scripted,
    call: impl Future<Output = hyperslab::Result<T>>,
) -> (u64, usize) {
    store.play(|_| Act::Delay(millis(1000), millis(0)));
    let started = Instant::now();
    call.await.unwrap();
    (started.elapsed().as_secs(), store.count(""))
}

#[tokio::test(start_paused = true)]
async fn a_v2_node_opens_whatever_becomes_of_the_request_for_v3() {
    let store = Scripted::default();
    line(4).create(store.at("a")).await.unwrap();
    for hangs in [true, false] {
        store.play(move |call| match call {
            "get a/zarr.json" if hangs => Act::Hang,
            "get a/zarr.json" => Act::Fail(Io),
            _ => Act::Delay(millis(1), millis(1)),
        });
        let started = Instant::now();
        Array::open(store.at("a")).await.unwrap();
        assert_eq!((started.elapsed().as_secs(), store.count("get a/zarr.json")), (0, 1));
    }
}

#[tokio::test]
async fn v2_wins_unless_the_option_says_otherwise() {
    let store = Scripted::default();
    line(3).zarr_format(V3).create(store.at("new")).await.unwrap();
    line(2).create(store.at("both")).await.unwrap();
    store.set("both/zarr.json", &store.json("new/zarr.json").await.to_string()).await;
    let both = || store.at("both");
    for (location, format, len) in
        [(both(), V2, 2), (only(both(), 2), V2, 2), (only(both(), 3), V3, 3)]
    {
        for array in [Array::open(&location).await, line(9).open_or_create(&location).await] {
            let array = array.unwrap();
            assert_eq!((array.zarr_format(), array.shape()), (Some(format), vec![len]));
        }
    }
    let report = hyperslab::verify(Array::open(both()).await.unwrap()).run().await.unwrap();
    assert!(report.is_sound() && report.findings()[0].to_string().contains("v2 and in v3"));
    assert_eq!(Array::open(store.at("new/zarr.json")).await.unwrap().shape(), [3]);
    refused(Array::open(only(store.at("new"), 2)).await, NotFound, ".zarray");
    refused(Group::open(store.at("new")).await, TypeMismatch, "an array");
    refused(Array::open(only(store.at("new"), 4)).await, InvalidInput, "2 or 3");
}

#[tokio::test]
async fn a_new_node_takes_its_groups_format_and_cannot_have_another() {
    for (format, other) in [(V2, V3), (V3, V2)] {
        let store = Scripted::default();
        let group = Group::create(only(store.at("g"), format.version())).await.unwrap();
        let foreign = line(4).zarr_format(other).create(store.at("foreign")).await.unwrap();
        let made = [
            line(4).create_in(&group, "sub/a").await.unwrap().zarr_format(),
            line(4).create(store.at("g/b")).await.unwrap().zarr_format(),
            Group::create(store.at("g/d")).await.unwrap().zarr_format(),
            Array::builder_like(&foreign).create_in(&group, "e").await.unwrap().zarr_format(),
        ];
        assert_eq!(made, [Some(format); 4]);
        assert_eq!(group.descendants().await.unwrap().len(), 5);

        store.mend();
        let builder = line(4).zarr_format(other);
        refused(builder.clone().create_in(&group, "x/y").await, InvalidInput, "its group is");
        refused(builder.clone().create(store.at("g/x")).await, InvalidInput, "its group is");
        refused(
            Group::create(only(store.at("g/x"), other.version())).await,
            InvalidInput,
            "its group is",
        );
        refused(
            builder.create(only(store.at("x"), format.version())).await,
            InvalidInput,
            "the option",
        );
        let existing = line(4).zarr_format(format).open_or_create(store.at("foreign")).await;
        refused(existing, AlreadyExists, &format!("a Zarr v{} node", other.version()));
        assert_eq!(store.count("put"), 0);
    }
}

#[tokio::test]
async fn shards_imply_v3_and_are_kept_and_compared() {
    let store = Scripted::default();
    let plain = || Array::builder([4096, 4096], DataType::UInt16);
    let array = plain().shards([2048, 2048]).create(store.at("a")).await.unwrap();
    let twin = Array::builder_like(&array).create(store.at("twin")).await.unwrap();
    for array in [&twin, &plain().open_or_create(store.at("a")).await.unwrap()] {
        assert_eq!((array.shards(), array.chunks()), (Some(vec![2048, 2048]), vec![512, 1024]));
        assert_eq!(array.zarr_format(), Some(V3));
    }
    let old = Array::builder_like(&array).zarr_format(V2).create(store.at("old")).await.unwrap();
    assert_eq!((old.shards(), old.chunks()), (None, vec![512, 1024]));

    refused(
        plain().shards([1024, 1024]).open_or_create(store.at("a")).await,
        AlreadyExists,
        "shards",
    );
    for (builder, words) in [
        (plain().shards([100, 100]).chunks([30, 50]), "shards of [120, 100] would fit"),
        (plain().shards([100]), "rank"),
        (plain().shards([0, 100]), "would fit"),
        (plain().shards([100, 100]).zarr_format(V2), "Zarr v2 has no shards"),
    ] {
        refused(builder.create(store.at("bad")).await, InvalidInput, words);
    }
}

#[tokio::test]
async fn v3_has_a_fill_value_and_its_own_dimension_names() {
    let store = Scripted::default();
    let builder = Array::builder([2], DataType::Int32).zarr_format(V3);
    let named = builder.attributes([("_ARRAY_DIMENSIONS", ["x"])]);
    for builder in [named.clone(), named.no_fill_value()] {
        let array = builder.overwrite(true).create(store.at("a")).await.unwrap();
        array.replace_attributes([("units", "K")]).await.unwrap();
        assert_eq!(
            (array.fill_value(), array.dimension_names()),
            (Some(Slab::scalar(0)), Some(vec!["x".into()]))
        );
        let stored = store.json("a/zarr.json").await;
        assert_eq!(
            (&stored["fill_value"], &stored["dimension_names"][0]),
            (&0.into(), &"x".into())
        );
        assert_eq!(stored["attributes"], serde_json::json!({"units": "K"}));
    }
    refused(line(1).create(store.at("a/c/0")).await, AlreadyExists, "a place for chunks");
}
