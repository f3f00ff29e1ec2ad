//! Reads and writes the header of an npy file.

use serde_json::Value;

use crate::dtype::{ByteOrder, DataType, Descr, Dialect, IntoShape, python_literal};
use crate::error::{Error, Result, refuse_lfs_pointer};
use crate::files::tensor::byte_len;
use crate::files::window::check_length;

pub(crate) const MAGIC: &[u8] = b"\x93NUMPY";

/// The bytes that [`Header::len`] needs, at most.
pub(super) const PREAMBLE_LEN: usize = 12;

const MAX_TEXT_LEN: usize = 4 << 20;
const ALIGNMENT: usize = 64;

pub(super) struct Header {
    pub descr: Descr,
    pub shape: Vec<u64>,
    pub fortran_order: bool,
    /// The type holds Python objects, so a pickle follows in place of values.
    pub pickled: bool,
}

impl Header {
    /// Where the values begin in a file that begins with `start`.
    pub(super) fn len(start: &[u8]) -> Result<usize> {
        preamble(start).map(|(_, text)| text.end)
    }

    pub(super) fn parse(start: &[u8]) -> Result<Header> {
        let (version, text) = preamble(start)?;
        check_length("the npy header", text.end as u64, start.len() as u64)?;
        Header::parse_text(version, &start[text]).map_err(|error| error.context("npy header"))
    }

    fn parse_text(version: u8, text: &[u8]) -> Result<Header> {
        let text = match version {
            3 => String::from_utf8(text.to_vec()).map_err(Error::corrupt)?,
            _ => text.iter().copied().map(char::from).collect(),
        };
        let Value::Object(members) = python_literal::parse(&text)? else {
            return Err(Error::corrupt("it is not a dict"));
        };
        let member = |name| {
            members.get(name).ok_or_else(|| Error::corrupt(format_args!("`{name}` is missing")))
        };
        let pickled = holds_objects(member("descr")?);
        let descr = match pickled {
            true => Descr::from_json(&"|O".into(), Dialect::Npy),
            false => Descr::from_json(member("descr")?, Dialect::Npy),
        };
        let descr = descr.map_err(|error| error.context("`descr`"))?;
        let fortran_order = member("fortran_order")?.as_bool();
        let fortran_order =
            fortran_order.ok_or_else(|| Error::corrupt("`fortran_order` must be True or False"))?;
        let shape = member("shape")?.as_array();
        let shape = shape.and_then(|lengths| lengths.iter().map(Value::as_u64).collect());
        let shape = shape.ok_or_else(|| {
            Error::corrupt("`shape` must be a tuple of integers that are not negative")
        })?;
        Ok(Header { descr, shape, fortran_order, pickled })
    }

    /// How many bytes of values follow.
    pub(super) fn data_len(&self) -> Result<u64> {
        match &self.descr.data_type {
            _ if self.pickled => Err(Error::unsupported(
                "the array holds Python objects, stored as a pickle, which only Python can read; \
                 save it with a type of fixed size",
            )),
            data_type @ DataType::Unsupported(_) => {
                Err(Error::unsupported(format_args!("the data type {data_type} is not supported")))
            }
            data_type => byte_len(data_type, &self.shape),
        }
    }
}

/// The major version, and where the header's text lies.
fn preamble(start: &[u8]) -> Result<(u8, std::ops::Range<usize>)> {
    refuse_lfs_pointer(start)?;
    if !MAGIC.starts_with(&start[..start.len().min(MAGIC.len())]) {
        return Err(Error::corrupt(r"not an npy file: it lacks the magic \x93NUMPY"));
    }
    let (version, offset, len) = match *start.get(MAGIC.len()..).unwrap_or_default() {
        [1, 0, a, b, ..] => (1, 10, u16::from_le_bytes([a, b]).into()),
        [version @ (2 | 3), 0, a, b, c, d, ..] => {
            (version, PREAMBLE_LEN, u32::from_le_bytes([a, b, c, d]) as usize)
        }
        [] | [_] | [1..=3, 0, ..] => {
            let len = start.len();
            return Err(Error::corrupt(format_args!(
                "truncated: the npy header ends after {len} bytes"
            )));
        }
        [major, minor, ..] => {
            return Err(Error::unsupported(format_args!(
                "unknown npy version {major}.{minor}; 1.0, 2.0 and 3.0 can be read"
            )));
        }
    };
    check_text_len(len)?;
    Ok((version, offset..offset + len))
}

fn check_text_len(len: usize) -> Result<()> {
    if len > MAX_TEXT_LEN {
        return Err(Error::too_large(format_args!(
            "the npy header takes {len} bytes; the limit is {MAX_TEXT_LEN}"
        )));
    }
    Ok(())
}

fn holds_objects(descr: &Value) -> bool {
    match descr {
        Value::String(name) => name.trim_start_matches(['|', '<', '>', '=']).starts_with('O'),
        Value::Array(fields) => fields.iter().filter_map(|field| field.get(1)).any(holds_objects),
        _ => false,
    }
}

impl DataType {
    /// The header of an npy file with this type and shape. The values follow it in C order and
    /// little-endian, as [`Slab::as_bytes`](crate::Slab::as_bytes) gives them, so that a file can
    /// be written slab by slab.
    ///
    /// It has the lowest version that fits, and its length is a multiple of 64.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](crate::ErrorKind::Unsupported) for a type that NumPy lacks, such as bfloat16.
    ///
    /// # Example
    ///
    /// ```
    /// # use hyperslab::{DataType, Slab};
    /// let mut file = DataType::UInt8.npy_header([2, 3])?;
    /// file.extend([1, 2, 3]);
    /// file.extend([4, 5, 6]);
    /// assert_eq!(Slab::from_npy(file)?.shape(), [2, 3]);
    /// # Ok::<(), hyperslab::Error>(())
    /// ```
    pub fn npy_header(&self, shape: impl IntoShape) -> Result<Vec<u8>> {
        let shape = shape.to_shape()?;
        let descr = Descr::new(self.clone(), ByteOrder::Little).to_literal()?;
        byte_len(self, &shape)?;
        let lengths = shape.iter().map(u64::to_string).collect::<Vec<_>>().join(", ");
        let comma = if shape.len() == 1 { "," } else { "" };
        let text =
            format!("{{'descr': {descr}, 'fortran_order': False, 'shape': ({lengths}{comma}), }}");

        let latin1: Option<Vec<u8>> = text.chars().map(|c| u8::try_from(c).ok()).collect();
        let padded = |offset: usize, text: &[u8]| {
            (offset + text.len() + 1).next_multiple_of(ALIGNMENT) - offset
        };
        let (version, offset, text) = match latin1 {
            Some(text) if padded(10, &text) <= u16::MAX.into() => (1, 10, text),
            Some(text) => (2, PREAMBLE_LEN, text),
            None => (3, PREAMBLE_LEN, text.into_bytes()),
        };
        let len = padded(offset, &text);
        check_text_len(len)?;
        let len_field = &(len as u32).to_le_bytes()[..offset - 8];
        let mut header = [MAGIC, &[version, 0], len_field, &text].concat();
        header.resize(offset + len - 1, b' ');
        header.push(b'\n');
        Ok(header)
    }
}
