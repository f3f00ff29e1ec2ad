//! Lets the Python tests use the Rust API. `driver steps` reads a JSON list of steps from standard
//! input, and runs them in order. `tests/peer_cases.py` makes the steps.

use base64::prelude::{BASE64_STANDARD, Engine};
use hyperslab::{
    Array, ArrayBuilder, Attributes, Bundle, ByteOrder, Codec, Compressor, Group, Order, Selection,
    Slab, ZarrFormat,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Result;

pub async fn run_steps() -> Result<()> {
    let steps: Vec<Value> = serde_json::from_reader(std::io::stdin().lock())?;
    for step in &steps {
        run(step).await.map_err(|error| format!("{} {}: {error}", step["do"], step["at"]))?;
    }
    Ok(())
}

async fn run(step: &Value) -> Result<()> {
    let at: String = get(step, "at")?;
    let array = || Array::open(&at);
    match get::<String>(step, "do")?.as_str() {
        "create_group" => _ = Group::create(&at).await?,
        "create_array" => {
            let builder = builder(step).await?;
            let array = match get::<Option<String>>(step, "path")? {
                Some(path) => builder.create_in(&Group::open(&at).await?, &path).await?,
                None => builder.create(&at).await?,
            };
            if !step["values"].is_null() {
                array.write(selection(step)?, slab(&step["values"])?).await?;
            }
        }
        "write" => array().await?.write(selection(step)?, slab(&step["values"])?).await?,
        "append" => _ = array().await?.append(0, slab(&step["values"])?).await?,
        "resize" => array().await?.resize(get::<Vec<u64>>(step, "shape")?).await?,
        "update_array" => array().await?.update_attributes(attributes(step)?).await?,
        "update_group" => Group::open(&at).await?.update_attributes(attributes(step)?).await?,
        "delete" => Group::open(&at).await?.delete(&get::<String>(step, "path")?).await?,
        "consolidate" => Group::open(&at).await?.consolidate().await?,
        "save" => slab(&step["values"])?.save(&at).await?,
        "bundle" => {
            let mut bundle = Bundle::new().attributes(attributes(step)?);
            for (name, values) in get::<Vec<(String, Value)>>(step, "slabs")? {
                bundle = bundle.slab(name, slab(&values)?);
            }
            bundle.save(&at).await?;
        }
        other => return Err(format!("unknown step {other}").into()),
    }
    Ok(())
}

/// What the step leaves out keeps hyperslab's default.
async fn builder(step: &Value) -> Result<ArrayBuilder> {
    if let Some(model) = get::<Option<String>>(step, "like")? {
        return Ok(Array::builder_like(&Array::open(model).await?));
    }
    let shape: Vec<u64> = get(step, "shape")?;
    let mut builder = Array::builder(shape, get::<String>(step, "dtype")?.parse()?);
    for (name, value) in step["settings"].as_object().into_iter().flatten() {
        builder = match name.as_str() {
            "chunks" => builder.chunks(from::<Vec<u64>>(value)?),
            "shards" => builder.shards(from::<Vec<u64>>(value)?),
            "v3" => builder.zarr_format(ZarrFormat::V3),
            "order" => builder.order(if value == "F" { Order::F } else { Order::C }),
            "big_endian" => builder.byte_order(ByteOrder::Big),
            "separator" => builder.separator(from(value)?),
            "compressor" => builder.compressor(from::<String>(value)?.parse()?),
            "filters" => {
                let filters = from::<Vec<Value>>(value)?;
                builder.filters(filters.iter().map(filter).collect::<Result<Vec<_>>>()?)
            }
            "fill" if value.is_null() => builder.no_fill_value(),
            "fill" => builder.fill_value(slab(value)?),
            "dimensions" => builder.dimension_names(from::<Vec<String>>(value)?),
            "attributes" => builder.attributes(attributes(&step["settings"])?),
            other => return Err(format!("unknown setting {other}").into()),
        };
    }
    Ok(builder)
}

/// A filter is a list: its name, then its arguments.
fn filter(words: &Value) -> Result<Codec> {
    let stored = || Result::Ok(from::<String>(&words[1])?.parse()?);
    Ok(match from::<String>(&words[0])?.as_str() {
        "shuffle" => Codec::shuffle(),
        "delta" => Codec::delta(),
        "astype" => Codec::astype(stored()?),
        "fixedscaleoffset" => {
            Codec::fixed_scale_offset(from(&words[2])?, from(&words[3])?, stored()?)
        }
        "quantize" => Codec::quantize(from(&words[1])?),
        "bitround" => Codec::bitround(from(&words[1])?),
        "packbits" => Codec::packbits(),
        "crc32" => Codec::crc32(),
        "crc32c" => Codec::crc32c(),
        "adler32" => Codec::adler32(),
        "fletcher32" => Codec::fletcher32(),
        compressor => compressor.parse::<Compressor>()?.into(),
    })
}

/// Values come in base64: all at once and little-endian, or one by one if their lengths vary.
fn slab(values: &Value) -> Result<Slab> {
    let (shape, data_type): (Vec<u64>, String) = (get(values, "shape")?, get(values, "dtype")?);
    let pieces = get::<Vec<String>>(values, "pieces")?.into_iter();
    let pieces: Vec<Vec<u8>> =
        pieces.map(|piece| Ok(BASE64_STANDARD.decode(piece)?)).collect::<Result<_>>()?;
    Ok(match data_type.as_str() {
        "bytes" => Slab::from_byte_strings(shape, pieces)?,
        "string" => {
            let strings = pieces.into_iter().map(|piece| Ok(String::from_utf8(piece)?));
            Slab::from_strings(shape, strings.collect::<Result<Vec<_>>>()?)?
        }
        fixed => Slab::from_bytes(fixed.parse()?, shape, ByteOrder::Little, pieces.concat())?,
    })
}

fn selection(step: &Value) -> Result<Selection> {
    Ok(get::<Option<String>>(step, "select")?.unwrap_or_default().parse()?)
}

/// Attributes come as text, since they may hold NaN.
fn attributes(step: &Value) -> Result<Attributes> {
    Ok(get::<String>(step, "attributes")?.parse()?)
}

fn get<T: DeserializeOwned>(object: &Value, field: &str) -> Result<T> {
    from(&object[field]).map_err(|error| format!("{field}: {error}").into())
}

fn from<T: DeserializeOwned>(value: &Value) -> Result<T> {
    Ok(T::deserialize(value)?)
}
