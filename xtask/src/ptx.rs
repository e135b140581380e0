//! Compiles the CUDA sources to the committed PTX, and checks that it assembles without spills.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use crate::nvrtc::Compiler;
use crate::{toolkit, workspace};

/// What each set of PTX is compiled for, and the chips that it is checked on.
pub const TARGETS: [(&str, &[&str]); 2] =
    [("sm_75", &["sm_75", "sm_80", "sm_90"]), ("sm_80", &["sm_80", "sm_90"])];

#[derive(clap::Args)]
pub struct Args {
    /// Write nothing, and fail if the committed PTX is not what the sources give
    #[arg(long)]
    check: bool,
    /// Print each kernel's registers, and the length of its loops of tensor-core products
    #[arg(long)]
    verbose: bool,
}

pub fn run(args: Args) -> Result<()> {
    let (tools, folder) = (toolkit::install()?, toolkit::sources());
    let compiler = Compiler::load(&tools.join("cuda_nvrtc/lib"))?;
    let sources = workspace::files(&folder.join("src"), "cu")?;
    sources.par_iter().try_for_each(|source| {
        TARGETS.into_iter().try_for_each(|(oldest, chips)| {
            let ptx = for_older_drivers(&compiler.compile(source, &folder, oldest)?);
            let target =
                folder.join("ptx").join(oldest).join(source.file_name().unwrap_or_default());
            let target = target.with_extension("ptx");
            if fs::read_to_string(&target).ok().as_ref() != Some(&ptx) {
                ensure!(!args.check, "{} is out of date: run `cargo xtask ptx`", target.display());
                fs::write(&target, ptx)?;
            }
            chips.iter().try_for_each(|chip| assemble(&tools, &target, chip, &args))
        })
    })?;
    println!("{} modules are up to date, and assemble without spills", sources.len());
    Ok(())
}

/// The compiler names its own version of PTX, which only its own drivers take. But for one hint,
/// the kernels need no more than that of CUDA 11.8, and the assembler holds them to it.
fn for_older_drivers(ptx: &str) -> String {
    let lines =
        ptx.split_inclusive('\n').filter(|line| !line.contains(".pragma \"used_bytes_mask"));
    lines.collect::<String>().replace(".version 8.7", ".version 7.8")
}

fn assemble(tools: &Path, ptx: &Path, chip: &str, args: &Args) -> Result<()> {
    let binary = tempfile::NamedTempFile::new()?;
    let mut ptxas = Command::new(tools.join("cuda_nvcc/bin/ptxas"));
    // An array that is indexed at run time is as slow as a spill, and is reported as local memory.
    ptxas.args(["-v", "--warn-on-spills", "--warn-on-local-memory-usage", "--warning-as-error"]);
    let output = ptxas.args(["-arch", chip, "-o"]).args([binary.path(), ptx]).output()?;
    let report = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{} for {chip}:\n{report}", ptx.display());
    if args.verbose {
        let mut disassembler = Command::new(tools.join("cu13/bin/nvdisasm"));
        // It is newer than the assembler, and warns of that for every file.
        let output = disassembler.arg("--print-code").arg(binary.path()).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let code = String::from_utf8_lossy(&output.stdout);
        for entry in report.split("Compiling entry function '").skip(1) {
            let name = entry.split('\'').next().unwrap_or_default();
            let used = entry.lines().find_map(|line| Some(line.split_once("Used ")?.1));
            let registers = used.and_then(|used| used.split(',').next()).unwrap_or_default();
            let body = code.split(&format!("\n.text.{name}:")).nth(1).unwrap_or_default();
            let loops = product_loops(body.split("\n.text.").next().unwrap_or_default());
            let loops = loops.iter().map(|[all, products]| {
                format!(", a loop of {all} instructions for {products} products")
            });
            println!("{chip} {name}: {registers}{}", loops.collect::<String>());
        }
    }
    Ok(())
}

/// The numbers of instructions and of tensor-core products in each loop that has any.
fn product_loops(code: &str) -> Vec<[usize; 2]> {
    let lines: Vec<_> = code.lines().map(str::trim).collect();
    let closed_at = |end: usize| {
        let label = lines[end].split_once("BRA")?.1.split(['(', ')']).nth(1)?;
        let start = lines[..end].iter().position(|line| line.strip_suffix(':') == Some(label))?;
        let count = |word| lines[start..=end].iter().filter(|line| line.contains(word)).count();
        Some([count(";"), count("HMMA")]).filter(|[_, products]| *products > 0)
    };
    (0..lines.len()).filter_map(closed_at).collect()
}

#[test]
fn only_backward_branches_over_products_are_loops() {
    let code = "BRA `(.L_2) ;\n.L_1:\nHMMA R0 ;\nIADD3 R1 ;\nHMMA R4 ;\n@P0 BRA `(.L_1) ;\n\
                .L_2:\nBRA `(.L_2);";
    assert_eq!(product_loops(code), [[4, 2]]);
}
