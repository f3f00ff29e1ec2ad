//! Finds, creates and changes nodes, by the rules that let many workers do so at once.
//!
//! Only this module and `metadata` know a node's documents.

mod consolidation;
mod create;
mod documents;
mod edit;
mod format;
mod hierarchy;
mod hint;
mod ledger;
mod nodes;
mod pending;
mod presence;
mod probe;
mod remove;
mod survey;
mod swap;
mod walk;

pub(crate) use create::{Existing, NewNode, check_name};
pub(crate) use documents::holds_node;
pub(crate) use edit::check_shape;
pub(crate) use format::FormatChoice;
pub(crate) use hierarchy::NewHierarchy;
pub(crate) use ledger::{ClaimState, Ledger, LedgerClaim, StoredLabel};
pub(crate) use nodes::{Catalog, MetadataOrigin, NodeMetadata};
pub(crate) use presence::Presence;
pub(crate) use survey::Survey;
pub(crate) use walk::concurrently;
