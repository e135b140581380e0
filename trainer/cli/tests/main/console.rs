//! What reaches the terminal and the log, and the exit status when nobody reads it.

use std::fs;
use std::path::Path;

use crate::binary::{fails, railkit, succeeds};

const TINY: &str = "-c shapes --image-size 64 -u train_dataloader.dataset.images=4 \
    val_dataloader.dataset.images=2 train_dataloader.total_batch_size=2";

fn words<'a>(command: &'a str, more: &[&'a str]) -> Vec<&'a str> {
    command.split(' ').chain(TINY.split_whitespace()).chain(more.iter().copied()).collect()
}

#[cfg(unix)]
#[test]
fn names_are_escaped_on_both_streams() {
    let folder = tempfile::tempdir().unwrap();
    let name = "a\u{1b}[31m\nSECOND\u{202e}.yml";
    fs::write(folder.path().join(name), "__include__: ['builtin:shapes.yml']\nepochs: 2").unwrap();
    let missing = format!("no-{name}");
    for text in [
        succeeds(folder.path(), &["config", "check", name]),
        succeeds(folder.path(), &["config", "explain", name, "epochs"]),
        fails(folder.path(), &["config", "show", &missing]),
        fails(folder.path(), &["ckpt", "inspect", &missing]),
        fails(folder.path(), &["list", "components", name]),
        fails(folder.path(), &[name]),
    ] {
        assert!(text.contains(r"nSECOND\u{202e}.yml"), "{text}");
        assert!(!text.contains('\u{1b}') && !text.contains("\nSECOND"), "{text}");
    }
}

#[test]
fn credentials_reach_neither_stream() {
    let (here, url) = (Path::new("."), "tuning=https://ann:made-up@example.org/w.pt");
    for text in [
        succeeds(here, &["config", "show", "shapes", "-u", url]),
        succeeds(here, &["config", "show", "shapes", "--json", "-u", url]),
        succeeds(here, &["config", "diff", "shapes", "-u", url]),
        succeeds(here, &["config", "explain", "shapes", "tuning", "-u", url]),
        fails(here, &["config", "check", "shapes", "-u", &format!("x{url}")]),
        fails(here, &["config", "check", "shapes", url]),
    ] {
        assert!(text.contains("https://example.org/w.pt") && !text.contains("made-up"), "{text}");
    }
}

#[test]
fn a_log_opens_with_the_date_the_version_and_the_command_line() {
    let folder = tempfile::tempdir().unwrap();
    let train = words("train -d cpu --threads 1 --epochs 1", &["--output-dir", "my run"]);
    succeeds(folder.path(), &train);
    let log = fs::read_to_string(folder.path().join("my run/logs/rank0.log")).unwrap();
    let [first, second] = [0, 1].map(|line| log.lines().nth(line).unwrap());
    let (date, version) = first.split_once("  ").unwrap();
    jiff::Timestamp::strptime("%Y-%m-%d %H:%M:%S %:z", date).unwrap();
    assert_eq!(version, concat!("railkit ", env!("CARGO_PKG_VERSION")));
    assert_eq!(shlex::split(second).unwrap()[2..], train);
}

#[test]
fn a_closed_pipe_cuts_no_work_short() {
    let folder = tempfile::tempdir().unwrap();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let preview = railkit(folder.path(), &words("data preview", &[])).stdout(writer).status();
    assert!(preview.unwrap().success());
    assert!(folder.path().join("preview/train_1.jpg").is_file());
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_is_lost_is_a_failure() {
    let full = fs::File::create("/dev/full").unwrap();
    let output = railkit(Path::new("."), &["list", "recipes"]).stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("standard output"));
}

#[test]
fn a_preview_replaces_only_previews() {
    let folder = tempfile::tempdir().unwrap();
    let (preview, second) = (words("data preview", &[]), folder.path().join("preview/train_1.jpg"));
    succeeds(folder.path(), &preview);
    succeeds(folder.path(), &preview);
    let edited = [fs::read(&second).unwrap(), b"a note".into()].concat();
    fs::write(&second, edited).unwrap();
    assert!(fails(folder.path(), &preview).contains("train_1.jpg"));
    fs::write(&second, "mine").unwrap();
    let error = fails(folder.path(), &preview);
    assert!(error.contains("train_1.jpg") && error.contains("--force"), "{error}");
    assert_eq!(fs::read(&second).unwrap(), b"mine");
    succeeds(folder.path(), &words("data preview", &["--force"]));
    railkit::vision::Image::open(&second).unwrap();
}
