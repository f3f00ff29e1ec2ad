//! The attributes that decide what stored values mean.

use hyperslab::ErrorKind::AlreadyExists;
use hyperslab::{Array, ArrayBuilder, DataType, Slab};

use super::layout::repeat;
use super::refused;
use super::scripted::Scripted;

fn packed(attributes: &str) -> ArrayBuilder {
    let attributes: hyperslab::Attributes = attributes.parse().unwrap();
    Array::builder([2], DataType::Int16).dimension_names(["x"]).attributes(attributes)
}

/// A store with such an array at `a`, whose first element is written.
async fn written(builder: ArrayBuilder) -> (Scripted, Array) {
    let store = Scripted::default();
    let array = builder.create(store.at("a")).await.unwrap();
    array.write(0, Slab::scalar(5_i16)).await.unwrap();
    store.mend();
    (store, array)
}

#[tokio::test]
async fn open_or_create_refuses_another_meaning() {
    for (stored, given, name) in [
        (r#"{"scale_factor": 0.002}"#, r#"{"scale_factor": 0.001}"#, "scale_factor"),
        (r#"{"add_offset": 270}"#, r#"{"add_offset": 280, "new": 1}"#, "add_offset"),
        (r#"{"_FillValue": -1}"#, r#"{"_FillValue": -2}"#, "_FillValue"),
        (r#"{"units": "days since 2000-01-01"}"#, r#"{"units": "days since 2001-01-01"}"#, "units"),
        (r#"{"units": "days"}"#, r#"{"units": "hours"}"#, "units"),
        (r#"{"calendar": "noleap"}"#, r#"{"calendar": "standard"}"#, "calendar"),
        ("{}", r#"{"scale_factor": 0.001}"#, "scale_factor"),
        ("{}", r#"{"_FillValue": 5}"#, "_FillValue"),
    ] {
        let (store, _) = written(packed(stored)).await;
        refused(packed(given).open_or_create(store.at("a")).await, AlreadyExists, name);
        assert_eq!(store.count("put"), 0);
    }
}

#[tokio::test]
async fn open_or_create_takes_the_same_meaning_in_other_words() {
    for (stored, given) in [
        (r#"{"add_offset": 280}"#, r#"{"add_offset": 280.0, "scale_factor": 1}"#),
        (r#"{"scale_factor": 0.0010000000474974513}"#, r#"{"scale_factor": 0.001}"#),
        (r#"{"scale_factor": 0.002}"#, "{}"),
        (r#"{"_FillValue": -1}"#, r#"{"_FillValue": -1.0}"#),
        (r#"{"units": "days since 2000-01-01 00:00:00"}"#, r#"{"units": "days since 2000-01-01"}"#),
        (r#"{"units": "K", "calendar": "gregorian"}"#, r#"{"units": "C", "calendar": "standard"}"#),
    ] {
        let (store, array) = written(packed(stored)).await;
        let opened = packed(given).open_or_create(store.at("a")).await.unwrap().attributes();
        assert!(array.attributes().iter().all(|(name, value)| opened[name] == *value), "{given}");
    }
}

#[tokio::test]
async fn an_array_without_values_takes_the_meaning_that_it_lacks() {
    let store = Scripted::default();
    packed("{}").create(store.at("a")).await.unwrap();
    let array = packed(r#"{"scale_factor": 0.5}"#).open_or_create(store.at("a")).await.unwrap();
    assert_eq!(array.attributes()["scale_factor"].as_f64(), Some(0.5));
}

#[tokio::test]
async fn the_mask_is_the_fill_value_unless_one_is_given() {
    let masked = || packed(r#"{"_FillValue": -32767}"#);
    let cases = [
        (masked(), -32767),
        (masked().fill_value(3), 3),
        (masked().no_fill_value(), 0),
        (packed(r#"{"_FillValue": 1e20}"#), 0),
    ];
    for (builder, unwritten) in cases {
        let (store, _) = written(builder.clone()).await;
        let array = Array::open(store.at("a")).await.unwrap();
        assert_eq!(array.read(..).await.unwrap().as_slice::<i16>().unwrap(), [5, unwritten]);
    }
    let (store, _) = written(masked().fill_value(3)).await;
    masked().open_or_create(store.at("a")).await.unwrap();
}

repeat!(v3 in V3: [
    open_or_create_refuses_another_meaning,
    open_or_create_takes_the_same_meaning_in_other_words,
    an_array_without_values_takes_the_meaning_that_it_lacks,
    the_mask_is_the_fill_value_unless_one_is_given,
]);
