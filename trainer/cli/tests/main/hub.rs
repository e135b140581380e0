//! Downloads, from a stand-in for the hub on a loopback port.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::mpsc::{self, Receiver};

use sha2::{Digest, Sha256};

use crate::binary::{fails, railkit, succeeds};

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
const INSPECT: [&str; 3] = ["ckpt", "inspect", "owner/net.a1"];

struct Server {
    url: String,
    requests: Receiver<String>,
}

/// Answers each GET with the next of these responses, and HEAD with its headers.
fn serve(responses: Vec<Vec<u8>>) -> Server {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    std::thread::spawn(move || {
        let mut responses = responses.into_iter().peekable();
        while let Some(next) = responses.peek() {
            let mut stream = listener.accept().unwrap().0;
            let lines = BufReader::new(&stream).lines().map(Result::unwrap);
            let request = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
            if request.starts_with("HEAD") {
                let end = next.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
                stream.write_all(&next[..end + 4]).unwrap();
            } else {
                sender.send(request).unwrap();
                stream.write_all(&responses.next().unwrap()).unwrap();
            }
        }
    });
    Server { url, requests }
}

fn response(status: u16, headers: &str, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}\r\n").as_bytes(), body].concat()
}

/// `railkit WORDS` with `server` as the hub, and nothing of this machine's own set-up.
fn connected(folder: &Path, server: &Server, words: &[&str]) -> Command {
    let mut command = railkit(folder, words);
    for (name, _) in std::env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if ["HF_", "HUGGING", "_OFFLINE", "_PROXY"].iter().any(|part| upper.contains(part)) {
            command.env_remove(name);
        }
    }
    command.env_remove("HF_HUB_OFFLINE").env("HF_HOME", folder.join("hub"));
    command.env("HF_ENDPOINT", &server.url);
    command
}

fn online(folder: &Path, server: &Server, words: &[&str]) -> Output {
    connected(folder, server, words).env("HF_TOKEN", "test-token").output().unwrap()
}

fn busy(status: u16) -> Vec<u8> {
    response(status, "retry-after: 0\r\n", b"")
}

/// The answer to a request for the bytes from `start` on, which breaks off at `end`.
fn part(bytes: &[u8], start: usize, end: usize, headers: &str) -> Vec<u8> {
    let (length, last) = (bytes.len(), bytes.len() - 1);
    let range = format!("content-range: bytes {start}-{last}/{length}\r\n");
    let (status, range) = if start == 0 { (200, "") } else { (206, &*range) };
    let headers = format!("{headers}{range}content-length: {}\r\n", length - start);
    response(status, &headers, &bytes[start..end])
}

fn weights(folder: &Path) -> (Vec<u8>, String) {
    crate::ckpt::save(&folder.join("original"), 1.0);
    let bytes = fs::read(folder.join("original")).unwrap();
    let hash = Sha256::digest(&bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    (bytes, hash)
}

fn repository(folder: &Path) -> PathBuf {
    folder.join("hub/hub/models--owner--net.a1")
}

#[test]
fn a_download_lands_in_the_usual_cache_and_then_works_offline() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    assert!(fails(folder, &INSPECT).contains("HF_HUB_OFFLINE"));
    let (bytes, hash) = weights(folder);
    let storage = serve(vec![response(200, &format!("etag: \"{}\"\r\n", "0".repeat(64)), &bytes)]);
    let headers = format!(
        "location: {}/blob\r\nx-repo-commit: {COMMIT}\r\nx-linked-etag: \"{hash}\"\r\n",
        storage.url
    );
    let hub = serve(vec![response(307, "location: /moved\r\n", b""), response(302, &headers, b"")]);
    let output = online(folder, &hub, &INSPECT);
    assert!(output.status.success(), "{output:?}");

    let request = hub.requests.recv().unwrap();
    assert!(
        request.starts_with("GET /owner/net.a1/resolve/main/model.safetensors ")
            && request.contains("test-token")
    );
    assert!(!storage.requests.recv().unwrap().contains("test-token"));
    let cache = repository(folder);
    assert_eq!(fs::read_to_string(cache.join("refs/main")).unwrap(), COMMIT);
    assert_eq!(
        fs::read(cache.join("snapshots").join(COMMIT).join("model.safetensors")).unwrap(),
        bytes
    );
    assert_eq!(succeeds(folder, &INSPECT).as_bytes(), output.stdout);
}

#[test]
fn a_broken_download_names_its_cause_and_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let (bytes, _) = weights(folder);
    let cut = &bytes[..bytes.len() - 3];
    let other_hash = format!("x-repo-commit: {COMMIT}\r\netag: \"{}\"\r\n", "0".repeat(64));
    for (responses, cause) in [
        (vec![part(&bytes, 0, cut.len(), ""), response(410, "", b"")], "broke off"),
        (vec![response(200, "", cut)], "truncated"),
        (vec![response(200, "", b"<html>Please log in</html>")], "HTML"),
        (vec![response(200, &other_hash, &bytes)], "SHA-256"),
        (vec![busy(503); 6], "6 tries in a row failed"),
        (vec![response(302, "location: again\r\n", b""); 11], "more than 10 times"),
    ] {
        let output = online(folder, &serve(responses), &INSPECT);
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
        assert_eq!(fs::read_dir(repository(folder).join("blobs")).unwrap().count(), 0);
        assert!(!repository(folder).join("snapshots").exists());
    }
}

#[test]
fn a_url_is_downloaded_once_and_without_the_token() {
    let folder = tempfile::tempdir().unwrap();
    let server = serve(vec![response(200, "", &weights(folder.path()).0)]);
    let words = ["ckpt", "inspect", &format!("{}/net.pth", server.url)];
    assert!(online(folder.path(), &server, &words).status.success());
    assert!(!server.requests.recv().unwrap().contains("test-token"));
    assert!(succeeds(folder.path(), &words).contains("2 tensors"));
}

#[test]
fn a_mistyped_path_is_not_taken_for_a_repository() {
    let folder = tempfile::tempdir().unwrap();
    assert!(
        fails(folder.path(), &["ckpt", "inspect", "run/model_bset.safetensors"])
            .contains("do not exist")
    );
}

#[test]
fn a_busy_server_is_asked_again_and_ten_redirects_are_followed() {
    let folder = tempfile::tempdir().unwrap();
    let mut responses = vec![busy(429), busy(502)];
    responses.extend(vec![response(302, "location: ?again\r\n", b""); 10]);
    responses.push(response(200, "", &weights(folder.path()).0));
    let output = online(folder.path(), &serve(responses), &INSPECT);
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn a_download_goes_on_where_it_broke_off_also_in_a_later_start() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let (bytes, hash) = weights(folder);
    let stated = format!("x-repo-commit: {COMMIT}\r\netag: \"{hash}\"\r\n");
    let parts = |ranges: &[(usize, usize)]| -> Vec<_> {
        ranges.iter().map(|&(start, end)| part(&bytes, start, end, &stated)).collect()
    };
    // The third answer ignores the range.
    let first = serve([parts(&[(0, 10), (10, 20), (0, 30)]), vec![busy(503); 5]].concat());
    assert!(!online(folder, &first, &INSPECT).status.success());
    let second = serve(parts(&[(30, bytes.len())]));
    let output = online(folder, &second, &INSPECT);
    assert!(output.status.success(), "{output:?}");

    let asked: Vec<_> = first.requests.try_iter().skip(1).take(2).chain(second.requests).collect();
    for (request, start) in asked.iter().zip([10, 20, 30]) {
        assert!(request.contains(&format!("range: bytes={start}-")), "{request}");
    }
    let blobs = repository(folder).join("blobs");
    assert_eq!(
        (fs::read(blobs.join(hash)).unwrap(), fs::read_dir(blobs).unwrap().count()),
        (bytes, 1)
    );
}

#[test]
fn a_file_that_changes_during_its_download_is_fetched_anew() {
    let folder = tempfile::tempdir().unwrap();
    let (bytes, _) = weights(folder.path());
    let (old, end) = (vec![0; bytes.len()], bytes.len());
    let responses = [(&old, 0, 10, 1), (&bytes, 10, end, 2), (&bytes, 0, end, 2)]
        .map(|(bytes, start, end, tag)| part(bytes, start, end, &format!("etag: \"{tag}\"\r\n")));
    let output = online(folder.path(), &serve(responses.into()), &INSPECT);
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn a_saved_login_and_transformers_offline_count() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::create_dir(folder.join("hub")).unwrap();
    fs::write(folder.join("hub/token"), "saved\r\n").unwrap();
    fs::write(folder.join("other"), "elsewhere").unwrap();
    let server = serve(vec![response(401, "", b""); 4]);
    let with =
        |name, value| connected(folder, &server, &INSPECT).env(name, value).output().unwrap();
    let refusal = with("TRANSFORMERS_OFFLINE", "1").stderr;
    assert!(String::from_utf8_lossy(&refusal).contains("TRANSFORMERS_OFFLINE is set"));
    for (name, value, token) in [
        ("HF_TOKEN", "", Some("saved")),
        ("HF_TOKEN", "given", Some("given")),
        ("HF_TOKEN_PATH", "other", Some("elsewhere")),
        ("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1", None),
    ] {
        with(name, value);
        let request = server.requests.try_recv().unwrap();
        assert_eq!(
            request.lines().find_map(|line| line.strip_prefix("authorization: Bearer ")),
            token
        );
    }
}

#[test]
fn a_login_in_a_url_reaches_its_server_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let storage = serve(vec![response(200, "", &weights(folder).0)]);
    let away = response(302, &format!("location: {}/blob\r\n", storage.url), b"");
    let server = serve(vec![busy(503), response(302, "location: /moved\r\n", b""), away]);
    let url = format!("{}/w?token=s3cret", server.url);
    let output =
        online(folder, &server, &["ckpt", "inspect", &url.replace("//", "//ann:s3cret%2F@")]);
    assert!(output.status.success() && !format!("{output:?}").contains("s3cret"), "{output:?}");

    let requests: Vec<_> = server.requests.try_iter().collect();
    assert!(requests[0].starts_with("GET /w?token=s3cret "));
    assert_eq!(requests.iter().filter(|all| all.contains("Basic YW5uOnMzY3JldC8=")).count(), 3);
    let elsewhere = storage.requests.recv().unwrap();
    assert!(!elsewhere.contains("authorization") && !elsewhere.contains("s3cret"), "{elsewhere}");
    // The cache knows the file by its URL without the login.
    succeeds(folder, &["ckpt", "inspect", &url]);
    let unescaped = url.replace("//", "//ann:s3cret/@");
    assert!(!fails(folder, &["ckpt", "inspect", &unescaped]).contains("s3cret"));
}

#[test]
fn the_proxy_of_the_scheme_is_used_unless_the_host_is_exempt() {
    let folder = tempfile::tempdir().unwrap();
    let [hub, proxy] = [(); 2].map(|()| serve(vec![response(403, "", b""); 2]));
    for (exempt, asked) in [("a.test, 127.0.0.0/8", &hub), ("a.test", &proxy)] {
        let mut command = connected(folder.path(), &hub, &INSPECT);
        command.env("all_proxy", hub.url.replace("http", "socks5")).env("http_proxy", &proxy.url);
        let output = command.env("NO_PROXY", exempt).output().unwrap();
        assert!(asked.requests.try_recv().is_ok(), "{output:?}");
    }
    assert!(hub.requests.try_recv().is_err());
}
