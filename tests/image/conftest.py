import pytest
from machine import BOARDS, Machine
from network import LEASED, Network
from support import ffmpeg


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    network = Network(tmp_path_factory.mktemp("network"))
    yield network
    network.close()


@pytest.fixture
def network(home):
    home.lease(LEASED)
    home.clock_offset = 0
    return home


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clip")
    (folder / "said.txt").write_text("The meeting is in the blue room.")
    (folder / "shown.txt").write_text("Tickets cost 35 euros")
    picture = "color=white:s=640x180:r=8,drawtext=textfile=shown.txt:x=40:y=60:fontsize=44"
    ffmpeg(f"-f lavfi -i {picture} -f lavfi -i flite=textfile=said.txt:voice=rms -af apad -t 3 -pix_fmt yuv420p clip.mp4", folder)
    return (folder / "clip.mp4").read_bytes()


@pytest.fixture(params=BOARDS)
def machine(request, network, tmp_path):
    """`only` marks a test whose subject is the same on the other boards."""
    if (only := request.node.get_closest_marker("only")) and request.param not in only.args:
        pytest.skip("tested on another board")
    machine = Machine(request.param, tmp_path)
    machine.flash()
    yield machine
    machine.cut_power()
    machine.disk.unlink()
    assert "hit a bug" not in machine.console()


def pytest_configure(config):
    config.addinivalue_line("markers", "only(boards): run on these boards alone")
