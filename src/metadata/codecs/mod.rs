//! The settings of filters and compressors.
