//! The cases of one forward and backward pass, and of five optimiser steps.

use std::collections::BTreeMap;

use railkit::components::{RunLength, SchedulerSpec};
use railkit::kernels::ops::Dims;
use railkit::models::{Criterion, TrainingStep};
use railkit::nn::{Feed, Input, Mode};
use railkit::registry::Arguments;
use railkit::trainer::{
    Batches, BoxError, OptimizerSettings, RunFolder, Settings, SingleProcess, Start, TrainData,
    Trainer, layouts,
};
use railkit::vision::{BBox, Batch, Object, Size, Target};
use railkit_checkpoint::{Tensor, Weights};
use railkit_optim_groups::Schedule;
use serde_json::Value;

use super::case::{Case, for_each_case, items, numbers};

fn labelled(case: &Case) -> Batch {
    case.batch(|image, picture| {
        let (target, Size { width, height }) = (&case.json["targets"][image], picture.size());
        let objects =
            items(&target["boxes"]).iter().zip(numbers(&target["labels"])).map(|(bbox, label)| {
                let ([x, y, w, h], [width, height]) =
                    (numbers(bbox).try_into().unwrap(), [width, height].map(f64::from));
                let corners =
                    [(x - w / 2.0) * width, (y - h / 2.0) * height, w * width, h * height];
                Object::new(BBox::from_xywh(corners), label as usize)
            });
        Target::new(objects.collect(), Vec::new())
    })
}

/// The original's draws, as the ten numbers from 0 to 1 that each denoising query takes.
fn draws(data: &Weights, classes: f32) -> Vec<Vec<f32>> {
    let Some([images, queries]) =
        data.tensors.get("draw.label_uniform").map(|it| [it.shape()[0], it.shape()[1]])
    else {
        return Vec::new();
    };
    let [changes, labels, signs, distances] =
        ["label_uniform", "label_new", "box_sign", "box_uniform"]
            .map(|it| data.tensors[&format!("draw.{it}")].to_f32().unwrap());
    let of_query = |at: usize| {
        [
            &[changes[at], (labels[at] + 0.5) / classes],
            &signs[4 * at..][..4],
            &distances[4 * at..][..4],
        ]
        .concat()
    };
    (0..images)
        .map(|image| (image * queries..).take(queries).flat_map(of_query).collect())
        .collect()
}

#[test]
#[ignore = "needs the shared corpus"]
fn a_pass_has_the_originals_losses_gradients_and_statistics() {
    for_each_case("targets", |case, faults| {
        let model = Case::open(case.beside(&case.json["model"]));
        let (config, batch) = (model.config(&[]), labelled(case));
        let mut task = Case::task(&config, &model.weights());
        let registry = railkit::components::builtin().unwrap();
        let criterion: Box<dyn Criterion> =
            registry.scope(&config).unwrap().build("criterion", &Arguments::new()).unwrap();

        let draws = draws(&case.data(), config["num_classes"].as_f64().unwrap() as f32);
        let (alone, random) = (SingleProcess::default(), |image: usize, n: usize| draws[image][n]);
        let inputs = task
            .architecture()
            .training_inputs(&TrainingStep::new(&batch, &alone, &random))
            .unwrap();
        let dims = Dims::new(batch.len(), batch.size.height as usize, batch.size.width as usize, 3);
        let pixels = batch.pixels.to_f32();
        let feed = Feed::new(dims, Input::Values(pixels[..].into()));
        let feed = inputs
            .into_iter()
            .fold(feed, |feed, (name, shape, values)| feed.with_input(name, &shape, values));
        let trace = task.network().trace(feed, Mode::Training).unwrap();
        let (names, terms): (Vec<_>, Vec<_>) =
            criterion.loss(trace.outputs(), &batch).unwrap().into_iter().unzip();
        let pass = task.network_mut().run(trace, &terms).unwrap();
        let mut ours: BTreeMap<_, _> =
            names.into_iter().zip(pass.read().unwrap().concat()).collect();
        pass.backward(false, &mut |_, _| Ok(())).unwrap();

        let (losses, total) = (
            case.json["losses"].as_object().unwrap(),
            ("loss".to_owned(), case.json["total"].clone()),
        );
        for (name, expected) in losses.clone().into_iter().chain([total]) {
            // D-FINE also reports terms that are 0 whatever the model does.
            let own = ours.remove(&name).unwrap_or(0.0);
            faults.scalar(&name, own.into(), &expected["value"], &expected["f32"]);
        }
        faults.require(ours.is_empty(), || format!("further terms: {ours:?}"));

        let state = task.state_dict().unwrap().tensors;
        for (name, digest) in case.json["statistics"].as_object().unwrap() {
            faults.digest("the value", name, &state[name].to_f32().unwrap(), digest);
        }
        let mut squares = 0.0;
        for own in task.network_mut().lend().unwrap() {
            let (name, expected) =
                (&own.declaration.name, &case.json["gradients"][&own.declaration.name]);
            faults.require(own.gradient.is_some() != expected.is_null(), || {
                format!("only one has a gradient for {name}")
            });
            if let Some(gradient) = own.gradient.filter(|_| !expected.is_null()) {
                let values = own.declaration.to_row_major(gradient.host().unwrap().to_vec());
                squares += values.iter().map(|&it| f64::from(it).powi(2)).sum::<f64>();
                faults.digest("the gradient", name, &values, expected);
            }
        }
        faults.scalar(
            "grad_norm",
            squares.sqrt(),
            &case.json["grad_norm"]["value"],
            &case.json["grad_norm"]["f32"],
        );
    });
}

struct Listed(Vec<Batch>);

impl TrainData for Listed {
    type Batch = Batch;

    fn batches_per_epoch(&self) -> u64 {
        self.0.len() as u64
    }

    fn total_batch_size(&self) -> usize {
        self.0[0].len()
    }

    fn batches_from(&mut self, first: u64) -> Result<Batches<'_, Batch>, BoxError> {
        Ok(Box::new(self.0.iter().skip(first as usize).cloned().map(Ok)))
    }
}

#[test]
#[ignore = "needs the shared corpus"]
fn five_steps_move_the_weights_and_their_average_as_in_the_original() {
    for_each_case("ema_change", |case, faults| {
        let (model, steps) =
            (Case::open(case.beside(&case.json["model"])), items(&case.json["steps"]));
        let more: Vec<String> =
            serde_json::from_value(case.json["more_overrides"].clone()).unwrap();
        let (config, first) = (model.config(&more), model.weights());
        let mut task = Case::task(&config, &first);
        let batch = |step: &Value| {
            model.path.with_extension(format!("{}.json", step["batch"].as_str().unwrap()))
        };
        let mut data =
            Listed(steps.iter().map(|step| labelled(&Case::open(batch(step)))).collect());

        let (registry, length) =
            (railkit::components::builtin().unwrap(), RunLength::new(1, steps.len() as u64, 1));
        let (scope, given) = (registry.scope(&config).unwrap(), Arguments::new().provide(&length));
        let mut optimizer: OptimizerSettings = scope.build("optimizer", &given).unwrap();
        let curve: SchedulerSpec = scope.build("lr_scheduler", &given).unwrap();
        optimizer.schedule =
            Schedule::new(curve.decay, Some(scope.build("lr_warmup_scheduler", &given).unwrap()))
                .unwrap();
        let groups = optimizer.assign(&layouts(&mut task).unwrap()).unwrap().groups;
        let ours =
            Vec::from_iter(groups.iter().map(|it| it.parameters.len() as u64).filter(|&it| it > 0));
        let theirs = items(&case.json["groups"]).iter().map(|it| it["count"].as_u64().unwrap());
        faults.require(theirs.filter(|&it| it > 0).eq(ours.clone()), || {
            format!("groups of {ours:?}")
        });

        let (mut settings, folder) = (Settings::epochs(1), tempfile::tempdir().unwrap());
        (settings.clip_max_norm, settings.print_freq) =
            (config["clip_max_norm"].as_f64().unwrap(), 1);
        settings.ema = Some(scope.build("ema", &given).unwrap());
        let trainer =
            Trainer::new(settings, RunFolder::open_alone(folder.path(), Start::Fresh).unwrap());
        trainer.fit(&mut task, &mut data, &optimizer).unwrap();

        let rows = std::fs::read_to_string(folder.path().join("metrics.jsonl")).unwrap();
        assert_eq!(rows.lines().count(), steps.len());
        for (row, step) in
            rows.lines().map(|row| serde_json::from_str::<Value>(row).unwrap()).zip(steps)
        {
            for (ours, theirs) in [("loss", "total"), ("grad_norm", "grad_norm")] {
                faults.scalar(
                    theirs,
                    row[ours].as_f64().unwrap(),
                    &step[theirs],
                    &step[format!("{theirs}_f32")],
                );
            }
        }
        for (file, key) in [("model", "change"), ("ema", "ema_change")] {
            let last = format!("checkpoints/step-{:08}/{file}.safetensors", steps.len());
            let last = Weights::load(folder.path().join(last)).unwrap();
            for (name, digest) in case.json[key].as_object().unwrap() {
                let [last, first] =
                    [&last, &first].map(|it| Tensor::to_f32(&it.tensors[name]).unwrap());
                faults.digest(
                    key,
                    name,
                    &Vec::from_iter(last.iter().zip(first).map(|(a, b)| a - b)),
                    digest,
                );
            }
        }
    });
}
