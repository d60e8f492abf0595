"""`harness report`: rebuilding, merging, and the page in a real browser."""

import json
import shutil

import pytest
from playwright.sync_api import sync_playwright

from recipes.networks import equal_layers
from tests.support.servers import program
from tests.support.workspace import REPOSITORY

TABLES = ("latency.csv", "invoke.csv", "memory.csv", "summary.csv")


def test_tables_are_rebuilt_from_the_samples(colours):
    colours("run", "--runs", 6)
    written = {name: (colours.latest / name).read_text() for name in TABLES}
    for name in TABLES:
        (colours.latest / name).unlink()
    colours("report")
    assert {name: (colours.latest / name).read_text() for name in TABLES} == written


@pytest.mark.quick
def test_a_run_in_format_1_opens_whole(ws):
    stored = REPOSITORY / "tests/stored/format-1"
    for kind in ("run", "evaluate", "gate"):
        shutil.copytree(stored / kind, ws.root / "results" / kind)
    ws("report", "run", "evaluate", "gate", "--html")
    for name in TABLES:
        for old, new in zip(ws.rows(name, stored / "run"), ws.rows(name, "results/run"), strict=True):
            assert old.items() <= new.items()
    page = (ws.root / "results/run/report.html").read_text()
    assert all(f'id="{anchor}"' in page for anchor in ("gate", "accuracy", "stages", "over-time", "devices"))
    ws.write("results/run/run.json", json.dumps({"format_version": 99}))
    assert "newer harness" in ws("report", "run", expect=2).err


def test_runs_of_different_targets_are_merged_but_not_of_different_models(tiny):
    for name in ("a_1", "b&|"):
        tiny.target(name)
        tiny("run", "--target", name, "--runs", 4, "--out", name)
    tiny("report", "a_1", "b&|", "--out", "both", "--markdown", "--latex")
    for table in (*TABLES, "samples.csv"):
        assert tiny.rows(table, "both") == tiny.rows(table, "a_1") + tiny.rows(table, "b&|")
    figure = tiny.rows("latency.csv", "both")[1]["fp32"]
    assert rf"| tiny | b\&\| | {figure} |" in (tiny.root / "both/report.md").read_text()
    assert rf"tiny & b\&\textbar{{}} & {figure} &" in (tiny.root / "both/report.tex").read_text()
    equal_layers(tiny.root / "models/tiny.tflite", 1)
    tiny("run", "--target", "a_1", "--runs", 4, "--out", "changed")
    assert "the column of tiny fp32 differs (model: " in tiny("report", "b&|", "changed", expect=2).err


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=program("chromium"), args=flags)


def opened(browser, path):
    """At a phone's width. It must load with no error and no request, and fit."""
    page, complaints, requests = browser.new_page(viewport={"width": 360, "height": 800}), [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.resolve().as_uri())
    assert (complaints, requests) == ([], [path.resolve().as_uri()])
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    return page


def test_the_page_works_offline_and_shows_only_what_it_has_data_for(colours, browser):
    def sections():
        return [each.get_attribute("id") for each in page.query_selector_all("section[id]")]

    colours.target("<script>")
    colours.target("<img src=x onerror=alert(1)>")
    options = ["--precisions", "fp32,int8"]
    colours("run", *options, "--runs", 6, "--processes", 1)
    colours("report", "--html")
    page = opened(browser, colours.latest / "report.html")
    assert sections() == ["latency", "distributions", "stages", "over-time", "devices"]
    assert "<script>" in page.inner_text("#latency") and not page.query_selector("script, img")
    assert "against fp32: no clear difference (too few processes)" in page.inner_text("#latency")

    colours("evaluate", *options)
    colours("gate", "--against", ".", "--threshold", "900%", "--target", "<script>", "--out", "gated")
    colours("run", *options, "--runs", 6, "--processes", 1, "--out", "timed")
    colours("report", "timed", "gated", "--html")
    page = opened(browser, colours.root / "timed/report.html")
    assert sections() == ["gate", "latency", "accuracy", "distributions", "stages", "over-time", "history", "devices"]
    assert "99% or more: no clear difference between fp32 and int8" in page.inner_text("#accuracy article")
    assert not page.query_selector("script, img")
