//! The documents of one node.

use tokio::try_join;

use crate::engine::{Fetched, StoreClient};
use crate::error::{Error, ErrorKind, Result};
use crate::metadata::{Consolidated, Document, NodeKind, v2};
use crate::store::{Get, join};

/// What a folder holds. A node has `array` or `group`; if it has both, it is an array.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Documents {
    pub array: Option<Document>,
    pub group: Option<Document>,
    pub attributes: Option<Document>,
}

impl Documents {
    /// Fetches them at once. The other kind's document is fetched only if the `likely` one is absent.
    pub async fn fetch(
        client: &StoreClient,
        folder: &str,
        likely: Option<NodeKind>,
    ) -> Result<Documents> {
        let unless = |kind, name| async move {
            if likely == Some(kind) { Ok(None) } else { fetch(client, folder, name).await }
        };
        let attributes_key = join(folder, v2::ATTRIBUTES);
        let (mut array, mut group, attributes) = try_join!(
            unless(NodeKind::Group, v2::ARRAY),
            unless(NodeKind::Array, v2::GROUP),
            get(client, &attributes_key),
        )?;
        match likely {
            Some(NodeKind::Array) if array.is_none() => {
                group = fetch(client, folder, v2::GROUP).await?
            }
            Some(NodeKind::Group) if group.is_none() => {
                array = fetch(client, folder, v2::ARRAY).await?
            }
            _ => {}
        }
        // In a folder that is no node they are a stray file, whatever they hold.
        let attributes = attributes.filter(|_| array.is_some() || group.is_some());
        let attributes = parse(client, &attributes_key, attributes.as_ref())?;
        Ok(Documents { group: group.filter(|_| array.is_none()), array, attributes })
    }

    /// The entries of the node at `path`.
    pub fn listed(consolidated: &Consolidated, path: &str) -> Documents {
        let [array, group, attributes] =
            NAMES.map(|name| consolidated.get(&join(path, name)).cloned());
        Documents { array, group, attributes }
    }

    /// Makes them the entries of the node at `path`, or removes the node if they are no node's.
    pub fn enter(&self, consolidated: &mut Consolidated, path: &str) {
        if self.kind().is_none() {
            consolidated.remove_node(path);
            return;
        }
        for (name, document) in NAMES.into_iter().zip([&self.array, &self.group, &self.attributes])
        {
            match document {
                Some(document) => consolidated.insert(join(path, name), document.clone()),
                None => consolidated.remove(&join(path, name)),
            }
        }
    }

    pub fn kind(&self) -> Option<NodeKind> {
        self.array
            .as_ref()
            .map(|_| NodeKind::Array)
            .or(self.group.as_ref().map(|_| NodeKind::Group))
    }
}

const NAMES: [&str; 3] = [v2::ARRAY, v2::GROUP, v2::ATTRIBUTES];

pub(super) fn document_of(kind: NodeKind) -> &'static str {
    match kind {
        NodeKind::Array => v2::ARRAY,
        NodeKind::Group => v2::GROUP,
    }
}

pub(super) async fn get(client: &StoreClient, key: &str) -> Result<Option<Fetched>> {
    client.get(key, Get::default(), v2::MAX_DOCUMENT).await
}

async fn fetch(client: &StoreClient, folder: &str, name: &str) -> Result<Option<Document>> {
    let key = join(folder, name);
    parse(client, &key, get(client, &key).await?.as_ref())
}

pub(super) fn parse(
    client: &StoreClient,
    key: &str,
    fetched: Option<&Fetched>,
) -> Result<Option<Document>> {
    let parsed = fetched.map(|fetched| Document::parse(&fetched.content));
    parsed.transpose().map_err(|error| error.at(client.describe(key)))
}

/// Whether there is an object that may be read. Some stores refuse a request for an absent one.
pub(crate) async fn exists_if_permitted(client: &StoreClient, key: &str) -> Result<bool> {
    match client.exists(key).await {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(false),
        found => found,
    }
}

/// The error for a folder that holds no node.
pub(crate) fn absent(client: &StoreClient, folder: &str) -> Error {
    let cause = match client.is_layout {
        true => "the file has none of that name",
        false => "there is neither .zarray nor .zgroup",
    };
    Error::new(ErrorKind::NotFound, cause)
        .context("no array or group was found")
        .at(client.describe(folder))
}
