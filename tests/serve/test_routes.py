"""The service gives what the library gives, and says what is wrong in the library's words."""

import json
import shutil
import signal
import socket
import subprocess
import sys
from io import BytesIO
from urllib.parse import unquote, urlsplit

import numpy as np
import pytest
from PIL import Image
from typer.main import get_command

import psyco_numba as psyco
from psyco_numba.cli.app import build_app
from psyco_numba.models.catalogue import weights_path


@pytest.mark.parametrize(
    ("query", "media_type"),
    [
        ({}, "image/jpeg"),
        ({"scale": 3, "model": "fast", "format": "png"}, "image/png"),
        ({"width": 150, "quality": 70, "denoise": 4, "sharpen": 0.5}, "image/jpeg"),
        ({"print": "1x2in", "dpi": 150, "format": "tif"}, "image/tiff"),
        ({"fit": "160x160", "model": "nearest", "format": "webp"}, "image/webp"),
    ],
)
def test_the_result_is_the_commands(client, jpeg, psyco_cli, tmp_path, query, media_type):
    (tmp_path / "image").write_bytes(jpeg)
    run = psyco_cli("upscale", tmp_path / "image", *(f"--{name}={value}" for name, value in query.items()))
    (expected,) = set(tmp_path.iterdir()) - {tmp_path / "image"}
    answer = client.post("/upscale", params=query, content=jpeg)
    assert (run.status, answer.status_code, answer.headers["content-type"]) == (0, 200, media_type)
    assert answer.content == expected.read_bytes()
    report, image = json.loads(answer.headers["psyco-report"]), Image.open(BytesIO(answer.content))
    assert (report["width"], report["height"]) == image.size
    assert image.getexif()[315] == "NASA"


@pytest.mark.parametrize("command", ["upscale", "merge"])
def test_the_query_has_the_commands_options_but_for_places_and_limits(client, command):
    described = client.get("/openapi.json").json()["paths"][f"/{command}"]["post"]["parameters"]
    parameters = get_command(build_app()).commands[command].params
    options = {max(each.opts, key=len)[2:] for each in parameters if each.param_type_name == "option"}
    places = {"output", "reference", "confidence", "recursive", "overwrite", "scheduler", "json"}
    assert {each["name"] for each in described} == options - places - {"max-pixels", "threads"}
    assert all(each["description"] for each in described)


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("scale=0.5", "the scale is 0.5"),
        ("scale=nan", "the scale is nan"),
        ("scale=big", "scale is 'big': expected a valid number"),
        ("scale=2&width=300", "not both"),
        ("scael=2", "there is no option 'scael'"),
        ("width=10", "larger"),
        ("format=mp4", "cannot be written as MP4"),
        ("denoise=some", "denoise is 'some'"),
        ("refocus=true", "need a --reference"),
        ("max_pixels=1000000000000", "there is no option"),
    ],
)
def test_a_wrong_option_is_named(client, jpeg, query, words):
    answer = client.post(f"/upscale?{query}", content=jpeg)
    assert answer.status_code == 400
    assert words in answer.json()["detail"]


def test_a_bad_file_gets_the_librarys_message(client, jpeg):
    for body in (b"", b"Just some text.", jpeg[: len(jpeg) // 2]):
        with pytest.raises(psyco.InputError) as caught:
            psyco.upscale_file(body)
        answer = client.post("/upscale", content=body)
        assert (answer.status_code, answer.json()["detail"]) == (400, str(caught.value))


def test_no_mix_of_odd_values_and_damage_is_a_server_error(client, jpeg, rng):
    names = [
        each["name"] for each in client.get("/openapi.json").json()["paths"]["/upscale"]["post"]["parameters"]
    ]
    values = ["", "0", "-1", "inf", "1e999", "9" * 30, "x", "\0", "true", "1x", "0x0in", "é", "1:99"]
    for name in names:
        for value in rng.choice(values, 4, replace=False):
            answer = client.post("/upscale", params={"model": "nearest", name: str(value)}, content=jpeg)
            assert answer.status_code in (200, 400, 413), (name, value)
    for _ in range(20):
        damaged = np.frombuffer(jpeg, np.uint8).copy()
        damaged[rng.integers(0, 700, 3)] = rng.integers(0, 256, 3)
        assert client.post("/upscale?model=nearest&width=200", content=damaged.tobytes()).status_code < 500


def test_models_are_the_shipped_ones_and_those_given_at_the_start(serve, jpeg, decode, tmp_path):
    path = shutil.copy(weights_path("fast", 3), tmp_path / "mine.npz")
    client = serve(models=[path])
    assert decode(client.post("/upscale?model=mine", content=jpeg).content).shape == (240, 288, 3)
    answer = client.post("/upscale", params={"model": str(path)}, content=jpeg)
    assert answer.status_code == 400
    assert "there is no model" in answer.json()["detail"]
    with pytest.raises(psyco.InputError, match="two models are named photo"):
        serve(models=[shutil.copy(path, tmp_path / "photo.npz")])


def test_references_take_multipart_and_are_reported_by_their_names(
    client, photo, burst, encode, decode, tmp_path
):
    (tmp_path / "near.png").write_bytes(encode(photo))
    files = [
        ("file", ("far.png", burst[0])),
        ("reference", ("near.png", encode(photo))),
        ("reference", ("notes.txt", b"Just some text.")),
    ]
    answer = client.post("/upscale?model=fast", files=files)
    expected = psyco.upscale_file(burst[0], model="fast", references=[tmp_path / "near.png"]).data
    np.testing.assert_array_equal(decode(answer.content), decode(expected))
    near, notes = json.loads(answer.headers["psyco-report"])["coverage"]
    assert (near["name"], notes["name"], notes["share"]) == ("near.png", "notes.txt", 0)
    assert near["share"] > 0.3
    assert "psyco-serve" not in answer.headers["psyco-report"]


def test_merge_takes_multipart(client, burst, decode, tmp_path):
    from psyco_numba.jobs.merging import merge_files

    for index, frame in enumerate(burst):
        (tmp_path / f"{index}.png").write_bytes(frame)
    merge_files(sorted(tmp_path.iterdir()), tmp_path / "all.png", model="fast", base=1)
    frames = [("frame", (f"{index}.png", frame)) for index, frame in enumerate(burst)]
    answer = client.post("/merge?model=fast&base=2", files=frames)
    np.testing.assert_array_equal(decode(answer.content), decode((tmp_path / "all.png").read_bytes()))
    assert json.loads(answer.headers["psyco-report"])["name"] == "1_merged.png"
    assert client.post("/merge", content=burst[0]).status_code == 415


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"--b\r\nno header\r\n", "malformed"),
        (b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nhalf', "cut short"),
        (
            b'--b\r\nContent-Disposition: form-data; name="scale"\r\n\r\n3\r\n--b--\r\n',
            "options in the query",
        ),
        (
            b'--b\r\nContent-Disposition: form-data; name="reference"\r\n\r\n3\r\n--b--\r\n',
            "one part named file",
        ),
    ],
)
def test_a_wrong_multipart_body_is_explained(client, body, words):
    answer = client.post(
        "/upscale", content=body, headers={"content-type": "multipart/form-data; boundary=b"}
    )
    assert answer.status_code == 400
    assert words in answer.json()["detail"]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("../../up.jpg", "up_x2.jpg"),
        ("café 写真; x=1.jpeg", "café 写真; x=1_x2.jpeg"),
        ("page.html", "page.html_x2.jpg"),
        ("\u202egpj.jpg", "_gpj_x2.jpg"),
    ],
)
def test_a_name_stays_text_in_the_headers(client, jpeg, name, expected):
    answer = client.post("/upscale?model=nearest", files={"file": (name, jpeg)})
    disposition = answer.headers["content-disposition"]
    assert (disposition.count(";"), answer.headers["content-type"]) == (1, "image/jpeg")
    assert unquote(disposition.partition("=")[2].removeprefix("utf-8''").strip('"')) == expected


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_sigterm_finishes_the_request_under_way_and_leaves_no_files(
    jpeg, decode, until, tmp_path, monkeypatch
):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    command = [sys.executable, "-m", "psyco_numba", "serve", "--port", "0", "--no-warm"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = urlsplit(process.stdout.readline())
            assert address.hostname == "127.0.0.1"
            with socket.create_connection(("127.0.0.1", address.port), 60) as connection:
                head = f"POST /upscale HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                connection.sendall(head.encode() + jpeg[:100])
                until(lambda: list(tmp_path.glob("*/*/file")))
                process.send_signal(signal.SIGTERM)
                with pytest.raises(subprocess.TimeoutExpired):
                    process.wait(0.3)
                connection.sendall(jpeg[100:])
                answer = connection.makefile("rb").read()
            assert process.wait(60) == 0, process.stderr.read()
        finally:
            process.kill()
    assert decode(answer.partition(b"\r\n\r\n")[2]).shape == (160, 192, 3)
    assert list(tmp_path.iterdir()) == []


def test_a_port_that_is_taken_is_one_line(client, psyco_cli):
    run = psyco_cli("serve", "--port", client.base_url.port)
    assert (run.status, run.err.count("\n")) == (1, 1)
    assert "choose another" in run.err
