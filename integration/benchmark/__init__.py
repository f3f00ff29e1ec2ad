"""Times hyperslab against other Zarr libraries. The command is `integration/bench`."""
