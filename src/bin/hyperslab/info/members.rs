//! Finds the members of a group, although some are damaged.

use futures::{StreamExt, stream};
use hyperslab::{Error, Group, Node, Result};

use crate::source::is_damage;

/// How many members are opened at once.
const AT_ONCE: usize = 32;
/// Deeper groups are taken for a loop of links.
const MAX_DEPTH: usize = 32;

/// The descendants that open, each group before its children. The others' errors go to `damage`.
pub(super) async fn descendants(group: &Group, damage: &mut Vec<Error>) -> Result<Vec<Node>> {
    let error = match group.descendants().await {
        Err(error) if is_damage(&error) => error,
        all => return all,
    };
    let (mut nodes, mut groups) = (Vec::new(), vec![(group.clone(), 1)]);
    while let Some((group, depth)) = groups.pop() {
        if depth > MAX_DEPTH {
            return Err(error);
        }
        let names = group.child_names().await?;
        let mut children = stream::iter(&names).map(|name| group.node(name)).buffered(AT_ONCE);
        while let Some(child) = children.next().await {
            match child {
                Err(error) if is_damage(&error) => damage.push(error),
                child => {
                    let child = child?;
                    groups.extend(child.clone().into_group().map(|inner| (inner, depth + 1)));
                    nodes.push(child);
                }
            }
        }
    }
    nodes.sort_by(|a, b| a.path().split('/').cmp(b.path().split('/')));
    Ok(nodes)
}
