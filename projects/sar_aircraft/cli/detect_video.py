"""What `detect` does with a video."""

import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from tqdm import tqdm

from sar_aircraft.errors import UserError
from sar_aircraft.inference.video.outputs import Outputs
from sar_aircraft.inference.video.tracking import Tracking


def write_tracks(tracking: Tracking, paths: Sequence[Path]) -> None:
    video, began = tracking.video, time.perf_counter()
    done = tracks = 0
    stopped = False
    try:
        with Outputs(paths, video) as outputs, closing(iter(tracking)) as frames:
            bar = tqdm(
                total=video.expected_frames, unit="frame", delay=2, mininterval=1, leave=False
            )
            with bar:
                for tracked in frames:
                    outputs.add(tracked)
                    assert tracked.found.tracks is not None
                    done, tracks = done + 1, tracked.found.tracks.max(initial=tracks)
                    bar.update()
    except KeyboardInterrupt:
        if not done:
            raise
        stopped = True
    speed = done / (time.perf_counter() - began)
    losses = f"; {video.dropped} dropped to keep up, {video.damaged} damaged" * video.is_live
    print(f"{video.name}: {tracks} tracks in {done} frames, at {speed:.0f} a second{losses}")
    print(f"Wrote {', '.join(map(str, paths))}")
    if stopped and not video.is_live:  # It is how a stream is meant to end.
        raise KeyboardInterrupt
    if video.fault and not stopped:
        raise UserError(f"{video.fault} The results so far are kept.")
