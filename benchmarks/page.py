"""Time the review page in Chromium with 50,000 rows queued: from a key or click to the frame that shows its result.

Usage: python benchmarks/page.py FOLDER [MODEL], a folder as for run.py. Without a model, it trains one.
"""

import sys
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
import polars as pl
from playwright.sync_api import Page

from taxopath import Classifier

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from browsing import chromium
from serving import serve

ROWS, ROUNDS = 50_000, 6
#: Promises the milliseconds from the next event of a kind until the page is at rest and has been painted.
_WATCH = """(kind) => { window.taken = new Promise((resolve) => addEventListener(kind, (event) => {
    const isBusy = () => document.querySelector("#review[aria-busy=true], #row[aria-busy=true]:not([hidden])");
    const painted = () => resolve(performance.now() - event.timeStamp);
    const look = () => isBusy() ? requestAnimationFrame(look)
        : scheduler.postTask(painted, {priority: "user-blocking"});
    requestAnimationFrame(look);
}, { capture: true, once: true })); }"""


def reactions(page: Page, names: list[str], times: dict[str, list[float]]) -> None:
    keys = page.keyboard

    def timed(action: str, event: str, act: Callable, *values: str) -> None:
        page.wait_for_timeout(60)
        page.evaluate(_WATCH, event)
        act(*values)
        times[action].append(page.evaluate("taken"))

    for turn in range(ROUNDS):
        page.focus("#queue")
        for key in ("Enter", "2", "a"):
            timed("Decide, and show the next row", "keydown", keys.press, key)
        timed("Undo", "keydown", keys.press, "u")
        timed("Next row", "keydown", keys.press, "ArrowDown")
        timed("Open the tree", "keydown", keys.press, "/")
        for character in names[turn][:2]:
            timed("Type in the tree's search", "input", keys.insert_text, character)
        timed("Decide from the tree", "keydown", keys.press, "Enter")
        page.evaluate(f"queue.scrollTop = queue.scrollHeight * {(turn + 1) / (ROUNDS + 1)}")
        timed("Click a distant row", "pointerdown", page.locator("#queue").click)
        for place in (turn % 3 + 1, 0):
            timed("Filter by panel", "click", page.locator("#panels button").nth(place).click)
        timed("Change the order", "change", page.select_option, "#order", ("uncertain", "file", "disputed")[turn % 3])
        for text in (names[turn][0], ""):
            timed("Find a title", "input", page.fill, "#find", text)


def measure(page: Page, sheet: Path, names: list[str]) -> None:
    def seconds(action: str, act: Callable[[], object], done: str) -> None:
        start = perf_counter()
        act()
        page.wait_for_selector(done, timeout=600_000)
        print(f"| {action} | {perf_counter() - start:.1f} s |")

    at_rest = "#review:not(.loading, [aria-busy=true]) #row[aria-busy=false]"
    seconds("Look at the file", lambda: page.set_input_files("#file", sheet), "#start:enabled")
    seconds("Upload, classify and show the first row", lambda: page.click("#start"), at_rest)
    times: dict[str, list[float]] = defaultdict(list)
    reactions(page, names[:ROUNDS], times)
    finest = page.locator("#group-by option").count() - 1
    seconds("Change to the finest panels", lambda: page.select_option("#group-by", index=finest), at_rest)
    print(f"| ({page.locator('#panels button').count() - 1:,} panels) | |")
    reactions(page, names[ROUNDS:], times)
    page.evaluate("precision.selectedIndex = 0")
    seconds("Count the sure ones", lambda: page.click("#accept-all"), "#acceptance-count:has-text('accepted')")
    if page.is_enabled("#acceptance-yes"):
        print(f"| ({page.inner_text('#acceptance-count')}) | |")
        seconds("Accept them", lambda: page.click("#acceptance-yes"), "#said:has-text('Accepted')")
    page.keyboard.press("Escape")
    page.click("#export")
    seconds("Export to Excel", lambda: page.click("button[value=xlsx]"), "#said:has-text('Exported')")
    print("\n| Action | Median, ms | Slowest, ms |\n|---|--:|--:|")
    for action, taken in times.items():
        print(f"| {action} | {np.median(taken):.0f} | {max(taken):.0f} |")


def main(folder: Path, model: Path | None = None) -> None:
    test, valid, train = (pl.read_parquet(folder / f"{split}.parquet") for split in ("test", "valid", "train"))
    names = pl.read_csv(folder / "taxonomy.csv")["name"].sample(2 * ROUNDS, seed=0).to_list()
    with TemporaryDirectory() as scratch:
        if model is None:
            model = Path(scratch, "model")
            Classifier(folder / "taxonomy.csv").fit(train.drop("label"), train["label"]).save(model)
        unseen = pl.concat([test, valid])
        unseen[np.arange(ROWS) % len(unseen)].write_csv(sheet := Path(scratch, "round.csv"))
        with serve(model) as server, chromium() as browser:
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.goto(server.url)
            measure(page, sheet, names)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
