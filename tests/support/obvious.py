"""Slow, obvious versions of the masks, as sets of positions."""


def obvious_top(scores, percent, percent_of="all"):
    values = [value for score in scores for value in score.flatten().tolist()]
    moved = [position for position, value in enumerate(values) if value > 0]
    count = int(percent * len(moved if percent_of == "moved" else values) // 100)
    return set(sorted(moved, key=lambda position: (-values[position], position))[:count])


def obvious_mask(mask, task, confounder):
    return {"intersection": task & confounder, "difference": confounder - task, "union": confounder}[mask]
