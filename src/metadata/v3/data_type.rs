//! The member `data_type`: the core types, and the extensions of zarr-python and TensorStore.

use serde_json::json;

use super::extension::{self, Extension};
use crate::dtype::{DataType, Field, Fields, TimeStep};
use crate::error::{Error, Result};
use crate::metadata::members::{malformed, required};
use crate::metadata::{Attribute, Attributes};

const UTF32: &str = "fixed_length_utf32";
const NULL_TERMINATED: &str = "null_terminated_bytes";
const RAW: &str = "raw_bytes";
const BYTES: &str = "variable_length_bytes";
const DATETIME: &str = "numpy.datetime64";
const TIMEDELTA: &str = "numpy.timedelta64";

/// A type that we lack is `Unsupported`, so that its array still opens.
pub(super) fn parse(extension: &Extension) -> Result<DataType> {
    let (name, configuration) = (extension.name, &extension.configuration);
    let data_type = match name {
        "string" => DataType::String,
        "bytes" | BYTES => DataType::Bytes,
        UTF32 => DataType::FixedString(length(configuration, 4)?),
        NULL_TERMINATED => DataType::FixedBytes(length(configuration, 1)?),
        RAW => DataType::Raw(length(configuration, 1)?),
        DATETIME => DataType::DateTime(time_step(configuration)?),
        TIMEDELTA => DataType::TimeDelta(time_step(configuration)?),
        "struct" | "structured" => record(configuration)?,
        "complex_float32" => DataType::Complex64,
        "complex_float64" => DataType::Complex128,
        _ => match name.strip_prefix('r').and_then(|bits| bits.parse::<usize>().ok()) {
            Some(bits) if bits.is_multiple_of(8) => DataType::Raw(bits / 8),
            Some(_) => return Err(Error::corrupt(format!("{name} is no whole number of bytes"))),
            // Writers give a float of under 8 bits a byte, where a slab packs them.
            None => DataType::from_number_name(name)
                .filter(|number| number.item_size().is_some())
                .unwrap_or_else(|| DataType::Unsupported(name.into())),
        },
    };
    data_type.check_size()?;
    Ok(data_type)
}

/// The length of an item, in units of `unit` bytes.
fn length(configuration: &Attributes, unit: usize) -> Result<usize> {
    let value = required(configuration, "length_bytes")?;
    let bytes = value.as_whole().and_then(|bytes| usize::try_from(bytes).ok());
    let length = bytes.filter(|bytes| bytes.is_multiple_of(unit)).map(|bytes| bytes / unit);
    length.ok_or_else(|| malformed("length_bytes", &format!("a multiple of {unit}"), value))
}

fn time_step(configuration: &Attributes) -> Result<TimeStep> {
    let (unit, factor) =
        (required(configuration, "unit")?, required(configuration, "scale_factor")?);
    let step = unit.as_str().map(str::parse::<TimeStep>).transpose()?;
    let step = step.filter(|step| step.multiple() == 1);
    let step = step.ok_or_else(|| malformed("unit", "a time unit such as \"ns\"", unit))?;
    let multiple = factor.as_whole().and_then(|multiple| multiple.try_into().ok());
    let multiple =
        multiple.ok_or_else(|| malformed("scale_factor", "a positive integer", factor))?;
    TimeStep::new(multiple, step.unit())
}

fn record(configuration: &Attributes) -> Result<DataType> {
    let list = required(configuration, "fields")?;
    let refusal =
        || malformed("fields", "a list of fields, each with a name and a data type", list);
    let mut fields = Vec::new();
    for entry in list.as_array().ok_or_else(refusal)? {
        let (name, value) = match entry.as_array() {
            Some([name, value]) => (name, value),
            _ => (&entry["name"], &entry["data_type"]),
        };
        let name = name.as_str().filter(|name| !name.is_empty()).ok_or_else(refusal)?;
        let data_type = Extension::parse(value, "data_type").and_then(|it| parse(&it));
        match data_type.map_err(|error| error.context(format_args!("field {name:?}")))? {
            DataType::Unsupported(inner) => {
                return Ok(DataType::Unsupported(format!("struct with a field of {inner}")));
            }
            data_type => fields.push(Field::new(name, data_type)),
        }
    }
    DataType::record(fields)
}

/// Where the writers differ, this is zarr-python's spelling.
pub(super) fn spell(data_type: &DataType) -> Result<Attribute> {
    data_type.check_size()?;
    let sized = |name| extension::spell(name, json!({"length_bytes": data_type.item_size()}));
    let time = |name, step: &TimeStep| {
        let unit = TimeStep::from(step.unit()).to_string();
        extension::spell(name, json!({"unit": unit, "scale_factor": step.multiple()}))
    };
    Ok(match data_type {
        DataType::String => "string".into(),
        DataType::Bytes => BYTES.into(),
        DataType::FixedString(_) => sized(UTF32),
        DataType::FixedBytes(_) => sized(NULL_TERMINATED),
        DataType::Raw(_) => sized(RAW),
        DataType::DateTime(step) => time(DATETIME, step),
        DataType::TimeDelta(step) => time(TIMEDELTA, step),
        DataType::Record(fields) => {
            extension::spell("struct", Attributes::from([("fields", spell_fields(fields)?)]))
        }
        number if number.item_size().is_some() => number.to_string().into(),
        _ => return Err(lacks(format_args!("data type {data_type}"))),
    })
}

fn spell_fields(fields: &Fields) -> Result<Attribute> {
    if fields.iter().map(|field| field.bytes().len()).sum::<usize>() != fields.item_size() {
        return Err(lacks("records with padding").advise("use Zarr v2"));
    }
    let entry = |field: &Field| {
        let name = field.name();
        if !field.shape().is_empty() {
            return Err(
                lacks(format_args!("sub-arrays, such as the field {name:?}")).advise("use Zarr v2")
            );
        }
        Ok(Attributes::from([("name", name.into()), ("data_type", spell(field.data_type())?)]))
    };
    fields.iter().map(entry).collect()
}

fn lacks(what: impl std::fmt::Display) -> Error {
    Error::unsupported(format_args!("Zarr v3 has no {what}"))
}
