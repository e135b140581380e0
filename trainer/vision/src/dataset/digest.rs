//! Telling images apart by their content.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use rayon::prelude::*;
use xxhash_rust::xxh3::Xxh3Default;

use super::{Dataset, Record};

impl Record {
    /// The XXH3-128 hash of the image file, after [`Dataset::hash_images`]. A generated or an
    /// unreadable image has none.
    pub fn digest(&self) -> Option<u128> {
        self.digest
    }
}

impl Dataset {
    /// Reads every image file that has no [digest](Record::digest) yet.
    pub fn hash_images(&mut self) {
        let lacks_one =
            |record: &&mut Record| record.digest.is_none() && record.painted_from.is_none();
        self.records.par_iter_mut().filter(lacks_one).for_each(|record| {
            // Inspection names the files that cannot be read.
            record.digest = hash_file(&record.path);
        });
    }

    /// A hash of the images, their order and their labels, but not of the folder that they lie in.
    pub fn fingerprint(&self) -> u64 {
        let mut hasher = Xxh3Default::new();
        for category in &self.categories {
            hasher.update(&(category.name.len() as u64).to_le_bytes());
            hasher.update(category.name.as_bytes());
        }
        for record in &self.records {
            let content = record.digest.or(record.painted_from.map(u128::from));
            hasher.update(&content.unwrap_or(0).to_le_bytes());
            let sides = record.size.map_or([0; 2], |size| [size.width, size.height].map(u64::from));
            let class = record.class.map_or(u64::MAX, |class| class as u64);
            let objects = record.annotations.iter().flat_map(|object| {
                let marks = [object.class as u64, object.crowd.into(), object.difficult.into()];
                object.bbox.map(f64::to_bits).into_iter().chain(marks)
            });
            let counts = [class, record.annotations.len() as u64];
            for number in sides.into_iter().chain(counts).chain(objects) {
                hasher.update(&number.to_le_bytes());
            }
        }
        hasher.digest()
    }
}

fn hash_file(path: &Path) -> Option<u128> {
    // Opening a named pipe would wait for a writer.
    let mut file = path.is_file().then(|| File::open(path))?.ok()?;
    let mut hasher = Xxh3Default::new();
    let mut buffered = io::BufWriter::with_capacity(1 << 17, &mut hasher);
    io::copy(&mut file, &mut buffered).and_then(|_| buffered.flush()).ok()?;
    drop(buffered);
    Some(hasher.digest128())
}
