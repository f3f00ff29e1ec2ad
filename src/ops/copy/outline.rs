//! Decides what nodes a copy makes, before anything is written.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::catalog;
use crate::chunks::ArraySnapshot;
use crate::dtype::Descr;
use crate::error::{Error, Result};
use crate::handles::{Array, Group, Node};
use crate::location::ResolvedLocation;
use crate::metadata::{
    ArrayMetadata, Attributes, Codec, CodecKind, Compressor, Document, NodeKind, Operation,
    components, mantissa_bits, split_codecs, v2,
};
use crate::store::{ancestors, join, relative};

/// The longest name, in bytes, that common file systems take.
const MAX_FILE_NAME: usize = 255;

/// What the caller wants changed, and the memory that there is for it.
pub(super) struct Encoding {
    pub chunks: Option<Vec<u64>>,
    pub compressor: Option<Compressor>,
    pub memory: u64,
}

#[derive(Default)]
pub(super) struct Outline {
    /// By their paths from the destination.
    pub nodes: BTreeMap<String, NewNode>,
    pub arrays: Vec<ArrayCopy>,
}

pub(super) struct NewNode {
    pub kind: NodeKind,
    /// Its `.zarray` or `.zgroup`.
    pub document: Document,
    pub attributes: Attributes,
    pub consolidated: bool,
}

pub(super) struct ArrayCopy {
    /// Its place among the arrays, which is the same in every process.
    pub number: usize,
    pub source: Arc<ArraySnapshot>,
    pub dest: Arc<ArraySnapshot>,
    /// Whether its chunks must be decoded and encoded again.
    pub recodes: bool,
}

impl NewNode {
    fn new(kind: NodeKind, document: Document, attributes: Attributes) -> NewNode {
        NewNode { kind, document, attributes, consolidated: false }
    }

    fn group(attributes: Attributes) -> NewNode {
        NewNode::new(NodeKind::Group, v2::group_document(), attributes)
    }
}

impl Outline {
    pub async fn new(
        root: &Node,
        nodes: &[Node],
        encoding: &Encoding,
        dest: &ResolvedLocation,
    ) -> Result<Outline> {
        encoding.check(nodes)?;
        let mut outline = Outline::default();
        for node in nodes {
            let path = relative(root.path(), node.path()).unwrap_or_default();
            let blame = |error: Error| match path {
                "" => error,
                _ => error.context(format_args!("cannot copy {path:?}")),
            };
            check_name(path, dest).map_err(blame)?;
            let new = match node {
                Node::Array(array) => {
                    outline.add_array(path, array, encoding, dest).map_err(blame)?
                }
                Node::Group(group) => NewNode {
                    consolidated: is_consolidated(group, path).await?,
                    ..NewNode::group(group.attributes())
                },
            };
            outline.nodes.insert(path.to_owned(), new);
        }
        outline.add_parents()?;
        Ok(outline)
    }

    fn add_array(
        &mut self,
        path: &str,
        array: &Array,
        encoding: &Encoding,
        dest: &ResolvedLocation,
    ) -> Result<NewNode> {
        let source = array.current();
        let changed = encoding.apply(array, &source)?;
        let document = match (&changed, source.metadata.document()) {
            (None, Some(document)) => document.clone(),
            _ => v2::array_document(changed.as_ref().unwrap_or(&source.metadata))?,
        };
        let metadata = v2::parse_array(&document)?;
        let dest = Arc::new(ArraySnapshot::new(
            dest.client.clone(),
            join(&dest.key, path),
            metadata,
            None,
        ));
        let recodes = changed.is_some();
        if recodes {
            source.pipeline()?;
            encoding.check_room(&dest)?;
        }
        self.arrays.push(ArrayCopy { number: self.arrays.len(), source, dest, recodes });
        Ok(NewNode::new(NodeKind::Array, document, array.attributes()))
    }

    /// Consolidated metadata and single files may name an array and none of its parents.
    fn add_parents(&mut self) -> Result<()> {
        for path in self.nodes.keys().cloned().collect::<Vec<_>>() {
            for parent in ancestors(&path) {
                let node = self.nodes.entry(parent.to_owned());
                if node.or_insert_with(|| NewNode::group(Attributes::new())).kind == NodeKind::Array
                {
                    return Err(Error::invalid(format_args!(
                        "cannot copy {path:?}: Zarr cannot hold it inside the array {parent:?}"
                    )));
                }
            }
        }
        Ok(())
    }
}

impl Encoding {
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
    fn apply(&self, array: &Array, source: &ArraySnapshot) -> Result<Option<ArrayMetadata>> {
        let old = &source.metadata;
        let is_file = source.is_whole_file() || old.codecs.iter().any(Codec::is_private);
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
            builder = builder.filters(filters.iter().filter(|codec| !drifts(codec)).cloned());
        }
        if let Some(chunks) = chunks {
            builder = builder.chunks(&chunks[..]);
        }
        if let Some(compressor) = &self.compressor {
            builder = builder.compressor(compressor.clone());
        }
        builder.metadata().map(Some)
    }

    fn check_room(&self, dest: &ArraySnapshot) -> Result<()> {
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
fn drifts(codec: &Codec) -> bool {
    let CodecKind::Numeric { operation: Operation::Delta, decoded, stored } = &codec.0 else {
        return matches!(codec.0, CodecKind::Numeric { .. }) || codec.name() == "bitround";
    };
    let is_float = |descr: &Descr| mantissa_bits(&components(descr).data_type).is_some();
    decoded.iter().any(is_float) || (stored.is_some() && stored != decoded)
}

fn check_name(path: &str, dest: &ResolvedLocation) -> Result<()> {
    let is_on_disk = dest.client.store.direct().is_some();
    if is_on_disk && path.split('/').any(|name| name.len() > MAX_FILE_NAME) {
        return Err(Error::invalid("its name is too long for a folder"));
    }
    catalog::check_name(path)
}

async fn is_consolidated(group: &Group, path: &str) -> Result<bool> {
    if path.is_empty() && group.is_consolidated() {
        return Ok(true);
    }
    catalog::exists_if_permitted(group.client(), &join(group.folder(), v2::CONSOLIDATED)).await
}
