//! Each check passes on a small workspace, and fails once that breaks its rule.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::modules::ModuleTree;
use super::{PAGE, cycles, faults, read_table};
use crate::metadata::Metadata;

fn write(root: &Path, file: &str, text: &str) {
    fs::create_dir_all(root.join(file).with_file_name("")).unwrap();
    fs::write(root.join(file), text).unwrap();
}

/// The first line of each cycle's description.
fn cycles_in(lib: &str) -> Vec<String> {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "lib.rs", lib);
    let tree = ModuleTree::read(&folder.path().join("lib.rs")).unwrap();
    let found = cycles::find(&tree, folder.path());
    found.iter().map(|cycle| cycle.lines().next().unwrap().to_owned()).collect()
}

#[test]
fn a_cycle_is_found_however_its_import_is_written() {
    for import in [
        "use crate::a::A;",
        "use super::{a::{self as other}};",
        "use crate::a::*;",
        "use crate::Renamed;",
        "use crate::FromGlob;",
        "use super::*; fn f(_: Vec<Renamed>) {}",
        "fn f() { use crate::a::A; }",
        "fn f() { crate::a::A::new(); }",
        "fn f() { assert!(matches!(x, (crate::Renamed, 1))); }",
        "macro_rules! m { () => { $crate::a::A }; }",
        "mod inner { impl super::super::Renamed {} }",
    ] {
        let lib = |in_a: &str| {
            format!(
                "pub use a::{{A as Renamed, *}};
                 mod a {{ {in_a} pub struct A; pub struct FromGlob; }}
                 mod b {{ {import} pub struct B; }}"
            )
        };
        assert_eq!(
            cycles_in(&lib("use crate::b::B;")),
            ["crate::{a, b} import each other"],
            "{import}"
        );
        assert_eq!(cycles_in(&lib("")), [""; 0], "{import}");
    }
}

#[test]
fn cycles_may_be_long_and_deep() {
    let lib = "mod outer { mod a { use super::b; } mod b { use super::c; } mod c { use super::a; }
                           mod d { use super::a; } }";
    assert_eq!(cycles_in(lib), ["crate::outer::{a, b, c} import each other"]);
}

#[test]
fn parents_tests_and_variables_make_no_cycle() {
    let lib = "use a::A; struct Shared;
               mod a { use crate::{Shared, b::B}; pub struct A; }
               mod b { use super::*; pub struct B; fn f(a: u8) -> u8 { a }
                       #[cfg(test)] mod tests { use crate::a::A; }
                       #[test] fn t() { crate::a::A; } }";
    assert_eq!(cycles_in(lib), [""; 0]);
}

/// A workspace that keeps every rule. Foreign crates are empty stand-ins, so no registry is asked.
struct Workspace(TempDir);

impl Workspace {
    fn new() -> Self {
        let workspace = Self(tempfile::tempdir().unwrap());
        let root = workspace.0.path();
        write(
            root,
            "Cargo.toml",
            "[workspace]\nresolver = '3'\nmembers = ['own/*']\nexclude = ['foreign']",
        );
        let table = "| folder | crate | uses | job |\n|---|---|---|---|
| `own/checkpoint/` | `railkit-checkpoint` | nothing | files |
| `own/trainer/` | `railkit-trainer` | checkpoint | the loop |
| `own/predict/` | `railkit-predict` | checkpoint, trainer (optional) | predictions |\n";
        write(root, PAGE, table);
        let checkpoint = "railkit-checkpoint.path = '../checkpoint'";
        let trainer = "railkit-trainer = { path = '../trainer', optional = true }";
        workspace.add("own/checkpoint", "railkit-checkpoint", "", "");
        workspace.add(
            "own/trainer",
            "railkit-trainer",
            checkpoint,
            "use railkit_checkpoint::Weights;",
        );
        let code = "pub use {railkit_checkpoint, railkit_trainer};";
        workspace.add("own/predict", "railkit-predict", &format!("{checkpoint}\n{trainer}"), code);
        workspace
    }

    fn add(&self, folder: &str, name: &str, dependencies: &str, code: &str) {
        let package = format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2024'");
        let manifest = format!("{package}\n[dependencies]\n{dependencies}\n");
        write(&self.0.path().join(folder), "Cargo.toml", &manifest);
        write(&self.0.path().join(folder), "src/lib.rs", code);
    }

    /// Makes a foreign crate, and returns the line that depends on it.
    fn foreign(&self, name: &str, rest_of_manifest: &str) -> String {
        self.add(&format!("foreign/{name}"), name, rest_of_manifest, "");
        format!("{name}.path = '../../foreign/{name}'\n")
    }

    fn edit(&self, file: &str, old: &str, new: &str) -> &Self {
        let text = fs::read_to_string(self.0.path().join(file)).unwrap();
        assert!(text.contains(old), "{file} lacks {old}");
        write(self.0.path(), file, &text.replacen(old, new, 1));
        self
    }

    fn append(&self, file: &str, lines: &str) -> &Self {
        let text = fs::read_to_string(self.0.path().join(file)).unwrap();
        write(self.0.path(), file, &format!("{text}{lines}\n"));
        self
    }

    fn faults(&self) -> Vec<String> {
        let root = self.0.path();
        faults(root, &read_table(root).unwrap(), &Metadata::read(root).unwrap()).unwrap()
    }
}

const CHECKPOINT: &str = "own/checkpoint/Cargo.toml";
const PREDICT: &str = "own/predict/Cargo.toml";

#[test]
fn the_table_must_say_what_the_manifests_and_the_code_do() {
    assert_eq!(Workspace::new().faults(), [""; 0]);
    for (file, old, new, fault) in [
        (
            PAGE,
            "checkpoint, trainer",
            "trainer",
            "predict depends on railkit-checkpoint, which its row lacks",
        ),
        (PAGE, " (optional)", "", "railkit-trainer is an optional dependency of railkit-predict"),
        (PAGE, "| `own/predict/`", "\n", "the table lacks railkit-predict"),
        (PAGE, "own/trainer/", "trainer/", "railkit-trainer is not in trainer/"),
        (PAGE, "nothing", "predict", "use railkit-predict, which is not above it"),
        (
            PAGE,
            "predictions |",
            "|\n| `hub/` | `railkit-hub` | nothing |",
            "lists railkit-hub, which is not",
        ),
        (
            "own/trainer/Cargo.toml",
            "[dependencies]",
            "[dev-dependencies]",
            "does not depend on railkit-checkpoint",
        ),
        ("own/trainer/src/lib.rs", "use", "#[cfg(test)] use", "but its code never names it"),
    ] {
        let faults = Workspace::new().edit(file, old, new).faults();
        assert!(faults.iter().any(|found| found.contains(fault)), "{fault}: {faults:?}");
    }
}

#[test]
fn a_cycle_between_files_names_the_imports() {
    let workspace = Workspace::new();
    let source = workspace.0.path().join("own/checkpoint/src");
    write(&source, "lib.rs", "mod read; mod write; pub use read::Header;");
    write(&source, "read.rs", "use crate::write::MAGIC; pub struct Header;");
    write(&source, "write/mod.rs", "mod header; pub const MAGIC: u8 = 0;");
    write(&source, "write/header.rs", "use crate::Header;");
    let [fault] = &workspace.faults()[..] else { panic!("expected one fault") };
    assert!(fault.starts_with("railkit-checkpoint: crate::{read, write} import each other"));
    assert!(fault.contains("header.rs: crate::Header)"), "{fault}");
}

#[test]
fn predicting_needs_no_command_line_http_client_or_trainer() {
    for name in ["clap", "indicatif", "anyhow", "ureq", "reqwest"] {
        let workspace = Workspace::new();
        let between = workspace.foreign("between", &workspace.foreign(name, ""));
        let faults = workspace.append(PREDICT, &between).faults();
        assert_eq!(faults, [format!("railkit-predict pulls in {name} by default")]);
    }
    let faults =
        Workspace::new().append(PREDICT, "[features]\ndefault = ['railkit-trainer']").faults();
    assert_eq!(faults, ["railkit-predict pulls in railkit-trainer by default"]);
}

#[test]
fn safetensors_alone_may_have_25_dependencies() {
    let workspace = Workspace::new();
    let required: String = (0..25).map(|n| workspace.foreign(&format!("crate{n}"), "")).collect();
    let zip = workspace.foreign("zip", "") + "zip.optional = true\n[features]\ndefault = ['zip']";
    assert_eq!(workspace.append(CHECKPOINT, &(required + &zip)).faults(), [""; 0]);
    let faults = workspace
        .edit(CHECKPOINT, "zip.optional = true\n[features]\ndefault = ['zip']", "")
        .faults();
    assert_eq!(
        faults,
        ["railkit-checkpoint has 26 dependencies with safetensors alone; the limit is 25"]
    );
}

#[test]
fn a_small_crate_has_no_framework_even_in_its_tests() {
    let workspace = Workspace::new();
    let lines = workspace.foreign("portable-atomic", "")
        + "[dev-dependencies]\n"
        + &workspace.foreign("candle-core", "");
    assert_eq!(
        workspace.append(CHECKPOINT, &lines).faults(),
        ["railkit-checkpoint pulls in candle-core"]
    );
}

#[test]
fn a_small_crate_turns_on_a_global_feature_only_when_asked() {
    for feature in ["preserve_order", "arbitrary_precision", "float_roundtrip"] {
        let faults = |lines: &str| {
            let workspace = Workspace::new();
            let json = workspace.foreign("serde_json", &format!("[features]\n{feature} = []"));
            workspace.append(CHECKPOINT, &(json + &lines.replace("FEATURE", feature))).faults()
        };
        let asked = "[features]\nFEATURE = ['serde_json/FEATURE']";
        assert_eq!(faults(asked), [""; 0]);
        for unasked in [
            "serde_json.features = ['FEATURE']",
            "[features]\nschemas = ['serde_json/FEATURE']",
            &format!("{asked}\ndefault = ['FEATURE']"),
        ] {
            assert_eq!(
                faults(unasked),
                [format!("railkit-checkpoint turns on serde_json/{feature} unasked")]
            );
        }
    }
}
