//! Turns slabs into npy bytes and back.

use std::fmt::Display;
use std::pin::pin;

use bytes::Bytes;
use futures::{Stream, StreamExt, stream};

use super::header::{Header, PREAMBLE_LEN};
use crate::dtype::{ByteOrder, Swap};
use crate::error::{Error, ErrorKind, Result};
use crate::files::window::check_length;
use crate::slab::{Filled, Slab};

impl Slab {
    /// Decodes the bytes of an npy file, of any version, order and byte order.
    ///
    /// # Errors
    ///
    /// [`Corrupt`](ErrorKind::Corrupt) if the bytes are no npy file or are cut short, and
    /// [`Unsupported`](ErrorKind::Unsupported) for an array of Python objects.
    ///
    /// # Example
    ///
    /// ```
    /// # use hyperslab::Slab;
    /// let file = Slab::from_vec([2, 2], vec![1.0_f32, 2.0, 3.0, 4.0])?.to_npy()?;
    /// let slab = Slab::from_npy(file)?;
    /// assert_eq!(slab.as_slice::<f32>()?, [1.0, 2.0, 3.0, 4.0]);
    /// # Ok::<(), hyperslab::Error>(())
    /// ```
    pub fn from_npy(file: impl Into<Bytes>) -> Result<Slab> {
        let file = file.into();
        let header = Header::parse(&file)?;
        let (data, len) = (file.slice(Header::len(&file)?..), header.data_len()?);
        check_length("the array's data", len, data.len() as u64)?;
        let data = data.slice(..len as usize);

        let Header { descr, shape, fortran_order, .. } = header;
        let (swap, transposed) = (descr.swap(), fortran_order && shape.len() > 1 && len > 0);
        if matches!(swap, Swap::None) && !transposed {
            return Slab::from_bytes(descr.data_type, shape, ByteOrder::Little, data);
        }
        let mut values = Filled::zeroed(data.len())?;
        match descr.data_type.item_size() {
            Some(item_size) if transposed => to_c_order(&data, &mut values, &shape, item_size),
            _ => values.copy_from_slice(&data),
        }
        swap.apply(&mut values);
        Slab::from_filled(descr.data_type, shape, values)
    }

    /// Decodes an npy file that arrives in pieces, such as the body of a request.
    ///
    /// It stops at a bad header, and after the piece that holds the last value. Memory is taken as
    /// values arrive, not as the header promises them.
    ///
    /// # Errors
    ///
    /// As [`from_npy`](Slab::from_npy), and [`Io`](ErrorKind::Io) if the stream fails.
    pub async fn from_npy_stream<E: Display>(
        pieces: impl Stream<Item = Result<Bytes, E>>,
    ) -> Result<Slab> {
        let (mut pieces, mut file) = (pin!(pieces.fuse()), Vec::new());
        receive(&mut pieces, &mut file, PREAMBLE_LEN as u64).await?;
        let header_len = Header::len(&file)? as u64;
        receive(&mut pieces, &mut file, header_len).await?;
        let len = header_len.saturating_add(Header::parse(&file)?.data_len()?);
        receive(&mut pieces, &mut file, len).await?;
        Slab::from_npy(file)
    }

    /// Encodes the slab as an npy file.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](ErrorKind::Unsupported) for a type that NumPy lacks, such as bfloat16.
    pub fn to_npy(&self) -> Result<Vec<u8>> {
        let mut file = self.data_type().npy_header(self.shape())?;
        file.try_reserve_exact(self.as_bytes().len()).map_err(Error::too_large)?;
        file.extend_from_slice(self.as_bytes());
        Ok(file)
    }

    /// Encodes the slab as an npy file in pieces, such as for the body of a reply. The values are
    /// not copied.
    ///
    /// # Errors
    ///
    /// As [`to_npy`](Slab::to_npy). The stream itself never fails.
    pub fn to_npy_stream(&self) -> Result<impl Stream<Item = Result<Bytes>> + Send + use<>> {
        let header = self.data_type().npy_header(self.shape())?;
        Ok(stream::iter([Ok(header.into()), Ok(self.clone().into_bytes())]))
    }
}

/// Extends `file` until it has `len` bytes or the stream ends.
async fn receive<E: Display>(
    pieces: &mut (impl Stream<Item = Result<Bytes, E>> + Unpin),
    file: &mut Vec<u8>,
    len: u64,
) -> Result<()> {
    while (file.len() as u64) < len
        && let Some(piece) = pieces.next().await
    {
        let piece = piece.map_err(|cause| {
            Error::new(ErrorKind::Io, format_args!("cannot read the npy stream: {cause}"))
        })?;
        file.try_reserve(piece.len()).map_err(Error::too_large)?;
        file.extend_from_slice(&piece);
    }
    Ok(())
}

/// Copies items from Fortran order into C order. There is at least one byte to copy.
fn to_c_order(from: &[u8], to: &mut [u8], shape: &[u64], item_size: usize) {
    let mut strides = vec![item_size; shape.len()];
    for axis in 1..shape.len() {
        strides[axis] = strides[axis - 1] * shape[axis - 1] as usize;
    }
    let (mut index, mut offset) = (vec![0; shape.len()], 0);
    for item in to.chunks_exact_mut(item_size) {
        item.copy_from_slice(&from[offset..offset + item_size]);
        for axis in (0..shape.len()).rev() {
            index[axis] += 1;
            if index[axis] < shape[axis] {
                offset += strides[axis];
                break;
            }
            offset -= strides[axis] * (shape[axis] as usize - 1);
            index[axis] = 0;
        }
    }
}
