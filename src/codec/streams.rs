//! The compressors, with the contexts that a thread reuses.
