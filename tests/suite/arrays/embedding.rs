//! What another library needs, which has the metadata and the memory itself.

use std::sync::Arc;

use hyperslab::store::MemoryStore;
use hyperslab::{Array, DataType, Dataset, ErrorKind, Location, Result, Slab, ZarrFormat};

#[tokio::test]
async fn a_given_document_stands_for_the_stored_one() -> Result<()> {
    for format in [ZarrFormat::V2, ZarrFormat::V3] {
        let store = MemoryStore::new();
        let at = |path: &str| Location::in_store(store.clone(), path);
        let new = |len: u64| Array::builder([len], DataType::Int16).chunks([3]).zarr_format(format);
        let (long, short) = (new(9).create(at("long")).await?, new(2).create(at("short")).await?);
        let document = long.metadata_document().unwrap();
        for path in ["short", "bare"] {
            let assumed = Array::open_with_metadata(at(path), format, document.clone()).await?;
            assumed.write(1..5, Slab::from_vec([4], vec![1_i16, 2, 3, 4])?).await?;
            assert_eq!(assumed.read(..6).await?.as_slice::<i16>()?, [0, 1, 2, 3, 4, 0]);
        }
        short.refresh().await?;
        assert_eq!(short.read(..).await?.as_slice::<i16>()?, [0, 1]);
        assert_eq!(Array::open(at("bare")).await.unwrap_err().kind(), ErrorKind::NotFound);
        assert!(Array::open_with_metadata(at("long"), format, "{}").await.is_err());
    }
    Ok(())
}

#[tokio::test]
async fn a_read_fills_the_memory_of_another_owner_and_then_frees_it() -> Result<()> {
    #[repr(C, align(16))]
    struct Owner([u8; 32], Arc<()>);

    impl AsMut<[u8]> for Owner {
        fn as_mut(&mut self) -> &mut [u8] {
            &mut self.0
        }
    }

    let place = Location::in_store(MemoryStore::new(), "");
    let array = Array::builder([9], DataType::Int32).fill_value(7).create(place).await?;
    for (len, fits) in [(8, true), (9, false)] {
        let alive = Arc::new(());
        let lent = Slab::from_owner(Owner([0; 32], alive.clone()));
        let address = lent.as_bytes().as_ptr();
        let kept = Arc::strong_count(&alive);
        let read = array.read_into(..len, lent).await?;
        assert_eq!(read.as_slice::<i32>()?, vec![7; len]);
        assert_eq!((kept, Arc::strong_count(&alive) == 2), (2, fits));
        assert!(!fits || read.as_bytes().as_ptr() == address);
        drop(read);
        assert_eq!(Arc::strong_count(&alive), 1);
    }
    Ok(())
}

#[tokio::test]
async fn a_variable_packs_what_it_decodes() -> Result<()> {
    let over_x = |data_type| Array::builder([0], data_type).dimension_names(["x"]);
    let dataset = Dataset::builder("x")
        .variable("x", over_x(DataType::Int32))
        .variable("v", over_x(DataType::Int8).attributes([("scale_factor", 0.5)]))
        .open_or_create(Location::in_store(MemoryStore::new(), ""))
        .await?;
    let variable = dataset.variable("v")?;
    let packed = variable.encode(Slab::from_vec([2], vec![-1.5, 63.5])?).await?;
    assert_eq!(packed.as_slice::<i8>()?, [-3, 127]);
    let error = variable.encode(Slab::scalar(64.0)).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    Ok(())
}
