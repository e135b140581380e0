//! Seekable sample orders, exact shards and a deterministic parallel reader.
