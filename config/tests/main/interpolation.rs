use railkit_config::{Dialect, Loader};
use serde_json::{Value, json};

use crate::{assert_mentions, load};

fn loader() -> Loader {
    let sum = |terms: &[Value]| {
        let sum: Option<i64> = terms.iter().map(Value::as_i64).sum();
        sum.map(Value::from).ok_or_else(|| "takes whole numbers".to_owned())
    };
    Loader::new().dialect(Dialect::OmegaConf).env([("N", "4")]).resolver("sum", sum)
}

#[test]
fn interpolations_resolve_when_they_are_read() {
    for (written, value) in [
        ("${n}", json!(2)),
        ("${.n}/${..n}/${f} ${list}", json!("3/2/1e-05 [1, 'a']")),
        ("${list[-1]}", json!("a")),
        ("${sum:${n}, ${oc.decode:${oc.env:N}}, 1}", json!(7)),
        ("${oc.env:UNSET,'a, }b'}", json!("a, }b")),
        ("${oc.select:nope,[1, {k:${n}}]}", json!([1, {"k": 2}])),
        ("${oc.select:open,5}", json!(5)),
        ("${oc.dict.keys:map}", json!(["a"])),
        ("${map.${list.1}}", json!(true)),
        ("${alias.n}", json!(3)),
        (r"\${n} \\${n}", json!(r"${n} \2")),
    ] {
        let text = "n: 2\nf: 1e-5\nlist: [1, a]\nmap: {a: yes}\nopen: ???\nalias: ${block}\nbroken: ${nope}";
        let config = loader().load_str(&format!("{text}\nblock:\n  n: 3\n  v: {written}")).unwrap();
        assert_eq!(config.get::<Value>("block.v").unwrap(), value, "{written}");
        assert_eq!(config.get::<Value>("alias.v").unwrap(), value, "{written}");
    }
}

#[test]
fn a_relative_reference_in_an_alias_is_relative_to_the_alias() {
    let config =
        load(Dialect::Hydra, "a: {n: 1, m: &m {v: '${..n}'}}\nb: {n: 2, m: *m}", &[]).unwrap();
    assert_eq!((config.get("a.m.v").ok(), config.get("b.m.v").ok()), (Some(1), Some(2)));
}

#[test]
fn faults_point_at_the_interpolation() {
    for (written, part) in [
        ("${sise}", "did you mean `size`?"),
        ("${back}", "v -> back -> v"),
        ("${open}", "must be given a value"),
        ("${...size}", "above the top"),
        ("${oc.env:UNSET}", "`UNSET` is not set"),
        ("${sun:1}", "did you mean `sum`?"),
        ("${sum:a}", "sum: takes whole numbers"),
        ("${size", "never closed"),
        ("???", "must be given a value"),
    ] {
        let config =
            loader().load_str(&format!("v: {written}\nsize: 1\nback: ${{v}}\nopen: ???")).unwrap();
        assert_mentions(config.get::<u8>("v").unwrap_err(), &[part, "<text>:1:4"]);
    }
}

#[test]
fn a_resolved_text_is_not_resolved_again_after_saving() {
    let config = load(Dialect::Hydra, r"a: \${b}", &[]).unwrap();
    assert_eq!(Loader::new().load_str(&config.to_yaml()).unwrap().to_value(), json!({"a": "${b}"}));
}
