//! Finds the dataset that an array is a member of.

use anyhow::Result;
use hyperslab::{Dataset, Error, ErrorKind, Group, Location};

/// Where the group above an array would be.
pub enum Parent {
    /// The array has this path in a group that is open.
    Within(Group, String),
    /// The array was opened by its own location, and has this name in the one above.
    Above(Location, String),
    Unknown,
}

impl Parent {
    /// The array's name in it.
    pub fn name(&self) -> &str {
        match self {
            Parent::Within(_, path) => path.rsplit('/').next().unwrap_or(path),
            Parent::Above(_, name) => name,
            Parent::Unknown => "",
        }
    }

    pub async fn dataset(&self) -> hyperslab::Result<Dataset> {
        match self {
            Parent::Within(top, path) => {
                let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
                Dataset::from_group(&top.group(folder).await?).await
            }
            Parent::Above(location, _) => Dataset::open(location.clone()).await,
            Parent::Unknown => Err(Error::new(
                ErrorKind::NotFound,
                "give the group as SOURCE, and the array as NODE",
            )),
        }
    }

    /// `None` if there is no group that can be listed, and that lists the array.
    pub async fn dataset_if_any(&self) -> Result<Option<Dataset>> {
        use ErrorKind::{NotFound, PermissionDenied, TypeMismatch, Unsupported};
        match self.dataset().await {
            Err(error)
                if matches!(
                    error.kind(),
                    NotFound | PermissionDenied | TypeMismatch | Unsupported
                ) =>
            {
                Ok(None)
            }
            dataset => Ok(Some(dataset?).filter(|it| it.variable(self.name()).is_ok())),
        }
    }
}
