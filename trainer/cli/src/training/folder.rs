//! Which folder a run writes to.

use std::path::{Path, PathBuf};

use railkit_trainer::Collective;

use super::{Request, Resume};
use crate::recipe::{SAVED, Settings};

/// The folder that was asked for, before anyone has looked whether it is taken.
pub enum Wanted {
    /// The user named it, so it is this one or none.
    Exactly(PathBuf),
    /// A default, which gets a number if it is taken.
    OrNumbered(PathBuf),
}

impl Wanted {
    pub fn new(request: &Request, settings: &Settings) -> Self {
        let continued = match &request.resume {
            Resume::From(checkpoint) if !settings.test_only && request.folds.is_empty() => {
                run_folder_of(checkpoint)
            }
            _ => None,
        };
        match (request.output_dir.clone().or(continued), settings.output_dir.clone()) {
            (Some(named), _) => Self::Exactly(named),
            (None, usual) => {
                Self::OrNumbered(usual.unwrap_or_else(|| Path::new("runs").join(&request.name)))
            }
        }
    }

    pub fn path(&self) -> &Path {
        let (Self::Exactly(path) | Self::OrNumbered(path)) = self;
        path
    }

    /// The first free one of `DIR`, `DIR-2`, `DIR-3`, ...; the last taken one for a bare `-r`.
    pub fn choose(&self, resume: &Resume, collective: &dyn Collective) -> anyhow::Result<PathBuf> {
        let Self::OrNumbered(base) = self else { return Ok(self.path().to_owned()) };
        let numbered = |number: u64| {
            let mut name = base.components().collect::<PathBuf>().into_os_string();
            name.extend((number > 1).then(|| std::ffi::OsString::from(format!("-{number}"))));
            PathBuf::from(name)
        };
        let has_entries =
            |folder: PathBuf| folder.read_dir().is_ok_and(|mut entries| entries.next().is_some());
        let taken = (1..).take_while(|number| has_entries(numbered(*number))).count() as u64;
        let number = if *resume == Resume::Newest { taken.max(1) } else { taken + 1 };
        // Rank 0 decides, as it alone writes there.
        let numbers =
            collective.all_gather(&number.to_le_bytes()).map_err(anyhow::Error::from_boxed)?;
        Ok(numbered(u64::from_le_bytes(numbers[0].as_slice().try_into()?)))
    }
}

pub fn fold_folder(fold: usize) -> String {
    format!("fold{fold}")
}

/// The run folder that a checkpoint, or a file of one, lies in.
pub fn run_folder_of(checkpoint: &Path) -> Option<PathBuf> {
    let is_run =
        |folder: &&Path| folder.join(SAVED).is_file() && folder.join("checkpoints").is_dir();
    let folder = checkpoint.ancestors().take(4).find(is_run)?;
    Some(if folder.as_os_str().is_empty() { ".".into() } else { folder.to_owned() })
}

/// Why `folder` cannot be written to, found without making it.
pub fn unwritable(folder: &Path) -> Option<String> {
    let nearest = folder.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."));
    let cause = match nearest.is_dir() {
        true => {
            let kind = tempfile::tempfile_in(nearest).err()?.kind();
            format!("no file can be made in {} ({kind})", nearest.display())
        }
        false => format!("{} is a file", nearest.display()),
    };
    Some(format!("cannot write to the output folder {}: {cause}", folder.display()))
}
