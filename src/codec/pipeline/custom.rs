//! Runs a codec that a caller has registered, and holds it to the sizes that are expected.

use std::sync::Arc;

use crate::codec::chain::{MAX_OVERHEAD, ShapedCodec};
use crate::codec::streams::Size;
use crate::codec::walk::Walk;
use crate::error::{Error, Result};
use crate::metadata::{Codec, CodecContext, CustomCodec, Flow};

/// A filter may store each byte as a number of 64 bits.
const MAX_GROWTH: usize = 8;

struct Custom {
    codec: Arc<dyn CustomCodec>,
    context: CodecContext,
    decoded: Size,
}

/// `shape` is that of the chunk where it reaches the codec.
pub(super) fn shaped_codec(
    codec: &Codec,
    flow: &Flow,
    decoded: Size,
    shape: &[u64],
) -> Result<Box<dyn ShapedCodec>> {
    let (codec, configuration) = codec.registered()?;
    // A filter may have taken the items as a type of another size.
    let len = shape.iter().fold(flow.item_size, |len, &axis| len.saturating_mul(axis as usize));
    let items = flow.items.clone().filter(|_| decoded == Size::Exact(len));
    let items = items.map(|descr| (descr, shape.to_vec()));
    let context = CodecContext { configuration, max_decoded_len: decoded.max(), items };
    Ok(Box::new(Custom { codec, context, decoded }))
}

impl ShapedCodec for Custom {
    fn stored_size(&self, decoded: Size) -> Size {
        let max_len = decoded.max().saturating_mul(MAX_GROWTH).min(Size::LIMIT);
        Size::AtMost(max_len + MAX_OVERHEAD)
    }

    fn check_writable(&self) -> Result<()> {
        Ok(())
    }

    fn decode(&self, src: &[u8], _: Option<&Walk>, out: &mut Vec<u8>) -> Result<usize> {
        *out = self.codec.decode(src, &self.context)?;
        self.decoded.check(out.len()).map(|()| out.len())
    }

    fn encode(&self, src: &[u8], out: &mut Vec<u8>) -> Result<usize> {
        *out = self.codec.encode(src, &self.context)?;
        match (out.len(), self.stored_size(self.decoded).max()) {
            (len, max) if len > max => Err(Error::too_large(format_args!(
                "it made {len} bytes of a chunk, but at most {max} would be read again"
            ))),
            (len, _) => Ok(len),
        }
    }
}
