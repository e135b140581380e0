//! What the released manual shows still works. `docs/checks.md` says how to upgrade an example.

#[path = "../../src/blocks.rs"]
mod blocks;
mod commands;
mod configs;
mod examples;
mod interface;
mod program;
mod record;
