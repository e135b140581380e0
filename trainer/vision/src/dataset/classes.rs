//! Joining classes by name, within a data set and between two.

use std::collections::{HashMap, HashSet};

use super::{Dataset, Problem, ProblemKind, Record};
use crate::Category;
use crate::dataset::category::keys_for;

/// A category of the files that is read as another, because their names differ in nothing that counts.
#[derive(Clone, Debug)]
pub(super) struct Variant {
    category: Category,
    /// The class that it is read as.
    class: usize,
    /// Its index among the categories as they were written.
    place: usize,
    is_used: bool,
}

impl Dataset {
    /// The categories of the files that are read as another class, each with that class's index.
    /// Results may use their ids too.
    pub fn merged_categories(&self) -> impl Iterator<Item = (&Category, usize)> {
        self.variants.iter().map(|variant| (&variant.category, variant.class))
    }

    /// Gives each class the index that its name has in `model`, so that one model serves every split.
    ///
    /// Ids from the files stay. Classes that `model` lacks follow its own, and are returned.
    pub fn align_classes(&mut self, model: &[Category]) -> &[Category] {
        // A model may have learnt two spellings apart, and then keeps both outputs.
        let own = self.take_written_categories();
        let uses = self.uses(own.len());
        let mut class_of = Category::join(&own, model);

        // Of the spellings of one class, the most used gives its id, and else the last.
        let prefer = |best: &mut usize, other: usize| {
            if uses[other] >= uses[*best] {
                *best = other;
            }
        };
        let key = keys_for(&[&own, model]);
        let (mut named_by, mut new) = (vec![None; model.len()], HashMap::new());
        for (place, class) in class_of.iter().enumerate() {
            match *class {
                Some(class) => prefer(named_by[class].get_or_insert(place), place),
                None => prefer(new.entry(key(&own[place].name)).or_insert(place), place),
            }
        }
        let mut added: Vec<usize> = new.values().copied().collect();
        added.sort_unstable();
        for (class, category) in class_of.iter_mut().zip(&own).filter(|(class, _)| class.is_none())
        {
            *class =
                Some(model.len() + added.partition_point(|&at| at < new[&key(&category.name)]));
        }
        named_by.extend(added.into_iter().map(Some));

        self.categories = self.numbered(&own, model, &named_by);
        let mut moves = Vec::with_capacity(own.len());
        for (place, (category, class)) in
            own.into_iter().zip(class_of.into_iter().flatten()).enumerate()
        {
            let is_variant = named_by[class] != Some(place);
            moves.push((class, is_variant.then_some(self.variants.len() as u32)));
            if is_variant {
                self.variants.push(Variant { category, class, place, is_used: uses[place] > 0 });
            }
        }
        for (class, variant) in self.labels_mut() {
            (*class, *variant) = moves[*class];
        }
        &self.categories[model.len()..]
    }

    /// Appends another data set's images. Classes are joined by name; clashing ids are replaced.
    pub fn append(&mut self, mut other: Self) {
        other.own_ids = false;
        other.align_classes(&self.categories);
        self.problems.extend(other.class_problems());
        other.labels_mut().for_each(|(_, variant)| *variant = None);
        // The ids of the variants are taken too.
        let ids = other.categories.iter().chain(self.merged_categories().map(|(one, _)| one));
        let mut largest_id = ids.map(|category| category.id).max().unwrap_or(0);
        let taken: HashSet<i64> = self.merged_categories().map(|(one, _)| one.id).collect();
        for mut category in other.categories.drain(self.categories.len()..) {
            if taken.contains(&category.id) {
                largest_id = largest_id.wrapping_add(1);
                category.id = largest_id;
            }
            self.categories.push(category);
        }
        self.problems.append(&mut other.problems);
        self.records.append(&mut other.records);
        if super::repeated(self.records.iter().map(|record| record.id)).is_some() {
            self.records
                .iter_mut()
                .zip(1..)
                .for_each(|(record, id)| (record.id, record.text_id) = (id, None));
        }
    }

    /// A note for each spelling that labels use and that is read as another.
    pub(super) fn class_problems(&self) -> impl Iterator<Item = Problem> {
        self.variants.iter().filter(|variant| variant.is_used).map(|variant| {
            let (Category { id, name }, class) =
                (&variant.category, &self.categories[variant.class]);
            let detail = match self.own_ids {
                true => format!("{name:?} (id {id}) is read as {:?} (id {})", class.name, class.id),
                false => format!("{name:?} is read as {:?}", class.name),
            };
            Problem::new(&self.source, ProblemKind::SimilarClasses, detail)
        })
    }

    /// Undoes the merging: the labels then index the returned list, in which each variant has its
    /// old place.
    fn take_written_categories(&mut self) -> Vec<Category> {
        let (classes, variants) =
            (std::mem::take(&mut self.categories), std::mem::take(&mut self.variants));
        let (mut written, mut class_places, mut variant_places) = (vec![], vec![], vec![]);
        let (mut classes, mut variants) = (classes.into_iter(), variants.into_iter().peekable());
        loop {
            let is_due = |variant: &Variant| variant.place <= written.len() || classes.len() == 0;
            let (category, places) = match variants.next_if(is_due) {
                Some(variant) => (Some(variant.category), &mut variant_places),
                None => (classes.next(), &mut class_places),
            };
            let Some(category) = category else { break };
            places.push(written.len());
            written.push(category);
        }
        for (class, variant) in self.labels_mut() {
            *class = variant.take().map_or(class_places[*class], |at| variant_places[at as usize]);
        }
        written
    }

    /// The class index of every label, with the variant of the class's name that was written.
    pub(super) fn labels_mut(&mut self) -> impl Iterator<Item = (&mut usize, &mut Option<u32>)> {
        self.records.iter_mut().flat_map(|Record { annotations, class, variant, .. }| {
            let boxes = annotations.iter_mut().map(|one| (&mut one.class, &mut one.variant));
            boxes.chain(class.as_mut().map(|class| (class, variant)))
        })
    }

    /// How many labels each of the classes has.
    fn uses(&mut self, classes: usize) -> Vec<usize> {
        let mut uses = vec![0; classes];
        self.labels_mut().for_each(|(class, _)| uses[*class] += 1);
        uses
    }

    /// The joined classes. `named_by` says which of `own`, if any, stands for each. The files' ids
    /// are kept if they have any, and else the model's; a clashing id of the other side is replaced.
    fn numbered(
        &self,
        own: &[Category],
        model: &[Category],
        named_by: &[Option<usize>],
    ) -> Vec<Category> {
        let mut largest_id = own.iter().chain(model).map(|category| category.id).max().unwrap_or(0);
        let kept = if self.own_ids { own } else { model };
        let kept: HashSet<i64> = kept.iter().map(|category| category.id).collect();
        let number = |(class, place): (usize, &Option<usize>)| {
            let (own, known) = (place.map(|place| &own[place]), model.get(class));
            let (first, second) = if self.own_ids { (own, known) } else { (known, own) };
            let id = match (first, second) {
                (Some(category), _) => category.id,
                (None, Some(category)) if !kept.contains(&category.id) => category.id,
                _ => {
                    largest_id = largest_id.wrapping_add(1);
                    largest_id
                }
            };
            Some(Category { id, name: known.or(own)?.name.clone() })
        };
        named_by.iter().enumerate().filter_map(number).collect()
    }
}
