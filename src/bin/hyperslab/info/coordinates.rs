//! The range of each coordinate, and the appends that are pending along it, for people.

use futures::future::join_all;
use hyperslab::{Dataset, Node, Variable};

use crate::parent::Parent;
use crate::{append, slice};

/// A name and a range for each of a group's coordinates, or for those that label an array. What cannot
/// be read is said there, and never keeps the rest from being shown.
pub(super) async fn ranges(node: &Node, parent: &Parent) -> Vec<Vec<String>> {
    let (dataset, dimensions) = match node {
        Node::Group(group) => (Dataset::from_group(group).await.ok(), None),
        Node::Array(array) if array.dimension_names().is_some() => {
            (parent.dataset().await.ok(), array.dimension_names())
        }
        _ => (None, None),
    };
    // A coordinate of more axes may be as large as any variable.
    let is_shown = |coordinate: &Variable| match &dimensions {
        Some(dimensions) => dimensions.iter().any(|name| name == coordinate.name()),
        None => true,
    } && coordinate.shape().len() < 2;
    let row = |coordinate: Variable| async move {
        let range = slice::range(&coordinate).await.unwrap_or_else(|error| format!("{error:#}"));
        vec![format!("  {}", coordinate.name()), range]
    };
    join_all(dataset.iter().flat_map(Dataset::coordinates).filter(is_shown).map(row)).await
}

/// The cells of each pending append of a group, or the reason why they cannot be listed.
pub(super) async fn pending(node: &Node) -> Vec<Vec<String>> {
    let Node::Group(group) = node else { return Vec::new() };
    let Ok(dataset) = Dataset::from_group(group).await else { return Vec::new() };
    let rows = match dataset.pending_appends().await {
        Ok(all) => all.iter().map(|pending| append::describe(&dataset, pending)).collect(),
        Err(error) => Err(error.into()),
    };
    rows.unwrap_or_else(|error| vec![vec![format!("  {error:#}")]])
}
