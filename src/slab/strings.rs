//! Slabs of text and of byte strings, of fixed and of variable length.

use std::borrow::Cow;

use super::block::byte_len;
use super::buffer::append;
use super::framing::utf8;
use super::{Filled, Slab};
use crate::dtype::{DataType, IntoShape};
use crate::error::{Error, Result};

const ENDS_IN_NUL: &str = "the string that ends in a NUL";

impl Slab {
    /// A slab of [`DataType::String`]. Cast it to get a [`DataType::FixedString`].
    ///
    /// # Errors
    ///
    /// If there are more or fewer strings than the shape has items, or one has 4 GiB or more.
    ///
    /// ```
    /// let slab = hyperslab::Slab::from_strings([2], ["Oslo", "Tromsø"])?;
    /// assert_eq!(slab.strings()?, ["Oslo", "Tromsø"]);
    /// # Ok::<(), hyperslab::Error>(())
    /// ```
    pub fn from_strings(
        shape: impl IntoShape,
        items: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Slab> {
        let items = items.into_iter();
        frame(DataType::String, shape.to_shape()?, items, |item| item.as_ref().as_bytes())
    }

    /// A slab of [`DataType::Bytes`]. Cast it to get a [`DataType::FixedBytes`].
    ///
    /// # Errors
    ///
    /// As for [`from_strings`](Slab::from_strings).
    pub fn from_byte_strings(
        shape: impl IntoShape,
        items: impl IntoIterator<Item = impl AsRef<[u8]>>,
    ) -> Result<Slab> {
        frame(DataType::Bytes, shape.to_shape()?, items.into_iter(), |item| item.as_ref())
    }

    /// A slab of `String` or `Bytes`. Text that is not UTF-8 is `Corrupt`.
    pub(crate) fn from_items<'a>(
        data_type: DataType,
        shape: Vec<u64>,
        items: impl Iterator<Item = &'a [u8]>,
    ) -> Result<Slab> {
        frame(data_type, shape, items, |item| item)
    }

    /// The items of a `String` or `FixedString` slab, the latter without their trailing NULs.
    ///
    /// # Errors
    ///
    /// For any other type, or if a `FixedString` is not valid UTF-32.
    pub fn strings(&self) -> Result<Vec<Cow<'_, str>>> {
        let indices = 0..self.len();
        match self.data_type() {
            DataType::String => indices.map(|i| utf8(i, self.item(i)).map(Cow::from)).collect(),
            DataType::FixedString(_) => {
                indices.map(|i| utf32(i, self.item(i)).map(Cow::from)).collect()
            }
            _ => Err(self.not("strings")),
        }
    }

    /// The items of a `Bytes`, `Raw` or `FixedBytes` slab, the last without their trailing NULs.
    ///
    /// # Errors
    ///
    /// For any other type.
    pub fn byte_strings(&self) -> Result<Vec<&[u8]>> {
        let items = (0..self.len()).map(|index| self.item(index));
        match self.data_type() {
            DataType::Bytes | DataType::Raw(_) => Ok(items.collect()),
            DataType::FixedBytes(_) => Ok(items.map(|item| unpadded(item, 0)).collect()),
            _ => Err(self.not("byte strings")),
        }
    }

    pub(super) fn cast_strings(&self, to: DataType) -> Result<Slab> {
        let strings = self.strings()?;
        if to == DataType::String {
            return Slab::from_strings(self.shape(), strings);
        }
        self.padded(to, &strings, |text, item| {
            let (mut chars, units) = (text.chars(), item.as_chunks_mut().0);
            units
                .iter_mut()
                .zip(&mut chars)
                .for_each(|(unit, c)| *unit = u32::from(c).to_le_bytes());
            match chars.count() {
                0 if text.ends_with('\0') => Err(ENDS_IN_NUL.into()),
                0 => Ok(()),
                more => Err(format!("the string of {} characters", units.len() + more)),
            }
        })
    }

    pub(super) fn cast_byte_strings(&self, to: DataType) -> Result<Slab> {
        let strings = self.byte_strings()?;
        if to == DataType::Bytes {
            return Slab::from_byte_strings(self.shape(), strings);
        }
        let exact = matches!(to, DataType::Raw(_));
        self.padded(to, &strings, |bytes, item| {
            if bytes.len() > item.len() || (exact && bytes.len() < item.len()) {
                return Err(format!("the string of {} bytes", bytes.len()));
            }
            if !exact && bytes.ends_with(&[0]) {
                return Err(ENDS_IN_NUL.into());
            }
            item[..bytes.len()].copy_from_slice(bytes);
            Ok(())
        })
    }

    /// A slab of this shape whose items start as NULs. `write` describes a string that does not fit.
    fn padded<T>(
        &self,
        to: DataType,
        strings: &[T],
        write: impl Fn(&T, &mut [u8]) -> Result<(), String>,
    ) -> Result<Slab> {
        let mut bytes = Filled::zeroed(byte_len(&to, self.shape())?)?;
        let items = bytes.chunks_exact_mut(byte_len(&to, &[])?);
        for (position, (string, item)) in strings.iter().zip(items).enumerate() {
            write(string, item).map_err(|what| self.misfit(what, position, &to))?;
        }
        Slab::from_filled(to, self.shape().to_vec(), bytes)
    }
}

fn frame<T>(
    data_type: DataType,
    shape: Vec<u64>,
    items: impl Iterator<Item = T>,
    bytes_of: impl Fn(&T) -> &[u8],
) -> Result<Slab> {
    Slab::collect(data_type, shape, items, |index, item, bytes| {
        let item = bytes_of(&item);
        let len = u32::try_from(item.len()).map_err(|_| {
            Error::too_large(format_args!("item {index} is past the limit of 4 GiB"))
        })?;
        append(bytes, &len.to_le_bytes())?;
        append(bytes, item)
    })
}

fn utf32(index: usize, item: &[u8]) -> Result<String> {
    let decode = |unit: &[u8; 4]| {
        let code = u32::from_le_bytes(*unit);
        char::from_u32(code).ok_or_else(|| {
            Error::corrupt(format_args!("item {index} is not UTF-32: it holds the code {code:#x}"))
        })
    };
    unpadded(item.as_chunks().0, [0; 4]).iter().map(decode).collect()
}

fn unpadded<T: PartialEq>(units: &[T], nul: T) -> &[T] {
    &units[..units.iter().rposition(|unit| *unit != nul).map_or(0, |last| last + 1)]
}
