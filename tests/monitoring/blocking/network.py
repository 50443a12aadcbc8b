"""The hosts of test_enforcement.py. It runs this inside a new network namespace."""

import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dpkt

PORT = 6667


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def inside(host):
    return ["nsenter", f"--net=/proc/{host.pid}/ns/net"] if host else []


def shell(script, host=None):
    subprocess.run([*inside(host), "sh", "-ec", script], check=True)


def listen():
    with socket.create_server(("", PORT), family=socket.AF_INET6, dualstack_ipv6=True) as server:
        print("listening", flush=True)
        while True:
            server.accept()[0].close()


def reach(addresses):
    def answers(address):
        try:
            socket.create_connection((address, PORT), 0.7).close()
        except TimeoutError:
            return None
        return address

    with ThreadPoolExecutor(len(addresses)) as pool:
        return list(filter(None, pool.map(answers, addresses)))


def router(addresses, steps):
    """A device, this router, and a host with all the `addresses`. A step loads rules, or waits."""
    me = [sys.executable, __file__]
    with ExitStack() as stack:
        device, internet = hosts = [
            stack.enter_context(running("unshare", "-n", *me, "listen", "[]", stdout=-1))
            for _ in range(2)
        ]
        shell("cd /proc/sys/net; echo 1 >ipv4/ip_forward; echo 1 >ipv6/conf/all/forwarding")
        for n, host in enumerate(hosts):
            host.stdout.readline()
            for side in None, host:
                shell("echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad", side)
            shell(f"ip link add v{n} type veth peer name eth0 netns {host.pid}")
            for side, link, end in (None, f"v{n}", 1), (host, "eth0", 2):
                shell(f"ip link set lo up; ip link set {link} up", side)
                shell(f"ip addr add 10.0.{n}.{end}/24 dev {link}", side)
                shell(f"ip addr add fd0{n}::{end}/64 dev {link}", side)
            shell(f"ip route add default via 10.0.{n}.1; ip route add default via fd0{n}::1", host)
        shell("ip route add default via 10.0.1.2; ip route add default via fd01::2")
        shell(";".join(f"ip addr add {each} dev lo" for each in addresses), internet)
        shell("nft add table inet own")

        def reached_from(host):
            command = [*inside(host), *me, "reach", json.dumps([addresses])]
            return json.loads(subprocess.check_output(command))

        ready = time.monotonic() + 20
        while reached_from(device) != addresses and time.monotonic() < ready:
            pass  # the links are coming up
        outcomes = []
        for step in steps:
            if isinstance(step, str):
                subprocess.run(["nft", "-f", "-"], input=step, text=True, check=True)
            else:
                time.sleep(step)
            with ThreadPoolExecutor(2) as pool:
                reached = list(pool.map(reached_from, [device, None]))
            rules = subprocess.check_output(["nft", "--stateless", "list", "ruleset"], text=True)
            outcomes.append({"reached": reached, "rules": rules})
        return outcomes


def ask(name, port):
    query = bytes(dpkt.dns.DNS(id=1, qd=[dpkt.dns.DNS.Q(name=name)]))
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(0.2)
        for _ in range(100):  # the server may be starting
            client.sendto(query, ("127.0.0.1", port))
            try:
                answer = dpkt.dns.DNS(client.recv(4096))
            except TimeoutError:
                continue
            return "answered" if answer.an else {3: "no such name"}.get(answer.rcode, answer.rcode)
    raise TimeoutError(name)


_DNSMASQ = ["dnsmasq", "--no-daemon", "--no-resolv", "--no-hosts", "--listen-address=127.0.0.1"]


def _resolver(command, file, texts, names):
    """Its upstream is a dnsmasq that gives every name an address."""
    shell("ip link set lo up")
    outcomes = []
    with running(*_DNSMASQ, "--conf-file=/dev/null", "--port=5300", "--address=/#/192.0.2.1"):
        ask("up.example", 5300)
        for text in texts:
            file.write_text(text)
            with running(*command):
                outcomes.append({name: ask(name, 5301) for name in names})
    return outcomes


def dnsmasq(folder, texts, names):
    file = Path(folder, "botsieve.conf")
    command = [*_DNSMASQ, "--port=5301", "--server=127.0.0.1#5300", f"--conf-file={file}"]
    return _resolver(command, file, texts, names)


def unbound(folder, texts, names):
    file, settings = Path(folder, "botsieve.rpz"), Path(folder, "unbound.conf")
    settings.write_text(f"""
        server:
            interface: 127.0.0.1@5301
            username: ""
            chroot: ""
            pidfile: ""
            directory: "{folder}"
            use-syslog: no
            do-not-query-localhost: no
            module-config: "respip iterator"
        forward-zone:
            name: "."
            forward-addr: 127.0.0.1@5300
        rpz:
            name: botsieve.rpz
            zonefile: "{file}"
    """)
    return _resolver(["unbound", "-d", "-c", settings], file, texts, names)


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
