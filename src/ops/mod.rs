//! Work on whole arrays and groups, in bounded memory.

mod copy;
mod cut;
mod diff;
mod export;
mod inventory;
mod progress;
mod verify;

pub use copy::{CopyBuilder, copy};
pub use diff::{DiffBuilder, Difference, diff};
pub use export::Bundle;
pub use progress::Progress;
pub use verify::{Finding, Report, VerifyBuilder, verify};
