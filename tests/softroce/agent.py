"""Runs inside a guest: starts each job that appears in its folder, and leaves the outcome beside it."""
import json
import os
import shutil
import subprocess
import tempfile
import threading
import time
from pathlib import Path

folder = Path(os.environ["HOST"])
# Where a build for coverage puts its counts. They would vanish with the guest, so they are copied out at the end.
os.environ.update(GCOV_PREFIX="/run/counts", GCOV_ERROR_FILE="/dev/null")
os.mkdir("/run/counts")


def run(number, script):
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        process = subprocess.Popen(["/bin/sh", "-c", script], stdout=out, stderr=err, start_new_session=True)
        Path(f"/run/job{number}.pid").write_text(str(process.pid))
        status = process.wait()
        texts = [os.pread(file.fileno(), 1 << 26, 0).decode(errors="replace") for file in (out, err)]
    (folder / f"{number}.part").write_text(json.dumps([status, *texts]))
    (folder / f"{number}.part").rename(folder / f"{number}.done")


number = 0
while True:
    try:
        script = (folder / f"{number}.job").read_text()
    except FileNotFoundError:
        time.sleep(0.05)
        continue
    if not script:
        break
    threading.Thread(target=run, args=(number, script), daemon=True).start()
    number += 1
shutil.copytree("/run/counts", folder / "counts")
