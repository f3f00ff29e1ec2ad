//! Adapters for the body of a reply.

use std::io::{self, Write};
use std::mem;

use bytes::{Buf, Bytes};
use flate2::write::MultiGzDecoder;
use futures::{TryStreamExt, stream};

use crate::error::{Error, ErrorKind};
use crate::store::BoxStream;

type Body = BoxStream<'static, Bytes>;

/// Fails unless the body has `len` bytes. Without a `Content-Length`, nothing else would notice.
pub(super) fn exactly(body: Body, len: u64) -> Body {
    Box::pin(stream::try_unfold((body, len), |(mut body, left)| async move {
        match body.try_next().await? {
            None if left == 0 => Ok(None),
            None => Err(Error::new(ErrorKind::Unavailable, "the reply was cut short")),
            Some(piece) => match left.checked_sub(piece.len() as u64) {
                Some(left) => Ok(Some((piece, (body, left)))),
                None => Err(Error::new(ErrorKind::Io, "the reply is longer than its range")),
            },
        }
    }))
}

/// Decodes gzip in small pieces, so that the reader can stop a body that inflates without end.
pub(super) fn gunzip(body: Body) -> Body {
    let start = Some((body, Bytes::new(), MultiGzDecoder::new(Vec::new())));
    Box::pin(stream::try_unfold(start, |state| async move {
        let Some((mut body, mut input, mut decoder)) = state else { return Ok(None) };
        while decoder.get_ref().is_empty() {
            if !input.is_empty() {
                // One call decodes no more than the decoder's own buffer holds.
                match decoder.write(&input).map_err(damaged)? {
                    0 => return Err(damaged(io::ErrorKind::InvalidData.into())),
                    used => input.advance(used),
                }
            } else if let Some(piece) = body.try_next().await? {
                input = piece;
            } else {
                return Ok(Some((decoder.finish().map_err(damaged)?.into(), None)));
            }
        }
        Ok(Some((mem::take(decoder.get_mut()).into(), Some((body, input, decoder)))))
    }))
}

fn damaged(cause: io::Error) -> Error {
    Error::corrupt(cause).context("cannot decode the reply's gzip content encoding")
}
