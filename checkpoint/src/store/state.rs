use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::layout;
use crate::error::{AtPath, refusal};
use crate::formats::safetensors;
use crate::source::Source;
use crate::{Checkpoint, Error, FORMAT_VERSION, Fault, Result, Weights, limits};

pub(crate) const MANIFEST: &str = "state.json";

/// Which way a metric improves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Goal {
    /// Higher is better, as for accuracy.
    #[default]
    Max,
    /// Lower is better, as for a loss.
    Min,
}

/// Everything that resuming at one step needs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// Orders the states and names their folders.
    pub step: u64,
    /// What [`Retention::best`](crate::Retention::best) ranks by. A value that is not finite counts as none.
    pub metric: Option<f64>,
    /// Each becomes `NAME.safetensors`. Prediction looks for `ema`, then `model`.
    pub files: BTreeMap<String, Weights>,
}

/// Lists a state's files with their headers' checksums, so that a missing or exchanged file is noticed.
#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    version: u32,
    step: u64,
    pub metric: Option<f64>,
    pub goal: Goal,
    files: BTreeMap<String, u32>,
    checksum: u32,
}

impl Manifest {
    pub fn read(state: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let path = state.join(MANIFEST);
        let read = || {
            let source = Source::open(&path)?;
            limits::HEADER_BYTES.check(source.len())?;
            let text = source.to_vec()?;
            let Versioned { version } = serde_json::from_slice(&text).map_err(Fault::malformed)?;
            if version > FORMAT_VERSION {
                return Err(Fault::NewerVersion(version));
            }
            let mut manifest: Self = serde_json::from_slice(&text).map_err(Fault::malformed)?;
            manifest.metric = manifest.metric.map(|near| exact_metric(&text, near).unwrap_or(near));
            if manifest.checksum == manifest.sum() {
                Ok(manifest)
            } else {
                Err(Fault::Checksum("the list of files".into()))
            }
        };
        read().map_err(|fault| fault.at(&path))
    }

    fn sum(&self) -> u32 {
        let mut crc = crc32fast::Hasher::new();
        crc.update(&self.step.to_le_bytes());
        crc.update(self.metric.map(f64::to_le_bytes).as_slice().as_flattened());
        self.files.keys().for_each(|name| crc.update(name.as_bytes()));
        crc.finalize()
    }
}

/// The checksum covers the metric's bits, and `serde_json` may read the last of them wrongly, unless
/// a feature is on that would slow down the whole program's JSON. So its digits are read again.
fn exact_metric(manifest: &[u8], near: f64) -> Option<f64> {
    str::from_utf8(manifest).ok()?.split("\"metric\"").find_map(|rest| {
        let digits = rest.trim_start().strip_prefix(':')?.split([',', '}']).next()?.trim();
        digits.parse().ok().filter(|_| serde_json::from_str(digits).ok() == Some(near))
    })
}

impl State {
    /// Reads the state in a folder such as `checkpoints/step-00000100`, checking every checksum.
    pub fn load(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let manifest = Manifest::read(folder)?;
        let mut files = BTreeMap::new();
        for (name, checksum) in manifest.files {
            let checkpoint = Checkpoint::open(file_in(folder, &name).reading(folder)?)?;
            if checkpoint.contents.header_checksum != Some(checksum) {
                return Err(Fault::malformed("it is not the file that was saved with this state")
                    .at(checkpoint.path()));
            }
            files.insert(name, checkpoint.load()?);
        }
        Ok(Self { step: manifest.step, metric: manifest.metric, files })
    }

    pub(super) fn write(&self, store: &Path, goal: Goal) -> Result<()> {
        let target = layout::path_of(store, self.step);
        refuse_newer(&target)?;
        let write = |folder: &Path| {
            let metric = self.metric.filter(|metric| metric.is_finite());
            let mut manifest = Manifest {
                version: FORMAT_VERSION,
                step: self.step,
                metric,
                goal,
                files: BTreeMap::new(),
                checksum: 0,
            };
            let mut written = Vec::new();
            for (name, weights) in &self.files {
                let file = File::create_new(file_in(folder, name)?)?;
                manifest.files.insert(name.clone(), safetensors::write(weights, &file)?);
                written.push(file);
            }
            manifest.checksum = manifest.sum();
            let mut file = File::create_new(folder.join(MANIFEST))?;
            writeln!(file, "{}", serde_json::to_string_pretty(&manifest)?)?;
            written.iter().chain([&file]).try_for_each(File::sync_all)
        };
        layout::publish(store, self.step, write).writing(&target)
    }
}

/// Fails if a later railkit wrote the state in `folder`, and for no other reason.
pub(crate) fn refuse_newer(folder: &Path) -> Result<()> {
    let newer = match Manifest::read(folder) {
        Err(error) => Some(error).filter(Error::is_newer),
        Ok(manifest) => (manifest.files.keys())
            .filter_map(|name| Checkpoint::open(file_in(folder, name).ok()?).err())
            .find(Error::is_newer),
    };
    newer.map_or(Ok(()), Err)
}

fn file_in(folder: &Path, name: &str) -> io::Result<PathBuf> {
    if name.contains(['/', '\\', ':']) {
        return Err(refusal(format!("`{name}` is not a plain file name")));
    }
    Ok(folder.join(format!("{name}.safetensors")))
}

/// What [`newest_intact`] found.
#[derive(Debug)]
#[non_exhaustive]
pub struct Recovery {
    /// The state and its folder; `None` if nothing was ever saved.
    pub state: Option<(PathBuf, State)>,
    /// Why each newer state was passed over. Tell the user.
    pub damaged: Vec<Error>,
}

/// Loads the newest state in a [`Store`](crate::Store)'s folder whose checksums all hold. It changes nothing on disk.
///
/// It is an error if there are states and none is intact, or if one is reached that a later railkit wrote.
pub fn newest_intact(folder: impl AsRef<Path>) -> Result<Recovery> {
    let folder = folder.as_ref();
    let mut damaged = Vec::new();
    for path in layout::states(folder).reading(folder)?.into_values().rev() {
        match State::load(&path) {
            Ok(state) => return Ok(Recovery { state: Some((path, state)), damaged }),
            // The state may be sound, and going back would later overwrite it.
            Err(error) if !error.is_damage() => return Err(error),
            Err(error) => damaged.push(error),
        }
    }
    if damaged.is_empty() {
        Ok(Recovery { state: None, damaged })
    } else {
        Err(Error::AllDamaged { path: folder.to_owned(), damaged })
    }
}
