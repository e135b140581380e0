//! Layered YAML configs as one tree that knows where each value came from.
