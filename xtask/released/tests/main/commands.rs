//! The released commands and flags.

use crate::program::{errors, railkit};
use crate::{blocks, record};

/// The exit status of a wrong command line.
const USAGE: Option<i32> = Some(2);

/// The parser is asked, and not the help, so a flag may be hidden or become an alias.
#[test]
fn every_flag_is_still_taken() {
    let folder = tempfile::tempdir().unwrap();
    let is_taken = |line: &String| {
        let words = line.strip_suffix(" VALUE");
        let mut command = railkit(folder.path());
        let output = command.args(words.unwrap_or(line).split(' ')).arg("-h").output().unwrap();
        output.status.success() || words.is_some() && errors(&output).contains("required for")
    };
    let mut refused = record::promised("commands.txt");
    refused.retain(|line| !is_taken(line));
    assert!(refused.is_empty(), "no longer taken: {refused:#?}");
}

#[test]
fn every_command_line_is_still_understood() {
    let folder = tempfile::tempdir().unwrap();
    let mut count = 0;
    for block in blocks::current("sh") {
        for line in block.text.replace("\\\n", " ").lines() {
            let words = shlex::split(line).unwrap();
            let is_program = |word: &String| word.rsplit('/').next() == Some("railkit");
            let start =
                words.iter().position(is_program).filter(|&at| at == 0 || words[at - 1] != "-p");
            let Some(start) = start else { continue };
            let mut command = railkit(folder.path());
            command.args(&words[start + 1..]);
            // Most fail for want of their inputs. This stops the others before they train.
            if words[start + 1] == "train" {
                command.args(["-u", "stop_here=true"]);
            }
            let output = command.output().unwrap();
            assert_ne!(output.status.code(), USAGE, "{}: {}", block.place, errors(&output));
            assert!(matches!(output.status.code(), Some(0 | 1)), "{line}: {}", errors(&output));
            count += 1;
        }
    }
    assert!(count > 30, "only {count} command lines were found");
}
