//! Tells the filters that may change values from those that keep them.

use crate::dtype::Descr;
use crate::metadata::{Codec, CodecKind, Operation, components, mantissa_bits};

impl Codec {
    /// Whether a filter may round or refuse values.
    pub(crate) fn is_lossy(&self) -> bool {
        let CodecKind::Numeric { operation: Operation::Delta, decoded, stored } = &self.0 else {
            return matches!(self.0, CodecKind::Numeric { .. }) || self.name() == "bitround";
        };
        let is_float = |descr: &Descr| mantissa_bits(&components(descr).data_type).is_some();
        decoded.iter().any(is_float) || (stored.is_some() && stored != decoded)
    }
}
