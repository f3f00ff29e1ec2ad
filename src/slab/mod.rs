//! An owned block of values in C order.

mod block;
mod buffer;
mod cast;
mod elements;
mod framing;
mod memory;
#[cfg(feature = "ndarray-0_17")]
mod ndarray_0_17;
mod records;
mod strings;
mod times;

pub use block::Slab;
pub(crate) use buffer::{Buffer, Filled, HUGE_PAGE};
pub use memory::SlabBytes;
