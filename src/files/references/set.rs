//! The table of one array of a set.

use std::ops::Bound;
use std::sync::Arc;

use futures::future;

use super::targets::Targets;
use super::value::References;
use crate::chunks::grid::Coords;
use crate::chunks::{ChunkTable, Reference, Target};
use crate::files::blob::describe;
use crate::metadata::{ArrayMetadata, KeyEncoding};
use crate::store::{BoxFuture, join};

/// What the arrays of a set share.
pub(super) struct Set {
    pub url: String,
    /// New for each opening.
    pub id: u64,
    pub targets: Targets,
}

/// The references of one array, in either spelling.
pub(super) trait Rows: Send + Sync {
    fn find<'a>(&'a self, objects: &'a [Coords]) -> BoxFuture<'a, Vec<Option<Reference>>>;

    fn list(&self) -> BoxFuture<'_, Vec<(Coords, Reference)>>;
}

pub(super) struct Table<R> {
    pub set: Arc<Set>,
    pub path: String,
    pub rows: R,
}

impl<R: Rows> ChunkTable for Table<R> {
    fn describe(&self, key: &str) -> String {
        describe(&self.set.url, &join(&self.path, key))
    }

    fn origin(&self) -> u64 {
        self.set.id
    }

    fn is_remote(&self) -> bool {
        self.set.targets.is_remote()
    }

    fn find<'a>(&'a self, objects: &'a [Coords]) -> BoxFuture<'a, Vec<Option<Reference>>> {
        self.rows.find(objects)
    }

    fn list(&self) -> BoxFuture<'_, Vec<(Coords, Reference)>> {
        self.rows.list()
    }

    fn resolve<'a>(&'a self, target: &'a str) -> BoxFuture<'a, Target> {
        Box::pin(self.set.targets.resolve(target))
    }
}

/// References that are all in memory, under the keys that a store would have.
pub(super) struct Keyed {
    all: Arc<References>,
    /// The array's path with its slash.
    prefix: String,
    encoding: KeyEncoding,
    rank: usize,
}

impl Keyed {
    pub fn new(all: Arc<References>, path: &str, array: &ArrayMetadata) -> Keyed {
        let prefix = if path.is_empty() { String::new() } else { format!("{path}/") };
        Keyed { all, prefix, encoding: array.key_encoding, rank: array.shape.len() }
    }

    fn get(&self, coords: &[u64]) -> Option<Reference> {
        let own = self.all.get(&*(self.prefix.clone() + &self.encoding.key(coords)));
        // VirtualiZarr gives the chunk of a scalar no name.
        own.or_else(|| self.all.get(&*self.prefix).filter(|_| self.rank == 0)).cloned()
    }
}

impl Rows for Keyed {
    fn find<'a>(&'a self, objects: &'a [Coords]) -> BoxFuture<'a, Vec<Option<Reference>>> {
        Box::pin(future::ok(objects.iter().map(|coords| self.get(coords)).collect()))
    }

    fn list(&self) -> BoxFuture<'_, Vec<(Coords, Reference)>> {
        if self.rank == 0 {
            return Box::pin(future::ok(Vec::from_iter(
                self.get(&[]).map(|only| (Vec::new(), only)),
            )));
        }
        let after = self.all.range::<str, _>((Bound::Included(&*self.prefix), Bound::Unbounded));
        let own = after.map_while(|(key, it)| Some((key.strip_prefix(&self.prefix)?, it)));
        let chunks =
            own.filter_map(|(key, it)| Some((self.encoding.coords(key, self.rank)?, it.clone())));
        Box::pin(future::ok(chunks.collect()))
    }
}
