//! Where captions go: at their boxes, inside the picture, and never on one another.

use crate::Size;

/// Left, top, right and bottom, in pixels.
pub(super) type Rect = [i64; 4];

/// How many rows a caption may move from a box's top or bottom edge. Further away, a reader could
/// not tell which box it names.
const REACH: i64 = 3;
/// Below this many letters a line has no room for both a name and a score.
const LEAST_LETTERS_WITH_SCORE: usize = 12;

/// The captions that a picture has so far.
pub(super) struct Captions {
    picture: [i64; 2],
    taken: Vec<Rect>,
}

impl Captions {
    pub fn new(picture: Size) -> Self {
        Self { picture: [picture.width, picture.height].map(i64::from), taken: Vec::new() }
    }

    /// Takes the first free place at `bbox` for a plate of this size, and gives its top left corner.
    pub fn place(&mut self, [x0, y0, x1, y1]: Rect, [width, height]: [i64; 2]) -> Option<[i64; 2]> {
        let (right, bottom) = (self.picture[0] - width, self.picture[1] - height);
        if right < 0 || bottom < 0 {
            return None;
        }
        let rows = (0..REACH).map(|row| row * height);
        let tops = rows.flat_map(|by| [y0 - height - by, y0 + by, y1 + by, y1 - height - by]);
        let corners = tops.flat_map(|y| [[x0, y], [x1 - width, y]]);
        let plate = corners
            .map(|[x, y]| [x.clamp(0, right), y.clamp(0, bottom)])
            .map(|[x, y]| [x, y, x + width, y + height])
            .find(|plate| !self.taken.iter().any(|other| overlap(plate, other)))?;
        self.taken.push(plate);
        Some([plate[0], plate[1]])
    }
}

fn overlap(a: &Rect, b: &Rect) -> bool {
    a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3]
}

/// `name` and `score` in at most `letters`. A name that was cut ends in two dots.
pub(super) fn fitted(name: &str, score: Option<f32>, letters: usize) -> String {
    let (length, score) = (name.chars().count(), score.map(|score| format!(" {score:.2}")));
    let has_room = |score: &String| {
        length + score.len() <= letters || letters >= LEAST_LETTERS_WITH_SCORE.max(score.len())
    };
    let score = score.filter(has_room).unwrap_or_default();
    let room = letters - score.len();
    let dots = if length > room && room > 4 { ".." } else { "" };
    name.chars().take(room - dots.len()).chain(dots.chars()).chain(score.chars()).collect()
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn captions_stay_inside_and_apart_whatever_the_boxes() {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(0);
        let mut captions = Captions::new(Size::new(200, 120));
        for _ in 0..300 {
            let [x, y] = [200, 120].map(|side| rng.random_range(0..=side));
            let bbox = [x, y, rng.random_range(x..=200), rng.random_range(y..=120)];
            captions.place(bbox, [rng.random_range(20..220), 10]);
        }
        assert!(captions.taken.len() > 10);
        for (index, plate) in captions.taken.iter().enumerate() {
            assert!(plate[0] >= 0 && plate[1] >= 0 && plate[2] <= 200 && plate[3] <= 120);
            assert!(!captions.taken[..index].iter().any(|other| overlap(plate, other)));
        }
    }

    #[test]
    fn two_classes_on_one_box_both_get_a_caption() {
        let mut captions = Captions::new(Size::new(100, 100));
        let places = [(); 2].map(|()| captions.place([10, 20, 60, 80], [50, 10]));
        assert_eq!(places, [Some([10, 10]), Some([10, 20])]);
    }

    #[test]
    fn a_long_name_is_cut_before_its_score_is() {
        assert_eq!(fitted("cat", Some(0.5), 8), "cat 0.50");
        assert_eq!(fitted("queen of spades", Some(0.5), 14), "queen o.. 0.50");
        assert_eq!(fitted("queen of spades", Some(0.5), 7), "queen..");
        assert_eq!(fitted("queen", None, 3), "que");
        assert_eq!(fitted("queen", Some(1e30), 0), "");
    }
}
