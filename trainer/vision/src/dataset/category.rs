//! Classes, and which names mean the same one.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use unicode_normalization::UnicodeNormalization;

/// COCO's names for the ids from 1 to 90, of which ten are unused.
const COCO: &str = "\
    person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,,\
    stop sign,parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,,\
    backpack,umbrella,,,handbag,tie,suitcase,frisbee,skis,snowboard,sports ball,kite,\
    baseball bat,baseball glove,skateboard,surfboard,tennis racket,bottle,,wine glass,cup,fork,\
    knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake,\
    chair,couch,potted plant,bed,,dining table,,,toilet,,tv,laptop,mouse,remote,keyboard,\
    cell phone,microwave,oven,toaster,sink,refrigerator,,book,clock,vase,scissors,teddy bear,\
    hair drier,toothbrush";

/// A class as the data set's own files know it. Its place in a list of categories is its class index.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Category {
    /// The id that annotations and results use.
    pub id: i64,
    /// The name for people.
    pub name: String,
}

impl Category {
    /// The 80 classes of COCO, in the order of their ids.
    pub fn of_coco() -> Vec<Self> {
        let used = (1..).zip(COCO.split(',')).filter(|(_, name)| !name.is_empty());
        used.map(|(id, name)| Self { id, name: name.into() }).collect()
    }

    /// Fills the row of a model whose id no class of the data has.
    pub fn placeholder(id: i64) -> Self {
        Self { id, name: format!("(unused {id})") }
    }

    /// Whether this is a [placeholder](Self::placeholder), which lists for people leave out.
    pub fn is_placeholder(&self) -> bool {
        *self == Self::placeholder(self.id)
    }

    /// What is compared when classes are joined: `name` without regard to letter case, the encoding
    /// of accents, or the amount of white space.
    pub fn key(name: &str) -> String {
        spelling(name).to_lowercase().nfc().collect()
    }

    /// For each of `own`, the index of its class in `known`, if it is there.
    ///
    /// The same name goes first, and then the same [key](Self::key). Where `known` has a name twice,
    /// the later class is the real one: Roboflow's exports begin with a placeholder.
    pub fn join(own: &[Self], known: &[Self]) -> Vec<Option<usize>> {
        let key = keys_for(&[own, known]);
        let by_key: HashMap<_, _> = known.iter().map(|class| key(&class.name)).zip(0..).collect();
        let mut by_name: HashMap<&str, (usize, Vec<usize>)> = HashMap::new();
        for (index, class) in known.iter().enumerate() {
            let (last, free) = by_name.entry(&class.name).or_default();
            *last = index;
            free.push(index);
        }
        // From the end, so that two lists with the same duplicates are joined in order.
        let mut found: Vec<_> = (own.iter().rev())
            .map(|class| match by_name.get_mut(class.name.as_str()) {
                Some((last, free)) => Some(free.pop().unwrap_or(*last)),
                None => by_key.get(&key(&class.name)).copied(),
            })
            .collect();
        found.reverse();
        found
    }
}

/// `name` with single spaces, and one encoding of accents.
fn spelling(name: &str) -> String {
    name.split_whitespace().collect::<Vec<_>>().join(" ").nfc().collect()
}

/// [`Category::key`], except among letters: if one of the lists has both `a` and `A`, or `letter_a`
/// and `letter_A`, then the case of such a last letter is the whole meaning.
pub(crate) fn keys_for(lists: &[&[Category]]) -> impl Fn(&str) -> String + use<> {
    let has_both_cases = |list: &&[Category]| {
        let mut letters = HashMap::new();
        list.iter().filter_map(|class| last_letter(&class.name)).any(|(stem, letter)| {
            *letters.entry((stem, letter.to_lowercase().to_string())).or_insert(letter) != letter
        })
    };
    let case_counts = lists.iter().any(has_both_cases);
    move |name| match last_letter(name).filter(|_| case_counts) {
        Some((stem, letter)) => format!("{}{letter}", stem.to_lowercase()),
        None => Category::key(name),
    }
}

/// A name's last letter, if that stands alone, and what comes before it.
fn last_letter(name: &str) -> Option<(String, char)> {
    let mut stem = spelling(name);
    let letter = stem.pop()?;
    (!stem.ends_with(char::is_alphanumeric)).then_some((stem, letter))
}
