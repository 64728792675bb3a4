import shutil

import pytest
from support import WAYOUT, find_free_port, is_url_reachable, start_background_process, wait_until

import wayout

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
OFFLINE_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
OFFLINE_ARGUMENTS += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


@pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")
def test_ui_shows_metric_charts_and_plot_artifacts(store):
    from playwright.sync_api import expect, sync_playwright

    wayout.train("maze", ["name=for-review"], out="run")
    run, port = store.get_run("run").info, find_free_port()
    with (
        start_background_process(WAYOUT, "ui", "--port", port) as server,
        sync_playwright() as playwright,
    ):
        wait_until(lambda: is_url_reachable(f"http://127.0.0.1:{port}"))
        processes = [server, *server.children(recursive=True)]
        connections = [item for process in processes for item in process.net_connections()]
        assert {connection.laddr.ip for connection in connections} == {"127.0.0.1"}

        page = playwright.chromium.launch(
            executable_path=CHROMIUM, args=OFFLINE_ARGUMENTS
        ).new_page()
        page.set_viewport_size({"width": 1500, "height": 1000})
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        page.goto(f"http://127.0.0.1:{port}/#/experiments/{run.experiment_id}/runs")
        page.get_by_role("link", name="for-review").first.click()
        page.get_by_role("tab", name="Model metrics").click()
        expect(page.get_by_text("eval/success_rate").first).to_be_visible()
        expect(page.locator(".js-plotly-plot").first).to_be_visible()
        page.get_by_role("tab", name="Artifacts").click()
        page.get_by_text("pictures", exact=True).click()
        page.get_by_text("routes.png", exact=True).click()
        page.wait_for_function(
            "[...document.images].some(i => /^(blob|data):/.test(i.src) && i.naturalWidth > 500)"
        )
