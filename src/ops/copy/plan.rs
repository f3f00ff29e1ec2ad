//! Decides what nodes a copy makes, before anything is written.

use std::sync::Arc;

use crate::catalog::{self, Catalog, NewHierarchy, NewNode};
use crate::chunks::ArraySnapshot;
use crate::dtype::Descr;
use crate::error::{Error, Result};
use crate::handles::{Array, Node};
use crate::metadata::{
    ArrayMetadata, Codec, CodecKind, Compressor, Operation, ZarrFormat, components, mantissa_bits,
    split_codecs,
};
use crate::store::relative;

/// The longest name, in bytes, that common file systems take.
const MAX_FILE_NAME: usize = 255;

/// What the caller wants changed, and the memory that there is for it.
pub(super) struct Settings {
    pub chunks: Option<Vec<u64>>,
    pub compressor: Option<Compressor>,
    pub memory: u64,
}

pub(super) struct CopyPlan {
    pub nodes: NewHierarchy,
    pub arrays: Vec<ArrayCopy>,
}

pub(super) struct ArrayCopy {
    /// Its index among the arrays, which is the same in every process.
    pub number: usize,
    pub source: Arc<ArraySnapshot>,
    pub dest: Arc<ArraySnapshot>,
    /// Whether its chunks must be decoded and encoded again.
    pub recodes: bool,
}

impl CopyPlan {
    pub async fn new(
        root: &Node,
        nodes: &[Node],
        settings: &Settings,
        dest: &Catalog,
    ) -> Result<CopyPlan> {
        settings.check(nodes)?;
        let (mut named, mut arrays) = (Vec::new(), Vec::new());
        for node in nodes {
            let path = relative(root.path(), node.path()).unwrap_or_default();
            let in_context = |error: Error| match path {
                "" => error,
                _ => error.context(format_args!("cannot copy {path:?}")),
            };
            check_name(path, dest).map_err(in_context)?;
            let new = match node {
                Node::Array(array) => {
                    add_array(&mut arrays, path, array, settings, dest).map_err(in_context)?
                }
                Node::Group(group) => {
                    let mut new = NewNode::group(dest.format, group.attributes());
                    let source = node.catalog();
                    new.consolidated = (path.is_empty() && source.listed("").is_some())
                        || source.is_consolidated(node.path()).await?;
                    new
                }
            };
            named.push((path.to_owned(), new));
        }
        Ok(CopyPlan { nodes: NewHierarchy::new(dest.format, named)?, arrays })
    }
}

fn add_array(
    arrays: &mut Vec<ArrayCopy>,
    path: &str,
    array: &Array,
    settings: &Settings,
    dest: &Catalog,
) -> Result<NewNode> {
    let source = array.current();
    let changed = settings.apply(array, &source, dest.format)?;
    let new = match &changed {
        Some(changed) => NewNode::array(changed, array.attributes())?,
        None => NewNode::verbatim(&source.metadata, array.attributes())?,
    };
    let (dest, recodes) = (dest.preview(path, &new)?, changed.is_some());
    if recodes {
        source.pipeline()?;
        settings.check_memory(&dest)?;
    }
    arrays.push(ArrayCopy { number: arrays.len(), source, dest, recodes });
    Ok(new)
}

impl Settings {
    fn check(&self, nodes: &[Node]) -> Result<()> {
        if self.memory == 0 {
            return Err(Error::invalid("the `memory` of a copy must be above 0"));
        }
        let Some(chunks) = &self.chunks else { return Ok(()) };
        let arrays = nodes.iter().filter_map(|node| node.clone().into_array().ok());
        let mut ranks: Vec<usize> = arrays.map(|array| array.shape().len()).collect();
        if ranks.contains(&chunks.len()) {
            return Ok(());
        }
        ranks.sort_unstable();
        ranks.dedup();
        Err(Error::invalid(format_args!(
            "the chunks {chunks:?} have rank {}, which fits no array of the source (ranks {ranks:?})",
            chunks.len()
        )))
    }

    /// The array's new metadata, or `None` if its chunks can move as they are.
    fn apply(
        &self,
        array: &Array,
        source: &ArraySnapshot,
        format: ZarrFormat,
    ) -> Result<Option<ArrayMetadata>> {
        let old = &source.metadata;
        let is_file = source.is_whole_file();
        let chunks = self.chunks.as_ref().filter(|chunks| chunks.len() == old.shape.len());
        let (filters, compressor) = split_codecs(&old.codecs);
        if !is_file
            && chunks.is_none_or(|chunks| *chunks == old.chunks)
            && self.compressor.clone().is_none_or(|new| new.into_codec().as_ref() == compressor)
        {
            return Ok(None);
        }
        let mut builder = Array::builder_like(array).shape(&old.shape[..]);
        if is_file {
            // Every value of a file is data, and xarray would mask those that equal a fill value.
            builder = builder.no_fill_value();
        } else {
            builder = builder.filters(filters.iter().filter(|codec| !is_lossy(codec)).cloned());
        }
        if let Some(chunks) = chunks {
            builder = builder.chunks(&chunks[..]);
        }
        if let Some(compressor) = &self.compressor {
            builder = builder.compressor(compressor.clone());
        }
        let mut new = builder.metadata(format)?;
        new.dimension_names = old.dimension_names.clone();
        Ok(Some(new))
    }

    fn check_memory(&self, dest: &ArraySnapshot) -> Result<()> {
        let (bytes, memory) = (dest.object_bytes(), self.memory);
        if bytes <= memory {
            return Ok(());
        }
        let problem = format!(
            "a chunk of {:?} takes {bytes} bytes, which is past the memory limit of {memory}",
            dest.metadata.chunks
        );
        Err(Error::too_large(problem).advise("allow more `memory`, or choose smaller `chunks`"))
    }
}

/// Whether a filter may round or refuse values. Fill values and new neighbours would pass through it.
fn is_lossy(codec: &Codec) -> bool {
    let CodecKind::Numeric { operation: Operation::Delta, decoded, stored } = &codec.0 else {
        return matches!(codec.0, CodecKind::Numeric { .. }) || codec.name() == "bitround";
    };
    let is_float = |descr: &Descr| mantissa_bits(&components(descr).data_type).is_some();
    decoded.iter().any(is_float) || (stored.is_some() && stored != decoded)
}

fn check_name(path: &str, dest: &Catalog) -> Result<()> {
    let is_on_disk = dest.client.store.direct().is_some();
    if is_on_disk && path.split('/').any(|name| name.len() > MAX_FILE_NAME) {
        return Err(Error::invalid("its name is too long for a folder"));
    }
    catalog::check_name(path)
}
