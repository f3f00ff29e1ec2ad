//! The documents of a whole hierarchy, as consolidated metadata lists them.

use std::collections::BTreeMap;

use super::{Attributes, Documents, NodeKind};
use crate::error::{Error, Result};
use crate::store::beneath;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Consolidated {
    /// By their paths from the root, which is always among them.
    pub(super) nodes: BTreeMap<String, Documents>,
    /// Entries that are no document of a node.
    pub(super) other_entries: Attributes,
    /// Unknown members beside the entries.
    pub(super) other_members: Attributes,
}

impl Consolidated {
    pub fn new(root: Documents) -> Consolidated {
        let (other_entries, other_members) = Default::default();
        Consolidated { nodes: [(String::new(), root)].into(), other_entries, other_members }
    }

    pub fn get(&self, path: &str) -> Option<&Documents> {
        self.nodes.get(path)
    }

    pub fn root(&self) -> &Documents {
        &self.nodes[""]
    }

    pub fn has_group(&self, path: &str) -> bool {
        self.get(path).is_some_and(|node| node.kind == NodeKind::Group)
    }

    pub fn insert(&mut self, path: impl Into<String>, node: Documents) {
        self.nodes.insert(path.into(), node);
    }

    /// Removes a node, unless it is the root, and all beneath it.
    pub fn remove(&mut self, path: &str) {
        let paths: Vec<String> = self.beneath(path).map(|(path, _)| path.to_owned()).collect();
        for path in paths.iter().map(String::as_str).chain((!path.is_empty()).then_some(path)) {
            self.nodes.remove(path);
        }
        self.other_entries.retain(|key, _| beneath(path, key).is_none());
    }

    /// Every node, each before those beneath it.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, &Documents)> {
        self.nodes.iter().map(|(path, node)| (path.as_str(), node))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&str, &mut Documents)> {
        self.nodes.iter_mut().map(|(path, node)| (path.as_str(), node))
    }

    /// The nodes at every depth beneath a group.
    pub fn beneath(&self, group: &str) -> impl Iterator<Item = (&str, &Documents)> {
        let prefix = if group.is_empty() { String::new() } else { format!("{group}/") };
        let from = self.nodes.range(prefix.clone()..).filter(|(path, _)| !path.is_empty());
        from.map(|(path, node)| (path.as_str(), node))
            .take_while(move |(path, _)| path.starts_with(&prefix))
    }
}

/// Refuses the key of an entry that does not lie beneath the root.
pub(super) fn check_entry_key(key: &str) -> Result<()> {
    // A backslash separates too, on Windows.
    let mut segments = key.split(['/', '\\']).peekable();
    if segments.peek() == Some(&"") || segments.any(|segment| segment == "..") {
        return Err(Error::corrupt("the key leads outside the store's root"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metadata::ZarrFormat::V2;

    #[test]
    fn removing_a_node_spares_longer_names() {
        let mut all = Consolidated::new(Documents::group(V2));
        for path in ["a", "a/b", "a.b", "ab"] {
            all.insert(path, Documents::group(V2));
        }
        all.other_entries.insert("c/.zattrs", 1);
        all.remove("a");
        assert_eq!(Vec::from_iter(all.iter().map(|(path, _)| path)), ["", "a.b", "ab"]);
        all.remove("");
        assert_eq!(all, Consolidated::new(Documents::group(V2)));
    }
}
