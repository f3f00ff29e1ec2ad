//! An owned block of values in C order.

mod block;
mod buffer;
mod elements;
mod memory;
mod strings;

pub use block::Slab;
pub(crate) use buffer::{Buffer, Filled};
pub use memory::SlabBytes;
