import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from problems import ball, drift, yes_no
from support import cli

import reachlearn

BROWSER = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
pytestmark = pytest.mark.skipif(BROWSER is None, reason="Chromium is not installed")
MARKUP = '</script><img src=x onerror="document.title=1">{{config}}'
DRIVER = """<script>
function move(input, value) { input.value = value; input.dispatchEvent(new Event("change")); }
function shaded() {
  const pixels = pen.getImageData(area.left + 2, area.top + 2, area.width - 4, area.height - 4).data;
  return pixels.filter((value, index) => index % 4 === 3 && value > 100).length / (area.width * area.height);
}
function hover(mark) {
  const box = canvas.getBoundingClientRect(), scale = box.width / canvas.width;
  const place = { clientX: box.left + mark.x * scale, clientY: box.top + mark.y * scale };
  canvas.dispatchEvent(new MouseEvent("mousemove", place));
  return tip.hidden ? null : tip.textContent;
}
const sliders = [...document.querySelectorAll("label:not([hidden]) input")];
document.body.appendChild(document.createElement("output")).textContent = JSON.stringify((() => { STEPS })());
</script>"""


def in_browser(page, steps):
    """What the JavaScript `steps` return, once the page has loaded."""
    Path("driven.html").write_text(Path(page).read_text("utf-8") + DRIVER.replace("STEPS", steps), "utf-8")
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync"
    flags += " --disable-component-update --user-data-dir=profile --dump-dom" + " --no-sandbox" * (os.geteuid() == 0)
    command = [BROWSER, *flags.split(), Path("driven.html").resolve().as_uri()]
    document = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    return json.loads(html.unescape(re.findall("<output>(.+)</output>", document)[0]))


def test_a_slider_moves_the_slice_and_a_reason_stays_text():
    def oracle(x):
        if x[0] < -0.75:
            raise reachlearn.RunError(MARKUP)
        return bool(ball(x[None])[0])

    config = yes_no(ball, 3, budget=250, guarantee={}) | {"oracle": {"python": oracle}}
    result = reachlearn.run(config, "<b>.h5")
    cli("report", "<b>.h5", "-o", "page.html")
    seen = in_browser(
        "page.html",
        """
        const areas = [0.1, 0.6].map(value => { move(sliders[0], value); return 4 * shaded(); });
        move(sliders[0], data.points[data.answers.findIndex(([answer]) => answer === "unknown")][2]);
        return {
          areas, tip: hover(marks.find(mark => mark.text.startsWith("unknown"))), title: document.title,
          injected: document.querySelectorAll("img[src=x], b").length, text: document.body.innerText,
          scores: scorers.map(score => score([0.2, 0.3, -0.1])),
          fetched: performance.getEntriesByType("resource").length,
        };""",
    )
    assert seen["areas"] == pytest.approx([np.pi * 0.49, np.pi * 0.24], rel=0.1)
    assert seen["scores"] == pytest.approx([found.score([0.2, 0.3, -0.1])[0] for found in (result.set, result.inner)])
    assert seen["tip"].startswith(f"unknown: {MARKUP}")
    assert (seen["title"], seen["injected"], seen["fetched"]) == ("<b>.h5", 0, 0)
    assert re.match(r"<b>.h5\s+The set of starting points .*\s+With 99% confidence", seen["text"])


@pytest.mark.parametrize("size", [1, 3])
def test_a_slider_moves_the_step(size):
    result = reachlearn.run(drift(size), "tube.h5")
    cli("report", "tube.h5")
    steps = "return [0, 2].map(step => { move(sliders[0], step); return [shaded(), hover(marks[0])]; });"
    (first, _), (later, tip) = in_browser("tube.html", steps)
    assert first > 1.5 * later > 0
    shown = float(re.search(r"x1 = ([-\d.]+)", tip)[1])
    assert np.abs(result.samples["trajectories"][:, 2, 0] - shown).min() < 1e-4
