//! The names that OME-Zarr gives the axes of an image's levels.

use crate::metadata::{Attribute, Attributes};

/// Before version 0.3, every image had these.
const FIXED_AXES: [&str; 5] = ["t", "c", "z", "y", "x"];

/// A name for each of `rank` axes, if the group's attributes list the array as a level of an image.
pub(super) fn axis_names(group: &Attributes, array: &str, rank: usize) -> Option<Vec<String>> {
    let images = [&group["multiscales"], &group["ome"]["multiscales"]];
    let is_level = |level: &Attribute| level["path"].as_str() == Some(array);
    let has_it = |image: &&Attribute| {
        image["datasets"].as_array().is_some_and(|all| all.iter().any(is_level))
    };
    let image = images.into_iter().filter_map(Attribute::as_array).flatten().find(has_it)?;
    let name =
        |axis: &Attribute| axis.as_str().or(axis["name"].as_str()).unwrap_or_default().to_owned();
    let names: Vec<String> = match image["axes"].as_array() {
        Some(axes) => axes.iter().map(name).collect(),
        None => FIXED_AXES.map(String::from).into(),
    };
    Some(if names.len() == rank { names } else { vec![String::new(); rank] })
}
