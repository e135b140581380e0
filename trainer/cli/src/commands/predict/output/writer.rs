//! The last stage: every file that a picture's answer goes into.

use anyhow::{Context, Error, Result};
use indicatif::ProgressBar;
use railkit_vision::Category;
use rayon::prelude::*;

use super::super::answer::Answer;
use super::super::input::{Input, Picture};
use super::super::message::Message;
use super::super::video::{Encoder, Frame};
use super::coco::CocoFile;
use super::data_sets::{CropFolders, YoloFolder};
use super::partial_file::{PartialFile, save};
use super::rows::Rows;
use super::tally::{Failure, Tally};
use super::{Ledger, Output};
use crate::commands::signature::Signature;
use crate::console::{printable, shown};

pub(in super::super) struct Writer<'a> {
    output: &'a Output<'a>,
    /// The model's classes, under the ids and names that the results give them.
    categories: &'a [Category],
    ledger: Ledger,
    rows: Rows<'a>,
    coco: Option<CocoFile<'a>>,
    yolo: Option<YoloFolder>,
    crops: Option<CropFolders>,
    /// The video that is being drawn, unless that has failed.
    video: Option<(Encoder, PartialFile<'a>)>,
    tally: Tally,
}

impl<'a> Writer<'a> {
    /// Refuses a folder in which other people's files are in the way.
    pub fn new(output: &'a Output, inputs: &[Input], categories: &'a [Category]) -> Result<Self> {
        let ledger = Ledger::of(output.folder);
        output.prepare(inputs, &ledger)?;
        Ok(Self {
            output,
            categories,
            ledger,
            rows: Rows::new(output.results_file(), categories),
            coco: output.coco.then(|| CocoFile::new(output.folder, categories)).transpose()?,
            yolo: output.yolo_folder().map(YoloFolder),
            crops: output.crops_folder().map(|root| CropFolders::new(&root, categories)),
            video: None,
            tally: Tally::default(),
        })
    }

    fn has_begun(&self) -> bool {
        self.tally.images + self.tally.frames > 0
    }

    /// Fails only if the results themselves cannot be saved.
    pub fn write(&mut self, messages: Vec<Message<'a, Answer>>, bar: &ProgressBar) -> Result<()> {
        let (mut answered, mut errors) = (Vec::new(), Vec::new());
        let warn =
            |error: &Error| bar.suspend(|| tracing::warn!("{}", printable(&format!("{error:#}"))));
        for message in messages {
            match message {
                Message::Picture(picture, answer) => {
                    self.add_results(&picture, &answer)?;
                    if let Some(frame) = picture.frame {
                        bar.inc_length(further_frames(frame));
                        errors.extend(self.draw_frame(&picture, frame, &answer).err());
                    }
                    bar.inc(1);
                    answered.push((picture, answer));
                }
                Message::VideoEnded => errors.extend(self.finish_video().err()),
                Message::Failed(input, error) => {
                    warn(&error);
                    bar.inc(1);
                    if self.tally.failed.last().is_none_or(|last| last.file_name != input.name) {
                        let (file_name, error) = (input.name.clone(), format!("{error:#}"));
                        self.tally.failed.push(Failure { file_name, error });
                    }
                }
            }
        }
        let saved = answered
            .into_par_iter()
            .flat_map_iter(|(picture, answer)| self.save_files(picture, &answer));
        errors.par_extend(saved.filter_map(Result::err));
        errors.iter().for_each(warn);
        self.tally.unsaved += errors.len();
        Ok(())
    }

    fn add_results(&mut self, picture: &Picture, answer: &Answer) -> Result<()> {
        // Only now, so that a call which does nothing leaves the results of an earlier one alone.
        if !self.has_begun() {
            self.ledger.remove(&self.output.earlier_labels())?;
            self.yolo.iter().try_for_each(|it| it.save_classes(self.categories, &self.ledger))?;
        }
        self.tally.predictions += self.rows.add(picture, answer)?;
        if picture.frame.is_some() {
            self.tally.frames += 1;
            return Ok(());
        }
        self.tally.images += 1;
        let added = self.coco.iter_mut().try_for_each(|coco| coco.add(picture, answer.objects()));
        added.with_context(|| format!("cannot write to {}", shown(self.output.folder)))
    }

    fn save_files(&self, picture: Picture, answer: &Answer) -> [Result<()>; 3] {
        let yolo =
            self.yolo.iter().try_for_each(|it| it.add(&picture, answer.objects(), &self.ledger));
        let crops = self.crops.iter().try_for_each(|it| it.add(&picture, answer, &self.ledger));
        let Picture { input, frame, image } = picture;
        let draw = || {
            let file = answer.draw(image, self.categories).encode(&input.drawn)?;
            save(&input.drawn, &Signature::PREDICT.sign(file), None)
        };
        [yolo, crops, if self.output.pictures && frame.is_none() { draw() } else { Ok(()) }]
    }

    fn draw_frame(&mut self, picture: &Picture<'a>, frame: Frame, answer: &Answer) -> Result<()> {
        let path = &picture.input.drawn;
        let mut draw = || {
            if self.output.pictures && frame.number == 0 {
                let partial = PartialFile::create(path)?;
                let encoder =
                    Encoder::start(partial.file.path(), picture.image.size(), frame.rate)?;
                self.video = Some((encoder, partial));
            }
            if let Some((mut encoder, partial)) = self.video.take() {
                encoder.add(answer.draw(picture.image.clone(), self.categories), frame)?;
                self.video = Some((encoder, partial));
            }
            anyhow::Ok(())
        };
        draw().with_context(|| format!("cannot write {}", shown(path)))
    }

    fn finish_video(&mut self) -> Result<()> {
        let Some((mut encoder, partial)) = self.video.take() else { return Ok(()) };
        let path = partial.path;
        let finished = encoder.finish().and_then(|()| Ok(partial.persist()?));
        (finished.and_then(|()| Ok(self.ledger.add(path)?)))
            .with_context(|| format!("cannot write {}", shown(path)))
    }

    /// Completes the files, be the inputs done or not.
    pub fn finish(mut self) -> Result<Tally> {
        let has_begun = self.has_begun();
        if has_begun || !self.output.results_file().exists() {
            self.rows.finish()?;
        }
        if let Some((coco, path)) = self.coco.take().zip(self.output.coco_file())
            && (has_begun || !path.exists())
        {
            (coco.save(&path, &self.tally.failed).and_then(|()| self.ledger.add(&path)))
                .with_context(|| format!("cannot write {}", shown(&path)))?;
        }
        self.finish_video()?;
        Ok(self.tally)
    }
}

/// The frames that this one shows to be ahead. Until its first frame, a video counts as one picture.
fn further_frames(Frame { number, rate, duration, .. }: Frame) -> u64 {
    let expected = (duration.unwrap_or(0.0) * rate).round().max(1.0) as u64;
    if number == 0 { expected - 1 } else { u64::from(number >= expected) }
}
