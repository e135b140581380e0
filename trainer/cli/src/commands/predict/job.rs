//! Decoding, computing and writing, side by side. No single file can cost the results of the others.

use std::sync::mpsc::{Receiver, SendError, SyncSender, sync_channel};
use std::thread;

use anyhow::{Error, Result};
use indicatif::{ProgressBar, ProgressStyle};
use railkit_trainer::Signals;
use rayon::prelude::*;

use super::answer::Answer;
use super::input::{Input, Picture};
use super::message::Message;
use super::output::Writer;
use super::video::Ffmpeg;
use crate::console::{counted, shown};
use crate::predictor::{Filter, Predictor};

/// The most pictures that are decoded or drawn side by side, or wait between two stages. It bounds the memory.
const PICTURES_AT_ONCE: usize = 4;
/// After this many failures in a row the fault is the model's or the device's, not an image's.
const FAILURES_IN_A_ROW: usize = 8;

pub(super) enum Ending {
    Finished,
    Interrupted,
    ModelFailed(Error),
}

pub(super) struct Job<'a> {
    pub predictor: &'a Predictor,
    pub filter: &'a Filter,
    /// Present if any input is a video.
    pub ffmpeg: Option<&'a Ffmpeg>,
}

impl Job<'_> {
    /// However it ends, the results of the pictures that are done have been handed to `writer`.
    pub fn run<'a>(&self, inputs: &'a [Input], writer: &mut Writer<'a>) -> Result<Ending> {
        let signals = Signals::install()?;
        let style = "{wide_bar} {human_pos}/{human_len}  {per_sec}  {eta} left";
        let bar =
            ProgressBar::new(inputs.len() as u64).with_style(ProgressStyle::with_template(style)?);
        let at_once = rayon::current_num_threads().min(PICTURES_AT_ONCE);
        let ((decoded, to_compute), (computed, to_write)) =
            (sync_channel(at_once), sync_channel(at_once));
        let (ffmpeg, bar) = (self.ffmpeg, &bar);
        let ending = thread::scope(|scope| {
            // A stage ends when the next one has hung up.
            scope.spawn(move || decode(inputs, ffmpeg, at_once, &decoded).is_ok());
            let writing = scope.spawn(move || {
                while let Ok(first) = to_write.recv() {
                    let waiting = to_write.try_iter().take(at_once - 1);
                    writer.write([first].into_iter().chain(waiting).collect(), bar)?;
                }
                anyhow::Ok(())
            });
            let ending = self.compute(to_compute, computed, &signals, bar);
            writing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map(|()| ending)
        });
        bar.finish_and_clear();
        ending
    }

    fn compute<'a>(
        &self,
        decoded: Receiver<Message<'a, ()>>,
        computed: SyncSender<Message<'a, Answer>>,
        signals: &Signals,
        bar: &ProgressBar,
    ) -> Ending {
        let (mut failures_in_a_row, mut tiling) = (0, self.predictor.tiling());
        for message in decoded {
            if signals.received() {
                return Ending::Interrupted;
            }
            let message = match message {
                Message::VideoEnded => Message::VideoEnded,
                Message::Failed(input, error) => Message::Failed(input, error),
                Message::Picture(picture, ()) => {
                    let (size, path) = (picture.image.size(), shown(&picture.input.path));
                    // Once is enough to explain the time and name the flag.
                    if let Some(tiling) = tiling.take_if(|it| it.applies_to(size)) {
                        let tiles = counted(tiling.views(size) - 1, "tile");
                        let told = format!(
                            "cutting {path} ({size}) into {tiles}, and other large pictures alike; see --tile"
                        );
                        bar.suspend(|| tracing::info!("{told}"));
                    }
                    let prediction = self.predictor.predict(&picture.image).map_err(Error::from);
                    let answer = prediction.and_then(|it| Answer::new(it, self.filter));
                    failures_in_a_row = if answer.is_ok() { 0 } else { failures_in_a_row + 1 };
                    match answer.map_err(|it| it.context(format!("cannot predict on {path}"))) {
                        Ok(answer) => Message::Picture(picture, answer),
                        Err(error) if failures_in_a_row >= FAILURES_IN_A_ROW => {
                            return Ending::ModelFailed(error);
                        }
                        Err(error) => Message::Failed(picture.input, error),
                    }
                }
            };
            if computed.send(message).is_err() {
                break;
            }
        }
        Ending::Finished
    }
}

fn decode<'a>(
    inputs: &'a [Input],
    ffmpeg: Option<&Ffmpeg>,
    at_once: usize,
    decoded: &SyncSender<Message<'a, ()>>,
) -> Result<(), SendError<()>> {
    let send = |message| decoded.send(message).map_err(|_| SendError(()));
    let message = |input: &'a Input, picture: Result<Picture<'a>>| {
        picture.map_or_else(|error| Message::Failed(input, error), |it| Message::Picture(it, ()))
    };
    let runs = inputs.chunk_by(|a, b| !a.is_video() && !b.is_video());
    for chunk in runs.flat_map(|run| run.chunks(at_once)) {
        let (input, Some(ffmpeg)) = (&chunk[0], ffmpeg.filter(|_| chunk[0].is_video())) else {
            let images: Vec<_> = chunk.par_iter().map(|it| message(it, it.picture())).collect();
            images.into_iter().try_for_each(send)?;
            continue;
        };
        match input.check_is_regular().and_then(|()| ffmpeg.decode(&input.path)) {
            Err(error) => send(Message::Failed(input, error))?,
            Ok(frames) => {
                for frame in frames {
                    let picture = |(frame, image)| Picture { input, frame: Some(frame), image };
                    send(message(input, frame.map(picture)))?;
                }
                send(Message::VideoEnded)?;
            }
        }
    }
    Ok(())
}
