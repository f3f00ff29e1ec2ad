//! Saves slabs as files.

use std::collections::BTreeMap;

use super::contents::Contents;
use super::entry::Entry;
use super::sink::Destination;
use super::write::write;
use crate::error::{Error, Result};
use crate::location::Location;
use crate::metadata::{Attributes, ZarrFormat};
use crate::ops::progress::Observer;
use crate::slab::Slab;

/// Named slabs and attributes, to be saved as one file.
///
/// The destination's extension picks the format: `.safetensors`, `.npz`, `.zip` (a zipped Zarr
/// group) or, for exactly one slab, `.npy`. The file appears whole or not at all.
///
/// # Example
///
/// ```
/// # use hyperslab::{Bundle, Group, Slab};
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("model.safetensors");
/// Bundle::new()
///     .slab("dense.weight", Slab::from_vec([2, 2], vec![1.0_f32, 0.0, 0.0, 1.0])?)
///     .slab("dense.bias", Slab::from_vec([2], vec![0.5_f32, 0.25])?)
///     .attributes([("format", "pt")])
///     .save(&path)
///     .await?;
///
/// let bias = Group::open(&path).await?.array("dense.bias").await?.read(..).await?;
/// assert_eq!(bias.as_slice::<f32>()?, [0.5, 0.25]);
/// # Ok(()) }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Bundle {
    slabs: BTreeMap<String, Slab>,
    attributes: Attributes,
    overwrite: bool,
}

impl Bundle {
    /// A bundle with nothing in it.
    pub fn new() -> Bundle {
        Bundle::default()
    }

    /// Adds a slab, in place of any other of that name.
    pub fn slab(mut self, name: impl Into<String>, slab: Slab) -> Bundle {
        self.slabs.insert(name.into(), slab);
        self
    }

    /// Adds attributes. Safetensors keeps values other than strings as JSON text, and npy and
    /// npz have no place for any.
    pub fn attributes(mut self, attributes: impl Into<Attributes>) -> Bundle {
        self.attributes.merge(&attributes.into());
        self
    }

    /// Whether to replace a file that is there already. By default that is an error.
    pub fn overwrite(self, overwrite: bool) -> Bundle {
        Bundle { overwrite, ..self }
    }

    /// Writes the file.
    ///
    /// # Errors
    ///
    /// [`AlreadyExists`](crate::ErrorKind::AlreadyExists) if something is at `location`,
    /// [`Unsupported`](crate::ErrorKind::Unsupported) for a data type that the format lacks, and
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) for a name or an extension that will not do.
    pub async fn save(self, location: impl Into<Location>) -> Result<()> {
        if self.slabs.contains_key("") {
            return Err(Error::invalid("a slab's name is empty"));
        }
        let entries =
            self.slabs.into_iter().map(|(name, slab)| Entry::of_slab(name, slab)).collect();
        save(entries, vec![(String::new(), self.attributes)], location.into(), self.overwrite).await
    }
}

impl<N: Into<String>> FromIterator<(N, Slab)> for Bundle {
    fn from_iter<I: IntoIterator<Item = (N, Slab)>>(slabs: I) -> Bundle {
        slabs.into_iter().fold(Bundle::new(), |bundle, (name, slab)| bundle.slab(name, slab))
    }
}

impl Slab {
    /// Saves the slab as a new `.npy` file, or as the array of a `.zip`. In an `.npz` or a
    /// `.safetensors` file it is named `arr_0`. To name it or to replace a file, use a [`Bundle`].
    ///
    /// # Errors
    ///
    /// As [`Bundle::save`].
    ///
    /// # Example
    ///
    /// ```
    /// # use hyperslab::{Array, Slab};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("counts.npy");
    /// Slab::from_vec([3], vec![7_u16, 8, 9])?.save(&path).await?;
    /// assert_eq!(Array::open(&path).await?.read(1..).await?.as_slice::<u16>()?, [8, 9]);
    /// # Ok(()) }
    /// ```
    pub async fn save(&self, location: impl Into<Location>) -> Result<()> {
        let entries = vec![Entry::of_slab(String::new(), self.clone())];
        save(entries, Vec::new(), location.into(), false).await
    }
}

async fn save(
    entries: Vec<Entry>,
    groups: Vec<(String, Attributes)>,
    location: Location,
    overwrite: bool,
) -> Result<()> {
    let contents = Contents { entries, groups, zarr_format: ZarrFormat::V2 };
    write(contents, Destination::check(&location, overwrite).await?, None, Observer::default())
        .await
}
