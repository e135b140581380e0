//! Opening a run's data and weights, so that all their faults are known together.

use std::path::{Path, PathBuf};

use anyhow::Context;
use railkit_components::weights::{InitialWeights, SavedModel};
use railkit_config::Config;
use railkit_models::Architecture;
use railkit_registry::{Arguments, Scope};
use railkit_vision::Dataset;
use railkit_vision::dataset::{Exif, Split};

use super::session::Session;
use super::{output_dir, previous_split};
use crate::console::shown;
use crate::data::{Data, EarlierSplit, Loader, Pools, Source, Sources, SplitRecord};
use crate::recipe::{Resume, SCORED_LOADERS, TEST_LOADER, TRAIN_LOADER, VAL_LOADER};
use crate::runs;

/// One split's images.
#[derive(Clone)]
pub struct SplitData {
    pub split: Split,
    /// The key of the loader whose transforms and batches they get.
    pub loader: &'static str,
    pub data: Data,
}

/// A split with its loader.
pub struct SplitLoader {
    pub split: Split,
    /// The loader's key in the config.
    pub key: &'static str,
    pub held_out: bool,
    pub loader: Loader,
}

pub enum Weights {
    ToTrain(Box<InitialWeights>),
    ToEvaluate(Box<SavedModel>),
    /// The checkpoint has them.
    Resumed,
}

pub struct Inputs {
    /// The training split comes first, unless the run only evaluates. There is at least one.
    pub splits: Vec<SplitData>,
    pub weights: Weights,
    /// What `split.json` is to hold.
    pub record: SplitRecord,
    /// How the training labels showed that EXIF tags are to be treated.
    pub exif: Option<Exif>,
    /// Whether the split of a resumed run has copies of an image on both sides.
    pub overlaps: bool,
}

impl Inputs {
    pub fn open(session: &Session, output: &Path) -> anyhow::Result<Self> {
        let (draft, force) = (session.draft, session.options.force);
        let scope = draft.placeholder_scope(session.registry)?;
        let mut errors = Vec::from_iter(output_dir::unwritable(output));
        errors.extend(output_dir::foreign_files(output).filter(|_| !force));
        errors.extend(output_dir::other_use(session.named_folder, session.plan, draft, force));
        let mut noted = |error: anyhow::Error| errors.push(format!("{error:#}"));

        let weights = weights(session, &scope, output).map_err(&mut noted).ok();
        let source = |key| scope.build(key, &Arguments::new()).map(|spec| Source::of(&spec));
        let [val, test] = SCORED_LOADERS.map(|key| scope.has(key).then(|| source(key)));
        // An evaluation leaves the training loader unchecked, and can do without it.
        let train = source(TRAIN_LOADER).ok();
        let sources = Sources { train, val: val.transpose()?, test: test.transpose()? };
        let data = match (&weights, session.settings.test_only) {
            (Some(Weights::ToEvaluate(model)), _) => scored(session, &sources, model).map(Some),
            (_, true) => Ok(None),
            (_, false) => divided(session, &sources, weights.as_ref(), output).map(Some),
        };
        let data = data.map_err(&mut noted).ok().flatten();
        let splits = data.iter().flat_map(|data| &data.splits);
        errors.extend(splits.filter_map(|(_, data)| other_task(draft, data.dataset())).next());
        crate::console::fail_with_all(&errors)?;
        let (weights, Splits { splits, record, exif, overlaps }) =
            weights.zip(data).context("the run has no inputs")?;

        let loader = |split| match split {
            Split::Train if !session.settings.test_only => TRAIN_LOADER,
            Split::Test if sources.test.is_some() => TEST_LOADER,
            _ => VAL_LOADER,
        };
        let splits = splits.into_iter().map(|(split, data)| SplitData {
            split,
            loader: loader(split),
            data,
        });
        Ok(Self { splits: splits.collect(), weights, record, exif, overlaps })
    }
}

/// The data's part of [`Inputs`].
struct Splits {
    splits: Vec<(Split, Data)>,
    record: SplitRecord,
    exif: Option<Exif>,
    overlaps: bool,
}

fn folder_of(source: Option<&Source>) -> Option<&Path> {
    Some(&source?.folder()?.dir)
}

fn scored(session: &Session, sources: &Sources, model: &SavedModel) -> anyhow::Result<Splits> {
    let earlier = match session.settings.allow_overlap {
        true => EarlierSplit::default(),
        false => previous_split::of_weights(
            &model.weights,
            folder_of(sources.val.as_ref()),
            session.registry,
        )?,
    };
    let scored = sources.scored(session.options.split, &earlier)?;
    tracing::info!("scoring  {}", scored.description);
    let role = if scored.split == Split::Test { Split::Test } else { Split::Val };
    let record = SplitRecord::new([(role, scored.data.dataset())], None, None);
    Ok(Splits { splits: vec![(scored.split, scored.data)], record, exif: None, overlaps: false })
}

fn divided(
    session: &Session,
    sources: &Sources,
    weights: Option<&Weights>,
    output: &Path,
) -> anyhow::Result<Splits> {
    let settings = session.settings;
    let train = sources.train.as_ref().context("the config has no training data")?;
    let (mut earlier, is_format_1) = earlier_split(session, train, weights, output)?;
    let held_out_before =
        earlier.is_resumed() && earlier.record.as_ref().is_some_and(|r| r.hold_out.is_some());
    let (val, test) = (sources.val.as_ref(), sources.test.as_ref());
    let finds_test = settings.score_test_split != Some(false);
    let pools = Pools::for_training(train, val, test, finds_test, held_out_before)?;
    pools.layouts().for_each(|layout| tracing::info!("data     {layout}"));
    pools.report_problems()?;

    let exif = pools.exif();
    if let Some(changes) = earlier.meet(&pools) {
        tracing::warn!("the data has changed since the run was saved: {changes}");
    }
    let mut division = pools.divide(&earlier, settings.allow_overlap || is_format_1)?;
    if let (Some(reason), Some(_)) = (&earlier.lost, division.hold_out) {
        anyhow::bail!("{reason}; give --val-data DIR with new images, or --allow-overlap");
    }
    let overlaps = is_format_1 && !division.copies.is_empty();
    division.notes.iter().for_each(|note| tracing::warn!("{note}"));
    if test.is_none() {
        division.drop_idle_test_split();
    } else if division.splits.iter().all(|(split, _)| *split != Split::Test) {
        tracing::warn!(
            "no test split is scored: the data has none, or only copies of training images"
        );
    }

    let datasets = division.splits.iter().map(|(split, data)| (*split, data.dataset()));
    let mut record = SplitRecord::new(datasets, division.hold_out, earlier.record.as_ref());
    record.dealt = earlier.is_resumed() && earlier.record.is_some_and(|record| record.dealt);
    Ok(Splits { splits: division.splits, record, exif, overlaps })
}

/// How the images were divided before, and whether that was by a run of format 1.
fn earlier_split(
    session: &Session,
    train: &Source,
    weights: Option<&Weights>,
    output: &Path,
) -> anyhow::Result<(EarlierSplit, bool)> {
    let (plan, dir) = (session.plan, folder_of(Some(train)));
    // Rank 0 reads the run folder, which the machines need not share.
    let mut own = (None, false);
    if session.collective.ranks().writes_run() && plan.resume != Resume::No {
        if let Some(Weights::Resumed) = weights {
            own = previous_split::of_resumed(session, output, dir)?;
        } else if let Some(folder) = train.folder().filter(|_| plan.folds.is_some()) {
            let record = previous_split::of_other_folds(session.named_folder, folder)?;
            own = (record.clone(), record.is_some());
        }
    }
    let (record, is_format_1) = session.broadcast(&own)?;
    let earlier = match (record, weights) {
        (Some(record), _) => EarlierSplit::new(record, true),
        (None, Some(Weights::ToTrain(initial))) if !session.settings.allow_overlap => {
            match initial.tuned() {
                Some(model) => previous_split::of_weights(&model.weights, dir, session.registry)?,
                None => EarlierSplit::default(),
            }
        }
        _ => EarlierSplit::default(),
    };
    Ok((earlier, is_format_1))
}

fn weights(session: &Session, scope: &Scope, output: &Path) -> anyhow::Result<Weights> {
    if session.settings.test_only {
        return Ok(Weights::ToEvaluate(weights_to_evaluate(session)?.into()));
    }
    let has_checkpoint = match &session.plan.resume {
        Resume::No => false,
        // A damaged checkpoint may be all there is; the session then asks again.
        Resume::Newest => session.broadcast(&runs::newest_checkpoint(output).is_some())?,
        Resume::From(_) => true,
    };
    if has_checkpoint {
        return Ok(Weights::Resumed);
    }
    let model: Box<dyn Architecture> = scope.build("model", &Arguments::new())?;
    Ok(Weights::ToTrain(
        InitialWeights::find(session.settings.initial(), model.pretrained())?.into(),
    ))
}

fn weights_to_evaluate(session: &Session) -> anyhow::Result<SavedModel> {
    let run = session.named_folder;
    let source = match (&session.plan.resume, &session.settings.tuning) {
        (Resume::From(path), _) => Some(path.clone()),
        (Resume::Newest, _) => {
            let newest = railkit_checkpoint::newest_intact(run.join("checkpoints"))?;
            newest.state.map(|(folder, _)| folder)
        }
        (Resume::No, Some(weights)) => Some(weights.into()),
        (Resume::No, None) => Some(run.to_owned()).filter(|run| run.join(runs::CONFIG).is_file()),
    };
    let source =
        source.context("--test-only needs weights: give -t WEIGHTS, or --output-dir with a run")?;
    Ok(SavedModel::open_for_own_config(source)?)
}

/// A message if the config has the built-in task that does not suit `dataset`.
fn other_task(config: &Config, dataset: &Dataset) -> Option<String> {
    let (has, recipe, other) = match dataset.is_classification() {
        true => ("class folders", "classifier", "detection"),
        false => ("boxes", "detector", "classification"),
    };
    let is_other = config.get::<String>("task").is_ok_and(|task| task == other);
    is_other
        .then(|| format!("{} has {has}, which need a {recipe}'s recipe", shown(dataset.source())))
}

/// A message if the training data folder is not there.
pub fn missing_folder(config: &Config) -> Option<String> {
    let dir: PathBuf = config.get(format!("{TRAIN_LOADER}.dataset.dir").as_str()).ok()?;
    dir.metadata().err().map(|cause| format!("{}: {cause}", shown(&dir)))
}
