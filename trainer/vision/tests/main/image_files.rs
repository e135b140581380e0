//! Alpha, deep samples, files that are cut off, and writing.

use image::{DynamicImage, ImageBuffer, ImageFormat, Luma, LumaA, Rgb, Rgba};
use railkit_vision::dataset::{ClassFolders, Depth, OnBadFile, Record, Shapes};
use railkit_vision::{Dataset, Image, MAX_PIXELS, Size};

use crate::folder::Folder;
use crate::images::{encoded, pixel};
use crate::tiff_files::tiff;

fn read(image: impl Into<DynamicImage>, format: ImageFormat) -> Image {
    Image::open(Folder::new().write("a", encoded(&image.into(), format))).unwrap()
}

fn is_object(x: u32, y: u32) -> bool {
    (8..11).contains(&x) && (8..11).contains(&y)
}

/// The first channel of the object and of its ground.
fn levels(image: &Image) -> [u8; 2] {
    [pixel(image, 9, 9)[0], pixel(image, 30, 30)[0]]
}

#[test]
fn alpha_is_blended_on_a_ground_that_shows_the_ink() {
    let rgba = |ink, ground| {
        let paint = |x, y| Rgba::<u8>(if is_object(x, y) { ink } else { ground });
        levels(&read(ImageBuffer::from_fn(64, 64, paint), ImageFormat::Png))
    };
    assert_eq!(rgba([0, 0, 0, 255], [0; 4]), [0, 255]);
    assert_eq!(rgba([0, 0, 0, 51], [90, 0, 0, 0]), [204, 255]);
    assert_eq!(rgba([255; 4], [255, 255, 255, 0]), [255, 0]);
    let grey = ImageBuffer::from_fn(64, 64, |x, y| LumaA([0, u16::from(is_object(x, y)) * 65535]));
    assert_eq!(levels(&read(grey, ImageFormat::Png)), [0, 255]);
}

#[test]
fn deep_images_keep_their_contrast() {
    let deep = |object: u16, ground: u16, special: &dyn Fn(u32, u32) -> Option<u16>| {
        let plain = |x, y| if is_object(x, y) { object } else { ground };
        let paint = |x, y| Luma([special(x, y).unwrap_or(plain(x, y))]);
        levels(&read(ImageBuffer::from_fn(64, 64, paint), ImageFormat::Png))
    };
    assert_eq!(deep(7550, 7400, &|_, _| None), [255, 0]);
    assert_eq!(deep(7550, 7400, &|x, y| (x == 50 && y == 3).then_some(60000)), [219, 0]);
    assert_eq!(deep(7550, 7400, &|x, _| (x < 5).then_some(0)), [255, 36]);
    assert_eq!(deep(1, 0, &|_, _| None), [255, 0]);
    assert_eq!(deep(51000, 13000, &|_, _| None), [198, 51]);
    assert_eq!(deep(110 * 257, 100 * 257, &|_, _| None), [110, 100]);

    let float = |object: f32, ground: f32, corner: f32| {
        let value = |x, y| {
            if x + y < 4 {
                corner
            } else if is_object(x, y) {
                object
            } else {
                ground
            }
        };
        let image = ImageBuffer::from_fn(64, 64, |x, y| Rgb([value(x, y); 3]));
        levels(&read(image, ImageFormat::Tiff))
    };
    assert_eq!(float(200.0, 40.0, f32::NAN), [200, 40]);
    assert_eq!(float(0.8, 0.2, f32::INFINITY), [204, 51]);
    assert_eq!(float(21.5, 20.0, -9999.0), [255, 36]);
}

fn inspected(files: impl IntoIterator<Item = std::path::PathBuf>) -> Dataset {
    let records = (0..).zip(files).map(|(id, path)| Record::new(id, path)).collect();
    let mut dataset = Dataset::new("files", Vec::new(), records).unwrap();
    dataset.inspect_images(Depth::Headers, MAX_PIXELS);
    dataset
}

#[test]
fn the_default_inspection_names_every_file_that_is_cut_off() {
    let (folder, shapes) = (Folder::new(), Shapes::default().open().unwrap());
    let picture = shapes.records()[0].image().unwrap();
    let names = ["a.jpg", "a.png", "a.webp", "a.bmp", "a.gif", "a.ppm", "a.tif"];
    let mut wholes = names.map(|name| (name, picture.encode(name).unwrap())).to_vec();
    wholes.push(("b.tif", tiff([20, 20], &[(262, &[1]), (258, &[8])], &[&[9; 400]], false)));
    // The end marker of a thumbnail is not the image's.
    let thumbnail = b"\xff\xe2\0\x06\xff\xd8\xff\xd9";
    wholes.push(("b.jpg", [&wholes[0].1[..2], thumbnail, &wholes[0].1[2..]].concat()));

    let write = |folder_name: &str, change: &dyn Fn(&[u8]) -> Vec<u8>| {
        let file = |(name, bytes): &(_, Vec<_>)| {
            folder.write(&format!("{folder_name}/{name}"), change(bytes))
        };
        inspected(wholes.iter().map(file))
    };
    assert_eq!(write("whole", &|bytes| bytes.to_vec()).problems(), []);
    assert_eq!(write("longer", &|bytes| [bytes, b"a video"].concat()).problems(), []);
    let cut = write("cut", &|bytes| bytes[..bytes.len() - 200].to_vec());
    let message = cut.report_problems(OnBadFile::Stop).unwrap_err().to_string();
    assert!(cut.is_empty() && message.contains("--on-bad-file skip"), "{message}");
    assert!(wholes.iter().all(|(name, _)| message.contains(name)), "{message}");

    assert!(cut.problems().iter().all(|problem| problem.detail.contains("truncated")), "{message}");

    let mut zeroed = wholes[0].1.clone();
    zeroed[2000..].fill(0);
    assert!(inspected([folder.write("zeroed.jpg", zeroed)]).is_empty());
}

#[test]
fn a_foreign_format_is_named() {
    let file = Folder::new();
    let message = Image::open(file.write("a.jpg", b"\0\0\0\x18ftypheic")).unwrap_err().to_string();
    assert!(message.contains("HEIC files are unsupported"), "{message}");
}

#[test]
#[cfg(unix)]
fn a_named_pipe_is_refused_without_waiting() {
    let folder = Folder::new();
    let pipe = folder.path("camera.png");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    assert!(Image::open(&pipe).unwrap_err().to_string().contains("no regular file"));
    assert!(inspected([pipe]).is_empty());
}

#[test]
fn messages_are_short_and_keep_each_name_on_its_line() {
    let name = |index| format!("{index}\nSECOND\x1b{}.png", "x".repeat(100_000)).into();
    let error = inspected((0..50).map(name)).report_problems(OnBadFile::Stop).unwrap_err();
    let message = error.to_string();
    assert!(message.contains("0\\nSECOND\\u{1b}") && message.contains("and 30 more"));
    assert!(message.lines().count() == 23 && message.len() < 30_000);
}

#[test]
fn a_failed_save_leaves_nothing_behind() {
    let (folder, image) = (Folder::new(), Image::filled(Size::new(4, 4), [1, 2, 3]).unwrap());
    folder.write("taken.png/inside", "");
    for name in ["taken.png", "a.unknown", "absent/a.png"] {
        assert!(image.save(folder.path(name)).unwrap_err().to_string().contains(name));
    }
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 1);
}

#[test]
fn gif_and_pnm_files_in_a_data_folder_are_not_refused_by_their_names() {
    let (folder, picture) = (Folder::new(), Image::filled(Size::new(4, 4), [9; 3]).unwrap());
    for name in ["cat/a.gif", "cat/b.ppm", "dog/c.pgm", "dog/c.png"] {
        folder.write(name, picture.encode(name).unwrap());
    }
    let mut dataset = ClassFolders::new(folder.path("")).open().unwrap();
    dataset.inspect_images(Depth::Pixels, MAX_PIXELS);
    assert_eq!(dataset.problems(), []);
    let wanted = ["cat/a.gif", "cat/b.ppm", "dog/c.png"].map(std::path::PathBuf::from);
    assert_eq!(dataset.file_names(), wanted, "a converted copy stands for its original");
}
