//! The benchmarks: what runs on our side, what runs as the peer, and the ratio to reach.

pub struct Benchmark {
    /// `config/rtdetr` is chosen by its whole name or by `config`.
    pub name: &'static str,
    pub work: Work,
    /// The peer's time over ours, where one is promised.
    pub goal: Option<f64>,
    /// Reads the shared folder.
    pub needs_shared: bool,
}

pub enum Work {
    /// A criterion benchmark, and `peers/bench_SCRIPT.py CASE` if there is one.
    Criterion { target: Target, id: &'static str, peer: Option<Peer> },
    /// A bench target that takes the peer's case, and prints its seconds as a JSON list. It is for
    /// work too long for criterion.
    Timed { target: Target, peer: Peer },
    /// A bench target that measures and prints for itself.
    Printout(Target),
    /// The real binary, trained to the end.
    Training,
    /// The real binary on two ranks.
    Distributed(Baseline),
}

/// The name of a `[[bench]]` of the workspace.
pub type Target = &'static str;

#[derive(Clone, Copy)]
pub struct Peer {
    pub script: &'static str,
    pub case: &'static str,
    /// Each is one more argument, and runs in a process of its own, so that its memory is its own.
    /// The first finds out which allocator suits the peer.
    pub variants: &'static [&'static str],
}

const TRAINING: &[&str] = &["channels-last", "compiled"];
const TRANSFORMERS: &[&str] = &["channels-last", "contiguous", "compiled"];
const EXPORTS: &[&str] = &["railkit", "transformers"];

const fn criterion(name: &'static str, target: Target, id: &'static str) -> Benchmark {
    Benchmark {
        name,
        work: Work::Criterion { target, id, peer: None },
        goal: None,
        needs_shared: false,
    }
}

const fn detr(name: &'static str, case: &'static str) -> Benchmark {
    let peer = Peer { script: "detr", case, variants: &["channels-last", "contiguous"] };
    let work = Work::Timed { target: "detr", peer };
    Benchmark { name, work, goal: None, needs_shared: true }
}

/// `id` is `models/NAME`.
const fn rtdetr(id: &'static str, variants: &'static [&'static str]) -> Benchmark {
    let name = id.split_at("models/".len()).1;
    criterion(name, MODELS, id).against("rtdetr", name).in_variants(variants).shared()
}

/// What two ranks of ours are compared with.
#[derive(Clone, Copy)]
pub enum Baseline {
    OneRank,
    Ddp,
}

const fn distributed(name: &'static str, baseline: Baseline) -> Benchmark {
    Benchmark { name, work: Work::Distributed(baseline), goal: None, needs_shared: false }
}

impl Benchmark {
    const fn against(mut self, script: &'static str, case: &'static str) -> Self {
        if let Work::Criterion { peer, .. } = &mut self.work {
            *peer = Some(Peer { script, case, variants: &[] });
        }
        self
    }

    const fn in_variants(mut self, variants: &'static [&'static str]) -> Self {
        if let Work::Criterion { peer: Some(peer), .. } = &mut self.work {
            peer.variants = variants;
        }
        self
    }

    const fn goal(mut self, ratio: f64) -> Self {
        self.goal = Some(ratio);
        self
    }

    const fn shared(mut self) -> Self {
        self.needs_shared = true;
        self
    }

    pub fn answers_to(&self, name: &str) -> bool {
        self.name.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }
}

const CHECKPOINT: Target = "checkpoint";
const CONFIG: Target = "config";
const KERNELS: Target = "layers";
const MODELS: Target = "models";
const LOADER: Target = "loader";
const UPDATE: Target = "update";

pub const BENCHMARKS: &[Benchmark] = &[
    Benchmark { name: "layers", work: Work::Printout(KERNELS), goal: None, needs_shared: false },
    criterion("resnet18-f32", MODELS, "models/resnet18-f32")
        .against("models", "resnet18-f32")
        .in_variants(TRAINING)
        .goal(2.),
    criterion("resnet18-bf16", MODELS, "models/resnet18-bf16")
        .against("models", "resnet18-bf16")
        .in_variants(TRAINING)
        .goal(2.),
    criterion("mobilenetv2-f32", MODELS, "models/mobilenetv2-f32")
        .against("models", "mobilenetv2-f32")
        .in_variants(TRAINING)
        .goal(2.),
    criterion("predict", MODELS, "models/predict").against("models", "predict").goal(1.),
    Benchmark { name: "centernet-bccd", work: Work::Training, goal: Some(1.4), needs_shared: true },
    detr("detr-r50/predict", "predict").goal(1.3),
    detr("detr-r50/train", "train").goal(1.4),
    rtdetr("models/dfine-n/train", TRANSFORMERS).goal(2.5),
    rtdetr("models/dfine-n/train-bf16", TRANSFORMERS),
    criterion("dfine-n/train-3-scales", MODELS, "models/dfine-n/train-3-scales"),
    rtdetr("models/dfine-n/predict", EXPORTS).goal(1.3),
    rtdetr("models/rtdetrv2-r18/train", TRANSFORMERS).goal(2.5),
    rtdetr("models/rtdetrv2-r18/train-bf16", TRANSFORMERS),
    rtdetr("models/rtdetrv2-r18/predict", EXPORTS).goal(1.3),
    distributed("distributed/scaling", Baseline::OneRank).goal(1.7),
    distributed("distributed/ddp", Baseline::Ddp),
    criterion("update", UPDATE, "update/resnet50")
        .against("update", "resnet50")
        .in_variants(&["foreach", "folded"])
        .goal(1.25),
    criterion("checkpoint/read", CHECKPOINT, "checkpoint/read")
        .against("checkpoint", "read-safetensors")
        .in_variants(&["0", "1"])
        .goal(1.),
    criterion("checkpoint/read-torch", CHECKPOINT, "checkpoint/read-torch")
        .against("checkpoint", "read-torch")
        .in_variants(&["0", "1"])
        .goal(2.),
    criterion("checkpoint/read-again", CHECKPOINT, "checkpoint/read")
        .against("checkpoint", "read-safetensors-again")
        .in_variants(&["0", "1"]),
    criterion("checkpoint/save", CHECKPOINT, "checkpoint/save")
        .against("checkpoint", "save")
        .goal(1.),
    criterion("checkpoint/stall", CHECKPOINT, "checkpoint/stall")
        .against("checkpoint", "stall")
        .goal(1.),
    criterion("checkpoint/stall-again", CHECKPOINT, "checkpoint/stall")
        .against("checkpoint", "stall-again"),
    criterion("config/rtdetr", CONFIG, "config/rtdetr").against("config", "rtdetr").shared(),
    criterion("config/lavis", CONFIG, "config/lavis").against("config", "lavis").goal(20.).shared(),
    criterion("loader/bccd", LOADER, "loader/bccd").against("loader", "bccd").goal(2.5).shared(),
    criterion("loader/cached", LOADER, "loader/cached").against("loader", "bccd").goal(8.).shared(),
    criterion("loader/both-cached", LOADER, "loader/cached").against("loader", "cached").shared(),
    criterion("loader/default-augmentation", LOADER, "loader/default-augmentation").shared(),
    criterion("loader/dfine-augmentation", LOADER, "loader/dfine-augmentation").shared(),
    criterion("loader/annotations", LOADER, "loader/annotations")
        .against("loader", "annotations")
        .goal(1.),
    criterion("config/keys-10k", CONFIG, "config/keys-10k"),
    criterion("config/keys-100k", CONFIG, "config/keys-100k"),
];
