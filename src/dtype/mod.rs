//! Data types, fill values and the Rust types that stand for them.
