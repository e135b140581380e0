use std::fs;

use railkit_config::{Dialect, Error, Loader, limits};
use serde_json::json;

use crate::{assert_mentions, load, with_files};

#[track_caller]
fn assert_limit<T>(result: Result<T, Error>, part: &str) {
    let Err(Error::Limit(report)) = result else { panic!("not a limit: {:?}", result.err()) };
    assert_mentions(report.message(), &[part]);
}

/// Twelve levels that each hold ten of the level before, written by `ten_of`.
fn bomb(first: &str, ten_of: impl Fn(usize) -> String) -> String {
    let levels = (1..12).map(|level| format!("k{level}: {}\n", ten_of(level - 1)));
    format!("k0: {first}\n") + &String::from_iter(levels)
}

#[test]
fn a_cycle_shows_its_chain() {
    let files = [("a.yml", "__include__: [d/b.yml]"), ("d/b.yml", "\n__include__: [../a.yml]")];
    let error = with_files(&files).load("builtin:a.yml").unwrap_err();
    assert!(matches!(error, Error::Cycle(_)));
    assert_mentions(error, &["builtin:a.yml -> builtin:d/b.yml -> builtin:a.yml", "d/b.yml:2:15"]);

    let error = with_files(&[("a.yaml", "defaults: [a]")]).load("builtin:a.yaml").unwrap_err();
    assert!(matches!(error, Error::Cycle(_)), "{error}");
}

#[cfg(unix)]
#[test]
fn a_cycle_through_a_link_is_a_cycle() {
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(".", folder.path().join("again")).unwrap();
    fs::write(folder.path().join("a.yml"), "__include__: [again/a.yml]").unwrap();
    assert!(matches!(Loader::new().load(folder.path().join("a.yml")), Err(Error::Cycle(_))));
}

#[test]
fn bombs_meet_a_limit() {
    let aliases = bomb("&a0 [x]", |n| format!("&a{} [{}]", n + 1, format!("*a{n},").repeat(10)));
    assert_limit(load(Dialect::RtDetr, &aliases, &[]), "values");

    let resolve = |text: String| load(Dialect::OmegaConf, &text, &[]).unwrap().resolved();
    assert_limit(
        resolve(bomb("[x]", |n| format!("[{}]", format!("'${{k{n}}}',").repeat(10)))),
        "values",
    );
    assert_limit(resolve(bomb("x", |n| format!("${{k{n}}}").repeat(10))), "MiB of text");

    let includes = (0..30).fold(with_files(&[("30.yml", "")]), |loader, n| {
        loader.embed(format!("{n}.yml"), format!("__include__: [{0}.yml, {0}.yml]", n + 1))
    });
    assert_limit(includes.load("builtin:0.yml"), "4096 files");
}

#[test]
fn deep_nesting_meets_a_limit() {
    let nested = |depth| format!("a: {}1{}", "[".repeat(depth), "]".repeat(depth));
    assert!(Loader::new().load_str(&nested(limits::DEPTH - 1)).is_ok());
    for text in [nested(limits::DEPTH), nested(100_000), "- ".repeat(100_000)] {
        assert_limit(Loader::new().load_str(&text), "levels deep");
    }
    assert_limit(load(Dialect::RtDetr, "", &[&("a.".repeat(100_000) + "a=1")]), "levels deep");

    let wrapping = (1..100).map(|n| format!("k{n}: &a{n} [*a{}]\n", n - 1));
    let wrapping = "k0: &a0 1\n".to_owned() + &String::from_iter(wrapping);
    assert_limit(Loader::new().load_str(&wrapping), "levels deep");

    let chain = String::from_iter((0..1000).map(|n| format!("k{n}: ${{k{}}}\n", n + 1)));
    assert_limit(load(Dialect::OmegaConf, &chain, &[]).unwrap().resolved(), "wait on each other");

    let includes = (0..100).fold(Loader::new(), |loader, n| {
        loader.embed(format!("{n}.yml"), format!("__include__: [{}.yml]", n + 1))
    });
    assert_limit(includes.load("builtin:0.yml"), "includes are nested");
}

#[test]
fn a_huge_file_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(4 * limits::FILE_BYTES as u64).unwrap();
    assert_limit(Loader::new().load(file.path()), "16 MiB");
}

#[test]
fn bom_crlf_and_accents_change_nothing() {
    let clean = "# @package _global_\nnom: café\n\n名前: [é, 'ü']\ntext: |\n  a\n  b\nlr: 0.5\n";
    let expected = json!({"nom": "café", "名前": ["é", "ü"], "text": "a\nb\n", "lr": 0.5});
    let folder = tempfile::tempdir().unwrap();
    let (entry, base) = (folder.path().join("entrée.yml"), folder.path().join("bäse.YML"));
    for windows in [false, true] {
        let saved = |text: &str| match windows {
            true => format!("\u{feff}{}", text.replace('\n', "\r\n")),
            false => text.to_owned(),
        };
        fs::write(&entry, saved("__include__:\n- bäse.YML\n")).unwrap();
        fs::write(&base, saved(clean)).unwrap();
        let mut config = Loader::new().load(&entry).unwrap();
        assert_eq!(Loader::new().load_str(&saved(&config.to_yaml())).unwrap(), config);
        config.remove("__include__");
        assert_eq!(config.to_value(), expected);
        let at = config.location("名前.1").unwrap();
        assert_eq!((at.line(), at.column()), (4, 9));
    }
}

#[test]
fn unreadable_files_are_named_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let entry = folder.path().join("entry.yml");
    fs::write(folder.path().join("latin.yml"), b"a: caf\xe9").unwrap();
    for (text, parts) in [
        ("__include__: [latin.yml]", &["latin.yml", "UTF-8", "entry.yml:1:15"][..]),
        ("__include__: [latn.yml]", &["latn.yml", "did you mean `latin`?"]),
        ("a: 1\n\tb: 2", &["entry.yml:2", "invalid YAML"]),
        ("a:\u{a0}1\nb: 2", &["line 1 holds a no-break space"]),
        ("just words", &["entry.yml:1", "`key: value`"]),
        ("a: &x [*x]", &["contains itself"]),
        ("a: [2024-02-29, 2100-02-29]", &["no such date", "entry.yml:1:17"]),
        ("a: 99999999999999999999", &["64 bits"]),
    ] {
        fs::write(&entry, text).unwrap();
        assert_mentions(Loader::new().load(&entry).unwrap_err(), parts);
    }
}

#[test]
fn a_comment_may_touch_a_bracket_or_a_quote() {
    let text = "é: 'x'#one\nb: [#two\n 1,#three\n 2]#four\nc: '[1]#kept'\nd: x]#kept\n_BASE_: []";
    let config = with_files(&[("f", text)]).load("builtin:f").unwrap();
    let expected = json!({"é": "x", "b": [1, 2], "c": "[1]#kept", "d": "x]#kept", "filename": "f"});
    assert_eq!(config.to_value(), expected);
}

#[test]
fn a_repeated_key_is_never_silent() {
    let text = "a: 1\nb: 2\na: 3";
    let config = load(Dialect::RtDetr, text, &[]).unwrap();
    assert_eq!(config.to_value(), json!({"a": 3, "b": 2}));
    assert_mentions(&config.warnings()[0], &["written twice", "line 1"]);
    assert!(matches!(load(Dialect::OmegaConf, text, &[]), Err(Error::DuplicateKey(_))));
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let config = load(Dialect::RtDetr, r#"{"k\e[2J": "v\e[2J"}"#, &["x=\"\\e[2J\""]).unwrap();
    let mut printed = config.to_yaml() + &config.report("x", "bad \x1b[2J").to_string();
    printed.extend(config.explain("").unwrap().iter().map(ToString::to_string));
    assert!(!printed.contains('\x1b'), "{printed:?}");
}

#[test]
fn a_failed_save_leaves_nothing_behind() {
    let folder = tempfile::tempdir().unwrap();
    let taken = folder.path().join("config.yaml");
    fs::create_dir(&taken).unwrap();
    let error = Loader::new().load_str("a: 1").unwrap().save(&taken).unwrap_err();
    assert_mentions(error, &["cannot write", "config.yaml"]);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}
