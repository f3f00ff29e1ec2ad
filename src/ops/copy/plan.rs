//! Decides what nodes a copy makes, before anything is written.

use std::sync::Arc;

use super::settings::Settings;
use crate::catalog::{self, Catalog, NewHierarchy, NewNode};
use crate::chunks::ArraySnapshot;
use crate::chunks::grid::Cells;
use crate::error::{Error, Result};
use crate::handles::{Array, Node};
use crate::ops::cut::{Members, Window};
use crate::remedy;
use crate::store::relative;

/// The longest name, in bytes, that common file systems take.
const MAX_FILE_NAME: usize = 255;

pub(super) struct CopyPlan {
    pub nodes: NewHierarchy,
    pub arrays: Vec<ArrayCopy>,
}

pub(super) struct ArrayCopy {
    /// Its index among the arrays, which is the same in every process.
    pub number: usize,
    /// Its path in the source's catalog.
    pub path: String,
    pub source: Arc<ArraySnapshot>,
    pub dest: Arc<ArraySnapshot>,
    /// Where the values are if the array is cut. Then `source` only describes them.
    pub window: Option<Window>,
}

impl CopyPlan {
    pub async fn new(
        root: &Node,
        members: &Members,
        settings: &Settings,
        memory: u64,
        dest: &Catalog,
    ) -> Result<CopyPlan> {
        let nodes = &members.outlines;
        let arrays = nodes.iter().filter_map(|node| node.clone().into_array().ok());
        settings.check(&arrays.collect::<Vec<_>>())?;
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
                    let window = members.windows.get(array.path()).cloned();
                    let planned = ArrayCopy::new(arrays.len(), path, array, window, settings, dest);
                    let (copy, new) = planned.map_err(in_context)?;
                    copy.check(memory).map_err(in_context)?;
                    arrays.push(copy);
                    new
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

impl ArrayCopy {
    fn new(
        number: usize,
        path: &str,
        array: &Array,
        window: Option<Window>,
        settings: &Settings,
        dest: &Catalog,
    ) -> Result<(ArrayCopy, NewNode)> {
        let source = array.current();
        let (old, (new, attributes)) =
            (&source.metadata, settings.apply(path, array, window.is_some(), dest.format)?);
        let is_whole = window.is_none() && !source.is_whole_file();
        let node = if is_whole && old.format == new.format && old.same_encoding(&new) {
            NewNode::copy_of(old, attributes)?
        } else {
            NewNode::array(&new, attributes)?
        };
        let dest = dest.preview(path, &node)?;
        Ok((ArrayCopy { number, path: array.path().to_owned(), source, dest, window }, node))
    }

    /// Whether its chunks must be decoded and encoded again.
    pub fn recodes(&self) -> bool {
        self.window.is_some()
            || self.source.is_whole_file()
            || !self.source.metadata.same_chunk_bytes(&self.dest.metadata)
    }

    /// Whether absent chunks must be stored, since they would read as another fill value, or since
    /// the source of a cut may be too large to list.
    pub fn stores_absent(&self) -> bool {
        self.window.is_some() || !self.source.metadata.same_fill(&self.dest.metadata)
    }

    /// Whether each object of the source is one of the destination.
    pub fn keeps_objects(&self) -> bool {
        // `strict` must look into shards for absent chunks.
        let is_opaque = !(self.source.is_sharded() && self.source.client.policy.strict);
        !self.recodes() && self.source.metadata.shards == self.dest.metadata.shards && is_opaque
    }

    /// The objects of the destination that one of the source reaches into.
    pub fn objects_reached(&self, source_object: &[u64]) -> Cells {
        let items = Cells::at(source_object).items(&self.source.metadata);
        items.coarsen(self.dest.metadata.object_shape())
    }

    fn check(&self, memory: u64) -> Result<()> {
        let ArrayCopy { source, dest, .. } = self;
        for array in
            [source, dest].into_iter().filter(|it| it.is_sharded() && !self.keeps_objects())
        {
            array.shards()?;
        }
        if !self.recodes() && !self.stores_absent() {
            return Ok(());
        }
        source.pipeline()?;
        dest.pipeline()?.check_writable()?;
        let bytes = dest.chunk_bytes();
        if bytes <= memory {
            return Ok(());
        }
        let problem = format!(
            "a chunk of {:?} takes {bytes} bytes, which is past the memory limit of {memory}",
            dest.metadata.chunks
        );
        let [memory, chunks] = ["memory", "chunks"].map(remedy::setting);
        Err(Error::too_large(problem)
            .advise(format_args!("allow more {memory}, or choose smaller {chunks}")))
    }
}

fn check_name(path: &str, dest: &Catalog) -> Result<()> {
    let is_on_disk = dest.client.store.direct().is_some();
    if is_on_disk && path.split('/').any(|name| name.len() > MAX_FILE_NAME) {
        return Err(Error::invalid("its name is too long for a folder"));
    }
    catalog::check_name(path)
}
