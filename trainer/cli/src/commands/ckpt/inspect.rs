//! `railkit ckpt inspect`.

use std::io::{BufWriter, Write};

use anyhow::Result;
use indicatif::{HumanBytes, HumanCount};
use railkit_checkpoint::Checkpoint;
use serde_json::{Map, json};

use crate::console::{printable, printable_json, printable_lines, stdout};
use crate::digest::sha256;

/// Metadata such as a whole config is cut to this many characters in the table.
const SHOWN_CHARACTERS: usize = 100;

pub(super) fn print_json(checkpoint: &Checkpoint) -> Result<()> {
    checkpoint.verify_whole_file()?;
    let mut tensors = Map::new();
    for (name, info) in checkpoint.tensors() {
        tensors.insert(
            name.into(),
            json!([info.dtype.name(), info.shape, sha256(checkpoint.read(name)?.bytes())]),
        );
    }
    let listing = json!({"tensors": tensors, "metadata": checkpoint.metadata()});
    Ok(writeln!(stdout(), "{}", printable_json(&listing.to_string()))?)
}

pub(super) fn print_table(checkpoint: &Checkpoint, verify: bool) -> Result<()> {
    if verify {
        checkpoint.verify_whole_file()?;
        checkpoint.tensors().try_for_each(|(name, _)| checkpoint.read(name).map(drop))?;
    }
    let mut out = BufWriter::new(stdout());
    let width = checkpoint
        .tensors()
        .map(|(name, _)| name.chars().count())
        .max()
        .unwrap_or(0)
        .min(SHOWN_CHARACTERS);
    for (name, info) in checkpoint.tensors() {
        writeln!(out, "{:width$}  {:8}  {:?}", printable(name), info.dtype, info.shape)?;
    }
    for (key, value) in checkpoint.metadata() {
        let value = printable_lines(&value.to_string());
        writeln!(
            out,
            "{} = {}",
            printable(key),
            console::truncate_str(&value, SHOWN_CHARACTERS, "...")
        )?;
    }
    let elements = HumanCount(checkpoint.tensors().map(|(_, info)| info.elements() as u64).sum());
    let bytes = HumanBytes(checkpoint.tensors().map(|(_, info)| info.bytes() as u64).sum());
    let version = checkpoint
        .version()
        .map(|version| format!(" (railkit format {version})"))
        .unwrap_or_default();
    let verified = if verify { "; all data read, no checksum fails" } else { "" };
    writeln!(
        out,
        "{}{version}: {} tensors, {elements} elements, {bytes}{verified}",
        checkpoint.format(),
        checkpoint.tensors().len()
    )?;
    Ok(out.flush()?)
}
