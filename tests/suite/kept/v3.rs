//! The stores that are kept from 0.2.0 on: Zarr v3, shards, and a dataset with a pending append.

use std::fs;
use std::ops::Range;
use std::path::Path;

use hyperslab::{Array, DataType, Dataset, Group, Location, Order, Query, Result, Rows, Slab};

use super::check_arrays;
use super::values::{TITLE, all_types, grid, log};

fn in_v3(path: &Path) -> Location {
    Location::from(path).with_option("zarr_format", 3)
}

fn run(rows: Range<u64>) -> Result<Rows> {
    let hours: Vec<i64> = rows.clone().map(|row| 6 * row as i64).collect();
    Ok(Rows::new("time", Slab::from_vec([hours.len()], hours)?).variable("log", log(rows)))
}

pub async fn write(folder: &Path) -> Result<()> {
    let root = Group::create(in_v3(&folder.join("v3.zarr"))).await?;
    root.update_attributes([("title", TITLE)]).await?;
    for (name, values) in all_types() {
        let builder = Array::builder([5], values.data_type().clone());
        builder.create_in(&root, &format!("types/{name}")).await?.write(.., values).await?;
    }
    let chunks = Array::builder([40, 12], DataType::UInt16).chunks([16, 8]);
    for (name, builder) in [
        ("chunks", chunks.clone()),
        ("transposed", chunks.clone().order(Order::F)),
        ("shards", chunks.shards([32, 16])),
    ] {
        let array = builder.create_in(&root, &format!("layouts/{name}")).await?;
        // The second write changes part of a shard.
        for rows in [0..20, 20..40] {
            let values = grid().to_vec::<u16>()?[12 * rows.start..12 * rows.end].to_vec();
            array.write(rows, Slab::from_vec([20, 12], values)?).await?;
        }
    }
    root.consolidate().await?;

    let time = Array::builder([0], DataType::Int64).chunks([16]).dimension_names(["time"]);
    let values = Array::builder([0, 3], DataType::Int64).dimension_names(["time", "probe"]);
    let builder = Dataset::builder("time").variable("time", time);
    let builder = builder.variable("log", values.chunks([2, 3]).shards([4, 3]));
    let dataset = builder.open_or_create(in_v3(&folder.join("pending.zarr"))).await?;
    dataset.append(run(0..3)?).await?;
    // A worker dies after its claim, and holds back the rows of the next.
    let labels = Slab::from_vec([2], vec![18_i64, 24])?;
    drop(dataset.claim(Rows::new("time", labels), ["log"]).await?);
    dataset.append(run(5..7)?).await.map(drop)
}

pub async fn check(folder: &Path) -> Result<()> {
    for consolidated in [true, false] {
        let root = in_v3(&folder.join("v3.zarr")).with_option("consolidated", consolidated);
        let root = Group::open(root).await?;
        assert_eq!(root.attributes()["title"].as_str(), Some(TITLE));
        check_arrays(&root.group("types").await?, all_types()).await?;
        let grids = ["chunks", "transposed", "shards"].map(|name| (name, grid()));
        check_arrays(&root.group("layouts").await?, grids.into()).await?;
        assert_eq!(root.array("layouts/shards").await?.shards(), Some(vec![32, 16]));
    }

    let scratch = tempfile::tempdir().unwrap();
    copy_folder(&folder.join("pending.zarr"), scratch.path());
    let dataset = Dataset::open(scratch.path()).await?;
    assert_eq!(*dataset.read("log", Query::all()).await?.values(), log(0..3));
    let pending = dataset.pending_appends().await?;
    let pending: Vec<_> = pending.iter().map(|it| (it.rows(), it.is_complete())).collect();
    assert_eq!(pending, [(3..5, false), (5..7, true)]);
    assert_eq!(dataset.append(run(3..5)?).await?.rows(), 3..5);
    dataset.refresh().await?;
    assert_eq!(*dataset.read("log", Query::all()).await?.values(), log(0..7));
    Ok(())
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in from.read_dir().unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() { copy_folder(&from, &to) } else { _ = fs::copy(from, to).unwrap() }
    }
}
