"""The home network around the virtual box: a router with DHCP and DNS, and a time server."""

import socket
import struct
import subprocess
import threading
import time

ROUTER, LEASED = "192.168.77.1", "192.168.77.50"
PLANE = "plane.test"
NTP_EPOCH = 2_208_988_800


def ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


class Network:
    def __init__(self, folder):
        assert "tap0" not in dict(map(reversed, socket.if_nameindex())), "it exists already"
        assert not subprocess.check_output(["ip", "route"]), "run these tests with tests/image/run"
        for step in ["link set lo up", "tuntap add tap0 mode tap", f"address add {ROUTER}/24 dev tap0", "link set tap0 up"]:
            ip(step)
        self.folder, self.router, self.clock_offset = folder, None, 0
        self.lease(LEASED)
        threading.Thread(target=self.tell_time, daemon=True).start()

    def lease(self, address):
        """From now on it is the only address that the router gives, and it must be renewed every ten seconds."""
        self.close()
        options = f"""--no-daemon --conf-file=/dev/null --no-resolv --no-hosts --no-ping --interface=tap0 --bind-dynamic
            --dhcp-authoritative --leasefile-ro --dhcp-range={address},{address},2m --dhcp-option=option:T1,10
            --dhcp-option=option:ntp-server,{ROUTER} --address=/{PLANE}/{ROUTER} --local=/#/"""
        with (self.folder / "router.log").open("w") as log:
            self.router = subprocess.Popen(["dnsmasq", *options.split()], stderr=log)

    def log(self):
        return (self.folder / "router.log").read_text()

    def tell_time(self):
        with socket.socket(type=socket.SOCK_DGRAM) as server:
            server.bind((ROUTER, 123))
            while True:
                asked, client = server.recvfrom(48)
                now = struct.pack("!Q", int((time.time() + self.clock_offset + NTP_EPOCH) * 2**32))
                server.sendto(bytes([0x24, 1, 4, 0xEC]) + bytes(8) + b"GPS\0" + now + asked[40:] + now + now, client)

    def close(self):
        if self.router:
            self.router.kill()
            self.router.wait()


def ask_mdns(name):
    """The address that answers to it, or None."""
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    with socket.socket(type=socket.SOCK_DGRAM) as asker:
        asker.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        asker.bind(("", 5353))
        asker.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, socket.inet_aton("224.0.0.251") + socket.inet_aton(ROUTER))
        asker.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, socket.inet_aton(ROUTER))
        asker.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_LOOP, 0)
        asker.settimeout(2)
        asker.sendto(struct.pack("!6H", 0, 0, 1, 0, 0, 0) + labels + b"\0\0\1\0\1", ("224.0.0.251", 5353))
        try:
            # The first answer: the name, a type, a class, a lifetime, a length, and the address.
            answer = asker.recv(9000)[12:].removeprefix(labels + b"\0\0\1")
        except TimeoutError:
            return None
        return socket.inet_ntoa(answer[8:12]) if answer[6:8] == b"\0\4" else None
