import shutil

import pytest

from tests.data.discovery.support import PAIRS, discover, find_choices, get_errors, identify_pairs
from tests.data.saving import save_image, write_pairs

UNSPLIT = dict.fromkeys(range(6))


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{i}.png", "masks/{i}.png"),
        ("Image/{i}.PNG", "Label/{i}.tif"),
        ("deep/er/img/a b.{i}.png", "deep/er/seg/a b.{i}_mask.png"),
        ("x/in00{i}.png", "y/gt00{i}.png"),
        ("JPEGImages/é{i}.png", "SegmentationClass/e\u0301{i}.png"),
        ("PNGImages/Ped{i}.png", "PedMasks/Ped{i}_mask.png"),
        ("images/{i}1_training.png", "1st_manual/{i}1_manual1.gif"),
        ("photos/A{i}.bmp", "Ground Truth/a{i}.bmp.png"),
        ("case{i}/images/0.png", "case{i}/masks/0.png"),
        ("images/case{i}/0.png", "masks/case{i}/0.png"),
        ("cam{i}_images/0.png", "cam{i}_masks/0.png"),
        ("case{i}/image.png", "case{i}/mask.png"),
        ("case{i}/t1.png", "case{i}/outline.png"),
        ("case{i}/case{i}_scan.png", "case{i}/case{i}_outline.png"),
        ("{i}_png.rf.0a.png", "{i}_png.rf.0a_mask.png"),
        ("segmentation/face_mask_{i}.png", "segmentation/face_mask_{i}_mask.png"),
        ("data/{i}_sat.png", "data/{i}_mask.png"),
        ("foo/{i}.png", "bar/{i}.png"),
        ("truth/foo/{i}.png", "truth/bar/{i}.png"),
        ("data/foo/{i}.png", "data/bar/{i}.png"),
        ("a/b/c/{i}.png", "z/{i}.png"),
        ("foo_{i}/0.png", "bar_{i}/0.png"),
        ("images/{i}.png", "images/masks/{i}.png"),
        ("{i}.png", "masks/{i}.png"),
        ("images/{i}.png", "{i}_outline.png"),
        ("images/group{i}/{i}.png", "masks/{i}.png"),
        ("images/{i}.png", "masks/000{i}.png"),
        ("images/{i}.png", "masks/{i}/mask.png"),
        ("all/clip1_frame_{i}.png", "all/clip1_mask_{i}.png"),
        ("all/scan{i}.png", "all/outline{i}.png"),
        ("Imgs/exp{i}.jpg", "Imgs/exp{i}.png"),
        ("frames-with-annotations/creek/creek_{i}.png", "annotations/creek/creek_{i}.png"),
        ("01/t00{i}.tif", "01_GT/SEG/man_seg00{i}.tif"),
        ("Slide_0{i}/0{i}_1.png", "GT_0{i}/0{i}_1.png"),
        ("IMD{i}/IMD{i}_Dermoscopic_Image/IMD{i}.bmp", "IMD{i}/IMD{i}_lesion/IMD{i}_lesion.bmp"),
        ("2_Ortho_RGB/top_2_{i}_RGB.tif", "5_Labels_all/top_2_{i}_label.tif"),
        ("S1Hand/Bolivia_{i}_S1Hand.tif", "LabelHand/Bolivia_{i}_LabelHand.tif"),
        ("clip_img/18/clip_0{i}/0.png", "matting/18/matting_0{i}/0.png"),
    ],
)
def test_every_layout_gives_the_same_samples(tmp_path, image, mask):
    write_pairs(tmp_path, PAIRS, image, mask)
    save_image(tmp_path / "__MACOSX" / image.format(i=0), PAIRS[0][0])
    (tmp_path / mask.format(i=0)).with_name("._0.png").write_text("resource fork")
    layout = discover(tmp_path)
    assert identify_pairs(layout) == UNSPLIT and not layout.problems


@pytest.mark.parametrize("names", [("train", "val", "test"), ("Training", "Validation", "Testing")])
@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{s}/images/{i}.png", "{s}/masks/{i}.png"),
        ("img_dir/{s}/{i}.png", "ann_dir/{s}/{i}.png"),
        ("{s}/{i}.png", "{s}annot/{i}.png"),
        ("{s}/{i}.png", "{s}_labels/{i}_L.png"),
        ("{s}_images/img_{i}.png", "{s}_masks/mask_{i}.png"),
        ("test_set/{s}/{i}.png", "test_set/{s}/{i}_mask.png"),
        ("images/10k/{s}/{i}.png", "labels/sem_seg/masks/{s}/{i}.png"),
        ("{s}/images/{i}.png", "{s}/v2.0/labels/{i}.png"),
        ("{s}/{s}/Rural/images_png/{i}.png", "{s}/{s}/Rural/masks_png/{i}.png"),
        ("ISIC_Task1-2_{s}_Input/ISIC_{i}.png", "ISIC_Task1_{s}_GroundTruth/ISIC_{i}_segmentation.png"),
        ("{s}/{s}-org-img/{i}.png", "{s}/{s}-label-img/{i}_lab.png"),
        ("foo/{s}/{i}.png", "bar/{s}/{i}.png"),
        ("{s}_{i}.bmp", "{s}_{i}_anno.bmp"),
        ("images/{s}_{i}.png", "masks/{s}/{s}_{i}.png"),
    ],
)
def test_splits_come_from_names_at_any_depth(tmp_path, image, mask, names):
    for index, name in enumerate(names):
        write_pairs(tmp_path, PAIRS[2 * index : 2 * index + 2], image, mask, s=name)
    layout = discover(tmp_path)
    assert identify_pairs(layout) == {index: ("train", "val", "test")[index // 2] for index in range(6)}
    assert not layout.problems


def test_a_word_inside_the_name_of_a_mask(tmp_path):
    for name, pairs in (("um", PAIRS[:3]), ("uu", PAIRS[3:])):
        write_pairs(tmp_path, pairs, "image_2/{n}_00{i}.png", "gt_image_2/{n}_road_00{i}.png", n=name)
    assert identify_pairs(discover(tmp_path)) == UNSPLIT


def test_nnunet_names(tmp_path):
    write_pairs(tmp_path, PAIRS[:5], "imagesTr/case_00{i}_0000.png", "labelsTr/case_00{i}.png")
    write_pairs(tmp_path, PAIRS[5:], "imagesTs/case_10{i}_0000.png", "labelsTs/case_10{i}.png")
    assert identify_pairs(discover(tmp_path)) == dict.fromkeys(range(5), "train") | {5: "test"}


def test_names_that_do_not_match_are_never_paired_by_order(tmp_path):
    write_pairs(tmp_path, PAIRS, "images/img_{i}.png", "masks/mask_1{i}.png")
    errors = get_errors(discover(tmp_path))
    assert "images/: 6 .png, such as img_0.png" in errors and "mask_10.png (masks whose names" in errors


@pytest.mark.parametrize("template", ["case{i}/{role}/0.png", "{role}/case{i}/0.png", "cam{i}_{role}/0.png"])
def test_directories_that_lost_their_partners_are_not_paired_with_each_other(tmp_path, template):
    write_pairs(tmp_path, PAIRS, template.replace("{role}", "images"), template.replace("{role}", "masks"))
    shutil.rmtree((tmp_path / template.format(i=1, role="images")).parent)
    shutil.rmtree((tmp_path / template.format(i=2, role="masks")).parent)
    layout = discover(tmp_path)
    assert len(layout.samples) == 4
    assert {problem.cause: problem.items for problem in layout.problems} == {
        "Images with no mask": [str(tmp_path / template.format(i=2, role="images"))],
        "Masks with no image": [str(tmp_path / template.format(i=1, role="masks"))],
    }


def test_a_mask_whose_image_is_missing_is_not_given_to_a_shorter_name(tmp_path):
    write_pairs(tmp_path, PAIRS[:3], "images/{i}.png", "masks/{i}.png")
    write_pairs(tmp_path, PAIRS[3:], "images/{i}_1.png", "masks/{i}_1.png")
    (tmp_path / "images/2_1.png").unlink()
    layout = discover(tmp_path)
    assert [problem.items for problem in layout.problems] == [[str(tmp_path / "masks/2_1.png")]]
    layout.problems.clear()
    assert identify_pairs(layout) == dict.fromkeys(range(5))


def test_files_of_other_sizes_are_no_evidence(tmp_path):
    write_pairs(tmp_path, PAIRS, "foo/{i}.png", "bar/{i}.png", lambda ids: ids[:8, :8])
    assert not discover(tmp_path).samples


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("A/{i}.png", "B/{i}.png"),
        ("images/c{i}_0000.png", "images/c{i}_0001.png"),
        ("s/{i}_t1.png", "s/{i}_t2.png"),
    ],
)
def test_rival_images_are_listed_with_the_value_that_selects_each(tmp_path, first, second):
    mask = "label/c{i}.png" if "c{i}" in first else "label/{i}.png"
    write_pairs(tmp_path, PAIRS, first, mask)
    write_pairs(tmp_path, [(255 - image, ids) for image, ids in PAIRS], second, mask)
    choices = find_choices(discover(tmp_path), "images")
    assert len(choices) == 2 and identify_pairs(discover(tmp_path, images=choices[0])) == UNSPLIT


@pytest.mark.parametrize(
    "other", ["depth/{i}.png", "overlays/{i}.jpg", "images/{i}_depth.png", "other/{i}.png"]
)
def test_derived_images_are_not_rivals(tmp_path, other):
    write_pairs(tmp_path, [(255 - image, ids) for image, ids in PAIRS], other)
    write_pairs(tmp_path, PAIRS)
    assert identify_pairs(discover(tmp_path, missing_masks="background")) == UNSPLIT
