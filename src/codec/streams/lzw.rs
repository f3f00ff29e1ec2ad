//! TIFF's LZW, which is only decoded.

use weezl::decode::Decoder;
use weezl::{BitOrder, LzwStatus};

use super::scratch::{Size, collect, damaged};
use crate::error::Result;

/// Some writers leave out the code that ends the stream, so only the size tells one that is cut short.
pub(crate) fn decode(mut src: &[u8], size: Size, out: &mut Vec<u8>) -> Result<usize> {
    let mut decoder = match src {
        // The first code of writers before TIFF 5.0, which put the lowest bit first.
        [0, second, ..] if second & 1 == 1 => Decoder::new(BitOrder::Lsb, 8),
        _ => Decoder::with_tiff_size_switch(BitOrder::Msb, 8),
    };
    collect(src.len(), size, out, |free| {
        let step = decoder.decode_bytes(src, free);
        src = &src[step.consumed_in..];
        // A step that only clears the table may take and give no byte, so the counts cannot tell.
        let has_ended = !matches!(step.status.map_err(damaged)?, LzwStatus::Ok);
        Ok((step.consumed_out, has_ended))
    })
}
