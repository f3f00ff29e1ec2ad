//! Finds the nodes of what is exported, copied or verified.

use std::sync::Arc;

use crate::chunks::ArraySnapshot;
use crate::engine::StoreClient;
use crate::error::Result;
use crate::handles::Node;

/// A node's store, and its folder there.
pub(crate) fn store_and_folder(node: &Node) -> (Arc<StoreClient>, String) {
    (node.catalog().client.clone(), node.catalog().key(node.path()))
}

/// A node and all beneath it.
pub(crate) async fn nodes(root: &Node) -> Result<Vec<Node>> {
    let mut nodes = vec![root.clone()];
    if let Node::Group(group) = root {
        nodes.extend(group.descendants().await?);
    }
    Ok(nodes)
}

/// The bytes of an array's values, or `u64::MAX` if they are more.
pub(crate) fn value_bytes(array: &ArraySnapshot) -> u64 {
    array.metadata.shape.iter().copied().fold(array.item_bytes(), u64::saturating_mul)
}
