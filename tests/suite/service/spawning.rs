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
