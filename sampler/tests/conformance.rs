//! Index for index against torch, numpy, CenterFace and PaddleDetection.

use std::path::Path;
use std::sync::Arc;

use railkit_sampler::{
    BatchSize, BoxError, Collect, Order, Pipeline, Plan, Reader, Sampler, Settings, Shard, Source,
    Tail, class_aware_weights,
};
use serde_json::{Value, from_value, json};
use sha2::{Digest, Sha256};

fn corpus(name: &str) -> Value {
    let shared = std::env::var_os("RAILKIT_SHARED").expect("RAILKIT_SHARED is not set");
    let path = Path::new(&shared).join(format!("corpus/samplers/{name}.json"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

fn cases(list: &Value) -> &[Value] {
    list.as_array().filter(|list| !list.is_empty()).expect("no cases")
}

fn number(case: &Value, key: &str) -> u64 {
    case[key].as_u64().unwrap()
}

fn epoch(len: u64, order: &Order, seed: u64, epoch: u64) -> Vec<usize> {
    Sampler::new(len as usize, order, seed).unwrap().epoch(epoch).starting_at(0).collect()
}

fn ranks(case: &Value, order: &Order, tail: Tail) -> Vec<Vec<usize>> {
    let sampler = Sampler::new(number(case, "n") as usize, order, number(case, "seed")).unwrap();
    let world = number(case, "world") as usize;
    let of_rank = |rank| {
        let shard = Shard::new(rank, world).unwrap();
        let plan = Plan::new(sampler.clone(), BatchSize::PerRank(3), shard, tail).unwrap();
        plan.batches(number(case, "epoch"), 0).flatten().collect()
    };
    (0..world).map(of_rank).collect()
}

#[test]
#[ignore = "needs the shared folder"]
fn permutations() {
    for case in cases(&corpus("permutations")["cases"]) {
        for (library, order) in [("torch", Order::Torch), ("numpy", Order::Paddle)] {
            let ours = epoch(number(case, "n"), &order, number(case, "seed"), 0);
            if case[library].is_array() {
                assert_eq!(json!(ours), case[library]);
            } else {
                let bytes: Vec<u8> = ours.iter().flat_map(|&i| (i as i64).to_le_bytes()).collect();
                let hash: String =
                    Sha256::digest(bytes).iter().map(|b| format!("{b:02x}")).collect();
                assert_eq!(json!({"first": ours[..16], "sha256": hash}), case[library]);
            }
        }
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn torch_distributed_sampler() {
    for case in cases(&corpus("torch_distributed")["cases"]) {
        let order = if case["shuffle"] == true { Order::Torch } else { Order::Sequential };
        let tail = if case["drop_last"] == true { Tail::DropToRanks } else { Tail::PadToRanks };
        assert_eq!(json!(ranks(case, &order, tail)), case["ranks"], "{case}");
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn centerface_distributed_sampler() {
    for case in cases(&corpus("centerface_distributed")["cases"]) {
        let ours = ranks(case, &Order::CenterFace, Tail::PadToRanks);
        if case["ranks"].is_array() {
            assert_eq!(json!(ours), case["ranks"], "{case}");
        } else {
            // The original fails with fewer samples than half the ranks.
            assert!(ours.iter().all(|rank| rank.len() == 1), "{case}");
        }
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn paddle_shuffle() {
    let corpus = corpus("paddle_reader");
    for case in cases(&corpus["shuffle"]) {
        for (number_of_epoch, expected) in (0..).zip(cases(&case["epochs"])) {
            let ours = epoch(
                number(&corpus, "n"),
                &Order::Paddle,
                number(case, "trainer_id"),
                number_of_epoch,
            );
            assert_eq!(&json!(ours), expected);
        }
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn paddle_class_weights() {
    let corpus = corpus("class_weights");
    for case in [&corpus["bccd_train"], &corpus["toy"]] {
        let ours =
            class_aware_weights(from_value::<Vec<Vec<u8>>>(case["classes"].clone()).unwrap())
                .unwrap();
        let theirs: Vec<f64> = from_value(case["weights"].clone()).unwrap();
        assert_eq!(ours.len(), theirs.len());
        assert!(ours.iter().zip(theirs).all(|(ours, theirs)| (ours - theirs).abs() < 1e-15));
    }
}

struct BoxCounts(Vec<u64>);

impl Source for BoxCounts {
    type Sample = usize;

    fn len(&self) -> usize {
        self.0.len()
    }

    fn load(&self, index: usize) -> Result<usize, BoxError> {
        Ok(index)
    }

    fn is_labelled(&self, index: usize) -> bool {
        self.0[index] > 0
    }
}

#[test]
#[ignore = "needs the shared folder"]
fn paddle_batching() {
    let corpus = &corpus("paddle_reader")["batching"];
    let source = Arc::new(BoxCounts(from_value(corpus["boxes_per_sample"].clone()).unwrap()));
    // Without `fields` the original's batches come out short; ours are always those with `fields`.
    for case in cases(&corpus["cases"]).iter().filter(|case| case["has_fields"] == true) {
        let mut settings = Settings::new(BatchSize::PerRank(number(case, "batch_size") as usize));
        settings.drop_empty = case["drop_empty"] == true;
        settings.tail = if case["drop_last"] == true { Tail::Drop } else { Tail::PadToRanks };
        let reader = Reader::new(source.clone(), Pipeline::new(Collect), &settings).unwrap();
        let ours: Vec<_> = reader.epoch(0).map(|batch| batch.unwrap().data).collect();
        assert_eq!(json!(ours), case["batches"], "{case}");
    }
}
