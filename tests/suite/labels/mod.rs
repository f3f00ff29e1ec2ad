//! Reading datasets. `integration/tests/test_datasets.py` compares the same with xarray and cftime.

mod costs;
mod cutting;
mod decoding;
mod selecting;

use hyperslab::store::MemoryStore;
use hyperslab::{Array, Dataset, Element, Group, Location, Slab};

pub fn list<T: Element>(values: impl IntoIterator<Item = T>) -> Slab {
    let values = Vec::from_iter(values);
    Slab::from_vec([values.len()], values).unwrap()
}

async fn group() -> Group {
    Group::create(Location::in_store(MemoryStore::new(), "")).await.unwrap()
}

/// `dimensions` has spaces between the names, and `attributes` is a JSON object without its braces.
pub async fn add(
    group: &Group,
    name: &str,
    dimensions: &str,
    values: Slab,
    attributes: &str,
) -> Array {
    let array = Array::builder(values.shape(), values.data_type().clone())
        .dimension_names(dimensions.split_whitespace())
        .attributes(format!("{{{attributes}}}").parse::<hyperslab::Attributes>().unwrap());
    let array = array.create_in(group, name).await.unwrap();
    array.write(.., values).await.unwrap();
    array
}

/// A coordinate, and the variable `position` that numbers it.
async fn axis(name: &str, labels: Slab, attributes: &str) -> Dataset {
    let group = group().await;
    add(&group, "position", name, list(0..labels.len() as u32), "").await;
    add(&group, name, name, labels, attributes).await;
    Dataset::from_group(&group).await.unwrap()
}
