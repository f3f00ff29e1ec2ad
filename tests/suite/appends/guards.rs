//! How other changes and pending appends keep out of each other's way, and the ledger's limits.

use hyperslab::ErrorKind::{Conflict, Corrupt, InvalidInput, Io, TooLarge, Unsupported};
use hyperslab::{Array, DataType, Dataset, Group, Rows, Slab};
use serde_json::json;

use super::rows::empty;
use super::{LAYOUTS, LEDGER, Layout, Stored, bare, run};
use crate::workers::refused;
use crate::workers::scripted::Scripted;

/// Has the label 1, and an append of 2 that has grown all arrays but the coordinate.
async fn half_published(layout: Layout) -> (Scripted, Dataset, Group) {
    let (store, dataset) = empty(layout).await;
    dataset.append(run(&[1])).await.unwrap();
    store.break_on(if layout == Layout::V2 { "put data/time/.z" } else { "put data/time/z" }, Io);
    refused(dataset.append(run(&[2])).await, Io, "rows 1..2 is pending");
    store.mend();
    let group = Group::open(store.at("data").with_option("consolidated", false)).await.unwrap();
    assert_eq!(group.array("heat").await.unwrap().shape(), [2, 2]);
    (store, dataset, group)
}

#[tokio::test]
async fn other_changes_publish_the_length_of_the_coordinate() {
    for layout in LAYOUTS {
        let (store, dataset, group) = half_published(layout).await;
        group.array("heat").await.unwrap().update_attributes([("units", "K")]).await.unwrap();
        Stored::at(store.aside("data")).await.assert_is(&[1]);
        group.consolidate().await.unwrap();
        Stored::at(store.aside("data")).await.assert_is(&[1]);

        assert!(dataset.append(run(&[2])).await.unwrap().was_already_there());
        Stored::at(store.aside("data")).await.assert_is(&[1, 2]);
        let listed = Group::open(store.aside("data")).await.unwrap().array("heat").await.unwrap();
        assert_eq!(listed.attributes()["units"].as_str(), Some("K"));
    }
}

#[tokio::test]
async fn damaged_consolidated_metadata_is_mended_with_equal_lengths() {
    let (store, _, group) = half_published(Layout::V2).await;
    store.set("data/.zmetadata", "{").await;
    group.consolidate().await.unwrap();
    Stored::at(store.aside("data")).await.assert_is(&[1]);
}

#[tokio::test]
async fn only_a_change_of_length_looks_for_a_ledger() {
    let (store, dataset) = empty(Layout::V2).await;
    let heat = dataset.group().array("heat").await.unwrap();
    store.mend();
    heat.update_attributes([("units", "K")]).await.unwrap();
    dataset.group().consolidate().await.unwrap();
    assert_eq!(store.count("get data/time/.hyperslab") + store.count("get data/x/.hyperslab"), 0);
    dataset.group().grow_to("time", 2).await.unwrap();
    assert_eq!(store.count("get data/time/.hyperslab") + store.count("get data/x/.hyperslab"), 1);
}

#[tokio::test]
async fn resize_and_delete_wait_for_pending_appends() {
    for layout in LAYOUTS {
        let (store, dataset, group) = half_published(layout).await;
        let heat = group.array("heat").await.unwrap();
        refused(heat.resize([1, 2]).await, Conflict, "in the rows 1..2");
        refused(group.delete("time").await, Conflict, "abandon them");
        let anew = Array::builder([1], DataType::Int32).overwrite(true);
        refused(anew.create(store.at("data/rain")).await, Conflict, "are pending");
        drop(dataset.claim(bare(&[3]), ["heat"]).await.unwrap());
        for pending in dataset.pending_appends().await.unwrap() {
            dataset.abandon(&pending).await.unwrap();
        }

        // A label whose row was cut off can be appended again, even if it was abandoned.
        for name in ["time", "rain"] {
            group.array(name).await.unwrap().resize([1]).await.unwrap();
        }
        refused(dataset.append(run(&[3])).await, InvalidInput, r#"and 3 in "heat""#);
        heat.resize([1, 2]).await.unwrap();
        dataset.append(run(&[3, 2])).await.unwrap();
        Stored::at(store.aside("data")).await.assert_is(&[1, 3, 2]);
        group.delete("time").await.unwrap();
        assert_eq!(store.keys("data/time").await, [""; 0]);
    }
}

#[tokio::test]
async fn an_append_notices_a_new_variable_or_other_growth() {
    let (store, dataset) = empty(Layout::V3).await;
    let claim = dataset.claim(run(&[1]), [""; 0]).await.unwrap();
    let wind = Array::builder([0], DataType::Float32).dimension_names(["time"]);
    wind.create_in(dataset.group(), "wind").await.unwrap();
    refused(dataset.append(run(&[2])).await, Conflict, r#""wind" was added"#);
    dataset.group().delete("wind").await.unwrap();

    dataset.group().array("rain").await.unwrap().grow_to([1]).await.unwrap();
    refused(dataset.append(run(&[2])).await, Conflict, r#""rain" was given the length 1"#);
    refused(claim.commit().await, Conflict, "abandon them");
    Stored::at(store.aside("data")).await.assert_is(&[]);
    assert!(dataset.abandon(&dataset.pending_appends().await.unwrap()[0]).await.unwrap());
    assert_eq!(dataset.append(run(&[2])).await.unwrap().rows(), 1..2);
}

#[tokio::test]
async fn the_ledger_has_this_format() {
    let (store, dataset) = empty(Layout::V2).await;
    drop(dataset.claim(bare(&[1]), ["heat"]).await.unwrap());
    dataset.abandon(&dataset.pending_appends().await.unwrap()[0]).await.unwrap();
    drop(dataset.claim(bare(&[2]), ["rain"]).await.unwrap());
    let claim =
        json!({"start": 1, "labels": ["AgAAAAAAAAA="], "variables": ["rain"], "state": "open"});
    assert_eq!(
        store.json(LEDGER).await,
        json!({
            "version": 1,
            "counter": 7,
            "arrays": ["heat", "rain", "time"],
            "claims": [claim],
            "abandoned": ["AQAAAAAAAAA="],
        })
    );
}

#[tokio::test]
async fn a_damaged_or_newer_ledger_stops_appends_and_no_reader() {
    let (store, dataset) = empty(Layout::V2).await;
    dataset.append(run(&[1])).await.unwrap();
    for (content, kind, words) in [
        ("", Corrupt, "delete this file"),
        ("[]", Corrupt, "no version"),
        (r#"{"version": 1, "counter": -1}"#, Corrupt, "absent or wrong"),
        (
            r#"{"version": 1, "counter": 1, "arrays": [], "abandoned": [], "claims":
                [{"start": 18446744073709551615, "labels": [""], "variables": [], "state": "open"}]}"#,
            Corrupt,
            "do not follow",
        ),
        (r#"{"version": 2}"#, Unsupported, "use a newer hyperslab"),
    ] {
        store.set(LEDGER, content).await;
        let error = refused(dataset.append(run(&[2])).await, kind, words);
        assert!(error.to_string().contains(LEDGER), "{error}");
        refused(dataset.pending_appends().await, kind, words);
        Stored::at(store.aside("data")).await.assert_is(&[1]);
    }
}

#[tokio::test]
async fn a_full_ledger_takes_no_claim_but_can_be_emptied() {
    let array = Array::builder([0], DataType::String).chunks([1]).dimension_names(["name"]);
    let builder = Dataset::builder("name").variable("name", array);
    let dataset = builder.open_or_create(Scripted::default().at("")).await.unwrap();
    let long = |len: usize| Rows::new("name", Slab::from_strings([1], ["a".repeat(len)]).unwrap());
    let most = 12 << 20;
    refused(dataset.append(long(most)).await, TooLarge, "append fewer rows");
    drop(dataset.claim(long(most - 200), [""; 0]).await.unwrap());
    assert!(dataset.abandon(&dataset.pending_appends().await.unwrap()[0]).await.unwrap());
}

#[tokio::test]
async fn verify_and_copy_leave_out_what_is_pending() {
    for layout in LAYOUTS {
        let (store, dataset, group) = half_published(layout).await;
        drop(dataset.claim(run(&[3, 4, 5, 6, 7, 8, 9]), [""; 0]).await.unwrap());
        let report = hyperslab::verify(&group).run().await.unwrap();
        let findings = Vec::from_iter(report.findings().iter().map(ToString::to_string));
        assert!(report.is_sound() && findings.len() == 1, "{findings:?}");
        assert!(findings[0].contains("2 appends are pending, in the rows 1..9"), "{findings:?}");

        hyperslab::copy(&group, store.at("copy")).run().await.unwrap();
        Stored::at(store.aside("copy")).await.assert_is(&[1]);
        let copy = Dataset::open(store.aside("copy")).await.unwrap();
        assert_eq!(copy.append(run(&[9])).await.unwrap().rows(), 1..2);

        store.set(LEDGER, "{").await;
        assert!(!hyperslab::verify(&group).run().await.unwrap().is_sound());
    }
}

#[tokio::test]
async fn a_coordinate_that_rounds_its_labels_is_refused() {
    let store = Scripted::default();
    let group = Group::create(store.at("data")).await.unwrap();
    let time = Array::builder([0], DataType::Float64).dimension_names(["time"]);
    time.filters([hyperslab::Codec::bitround(4)]).create_in(&group, "time").await.unwrap();
    let dataset = Dataset::from_group(&group).await.unwrap();
    let rows = Rows::new("time", Slab::from_vec([1], vec![1.001]).unwrap());
    refused(dataset.append(rows).await, Unsupported, "`bitround` may change labels");
}
