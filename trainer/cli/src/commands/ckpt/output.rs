//! The file that `ckpt convert` or `ckpt average` writes.

use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use railkit_checkpoint::{Checkpoint, DType, Tensor, Weights, is_batch_counter};

use crate::console::{counted, printable, shown, stdout};
use crate::weights::make_shareable;

/// The metadata by which these commands know their own files.
const MARK: (&str, &str) = ("written_by", "railkit ckpt");
const PYTORCH_EXTENSIONS: [&str; 3] = ["pth", "pt", "bin"];
const UNWRITTEN_EXTENSIONS: [&str; 3] = ["ckpt", "pdparams", "onnx"];

/// A path that may be written.
pub(super) struct Output<'a> {
    path: &'a Path,
    is_pytorch: bool,
}

impl<'a> Output<'a> {
    pub fn new(path: &'a Path, inputs: &[&Path], force: bool) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        ensure!(
            !UNWRITTEN_EXTENSIONS.contains(&&*extension),
            "railkit writes safetensors and PyTorch files, so {} would mislead; end it in .safetensors or .pth",
            shown(path)
        );
        ensure!(!path.is_dir(), "{} is a folder; name the file to write", shown(path));
        if let Some(reason) = reason_to_keep(path, inputs).filter(|_| !force) {
            bail!(
                "{} {reason}, and would be lost; name another output, or give --force",
                shown(path)
            );
        }
        Ok(Self { path, is_pytorch: PYTORCH_EXTENSIONS.contains(&&*extension) })
    }

    pub fn save(
        self,
        mut weights: Weights,
        dtype: Option<DType>,
        under: Option<&str>,
    ) -> Result<()> {
        if let Some(dtype) = dtype {
            // A counter soon outgrows what 16 bits can count.
            let tensors = weights.tensors.iter_mut().filter(|(name, _)| !is_batch_counter(name));
            for (name, tensor) in tensors.filter(|(_, tensor)| tensor.dtype().is_float()) {
                let narrow = tensor.cast(dtype)?;
                ensure!(
                    infinities(&narrow)? == infinities(tensor)?,
                    "`{}` has values that are too large for {dtype}; --dtype f32 keeps them",
                    printable(name)
                );
                *tensor = narrow;
            }
        }
        make_shareable(&mut weights);
        // Another framework's name gives way to the one that Accelerate asks for.
        weights.metadata.remove("format");
        weights.metadata.insert(MARK.0.into(), MARK.1.into());
        if let Some(prefix) = under {
            let prefixed = |(name, tensor)| (format!("{prefix}.{name}"), tensor);
            weights.tensors = weights.tensors.into_iter().map(prefixed).collect();
        }
        if self.is_pytorch {
            weights.save_pth_nested(self.path, under.as_slice())?;
        } else {
            weights.save(self.path)?;
        }
        let tensors = counted(weights.tensors.len(), "tensor");
        Ok(writeln!(stdout(), "wrote {tensors} to {}", shown(self.path))?)
    }
}

fn reason_to_keep(path: &Path, inputs: &[&Path]) -> Option<&'static str> {
    path.symlink_metadata().ok()?;
    let is_input = path.canonicalize().is_ok_and(|path| {
        inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == path))
    });
    let is_beside = |name: &str| path.with_file_name(name).is_file();
    let is_result =
        path.file_stem().is_some_and(|stem| stem == "model_best" || stem == "model_last");
    // Another tool that saves the file again keeps the mark, but breaks or drops the checksums.
    let is_own = |file: Checkpoint| file.version().is_some() && file.text(MARK.0) == Some(MARK.1);
    if is_input {
        Some("is an input")
    } else if is_beside("state.json") || (is_result && is_beside(crate::runs::CONFIG)) {
        Some("belongs to a run")
    } else if path.is_symlink() || !Checkpoint::open(path).is_ok_and(is_own) {
        Some("was not written by `railkit ckpt`")
    } else {
        None
    }
}

fn infinities(tensor: &Tensor) -> Result<usize> {
    Ok(tensor.to_f32()?.iter().filter(|value| value.is_infinite()).count())
}
