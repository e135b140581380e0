//! A confusion matrix as a table.

use std::cmp::Reverse;

use railkit_vision::Category;
use railkit_vision::eval::{BoxErrors, Confusion};

/// Beyond this, the classes with the fewest errors share one row and one column.
const MAX_CLASSES: usize = 100;
/// A matrix of more classes gets small cells.
const MAX_ROOMY_CLASSES: usize = 20;
const LISTED_CONFUSIONS: usize = 5;

pub(crate) struct Matrix<'a> {
    /// What was predicted.
    pub columns: Vec<&'a str>,
    /// What was labelled.
    pub rows: Vec<MatrixRow<'a>>,
    /// The number of classes that share the row and column of the others.
    pub folded: usize,
    /// The label, the prediction and the count of the commonest confusions of two classes.
    pub most_frequent: Vec<(&'a str, &'a str, usize)>,
}

pub(crate) struct MatrixRow<'a> {
    pub name: &'a str,
    pub cells: Vec<Cell>,
}

pub(crate) struct Cell {
    pub count: usize,
    /// Its share of the row.
    pub percent: usize,
    pub is_right: bool,
}

impl<'a> Matrix<'a> {
    pub fn of_boxes(categories: &'a [Category], errors: &BoxErrors, threshold: f64) -> Self {
        let most_frequent = most_frequent(categories, &errors.wrong_classes(threshold));
        let matrix = Self::new(categories, &errors.confusion(threshold), [Some("background"); 2]);
        Self { most_frequent, ..matrix }
    }

    pub fn of_classes(categories: &'a [Category], confusion: &Confusion) -> Self {
        let lacks_answers = confusion.cells().any(|(_, predicted, _)| predicted.is_none());
        Self::new(categories, confusion, [None, lacks_answers.then_some("no answer")])
    }

    /// The last row and the last column are for what has no class, if they are named.
    fn new(
        categories: &'a [Category],
        confusion: &Confusion,
        [last_row, last_column]: [Option<&'a str>; 2],
    ) -> Self {
        let (shown, folded) = shown_classes(categories.len(), confusion);
        let mut names: Vec<&str> = shown.iter().map(|&class| &*categories[class].name).collect();
        names.extend((folded > 0).then_some("other classes"));
        let place = |class: Option<usize>| {
            class.map_or(names.len(), |class| shown.binary_search(&class).unwrap_or(shown.len()))
        };
        let mut counts = vec![vec![0; names.len() + 1]; names.len() + 1];
        for (label, predicted, count) in confusion.cells() {
            counts[place(label)][place(predicted)] += count;
        }

        let columns: Vec<_> = names.iter().copied().chain(last_column).collect();
        let row = |(row, (name, counts)): (usize, (&'a str, Vec<usize>))| {
            let total = counts.iter().sum::<usize>().max(1);
            let cell = |(column, &count): (usize, &usize)| Cell {
                count,
                percent: (100 * count + total / 2) / total,
                is_right: column == row,
            };
            MatrixRow {
                name,
                cells: counts[..columns.len()].iter().enumerate().map(cell).collect(),
            }
        };
        let rows = names.iter().copied().chain(last_row).zip(counts).enumerate().map(row).collect();
        Self { columns, rows, folded, most_frequent: most_frequent(categories, confusion) }
    }

    pub fn is_dense(&self) -> bool {
        self.rows.len() > MAX_ROOMY_CLASSES + 1
    }
}

/// The classes that get a row, in rising order, and the number of others that occur.
fn shown_classes(classes: usize, confusion: &Confusion) -> (Vec<usize>, usize) {
    let mut errors: Vec<Option<usize>> = vec![None; classes];
    for (label, predicted, count) in confusion.cells() {
        for class in [label, predicted].into_iter().flatten() {
            *errors[class].get_or_insert(0) += if label == predicted { 0 } else { count };
        }
    }
    let mut shown: Vec<usize> = (0..classes).filter(|&class| errors[class].is_some()).collect();
    let folded = shown.len().saturating_sub(MAX_CLASSES);
    shown.sort_by_key(|&class| Reverse(errors[class]));
    shown.truncate(MAX_CLASSES);
    shown.sort_unstable();
    (shown, folded)
}

fn most_frequent<'a>(
    categories: &'a [Category],
    confusion: &Confusion,
) -> Vec<(&'a str, &'a str, usize)> {
    let name = |class: Option<usize>| Some(&*categories[class?].name);
    let wrong = confusion.cells().filter(|(label, predicted, _)| label != predicted);
    let mut cells: Vec<_> =
        wrong.filter_map(|(label, said, count)| Some((name(label)?, name(said)?, count))).collect();
    cells.sort_by_key(|&(.., count)| Reverse(count));
    cells.truncate(LISTED_CONFUSIONS);
    cells
}
