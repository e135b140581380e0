//! What `railkit predict` keeps: other people's files, and its own work when something goes wrong.

use std::fs;

use railkit::predictor::Image;

use crate::binary::{fails, succeeds};
use crate::predict::place;
use crate::stored_run::{fixtures, rows};

/// `detections.json`, the COCO file and the list of label files.
const RESULT_FILES: usize = 3;
const PREDICT: [&str; 6] =
    ["predict", "run-v1", "photos", "--output-dir", "found", "--threshold=0.1"];

#[test]
fn only_its_own_files_are_replaced() {
    let folder = fixtures();
    let folder = folder.path();
    place(folder, &["photos/a.png", "photos/b.jpg"]);
    for _ in 0..2 {
        succeeds(folder, &PREDICT);
    }
    let mut edited = fs::read(folder.join("found/b.jpg")).unwrap();
    edited.push(0);
    let photo = fs::read(folder.join("shapes.png")).unwrap();
    for (name, content) in [("a.png", photo), ("b.jpg", edited), ("detections.json", b"[]".into())]
    {
        let file = folder.join("found").join(name);
        fs::write(&file, &content).unwrap();
        let message = fails(folder, &PREDICT);
        assert!(message.contains(name) && message.contains("--force"), "{message}");
        assert_eq!(fs::read(&file).unwrap(), content);
        succeeds(folder, &[&PREDICT[..], &["--force"]].concat());
        assert_ne!(fs::read(&file).unwrap(), content);
    }
}

#[test]
fn earlier_pictures_are_no_input_but_photos_beside_them_are() {
    let folder = fixtures();
    let folder = folder.path();
    place(folder, &["photos/a.png", "photos/second/b.png"]);
    for output in ["photos/first", "photos/second", "photos/second"] {
        let told = succeeds(folder, &["predict", "run-v1", "photos", "--output-dir", output]);
        assert!(told.contains(" 2 images"), "{told}");
    }
}

#[test]
fn a_picture_that_cannot_be_saved_costs_nothing_else() {
    let folder = fixtures();
    let folder = folder.path();
    place(folder, &["photos/a.png", "photos/b.png"]);
    fs::create_dir_all(folder.join("found/a.png")).unwrap();
    assert!(fails(folder, &PREDICT).contains("a.png"));
    assert_eq!(rows(&folder.join("found/detections.json"))[0]["file_name"], "a.png");
    assert!(Image::open(folder.join("found/b.png")).is_ok());
    assert_eq!(fs::read_dir(folder.join("found")).unwrap().count(), 2 + RESULT_FILES);
}

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::HashSet;
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;
    use std::process::{Command, Stdio};

    use super::*;
    use crate::binary::railkit;

    #[test]
    fn odd_names_stay_apart_and_on_their_line_and_a_pipe_is_not_awaited() {
        let folder = fixtures();
        let folder = folder.path();
        place(folder, &["photos/B%E4r.png"]);
        for name in [b"photos/B\xe4r.png", b"photos/B\xfcr.png"] {
            fs::copy(folder.join("shapes.png"), folder.join(OsStr::from_bytes(name))).unwrap();
        }
        assert!(
            Command::new("mkfifo").arg(folder.join("cam\nera.png")).status().unwrap().success()
        );
        let mut command = railkit(folder, &[&PREDICT[..], &["cam\nera.png"]].concat());
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = command.stdout(writer).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert!(String::from_utf8(output.stderr).unwrap().contains(r"cam\nera.png"));
        let rows = rows(&folder.join("found/detections.json"));
        assert_eq!(rows.iter().map(|row| &row["file_name"]).collect::<HashSet<_>>().len(), 3);
    }

    #[test]
    fn a_signal_keeps_what_is_done() {
        let folder = fixtures();
        let folder = folder.path();
        fs::create_dir(folder.join("photos")).unwrap();
        for number in 0..3000 {
            fs::hard_link(
                folder.join("shapes.png"),
                folder.join(format!("photos/{number:04}.png")),
            )
            .unwrap();
        }
        for (signal, status) in [("INT", Some(130)), ("TERM", Some(130)), ("KILL", None)] {
            let mut child = railkit(folder, &PREDICT)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            while !folder.join("found/0000.png").exists() && child.try_wait().unwrap().is_none() {
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            let kill = format!("kill -{signal} {}", child.id());
            assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
            assert_eq!(child.wait().unwrap().code(), status);
            let rows = rows(&folder.join("found/detections.json"));
            let images = rows.iter().map(|row| &row["file_name"]).collect::<HashSet<_>>().len();
            let files = fs::read_dir(folder.join("found")).unwrap().count();
            assert!(
                images + RESULT_FILES == files || (signal == "KILL" && images > 0),
                "{signal}: {images}"
            );
            fs::remove_dir_all(folder.join("found")).unwrap();
        }
    }
}
