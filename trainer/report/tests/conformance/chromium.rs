//! Opening a page in Chromium, working its controls, and reading what it then shows.

use std::process::Command;

use serde::Deserialize;
use serde_json::{Value, json};

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update --dump-dom";
/// Goes before all else in the page, so that it hears of every fault.
const FAULT_LOG: &str = "<script>const faults = []; for (const kind of ['error', \
    'securitypolicyviolation']) addEventListener(kind, (e) => faults.push(e.message ?? kind), true);</script>";

/// What `reader.js` saw after an action.
#[derive(Deserialize)]
pub struct View {
    pub figures: Vec<Figure>,
    /// The rows and columns of the confusion matrix.
    pub matrix: [usize; 2],
    pub picked_curves: Vec<String>,
    /// Elements that only a name can have brought in.
    pub foreign_elements: usize,
    pub scrolls_sideways: bool,
}

#[derive(Deserialize)]
pub struct Figure {
    pub file_name: String,
    pub text: String,
    /// The picture's width and height on the screen.
    pub size: [f64; 2],
    pub boxes: usize,
    pub captions: Vec<Caption>,
}

#[derive(Deserialize)]
pub struct Caption {
    pub text: String,
    /// Left, top, right and bottom, from the picture's corner.
    pub edges: [f64; 4],
    /// Of the text to its ground, as WCAG measures it.
    pub contrast: f64,
}

/// The view after each of `actions`, in a window of this `width`. No script may fail.
///
/// `RAILKIT_CHROMIUM` names the browser if it is not `chromium`.
pub fn read(page: &str, actions: &[Value], width: u32) -> Vec<View> {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("report.html");
    let reader = format!("const actions = {};\n{}", json!(actions), include_str!("reader.js"));
    let page = page.replacen("<title>", &format!("{FAULT_LOG}<title>"), 1);
    std::fs::write(&file, format!("{page}<script type=module>{reader}</script>")).unwrap();

    let mut browser =
        Command::new(std::env::var_os("RAILKIT_CHROMIUM").unwrap_or("chromium".into()));
    browser.args(FLAGS.split_whitespace()).arg(format!("--window-size={width},900"));
    browser.arg(format!("--user-data-dir={}", folder.path().join("profile").display()));
    // Chromium refuses to start its sandbox as root, as in a container.
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&file.metadata().unwrap()) == 0 {
        browser.arg("--no-sandbox");
    }
    let output = browser.arg(&file).output().expect("Chromium is installed");

    let dom = String::from_utf8_lossy(&output.stdout);
    let json = dom.split_once("<pre id=\"seen\">").and_then(|(_, rest)| rest.split('<').next());
    let json = json.unwrap_or_else(|| panic!("{}", String::from_utf8_lossy(&output.stderr)));
    let (faults, views): (Vec<String>, Vec<View>) = serde_json::from_str(json).unwrap();
    assert_eq!((faults, views.len()), (vec![], actions.len()));
    views
}
