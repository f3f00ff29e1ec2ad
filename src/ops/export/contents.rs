//! What goes into a file.

use super::entry::Entry;
use crate::metadata::{Attributes, ZarrFormat};

pub(super) struct Contents {
    /// A lone array has the empty path.
    pub entries: Vec<Entry>,
    /// The root, unless it is an array, and the groups beneath it.
    pub groups: Vec<(String, Attributes)>,
    /// The format of a zipped store.
    pub zarr_format: ZarrFormat,
}
