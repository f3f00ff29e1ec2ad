//! NumPy's npy format: a header that is a Python literal, then the values.

mod header;
mod slab;

use bytes::Bytes;

use self::header::Header;
pub(super) use self::header::MAGIC;
use super::content::Content;
use super::method::Method;
use super::tensor::{Decoding, Tensor};
use super::window::Window;
use crate::dtype::DataType;
use crate::error::Result;
use crate::metadata::{Codec, CodecKind, Role};

/// Enough for the header of any array but one of large records.
pub(super) const LIKELY_HEADER_LEN: u64 = 1024;

pub(super) async fn read_file(file: Window) -> Result<Tensor> {
    let file = Content::new(file, Method::Stored);
    let (header, bytes) = read_header(&file).await?;
    tensor(file, header, &bytes)
}

/// Reads a member of an npz. One of a type that cannot be read still opens, so that it is listed.
pub(super) async fn read_member(member: Content) -> Result<Tensor> {
    let (header, bytes) = read_header(&member).await?;
    if matches!(header.descr.data_type, DataType::Unsupported(_)) {
        let Header { descr, shape, fortran_order, pickled } = header;
        let decoding = pickled.then(pickle).map(Decoding::Codec);
        return Ok(Tensor { descr, shape, fortran_order, chunk: member.stored, decoding });
    }
    let (stored, method) = (member.stored.clone(), member.method);
    let tensor = tensor(member, header, &bytes)?;
    if matches!(method, Method::Stored) {
        // The member's CRC also covers any bytes after the data, which no read of the array sees.
        let end = bytes.len() as u64 + tensor.chunk.len();
        for part in stored.part(end, stored.len() - end, "the member")?.split() {
            part.read().await?;
        }
    }
    Ok(tensor)
}

/// Stands for the pickle, which no pipeline decodes.
fn pickle() -> Codec {
    let id = "hyperslab.pickle";
    let configuration = serde_json::json!({"id": id});
    Codec(CodecKind::Unknown { id: id.into(), configuration, role: Role::Opaque })
}

/// The header, parsed and as bytes.
async fn read_header(file: &Content) -> Result<(Header, Bytes)> {
    let mut start = file.prefix(LIKELY_HEADER_LEN).await?;
    let len = Header::len(&start)?;
    if len > start.len() {
        start = file.prefix(len as u64).await?;
    }
    Ok((Header::parse(&start)?, start.slice(..len)))
}

fn tensor(file: Content, header: Header, header_bytes: &[u8]) -> Result<Tensor> {
    let (chunk, decoding) = file.chunk(header_bytes, header.data_len()?)?;
    let Header { descr, shape, fortran_order, .. } = header;
    Ok(Tensor { descr, shape, fortran_order, chunk, decoding })
}
