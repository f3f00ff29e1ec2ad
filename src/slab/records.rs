//! Takes slabs of records apart by field, and puts them together.

use std::collections::HashSet;

use super::block::byte_len;
use super::{Filled, Slab};
use crate::dtype::{DataType, Field, Fields, IntoShape};
use crate::error::{Error, Result};

impl Slab {
    /// A copy of one field of every record. The axes of a sub-array follow the slab's own.
    ///
    /// # Errors
    ///
    /// If the slab does not hold records, or they have no such field.
    pub fn field(&self, name: &str) -> Result<Slab> {
        let DataType::Record(fields) = self.data_type() else { return Err(self.not("records")) };
        let field = find(fields, name)?;
        let size = field.bytes().len();
        let mut bytes = Filled::zeroed(size * self.len())?;
        let records = self.as_bytes().chunks_exact(fields.item_size());
        for (value, record) in bytes.chunks_exact_mut(size.max(1)).zip(records) {
            value.copy_from_slice(&record[field.bytes()]);
        }
        Slab::from_filled(field.data_type().clone(), [self.shape(), field.shape()].concat(), bytes)
    }

    /// A slab of a record type, from one named slab for each field, in any order. Padding is zero.
    ///
    /// # Errors
    ///
    /// If a field is missing, repeated or unknown, or its slab has another type or shape than
    /// [`field`](Slab::field) would give.
    ///
    /// ```
    /// use hyperslab::Slab;
    ///
    /// let ids = Slab::from_vec([2], vec![7_u16, 9])?;
    /// let places = Slab::from_vec([2, 2], vec![59.9_f32, 10.7, 69.6, 18.9])?;
    /// let station = "[('id', 'uint16'), ('at', 'float32', (2,))]".parse()?;
    /// let slab = Slab::from_fields(station, [2], [("id", ids), ("at", places)])?;
    /// assert_eq!(slab.field("id")?.as_slice::<u16>()?, [7, 9]);
    /// # Ok::<(), hyperslab::Error>(())
    /// ```
    pub fn from_fields(
        data_type: DataType,
        shape: impl IntoShape,
        slabs: impl IntoIterator<Item = (impl AsRef<str>, Slab)>,
    ) -> Result<Slab> {
        let DataType::Record(fields) = &data_type else {
            return Err(Error::mismatch(format_args!("{data_type} is not a record type")));
        };
        let shape = shape.to_shape()?;
        let mut bytes = Filled::zeroed(byte_len(&data_type, &shape)?)?;
        let mut given = HashSet::new();
        for (name, slab) in slabs {
            let field = find(fields, name.as_ref())?;
            let checked = if given.insert(field.name()) {
                check_column(field, &shape, &slab)
            } else {
                Err(Error::invalid("it is given twice"))
            };
            checked.map_err(|error| error.context(format_args!("field {:?}", field.name())))?;
            let values = slab.as_bytes().chunks_exact(field.bytes().len().max(1));
            for (value, record) in values.zip(bytes.chunks_exact_mut(fields.item_size())) {
                record[field.bytes()].copy_from_slice(value);
            }
        }
        if let Some(field) = fields.iter().find(|field| !given.contains(field.name())) {
            return Err(Error::invalid(format_args!("the field {:?} is missing", field.name())));
        }
        Slab::from_filled(data_type, shape, bytes)
    }
}

fn find<'a>(fields: &'a Fields, name: &str) -> Result<&'a Field> {
    fields.get(name).ok_or_else(|| {
        let names: Vec<_> = fields.iter().map(Field::name).collect();
        Error::invalid(format_args!("there is no field {name:?}; the fields are {names:?}"))
    })
}

/// Checks that `slab` holds `field` for records of that `shape`.
fn check_column(field: &Field, shape: &[u64], slab: &Slab) -> Result<()> {
    if slab.data_type() != field.data_type() {
        return Err(slab.not(field.data_type()));
    }
    let (found, wanted) = (slab.shape(), [shape, field.shape()].concat());
    if found != wanted {
        return Err(Error::invalid(format_args!("the slab's shape is {found:?}, not {wanted:?}")));
    }
    Ok(())
}
