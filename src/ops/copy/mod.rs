//! Copies, rechunks, recompresses and converts arrays and groups, in bounded memory.
//!
//! Whatever can be refused is refused first. Then the documents of all nodes are written, and then
//! the chunks or shards, each in one step. So one that is in the destination is always complete.

mod appending;
mod arrays;
mod bands;
mod blocks;
mod lengths;
mod overlap;
mod part;
mod plan;
mod recode;
mod settings;
mod transfer;
mod undecoded;

use futures::FutureExt;

use self::lengths::Lengths;
use self::part::CopyPart;
use self::plan::CopyPlan;
use self::settings::Settings;
use self::transfer::Transfer;
use crate::catalog::{Catalog, Existing, FormatChoice};
use crate::dataset::{Dataset, Query};
use crate::dtype::{Index, IntoShape};
use crate::error::{Error, Result};
use crate::handles::Node;
use crate::location::Location;
use crate::metadata::{Compressor, ZarrFormat};
use crate::ops::cut::Cut;
use crate::ops::export;
use crate::ops::inventory;
use crate::ops::progress::{Observer, Progress};
use crate::remedy;

const DEFAULT_MEMORY: u64 = 1 << 30;

/// Starts to describe a copy of an array, or of a group with all beneath it.
///
/// A destination that ends in `.npy`, `.npz`, `.safetensors` or `.zip` becomes such a file, and any
/// other a Zarr store. A store keeps the source's format, shards, attributes and consolidation, and
/// its absent chunks stay absent. Unless the chunks or the compressor change, chunks move without being
/// decoded, into and out of shards too. The arrays of a single file get the default chunks and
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
        cut: Cut::default(),
        settings: Settings::default(),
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
    cut: Cut,
    settings: Settings,
    memory: u64,
    part: Option<Result<CopyPart>>,
    resume: bool,
    overwrite: bool,
    observer: Observer,
}

impl CopyBuilder {
    /// Copies only a part: of an array by position, or of a group as a [`Dataset`](crate::Dataset), where
    /// every array is cut along the dimensions that the query names, coordinates included.
    ///
    /// Values stay packed as they are. An array that is cut is encoded anew and stores all its chunks,
    /// which are no longer than what is left. The coordinate of a dropped axis stays, with rank 0.
    ///
    /// ```no_run
    /// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
    /// use hyperslab::{Group, Query};
    ///
    /// let alps = Query::all().at("lat", 43..=49).at("lon", 5..=17);
    /// let copy = hyperslab::copy(Group::open("era5.zarr").await?, "alps.zarr");
    /// copy.select(alps).variables(["t2m", "tp"]).run().await?;
    /// # Ok(()) }
    /// ```
    pub fn select(mut self, query: impl Into<Query>) -> Self {
        self.cut.query = Some(query.into());
        self
    }

    /// Copies only these variables of a group, with their coordinates, bounds and grid mappings.
    pub fn variables(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.cut.variables = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// The shape of the new chunks, where -1 is a whole axis. In a group it applies to the arrays of
    /// that rank, and the others, such as coordinates, keep theirs.
    ///
    /// Shards that the new chunks do not divide change to the nearest that they do.
    pub fn chunks(mut self, chunks: impl IntoShape) -> Self {
        self.settings.chunks = Some(Lengths::by_axis(chunks));
        self
    }

    /// Like [`chunks`](Self::chunks), for the arrays that have these dimensions. Other axes keep their
    /// lengths, and in a group the dimension's own coordinate array is never cut finer.
    ///
    /// ```
    /// # #[tokio::main] async fn main() -> hyperslab::Result<()> {
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let (steps, series) = (folder.path().join("steps.zarr"), folder.path().join("series.zarr"));
    /// use hyperslab::{Array, DataType};
    ///
    /// let array = Array::builder([365, 90, 180], DataType::Float32).chunks([1, 90, 180]);
    /// let array = array.dimension_names(["time", "lat", "lon"]).create(&steps).await?;
    /// let copy = hyperslab::copy(&array, &series).chunks_by_name([("time", -1), ("lat", 2)]);
    /// copy.shards_by_name([("lat", 30)]).run().await?;
    ///
    /// let series = Array::open(&series).await?;
    /// assert_eq!((series.chunks(), series.shards()), (vec![365, 2, 180], Some(vec![365, 30, 180])));
    /// # Ok(()) }
    /// ```
    pub fn chunks_by_name(
        mut self,
        chunks: impl IntoIterator<Item = (impl Into<String>, impl Index)>,
    ) -> Self {
        self.settings.chunks = Some(Lengths::by_name(chunks));
        self
    }

    /// The shape of the new shards, where -1 is a whole axis. In a group it applies to the arrays of
    /// that rank. Shards imply Zarr v3.
    ///
    /// Chunks that are not given stay as they are if they divide the shards, and else change to the
    /// nearest that do.
    pub fn shards(mut self, shards: impl IntoShape) -> Self {
        self.settings.shards = Some(Some(Lengths::by_axis(shards)));
        self
    }

    /// Like [`shards`](Self::shards), for the arrays that have these dimensions, apart from a group's
    /// coordinate arrays. Along other axes a shard keeps its length, or is one chunk.
    pub fn shards_by_name(
        mut self,
        shards: impl IntoIterator<Item = (impl Into<String>, impl Index)>,
    ) -> Self {
        self.settings.shards = Some(Some(Lengths::by_name(shards)));
        self
    }

    /// Stores each chunk as an object of its own.
    pub fn no_shards(mut self) -> Self {
        self.settings.shards = Some(None);
        self
    }

    /// The format of the copy. The default is that of the group that it is put in, or else the source's.
    ///
    /// Dimension names and fill values convert so that xarray sees the same dataset, and Zarr v2
    /// unpacks shards. xarray masks the fill value in v2, but the attribute `_FillValue` in v3. So where
    /// that gives a copy to v2 another fill value, its absent chunks are stored.
    pub fn zarr_format(mut self, format: ZarrFormat) -> Self {
        self.settings.format = Some(format);
        self
    }

    /// The new compressor of every array.
    pub fn compressor(mut self, compressor: Compressor) -> Self {
        self.settings.compressor = Some(compressor);
        self
    }

    /// How many bytes of values may be held at once. The default is 1 GiB.
    ///
    /// With less, rechunking may pass over the source more often. It must hold one new chunk, and a
    /// larger chunk of the source is decoded all the same. A shard need not fit: past 32 MiB, a new one
    /// may be gathered in a temporary file in `TMPDIR`. The size of strings is learned from one chunk,
    /// and the engine adds the buffers of its threads and requests.
    pub fn memory(self, bytes: u64) -> Self {
        Self { memory: bytes, ..self }
    }

    /// Copies only part `k` of `n`, counted from 1, so that `n` processes can share the copy.
    ///
    /// They may start in any order or all at once, and only their memory limits may differ. The copy
    /// is complete when all have succeeded. Run one that failed again with [`resume`](Self::resume).
    /// No two parts write one shard.
    pub fn part(self, k: u64, n: u64) -> Self {
        Self { part: Some(CopyPart::new(k, n)), ..self }
    }

    /// Copies only what the destination lacks, to finish a copy that was interrupted. The chunks and
    /// shards that it has are not compared with the source's.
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
    /// lies in it, or if the settings do not go together, and
    /// [`Unsupported`](crate::ErrorKind::Unsupported) for what the new format cannot hold. Then nothing
    /// has been changed. [`NotFound`](crate::ErrorKind::NotFound) if the source, or a chunk that it had,
    /// is moved or deleted meanwhile.
    pub async fn run(self) -> Result<()> {
        let copy = async {
            if self.memory == 0 {
                let memory = remedy::setting("memory");
                return Err(Error::invalid(format_args!("the {memory} of a copy must be above 0")));
            }
            match export::is_export(&self.dest) {
                true => self.write_file().await,
                false => self.write_store().await,
            }
        };
        copy.boxed().await.map_err(|error| error.at(&self.dest))
    }

    /// Makes [`for_appending`](CopyBuilder::for_appending) leave the time units of these variables as
    /// they are.
    #[doc(hidden)]
    pub fn keep_units(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.settings.keep_units = names.into_iter().map(Into::into).collect();
        self
    }

    /// Opens the dataset at the destination, or creates one like the source but with no rows along this
    /// dimension, as [`DatasetBuilder::open_or_create`](crate::DatasetBuilder::open_or_create) does.
    /// [`Rows::of`](crate::Rows::of) then gives the source's rows, to append.
    ///
    /// Subgroups are left out. The coordinate gets chunks of at least 4,096 labels. Times along the
    /// dimension that are `int64` counts of days, hours or minutes count seconds, so that later ones fit.
    ///
    /// # Errors
    ///
    /// [`TypeMismatch`](crate::ErrorKind::TypeMismatch) unless the source is a group,
    /// [`NotFound`](crate::ErrorKind::NotFound) if it has no coordinate of that name, and
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) with a selection, `part`, `resume` or
    /// `overwrite`.
    pub async fn for_appending(self, dimension: &str) -> Result<Dataset> {
        let open = async {
            let is_cut = self.cut.query.is_some() || self.cut.variables.is_some();
            if is_cut || self.part.is_some() || self.resume || self.overwrite {
                let names = ["part", "resume", "overwrite"].map(remedy::setting).join(", ");
                return Err(Error::invalid(format_args!(
                    "an append takes the whole source, and none of {names}"
                )));
            }
            let source = Dataset::from_group(&self.source.clone().into_group()?).await?;
            let (kind, choice) = (self.source.kind(), self.format_choice()?);
            let dest = Catalog::for_new(&self.dest, kind, Existing::Open, choice).await?;
            appending::open_or_create(&source, dimension, &self.settings, dest).await
        };
        open.boxed().await.map_err(|error| error.at(&self.dest))
    }

    fn format_choice(&self) -> Result<FormatChoice> {
        let fallback = self.source.zarr_format().unwrap_or_default();
        Ok(FormatChoice { required: self.settings.required_format()?, fallback })
    }

    async fn write_file(&self) -> Result<()> {
        let settings = [
            ("chunks", self.settings.chunks.is_some()),
            ("shards", self.settings.shards.is_some()),
            ("zarr_format", self.settings.format.is_some()),
            ("compressor", self.settings.compressor.is_some()),
            ("part", self.part.is_some()),
            ("resume", self.resume),
        ];
        if let Some((name, _)) = settings.iter().find(|(_, is_set)| *is_set) {
            let problem =
                format!("{} does not apply to a copy into a single file", remedy::setting(name));
            return Err(Error::invalid(problem).advise("leave it out, or copy to a Zarr store"));
        }
        let (members, resolved) =
            (self.cut.members(&self.source).await?, self.dest.resolve().await?);
        overlap::check(&self.source, &members.originals, &resolved, false).await?;
        let observer = self.observer.clone();
        export::export(&self.source, members, &self.dest, self.overwrite, self.memory, observer)
            .await
    }

    async fn write_store(&self) -> Result<()> {
        let (existing, part) = (self.existing()?, self.part.clone().transpose()?);
        let choice = self.format_choice()?;
        let resolved = self.dest.resolve().await?;
        resolved.client.check_writable(&resolved.key)?;
        let members = self.cut.members(&self.source).await?;
        let dest = Catalog::for_new(&self.dest, self.source.kind(), existing, choice).await?;
        let plan =
            CopyPlan::new(&self.source, &members, &self.settings, self.memory, &dest).await?;
        overlap::check(&self.source, &members.originals, &resolved, self.overwrite).await?;
        let presence = inventory::presence(&self.source, &members.originals).await?;
        // What is overwritten must not be deleted for a source that has gone already.
        if self.overwrite {
            presence.check().await?;
        }
        dest.create_all(&plan.nodes, existing).await?;
        let transfer = Transfer::new(self.memory, part, self.resume);
        arrays::copy_all(&transfer, &plan.arrays, &presence, self.observer.clone()).await?;
        let still_there = dest.fetch("", self.source.kind()).await;
        still_there.map(drop).map_err(|error| error.context("the destination has gone meanwhile"))
    }

    fn existing(&self) -> Result<Existing> {
        let clash = |name, why| {
            let [overwrite, other] = ["overwrite", name].map(remedy::setting);
            Err(Error::invalid(format_args!("{overwrite} cannot go with {other}: {why}")))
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
