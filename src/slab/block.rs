//! The slab itself, and the checks that every slab has passed.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;

use super::buffer::append;
use super::framing::{PREFIX, index_items};
use super::memory::Memory;
use super::{Buffer, Filled, SlabBytes};
use crate::dtype::{ByteOrder, DataType, Descr, Element, IntoShape, Swap, item_count};
use crate::error::{Error, ErrorKind, Result};

/// An owned block of values in C order: what a read returns and a write takes.
///
/// Its bytes are little-endian and aligned for its type, and its booleans are valid. Clones share
/// their memory. Two slabs are equal if their types, shapes and bits are, so a NaN equals itself.
///
/// ```
/// use hyperslab::{DataType, Slab};
///
/// let slab = Slab::from_vec([2, 3], vec![1_i16, 2, 3, 4, 5, 6])?;
/// assert_eq!((slab.shape(), slab.data_type()), (&[2, 3][..], &DataType::Int16));
/// assert_eq!(slab.as_slice::<i16>()?[3], 4);
/// assert!(slab.as_slice::<f32>().is_err());
/// # Ok::<(), hyperslab::Error>(())
/// ```
#[derive(Clone)]
pub struct Slab {
    data_type: DataType,
    shape: Arc<[u64]>,
    len: usize,
    memory: Memory,
    /// For variable-length items: where each one starts, and where the last one ends.
    bounds: Option<Arc<Vec<usize>>>,
}

impl<T: Element> From<T> for Slab {
    fn from(value: T) -> Slab {
        Slab::scalar(value)
    }
}

impl Slab {
    /// Checks the length, the booleans and the framing of little-endian items.
    pub(super) fn new(data_type: DataType, shape: Vec<u64>, mut memory: Memory) -> Result<Slab> {
        let len = item_count(&shape)?;
        let bytes = memory.as_ref();
        let mut bounds = None;
        if matches!(data_type, DataType::String | DataType::Bytes) {
            bounds = Some(Arc::new(index_items(&data_type, bytes, len)?));
        } else {
            let size = byte_len(&data_type, &shape)?;
            if bytes.len() != size {
                return Err(Error::invalid(format_args!(
                    "the shape {shape:?} of {data_type} takes {size} bytes, not {}",
                    bytes.len()
                )));
            }
            data_type.check_booleans(bytes)?;
        }
        if !bytes.as_ptr().addr().is_multiple_of(data_type.alignment()) {
            memory = Filled::copy_of(bytes)?.into();
        }
        Ok(Slab { data_type, shape: shape.into(), len, memory, bounds })
    }

    pub(crate) fn from_filled(data_type: DataType, shape: Vec<u64>, bytes: Filled) -> Result<Slab> {
        Slab::new(data_type, shape, bytes.into())
    }

    /// A slab of the bytes that `write` appends for each item, given its position.
    pub(super) fn collect<T>(
        data_type: DataType,
        shape: Vec<u64>,
        items: impl IntoIterator<Item = T>,
        write: impl Fn(usize, T, &mut Vec<u8>) -> Result<()>,
    ) -> Result<Slab> {
        let len = item_count(&shape)?;
        let (mut bytes, mut count) = (Vec::new(), 0);
        for item in items {
            // The surplus is not counted, since an iterator may never end.
            if count == len {
                let message = format_args!("the shape {shape:?} has {len} items, but more came");
                return Err(Error::invalid(message));
            }
            write(count, item, &mut bytes)?;
            count += 1;
        }
        check_count(&shape, count)?;
        Slab::from_filled(data_type, shape, Filled::from_vec(bytes))
    }

    /// A slab that takes over `values`, which are in C order, without a copy.
    ///
    /// # Errors
    ///
    /// If there are more or fewer values than the shape has items.
    pub fn from_vec<T: Element>(shape: impl IntoShape, values: Vec<T>) -> Result<Slab> {
        let shape = shape.to_shape()?;
        check_count(&shape, values.len())?;
        Ok(Slab::from_elements(shape, values))
    }

    /// A row of `UInt8` over memory that another value owns, such as another language's array.
    /// [`Array::read_into`](crate::Array::read_into) decodes straight into it, if it is large enough and
    /// starts at a multiple of 16.
    pub fn from_owner(owner: impl AsMut<[u8]> + Send + 'static) -> Slab {
        let bytes = Filled::from_owner(owner);
        let (len, memory) = (bytes.len(), bytes.into());
        Slab { data_type: DataType::UInt8, shape: [len as u64].into(), len, memory, bounds: None }
    }

    /// A slab of rank 0, such as a fill value.
    pub fn scalar<T: Element>(value: T) -> Slab {
        Slab::from_elements(Vec::new(), vec![value])
    }

    fn from_elements<T: Element>(shape: Vec<u64>, values: Vec<T>) -> Slab {
        let (len, memory) = (values.len(), Filled::from_vec(values).into());
        Slab { data_type: T::DATA_TYPE, shape: shape.into(), len, memory, bounds: None }
    }

    /// A slab over items in C order, laid out as [`as_bytes`](Slab::as_bytes) describes but for
    /// their byte order. The bytes are copied only if they must be swapped or aligned.
    ///
    /// # Errors
    ///
    /// If the length does not fit the shape, a boolean is not 0 or 1, or a `String` is not UTF-8.
    ///
    /// ```
    /// use hyperslab::{ByteOrder, DataType, Slab};
    ///
    /// let slab = Slab::from_bytes(DataType::UInt16, [2], ByteOrder::Big, vec![0, 1, 1, 0])?;
    /// assert_eq!(slab.as_slice::<u16>()?, [1, 256]);
    /// # Ok::<(), hyperslab::Error>(())
    /// ```
    pub fn from_bytes(
        data_type: DataType,
        shape: impl IntoShape,
        byte_order: ByteOrder,
        bytes: impl Into<Bytes>,
    ) -> Result<Slab> {
        let descr = Descr::new(data_type, byte_order);
        let mut memory = Memory::Foreign(bytes.into());
        let swap = descr.swap();
        if swap != Swap::None {
            swap.apply(memory.make_mut()?);
        }
        Slab::new(descr.data_type, shape.to_shape()?, memory).map_err(|error| match error.kind() {
            ErrorKind::Corrupt => error.with_kind(ErrorKind::InvalidInput),
            _ => error,
        })
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The type of the items.
    pub fn data_type(&self) -> &DataType {
        &self.data_type
    }

    /// The number of items; 1 for rank 0.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether an axis has length 0.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The items in C order, little-endian.
    ///
    /// A `String` or `Bytes` item is its length as a little-endian `u32`, then its bytes. Floats
    /// of 4 and 6 bits are packed.
    pub fn as_bytes(&self) -> &[u8] {
        self.memory.as_ref()
    }

    /// The same bytes as [`as_bytes`](Slab::as_bytes), without a copy.
    pub fn into_bytes(self) -> Bytes {
        match self.memory {
            Memory::Foreign(bytes) => bytes,
            own => Bytes::from_owner(own),
        }
    }

    /// The same bytes as [`as_bytes`](Slab::as_bytes), free to be changed.
    ///
    /// They are copied only if a clone shares them, or if the slab merely refers to them: a mapped
    /// file, or what was given to [`from_bytes`](Slab::from_bytes).
    ///
    /// # Errors
    ///
    /// If there is no memory for that copy.
    pub fn into_bytes_mut(self) -> Result<SlabBytes> {
        self.memory.try_unwrap().or_else(|shared| Filled::copy_of(shared.as_ref())).map(SlabBytes)
    }

    /// The same items in the same order under another shape, without a copy.
    ///
    /// # Errors
    ///
    /// If the new shape has more or fewer items.
    pub fn reshape(self, shape: impl IntoShape) -> Result<Slab> {
        let shape = shape.to_shape()?;
        check_count(&shape, self.len)?;
        Ok(Slab { shape: shape.into(), ..self })
    }

    /// The bytes of an item below `len`, without its length if that varies; empty if packed.
    pub(crate) fn item(&self, index: usize) -> &[u8] {
        if let Some(bounds) = &self.bounds {
            return &self.as_bytes()[bounds[index] + PREFIX..bounds[index + 1]];
        }
        let size = self.data_type.item_size().unwrap_or(0);
        &self.as_bytes()[index * size..][..size]
    }

    /// A slab of this shape with the items at these indices, which are below `len`.
    pub(crate) fn take(
        &self,
        shape: Vec<u64>,
        indices: impl Iterator<Item = usize>,
    ) -> Result<Slab> {
        let copy = |_, at: usize, bytes: &mut Vec<u8>| append(bytes, self.bytes_of(at..at + 1));
        Slab::collect(self.data_type.clone(), shape, indices, copy)
    }

    /// The part of [`as_bytes`](Slab::as_bytes) that holds these items, unless they are packed.
    pub(crate) fn bytes_of(&self, items: std::ops::Range<usize>) -> &[u8] {
        let size = self.data_type.item_size().unwrap_or(0);
        let offset = |item: usize| self.bounds.as_ref().map_or(item * size, |bounds| bounds[item]);
        &self.as_bytes()[offset(items.start)..offset(items.end)]
    }

    /// The slab's memory as a buffer of `len` bytes. `None` if it is shared, foreign or too small.
    pub(crate) fn into_buffer(self, len: usize) -> Option<Buffer> {
        self.memory.try_unwrap().ok()?.recycle(len)
    }

    /// The caller must leave every item valid.
    pub(super) fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        self.memory.make_mut()
    }

    /// The error for a request that this slab's type cannot meet.
    pub(super) fn not(&self, wanted: impl fmt::Display) -> Error {
        Error::mismatch(format_args!("the slab holds {}, not {wanted}", self.data_type))
    }
}

impl PartialEq for Slab {
    fn eq(&self, other: &Slab) -> bool {
        (&self.data_type, &self.shape, self.as_bytes())
            == (&other.data_type, &other.shape, other.as_bytes())
    }
}

impl Eq for Slab {}

impl fmt::Debug for Slab {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 16;
        let bytes = self.as_bytes();
        write!(f, "Slab({} {:?}", self.data_type, self.shape)?;
        bytes.iter().take(SHOWN).try_for_each(|byte| write!(f, " {byte:02x}"))?;
        f.write_str(if bytes.len() > SHOWN { " …)" } else { ")" })
    }
}

fn check_count(shape: &[u64], count: usize) -> Result<()> {
    let len = item_count(shape)?;
    if len != count {
        let message = format_args!("the shape {shape:?} has {len} items, not {count}");
        return Err(Error::invalid(message));
    }
    Ok(())
}

/// The bytes in a slab whose items have a fixed size.
pub(super) fn byte_len(data_type: &DataType, shape: &[u64]) -> Result<usize> {
    data_type.check_size()?;
    let bits = data_type.item_size().map(|size| size * 8).or(data_type.packed_bits());
    let bits = bits.ok_or_else(|| {
        Error::unsupported(format_args!("the data type {data_type} is not supported"))
    })?;
    let total = item_count(shape)? as u128 * bits as u128;
    if !total.is_multiple_of(8) {
        let message = format_args!("the shape {shape:?} of {data_type} does not end on a byte");
        return Err(Error::invalid(message));
    }
    usize::try_from(total / 8).map_err(|_| {
        Error::too_large(format_args!("the shape {shape:?} of {data_type} is too large for memory"))
    })
}
