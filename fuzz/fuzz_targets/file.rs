//! An npy, npz, safetensors, IDX or zip file, or an index of shards.
#![no_main]

use hyperslab::{Location, Slab};
use hyperslab_fuzz::{block_on, explore};
use libfuzzer_sys::fuzz_target;

fuzz_target!(|input: &[u8]| {
    if let Ok(slab) = Slab::from_npy(input.to_vec())
        && let Ok(written) = slab.to_npy()
    {
        assert_eq!(Slab::from_npy(written).unwrap(), slab);
    }
    block_on(explore(Location::from_bytes(input.to_vec())));
});
