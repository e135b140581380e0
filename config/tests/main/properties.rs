use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use railkit_config::{Config, Dialect, Loader};
use serde_json::Value;

const TRICKY: &[&str] = &[
    "",
    "yes",
    "No",
    "~",
    "1e-4",
    "017",
    "1:30",
    "2020-01-01",
    "2020-13-01",
    "<<",
    "=",
    "???",
    "${a}",
    r"\${a}",
    "- a",
    "a: b",
    " a ",
    "a\n\nb\n",
    "#",
    "'\"",
    "\u{85}",
    "\u{feff}",
    "1",
    "__include__",
];

fn text() -> impl Strategy<Value = String> {
    prop_oneof![
        8 => prop::sample::select(TRICKY).prop_map(str::to_owned),
        8 => prop::collection::vec(any::<char>(), 0..6).prop_map(String::from_iter),
        1 => Just("long ".repeat(300)),
    ]
}

fn tree(key: BoxedStrategy<String>, leaf: BoxedStrategy<Value>) -> impl Strategy<Value = Value> {
    let map =
        move |value| prop::collection::vec((key.clone(), value), 0..4).prop_map(Value::from_iter);
    let inner_map = map.clone();
    let value = leaf.prop_recursive(3, 24, 4, move |inner| {
        let list = prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from);
        prop_oneof![1 => list, 2 => inner_map(inner)]
    });
    map(value.boxed())
}

/// Few keys, so that layers collide.
fn layer() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![Just(Value::Null), (0..9).prop_map(Value::from)];
    tree(prop::sample::select(&["a", "b", "c"][..]).prop_map(str::to_owned).boxed(), leaf.boxed())
}

fn anything() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        any::<Option<bool>>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    tree(text().boxed(), leaf.boxed())
}

fn merged(layers: &[Value]) -> Config {
    let loader = (layers.iter().enumerate()).fold(Loader::new(), |loader, (n, layer)| {
        loader.embed(n.to_string(), format!("{layer:#}"))
    });
    loader.load_layers((0..layers.len()).map(|n| format!("builtin:{n}"))).unwrap()
}

fn reference_merge(older: &mut Value, newer: &Value) {
    match (older, newer) {
        (Value::Object(older), Value::Object(newer)) => newer.iter().for_each(|(key, value)| {
            reference_merge(older.entry(key).or_insert(Value::Null), value)
        }),
        (older, newer) => *older = newer.clone(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn merging_agrees_with_the_plain_rule(layers in prop::collection::vec(layer(), 1..5)) {
        let mut expected = Value::Null;
        layers.iter().for_each(|layer| reference_merge(&mut expected, layer));
        prop_assert_eq!(merged(&layers).to_value().to_string(), expected.to_string());
    }

    #[test]
    fn a_layer_applied_twice_changes_nothing(a in layer(), b in layer()) {
        prop_assert_eq!(merged(&[a.clone(), b.clone(), b.clone()]), merged(&[a, b]));
    }

    #[test]
    fn every_value_names_the_last_layer_that_wrote_it(layers in prop::collection::vec(layer(), 1..5)) {
        for story in merged(&layers).explain("").unwrap().iter().filter(|story| story.current.value != "{}") {
            let pointer = format!("/{}", story.key.keys().join("/"));
            let last = layers.iter().rposition(|layer| layer.pointer(&pointer).is_some()).unwrap();
            prop_assert_eq!(story.current.location.file(), Some(&*format!("builtin:{last}")));
        }
    }

    #[test]
    fn applying_a_diff_gives_the_other_config(a in layer(), b in layer()) {
        let (mut a, b) = (merged(&[a]), merged(&[b]));
        let words = a.diff(&b).into_iter().map(|change| match change.after {
            Some(after) => format!("{}:={}", change.key, after.value),
            None => format!("~{}", change.key),
        });
        a.apply(words).unwrap();
        prop_assert_eq!(a, b);
    }

    #[test]
    fn a_saved_config_loads_back_equal(
        value in anything(),
        dialect in prop::sample::select(&[Dialect::RtDetr, Dialect::PpDet, Dialect::Hydra][..]),
    ) {
        let mut config = Loader::new().dialect(dialect).load_str("").unwrap();
        config.set("", value.clone(), "test").unwrap();
        let again = Loader::new().load_str(&config.to_yaml()).unwrap();
        prop_assert_eq!(again.to_value().to_string(), value.to_string());
    }
}
