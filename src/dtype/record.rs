//! Structured types.

use std::collections::HashSet;
use std::ops::Range;

use super::data_type::{MAX_ITEM_SIZE, item_too_large};
use super::{DataType, Field, Fields, IntoShape, item_count};
use crate::error::{Error, Result};

/// Every walk over a record recurses, so this bounds the stack.
const MAX_NESTING: usize = 32;

impl Field {
    /// A field that holds one value.
    pub fn new(name: impl Into<String>, data_type: DataType) -> Field {
        Field { name: name.into(), data_type, shape: Vec::new(), bytes: 0..0 }
    }

    /// A gap of `len` bytes. As in NumPy, it is a field without a name.
    pub fn padding(len: usize) -> Field {
        Field::new("", DataType::Raw(len))
    }

    /// Makes the field a sub-array.
    ///
    /// # Errors
    ///
    /// If a length is negative.
    pub fn with_shape(self, shape: impl IntoShape) -> Result<Field> {
        Ok(Field { shape: shape.to_shape()?, ..self })
    }

    /// The field's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of the field's values.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// The shape of a sub-array; empty for a single value.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The field's first byte within its record; 0 while it is not part of one.
    pub fn offset(&self) -> usize {
        self.bytes.start
    }

    /// The bytes of a record that hold this field.
    pub(crate) fn bytes(&self) -> Range<usize> {
        self.bytes.clone()
    }

    /// Lays the field out from `start` on.
    fn lay_out(&mut self, start: usize) -> Result<()> {
        self.data_type.check_size()?;
        let size = self.data_type.item_size().ok_or_else(|| {
            Error::invalid(format_args!("{} has no fixed size in bytes", self.data_type))
        })?;
        let end = item_count(&self.shape)?.saturating_mul(size).saturating_add(start);
        self.bytes = start..end;
        if end > MAX_ITEM_SIZE { Err(item_too_large()) } else { Ok(()) }
    }
}

impl Fields {
    /// The fields, without the padding between them.
    pub fn iter(&self) -> std::slice::Iter<'_, Field> {
        self.named.iter()
    }

    /// The field of that name.
    pub fn get(&self, name: &str) -> Option<&Field> {
        self.iter().find(|field| field.name == name)
    }

    pub(crate) fn item_size(&self) -> usize {
        self.item_size
    }
}

impl<'a> IntoIterator for &'a Fields {
    type Item = &'a Field;
    type IntoIter = std::slice::Iter<'a, Field>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl DataType {
    /// A record whose fields follow one another, with no gaps but [`Field::padding`].
    ///
    /// # Errors
    ///
    /// If no field has a name, a name is repeated, a field has no fixed size, records nest more
    /// than 32 deep, or an item would be empty or over 256 MiB.
    ///
    /// ```
    /// use hyperslab::{DataType, Field};
    ///
    /// let station = DataType::record([
    ///     Field::new("id", DataType::UInt16),
    ///     Field::padding(2),
    ///     Field::new("position", DataType::Float32).with_shape([3])?,
    /// ])?;
    /// assert_eq!(station.item_size(), Some(16));
    /// let DataType::Record(fields) = station else { unreachable!() };
    /// assert_eq!(fields.get("position").map(Field::offset), Some(4));
    /// # Ok::<(), hyperslab::Error>(())
    /// ```
    pub fn record(fields: impl IntoIterator<Item = Field>) -> Result<DataType> {
        let (mut named, mut item_size, mut nesting) = (Vec::new(), 0, 1);
        for mut field in fields {
            field
                .lay_out(item_size)
                .map_err(|error| error.context(format_args!("field {:?}", field.name)))?;
            item_size = field.bytes.end;
            if !field.name.is_empty() {
                if let DataType::Record(inner) = &field.data_type {
                    nesting = nesting.max(inner.nesting + 1);
                }
                named.push(field);
            }
        }
        if nesting > MAX_NESTING {
            let message = format_args!("records nest past the limit of {MAX_NESTING} levels");
            return Err(Error::too_large(message));
        }
        let mut names = HashSet::new();
        if let Some(field) = named.iter().find(|field| !names.insert(field.name())) {
            return Err(Error::invalid(format_args!("two fields are named {:?}", field.name)));
        }
        if named.is_empty() || item_size == 0 {
            return Err(Error::invalid("a record needs a named field, and at least one byte"));
        }
        Ok(DataType::Record(Fields { named: named.into(), item_size, nesting }))
    }
}
