//! Downloads, from a stand-in for the hub on a loopback port.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Output;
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

fn online(folder: &Path, server: &Server, words: &[&str]) -> Output {
    let mut command = railkit(folder, words);
    command.env_remove("HF_HUB_OFFLINE").env_remove("HF_HUB_CACHE").env("NO_PROXY", "127.0.0.1");
    command.env("HF_ENDPOINT", &server.url).env("HF_TOKEN", "test-token").output().unwrap()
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
    for (response, cause) in [
        (response(200, &format!("content-length: {}\r\n", bytes.len()), cut), "broke off"),
        (response(200, "", cut), "truncated"),
        (response(200, "", b"<html>Please log in</html>"), "HTML"),
        (response(200, &other_hash, &bytes), "SHA-256"),
        (response(503, "", b""), "503"),
    ] {
        let output = online(folder, &serve(vec![response]), &INSPECT);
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
