//! The filters and checksums of numcodecs.
