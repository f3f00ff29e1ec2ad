//! Every future of the API is `Send`. Signatures do not show that, so the API's snapshot cannot.

use hyperslab::store::MemoryStore;
use hyperslab::{Array, Bundle, DataType, Group, Location, Result, Selection, Slab};

async fn every_call(store: MemoryStore) -> Result<Slab> {
    let at = |path| Location::in_store(store.clone(), path);
    let row = |value: i32| Slab::from_vec([1], vec![value]);
    let builder = || Array::builder([0], DataType::Int32).dimension_names(["time"]);

    Group::create(at("g")).await?;
    Group::open_or_create(at("g")).await?;
    let group = Group::open(at("g")).await?;
    group.create_group("inner").await?;
    group.open_or_create_group("inner").await?;
    group.group("inner").await?;
    group.delete("inner").await?;
    builder().create(at("lone")).await?;
    builder().open_or_create(at("lone")).await?;
    builder().create_in(&group, "a").await?;
    builder().open_or_create_in(&group, "a").await?;
    Array::open(at("g/a")).await?;
    hyperslab::open(at("g")).await?;
    group.node("a").await?;
    group.children().await?;
    group.descendants().await?;
    group.arrays().await?;
    group.consolidate().await?;
    group.refresh().await?;

    let array = group.array("a").await?;
    array.replace_attributes([("a", 1)]).await?;
    array.update_attributes([("b", 2)]).await?;
    array.remove_attributes(vec!["a".to_owned()]).await?;
    array.append(0, row(1)?).await?;
    array.reserve(0, 1).await?;
    array.grow_to([3]).await?;
    group.grow_to("time", 4).await?;
    array.resize([3]).await?;
    array.refresh().await?;
    array.write(Selection::from(1..).then(..1), row(2)?).await?;
    array.write_stream(2.., array.read_stream(..1)).await?;
    array.stored_chunks().await?;
    let slab = array.read_into(.., array.read(..).await?).await?;

    hyperslab::copy(&group, at("twin")).run().await?;
    assert!(hyperslab::verify(&group).run().await?.is_sound());
    slab.save(at("a.npy")).await?;
    let bundle = Bundle::new().attributes([("a", "1")]).attributes([("b", "2")]);
    bundle.slab("a", slab.clone()).save(at("a.safetensors")).await?;
    assert_eq!(Group::open(at("a.safetensors")).await?.attributes().len(), 2);
    Slab::from_npy_stream(slab.to_npy_stream()?).await
}

#[tokio::test]
async fn every_call_can_be_spawned() {
    let slab = tokio::spawn(every_call(MemoryStore::new())).await.unwrap().unwrap();
    assert_eq!(slab.as_slice::<i32>().unwrap(), [1, 2, 1]);
}

#[test]
fn a_call_outside_a_runtime_is_an_error() {
    use futures::{FutureExt, StreamExt, TryFutureExt};

    let (folder, runtime) = (tempfile::tempdir().unwrap(), tokio::runtime::Runtime::new().unwrap());
    let store = MemoryStore::new();
    let in_memory = |path: &str| Location::in_store(store.clone(), path);
    let on_disk = |path: &str| Location::from(folder.path().join(path));
    for at in [&in_memory as &dyn Fn(&str) -> Location, &on_disk] {
        let builder = || Array::builder([2], DataType::Int32).dimension_names(["time"]);
        let slab = || Slab::from_vec([2], vec![1, 2]).unwrap();
        let group = runtime.block_on(Group::create(at("g"))).unwrap();
        let array = runtime.block_on(builder().create_in(&group, "a")).unwrap();
        runtime.block_on(slab().save(at("a.npy"))).unwrap();
        let slabs = || futures::stream::iter([Ok::<_, hyperslab::Error>(slab())]);
        macro_rules! refused {
            ($($call:expr,)*) => {$(
                let error = pollster::block_on($call.map_ok(drop)).expect_err(stringify!($call));
                assert_eq!(error.kind(), hyperslab::ErrorKind::InvalidInput, "{error}");
                assert!(error.to_string().contains("tokio runtime"), "{error}");
            )*};
        }
        refused! {
            hyperslab::open(at("g")),
            Array::open(at("g/a")),
            Array::open(at("a.npy")),
            Group::open(at("g")),
            Group::create(at("new")),
            Group::open_or_create(at("new")),
            builder().create(at("new")),
            builder().open_or_create(at("new")),
            builder().create_in(&group, "new"),
            builder().open_or_create_in(&group, "new"),
            group.create_group("new"),
            group.node("a"),
            group.children(),
            group.descendants(),
            group.delete("a"),
            group.consolidate(),
            group.refresh(),
            group.grow_to("time", 4),
            array.read(..),
            array.read_stream(..).next().map(Option::unwrap),
            array.write(.., slab()),
            array.write_stream(.., slabs()),
            array.append(0, slab()),
            array.reserve(0, 1),
            array.grow_to([3]),
            array.resize([3]),
            array.refresh(),
            array.stored_chunks(),
            array.update_attributes([("a", 1)]),
            hyperslab::copy(&group, at("new")).run(),
            hyperslab::copy(&array, at("new.npy")).run(),
            hyperslab::copy(&array, at("new")).on_progress(drop).run(),
            hyperslab::verify(&group).run(),
            slab().save(at("new.npy")),
            Bundle::new().overwrite(true).slab("a", slab()).save(at("new.npz")),
        }
    }
}
