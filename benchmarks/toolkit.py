"""ERM or one Dual Filter mask with decon-dtn-toolkit, in its own environment. Run by compare.py.

It gets our rows, and our 152 steps of 16 rows for each fit (8 from each group, as it always draws them). It checks
its progress once an epoch, as we do, and predicts the test rows once, at the end.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from decon_dtn_toolkit.datasets import ProvenanceShiftDataset
from decon_dtn_toolkit.trainer import TrainConfig, Trainer
from decon_dtn_toolkit.utils import misc

misc.Tee.isatty = lambda _: False  # it replaces sys.stdout, and transformers asks


class GivenRows(ProvenanceShiftDataset):
    def _process(self, job):
        self.parts = [pd.DataFrame(job[part]) for part in ("train", "validation")]
        self.dual = job["method"] == "dual_filter"
        return self.parts[0]

    def alpha_split(self, **_):
        if not self.dual:
            return *self.parts, None, None
        # Its Dual Filter must have test rows, and scores them at every check. It gets two from each cell.
        few = self.parts[1].groupby(["y", "z"]).head(2).reset_index(drop=True)
        return *self.parts, few, [list(few.index)]


def run(path):
    job = json.loads(path.read_text())
    dual = job["method"] == "dual_filter"
    # It masks nothing unless ablat_rate is 0.
    mask = {"mask_type": "D", "mask_threshold": 0.01, "ablat_rate": 0, "steps_warm_up": 0} if dual else {}
    config = TrainConfig(
        algorithm="DualFilter" if dual else "ERM",
        model_id=job["model"],
        seed=job["seed"],
        steps=152,  # of each fit: it doubles them for Dual Filter
        batch_size=8,
        checkpoint_freq=38,
        n_test_env=1,
        es_patience=1000,
        num_workers=0,
        skip_model_save=True,
        output_dir=f"toolkit{job['seed']}",
        hparams=json.dumps({"lr": 3e-4, **mask}),
    )
    trainer = Trainer(GivenRows("text", "z", "y", job=job), config)
    trainer.train()
    np.save(path.with_suffix(".npy"), trainer.predict_proba(pd.DataFrame(job["test"])))


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        run(Path(argument))
