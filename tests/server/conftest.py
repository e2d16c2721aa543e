import pytest
from control_plane import KEY, TUNNEL, ControlPlane
from support import Box, Model, eventually, ffmpeg, tool


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    (folder / "said.txt").write_text("The meeting starts at nine on Tuesday in the blue room.")
    x264 = "-c:v libx264 -preset ultrafast -pix_fmt yuv420p"
    speech = "-f lavfi -i flite=textfile=said.txt:voice=rms -af apad"
    ffmpeg(f"-f lavfi -i testsrc=s=640x360:r=25 {speech} -t 100 {x264} -metadata title=会议记录 talk.mp4", folder)
    ffmpeg(f"-f lavfi -i color=gray:s=2048x2048:d=1:r=1,noise=alls=40:allf=u {x264} noise.mp4", folder)
    for seconds in range(1, 9):
        ffmpeg(f"-f lavfi -i color=s=64x64:r=2:d={seconds} {x264} {seconds}.mp4", folder)
    return folder


@pytest.fixture(scope="session")
def heavy(tmp_path_factory, library):
    """A backup with over 8 MB of evidence, of sixteen videos named noise-0 and on."""
    box = Box(tmp_path_factory.mktemp("heavy"), library)
    box.serve()
    for number in range(16):
        noise = f"color=gray:s=320x180:r=4:d=10,noise=alls=100:allf=t:all_seed={number}"
        ffmpeg(f"-f lavfi -i {noise} -c:v libx264 -preset ultrafast noise-{number}.mp4", box.folder)
        box.analyze(box.folder / f"noise-{number}.mp4")
    box.run("backup", box.folder / "heavy.zip")
    box.close()
    return box.folder / "heavy.zip"


@pytest.fixture
def box(tmp_path, library):
    box = Box(tmp_path, library)
    yield box
    box.close()
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file() and "secrets" not in path.parts]
    assert not any(secret in text for text in written for secret in (KEY.encode(), b"shard-secret"))


@pytest.fixture
def plane():
    plane = ControlPlane()
    yield plane
    plane.close()
    assert plane.violations == []


@pytest.fixture
def model(box):
    model = Model()
    box.configure(describe_url=model.url, describe_model="seer")
    yield model
    model.may_answer.set()
    model.shutdown()


@pytest.fixture
def connected(box, plane):
    """The stand-in, once a server that was set up by OpenAI's variables has polled it."""
    box.tunnel = {"CONTROL_PLANE_TUNNEL_ID": TUNNEL, "CONTROL_PLANE_API_KEY": KEY, "CONTROL_PLANE_BASE_URL": plane.url}
    box.serve(**box.tunnel)
    eventually(lambda: plane.polls)
    return plane


@pytest.fixture
def slow(connected, model):
    """A call that lasts until `model.may_answer` is set."""
    return tool("video", video_id=connected.send(tool("workspace", source="talk.mp4")).head()["video_id"], quantity=1)
