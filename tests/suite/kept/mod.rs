//! Reads the stores that releases wrote. `tests/kept/README.md` has the rules.

mod v3;
mod values;
mod write;

use std::path::{Path, PathBuf};

use hyperslab::{Array, Group, Location, Result, Slab};
use values::{BIG, COMPRESSORS, TITLE, all_types, grid, log, numbers, sparse};

#[tokio::test]
async fn what_each_release_wrote_still_reads() {
    let stores = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/kept/stores");
    assert!(["0.1.0", "0.2.0"].iter().all(|release| stores.join(release).is_dir()));
    for release in stores.read_dir().unwrap() {
        let folder = release.unwrap().path();
        if folder.is_dir() {
            println!("reading {}", folder.display());
            check(&folder).await.unwrap();
        }
    }
}

#[tokio::test]
async fn what_is_written_now_reads_the_same() {
    let scratch = tempfile::tempdir().unwrap();
    let folder =
        std::env::var_os("HYPERSLAB_KEEP").map_or(scratch.path().join("new"), PathBuf::from);
    assert!(!folder.exists(), "a kept store is never rewritten");
    write::write(&folder).await.unwrap();
    v3::write(&folder).await.unwrap();
    check(&folder).await.unwrap();
}

async fn check(folder: &Path) -> Result<()> {
    if !folder.ends_with("0.1.0") {
        v3::check(folder).await?;
    }
    let store = Location::from(folder.join("store.zarr"));
    for consolidated in [true, false] {
        let root = Group::open(store.clone().with_option("consolidated", consolidated)).await?;
        let attributes = root.attributes();
        assert_eq!(attributes["title"].as_str(), Some(TITLE));
        assert!(attributes["nan"].as_f64().unwrap().is_nan());
        assert_eq!(attributes["big"].to_string(), BIG);
        assert_eq!(attributes["range"][0].as_f64(), Some(0.1));
        assert_eq!(attributes["range"][1].as_f64(), Some(f64::INFINITY));

        check_arrays(&root.group("types").await?, all_types()).await?;
        let grids = COMPRESSORS.map(|compressor| (compressor.replace(':', "-"), grid()));
        check_arrays(&root.group("compressors").await?, grids.into()).await?;
        check_series(&root.group("series").await?).await?;
    }
    assert!(folder.join("store.zarr/.zmetadata").is_file());

    assert_eq!(Array::open(folder.join("grid.npy")).await?.read(..).await?, grid());
    check_arrays(&Group::open(folder.join("numbers.npz")).await?, numbers()).await?;
    let tensors = Group::open(folder.join("numbers.safetensors")).await?;
    assert_eq!(tensors.attributes()["title"].as_str(), Some(TITLE));
    check_arrays(&tensors, numbers()).await?;
    check_series(&Group::open(folder.join("series.zip")).await?).await
}

async fn check_series(series: &Group) -> Result<()> {
    let arrays = vec![("deep/unusual", grid()), ("log", log(0..7)), ("sparse", sparse())];
    check_arrays(series, arrays).await?;
    assert_eq!(series.attributes()["site"].as_i64(), Some(7));
    assert_eq!(series.array("sparse").await?.stored_chunks().await?.len(), 3);
    let log = series.array("log").await?;
    assert_eq!(log.dimension_names().unwrap(), ["time", "probe"]);
    assert_eq!(log.attributes()["units"].as_str(), Some("mm"));
    Ok(())
}

/// The group holds these arrays and no others.
async fn check_arrays(group: &Group, expected: Vec<(impl AsRef<str>, Slab)>) -> Result<()> {
    assert_eq!(group.arrays().await?.len(), expected.len(), "{group:?}");
    for (name, values) in expected {
        let array = group.array(name.as_ref()).await?;
        let read = array.read(..).await?;
        assert_eq!((read.data_type(), read.shape()), (values.data_type(), values.shape()));
        assert_eq!(read.as_bytes(), values.as_bytes(), "{array:?}");
    }
    Ok(())
}
