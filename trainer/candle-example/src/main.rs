//! Fine-tunes a candle network from a PyTorch checkpoint with railkit's sampler, parameter groups,
//! fused update and loop. It learns to name the strongest colour of a noisy picture.
//!
//! `cargo run -- [RUN_FOLDER]`. Interrupt it and run it again: it goes on where it was.

mod colours;
mod in_place;
mod network;

use railkit_trainer::checkpoint::{Checkpoint, Rules, transfer};
use railkit_trainer::groups::{Decay, NoDecay, Rule, Schedule, Warmup};
use railkit_trainer::*;

use crate::colours::Colours;
use crate::network::Network;

fn main() -> Result<(), BoxError> {
    let scratch = tempfile::tempdir()?;
    let folder = std::env::args_os().nth(1).map_or(scratch.path().into(), std::path::PathBuf::from);

    let mut network = Network::new()?;
    // A tiny file in the layout that RT-DETR saves, with its weights under `ema.module`.
    let checkpoint = Checkpoint::open(concat!(env!("CARGO_MANIFEST_DIR"), "/pretrained.pth"))?;
    let wanted = layouts(&mut network)?.into_iter().map(|layout| (layout.name, layout.shape));
    let (weights, report) = transfer(&checkpoint, &Rules::unwrapping(), wanted)?;
    println!("{report}");
    import_weights(&mut network, &weights)?;

    let mut optimizer = OptimizerSettings::new(Algorithm::AdamW, 0.05);
    let mut backbone = Rule::new("^(?=.*backbone)(?!.*norm).*$");
    backbone.overrides.lr = Some(0.02);
    optimizer.grouping.rules.push(backbone);
    optimizer.grouping.no_decay.push(NoDecay::OneDimensional);
    optimizer.schedule = Schedule::new(Decay::Constant, Some(Warmup::rtdetr(10)))?;
    let mut settings = Settings::epochs(5);
    (settings.accum_grad_iters, settings.clip_max_norm) = (2, 1.0);
    settings.ema = Some(Ema::new(0.9, 20));

    let unseen = colours::validation_batch()?;
    let validate = |network: &mut Network, _: &Evaluation| {
        Ok(Metrics::from([("accuracy".into(), network.accuracy(&unseen)?)]))
    };
    let print_rows = |event: &Event| {
        if let Event::Logged(row) = event {
            println!("{:5} step {:3}  {:.4?}", row.split, row.step, row.values);
        }
        Ok(Flow::Continue)
    };
    let outcome = Trainer::new(settings, RunFolder::open_alone(folder, Start::Resume)?)
        .valid("val", validate)
        .hook(print_rows)
        .hook(Signals::install()?)
        .fit(&mut network, &mut Colours::new()?, &optimizer)?;

    let accuracy = outcome.best.map_or(0.0, |best| best.value);
    if outcome.ending == Ending::Completed && accuracy < 0.95 {
        return Err(format!("the network reached an accuracy of only {accuracy}").into());
    }
    Ok(())
}
