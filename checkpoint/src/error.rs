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
    #[error("cannot read {path}: {fault}")]
    Read { path: PathBuf, fault: Fault },
    /// A file or folder could not be written. What was there before is untouched.
    #[error("cannot write {path}: {cause}")]
    Write { path: PathBuf, cause: io::Error },
    /// The checkpoint has no tensor of this name.
    #[error("{path} has no tensor `{name}`")]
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
    #[error("{path}: the rules rename both `{first}` and `{second}` to `{name}`")]
    Collision { path: PathBuf, first: String, second: String, name: String },
    /// The chosen subtree holds no tensor.
    #[error("{path} has no tensors under `{subtree}`; its top-level names are {}", present.join(", "))]
    NoSubtree { path: PathBuf, subtree: String, present: Vec<String> },
    /// Not one tensor of the checkpoint fits the model.
    #[error("no tensor of {path} fits the model: {advice}")]
    NoMatch { path: PathBuf, advice: String },
    /// Two checkpoints to be averaged are not of one model.
    #[error(
        "cannot average {first} and {second}: one lacks `{name}`, or has it in another shape or type"
    )]
    Unlike { first: PathBuf, second: PathBuf, name: String },
    /// A folder has no run of this fold.
    #[error("{path} has no run of fold {fold}; it has the folds {present:?}")]
    NoFold { path: PathBuf, fold: u32, present: Vec<u32> },
    /// A folder has no model of the wanted kind.
    #[error("{path} has no {wanted}")]
    NoModel { path: PathBuf, wanted: &'static str },
    /// Every saved state is damaged, so starting afresh would hide a loss.
    #[error("every checkpoint in {path} is damaged:{}", damaged.iter().map(|e| format!("\n  {e}")).collect::<String>())]
    AllDamaged { path: PathBuf, damaged: Vec<Error> },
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
