//! The requests that reading a dataset takes.

use hyperslab::{Array, DataType, Dataset, Engine, Group, Query, Slab, Variable};

use super::{add, list};
use crate::service::support::{Watched, settle};

#[tokio::test(start_paused = true)]
async fn coordinates_are_fetched_together_and_once_for_a_snapshot() {
    let (store, engine) = (Watched::new(), Engine::builder().build().unwrap());
    let group = Group::create(store.at("", &engine)).await.unwrap();
    for name in ["t", "x", "y", "unused"] {
        add(&group, name, name, list([10, 20]), "").await;
    }
    add(&group, "v", "t y x", Slab::from_vec([2, 2, 2], (0..8).collect()).unwrap(), "").await;
    let dataset = Dataset::open(store.at("", &engine)).await.unwrap();
    let read = |query: Query| {
        let dataset = dataset.clone();
        tokio::spawn(async move { dataset.read("v", query).await.unwrap().into_values() })
    };
    let point = || Query::all().at("x", 20).at("y", 10);
    store.take_keys();

    store.close_gate(true);
    let (first, second) = (read(point()), read(point()));
    settle().await;
    assert_eq!(store.take_keys(), ["t/0", "x/0", "y/0"]);
    store.close_gate(false);
    assert_eq!([first.await.unwrap(), second.await.unwrap()], [list([1, 5]), list([1, 5])]);
    read(point()).await.unwrap();
    assert_eq!(store.take_keys(), ["v/0.0.0"; 3]);

    // Without labels, the values need not wait for the coordinates.
    dataset.refresh().await.unwrap();
    store.close_gate(true);
    let _all = read(Query::all());
    settle().await;
    assert_eq!(store.take_keys(), ["t/0", "v/0.0.0", "x/0", "y/0"]);
}

#[tokio::test]
async fn statistics_fetch_each_chunk_once_where_no_row_of_them_fits_a_read() {
    let (store, engine) = (Watched::new(), Engine::builder().max_read(8000).build().unwrap());
    let array = Array::builder([100, 80], DataType::Int32).chunks([100, 10]);
    let array = array.dimension_names(["t", "x"]).create(store.at("", &engine)).await.unwrap();
    array.write(.., Slab::from_vec([100, 80], (0..8000).collect()).unwrap()).await.unwrap();
    let scattered: Vec<u32> = (0..80).map(|x| x * 11 % 80).collect();
    for query in [Query::all(), Query::all().along("x", scattered)] {
        store.take_keys();
        let found = Variable::from(&array).statistics(query).await.unwrap();
        assert_eq!((found.count(), found.mean()), (8000, Some(3999.5)));
        assert_eq!(store.take_keys().len(), 8);
    }
}
