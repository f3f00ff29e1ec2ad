//! Many writers on one dataset, and stores that fail.

mod consolidated;
mod creation;
mod faults;
mod formats;
mod interrupted;
mod layout;
mod meaning;
mod network;
mod options;
pub mod scripted;
mod shape;
mod shards;
mod simulation;

use std::ops::Range;

use hyperslab::{Array, ArrayBuilder, Compressor, DataType, Error, ErrorKind, Result, Slab};

/// The fill value of the arrays here.
const FILL: i32 = -1;

/// An array of one axis, in chunks or shards of four.
fn line(len: u64) -> ArrayBuilder {
    let builder = Array::builder([len], DataType::Int32);
    layout::in_objects(builder, &[4]).fill_value(FILL).compressor(Compressor::none())
}

fn slab(values: impl IntoIterator<Item = i32>) -> Slab {
    let values = Vec::from_iter(values);
    Slab::from_vec([values.len()], values).unwrap()
}

/// Each index plus 100.
fn marks(range: Range<u64>) -> Slab {
    slab(range.map(|index| index as i32 + 100))
}

/// All values of an array, at its newest shape.
async fn values(array: &Array) -> Vec<i32> {
    array.refresh().await.unwrap();
    array.read(..).await.unwrap().to_vec().unwrap()
}

#[track_caller]
pub fn refused<T: std::fmt::Debug>(outcome: Result<T>, kind: ErrorKind, words: &str) -> Error {
    let error = outcome.unwrap_err();
    assert!(
        error.kind() == kind && error.to_string().contains(&layout::spelled(words)),
        "{error:?}"
    );
    error
}
