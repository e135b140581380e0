use std::io;
use std::path::{Path, PathBuf};

use crate::DType;

/// The result of this crate's operations.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed. Each message is complete: it names the file and includes the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the fields are")]
pub enum Error {
    /// A file or folder could not be read.
    #[error("cannot read {}: {}", shown(path), escaped(fault))]
    Read { path: PathBuf, fault: Fault },
    /// A file or folder could not be written. What was there before is untouched.
    #[error("cannot write {}: {}", shown(path), escaped(cause))]
    Write { path: PathBuf, cause: io::Error },
    /// The checkpoint has no tensor of this name.
    #[error("{} has no tensor `{}`", shown(path), escaped(name))]
    NoTensor { path: PathBuf, name: String },
    /// A tensor's data does not fill its shape.
    #[error("{bytes} bytes do not make a {dtype} tensor of shape {shape:?}")]
    Size { dtype: DType, shape: Vec<usize>, bytes: usize },
    /// The two types have no conversion.
    #[error("cannot convert {from} to {to}")]
    Cast { from: DType, to: DType },
    /// The system refused the memory for a tensor.
    #[error("no memory for a tensor of {0} bytes")]
    Memory(usize),
    /// A rename rule is malformed or cannot be applied.
    #[error("bad rename rule: {0}")]
    Rule(String),
    /// The rules give two tensors one name.
    #[error(
        "{}: the rules rename both `{}` and `{}` to `{}`",
        shown(path),
        escaped(first),
        escaped(second),
        escaped(name)
    )]
    Collision { path: PathBuf, first: String, second: String, name: String },
    /// The chosen subtree holds no tensor.
    #[error("{} has no tensors under `{}`; its top-level names are {}", shown(path), escaped(subtree), escaped(present.join(", ")))]
    NoSubtree { path: PathBuf, subtree: String, present: Vec<String> },
    /// Not one tensor of the checkpoint fits the model.
    #[error("no tensor of {} fits the model: {}", shown(path), escaped(advice))]
    NoMatch { path: PathBuf, advice: String },
    /// Two checkpoints to be averaged are not of one model.
    #[error(
        "cannot average {} and {}, which are different models: one lacks `{}`, or has it in another shape or type",
        shown(first),
        shown(second),
        escaped(name)
    )]
    Unlike { first: PathBuf, second: PathBuf, name: String },
    /// A folder has no run of this fold.
    #[error("{} has no run of fold {fold}; it has the folds {present:?}", shown(path))]
    NoFold { path: PathBuf, fold: u32, present: Vec<u32> },
    /// A folder has no model of the wanted kind.
    #[error("{} has no {wanted}", shown(path))]
    NoModel { path: PathBuf, wanted: &'static str },
    /// Every saved state is damaged, so starting afresh would hide a loss.
    #[error("every checkpoint in {} is damaged:{}", shown(path), damaged.iter().map(|e| format!("\n  {e}")).collect::<String>())]
    AllDamaged { path: PathBuf, damaged: Vec<Error> },
}

impl Error {
    /// Whether a later railkit wrote the file.
    pub(crate) fn is_newer(&self) -> bool {
        matches!(self, Self::Read { fault: Fault::NewerVersion(_), .. })
    }

    /// Whether the file itself is at fault. If not, it may be sound, and must not be passed over.
    pub(crate) fn is_damage(&self) -> bool {
        match self {
            Self::Memory(_) | Self::Read { fault: Fault::FeatureOff { .. }, .. } => false,
            Self::Read { fault: Fault::Io(cause), .. } => !matches!(
                cause.kind(),
                io::ErrorKind::PermissionDenied | io::ErrorKind::OutOfMemory
            ),
            other => !other.is_newer(),
        }
    }
}

/// Names come from users and their files, and must neither steer a terminal nor start a line.
pub(crate) fn escaped(text: impl ToString) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.to_string().chars().map(escape).collect()
}

fn shown(path: &Path) -> String {
    escaped(path.display())
}

/// What is wrong with a file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages say what the fields are")]
pub enum Fault {
    /// The system could not read it.
    #[error("{0}")]
    Io(io::Error),
    /// It has no bytes.
    #[error("the file is empty")]
    Empty,
    /// It ends too early.
    #[error("the file is truncated: it ends before its data does; copy or download it again")]
    Truncated,
    /// It is the text that Git LFS leaves in place of a file.
    #[error("this is a Git LFS pointer, not the weights; run `git lfs pull` in its repository")]
    LfsPointer,
    /// It is a web page.
    #[error(
        "this is an HTML or XML page, probably the error or login page of a failed download, not the weights"
    )]
    WebPage,
    /// It is in no format that we read.
    #[error("this is not a safetensors, PyTorch, MindSpore or Paddle checkpoint")]
    UnknownFormat,
    /// It breaks the rules of its format.
    #[error("the file is damaged: {0}")]
    Malformed(String),
    /// Its bytes changed after it was written.
    #[error("the file is damaged: the checksum of {0} does not match")]
    Checksum(String),
    /// It is well formed, but uses something that we do not read.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// Its format is not compiled in.
    #[error(
        "its format needs the feature `{feature}` of railkit-checkpoint, which is off in this program"
    )]
    FeatureOff { feature: &'static str },
    /// A later railkit wrote it.
    #[error("it has format version {0}, and this railkit reads up to version {max}; upgrade railkit", max = crate::FORMAT_VERSION)]
    NewerVersion(u32),
    /// It is past one of the stated limits.
    #[error("it exceeds the limit of {limit} {what}")]
    Limit { what: &'static str, limit: u64 },
}

impl Fault {
    pub(crate) fn malformed(reason: impl ToString) -> Self {
        Self::Malformed(reason.to_string())
    }

    pub(crate) fn at(self, path: &Path) -> Error {
        Error::Read { path: path.to_owned(), fault: self }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Truncated } else { Self::Io(error) }
    }
}

/// Why weights cannot be written in a format.
pub(crate) fn refusal(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, reason.into())
}

/// Names the file of a failed read or write.
pub(crate) trait AtPath<T> {
    fn reading(self, path: &Path) -> Result<T>;
    fn writing(self, path: &Path) -> Result<T>;
}

impl<T> AtPath<T> for io::Result<T> {
    fn reading(self, path: &Path) -> Result<T> {
        self.map_err(|error| Fault::from(error).at(path))
    }

    fn writing(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::Write { path: path.to_owned(), cause })
    }
}
