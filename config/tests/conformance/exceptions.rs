//! The cases in which railkit differs from upstream on purpose. A listed case that agrees with
//! upstream fails too, so this list cannot go stale.

use std::fmt;

/// Stands for a key that our result does not have.
pub const ABSENT: &str = "absent";

pub struct Exception {
    pub ids: &'static [&'static str],
    pub reason: &'static str,
    pub ours: Ours,
}

pub enum Ours {
    /// Keys with their values as JSON. All else is as upstream has it.
    Values(&'static [(&'static str, &'static str)]),
    /// A part of the message.
    Error(&'static str),
}

impl fmt::Display for Ours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Values(values) => {
                values.iter().try_for_each(|(key, value)| write!(f, "{key} = {value}; "))
            }
            Self::Error(message) => write!(f, "error: {message}"),
        }
    }
}

pub const EXCEPTIONS: &[Exception] = &[
    Exception {
        ids: &["ppdet/override.deep_siblings", "ppdet-static/override.deep_siblings"],
        reason: "upstream loses the first of two overrides that share two keys",
        ours: Ours::Values(&[("OptimizerBuilder.optimizer.momentum", "0.8")]),
    },
    Exception {
        ids: &["ppdet-static/override.into_tag"],
        reason: "upstream replaces the whole tagged node by the one overridden field",
        ours: Ours::Values(&[
            ("TrainReader.dataset.!", r#""COCODataSet""#),
            ("TrainReader.dataset.image_dir", r#""train2017""#),
            ("TrainReader.dataset.anno_path", r#""annotations/instances_train2017.json""#),
            ("TrainReader.dataset.with_background", "false"),
        ]),
    },
    Exception {
        ids: &["ppdet-static/override.derived_key"],
        reason: "upstream overwrites the override with the reader's batch size",
        ours: Ours::Values(&[("train_batch_size", "99")]),
    },
    Exception {
        ids: &["rtdetr/override.index_is_key"],
        reason: "upstream turns the list into a map with the one key `0`",
        ours: Ours::Values(&[(
            "optimizer.params",
            r#"[{"params": "^(?=.*backbone)(?=.*norm|bn).*$", "weight_decay": 0.0, "lr": 0.5},
      {"params": "^(?=.*backbone)(?!.*norm|bn).*$", "lr": 1e-5},
      {"params": "^(?=.*(?:encoder|decoder))(?=.*(?:norm|bn|bias)).*$", "weight_decay": 0.0}]"#,
        )]),
    },
    Exception {
        ids: &["lavis/override.list_index"],
        reason: "upstream takes the index for a map's key, and then cannot merge it",
        ours: Ours::Values(&[("run.train_splits", r#"["val"]"#)]),
    },
    Exception {
        ids: &["omegaconf/dotlist.over_list_index"],
        reason: "upstream takes the index for a map's key, and then cannot merge it",
        ours: Ours::Values(&[("a", "[5, 2]")]),
    },
    Exception {
        ids: &["lavis/override.model_type"],
        reason: "upstream renames the model type but keeps the old type's default file",
        ours: Ours::Values(&[
            ("model.vit_type", r#""large""#),
            ("model.vit_grad_ckpt", "true"),
            ("model.vit_ckpt_layer", "5"),
            ("model.med_config_path", r#""configs/models/med_large_config.json""#),
            (
                "model.pretrained",
                r#""https://storage.googleapis.com/sfr-vision-language-research/BLIP/models/model_large.pth""#,
            ),
            (
                "model.finetuned",
                r#""https://storage.googleapis.com/sfr-vision-language-research/BLIP/models/model_large_caption.pth""#,
            ),
        ]),
    },
    Exception {
        ids: &["lavis/edge.no_model_type_with_override"],
        reason: "upstream misses the model type that the option gives",
        ours: Ours::Values(&[
            ("model.model_type", r#""base_coco""#),
            ("model.vit_type", r#""base""#),
        ]),
    },
    Exception {
        ids: &["lavis/override.dataset_type"],
        reason: "upstream keeps the default type's file under the name of a type that does not exist",
        ours: Ours::Error("unknown data set type `absent`"),
    },
    Exception {
        ids: &["lavis/override.pairs_odd"],
        reason: "upstream drops an odd last option",
        ours: Ours::Error("the override `run.max_epoch` has no value"),
    },
    Exception {
        ids: &["omegaconf/dotlist.no_equals"],
        reason: "upstream makes a null of an odd last option",
        ours: Ours::Error("the override `a` has no value"),
    },
    Exception {
        ids: &["lavis/override.equals_then_pairs"],
        reason: "upstream makes two null keys of a pair that follows a `key=value`",
        ours: Ours::Values(&[("run.max_epoch", "2"), ("2", ABSENT)]),
    },
    Exception {
        ids: &["rtdetr/edge.alias_shared", "ppdet/edge.alias_shared"],
        reason: "upstream also changes `two` when only `one` is overridden, but only for maps",
        ours: Ours::Values(&[("two.k", "1")]),
    },
    Exception {
        ids: &["rtdetr/edge.string_not_list", "ppdet/edge.string_not_list"],
        reason: "upstream reads a lone path letter by letter",
        ours: Ours::Values(&[("who", r#""a""#)]),
    },
    Exception {
        ids: &["omegaconf/interpolation.negative_index"],
        reason: "OmegaConf 2.3 refuses a negative index; we count from the end, as 2.4 does",
        ours: Ours::Values(&[("b", "2")]),
    },
];
