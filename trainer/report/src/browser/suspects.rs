//! Possible labelling mistakes.

const LISTED_SUSPECTS: usize = 30;

/// Predictions that contradict the labels, and are as confident as most of the right ones.
pub(crate) struct Suspects<'a> {
    pub count: usize,
    /// The most confident ones.
    pub listed: Vec<Suspect<'a>>,
}

pub(crate) struct Suspect<'a> {
    pub image: usize,
    pub file_name: String,
    pub is_embedded: bool,
    /// `None` where there is no label.
    pub label: Option<&'a str>,
    pub predicted: &'a str,
    pub score: f64,
    /// Left, top, width and height, in whole pixels.
    pub bbox: Option<[i64; 4]>,
}

impl<'a> Suspects<'a> {
    pub(super) fn new(mut all: Vec<Suspect<'a>>) -> Self {
        let count = all.len();
        all.sort_by(|a, b| b.score.total_cmp(&a.score));
        all.truncate(LISTED_SUSPECTS);
        Self { count, listed: all }
    }

    pub(super) fn images(&self) -> impl Iterator<Item = usize> {
        self.listed.iter().map(|suspect| suspect.image)
    }
}

/// The score from which a wrong prediction is suspect: the median of the right ones.
pub(super) fn confident_from(mut right: Vec<f64>) -> f64 {
    right.sort_by(f64::total_cmp);
    right.get(right.len() / 2).copied().unwrap_or(f64::INFINITY)
}
