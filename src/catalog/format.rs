//! Chooses the format of a node that is to be created.

use tokio::try_join;

use super::documents::{format_of, holds_node};
use super::{Catalog, Existing};
use crate::error::{Error, Result};
use crate::files::Format;
use crate::location::{Location, ResolvedLocation};
use crate::metadata::{NodeKind, ZarrFormat};
use crate::remedy;
use crate::store::ancestors;

/// What a creator says of the format.
#[derive(Clone, Copy, Default)]
pub(crate) struct FormatChoice {
    /// It must be this one.
    pub required: Option<ZarrFormat>,
    /// It is this one if nothing else decides.
    pub fallback: ZarrFormat,
}

impl Catalog {
    /// The catalog of a node that is to be created, or opened. Unless a format is required, it has
    /// that of the node that will be opened, or else that of the group above it.
    pub async fn for_new(
        location: &Location,
        kind: NodeKind,
        existing: Existing,
        choice: FormatChoice,
    ) -> Result<Catalog> {
        let ResolvedLocation { client, key } = location.resolve().await?;
        client.check_updatable(&key)?;
        // Elsewhere a file's extension picks its format, so one here shows that a file is expected.
        if Format::from_name(&key).is_some_and(Format::is_writable)
            && !holds_node(&client, &key).await?
        {
            let advice = format!("write a single file with {}", remedy::SAVE);
            let problem = "this would make a Zarr folder with the name of a single file";
            return Err(Error::invalid(problem).advise(advice).at(location));
        }
        let required = choice.required.or(client.policy.zarr_format);
        if let Some(option) = client.policy.zarr_format {
            let checked = check_format(required, option, &remedy::option("zarr_format"));
            checked.map_err(|error| error.at(location))?;
        }
        let own = async {
            let opens = existing == Existing::Open;
            if opens { format_of(&client, &key, kind, required).await } else { Ok(None) }
        };
        let parent = async {
            let Some(parent) = ancestors(&key).next() else { return Ok(None) };
            format_of(&client, parent, NodeKind::Group, required).await
        };
        let (own, parent) = try_join!(own, parent)?;
        if let (None, Some(parent)) = (own, parent) {
            check_format(required, parent, "its group").map_err(|error| error.at(location))?;
        }
        Ok(Catalog::new(client, key, required.or(own).or(parent).unwrap_or(choice.fallback)))
    }

    /// Refuses a new member of another format.
    pub fn check_member(&self, choice: FormatChoice) -> Result<()> {
        check_format(choice.required, self.format, "its group")
    }
}

fn check_format(required: Option<ZarrFormat>, found: ZarrFormat, whose: &str) -> Result<()> {
    let Some(required) = required.filter(|&required| required != found) else { return Ok(()) };
    let (required, found) = (required.version(), found.version());
    let problem = format!("this node would be Zarr v{required}, but {whose} is v{found}");
    let advice = match required {
        2 => "leave the format unset, or choose another place",
        _ => "leave the format and shards unset, or create it in a Zarr v3 group",
    };
    Err(Error::invalid(problem).advise(advice))
}
