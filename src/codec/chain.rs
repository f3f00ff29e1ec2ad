//! The codecs between the bytes of a chunk and its stored object.
