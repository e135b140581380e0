//! Where a fresh run's weights come from, and how much of the model they must cover.

use anyhow::{Context, Result, bail, ensure};
use railkit_checkpoint::{Report, Rules, compare, transfer};
use railkit_models::VisionTask;
use railkit_trainer::export_weights;
use railkit_vision::Category;

use super::naming::{Fit, Naming, Shapes};
use super::refusal::{self, Patterns};
use super::{WeightsFile, shapes, with_rows};
use crate::console::{printable, shown};
use crate::hub::without_credentials;
use crate::recipe::{Pretrained, Settings};

pub enum Initial {
    Random,
    Backbone { source: String, file: WeightsFile, demands: Demands },
    Whole { source: String, file: WeightsFile, demands: Demands },
}

/// How a file is to fit the model.
pub struct Demands {
    naming: Naming,
    part: Part,
    allow_missing: Vec<String>,
}

/// The part of the model that a file must cover.
enum Part {
    Whole,
    /// All under the naming's prefix, but for these tensors.
    Backbone {
        head: Vec<String>,
    },
    /// The model does not say what its backbone is: `backbone`, and each module that the file has any of.
    Modules,
}

impl Initial {
    /// Finds, and if need be downloads, what `tuning` or else `pretrained` asks for.
    pub fn find(settings: &Settings, usual: Option<railkit_models::Pretrained>) -> Result<Self> {
        let allow_missing = settings.allow_missing.clone();
        if let Some(source) = &settings.tuning {
            let file = WeightsFile::open(source).context("cannot open the weights to tune")?;
            let naming = Naming::of_model(settings.tuning_rules.clone());
            let demands = Demands { naming, part: Part::Whole, allow_missing };
            return Ok(Self::Whole { source: without_credentials(source).into(), file, demands });
        }
        let repository = usual.as_ref().and_then(|usual| usual.repository.clone());
        let given = match &settings.pretrained {
            None => repository,
            Some(Pretrained::Usual(false)) => None,
            Some(Pretrained::Usual(true)) => Some(repository.context(
                "`pretrained` is true, but no weights are published for this backbone: name a file",
            )?),
            Some(Pretrained::From(source)) => Some(source.clone()),
        };
        let Some(given) = given else { return Ok(Self::Random) };
        let source = without_credentials(&given).into_owned();
        let file = WeightsFile::open(&given).with_context(|| {
            format!("cannot get the backbone's weights `{}` (`-u pretrained=FILE` takes a local file, and `-u pretrained=false` none)", printable(&source))
        })?;
        let demands = Demands::of_backbone(settings.pretrained_rules.clone(), usual);
        Ok(Self::Backbone { source, file, demands: Demands { allow_missing, ..demands } })
    }

    /// Loads them into a model of these classes, and returns what the summary says of them.
    pub fn apply(&self, task: &mut VisionTask, classes: &[Category]) -> Result<String> {
        let (Self::Backbone { source, file, demands } | Self::Whole { source, file, demands }) =
            self
        else {
            return Ok("random".to_owned());
        };
        let (model, allowed) = (shapes(task)?, Patterns::new(&demands.allow_missing)?);
        allowed.check(&model)?;
        let mut head = task.class_tensors()?;
        head.retain(|name| model.get(name).and_then(|shape| shape.first()) == Some(&classes.len()));
        let stored = file.categories().unwrap_or_default();
        let rows = Category::join(classes, &stored);

        let mut wanted = demands.within(&model);
        let mut fit = demands.naming.best_fit(&file.checkpoint, &wanted)?;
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

        // The head may start afresh, unless a whole model has lost that of classes which it knows.
        let needs_head = matches!(demands.part, Part::Whole)
            && rows.iter().any(Option::is_some)
            && fit.report.dropped.is_empty();
        let spared = if needs_head { &[][..] } else { &head };
        let suffices = |report: &Report| demands.suffices(report, spared, &allowed);
        if !suffices(&fit.report) {
            let mut ways = Vec::new();
            let suggestion = demands.naming.suggestion(&file.checkpoint, &wanted, &fit);
            if let Some((rules, _)) = suggestion.filter(|(_, report)| suffices(report)) {
                ways.extend(refusal::renaming(demands.naming.key, &rules));
            }
            if matches!(demands.part, Part::Whole) && has_backbone(file, task, &model, &head) {
                ways.push(refusal::backbone_alone(source));
            }
            let gaps = demands.gaps(&fit.report, spared);
            bail!(refusal::message(source, &fit.report, &gaps, &allowed, ways));
        }

        let joined = load(file, task, &fit, wanted, &head, &rows)?;
        Ok(format!("{}: {}{joined}", printable(source), fit.report))
    }
}

/// Returns what the summary says of the classes.
fn load(
    file: &WeightsFile,
    task: &mut VisionTask,
    fit: &Fit,
    wanted: Shapes,
    head: &[String],
    rows: &[Option<usize>],
) -> Result<String> {
    let (mut weights, _) = transfer(&file.checkpoint, &fit.rules, wanted)?;
    let mut said = String::new();
    if head.iter().any(|name| weights.tensors.contains_key(name)) {
        said = "\n  the file names no classes, so the head's rows keep their order".to_owned();
        if let Some(stored) = file.categories().filter(|stored| !stored.is_empty()) {
            let fresh = export_weights(task)?.tensors;
            for (name, tensor) in weights.tensors.iter_mut().filter(|(name, _)| head.contains(name))
            {
                ensure!(
                    tensor.shape().first() >= Some(&stored.len()),
                    "{} names {} classes, but `{name}` has the shape {:?}",
                    shown(&file.path),
                    stored.len(),
                    tensor.shape()
                );
                *tensor = with_rows(&fresh[name], tensor, rows)?;
            }
            let known = rows.iter().flatten().count();
            said = match rows.iter().copied().eq((0..stored.len()).map(Some)) {
                true => String::new(),
                false => format!(
                    "\n  its head for other classes is joined by name: {known} known, {} new",
                    rows.len() - known
                ),
            };
        }
    }
    file.import(task, &weights)?;
    Ok(said)
}

/// Whether the file would do as `pretrained`.
fn has_backbone(file: &WeightsFile, task: &VisionTask, model: &Shapes, head: &[String]) -> bool {
    let demands = Demands::of_backbone(None, task.architecture().pretrained());
    let fit = demands.naming.best_fit(&file.checkpoint, &demands.within(model));
    fit.is_ok_and(|fit| demands.suffices(&fit.report, head, &Patterns::default()))
}

impl Demands {
    fn of_backbone(rules: Option<Rules>, usual: Option<railkit_models::Pretrained>) -> Self {
        let naming = Naming::of_backbone(rules, &usual.clone().unwrap_or_default());
        let part = usual.map_or(Part::Modules, |usual| Part::Backbone { head: usual.head });
        Self { naming, part, allow_missing: Vec::new() }
    }

    /// The tensors that are looked for.
    fn within(&self, model: &Shapes) -> Shapes {
        let mut wanted = model.clone();
        wanted.retain(|name, _| name.starts_with(&self.naming.prefix));
        wanted
    }

    /// The tensors that the file should have given and did not.
    fn gaps<'a>(&self, report: &'a Report, spared: &[String]) -> Vec<&'a str> {
        let is_needed = |name: &str| match &self.part {
            Part::Whole => true,
            Part::Backbone { head } => !head.iter().any(|optional| optional == name),
            Part::Modules => {
                let module = name.split('.').next();
                module == Some("backbone")
                    || report.loaded.keys().any(|loaded| loaded.split('.').next() == module)
            }
        };
        let is_spared = |name: &str| spared.iter().any(|spared| spared == name);
        report.unloaded().filter(|name| is_needed(name) && !is_spared(name)).collect()
    }

    fn suffices(&self, report: &Report, spared: &[String], allowed: &Patterns) -> bool {
        refusal::loads_any(report)
            && self.gaps(report, spared).into_iter().all(|name| allowed.matches(name))
    }
}
