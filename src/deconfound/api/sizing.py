"""The encoder, the layers and the rows with which a study ends in a given time on this machine."""

from collections.abc import Callable
from dataclasses import dataclass

from deconfound.api.estimate import forecast, measure_pace, training_seconds
from deconfound.model.settings import DEFAULT_ENCODER, QUICK_ENCODER, Model
from deconfound.sweep.cost import Pace
from deconfound.sweep.machine import best_worker
from deconfound.sweep.prepared import Prepared

# A minute is ample for so many rows and tokens on any laptop, so a table within them is not timed.
AMPLE_ROWS = 300
AMPLE_TOKENS = 20_000
# The quicker encoder is the weaker, so it is taken only where the default would get fewer rows than this.
ENOUGH_ROWS = 2000
LEAST_ROWS = 500
# A CPU trains every layer only on at least this many rows, since a top block learns more from a few.
ROWS_FOR_ALL_LAYERS = 2000
# A forecast may be a little low, and the time is a limit.
PLANNED_SHARE = 0.9
# Where a model follows the study: an allowance for reading the table and timing the machine, and the share of the time
# that the study keeps, however long that model takes.
SIZING_SECONDS = 30
LEAST_STUDY_SHARE = 0.5

# The study with this model, and at most so many rows.
Planner = Callable[[Model, int | None], Prepared]


@dataclass(frozen=True)
class Size:
    """What a study trains."""

    model: Model
    rows: int | None = None  # the most that it uses. None is all
    seconds: float | None = None  # its forecast, if it was timed


def sized(model: Model, rows: int, minutes: float, plan: Planner, shipping: bool = False) -> Size:
    """The most that fits: all the rows, and then all the layers; or else fewer rows, and then a quicker encoder.

    Args:
        model: The best encoder for the texts, with its top block trained.
        rows: Those of the corpus.
        minutes: The time allowed. Where even the smallest study takes longer, that one is returned.
        plan: Prepares the study for a model and a cap on the rows.
        shipping: Whether the time must also hold this sizing, and then the training of a model on every row.
    """
    allowed = PLANNED_SHARE * 60 * minutes - (SIZING_SECONDS if shipping else 0)

    whole = model.model_copy(update={"train_layers": "all"})

    def with_all_layers(study: Prepared) -> Size:
        return most_rows(whole, study, measure_pace(study), allowed, plan, shipping)

    if best_worker().device == "cuda":
        return with_all_layers(plan(whole, None))
    if rows <= AMPLE_ROWS * minutes and rows * model.max_length <= AMPLE_TOKENS * minutes:
        return Size(model)
    study = plan(model, None)
    pace = measure_pace(study)
    size = most_rows(model, study, pace, allowed, plan, shipping)
    if size.rows is None and rows >= ROWS_FOR_ALL_LAYERS:
        # Without a store, each prediction costs an encoding, and each row of training about three.
        guess = Pace(trained_row=3 * pace.encoded_text, predicted_row=pace.encoded_text)
        unfrozen = plan(whole, None)
        if forecast(unfrozen, guess).seconds <= allowed:
            in_full = with_all_layers(unfrozen)
            return size if in_full.rows else in_full
    if size.rows is not None and size.rows < ENOUGH_ROWS and model.name == DEFAULT_ENCODER:
        quick = model.model_copy(update={"name": QUICK_ENCODER})
        with_quick = plan(quick, None)
        # The two have blocks of one size and the same tokens, so only the number of frozen blocks differs.
        share = (with_quick.checkpoint.layers - 1) / (study.checkpoint.layers - 1)
        pace = pace._replace(encoded_text=share * pace.encoded_text)
        return most_rows(quick, with_quick, pace, allowed, plan, shipping)
    return size


def most_rows(model: Model, study: Prepared, pace: Pace, allowed: float, plan: Planner, shipping: bool) -> Size:
    """How much of `study`, which has every row, ends in the `allowed` seconds at `pace`. The rest is as for `sized`."""
    rows = len(study.corpus.row)
    seconds = forecast(study, pace).seconds
    if rows <= LEAST_ROWS or (seconds <= allowed and not shipping):
        return Size(model, None, seconds)
    least = forecast(plan(model, LEAST_ROWS), pace).seconds
    share = _share(allowed, least, seconds)
    if shipping:
        # What the study has encoded, the model need not.
        least_in_all = least + training_seconds(study, pace, rows - LEAST_ROWS)
        share = _share(allowed, least_in_all, seconds + training_seconds(study, pace, 0))
        share = max(share, _share(LEAST_STUDY_SHARE * allowed, least, seconds))
    if share >= 1:
        return Size(model, None, seconds)
    cap = 100 * int((LEAST_ROWS + share * (rows - LEAST_ROWS)) / 100)
    return Size(model, cap, least + (seconds - least) * (cap - LEAST_ROWS) / (rows - LEAST_ROWS))


def _share(allowed: float, least: float, most: float) -> float:
    """How far the `allowed` time goes from the smallest study to the whole. The time grows in a line with the rows."""
    if most <= allowed:
        return 1
    return max(0, allowed - least) / max(most - least, 1)
