use railkit_config::{Defaults, Dialect, Error, Loader};
use serde_json::{Value, json};

use crate::{assert_mentions, with_files};

#[test]
fn the_keys_of_a_file_decide_its_dialect() {
    for (text, dialect) in [
        ("__include__: []\nrun: {}\nmodel: {}", Dialect::RtDetr),
        ("model: Net\ndefaults: {a: 1}\nsub: {_BASE_: x}", Dialect::RtDetr),
        ("_BASE_: []", Dialect::PpDet),
        ("d: !ImageFolder {}", Dialect::PpDet),
        ("architecture: SSD\nmax_iters: 1", Dialect::PpDetStatic),
        ("run: {}\nmodel: {}\ndatasets: {}", Dialect::Lavis),
        ("day: 2020-13-01\ndefaults: [_self_]", Dialect::Hydra),
    ] {
        assert_eq!(Loader::new().load_str(text).unwrap().dialect(), dialect, "{text}");
    }
}

#[test]
fn includes_share_one_accumulator() {
    let loader = with_files(&[
        ("parts/a.yml", "x: {p: 1, q: 1}\nitems: [1, 2]"),
        ("parts/left.yml", "__include__: [a.yml]\nx: {p: 10}"),
        ("parts/right.yml", "__include__: [./a.yml]\nx: {q: 20}\nitems: [9]"),
    ]);
    let config = loader
        .load_str("__include__: ['builtin:parts/left.yml', 'builtin:parts/right.yml']")
        .unwrap();
    assert_eq!(config.get::<Value>("x").unwrap(), json!({"p": 1, "q": 20}));
    assert_eq!(config.get::<Vec<u8>>("items").unwrap(), [9]);
}

#[test]
fn a_saved_config_can_be_included_from_anywhere() {
    let first =
        with_files(&[("a.yml", "x: 1\ny: 1")]).load_str("__include__: ['builtin:a.yml']").unwrap();
    let loader = with_files(&[("run/config.yaml", &first.to_yaml())]);
    let second = loader.load_str("__include__: ['builtin:run/config.yaml']\ny: 2").unwrap();
    assert_eq!((second.get("x").ok(), second.get("y").ok()), (Some(1), Some(2)));
}

#[test]
fn paddle_tags_replace_whole_and_must_be_known() {
    let loader = with_files(&[
        ("base.yml", "data: !COCODataSet {image_dir: train, anno_path: a.json}"),
        ("entry.yml", "_BASE_: [base.yml]\ndata: !COCODataSet {image_dir: val}"),
    ]);
    assert_eq!(
        loader.load("builtin:entry.yml").unwrap().to_value(),
        json!({"data": {"!": "COCODataSet", "image_dir": "val"}, "filename": "entry"})
    );
    let own = "data: !COCODataset\n  a: 1";
    assert_mentions(
        loader.load_str(own).unwrap_err(),
        &["<text>:1:7", "did you mean `COCODataSet`?"],
    );
    let config = loader.tags(["COCODataset"]).load_str(own).unwrap();
    assert_eq!(Loader::new().load_str(&config.to_yaml()).unwrap(), config);
}

fn lavis() -> Loader {
    let defaults = Defaults::default()
        .model("net", "small", "builtin:small.yaml")
        .model("net", "large", "builtin:large.yaml")
        .dataset("pets", "default", "builtin:pets.yaml")
        .dataset("cars", "default", "builtin:cars.yaml");
    let files = [
        ("small.yaml", "model: {width: 1, depth: 1}"),
        ("large.yaml", "model: {width: 9, depth: 9}"),
        ("pets.yaml", "datasets: {pets: {splits: [a, b]}}"),
        ("cars.yaml", "datasets: {cars: {root: here}}"),
        (
            "entry.yaml",
            "model: {arch: net, model_type: small, depth: 2}\ndatasets: {pets: {}}\nrun: {seed: 1}\nnotes: x",
        ),
    ];
    with_files(&files).defaults(defaults)
}

#[test]
fn lavis_options_choose_the_default_files() {
    let options = ["model.model_type=large", "datasets.pets.splits.1=c", "datasets.cars.n=1"];
    let config = lavis().overrides(options).load("builtin:entry.yaml").unwrap();
    let expected = json!({
        "run": {"seed": 1},
        "model": {"arch": "net", "model_type": "large", "width": 9, "depth": 2},
        "datasets": {"pets": {"splits": ["a", "c"]}, "cars": {"root": "here", "n": 1}},
    });
    assert_eq!(config.to_value(), expected);
    assert_mentions(&config.warnings()[0], &["drops the top-level key `notes`"]);
    assert_mentions(
        config.to_sections().unwrap(),
        &["===== run =====\nseed: 1\n", "===== datasets.cars ====="],
    );
}

#[test]
fn lavis_is_validated_unless_asked_not_to() {
    let loader = lavis().overrides(["run.max_epcoh=1", "run.init_lr=0,1", "run.runner=runner_itr"]);
    let Err(Error::Invalid(reports)) = loader.load("builtin:entry.yaml") else { panic!() };
    assert_mentions(&reports[0], &["unknown key `run.max_epcoh`", "did you mean `max_epoch`?"]);
    assert_mentions(&reports[1], &["must be a number", "decimal point"]);
    assert_mentions(&reports[2], &["did you mean `runner_iter`?"]);
    assert!(loader.skip_validation().load("builtin:entry.yaml").is_ok());
}

fn hydra(overrides: &[&str]) -> Result<Value, Error> {
    let main = "defaults: [shared, {db: a}, {optional gone: x}, {tool: null}, {override hydra/job_logging: none}]
hydra: {run: {dir: x}}\nname: ${db.name}";
    let loader = with_files(&[
        ("conf/main.yaml", main),
        ("conf/shared.yaml", "name: lost\nsize: 1"),
        ("conf/db/a.yaml", "defaults: [{engine: fast}]\nname: a"),
        ("conf/db/b.yaml", "defaults: [a, _self_]\nname: b"),
        ("conf/db/engine/fast.yaml", "speed: 9"),
        ("conf/db/engine/slow.yaml", "speed: 1"),
        ("conf/tool/saw.yaml", "# @package shed.tools\nteeth: 3"),
        ("conf/trial/t.yaml", "# @package _global_\ndefaults: [{override /db: b}]\nsize: 2"),
    ]);
    Ok(loader.overrides(overrides.iter().copied()).load("builtin:conf/main.yaml")?.to_value())
}

#[test]
fn hydra_composes_groups_and_packages() {
    let db = |name, speed| json!({"engine": {"speed": speed}, "name": name});
    for (overrides, expected) in [
        (&[][..], json!({"name": "a", "size": 1, "db": db("a", 9)})),
        (&["db=b", "db/engine=slow"], json!({"name": "b", "size": 1, "db": db("b", 1)})),
        (&["+trial=t"], json!({"name": "b", "size": 2, "db": db("b", 9)})),
        (&["+trial=t", "db=a"], json!({"name": "a", "size": 2, "db": db("a", 9)})),
        (
            &["~db", "name=n", "tool=saw"],
            json!({"name": "n", "size": 1, "shed": {"tools": {"teeth": 3}}}),
        ),
        (
            &["~db", "name=yes", "+db@spare=a", "~size=1"],
            json!({"name": "yes", "spare": db("a", 9)}),
        ),
    ] {
        assert_eq!(hydra(overrides).unwrap(), expected, "{overrides:?}");
    }
}

#[test]
fn hydra_values_have_their_own_grammar() {
    let values = hydra(&[r"name=[1_000, 1._5, 017, 1e-3, TRUE, no, None, 'a,b', a\,b, {k:null},]"]);
    let expected =
        json!([1000, "1._5", "017", 0.001, true, "no", "None", "a,b", "a,b", {"k": null}]);
    assert_eq!(values.unwrap()["name"], expected);
}

#[test]
fn hydra_refuses_overrides_that_do_not_fit() {
    for (word, part) in [
        ("sise=2", "did you mean `size`?"),
        ("fresh=2", "write `+fresh=...`"),
        ("+size=2", "exists already"),
        ("~size=2", "it holds 1"),
        ("db={nam: x}", "`db` has no key `nam`"),
        ("+db=b", "listed twice"),
        ("~db=b", "another option"),
        ("size=0,5", "sweep"),
        ("trial=t", "no `defaults` list holds the group `trial`"),
        ("db/engine=slw", "did you mean `slow`?"),
    ] {
        assert_mentions(hydra(&[word]).unwrap_err(), &[part]);
    }
}

#[test]
fn a_sweep_over_lists_of_options_is_not_cut_to_its_first() {
    assert_mentions(hydra(&["db=[a],[b]"]).unwrap_err(), &["sweep"]);
}

#[test]
fn a_whole_number_beyond_64_bits_is_not_rounded() {
    let digits = "123456789012345678901234";
    assert_eq!(hydra(&[&format!("name={digits}")]).unwrap()["name"], digits);
}

#[test]
fn a_second_self_is_refused() {
    let error = Loader::new().load_str("defaults:\n- _self_\n- _self_").unwrap_err();
    assert_mentions(error, &["`_self_` is listed twice", "<text>:3"]);
}

#[test]
fn many_warnings_do_not_let_a_repeated_key_pass() {
    let dropped_keys = String::from_iter((0..200).map(|n| format!("k{n}: 1\n")));
    let entry = dropped_keys + "model: {arch: net, model_type: small}\ndatasets: {}\nrun: {}";
    let loader = lavis().embed("small.yaml", "model: {width: 1, width: 2}");
    assert!(matches!(loader.load_str(&entry), Err(Error::DuplicateKey(_))));
}
