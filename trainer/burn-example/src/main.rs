//! Fine-tunes a burn network from a PyTorch checkpoint in a loop of its own, with railkit's config,
//! sampler, parameter groups and checkpoints. It learns to tell three kinds of stripes apart.
//!
//! `cargo run -- [RUN_FOLDER [KEY=VALUE...]]`. Interrupt it and run it again: it goes on from the
//! last whole epoch. `RUN_FOLDER/model.pth` is the result, as a state dict for PyTorch.

mod network;
mod optimizer;
mod settings;
mod state_dict;
mod stripes;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use burn::module::Module;
use burn::nn::loss::CrossEntropyLossConfig;
use burn::tensor::Device;
use railkit_checkpoint::{Checkpoint, Retention, State, Store, newest_intact, transfer};
use railkit_config::{Dialect, Loader};
use railkit_sampler::BoxError;

use crate::network::Network;
use crate::optimizer::Optimizer;
use crate::settings::Settings;

const CONFIG: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config.yml");

fn main() -> ExitCode {
    let run = || {
        let (scratch, mut words) = (tempfile::tempdir()?, std::env::args().skip(1));
        let folder = words.next().map_or(scratch.path().into(), PathBuf::from);
        train(&loader().overrides(words).load(CONFIG)?.get("")?, &folder)
    };
    run().inspect_err(|error| eprintln!("{error}")).map_or(ExitCode::FAILURE, |_| ExitCode::SUCCESS)
}

/// The config refers to `${epochs}`, as OmegaConf's do.
fn loader() -> Loader {
    Loader::new().dialect(Dialect::OmegaConf)
}

/// Returns the accuracy after each epoch that it trains.
fn train(settings: &Settings, folder: &Path) -> Result<Vec<f64>, BoxError> {
    let device = Device::flex().autodiff();
    device.seed(settings.seed);
    let states = folder.join("checkpoints");
    let mut store = Store::open(&states, Retention::last(2))?;
    let (mut network, mut optimizer, first_step) = match newest_intact(&states)?.state {
        Some((_, state)) => resume(settings, &state, &device)?,
        None => start(settings, &device)?,
    };

    let reader = stripes::reader(settings, settings.seed)?;
    let steps_per_epoch = reader.steps_per_epoch();
    let criterion = CrossEntropyLossConfig::new().init(&device);
    let mut accuracies = Vec::new();
    for batch in reader.steps(first_step..settings.epochs * steps_per_epoch) {
        let batch = batch?;
        let (pictures, classes) = stripes::stack(batch.data, &device);
        let loss = criterion.forward(network.logits(pictures), classes);
        network = optimizer.step(network, loss.backward(), |group| {
            group.rate(&settings.schedule, settings.lr, batch.step, steps_per_epoch)
        });

        let step = batch.step + 1;
        if step.is_multiple_of(steps_per_epoch) {
            let accuracy = evaluate(&network.valid(), settings)?;
            println!(
                "step {step:3}  loss {:.4}  accuracy {accuracy:.3}",
                loss.into_scalar::<f32>()
            );
            let files = [
                ("model".into(), state_dict::export(&network)?),
                ("optimizer".into(), optimizer.state()?),
            ];
            store.save(State { step, metric: Some(accuracy), files: files.into() })?;
            accuracies.push(accuracy);
        }
    }
    store.wait()?;
    state_dict::export(&network)?.save_pth(folder.join("model.pth"))?;
    Ok(accuracies)
}

fn start(settings: &Settings, device: &Device) -> Result<(Network, Optimizer, u64), BoxError> {
    let network = Network::new(device);
    let checkpoint = Checkpoint::open(Path::new(CONFIG).with_file_name(&settings.pretrained))?;
    let own = state_dict::export(&network)?;
    let (weights, report) = transfer(&checkpoint, &settings.pretrained_rules, own.shapes())?;
    println!("{report}");
    let network = state_dict::import(network, &weights)?;
    let optimizer = Optimizer::new(&network, settings)?;
    Ok((network, optimizer, 0))
}

/// The order, the noise and the rates follow from the step, so they have no state to restore.
fn resume(
    settings: &Settings,
    state: &State,
    device: &Device,
) -> Result<(Network, Optimizer, u64), BoxError> {
    let file = |name| state.files.get(name).ok_or("the folder holds another program's run");
    let network = state_dict::import(Network::new(device), file("model")?)?;
    let optimizer = Optimizer::new(&network, settings)?.restored(file("optimizer")?)?;
    Ok((network, optimizer, state.step))
}

/// The accuracy under noise that training never draws.
fn evaluate(network: &Network, settings: &Settings) -> Result<f64, BoxError> {
    let (mut right, mut all) = (0, 0);
    for batch in stripes::reader(settings, !settings.seed)?.epoch(0) {
        let (pictures, classes) = stripes::stack(batch?.data, &Device::flex());
        all += classes.dims()[0];
        let guesses = network.logits(pictures).argmax(1).squeeze_dim::<1>(1);
        right += guesses.equal(classes).int().sum().into_scalar::<i32>();
    }
    Ok(f64::from(right) / all as f64)
}

#[test]
fn it_learns_and_resumes_to_the_same_bits() -> Result<(), BoxError> {
    let mut settings: Settings = loader().load(CONFIG)?.get("")?;
    let (unbroken, resumed) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let accuracies = train(&settings, unbroken.path())?;
    assert!(accuracies[accuracies.len() - 1] > 0.95, "{accuracies:?}");

    let epochs = std::mem::replace(&mut settings.epochs, 2);
    train(&settings, resumed.path())?;
    settings.epochs = epochs;
    assert_eq!(train(&settings, resumed.path())?, accuracies[2..]);
    let result = |folder: &Path| railkit_checkpoint::Weights::load(folder.join("model.pth"));
    assert_eq!(result(resumed.path())?, result(unbroken.path())?);
    Ok(())
}
