//! Names that the user may have meant. Each function gives the end of a message, or nothing.

use std::time::Duration;

use hyperslab::{Group, Location, Node};

const MOST: usize = 5;
/// The real error must not wait long for a hint.
const PATIENCE: Duration = Duration::from_secs(3);

/// The paths in a group that are like `wanted`.
pub async fn within(group: &Group, wanted: &str) -> String {
    like(wanted, paths(group.descendants()).await)
}

/// The names that are like `wanted` in the group at `parent`, if there is one.
pub async fn beside(parent: Location, wanted: &str) -> String {
    like(wanted, paths(async { Group::open(parent).await?.children().await }).await)
}

/// The first arrays of a group.
pub async fn arrays(group: &Group) -> String {
    let arrays = async { Ok(group.arrays().await?.into_iter().map(Node::from).collect()) };
    list("name one of its arrays:", &paths(arrays).await, "")
}

async fn paths(listing: impl Future<Output = hyperslab::Result<Vec<Node>>>) -> Vec<String> {
    match tokio::time::timeout(PATIENCE, listing).await {
        Ok(Ok(nodes)) => nodes.iter().map(|node| node.path().to_owned()).collect(),
        _ => Vec::new(),
    }
}

fn like(wanted: &str, paths: Vec<String>) -> String {
    let wanted = wanted.trim_matches('/').to_lowercase();
    let likeness = |path: &str| {
        let path = path.to_lowercase();
        let name = path.rsplit('/').next().unwrap_or_default();
        let score = |text| strsim::normalized_damerau_levenshtein(&wanted, text);
        score(&path).max(score(name)).max(if path.contains(&wanted) { 0.6 } else { 0.0 })
    };
    let mut near: Vec<_> = paths.iter().map(|path| (likeness(path), path)).collect();
    near.retain(|(score, _)| *score >= 0.5);
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    let near: Vec<String> = near.into_iter().take(MOST).map(|(_, path)| path.clone()).collect();
    if near.is_empty() {
        list("the group has", &paths, "")
    } else {
        list("did you mean", &near, "?")
    }
}

fn list(before: &str, paths: &[String], after: &str) -> String {
    let shown: Vec<String> = paths.iter().take(MOST).map(|path| format!("{path:?}")).collect();
    match (shown.join(", "), paths.len() - shown.len()) {
        (shown, _) if shown.is_empty() => shown,
        (shown, 0) => format!("; {before} {shown}{after}"),
        (shown, more) => format!("; {before} {shown} and {more} more{after}"),
    }
}
