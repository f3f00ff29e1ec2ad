//! The public handles on arrays and groups.

mod array;
mod group;
mod node;
mod state;

pub use array::{Array, ArrayBuilder, BufferedWriter, ReadMany, StoredChunk};
pub use group::Group;
pub use node::{Node, open};
