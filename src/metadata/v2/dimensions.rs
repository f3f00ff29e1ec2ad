//! Names of dimensions, which Zarr v2 leaves to conventions.

use crate::metadata::{ArrayMetadata, Attribute, Attributes};

pub(crate) const DIMENSIONS: &str = "_ARRAY_DIMENSIONS";

/// The names in xarray's form, or else in NCZarr's. A list that is not one name per axis is ignored.
pub(crate) fn dimension_names(
    metadata: &ArrayMetadata,
    attributes: &Attributes,
) -> Option<Vec<String>> {
    let names = |list: &Attribute, name: fn(&str) -> &str| {
        let list = list.as_array().filter(|list| list.len() == metadata.shape.len())?;
        list.iter().map(|item| Some(name(item.as_str()?).to_owned())).collect::<Option<Vec<_>>>()
    };
    names(&attributes[DIMENSIONS], |name| name).or_else(|| {
        // Versions of netCDF-C differ in the document, the letter case and the member's name.
        let documents = [attributes].into_iter().chain(metadata.source.iter().map(|d| &d.0));
        documents
            .flat_map(|members| [&members["_nczarr_array"], &members["_NCZARR_ARRAY"]])
            .flat_map(|nczarr| [&nczarr["dimension_references"], &nczarr["dimrefs"]])
            .find_map(|paths| names(paths, |path| path.rsplit('/').next().unwrap_or(path)))
    })
}

pub(crate) fn set_dimension_names(attributes: &mut Attributes, names: &[String]) {
    attributes.insert(DIMENSIONS, names);
}
