"""One run for benchmarks/release.py. It uses only what every release has, and takes `ns-train`'s arguments.

Each line that it reads is a number of steps to take, or `all`. It answers with a line of JSON.
"""

import json
import sys
import time

from benchmarks.launch import configure, ready_trainer
from splatbase.host.allocator import sparing_old_objects


def main(method: str, *flags: str) -> None:
    answers, sys.stdout = sys.stdout, sys.stderr
    configure(method, flags)  # importing Nerfstudio takes all releases alike
    started = time.process_time()
    trainer = ready_trainer(method, [*flags, "--logging.local-writer.enable", "False"])
    for request in sys.stdin:
        if request.strip() == "all":
            trainer.train()
            found = {"psnr": trainer.history.rows[-1]["psnr"]}
        else:
            with sparing_old_objects():
                started = time.process_time()
                for _ in range(int(request)):
                    trainer.take_step()
            found = {"gaussians": trainer.pipeline.model.num_points}
        print(json.dumps(found | {"seconds": time.process_time() - started}), file=answers, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
