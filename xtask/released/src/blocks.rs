//! The code blocks of the released manual, and the changelog's upgraded forms of them.

use std::fs;
use std::path::{Path, PathBuf};

/// A fenced block, or a whole example file.
pub struct Block {
    /// `PATH:LINE` in the released commit, or the path of a whole file.
    pub place: String,
    /// What follows the opening fence, such as `rust,ignore`.
    pub language: String,
    pub text: String,
}

/// The folder of this crate.
pub fn folder() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn changelog() -> PathBuf {
    folder().join("../../CHANGELOG.md")
}

/// The released blocks of one language. A block of the changelog that follows the line
/// `<!-- replaces PLACE -->` stands in for the one at that place.
pub fn current(language: &str) -> Vec<Block> {
    let mut blocks = labelled(&folder().join("record/blocks.md"), "## ", "");
    for upgraded in labelled(&changelog(), "<!-- replaces ", " -->") {
        let Some(block) = blocks.iter_mut().find(|block| block.place == upgraded.place) else {
            panic!("the changelog replaces {}, which record/blocks.md lacks", upgraded.place);
        };
        block.text = upgraded.text;
    }
    blocks.retain(|block| block.language.split(',').next() == Some(language));
    assert!(!blocks.is_empty(), "record/blocks.md has no {language} block");
    blocks
}

/// The blocks of a page that have their place on the line before them, between these two texts.
fn labelled(page: &Path, before: &str, after: &str) -> Vec<Block> {
    let page = fs::read_to_string(page).unwrap();
    let lines: Vec<_> = page.lines().collect();
    let label = |(line, block): (usize, Block)| {
        let label = lines[..line - 1].iter().rfind(|line| !line.is_empty())?;
        Some(Block { place: label.strip_prefix(before)?.strip_suffix(after)?.into(), ..block })
    };
    fenced("", &page).into_iter().filter_map(label).collect()
}

/// Every fenced block of the page at `path`, with the number of its opening line.
pub fn fenced(path: &str, page: &str) -> Vec<(usize, Block)> {
    let (mut blocks, mut lines) = (Vec::new(), page.lines().zip(1..));
    while let Some((line, number)) = lines.next() {
        let Some(language) = line.strip_prefix("```") else { continue };
        let inside = lines.by_ref().take_while(|(line, _)| *line != "```");
        let text = inside.map(|(line, _)| format!("{line}\n")).collect();
        let place = format!("{path}:{number}");
        blocks.push((number, Block { place, language: language.into(), text }));
    }
    blocks
}
