//! The documents of arrays and groups in a store, and the rules that let many workers change them.

mod attributes;
mod consolidation;
mod create;
mod documents;
mod growth;
mod probe;
mod remove;
mod walk;

pub(crate) use attributes::edit_attributes;
pub(crate) use consolidation::{consolidate, read_consolidated, republish};
pub(crate) use create::{Existing, a, check_name, create};
pub(crate) use documents::{Documents, absent, exists_if_permitted};
pub(crate) use growth::{check_shape, reserve, reshape};
pub(crate) use probe::{Root, probe};
pub(crate) use remove::remove;
pub(crate) use walk::walk;
