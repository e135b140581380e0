//! Each format, whole and broken.

use std::fs;
use std::io::Write;

use railkit_checkpoint::{Checkpoint, DType, Error, Fault, Format, Tensor, Weights};

use crate::expected::{assert_as_expected, files_in};
use crate::{fixture, listing, weights};

pub fn fault(bytes: impl Into<Vec<u8>>) -> Fault {
    match Checkpoint::from_bytes("file", bytes.into()).and_then(|checkpoint| checkpoint.load()) {
        Err(Error::Read { fault, .. }) => fault,
        other => panic!("{other:?}"),
    }
}

pub fn saved(weights: &Weights) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    weights.save(folder.path().join("w")).unwrap();
    fs::read(folder.path().join("w")).unwrap()
}

fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), data].concat()
}

#[test]
fn the_frameworks_files_give_their_tensors_and_metadata() {
    let files = files_in(&fixture(""));
    assert_eq!(files.len(), 17);
    files.iter().for_each(|file| assert_as_expected(file));
}

#[test]
fn a_file_cut_anywhere_is_called_truncated() {
    for file in files_in(&fixture("")) {
        let bytes = fs::read(&file).unwrap();
        for length in (9..bytes.len()).step_by(7).chain([bytes.len() - 1]) {
            match Checkpoint::from_bytes("cut", bytes[..length].to_vec()) {
                Err(Error::Read { fault: Fault::Truncated, .. }) => {}
                // Protobuf has no end mark, so a cut between two tensors cannot be seen.
                Ok(checkpoint) if checkpoint.format() == Format::MindSpore => {}
                other => panic!("{file:?} cut at {length}: {other:?}"),
            }
        }
    }
}

#[test]
fn what_a_failed_download_leaves_is_named() {
    assert!(matches!(fault(""), Fault::Empty));
    assert!(matches!(
        fault("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n"),
        Fault::LfsPointer
    ));
    for page in [
        "<!DOCTYPE html><html>",
        "\u{feff}\r\n\n  <html lang=en>",
        "\n\n\n<HTML>",
        "<?xml version='1.0'?><Error/>",
    ] {
        assert!(matches!(fault(page), Fault::WebPage), "{page}");
    }
    assert!(matches!(fault("Entry not found"), Fault::UnknownFormat));
}

#[test]
fn a_changed_bit_in_our_file_is_noticed_or_harmless() {
    let mut original = weights(1.0, &[("a", &[2, 3]), ("b", &[3, 2]), ("c", &[])]);
    original.metadata.insert("epoch".into(), "12".into());
    let bytes = saved(&original);
    for bit in 0..bytes.len() * 8 {
        let mut changed = bytes.clone();
        changed[bit / 8] ^= 1 << (bit % 8);
        if let Ok(loaded) =
            Checkpoint::from_bytes("changed", changed).and_then(|checkpoint| checkpoint.load())
        {
            assert_eq!(loaded, original, "bit {bit}");
        }
    }
}

#[test]
fn foreign_checksums_are_checked() {
    for name in ["mindspore/crc.ckpt", "torch/rtdetr_ema_only.pth"] {
        let loaded = Weights::load(fixture(name)).unwrap();
        let data =
            loaded.tensors.values().map(Tensor::bytes).max_by_key(|bytes| bytes.len()).unwrap();
        let mut bytes = fs::read(fixture(name)).unwrap();
        let start = bytes.windows(data.len()).position(|window| window == data).unwrap();
        bytes[start + 5] ^= 1;
        assert!(matches!(fault(bytes), Fault::Checksum(_)), "{name}");
    }
}

#[test]
fn a_later_format_version_is_refused() {
    let file = safetensors(r#"{"__metadata__":{"railkit.version":"2"}}"#, &[]);
    assert!(matches!(fault(file), Fault::NewerVersion(2)));
}

#[test]
fn safetensors_headers_must_describe_the_data() {
    let tensor = |name: &str, shape: &str, range: &str| {
        format!(r#""{name}":{{"dtype":"U8","shape":{shape},"data_offsets":{range}}}"#)
    };
    for tensors in [
        vec![tensor("a", "[2]", "[0,2]"), tensor("b", "[3]", "[1,4]")],
        vec![tensor("a", "[2]", "[0,2]"), tensor("a", "[2]", "[2,4]")],
        vec![tensor("a", "[3]", "[0,3]")],
        vec![tensor("a", "[5]", "[0,4]")],
        vec![tensor("a", "[4294967296,4294967296,4]", "[0,4]")],
    ] {
        let file = safetensors(&format!("{{{}}}", tensors.join(",")), &[0; 4]);
        assert!(matches!(fault(file), Fault::Malformed(_)), "{tensors:?}");
    }
    assert!(matches!(
        fault([&200_000_000u64.to_le_bytes()[..], b"{}"].concat()),
        Fault::Limit { .. }
    ));
}

#[cfg(unix)]
#[test]
fn a_terabyte_file_is_listed_and_one_tensor_read_without_the_rest() {
    let size = 1u64 << 40;
    let header = format!(
        r#"{{"small":{{"dtype":"U8","shape":[2],"data_offsets":[0,2]}},"huge":{{"dtype":"U8","shape":[{size}],"data_offsets":[2,{}]}}}}"#,
        size + 2
    );
    let mut file = tempfile::NamedTempFile::new().unwrap();
    let start = safetensors(&header, &[7, 9]);
    file.write_all(&start).unwrap();
    file.as_file().set_len(start.len() as u64 + size).unwrap();
    let checkpoint = Checkpoint::open(file.path()).unwrap();
    assert_eq!(checkpoint.tensors().map(|(_, info)| info.bytes() as u64).sum::<u64>(), size + 2);
    let mut small = [0; 2];
    checkpoint.read_into("small", &mut small).unwrap();
    assert_eq!(small, [7, 9]);
}

#[test]
fn shards_are_joined_and_a_missing_one_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let index = folder.path().join("model.safetensors.index.json");
    weights(0.0, &[("a", &[2])]).save(folder.path().join("1.safetensors")).unwrap();
    fs::write(
        &index,
        "\u{feff}\r\n{\"weight_map\": {\"a\": \"1.safetensors\", \"b\": \"2.safetensors\"}}",
    )
    .unwrap();
    assert!(Checkpoint::open(&index).unwrap_err().to_string().contains("2.safetensors"));
    weights(0.0, &[("b", &[3])]).save(folder.path().join("2.safetensors")).unwrap();
    assert_eq!(Weights::load(folder.path()).unwrap(), weights(0.0, &[("a", &[2]), ("b", &[3])]));

    fs::write(&index, r#"{"weight_map": {"a": "../1.safetensors"}}"#).unwrap();
    assert!(
        Checkpoint::open(&index).unwrap_err().to_string().contains("outside the index's folder")
    );
}

#[test]
fn a_refused_save_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("w.safetensors");
    let mut good = weights(0.0, &[("a", &[2])]);
    good.save(&path).unwrap();
    good.tensors.insert("z".into(), Tensor::new(DType::C128, [1], &[0; 16]).unwrap());
    assert!(good.save(&path).unwrap_err().to_string().contains("no type for `z`"));
    assert_eq!(Weights::load(&path).unwrap().tensors.len(), 1);
    assert_eq!(listing(folder.path()), ["w.safetensors"]);
}

#[test]
fn casts_round_to_nearest_even() {
    let tensor =
        Tensor::from_f32([4], &[1.0 + 1.0 / 256.0, 1.0 + 3.0 / 256.0, 70_000.0, 1e-8]).unwrap();
    assert_eq!(
        tensor.cast(DType::BF16).unwrap().to_f32().unwrap()[..3],
        [1.0, 1.0 + 4.0 / 256.0, 70_144.0]
    );
    assert_eq!(tensor.cast(DType::F16).unwrap().to_f32().unwrap()[2..], [f32::INFINITY, 0.0]);
    assert!(matches!(tensor.cast(DType::I64), Err(Error::Cast { .. })));
}

#[test]
fn narrowing_changes_no_value() {
    let narrowed = |tensor: &Tensor, to| tensor.clone().narrowed(to).unwrap();
    let past_f32 = (1 << 24) + 1;
    let integer = Tensor::new(DType::I32, [], &i32::to_le_bytes(past_f32)).unwrap();
    assert_eq!(narrowed(&integer, DType::I64), Tensor::from_i64([], &[past_f32.into()]).unwrap());
    let flags = Tensor::from_f32([2], &[1.0, 0.0]).unwrap();
    assert_eq!(narrowed(&flags, DType::Bool), Tensor::new(DType::Bool, [2], &[1, 0]).unwrap());
    for kept in [
        Tensor::new(DType::F64, [], &f64::to_le_bytes(1.0 + 1e-12)),
        Tensor::from_f32([], &[2f32.powi(63)]),
        Tensor::from_f32([], &[f32::NAN]),
        Tensor::new(DType::C64, [], &[0; 8]),
    ] {
        let kept = kept.unwrap();
        assert_eq!(narrowed(&kept, DType::I64), kept);
        assert_eq!(narrowed(&kept, DType::Bool), kept);
    }
}

#[test]
fn a_saved_file_names_the_framework_that_accelerate_asks_for() {
    let bytes = saved(&weights(0.0, &[("w", &[1])]));
    let header: serde_json::Value = serde_json::from_slice(&bytes[8..bytes.len() - 4]).unwrap();
    assert_eq!(header["__metadata__"]["format"], "pt");
}

#[test]
fn a_path_in_an_error_cannot_start_a_line() {
    let error = Checkpoint::open("a\nerror: b\x1b[2J").unwrap_err().to_string();
    assert!(error.starts_with(r"cannot read a\nerror: b\u{1b}[2J: "), "{error}");
}
