//! Writes a store to keep, and single files beside it.

use std::path::Path;

use hyperslab::{
    Array, Attribute, Bundle, ByteOrder, Codec, Compressor, DataType, Group, Order, Result, Slab,
};

use super::values::{BIG, COMPRESSORS, TITLE, all_types, grid, log, numbers, sparse};

pub async fn write(folder: &Path) -> Result<()> {
    let root = Group::create(folder.join("store.zarr")).await?;
    root.update_attributes([
        ("title", Attribute::from(TITLE)),
        ("nan", f64::NAN.into()),
        ("big", BIG.parse()?),
        ("range", [0.1, f64::INFINITY].into()),
    ])
    .await?;

    for (name, values) in all_types() {
        let builder = Array::builder([5], values.data_type().clone());
        builder.create_in(&root, &format!("types/{name}")).await?.write(.., values).await?;
    }

    let builder = Array::builder([40, 12], DataType::UInt16).chunks([32, 16]);
    for compressor in COMPRESSORS {
        let path = format!("compressors/{}", compressor.replace(':', "-"));
        let array = builder.clone().compressor(compressor.parse()?).create_in(&root, &path).await?;
        array.write(.., grid()).await?;
    }

    let series = root.create_group("series").await?;
    series.update_attributes([("site", 7)]).await?;
    let builder = builder.order(Order::F).byte_order(ByteOrder::Big).separator('/');
    let builder = builder.filters([Codec::delta(), Codec::shuffle(), Codec::crc32()]);
    let array = builder.compressor(Compressor::zlib(1)).create_in(&series, "deep/unusual").await?;
    array.write(.., grid()).await?;

    let builder = Array::builder([4, 4], DataType::Int32).chunks([2, 2]).fill_value(-1_i32);
    let array = builder.create_in(&series, "sparse").await?;
    let written = sparse().to_vec::<i32>()?;
    array.write(0..2, Slab::from_vec([2, 4], written[..8].to_vec())?).await?;
    let corner = [&written[8..10], &written[12..14]].concat();
    array.write((2.., 0..2), Slab::from_vec([2, 2], corner)?).await?;

    // The appends come last, so that they also have to update `.zmetadata`.
    root.consolidate().await?;
    let builder = Array::builder([0, 3], DataType::Int64).chunks([4, 3]);
    let builder = builder.dimension_names(["time", "probe"]).attributes([("units", "mm")]);
    let array = builder.create_in(&series, "log").await?;
    for rows in [0..3, 3..6, 6..7] {
        array.append(0, log(rows)).await?;
    }

    grid().save(folder.join("grid.npy")).await?;
    let bundle: Bundle = numbers().into_iter().collect();
    bundle.clone().save(folder.join("numbers.npz")).await?;
    bundle.attributes([("title", TITLE)]).save(folder.join("numbers.safetensors")).await?;
    hyperslab::copy(series, folder.join("series.zip")).run().await
}
