//! Turns each Rust block of the released manual into a module with a `main`, as rustdoc would.

#[path = "src/blocks.rs"]
mod blocks;

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

/// Where a frame takes its block.
const PLACEHOLDER: &str = "example!();";

fn main() -> Result<(), Box<dyn Error>> {
    for input in [blocks::changelog(), "record/blocks.md".into(), "frames".into()] {
        println!("cargo::rerun-if-changed={}", input.display());
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let (mut modules, mut table) = (String::new(), String::new());
    for block in blocks::current("rust") {
        let name = block.place.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "_");
        let file = out.join(format!("{name}.rs"));
        let run =
            "pub fn run() -> std::process::ExitCode { std::process::Termination::report(main()) }";
        fs::write(&file, format!("{}\n{run}\n", program(&name, &block.text)))?;
        modules += &format!("#[allow(unused, clippy::all)] #[path = {file:?}] mod {name};\n");
        table += &format!("({:?}, {name}::run),\n", block.place);
    }
    let table =
        format!("type Main = fn() -> ExitCode;\nconst EXAMPLES: &[(&str, Main)] = &[\n{table}];\n");
    Ok(fs::write(out.join("examples.rs"), modules + &table)?)
}

/// A fragment goes into its frame, which supplies what the manual left to the reader.
fn program(name: &str, block: &str) -> String {
    let lines = block.lines().map(|line| line.strip_prefix("# ").unwrap_or(line));
    let code = lines.collect::<Vec<_>>().join("\n");
    match fs::read_to_string(blocks::folder().join(format!("frames/{name}.rs"))) {
        Ok(frame) => {
            assert!(frame.contains(PLACEHOLDER), "frames/{name}.rs lacks `{PLACEHOLDER}`");
            frame.replace(PLACEHOLDER, &code)
        }
        Err(_) if code.contains("fn main(") => code,
        Err(_) => format!("fn main() -> impl std::process::Termination {{\n{code}\n}}"),
    }
}
