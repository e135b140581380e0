//! Where the images of a COCO file lie.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use super::Coco;
use super::entries::ImageEntry;
use crate::Size;
use crate::dataset::files::{Finder, folder_above, name_of, parent_of};
use crate::dataset::{Record, Split};

impl Coco {
    /// A record without objects for each entry.
    pub(super) fn records(&self, images: &[ImageEntry]) -> Vec<Record> {
        let mut finder = Finder::default();
        let folder =
            self.img_folder.clone().unwrap_or_else(|| self.find_images(images, &mut finder));
        let record = |entry: &ImageEntry| {
            let original = entry.original_file.as_ref().filter(|_| self.img_folder.is_none());
            let original = original.map(|path| parent_of(&self.ann_file).join(path));
            let found = (original.filter(|path| path.is_file()))
                .or_else(|| find(&mut finder, &folder, entry.name()));
            let path = found.unwrap_or_else(|| folder.join(entry.name().replace('\\', "/")));
            let size =
                entry.width.zip(entry.height).map(|(w, h)| Size::new(w.0 as u32, h.0 as u32));
            Record {
                size: size.filter(|size| size.area() > 0),
                text_id: entry.id.text(),
                ..Record::new(entry.id.number, path)
            }
        };
        images.iter().map(record).collect()
    }

    /// The usual folder that holds the most of the first images; one named after the split wins a tie.
    fn find_images(&self, images: &[ImageEntry], finder: &mut Finder) -> PathBuf {
        const TRIED: usize = 20;
        let here = parent_of(&self.ann_file);
        let above = folder_above(here);
        let stem = name_of(&self.ann_file.with_extension(""));
        let mut splits = vec![stem.as_str(), stem.rsplit(['_', '-']).next().unwrap_or_default()];
        splits.extend(Split::named_in(&stem).map_or(&[][..], Split::spellings));
        let patterns = ["{}", "images/{}", "{}/images", "{}_images"];
        let by_split = splits.iter().flat_map(|split| patterns.map(|p| p.replace("{}", split)));
        let names: Vec<String> = by_split
            .chain([".", "images", "JPEGImages", "data", "img", "imgs"].map(Into::into))
            .collect();
        let mut best = (0, here.to_owned());
        for (root, name) in [here, &above].iter().flat_map(|r| names.iter().map(move |n| (r, n))) {
            let folder =
                if name == "." { Some(root.to_path_buf()) } else { finder.find(root, name) };
            let Some(folder) = folder else { continue };
            let first = images.iter().take(TRIED);
            let found = first.filter_map(|image| find(finder, &folder, image.name())).count();
            if found > best.0 {
                best = (found, folder);
            }
        }
        best.1
    }
}

/// Label Studio writes the URL that it serves an image at, as in `/data/local-files/?d=my%20cat.jpg`.
fn find(finder: &mut Finder, folder: &Path, name: &str) -> Option<PathBuf> {
    finder.find_moved(folder, name).or_else(|| {
        let path = name.split_once("?d=").map_or(name, |(_, path)| path).split('?').next()?;
        let decoded = percent_decode_str(path).decode_utf8().ok().filter(|path| path != name)?;
        finder.find_moved(folder, &decoded)
    })
}
