//! A type as it is stored, with its byte orders, read from and written as NumPy's descr.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde_json::{Value, json};

use super::swap::FieldSwaps;
use super::{ByteOrder, DataType, Field, Swap, python_literal, type_string};
use crate::error::{Error, ErrorKind, Result};
use crate::remedy;

/// The kind of document that a descr stands in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// The byte order must be marked, and the floats that NumPy lacks go by name.
    Zarr,
    /// The byte order may be left out, or be `=`.
    Npy,
}

/// A type as stored: with the byte order of every field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Descr {
    pub data_type: DataType,
    /// `Little` where order means nothing, so that equal layouts compare equal.
    order: ByteOrder,
    /// One for each named field of a record.
    fields: Vec<Descr>,
}

impl Descr {
    pub(crate) fn new(data_type: DataType, order: ByteOrder) -> Descr {
        let fields = match &data_type {
            DataType::Record(fields) => {
                fields.iter().map(|field| Descr::new(field.data_type().clone(), order)).collect()
            }
            _ => Vec::new(),
        };
        let order = if data_type.word_size() == 1 { ByteOrder::Little } else { order };
        Descr { data_type, order, fields }
    }

    /// Parses a type string or a name, leniently: `<f4`, `=i4`, `i4`, `float32`, `bfloat16`.
    pub(crate) fn parse(text: &str) -> Result<Descr> {
        Descr::from_json(&text.into(), Dialect::Npy).map_err(as_argument_error)
    }

    /// Reads a type string or a list of fields. A valid type that we lack is `Unsupported`.
    pub(crate) fn from_json(value: &Value, dialect: Dialect) -> Result<Descr> {
        Descr::read(value, dialect).map_err(|error| {
            let kind = error.kind();
            let kind = if kind == ErrorKind::TooLarge { kind } else { ErrorKind::Corrupt };
            error.context(format_args!("data type {:.80}", value.to_string())).with_kind(kind)
        })
    }

    fn read(value: &Value, dialect: Dialect) -> Result<Descr> {
        let text = match value {
            Value::String(text) => text,
            Value::Array(entries) => return Descr::read_record(entries, dialect),
            _ => return Err(Error::invalid("expected a type string or a list of fields")),
        };
        if let Some(data_type) = type_string::parse_extension(text) {
            return Ok(Descr::new(data_type, ByteOrder::Little));
        }
        let (data_type, order) = type_string::parse(text)?;
        if dialect == Dialect::Zarr && !text.starts_with(['<', '>', '|']) {
            return Err(Error::invalid("Zarr needs a type string that starts with <, > or |"));
        }
        Ok(Descr::new(data_type, order))
    }

    fn read_record(entries: &[Value], dialect: Dialect) -> Result<Descr> {
        let members: Vec<(Field, Descr)> =
            entries.iter().map(|entry| read_field(entry, dialect)).collect::<Result<_>>()?;
        // This is how NumPy's `descr` attribute gives a type that is not a record.
        if let [(field, descr)] = &members[..]
            && field.name().is_empty()
            && field.shape().is_empty()
        {
            return Ok(descr.clone());
        }
        if members.iter().any(|(_, descr)| matches!(descr.data_type, DataType::Unsupported(_))) {
            let spell =
                |(field, descr): &(Field, Descr)| Ok(entry(field, descr.to_json(Dialect::Zarr)?));
            let spelling = literal(&members.iter().map(spell).collect::<Result<Value>>()?);
            return Ok(Descr::new(DataType::Unsupported(spelling), ByteOrder::Little));
        }
        let data_type = DataType::record(members.iter().map(|(field, _)| field.clone()))?;
        let named = members.into_iter().filter(|(field, _)| !field.name().is_empty());
        let fields = named.map(|(_, descr)| descr).collect();
        Ok(Descr { data_type, order: ByteOrder::Little, fields })
    }

    pub(crate) fn to_json(&self, dialect: Dialect) -> Result<Value> {
        self.data_type.check_size()?;
        self.spell(&|descr| descr.spell_plain(dialect))
    }

    /// The Python text of an npy header: `'<f4'` or `[('a', '<i4'), …]`.
    pub(crate) fn to_literal(&self) -> Result<String> {
        Ok(literal(&self.to_json(Dialect::Npy)?))
    }

    /// Lists a record's fields and gaps, and leaves every other type to `plain`.
    fn spell<E>(&self, plain: &impl Fn(&Descr) -> Result<Value, E>) -> Result<Value, E> {
        let DataType::Record(fields) = &self.data_type else { return plain(self) };
        let gap = |len: usize| (len > 0).then(|| json!(["", format!("|V{len}")]));
        let (mut entries, mut end) = (Vec::new(), 0);
        for (field, descr) in fields.iter().zip(&self.fields) {
            entries.extend(gap(field.offset() - end));
            entries.push(entry(field, descr.spell(plain)?));
            end = field.bytes().end;
        }
        entries.extend(gap(fields.item_size() - end));
        Ok(entries.into())
    }

    fn spell_plain(&self, dialect: Dialect) -> Result<Value> {
        let data_type = &self.data_type;
        if let Some(text) = type_string::format(data_type, self.order) {
            return Ok(text.into());
        }
        match (dialect, data_type) {
            (Dialect::Npy, DataType::Unsupported(_)) => {
                Err(Error::unsupported(format_args!("the data type {data_type} is not supported")))
            }
            (Dialect::Npy, _) => Err(Error::unsupported(format_args!(
                "NumPy has no data type for {data_type}; use another format, or convert the \
                 values with {}",
                remedy::CAST
            ))),
            (Dialect::Zarr, DataType::String | DataType::Bytes) => Ok(type_string::OBJECT.into()),
            (Dialect::Zarr, DataType::Unsupported(spelling)) => from_text(spelling),
            (Dialect::Zarr, _) if self.order == ByteOrder::Big => Err(Error::unsupported(
                format_args!("Zarr stores the data type {data_type} little-endian only"),
            )),
            (Dialect::Zarr, _) => Ok(data_type.to_string().into()),
        }
    }

    /// The order of all its numbers, unless the fields of a record differ in it.
    pub(crate) fn byte_order(&self) -> Option<ByteOrder> {
        let mut orders = [ByteOrder::Little, ByteOrder::Big].into_iter();
        orders.find(|&order| *self == self.with_byte_order(order))
    }

    pub(crate) fn with_byte_order(&self, order: ByteOrder) -> Descr {
        Descr::new(self.data_type.clone(), order)
    }

    /// What turns stored items into little-endian ones, and back.
    pub(crate) fn swap(&self) -> Swap {
        let DataType::Record(fields) = &self.data_type else {
            return match self.order {
                ByteOrder::Little => Swap::None,
                ByteOrder::Big => Swap::Uniform(self.data_type.word_size()),
            };
        };
        let parts = fields.iter().map(Field::bytes).zip(self.fields.iter().map(Descr::swap));
        let parts: Vec<_> = parts.filter(|(_, swap)| *swap != Swap::None).collect();
        if parts.is_empty() {
            return Swap::None;
        }
        Swap::Fields(FieldSwaps { item_size: fields.item_size(), parts })
    }
}

fn read_field(entry: &Value, dialect: Dialect) -> Result<(Field, Descr)> {
    let malformed = || Error::invalid("a field must be a name, a type and optionally a shape");
    let (name, descr, lengths) = match entry.as_array().map(Vec::as_slice) {
        Some([name, descr]) => (name, descr, &[][..]),
        Some([name, descr, Value::Array(lengths)]) => (name, descr, &lengths[..]),
        Some([name, descr, length]) => (name, descr, std::slice::from_ref(length)),
        _ => return Err(malformed()),
    };
    // NumPy writes a field that has a title as `(title, name)`.
    let name = name.get(1).unwrap_or(name).as_str().ok_or_else(malformed)?;
    let shape: Option<Vec<u64>> = lengths.iter().map(Value::as_u64).collect();
    let descr = Descr::read(descr, dialect)
        .map_err(|error| error.context(format_args!("field {name:?}")))?;
    let field = Field::new(name, descr.data_type.clone());
    Ok((field.with_shape(shape.ok_or_else(malformed)?)?, descr))
}

fn entry(field: &Field, descr: Value) -> Value {
    let mut entry = vec![field.name().into(), descr];
    if !field.shape().is_empty() {
        entry.push(field.shape().into());
    }
    entry.into()
}

/// A descr as Python text: fields are tuples in a list, and shapes are tuples.
fn literal(descr: &Value) -> String {
    match descr {
        Value::String(text) => python_literal::quote(text),
        Value::Array(items) => {
            let inner = items.iter().map(literal).collect::<Vec<_>>().join(", ");
            match &items[..] {
                [Value::Array(_), ..] => format!("[{inner}]"),
                [_] => format!("({inner},)"),
                _ => format!("({inner})"),
            }
        }
        other => other.to_string(),
    }
}

/// A descr as a person writes it, where a lone type string needs no quotes.
fn to_text(descr: &Value) -> String {
    descr.as_str().map_or_else(|| literal(descr), str::to_owned)
}

fn from_text(text: &str) -> Result<Value> {
    if text.starts_with(['[', '\'', '"']) { python_literal::parse(text) } else { Ok(text.into()) }
}

/// What would be damage in a document is a mistake in an argument.
fn as_argument_error(error: Error) -> Error {
    if error.kind() == ErrorKind::Corrupt {
        error.with_kind(ErrorKind::InvalidInput)
    } else {
        error
    }
}

impl DataType {
    /// The real, complex or boolean type that NumPy or `ml_dtypes` calls so.
    pub(crate) fn from_number_name(name: &str) -> Option<DataType> {
        type_string::parse_number(name).or_else(|| type_string::parse_extension(name))
    }

    pub(crate) fn has_byte_order(&self) -> bool {
        Descr::new(self.clone(), ByteOrder::Big).swap() != Swap::None
    }

    /// NumPy's descr of this type, little-endian: `<f4`, or `[('a', '<i4'), ('b', '|S3')]`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unsupported`] for a type that NumPy lacks, such as `bfloat16` or `string`.
    pub fn descr(&self) -> Result<String> {
        Ok(to_text(&Descr::new(self.clone(), ByteOrder::Little).to_json(Dialect::Npy)?))
    }
}

impl Display for DataType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name =
            |descr: &Descr| type_string::name(&descr.data_type).map(Value::from).ok_or(fmt::Error);
        f.pad(&to_text(&Descr::new(self.clone(), ByteOrder::Little).spell(&name)?))
    }
}

impl FromStr for DataType {
    type Err = Error;

    fn from_str(text: &str) -> Result<DataType> {
        match text.trim() {
            "string" => Ok(DataType::String),
            "bytes" => Ok(DataType::Bytes),
            text => from_text(text)
                .map_err(|error| error.context("data type"))
                .and_then(|value| Descr::from_json(&value, Dialect::Npy))
                .map(|descr| descr.data_type)
                .map_err(as_argument_error),
        }
    }
}
