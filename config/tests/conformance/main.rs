//! The corpus of real configs against the results of their own loaders.

mod exceptions;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use exceptions::{ABSENT, EXCEPTIONS, Ours};
use railkit_config::{Config, Defaults, Dialect, Error, Loader};
use serde_json::{Value, json};

const PROJECTS: [(&str, Dialect); 7] = [
    ("rtdetr", Dialect::RtDetr),
    ("dfine", Dialect::RtDetr),
    ("ppdet", Dialect::PpDet),
    ("ppdet-static", Dialect::PpDetStatic),
    ("lavis", Dialect::Lavis),
    ("video-llama", Dialect::Lavis),
    ("nndet", Dialect::Hydra),
];

fn corpus() -> PathBuf {
    PathBuf::from(std::env::var_os("RAILKIT_SHARED").expect("RAILKIT_SHARED")).join("corpus/config")
}

fn read(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&std::fs::read(corpus().join(path)).unwrap()).unwrap()
}

fn list(path: impl AsRef<Path>) -> Vec<Value> {
    serde_json::from_value(read(path)).unwrap()
}

fn words(list: &Value) -> Vec<String> {
    serde_json::from_value(list.clone()).unwrap()
}

struct Case {
    id: String,
    project: &'static str,
    dialect: Dialect,
    /// Validates, and detects the dialect.
    loader: Loader,
    entry: PathBuf,
    json: Value,
}

impl Case {
    fn load(&self) -> Result<Config, Error> {
        self.loader.clone().dialect(self.dialect).skip_validation().load(&self.entry)
    }

    fn is_real(&self) -> bool {
        self.json["origin"] != "handwritten"
            && self.json["error"].is_null()
            && self.json["overrides"]
                .as_array()
                .is_some_and(|words| words.is_empty() || self.dialect == Dialect::Hydra)
    }
}

fn cases() -> Vec<Case> {
    let mut cases = Vec::new();
    for (project, dialect) in PROJECTS {
        let folder = corpus().join(project);
        let mut loader = Loader::new();
        if dialect == Dialect::Lavis {
            loader = loader.defaults(Defaults::read(folder.join("defaults.json")).unwrap());
        }
        for json in list(folder.join("cases.json")) {
            let mut env: BTreeMap<String, String> =
                serde_json::from_value(json["env"].clone()).unwrap();
            env.entry("HOME".into())
                .and_modify(|home| *home = folder.join(&home).display().to_string());
            let loader = loader.clone().env(env).overrides(words(&json["overrides"]));
            let id = format!("{project}/{}", json["id"].as_str().unwrap());
            let entry = folder.join(json["entry"].as_str().unwrap());
            cases.push(Case { id, project, dialect, loader, entry, json });
        }
    }
    assert_eq!(cases.len(), 319);
    cases
}

/// Whether our error is of the kind that the corpus, or else Python, names.
fn is_kind(error: &Error, kind: &str) -> bool {
    let kinds: &[&str] = match error {
        Error::Read(_) => &["missing-file"],
        Error::Syntax(_) => &["syntax", "ParserError"],
        Error::DuplicateKey(_) => &["duplicate-key", "ConstructorError"],
        Error::Tag(_) => &["bad-tag", "ConstructorError"],
        Error::Cycle(_) => &["include-cycle"],
        Error::Merge(_) => &["ConfigTypeError"],
        Error::Override(_) => &["bad-override", "ConfigIndexError"],
        Error::Value(_) => &["missing-key"],
        Error::Include(_) => &["bad-include", "bad-extension", "empty-file", "dataset-not-a-map"],
        Error::Interpolation(_) => &["interpolation", "GrammarParseError"],
        _ => &[],
    };
    kinds.contains(&kind)
        || (matches!(error, Error::Include(_)) && kind.starts_with("unknown-"))
        || (matches!(error, Error::Interpolation(_)) && kind.contains("Interpolation"))
}

/// Holds one result against upstream's, or against its listed exception. Returns what is wrong.
fn judge(id: &str, ours: Result<Config, Error>, upstream: Result<Value, &str>) -> Option<String> {
    // As text, so that key order counts and 1 is not 1.0.
    let agrees = match (&ours, &upstream) {
        (Ok(ours), Ok(upstream)) => format!("{}", ours.to_exact_json()) == format!("{upstream}"),
        (Err(ours), Err(kind)) => is_kind(ours, kind),
        _ => false,
    };
    let shown =
        ours.as_ref().map_or_else(Error::to_string, |ours| ours.to_exact_json().to_string());
    let Some(exception) = EXCEPTIONS.iter().find(|exception| exception.ids.contains(&id)) else {
        return (!agrees).then(|| {
            format!("{id}\n ours: {shown}\n upstream: {:?}", upstream.map(|v| v.to_string()))
        });
    };
    println!("exception {id}: {}\n  ours: {}", exception.reason, exception.ours);
    let holds = match (&exception.ours, ours) {
        (Ours::Error(message), Err(error)) => error.to_string().contains(message),
        (Ours::Values(values), Ok(ours)) => differs_only_by(&ours, values, upstream.ok()),
        _ => false,
    };
    (agrees || !holds).then(|| format!("{id} is not the exception that is listed: {shown}"))
}

/// Whether our result is upstream's with just these values changed. Where upstream has no result,
/// only the values are compared.
fn differs_only_by(ours: &Config, values: &[(&str, &str)], mut upstream: Option<Value>) -> bool {
    let ours = ours.to_exact_json();
    for (key, value) in values {
        let value: Option<Value> = (*value != ABSENT).then(|| serde_json::from_str(value).unwrap());
        let pointer = format!("/{}", key.replace('.', "/"));
        if ours.pointer(&pointer) != value.as_ref() {
            return false;
        }
        let (parent, key) = pointer.rsplit_once('/').unwrap();
        if let Some(parent) =
            upstream.as_mut().and_then(|tree| tree.pointer_mut(parent)?.as_object_mut())
        {
            parent.remove(key);
            parent.extend(value.map(|value| (key.to_owned(), value)));
        }
    }
    upstream.is_none_or(|upstream| upstream == ours)
}

fn assert_none(faults: impl IntoIterator<Item = String>) {
    let faults = Vec::from_iter(faults);
    assert!(faults.is_empty(), "{} cases differ:\n{}", faults.len(), faults.join("\n\n"));
}

#[test]
#[ignore = "needs the corpus"]
fn project_cases_give_upstreams_result() {
    assert_none(cases().iter().filter_map(|case| {
        let upstream = match case.json["expected"].as_str() {
            Some(file) => Ok(read(Path::new(case.project).join(file))),
            None => Err(case.json["error"]["kind"].as_str().unwrap()),
        };
        judge(&case.id, case.load(), upstream)
    }));
}

#[test]
#[ignore = "needs the corpus"]
fn omegaconf_cases_give_upstreams_result() {
    let cases = list("omegaconf.json");
    assert_eq!(cases.len(), 82);
    assert_none(cases.iter().filter_map(|case| {
        let loader = Loader::new().dialect(Dialect::OmegaConf).overrides(words(&case["dotlist"]));
        let env: BTreeMap<String, String> = serde_json::from_value(case["env"].clone()).unwrap();
        let layers = [vec![String::new()], words(&case["layers"])].concat();
        let names = (0..layers.len()).map(|index| format!("builtin:{index}"));
        let loader = (layers.iter().enumerate()).fold(loader.env(env), |loader, (index, text)| {
            loader.embed(index.to_string(), &**text)
        });
        let ours = loader.load_layers(names);
        let ours =
            if case["resolve"] == true { ours.and_then(|ours| ours.resolved()) } else { ours };
        let upstream = case["error"].as_str().map_or(Ok(case["expected"].clone()), Err);
        judge(&format!("omegaconf/{}", case["id"].as_str().unwrap()), ours, upstream)
    }));
}

#[test]
#[ignore = "needs the corpus"]
fn scalars_read_as_in_pyyaml_and_omegaconf() {
    let cases = list("scalars.json");
    assert_eq!(cases.len(), 108);
    for case in cases {
        for (reader, dialect) in [("pyyaml", Dialect::RtDetr), ("omegaconf", Dialect::OmegaConf)] {
            let text = format!("k: {}", case["text"].as_str().unwrap());
            let ours = Loader::new().dialect(dialect).load_str(&text).ok();
            let upstream = Some(&case[reader]).filter(|result| result["type"] != "error");
            assert_eq!(
                ours.map(|ours| ours.to_exact_json().to_string()),
                upstream.map(|result| json!({"k": result["value"]}).to_string()),
                "{text} in {reader}"
            );
        }
    }
}

#[test]
#[ignore = "needs the corpus"]
fn real_configs_show_their_dialect_and_pass_the_validator() {
    assert_none(cases().iter().filter(|case| case.is_real()).filter_map(|case| {
        match case.loader.load(&case.entry) {
            Ok(config) if config.dialect() == case.dialect => None,
            Ok(config) => Some(format!("{} is taken for {}", case.id, config.dialect())),
            Err(error) => Some(format!("{}: {error}", case.id)),
        }
    }));
}

#[test]
#[ignore = "needs the corpus"]
fn the_validator_catches_a_typo_in_every_real_run_key() {
    let mut caught = 0;
    for case in cases().iter().filter(|case| case.dialect == Dialect::Lavis && case.is_real()) {
        let run = case.load().unwrap().to_value()["run"].take();
        let typos =
            Vec::from_iter(run.as_object().unwrap().keys().map(|key| format!("run.{key}x=1")));
        let Err(Error::Invalid(reports)) = case.loader.clone().overrides(&typos).load(&case.entry)
        else {
            panic!("{} passes with typos", case.id)
        };
        assert_eq!(reports.len(), typos.len());
        caught += reports.len();
        assert!(reports.iter().all(|report| report.to_string().contains("did you mean")));
    }
    assert!(caught > 500, "{caught}");
}

const READ_SAVED: &str = "
import json, pathlib, sys, yaml
class Loader(getattr(yaml, 'CSafeLoader', yaml.SafeLoader)): pass
def tagged(loader, tag, node):
    if isinstance(node, yaml.SequenceNode):
        return {'!': tag, '!args': loader.construct_sequence(node, deep=True)}
    return {'!': tag, **loader.construct_mapping(node, deep=True)}
Loader.add_multi_constructor('!', tagged)
print(json.dumps({p.stem: yaml.load(p.read_bytes(), Loader) for p in pathlib.Path(sys.argv[1]).iterdir()}))
";

#[test]
#[ignore = "needs the corpus and Python"]
fn saved_configs_load_back_equal_here_and_in_pyyaml() {
    let folder = tempfile::tempdir().unwrap();
    let configs = Vec::from_iter(cases().iter().filter_map(|case| case.load().ok()));
    for (index, config) in configs.iter().enumerate() {
        let path = folder.path().join(format!("{index}.yaml"));
        config.save(&path).unwrap();
        let again = Loader::new().skip_validation().load(&path).unwrap();
        assert_eq!(again.to_yaml(), config.to_yaml());
        assert_eq!(&again, config);
    }
    let mut python = Command::new(std::env::var_os("RAILKIT_PYTHON").expect("RAILKIT_PYTHON"));
    let output = python.args(["-c", READ_SAVED]).arg(folder.path()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let theirs: Value = serde_json::from_slice(&output.stdout).unwrap();
    for (index, config) in configs.iter().enumerate() {
        assert_eq!(theirs[index.to_string()], config.to_value());
    }
}
