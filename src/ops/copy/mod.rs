//! Copies, rechunks, recompresses and converts arrays and groups, in bounded memory.
//!
//! Whatever can be refused is refused first. Then the documents of all nodes are written, and then
//! the chunks, each in one step. So a chunk that is in the destination is always complete.

mod blocks;
mod overlap;
mod part;
mod plan;
mod recode;
mod transfer;

use futures::FutureExt;

use self::part::CopyPart;
use self::plan::{CopyPlan, Settings};
use self::transfer::Transfer;
use crate::catalog::{Catalog, Existing, FormatChoice};
use crate::dtype::IntoShape;
use crate::error::{Error, Result};
use crate::handles::Node;
use crate::location::Location;
use crate::metadata::Compressor;
use crate::ops::export;
use crate::ops::inventory;
use crate::ops::progress::{Observer, Progress};

const DEFAULT_MEMORY: u64 = 1 << 30;

/// Starts to describe a copy of an array, or of a group with all beneath it.
///
/// A destination that ends in `.npy`, `.npz`, `.safetensors` or `.zip` becomes such a file, and any
/// other a Zarr store. A store keeps the source's attributes and consolidation, and its absent chunks
/// stay absent. Unless the chunks or the compressor change, chunks move without being decoded, even
/// those that hyperslab could not decode. The arrays of a single file get the default chunks and
/// compressor, and no fill value. An array that is encoded anew loses the filters that round or narrow
/// numbers, since they would change its values again.
///
/// The source is copied as its handle knows it, so stale consolidated metadata gives a stale copy.
///
/// ```
/// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let (steps, series) = (folder.path().join("steps.zarr"), folder.path().join("series.zarr"));
/// use hyperslab::{Array, Compressor, DataType};
///
/// let array = Array::builder([365, 90, 180], DataType::Float32).chunks([1, 90, 180]);
/// let array = array.create(&steps).await?;
/// hyperslab::copy(&array, &series)
///     .chunks([365, 10, 10])
///     .compressor(Compressor::zstd(3))
///     .memory(256 << 20)
///     .on_progress(|progress| println!("{} of {}", progress.done(), progress.total()))
///     .run()
///     .await?;
/// assert_eq!(Array::open(&series).await?.chunks(), [365, 10, 10]);
/// # Ok(()) }
/// ```
pub fn copy(source: impl Into<Node>, dest: impl Into<Location>) -> CopyBuilder {
    CopyBuilder {
        source: source.into(),
        dest: dest.into(),
        chunks: None,
        compressor: None,
        memory: DEFAULT_MEMORY,
        part: None,
        resume: false,
        overwrite: false,
        observer: Observer::default(),
    }
}

/// The description of a copy, from [`copy`]. A bad setting is reported when it is run.
#[derive(Clone, Debug)]
#[must_use]
pub struct CopyBuilder {
    source: Node,
    dest: Location,
    chunks: Option<Result<Vec<u64>>>,
    compressor: Option<Compressor>,
    memory: u64,
    part: Option<Result<CopyPart>>,
    resume: bool,
    overwrite: bool,
    observer: Observer,
}

impl CopyBuilder {
    /// The shape of the new chunks. In a group it applies to the arrays of that rank, and the
    /// others, such as coordinates, keep theirs.
    pub fn chunks(self, chunks: impl IntoShape) -> Self {
        Self { chunks: Some(chunks.to_shape()), ..self }
    }

    /// The new compressor of every array.
    pub fn compressor(self, compressor: Compressor) -> Self {
        Self { compressor: Some(compressor), ..self }
    }

    /// How many bytes of values may be held at once. The default is 1 GiB.
    ///
    /// With less, rechunking may pass over the source more often. It must hold one new chunk, and a
    /// larger chunk of the source is decoded all the same. The size of strings is a guess, and the
    /// engine adds the buffers of its threads and requests. A single file is written as a stream,
    /// whose memory follows the engine's limit and not this one.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Copies only part `k` of `n`, counted from 1, so that `n` processes can share the copy.
    ///
    /// They may start in any order or all at once, and only their memory limits may differ. The copy
    /// is complete when all have succeeded. Run one that failed again with [`resume`](Self::resume).
    pub fn part(self, k: u64, n: u64) -> Self {
        Self { part: Some(CopyPart::new(k, n)), ..self }
    }

    /// Copies only what the destination lacks, to finish a copy that was interrupted. The chunks that
    /// it has are not compared with the source's.
    pub fn resume(self, resume: bool) -> Self {
        Self { resume, ..self }
    }

    /// First deletes the array or the group at the destination, or replaces the file there.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Calls `observe` as the work goes on. It should return quickly.
    pub fn on_progress(self, observe: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { observer: Observer::new(observe), ..self }
    }

    /// Makes the copy. Until it has succeeded, chunks that are yet to come read as the fill value.
    ///
    /// # Errors
    ///
    /// [`AlreadyExists`](crate::ErrorKind::AlreadyExists) if something is at the destination, or,
    /// for a part or a resumed copy, something with other metadata.
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the destination is the source, holds it or
    /// lies in it, or if the settings do not go together. Then nothing has been changed.
    pub async fn run(self) -> Result<()> {
        let copy = async {
            match export::is_export(&self.dest) {
                true => self.write_file().await,
                false => self.write_store().await,
            }
        };
        copy.boxed().await.map_err(|error| error.at(&self.dest))
    }

    async fn write_file(&self) -> Result<()> {
        let settings = [
            ("chunks", self.chunks.is_some()),
            ("compressor", self.compressor.is_some()),
            ("part", self.part.is_some()),
            ("resume", self.resume),
        ];
        if let Some((name, _)) = settings.iter().find(|(_, is_set)| *is_set) {
            let problem = format!("`{name}` does not apply to a copy into a single file");
            return Err(Error::invalid(problem).advise("leave it out, or copy to a Zarr store"));
        }
        let (nodes, resolved) = (inventory::nodes(&self.source).await?, self.dest.resolve().await?);
        overlap::check(&self.source, &nodes, &resolved, false).await?;
        export::export(&self.source, &self.dest, self.overwrite, self.observer.clone()).await
    }

    async fn write_store(&self) -> Result<()> {
        let (existing, part) = (self.existing()?, self.part.clone().transpose()?);
        let settings = Settings {
            chunks: self.chunks.clone().transpose()?,
            compressor: self.compressor.clone(),
            memory: self.memory,
        };
        let resolved = self.dest.resolve().await?;
        resolved.client.check_writable(&resolved.key)?;
        let nodes = inventory::nodes(&self.source).await?;
        let choice = FormatChoice { required: self.source.zarr_format(), ..Default::default() };
        let dest = Catalog::for_new(&self.dest, self.source.kind(), existing, choice).await?;
        let plan = CopyPlan::new(&self.source, &nodes, &settings, &dest).await?;
        overlap::check(&self.source, &nodes, &resolved, self.overwrite).await?;
        dest.create_all(&plan.nodes, existing).await?;
        let transfer = Transfer::new(self.memory, part, self.resume);
        transfer.run(&plan.arrays, self.observer.clone()).await
    }

    fn existing(&self) -> Result<Existing> {
        let clash = |name, why| {
            Err(Error::invalid(format_args!("`overwrite` cannot go with `{name}`: {why}")))
        };
        match (self.overwrite, self.part.is_some(), self.resume) {
            (true, true, _) => clash("part", "each part would delete the work of the others"),
            (true, _, true) => clash("resume", "it would delete what is to be resumed"),
            (true, false, false) => Ok(Existing::Replace),
            (false, false, false) => Ok(Existing::Refuse),
            (false, ..) => Ok(Existing::Open),
        }
    }
}
