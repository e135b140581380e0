//! The files in `record/`, which stand for the released commit where a checkout has no history.
//!
//! The ignored tests compare them with that commit. With `RECORD=write` they rewrite them.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::blocks::{self, Block};
use crate::interface;
use crate::program::succeeds;

const COMMIT: &str = "289ee02";

/// The lines of a recorded list, less those that the changelog gives up with `<!-- withdraws LINE -->`.
pub fn promised(name: &str) -> Vec<String> {
    let changelog = fs::read_to_string(blocks::changelog()).unwrap();
    let is_kept = |line: &&str| !changelog.contains(&format!("<!-- withdraws {line} -->"));
    let list = fs::read_to_string(path(name)).unwrap();
    assert!(!list.is_empty(), "record/{name} is empty");
    list.lines().filter(is_kept).map(String::from).collect()
}

fn path(name: &str) -> PathBuf {
    blocks::folder().join("record").join(name)
}

fn git(words: &[&str]) -> String {
    succeeds(Command::new("git").current_dir(blocks::folder().join("../..")).args(words))
}

fn compare_or_write(name: &str, text: &str) {
    if std::env::var("RECORD").is_ok_and(|wish| wish == "write") {
        fs::write(path(name), text).unwrap();
    }
    assert!(fs::read_to_string(path(name)).unwrap() == text, "record/{name} is not {COMMIT}'s");
}

#[test]
#[ignore = "needs the git history"]
fn the_recorded_blocks_are_the_commits() {
    let mut page = format!("# The code in the manual of {COMMIT}\n\nGenerated; do not edit.\n");
    for file in git(&["ls-tree", "-r", "--name-only", COMMIT]).lines() {
        let text = || git(&["show", &format!("{COMMIT}:{file}")]);
        let whole = |language: &str| {
            vec![Block { place: file.into(), language: language.into(), text: text() }]
        };
        let is_example = file.contains("/examples/") || file.contains("/recipes/");
        let found = match file.rsplit('.').next() {
            Some("md") => blocks::fenced(file, &text()).into_iter().map(|(_, it)| it).collect(),
            Some("rs") if is_example => whole("rust"),
            Some("yml" | "yaml") if is_example => whole("yaml"),
            _ => Vec::new(),
        };
        for Block { place, language, text } in found {
            if ["rust", "sh", "yaml"].iter().any(|tested| language.starts_with(tested)) {
                page += &format!("\n## {place}\n\n```{language}\n{text}```\n");
            }
        }
    }
    compare_or_write("blocks.md", &page);
}

#[test]
#[ignore = "needs the git history, and builds the released binary"]
fn the_recorded_commands_and_keys_are_the_commits() {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(COMMIT);
    fs::create_dir_all(&folder).unwrap();
    git(&["archive", "--output", folder.join("source.tar").to_str().unwrap(), COMMIT]);
    succeeds(Command::new("tar").current_dir(&folder).args(["-xf", "source.tar"]));
    let mut build = Command::new(env!("CARGO"));
    build.current_dir(&folder).args(["build", "--locked", "--workspace", "--bin=railkit"]);
    build.args(["--target-dir=target", "--config=profile.dev.package.railkit-kernels.opt-level=0"]);
    succeeds(&mut build);

    let railkit = || Command::new(folder.join("target/debug/railkit"));
    let text = |lines: BTreeSet<String>| lines.into_iter().map(|l| l + "\n").collect::<String>();
    compare_or_write("commands.txt", &text(interface::commands(&railkit)));
    compare_or_write("keys.txt", &text(interface::keys(&railkit)));
}
