//! The page in headless Chromium, as a reader uses it.

mod chromium;
mod scenes;

use railkit_report::{Predictions, Report};
use railkit_vision::Dataset;
use railkit_vision::eval::{BoxErrors, BoxScores, ErrorKind};
use serde_json::{Value, json};

use crate::chromium::{View, read};
use crate::scenes::Scenes;

fn page(dataset: &Dataset, predictions: Predictions) -> String {
    let mut report = Report::new("run");
    report.predictions = Some((dataset, predictions));
    report.to_html().unwrap()
}

/// The images that `view` lists, by their index.
fn listed(view: &View) -> Vec<usize> {
    let index = |name: &str| name.rsplit('-').next()?.split('.').next()?.parse().ok();
    view.figures.iter().map(|figure| index(&figure.file_name).unwrap()).collect()
}

fn assert_captions_are_legible(view: &View) {
    for figure in &view.figures {
        for (index, caption) in figure.captions.iter().enumerate() {
            let ([left, top, right, bottom], text) = (caption.edges, &caption.text);
            let [width, height] = figure.size.map(|side| side + 0.01);
            assert!(left >= 0.0 && top >= 0.0 && right <= width && bottom <= height, "{text}");
            for [x0, y0, x1, y1] in figure.captions[..index].iter().map(|other| other.edges) {
                assert!(right <= x0 || x1 <= left || bottom <= y0 || y1 <= top, "{text}");
            }
            assert!(caption.contrast > 7.0, "{text}: {}", caption.contrast);
        }
    }
    assert!(view.figures.iter().any(|figure| figure.captions.len() > 3));
}

#[test]
#[ignore = "needs Chromium"]
fn with_one_class_each_control_shows_the_mistakes_that_the_scores_count() {
    let scenes = Scenes::new(30, &["cell".into()], "image", 96);
    let scores = BoxScores::new(&scenes.dataset, &scenes.results).unwrap();
    let errors = BoxErrors::new(&scenes.dataset, &scores).unwrap();
    let best = scores.suggested.unwrap().threshold;
    let kinds = [ErrorKind::Place, ErrorKind::Duplicate, ErrorKind::Background, ErrorKind::Missed];
    let mut steps = vec![(json!({}), None, best)];
    steps.extend(
        kinds.map(|kind| (json!({"kind": kind.name(), "threshold": 0.2}), Some(kind), 0.2)),
    );
    steps.push((json!({"kind": "any", "threshold": 0.9}), None, 0.9));
    steps.push((json!({"click": "[type=reset]"}), None, best));
    let mut actions: Vec<Value> = steps.iter().map(|(action, ..)| action.clone()).collect();
    actions.extend([json!({"labels": false}), json!({"labels": true, "predictions": false})]);
    let views = read(&page(&scenes.dataset, Predictions::Boxes(&scores)), &actions, 1300);

    for ((action, kind, threshold), view) in steps.iter().zip(&views) {
        let count = |&image: &usize| {
            let mistakes = errors.mistakes(image, *threshold).into_iter();
            mistakes.filter(|mistake| kind.is_none_or(|kind| kind == mistake.kind)).count()
        };
        let mut wanted: Vec<_> = (0..30).map(|image| count(&image)).filter(|&n| n > 0).collect();
        wanted.sort_by(|a, b| b.cmp(a));
        assert!(!wanted.is_empty(), "{action}");
        assert_eq!(Vec::from_iter(listed(view).iter().map(count)), wanted, "{action}");
    }
    assert_captions_are_legible(&views[0]);
    let [.., without_labels, without_predictions] = &views[..] else { unreachable!() };
    for (at, image) in listed(without_labels).into_iter().enumerate() {
        assert_eq!(without_labels.figures[at].boxes, scores.images[image].kept(best).count());
        assert_eq!(without_predictions.figures[at].boxes, scores.images[image].boxes);
    }
}

#[test]
#[ignore = "needs Chromium"]
fn with_80_classes_and_5000_images_it_is_under_20_mb_and_every_class_has_its_worst_image() {
    let names: Vec<_> = (0..80).map(|class| format!("class {class}")).collect();
    let scenes = Scenes::new(5000, &names, "image", 640);
    let scores = BoxScores::new(&scenes.dataset, &scenes.results).unwrap();
    let page = page(&scenes.dataset, Predictions::Boxes(&scores));
    println!("the page has {} bytes", page.len());
    assert!(page.len() < 20_000_000);

    let first = [json!({}), json!({"click": "#suspects button"}), json!({"click": "[type=reset]"})];
    let by_class = (0..80).map(|class| json!({"class": class, "pick": class}));
    let views = read(&page, &Vec::from_iter(first.into_iter().chain(by_class)), 1300);
    assert_captions_are_legible(&views[0]);
    assert_eq!((views[0].matrix, views[0].scrolls_sideways), ([81, 81], false));
    assert_eq!(views[1].figures.iter().filter(|figure| figure.size[0] > 600.0).count(), 1);

    let errors = BoxErrors::new(&scenes.dataset, &scores).unwrap();
    let best = scores.suggested.unwrap().threshold;
    let mistakes: Vec<_> = (0..5000).map(|image| errors.mistakes(image, best)).collect();
    for (class, view) in views[3..].iter().enumerate() {
        let count = |image: usize| mistakes[image].iter().filter(|one| one.class == class).count();
        assert_eq!(listed(view).into_iter().map(count).max(), (0..5000).map(count).max());
        assert_eq!(view.picked_curves, [names[class].as_str(); 2]);
    }
}

/// Windows allows no such file names.
#[cfg(unix)]
#[test]
#[ignore = "needs Chromium"]
fn markup_in_names_stays_text_even_on_a_narrow_screen() {
    let stem = r#""'><!--<script>f()<img src=x onerror=f()>&amp;"#;
    let names = [format!("</script>{stem}"), "</select></title><u>猫".into(), "long ".repeat(40)];
    let scenes = Scenes::new(6, &names, stem, 96);
    let scores = BoxScores::new(&scenes.dataset, &scenes.results).unwrap();
    let (photos, answers) = scenes.as_classification();
    let everything = [json!({"kind": "all"})];
    let pages = [
        page(&scenes.dataset, Predictions::Boxes(&scores)),
        page(&photos, Predictions::Classes(&answers)),
    ];
    let [boxes, classes] = pages.map(|page| read(&page, &everything, 500).remove(0));

    assert_captions_are_legible(&boxes);
    for view in [boxes, classes] {
        assert_eq!((view.figures.len(), view.foreign_elements), (6, 0));
        assert!(!view.scrolls_sideways);
        assert!(view.figures.iter().all(|figure| figure.text.contains(stem)));
        assert!(
            names.iter().all(|name| view.figures.iter().any(|one| one.text.contains(name.trim())))
        );
    }
}

#[test]
#[ignore = "needs Chromium"]
fn a_classifiers_most_confident_mistakes_come_first() {
    let scenes = Scenes::new(40, &["ace", "jack", "king"].map(String::from), "image", 32);
    let (photos, answers) = scenes.as_classification();
    let actions = [json!({}), json!({"class": 1}), json!({"class": "", "threshold": 0.5})];
    let views = read(&page(&photos, Predictions::Classes(&answers)), &actions, 1300);

    let answer = |image: usize| (photos.records()[image].class.unwrap(), answers[image].unwrap());
    let mut wrong: Vec<_> = (0..40).filter(|&at| answer(at).0 != answer(at).1.0).collect();
    wrong.sort_by(|&a, &b| answer(b).1.1.total_cmp(&answer(a).1.1));
    let among = |keep: &dyn Fn(usize, usize, f32) -> bool| {
        let kept =
            wrong.iter().copied().filter(|&at| keep(answer(at).0, answer(at).1.0, answer(at).1.1));
        Vec::from_iter(kept)
    };
    assert_eq!(listed(&views[0]), wrong);
    assert_eq!(listed(&views[1]), among(&|label, predicted, _| label == 1 || predicted == 1));
    assert_eq!(listed(&views[2]), among(&|_, _, score| score >= 0.5));
    assert!(views[1..].iter().all(|view| (1..wrong.len()).contains(&view.figures.len())));
}
