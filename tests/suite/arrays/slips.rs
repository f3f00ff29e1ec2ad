//! What a first program tries, and what it is told when it slips.

use hyperslab::store::MemoryStore;
use hyperslab::{Array, Bundle, DataType, ErrorKind, Group, Location, Result, Selection, Slab};

fn in_memory(path: &str) -> Location {
    Location::in_store(MemoryStore::new(), path)
}

async fn samples(place: &Location) -> Array {
    let builder = Array::builder([2, 0], DataType::Int32).dimension_names(["site", "time"]);
    builder.open_or_create(place).await.unwrap()
}

fn column() -> Slab {
    Slab::from_vec([2, 1], vec![7, 8]).unwrap()
}

#[track_caller]
fn assert_ends<T: std::fmt::Debug>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().ends_with(words), "{error:?}");
}

#[tokio::test]
async fn an_axis_goes_by_its_name() {
    let array = samples(&in_memory("a")).await;
    assert_eq!(array.reserve("time", 2).await.unwrap(), 0..2);
    assert_eq!(array.append(&"time".to_owned(), column()).await.unwrap(), 2..3);
    assert_eq!(array.read((&vec![1, 0], 2)).await.unwrap().as_slice::<i32>().unwrap(), [8, 7]);

    let names = |selection: Selection| array.dimension_names_of(selection).unwrap();
    assert_eq!(names(0.into()).unwrap(), ["time"]);
    assert_eq!(names(Selection::from(1..).then((.., 0))).unwrap(), ["site"]);
    assert_eq!(names(Selection::points([[0, 0]])), None);

    let kind = ErrorKind::InvalidSelection;
    assert_ends(array.append("day", column()).await, kind, r#"there are ["site", "time"]"#);
    assert_ends(array.append("time", column().reshape([2]).unwrap()).await, kind, "give [2, N]");
    let late = "time=3".parse::<Selection>().unwrap();
    assert_ends(array.read(late).await, kind, "(time): index 3 is out of bounds for length 3");
}

#[tokio::test]
async fn a_selection_past_the_end_is_told_how_arrays_grow() {
    let (place, kind) = (in_memory("a"), ErrorKind::InvalidSelection);
    let (stale, writer) = (samples(&place).await, samples(&place).await);
    writer.append(1, column()).await.unwrap();
    assert_ends(stale.read((.., 0..1)).await, kind, "call `refresh`");
    assert_ends(stale.read(Selection::from(0..1).then(1)).await, kind, "for length 1");
    assert_ends(stale.read(-1).await, kind, "for length 2");
    assert_ends(stale.write((.., 1..2), column()).await, kind, "call `grow_to`");
    let file = Array::open(Location::from_bytes(column().to_npy().unwrap())).await.unwrap();
    assert_ends(file.read(2).await, kind, "for length 2");
}

#[tokio::test]
async fn a_zarr_folder_does_not_take_the_name_of_a_file() {
    let (builder, kind) = (Array::builder([2], DataType::Int32), ErrorKind::InvalidInput);
    assert_ends(builder.clone().create(in_memory("a.NPY")).await, kind, "`Bundle` or `copy`");
    assert_ends(Group::open_or_create(in_memory("a.safetensors")).await, kind, "or `copy`");
    let store = MemoryStore::new();
    let at = |path| Location::in_store(store.clone(), path);
    let group = Group::create(at("g")).await.unwrap();
    builder.clone().create_in(&group, "a.npy").await.unwrap();
    group.create_group("run.zip").await.unwrap();
    // What has such a name already still opens, and no file is ever written as IDX.
    assert_eq!(builder.clone().open_or_create(at("g/a.npy")).await.unwrap().shape(), [2]);
    Group::open_or_create(at("g/run.zip")).await.unwrap();
    assert_eq!(builder.create(at("cells.idx")).await.unwrap().shape(), [2]);
}

#[tokio::test]
async fn borrowed_attributes_cannot_bring_the_wrong_dimension_names() {
    let attributes = samples(&in_memory("a")).await.attributes();
    let mean = Array::builder([2], DataType::Float32).attributes(attributes);
    let refused = mean.clone().create(in_memory("b")).await;
    assert_ends(refused, ErrorKind::InvalidInput, "or set `dimension_names`");
    let mean = mean.dimension_names(["site"]).create(in_memory("b")).await.unwrap();
    assert_eq!(mean.dimension_names().unwrap(), ["site"]);
}

#[tokio::test]
async fn a_mistyped_tensor_is_not_blamed_on_zarr() {
    let place = in_memory("model.safetensors");
    Bundle::new().slab("weight", column()).save(&place).await.unwrap();
    let absent = Group::open(&place).await.unwrap().array("wieght").await;
    let words = "(wieght): no array or group was found: the file has none of that name";
    assert_ends(absent, ErrorKind::NotFound, words);
}
