//! Consolidated metadata stays true, whatever changes and by whatever way it is reached.

use futures::FutureExt;
use futures::future::try_join_all;
use hyperslab::ErrorKind::{Corrupt, InvalidSelection, Io, PermissionDenied};
use hyperslab::{Array, Engine, Group, Location};

use super::layout::{in_objects, is_v2, repeat, spelled};
use super::scripted::{Act, Scripted, jitter};
use super::{line, marks, refused, slab};

/// The consolidated group `g`, with the array `a`.
async fn dataset() -> (Scripted, Group, Array) {
    let store = Scripted::default();
    let group = Group::create(store.at("g")).await.unwrap();
    let array = line(4).create_in(&group, "a").await.unwrap();
    group.consolidate().await.unwrap();
    (store, group, array)
}

#[tokio::test]
async fn every_kind_of_change_reaches_every_zmetadata_above_it() {
    let (store, outer, _) = dataset().await;
    outer.create_group("plain/inner").await.unwrap().consolidate().await.unwrap();
    macro_rules! check {
        ($change:expr) => {{
            let changed = $change.await.unwrap();
            assert!(store.is_true("g").await && store.is_true("g/plain/inner").await);
            changed
        }};
    }
    // These handles know nothing of the groups above them.
    let inner = Group::open(store.at("g/plain/inner")).await.unwrap();
    let array = check!(line(0).dimension_names(["x"]).create(store.at("g/plain/inner/b")));
    check!(array.append(0, marks(0..3)));
    check!(array.reserve(0, 2));
    check!(array.grow_to([7]));
    check!(inner.grow_to("x", 8));
    check!(array.resize([2]));
    check!(array.update_attributes([("a", 1), ("b", 2)]));
    check!(array.remove_attributes(["a"]));
    check!(array.replace_attributes([("c", 3)]));
    check!(inner.update_attributes([("title", "inner")]));
    check!(outer.update_attributes([("title", "outer")]));
    check!(line(1).create_in(&inner, "c/d/e"));
    check!(Group::create(store.at("g/plain/inner/f")));
    check!(line(9).overwrite(true).create(store.at("g/plain/inner/c")));
    check!(outer.delete("plain/inner/b"));
    outer.delete("plain").await.unwrap();
    assert!(store.is_true("g").await);
}

#[tokio::test]
async fn a_change_of_nothing_mends_a_stale_entry() {
    let (store, _, array) = dataset().await;
    store.break_on("put g/.zmetadata", Io);
    refused(array.grow_to([8]).await, Io, "the change was made, but .zmetadata was not updated");
    assert_eq!(refused(array.reserve(0, 1).await, Io, "reserved").reserved_rows(), Some(8..9));
    assert!(!store.is_true("g").await);
    store.mend();
    array.grow_to([8]).await.unwrap();
    assert!(store.is_true("g").await);
}

#[tokio::test]
async fn parents_that_another_tool_made_are_added() {
    let (store, ..) = dataset().await;
    store.set_group("g/b", r#"{"by": "another tool"}"#).await;
    line(4).create(store.at("g/b/c")).await.unwrap();
    assert!(store.is_true("g").await);
}

#[tokio::test]
async fn the_walk_upward_stops_at_a_folder_that_is_no_readable_group() {
    let (store, ..) = dataset().await;
    store.mend();
    line(4).create(store.at("g/loose/b")).await.unwrap();
    assert_eq!(store.count("get g/.z") + store.count("get g/zarr.json"), 0);
    store.break_on("get g/.zgroup", PermissionDenied);
    line(4).create(store.at("g/c")).await.unwrap();
    assert_eq!(store.count(if is_v2() { "get g/.zmetadata" } else { "put g/zarr.json" }), 0);
}

#[tokio::test]
async fn a_first_consolidation_includes_what_changed_before_it_landed() {
    let (store, group, _) = dataset().await;
    store.set_group("g", "{}").await;
    let array = Array::open(store.aside("g/a")).await.unwrap();
    let grow = async move { array.grow_to([9]).await.unwrap() };
    store.on("put g/.zmetadata", [Act::After(grow.boxed())]);
    group.consolidate().await.unwrap();
    assert!(store.is_true("g").await);
}

#[tokio::test]
async fn a_change_that_was_undone_meanwhile_is_not_published() {
    let (store, _, array) = dataset().await;
    array.update_attributes([("state", "old")]).await.unwrap();
    let rival = Array::open(store.aside("g/a")).await.unwrap();
    let undo = async move { rival.update_attributes([("state", "old")]).await.unwrap() };
    store.on("put g/.zmetadata", [Act::After(undo.boxed())]);
    array.update_attributes([("state", "new")]).await.unwrap();
    assert!(store.is_true("g").await);
}

#[tokio::test(start_paused = true)]
async fn an_append_does_not_wait_for_others_to_stop_growing_the_array() {
    let (store, _, array) = dataset().await;
    let rival = Array::open(store.aside("g/a")).await.unwrap();
    let grow = move || {
        let rival = rival.clone();
        Act::After(async move { _ = rival.reserve(0, 1).await.unwrap() }.boxed())
    };
    let mut puts = 0;
    store.play(move |call| {
        puts += usize::from(call.starts_with("put"));
        assert!(puts < 10, "the append starves");
        if call == spelled("get g/a/.zarray") { grow() } else { Act::Pass }
    });
    let rows = array.append(0, slab([1])).await.unwrap();
    let listed = Group::open(store.aside("g")).await.unwrap().array("a").await.unwrap();
    assert_eq!(listed.read(rows).await.unwrap(), slab([1]));
}

#[tokio::test(start_paused = true)]
async fn workers_that_create_and_consolidate_at_once_leave_it_true() {
    for seed in 0..20 {
        let store = Scripted::default();
        store.play(jitter(seed));
        let worker = async |number: i32| {
            let group = Group::open_or_create(store.at("g")).await?;
            let array = line(0).create_in(&group, &format!("b/{number}")).await?;
            if number % 2 == 0 {
                group.consolidate().await?;
            }
            array.append(0, slab([number])).await?;
            group.update_attributes([(number.to_string(), number)]).await
        };
        try_join_all((0..4).map(worker)).await.unwrap();
        assert!(store.is_true("g").await, "seed {seed}");
    }
}

#[tokio::test]
async fn a_handle_from_stale_metadata_reads_zarray_before_it_writes() {
    let (store, ..) = dataset().await;
    let stale = Group::open(store.at("g")).await.unwrap().array("a").await.unwrap();
    let new = in_objects(line(2), &[1]).overwrite(true).create(store.aside("g/a")).await.unwrap();
    refused(stale.write(0..4, marks(0..4)).await, InvalidSelection, "4");
    stale.write(0..2, marks(0..2)).await.unwrap();
    assert_eq!(new.read(..).await.unwrap(), marks(0..2));
}

#[tokio::test]
async fn documents_that_read_back_otherwise_do_not_make_a_writer_loop() {
    let (store, group, _) = dataset().await;
    let nested = r#"{"zarr_format": 2, "consolidated_metadata": {"metadata": {}}}"#;
    store.set("g/b/.zgroup", nested).await;
    store.set("g/b/.zattrs", r#"{"missing": NaN}"#).await;
    store
        .on("put g/.zmetadata", (0..).map(|puts| if puts < 5 { Act::Pass } else { Act::Fail(Io) }));
    group.consolidate().await.unwrap();
    group.group("b").await.unwrap().update_attributes([("a", 1)]).await.unwrap();
    let listed = Group::open(store.aside("g")).await.unwrap().group("b").await.unwrap();
    assert!(listed.attributes()["missing"].as_f64().unwrap().is_nan());
    assert_eq!(listed.attributes().len(), 2);

    store.set("g/\\odd/.zgroup", r#"{"zarr_format": 2}"#).await;
    refused(group.consolidate().await, Corrupt, "odd");
    assert_eq!(Group::open(store.aside("g")).await.unwrap().children().await.unwrap().len(), 2);
}

#[tokio::test]
async fn a_damaged_zmetadata_is_named_and_consolidating_mends_it() {
    let (store, group, array) = dataset().await;
    let in_v3 = r#"{"zarr_format": 3, "node_type": "group", "consolidated_metadata": 7}"#;
    store.set("g/.zmetadata", if is_v2() { "{" } else { in_v3 }).await;
    refused(array.grow_to([8]).await, Corrupt, "`Group::consolidate`");
    group.consolidate().await.unwrap();
    assert!(store.is_true("g").await);
}

/// A group of arrays on the dimension `x`.
async fn many(location: Location, count: usize) -> Group {
    let group = Group::create(location).await.unwrap();
    for number in 0..count {
        line(1).dimension_names(["x"]).create_in(&group, &format!("a{number}")).await.unwrap();
    }
    group
}

/// Holds a change of 30 and of 300 arrays in the consolidated group `g` to one rewrite and to linear cost.
async fn assert_one_rewrite(change: impl AsyncFn(&Scripted, &dyn Fn(&str) -> Location, usize)) {
    let mut costs = Vec::new();
    for count in [30, 300] {
        let (store, engine) = (Scripted::default(), Engine::builder().build().unwrap());
        many(store.aside("g"), count).await.consolidate().await.unwrap();
        change(&store, &|path| store.at(path).with_engine(engine.clone()), count).await;
        assert!(store.is_true("g").await);
        let stats = engine.stats();
        assert_eq!((store.count("put g/.zmetadata"), stats.conflicts()), (1, 0));
        costs.push([stats.requests(), stats.bytes_read(), stats.bytes_written()]);
    }
    let is_linear = |(small, large): (&u64, &u64)| (5 * small..11 * small).contains(large);
    assert!(costs[0].iter().zip(&costs[1]).all(is_linear), "{costs:?}");
}

#[tokio::test]
async fn growing_a_group_rewrites_its_consolidated_metadata_once() {
    assert_one_rewrite(async |_, location, _| {
        Group::open(location("g")).await.unwrap().grow_to("x", 2).await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn a_copy_into_a_group_rewrites_its_consolidated_metadata_once() {
    assert_one_rewrite(async |store, location, count| {
        let source = many(store.aside("source"), count).await;
        hyperslab::copy(&source, location("g/copy")).run().await.unwrap();
    })
    .await;
}

#[tokio::test]
async fn consolidating_ends_beside_a_steady_writer_at_linear_cost() {
    let documents = ["get g/a0/.zarray", "get g/a0/.zattrs"];
    for (was_consolidated, look) in
        [false, true].into_iter().flat_map(|it| documents.map(|look| (it, look)))
    {
        let mut costs = Vec::new();
        for count in [20, 200] {
            let store = Scripted::default();
            let group = many(store.at("g").with_option("hedge", false), count).await;
            if was_consolidated {
                group.consolidate().await.unwrap();
            }
            let rival = Array::open(store.aside("g/a0")).await.unwrap();
            let mut edits = 0;
            // Whenever the array is looked at, it has just changed again.
            store.play(move |call| {
                if call != spelled(look) {
                    return Act::Pass;
                }
                edits += 1;
                assert!(edits < 10, "consolidating starves");
                let rival = rival.clone();
                Act::After(
                    async move { rival.update_attributes([("n", edits)]).await.unwrap() }.boxed(),
                )
            });
            group.consolidate().await.unwrap();
            assert!(store.is_true("g").await);
            costs.push(store.count(""));
        }
        assert!(costs[1] <= 10 * costs[0], "{costs:?}");
    }
}

/// The two engines share only the store, as processes do. Time is simulated.
#[tokio::test(start_paused = true)]
async fn consolidating_a_distant_group_gets_between_the_swaps_of_another_process() {
    let cases = [(5, "g/a0"), (50, "g/a0"), (50, "g")];
    for (seed, (count, edited)) in (0..).zip(cases.repeat(4)) {
        let store = Scripted::default();
        let group = many(store.aside("g"), count).await;
        if seed % 2 == 0 {
            // Then no entry is true.
            group.consolidate().await.unwrap();
            let stale = store.json("g/.zmetadata").await.to_string();
            group.grow_to("x", 2).await.unwrap();
            store.set("g/.zmetadata", &stale).await;
        }
        let open = |path| {
            let engine = Engine::builder().threads(1).build().unwrap();
            store.at(path).with_engine(engine).with_option("hedge", false)
        };
        let (group, rival) = (Group::open(open("g")).await.unwrap(), open(edited));
        let (rival, ended) = (hyperslab::open(rival).await.unwrap(), std::cell::Cell::new(false));
        fastrand::seed(seed);
        store.play(jitter(seed));
        let edit = async {
            for edits in (0..).take_while(|_| !ended.get()) {
                assert!(edits < 100, "consolidating starves with seed {seed}");
                let edit = [("n", edits)];
                match rival.clone().into_array() {
                    Ok(array) => array.update_attributes(edit).await,
                    Err(_) => rival.clone().into_group().unwrap().update_attributes(edit).await,
                }
                .unwrap();
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            }
        };
        tokio::join!(
            edit,
            group.consolidate().map(|outcome| outcome.map(|()| ended.set(true)).unwrap())
        );
        assert!(store.is_true("g").await, "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn workers_that_toggle_attributes_leave_it_true() {
    for seed in 0..100 {
        let (store, ..) = dataset().await;
        fastrand::seed(seed);
        store.play(jitter(seed));
        let worker = async |number: u64| {
            let group = Group::open(store.at("g")).await?;
            for round in 0..3 {
                group
                    .array("a")
                    .await?
                    .update_attributes([("state", (number + round) % 3)])
                    .await?;
            }
            group.update_attributes([(number.to_string(), true)]).await?;
            if number == 0 { group.consolidate().await } else { Ok(()) }
        };
        try_join_all((0..4).map(worker)).await.unwrap();
        assert!(store.is_true("g").await, "seed {seed}");
        assert_eq!(Group::open(store.aside("g")).await.unwrap().attributes().len(), 4);
    }
}

repeat!(v3 in V3: [
    every_kind_of_change_reaches_every_zmetadata_above_it,
    a_change_of_nothing_mends_a_stale_entry,
    parents_that_another_tool_made_are_added,
    the_walk_upward_stops_at_a_folder_that_is_no_readable_group,
    a_first_consolidation_includes_what_changed_before_it_landed,
    a_change_that_was_undone_meanwhile_is_not_published,
    an_append_does_not_wait_for_others_to_stop_growing_the_array,
    workers_that_create_and_consolidate_at_once_leave_it_true,
    a_handle_from_stale_metadata_reads_zarray_before_it_writes,
    a_damaged_zmetadata_is_named_and_consolidating_mends_it,
    growing_a_group_rewrites_its_consolidated_metadata_once,
    a_copy_into_a_group_rewrites_its_consolidated_metadata_once,
    consolidating_ends_beside_a_steady_writer_at_linear_cost,
    consolidating_a_distant_group_gets_between_the_swaps_of_another_process,
    workers_that_toggle_attributes_leave_it_true,
]);
repeat!(shards in Shards: [
    every_kind_of_change_reaches_every_zmetadata_above_it,
    an_append_does_not_wait_for_others_to_stop_growing_the_array,
    workers_that_create_and_consolidate_at_once_leave_it_true,
    a_handle_from_stale_metadata_reads_zarray_before_it_writes,
]);
