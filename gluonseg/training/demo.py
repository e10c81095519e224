"""The whole product in a minute: draw a data set, train on it, and label images."""

from pathlib import Path

from gluonseg.data import draw_dataset
from gluonseg.errors import UserError
from gluonseg.files import PathLike
from gluonseg.inference import OutputOptions, load, predict_files
from gluonseg.options import format_option
from gluonseg.runtime.logging import logger
from gluonseg.training.session import train


def run_demo(output_directory: PathLike, minutes: float = 1.0) -> None:
    """Write the demo to ``output_directory``, which must be new, empty or an earlier demo's."""
    from matplotlib.cbook import get_sample_data

    directory = Path(output_directory)
    scenes, marker = directory / "scenes", directory / ".gluonseg-demo"
    if not marker.exists():
        if directory.exists() and any(directory.iterdir()):
            raise UserError(f"{format_option('output', directory)} is not empty. Choose another directory.")
        draw_dataset(scenes, count=60, size=224)
        marker.touch()
    run = train(scenes, max_minutes=minutes, runs_dir=directory / "runs", overwrite=True)
    with_overlay = OutputOptions(overlay=True)
    predict_files(run.load(), [scenes / "test" / "images"], directory / "predictions", writing=with_overlay)
    photo = str(get_sample_data("grace_hopper.jpg", asfileobj=False))
    predict_files(load(), [photo], directory / "photo", writing=with_overlay)
    logger.info(
        f"\nLook at:\n  {run.report}: the training report\n"
        f"  {directory / 'predictions'}: scenes that the model was not trained on\n"
        f"  {directory / 'photo'}: a real photo, labelled by the pretrained model\n"
        "Then try your own data: gluonseg train --dataset DIRECTORY --max-minutes 5"
    )
