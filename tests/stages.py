"""A slow stage that logs which process did which photo. ``python -m stages DATASET`` runs it."""

import os
import sys
import time
from pathlib import Path

from camit.filter.faces import Faces
from camit.pipeline.opening import open_catalog


class Slow(Faces):
    batch_size = 4

    def compute(self, jobs, photos):
        with Path(os.environ.get("LOG", "done.log")).open("a") as log:
            log.writelines(f"{os.getpid()} {job[0].photo}\n" for job in jobs)
        time.sleep(0.4 if "RAY_JOB_ID" in os.environ else 0.04)
        return [[[0.0, 0.0, 1.0, 1.0, photo.getpixel((0, 0))[0] / 1000]] for photo in photos]


if __name__ == "__main__":
    with open_catalog(Path(sys.argv[1]), write=True) as catalog:
        Slow(catalog.settings).run(catalog)
