//! Folders as labelling tools and other trainers lay them out.

use railkit_vision::dataset::{Layout, Split};

use crate::sketch::{assert_read, sketched, summary, voc};

#[test]
fn cvat() {
    assert_read(&[
        (
            "data.yaml = Train: Train.txt\nValidation: Validation.txt\npath: .\nnames: {0: dog}
            | Train.txt = data/images/Train/a.jpg | Validation.txt = data/images/Validation/a.jpg
            | images/Train/a.jpg labels/Train/a.txt images/Validation/a.jpg labels/Validation/a.txt",
            "yolo train: images/Train/a.jpg val: images/Validation/a.jpg",
        ),
        (
            "obj.data = classes = 1\ntrain = data/train.txt\nnames = data/obj.names | obj.names = dog
            | train.txt = data/obj_train_data/b.jpg\ndata/obj_train_data/a.jpg
            | obj_train_data/a.jpg obj_train_data/a.txt obj_train_data/b.jpg | obj_train_data/b.txt =",
            "yolo train: obj_train_data/a.jpg obj_train_data/b.jpg=[]",
        ),
        (
            "annotations.xml < Train:a.jpg Validation:a.jpg | images/Train/a.jpg images/Validation/a.jpg",
            "cvat train: images/Train/a.jpg val: images/Validation/a.jpg",
        ),
        ("annotations.xml < default:x/a.jpg | images/x/a.jpg", "cvat train: images/x/a.jpg"),
        (
            "labelmap.txt = dog:0,0,0:: | ImageSets/Main/Train.txt = a | ImageSets/Main/Validation.txt = b
            | Annotations/a.xml Annotations/b.xml JPEGImages/a.jpg JPEGImages/b.jpg SegmentationClass/a.png",
            "voc train: JPEGImages/a.jpg val: JPEGImages/b.jpg",
        ),
        (
            "annotations/instances_Train.json < a.jpg | annotations/instances_Validation.json < a.jpg
            | images/Train/a.jpg images/Validation/a.jpg",
            "coco train: images/Train/a.jpg val: images/Validation/a.jpg",
        ),
    ]);
}

#[test]
fn roboflow_label_studio_and_fiftyone() {
    assert_read(&[
        (
            "README.roboflow.txt = Dogs | train/_darknet.labels = dog | valid/_darknet.labels = dog
            | train/a.jpg train/a.txt valid/a.jpg valid/a.txt",
            "yolo train: train/a.jpg val: valid/a.jpg",
        ),
        (
            "train/_annotations.csv < a.jpg | test/_annotations.csv < a.jpg | train/a.jpg test/a.jpg",
            "csv train: train/a.jpg test: test/a.jpg",
        ),
        (
            "classes.txt = dog | notes.json = {} | images/a.jpg labels/a.txt",
            "yolo train: images/a.jpg",
        ),
        ("result.json < /data/upload/1/a.jpg | images/a.jpg", "coco train: images/a.jpg"),
        (
            "dataset.yaml = path: c:\\work\ntrain: ''\nvalidation: .\\images\\val\\\nnames: [dog]
            | images/val/a.jpg labels/val/a.txt",
            "yolo val: images/val/a.jpg",
        ),
        (
            "obj.names = dog | images.txt = data/a.jpg | data/a.jpg data/a.txt",
            "yolo train: data/a.jpg",
        ),
        ("data/a.jpg labels/a.xml", "voc train: data/a.jpg"),
        ("data/a.jpg | labels.xml < a.jpg", "cvat train: data/a.jpg"),
        (
            "train/data/a.jpg validation/data/a.jpg | train/labels.json < a.jpg | validation/labels.json < a.jpg",
            "coco train: train/data/a.jpg val: validation/data/a.jpg",
        ),
    ]);
}

#[test]
fn labelme_and_labelimg() {
    assert_read(&[
        (
            "one/a.jpg one/a.json two/a.jpg two/a.json two/b.jpg",
            "labelme train: one/a.jpg two/a.jpg",
        ),
        ("ann/a.json photos/a.png", "labelme train: photos/a.png"),
        ("annots/a.xml pictures/a.jpg masks/a.png", "voc train: pictures/a.jpg"),
        (
            "trainXml/a.xml trainPics/a.jpg valXml/a.xml valPics/a.jpg",
            "voc train: trainPics/a.jpg val: valPics/a.jpg",
        ),
        (
            "boxes/a.xml boxes/b.xml images/Training/a.jpg images/Evaluation/b.jpg",
            "voc train: images/Training/a.jpg val: images/Evaluation/b.jpg",
        ),
        (
            "bus/a.jpg bus/a.xml test_tube/a.jpg test_tube/a.xml",
            "voc train: bus/a.jpg test_tube/a.jpg",
        ),
        (
            "one/classes.txt = dog\ncat | two/classes.txt = cat\ndog
            | one/a.jpg one/a.txt two/a.jpg | two/a.txt = 1 0.5 0.5 0.5 0.5",
            "yolo train: one/a.jpg two/a.jpg",
        ),
        (
            "a.jpg a.xml b.jpg b.xml train/a.jpg train/a.xml test/b.jpg test/b.xml",
            "voc train: train/a.jpg test: test/b.jpg",
        ),
    ]);
}

#[test]
fn darknet_ultralytics_and_paddle() {
    let yolo = "images/train/a.jpg labels/train/a.txt images/val/b.jpg labels/val/b.txt";
    let both = "yolo train: images/train/a.jpg val: images/val/b.jpg";
    assert_read(&[
        (
            "obj.data = train = data/train.txt\nvalid = data/test.txt\nnames = data/obj.names | obj.names = dog
            | train.txt = data/obj/a.jpg | test.txt = data/obj/b.jpg | obj/a.jpg obj/a.txt obj/b.jpg obj/b.txt",
            "yolo train: obj/a.jpg val: obj/b.jpg",
        ),
        (&format!("{yolo} | data.yaml = names: [dog]\nnc: 1"), both),
        (&format!("{yolo} | data.yaml = train: images/train\nval: ''\nnames: [dog]"), both),
        (&format!("{yolo} | data.yaml = train: old\ntrain: images/train\nval: images/val\nnames: [dog]"), both),
        (&format!("{yolo} | set.yml = train: [images/train/a.jpg]\nval: [images/val/b.jpg]\nnames: [dog]"), both),
        (
            &format!("{yolo} | classes.txt = dog | lists/train.txt = images/val/b.jpg | lists/val.txt = a"),
            "yolo train: images/val/b.jpg val: images/train/a.jpg",
        ),
        (
            "data.yaml = train: pics/train\nval: pics/val\nnames: [dog] | pics/val/.keep =
            | pics/train/a.jpg pics/train/b.jpg boxes/train/a.txt",
            "yolo train: pics/train/a.jpg pics/train/b.jpg=[]",
        ),
        ("images/a.jpg labels/a.txt", "yolo train: images/a.jpg=[(\"0\", [10.0, 5.0, 20.0, 10.0])]"),
        (
            "label_list.txt = dog | train.txt = ./images/a.jpg ./annotations/a.xml
            | valid.txt = ./images/b.jpg ./annotations/b.xml
            | images/a.jpg images/b.jpg annotations/a.xml annotations/b.xml",
            "voc train: images/a.jpg val: images/b.jpg",
        ),
        (
            "labels.txt = dog | train_list.txt = JPEGImages/a.jpg Annotations/a.xml
            | val_list.txt = JPEGImages/b.jpg Annotations/b.xml
            | JPEGImages/a.jpg JPEGImages/b.jpg Annotations/a.xml Annotations/b.xml",
            "voc train: JPEGImages/a.jpg val: JPEGImages/b.jpg",
        ),
        (
            "V7/ImageSets/Main/trainval.txt = a | V7/ImageSets/Main/dog_trainval.txt = a  1
            | V12/ImageSets/Main/trainval.txt = b | V12/ImageSets/Main/test.txt = c
            | V7/Annotations/a.xml V7/JPEGImages/a.jpg V12/Annotations/b.xml V12/JPEGImages/b.jpg V12/JPEGImages/c.jpg",
            "voc train: V12/JPEGImages/b.jpg V7/JPEGImages/a.jpg",
        ),
    ]);
}

#[test]
fn class_folders() {
    assert_read(&[
        (
            "seg_train/seg_train/cat/a.jpg seg_train/seg_train/dog/a.jpg seg_test/seg_test/cat/a.jpg seg_pred/a.jpg",
            "classes train: seg_train/seg_train/cat/a.jpg=cat seg_train/seg_train/dog/a.jpg=dog \
            test: seg_test/seg_test/cat/a.jpg=cat",
        ),
        (
            "train/cat/a.jpg train/dog/a.jpg test/unknown/b.jpg",
            "classes train: train/cat/a.jpg=cat train/dog/a.jpg=dog",
        ),
        ("test/cat/a.jpg test/dog/a.jpg", "classes test: test/cat/a.jpg=cat test/dog/a.jpg=dog"),
        (
            "bus/a.jpg test_tube/a.jpg train/a.jpg",
            "classes train: bus/a.jpg=bus test_tube/a.jpg=test_tube train/a.jpg=train",
        ),
        (
            "images/cat/a.jpg images/dog/b.jpg | meta/train.txt = cat/a | meta/test.txt = dog/b.jpg 1",
            "classes train: images/cat/a.jpg=cat test: images/dog/b.jpg=dog",
        ),
        ("train/a.jpg val/a.jpg", "error..no labels found"),
        ("images/a.jpg masks/a.png", "error..no labels found"),
    ]);
}

#[test]
fn images_without_objects_as_exporters_leave_them() {
    let voc =
        "ImageSets/Main/train.txt = a\nb | Annotations/a.xml JPEGImages/a.jpg JPEGImages/b.jpg";
    assert_read(&[
        (
            &format!("{voc} | labelmap.txt = dog:::"),
            "voc train: JPEGImages/a.jpg JPEGImages/b.jpg=[]",
        ),
        (voc, "voc train: JPEGImages/a.jpg !Annotations/b.xml"),
        (
            "classes.txt = dog | images/x/a.jpg labels/x/a.txt images/y/b.jpg | labels/y/b.txt =",
            "yolo train: images/x/a.jpg images/y/b.jpg=[]",
        ),
        (
            "classes.txt = dog | x/a.jpg x/a.txt y/b.jpg | y/b.txt =",
            "yolo train: x/a.jpg y/b.jpg=[]",
        ),
    ]);
}

#[test]
fn label_studio_names_find_the_images_that_were_uploaded() {
    assert_read(&[
        ("classes.txt = dog | photos/a.jpg labels/0a1b2c3d__a.txt", "yolo train: photos/a.jpg"),
        ("photos/a+b.jpg Annotations/a%2Bb.xml", "voc train: photos/a+b.jpg"),
        ("result.json < images/0a1b2c3d-a.jpg | photos/a.jpg", "coco train: photos/a.jpg"),
        ("a.jpg 0a1b2c3d-a.jpg 0a1b2c3d-a.xml", "voc train: 0a1b2c3d-a.jpg"),
    ]);
}

#[test]
fn settings_find_their_files_as_their_own_tools_would() {
    let pets = "pets/images/a.jpg pets/labels/a.txt";
    assert_read(&[
        (
            "cfg/obj.data = train = data/train.txt\nnames = data/obj.names | data/obj.names = dog
            | data/train.txt = data/obj/a.jpg | data/obj/a.jpg data/obj/a.txt",
            "yolo train: data/obj/a.jpg",
        ),
        (
            &format!("{pets} | pets.yaml = path: /content/pets\ntrain: images\nnames: [dog]"),
            "yolo train: pets/images/a.jpg",
        ),
        (
            "datasets/pets/images/a.jpg datasets/pets/labels/a.txt
            | pets.yaml = path: pets\ntrain: images\nnames: [dog]",
            "yolo train: datasets/pets/images/a.jpg",
        ),
        (
            "data.yaml = train: ../train/images\nval: ../valid/images\nnames: [dog]
            | export/images/a.jpg export/labels/a.txt",
            "yolo train: export/images/a.jpg",
        ),
        ("a.jpg a.txt | class_names.txt = 0: dog\n1: cat", "yolo train: a.jpg"),
        (
            "a.jpg a.txt | classes.txt = 0 stars\n1 stars",
            "yolo train: a.jpg=[(\"0 stars\", [10.0, 5.0, 20.0, 10.0])]",
        ),
    ]);
}

#[test]
fn a_copy_of_an_export_with_absolute_paths_is_read_and_not_its_original() {
    let folder =
        sketched("old/images/a.jpg old/labels/a.txt new/images/a.jpg | new/labels/a.txt =");
    let settings = format!("path: {}\ntrain: images\nnames: [dog]", folder.path("old").display());
    folder.write("new/dataset.yaml", &settings);
    assert_eq!(summary(&folder, "new/dataset.yaml", None), "yolo train: old/images/a.jpg");
    folder.write("old/dataset.yaml", &settings);
    assert_eq!(summary(&folder, "new", None), "yolo train: new/images/a.jpg=[]");

    let list = folder.path("old/images/a.jpg").display().to_string();
    for copy in ["old", "new"] {
        folder.write(&format!("{copy}/train.txt"), &list);
        folder.write(&format!("{copy}/dataset.yaml"), "train: train.txt\nnames: [dog]");
    }
    assert_eq!(summary(&folder, "new", None), "yolo train: new/images/a.jpg=[]");
}

#[test]
fn split_lists_of_other_names() {
    let voc = "a.jpg a.xml b.jpg b.xml";
    assert_read(&[
        (
            "classes.txt = dog | autosplit_train.txt = ./images/a.jpg | autosplit_val.txt = ./images/b.jpg
            | images/a.jpg images/b.jpg labels/a.txt labels/b.txt",
            "yolo train: images/a.jpg val: images/b.jpg",
        ),
        (&format!("{voc} | train.list = a.jpg | test.list = b.jpg"), "voc train: a.jpg test: b.jpg"),
        (&format!("{voc} | blurred_test_images.txt = b.jpg"), "voc train: a.jpg b.jpg"),
        (
            "trainval.txt = V12/JPEGImages/a.jpg V12/Annotations/a.xml | V12/ImageSets/Action/train.txt = b
            | V12/JPEGImages/a.jpg V12/JPEGImages/b.jpg V12/Annotations/a.xml V12/Annotations/b.xml",
            "voc train: V12/JPEGImages/a.jpg",
        ),
    ]);
}

#[test]
fn one_label_file_finds_its_images() {
    let folder = sketched(
        "ann/val.csv < a.jpg | ann/b.json < b.jpg | ann/c.xml < c.jpg | d/data.yaml = train: x\nnames: [dog]
        | e/data.yaml = names: [dog] | e/images/e.jpg e/labels/e.txt
        | pics/a.jpg pics/b.jpg pics/c.jpg d/x/d.jpg d/y/d.txt",
    );
    for (file, wanted) in [
        ("ann/val.csv", "csv train: pics/a.jpg"),
        ("ann/b.json", "coco train: pics/b.jpg"),
        ("ann/c.xml", "cvat train: pics/c.jpg"),
        ("d/data.yaml", "yolo train: d/x/d.jpg"),
        ("e/data.yaml", "yolo train: e/images/e.jpg"),
    ] {
        assert_eq!(summary(&folder, file, None), wanted);
    }
}

#[test]
fn frames_of_many_videos_keep_their_own_labels() {
    let video =
        |n| format!("images/clip{n}/0.jpg | ann/clip{n}/0.xml = {}", voc(&format!("clip{n}"), 10));
    let folder = sketched(&(0..50).map(video).collect::<Vec<_>>().join("|"));
    let dataset = Layout::detect(&folder.path("")).unwrap().open(Split::Train).unwrap();
    assert_eq!(dataset.len(), 50);
    for record in dataset.records() {
        let class = &dataset.categories()[record.annotations[0].class].name;
        assert_eq!(record.path, folder.path(&format!("images/{class}/0.jpg")));
    }
}

#[test]
fn voc_splits_give_a_class_one_id() {
    let (cat, dog) = (voc("cat", 10), voc("dog", 10));
    let folder = sketched(&format!(
        "train/a.xml = {cat} | train/b.xml = {dog} | val/a.xml = {dog} | train/a.jpg train/b.jpg val/a.jpg"
    ));
    let layout = Layout::detect(&folder.path("")).unwrap();
    let (train, val) = (layout.open(Split::Train).unwrap(), layout.open(Split::Val).unwrap());
    assert_eq!(train.categories(), val.categories());
    assert_eq!(val.categories()[val.records()[0].annotations[0].class].id, 2);
}

#[cfg(target_os = "linux")]
#[test]
fn names_that_are_not_utf8_stay_apart() {
    use std::os::unix::ffi::OsStrExt;

    let folder = sketched("data.yaml = train: train.txt\nnc: 2 | images/a.jpg | labels/.keep =");
    let path = |name: Vec<u8>| folder.path("").join(std::ffi::OsStr::from_bytes(&name));
    for (class, stem) in [b"B\xe4r", b"B\xfcr"].into_iter().enumerate() {
        std::fs::copy(folder.path("images/a.jpg"), path([b"images/", &stem[..], b".jpg"].concat()))
            .unwrap();
        let labels = path([b"labels/", &stem[..], b".txt"].concat());
        std::fs::write(labels, format!("{class} 0.5 0.5 0.5 0.5")).unwrap();
    }
    folder.write("train.txt", b"images/B\xe4r.jpg\nimages/B\xfcr.jpg");
    let dataset = Layout::detect(&folder.path("")).unwrap().open(Split::Train).unwrap();
    let classes: Vec<_> = dataset.records().iter().map(|r| r.annotations[0].class).collect();
    assert_eq!(classes, [0, 1]);
}
