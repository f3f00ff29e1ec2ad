//! Keeps other changes of metadata from disturbing the appends that a ledger has pending.

use std::collections::BTreeMap;

use super::documents;
use super::ledger;
use super::nodes::{Catalog, NodeMetadata};
use crate::engine::StoreClient;
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{Consolidated, Documents, NodeKind};
use crate::remedy;
use crate::store::{join, split};

/// An array's shape and the names of its dimensions, if it has any.
pub(super) fn named_shape(node: &Documents) -> Option<(Vec<u64>, Vec<String>)> {
    let array = node.parse().ok()??;
    let names = array.dimension_names(&node.attributes())?;
    Some((array.shape, names))
}

/// The path of the array that would be a dimension's coordinate, beside the one at `path`.
fn coordinate_path(path: &str, dimension: &str) -> Option<String> {
    let is_name = !matches!(dimension, "" | "." | "..") && !dimension.contains(['/', '\\', '\0']);
    (is_name && !path.is_empty()).then(|| join(split(path).0, dimension))
}

/// The paths that the coordinates of the array at `path` would have.
pub(super) fn coordinates_of(path: &str, node: &Documents) -> Vec<String> {
    let (_, names) = named_shape(node).unwrap_or_default();
    names.iter().filter_map(|name| coordinate_path(path, name)).collect()
}

/// Gives each of these nodes its coordinate's length, along every dimension whose ledger has claims.
///
/// That is the length in `listed`, if it has the coordinate, since the appends will raise it there
/// for all arrays at once. The nodes must have been read after `listed`: then, if the ledger has no
/// claims, either no append was growing them or `listed` has been replaced.
pub(super) async fn hold_lengths(
    client: &StoreClient,
    group: &str,
    listed: Option<&Consolidated>,
    mut nodes: BTreeMap<&str, &mut Documents>,
) -> Result<()> {
    let entry = |path: &str| listed.and_then(|listed| listed.get(path));
    // By their coordinates, the axes of another length, with that of the coordinate.
    let mut differing = BTreeMap::<String, Vec<(&str, usize, u64)>>::new();
    for (&path, node) in nodes.iter().filter(|(path, node)| entry(path) != Some(node)) {
        let Some((shape, names)) = named_shape(node) else { continue };
        for (axis, (len, name)) in shape.into_iter().zip(names).enumerate() {
            let Some(coordinate) = coordinate_path(path, &name) else { continue };
            let own = entry(&coordinate).or(nodes.get(coordinate.as_str()).map(|own| &**own));
            if let Some((shape, _)) = own.and_then(named_shape)
                && let [held] = shape[..]
                && held != len
            {
                differing.entry(coordinate).or_default().push((path, axis, held));
            }
        }
    }
    for (coordinate, axes) in differing {
        let ledger = ledger::fetch(client, &join(group, &coordinate)).await?;
        if ledger.is_some_and(|ledger| !ledger.claims.is_empty()) {
            for (path, axis, held) in axes {
                if let Some(node) = nodes.get_mut(path) {
                    **node = with_length(node, axis, |_| held);
                }
            }
        }
    }
    Ok(())
}

/// An array with another length along one of its axes.
pub(super) fn with_length(node: &Documents, axis: usize, new: impl Fn(u64) -> u64) -> Documents {
    let Ok(Some(mut array)) = node.parse() else { return node.clone() };
    match array.shape.get_mut(axis) {
        Some(len) if *len != new(*len) => *len = new(*len),
        _ => return node.clone(),
    }
    node.with_shape(&array.shape)
}

impl Catalog {
    /// Cuts the arrays among these nodes to the shortest length, along each dimension whose ledger has
    /// claims.
    pub async fn cut_pending(&self, nodes: &mut [(String, NodeMetadata)]) -> Result<()> {
        // By their coordinates: the index of each array, its axis and its length.
        let mut dimensions = BTreeMap::<String, Vec<(usize, usize, u64)>>::new();
        for (index, (path, node)) in nodes.iter().enumerate() {
            let shape = node.array.iter().flat_map(|array| &array.metadata.shape);
            let names = node.dimension_names().unwrap_or_default();
            for (axis, (name, &len)) in names.iter().zip(shape).enumerate() {
                if let Some(coordinate) = coordinate_path(path, name) {
                    dimensions.entry(coordinate).or_default().push((index, axis, len));
                }
            }
        }
        for (coordinate, mut axes) in dimensions {
            let shortest = axes.iter().map(|&(.., len)| len).min().unwrap_or(0);
            axes.retain(|&(.., len)| len > shortest);
            if axes.is_empty()
                || self.ledger(&coordinate).await?.is_none_or(|it| it.claims.is_empty())
            {
                continue;
            }
            for (index, axis, _) in axes {
                let (path, node) = &mut nodes[index];
                if let Some(own) = node.array.as_ref().and_then(|array| array.metadata.document()) {
                    let cut =
                        with_length(&Documents::array(self.format, own.clone()), axis, |_| {
                            shortest
                        });
                    node.array = self.parse(path, &cut, node.origin)?.array;
                }
            }
        }
        Ok(())
    }

    /// Refuses to resize or delete an array that has rows of pending appends beyond its shape.
    pub async fn check_nothing_pending(&self, path: &str) -> Result<()> {
        use ErrorKind::{Corrupt, TooLarge, Unsupported};
        let (folder, likely) = (self.key(path), Some(NodeKind::Array));
        let node = match documents::fetch(&self.client, &folder, self.format, likely).await {
            // What cannot be read can be deleted all the same.
            Err(error) if matches!(error.kind(), Corrupt | TooLarge | Unsupported) => None,
            node => node?,
        };
        for coordinate in node.iter().flat_map(|node| coordinates_of(&folder, node)) {
            let ledger = ledger::fetch(&self.client, &coordinate).await?.unwrap_or_default();
            if let Some(rows) = ledger.claimed_rows().filter(|_| ledger.includes(split(&folder).1))
            {
                let dimension = split(&coordinate).1;
                let problem =
                    format!("appends along {dimension:?} are pending, in the rows {rows:?}");
                let advice = format!(
                    "run them again or abandon them first; {} lists them",
                    remedy::PENDING_APPENDS
                );
                return Err(Error::new(ErrorKind::Conflict, problem)
                    .advise(advice)
                    .at(self.url(path)));
            }
        }
        Ok(())
    }
}
