//! A scratch folder with small data sets, on which runs take a moment.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use railkit_vision::dataset::Shapes;
use serde_json::{Value, json};

use crate::binary::{fails, railkit};

/// The recipe in `tiny.yml`.
const TINY: &str = "\
__include__: ['builtin:centernet_r18.yml']
pretrained: false
epochs: 1
image_size: [32, 32]
CenterNet: {backbone: TinyNet, neck: 8}
TinyNet: {width: 4, stages: 2}
train_dataloader: {total_batch_size: 2}
";

pub struct Project(tempfile::TempDir);

impl Project {
    pub fn new() -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        fs::write(project.path("tiny.yml"), TINY).unwrap();
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Writes the pictures with these `numbers`, each always the same, as a COCO split of `set`.
    pub fn write(&self, set: &str, split: &str, numbers: Range<i64>) {
        let mut shapes = Shapes::default();
        (shapes.images, shapes.width, shapes.height) = (numbers.end as usize - 1, 32, 32);
        shapes.write(&self.path(set), split).unwrap();
        for number in 1..numbers.start {
            fs::remove_file(self.path(&format!("{set}/{split}/{number:06}.png"))).unwrap();
        }
        self.edit(&format!("{set}/{split}.json"), |file| {
            for (list, key) in [("images", "id"), ("annotations", "image_id")] {
                let rows = file[list].as_array_mut().unwrap();
                rows.retain(|row| numbers.contains(&row[key].as_i64().unwrap()));
            }
        });
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }

    pub fn edit(&self, name: &str, change: impl FnOnce(&mut Value)) {
        let mut content = self.json(name);
        change(&mut content);
        fs::write(self.path(name), content.to_string()).unwrap();
    }

    /// All that `railkit train WORDS` prints. It must succeed.
    pub fn train(&self, words: &str) -> String {
        self.train_in(self.0.path(), words)
    }

    pub fn train_in(&self, folder: &Path, words: &str) -> String {
        let output = railkit(folder, &command(words)).output().unwrap();
        let text = String::from_utf8([output.stderr, output.stdout].concat()).unwrap();
        assert!(output.status.success(), "{words}: {text}");
        text
    }

    /// The error of `railkit train WORDS`.
    pub fn refusal(&self, words: &str) -> String {
        let text = fails(self.0.path(), &command(words));
        text[text.find("error").unwrap()..].to_owned()
    }

    /// The images that have results in `file`.
    pub fn scored(&self, file: &str) -> BTreeSet<i64> {
        let rows = self.json(file);
        rows.as_array().unwrap().iter().map(|row| row["image_id"].as_i64().unwrap()).collect()
    }

    /// The numbers of the pictures that a run has recorded for `split`.
    pub fn recorded(&self, run: &str, split: &str) -> BTreeSet<i64> {
        let record = self.json(&format!("{run}/split.json"));
        let own =
            record["images"].as_array().unwrap().iter().filter(|row| row["split"] == json!(split));
        let stem =
            |row: &Value| Path::new(row["file"].as_str()?).file_stem()?.to_str()?.parse().ok();
        own.map(|row| stem(row).unwrap()).collect()
    }

    pub fn config(&self, run: &str) -> Value {
        railkit_config::Loader::new().load(self.path(run).join("config.yaml")).unwrap().to_value()
    }
}

pub fn command(words: &str) -> Vec<&str> {
    "train -d cpu --threads 1".split(' ').chain(words.split(' ')).collect()
}
