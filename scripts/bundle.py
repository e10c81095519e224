"""Store a trained model beside its card in model_zoo/, and write the stored model's scores into the card."""

import argparse
import hashlib
import json
from pathlib import Path

import gluonseg
from gluonseg.data import open_dataset
from gluonseg.inference.evaluation.evaluator import evaluate_split
from gluonseg.model_zoo import load_model, save_model
from gluonseg.model_zoo.pretrained.cards import SAMPLE_STEP

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("card", type=Path)
parser.add_argument("checkpoint", nargs="?", help="default: score the file that is already stored")
parser.add_argument("--storage", default="int8", choices=("float32", "float16", "int8"))
parser.add_argument("--omit-backbone", metavar="HUB_ID")
parser.add_argument("--no-int8", action="store_true", help="store no int8 calibration")
parser.add_argument("--split", default="val")
parser.add_argument("--only", default="*", metavar="PATTERN")
args = parser.parse_args()

card, weights_path = json.loads(args.card.read_text()), args.card.with_suffix(".params")
dataset = open_dataset(card["dataset"])
if args.checkpoint:
    info = {}
    if not args.no_int8:
        calibrated = gluonseg.load(args.checkpoint, int8=True, calibrate=dataset.split("train").paths)
        info["int8"] = calibrated.model.info["int8"]
    save_model(load_model(args.checkpoint), weights_path, info, None, args.storage, args.omit_backbone)

split = dataset.split(args.split).filter_by_name(args.only)
segmenter = gluonseg.load(args.card.stem)
float32_scores = evaluate_split(segmenter, split).scores
scores = {
    "miou": float32_scores.miou,
    "pixel_accuracy": float32_scores.pixel_accuracy,
    "sample_miou": evaluate_split(segmenter, split.subset(range(0, len(split), SAMPLE_STEP))).scores.miou,
}
if not args.no_int8:
    scores["int8_miou"] = evaluate_split(gluonseg.load(args.card.stem, int8=True), split).scores.miou
card |= {
    "source": weights_path.name,
    "hash": f"sha256:{hashlib.sha256(weights_path.read_bytes()).hexdigest()}",
    "preprocessing": segmenter.model.spec.preprocessing.to_dict(),
    "score": {name: round(score, 4) for name, score in scores.items()},
}
args.card.write_text(json.dumps(card, indent=2) + "\n")
print(card["score"])
