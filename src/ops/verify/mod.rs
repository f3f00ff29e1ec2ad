//! Checks that all which is stored can be read, and that the metadata tells the truth.

mod chunks;
mod dimensions;
mod keys;
mod report;

use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use self::report::ReportBuilder;
pub use self::report::{Finding, Report};
use crate::error::{Error, Result};
use crate::handles::Node;
use crate::ops::inventory::{self, value_bytes};
use crate::ops::progress::{Observer, Progress, ProgressTracker};

const MAX_CONCURRENT_ARRAYS: usize = 4;

/// Starts to describe a check of an array, or of a group with all beneath it.
///
/// It checks every shard's index and decodes every stored chunk, never from the cache, and goes by the store's own documents
/// whatever the handle knows. It finds damaged chunks and documents, arrays that hyperslab cannot
/// decode, stale consolidated metadata, and chunks that the metadata cannot reach. Chunks outside
/// the shape, temporary files of killed writers, a node in both formats, and a dimension with two
/// lengths in one group are warnings.
///
/// Damage that leaves a chunk decodable shows only if a codec has a checksum. On a store without
/// listings, every chunk of the grid is asked for, and stray keys go unseen.
///
/// ```
/// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let place = folder.path().join("counts.zarr");
/// use hyperslab::{Array, DataType, Slab};
///
/// let array = Array::builder([4], DataType::Int32).chunks([2]).create(&place).await?;
/// array.write(.., Slab::from_vec([4], vec![1, 2, 3, 4])?).await?;
///
/// let report = hyperslab::verify(&array).run().await?;
/// report.findings().iter().for_each(|finding| println!("{finding}"));
/// assert!(report.is_sound());
/// assert_eq!(report.chunks(), 2);
/// # Ok(()) }
/// ```
pub fn verify(node: impl Into<Node>) -> VerifyBuilder {
    VerifyBuilder { node: node.into(), observer: Observer::default() }
}

/// The description of a check, from [`verify`].
#[derive(Clone, Debug)]
#[must_use]
pub struct VerifyBuilder {
    node: Node,
    observer: Observer,
}

impl VerifyBuilder {
    /// Calls `observe` as the work goes on. It should return quickly.
    pub fn on_progress(self, observe: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { observer: Observer::new(observe), ..self }
    }

    /// Makes the check. It changes nothing.
    ///
    /// # Errors
    ///
    /// A failure of the store that is no damage, such as a refusal or an outage.
    pub async fn run(self) -> Result<Report> {
        self.check().boxed().await
    }

    async fn check(self) -> Result<Report> {
        let log = ReportBuilder::default();
        let (node, report) = (&self.node, |error| log.record_damage::<()>(Err(error)).map(drop));
        let survey = node.catalog().survey(node.path(), node.kind(), report).await?;
        let (client, folder) = inventory::store_and_folder(node);
        let arrays: Vec<_> =
            survey.nodes.values().filter_map(|node| node.as_ref()?.array.clone()).collect();
        for folder in &survey.in_both_formats {
            let problem =
                "this node is stored in Zarr v2 and in v3, and readers differ in which they take";
            let warning = Error::invalid(problem).advise("delete the metadata of one");
            log.warn(warning.at(client.describe(folder)));
        }
        dimensions::compare(&survey, &log);
        dimensions::find_pending(&client, &survey, &log);
        let stored = keys::sort(&client, &survey, &arrays, &log);
        if survey.keys.is_some() {
            keys::find_leftovers(&client, &folder, &log).await?;
        }
        let progress =
            ProgressTracker::start(self.observer, arrays.iter().map(|array| value_bytes(array)));
        let arrays = arrays.iter().zip(stored);
        let checks: Vec<_> =
            arrays.map(|(array, stored)| chunks::check(array, stored, &progress, &log)).collect();
        stream::iter(checks).buffer_unordered(MAX_CONCURRENT_ARRAYS).try_collect::<()>().await?;
        Ok(log.into_report())
    }
}
