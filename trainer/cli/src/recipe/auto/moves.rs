//! A mirror or a quarter turn whose `p` says `auto`: it is used if the data allows it.

use railkit_config::Config;
use railkit_vision::{Dataset, Size};
use serde_json::Value;

use super::DERIVED;
use super::blocks::{Block, blocks_of};
use super::symmetry::Symmetry;
use crate::recipe::{AUTO, TRAIN_LOADER};

const MIRROR: &str = "RandomHorizontalFlip";
const TURN: &str = "RandomQuarterTurn";
/// These make all orientations equally likely.
const MIRROR_P: f64 = 0.5;
const TURN_P: f64 = 0.75;

fn open_moves(config: &Value) -> Vec<Block<'_>> {
    let mut moves = blocks_of(config, TRAIN_LOADER, &[MIRROR, TURN]);
    moves.retain(|it| it.block["p"] == AUTO);
    moves
}

/// Looks at the training images, but only if `config` leaves a move to them.
pub fn symmetry_for(config: &Config, dataset: &Dataset) -> Symmetry {
    if open_moves(&config.to_value()).is_empty() {
        Symmetry::default()
    } else {
        Symmetry::of(dataset)
    }
}

/// `trained_on` is the size of a training image, which a turn must leave as it is.
pub(super) fn resolve(
    config: &mut Config,
    symmetry: Symmetry,
    trained_on: Size,
) -> anyhow::Result<()> {
    let tree = config.to_value();
    for open in open_moves(&tree) {
        let (is_allowed, p) = match open.block["type"] == MIRROR {
            true => (symmetry.mirror, MIRROR_P),
            false => (symmetry.turn && trained_on.width == trained_on.height, TURN_P),
        };
        config.set(open.key("p"), if is_allowed { p } else { 0.0 }, DERIVED)?;
    }
    Ok(())
}

/// Leaves the recipe's two moves in an earlier run's config to new data again, since what suited the
/// old classes may harm the new ones. They are known by their place after the window.
pub(super) fn reopen(config: &mut Config) -> anyhow::Result<()> {
    let tree = config.to_value();
    let found = blocks_of(&tree, TRAIN_LOADER, &["RandomWindow", MIRROR, TURN]);
    let is_derived = |it: &Block, name: &str, p: f64| {
        it.block["type"] == name && (it.block["p"] == p || it.block["p"] == 0.0)
    };
    if let [window, mirror, turn, ..] = &found[..]
        && window.block["type"] == "RandomWindow"
        && is_derived(mirror, MIRROR, MIRROR_P)
        && is_derived(turn, TURN, TURN_P)
    {
        config.set(mirror.key("p"), AUTO, DERIVED)?;
        config.set(turn.key("p"), AUTO, DERIVED)?;
    }
    Ok(())
}
