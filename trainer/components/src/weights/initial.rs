//! Where a fresh run's weights come from, and how much of the model they must cover.

use railkit_checkpoint::{Report, Rules, compare, transfer};
use railkit_hub::text::{printable, without_credentials};
use railkit_models::VisionTask;
use railkit_vision::Category;
use schemars::JsonSchema;
use serde::Deserialize;

use super::classes::with_rows;
use super::file::WeightsFile;
use super::key_mapping::{KeyMapping, KeyMatch, Shapes};
use super::missing_keys::{self, AllowMissing};
use super::saved_model::SavedModel;
use crate::error::{Error, Result};

/// The keys of a config that decide a run's first weights.
#[derive(Clone, Copy, Debug, Default)]
pub struct InitialSettings<'a> {
    /// Weights for the whole model. They go before `pretrained`.
    pub tuning: Option<&'a str>,
    /// How their names become the model's.
    pub tuning_rules: Option<&'a Rules>,
    /// Weights for the backbone; by default its usual ones, if it has any.
    pub pretrained: Option<&'a Pretrained>,
    /// How their names become the model's.
    pub pretrained_rules: Option<&'a Rules>,
    /// The tensors, modules or patterns with `*` that may stay random.
    pub allow_missing: &'a [String],
}

// Doc comments would become descriptions in the config's schema, where the key has its own.
#[allow(missing_docs)]
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or where the weights are")]
pub enum Pretrained {
    Usual(bool),
    From(String),
}

/// The weights that a fresh run starts from, opened but not yet loaded.
pub struct InitialWeights(Option<Origin>);

struct Origin {
    /// As the user gave it, without credentials.
    source: String,
    model: SavedModel,
    required: Requirements,
}

/// How a file is to fit the model.
struct Requirements {
    mapping: KeyMapping,
    part: Part,
    allow_missing: Vec<String>,
}

/// The part of the model that a file must cover.
enum Part {
    Whole,
    /// All under the mapping's prefix, but for these tensors.
    Backbone {
        head: Vec<String>,
    },
    /// The model does not say what its backbone is: `backbone`, and each module that the file has any of.
    Modules,
}

impl InitialWeights {
    /// Finds, and if need be downloads, what `tuning` or else `pretrained` asks for.
    /// `usual` is what the model's [`pretrained`](railkit_models::Architecture::pretrained) says.
    pub fn find(
        settings: InitialSettings,
        usual: Option<railkit_models::Pretrained>,
    ) -> Result<Self> {
        let allow_missing = settings.allow_missing.to_vec();
        if let Some(given) = settings.tuning {
            let model = SavedModel::open_for_own_config(given)
                .map_err(|cause| Error::Tuning(cause.into()))?;
            let mapping =
                KeyMapping::of_model(settings.tuning_rules.cloned(), &model.weights.renames);
            let required = Requirements { mapping, part: Part::Whole, allow_missing };
            let source = without_credentials(given).into_owned();
            return Ok(Self(Some(Origin { source, model, required })));
        }
        let repository = usual.as_ref().and_then(|usual| usual.repository.clone());
        let given = match settings.pretrained {
            None => repository,
            Some(Pretrained::Usual(false)) => None,
            Some(Pretrained::Usual(true)) => Some(repository.ok_or(Error::NoPublishedWeights)?),
            Some(Pretrained::From(source)) => Some(source.clone()),
        };
        let Some(given) = given else { return Ok(Self(None)) };
        let source = without_credentials(&given).into_owned();
        // A backbone's config is of no use here, so none is looked for.
        let weights = WeightsFile::open(&given)
            .map_err(|cause| Error::Pretrained { name: source.clone(), source: cause.into() })?;
        let model = SavedModel { config: None, categories: weights.categories(), weights };
        let required = Requirements::of_backbone(settings.pretrained_rules.cloned(), usual);
        Ok(Self(Some(Origin {
            source,
            model,
            required: Requirements { allow_missing, ..required },
        })))
    }

    /// The model that is fine-tuned, if the weights are a whole model's.
    pub fn tuned(&self) -> Option<&SavedModel> {
        let origin = self.0.as_ref()?;
        matches!(origin.required.part, Part::Whole).then_some(&origin.model)
    }

    /// Loads them into a model of these classes, and returns a description of what was loaded.
    pub fn apply(&self, task: &mut VisionTask, classes: &[Category]) -> Result<String> {
        let Some(Origin { source, model: saved, required }) = &self.0 else {
            return Ok("random".to_owned());
        };
        let file = &saved.weights;
        let (model, allowed) = (task.tensor_shapes(), AllowMissing::new(&required.allow_missing)?);
        allowed.check(&model)?;
        let mut head = task.class_tensors()?;
        head.retain(|name| {
            let rows = classes.len() + usize::from(task.architecture().has_background_row(name));
            model.get(name).and_then(|shape| shape.first()) == Some(&rows)
        });
        let stored = saved.categories.as_deref().unwrap_or_default();
        let rows = Category::join(classes, stored);

        let mut wanted = required.within(&model);
        let mut fit = required.mapping.best_match(&file.checkpoint, &wanted)?;
        // A head with named rows is read whole, however many they are.
        for wrong in fit.report.wrong_shape.iter().filter(|wrong| head.contains(&wrong.name)) {
            if !stored.is_empty()
                && wrong.checkpoint.first() >= Some(&stored.len())
                && wrong.checkpoint.get(1..) == wrong.model.get(1..)
            {
                wanted.insert(wrong.name.clone(), wrong.checkpoint.clone());
            }
        }
        fit.report = compare(&file.checkpoint, &fit.rules, &wanted)?;
        fit.report.unexpected.retain(|name| !task.is_constant(name));

        // The head may start afresh, unless a whole model has lost that of classes which it knows.
        let needs_head = matches!(required.part, Part::Whole)
            && rows.iter().any(Option::is_some)
            && fit.report.dropped.is_empty();
        let optional = if needs_head { &[][..] } else { &head };
        let suffices = |report: &Report| required.suffices(report, optional, &allowed);
        if !suffices(&fit.report) {
            let mut remedies = Vec::new();
            let suggestion = required.mapping.suggestion(&file.checkpoint, &wanted, &fit);
            if let Some((rules, _)) = suggestion.filter(|(_, report)| suffices(report)) {
                remedies.extend(missing_keys::renaming(required.mapping.key, &rules));
            }
            if matches!(required.part, Part::Whole) && has_backbone(file, task, &model, &head) {
                remedies.push(missing_keys::backbone_alone(source));
            }
            let missing = required.missing(&fit.report, optional);
            return Err(missing_keys::error(source, &fit.report, &missing, &allowed, remedies));
        }

        let joined = load(saved, task, &fit, wanted, &head, &rows)?;
        Ok(format!("{}: {}{joined}", printable(source), fit.report))
    }
}

/// Returns what there is to say of the classes.
fn load(
    saved: &SavedModel,
    task: &mut VisionTask,
    fit: &KeyMatch,
    wanted: Shapes,
    head: &[String],
    rows: &[Option<usize>],
) -> Result<String> {
    let file = &saved.weights;
    let (mut weights, _) = transfer(&file.checkpoint, &fit.rules, wanted)?;
    let mut note = String::new();
    if head.iter().any(|name| weights.tensors.contains_key(name)) {
        note = "\n  the file names no classes, so the head's rows keep their order".to_owned();
        if let Some(stored) = saved.categories.as_ref().filter(|stored| !stored.is_empty()) {
            let fresh = task.state_dict()?.tensors;
            for (name, tensor) in weights.tensors.iter_mut().filter(|(name, _)| head.contains(name))
            {
                if tensor.shape().first() < Some(&stored.len()) {
                    return Err(Error::HeadTooSmall {
                        path: file.path.clone(),
                        classes: stored.len(),
                        tensor: name.clone(),
                        shape: tensor.shape().to_vec(),
                    });
                }
                // "No object" is last, and is known whatever the classes are.
                let last = tensor.shape().first().and_then(|rows| rows.checked_sub(1));
                let background = task.architecture().has_background_row(name).then_some(last);
                let rows = Vec::from_iter(rows.iter().copied().chain(background));
                *tensor = with_rows(&fresh[name], tensor, &rows)?;
            }
            let known = rows.iter().flatten().count();
            note = match rows.iter().copied().eq((0..stored.len()).map(Some)) {
                true => String::new(),
                false => format!(
                    "\n  its head for other classes is joined by name: {known} known, {} new",
                    rows.len() - known
                ),
            };
        }
    }
    file.import(task, &weights)?;
    Ok(note)
}

/// Whether the file would do as `pretrained`.
fn has_backbone(file: &WeightsFile, task: &VisionTask, model: &Shapes, head: &[String]) -> bool {
    let required = Requirements::of_backbone(None, task.architecture().pretrained());
    let fit = required.mapping.best_match(&file.checkpoint, &required.within(model));
    fit.is_ok_and(|fit| required.suffices(&fit.report, head, &AllowMissing::default()))
}

impl Requirements {
    fn of_backbone(rules: Option<Rules>, usual: Option<railkit_models::Pretrained>) -> Self {
        let mapping = KeyMapping::of_backbone(rules, &usual.clone().unwrap_or_default());
        let part = usual.map_or(Part::Modules, |usual| Part::Backbone { head: usual.head });
        Self { mapping, part, allow_missing: Vec::new() }
    }

    /// The tensors that are looked for.
    fn within(&self, model: &Shapes) -> Shapes {
        let mut wanted = model.clone();
        wanted.retain(|name, _| name.starts_with(&self.mapping.prefix));
        wanted
    }

    /// The tensors that the file should have given and did not.
    fn missing<'a>(&self, report: &'a Report, optional: &[String]) -> Vec<&'a str> {
        let is_needed = |name: &str| match &self.part {
            Part::Whole => true,
            Part::Backbone { head } => !head.iter().any(|optional| optional == name),
            Part::Modules => {
                let module = name.split('.').next();
                module == Some("backbone")
                    || report.loaded.keys().any(|loaded| loaded.split('.').next() == module)
            }
        };
        let is_optional = |name: &str| optional.iter().any(|optional| optional == name);
        report.unloaded().filter(|name| is_needed(name) && !is_optional(name)).collect()
    }

    fn suffices(&self, report: &Report, optional: &[String], allowed: &AllowMissing) -> bool {
        missing_keys::loads_any(report)
            && self.missing(report, optional).into_iter().all(|name| allowed.matches(name))
    }
}
