//! Finds NVIDIA's optional libraries. Most people have them from pip, beside PyTorch, where the
//! system's loader does not look.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use libloading::Library;

/// Declares a struct of a C library's functions, which `from` looks up.
macro_rules! functions {
    ($name:ident { $($field:ident = $symbol:literal: fn($($argument:ty),*) -> $result:ty;)* }) => {
        struct $name {
            $($field: unsafe extern "C" fn($($argument),*) -> $result,)*
            _loaded: libloading::Library,
        }

        impl $name {
            fn from(loaded: libloading::Library) -> Result<Self, String> {
                // SAFETY: the signatures are those of the headers, and `_loaded` keeps them valid.
                unsafe {
                    Ok(Self {
                        $($field: *loaded.get($symbol).map_err(|_| concat!("it lacks ", $symbol))?,)*
                        _loaded: loaded,
                    })
                }
            }
        }
    };
}
pub(in crate::cuda) use functions;

/// What NVIDIA calls the file of a library's major version on this system.
pub(in crate::cuda) fn file_name(library: &str, major: usize) -> String {
    if cfg!(windows) {
        format!("{library}64_{major}.dll")
    } else {
        format!("lib{library}.so.{major}")
    }
}

/// A version as cuDNN and NCCL number it, such as 22809, as `2.28.9`.
pub(in crate::cuda) fn version_text(version: usize) -> String {
    format!("{}.{}.{}", version / 10_000, version / 100 % 100, version % 100)
}

/// Opens `name` by the loader's path, or else in a Python environment. The path is the one that
/// worked, so that the library's other parts can be taken from beside it.
pub(in crate::cuda) fn find(name: &str) -> Result<(Library, PathBuf), String> {
    static ACTIVE: LazyLock<Vec<PathBuf>> = LazyLock::new(active_environments);
    static OF_PYTHON: LazyLock<Vec<PathBuf>> = LazyLock::new(pythons_packages);
    if let Ok(library) = open(name.as_ref()) {
        return Ok((library, name.into()));
    }
    let folders = [&ACTIVE, &OF_PYTHON].into_iter().flat_map(|folders| folders.iter());
    let path = folders.map(|folder| folder.join(name)).find(|path| path.exists());
    let path =
        path.ok_or(format!("{name} is neither on the library path nor in Python's packages"))?;
    Ok((open(&path)?, path))
}

pub(in crate::cuda) fn open(path: &Path) -> Result<Library, String> {
    // SAFETY: loading NVIDIA's libraries has no preconditions.
    unsafe { Library::new(path) }
        .map_err(|error| std::error::Error::source(&error).unwrap_or(&error).to_string())
}

fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
    paths.sort();
    paths
}

/// The library folders of NVIDIA's wheels. On Windows, PyTorch's wheel holds the libraries itself.
fn wheels(site_packages: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let inside = if cfg!(windows) { "bin" } else { "lib" };
    let of_torch = cfg!(windows).then(|| site_packages.join("torch").join("lib"));
    let of_nvidia = children(&site_packages.join("nvidia")).into_iter();
    of_nvidia.map(move |wheel| wheel.join(inside)).chain(of_torch)
}

/// The virtual environment that pip has installed this program into, activated or not.
fn own_environment() -> Option<PathBuf> {
    let root = env::current_exe().ok()?.parent()?.parent()?.to_owned();
    root.join("pyvenv.cfg").is_file().then_some(root)
}

fn active_environments() -> Vec<PathBuf> {
    let roots = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(env::var_os);
    let roots = roots.map(PathBuf::from).filter(|root| root.is_absolute()).chain(own_environment());
    let folders = |lib: PathBuf| {
        // Windows has no folder for Python's version.
        let pythons = if cfg!(windows) { vec![lib.clone()] } else { children(&lib) }.into_iter();
        pythons.flat_map(|python| wheels(&python.join("site-packages"))).chain([lib])
    };
    roots.flat_map(|root| folders(root.join("lib"))).collect()
}

fn pythons_packages() -> Vec<PathBuf> {
    let mut python = Command::new(if cfg!(windows) { "python" } else { "python3" });
    python.args(["-c", "import sys; print(*sys.path, sep='\\n')"]);
    let listed = python.output().map(|output| output.stdout).unwrap_or_default();
    let listed = String::from_utf8_lossy(&listed);
    // Its first entry is the working folder, which may be a data set's and is no source of code.
    listed.lines().map(Path::new).filter(|path| path.is_absolute()).flat_map(wheels).collect()
}
