//! Groups, their listings and their consolidated metadata.

use std::sync::Arc;

use hyperslab::{Array, DataType, ErrorKind, Group, Location, Node, Slab};

use super::watched::Watched;

async fn dataset(place: Location) -> Group {
    let group = Group::create(place).await.unwrap();
    for path in ["a", "ab", "sub/deep/c"] {
        let builder = Array::builder([4], DataType::Int32).chunks([2]).attributes([("name", path)]);
        let array = builder.create_in(&group, path).await.unwrap();
        array.write(2.., Slab::from_vec([2], vec![1, 2]).unwrap()).await.unwrap();
    }
    group
}

fn paths(nodes: &[Node]) -> Vec<&str> {
    nodes.iter().map(Node::path).collect()
}

#[tokio::test]
async fn a_consolidated_group_and_all_its_arrays_cost_one_request() {
    let store = Arc::new(Watched::default());
    dataset(store.at("root")).await.consolidate().await.unwrap();
    store.take_log();
    let arrays = Group::open(store.at("root")).await.unwrap().arrays().await.unwrap();
    let names: Vec<_> = arrays
        .iter()
        .map(|array| array.attributes()["name"].as_str().unwrap().to_owned())
        .collect();
    assert_eq!(names, ["a", "ab", "sub/deep/c"]);
    assert_eq!(
        store.take_log().into_iter().map(|(key, _)| key).collect::<Vec<_>>(),
        ["root/.zmetadata"]
    );
}

#[tokio::test]
async fn listings_and_deletes_agree_with_and_without_consolidation() {
    for consolidated in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let group = dataset(folder.path().into()).await;
        std::fs::create_dir(folder.path().join("stray")).unwrap();
        std::fs::write(folder.path().join("stray/notes.txt"), "").unwrap();
        if consolidated {
            group.consolidate().await.unwrap();
        }
        assert_eq!(paths(&group.children().await.unwrap()), ["a", "ab", "sub"]);
        let sub = group.group("sub/").await.unwrap();
        assert_eq!(paths(&sub.descendants().await.unwrap()), ["sub/deep", "sub/deep/c"]);

        group.delete("a").await.unwrap();
        sub.delete("deep").await.unwrap();
        for group in [group.clone(), Group::open(folder.path()).await.unwrap()] {
            assert_eq!(paths(&group.descendants().await.unwrap()), ["ab", "sub"]);
        }
        assert!(!folder.path().join("a").exists());
        for absent in ["a", "stray", "ab/1"] {
            assert_eq!(group.delete(absent).await.unwrap_err().kind(), ErrorKind::NotFound);
        }
        let kept = group.array("ab").await.unwrap();
        assert_eq!(kept.read(..).await.unwrap().to_vec::<i32>().unwrap(), [0, 0, 1, 2]);
        assert_eq!(
            kept.stored_chunks()
                .await
                .unwrap()
                .iter()
                .map(|chunk| chunk.coords())
                .collect::<Vec<_>>(),
            [[1]]
        );
    }
}

#[tokio::test]
async fn names_that_leave_the_group_or_enter_an_array_are_refused() {
    let store = Arc::new(Watched::default());
    let group = dataset(store.at("root")).await;
    for name in ["../x", "x/../y", "x//y", "", ".", ".zattrs", "x\\y"] {
        assert_eq!(
            group.create_group(name).await.unwrap_err().kind(),
            ErrorKind::InvalidInput,
            "{name}"
        );
    }
    assert_eq!(group.node("../root/a").await.unwrap_err().kind(), ErrorKind::InvalidInput);
    for name in ["a", "a/inside", "sub"] {
        assert_eq!(
            group.create_group(name).await.unwrap_err().kind(),
            ErrorKind::AlreadyExists,
            "{name}"
        );
    }
    assert_eq!(group.array("sub").await.unwrap_err().kind(), ErrorKind::TypeMismatch);
    assert_eq!(store.content(".zgroup").await, None);
}

#[tokio::test]
async fn without_listings_a_named_child_still_opens() {
    let store = Arc::new(Watched::default());
    dataset(store.at("")).await;
    store.habits.lock().unwrap().cannot_list = true;
    let group = Group::open(store.at("")).await.unwrap();
    assert_eq!(group.array("sub/deep/c").await.unwrap().shape(), [4]);
    let error = group.children().await.unwrap_err();
    assert!(
        error.kind() == ErrorKind::Unsupported && error.to_string().contains("consolidate"),
        "{error}"
    );
}

#[tokio::test]
async fn damaged_consolidated_metadata_names_the_option_that_gets_past_it() {
    let store = Arc::new(Watched::default());
    dataset(store.at("")).await;
    store.set(".zmetadata", "{\"metadata\": ").await;
    let error = Group::open(store.at("")).await.unwrap_err().to_string();
    assert!(error.starts_with(".zmetadata: ") && error.contains("consolidated=false"), "{error}");
    Group::open(store.at("").with_option("consolidated", false))
        .await
        .unwrap()
        .consolidate()
        .await
        .unwrap();
    assert_eq!(Group::open(store.at("")).await.unwrap().arrays().await.unwrap().len(), 3);
}

#[tokio::test]
async fn a_rewrite_of_attributes_keeps_its_neighbours_exactly() {
    let store = Arc::new(Watched::default());
    let array = dataset(store.at("")).await.array("a").await.unwrap();
    let odd = ["NaN", "-Infinity", "123456789012345678901234567890", "9.969209968386869e+36"];
    store
        .set(
            "a/.zattrs",
            format!(r#"{{"odd": [{}], "gone": 1, "_ARRAY_DIMENSIONS": ["x"]}}"#, odd.join(",")),
        )
        .await;
    array.update_attributes([("new", 1)]).await.unwrap();
    array.remove_attributes(["gone"]).await.unwrap();
    let text = String::from_utf8(store.content("a/.zattrs").await.unwrap()).unwrap();
    assert!(odd.iter().all(|value| text.contains(value)) && !text.contains("gone"), "{text}");

    array.replace_attributes([("only", true)]).await.unwrap();
    assert_eq!(array.attributes().to_string(), r#"{"_ARRAY_DIMENSIONS": ["x"], "only": true}"#);
    assert_eq!(array.dimension_names().unwrap(), ["x"]);
}

#[tokio::test]
async fn old_chunks_never_become_a_new_arrays_values() {
    let store = Arc::new(Watched::default());
    dataset(store.at("")).await;
    let builder = Array::builder([4], DataType::Int32).chunks([2]);
    hyperslab::store::Store::delete(&*store, "ab/.zarray").await.unwrap();
    for path in ["a", "ab", "sub"] {
        assert_eq!(
            builder.clone().create(store.at(path)).await.unwrap_err().kind(),
            ErrorKind::AlreadyExists
        );
        let new = builder.clone().overwrite(true).create(store.at(path)).await.unwrap();
        assert_eq!(new.read(..).await.unwrap().to_vec::<i32>().unwrap(), [0; 4]);
        assert!(new.attributes().is_empty());
    }
    assert_eq!(store.content("sub/deep/c/1").await, None);
}

#[cfg(unix)]
#[tokio::test]
async fn a_delete_removes_a_link_and_not_its_target() {
    let folder = tempfile::tempdir().unwrap();
    let group = dataset(folder.path().into()).await;
    for (link, deleted) in [("sub/link", "sub"), ("link", "link")] {
        std::os::unix::fs::symlink(folder.path().join("a"), folder.path().join(link)).unwrap();
        group.delete(deleted).await.unwrap();
        assert!(folder.path().join(deleted).symlink_metadata().is_err());
        let target = group.array("a").await.unwrap().read(..).await.unwrap();
        assert_eq!(target.to_vec::<i32>().unwrap(), [0, 0, 1, 2]);
    }
}

#[tokio::test]
async fn an_array_neither_joins_nor_replaces_files_that_are_no_node() {
    let store = Arc::new(Watched::default());
    dataset(store.at("years/2023")).await;
    let kept = ["years/2023/a/1", "years/2024/01/15", "home/notes.txt"];
    for key in &kept[1..] {
        store.set(key, "mine").await;
    }
    for path in ["years", "home"] {
        let created =
            Array::builder([4], DataType::Int32).overwrite(true).create(store.at(path)).await;
        assert_eq!(created.unwrap_err().kind(), ErrorKind::AlreadyExists);
    }
    for key in kept {
        assert!(store.content(key).await.is_some(), "{key}");
    }
}

#[tokio::test]
async fn the_only_copy_of_an_arrays_metadata_is_never_dropped() {
    let store = Arc::new(Watched::default());
    dataset(store.at("")).await.consolidate().await.unwrap();
    store.set("stray/.zattrs", "not JSON").await;
    hyperslab::store::Store::delete(&*store, "ab/.zarray").await.unwrap();
    let error = Group::open(store.at("")).await.unwrap().consolidate().await.unwrap_err();
    assert!(error.to_string().starts_with("ab: this array has chunks"), "{error}");
    assert_eq!(Group::open(store.at("")).await.unwrap().array("ab").await.unwrap().shape(), [4]);
}

#[cfg(unix)]
#[tokio::test]
async fn a_broken_link_to_a_folder_of_chunks_is_no_absent_chunk() {
    let folder = tempfile::tempdir().unwrap();
    let builder = Array::builder([2, 2], DataType::UInt8).chunks([1, 2]).separator('/');
    let array = builder.create(folder.path()).await.unwrap();
    std::os::unix::fs::symlink(folder.path().join("unmounted"), folder.path().join("1")).unwrap();
    assert_eq!(array.read(0).await.unwrap().as_bytes(), [0, 0]);
    assert!(array.read(1).await.unwrap_err().to_string().contains("target is missing"));
}
