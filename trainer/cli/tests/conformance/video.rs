//! `railkit predict` on videos, with the installed ffmpeg.

use std::fs;
use std::path::Path;
use std::process::Command;

use railkit::predictor::Image;
use serde_json::{Value, json};

use crate::output;

fn ffmpeg(folder: &Path, line: &str) {
    output(Command::new("ffmpeg").current_dir(folder).args(["-v", "error"]).args(line.split(' ')));
}

/// The exit status, the summary and the rows.
fn predict(folder: &Path, inputs: &[&str]) -> (Option<i32>, Value, Vec<Value>) {
    let run = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/run-v1");
    let mut command = Command::new(env!("CARGO_BIN_EXE_railkit"));
    command.current_dir(folder).arg("predict").arg(run).args(inputs);
    let flags = "--output-dir found --json --threshold 0 --max-detections 1";
    let output = command.args(flags.split(' ')).output().unwrap();
    let rows = serde_json::from_slice(&fs::read(folder.join("found/detections.json")).unwrap());
    (output.status.code(), serde_json::from_slice(&output.stdout).unwrap(), rows.unwrap())
}

fn folder_with_shapes() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let shapes = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/shapes.png");
    fs::copy(shapes, folder.path().join("shapes.png")).unwrap();
    folder
}

#[test]
#[ignore = "needs ffmpeg"]
fn each_frame_has_its_own_time_and_the_boxes_of_its_picture() {
    let folder = folder_with_shapes();
    let folder = folder.path();
    // Lossless, at 10 frames a second, with a pause of half a second after the third.
    let pause = r"setpts=PTS+gte(N\,3)*0.5/TB -vsync passthrough";
    ffmpeg(
        folder,
        &format!(
            "-loop 1 -framerate 10 -i shapes.png -frames:v 6 -vf {pause} -c:v png file:a:b.mkv"
        ),
    );
    // The second call replaces its own video, and does not take it as an input.
    predict(folder, &["a:b.mkv"]);
    let (status, summary, rows) = predict(folder, &["shapes.png", "**/a:b*", "--save-txt"]);
    assert_eq!((status, &summary["frames"], &summary["images"]), (Some(0), &json!(6), &json!(1)));
    for (number, (row, time)) in rows[1..].iter().zip([0.0, 0.1, 0.2, 0.8, 0.9, 1.0]).enumerate() {
        assert_eq!((&row["frame"], &row["time"]), (&json!(number), &json!(time)));
        assert_eq!((&row["bbox"], &row["score"]), (&rows[0]["bbox"], &rows[0]["score"]));
    }
    assert!(folder.join("found/yolo/labels/a_b@000005.txt").is_file());

    ffmpeg(folder, "-i file:found/a:b.mkv.mp4 -vsync passthrough frame%d.png");
    assert!(folder.join("frame11.png").exists() && !folder.join("frame12.png").exists());
    let [frame, drawn, plain] = ["frame11.png", "found/shapes.png", "shapes.png"]
        .map(|it| Image::open(folder.join(it)).unwrap());
    let distance = |other: &Image| -> u64 {
        frame
            .pixels()
            .iter()
            .zip(other.pixels())
            .map(|(a, &b)| u64::from(a.abs_diff(b)).pow(2))
            .sum()
    };
    assert!(distance(&drawn) < distance(&plain));
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_turned_video_with_odd_sides_comes_out_upright() {
    let folder = folder_with_shapes();
    let folder = folder.path();
    ffmpeg(folder, "-loop 1 -i shapes.png -frames:v 2 -vf scale=63:41 -c:v png flat.mov");
    let mut file = fs::read(folder.join("flat.mov")).unwrap();
    // The track's matrix, as a phone writes it for a quarter turn.
    let matrix = file.windows(4).position(|bytes| bytes == b"tkhd").unwrap() + 44;
    let turn = [0, 1 << 16, 0, -1 << 16, 0].map(i32::to_be_bytes);
    file[matrix..][..20].copy_from_slice(turn.as_flattened());
    fs::write(folder.join("turned.mov"), file).unwrap();
    assert_eq!(predict(folder, &["turned.mov"]).0, Some(0));
    ffmpeg(folder, "-i found/turned.mov.mp4 -frames:v 1 frame.png");
    assert_eq!(Image::open(folder.join("frame.png")).unwrap().size().to_string(), "42x64");
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_damaged_video_is_named_and_keeps_the_frames_before_the_damage() {
    let folder = folder_with_shapes();
    let folder = folder.path();
    ffmpeg(folder, "-loop 1 -i shapes.png -frames:v 20 -c:v png -movflags faststart whole.mov");
    let whole = fs::read(folder.join("whole.mov")).unwrap();
    fs::write(folder.join("half.mov"), &whole[..whole.len() / 2]).unwrap();
    fs::write(folder.join("text.mp4"), "no video").unwrap();
    let (status, summary, rows) = predict(folder, &["half.mov", "text.mp4", "whole.mov"]);
    let failed =
        summary["failed"].as_array().unwrap().iter().map(|it| it["error"].as_str().unwrap());
    let [half, text] = failed.collect::<Vec<_>>()[..] else { panic!("{summary}") };
    assert!(half.starts_with("half.mov is damaged") && text.starts_with("text.mp4 is damaged"));
    let frames = |name: &str| rows.iter().filter(|row| row["file_name"] == name).count();
    assert!(
        status == Some(1) && (5..15).contains(&frames("half.mov")) && frames("whole.mov") == 20
    );
}
