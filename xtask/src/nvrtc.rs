//! NVIDIA's compiler from CUDA to PTX, as a library.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs;
use std::path::Path;
use std::ptr::{null, null_mut};

use anyhow::{Context, Result, ensure};
use libloading::Library;

/// NVRTC, opened by its path so that no other installation is picked up.
pub struct Compiler {
    library: Library,
    /// NVRTC looks for this by name, and finds it only if it is loaded already.
    _builtins: Library,
}

#[allow(unsafe_code, reason = "NVRTC is a C library")]
impl Compiler {
    pub fn load(folder: &Path) -> Result<Self> {
        // SAFETY: loading NVIDIA's libraries has no preconditions.
        let load = |name| unsafe { Library::new(folder.join(name)) }.context(name);
        Ok(Self { _builtins: load("libnvrtc-builtins.so.12.8")?, library: load("libnvrtc.so.12")? })
    }

    pub fn compile(&self, source: &Path, folder: &Path, chip: &str) -> Result<String> {
        type Program = *mut c_void;
        type Text = *const c_char;
        type Create = unsafe extern "C" fn(*mut Program, Text, Text, c_int, Text, Text) -> c_int;
        type Compile = unsafe extern "C" fn(Program, c_int, *const Text) -> c_int;
        type Size = unsafe extern "C" fn(Program, *mut usize) -> c_int;
        type Read = unsafe extern "C" fn(Program, *mut u8) -> c_int;
        type Destroy = unsafe extern "C" fn(*mut Program) -> c_int;

        let text = CString::new(fs::read(source)?)?;
        // The bare name keeps this machine's paths out of the PTX.
        let name = CString::new(source.file_name().unwrap_or_default().as_encoded_bytes())?;
        let include = |name| format!("--include-path={}", folder.join(name).display());
        let options = [
            chip.replace("sm", "-arch=compute"),
            "-std=c++17".into(),
            "-default-device".into(),
            include("src"),
            include("device"),
        ];
        let options = options.map(CString::new).into_iter().collect::<Result<Vec<_>, _>>()?;
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();

        let (library, mut program) = (&self.library, null_mut());
        // SAFETY: the signatures are those of `nvrtc.h`, every text ends with a NUL, and each
        // buffer has the size that NVRTC asked for.
        unsafe {
            let create = library.get::<Create>("nvrtcCreateProgram")?;
            let status = create(&mut program, text.as_ptr(), name.as_ptr(), 0, null(), null());
            ensure!(status == 0, "NVRTC cannot start ({status})");
            let compile = library.get::<Compile>("nvrtcCompileProgram")?;
            let status = compile(program, options.len() as c_int, options.as_ptr());
            let read = |function: &str| -> Result<String> {
                let mut size = 1;
                library.get::<Size>(format!("{function}Size"))?(program, &mut size);
                let mut bytes = vec![0; size.max(1)];
                library.get::<Read>(function)?(program, bytes.as_mut_ptr());
                Ok(CStr::from_bytes_until_nul(&bytes)?.to_string_lossy().into())
            };
            let log = read("nvrtcGetProgramLog")?;
            ensure!(status == 0 && log.is_empty(), "{}:\n{log}", source.display());
            let ptx = read("nvrtcGetPTX");
            library.get::<Destroy>("nvrtcDestroyProgram")?(&mut program);
            ptx
        }
    }
}
