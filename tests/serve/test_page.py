"""The page, in the system's Chromium."""

import base64
import re
import shutil
import threading
import zipfile
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from psyco_numba import warming

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=120_000)  # the first preview may have to compile

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium")


@pytest.fixture(scope="module")
def tab():
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=CHROMIUM, args=[*OFFLINE, "--disable-gpu", "--no-first-run"]
        )
        yield browser.new_page(viewport={"width": 1120, "height": 720}, reduced_motion="reduce")
        browser.close()


@pytest.fixture
def page(tab):
    """Fails the test if a script throws, or if anything is loaded from elsewhere."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: "Content Security Policy" in message.text and faults.append(message.text),
        "request": lambda request: "//127.0.0.1:" in request.url or faults.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert faults == []


def visit(page, client):
    page.goto(str(client.base_url))
    expect(button(page, "Choose pictures")).to_be_visible()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def choose(page, name, files):
    with page.expect_file_chooser() as chooser:
        button(page, name).press("Enter")
    chooser.value.set_files(
        [{"name": name, "mimeType": "image/png", "buffer": data} for name, data in files.items()]
    )


def downloaded(page, name):
    with page.expect_download(timeout=120_000) as download:
        button(page, name).press("Enter")
    return download.value.suggested_filename, download.value.path().read_bytes()


def settle(page):
    expect(page.locator("#viewer")).to_have_attribute("aria-busy", "false")


def after(page):
    """The pixels that the right side of the view has drawn."""
    settle(page)
    data = page.evaluate("document.getElementById('after').toDataURL()").partition(",")[2]
    image = Image.open(BytesIO(base64.b64decode(data)))
    return np.asarray(image.crop(image.getbbox()))[..., :3]


def test_what_is_downloaded_is_what_was_shown(page, client, jpeg, decode):
    visit(page, client)
    choose(page, "Choose pictures", {"face.jpg": jpeg})
    expect(page.locator("#findings")).to_contain_text("JPEG")
    settle(page)
    button(page, "1:1, actual size").click()
    automatic = after(page)
    name, data = downloaded(page, "Download JPEG")
    assert (name, Image.open(BytesIO(data)).getexif()[315]) == ("face_x2.jpg", "NASA")
    assert np.abs(automatic - decode(data).astype(int)).max() <= 2  # two decoders of one JPEG

    page.get_by_role("slider", name="Denoise").press("End")
    page.get_by_label("Save as").select_option("png")
    name, data = downloaded(page, "Download PNG")
    np.testing.assert_array_equal(after(page), decode(data))
    assert np.abs(automatic - decode(data).astype(int)).max() > 10


def test_the_sample_by_keyboard_and_pointer_and_at_phone_width(page, client):
    visit(page, client)
    button(page, "Try a sample").press("Enter")
    expect(page.locator("#result-size")).to_have_text("1200 \u00d7 800 pixels")
    settle(page)
    divider, surface = page.get_by_role("slider", name="Line between"), page.get_by_role("application")
    divider.press("ArrowRight")
    expect(divider).to_have_attribute("aria-valuenow", "55")
    surface.press("1")
    expect(page.locator("#zoom-level")).to_have_text("100%")
    middle = after(page)
    surface.drag_to(surface, source_position={"x": 150, "y": 200}, target_position={"x": 100, "y": 200})
    np.testing.assert_array_equal(after(page)[:, :-50], middle[:, 50:])

    for control in ("button", "slider", "combobox", "checkbox", "radio"):
        assert (
            page.get_by_role(control).count() == page.get_by_role(control, name=re.compile(r"\w")).count() > 0
        )
    page.set_viewport_size({"width": 340, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    page.set_viewport_size({"width": 1120, "height": 720})


def test_several_files_have_their_own_progress_errors_and_cancelling(page, client, jpeg, gate, until):
    visit(page, client)
    markup = "<img src=x onerror=throw(1)>.jpg"
    choose(page, "Choose pictures", {markup: jpeg, "notes.txt": b"Just some text."})
    page.evaluate(
        """(bytes) => ["drop", "paste"].forEach((type) => {
            const data = new DataTransfer();
            data.items.add(new File([new Uint8Array(bytes)], `${type}.jpg`));
            const Kind = type === "drop" ? DragEvent : ClipboardEvent;
            dispatchEvent(new Kind(type, { dataTransfer: data, clipboardData: data }));
        })""",
        list(jpeg),
    )
    rows = page.locator("#list li")
    expect(rows).to_contain_text([markup, "It is not", "96 \u00d7 80", "96 \u00d7 80"])
    with page.expect_download(timeout=120_000) as download:
        button(page, "Download all 3 as ZIP").click()
        expect(rows.first).to_contain_text("50%")
        button(page, f"Cancel {markup}").click()
        until(lambda: gate.stopped)
        gate.set()
    assert zipfile.ZipFile(download.value.path()).namelist() == ["drop_x2.jpg", "paste_x2.jpg"]
    expect(rows).to_contain_text(["Cancelled", "It is not", "Done", "Done"])

    client.service.store.close()  # as if everything had expired
    assert downloaded(page, "Download drop.jpg")[0] == "drop_x2.jpg"
    button(page, "Clear all pictures").click()
    expect(button(page, "Choose pictures")).to_be_focused()
    until(lambda: page.wait_for_timeout(20) or client.service.store.total == 0)


def test_merging_and_references(page, client, photo, burst, encode, decode):
    visit(page, client)
    choose(page, "Choose pictures", {f"{index}.png": frame for index, frame in enumerate(burst)})
    page.get_by_label("Model", exact=True).select_option("fast")
    page.get_by_label("Merge into one").check()
    button(page, "Merge 3 pictures").click()
    expect(page.locator("#list")).to_contain_text("The base frame")
    settle(page)
    button(page, "1:1, actual size").click()
    np.testing.assert_array_equal(after(page), decode(downloaded(page, "Download PNG")[1]))

    page.get_by_label("Enlarge each").check()
    choose(page, "Add references", {"near.png": encode(photo)})
    button(page, "Enlarge").click()
    expect(page.locator("#references")).to_contain_text("Used for")
    settle(page)
    button(page, "1:1, actual size").click()
    np.testing.assert_array_equal(after(page), decode(downloaded(page, "Download PNG")[1]))


def test_the_token_and_the_first_compile_are_explained(page, serve, monkeypatch):
    done = threading.Event()
    monkeypatch.setattr(warming, "warm", lambda *_, **__: done.wait(60))
    client = serve(token="sesame", warm=True)
    client.service.warming.compiling = True
    page.goto(str(client.base_url))
    page.get_by_label("Token").fill("barley")
    page.keyboard.press("Enter")
    expect(page.locator("#token-error")).to_contain_text("not this server's token")
    page.get_by_label("Token").fill("sesame")
    page.keyboard.press("Enter")
    expect(button(page, "Choose pictures")).to_be_visible()
    expect(page.locator("#notice")).to_contain_text("First start")
    done.set()
    expect(page.locator("#notice")).to_be_empty()
