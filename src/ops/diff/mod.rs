//! Compares two arrays or groups by what they mean, whatever their chunks, codecs and format.

mod description;
mod values;

use std::collections::BTreeMap;
use std::fmt;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use crate::error::{Error, Result};
use crate::handles::{Array, Node};
use crate::ops::inventory::{self, value_bytes};
use crate::ops::progress::{Observer, Progress, ProgressTracker};
use crate::store::relative;

const MAX_CONCURRENT_ARRAYS: usize = 4;

/// Starts to describe a comparison of two arrays, or of two groups with all beneath them.
///
/// They are equal if their nodes, shapes, attributes and values are. Dimension names and `_FillValue`
/// compare by meaning, whichever way a format spells them. Values compare as they are decoded, so the
/// types that hold them may differ, and a missing one equals a missing one. It takes bounded memory.
///
/// ```
/// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
/// # use hyperslab::{Array, Location, Slab};
/// # let open = |values| Array::open(Location::from_bytes(Slab::from_vec([2], values).unwrap().to_npy().unwrap()));
/// # let (old, new) = (open(vec![1.0, 2.0]).await?, open(vec![1.001, 2.5]).await?);
/// let differences = hyperslab::diff(&old, &new).tolerance(0.01).run().await?;
/// assert_eq!(
///     differences[0].to_string(),
///     "1 of 2 values differ, by up to 0.5; the first is at [1], with 2.0 and 2.5"
/// );
/// # Ok(()) }
/// ```
pub fn diff(first: impl Into<Node>, second: impl Into<Node>) -> DiffBuilder {
    DiffBuilder {
        roots: [first.into(), second.into()],
        tolerance: 0.0,
        observer: Observer::default(),
    }
}

/// The description of a comparison, from [`diff`].
#[derive(Clone, Debug)]
#[must_use]
pub struct DiffBuilder {
    roots: [Node; 2],
    tolerance: f64,
    observer: Observer,
}

/// One way in which two nodes differ. It displays as one line, with the first one's side first.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Difference {
    path: String,
    what: String,
}

impl Difference {
    /// The node's path beneath those that were compared.
    pub fn path(&self) -> &str {
        &self.path
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.path.is_empty() { "" } else { ": " };
        write!(f, "{}{separator}{}", self.path.escape_debug(), self.what)
    }
}

impl DiffBuilder {
    /// How far apart decoded numbers may be, and still count as equal. Times must always be exact.
    pub fn tolerance(self, tolerance: f64) -> Self {
        Self { tolerance, ..self }
    }

    /// Calls `observe` as the work goes on. It should return quickly.
    pub fn on_progress(self, observe: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { observer: Observer::new(observe), ..self }
    }

    /// Makes the comparison, and gives the differences sorted by path. There are none if the two are
    /// equal.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a tolerance that is negative or NaN, and as
    /// for [`Array::read`].
    pub async fn run(self) -> Result<Vec<Difference>> {
        self.compare().boxed().await
    }

    async fn compare(self) -> Result<Vec<Difference>> {
        let tolerance = self.tolerance;
        if tolerance.is_nan() || tolerance < 0.0 {
            return Err(Error::invalid(format_args!("a tolerance is 0 or more, not {tolerance}")));
        }
        let mut pairs = BTreeMap::<String, [Option<Node>; 2]>::new();
        let mut presences = Vec::new();
        for (side, root) in self.roots.iter().enumerate() {
            let nodes = inventory::nodes(root).await?;
            presences.push(inventory::presence(root, &nodes).await?);
            for node in nodes {
                let path = relative(root.path(), node.path()).unwrap_or_default().to_owned();
                pairs.entry(path).or_default()[side] = Some(node);
            }
        }
        let (mut found, mut arrays) = (Vec::new(), Vec::<(&String, [&Array; 2])>::new());
        for (path, pair) in &pairs {
            let differences = description::compare(pair).into_iter();
            found.extend(differences.map(|what| Difference { path: path.clone(), what }));
            if let [Some(Node::Array(first)), Some(Node::Array(second))] = pair
                && first.shape() == second.shape()
            {
                arrays.push((path, [first, second]));
            }
        }
        let sizes = arrays.iter().map(|(_, [first, _])| value_bytes(&first.current()));
        let progress = &ProgressTracker::start(self.observer, sizes);
        let each = arrays.into_iter().map(|(path, pair)| async move {
            let what = values::compare(pair, tolerance, progress).await?;
            Ok::<_, Error>(what.map(|what| Difference { path: path.clone(), what }))
        });
        let each = stream::iter(each.collect::<Vec<_>>()).buffer_unordered(MAX_CONCURRENT_ARRAYS);
        found.extend(each.try_collect::<Vec<_>>().await?.into_iter().flatten());
        for presence in &presences {
            presence.check().await?;
        }
        found.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(found)
    }
}
