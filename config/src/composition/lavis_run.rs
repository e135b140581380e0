//! The keys that LAVIS's and Video-LLaMA's runners and tasks read from `run`.

use crate::validator::Kind::{self, Any, Bool, Float, Int, List, Map, Text};
use crate::validator::Validator;

const KEYS: &[(&str, Kind, &str)] = &[
    ("task", Text, "the registered task to run"),
    ("runner", Text, "whether training counts epochs (runner_base) or steps (runner_iter)"),
    ("evaluate", Bool, "evaluate only, without training"),
    ("seed", Int, "seed of the random streams"),
    ("output_dir", Text, "folder for checkpoints and logs"),
    ("resume_ckpt_path", Text, "checkpoint to continue from"),
    ("max_epoch", Int, "epochs to train"),
    ("max_iters", Float, "steps to train, for runner_iter"),
    ("iters_per_inner_epoch", Float, "steps between evaluations, for runner_iter"),
    ("iters_per_epoch", Int, "steps that count as one epoch"),
    ("log_freq", Int, "steps between log lines"),
    ("val_freq", Int, "epochs between evaluations"),
    ("save_freq", Int, "epochs between checkpoints"),
    ("save_last", Bool, "keep the last checkpoint too"),
    // Optimisation
    ("lr_sched", Text, "the registered learning-rate schedule"),
    ("init_lr", Float, "learning rate at the end of the warm-up"),
    ("min_lr", Float, "learning rate at the end of the decay"),
    ("warmup_lr", Float, "learning rate at the start of the warm-up"),
    ("warmup_steps", Int, "length of the warm-up"),
    ("lr_decay_rate", Float, "factor per epoch of the step schedule"),
    ("lr_layer_decay", Float, "factor per layer, from the head down"),
    ("weight_decay", Float, "AdamW's weight decay"),
    ("beta2", Float, "AdamW's second-moment decay"),
    ("accum_grad_iters", Int, "batches per update"),
    ("amp", Bool, "train in mixed precision"),
    // Data
    ("batch_size_train", Int, "samples per training batch on each device"),
    ("batch_size_eval", Int, "samples per evaluation batch on each device"),
    ("num_workers", Int, "processes that load data"),
    ("train_splits", List, "splits to train on"),
    ("valid_splits", List, "splits to validate on"),
    ("test_splits", List, "splits to test on"),
    ("train_dataset_ratios", Map, "sampling weight of each data set, for runner_iter"),
    // Devices
    ("device", Text, "kind of device"),
    ("distributed", Bool, "train in several processes"),
    ("world_size", Int, "number of processes"),
    ("rank", Int, "index of this process"),
    ("gpu", Int, "index of this process's device"),
    ("dist_url", Text, "where the processes meet"),
    ("dist_backend", Text, "library for the collectives"),
    ("use_dist_eval_sampler", Bool, "split evaluation among the processes"),
    ("find_unused_parameters", Bool, "allow parameters that get no gradient"),
    // Text generation
    ("prompt", Text, "text put before each generated answer"),
    ("max_len", Int, "most tokens to generate"),
    ("min_len", Int, "fewest tokens to generate"),
    ("num_beams", Int, "width of the beam search"),
    ("length_penalty", Float, "exponent of the length in a beam's score"),
    ("repetition_penalty", Float, "penalty on repeated tokens"),
    ("temperature", Float, "sampling temperature"),
    ("top_k", Int, "sample among this many tokens"),
    ("top_p", Float, "sample within this probability mass"),
    // Scoring
    ("report_metric", Bool, "score the results"),
    ("annotation_file", Text, "ground truth for scoring"),
    ("load_gt_from_file", Bool, "take the ground truth from the annotation file"),
    ("ques_files", Any, "question files for scoring, by split"),
    ("anno_files", Any, "answer files for scoring, by split"),
    ("sample_id_key", Text, "field that identifies a sample"),
    ("caption_key", Text, "field that holds the caption"),
    ("img_ids", List, "samples to score"),
    ("segments", Int, "clips per sample"),
    ("k_test", Int, "candidates that retrieval ranks again"),
    // Question answering
    ("inference_method", Text, "generate an answer, or rank a list of them"),
    ("num_ans_candidates", Int, "answers to rank"),
    ("block_num", Int, "cross-attention layer that selects patches"),
    ("num_patches", Int, "image patches per caption"),
    ("num_captions", Int, "captions per image"),
    ("num_captions_fid", Int, "captions per context"),
    ("internal_bsz_fid", Int, "batch size of the reader"),
    ("cap_min_length", Int, "fewest tokens in a caption"),
    ("cap_max_length", Int, "most tokens in a caption"),
];

impl Validator {
    /// The validator that LAVIS configs get by default. Any `task` and `lr_sched` passes until
    /// [`choices`](Self::choices) names the registered ones.
    pub fn lavis_run() -> Self {
        KEYS.iter()
            .fold(Self::new("run"), |validator, &(key, kind, help)| validator.key(key, kind, help))
            .choices("runner", ["runner_base", "runner_iter"])
            .choices("device", ["cpu", "cuda"])
            .choices("inference_method", ["generate", "rank"])
    }
}
