//! One engine under many callers: its limits, its cache, streams, and what it lets you observe.

mod blocks;
mod budgets;
mod cache;
#[cfg(unix)]
mod disk;
mod fairness;
mod limits;
mod observation;
#[cfg(unix)]
mod open_files;
mod spawning;
mod streams;
pub mod support;

use hyperslab::{Array, DataType, Engine, ErrorKind, Selection};
use support::{Watched, counting};

#[tokio::test]
async fn a_selection_names_its_dimensions_in_any_order() {
    let place = Watched::new().at("a", &Engine::builder().build().unwrap());
    let builder = Array::builder([2, 3, 4], DataType::UInt32);
    let array = builder.dimension_names(["time", "lat", "lon"]).create(place).await.unwrap();
    array.write(.., counting([2, 3, 4], 0)).await.unwrap();

    let in_rust = Selection::all().along("lon", 1..3).along("time", 1);
    for selection in [&in_rust, &"lon=1:3, time=-1".parse().unwrap()] {
        let slab = array.read(selection).await.unwrap();
        assert_eq!(slab.shape(), [3, 2]);
        assert_eq!(slab.as_slice::<u32>().unwrap(), [13, 14, 17, 18, 21, 22]);
    }
    array.write(in_rust, counting([3, 2], 100)).await.unwrap();
    assert_eq!(array.read((1, 2)).await.unwrap().as_slice::<u32>().unwrap(), [20, 104, 105, 23]);

    for (text, cause) in [("level=0", "\"lat\""), ("0, time=1", "twice")] {
        let error = array.read(text.parse::<Selection>().unwrap()).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidSelection);
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[cfg(feature = "object_store-0_14")]
#[tokio::test]
async fn a_callers_object_store_holds_arrays_that_many_write() {
    use std::sync::Arc;

    use hyperslab::{Compressor, Group, Location, store};
    use object_store::{ObjectStoreExt, memory::InMemory, path::Path};

    let objects = Arc::new(InMemory::new());
    let place = Location::in_store(Arc::new(store::from_object_store_0_14(objects.clone())), "g");
    let group = Group::create(&place).await.unwrap();
    let builder = Array::builder([8], DataType::UInt32).compressor(Compressor::none());
    let array = builder.create_in(&group, "a").await.unwrap();
    let writes = (0..8).map(|at| array.write(at..at + 1, counting([1], at + 10)));
    futures::future::try_join_all(writes).await.unwrap();

    let chunk = objects.get(&Path::from("g/a/0")).await.unwrap().bytes().await.unwrap();
    assert_eq!(chunk, counting([8], 10).as_bytes());
    let arrays = Group::open(place).await.unwrap().arrays().await.unwrap();
    assert_eq!(arrays[0].read(..).await.unwrap(), counting([8], 10));
}
