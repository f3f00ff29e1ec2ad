//! What appends, claims and writes by label store, and what they say.

use hyperslab::ErrorKind::{AlreadyExists, Conflict, InvalidInput, InvalidSelection};
use hyperslab::{Array, DataType, Dataset, Engine, Rows, Slab};

use super::{LAYOUTS, LEDGER, Layout, MISSING, Stored, bare, heat, labels, rain, run};
use crate::workers::refused;
use crate::workers::scripted::{Flaw, Scripted};

pub async fn empty(layout: Layout) -> (Scripted, Dataset) {
    let store = Scripted::default();
    let dataset = layout.builder().open_or_create(store.at("data")).await.unwrap();
    (store, dataset)
}

/// The rows of an append, whether they are visible, and whether they were there already.
async fn append(dataset: &Dataset, rows: Rows) -> (std::ops::Range<u64>, bool, bool) {
    let appended = dataset.append(rows).await.unwrap();
    (appended.rows(), appended.is_visible(), appended.was_already_there())
}

#[tokio::test]
async fn an_append_is_stored_once() {
    for layout in LAYOUTS {
        let (store, dataset) = empty(layout).await;
        assert_eq!(dataset.group().zarr_format(), Some(layout.format()));
        assert_eq!(append(&dataset, run(&[5, 6])).await, (0..2, true, false));
        assert_eq!(append(&dataset, run(&[1, 2, 3])).await, (2..5, true, false));
        store.mend();
        let other_values = bare(&[5, 6]).variable("heat", heat(&[8, 9]));
        assert_eq!(append(&dataset, other_values).await, (0..2, true, true));
        assert_eq!(append(&dataset, run(&[2])).await, (3..4, true, true));
        assert_eq!(append(&dataset, run(&[])).await, (5..5, true, true));
        refused(dataset.append(run(&[3, 4])).await, AlreadyExists, "the label 3 belongs");
        assert_eq!(store.count("put"), 0);
        Stored::at(store.aside("data")).await.assert_is(&[5, 6, 1, 2, 3]);

        assert_eq!(dataset.variable("heat").unwrap().shape(), [0, 2]);
        dataset.refresh().await.unwrap();
        assert_eq!(dataset.variable("heat").unwrap().shape(), [5, 2]);
    }
}

#[tokio::test]
async fn what_does_not_fit_changes_nothing() {
    let (store, dataset) = empty(Layout::V3).await;
    store.mend();
    let wet = |value: f64| run(&[1]).variable("rain", Slab::from_vec([1], vec![value]).unwrap());
    for (rows, kind, words) in [
        (wet(1e6), InvalidInput, "does not fit int16"),
        (wet(-0.5), InvalidInput, "would read as missing"),
        (run(&[1]).variable("heat", heat(&[1, 2])), InvalidSelection, "but need [1, 2]"),
        (run(&[1]).variable("wind", rain(&[1])), InvalidInput, r#"they are ["heat", "rain"]"#),
        (run(&[1]).variable("time", labels(&[1])), InvalidInput, "no variable along"),
        (run(&[1, 2, 1]), InvalidInput, "the label 1 is given twice"),
        (Rows::new("time", 0.5), InvalidInput, "does not fit int64"),
        (Rows::new("time", heat(&[1])), InvalidSelection, "shape [1, 2]"),
        (Rows::new("day", 1), InvalidInput, r#"they are ["time", "x"]"#),
    ] {
        refused(dataset.append(rows).await, kind, words);
    }
    assert_eq!(store.count("put"), 0);
}

#[tokio::test]
async fn a_variable_that_is_left_out_is_missing_or_refused() {
    for layout in LAYOUTS {
        let (store, dataset) = empty(layout).await;
        dataset.append(bare(&[1, 2])).await.unwrap();
        let Stored { heat, rain, .. } = Stored::at(store.aside("data")).await;
        assert!(heat.len() == 4 && heat.iter().all(|value| value.is_nan()) && rain == [MISSING; 2]);

        // The handle's snapshot does not know of it.
        let count = Array::builder([2], DataType::Int32).dimension_names(["time"]);
        let group = hyperslab::Group::open(store.aside("data")).await.unwrap();
        count.create_in(&group, "count").await.unwrap();
        refused(dataset.append(run(&[3])).await, InvalidInput, "count: this variable cannot");
        let whole = run(&[3]).variable("count", labels(&[7]));
        assert_eq!(append(&dataset, whole).await, (2..3, true, false));
    }
}

#[tokio::test]
async fn an_open_claim_holds_back_later_rows_until_it_is_committed() {
    for layout in LAYOUTS {
        let (store, dataset) = empty(layout).await;
        let first = dataset.claim(bare(&[1, 2]), ["rain", "heat"]).await.unwrap();
        assert_eq!(append(&dataset, run(&[3])).await, (2..3, false, false));
        assert_eq!(append(&dataset, run(&[3])).await, (2..3, false, true));
        refused(dataset.append(bare(&[1, 2])).await, Conflict, "with the variables");
        refused(dataset.append(run(&[2, 1])).await, AlreadyExists, "an earlier append");
        Stored::at(store.aside("data")).await.assert_is(&[]);
        let pending = dataset.pending_appends().await.unwrap();
        let facts = pending.iter().map(|it| (it.rows(), it.labels().clone(), it.is_complete()));
        assert!(facts.eq([(0..2, labels(&[1, 2]), false), (2..3, labels(&[3]), true)]));
        assert_eq!(pending[0].dimension(), "time");
        assert_eq!(pending[0].variables(), ["heat", "rain"]);

        let elsewhere = Dataset::open(store.aside("data")).await.unwrap();
        let joined = elsewhere.claim(bare(&[1, 2]), ["heat", "rain"]).await.unwrap();
        assert_eq!((joined.rows(), joined.is_complete()), (0..2, false));
        joined.write("heat", (vec![1_u64, 0],), heat(&[2, 1])).await.unwrap();
        first.write("rain", .., rain(&[1, 2])).await.unwrap();
        refused(first.write("rain", 2, 1.into()).await, InvalidSelection, "rain");
        refused(first.write("time", 0, 1.into()).await, InvalidInput, "the claim is for");
        assert!(first.commit().await.unwrap().is_visible());
        assert!(joined.commit().await.unwrap().is_visible());

        let late = dataset.claim(bare(&[3]), ["heat"]).await.unwrap();
        assert!(late.is_complete());
        late.write("heat", .., heat(&[9])).await.unwrap();
        Stored::at(store.aside("data")).await.assert_is(&[1, 2, 3]);
        assert!(dataset.pending_appends().await.unwrap().is_empty());
    }
}

#[tokio::test]
async fn an_abandoned_append_leaves_missing_values_to_be_written_by_label() {
    for layout in LAYOUTS {
        let (store, dataset) = empty(layout).await;
        let dead = dataset.claim(run(&[1]), [""; 0]).await.unwrap();
        dataset.append(run(&[2, 3])).await.unwrap();
        let pending = dataset.pending_appends().await.unwrap();
        for (pending, was_abandoned) in
            [(&pending[1], false), (&pending[0], true), (&pending[0], true)]
        {
            assert_eq!(dataset.abandon(pending).await.unwrap(), was_abandoned);
        }
        let Stored { time, heat, rain } = Stored::at(store.aside("data")).await;
        assert_eq!((time, rain), (vec![1, 2, 3], vec![MISSING, 2, 3]));
        assert!(heat[0].is_nan() && heat[2] == 2.0);
        refused(dead.commit().await, AlreadyExists, "label 1 was abandoned");
        refused(dataset.append(run(&[1])).await, AlreadyExists, "write to it by label");

        refused(dataset.update(run(&[1, 4])).await, InvalidSelection, "has no label 4");
        dataset.update(run(&[3, 1])).await.unwrap();
        dataset.update(bare(&[2])).await.unwrap();
        Stored::at(store.aside("data")).await.assert_is(&[1, 2, 3]);
    }
}

#[tokio::test]
async fn labels_can_be_made_to_ascend() {
    let (_, dataset) = empty(Layout::V2).await;
    let ascending = async |at: &[i64]| dataset.append(run(at).ascending(true)).await;
    refused(ascending(&[1, 3, 2]).await, InvalidInput, "2 would follow 3");
    ascending(&[-2, 3]).await.unwrap();
    refused(ascending(&[2]).await, InvalidInput, "2 would follow 3");
    drop(dataset.claim(bare(&[9]), ["heat"]).await.unwrap());
    refused(ascending(&[8]).await, InvalidInput, "8 would follow 9");
    assert!(ascending(&[-2, 3]).await.unwrap().was_already_there());
    assert_eq!(ascending(&[10]).await.unwrap().rows(), 3..4);
}

#[tokio::test]
async fn text_and_floats_are_labels_too() {
    let text = |names: &[&str]| Slab::from_strings([names.len()], names).unwrap();
    let real = |values: &[f64]| Slab::from_vec([values.len()], values.to_vec()).unwrap();
    for (data_type, first, again, second) in [
        (DataType::String, text(&["Oslo", ""]), text(&["Oslo", ""]), text(&["Tromsø"])),
        (DataType::FixedString(8), text(&["a", "b"]), text(&["a", "b"]), text(&["c"])),
        (DataType::Float32, real(&[0.0, 0.1]), real(&[-0.0, 0.1]), real(&[0.2])),
    ] {
        let array = Array::builder([0], data_type.clone()).dimension_names(["site"]);
        let builder = Dataset::builder("site").variable("site", array);
        let dataset = builder.open_or_create(Scripted::default().at("")).await.unwrap();
        assert_eq!(append(&dataset, Rows::new("site", first)).await, (0..2, true, false));
        assert_eq!(append(&dataset, Rows::new("site", again)).await, (0..2, true, true));
        let last = Rows::new("site", second).ascending(true);
        assert_eq!(append(&dataset, last).await, (2..3, true, false));
        if data_type == DataType::Float32 {
            refused(dataset.append(Rows::new("site", f32::NAN)).await, InvalidInput, "missing");
        }
    }
}

#[tokio::test]
async fn the_rows_of_another_dataset_are_packed_anew_on_the_same_grid() {
    let (store, dataset) = empty(Layout::Sharded).await;
    let source = async |path: &str, x: f64, at: &[i64], rain: Slab| {
        let plain = |name| Array::builder([0], DataType::Float64).dimension_names([name]);
        let builder = Layout::V2.builder().variable("rain", plain("time"));
        let builder =
            builder.fixed("x", plain("x").shape([2]), Slab::from_vec([2], vec![x, 20.0])?);
        let source = builder.open_or_create(store.aside(path)).await?;
        source.append(run(at).variable("rain", rain)).await?;
        source.refresh().await.map(|()| Rows::of(&source, "time"))
    };
    let at = Vec::from_iter(1..=9);
    dataset.append(source("a", 10.0, &at, rain(&at)).await.unwrap()).await.unwrap();
    let shifted = source("b", 10.5, &[10], rain(&[10])).await.unwrap();
    refused(dataset.append(shifted).await, InvalidInput, "data/x");
    let moved = source("c", 11.0, &[10], rain(&[10])).await.unwrap();
    refused(dataset.append(moved).await, InvalidInput, "other values of this coordinate");
    let flood = source("d", 10.0, &[10], rain(&[1 << 20])).await.unwrap();
    refused(dataset.append(flood).await, InvalidInput, "does not fit int16");
    assert!(dataset.pending_appends().await.unwrap().is_empty());
    Stored::at(store.aside("data")).await.assert_is(&at);
}

#[tokio::test]
async fn a_cache_hides_no_row() {
    for layout in LAYOUTS {
        let (store, writer) = empty(layout).await;
        let engine = Engine::builder().cache(1 << 20, std::time::Duration::from_secs(3600));
        let place = store.at("data").with_engine(engine.build().unwrap());
        let cached = Dataset::open(&place).await.unwrap();
        for label in 1..=3 {
            writer.append(run(&[label])).await.unwrap();
            Stored::at(place.clone()).await.assert_is(&Vec::from_iter(1..=label));
            assert!(cached.append(run(&[label])).await.unwrap().was_already_there());
            Stored::at(place.clone()).await.assert_is(&Vec::from_iter(1..=label));
        }
    }
}

#[tokio::test]
async fn a_store_that_cannot_swap_needs_a_single_writer() {
    for layout in LAYOUTS {
        let store = Scripted::with_flaw(Some(Flaw::CannotSwap));
        let alone = store.at("data").with_option("single_writer", true);
        let dataset = layout.builder().open_or_create(alone).await.unwrap();
        let first = dataset.claim(bare(&[1]), ["heat", "rain"]).await.unwrap();
        dataset.append(run(&[2])).await.unwrap();
        drop(first);
        dataset.append(run(&[1])).await.unwrap();
        dataset.update(run(&[1])).await.unwrap();
        Stored::at(store.aside("data")).await.assert_is(&[1, 2]);

        let shared = Dataset::open(store.at("data")).await.unwrap();
        refused(shared.append(run(&[3])).await, hyperslab::ErrorKind::Unsupported, "single_writer");
        assert_eq!(store.json(LEDGER).await["claims"], serde_json::json!([]));
    }
}
