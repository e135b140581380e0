//! What a run says of itself before the first step and after the last.

use std::path::Path;
use std::time::Duration;

use indicatif::HumanCount;
use railkit_kernels::{Device, Place};
use railkit_models::{Precision, VisionTask};
use railkit_registry::{Call, Scope};
use railkit_trainer::{
    Layout, OptimizerSettings, Outcome, Ranks, Role, Settings, Timeline, layouts,
};
use railkit_vision::dataset::Split;
use railkit_vision::{Category, Dataset, Size};

use super::progress::{clock, headline};
use super::text::{counted, first_few, printable, printable_lines, shown};

pub struct Summary {
    model: String,
    device: String,
    /// Labels and their text, which may have several lines.
    rows: Vec<(&'static str, String)>,
}

impl Summary {
    pub fn new(
        scope: &Scope,
        device: &Device,
        threads: usize,
        precision: Precision,
        ranks: Ranks,
    ) -> Self {
        fn names(call: &Call) -> String {
            let parts: Vec<_> = call.children().iter().map(names).collect();
            let depth = &call.to_json()["args"]["depth"];
            let name = format!(
                "{}{}",
                call.component(),
                depth.as_u64().map_or(String::new(), |depth| format!("-{depth}"))
            );
            if parts.is_empty() { name } else { format!("{name} on {}", parts.join(" and ")) }
        }
        let plan = scope.dry_run(&railkit_components::task_targets());
        let model = plan
            .calls
            .iter()
            .filter(|(key, _)| key == "model")
            .map(|(_, call)| names(call))
            .collect();
        let mut device = match device.place() {
            Place::Host => format!("CPU, {}", counted(threads, "thread")),
            _ => device.to_string(),
        };
        device += if precision == Precision::Bf16 { ", bf16" } else { ", f32" };
        if ranks.world_size > 1 {
            device += &format!(", on each of {} ranks", ranks.world_size);
        }
        Self { model, device, rows: Vec::new() }
    }

    pub fn model(&mut self, task: &mut VisionTask, weights: String) -> anyhow::Result<()> {
        let layouts = layouts(task)?;
        let count = elements(
            layouts.iter().filter(|layout| matches!(layout.role, Role::Trained | Role::Frozen)),
        );
        self.rows.push(("model", format!("{}, {count} parameters", self.model)));
        self.rows.push(("weights", weights));
        Ok(())
    }

    pub fn split(&mut self, split: Split, dataset: &Dataset, held_out: bool) {
        let boxes: usize = dataset.records().iter().map(|record| record.annotations.len()).sum();
        let boxes = if dataset.is_classification() {
            String::new()
        } else {
            format!(", {}", counted(boxes, "box"))
        };
        let (images, source) = (counted(dataset.len(), "image"), shown(dataset.source()));
        let from = if held_out { "held out from" } else { "from" };
        let label = match split {
            Split::Train => "train",
            Split::Val => "val",
            Split::Test => "test",
        };
        self.rows.push((label, format!("{images}{boxes}, {from} {source}")));
    }

    pub fn input(&mut self, classes: &[Category], size: Option<Size>) {
        let real = classes.iter().filter(|class| !class.is_placeholder());
        let classes = real.map(|class| printable(&class.name)).collect();
        self.rows.push(("classes", first_few(classes, ", ")));
        self.rows.extend(
            size.map(|size| ("input", format!("{} wide, {} high", size.width, size.height))),
        );
    }

    pub fn training(
        &mut self,
        task: &mut VisionTask,
        optimizer: &OptimizerSettings,
        settings: &Settings,
        timeline: &Timeline,
        total_batch_size: usize,
    ) -> anyhow::Result<()> {
        let (epochs, steps) =
            (counted(timeline.epochs(), "epoch"), counted(timeline.steps(), "step"));
        let batch = counted(total_batch_size as u64 * settings.accum_grad_iters, "image");
        let warmup = optimizer.schedule.warmup_steps(timeline.steps_per_epoch());
        let averaged = if settings.ema.is_some() { ", averaged weights" } else { "" };
        self.rows.push((
            "schedule",
            format!("{epochs}, {steps} of {batch}, {warmup} of warm-up{averaged}"),
        ));

        let layouts = layouts(task)?;
        let assignment = optimizer.assign(&layouts)?;
        let size = |indices: &[usize]| {
            format!(
                "{}, {} parameters",
                counted(indices.len(), "tensor"),
                elements(indices.iter().map(|&index| &layouts[index]))
            )
        };
        let groups =
            assignment.groups.iter().filter(|group| !group.parameters.is_empty()).map(|group| {
                let lr = group.overrides.lr.unwrap_or(optimizer.lr) * group.lr_scale;
                let decay = group.overrides.weight_decay.unwrap_or(optimizer.weight_decay);
                let pattern = group.rule.map_or("", |rule| &optimizer.grouping.rules[rule].pattern);
                let line = format!(
                    "{:?}, lr {lr:.2e}, weight decay {decay}: {}  {pattern}",
                    optimizer.algorithm,
                    size(&group.parameters)
                );
                line.trim_end().to_owned()
            });
        self.rows.push(("groups", first_few(groups.collect(), "\n")));
        let mut frozen = assignment.frozen;
        frozen.retain(|&index| layouts[index].role != Role::Constant);
        if !frozen.is_empty() {
            self.rows.push(("frozen", size(&frozen)));
        }
        Ok(())
    }

    pub fn show(mut self, output: &Path) {
        self.rows.extend([("device", self.device), ("output", shown(output))]);
        for (label, text) in self.rows {
            tracing::info!("{label:9}{}", text.replace('\n', "\n         "));
        }
        tracing::info!("");
    }
}

fn elements<'a>(layouts: impl Iterator<Item = &'a Layout>) -> HumanCount {
    HumanCount(layouts.map(|layout| layout.elements() as u64).sum())
}

pub fn say_how_to_continue(folder: &Path) {
    let name = shown(folder);
    let word = shlex::try_quote(&name).unwrap_or_default();
    tracing::info!("to continue: railkit train --output-dir {word} -r");
}

/// The result in words, which also go to the log. `table` has the best weights' figures by class.
pub fn outcome_text(outcome: &Outcome, table: String, output: &Path, took: Duration) -> String {
    let folder = shown(output);
    let mut lines = Vec::from_iter(Some(table).filter(|table| !table.is_empty()));
    lines.extend(
        outcome.evaluations.iter().map(|row| format!("{:9}{}", row.split, headline(&row.values))),
    );
    if let Some(best) = &outcome.best {
        lines.push(format!(
            "best     {} {:.4} after epoch {}",
            best.metric,
            best.value,
            best.epoch + 1
        ));
    }
    if outcome.skipped_steps > 0 {
        lines.push(format!(
            "skipped  {} that had no finite gradient",
            counted(outcome.skipped_steps, "step")
        ));
    }
    lines.extend([format!("took     {}", clock(took)), format!("output   {folder}")]);
    let text = lines.join("\n");
    text.lines().for_each(|line| tracing::debug!("{line}"));
    printable_lines(&text)
}
