//! Pickles written by hand: objects of unknown classes, and each way in which a small file can ask for a lot.

use railkit_checkpoint::{Checkpoint, Fault, Preset};
use serde_json::json;

use crate::formats::fault;

fn text(text: &str) -> Vec<u8> {
    [b"X", &(text.len() as u32).to_le_bytes()[..], text.as_bytes()].concat()
}

fn sizes(sizes: &[usize]) -> Vec<u8> {
    [
        b"(".to_vec(),
        sizes.iter().flat_map(|size| format!("I{size}\n").into_bytes()).collect(),
        b"t".to_vec(),
    ]
    .concat()
}

/// A legacy PyTorch file `{"w": view, "other": other}`, the view being of `storage`.
pub fn torch_file(
    storage: &[i32],
    offset: usize,
    shape: &[usize],
    strides: &[usize],
    other: &[u8],
) -> Vec<u8> {
    [
        &b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\x80\x02M\xe9\x03.\x80\x02}.\x80\x02}("[..],
        &text("w"),
        b"ctorch._utils\n_rebuild_tensor_v2\n((Vstorage\nctorch\nIntStorage\nV0\nVcpu\n",
        format!("I{}\nNtQI{offset}\n", storage.len()).as_bytes(),
        &sizes(shape),
        &sizes(strides),
        b"\x89}tR",
        &text("other"),
        other,
        b"u.\x80\x02]V0\na.",
        &(storage.len() as u64).to_le_bytes(),
        &storage.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>(),
    ]
    .concat()
}

fn beside_weights(other: &[u8]) -> Checkpoint {
    let checkpoint =
        Checkpoint::from_bytes("file", torch_file(&[4, 5], 0, &[2], &[1], other)).unwrap();
    assert_eq!(checkpoint.read("w").unwrap().to_i64().unwrap(), [4, 5]);
    checkpoint
}

#[test]
fn a_call_is_recorded_and_not_made() {
    let folder = tempfile::tempdir().unwrap();
    let wanted = folder.path().join("made");
    let checkpoint =
        beside_weights(&[&b"cos\nmkdir\n"[..], &text(wanted.to_str().unwrap()), b"\x85R"].concat());
    assert_eq!(
        json!(checkpoint.metadata()),
        json!({"other.__class__": "os.mkdir", "other.__args__.0": wanted})
    );
    assert!(!wanted.exists());
}

#[test]
fn an_unknown_object_shows_its_fields_even_if_it_contains_itself() {
    let checkpoint = beside_weights(b"cmine\nConfig\n)\x81q\x01}(Vlr\nF0.5\nVparent\nh\x01ub");
    let expected = json!({"other.__class__": "mine.Config", "other.lr": 0.5, "other.parent": {"omitted": "it contains itself"}});
    assert_eq!(json!(checkpoint.metadata()), expected);
}

#[test]
fn a_deep_or_tangled_unknown_object_does_not_keep_the_tensors_from_loading() {
    let mut tangle = b"cmine\nNode\nq\x010Nq\x02".to_vec();
    for _ in 0..5000 {
        tangle.extend(b"0h\x01h\x02h\x02\x86Rq\x02");
    }
    beside_weights(&tangle);
}

#[test]
fn expansion_nesting_and_broadcasts_past_the_limits_are_refused() {
    let limit = |file: Vec<u8>| match fault(file) {
        Fault::Limit { what, .. } => what,
        other => panic!("{other}"),
    };
    let doubling = [&b"\x80\x02N"[..], &b"2\x86".repeat(60), b"."].concat();
    assert!(limit(doubling).contains("names and metadata"));
    let nesting = [&b"\x80\x02N"[..], &b"\x85".repeat(100_000), b"."].concat();
    assert!(limit(nesting).contains("nesting"));
    let arguments = [
        &b"\x80\x02cm\nf\nq\x01("[..],
        &b"N".repeat(100_000),
        b"tq\x02",
        &b"h\x01h\x02R0".repeat(1000),
        b".",
    ]
    .concat();
    assert!(limit(arguments).contains("values in a pickle"));
    assert!(
        limit(torch_file(&[1], 0, &[1 << 20, 1 << 20], &[0, 0], b"N")).contains("bytes of tensors")
    );
    assert!(limit(torch_file(&[1], 0, &[1; 65], &[1; 65], b"N")).contains("dimensions"));
}

#[test]
fn a_view_may_not_leave_its_storage() {
    for (offset, shape, stride) in
        [(1, 2, 1), (0, 2, 2), (usize::MAX / 2, 1, 1), (0, 3, usize::MAX / 2)]
    {
        assert!(matches!(
            fault(torch_file(&[1, 2], offset, &[shape], &[stride], b"N")),
            Fault::Malformed(_)
        ));
    }
}

#[test]
fn a_sparse_view_of_a_large_storage_is_read_in_parts() {
    let storage: Vec<_> = (0..400_000).collect();
    let file = torch_file(&storage, 5, &[2, 7], &[3, 60_000], b"N");
    let expected: Vec<_> = (0..14).map(|index| 5 + index / 7 * 3 + index % 7 * 60_000).collect();
    assert_eq!(
        Checkpoint::from_bytes("file", file).unwrap().read("w").unwrap().to_i64().unwrap(),
        expected
    );
}

#[test]
fn python_2_strings_and_long_integers_are_read() {
    let checkpoint = beside_weights(b"(S'it\\'s\\x21'\nU\x02okL-5L\n\x8a\x09\xff\xff\xff\xff\xff\xff\xff\xff\x00\x8a\x01\xfeI01\nVcaf\xe9 \\u732b\nl");
    let values: Vec<_> = checkpoint.metadata().values().collect();
    assert_eq!(json!(values), json!(["it's!", "ok", -5, u64::MAX, -2, true, "café 猫"]));
}

#[test]
fn paddles_slices_of_a_large_tensor_are_joined_and_no_longer_listed() {
    let array = |bytes: &[u8]| {
        let start = b"cnumpy.core.multiarray\n_reconstruct\n)R(K\x01K\x02\x85cnumpy\ndtype\nVu1\n\x85RK\x03V|\n\x86b\x89C\x02";
        [start, bytes, b"tb"].concat()
    };
    let file = [
        &b"\x80\x03}(Vw@@.0\n"[..],
        &array(&[1, 2]),
        b"Vw@@.1\n",
        &array(&[3, 4]),
        b"VUnpackBigParamInfor@@\n}Vw\n}(VOriginShape\nK\x02K\x02\x86Vslices\n(Vw@@.0\nVw@@.1\nlusu.",
    ];
    let checkpoint = Checkpoint::from_bytes("file", file.concat()).unwrap();
    assert_eq!(Vec::from_iter(checkpoint.names_in_order()), ["w"]);
    let loaded = checkpoint.load().unwrap();
    assert_eq!((loaded.tensors.len(), loaded.metadata.len()), (1, 0));
    assert_eq!(
        (loaded.tensors["w"].shape(), loaded.tensors["w"].bytes()),
        (&[2, 2][..], &[1, 2, 3, 4][..])
    );
}

/// The legacy file as which a storage of the integers 200 to 205 pickles itself.
fn storage_file() -> Vec<u8> {
    [
        &b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.\x80\x02M\xe9\x03.\x80\x02}."[..],
        b"\x80\x02(Vstorage\nctorch\nIntStorage\nV77\nVcpu\nK\x06NtQ.\x80\x02]V77\na.",
        &6u64.to_le_bytes(),
        &(200..206i32).flat_map(i32::to_le_bytes).collect::<Vec<_>>(),
    ]
    .concat()
}

fn raw_bytes(bytes: &[u8]) -> Vec<u8> {
    [b"B", &(bytes.len() as u32).to_le_bytes()[..], bytes].concat()
}

#[test]
fn a_state_dict_from_pickle_dump_gives_its_tensors_and_is_not_paddles() {
    let latin1: String = storage_file().into_iter().map(char::from).collect();
    let before_protocol_3 = [&b"c_codecs\nencode\n("[..], &text(&latin1), b"Vlatin1\ntR"].concat();
    for (start, bytes) in [(&b"\x80\x04"[..], raw_bytes(&storage_file())), (b"", before_protocol_3)]
    {
        let file = [
            start,
            b"ccollections\nOrderedDict\n)RVfc.weight\nctorch._utils\n_rebuild_tensor_v2\n(",
            b"ctorch.storage\n_load_from_bytes\n(",
            &bytes,
            b"tRK\x01",
            &sizes(&[2, 2]),
            &sizes(&[1, 3]),
            b"\x89}tRs.",
        ];
        let checkpoint = Checkpoint::from_bytes("weights.pkl", file.concat()).unwrap();
        assert_eq!(checkpoint.read("fc.weight").unwrap().to_i64().unwrap(), [201, 204, 202, 205]);
        assert_eq!((checkpoint.metadata().len(), checkpoint.preset()), (0, None));
    }
    let paddles = std::fs::read(crate::fixture("paddle/embedding.pdparams")).unwrap();
    assert_eq!(Checkpoint::from_bytes("w.pkl", paddles).unwrap().preset(), Some(Preset::Paddle));
}

#[test]
fn one_storage_named_many_times_is_not_decoded_without_end() {
    let mut file = b"\x80\x04ctorch.storage\n_load_from_bytes\nq\x00".to_vec();
    file.extend(
        [&raw_bytes(&storage_file())[..], b"\x85q\x01", &b"h\x00h\x01R".repeat(100), b"."].concat(),
    );
    assert!(matches!(fault(file), Fault::Limit { .. }));
}
